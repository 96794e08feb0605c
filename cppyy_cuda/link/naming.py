"""A symbol links only if its user and its definition have changed the same of NVRTC's built-in names."""

from collections.abc import Sequence

from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.ptx import Module, Symbol
from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.translation import Translation


def _names_in(symbol: str) -> set[str]:
    return lexer.words(symbols.readable(symbol))


def _renamed_in(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> set[str]:
    renamed = set().union(*(translation.unit.renamed for translation in translations))
    return {name for name in renamed if any(name in _names_in(symbol.name) for symbol in undefined)}


def agree(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> bool:
    """Change in every unit what one has changed in these symbols. False if that is so already."""
    shared = _renamed_in(undefined, translations)
    behind = [translation for translation in translations if shared - translation.unit.renamed]
    for translation in behind:
        translation.unit.renamed |= shared
        translation.code = b""
    return bool(behind)


def _uses(names: set[str], translations: Sequence[Translation]) -> set[tuple[object, ...]]:
    """Which function of these names is used where, and whether these units define it."""
    graph = Module(*(translation.call_graph_ptx() for translation in translations))
    named = {name: symbol for name, symbol in graph.symbols.items() if symbol.is_function and names & _names_in(name)}
    return {
        (symbols.readable(user.name), place, symbols.readable(name), named[name].defined)
        for user in graph.symbols.values()
        for name, place in user.mentions
        if name in named
    }


def restore(undefined: Sequence[Symbol], translations: Sequence[Translation]) -> bool:
    """The user's own linked files know names as written. Go back to those, unless a built-in would take a call."""
    names = _renamed_in(undefined, translations)
    if not names:
        return False
    meant = _uses(names, translations)
    for translation in translations:
        translation.unit.renamed -= names
        translation.code = b""
    if _uses(names, translations) != meant:
        raise CompileError(
            f"CUDA's own {', '.join(sorted(names))} would be called in place of yours, which is left to a linked file. "
            "Put yours in a namespace, or name its source file with cppyy_cuda.add_sources."
        )
    return True
