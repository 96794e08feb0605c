"""Finds the declarations that some code may reach, so that only those keep their bodies in device code.

Declarations and the identifiers of the root code come in. A worklist takes the transitive closure by name, with no
regard to scopes or overloads. That keeps too many, which only costs time. If it ever keeps too few, the linker reports
an undefined symbol, and the link is tried again with that name among the roots.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from cppyy_cuda.frontend.outline.model import Declaration, Kind

# The language and the standard library call these without the user's code naming them.
CUSTOMARY = frozenset("begin end get swap min max size data push_back allocate deallocate generate".split())


def _triggers(declaration: Declaration, type_names: set[str]) -> Iterable[str]:
    """Gives the identifiers of which any one makes a declaration reachable. The empty one is always a root."""
    if declaration.kind == Kind.FIELD:  # Whoever uses a class uses the types and initialisers of its fields.
        return [declaration.owner, declaration.name]
    if declaration.kind != Kind.FUNCTION or not declaration.is_implicit:
        return [declaration.name]
    return [declaration.owner] if declaration.owner else declaration.identifiers & type_names or [""]


def reached(
    declarations: Sequence[Declaration], identifiers: set[str], *, bodiless: Container[Declaration] = ()
) -> tuple[set[Declaration], set[str]]:
    """Gives the declarations that the root `identifiers` lead to, and the roots with all identifiers of those.

    The bodies of the `bodiless` functions lead to nothing.
    """
    type_names = {declaration.name for declaration in declarations if declaration.is_type}
    by_identifier: dict[str, list[Declaration]] = defaultdict(list)
    for declaration in declarations:
        for identifier in _triggers(declaration, type_names):
            by_identifier[identifier].append(declaration)

    kept: set[Declaration] = set()
    seen: set[str] = set()
    pending = identifiers | CUSTOMARY | {""}
    while pending:
        seen |= pending
        new = {
            declaration for identifier in by_identifier.keys() & pending for declaration in by_identifier[identifier]
        } - kept
        kept |= new
        pending = set().union(*(each.head_identifiers if each in bodiless else each.identifiers for each in new)) - seen
    return kept, seen
