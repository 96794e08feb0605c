"""Puts an included file in the place of its `#include`, where its text has to be changed before a compiler sees it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from cppyy_cuda.nvrtc.compiler import quote
from cppyy_cuda.reflect import cling, journal
from cppyy_cuda.reflect.types import digest

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*', re.MULTILINE)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*", re.MULTILINE)


def _text_of(path: str) -> str:
    return Path(path).read_text("utf-8-sig", errors="replace")


def spliced(source: str, is_wanted: Callable[[str], bool], directory: str = "", around: tuple[str, ...] = ()) -> str:
    """Splices each file of the user's whose text `is_wanted`, or that includes such a file."""

    def contents(include: re.Match[str]) -> str:
        places = (os.path.join(folder, include[1]) for folder in (directory, *cling.added_include_dirs()))
        path = os.path.realpath(next(filter(os.path.isfile, places), "/"))
        if not os.path.isfile(path):
            return include[0]
        if path in around:
            return ""
        text, folder = _text_of(path), os.path.dirname(path)
        headers = journal.own_headers(text, folder).values()
        if not any(map(is_wanted, [text, *(header.decode("latin-1") for header in headers)])):
            # The text around it no longer is in the folder where its name is first looked for.
            return (
                f'#include "{path}"' if around and os.path.isfile(os.path.join(directory, include[1])) else include[0]
            )
        inner = f"#line 1 {quote(path)}\n{spliced(_ONCE.sub('', text), is_wanted, folder, (*around, path))}\n"
        if _ONCE.search(text):
            guard = f"CPPYY_CUDA_ONCE_{digest(ascii(path))}"
            inner = f"#ifndef {guard}\n#define {guard}\n{inner}#endif\n"
        line = source.count("\n", 0, include.end()) + 2
        return inner + (f"#line {line} {quote(around[-1])}" if around else "")

    return _INCLUDE.sub(contents, source)
