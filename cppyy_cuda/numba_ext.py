"""Makes cppyy's functions, classes and instances usable in `@cuda.jit` and `@njit`."""

from cppyy_cuda.device import cuda_in_cling
from cppyy_cuda.jit import launch, link, passes, private, typing, values
from cppyy_cuda.reflect import journal

journal.around_declaring = cuda_in_cling.prepared  # let it take CUDA's built-in names
journal.start()  # record the C++ that cppyy is given

private.keep_numpy_2_5_working()
for flavour in (private.CUDA, private.CPU):
    values.register_typeof(flavour)  # cppyy's objects get Numba types
    values.register_models(flavour)
    typing.register_unpacking(flavour)
    passes.register(flavour)  # their operations are typed, and lowered to calls of shims
values.register_boxing()  # the CPU twin takes instances from Python

link.register()  # a kernel's shims become device code when it is linked
launch.register()  # instances and globals go to the device when it is launched
