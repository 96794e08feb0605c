"""Placeholder declarations, for Cling, of what NVRTC knows without an include.

Code in a `cppdef` may use CUDA's keywords, vector types, built-in variables and intrinsics. The tables here have C++
for each, with which Cling can compile that code and tell the types of its results. On the host, a device function
raises when it is called. A name is declared only once some code needs it, so that it does not clash with the user's
own.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence

import cppyy

from cppyy_cuda.reflect import cling, linker_symbols, proxies
from cppyy_cuda.reflect.session import session

_ROUNDED = [f"{{}}_r{mode}" for mode in "nzud"]


def _rounded(names: str) -> str:
    return " ".join(pattern.format(name) for name in names.split() for pattern in _ROUNDED)


_MATH = "rsqrt rcbrt rhypot sinpi cospi erfinv erfcinv erfcx normcdf normcdfinv norm3d norm4d rnorm3d rnorm4d"
_MATH += " cyl_bessel_i0 cyl_bessel_i1"
# Functions that take any arguments, by the type of their result.
_BY_RESULT = {
    "void": """__syncthreads __syncwarp __threadfence __threadfence_block __threadfence_system __nanosleep __trap
        __brkpt __sincosf sincospi sincospif __stwb __stcg __stcs __stwt""",
    "int": """__syncthreads_count __syncthreads_and __syncthreads_or __all_sync __any_sync __popc __popcll __clz __clzll
        __ffs __ffsll __mul24 __mulhi __rhadd __float_as_int __double2hiint __double2loint """
    + _rounded("__float2int __double2int __half2int"),
    "unsigned": """__ballot_sync __activemask __match_any_sync __match_all_sync __brev __byte_perm __umul24 __umulhi
        __sad __usad __uhadd __urhadd __fns __funnelshift_l __funnelshift_lc __funnelshift_r __funnelshift_rc
        __float_as_uint __isGlobal __isShared __isConstant __isLocal umin umax """
    + _rounded("__float2uint __double2uint"),
    "long long": "clock64 __mul64hi __double_as_longlong llmin llmax " + _rounded("__float2ll __double2ll"),
    "unsigned long long": "__brevll __umul64hi ullmin ullmax " + _rounded("__float2ull __double2ull"),
    "unsigned long": "__cvta_generic_to_shared __cvta_generic_to_global",
    "float": """__expf __exp10f __logf __log2f __log10f __sinf __cosf __tanf __tanhf __powf __fdividef fdividef
        __saturatef __int_as_float __uint_as_float __frsqrt_rn __half2float __bfloat162float """
    + " ".join(f"{name}f " for name in _MATH.split())
    + _rounded("__fadd __fsub __fmul __fdiv __fmaf __frcp __fsqrt __int2float __uint2float __ll2float __double2float"),
    "double": "__longlong_as_double __hiloint2double __int2double_rn __uint2double_rn "
    + _rounded("__dadd __dsub __dmul __ddiv __fma __drcp __dsqrt __ll2double __ull2double"),
    "__half": "__float2half __double2half " + _rounded("__float2half __int2half"),
    "__nv_bfloat16": "__float2bfloat16 __double2bfloat16 " + _rounded("__float2bfloat16"),
    "bool": "__heq __hne __hlt __hle __hgt __hge __hisnan",
}
_ATOMICS = [f"atomic{name}" for name in "Add Sub Exch Min Max Inc Dec CAS And Or Xor".split()]
# Functions whose result is the `T` among their parameters.
_BY_ARGUMENTS = {
    "T*, A...": " ".join(f"{name} {name}_block {name}_system" for name in _ATOMICS),
    "const T*, A...": "__ldg __ldca __ldcg __ldcs __ldlu __ldcv",
    "unsigned, T, A...": "__shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync "
    + " ".join(f"__reduce_{name}_sync" for name in "add min max and or xor".split()),
    "T, A...": f"{_MATH} __hadd __hsub __hmul __hdiv __hfma __hneg __habs __hmin __hmax hsqrt hrsqrt hrcp hexp hlog"
    " hsin hcos hfloor hceil",
}
_ELEMENTS = {"char": ("signed char", 1), "short": ("short", 2), "int": ("int", 4), "long": ("long", 8)}
_ELEMENTS["longlong"] = "long long", 8
_ELEMENTS |= {f"u{name}": (f"unsigned {c.removeprefix('signed ')}", size) for name, (c, size) in _ELEMENTS.items()}
_ELEMENTS |= {"float": ("float", 4), "double": ("double", 8)}


def _raising(name: str) -> str:
    return f'{{ cppyy_cuda::device_only("{name}"); }}'


def _vector(stem: str, count: int) -> dict[str, str]:
    (element, size), name, axes = _ELEMENTS[stem], f"{stem}{count}", ", ".join("xyzw"[:count])
    parameters = ", ".join(f"{element} {axis}" for axis in "xyzw"[:count])
    return {
        name: f"struct alignas({size if count % 2 else min(16, size * count)}) {name} {{ {element} {axes}; }};",
        f"make_{name}": f"inline {name} make_{name}({parameters}) {{ return {{{axes}}}; }}",
    }


def _half(name: str) -> str:
    results = dict.fromkeys(["+", "-", "*", "/"], name) | dict.fromkeys(["==", "!=", "<", ">", "<=", ">="], "bool")
    stop = _raising(name)
    operators = [f"friend {result} operator{symbol}({name}, {name}) {stop}" for symbol, result in results.items()]
    operators += [f"{name}& operator{symbol}=({name}) {stop}" for symbol in "+-*/"]
    return (
        f"struct {name} {{ unsigned short __x; {name}() = default; {name}(double) {stop} operator float() const {stop}"
        f" {name} operator-() const {stop} {' '.join(operators)} }};"
    )


# The 16-bit floats, each with CUDA's header for it.
HALVES = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h"}
HALF_ALIASES = {"half": "__half", "nv_half": "__half", "__nv_half": "__half", "nv_bfloat16": "__nv_bfloat16"}
_VECTORS = {name: text for stem in _ELEMENTS for count in range(1, 5) for name, text in _vector(stem, count).items()}
TYPES = {
    **{name: text for name, text in _VECTORS.items() if not name.startswith("make_")},
    **{name: _half(name) for name in HALVES},
    **{alias: f"typedef {name} {alias};" for alias, name in HALF_ALIASES.items()},
    "dim3": "struct dim3 { unsigned x, y, z; constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)"
    " : x(x), y(y), z(z) {} constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {} };",
}
FUNCTIONS = {
    **{name: text for name, text in _VECTORS.items() if name.startswith("make_")},
    **{
        name: f"template <class... A> {result} {name}(A...) {_raising(name)}"
        for result, names in _BY_RESULT.items()
        for name in names.split()
    },
    **{
        name: f"template <class T, class... A> T {name}({parameters}) {_raising(name)}"
        for parameters, names in _BY_ARGUMENTS.items()
        for name in names.split()
    },
}
# glibc declares these too, and defines none of them.
for _name in "__expf __exp10f __logf __log2f __log10f __sinf __cosf __tanf __tanhf __powf __sincosf".split():
    FUNCTIONS[_name] = FUNCTIONS[_name].replace(f" {_name}(", f" cppyy_cuda{_name}(") + (
        f"\n#define {_name} cppyy_cuda{_name}"
    )
# CUDA's global `min` and `max` of two numbers. These work on the host too.
EXTREMES = {
    name: f"template <class T, class U, class = char[!__is_class(T)]> auto {name}(T a, U b) -> decltype(a + b)"
    f" {{ using R = decltype(a + b); return a != a || R(b) {beats} R(a) ? b : a; }}"
    for name, beats in (("min", "<"), ("max", ">"))
}
# CUDA's built-in variables, with their types. Cling has them as macros, since reading one must raise.
VARIABLES = {"threadIdx": "uint3", "blockIdx": "uint3", "blockDim": "dim3", "gridDim": "dim3", "warpSize": "int"}
NAMES = TYPES | FUNCTIONS | EXTREMES
# These record what Cling has, so they are no caches. They change in transactions of the session.
declared: dict[str, str] = {}  # The text of each of `NAMES` that Cling has been given.
_shadowed: set[str] = set()  # The `VARIABLES` that it has as objects.

_KEYWORDS = """
#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __grid_constant__
#define __align__(n) __attribute__((aligned(n)))
"""


def define_keywords() -> None:
    """Defines `__device__` and CUDA's other keywords as macros that mean nothing on the host."""
    cling.declare_as_is(_KEYWORDS)


