"""Every stand-in for the host's math and GCC's built-ins, against the host's own, over tables of edge values."""

import itertools
import math

import numpy as np
import pytest
from support import cpp, cuda

UNARY = """acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma log log10 log1p
log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc abs ilogb isnan isinf isfinite isnormal signbit
fpclassify""".split()
BINARY = """atan2 copysign fdim fmod hypot nextafter nexttoward pow remainder isgreater isgreaterequal isless islessequal
islessgreater isunordered""".split()
TO_INTEGER = "lrint lround llrint llround".split()
COMPLEX = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh proj conj abs arg".split()
POWERS = (0, 1, 2, 3, 16, 17, -1, -2, -1074, 1000, 2**31 - 1, -(2**31))

# Where C leaves a result open, the expression steers clear of it.
REAL = [
    *(f"std::{name}(x)" for name in UNARY),
    *(f"std::{name}(x, y)" for name in BINARY),
    *(f"std::fabs(x) < 1e18 ? std::{name}(x) : 0" for name in TO_INTEGER),
    *(f"x == 0 && y == 0 ? 0 : std::{name}(x, y)" for name in ("fmax", "fmin")),
    *(f"std::{name}(x, int({n}))" for name in ("pow", "ldexp", "scalbn") for n in POWERS),
    "std::scalbln(x, 1L << 40)",
    "std::fma(x, y, -x)",
    "std::isfinite(x) && std::isfinite(y) ? std::hypot(x, y, T(1)) : 0",
    "std::fabs(x) < 1e30 && std::fabs(y) < 1e30 ? std::lerp(x, y, T(1)) + std::lerp(x, y, T(0)) : 0",
    "std::frexp(x, &n)",
    "std::isfinite(x) ? (std::frexp(x, &n), n) : 0",
    "std::modf(x, &whole)",
    "(std::modf(x, &whole), whole)",
    "std::remquo(x, y, &n)",
    "std::isnan(std::remquo(x, y, &n)) ? 0 : n % 8",
    "T(exp10(x))",
]
COMPLEX_PARTS = [f"Z(std::{name}(Z(x, y))).{part}()" for name in COMPLEX for part in ("real", "imag")]
# A sum can cancel, so only the size and kind of these is the same whether or not a multiply and an add are fused.
OTHERS = ("Z(2, -0.5)", "Z(0, 0)", "Z(INFINITY, 1)", "Z(NAN, INFINITY)", "Z(NAN, 1)", "Z(1e-30, 3e-31)")
COMPLEX_SIZES = [
    *(f"std::abs(Z(x, y) {sign} {other})" for sign in "*/" for other in OTHERS),
    *(f"std::abs({other} / Z(x, y))" for other in OTHERS),
    *(f"std::abs(std::pow(Z(x, y), {power}))" for power in ("2", "-3", "T(0.5)", "Z(0.25, 0.125)")),
]


