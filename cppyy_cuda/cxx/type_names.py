"""Parses the names of types and functions, as Cling, libclang, NVRTC and the demangler spell them.

A name such as `std::map<int, A<(1 > 2)>>::iterator` comes in, and its scopes, its template arguments or its text
without them go out. All are read off one scan, which pairs brackets with a stack. Unlike in an expression, `<` and `>`
are brackets here, except in a literal, in `->`, `<<`, `<=` or an operator's name, and where they have no partner inside
the same parentheses.
"""

import functools
import re

from cppyy_cuda.cxx.brackets import OPENER_OF

_LITERAL = r""""(?:\\.|[^"\\])*"|'(?:\\[^']*|\\'|[^'\\])'"""
_MARK = re.compile(rf"[][(){{}}>]|<[<=]?|->|operator(?<!\woperator) ?(?:<=>|<<=?|>>=?|[<>]=?|,)|{_LITERAL}")


@functools.lru_cache(maxsize=4096)
def _groups(text: str) -> tuple[tuple[int, int], ...]:
    """Returns, in order, the span of each outermost pair of brackets, literal and operator's name."""
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    for match in _MARK.finditer(text):
        mark, start = match[0], match.start()
        if mark in ("<", "(", "[", "{"):
            opened.append(start)
            continue
        if len(mark) == 1:
            while mark != ">" and opened and text[opened[-1]] == "<":  # These were comparisons.
                opened.pop()
            if not opened or text[opened[-1]] != OPENER_OF.get(mark, "<"):
                continue
            start = opened.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
        elif mark[0] in "<-":
            continue
        spans.append((start, match.end()))
    return tuple(spans)


def _split(text: str, separator: str) -> list[str]:
    parts, at = [""], 0
    for start, end in (*_groups(text), (len(text), len(text))):
        first, *others = text[at:start].split(separator)
        parts[-1] += first
        parts += others
        parts[-1] += text[start:end]
        at = end
    return parts


def _without(text: str, openers: str, marker: str = "") -> str:
    parts, at = [], 0
    for start, end in _groups(text):
        if text[start] in openers:
            parts += [text[at:start], marker]
            at = end
        elif text[start] == "(":
            parts += [text[at : start + 1], _without(text[start + 1 : end - 1], openers, marker)]
            at = end - 1
    return "".join([*parts, text[at:]])


def split_list(text: str) -> list[str]:
    """Splits a list of types, parameters or arguments at its own commas, and strips each. Empty ones are left out.

    `int, std::pair<A, B>` gives `["int", "std::pair<A, B>"]`.
    """
    return [item for part in _split(text, ",") if (item := part.strip())]


def split_scopes(name: str) -> list[str]:
    """Splits a qualified name at its own `::`: `a::B<c::D>::e` gives `["a", "B<c::D>", "e"]`.

    A leading `::` gives an empty first part.
    """
    return _split(name, "::")


def template_of(name: str) -> tuple[str, list[str]]:
    """Returns the template and the arguments of a name that ends in its only template argument list.

    `std::map<int, A<B>>` gives `("std::map", ["int", "A<B>"])`. Any other name, such as `A<int>*` or `A<int>::B<int>`,
    is returned whole, with no arguments.
    """
    if name.endswith(">"):
        start, end = next((span for span in _groups(name) if name[span[0]] == "<"), (0, 0))
        if end == len(name):
            return name[:start], split_list(name[start + 1 : -1])
    return name, []


def without_arguments(name: str, marker: str = "") -> str:
    """Replaces every template argument list with `marker`: `A<int>::B (*)(C<D>)` gives `A::B (*)(C)`."""
    return _without(name, "<", marker) if "<" in name else name


def without_brackets(name: str) -> str:
    """Removes every template argument list and all in parentheses: `A<int>::f(char) const` gives `A::f const`."""
    return _without(name, "<(") if "<" in name or "(" in name else name


def unqualified(name: str) -> str:
    """Returns the last identifier of a name, without scopes or template arguments: `a::B<int>::C<d::E>` gives `C`."""
    return without_arguments(name).rpartition("::")[2]


def leading_arguments(text: str) -> str:
    """Returns the template argument list that `text` starts with, brackets and all, or "" if it starts with none."""
    start, end = next(iter(_groups(text)), (0, 0)) if text.startswith("<") else (0, 0)
    return text[:end] if start == 0 else ""
