"""Compiles and links a kernel with no GPU."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numba import cuda, types

from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.numba_cuda import offline
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.kernel.standalone import Standalone
from cppyy_cuda.ptx.cubin import resources
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.types import digest


@dataclass(frozen=True, repr=False)
class Compiled:
    cubin: bytes
    source: str  # the device C++, with its shims
    cc: tuple[int, ...]
    _link_ptx: Callable[[], str]

    @cached_property
    def ptx(self) -> str:
        """After linking. Without LTO, the PTX of each part."""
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

    name: str
    _code: Standalone

    @property
    def ptx(self) -> str:
        return self._code.ptx

    @property
    def ltoir(self) -> bytes:
        return self._code.ltoir

    def __repr__(self) -> str:
        return f"<device function {self.name} for sm_{self._code.cc[0]}{self._code.cc[1]}>"


def check_signature(signature: Any) -> None:
    if not isinstance(signature, tuple | list) or not all(isinstance(ty, types.Type) for ty in signature):
        raise TypeError(f"signature must be a tuple of Numba types, such as (numba.float64[::1],), not {signature!r}")


def as_python(func: Any, count: int) -> Any:
    """Gives a dispatcher's function, or one that passes so many arguments on to C++."""
    entity = entities.entity(func)
    if not isinstance(entity, entities.Function):
        return getattr(func, "py_func", func)
    names = ", ".join(f"a{number}" for number in range(count))
    scope: dict[str, Any] = {"function": entities.Proxy(entity), "__name__": __name__}
    exec(f"def call({names}): return function({names})", scope)
    scope["call"].__name__ = scope["call"].__qualname__ = entity.unqualified
    return scope["call"]


def _device_function(
    func: Any, signature: Sequence[types.Type], cc: tuple[int, ...], options: dict[str, Any]
) -> DeviceFunction:
    function = as_python(func, len(signature))
    # The C++ may have a function of the plain name.
    stem = re.sub(r"\W+", "_", function.__name__, flags=re.ASCII).strip("_")
    name = f"device_{stem}_{digest(repr((function.__module__, references.fingerprint(function), signature)))[:8]}"
    library, _ = offline.device_library(function, tuple(signature), cc, name, options)
    compiled = DeviceFunction(name, Standalone((library,), (name,), cc))
    _ = compiled.ptx  # This refuses at once what cannot be compiled, and freezes the globals as they are now.
    return compiled


def compile(
    func: Any,
    signature: Sequence[types.Type],
    *,
    cc: tuple[int, ...] | None = None,
    device: bool = False,
    **jit_options: Any,
) -> Any:
    """Compiles `func`, a function or a dispatcher, as a kernel for `signature`, a tuple of Numba types.

    With `device`, it gives a device function with the C ABI, and `func` may be a C++ function.
    `cc` is by default the current device's, or with no GPU the lowest that the toolkit supports.
    """
    check_signature(signature)
    target = tuple(cc or (cuda.get_current_device().compute_capability if cuda.is_available() else offline.lowest_cc()))
    if device:
        return _device_function(func, signature, target, jit_options)
    inherited = {} if not isinstance(func, cuda.dispatcher.CUDADispatcher) else dict(func.targetoptions)
    if "debug" in jit_options:
        inherited.pop("lto", None)
    function = getattr(func, "py_func", func)
    options = cuda.jit(function, **(inherited | jit_options)).targetoptions
    with offline.pretending_device(target):
        library = offline.unbound_kernel(function, tuple(signature), options | {"link": list(options["link"])}).library
        cubin = bytes(library.get_cubin(cc=target).code)
    program = link.programs(library).get(target)

    def link_ptx() -> str:
        if program:
            return "\n".join(program.ptx)
        return str(library.get_lto_ptx(cc=target) if options["lto"] else library.get_asm_str(cc=target))

    return Compiled(cubin, program.source if program else "", target, link_ptx)
