"""The aliases and helpers that generated C++ refers to by name. Cling has each; the device gets those it needs."""

import re

from cppyy_cuda.reflect import cling

_NAME = re.compile(r"cppyy_cuda_(?:type|default)_[0-9a-f]{16}")
_texts: dict[str, str] = {}


def define(name: str, text: str, *, better: bool = False) -> None:
    """The first text for a name stands, unless this one is `better`: simpler, with the same meaning."""
    if name not in _texts:
        outcome = cling.declare(text)
        if not outcome.accepted:
            raise SyntaxError(outcome.diagnostics)
    if name not in _texts or better and not _NAME.search(text.replace(name, "")):
        _texts[name] = text


def needed_by(source: str) -> str:
    """The definitions that `source` uses, each after those that it uses."""
    ordered: dict[str, str] = {}

    def visit(text: str, own: str = "") -> None:
        for name in _NAME.findall(text):
            if name != own and name not in ordered:
                visit(_texts[name], name)
                ordered[name] = _texts[name]

    visit(source)
    return "\n".join(ordered.values())
