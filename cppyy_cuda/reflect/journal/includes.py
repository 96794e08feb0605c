"""Follows the includes in text as it is written, under any condition, with no run of the preprocessor."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

DIRECTIVE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_PROBE = re.compile(rb'__has_include\s*\(\s*(["<][^">\n]+[">])')


class Include(NamedTuple):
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
    """Gives every directive. `read` takes a real path, and gives None for a header that is not to be entered."""
    texts: dict[str, bytes | None] = {}
    pending = [(Include("", "", text=source.encode(), is_relative=True), directory)]
    while pending:
        includer, folder = pending.pop()
        for name in map(os.fsdecode, DIRECTIVE.findall(includer.text)):
            candidates = [os.path.join(place, name) for place in (folder, *search)]
            found = next(filter(os.path.isfile, candidates), None)
            if found is None:
                yield Include(name, includer.path)
                continue
            path = os.path.realpath(found)
            is_new = path not in texts
            if is_new:
                texts[path] = read(path)
            if (text := texts[path]) is None:
                yield Include(name, includer.path)
                continue
            is_relative = includer.is_relative and found == candidates[0] and not os.path.isabs(name)
            include = Include(name, includer.path, path, text, is_relative)
            yield include
            if is_new:
                pending.append((include, os.path.dirname(found)))


def probed_for(text: bytes) -> list[str]:
    """Gives the names in each `__has_include`, with their quotes or brackets."""
    return [os.fsdecode(name) for name in _PROBE.findall(text)]


def texts_by_path(includes: Sequence[Include]) -> dict[str, bytes]:
    return {include.path: include.text for include in includes if include.path}
