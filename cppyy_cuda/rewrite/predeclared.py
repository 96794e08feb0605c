"""The standard names that Cling knows without an include. Each header is added only to code that needs it."""

from collections.abc import Iterable

from cppyy_cuda.reflect import intrinsics

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor
fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan
nearbyint nextafter pow remainder remquo rint round scalbln scalbn sin sinh sqrt tan tanh tgamma trunc""".split()
_SIZED = [
    f"{sign}int{kind}{bits}" for sign in ("", "u") for kind in ("", "_fast", "_least") for bits in (8, 16, 32, 64)
]
SPECIAL_FUNCTIONS = frozenset(
    name + suffix
    for suffix in ("", "f", "l")
    for name in """assoc_laguerre assoc_legendre beta comp_ellint_1 comp_ellint_2 comp_ellint_3 cyl_bessel_i
    cyl_bessel_j cyl_bessel_k cyl_neumann ellint_1 ellint_2 ellint_3 expint hermite laguerre legendre riemann_zeta
    sph_bessel sph_legendre sph_neumann""".split()
)

# Names of C, which need no `std::`.
_GLOBAL = {
    "math.h": " ".join(name + suffix for name in _MATH for suffix in ("", "f", "l"))
    + " abs isnan isinf isfinite isnormal signbit fpclassify lerp NAN INFINITY HUGE_VAL HUGE_VALF M_E M_LOG2E M_LOG10E"
    " M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2",
    "cstdint": " ".join(f"{name}_t {name.upper()}_MAX {name.upper()}_MIN {name.upper()}_C" for name in _SIZED)
    + " intptr_t uintptr_t intmax_t uintmax_t SIZE_MAX",
    "climits": "CHAR_BIT SHRT_MAX INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN ULONG_MAX LLONG_MAX LLONG_MIN ULLONG_MAX",
    "cfloat": "FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON",
    "stddef.h": "offsetof",
    "cassert": "assert",
    "cstdio": "printf fprintf puts stderr stdout FILE",
    "cstdlib": "exit abort calloc rand RAND_MAX EXIT_FAILURE",
    "cstring": "memcpy memset memmove memcmp strlen strcmp",
}
_STANDARD = {
    "cstddef": "size_t ptrdiff_t nullptr_t byte",
    "type_traits": "is_same is_same_v is_integral_v is_floating_point_v is_arithmetic_v enable_if enable_if_t decay_t"
    " conditional_t common_type_t true_type false_type remove_reference_t",
    "limits": "numeric_limits",
    "utility": "move forward swap pair make_pair exchange declval index_sequence make_index_sequence",
    "algorithm": "min max clamp sort fill copy reverse find min_element max_element lower_bound upper_bound transform",
    "numeric": "accumulate inner_product iota gcd lcm midpoint",
    "cmath": " ".join(SPECIAL_FUNCTIONS),
    "concepts": "integral floating_point same_as",
    "bit": "bit_cast popcount rotl rotr countl_zero countr_zero",
    "tuple": "tuple make_tuple tie get",
    "memory": "unique_ptr shared_ptr make_unique make_shared",
    "functional": "function less greater plus",
    "string": "string to_string",
    "stdexcept": "runtime_error logic_error domain_error invalid_argument out_of_range",
    "iostream": "cout cerr clog endl",
    "sstream": "ostringstream stringstream",
    "random": "mt19937 mt19937_64 uniform_real_distribution uniform_int_distribution normal_distribution",
    **{
        name: name for name in "array vector complex optional variant span string_view numbers initializer_list".split()
    },
}
_REST = """bitset chrono deque list forward_list set map unordered_set unordered_map stack queue iterator ratio cfenv
fstream iomanip atomic thread mutex future condition_variable shared_mutex any charconv compare cerrno cctype ctime
cinttypes cstdarg typeinfo typeindex regex filesystem source_location""".split()
EVERYTHING = (*_GLOBAL, *_STANDARD, *_REST)


def _by_name(table: dict[str, str]) -> dict[str, str]:
    return {name: header for header, names in table.items() for name in names.split()}


_GLOBAL_HEADERS, _STANDARD_HEADERS = _by_name(_GLOBAL), _by_name(_STANDARD)


def headers_for(words: set[str], standard_names: set[str]) -> set[str]:
    return {_GLOBAL_HEADERS[word] for word in _GLOBAL_HEADERS.keys() & words} | {
        _STANDARD_HEADERS[name] for name in _STANDARD_HEADERS.keys() & standard_names
    }


def preamble(headers: Iterable[str], standard_names: set[str]) -> str:
    special = "#define CPPYY_CUDA_SPECIAL_FUNCTIONS\n" if SPECIAL_FUNCTIONS & standard_names else ""
    includes = "".join(f"#include <{header}>\n" for header in EVERYTHING if header in headers)
    return f"#include <cppyy_cuda/prelude.h>\n{special}{includes}"


def may_be_missing(error: str) -> bool:
    """Whether libclang's error could be cured by a standard header."""
    is_cudas = any(name in intrinsics.NAMES or name in intrinsics.VARIABLES for name in error.split("'")[1:2])
    undeclared = ("undeclared identifier", "unknown type name", "no template named", "undefined template")
    return (
        "in namespace 'std" in error
        or any(phrase in error for phrase in undeclared)
        and "'_" not in error
        and not is_cudas
    )
