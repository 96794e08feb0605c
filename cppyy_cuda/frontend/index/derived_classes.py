"""Finds the names whose meaning changes when an object is taken for one of its derived classes.

A class's name comes in, and those names go out: the members that a derived class hides, and the functions that have an
overload for one. An identifier among a class's bases is taken for every class of that name, unless the class's own
scope declares one. So the result may have too many names.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from cppyy_cuda import graphs
from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

_FUNCTIONS = (Kind.FUNCTION, Kind.PROTOTYPE)
_Path = tuple[str, ...]  # This is a type's name, after those of its scopes.


def _named_by(declaration: Declaration) -> Iterator[tuple[str, bool]]:
    """Gives each identifier in a class's list of bases, or in an alias, and whether it is qualified."""
    texts = [token.text for token in declaration.tokens]
    if declaration.kind == Kind.CLASS:
        texts = texts[texts.index(":") :] if ":" in texts else []
    return ((text, before == "::") for before, text in itertools.pairwise(texts) if text not in lexer.KEYWORDS)


def _relatives(name: str, declarations: Sequence[Declaration]) -> tuple[set[_Path], set[_Path], set[str]]:
    """Gives the class with its bases, the classes that may derive from it, and their identifiers and aliases."""
    types = [d for d in declarations if d.kind == Kind.CLASS and d.class_end or d.kind == Kind.ALIAS]
    paths: dict[str, set[_Path]] = defaultdict(set)
    for each in types:
        paths[each.name].add((*each.scopes, each.name))
    # An outline's scopes leave out inline and anonymous namespaces, which the name may have.
    *scopes, identifier = type_names.without_arguments(name, "").split("::")
    fitting = [path for path in paths[identifier] if set(path[:-1]) <= set(scopes)]
    own = {path for path in fitting if len(path) == max(map(len, fitting))} or {(*scopes, identifier)}
    paths[identifier] |= own
    bases: dict[_Path, set[_Path]] = {}
    for each in types:
        named = [
            {beside} if not is_qualified and (beside := (*each.scopes, text)) in bases else paths[text]
            for text, is_qualified in _named_by(each)
        ]
        bases.setdefault((*each.scopes, each.name), set()).update(*named)
    heirs: dict[_Path, set[_Path]] = defaultdict(set)
    for path, its_bases in bases.items():
        for base in its_bases if path not in own else ():
            heirs[base].add(path)
    derived = graphs.reachable(own, heirs.__getitem__) - own
    derived &= {(*each.scopes, each.name) for each in types if each.kind == Kind.CLASS}
    ancestors = graphs.reachable(own, lambda path: bases.get(path, ()))
    return ancestors, derived, {path[-1] for path in graphs.reachable(derived, heirs.__getitem__)}


def _head(function: Declaration) -> list[str]:
    tokens = function.tokens[: function.body] if isinstance(function, FunctionDefinition) else function.tokens
    return [token.text for token in tokens]


def _defaults(function: Declaration) -> list[str]:
    """Gives the tokens of a function's parameter list from its first default argument on."""
    head = _head(function)
    parameters = head[head.index("(") : len(head) - head[::-1].index(")")] if "(" in head and ")" in head else []
    return parameters[parameters.index("=") :] if "=" in parameters else []


def _signature(method: Declaration) -> str:
    """Gives the part of Clang's USR that encodes a method's parameters and qualifiers."""
    return method.identity.partition(f"@F@{method.name}#")[2]


def _only_override(members: Sequence[Declaration], inherited: Sequence[Declaration]) -> bool:
    """Says whether a call through the base goes where it would through the class that has `members` of one name."""
    if not all(each.virtual for each in (*members, *inherited)):
        return False
    signatures = set(map(_signature, inherited))
    # A method that is virtual without saying so overrides one. Any other must say `override`, or have the signature.
    unsure = (each for each in members if "virtual" in _head(each) and "override" not in _head(each))
    if inherited and not signatures.issuperset(map(_signature, unsure)):
        return False
    by_base: dict[_Path, list[Declaration]] = defaultdict(list)
    for each in inherited:
        by_base[each.scopes].append(each)
    defaults = [[], *map(_defaults, inherited)]
    has_all = all(len(overloads) == len(members) for overloads in by_base.values())
    return has_all and all(_defaults(member) in defaults for member in members)


def _takes(function: Declaration, classes: Set[str]) -> str:
    """Gives one of these classes that a function has among its parameters, or ""."""
    head = _head(function) if not classes.isdisjoint(function.identifiers) else []
    return min(classes & set(head[head.index("(") :] if "(" in head else ()), default="")


def names_that_differ(name: str, declarations: Sequence[Declaration]) -> dict[str, str]:
    """Gives each name whose meaning a downcast from the class `name` would change, with a class that changes it."""
    ancestors, derived, identifiers = _relatives(name, declarations)
    inherited: dict[str, list[Declaration]] = defaultdict(list)
    members: dict[tuple[_Path, str], list[Declaration]] = defaultdict(list)
    differing = {}
    for each in declarations if derived else ():
        if each.out_of_line or each.is_constructor or each.name.startswith("~") or each.name == "operator=":
            continue
        if each.scopes in derived and each.kind != Kind.OTHER:
            members[each.scopes, each.name].append(each)
        elif each.scopes in ancestors:
            inherited[each.name].append(each)
        if each.kind in _FUNCTIONS and each.scopes not in derived and (taken := _takes(each, identifiers)):
            differing[each.name] = taken
    for (cls, member), same in members.items():
        if not _only_override(same, inherited[member]):
            differing[member] = cls[-1]
    return differing
