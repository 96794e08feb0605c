"""What XLA calls for a ufunc: a handler of its foreign function interface, which Cling compiles from headers/xla.h.

A `Site` is one call in a compiled computation. The handler gives Python the site's number, XLA's stream and the
addresses of the buffers, and the ufunc is launched there as for any other arrays.
"""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Sequence
from pathlib import Path

import jax

from cppyy_cuda.abi_shim import host
from cppyy_cuda.arrays import libraries, views
from cppyy_cuda.arrays.views import HOST, View
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frameworks.forms import Abstract, CallForm
from cppyy_cuda.reflect import cling, cling_oracle
from cppyy_cuda.reflect.session import session

TARGET = "cppyy_cuda_ufunc"
_Words = ctypes.POINTER(ctypes.c_int64)
_sites: weakref.WeakValueDictionary[int, "Site"] = weakref.WeakValueDictionary()
_serial = itertools.count()


class Site:
    """A form with the arrays that it takes and gives. XLA has each of them C-contiguous."""

    def __init__(
        self, form: CallForm, arrays: Sequence[Abstract], results: Sequence[Abstract], *, is_on_gpu: bool
    ) -> None:
        self._form, self._count, self._is_on_gpu, self.number = form, len(arrays), is_on_gpu, next(_serial)
        self._buffers = [(each.shape, views.strides_for(*each), each.dtype) for each in (*arrays, *results)]
        _sites[self.number] = self

    def run(self, stream: int, words: Sequence[int]) -> None:
        """Launches the ufunc for buffers at these addresses."""
        device = libraries.device_of(words[self._count]) if self._is_on_gpu else HOST
        buffers = [View(words[at], *each, device, True, stream) for at, each in enumerate(self._buffers)]
        self._form.run(buffers[: self._count], (), buffers[self._count :])


@ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, _Words, ctypes.c_void_p, ctypes.c_int64)
def _on_call(number: int, stream: int, words: Sequence[int], message: int, room: int) -> None:
    try:
        _sites[number].run(stream, words)
    except BaseException as error:
        text = f"{type(error).__name__ if type(error).__module__ == 'builtins' else 'Error'}: {error}".encode(
            errors="replace"
        )[: room - 1]
        ctypes.memmove(message, text + b"\0", len(text) + 1)


@functools.cache
def register(platform: str) -> None:
    """Makes the handler known to XLA on "cpu" or "cuda"."""
    headers = (
        Path(jax.ffi.include_dir()) / "xla" / "ffi" / "api" / "c_api.h",
        Path(__file__).parent / "headers" / "xla.h",
    )
    with session.transaction():
        outcome = cling.declare_as_is("".join(f'#include "{header}"\n' for header in headers))
    if not outcome.accepted:
        raise CompileError(
            f"the interface of this version of JAX is not supported: {cling_oracle.summarise(outcome.diagnostics)}"
        )
    callback = ctypes.cast(_on_call, ctypes.c_void_p).value
    body = (
        f"return cppyy_cuda::xla::handle(frame, {int(platform == 'cuda')}, (cppyy_cuda::xla::Callback*){callback}UL);"
    )
    address = host.define("cppyy_cuda_xla", "XLA_FFI_Error*", "XLA_FFI_CallFrame* frame", body)
    capsule = jax.ffi.pycapsule(ctypes.cast(address, ctypes.CFUNCTYPE(None)))
    jax.ffi.register_ffi_target(TARGET, capsule, platform="CUDA" if platform == "cuda" else "cpu")
