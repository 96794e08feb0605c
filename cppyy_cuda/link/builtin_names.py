"""Keeps the units of a kernel in agreement on which of NVRTC's built-in names they rename.

NVRTC declares names such as `min` and `float3` itself. A unit that declares one too gets it renamed, by
rewrite/workarounds/own_names.py. The new name goes into symbols, so a symbol links only if the unit that uses it and
the unit that defines it have renamed the same names. In come the undefined symbols, and out go the names to settle.
"""

from collections.abc import Sequence

from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.translation import Translation


def _names_in(symbol: str) -> set[str]:
    return lexer.identifiers(symbols.readable(symbol))


def _renamed_in(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> set[str]:
    """Gives the names in these symbols that some unit renames."""
    renamed = set().union(*(translation.unit.renamed for translation in translations))
    return {name for name in renamed if any(name in _names_in(symbol.name) for symbol in undefined)}


def disagreement(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> set[str]:
    """Gives the names in these symbols that one unit renames and another does not. All should rename them."""
    shared = _renamed_in(undefined, translations)
    return {name for name in shared if any(name not in translation.unit.renamed for translation in translations)}


def _uses(names: set[str], translations: Sequence[Translation]) -> set[tuple[object, ...]]:
    """Gives each use of a function of these names: its user and place, the function, and whether it is defined."""
    graph = Module(*(translation.call_graph_ptx() for translation in translations))
    named = {name: symbol for name, symbol in graph.symbols.items() if symbol.is_function and names & _names_in(name)}
    return {
        (symbols.readable(user.name), place, symbols.readable(name), named[name].defined)
        for user in graph.symbols.values()
        for name, place in user.mentions
        if name in named
    }


def for_linked_files(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> set[str]:
    """Gives the names that no unit may rename, as the user's files in `link=` define them under their own names.

    Raises `CompileError` if a call would then go to CUDA's built-in function of that name.
    """
    names = _renamed_in(undefined, translations)
    if not names:
        return names
    as_written = [translation.with_names(translation.unit.renamed - names) for translation in translations]
    if _uses(names, as_written) != _uses(names, translations):
        raise CompileError(
            f"CUDA's own {', '.join(sorted(names))} would be called in place of yours, which is left to a linked file. "
            "Put yours in a namespace, or name its source file with cppyy_cuda.add_sources."
        )
    return names
