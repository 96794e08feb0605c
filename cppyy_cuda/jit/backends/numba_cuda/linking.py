"""The hook in numba-cuda's link, and direct access to its NVVM and nvJitLink.

numba-cuda carries a set of files to link from each function to its callers, and adds them to the linker in one method.
`on_link` wraps that method, so that placeholders among those files can be replaced by code once all of them are known.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cuda.core import ObjectCode
from llvmlite import ir
from numba.cuda import codegen
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import driver, nvrtc, nvvm
from numba.cuda.descriptor import cuda_target

from cppyy_cuda import progress
from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit.backends.patching import patched
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability, JitOptions, NumbaLinker
from cppyy_cuda.reflect.session import hold_across_forks
from cppyy_cuda.workers import Overrun

_COMPILED = (".fatbin", ".o", "<unnamed-fatbin>", "<unnamed-object>")
_OWN_LTOIR = "cppyy_cuda_own_ltoir"  # This is an attribute of a library.
_File = TypeVar("_File")

hold_across_forks(global_compiler_lock)  # A compile takes this lock first, and the session's inside it.


@dataclass(frozen=True)
class LinkRequest:
    """One link of a kernel's code library, before anything is added to the linker.

    `add_own_code(linker, for_ptx)` adds what numba-cuda would have: the kernel's own code and the user's files. With
    `for_ptx` it leaves out the files that are already compiled, which cannot take part in a link to PTX.
    """

    library: CodeLibrary
    linker: NumbaLinker
    cc: ComputeCapability
    has_other_code: bool  # The user links files of their own, or the kernel needs the device runtime.
    add_own_code: Callable[[NumbaLinker, bool], None]

    @property
    def arch(self) -> str:
        """The architecture, such as "90"."""
        return arch_of(self.cc)

    @property
    def entry(self) -> str:
        """The symbol of the kernel."""
        return str(self.library._entry_name)

    @property
    def nvvm_options(self) -> JitOptions:
        """The options with which NVVM compiles the kernel's own code, such as `g` and `fastmath`."""
        return self.library._nvvm_options

    @property
    def has_line_info(self) -> bool:
        """Whether the kernel was compiled with `lineinfo` or `debug`."""
        return "llvm.dbg.cu" in self.library._module.namedmetadata

    def forbid_fusing(self) -> None:
        """Keeps NVVM from fusing multiplications and additions in the kernel's own PTX, for a link without LTO."""
        self.library._nvvm_options = {**self.nvvm_options, "fma": False}
        self.library._ptx_cache.clear()

    def ptx_with(self, objects: Sequence[bytes], is_quick: bool, options: Sequence[str]) -> list[str]:
        """Returns the PTX of the kernel together with `objects`, and leaves the real linker untouched.

        With LTO the objects are LTO-IR, and the result is one linked module. Without, they are PTX, and the result is
        the list of all modules. `options` are further ones for nvJitLink.
        """
        if not self.linker.lto:
            return [*self.library.get_asm_strs(cc=self.cc), *(code.decode("latin-1") for code in objects)]
        # NVRTC merges this flag by another rule than Numba, and the linker wants them equal.
        flag = 'i32 {}, !"Debug Info Version"'
        self.library._llvm_strs = [text.replace(flag.format(2), flag.format(1)) for text in self.library.llvm_strs]
        linker = driver._Linker(cc=self.cc, lto=True, lineinfo=self.has_line_info)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numba-cuda warns of each file that cannot take part.
            self.add_own_code(linker, True)
        for code in objects:
            linker.add_ltoir(code)
        return [_run(linker, options, to_ptx=True, is_quick=is_quick)[0].decode("latin-1")]


def on_link(marker: type[_File], supply: Callable[[LinkRequest, list[_File], bool], None]) -> None:
    """Has `supply(request, markers, for_ptx)` fill the linker of each library that links instances of `marker`.

    `for_ptx` says that the linker's PTX is wanted, and not a cubin. Other libraries are linked as before.
    """
    original, supply = codegen.CUDACodeLibrary._link_all, public_errors(supply)

    def link_all(library: CodeLibrary, linker: NumbaLinker, cc: ComputeCapability, ignore_nonlto: bool = False) -> None:
        files = library._linking_files
        markers = [file for file in files if isinstance(file, marker)]
        if not markers:
            return original(library, linker, cc, ignore_nonlto)
        others = frozenset(files).difference(markers)

        def add_own_code(to: NumbaLinker, for_ptx: bool) -> None:
            # numba-cuda would need cuobjdump to tell whether a compiled file can take part in a link to PTX.
            kinds = {file: str(getattr(file, "default_name", file)) for file in others}
            files = {file for file in others if not (for_ptx and kinds[file].endswith(_COMPILED))}
            with patched(library, "_linking_files", files):
                original(library, to, cc, for_ptx)
            for code in getattr(library, _OWN_LTOIR, ()):
                to.add_ltoir(code)

        with global_compiler_lock:
            request = LinkRequest(library, linker, cc, bool(others or library.needs_cudadevrt), add_own_code)
            supply(request, markers, ignore_nonlto)

    codegen.CUDACodeLibrary._link_all = link_all


