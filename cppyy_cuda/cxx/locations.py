"""Source locations, and the string literals in which `#line` directives name their files.

Generated and rewritten C++ keeps the user's file names and lines through `#line`. `quote` makes the literal for such a
directive, whatever bytes the name has, and `unquote` reads it back.
"""

import functools
import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """A line of a file, counted from 1. The file may be a name in angle brackets that a `#line` gave to some text."""

    file: str
    line: int


@functools.lru_cache(maxsize=4096)  # Flat text names each of its files many times.
def quote(text: str) -> str:
    """Gives the string literal, in ASCII, of a file's name or any other text."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(text))
    return f'"{"".join(escaped)}"'


def unquote(contents: str) -> str:
    """Gives the text that the inside of a string literal stands for."""
    return os.fsdecode(contents.encode("latin-1").decode("unicode_escape").encode("latin-1"))
