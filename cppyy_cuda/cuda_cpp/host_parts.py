"""Takes the host's functions out of a whole .cu file that is given to `cudadef`, as NVRTC compiles only device code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.rewrite import edits, launches, lexer
from cppyy_cuda.rewrite.edits import Edit
from cppyy_cuda.rewrite.lexer import Token

REASON = "is host code of a .cu file, which cudadef gives only to NVRTC. Launch its kernel with cppyy_cuda.kernel"
_OF_THE_HOST = re.compile(
    r"cuda(?!TextureObject_t|SurfaceObject_t|BoundaryMode|Get(?:Parameter|Block))[A-Z]\w*|main|cout|cerr|vector|string"
    r"|chrono|fprintf|s?rand|exit|ifstream|ofstream|thrust"
)
_HOST_HEADER = re.compile(
    r"^[ \t]*#[ \t]*include[ \t]*<(?:[io]?[fs]?stream|iostream|iomanip|vector|string|chrono|random|memory|stdexcept"
    r"|(?:unordered_)?(?:map|set)|thread|ctime|time\.h|sys/time\.h|unistd\.h|cuda\.h|cuda_runtime(?:_api)?\.h)>.*",
    re.MULTILINE,
)


class _Function(NamedTuple):
    name: str
    tokens: list[Token]
    is_for_the_device: bool


def has_any(text: str) -> bool:
    return "__global__" in text and (
        launches.OPENING in text or bool(re.search(r"\bcuda(?:Malloc|Launch|Memcpy)", text))
    )


def _functions(tokens: list[Token]) -> Iterator[_Function]:
    """Gives those that are defined outside classes."""
    start = at = 0
    while at < len(tokens):
        head = [token.text for token in tokens[start:at]] if tokens[at].text == "{" else []
        is_scope = "namespace" in head[:2] or len(head) == 2 and head[0] == "extern"
        if tokens[at].text in (";", "}") or is_scope:
            start = at + 1
        elif tokens[at].text in lexer.CLOSERS:
            is_body = (
                tokens[at].text == "{" and "(" in head and head[-1] in (")", "noexcept") and "operator" not in head
            )
            at = lexer.partner(tokens, at) or at
            if is_body:
                opener = max(i for i in lexer.outermost(tokens[start : start + len(head)]) if head[i] == "(")
                if head[opener - 2] != "::":
                    is_for_the_device = not {"__device__", "__global__"}.isdisjoint(head)
                    yield _Function(head[opener - 1], tokens[start : at + 1], is_for_the_device)
                start = at + 1
        at += 1


def without(source: str) -> str:
    """A function is the host's if it says nothing else, and launches, or names the runtime or another such function."""
    text = lexer.decode(source)
    unmarked = [found for found in _functions(lexer.code(text, 0, len(text))) if not found.is_for_the_device]
    names = {name for name, line in lexer.macros(text) if any(map(_OF_THE_HOST.fullmatch, lexer.words(line)))}
    names |= {word for word in lexer.words(text) if _OF_THE_HOST.fullmatch(word)}
    changes, left_out = [], set()
    while new := [found for found in unmarked if _is_the_hosts(found, text, names)]:
        for found in new:
            unmarked.remove(found)
            assertion = f'static_assert(sizeof...(A) < 0, "{found.name} {REASON}");'
            refusing = f"template <class... A> int {found.name}(A...) {{ {assertion} }}"
            is_first = found.name not in left_out and found.name != "main"
            changes.append(Edit(found.tokens[0].start, found.tokens[-1].end, refusing if is_first else ""))
            left_out.add(found.name)
        names |= left_out
    return lexer.readable(_HOST_HEADER.sub("", edits.apply(text, changes)))


def _is_the_hosts(found: _Function, text: str, names: set[str]) -> bool:
    has_a_launch = launches.OPENING in text[found.tokens[0].start : found.tokens[-1].end]
    return has_a_launch or any(token.text in names or token.text == "__host__" for token in found.tokens)
