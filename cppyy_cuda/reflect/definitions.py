"""The aliases and helpers that generated C++ refers to by name. Cling has each; the device gets those it needs."""

import functools
import re

from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.types import Named

_NAME = re.compile(r"cppyy_cuda_(?:(?:type|default|functor|callback)_[0-9a-f]{16}|helpers_[a-z]+)")
_ALIAS_AND_MEANING = re.compile(r"'[^']*cppyy_cuda[^']*' \(aka ('[^']*')\)")
_READABLE = (
    (
        re.compile(r"(?:cppyy_cuda_helpers_arrays::|\b)(?:View|Convertible)<(?=[^<>]*, \d)([^,]*),[^<>]*>"),
        r"array of \1",
    ),
    (re.compile(r"cppyy_cuda_functor_\w+"), "Python function"),
    (re.compile(r"(?:::)?cppyy_cuda(?:_helpers_[a-z]+)?::(?:Type(?=<))?|cppyy_cuda_(?:own_)?"), ""),
)
_texts: dict[str, str] = {}
_cuda_only: set[str] = set()
_types: dict[str, Named] = {}


def is_cuda(text: str) -> bool:
    """Whether generated C++ refers to `cudadef` code, so that only NVRTC can read it."""
    return bool(journal.cuda_chunks) and (journal.CUDA_MARK in text or not _cuda_only.isdisjoint(_NAME.findall(text)))


def define(name: str, text: str, *, better: bool = False) -> None:
    """The first text for a name stands, unless this one is `better`: simpler, with the same meaning."""
    with cling.lock:
        if name not in _texts and is_cuda(text):
            _cuda_only.add(name)
        elif name not in _texts:
            intrinsics.declare(half for half in intrinsics.HALVES if half in text)
            if not (outcome := cling.declare(text)).accepted:
                raise SyntaxError(outcome.diagnostics)
        if name not in _texts or better and not _NAME.search(text.replace(name, "")):
            _texts[name] = text


@functools.cache
def helpers(topic: str) -> str:
    """Gives the namespace of a header in headers/helpers, which is compiled only for code that names it."""
    name = f"cppyy_cuda_helpers_{topic}"
    cling.load_own_headers()
    define(name, (cling.HEADERS / "helpers" / f"{topic}.h").read_text())
    return name


def define_alias(ctype: Named, spelling: str, *, better: bool) -> None:
    _types[ctype.spelling] = ctype
    define(ctype.spelling, f"using {ctype.spelling} = cppyy_cuda::CoreOf<{spelling}>;", better=better)


def _in_order(source: str, cuda: bool) -> dict[str, str]:
    ordered: dict[str, str] = {}

    def visit(text: str, own: str = "") -> None:
        for name in _NAME.findall(text):
            if name != own and name not in ordered:
                # `cudadef` code may know a type of the host by its name, but not the functions that return it.
                by_name = cuda and name in _types and name not in _cuda_only
                definition = f"using {name} = {_types[name].name};" if by_name else _texts[name]
                visit(definition, name)
                ordered[name] = definition

    visit(source)
    return ordered


def needed_by(source: str, *, cuda: bool = False) -> str:
    """The definitions that `source` uses, each after those that it uses."""
    return "\n".join(_in_order(source, cuda).values())


def types_in(source: str, *, cuda: bool = False) -> list[Named]:
    return [_types[name] for name in _in_order(source, cuda) if name in _types]


def with_names(text: str) -> str:
    """With the names of types in place of their aliases, which another process lacks."""
    return _NAME.sub(lambda alias: _types[alias[0]].name if alias[0] in _types else alias[0], text)


def readable(message: str) -> str:
    """Gives a message with the user's names in place of the generated ones."""
    message = with_names(_ALIAS_AND_MEANING.sub(r"\1", message))
    for pattern, replacement in _READABLE:
        message = pattern.sub(replacement, message)
    return message
