"""Compiles and links a kernel with no GPU."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numba import cuda, types

from cppyy_cuda.jit import private
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.nvrtc.cubin import resources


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


def compile(
    func: Any, signature: Sequence[types.Type], *, cc: tuple[int, ...] | None = None, **jit_options: Any
) -> Compiled:
    """Compile `func`, a function or a dispatcher, as a kernel for `signature`, a tuple of Numba types.

    `cc` is by default the current device's, or with no GPU the lowest that the toolkit supports.
    """
    if not isinstance(signature, tuple | list) or not all(isinstance(ty, types.Type) for ty in signature):
        raise TypeError(f"signature must be a tuple of Numba types, such as (numba.float64[::1],), not {signature!r}")
    target = tuple(cc or (cuda.get_current_device().compute_capability if cuda.is_available() else private.lowest_cc()))
    inherited = {} if not isinstance(func, cuda.dispatcher.CUDADispatcher) else dict(func.targetoptions)
    if "debug" in jit_options:
        inherited.pop("lto", None)
    function = getattr(func, "py_func", func)
    options = cuda.jit(function, **(inherited | jit_options)).targetoptions
    with private.pretending_device(target):
        library = private.unbound_kernel(function, tuple(signature), options | {"link": list(options["link"])}).library
        cubin = bytes(library.get_cubin(cc=target).code)
    program = link.programs(library).get(target)

    def link_ptx() -> str:
        if program:
            return "\n".join(program.ptx)
        return str(library.get_lto_ptx(cc=target) if options["lto"] else library.get_asm_str(cc=target))

    return Compiled(cubin, program.source if program else "", target, link_ptx)