def edges(dtype):
    limits = np.finfo(dtype)
    overflow = math.log(limits.max)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, limits.eps, 0.5, 1 - limits.epsneg, 1, 1 + limits.eps]
    sizes += [1.5, 2, 2.5, 3, 20.25, overflow - 0.5, overflow + 0.5, 1e9, math.sqrt(limits.max) * 2, limits.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def on_both(expressions, ctype, pairs, result=np.float64):
    """Gives the host's and the device's value of each expression of `x` and `y`, with a row for each pair."""
    stores = " ".join(f"out[{i}] = ({expression});" for i, expression in enumerate(expressions))
    out_type = "double" if result == np.float64 else "long"
    ns = cpp(f"""using T = {ctype};
        void all(const T* in, {out_type}* out) {{
            using Z = std::complex<std::conditional_t<sizeof(T) == 4, float, double>>;
            T x = in[0], y = in[1], whole; int n; {stores}
        }}""")
    host, device = (np.zeros((len(pairs), len(expressions)), result) for _ in range(2))
    for pair, row in zip(pairs, host, strict=True):
        ns.all(pair, row)

    @cuda.jit
    def kernel(pairs, out):
        ns.all(pairs[cuda.blockIdx.x], out[cuda.blockIdx.x])

    kernel[len(pairs), 1](pairs, device)
    return host, device


def differences(expressions, pairs, is_same, host, device):
    lines = {}
    for row, column in np.argwhere(~is_same):
        said = f"{tuple(pairs[row].tolist())}: {device[row, column]!s}, not {host[row, column]!s}"
        lines.setdefault(expressions[column], []).append(said)
    return "\n".join(
        f"{expression}, {len(found)} times, at {'; '.join(found[:4])}" for expression, found in lines.items()
    )


@pytest.mark.gpu
@pytest.mark.parametrize(("ctype", "dtype"), [("double", np.float64), ("float", np.float32)])
@pytest.mark.parametrize("expressions", [REAL, COMPLEX_PARTS, COMPLEX_SIZES], ids=["real", "complex", "arithmetic"])
def test_math_at_the_edges(expressions, ctype, dtype):
    pairs, limits = np.array(list(itertools.product(edges(dtype), repeat=2))), np.finfo(dtype)
    host, device = on_both(expressions, ctype, pairs)
    # A complex power multiplies the rounding error of a logarithm.
    roundings = 1000 if expressions is COMPLEX_SIZES else 16
    tolerances = {"rtol": roundings * float(limits.eps), "atol": 4 * float(limits.smallest_subnormal)}
    is_close = np.isclose(device, host, **tolerances, equal_nan=True)
    is_same = is_close & ((np.signbit(device) == np.signbit(host)) | np.isnan(host))
    found = differences(expressions, pairs, is_same, host, device)
    assert not found, found


INTEGERS = (
    "signed char",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "__int128",
    "unsigned __int128",
)
WIDE = "(__int128(x) << 64 | 5)"
OVERFLOW = [
    f"[&] {{ using R = {result}; R r; bool o = __builtin_{name}_overflow({a}, {b}, &r); return long(r) * 2ul + o; }}()"
    for name in ("add", "sub", "mul")
    for result in INTEGERS
    for a, b in (("x", "y"), ("(unsigned long)x", "int(y)"), (WIDE, "(unsigned __int128)y"))
    # Cling has no library function for this one.
    if name != "mul" or "128" not in result + a or "unsigned" in result and a != WIDE
]
BITS = [
    *(f"__builtin_{name}{size}(x)" for name in ("popcount", "parity", "ffs") for size in ("", "l", "ll")),
    *(f"int(x) ? __builtin_{name}{size}(x) : 0" for name in ("clz", "ctz") for size in ("", "l", "ll")),
    *(f"__builtin_bswap{bits}(x)" for bits in (16, 32, 64)),
]
ATOMICS = [
    f"[&] {{ {kind} v = x, e = y; auto r = {call}; return r * 31ul + v * 7ul + e; }}()"
    for kind in ("char", "unsigned short", "int", "long")
    for call in (
        *(f"__atomic_fetch_{name}(&v, e, 0)" for name in ("add", "sub", "and", "or", "xor")),
        *(f"__atomic_{name}_fetch(&v, e, 0)" for name in ("add", "sub", "and", "or", "xor")),
        "__atomic_exchange_n(&v, e, 0)",
        "__atomic_compare_exchange_n(&v, &e, 9, false, 0, 0)",
    )
]


@pytest.mark.gpu
@pytest.mark.parametrize("expressions", [OVERFLOW, BITS, ATOMICS], ids=["overflow", "bits", "atomics"])
def test_integer_built_ins_at_the_edges(expressions):
    sizes = [0, 1, 2, 127, 128, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 3037000500, 2**63 - 1]
    pairs = np.array(list(itertools.product([*sizes, *(-size - 1 for size in sizes)], repeat=2)))
    host, device = on_both(expressions, "long", pairs, np.int64)
    found = differences(expressions, pairs, host == device, host, device)
    assert not found, found


@pytest.mark.gpu
def test_atomics_from_many_threads():
    ns = cpp("""void count(char* small, int* medium, double* real) {
        __atomic_fetch_add(small + 1, 1, 0); std::atomic_ref<int>(medium[1]) -= 2; __atomic_fetch_add(real, 0.5, 0);
    }""")
    small, medium, real = np.zeros(8, np.int8), np.zeros(2, np.int32), np.zeros(1)
    cuda.jit(lambda small, medium, real: ns.count(small, medium, real))[4, 25](small, medium, real)
    assert (small.tolist(), medium.tolist(), real.tolist()) == ([0, 100, 0, 0, 0, 0, 0, 0], [0, -200], [50])


KINDS = ("float", "double", "long double", "int", "unsigned long", "bool")


@pytest.mark.parametrize("prefix", ["std::", "::"])
def test_results_have_the_hosts_types(device, prefix):
    calls = [f"{name}(A())" for name in (*UNARY, *TO_INTEGER) if name != "abs"]
    calls += [f"{name}(A(), B())" for name in (*BINARY, "fmax", "fmin")]
    calls += [
        "fma(A(), B(), 1.f)",
        "hypot(A(), B(), 1.f)",
        "ldexp(A(), 1)",
        "frexp(A(), nullptr)",
        "remquo(A(), B(), nullptr)",
    ]
    sums = (" + ".join(f"{7**i}L * one<{a}, {b}>(which)" for i, b in enumerate(KINDS[:4])) for a in KINDS)
    cases = " ".join(f"case {i}: return code<decltype({prefix}{call})>;" for i, call in enumerate(calls))
    ns = cpp(f"""template <class R> constexpr long code = std::is_same_v<R, float> + 2 * std::is_same_v<R, double>
            + 3 * std::is_same_v<R, long double> + 4 * std::is_same_v<R, int> + 5 * std::is_same_v<R, bool>;
        template <class A, class B> constexpr long one(int which) {{ switch (which) {{ {cases} }} return 0; }}
        constexpr long all(int which) {{ long h = 0; for (long sum : {{{", ".join(sums)}}}) h = h * 401 + sum; return h; }}
        template <int... I> void fill(double* out, std::integer_sequence<int, I...>) {{
            ((out[I] = std::integral_constant<long, all(I)>::value), ...);
        }}
        void types(double* out) {{ fill(out, std::make_integer_sequence<int, {len(calls)}>()); }}""")

    def body(out):
        ns.types(out)

    device.agrees(body, len(calls), rtol=0)
