"""Finds the names whose meaning changes when an object is taken for one of its derived classes.

A class's name comes in, and those names go out: the members that a derived class hides, and the functions that have an
overload for one. The journal's outlines are searched by identifier, so the result may have too many names, and never
too few.
"""

from collections import defaultdict
from collections.abc import Sequence, Set

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

_FUNCTIONS = (Kind.FUNCTION, Kind.PROTOTYPE)


def _bases_in(head: Declaration) -> set[str]:
    """Gives the identifiers in the list of a class's bases."""
    texts = [token.text for token in head.tokens]
    return set(texts[texts.index(":") :]) - lexer.KEYWORDS if ":" in texts else set()


def _relatives(name: str, declarations: Sequence[Declaration]) -> tuple[set[str], set[str]]:
    """Gives the class with its bases, and the classes that may derive from it. A base may be named by an alias."""
    heads = [(each.name, _bases_in(each)) for each in declarations if each.kind == Kind.CLASS and each.class_end]
    aliases = [(each.name, each.identifiers) for each in declarations if each.kind == Kind.ALIAS and not each.owner]
    ancestors, reached = {name}, {name}
    while new := set().union(*(named for cls, named in (*heads, *aliases) if cls in ancestors)) - ancestors:
        ancestors |= new
    while new := {cls for cls, named in (*heads, *aliases) if not reached.isdisjoint(named)} - reached:
        reached |= new
    return ancestors, reached.intersection(cls for cls, _ in heads) - {name}


def _head(function: Declaration) -> list[str]:
    tokens = function.tokens[: function.body] if isinstance(function, FunctionDefinition) else function.tokens
    return [token.text for token in tokens]


def _defaults(function: Declaration) -> list[str]:
    """Gives the tokens of a function's parameter list from its first default argument on."""
    head = _head(function)
    parameters = head[head.index("(") : len(head) - head[::-1].index(")")] if "(" in head and ")" in head else []
    return parameters[parameters.index("=") :] if "=" in parameters else []


def _only_override(members: Sequence[Declaration], inherited: Sequence[Declaration]) -> bool:
    """Says whether a call through the base goes where it would through the class that has `members` of one name."""
    if not all(each.virtual for each in (*members, *inherited)):
        return False
    by_base: dict[str, list[Declaration]] = defaultdict(list)
    for each in inherited:
        by_base[each.owner].append(each)
    defaults = [[], *map(_defaults, inherited)]
    has_all = all(len(overloads) == len(members) for overloads in by_base.values())
    return has_all and all(_defaults(member) in defaults for member in members)


def _takes(function: Declaration, classes: Set[str]) -> str:
    """Gives one of these classes that a function has among its parameters, or ""."""
    head = _head(function) if not classes.isdisjoint(function.identifiers) else []
    return min(classes & set(head[head.index("(") :] if "(" in head else ()), default="")


def names_that_differ(name: str, declarations: Sequence[Declaration]) -> dict[str, str]:
    """Gives each such name for the class with this identifier, and the derived class that gives it another meaning."""
    ancestors, derived = _relatives(name, declarations)
    inherited: dict[str, list[Declaration]] = defaultdict(list)
    members: dict[tuple[str, str], list[Declaration]] = defaultdict(list)
    differing = {}
    for each in declarations if derived else ():
        if each.out_of_line or each.is_constructor or each.name.startswith("~") or each.name == "operator=":
            continue
        if each.owner in derived and each.kind != Kind.OTHER:
            members[each.owner, each.name].append(each)
        elif each.owner in ancestors:
            inherited[each.name].append(each)
        if each.kind in _FUNCTIONS and each.owner not in derived and (taken := _takes(each, derived)):
            differing[each.name] = taken
    for (cls, member), same in members.items():
        if not _only_override(same, inherited[member]):
            differing[member] = cls
    return differing
