"""Turns the linker's error for a cycle among global initialisers into a refusal with a remedy.

PTX cannot define those, so the rewrite has the host send such a constant (`statics.on_cycles`). That leaves the ones
that are `constexpr`, and cycles through several source files, which no one unit shows.
"""

from cppyy_cuda.errors import CompileError
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.rewrite import statics, variables


def refusal(error: CompileError, explainer: Explainer) -> CompileError | None:
    """Gives the error to raise in place of the linker's, or None if that is about something else."""
    if "Circular dependency" not in error.log:
        return None
    cyclic = (each for unit in explainer.selected.units for each in statics.on_cycles(unit) & unit.kept)
    constants = sorted((each.place, each.name) for each in cyclic if variables.says(each, "constexpr", "constinit"))
    cause = "The kernel uses constants that point to themselves or to each other, which the GPU's linker cannot define"
    if not constants:
        return CompileError(f"{cause}. Define them in one file, const and not constexpr.", error.log)
    place, name = constants[0]
    return CompileError(f"{cause}: {name} at {place.file}:{place.line}. Make it const, and not constexpr.", error.log)