def allow_extern_shared(names: Iterable[Sequence[str]]) -> None:
    """Lets code that declares `extern __shared__` arrays link on the host. Each name comes after its namespaces.

    Such an array is defined nowhere, and Cling cannot run any function of an input that has an undefined symbol, nor
    of a later one that shares an inline function with it. So each gets a few bytes, under both linkages' symbols.
    """
    for *scopes, name in names:
        mangled = f"_ZN{''.join(f'{len(part)}{part}' for part in (*scopes, name))}E"
        for symbol in (name, mangled) if scopes else (name,):
            if not linker_symbols.symbol_address(symbol):
                cling.declare(f'alignas(64) char cppyy_cuda_shared_{symbol}[64] asm("{symbol}");')


def declare(names: Iterable[str]) -> None:
    """Declares those of the names that are in `NAMES` and that Cling lacks, after the types that they need."""
    for name in names:
        if name in NAMES and name not in declared:
            with session.transaction():
                _declare(name)


def _declare(name: str) -> None:
    if name in declared:  # Another thread came first.
        return
    declare(other for other in re.findall(r"\w+", NAMES[name]) if other in TYPES and other != name)
    cling.load(cling.HEADERS / "device_only.h")
    # A type of the user's own, from earlier code, stands.
    if name not in TYPES or proxies.look_up(cppyy.gbl, name) is None:
        if cling.declare(NAMES[name]).accepted:
            declared[name] = NAMES[name]


