"""Turns mangled symbols into names that a person, or Cling, can read.

Besides demangling, it takes out what the user never wrote: ABI tags, inline and unnamed namespaces, and the namespaces
and prefixes that the rewrite adds.
"""

import ctypes
import functools
import re
from collections.abc import Iterable

from cppyy_cuda.cxx import type_names
from cppyy_cuda.reflect import linker_symbols

OWN_PREFIX = "cppyy_cuda_own_"  # The rewrite puts this before a name that both the user and NVRTC declare.
_LABEL = re.compile(rf"{OWN_PREFIX}of_([0-9a-f]{{10}})_")
_PREFIX = re.compile(rf"{OWN_PREFIX}(?:of_[0-9a-f]{{10}}_)?")
_MANGLED_PREFIXES = re.compile(rf"(B?)(\d\d)((?:{_PREFIX.pattern})+)")
_NOISE = re.compile(r"\[abi:\w+\]|(?:cppyy_cuda_file_\w+|_INTERNAL_\w+|\(anonymous namespace\)|__cxx11)::")
_OPERATOR = re.compile(r"\boperator(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|[^\w\s(<]+| [^(]+)")


def readable(symbol: str) -> str:
    """Gives the whole demangled name, such as `int a::f<int>(char)`. A symbol that is not mangled stays as it is."""
    # The device linker tells the statics of several files apart by a suffix.
    return plain(linker_symbols.demangle(symbol.partition("$")[0]))


def as_written(text: str) -> str:
    """Gives a text with the user's own names in place of those that the rewrite renamed."""
    return _PREFIX.sub("", text) if OWN_PREFIX in text else text


def is_named(qualified: str, wanted: Iterable[str]) -> bool:
    """Says whether a qualified name is one of those in a setting, which may lack outer scopes unless it has `::`."""
    whole = f"::{as_written(qualified)}"
    return any(whole == name if name.startswith("::") else whole.endswith(f"::{name}") for name in wanted)


def tag(label: str) -> str:
    """Gives the ABI tag, or for a name of C the prefix, that puts a label of ten hexadecimal digits into a symbol."""
    return f"{OWN_PREFIX}of_{label}_"


def labels_in(symbol: str) -> list[str]:
    """Gives the labels in a device symbol: those of its classes, and its own."""
    return _LABEL.findall(symbol)


def label_of(symbol: str) -> str:
    """Gives the label that says which of several definitions a device symbol is, or nothing for a plain name."""
    return "".join(labels_in(symbol)[-1:])


def on_host(symbol: str) -> str:
    """Gives the host's symbol for a device symbol, by taking out the tags and prefixes that the rewrite put in."""

    def without(match: re.Match[str]) -> str:
        length = int(match[2]) - len(match[3])
        return f"{match[1]}{length}" if length else ""

    return _MANGLED_PREFIXES.sub(without, symbol) if symbol[:2] == "_Z" and OWN_PREFIX in symbol else as_written(symbol)


def plain(name: str) -> str:
    """Gives a demangled name without the tags, namespaces and prefixes that the user never wrote."""
    return as_written(_NOISE.sub("", name))


@functools.lru_cache(maxsize=1 << 15)
def short(symbol: str) -> str:
    """Gives the qualified name alone: "a::f" for `int a::f<int>(char)`."""
    name = readable(symbol)
    operator = _OPERATOR.search(name)
    parts = type_names.without_brackets(_OPERATOR.sub("operator", name)).replace(" const::", "::").split()
    qualified = next((part for part in reversed(parts) if part not in ("const", "&", "&&")), name)
    return (
        qualified + operator[0].removeprefix("operator") if operator and qualified.endswith("operator") else qualified
    )


@functools.lru_cache(maxsize=4096)
def is_standard(symbol: str) -> bool:
    """Says whether a symbol is of the standard library: the host's libstdc++, libc or libm has it, or it is in std."""
    return (
        any(hasattr(ctypes.CDLL(name), symbol) for name in ("libstdc++.so.6", "libc.so.6", "libm.so.6"))
        or "_ZNSt" in symbol
    )


@functools.cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")  # A search of it goes on into libc.


@functools.lru_cache(maxsize=1 << 14)
def is_of_the_c_library(name: str) -> bool:
    """Says whether the host's libc or libm exports a name that a program could define too."""
    return name.isascii() and not name.startswith("_") and hasattr(_libm(), name)


def outermost_scope(symbol: str) -> str:
    """Gives the outermost namespace or class around a symbol, such as "std", or nothing for a global name."""
    return short(symbol).rpartition("::")[0].partition("::")[0]


def template_argument(symbol: str) -> str:
    """Gives the argument of a function or variable template that has one: "A<int>" for `void f<A<int>>()`."""
    name = readable(symbol)
    return type_names.leading_arguments(name[name.index("<") :])[1:-1].strip()


def is_class_data(symbol: str) -> bool:
    """Says whether a symbol is one that the compiler makes for a class: a vtable, a VTT or its type information."""
    return symbol.startswith("_ZT")  # The Itanium ABI keeps this prefix for those, and for thunks.


def base_name(symbol: str) -> str:
    """Gives the last part of the name: "f" for `int a::B<int>::f(char)`."""
    return short(symbol).rpartition("::")[2]
