"""Compiles a kernel's calls into `cudadef` code, as a unit that is linked beside the unit of host C++.

The shims of those calls come in, and LTO-IR or PTX goes out. The code is already CUDA C++, so it needs no rewrite and
takes one pass of NVRTC.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.translation import Rejected


@dataclass(frozen=True)
class CudaUnit:
    """All `cudadef` source, and the generated tail that calls it."""

    library: "library.CudaLibrary"
    tail: str
    is_launched: bool  # Its `__global__` functions are compiled as device functions.

    @staticmethod
    def of(shims: Sequence[Shim], *, is_launched: bool) -> "CudaUnit":
        """Gives the unit for these shims, with the session's current `cudadef` source."""
        return CudaUnit(library.current(), library.complete(generated.cuda_tail(shims)), is_launched)

    def line_at(self, place: Place) -> str:
        """Gives the user's own text at a place, or ""."""
        return self.library.line_at(place)


@dataclass(frozen=True)
class CompiledCuda:
    """A `CudaUnit` that has compiled, with its LTO-IR or PTX."""

    unit: CudaUnit
    target: Target
    code: bytes

    @property
    def source(self) -> str:
        """The `cudadef` source and the tail, as they are shown to the user."""
        return self.unit.library.source + self.unit.tail

    def call_graph_ptx(self) -> str:
        """Gives PTX with nothing inlined and every call's line, to explain a refusal."""
        options = replace(self.target, lto=False, lineinfo=False, debug=False).options
        return (
            self.unit.library.compile(self.unit.tail, [*options, "-G"], is_launched=self.unit.is_launched).code or b""
        ).decode("latin-1")


def compile_cuda(unit: CudaUnit, target: Target) -> CompiledCuda:
    """Compiles the unit for a target, or raises `Rejected` with NVRTC's first error."""
    precompiled = target.options == library.usual_target().options and not unit.is_launched
    output = unit.library.compile(unit.tail, target.options, precompiled=precompiled, is_launched=unit.is_launched)
    if output.code is None:
        raise Rejected(output.errors[0] if output.errors else None, output.log)
    return CompiledCuda(unit, target, output.code)
