"""Lists the names that the standard library declares in the global namespace and in `std`.

The preprocessed text of the headers comes in, and a record of each declaration goes out. This is a skeleton parser: it
skips every body by bracket matching, and reads a name from what is left of each declaration. libclang would take many
times as long, which the first kernel on a machine would have to wait for. Operators and members are left out.
"""

import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.cxx import brackets, lexer, type_names

PROMOTION = "__promote"  # libstdc++ limits a function template to numbers by making its result with this.
_PUNCTUATION = re.compile(r"[;{}(]")
_NAMESPACE = re.compile(r"\s*(inline\s+)?namespace\s+(\w+)")
_ATTRIBUTE = re.compile(r"\[\[.*?\]\]|\b(?:__attribute__|alignas)\s*\(\d+\)")
# These read a head in which `@` stands for template arguments, and `(3)` for the text in its fourth parentheses.
_CLASS = re.compile(
    r"\b(?:struct|class|union|enum)\s+(?:class\s+)?(\w+)\s*(@)?\s*(?:final\s*)?(?::(?!:).*)?$", re.DOTALL
)
_FUNCTION = re.compile(r"(::\s*~?)?\b(?!(?:decltype|noexcept|requires|sizeof)\b)(\w+)\s*\((\d+)\)")
_LAST_NAME = re.compile(r"(::\s*)?\b(\w+)\s*(?:\[.*\]\s*)?$")
_FIRST_KEYWORD = re.compile(r"(?:[\s@]+|template\b|__extension__|(?!))*+(\w*)")
_DEPENDENT_TYPE = re.compile(r"(?:\w+\s*@|\b_\w+)\s*::\s*\w+")
_DEFAULT_ARGUMENT = re.compile(r"=[^,]*")


class NameKind(enum.IntEnum):
    """What a name is. Where a name has several declarations, the first of these says most about it."""

    NAMESPACE = enum.auto()
    CLASS = enum.auto()  # This is a definition, and may be of an enum.
    SPECIALISATION = enum.auto()  # Some templates, such as `std::function`, have no other definition.
    ALIAS = enum.auto()
    FUNCTION = enum.auto()  # This is a definition, or a deleted function.
    PROTOTYPE = enum.auto()
    OTHER = enum.auto()  # This is a variable, a concept or a using-declaration.
    FORWARD_DECLARATION = enum.auto()


class ScannedName(NamedTuple):
    """One declaration.

    `types` has the identifiers of the type behind an alias, or those of a function's parameters, with `PROMOTION`
    if its result has that.
    """

    name: str
    kind: NameKind
    is_global: bool
    offset: int
    types: frozenset[str] = frozenset()


def scan(text: str) -> Iterator[ScannedName]:
    """Gives the declarations of preprocessed text in order, with inline namespaces and `extern "C"` looked through."""
    code, at = lexer.masked(text), 0
    is_global, transparent = [True], set[str]()
    head, groups = "", list[str]()
    while mark := _PUNCTUATION.search(code, at):
        head, at = head + code[at : mark.start()], mark.end()
        if mark[0] == "(":
            at = (brackets.partner(code, mark.start()) or len(code)) + 1
            head += f"({len(groups)})"
            groups.append(code[mark.end() : at - 1])
            continue
        namespace = _NAMESPACE.match(head)
        if namespace and namespace[1]:
            transparent.add(namespace[2])
        if mark[0] == "}":
            del is_global[max(len(is_global) - 1, 1) :]
        elif mark[0] == "{" and (head.strip() == "extern" or namespace and namespace[2] in transparent):
            is_global.append(is_global[-1])
        elif mark[0] == "{" and namespace and namespace[2] == "std" and "::" not in head:
            is_global.append(False)
        else:
            if namespace and not is_global[-1]:
                yield ScannedName(namespace[2], NameKind.NAMESPACE, False, mark.start())
            elif not namespace:
                for name, kind, types in _declared(head, groups, has_body=mark[0] == "{"):
                    yield ScannedName(name, kind, is_global[-1], mark.start(), types)
            if mark[0] == "{":
                at = (brackets.partner(code, mark.start()) or len(code)) + 1
        head, groups = "", []


def _types_in(text: str) -> frozenset[str]:
    """Leaves out what says nothing of an argument's type: `traits<_Tp>::type`, `_Tp::type` and default values."""
    text = type_names.without_arguments(text, "@")
    text = _DEPENDENT_TYPE.sub("", text) if "::" in text else text
    return frozenset(lexer.masked_identifiers(_DEFAULT_ARGUMENT.sub("", text)))


def _declared(head: str, groups: list[str], *, has_body: bool) -> Iterator[tuple[str, NameKind, frozenset[str]]]:
    """Reads the text before a `;` or a `{`, in which the contents of parentheses have been moved to `groups`."""
    if "operator" in head or "using namespace" in head:
        return
    promotes = frozenset({PROMOTION} if PROMOTION in head else ())
    head = " ".join(head.replace("->", " ").split())  # Most of it is white space, which each pattern would try.
    head = type_names.without_arguments(_ATTRIBUTE.sub("", head), "@")
    head, has_value, value = head.partition("=")
    first = next(_FIRST_KEYWORD.finditer(head))[1]
    if first != "typedef" and (declared := _CLASS.search(head)):
        kind = NameKind.SPECIALISATION if declared[2] else NameKind.CLASS
        yield declared[1], kind if has_body else NameKind.FORWARD_DECLARATION, frozenset()
    elif first != "typedef" and (declared := _FUNCTION.search(head)):
        if not declared[1]:
            kind = NameKind.FUNCTION if has_body or has_value else NameKind.PROTOTYPE
            yield declared[2], kind, _types_in(groups[int(declared[3])]) | promotes
    elif first not in ("struct", "class"):
        is_alias = first == "typedef" or first == "using" and has_value
        for declared in filter(None, map(_LAST_NAME.search, head.split(","))):
            if is_alias:
                yield declared[2], NameKind.ALIAS, _types_in(value or head)
            elif declared[2] not in lexer.KEYWORDS and (first == "using" or not declared[1]):
                yield declared[2], NameKind.OTHER, frozenset()
