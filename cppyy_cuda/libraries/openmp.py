"""Finds the OpenMP directives of a source file that mean something else when they are ignored.

NVRTC passes over `#pragma omp`, so one thread of the kernel runs all of a parallel loop. That keeps the meaning of a
directive that only shares out iterations or guards an update. It does not keep that of a region which each thread
runs, or of a private copy of a variable. A file's text comes in, and the offsets of such directives go out.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx import lexer, type_names

_DIRECTIVE = re.compile(r"^#pragma omp (.*)", re.MULTILINE)
_SERIAL = frozenset(
    """parallel for simd declare atomic critical read write update capture ordered nowait schedule collapse reduction
    shared default num_threads if proc_bind safelen simdlen aligned uniform notinbranch inbranch""".split()
)


def unfollowed(text: str) -> Iterator[tuple[int, str]]:
    """Gives the offset of each such directive in preprocessed text, and the reason for refusing it."""
    for directive in _DIRECTIVE.finditer(text):
        names = lexer.identifiers(type_names.without_brackets(re.sub("[<>]", " ", directive[1])))
        if not names <= _SERIAL or "parallel" in names and "for" not in names:
            yield directive.start(), f"the device does not follow OpenMP's `{directive[1].strip()}`"
