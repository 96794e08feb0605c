"""`cache=True` for kernels that use C++. They go to our own disk cache, under a key that covers the C++."""

import pickle
from dataclasses import dataclass, replace
from typing import Any

import numba
import numba_cuda
from numba import types

from cppyy_cuda import disk_cache, dump
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends import private
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.types import InstanceType, parts
from cppyy_cuda.link import dependencies
from cppyy_cuda.link.needs import Captured, Constant
from cppyy_cuda.link.program import Program
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.session import session


@dataclass(frozen=True)
class _Entry:
    kernel: bytes
    programs: dict[tuple[Any, ...], Program]
    constants: list[Constant]


def _describe(ty: types.Type) -> object:
    details = (ty.schema.described(), ty.is_writable) if isinstance(ty, InstanceType) else None
    return str(ty), getattr(getattr(ty, "ctype", None), "name", None), details


def _key(request: private.CacheRequest) -> str:
    signature = [_describe(part) for ty in request.argument_types for part in parts(ty)]
    python = request.function.__qualname__, references.fingerprint(request.function), request.identity
    versions = numba.__version__, numba_cuda.__version__
    return disk_cache.key("kernel", python, signature, versions, dependencies.surroundings())


def _still_has_value(constant: Constant) -> bool:
    """One that is initialised at run time may differ, with the same source."""
    try:
        return repr(probe.value_of(f"::{constant.name}", constant.type)) == constant.value
    except Refusal:
        return False


def load(request: private.CacheRequest) -> Any:
    if dump.is_on():  # The user wants to see the stages, which a cached kernel would skip.
        return None
    entry: _Entry | None = disk_cache.load(_key(request)) if session.chunks or session.cuda_chunks else None
    if entry is None or not all(map(_still_has_value, entry.constants)):
        return None
    programs = {}
    for cc, program in entry.programs.items():
        if not program.dependencies.hold() or (variables := program.variables.in_this_process()) is None:
            return None
        programs[cc] = replace(program, variables=variables)
    kernel = private.kernel_from_bytes(entry.kernel, request.argument_types)
    link.programs(kernel.library).update(programs)
    kernel.bind()
    return kernel


def save(request: private.CacheRequest, kernel: Any) -> bool:
    if not (needs := link.needs_of(kernel.library)):
        return False
    if not any(isinstance(need, Captured) for need in needs):  # the code has this process's symbol for it
        constants = [need for need in needs if isinstance(need, Constant) and not need.cuda_edition]
        try:
            saved = private.kernel_as_bytes(kernel, link.NeedMarker)
        except pickle.PicklingError:
            return True
        disk_cache.store(_key(request), _Entry(saved, link.programs(kernel.library), constants))
    return True
