"""Puts an included file in the place of its `#include`, where its text has to be changed before a compiler sees it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from cppyy_cuda.cxx import launch_syntax, lexer
from cppyy_cuda.cxx.locations import quote, unquote
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import includes, journal
from cppyy_cuda.reflect.types import digest

_INCLUDE = re.compile(
    rf'{lexer.COMMENT}|^[ \t]*#[ \t]*include[ \t]*["<](?P<name>[^">\n]+)[">]|{lexer.QUOTED}', re.MULTILINE | re.DOTALL
)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def _text_of(path: str) -> str:
    return Path(path).read_text("utf-8-sig", errors="replace")


def leads_to_a_launch(path: str) -> bool:
    text = _text_of(path)
    headers = journal.own_headers(text, os.path.dirname(path)).values()
    return any(
        launch_syntax.without(each) != each for each in (text, *(header.decode("latin-1") for header in headers))
    )


def spliced_into(text: str) -> set[str]:
    """Gives the paths of the files that `spliced` put there."""
    return {unquote(name) for name in re.findall(r'^#line 1 "(.*)"$', text, re.MULTILINE)}


def spliced(source: str, is_wanted: Callable[[str], bool], origin: tuple[str, int] | None = None) -> str:
    """Splices each file of the user's whose path `is_wanted`. `origin` is where the source's first line is shown.

    Only its first `#include` gets a file's text, or headers that include one another would grow exponentially.
    """
    guards: dict[str, str] = {}

    def splice(text: str, directory: str, shown_as: tuple[str, int] | None) -> str:
        def contents(include: re.Match[str]) -> str:
            if not include["name"]:
                return include[0]
            if not (found := includes.first_file(include["name"], (directory, *cling.added_include_dirs()))):
                return include[0]
            path = os.path.realpath(found)
            # The text around it no longer is in the folder where its name is first looked for.
            is_beside = directory and os.path.isfile(os.path.join(directory, include["name"]))
            by_path = f'#include "{path}"' if is_beside else include[0]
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
            return f"{inner}\n#line {shown_as[1] + text.count(chr(10), 0, include.end())} {quote(shown_as[0])}\n"

        return _INCLUDE.sub(contents, text)

    return splice(source, "", origin)
