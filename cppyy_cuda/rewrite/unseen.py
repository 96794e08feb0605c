"""C++ that cppyy was given before we were imported. The device cannot have it, and must not silently do without."""

from dataclasses import dataclass

from cppyy_cuda.reflect import cling, journal
from cppyy_cuda.rewrite import lexer, predeclared
from cppyy_cuda.rewrite.index import Index
from cppyy_cuda.rewrite.model import Declaration, Function
from cppyy_cuda.rewrite.unit import Unit


def advice(name: str) -> str:
    return (
        f"cppyy_cuda has not seen the source of {name}: it was defined before cppyy_cuda was imported. "
        "Put `import cppyy_cuda` before the first cppyy.cppdef or cppyy.include, and restart Python."
    )


@dataclass(frozen=True)
class Exposure:
    """Where an earlier macro or overload would change what a unit means, with no error from NVRTC."""

    macros: frozenset[str]  # that it tests and does not define
    overloads: tuple[tuple[str, str, int], ...]  # the scope and name of each function, and how many we have seen

    @staticmethod
    def of(unit: Unit, index: Index) -> "Exposure":
        lines = (line[0] for file in unit.files if not file.installed for line in file.directives)
        tested = {word for line in lines if line.strip("# \t").startswith(("if", "el")) for word in lexer.words(line)}
        macros = {word for word in tested if word[0] != "_"} - unit.macros - {"defined"}
        if journal.started_late():
            macros -= index.standard_macros(cling.macros_among(macros))
        own = (f for f in unit.kept if isinstance(f, Function) and not f.owner and not f.file.installed)
        seen: dict[tuple[tuple[str, ...], str], list[Declaration]] = {(f.scopes, f.name): [] for f in own}
        for found in (found for piece in index.pieces for file in piece.files for found in file.declarations.values()):
            seen.get((found.scopes, found.name), []).append(found)
        overloads = [
            ("::".join(scopes), name, len(known))
            for (scopes, name), known in seen.items()
            if name.isidentifier()
            and not any(d.templated for d in known)
            and not predeclared.headers_for({name}, set())
        ]
        return Exposure(frozenset(macros), tuple(overloads))

    def influence(self) -> str | None:
        if not journal.started_late():
            return None
        for name in sorted(cling.macros_among(self.macros)):
            return f"the macro {name}"
        more = (name for scope, name, count in self.overloads if cling.defined_overloads(scope, name) > count)
        return next((f"an overload of {name}" for name in more), None)
