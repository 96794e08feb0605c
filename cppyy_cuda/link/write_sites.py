"""Finds the line of C++ at which a kernel writes to an object, for the message that refuses it.

In comes PTX with line information, and the effects that the points-to analysis found in it. A store's place is that of
the last `.loc` directive before it, and an inlined function's directive also gives the place of its call.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.link.analysis.effects import Effects
from cppyy_cuda.link.passes.state import PtxCode
from cppyy_cuda.ptx import symbol_graph

_LOCATION = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")


def of(root: str, code: PtxCode, effects: Effects) -> Iterator[list[Place]]:
    """Gives, for each store that is known to write a root or what it leads to, its place and those of its callers."""
    for name, start in sorted(effects.stores.get(root, ())):
        function = code.module.symbols[name]
        files = symbol_graph.files_of(next(text for text in code.texts if function.text in text))
        places, wanted = [], None
        for match in reversed(list(_LOCATION.finditer(function.text, 0, start))):
            if wanted in (None, match.groups()[:3]):
                places.append(Place(files.get(match[1], ""), int(match[2])))
                wanted = match.groups()[3:]
                if not match[4]:
                    break
        yield places
