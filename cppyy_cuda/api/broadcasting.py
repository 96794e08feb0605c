"""Works out how the threads of a ufunc step through arrays of several shapes.

Views of the arrays and their broadcast shape come in. Strides go out, with adjacent axes coalesced where that saves the
kernel a division. An overlap test refuses the outputs on which threads would race.
"""

import math
from collections.abc import Sequence

from cppyy_cuda.api.array_kinds import View


def merged(shape: tuple[int, ...], strides: Sequence[tuple[int, ...]]) -> tuple[list[int], list[list[int]]]:
    """Joins each axis to the one before it where all arrays step evenly through both."""
    lengths, steps = [1], [[0] for _ in strides]
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if lengths[-1] == 1 or all(own[-1] == of[axis] * length for own, of in zip(steps, strides, strict=True)):
            lengths[-1] *= length
            steps = [[*own[:-1], of[axis]] for own, of in zip(steps, strides, strict=True)]
        else:
            lengths.append(length)
            steps = [[*own, of[axis]] for own, of in zip(steps, strides, strict=True)]
    return lengths, steps


def stretched(array: View, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Gives the strides of an array that is broadcast to a shape."""
    own = tuple(0 if length == 1 else step for length, step in zip(array.shape, array.strides, strict=True))
    return (0,) * (len(shape) - len(own)) + own


def _span(array: View) -> tuple[int, int]:
    reaches = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    backwards, forwards = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return array.address + backwards, array.address + forwards + array.dtype.itemsize


def _may_race(written: View, other: View, shape: tuple[int, ...]) -> bool:
    """Columns of one matrix have the same span, but never meet."""
    (start, end), (other_start, other_end) = _span(written), _span(other)
    if end <= other_start or other_end <= start:
        return False
    steps = stretched(written, shape)
    if steps != stretched(other, shape) or written.dtype.itemsize != other.dtype.itemsize:
        return True
    return start != other_start and (start - other_start) % (math.gcd(*steps) or 1) == 0


def check(arrays: Sequence[View], outputs: Sequence[View], shape: tuple[int, ...]) -> None:
    """Refuses arrays on which the threads would race or fault."""
    if any(math.gcd(array.address, *stretched(array, shape)) % array.dtype.alignment for array in arrays):
        raise ValueError("an array is not aligned for its dtype, so the device cannot read it: copy it first")
    for written in outputs:
        if any(length > 1 and not step for length, step in zip(shape, written.strides, strict=True)):
            raise ValueError("out is a broadcast view, so the threads would race")
        if any(_may_race(written, other, shape) for other in arrays if other is not written):
            raise ValueError("out overlaps another array, and not element for element, so the threads would race")
