"""Lists the functions and variables that the text of a source file defines, without parsing it.

Text comes in, as it is written or preprocessed, and a record of each definition goes out. This is a skeleton parser, as
in ctags: it skips every body by bracket matching, and reads names from the head that is left of each declaration. It
may list too much, as libclang has the last word. In text with macros it may also miss a definition.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.cxx import brackets, lexer, type_names

_CONTINUED_LINE = re.compile(r"\\\r?\n")
_PUNCTUATION = re.compile(r"[;{}(]")
_NAMESPACE = re.compile(r"\bnamespace\b[\s\w:]*?(\w*)\s*$|\bextern\s*$")
_OPERATOR = re.compile(r"\boperator\b\s*(?:(\(\d+\)(?=\s*\())|([^\w\s(][^\w(]*)|[^(]*)")
# These read a head in which `(3)` stands for the text in its fourth parentheses.
_CALLED = re.compile(r"(?:(\w+)\s*::\s*)?~?\s*\b(\w+)\s*\((\d+)\)(?=\s*(\w?))")
_DECLARATOR = re.compile(r"(?:(\w+)\s*::\s*)?\b([A-Za-z_]\w*)\s*(?=[\[=,]|$)")
_IN_PARENTHESES = re.compile(r"\s*\*?[\s*]*(?:const\b\s*)?(\w+)\s*(?:$|[\[(])")
_ONLY_NAMES = re.compile(r"[\w\s]*(?:,\s*\w+\s*)*")
_ONLY_DECLARING = re.compile(r"\b(?:extern|typedef|using)\b")


class ScannedDefinition(NamedTuple):
    """One definition. `scope` is its class or its innermost namespace, and `head` has the identifiers of its head."""

    name: str
    scope: str
    head: frozenset[str]
    is_doubtful: bool = False  # It reads `T name(...);`, which is a prototype unless it constructs a variable.


def key_of(name: str) -> str:
    """Gives the name under which a function is listed: an identifier for an operator, and no `~` for a destructor."""
    return _OPERATOR.sub(_operator_key, name.replace("operator()", "operator(0)(")).strip("~(")


def _operator_key(operator: re.Match[str]) -> str:
    signs = "()" if operator[1] else "".join((operator[2] or "").split())
    return f"operator_{signs.encode('latin-1').hex()}"


def scan(text: str) -> Iterator[ScannedDefinition]:
    """Gives the definitions at namespace scope, in order."""
    code, at = lexer.masked(_CONTINUED_LINE.sub(" ", text)), 0
    scopes, head, groups = [""], "", list[str]()
    while mark := _PUNCTUATION.search(code, at):
        head, at = head + code[at : mark.start()], mark.end()
        if mark[0] == "(":
            at = (brackets.partner(code, mark.start()) or mark.start()) + 1
            head += f"({len(groups)})"
            groups.append(code[mark.end() : at - 1])
            continue
        if mark[0] == "}":
            del scopes[max(len(scopes) - 1, 1) :]
        elif mark[0] == "{" and (namespace := _NAMESPACE.search(head)):
            scopes.append(namespace[1] or scopes[-1])
        else:
            yield from _defined(head, groups, scopes[-1], has_body=mark[0] == "{")
            if mark[0] == "{":
                at = (brackets.partner(code, mark.start()) or mark.start()) + 1
        head, groups = "", []


def _defined(head: str, groups: list[str], scope: str, *, has_body: bool) -> Iterator[ScannedDefinition]:
    """Reads the text before a `;` or a `{`, in which the contents of parentheses have been moved to `groups`."""
    head = type_names.without_arguments(_OPERATOR.sub(_operator_key, " ".join(head.split())))
    if not has_body and "=" not in head and _ONLY_DECLARING.search(head):
        return
    identifiers = frozenset(lexer.masked_identifiers(" ".join([head, *groups])))
    for owner, name, number, following in _CALLED.findall(head):
        is_old_style = following and _ONLY_NAMES.fullmatch(groups[int(number)])
        is_sure = has_body or "=" in head or bool(is_old_style or owner)
        yield ScannedDefinition(name, owner or scope, identifiers, is_doubtful=not is_sure)
    for owner, name in _DECLARATOR.findall(head):
        yield ScannedDefinition(name, owner or scope, identifiers)
    for group in groups[:1] if has_body or "=" in head or "*" in "".join(groups[:1])[:3] else ():
        if declarator := _IN_PARENTHESES.match(group):  # This is as in `(*handler)(int)` and `(isalpha)(int c)`.
            yield ScannedDefinition(declarator[1], scope, identifiers, is_doubtful=not group.lstrip().startswith("*"))
