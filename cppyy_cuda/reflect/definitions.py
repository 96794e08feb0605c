"""The aliases and helpers that generated C++ refers to by name. Cling has each; the device gets those it needs."""

import functools
import re
from dataclasses import replace

from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import GeneratedDefinition
from cppyy_cuda.reflect.session import session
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


def is_cuda(text: str) -> bool:
    """Whether generated C++ refers to `cudadef` code, so that only NVRTC can read it."""
    known = session.definitions
    return bool(session.cuda_chunks) and (
        journal.CUDA_MARK in text or any(name in known and known[name].cuda_edition for name in _NAME.findall(text))
    )


def define(name: str, text: str, *, better: bool = False, ctype: Named | None = None) -> None:
    """The first text for a name stands, unless this one is `better`: simpler, with the same meaning."""
    with session.lock:
        if known := session.definitions.get(name):
            is_better = better and not _NAME.search(text.replace(name, ""))
            session.definitions[name] = replace(known, text=text if is_better else known.text, type=ctype)
        elif is_cuda(text):
            session.definitions[name] = GeneratedDefinition(text, session.cuda_edition, ctype)
        else:
            with session.transaction():
                intrinsics.declare(half for half in intrinsics.HALVES if half in text)
                if not (outcome := cling.declare(text)).accepted:
                    raise SyntaxError(outcome.diagnostics)
                session.definitions[name] = GeneratedDefinition(text, 0, ctype)


@functools.cache
def helpers(topic: str) -> str:
    """Gives the namespace of a header in headers/helpers, which is compiled only for code that names it."""
    name = f"cppyy_cuda_helpers_{topic}"
    cling.load_own_headers()
    define(name, (cling.HEADERS / "helpers" / f"{topic}.h").read_text())
    return name


def define_alias(ctype: Named, spelling: str, *, better: bool) -> None:
    define(ctype.spelling, f"using {ctype.spelling} = cppyy_cuda::CoreOf<{spelling}>;", better=better, ctype=ctype)


def _in_order(source: str, cuda: bool) -> dict[str, str]:
    ordered: dict[str, str] = {}

    def visit(text: str, own: str = "") -> None:
        for name in _NAME.findall(text):
            if name != own and name not in ordered:
                # `cudadef` code may know a type of the host by its name, but not the functions that return it.
                known = session.definitions[name]
                by_name = known.type if cuda and not known.cuda_edition else None
                definition = f"using {name} = {by_name.name};" if by_name else known.text
                visit(definition, name)
                ordered[name] = definition

    visit(source)
    return ordered


def needed_by(source: str, *, cuda: bool = False) -> str:
    """The definitions that `source` uses, each after those that it uses."""
    return "\n".join(_in_order(source, cuda).values())


def types_in(source: str, *, cuda: bool = False) -> list[Named]:
    return [ctype for name in _in_order(source, cuda) if (ctype := session.definitions[name].type)]


def with_names(text: str) -> str:
    """With the names of types in place of their aliases, which another process lacks."""

    def name_of(alias: re.Match[str]) -> str:
        known = session.definitions.get(alias[0])
        return known.type.name if known and known.type else alias[0]

    return _NAME.sub(name_of, text)


def readable(message: str) -> str:
    """Gives a message with the user's names in place of the generated ones."""
    message = with_names(_ALIAS_AND_MEANING.sub(r"\1", message))
    for pattern, replacement in _READABLE:
        message = pattern.sub(replacement, message)
    return message
