"""Puts an included file's text in the place of its `#include`, so that the text can be edited before it is compiled.

Source as it is written comes in, and goes out with the chosen headers spliced in, recursively. `#line` directives keep
each line's file and number, and an include guard takes the place of `#pragma once`.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from cppyy_cuda.cxx import include_directives, launch_syntax
from cppyy_cuda.cxx.include_directives import IncludeDirective
from cppyy_cuda.cxx.locations import quote, unquote
from cppyy_cuda.paths import real_path
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import includes, journal
from cppyy_cuda.reflect.types import digest

_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def _text_of(path: str) -> str:
    return Path(path).read_text("utf-8-sig", errors="replace")


def leads_to_a_launch(path: str) -> bool:
    """Says whether the file, or a header of the user's that it includes, has a `<<<...>>>` launch."""
    text = _text_of(path)
    headers = journal.own_headers(text, os.path.dirname(path)).values()
    return any(
        launch_syntax.without(each) != each for each in (text, *(header.decode("latin-1") for header in headers))
    )


def spliced_into(text: str) -> set[str]:
    """Gives the paths of the files that `spliced` put there."""
    return {unquote(name) for name in re.findall(r'^#line 1 "(.*)"$', text, re.MULTILINE)}


def spliced(source: str, is_wanted: Callable[[str], bool], origin: tuple[str, int] | None = None) -> str:
    """Splices in each header of the user's for whose real path `is_wanted` is true.

    `origin` is the file and line at which the source's first line is shown. Only the first `#include` of a file gets
    its text, or headers that include one another would grow exponentially.
    """
    guards: dict[str, str] = {}

    def splice(text: str, directory: str, shown_as: tuple[str, int] | None) -> str:
        def contents(include: IncludeDirective) -> str:
            as_written = text[include.start : include.end]
            if not (file := includes.first_file(include.name, (directory, *cling.added_include_dirs()))):
                return as_written
            path = real_path(file)
            # The text around it no longer is in the folder where its name is first looked for.
            is_beside = directory and os.path.isfile(os.path.join(directory, include.name))
            by_path = f'#include "{path}"' if is_beside else as_written
            if path in guards:
                inner = by_path
            elif is_wanted(path):
                inside = _text_of(path)
                guards[path] = f"CPPYY_CUDA_ONCE_{digest(ascii(path))}" if _ONCE.search(inside) else ""
                inner = f"#line 1 {quote(path)}\n{splice(_ONCE.sub('', inside), os.path.dirname(path), (path, 1))}"
            else:
                return by_path
            if guard := guards[path]:
                inner = f"#ifndef {guard}\n#define {guard}\n{inner}\n#endif"
            if shown_as is None:
                return f"{inner}\n"
            return f"{inner}\n#line {shown_as[1] + text.count(chr(10), 0, include.end)} {quote(shown_as[0])}\n"

        return include_directives.replace(text, contents, skip_comments=True)

    return splice(source, "", origin)
