"""Keeps a NumPy array and an object that views it one piece of memory on the device, as they are on the host.

Numba gives a host array a device copy of its own, and an image has another if some pointer leads to the array. A write
through the one would then not show through the other. So such an array is passed as a view of the image's copy, and is
read back from there after the launch.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch.resident import Copy
from cppyy_cuda.marshal.host_program import Storage


class HostArray(NamedTuple):
    """A NumPy array among a launch's arguments. It `is_read_back` unless it is wrapped in `cuda.In`."""

    array: np.ndarray
    is_read_back: bool


class ViewedArray(NamedTuple):
    """A contiguous host array among a launch's arguments, and the device address at which an image has it."""

    array: np.ndarray
    is_read_back: bool
    address: int

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {**self.array.__array_interface__, "data": (self.address, False), "version": 2}


def viewed(arrays: Sequence[HostArray], copies: Sequence[Copy], variables: Mapping[Storage, int]) -> list[ViewedArray]:
    """Gives those of the arrays that are in one of these copies, or in one of the module's `variables`.

    Raises `Refusal` for one of which a copy has only a part.
    """
    found = []
    for array, is_read_back in arrays:
        if not (array.flags.writeable and array.flags.forc and array.nbytes):
            continue
        start = array.__array_interface__["data"][0]
        if address := _device_address(start, start + array.nbytes, copies, variables):
            found.append(ViewedArray(array, is_read_back, address))
    return found


def _device_address(start: int, end: int, copies: Sequence[Copy], variables: Mapping[Storage, int]) -> int:
    for storage, address in variables.items():
        if storage.start <= start and end <= storage.end:
            return address + start - storage.start
    for copy in copies:
        if block := copy.image.block_overlapping(start, end):
            if start < block.start or block.end < end:
                raise Refusal(
                    f"A part of an array argument is also a part of {copy.image.roots[0].label}, or of what that "
                    "points to, and the device would have the two apart. Pass a copy of the array."
                )
            return (copy.linked_at if block.is_linked else copy.plain_at) + start + block.shift
    return 0
