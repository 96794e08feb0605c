"""Finds the headers in whose place Cling may have read another of the same name.

Cling remembers what each path first led to, or that it led nowhere. After a change of the working directory or of a
link, the same include gives it the earlier file, and gives our preprocessor the present one.
"""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from cppyy_cuda.reflect import cling, inventory
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.includes import Include

_paths_by_name: dict[str, set[str]] = defaultdict(set)  # Each file name that was included has what it has led to.


def advice(path: str) -> str:
    return (
        f"cppyy may have read another {os.path.basename(path)} in place of {path}: it keeps the file that a name first "
        "led to, also when the working directory has changed. Include it by its absolute path, and restart Python."
    )


def _ends_with(path: str, name: str) -> bool:
    tail = os.path.normpath(name).rpartition("../")[2].lstrip("/")
    return f"/{path}".endswith(f"/{tail}")


def _of_the_user(includes: Sequence[Include]) -> list[Include]:
    """The host has its own headers precompiled, so Cling need not have read them."""
    installed = tuple(os.path.join(folder, "") for folder in (*host.header_dirs(), str(cling.HEADERS)))
    return [include for include in includes if include.path and not include.path.startswith(installed)]


def _doubtful(includes: Sequence[Include], directory: str, read: Sequence[str]) -> frozenset[str]:
    """Takes the names under which Cling has read its files, one for each."""
    names_leading_to = Counter(os.path.realpath(os.path.join(directory, name)) for name in read)
    by_file_name = defaultdict(list)
    for name in read:
        by_file_name[os.path.basename(name)].append(name)
    found = set()
    for include in includes:
        if include.includer and include.includer not in names_leading_to:
            continue  # Cling has not come this way.
        if not any(_ends_with(name, include.name) for name in by_file_name[os.path.basename(include.name)]):
            continue
        # Where the names of two files now lead to one, the relative name stands for the other.
        is_ambiguous = include.is_relative and names_leading_to[include.path] > 1
        if is_ambiguous or not cling.has_read(include.path):
            found.add(include.path)
    return frozenset(found)


@functools.cache
def _names_from_before() -> frozenset[str]:
    """Gives file names among which are all that Cling read before we were imported."""
    return frozenset(map(os.path.basename, inventory.file_names())) if cling.was_in_use() else frozenset()


def _may_have_had_another_meaning(include: Include) -> bool:
    name = os.path.basename(include.name)
    return len(_paths_by_name[name]) > 1 or name in _names_from_before()


def among_read(includes: Sequence[Include], directory: str) -> frozenset[str]:
    """Takes the includes of text that Cling has read."""
    for include in includes:
        _paths_by_name[os.path.basename(include.name)].add(include.path)
    # Asking Cling takes 0.1 s, which most includes are spared.
    own = list(filter(_may_have_had_another_meaning, _of_the_user(includes)))
    return _doubtful(own, directory, inventory.file_names()) if own else frozenset()


def among_pending(includes: Sequence[Include], directory: str) -> frozenset[str]:
    """Takes the includes of text that Cling may not have read yet. Only a relative name can tell against one."""
    own = _of_the_user(includes)
    if not own:
        return frozenset()
    return _doubtful(own, directory, [name for name in inventory.file_names() if not os.path.isabs(name)])
