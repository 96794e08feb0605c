"""The check that a kernel does not allocate where the session has replaced the global `operator new` or `delete`.

NVRTC declares those operators itself, and the device always has its own. On the host, Cling's code calls the
replacement, with whatever that counts, fills or hands out. A shared library's replacement is no obstacle: the host's
loader has already bound the name to libstdc++'s.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.link.analysis.publishing import HEAP_FUNCTIONS
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.linked import Linked
from cppyy_cuda.link.obstacles import Cause, Obstacle

# These are the mangled names of the forms that a program may replace. A placement form has other parameters.
_REPLACEABLE = re.compile(r"_Z(?:n[wa]m|d[la]Pvm?)(?:St11align_val_t)?(?:RKSt9nothrow_t)?")


def obstacles(linked: Linked, explainer: Explainer) -> Iterator[Obstacle]:
    """Gives an obstacle if the kernel uses the heap, and the journal defines a replaceable allocation function."""
    if not (used := {symbol.name for symbol in linked.reached}.intersection(HEAP_FUNCTIONS)):
        return
    for declaration in (each for chunk in explainer.selected.journal for each in chunk.file.declarations):
        if declaration.kind == Kind.FUNCTION and not declaration.scopes and _REPLACEABLE.fullmatch(declaration.symbol):
            where = f"{declaration.place.file}:{declaration.place.line}"
            sentence = f"The kernel allocates, and the device cannot use the global {declaration.name} at {where}."
            advice = "Make it a member of the classes that need it."
            yield explainer.reaching(used, Obstacle(Cause.OTHER, sentence, advice=advice))
            return
