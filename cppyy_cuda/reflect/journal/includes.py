"""Follows the includes in text as it is written, with no run of the preprocessor.

A source and a search path go in, and each `#include` that it may reach comes out with its file, by a search of the
include graph. Conditions are ignored, so this finds too much rather than too little. Names that macros give are not
followed.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda.cxx import include_directives
from cppyy_cuda.paths import real_path


class Include(NamedTuple):
    """One `#include` directive, and the header that it leads to."""

    name: str  # This is as the directive spells it.
    includer: str  # This is the real path of the header that has the directive, or empty for the source itself.
    path: str = ""  # This is the real path that the name leads to, or empty where we do not follow it.
    text: bytes = b""
    is_relative: bool = False  # The way to it starts in the working directory.


def first_file(name: str, folders: Iterable[str]) -> str:
    """Gives the path of `name` in the first folder that has such a file, or nothing."""
    return next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), "")


def follow(
    source: str, directory: str, search: Sequence[str], read: Callable[[str], bytes | None]
) -> Iterator[Include]:
    """Yields every directive of `source` and of the headers that it reaches, each header's once.

    A name is sought beside its includer, which for the source is `directory`, and then in the folders of `search`.
    `read` takes a real path and gives its text, or None for a header that is not to be entered.
    """
    texts: dict[str, bytes | None] = {}
    pending = [(Include("", "", text=source.encode(), is_relative=True), directory)]
    while pending:
        includer, folder = pending.pop()
        for name in (directive.name for directive in include_directives.named(includer.text)):
            candidates = [os.path.join(place, name) for place in (folder, *search)]
            file = next(filter(os.path.isfile, candidates), None)
            if file is None:
                yield Include(name, includer.path)
                continue
            path = real_path(file)
            is_new = path not in texts
            if is_new:
                texts[path] = read(path)
            if (text := texts[path]) is None:
                yield Include(name, includer.path)
                continue
            is_relative = includer.is_relative and file == candidates[0] and not os.path.isabs(name)
            include = Include(name, includer.path, path, text, is_relative)
            yield include
            if is_new:
                pending.append((include, os.path.dirname(file)))


def texts_by_path(includes: Sequence[Include]) -> dict[str, bytes]:
    """Gives the text of each header that was entered, by its real path."""
    return {include.path: include.text for include in includes if include.path}
