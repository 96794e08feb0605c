"""The late link: markers travel with a kernel's code library, and become one program when it is linked."""

from typing import Any

from numba.cuda.cudadrv.linkable_code import LinkableCode

from cppyy_cuda.device import build, program
from cppyy_cuda.device.needs import Need
from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit import private
from cppyy_cuda.nvrtc.compiler import Target

_PROGRAMS = "cppyy_cuda_programs"


class Marker(LinkableCode):
    default_name = "<C++ from cppyy>"

    def __init__(self, need: Need) -> None:
        super().__init__(b"")
        self.need = need


def require(context: Any, need: Need) -> None:
    context.active_code_library.add_linking_file(Marker(need))


def programs(library: Any) -> dict[tuple[Any, ...], program.Program]:
    """What a library was linked with, for each compute capability."""
    return vars(library).setdefault(_PROGRAMS, {})


def has_cpp(library: Any) -> bool:
    return any(isinstance(file, Marker) for file in private.linked_files(library))


def _supply(link: private.Link, markers: list[Marker], for_ptx: bool) -> None:
    linker, options = link.linker, link.nvvm_options
    if link.cc not in programs(link.library):
        target = Target(link.arch, bool(linker.lto), "g" in options, link.has_line_info, bool(options.get("fastmath")))
        needs = frozenset(marker.need for marker in markers)
        kernel = program.Kernel(link.entry, needs, link.ptx_with, link.has_other_code)
        programs(link.library)[link.cc] = build.build(kernel, target)
    built = programs(link.library)[link.cc]
    linker.lineinfo |= link.has_line_info
    if link.has_other_code or for_ptx:
        link.add_own_code(linker, for_ptx)
        for code in built.objects:
            (linker.add_ltoir if linker.lto else linker.add_ptx)(code, Marker.default_name)
    else:  # link-time optimisation has already run once
        for text in built.ptx:
            linker.add_ptx(text.encode("latin-1"), Marker.default_name)
    if built.storage and not for_ptx:
        linker.add_ptx(built.storage.encode(), "<C++ globals>")


def _refuse_caching(kernel: Any) -> None:
    if has_cpp(kernel.library):
        raise CompileError("cache=True cannot be used for a kernel that calls C++: its key would ignore the C++")


def register() -> None:
    private.on_link(Marker, _supply)
    private.on_save(_refuse_caching)