def declared_types() -> str:
    """Gives the C++ of the `TYPES` that have been declared, for libclang, which needs none of the functions."""
    types = "".join(f"{text}\n" for name, text in declared.items() if name in TYPES)
    return types and f"namespace cppyy_cuda {{ [[noreturn]] void device_only(const char*); }}\n{types}"


def set_variable(name: str, *, built_in: bool) -> None:
    """Makes one of the `VARIABLES` a macro that raises when it is read, or else an ordinary name again."""
    if built_in:
        declare([VARIABLES[name]])
    cling.load(cling.HEADERS / "device_only.h")
    definition = f'#define {name} cppyy_cuda::device_value<{VARIABLES[name]}>("{name}")'
    cling.declare_as_is(f"#undef {name}\n{definition}" if built_in else f"#undef {name}")


def set_shadowed_variable(name: str) -> None:
    """Declares one of the `VARIABLES` as an object that raises when it is read.

    This is for code that also has a local or a field of that name, which a macro would break.
    """
    set_variable(name, built_in=False)
    if name in _shadowed:
        return
    _shadowed.add(name)
    declare([VARIABLES[name]])
    unreadable = "Unreadable" if VARIABLES[name] == "int" else "UnreadableAxes"
    cling.declare(f'constexpr cppyy_cuda::{unreadable}<{VARIABLES[name]}> {name}{{"{name}"}};')


@contextlib.contextmanager
def variables_undefined() -> Iterator[None]:
    """Undefines the macros for the `VARIABLES` during its body."""
    cling.declare_as_is("".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in VARIABLES))
    try:
        yield
    finally:
        cling.declare_as_is("".join(f'#pragma pop_macro("{name}")\n' for name in VARIABLES))


def set_assembly(keywords: Iterable[str], *, is_ptx: bool) -> None:
    """Makes these keywords, such as `asm` and `volatile`, turn inline assembly into a call that raises.

    The host's assembler would crash on PTX. Without `is_ptx`, they get their usual meaning back.
    """
    cling.load(cling.HEADERS / "device_only.h")
    meanings = {name: "(...) ()" if "volatile" in name else " cppyy_cuda_ptx" for name in keywords}
    cling.declare_as_is("".join(f"#define {w}{m}\n" if is_ptx else f"#undef {w}\n" for w, m in meanings.items()))


def stand_in_for(headers: Iterable[str]) -> None:
    """Puts our empty replacement headers on the include path, if one of these is CUDA's and cppyy cannot find it."""
    stubs = cling.HEADERS / "cuda_stubs"
    for name in set(headers).intersection(os.listdir(stubs)):
        search = [*cling.added_include_dirs(), *cling.system_include_dirs()]
        if not any(os.path.isfile(os.path.join(folder, name)) for folder in search):
            cppyy.add_include_path(str(stubs))
