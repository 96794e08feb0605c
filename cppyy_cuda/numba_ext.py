"""Makes cppyy's functions, classes and instances usable in `@cuda.jit` and `@njit`."""

import contextlib
import functools
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from numba.cuda import config

from cppyy_cuda import collector
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import recorder
from cppyy_cuda.reflect.session import session


@functools.cache
def resolve(name: str) -> Any:
    """Takes `module:name`, inside the package."""
    # A fork in the middle of an import would leave the child waiting for that module.
    with session.lock, collector.importing():
        return pkgutil.resolve_name(f"cppyy_cuda.{name}")


def _later(name: str) -> Callable[..., Any]:
    """Gives a function whose module is imported at its first call, so that importing us stays quick."""
    return lambda *arguments: resolve(name)(*arguments)


def _prepared(source: str) -> AbstractContextManager[str]:
    """Readies Cling for the source of a `cppdef`, and gives the text that it is to read.

    The imports are here because they bring the whole front end, which a program that defines no C++ does not need.
    """
    if session.follows_renaming:
        from cppyy_cuda.notebook import live_cells

        source = live_cells.notebook().with_current_names(source)
    prepared: AbstractContextManager[str] = resolve("cuda_cpp.cuda_in_cling:prepared")(source)
    return prepared


# The C++ that cppyy is given is recorded, and may use CUDA's built-in names.
recorder.start(_prepared)
cling.forbid_fusing()

if config.ENABLE_CUDASIM:
    from cppyy_cuda.jit import simulator

    simulator.register()
else:
    from cppyy_cuda.jit import passes, references, values
    from cppyy_cuda.jit.backends import parallel_loops, patching
    from cppyy_cuda.jit.backends.backend import CPU, CUDA, Backend
    from cppyy_cuda.jit.backends.numba_cuda import caching, contiguity, kernels, numpy_compat, offline
    from cppyy_cuda.jit.inference import typing
    from cppyy_cuda.jit.kernel import link, pickling

    def _extend(backend: Backend) -> None:
        values.register_typeof(backend)  # cppyy's objects get Numba types.
        typing.register(backend)
        passes.register(backend)  # Their operations are typed, and lowered to calls of shims.
        pickling.register_dispatchers(backend)  # A pickled kernel carries its C++.

    @functools.cache
    def _extend_numba_cuda_mlir() -> None:
        if not (version := sys.modules["numba_cuda_mlir"].__version__).startswith("0.6."):
            warnings.warn(f"kernels of numba-cuda-mlir {version} cannot use C++: cppyy_cuda needs 0.6", stacklevel=2)
            return
        from cppyy_cuda.jit.backends.numba_cuda_mlir import backend, kernels, lowering

        _extend(backend.MLIR)
        for part in (backend, lowering, kernels):
            part.register()

    @contextlib.contextmanager
    def _then_extending_it() -> Iterator[None]:
        yield
        _extend_numba_cuda_mlir()

    numpy_compat.keep_numpy_2_5_working()
    contiguity.correct_foreign_layouts()
    for backend in (CUDA, CPU):
        values.register_models(backend)
        _extend(backend)
    parallel_loops.raise_after_loops_if(passes.may_call_cpp)
    values.register_boxing()  # The CPU twin takes instances from Python.

    link.register()  # A kernel's shims become device code when it is linked.
    kernels.on_bind(_later("jit.kernel.launch:prepare"))  # Instances and globals go to the device at each launch.
    caching.on_cache(_later("jit.kernel.cache:load"), _later("jit.kernel.cache:save"), references.names_cpp)
    offline.on_compile_functions(_later("jit.kernel.standalone:complete"))
    pickling.register()

    if "numba_cuda_mlir" in sys.modules:
        _extend_numba_cuda_mlir()
    else:
        patching.around_import("numba_cuda_mlir", _then_extending_it)

background.register()  # The libraries that are loaded from here on may have dictionaries.
