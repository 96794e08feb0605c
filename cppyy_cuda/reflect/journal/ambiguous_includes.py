"""Finds the headers in whose place Cling may have read another of the same name.

Cling remembers what each path first led to, or that it led nowhere. After a change of the working directory or of a
link, the same include gives it the earlier file, and gives our preprocessor the present one.
"""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cppyy_cuda.reflect import cling, inventory
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import includes
from cppyy_cuda.reflect.journal.includes import Include

_paths_by_name: dict[str, set[str]] = defaultdict(set)  # Each file name that was sought has what it has led to.


def advice(path: str) -> str:
    return (
        f"cppyy may have read another {os.path.basename(path)} in place of {path}: it keeps the file that a name first "
        "led to, also when the working directory has changed. Include it by its absolute path, and restart Python."
    )


def _ends_with(path: str, name: str) -> bool:
    tail = os.path.normpath(name).rpartition("../")[2].lstrip("/")
    return f"/{path}".endswith(f"/{tail}")


def _of_the_user(included: Sequence[Include]) -> list[Include]:
    """The host has its own headers precompiled, so Cling need not have read them."""
    installed = tuple(os.path.join(folder, "") for folder in (*host.header_dirs(), str(cling.HEADERS)))
    return [include for include in included if include.path and not include.path.startswith(installed)]


def _doubtful(included: Sequence[Include], directory: str, read: Sequence[str]) -> frozenset[str]:
    """Takes the names under which Cling has read its files, one for each."""
    names_leading_to = Counter(os.path.realpath(os.path.join(directory, name)) for name in read)
    by_file_name = defaultdict(list)
    for name in read:
        by_file_name[os.path.basename(name)].append(name)
    found = set()
    for include in included:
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


def among_read(included: Sequence[Include], directory: str) -> frozenset[str]:
    """Takes the includes of text that Cling has read."""
    for include in included:
        _paths_by_name[os.path.basename(include.name)].add(include.path)
    # Asking Cling takes 0.1 s, which most includes are spared.
    own = list(filter(_may_have_had_another_meaning, _of_the_user(included)))
    return _doubtful(own, directory, inventory.file_names()) if own else frozenset()


def among_pending(included: Sequence[Include], directory: str) -> frozenset[str]:
    """Takes the includes of text that Cling may not have read yet. Only a relative name can tell against one."""
    own = _of_the_user(included)
    if not own:
        return frozenset()
    return _doubtful(own, directory, [name for name in inventory.file_names() if not os.path.isabs(name)])


def _probes(source: str, included: Sequence[Include]) -> Iterator[str]:
    """Gives the operand of each `__has_include`, spelled so that it means the same outside its header."""
    yield from includes.probed_for(source.encode())
    for path, text in includes.texts_by_path(included).items():
        for operand in includes.probed_for(text):
            beside = os.path.join(os.path.dirname(path), operand[1:-1])
            yield f'"{beside}"' if operand[0] == '"' and os.path.isfile(beside) else f"<{operand[1:-1]}>"


def stale_answer(source: str, included: Sequence[Include]) -> str:
    """Says why Cling's answer to a `__has_include` in text that it has read is no longer true, or gives nothing."""
    for operand in _probes(source, included):
        name = operand[1:-1]
        folders = cling.added_include_dirs() if operand[0] == "<" else [os.getcwd(), *cling.added_include_dirs()]
        path = includes.first_file(name, folders)
        meanings = _paths_by_name[os.path.basename(name)]
        meanings.add(path and os.path.realpath(path))
        # Cling would remember our question too, so it is asked only about a name that has come or gone.
        if "" in meanings and len(meanings) > 1:
            is_there = bool(path) or any(os.path.isfile(f"{folder}/{name}") for folder in cling.system_include_dirs())
            if cling.finds_header(operand) != is_there:
                return (
                    f"cppyy keeps its first answer to `__has_include({operand})`, which is now untrue. Restart Python."
                )
    return ""