def _run(linker: NumbaLinker, options: Sequence[str], *, to_ptx: bool, is_quick: bool) -> tuple[bytes, str]:
    """Links what one of numba-cuda's linkers has been given, with its own options and these further ones."""
    from cppyy_cuda.nvrtc.linker import LinkInput, link  # It is imported here so that importing us stays quick.

    inputs = [LinkInput(each.code_type, bytes(each.code), each.name) for each in linker._object_codes]
    own = [option.decode() for option in linker._get_linker_options(to_ptx).as_bytes()]
    return link(inputs, [*own, *options], is_quick=is_quick)


def edit_ptx(linker: NumbaLinker, edit: Callable[[str], str]) -> None:
    """Replaces each text of PTX that a linker has been given by what `edit` makes of it."""

    def edited(ptx: ObjectCode) -> ObjectCode:
        return ObjectCode.from_ptx(edit(bytes(ptx.code).decode("latin-1")).encode("latin-1"), name=ptx.name)

    linker._object_codes = [edited(each) if each.code_type == "ptx" else each for each in linker._object_codes]


def take_over(
    linker: NumbaLinker, options: Sequence[str], explain: Callable[[Overrun], Exception], *, is_quick: bool
) -> None:
    """Has nvrtc/linker.py carry out a linker's link, with further options in nvJitLink's own spelling.

    `explain` gives the error for a link that passes a limit.
    """

    def complete() -> ObjectCode:
        try:
            with progress.telling("assembling a kernel for the GPU"):
                cubin, linker._info_log = _run(linker, options, to_ptx=False, is_quick=is_quick)
        except Overrun as overrun:
            raise explain(overrun) from None
        linker.linker = linker._complete = True  # numba-cuda gives the log only once both are set.
        return ObjectCode.from_cubin(cubin)

    linker.complete = public_errors(complete)
    linker.get_linked_ptx = public_errors(lambda: _run(linker, options, to_ptx=True, is_quick=is_quick)[0])


def new_linker(cc: ComputeCapability, most_registers: int, has_line_info: bool) -> NumbaLinker:
    """Returns an empty linker for PTX."""
    return driver._Linker(cc=cc, max_registers=most_registers, lineinfo=has_line_info, lto=False)


def linked_files(library: CodeLibrary) -> set[object]:
    """Returns the files that a library is to be linked with, those of the functions that it calls included."""
    return library._linking_files


def new_library(name: str, options: JitOptions) -> CodeLibrary:
    """Returns an empty code library that is linked with LTO, for these options of `cuda.jit`."""
    for_nvvm = {"fastmath": bool(options.get("fastmath")), "opt": 3}
    make = cuda_target.target_context.codegen().create_library
    return make(name, max_registers=options.get("max_registers"), lto=True, nvvm_options=for_nvvm)


def ltoir_of_library(library: CodeLibrary) -> bytes:
    """Compiles a library's own module for the current device."""
    return bytes(library.get_ltoir())


def add_own_ltoir(library: CodeLibrary, codes: Sequence[bytes]) -> None:
    """Has these modules linked as part of a library's own code, and not as files of the user's."""
    setattr(library, _OWN_LTOIR, codes)


def has_fastmath(library: CodeLibrary) -> bool:
    """Says whether a library was compiled with `fastmath`."""
    return bool(library._nvvm_options.get("fastmath"))


def arch_of(cc: ComputeCapability) -> str:
    """Returns the architecture that the toolkit compiles for on such a device, as "90" for (9, 0)."""
    return str(nvrtc.get_arch_option(*cc)).removeprefix("compute_")


def linked_ptx(objects: Sequence[bytes], cc: ComputeCapability, options: Sequence[str], is_quick: bool = False) -> str:
    """Links modules of LTO-IR with these further options for nvJitLink, and returns the PTX of the whole."""
    linker = driver._Linker(cc=cc, lto=True)
    for code in objects:
        linker.add_ltoir(code)
    return _run(linker, options, to_ptx=True, is_quick=is_quick)[0].decode("latin-1")


def empty_module() -> ir.Module:
    """Returns an LLVM module with the target, the data layout and the version that NVVM asks for."""
    return codegen.JITCUDACodegen("cppyy_cuda")._create_empty_module("cppyy_cuda")


def ltoir_of(text: str, arch: str) -> bytes:
    """Compiles the text of an LLVM module to LTO-IR with NVVM."""
    return bytes(nvvm.compile_ir(text, arch=f"compute_{arch}", **{"gen-lto": None}))
