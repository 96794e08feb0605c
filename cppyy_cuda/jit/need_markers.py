"""Carries the needs of compiled Python, such as its shims, from lowering to the link.

A need (link/needs.py) is something that a function asks of the link. numba-cuda hands each function's set of linked
files on to its callers, so a need is wrapped as an empty linked file, a marker. By the time a kernel is linked, its
code library has the markers of all the functions that it calls, and kernel/link.py replaces them with code.
"""

from numba.cuda.cudadrv.linkable_code import LinkableCode

from cppyy_cuda.jit.backends.numba_cuda import linking
from cppyy_cuda.jit.backends.protocols import CodeLibrary, TargetContext
from cppyy_cuda.link.needs import Need


class NeedMarker(LinkableCode):
    """An empty linked file that stands for a need. Markers of equal needs are equal, so a set keeps one."""

    default_name = "<C++ from cppyy>"

    def __init__(self, need: Need) -> None:
        super().__init__(b"")
        self.need = need

    def __hash__(self) -> int:
        return hash(self.need)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NeedMarker) and self.need == other.need


def require(context: TargetContext, need: Need) -> None:
    """Adds a need to the device function or kernel that is being lowered."""
    context.active_code_library.add_linking_file(NeedMarker(need))


def needs_of(library: CodeLibrary) -> list[Need]:
    """Returns the needs of a compiled function and of all that it calls. There are none if it uses no C++."""
    return [file.need for file in linking.linked_files(library) if isinstance(file, NeedMarker)]
