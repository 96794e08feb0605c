"""A call of a ufunc with its arrays taken out, which is what a framework's graph holds as one operator.

A `CallForm` gives the dtypes and shapes of the results for arrays that have no data, runs the call for arrays that
have, and gives the form of each product with its Jacobian.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.outlining import INSTANCES
from cppyy_cuda.arrays.views import DType, Shape, View
from cppyy_cuda.elementwise import derivatives
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.derivatives import Coordinate, Product
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.elementwise.resolution import Resolved
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.marshal.per_thread import PerThread, unwrapped
from cppyy_cuda.reflect import entities, proxies

Broadcast = Callable[..., Sequence[int]]


class FrameworkArray(Protocol):
    """What a tensor of PyTorch and an array of JAX have in common."""

    ndim: int
    shape: Shape

    def reshape(self, shape: Shape) -> Self: ...
    def __getitem__(self, index: object) -> Self: ...


A = TypeVar("A", bound=FrameworkArray)


class Blank(enum.Enum):
    """Stands for an input that each use of a form gives."""

    ARRAY = enum.auto()
    NUMBER = enum.auto()


class Abstract(NamedTuple):
    """An array without data. The lengths may be a framework's symbols."""

    shape: Shape
    dtype: DType


def _identity(value: object) -> object:
    if isinstance(value, INSTANCES):
        return type(value), id(unwrapped(value))
    return entities.entity(value) if entities.is_cppyys(value) else (type(value), repr(value), hash(value))


