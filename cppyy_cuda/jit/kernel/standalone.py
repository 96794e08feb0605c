"""Makes complete PTX or LTO-IR of functions that use C++, for other libraries to link and launch.

In come Numba's code libraries. They go through the same link as a kernel, from a generated kernel that refers to each
function. No launch of ours will send the globals, so their present values are frozen into the code. This serves
`compile(device=True)`, `export`, and numba-cuda's own `compile` functions.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from cppyy_cuda.jit import need_markers
from cppyy_cuda.jit.backends.numba_cuda import linking, offline
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability
from cppyy_cuda.jit.kernel import ltoir_modules
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import Need
from cppyy_cuda.link.program import Program
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.shipping import freezing

_ANCHOR = "cppyy_cuda_anchor"


def _anchor(names: Sequence[str], target: Target) -> bytes:
    """Compiles a kernel that calls each of the functions, since the linker keeps only what a kernel reaches.

    It calls them through volatile pointers, so that each keeps its ABI too.
    """
    declared = "".join(f'extern "C" __device__ void {name}();\n' for name in names)
    calls = "".join(f"{{ void (*volatile f)() = {name}; f(); }}" for name in names)
    source = f'{declared}extern "C" __global__ void {_ANCHOR}() {{ {calls} }}'
    return compiler.code_of(source, ["--minimal", *target.options])


@dataclass(frozen=True)
class Standalone:
    """The complete code of the functions `names`, which Numba's `libraries` define. Each form is made on demand.

    Any of them raises `CompileError` if the C++ cannot be compiled, or cannot run without a launch of ours.
    """

    libraries: tuple[CodeLibrary, ...]
    names: tuple[str, ...]
    cc: ComputeCapability
    is_kernel: bool = False

    @property
    def _needs(self) -> frozenset[Need]:
        return frozenset(need for library in self.libraries for need in need_markers.needs_of(library))

    @functools.cached_property
    def _target(self) -> Target:
        from cppyy_cuda.link import build  # It is imported here, so that importing us stays quick.

        fastmath = linking.has_fastmath(self.libraries[0])
        fuses = build.should_fuse(self._needs, fastmath)
        return Target(linking.arch_of(self.cc), lto=True, fastmath=fastmath, fuses=fuses)

    @functools.cached_property
    def _own_code(self) -> list[bytes]:
        return [bytes(library.get_ltoir(cc=self.cc)) for library in self.libraries]

    @property
    def other_files(self) -> set[object]:
        """The user's own linked files, which the code does not include."""
        files = (file for library in self.libraries for file in linking.linked_files(library))
        return {file for file in files if not isinstance(file, need_markers.NeedMarker)}

    @functools.cached_property
    def program(self) -> Program:
        """The linked and checked program."""
        from cppyy_cuda.link import build  # It is imported here, so that importing us stays quick.

        own = self._own_code if self.is_kernel else [*self._own_code, _anchor(self.names, self._target)]
        entry = self.names[0] if self.is_kernel else _ANCHOR
        kernel = Kernel(
            entry,
            self._needs,
            lambda objects, quick, options: [linking.linked_ptx([*own, *objects], self.cc, options, quick)],
            bool(self.other_files),
            is_standalone=True,
        )
        return build.build(kernel, self._target)

    @functools.cached_property
    def ptx(self) -> str:
        """One module of PTX, with the globals frozen as they were when it was first asked for."""
        return freezing.whole_ptx(self.program, set(self.names), left_open=bool(self.other_files))

    @functools.cached_property
    def ltoir(self) -> bytes:
        """One module of LTO-IR that has the PTX as assembly, and in which only the functions `names` are visible."""
        assembly = self.ptx.removeprefix(self.program.ptx_header)
        if self.is_kernel:
            return ltoir_modules.with_assembly(linking.empty_module(), assembly, self._target.arch)
        pairs = zip(self.libraries, self.names, strict=True)
        signatures = {name: library.get_function(name).ftype for library, name in pairs}
        return ltoir_modules.functions_as_ltoir(signatures, assembly, self._target.arch)


def complete(
    library: CodeLibrary, name: str, cc: ComputeCapability, is_kernel: bool
) -> offline.CompletedLibrary | None:
    """Returns the complete code for one of numba-cuda's `compile` functions, or None if the function uses no C++."""
    if not need_markers.needs_of(library):
        return None
    code = Standalone((library,), (name,), cc, is_kernel)
    return offline.CompletedLibrary(lambda: code.ptx, lambda: code.ltoir, code.other_files)
