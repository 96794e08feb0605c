"""Links a kernel's C++ at the last moment, when numba-cuda links the kernel itself.

In comes a code library with the markers of its needs (see need_markers.py). link/ builds one checked program from all
of those, and its code goes into numba-cuda's linker in place of the markers. The program stays with the library, for
the launch and the cache.
"""

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from numba import types

from cppyy_cuda import collector, settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.numba_cuda import kernels, linking
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability, NumbaKernel, NumbaLinker
from cppyy_cuda.jit.kernel import ltoir_modules, parameter_limit
from cppyy_cuda.jit.need_markers import NeedMarker, needs_of
from cppyy_cuda.jit.types import InstanceType, parts
from cppyy_cuda.link.needs import Constant
from cppyy_cuda.marshal.image import ALIGNMENT
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session

if TYPE_CHECKING:
    from cppyy_cuda.link.program import Program

_PROGRAMS = "cppyy_cuda_programs"
_REGISTERS_IN_A_BLOCK, _LEAST_REGISTERS, _MOST_REGISTERS = 1 << 16, 32, 255


def programs(library: CodeLibrary) -> dict[ComputeCapability, "Program"]:
    """Returns the programs that a library has been linked with, by compute capability. The caller may add to them."""
    return vars(library).setdefault(_PROGRAMS, {})


def _outdated(library: CodeLibrary) -> str | None:
    """Returns the name of some C++ that a library uses and that a notebook has defined again since, or None."""
    if not renaming.anything_replaced():
        return None
    needs = needs_of(library)
    if any(isinstance(need, Shim | Constant) and 0 < need.cuda_edition < session.cuda_edition for need in needs):
        return "CUDA C++"
    texts = [need.body if isinstance(need, Shim) else getattr(need, "spelling", "") for need in needs]
    return renaming.outdated(" ".join([*texts, definitions.needed_by(" ".join(texts))]))


def _supply(link: linking.LinkRequest, markers: list[NeedMarker], for_ptx: bool) -> None:
    """Builds the kernel's program, once for each compute capability, and adds it to the linker, as LTO-IR or PTX."""
    # These are imported here so that importing us stays quick.
    from cppyy_cuda.link import build
    from cppyy_cuda.link.kernel import Kernel
    from cppyy_cuda.link.passes import varying_memory
    from cppyy_cuda.nvrtc.compiler import Target

    linker, options = link.linker, link.nvvm_options
    if link.cc not in programs(link.library):
        if old := _outdated(link.library):
            raise CompileError(
                f"This kernel would use a version of {old} that has been replaced. It comes in through an object, "
                "a variable or a helper from before the change: make that again."
            )
        debug, fastmath, raises = "g" in options, bool(options.get("fastmath")), settings.current.on_throw != "trap"
        needs = frozenset(marker.need for marker in markers)
        fuses = build.should_fuse(needs, fastmath)
        target = Target(link.arch, bool(linker.lto), debug, link.has_line_info, fastmath, raises, fuses)
        if not fuses:
            link.forbid_fusing()
        kernel = Kernel(link.entry, needs, link.ptx_with, link.has_other_code)
        programs(link.library)[link.cc] = build.build(kernel, target)
    built = programs(link.library)[link.cc]
    linker.lineinfo |= link.has_line_info
    _take_over(linker, built, link.entry)
    # From objects the linker makes one whole program, in which even a square root is cheaper than in linked PTX.
    # But beside any PTX, such as the stubs, it would keep every function of every object.
    whole = linker.lto and (link.has_other_code or for_ptx or not (built.is_edited or built.stubs))
    if whole or link.has_other_code:
        link.add_own_code(linker, for_ptx)
        for code in built.objects:
            (linker.add_ltoir if linker.lto else linker.add_ptx)(code, NeedMarker.default_name)
        if not linker.lto:
            linking.edit_ptx(linker, varying_memory.marked)
    else:
        _add_ptx(linker, built)
    if whole and built.storage:
        linker.add_ltoir(ltoir_modules.variables_as_ltoir(built.storage, ALIGNMENT, link.arch), "<C++ globals>")
    if not for_ptx:
        _add_undefined(linker, built, with_storage=not whole)


def _take_over(linker: NumbaLinker, built: "Program", entry: str) -> None:
    """Has the final link of a program run under the workers' limits."""
    # These are imported here so that importing us stays quick.
    from cppyy_cuda.link import overruns
    from cppyy_cuda.nvrtc.linker import is_small

    explain = partial(overruns.of_assembly, ptx=built.ptx, entry=entry)
    linking.take_over(linker, built.target.link_options, explain, is_quick=is_small(built.ptx))


def _add_ptx(linker: NumbaLinker, built: "Program") -> None:
    for text in built.ptx:
        linker.add_ptx(text.encode("latin-1"), NeedMarker.default_name)


def _add_undefined(linker: NumbaLinker, built: "Program", *, with_storage: bool) -> None:
    """Adds the stubs of a program, and perhaps the variables that it leaves to the final link."""
    storage = built.storage if with_storage else {}
    variables = (f".visible .global .align {ALIGNMENT} .b8 {name}[{size}];" for name, size in storage.items())
    if lines := [*variables, *built.stubs]:
        linker.add_ptx("\n".join([built.ptx_header, *lines, ""]).encode(), "<C++ globals>")


def checked_build(kernel: NumbaKernel, cc: ComputeCapability) -> NumbaKernel:
    """Gives a second kernel, ready to launch on the current device, that runs the checked build of this one's program.

    It can be launched with any block that the first can.
    """
    from cppyy_cuda.link.passes import address_checks  # It is imported here so that importing us stays quick.

    built = address_checks.checked(programs(kernel.library)[cc])
    threads, registers = kernels.limits_of(kernel)
    if not kernel.cooperative:  # Otherwise all its blocks must still fit on the device at once.
        registers = min(_REGISTERS_IN_A_BLOCK // threads // 8 * 8, _MOST_REGISTERS)
    linker = linking.new_linker(cc, max(registers, _LEAST_REGISTERS), built.target.lineinfo)
    _take_over(linker, built, kernel.entry_name)
    _add_ptx(linker, built)
    _add_undefined(linker, built, with_storage=True)
    other = kernels.with_cubin(kernel, cc, linker.complete())
    programs(other.library)[cc] = built
    other.bind()
    return other


@contextmanager
def _looking_ahead(
    function: object, argument_types: Sequence[types.Type], get_arch: Callable[[], str]
) -> Iterator[None]:
    """Starts in the background what the link of a kernel with C++ will need, while its Python is compiled."""
    has_instances = any(isinstance(part, InstanceType) for ty in argument_types for part in parts(ty))
    if not has_instances and not references.names_cpp(function):
        yield
        return
    # For the first such kernel, Numba too imports much that stays alive.
    with nullcontext() if "cppyy_cuda.link.build" in sys.modules else collector.importing():
        from cppyy_cuda.frontend.index import interpreter  # It is imported here so that importing us stays quick.

        if session.chunks or not session.cuda_chunks:
            interpreter.expect_a_kernel()
        if interpreter.has_new_headers():
            interpreter.expect_a_link(get_arch())
        # Typing will have to wait for that work, so all that needs no Cling comes first.
        importlib.import_module("cppyy_cuda.link.build")
        kernels.load_registries()
        yield


def register() -> None:
    """Installs the link in numba-cuda, and has helpers compiled again once their C++ has been redefined."""
    kernels.around_compiling(_looking_ahead)
    kernels.on_nvvm_failure(parameter_limit.explain)
    linking.on_link(NeedMarker, _supply)
    kernels.recompile_device_functions_if(_outdated)
