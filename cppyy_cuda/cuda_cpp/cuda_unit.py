"""The unit of a kernel's calls into `cudadef` code, which is linked beside the unit of host C++."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.nvrtc.compiler import Place, Target
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.translation import Rejected


@dataclass(eq=False)
class CudaUnit:
    shims: Sequence[Shim]
    target: Target
    code: bytes = b""
    logs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.library = library.current()
        self.tail = library.complete(generated.cuda_tail(self.shims))

    @property
    def source(self) -> str:
        return self.library.source + self.tail

    def compile(self) -> None:
        output = self.library.compile(self.tail, self.target.options, precompiled=self.target == library.usual_target())
        if output.code is None:
            raise Rejected(output.errors[0] if output.errors else None, output.log)
        self.code = output.code

    def call_graph_ptx(self) -> str:
        options = replace(self.target, lto=False, lineinfo=False, debug=False).options
        return (self.library.compile(self.tail, [*options, "-G"]).code or b"").decode("latin-1")

    def line_at(self, place: Place) -> str:
        return self.library.line_at(place)
