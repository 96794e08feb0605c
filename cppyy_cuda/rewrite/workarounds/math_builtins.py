"""The fault: NVRTC lacks GCC's built-in names for the math library, such as `__builtin_tanf`.

The prelude has the few that libstdc++ uses. Any other is defined here, as a call of C's function, and only in a unit
whose own code has the name, so that no other compile is slower for them.
"""

from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

# In a signature, `R` is the floating-point type.
_BY_SIGNATURE = {
    "R(R x)": """acos acosh asin asinh atan atanh cbrt cosh erf erfc exp10 exp2 expm1 j0 j1 lgamma log10 log1p logb
        nearbyint rint sinh tan tanh tgamma y0 y1""",
    "R(R x, R y)": "atan2 fdim fmod hypot nextafter remainder",
    "R(R x, int y)": "ldexp scalbn",
    "R(R x, long y)": "scalbln",
    "R(R x, R* y)": "modf",
    "R(R x, R y, int* z)": "remquo",
    "void(R x, R* y, R* z)": "sincos",
    "int(R x)": "ilogb",
    "long(R x)": "lrint lround",
    "long long(R x)": "llrint llround",
}
_COMPARISONS = {
    "isgreater": "x > y",
    "isgreaterequal": "x >= y",
    "isless": "x < y",
    "islessequal": "x <= y",
    "islessgreater": "x < y || x > y",
    "isunordered": "isnan(double(x)) || isnan(double(y))",
}
_IS_NORMAL = "isfinite(double(x)) && fabs(double(x)) >= (sizeof x == 4 ? 0x1p-126 : 0x1p-1022)"


def _definitions() -> dict[str, str]:
    """Gives each name, without its prefix, and its definition, in which `@` stands for the whole name."""
    definitions: dict[str, str] = {}
    for signature, names in _BY_SIGNATURE.items():
        arguments = ", ".join("xyz"[: signature.count(",") + 1])
        for suffix, real in (("", "double"), ("f", "float")):
            head = signature.replace("R", real).replace("(", " @(")
            definitions |= {n + suffix: f"inline {head} {{ return {n}{suffix}({arguments}); }}" for n in names.split()}
    for name, test in _COMPARISONS.items():
        definitions[name] = f"template <class T, class U> int @(T x, U y) {{ return {test}; }}"
    for name, whole in (("abs", "int"), ("labs", "long"), ("llabs", "long long")):
        definitions[name] = f"constexpr {whole} @({whole} x) {{ return x < 0 ? -x : x; }}"
    return definitions | {
        "signbitf": "inline int @(float x) { return signbit(x); }",
        "isinf_sign": "inline int @(double x) { return !isinf(x) ? 0 : x < 0 ? -1 : 1; }",
        "isnormal": f"template <class T> int @(T x) {{ return {_IS_NORMAL}; }}",
        "fpclassify": "template <class T> int @(int nan, int infinite, int normal, int subnormal, int zero, T x) {"
        " return isnan(double(x)) ? nan : isinf(double(x)) ? infinite : x == 0 ? zero"
        f" : {_IS_NORMAL} ? normal : subnormal; }}",
    }


_DEFINITIONS = {f"__builtin_{name}": text for name, text in _definitions().items()}


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Defines the built-in functions that the unit's own code names."""
    used = {name for chunk in unit.chunks for name in _DEFINITIONS.keys() & chunk.file.identifiers}
    return TextChanges(before_library="".join(f"{_DEFINITIONS[name].replace('@', name)}\n" for name in sorted(used)))
