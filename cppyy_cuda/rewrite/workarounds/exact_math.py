"""The fault: CUDA's math library misses results that are exact, so `(int)log2(8.0)` is 2.

The functions of exact_math.h give them. A definition replaces NVRTC's built-in function of the same name, so nothing
is renamed, and every way to call one gets it: from C, through `std::`, or by a pointer. Under fast math CUDA's stay.
"""

from collections.abc import Iterator, Set

from cppyy_cuda.frontend.outline.model import FunctionDefinition
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_ARITIES = {"log2": 1, "log10": 1, "exp2": 1, "exp10": 1, "cbrt": 1, "tgamma": 1, "pow": 2, "hypot": 2}
_NAMES = {f"{prefix}{name}{suffix}" for prefix in ("", "__builtin_") for name in _ARITIES for suffix in ("", "f", "l")}


def _definitions(function: str, own_symbols: Set[str]) -> Iterator[str]:
    """Yields C's two functions and C++'s overload for `float`, except any that has one of these symbols."""
    arguments = "xy"[: _ARITIES[function]]
    for name, real, is_of_c in (
        (function, "double", True),
        (f"{function}f", "float", True),
        (function, "float", False),
    ):
        mangled = f"{len(name)}{name}{real[0] * len(arguments)}"
        if own_symbols.isdisjoint((f"_Z{mangled}", f"_ZL{mangled}")) and not (is_of_c and name in own_symbols):
            parameters = ", ".join(f"{real} {argument}" for argument in arguments)
            call = f"cppyy_cuda::exact_math::{function}({', '.join(arguments)})"
            yield f'extern "{"C" if is_of_c else "C++"}" inline {real} {name}({parameters}) {{ return {call}; }}\n'


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Defines each of the functions, unless the unit has its own definition of it."""
    if _NAMES.isdisjoint(unit.identifiers) and all(_NAMES.isdisjoint(file.identifiers) for file in unit.files):
        return TextChanges()  # They would add a third to NVRTC's time for a small unit.
    own_symbols = {each.symbol for each in unit.declarations if isinstance(each, FunctionDefinition)}
    definitions = "".join(line for function in _ARITIES for line in _definitions(function, own_symbols))
    # The prelude has a macro that renames `pow`.
    text = f"#undef pow\n#include <cppyy_cuda/exact_math.h>\n{definitions}#define pow {OWN_PREFIX}pow\n"
    return TextChanges(before_library=f"\n#if !__USE_FAST_MATH__\n{text}#endif\n")
