"""What the compiled Python of a kernel needs from C++. These travel with Numba's code library until it is linked."""

from dataclasses import dataclass, field
from typing import Any

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.reflect.types import Class, Scalar


@dataclass(frozen=True)
class CallSite:
    shim: str
    file: str
    line: int


@dataclass(frozen=True)
class Argument:
    """An instance among the kernel's arguments."""

    number: int  # So many instances come before it.
    first_parameter: int
    word_count: int  # So many parameters hold its bytes, if it is small. One more has its address.
    schema: Schema
    is_writable: bool
    may_stay: bool  # The compiled Python can use it where it is.

    @property
    def name(self) -> str:
        return f"argument {self.number}"

    @property
    def switch(self) -> str:
        """Names the function that says whether it stays where it is."""
        return f"cppyy_cuda_stays_{self.number}"


@dataclass(frozen=True)
class Captured:
    """An instance that the kernel names as a Python global. It is kept up to date like a C++ global."""

    symbol: str
    cls: Class
    instance: Any = field(compare=False)


@dataclass(frozen=True)
class Element:
    """A class whose objects are in an array, which the host may read too."""

    cls: Class


@dataclass(frozen=True)
class Constant:
    """A C++ constant whose value is in the compiled Python."""

    name: str
    spelling: str
    type: Scalar
    value: str


@dataclass(frozen=True)
class Launched:
    """The kernel stands for the `__global__` functions of this name, so they are compiled as device functions."""

    name: str


@dataclass(frozen=True)
class Anything:
    """Says only that the function depends on C++."""


Need = Anything | Constant | Shim | CallSite | Argument | Captured | Element | Launched
