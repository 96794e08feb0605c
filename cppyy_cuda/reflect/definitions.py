"""The aliases and helpers that generated C++ refers to by name.

A shim may need a type that has no usable name, a functor for a Python function, a default argument or a header of
helpers. Each gets a generated name, such as `cppyy_cuda_type_` and a hash, and its text is kept in
`session.definitions`. Cling is given each at once, unless it refers to `cudadef` code. A translation unit for the
device gets only those that its text uses, by a depth-first search that puts each after its dependencies.
"""

import functools
import re
from dataclasses import replace

from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal.records import GeneratedDefinition
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import Named

_NAME = re.compile(r"cppyy_cuda_(?:(?:type|default|functor|callback|store)_[0-9a-f]{16}|helpers_[a-z]+)")
_ALIAS_AND_MEANING = re.compile(r"'[^']*cppyy_cuda[^']*' \(aka ('[^']*')\)")
_READABLE = (
    (
        re.compile(r"(?:cppyy_cuda_helpers_arrays::|\b)(?:View|Convertible)<(?=[^<>]*, \d)([^,]*),[^<>]*>"),
        r"array of \1",
    ),
    (re.compile(r"cppyy_cuda_functor_\w+"), "Python function"),
    (re.compile(r"(?:::)?cppyy_cuda(?:_helpers_[a-z]+)?::(?:Type(?=<))?|cppyy_cuda_(?:own_)?"), ""),
)


def oldest(*cuda_editions: int) -> int:
    """Gives the edition of C++ that combines parts of these editions: the oldest, or 0 if all are the host's.

    A `cuda_edition` is 0 for C++ that Cling can read. For C++ that refers to `cudadef` code, it is the value that
    `session.cuda_edition` had when the name was looked up. So it tells both which compiler answers, and whether the
    code has been replaced since.
    """
    return min(filter(None, cuda_editions), default=0)


def cuda_edition_of(text: str) -> int:
    """Gives the `oldest` edition among the definitions that generated C++ names."""
    if not session.cuda_chunks:
        return 0
    known = session.definitions
    return oldest(*(known[name].cuda_edition for name in _NAME.findall(text) if name in known))


def define(name: str, text: str) -> None:
    """Makes `text` the definition of a generated name, unless it has one. Raises `SyntaxError` if Cling rejects it."""
    with session.lock:
        if name not in session.definitions:
            _add(name, GeneratedDefinition(text, cuda_edition_of(text)))


def _add(name: str, definition: GeneratedDefinition) -> None:
    with session.transaction():
        if not definition.cuda_edition:
            intrinsics.declare(half for half in intrinsics.HALVES if half in definition.text)
            if not (outcome := cling.declare(definition.text)).accepted:
                raise SyntaxError(outcome.diagnostics)
        session.definitions[name] = definition


def define_alias(ctype: Named, spelling: str, *, better: bool) -> None:
    """Defines `ctype.spelling` as the class or enum inside the type that `spelling` gives.

    The first spelling stands, unless this one is `better`, that is, a plain name, and needs no other definition.
    """
    name = ctype.spelling
    text = f"using {name} = cppyy_cuda::CoreOf<{spelling}>;"
    with session.lock:
        known = session.definitions.get(name)
        if known and (not better or _NAME.search(spelling)):
            session.definitions[name] = replace(known, type=ctype)  # The class may have been completed.
            return
        edition = oldest(session.cuda_edition, cuda_edition_of(spelling)) if ctype.cuda_only else 0
        if known:
            session.definitions[name] = GeneratedDefinition(text, edition, ctype)
        else:
            _add(name, GeneratedDefinition(text, edition, ctype))


@functools.lru_cache(maxsize=16)
def helpers(topic: str) -> str:
    """Defines the header `topic` of headers/helpers, and gives its namespace. Only code that names that compiles it."""
    name = f"cppyy_cuda_helpers_{topic}"
    cling.load_own_headers()
    define(name, (cling.HEADERS / "helpers" / f"{topic}.h").read_text())
    return name


def _in_order(source: str, cuda: bool) -> dict[str, str]:
    ordered: dict[str, str] = {}

    def visit(text: str, own: str = "") -> None:
        for name in _NAME.findall(text):
            if name != own and name not in ordered:
                known = session.definitions[name]
                # `cudadef` code may know a type of the host by its name, but not the functions that return it.
                by_name = known.type if cuda and not known.cuda_edition else None
                definition = f"using {name} = {by_name.name};" if by_name else known.text
                visit(definition, name)
                ordered[name] = definition

    visit(source)
    return ordered


def needed_by(source: str, *, cuda: bool = False) -> str:
    """Gives the text of the definitions that `source` uses, each after those that it uses.

    With `cuda` the text is for the unit of `cudadef` code, where each type of the host is spelled by its plain name.
    """
    return "\n".join(_in_order(source, cuda).values())


def types_in(source: str, *, cuda: bool = False) -> list[Named]:
    """Gives the classes and enums whose aliases are among the definitions `needed_by` the source."""
    return [ctype for name in _in_order(source, cuda) if (ctype := session.definitions[name].type)]


def with_names(text: str) -> str:
    """Gives the text with the names of types in place of their aliases, which another process lacks."""

    def name_of(alias: re.Match[str]) -> str:
        known = session.definitions.get(alias[0])
        return known.type.name if known and known.type else alias[0]

    return _NAME.sub(name_of, text)


def readable(message: str) -> str:
    """Gives a compiler's message with the user's names in place of the generated ones."""
    message = with_names(_ALIAS_AND_MEANING.sub(r"\1", message))
    for pattern, replacement in _READABLE:
        message = pattern.sub(replacement, message)
    return message
