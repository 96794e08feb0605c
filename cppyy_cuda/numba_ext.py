"""Makes cppyy's functions, classes and instances usable in `@cuda.jit` and `@njit`."""

from typing import Any

from numba.cuda import config

from cppyy_cuda.cuda_cpp import cuda_in_cling
from cppyy_cuda.cuda_cpp.define import cudadef
from cppyy_cuda.reflect import journal
from cppyy_cuda.reflect.dtypes import dtype, record
from cppyy_cuda.rewrite import host_symbols
from cppyy_cuda.rewrite.sources import add_sources

PUBLIC: dict[str, Any] = {"add_sources": add_sources, "cudadef": cudadef, "dtype": dtype, "record": record}

journal.start()  # record the C++ that cppyy is given
journal.preparers.append(cuda_in_cling.prepared)  # and let it use CUDA's built-in names
host_symbols.register()  # a pointer may lead to one of its variables or functions

if config.ENABLE_CUDASIM:
    from cppyy_cuda.jit import simulator

    simulator.register()
    PUBLIC |= {"compile": simulator.compile, "to_device": simulator.to_device, "pointer": simulator.pointer}
else:
    from cppyy_cuda.jit import passes, private, values
    from cppyy_cuda.jit.inference import typing
    from cppyy_cuda.jit.kernel import cache, device_objects, launch, link, offline, pickling

    private.keep_numpy_2_5_working()
    for flavour in (private.CUDA, private.CPU):
        values.register_typeof(flavour)  # cppyy's objects get Numba types
        values.register_models(flavour)
        typing.register(flavour)
        passes.register(flavour)  # their operations are typed, and lowered to calls of shims
    values.register_boxing()  # the CPU twin takes instances from Python

    link.register()  # a kernel's shims become device code when it is linked
    launch.register()  # instances and globals go to the device when it is launched
    cache.register()  # cache=True
    pickling.register()  # a pickled kernel carries its C++
    PUBLIC |= {"compile": offline.compile, "to_device": device_objects.to_device, "pointer": device_objects.pointer}
