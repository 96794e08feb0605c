"""`cache=True` for kernels that use C++. They go to our own disk cache, under a key that covers the C++.

An entry has numba-cuda's compiled kernel and the programs that it was linked with. The key covers the Python that the
kernel refers to, its argument types, the versions and the session's C++. What a key cannot cover is checked at each
load: the files that the programs were made from, and the values of the constants that were folded into the code. A
kernel whose Python has no fingerprint (see jit/fingerprint.py) is compiled each time.
"""

import pickle
import weakref
from dataclasses import dataclass, replace
from types import FunctionType

import numba
import numba_cuda
from numba import types

from cppyy_cuda import disk_cache, dump
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import fingerprint, need_markers, references
from cppyy_cuda.jit.backends.numba_cuda import caching, linking
from cppyy_cuda.jit.backends.protocols import ComputeCapability, NumbaKernel
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.types import InstanceType, parts
from cppyy_cuda.link import dependencies
from cppyy_cuda.link.needs import Captured, Constant
from cppyy_cuda.link.program import Program
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.session import session

# `load` leaves each key here for `save`, as the compile between them changes the helpers. Numba's lock guards it.
_python_keys: weakref.WeakKeyDictionary[FunctionType, str | None] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _CachedKernel:
    """A pickled kernel, its programs by compute capability, and the constants that were folded into its code."""

    kernel: bytes
    programs: dict[ComputeCapability, Program]
    constants: list[Constant]


def _describe(ty: types.Type) -> object:
    details = (ty.schema.described(), ty.is_writable) if isinstance(ty, InstanceType) else None
    return str(ty), getattr(getattr(ty, "ctype", None), "name", None), details


def _python_key(request: caching.CacheRequest) -> str | None:
    """Returns a hash of all the Python that a kernel depends on, or None if some of it cannot be described."""
    classes = {type(part).__module__ for ty in request.argument_types for part in parts(ty)}
    described = None if any(map(references.is_users, classes)) else fingerprint.of(request.function)
    return described and disk_cache.key(described) or None


def _key(request: caching.CacheRequest, python_key: str) -> str:
    signature = [_describe(part) for ty in request.argument_types for part in parts(ty)]
    python = request.function.__qualname__, python_key, request.identity
    versions = numba.__version__, numba_cuda.__version__
    return disk_cache.key("kernel", python, signature, versions, dependencies.surroundings())


def _still_has_value(constant: Constant) -> bool:
    """Says whether a folded constant has its old value. One that is initialised at run time may not, with the same
    source.
    """
    try:
        return repr(probe.value_of(f"::{constant.name}", constant.type)) == constant.value
    except Refusal:
        return False


def load(request: caching.CacheRequest) -> NumbaKernel | None:
    """Returns the cached kernel, bound and ready to launch, or None if there is none that is still valid."""
    python_key = _python_keys[request.function] = (
        _python_key(request) if session.chunks or session.cuda_chunks else None
    )
    if not python_key or dump.is_on():  # A dump is to show the stages, which a cached kernel would skip.
        return None
    entry: _CachedKernel | None = disk_cache.load(_key(request, python_key))
    if entry is None or not all(map(_still_has_value, entry.constants)):
        return None
    programs = {}
    for cc, program in entry.programs.items():
        if not program.dependencies.hold() or (variables := program.variables.in_this_process()) is None:
            return None
        programs[cc] = replace(program, variables=variables)
    kernel = caching.kernel_from_bytes(entry.kernel, request.argument_types)
    link.programs(kernel.library).update(programs)
    kernel.bind()
    return kernel


def save(request: caching.CacheRequest, kernel: NumbaKernel) -> bool:
    """Stores a kernel that uses C++, and returns whether it does, so that numba-cuda's own cache leaves it alone.

    One that names an instance as a constant, that has no fingerprint, that links other files, or that cannot be
    pickled, is stored nowhere.
    """
    if not (needs := need_markers.needs_of(kernel.library)):
        return False
    python_key = _python_keys.pop(request.function, None)
    is_all_ours = all(isinstance(file, need_markers.NeedMarker) for file in linking.linked_files(kernel.library))
    if (
        python_key and is_all_ours and not any(isinstance(need, Captured) for need in needs)
    ):  # Such a symbol has an address in it.
        constants = [need for need in needs if isinstance(need, Constant) and not need.cuda_edition]
        try:
            saved = caching.kernel_as_bytes(kernel, need_markers.NeedMarker)
        except pickle.PicklingError:
            return True
        disk_cache.store(_key(request, python_key), _CachedKernel(saved, link.programs(kernel.library), constants))
    return True