@dataclass(frozen=True, eq=False)
class CallForm:
    """`inputs` has a `Blank` for some. The arrays that fill them are followed by that of `where`, if it `has_mask`.

    The form of a derivative has its `origin`: the form of the function, and the product. Forms are equal if they make
    the same call on the same objects.
    """

    ufunc: ArrayFunction
    inputs: tuple[object, ...]
    keywords: tuple[str, ...] = ()
    dtype: DType | None = None
    has_mask: bool = False
    origin: tuple["CallForm", Product] | None = None
    _derived: dict[object, "CallForm"] = field(default_factory=dict, init=False)

    @property
    def key(self) -> object:
        grad = self.ufunc.grad
        slopes = (grad.function, *map(_identity, grad.bound)) if isinstance(grad, ArrayFunction) else grad
        return self.ufunc.function, slopes, tuple(map(_identity, self.inputs)), self.keywords, self.dtype, self.has_mask

    def __eq__(self, other: object) -> bool:
        return self is other or isinstance(other, CallForm) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.ufunc.__name__

    @property
    def host_objects(self) -> list[proxies.Instance]:
        """The instances that are read from the host each time that it runs."""
        return [unwrapped(each) for each in self.inputs if isinstance(each, proxies.Instance | PerThread)]

    @property
    def array_places(self) -> list[int]:
        """The position among the inputs of each array, the mask aside."""
        return [at for at, each in enumerate(self.inputs) if each is Blank.ARRAY]

    @property
    def core_ranks(self) -> list[int]:
        """How many core dimensions each array has."""
        cores = self.ufunc.function.cores_of(
            self._filled([View(0, (), (), np.dtype(bool))] * len(self.inputs), [0] * len(self.inputs))
        )
        return [len(cores[at]) for at in self.array_places] + [0] * self.has_mask

    def _filled(self, arrays: Sequence[object], numbers: Sequence[object]) -> list[object]:
        rest = {Blank.ARRAY: iter(arrays), Blank.NUMBER: iter(numbers)}
        return [next(rest[each]) if type(each) is Blank else each for each in self.inputs]

    def run(
        self, arrays: Sequence[object], numbers: Sequence[object] = (), out: Sequence[object] = ()
    ) -> Sequence[Any]:
        """Gives the results, which are C-contiguous. No input is changed."""
        where, dtype = arrays[-1] if self.has_mask else True, None if out else self.dtype
        return self.ufunc.apply(UfuncCall(self._filled(arrays, numbers), self.keywords, out, where, dtype, True))

    def resolve(
        self, arrays: Sequence[Abstract], numbers: Sequence[object], backend: Backend, broadcast: Broadcast
    ) -> Resolved:
        """Resolves the call. `broadcast` is the framework's own function for shapes."""
        self.ufunc.function.refresh()
        inputs = self._filled([View(0, each.shape, (), each.dtype) for each in arrays], numbers)
        mask = arrays[-1].shape if self.has_mask else ()
        return self.ufunc.function.resolve(inputs, self.keywords, backend, (), mask, broadcast)

    def results(
        self, arrays: Sequence[Abstract], numbers: Sequence[object], backend: Backend, broadcast: Broadcast
    ) -> list[Abstract]:
        """Describes the results. Raises `TypeError` for a function that changes an argument or gives no numbers."""
        function, resolved = self.ufunc.function, self.resolve(arrays, numbers, backend, broadcast)
        if resolved.element.written or not resolved.output_shapes:
            raise TypeError(
                f"{function.name} changes its arguments or gives nothing, so it cannot be traced or differentiated"
            )
        dtypes = resolved.dtypes(self.dtype)
        if unfit := [dtype for dtype in dtypes if not views.is_number(dtype)]:
            raise TypeError(
                f"{function.name} gives a {views.name_of(unfit[0])}, and this library's arrays hold only numbers"
            )
        return list(map(Abstract, resolved.output_shapes, dtypes))

    def product(
        self,
        arrays: Sequence[Abstract],
        results: Sequence[Abstract],
        by: Sequence[int],
        of: Sequence[int],
        *,
        is_forward: bool,
    ) -> Product:
        """Gives the product for all the numbers of the arrays `by` and of the results `of`.

        Raises `RuntimeError` if the ufunc cannot give that derivative.
        """
        if self.origin:
            name = self.origin[0].ufunc.__name__
            raise RuntimeError(
                f"{name} has no second derivative: grad= gives only the first. Make a ufunc of that, with its own "
                "grad=."
            )
        if self.ufunc.grad is None:
            raise RuntimeError(
                f'{self.ufunc.__name__} has no derivative. Make its ufunc with grad="numeric", or with grad= a '
                "function that gives the partial derivatives."
            )
        if any(each.dtype.kind == "c" for each in (*(arrays[at] for at in by), *(results[at] for at in of))):
            raise RuntimeError(f"{self.ufunc.__name__} has complex numbers, and grad= is for real ones")
        ranks = self.core_ranks
        rank = max(len(each.shape) - core for each, core in zip(arrays, ranks, strict=True))
        sizes = [math.prod(each.shape[len(each.shape) - core :]) for each, core in zip(arrays, ranks, strict=True)]
        return Product(
            tuple(Coordinate(at, item) for at in of for item in range(math.prod(results[at].shape[rank:]))),
            tuple(Coordinate(self.array_places[at], item) for at in by for item in range(sizes[at])),
            is_forward,
        )

    def derivative(
        self, arrays: Sequence[Abstract], numbers: Sequence[object], product: Product, backend: Backend
    ) -> "CallForm":
        """Gives the form of a product. Its arrays are this one's, with a seed for each number before any mask."""
        pairs = zip(arrays, self.core_ranks, strict=True)
        cores = [View(0, tuple(map(int, each.shape[len(each.shape) - rank :])), (), each.dtype) for each, rank in pairs]
        grad = self.ufunc.grad
        slopes = (grad.function, grad.bound) if isinstance(grad, ArrayFunction) else None
        self.ufunc.function.refresh()
        derived = derivatives.derive(
            self.ufunc.function, slopes, self._filled(cores, numbers), self.keywords, product, backend
        )
        if derived.function not in self._derived:
            seeds = [Blank.ARRAY] * len(product.by if product.is_forward else product.of)
            inputs = (*derived.leading, *(self.inputs[at] for at in derived.passed), *seeds)
            self._derived[derived.function] = CallForm(
                ArrayFunction(derived.function), inputs, has_mask=self.has_mask, origin=(self, product)
            )
        return self._derived[derived.function]

    def with_seeds(self, arrays: Sequence[A], seeds: Sequence[A]) -> list[A]:
        """Gives the arrays for a derivative of this form."""
        count = len(arrays) - self.has_mask
        return [*arrays[:count], *seeds, *arrays[count:]]

    def batched(self, arrays: Sequence[A], axes: Sequence[int | None], to_front: Callable[[A, int], A]) -> list[A]:
        """Gives arrays that are mapped over these axes as ones that broadcast, with the mapped axis first."""
        ranks = [
            each.ndim - core - (axis is not None)
            for each, core, axis in zip(arrays, self.core_ranks, axes, strict=True)
        ]
        return [
            each if axis is None else to_front(each, axis)[(slice(None), *[None] * (max(ranks) - rank))]
            for each, axis, rank in zip(arrays, axes, ranks, strict=True)
        ]


def split(array: A, rank: int) -> list[A]:
    """Gives an array for each number of a core of this rank."""
    return (
        [array[(..., *index)] for index in np.ndindex(*map(int, array.shape[array.ndim - rank :]))] if rank else [array]
    )


def joined(parts: list[A], core: Shape, stack: Callable[[list[A], int], A]) -> A:
    """Undoes `split`, and takes the arrays that it uses from the start of `parts`."""
    own = [parts.pop(0) for _ in range(math.prod(core))]
    return stack(own, -1).reshape((*own[0].shape, *core)) if core else own[0]
