"""C++ that cppyy was given before we were imported. The device cannot have it, and must not silently do without."""

from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cling, journal
from cppyy_cuda.rewrite import lexer, predeclared
from cppyy_cuda.rewrite.index import Index
from cppyy_cuda.rewrite.model import Function
from cppyy_cuda.rewrite.unit import Unit


def advice(name: str) -> str:
    return (
        f"cppyy_cuda has not seen the source of {name}: it was defined before cppyy_cuda was imported. "
        "Put `import cppyy_cuda` before the first cppyy.cppdef or cppyy.include, and restart Python."
    )


def refuse_influence(unit: Unit, index: Index) -> None:
    """An earlier macro or overload would change what later code means, with no error from NVRTC."""
    if not journal.started_late():
        return
    lines = (line[0] for file in unit.files if not file.installed for line in file.directives)
    tested = {word for line in lines if line.strip("# \t").startswith(("if", "el")) for word in lexer.words(line)}
    suspects = cling.macros_among({word for word in tested if word[0] != "_"} - unit.macros - {"defined"})
    for name in sorted(suspects - index.standard_macros(suspects)):
        raise CompileError(advice(f"the macro {name}"))

    seen = [found for piece in index.pieces for file in piece.files for found in file.declarations.values()]
    called = {(f.scopes, f.name) for f in unit.kept if isinstance(f, Function) and not f.owner and not f.file.installed}
    for scopes, name in called:
        known = [found for found in seen if found.name == name and found.scopes == scopes]
        is_plain = not any(found.templated for found in known) and not predeclared.headers_for({name}, set())
        if is_plain and name.isidentifier() and cling.defined_overloads("::".join(scopes), name) > len(known):
            raise CompileError(advice(f"an overload of {name}"))
