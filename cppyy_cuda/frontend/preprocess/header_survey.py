"""Finds the standard library's macros and makes its tables of names, all from one run of the preprocessor.

The options of that run come in, and a `Survey` goes out. With `-dD` the output has each `#define` and `#undef` where it
was read, so a marker after some of the headers tells what those alone declare and define. This runs in a worker.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cppyy_cuda.frontend.preprocess import name_table, preprocessor
from cppyy_cuda.frontend.preprocess.name_table import NameTable
from cppyy_cuda.frontend.preprocess.standard_headers import ALL, IN_CLING, OF_C

DECLARING = "CPPYY_CUDA_DECLARING"  # Our replacement headers rename the C library's own declarations under this.
_END_OF_PART = "#define CPPYY_CUDA_END_OF_PART 1\n#undef CPPYY_CUDA_END_OF_PART\n"
_DEFINITION = re.compile(r"\n(#(?:define|undef) (\w+).*)")


class Survey(NamedTuple):
    """What the standard headers have. `macros` are those after the headers that Cling starts with."""

    macros: dict[str, str]
    c_table: NameTable
    full_table: NameTable


def take(start: str, options: Sequence[str], standard: str, folders: Sequence[str]) -> Survey:
    """Surveys the headers in `folders`, after the text `start`."""
    groups = OF_C, IN_CLING[len(OF_C) :], [name for name in ALL if name not in IN_CLING]
    source = start + _END_OF_PART.join(map(preprocessor.includes, groups))
    output = preprocessor.text_of(source, [*options, f"-D{DECLARING}", "-dD"], standard)
    of_c, others, _ = output.split(_END_OF_PART)
    last = {name: line for line, name in _DEFINITION.findall(of_c + others)}
    macros = {name: line for name, line in last.items() if line.startswith("#define") and name != DECLARING}
    return Survey(macros, name_table.build(of_c, OF_C, folders), name_table.build(output, ALL, folders))
