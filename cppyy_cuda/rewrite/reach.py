"""Which declarations some code may reach, going by names.

That errs towards too many, which is harmless. Where it errs the other way, the linker notices: see `Unit.revive`.
"""

from collections import defaultdict
from collections.abc import Iterable

from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.model import Declaration, File, Function

# The language and the standard library call these without the user's code naming them.
_CUSTOMARY = frozenset("begin end get swap min max size data push_back allocate deallocate generate".split())


def _triggers(found: Declaration, type_names: set[str]) -> Iterable[str]:
    if not (isinstance(found, Function) and found.implicit):
        return [found.name]
    return [found.owner] if found.owner else found.words & type_names or [""]


def reached(files: list[File], words: set[str]) -> tuple[set[Declaration], set[str]]:
    """The declarations that `words` lead to, and all the words in them."""
    declarations = [found for file in files for found in file.declarations.values()]
    type_names = {found.name for found in declarations if found.is_type}
    by_word: dict[str, list[Declaration]] = defaultdict(list)
    macros: dict[str, list[str]] = defaultdict(list)
    for found in declarations:
        for word in _triggers(found, type_names):
            by_word[word].append(found)
    for file in files:
        for name, line in file.macros:
            macros[name].append(line)

    kept: set[Declaration] = set()
    seen: set[str] = set()
    pending = words | _CUSTOMARY | {""}
    while pending:
        seen |= pending
        new = {found for word in by_word.keys() & pending for found in by_word[word]} - kept
        expansions = [lexer.words(line) for word in macros.keys() & pending for line in macros[word]]
        kept |= new
        pending = set().union(*(found.words for found in new), *expansions) - seen
    return kept, seen
