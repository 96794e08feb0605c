"""Complete code for a function that uses C++, for other libraries to link: PTX, and LTO-IR."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cppyy_cuda.jit.backends.numba_cuda import linking, offline
from cppyy_cuda.jit.kernel import link, modules
from cppyy_cuda.link import freezing
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.image import ALIGNMENT
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx.symbol_graph import Module

_ANCHOR = "cppyy_cuda_anchor"


def _anchor(names: Sequence[str], target: Target) -> bytes:
    """The linker keeps only what a kernel reaches. Through a volatile pointer, a function keeps its ABI too."""
    declared = "".join(f'extern "C" __device__ void {name}();\n' for name in names)
    calls = "".join(f"{{ void (*volatile f)() = {name}; f(); }}" for name in names)
    source = f'{declared}extern "C" __global__ void {_ANCHOR}() {{ {calls} }}'
    return compiler.code_of(source, ["--minimal", *target.options])


@dataclass(frozen=True)
class Standalone:
    """`libraries` are Numba's, and define the functions of these `names`."""

    libraries: tuple[Any, ...]
    names: tuple[str, ...]
    cc: tuple[Any, ...]
    is_kernel: bool = False

    @property
    def _target(self) -> Target:
        return Target(linking.arch_of(self.cc), lto=True, fastmath=linking.has_fastmath(self.libraries[0]))

    @functools.cached_property
    def _own_code(self) -> list[bytes]:
        return [bytes(library.get_ltoir(cc=self.cc)) for library in self.libraries]

    @property
    def other_files(self) -> set[Any]:
        files = (file for library in self.libraries for file in linking.linked_files(library))
        return {file for file in files if not isinstance(file, link.NeedMarker)}

    @functools.cached_property
    def program(self) -> Program:
        from cppyy_cuda.link import build  # It is imported here, so that importing us stays quick.

        own = self._own_code if self.is_kernel else [*self._own_code, _anchor(self.names, self._target)]
        needs = frozenset(need for library in self.libraries for need in link.needs_of(library))
        entry = self.names[0] if self.is_kernel else _ANCHOR
        kernel = Kernel(
            entry,
            needs,
            lambda objects: [linking.linked_ptx([*own, *objects], self.cc)],
            bool(self.other_files),
            is_standalone=True,
        )
        return build.build(kernel, self._target)

    @functools.cached_property
    def values(self) -> dict[str, bytes]:
        return freezing.values_of(self.program)

    @functools.cached_property
    def ptx(self) -> str:
        return freezing.whole_ptx(self.program, self.values, set(self.names), left_open=bool(self.other_files))

    @property
    def objects(self) -> list[bytes] | None:
        """Gives LTO-IR that the linker can inline, or None where only the PTX has all that was done to the code."""
        if self.program.is_edited or self.program.stubs or not self.values.keys() <= self.program.storage.keys():
            return None
        frozen = [modules.constants_as_ltoir(self.values, ALIGNMENT, self._target.arch)] if self.values else []
        return [*self._own_code, *self.program.objects, *frozen]

    @property
    def unoptimised_ptx(self) -> str:
        """Links `objects` with no inlining, so that the PTX has each definition that they use, under its own symbol."""
        from cuda.core import Linker, LinkerOptions, ObjectCode

        parts = map(ObjectCode.from_ltoir, [*(self.objects or ()), _anchor(self.names, self._target)])
        arch = f"sm_{self._target.arch}"
        options = LinkerOptions(arch=arch, link_time_optimization=True, ptx=True, optimization_level=0)
        return bytes(Linker(*parts, options=options).link("ptx").code).decode("latin-1").rstrip("\0")

    @functools.cached_property
    def ltoir(self) -> bytes:
        """Gives one module. Not every toolkit can join several, so this one has the PTX inside, as assembly."""
        (name,) = self.names
        if self.is_kernel:
            assembly = self.ptx.removeprefix(self.program.ptx_header)
            return modules.with_assembly(linking.empty_module(), assembly, self._target.arch)
        symbols = Module(self.ptx).symbols
        inner, body = f"{name}_cppyy_cuda", symbols[name].body
        text = self.ptx.removeprefix(self.program.ptx_header).replace(".visible ", "")
        # Other modules will have symbols of the names that the linker gave to these.
        own = [symbol for symbol, found in symbols.items() if found.defined]
        renaming = re.compile(rf"(?<![\w$.%])(?:{'|'.join(map(re.escape, own))})(?![\w$])")
        text = renaming.sub(lambda found: inner if found[0] == name else f"{found[0]}_{inner}", text)
        sizes = [parameter.size for parameter in (*body.results, *body.parameters)]
        signature = self.libraries[0].get_function(name).ftype
        return modules.assembly_as_ltoir(signature, name, inner, sizes, text, self._target.arch)


def complete(library: Any, name: str, cc: tuple[Any, ...], is_kernel: bool) -> offline.CompletedLibrary | None:
    if not link.needs_of(library):
        return None
    code = Standalone((library,), (name,), cc, is_kernel)
    return offline.CompletedLibrary(lambda: code.ptx, lambda: code.ltoir, code.other_files)
