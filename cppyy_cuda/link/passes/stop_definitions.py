"""The pass that declares and defines the stops that earlier passes have put in.

Each stop is a function that calls `cppyy_cuda::fail` with its message. NVRTC compiles them from C++, so that they
report just as a stop in the user's code does, and their PTX becomes one more text of the kernel.
"""

from collections.abc import Sequence

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx import editing


def append(code: PtxCode, context: PassContext) -> PtxCode:
    """Declares each stop in the texts that call it, and appends a text that defines them all."""
    if not (stops := sorted(code.stops)):
        return code
    declared = (
        editing.declaring(text, [f".extern .func {stop.name}();" for stop in stops if stop.name in text])
        for text in code.texts
    )
    return code.edited([*declared, _definitions(stops, context.target)])


def runtime_options(target: Target) -> list[str]:
    """Gives NVRTC's options for compiling our own run-time support to PTX, which a pass appends to a kernel."""
    return ["--minimal", f"-I{headers.OURS}", *(o for o in target.options if o not in ("-dlto", "-lineinfo"))]


def _definitions(stops: Sequence[Stop], target: Target) -> str:
    """Gives PTX with no other function, as the optimiser may have changed the parameters of the kernel's `report`."""
    source = "#define CPPYY_CUDA_INLINE_STOPS\n#include <cppyy_cuda/fail.h>\n" + "".join(
        f'extern "C" __device__ void {stop.name}() {{ cppyy_cuda::fail({quote(stop.message)}, {quote(stop.file)}, '
        f"{stop.line}); }}\n"
        for stop in stops
    )
    options = runtime_options(target)
    key = disk_cache.key("stops", source, options, compiler.identity())
    return disk_cache.remembered(key, lambda: compiler.code_of(source, options).decode("latin-1"))
