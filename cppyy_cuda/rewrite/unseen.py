"""C++ that cppyy was given before we were imported. The device cannot have it, and must not silently do without."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cppyy_cuda.reflect import cling, intrinsics, journal
from cppyy_cuda.rewrite import predeclared
from cppyy_cuda.rewrite.model import Declaration, Function
from cppyy_cuda.rewrite.piece import Piece


def advice(name: str) -> str:
    return (
        f"cppyy_cuda has not seen the source of {name}: it was defined before cppyy_cuda was imported. "
        "Put `import cppyy_cuda` before the first cppyy.cppdef or cppyy.include, and restart Python."
    )


def macros_of_cling(names: Iterable[str]) -> set[str]:
    """Leaves out reserved names and our own stand-ins for CUDA's, which are not the user's to have defined."""
    return cling.macros_among(name for name in names if name[0] != "_" and name not in intrinsics.VARIABLES)


@dataclass(frozen=True)
class Exposure:
    """Where an earlier macro or overload would change what a unit means, with no error from NVRTC."""

    macros: frozenset[str] = frozenset()  # The journal tests these, and Cling has none of them.
    overloads: tuple[tuple[str, str, int], ...] = ()  # Each has a scope, a name, and how many of it we have seen.

    @staticmethod
    def of(own_code: Iterable[Declaration], pieces: Sequence[Piece]) -> "Exposure":
        if not journal.started_late():
            return Exposure()
        tested = {name for piece in pieces for name in piece.undefined_macros}
        functions = (found for found in own_code if isinstance(found, Function) and not found.owner)
        seen: dict[tuple[tuple[str, ...], str], list[Declaration]] = {(f.scopes, f.name): [] for f in functions}
        for piece in pieces:
            for found in piece.file.declarations:
                seen.get((found.scopes, found.name), []).append(found)
        overloads = [
            ("::".join(scopes), name, len(known))
            for (scopes, name), known in seen.items()
            if name.isidentifier() and name not in predeclared.GLOBAL_HEADERS and not any(d.templated for d in known)
        ]
        return Exposure(frozenset(tested - macros_of_cling(tested)), tuple(overloads))

    def influence(self) -> str | None:
        if self.macros and (defined := macros_of_cling(self.macros)):
            return f"the macro {min(defined)}"
        for scope, name, count in self.overloads:
            if cling.defined_overloads(scope, name) > count:
                return f"an overload of {name}"
        return None
