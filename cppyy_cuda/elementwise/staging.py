"""Gives a loop arrays that it can use as they are, by copying each that it cannot, and copies the results back.

A loop needs each array in its own place, of the dtype that it was compiled for, aligned, and with a contiguous core.
No element may read what another writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import HOST, DType, Shape, View
from cppyy_cuda.elementwise import places
from cppyy_cuda.elementwise.places import HostPlace


class Access(NamedTuple):
    """How a loop uses one of the caller's arrays, which it sees as `dtype`. `what` names the array in messages."""

    array: View
    dtype: DType
    core_rank: int
    what: str
    is_read: bool = True
    is_written: bool = False
    is_cleared: bool = False  # It starts as zeros.
    must_stay: bool = False  # The function might write it, and must not.

    def stretched(self, shape: Shape) -> View:
        """Gives the array with all but its core broadcast to a shape."""
        return self.array.stretched((*shape, *self.array.shape[len(self.array.shape) - self.core_rank :]))

    def may_share_with(self, written: "Access", shape: Shape) -> bool:
        """Says whether each element of it is a number that is read just before it is overwritten, as in `out=x`."""
        own, other = self.stretched(shape), written.stretched(shape)
        is_plain = not self.core_rank and not written.core_rank and views.is_number(own.dtype) and not self.is_written
        return (
            is_plain
            and own.address == other.address
            and own.dtype.itemsize == other.dtype.itemsize
            and own.is_like(other)
        )


@dataclass
class Staging:
    """The temporary arrays of one call, whose elements have this `shape`."""

    place: HostPlace
    shape: Shape
    mask: View | None = None  # This is as the loop gets it.
    has_copies: bool = False
    is_in_place: bool = False  # The loop writes something that it reads.
    _results: list[tuple[View, View, bool, bool]] = field(default_factory=list)
    _watched: list[tuple[View, np.ndarray, str]] = field(default_factory=list)

    def prepare(self, accesses: Sequence[Access]) -> list[View]:
        """Gives the array that the loop is to get for each access, broadcast. Raises `ValueError` where threads would
        race.
        """
        written = [each for each in accesses if each.is_written]
        for each in written:
            if each.stretched(self.shape).repeats:
                raise ValueError(
                    f"{each.what} is written, and it is a broadcast view, so several elements would write one place"
                )
            if other := next(
                (other for other in written if other is not each and views.may_overlap(other.array, each.array)), None
            ):
                raise ValueError(f"{each.what} overlaps {other.what}, and both are written")
            self.is_in_place |= each.is_read or each.is_cleared
        return [self._usable(each, written).stretched(self.shape) for each in accesses]

    def copy_of(self, access: Access) -> View:
        """Gives a copy of an array that is only read, broadcast."""
        return self._replaced(access, access.dtype).stretched(self.shape)

    def _usable(self, access: Access, written: Sequence[Access]) -> Access:
        array, overlapping = (
            access.array,
            [each for each in written if each is not access and views.may_overlap(each.array, access.array)],
        )
        is_apart = not access.must_stay and all(access.may_share_with(each, self.shape) for each in overlapping)
        if array.device == HOST != self.place.device:
            access, is_apart = (
                self._replaced(access, access.dtype if not access.is_written else views.native(array.dtype)),
                True,
            )
        elif overlapping and is_apart:
            self.is_in_place = True
        array = access.array
        is_fit = (
            array.dtype == access.dtype
            and array.is_aligned(views.alignment_of(array.dtype))
            and array.ends_contiguously(access.core_rank)
        )
        if not (is_apart and is_fit):
            access = self._replaced(access, access.dtype)
        if access.is_cleared:
            self.place.clear(access.array)
        if access.must_stay:
            self._watched.append((access.array, self.place.read(access.array).copy(), access.what))
        return access

    def _replaced(self, access: Access, dtype: DType) -> Access:
        """Gives the access to a temporary copy of the array."""
        self.has_copies, original = True, access.array.without_repeats(access.core_rank)
        copy = self.place.empty(original.shape, places.dense_strides(original, dtype, access.core_rank), dtype)
        is_moved = original.device != copy.device  # A transfer has no mask, so it takes the old values there and back.
        is_filled = access.is_read or bool(is_moved and self.mask and not access.is_cleared)
        if is_filled:
            self.place.copy(original, copy)
        if access.is_written:
            self._results.append((copy, original, is_filled, not is_moved and not access.is_cleared))
        return access._replace(array=copy)

    def finish(self, *, has_failed: bool) -> None:
        """Copies back what was written. After a failure, that is only what had the caller's values to start with."""
        for copy, original, is_filled, is_masked in reversed(self._results):
            if is_filled or not has_failed:
                self.place.copy(copy, original, self.mask if is_masked else None)
        for copy, before, what in () if has_failed else self._watched:
            if self.place.read(copy).tobytes() != before.tobytes():
                raise ValueError(
                    f"{what} was changed, and it is read-only, broadcast or no array, so the change would be lost. "
                    "Pass a writable array with an element for each call."
                )
