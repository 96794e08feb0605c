"""What the compiled Python of a kernel needs from C++: the interface between jit/ and link/.

Lowering records a need for each use of C++. The needs travel with Numba's code library, also from a device function to
the kernels that call it, and reach the pipeline as a set when the kernel is linked. The commonest is a `Shim`, the
`extern "C"` function that makes one call.
"""

from dataclasses import dataclass, field

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.reflect.types import Class, Scalar


@dataclass(frozen=True)
class CallSite:
    """A line of Python that calls the shim of this name. Refusals show it."""

    shim: str
    file: str
    line: int


@dataclass(frozen=True)
class Argument:
    """A C++ instance among the kernel's arguments, and the PTX parameters that it is passed in."""

    number: int  # This is its position among the instances.
    first_parameter: int
    word_count: int  # This many parameters hold its bytes, or none if it is large. The next has its address.
    schema: Schema
    is_writable: bool  # It comes from `to_device(obj, writable=True)`.
    may_stay: bool  # The compiled Python can use it in place: see placement.py.

    @property
    def name(self) -> str:
        """Its name as a root in `Effects` and in a `Placement`."""
        return f"argument {self.number}"

    @property
    def switch(self) -> str:
        """The symbol of the function that tells the compiled Python whether it stays in place."""
        return f"cppyy_cuda_stays_{self.number}"


@dataclass(frozen=True)
class Captured:
    """An instance that the kernel names as a Python global. It is kept up to date like a C++ global."""

    symbol: str
    cls: Class
    instance: object = field(compare=False)


@dataclass(frozen=True)
class Element:
    """A class whose objects are in an array, which the host may read too. Its layout has to be checked."""

    cls: Class


@dataclass(frozen=True)
class Constant:
    """A C++ constant whose value is in the compiled Python. A cached kernel holds only while the value does."""

    name: str
    spelling: str
    type: Scalar
    value: str
    cuda_edition: int = 0  # Not 0 if it comes from `cudadef` code. See `definitions.oldest`.


@dataclass(frozen=True)
class Launched:
    """The kernel stands for the `__global__` functions of this name, so they are compiled as device functions."""

    name: str
    cluster: tuple[int, ...] = ()  # These are their `__cluster_dims__`.


@dataclass(frozen=True)
class Anything:
    """Marks a function that depends on C++ but needs nothing in particular, so that link/ sees it too."""


Need = Anything | Constant | Shim | CallSite | Argument | Captured | Element | Launched


def is_of_host(need: Need) -> bool:
    """Says whether a need is of C++ that the host has too, and not only of `cudadef` code."""
    match need:
        case Shim():
            return not need.is_cuda
        case Constant():
            return not need.cuda_edition
        case Element():
            return not need.cls.cuda_only
    return isinstance(need, Argument | Captured)
