"""Makes the table that says which standard header to include for a name.

The preprocessor's output for a list of headers comes in, and a `NameTable` goes out. `declaration_scanner` finds each
declaration, and the line markers tell its file. Most are in internal files, such as `bits/stl_algo.h`, whose opening
comment names the public header: `@headername{algorithm}`. Any other file belongs to the header that included it.
This module imports nothing of cppyy's, so a worker can run it.
"""

import bisect
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from cppyy_cuda.cxx.locations import unquote
from cppyy_cuda.frontend.preprocess import declaration_scanner
from cppyy_cuda.frontend.preprocess.declaration_scanner import NameKind

_ENTRY_OR_RETURN = re.compile(r'# \d+ "(.*)" ([12])')
_PUBLIC_HEADERS = re.compile(rb"@headername\{(.*?)\}")
_OPENING_COMMENT_BYTES = 8192


class DeclarationSite(NamedTuple):
    """The file that has a declaration, and the public header that leads to that file."""

    path: str
    header: str


class NameTable(NamedTuple):
    """Where the names of `std` are declared, and the global ones into which our replacement headers' macros expand.

    `overloads` has every origin of each function that may compete with a user's function of the same name. A function
    that takes a class of its own header, as `swap(vector&, vector&)` does, is in no part of the table, because code
    that has such an argument has the header. Nor is a name that starts with an underscore.
    """

    origins: dict[str, DeclarationSite]
    overloads: dict[str, set[DeclarationSite]]
    scopes: dict[str, DeclarationSite]  # These are the classes, enums and namespaces, and the aliases of classes.


def _public_header(path: str, headers: Sequence[str], folders: Sequence[str]) -> str:
    """Gives the one of `headers` that a file is, or that its opening comment names. It is empty if there is none."""
    names = [path.removeprefix(os.path.join(folder, "")) for folder in folders]
    if set(names).isdisjoint(headers) and os.path.isfile(path):
        with open(path, "rb") as file:
            comment = _PUBLIC_HEADERS.search(file.read(_OPENING_COMMENT_BYTES))
        names = comment[1].decode().replace(",", " ").split() if comment else []
    return next((name for name in names if name in headers), "")


def _origins(output: str, headers: Sequence[str], folders: Sequence[str]) -> tuple[list[int], list[DeclarationSite]]:
    """Gives each offset at which the file changes, and the origin of the text from there on."""
    open_files = [DeclarationSite("", "")]
    offsets, origins = [0], [open_files[0]]
    for marker in _ENTRY_OR_RETURN.finditer(output):
        if marker[2] == "1":
            path, around = unquote(marker[1]), open_files[-1].header
            # A header of our own has a part of libstdc++ that our replacement of the public header leaves out.
            header = "" if around.startswith("cppyy_cuda/") else _public_header(path, headers, folders)
            open_files.append(DeclarationSite(path, header or around))
        else:
            open_files.pop()
        offsets.append(marker.start())
        origins.append(open_files[-1])
    return offsets, origins


def build(output: str, headers: Sequence[str], folders: Sequence[str]) -> NameTable:
    """Makes the table from the preprocessor's `output` for `headers`, which it has found in `folders`."""
    offsets, origins = _origins(output, headers, folders)
    table = NameTable({}, {}, {})
    scopes = table.scopes
    defined: set[str] = set()
    for name, kind, is_global, offset, types in sorted(declaration_scanner.scan(output), key=lambda each: each.kind):
        if is_global and not name.startswith("cppyy_cuda_"):
            continue
        origin = origins[bisect.bisect_right(offsets, offset) - 1]
        classes = {scopes[each] for each in types & scopes.keys()}
        if kind == NameKind.NAMESPACE and name in headers:  # Many headers open `chrono` and `ranges`.
            origin = origin._replace(header=name)
        elif kind == NameKind.ALIAS and len(classes) == 1:  # <iosfwd> has `ostringstream`, but not its class.
            (origin,) = classes
        if kind < NameKind.ALIAS or kind == NameKind.ALIAS and origin in classes:
            scopes.setdefault(name, origin)
        is_function = kind in (NameKind.FUNCTION, NameKind.PROTOTYPE)
        if name.startswith("_") or is_function and any(each.header == origin.header for each in classes):
            continue
        table.origins.setdefault(name, origin)
        # A "function" with a class's name is a deduction guide. Definitions come first, and outweigh prototypes.
        if is_function and name not in scopes and declaration_scanner.PROMOTION not in types:
            if kind == NameKind.FUNCTION:
                defined.add(name)
            if kind == NameKind.FUNCTION or name not in defined:
                table.overloads.setdefault(name, set()).add(origin)
    return table
