"""The standard names that Cling knows without an include. Each header is added only to code that needs it.

The tables only save time: code that misses a name with them gets `EVERYTHING`. They must hold the functions that a
call could find by its arguments or under a using-directive, as a function of the user's could else take that call.
"""

import re
from collections.abc import Iterable

from cppyy_cuda.reflect.cuda import intrinsics

MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor
fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan
nearbyint nextafter nexttoward pow remainder remquo rint round scalbln scalbn sin sinh sqrt tan tanh tgamma
trunc""".split()
_SIZED = [
    f"{sign}int{kind}{bits}" for sign in ("", "u") for kind in ("", "_fast", "_least") for bits in (8, 16, 32, 64)
]
_SPECIAL_FUNCTIONS = """assoc_laguerre assoc_legendre beta comp_ellint_1 comp_ellint_2 comp_ellint_3 cyl_bessel_i
cyl_bessel_j cyl_bessel_k cyl_neumann ellint_1 ellint_2 ellint_3 expint hermite laguerre legendre riemann_zeta
sph_bessel sph_legendre sph_neumann""".split()

# These are names of C, which need no `std::`.
_GLOBAL = {
    "math.h": " ".join(name + suffix for name in MATH for suffix in ("", "f", "l"))
    + " abs isnan isinf isfinite isnormal signbit fpclassify lerp isgreater isgreaterequal isless islessequal"
    " islessgreater isunordered",
    "cstdint": " ".join(f"{name}_t" for name in _SIZED) + " intptr_t uintptr_t intmax_t uintmax_t",
    "cstdio": "printf fprintf puts FILE cppyy_cuda_console",
    "cstdlib": "exit abort calloc rand div",
    "cstring": "memcpy memset memmove memcmp strlen strcmp",
    "cctype": "isalpha isdigit isalnum isspace isupper islower toupper tolower",
    "cerrno": "cppyy_cuda_errno",
}
# A call can find these through the namespace of an argument.
_GENERIC = {
    "utility": """as_const cmp_equal cmp_greater cmp_greater_equal cmp_less cmp_less_equal cmp_not_equal exchange
        forward make_pair move move_if_noexcept swap addressof in_range""",
    "algorithm": """adjacent_find all_of any_of binary_search clamp copy copy_backward copy_if copy_n count count_if
        equal equal_range fill fill_n find find_end find_first_of find_if find_if_not for_each for_each_n generate
        generate_n includes inplace_merge is_heap is_heap_until is_partitioned is_permutation is_sorted is_sorted_until
        iter_swap lexicographical_compare lexicographical_compare_three_way lower_bound make_heap max max_element merge
        min min_element minmax minmax_element mismatch move_backward next_permutation none_of nth_element partial_sort
        partial_sort_copy partition partition_copy partition_point pop_heap prev_permutation push_heap random_shuffle
        remove remove_copy remove_copy_if remove_if replace replace_copy replace_copy_if replace_if reverse
        reverse_copy rotate rotate_copy sample search search_n set_difference set_intersection
        set_symmetric_difference set_union shift_left shift_right shuffle sort sort_heap stable_partition stable_sort
        swap_ranges transform unique unique_copy upper_bound""",
    "numeric": """accumulate adjacent_difference exclusive_scan gcd inclusive_scan inner_product iota lcm midpoint
        partial_sum reduce transform_exclusive_scan transform_inclusive_scan transform_reduce""",
    "iterator": """advance back_inserter begin cbegin cend crbegin crend data distance empty end front_inserter inserter
        make_move_iterator make_reverse_iterator next prev rbegin rend size ssize""",
    "functional": "bind bind_front cref invoke mem_fn not_fn ref",
    "tuple": "apply forward_as_tuple make_from_tuple make_tuple tie tuple_cat",
    "memory": """construct_at destroy destroy_at destroy_n to_address uninitialized_copy uninitialized_copy_n
        uninitialized_fill uninitialized_fill_n uninitialized_move uninitialized_move_n""",
}
_CONTAINERS = """array vector complex optional variant span string_view numbers initializer_list bitset deque list map
set unordered_map unordered_set stack queue atomic chrono ratio any ranges""".split()
_STANDARD = {
    "cstddef": "size_t ptrdiff_t nullptr_t byte",
    "type_traits": "is_same is_same_v is_integral_v is_floating_point_v is_arithmetic_v enable_if enable_if_t decay_t"
    " conditional_t common_type_t true_type false_type remove_reference_t",
    "limits": "numeric_limits",
    "utility": "pair declval index_sequence make_index_sequence",
    "cppyy_cuda/special_functions.h": " ".join(name + end for name in _SPECIAL_FUNCTIONS for end in ("", "f", "l")),
    "concepts": "integral floating_point same_as",
    "bit": "bit_cast bit_ceil bit_floor bit_width has_single_bit popcount rotl rotr countl_zero countr_zero",
    "tuple": "tuple get",
    "memory": "unique_ptr shared_ptr make_unique make_shared",
    "functional": "function less greater plus hash",
    "string": "string basic_string to_string",
    "iterator": "random_access_iterator_tag",
    "stdexcept": "runtime_error logic_error domain_error invalid_argument out_of_range",
    "iostream": "cout cerr clog endl",
    "sstream": "ostringstream stringstream",
    "random": "mt19937 mt19937_64 uniform_real_distribution uniform_int_distribution normal_distribution",
    **{name: name for name in _CONTAINERS},
}
_REST = """cmath climits cfloat cassert stddef.h stdlib.h forward_list cfenv fstream iomanip thread mutex future
condition_variable shared_mutex charconv compare ctime cinttypes cstdarg cwchar cwctype cuchar clocale csignal csetjmp
typeinfo typeindex regex filesystem source_location scoped_allocator memory_resource system_error locale barrier latch
semaphore stop_token syncstream version unistd.h""".split()
# Most names that the tables lack are in these, which take a tenth of the time of all.
LIGHT = ("type_traits", "utility", "tuple", "compare", "concepts", "limits", "bit", "cstddef", "cstdint", "cstdlib")
EVERYTHING = tuple(dict.fromkeys((*_GLOBAL, *_STANDARD, *_GENERIC, *_REST)))
# Cling starts with these, and so with their macros.
IN_CLING = tuple(name for name in EVERYTHING if name not in ("ranges", "cppyy_cuda/special_functions.h"))

# A pattern that starts with plain letters is found ten times as fast as one that starts with a word's boundary.
_QUALIFIED = re.compile(r"std(?<!\wstd)\s*::\s*(\w+)")
_USING_STD = re.compile(r"using(?<!\wusing)\s+namespace\s+(?:::\s*)?std\s*;")
_LACKED_BY_LIBCLANG = re.compile(
    "undeclared identifier|unknown type name|no template named|undefined template|; include <"
)
_LACKED_BY_NVRTC = re.compile(
    'has no |is undefined|incomplete type|not a template|no instance of|name followed by "::"|an #include <'
)


def _by_name(*tables: dict[str, str]) -> dict[str, str]:
    return {name: header for table in tables for header, names in table.items() for name in names.split()}


GLOBAL_HEADERS, GENERIC_HEADERS = _by_name(_GLOBAL), _by_name(_GENERIC)
_NO_OBJECTS = {*_GLOBAL["math.h"].split(), *_GLOBAL["cstdint"].split(), "size_t", "ptrdiff_t", "numeric_limits"}
_NO_OBJECTS |= {"make_signed", "make_unsigned", "enable_if", "enable_if_t"}
_STANDARD_HEADERS = _by_name(_GLOBAL, _STANDARD, _GENERIC)


def global_headers(identifiers: set[str]) -> set[str]:
    return {GLOBAL_HEADERS[word] for word in GLOBAL_HEADERS.keys() & identifiers}


def qualified_names(text: str) -> set[str]:
    return set(_QUALIFIED.findall(text))


def opens_std(text: str) -> bool:
    return "using" in text and bool(_USING_STD.search(text))


def standard_headers(names: set[str]) -> set[str]:
    """Gives the headers of those names that are in the namespace std."""
    return {_STANDARD_HEADERS[name] for name in _STANDARD_HEADERS.keys() & names}


def may_name_a_class(standard_names: set[str]) -> bool:
    """Says whether code with these names could have an argument through which a call finds a function of std."""
    return not all(name in _NO_OBJECTS or name.startswith("is_") for name in standard_names)


def rival_headers(function_names: Iterable[str], at_hand: set[str]) -> set[str]:
    """Gives the headers of the standard functions that compete with the user's of these names.

    One is left out if other headers have brought all its functions among the words `at_hand`.
    """
    rivals = {GENERIC_HEADERS[name] for name in GENERIC_HEADERS.keys() & function_names}
    return {header for header in rivals if not at_hand.issuperset(_GENERIC[header].split())}


def libclang_may_lack(error: str) -> bool:
    """Says whether a standard header could cure one of libclang's errors."""
    is_cudas = any(name in intrinsics.NAMES or name in intrinsics.VARIABLES for name in error.split("'")[1:2])
    if "in namespace 'std" in error or "in the global namespace" in error:
        return not is_cudas
    return bool(_LACKED_BY_LIBCLANG.search(error)) and "'_" not in error and not is_cudas


def nvrtc_may_lack(error: str) -> bool:
    return bool(_LACKED_BY_NVRTC.search(error))
