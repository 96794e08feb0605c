"""An array as plain numbers, and the arithmetic of its shape and strides: broadcasting, ordering and overlap."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from cppyy_cuda.reflect import dtypes

DType = np.dtype[np.generic]
Shape = tuple[int, ...]
HOST = -1  # This is the `device` of the host's memory.
BFLOAT16: DType = np.dtype([("bfloat16", "<u2")], align=True)  # NumPy lacks the type, so this stands for it.


class View(NamedTuple):
    """An array's memory. `strides` are in bytes, and `owner` keeps it alive."""

    address: int
    shape: Shape
    strides: Shape
    dtype: DType
    device: int = HOST
    is_writable: bool = True
    owner: object = None

    @property
    def span(self) -> tuple[int, int]:
        """The address of its first byte, and that after its last."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(length - 1) * step for length, step in zip(self.shape, self.strides, strict=True)]
        backwards, forwards = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.address + backwards, self.address + forwards + self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it is contiguous in some order of its axes."""
        return 0 in self.shape or self._replace(strides=strides_for(self.shape, self.dtype, order_of([self]))).is_like(
            self
        )

    @property
    def repeats(self) -> bool:
        """Whether two of its elements may share memory, as those of a broadcast view do."""
        reach = self.dtype.itemsize
        for step, length in sorted((abs(step), length) for step, length in zip(self.strides, self.shape, strict=True)):
            if length > 1 and step < reach:
                return 0 not in self.shape
            reach += step * (length - 1)
        return False

    def is_like(self, other: "View") -> bool:
        """Says whether two views of one shape step alike. The stride of an axis of length 1 is never used."""
        return all(a == b or length == 1 for a, b, length in zip(self.strides, other.strides, self.shape, strict=True))

    def is_aligned(self, alignment: int) -> bool:
        """Says whether each element is at a multiple of `alignment`."""
        steps = (step for step, length in zip(self.strides, self.shape, strict=True) if length > 1)
        return math.gcd(self.address, *steps) % alignment == 0

    def ends_contiguously(self, rank: int) -> bool:
        """Says whether its last `rank` axes are C-contiguous."""
        start = len(self.shape) - rank
        end = self._replace(shape=self.shape[start:], strides=self.strides[start:])
        return end.is_like(end._replace(strides=strides_for(end.shape, self.dtype)))

    def stretched(self, shape: Shape) -> "View":
        """Gives it broadcast to a shape."""
        own = tuple(0 if length == 1 else step for length, step in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(own)) + own)

    def without_repeats(self, core_rank: int = 0) -> "View":
        """Undoes broadcasting, but for its last `core_rank` axes: an axis with no stride gets the length 1."""
        count = len(self.shape) - core_rank
        outer = (
            length if step or not length else 1 for length, step in zip(self.shape[:count], self.strides, strict=False)
        )
        return self._replace(shape=(*outer, *self.shape[count:]))

    def as_numpy(self) -> np.ndarray:
        """Gives a view of the host's memory as a NumPy array."""
        assert self.device == HOST
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        interface = {"data": (self.address, False), "shape": self.shape, "strides": self.strides, "version": 3}
        holder = SimpleNamespace(__array_interface__=interface | {"typestr": f"|V{self.dtype.itemsize}"}, view=self)
        return np.asarray(holder).view(self.dtype)


def of_numpy(array: np.ndarray) -> View:
    """Gives the view of a NumPy array."""
    address, is_read_only = array.__array_interface__["data"]
    return View(address, array.shape, array.strides, own_dtype(array.dtype), HOST, not is_read_only, array)


def own_dtype(dtype: DType) -> DType:
    """Gives `BFLOAT16` for the dtype of that name which ml_dtypes adds to NumPy, and any other as it is."""
    return BFLOAT16 if dtype.kind == "V" and dtype.name == "bfloat16" else dtype


def native(dtype: DType) -> DType:
    """Gives a dtype in the machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def name_of(dtype: DType) -> str:
    """Gives a dtype's name for a message, or for a library that has its own dtypes."""
    cls = next(filter(None, map(dtypes.class_titled, dtype.fields or ())), None)
    return "bfloat16" if dtype == BFLOAT16 else cls.name if cls else str(dtype)


def is_real(dtype: DType) -> bool:
    """Says whether a dtype is a real floating-point one."""
    return dtype.kind == "f" or dtype == BFLOAT16


def is_number(dtype: DType) -> bool:
    """Says whether a dtype is that of a number or a `bool`."""
    return dtype.kind in "biufc" or dtype == BFLOAT16


def alignment_of(dtype: DType) -> int:
    """Gives the alignment that compiled code counts on. That of a C++ class may be larger than NumPy's."""
    cls = next(filter(None, map(dtypes.class_titled, dtype.fields or ())), None)
    return cls.align if cls else dtype.alignment


def strides_for(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Shape:
    """Gives the strides of a dense array whose axes are in this order, the slowest first. Later axes follow as in C."""
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in reversed([*(order or ()), *range(len(order or ()), len(shape))]):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def order_of(arrays: Sequence[View], rank: int | None = None) -> list[int]:
    """Orders the first `rank` axes from the slowest to the fastest, as far as the arrays agree, and else as in C."""

    def is_slower(axis: int, other: int) -> bool:
        having = (a for a in arrays if a.strides[axis] and a.strides[other] and a.shape[axis] != 1 != a.shape[other])
        return {abs(a.strides[axis]) > abs(a.strides[other]) for a in having} == {True}

    order: list[int] = []
    for axis in range(len(arrays[0].shape) if rank is None else rank):
        order.insert(next((at for at, other in enumerate(order) if is_slower(axis, other)), len(order)), axis)
    return order


def merged(shape: Shape, strides: Sequence[Shape], order: Sequence[int]) -> tuple[list[int], list[list[int]]]:
    """Goes through the axes in `order`, and joins each to the one before where all arrays step evenly through both."""
    lengths, steps = [1], [[0] for _ in strides]
    for axis in (axis for axis in order if shape[axis] != 1):
        if lengths[-1] == 1 or all(own[-1] == of[axis] * shape[axis] for own, of in zip(steps, strides, strict=True)):
            lengths[-1] *= shape[axis]
            steps = [[*own[:-1], of[axis]] for own, of in zip(steps, strides, strict=True)]
        else:
            lengths.append(shape[axis])
            steps = [[*own, of[axis]] for own, of in zip(steps, strides, strict=True)]
    return lengths, steps


def may_overlap(first: View, second: View) -> bool:
    """Says whether two views may share a byte. The columns of one matrix have the same span, but never meet."""
    (start, end), (other_start, other_end) = first.span, second.span
    if end <= other_start or other_end <= start or first.device != second.device:
        return False
    steps = (
        step for view in (first, second) for step, length in zip(view.strides, view.shape, strict=True) if length > 1
    )
    period = math.gcd(*steps)
    distance = (second.address - first.address) % period if period else 0
    return not (first.dtype.itemsize <= distance <= period - second.dtype.itemsize)
