"""Finds ambiguous includes: headers in whose place Cling may have read another of the same name.

Cling remembers what each path first led to, or that it led nowhere. After a change of the working directory or of a
link, the same include gives it the earlier file, and gives our preprocessor the present one. A chunk's includes go in,
and the real paths in doubt come out. Only for a file name that has had two meanings is Cling asked what it has read.
"""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cppyy_cuda.cxx import include_directives
from cppyy_cuda.paths import real_path, working_directory
from cppyy_cuda.reflect import cling, inventory
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import includes
from cppyy_cuda.reflect.journal.includes import Include

# The real paths that each file name has led to, with "" for none. This is no cache: Cling never forgets them either.
_paths_by_name: dict[str, set[str]] = defaultdict(set)


def advice(path: str) -> str:
    """Gives the message that refuses a kernel which needs such a header."""
    return (
        f"cppyy may have read another {os.path.basename(path)} in place of {path}: it keeps the file that a name first "
        "led to, also when the working directory has changed. Include it by its absolute path, and restart Python."
    )


def _ends_with(path: str, name: str) -> bool:
    tail = os.path.normpath(name).rpartition("../")[2].lstrip("/")
    return f"/{path}".endswith(f"/{tail}")


def _of_the_user(included: Sequence[Include]) -> list[Include]:
    """Leaves out our headers and the host's. The host has its own precompiled, so Cling need not have read them."""
    installed = tuple(os.path.join(folder, "") for folder in (*host.header_dirs(), str(cling.HEADERS)))
    return [include for include in included if include.path and not include.path.startswith(installed)]


def _ambiguous(included: Sequence[Include], directory: str, read: Sequence[str]) -> frozenset[str]:
    """Gives the paths of the includes for which Cling has read a file of that name, but perhaps not that file.

    `read` has the name under which Cling first read each of its files.
    """
    names_leading_to = Counter(real_path(os.path.join(directory, name)) for name in read)
    by_file_name = defaultdict(list)
    for name in read:
        by_file_name[os.path.basename(name)].append(name)
    ambiguous = set()
    for include in included:
        if include.includer and include.includer not in names_leading_to:
            continue  # Cling has not come this way.
        if not any(_ends_with(name, include.name) for name in by_file_name[os.path.basename(include.name)]):
            continue
        # Where the names of two files now lead to one, the relative name stands for the other.
        is_ambiguous = include.is_relative and names_leading_to[include.path] > 1
        if is_ambiguous or not cling.has_read(include.path):
            ambiguous.add(include.path)
    return frozenset(ambiguous)


@functools.cache
def _names_from_before() -> frozenset[str]:
    """Gives file names among which are all that Cling read before we were imported."""
    return frozenset(map(os.path.basename, inventory.file_names())) if cling.was_in_use() else frozenset()


def _may_have_had_another_meaning(include: Include) -> bool:
    name = os.path.basename(include.name)
    return len(_paths_by_name[name]) > 1 or name in _names_from_before()


def among_read(included: Sequence[Include], directory: str) -> frozenset[str]:
    """Gives the real paths of the ambiguous headers among the includes of text that Cling has read.

    It also notes what each name has led to, for later calls. `directory` is the working directory of the input.
    """
    for include in included:
        _paths_by_name[os.path.basename(include.name)].add(include.path)
    # Asking Cling takes 0.1 s, which most includes are spared.
    own = list(filter(_may_have_had_another_meaning, _of_the_user(included)))
    return _ambiguous(own, directory, inventory.file_names()) if own else frozenset()


def among_pending(included: Sequence[Include], directory: str) -> frozenset[str]:
    """Gives the real paths of the ambiguous headers among the includes of text that Cling may not have read yet.

    That Cling has not read a header is then no evidence, unless it has read another under the same relative name.
    """
    own = _of_the_user(included)
    if not own:
        return frozenset()
    return _ambiguous(own, directory, [name for name in inventory.file_names() if not os.path.isabs(name)])


def _probes(source: str, included: Sequence[Include]) -> Iterator[str]:
    """Gives the operand of each `__has_include`, spelled so that it means the same outside its header."""
    yield from (probe.operand for probe in include_directives.probes(source) if probe.name)
    for path, text in includes.texts_by_path(included).items():
        for operand in (probe.operand for probe in include_directives.probes(text) if probe.name):
            beside = os.path.join(os.path.dirname(path), operand[1:-1])
            yield f'"{beside}"' if operand[0] == '"' and os.path.isfile(beside) else f"<{operand[1:-1]}>"


def stale_answer(source: str, included: Sequence[Include]) -> str:
    """Gives a reason for refusal if Cling's answer to a `__has_include` in this text is no longer true, or else ""."""
    for operand in _probes(source, included):
        name = operand[1:-1]
        folders = (
            cling.added_include_dirs() if operand[0] == "<" else [working_directory(), *cling.added_include_dirs()]
        )
        path = includes.first_file(name, folders)
        meanings = _paths_by_name[os.path.basename(name)]
        meanings.add(path and real_path(path))
        # Cling would remember our question too, so it is asked only about a name that has come or gone.
        if "" in meanings and len(meanings) > 1:
            is_there = bool(path) or any(os.path.isfile(f"{folder}/{name}") for folder in cling.system_include_dirs())
            if cling.finds_header(operand) != is_there:
                return (
                    f"cppyy keeps its first answer to `__has_include({operand})`, which is now untrue. Restart Python."
                )
    return ""
