"""Which declarations some code may reach, going by names. Only these keep their bodies.

That errs towards too many, which is harmless. If it errs the other way, the linker misses a symbol and more are kept.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from cppyy_cuda.frontend.outline.model import Declaration, Kind

# The language and the standard library call these without the user's code naming them.
CUSTOMARY = frozenset("begin end get swap min max size data push_back allocate deallocate generate".split())


def _triggers(found: Declaration, type_names: set[str]) -> Iterable[str]:
    if found.kind == Kind.FIELD:  # Whoever uses a class uses the types and initialisers of its fields.
        return [found.owner, found.name]
    if found.kind != Kind.FUNCTION or not found.is_implicit:
        return [found.name]
    return [found.owner] if found.owner else found.identifiers & type_names or [""]


def reached(declarations: Sequence[Declaration], identifiers: set[str]) -> tuple[set[Declaration], set[str]]:
    """Gives the declarations that `words` lead to, and all the words in them."""
    type_names = {found.name for found in declarations if found.is_type}
    by_identifier: dict[str, list[Declaration]] = defaultdict(list)
    for found in declarations:
        for word in _triggers(found, type_names):
            by_identifier[word].append(found)

    kept: set[Declaration] = set()
    seen: set[str] = set()
    pending = identifiers | CUSTOMARY | {""}
    while pending:
        seen |= pending
        new = {found for word in by_identifier.keys() & pending for found in by_identifier[word]} - kept
        kept |= new
        pending = set().union(*(found.identifiers for found in new)) - seen
    return kept, seen
