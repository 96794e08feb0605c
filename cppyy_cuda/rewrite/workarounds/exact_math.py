"""The fault: CUDA's math library misses results that are exact, so `(int)log2(8.0)` is 2.

The functions of exact_math.h give them. A definition replaces NVRTC's built-in function of the same name, so nothing
is renamed, and every way to call one gets it: from C, through `std::`, or by a pointer. Under fast math CUDA's stay.

A definition is also the only way to keep a built-in function from being inlined, so that is done here too.
"""

from collections.abc import Iterator, Set

from cppyy_cuda.frontend.outline.model import FunctionDefinition
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_ARITIES = {"log2": 1, "log10": 1, "exp2": 1, "exp10": 1, "cbrt": 1, "tgamma": 1, "pow": 2, "hypot": 2}
_NAMES = {f"{prefix}{name}{suffix}" for prefix in ("", "__builtin_") for name in _ARITIES for suffix in ("", "f", "l")}
_OTHERS = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp expm1 log log1p erf erfc lgamma"
_ALL_ARITIES = _ARITIES | dict.fromkeys(_OTHERS.split(), 1) | dict.fromkeys(("atan2", "fmod", "remainder"), 2)
COSTLY = frozenset(f"{name}{suffix}" for name in _ALL_ARITIES for suffix in ("", "f"))  # These can stay out of line.


def may_be_used(unit: Unit, name: str) -> bool:
    """Says whether a unit's own code names a function, or has complex numbers, whose functions call the real ones."""
    names = {name, name.removesuffix("f"), f"__builtin_{name}", "complex", "Complex"}
    return not names.isdisjoint(unit.identifiers)


def _definitions(function: str, own_symbols: Set[str], out_of_line: Set[str]) -> Iterator[str]:
    """Yields C's two functions and C++'s overload for `float`, except any that has one of these symbols."""
    arguments = "xy"[: _ALL_ARITIES[function]]
    for name, real, of_c in (
        (function, "double", function),
        (f"{function}f", "float", f"{function}f"),
        (function, "float", ""),
    ):
        mangled = f"{len(name)}{name}{real[0] * len(arguments)}"
        is_own = not own_symbols.isdisjoint((f"_Z{mangled}", f"_ZL{mangled}")) or of_c and name in own_symbols
        if is_own or function not in _ARITIES and (of_c or f"{function}f") not in out_of_line:
            continue
        parameters = ", ".join(f"{real} {argument}" for argument in arguments)
        callee = f"cppyy_cuda::exact_math::{function}" if function in _ARITIES else f"__nv_{name}"
        if not of_c and f"{function}f" in out_of_line:
            callee = f"{function}f"
        elif function not in _ARITIES:
            yield f'extern "C" {real} {callee}({parameters});\n'
        head = f'extern "{"C" if of_c else "C++"}" inline {"__noinline__ " * (of_c in out_of_line)}{real} {name}'
        yield f"{head}({parameters}) {{ return {callee}({', '.join(arguments)}); }}\n"


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Defines each of the functions, unless the unit has its own definition of it."""
    is_used = not _NAMES.isdisjoint(unit.identifiers) or any(
        not _NAMES.isdisjoint(file.identifiers) for file in unit.files
    )
    if not is_used and not unit.math_out_of_line:
        return TextChanges()  # They would add a third to NVRTC's time for a small unit.
    own_symbols = {each.symbol for each in unit.declarations if isinstance(each, FunctionDefinition)}
    lines = (line for function in _ALL_ARITIES for line in _definitions(function, own_symbols, unit.math_out_of_line))
    # The prelude has a macro that renames `pow`.
    text = f"#undef pow\n#include <cppyy_cuda/exact_math.h>\n{''.join(lines)}#define pow {OWN_PREFIX}pow\n"
    return TextChanges(before_library=f"\n#if !__USE_FAST_MATH__\n{text}#endif\n")
