"""`compile`: compiles and links a kernel or a device function ahead of time, with no GPU.

A function and a signature come in. Numba compiles it for a pretended device, and our hooks link its C++ just as they do
for a launch. A cubin goes out, or for a device function complete PTX and LTO-IR, with the globals frozen.
"""

import html
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast, overload

from numba import cuda, types

from cppyy_cuda.api import arguments, public
from cppyy_cuda.api.arguments import Signature
from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit import fingerprint
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import CPU, CUDA
from cppyy_cuda.jit.backends.numba_cuda import offline
from cppyy_cuda.jit.backends.protocols import ComputeCapability, Dispatcher, JitOptions
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.kernel.standalone import Standalone
from cppyy_cuda.ptx.cubin import resources
from cppyy_cuda.reflect.types import digest


@dataclass(frozen=True, repr=False)
class Compiled:
    """A linked kernel. Its `repr` gives the registers and the local memory that each thread uses."""

    cubin: bytes
    source: str  # The device C++, with its shims.
    cc: ComputeCapability
    _link_ptx: Callable[[], str]

    @cached_property
    @public_errors
    def ptx(self) -> str:
        """The PTX after linking. Without LTO, it is the PTX of each part."""
        return self._link_ptx()

    def __repr__(self) -> str:
        registers, local_bytes = resources(self.cubin)
        return f"<kernel for sm_{self.cc[0]}{self.cc[1]}: {registers} registers, {local_bytes} bytes of local memory>"

    def _repr_html_(self) -> str:
        summary, source = html.escape(repr(self)[1:-1]), html.escape(self.source)
        return f"<b>{summary}</b><details open><summary>Device C++</summary><pre>{source}</pre></details>"


@dataclass(frozen=True, repr=False)
class DeviceFunction:
    """A device function with the C ABI. Each form has all the code that it needs."""

    name: str  # Its symbol.
    _code: Standalone

    @property
    def ptx(self) -> str:
        """PTX in which only this function is visible."""
        return self._code.ptx

    @property
    @public_errors
    def ltoir(self) -> bytes:
        """One module of LTO-IR. It wraps the PTX, so it links but is not inlined."""
        return self._code.ltoir

    def __repr__(self) -> str:
        return f"<device function {self.name} for sm_{self._code.cc[0]}{self._code.cc[1]}>"


def _device_function(func: object, signature: Signature, cc: ComputeCapability, options: JitOptions) -> DeviceFunction:
    function = arguments.python_function(func, signature)
    # The symbol is not the plain name, as the C++ may have a function of that.
    stem = re.sub(r"\W+", "_", function.__name__, flags=re.ASCII).strip("_")
    identity = function.__module__, fingerprint.of(function) or uuid.uuid4(), signature
    name = f"device_{stem}_{digest(repr(identity))[:8]}"
    library, _ = offline.device_library(function, signature, cc, name, options)
    compiled = DeviceFunction(name, Standalone((library,), (name,), cc))
    _ = compiled.ptx  # This refuses at once what cannot be compiled, and freezes the globals as they are now.
    return compiled


def _kernel_of_mlir(func: Dispatcher, signature: Signature, cc: ComputeCapability, options: JitOptions) -> Compiled:
    from cppyy_cuda.jit.backends.numba_cuda_mlir import kernels  # Only its users have numba-cuda-mlir.

    cubin, kernel, own_ptx = kernels.compile_offline(func, signature, cc, options)
    if kernel is None:
        return Compiled(cubin, "", cc, own_ptx)
    program = link.programs(kernel.library)[cc]
    return Compiled(cubin, program.source, cc, lambda: "\n".join(program.ptx))


def _kernel(func: object, signature: Signature, cc: ComputeCapability, jit_options: JitOptions) -> Compiled:
    if cpp := arguments.cpp_function(func):
        raise TypeError(
            f"{cpp.name} is C++, and compile makes a kernel only of Python. Pass device=True to get a device function."
        )
    function = arguments.python_function(func, signature)
    if dispatchers.backend_of(func) not in (None, CUDA, CPU):
        return _kernel_of_mlir(cast(Dispatcher, func), signature, cc, jit_options)
    inherited = dict(func.targetoptions) if isinstance(func, cuda.dispatcher.CUDADispatcher) else {}
    if "debug" in jit_options:  # Numba then decides on LTO again.
        inherited.pop("lto", None)
    options = cuda.jit(function, **{**inherited, **jit_options}).targetoptions
    with offline.pretending_device(cc):
        library = offline.unbound_kernel(function, signature, options | {"link": list(options["link"])}).library
        cubin = bytes(library.get_cubin(cc=cc).code)
    program = link.programs(library).get(cc)

    def link_ptx() -> str:
        if program:
            return "\n".join(program.ptx)
        return str(library.get_lto_ptx(cc=cc) if options["lto"] else library.get_asm_str(cc=cc))

    return Compiled(cubin, program.source if program else "", cc, link_ptx)


@overload
def compile(
    func: object,
    signature: Sequence[types.Type],
    *,
    cc: ComputeCapability | None = None,
    device: Literal[False] = False,
    **jit_options: object,
) -> Compiled: ...


@overload
def compile(
    func: object,
    signature: Sequence[types.Type],
    *,
    cc: ComputeCapability | None = None,
    device: Literal[True],
    **jit_options: object,
) -> DeviceFunction: ...


@public
def compile(
    func: object,
    signature: Sequence[types.Type],
    *,
    cc: ComputeCapability | None = None,
    device: bool = False,
    **jit_options: object,
) -> Compiled | DeviceFunction:
    """Compiles and links `func`, a function or a dispatcher, as a kernel for `signature`, a tuple of Numba types.

    The result has `cubin`, `ptx`, `source` and `cc`. With `device`, it is a device function with the C ABI instead,
    which has `name`, `ptx` and `ltoir`; `func` may then be a C++ function. `cc` is by default the current device's
    compute capability, or with no GPU the lowest that the toolkit supports. `jit_options` are those of `cuda.jit`.

    A dispatcher of numba-cuda-mlir is compiled as a kernel by that, and may have its types in `signature`.

    Raises `TypeError` or `ValueError` for a wrong argument, Numba's `TypingError` for Python that has no meaning in a
    kernel, and `CompileError` for C++ that cannot go to the device.
    """
    backend = dispatchers.backend_of(func)
    checked = arguments.signature_of(backend.as_numbas(signature) if backend else signature)
    if device not in (True, False):
        raise TypeError(f"device must be True or False, not {device!r}")
    if cc is not None:
        cc = arguments.capability_of(cc)
    else:
        cc = tuple(cuda.get_current_device().compute_capability if cuda.is_available() else offline.lowest_cc())
    return (_device_function if device else _kernel)(func, checked, cc, jit_options)
