"""Tells the checked build of a kernel where the host's memory is, so that its threads stop before they go there.

The table is that of address_checks.h. Each launch reads the process's mappings, and sends it if they have changed.
A CUDA graph replays with the last that was sent. `NeedsAddressChecks` is how the ordinary build hands a launch to the
checked one.
"""

import struct

import numpy as np

from cppyy_cuda.launch import driver
from cppyy_cuda.launch.context import Context, Memory
from cppyy_cuda.link.passes.address_checks import FILTER_BITS, GRANULE_BITS
from cppyy_cuda.marshal import walker

_HEAD = struct.Struct("255sx511sxq")  # This has the kernel's name, the message and the number of bounds.


class NeedsAddressChecks(Exception):
    """Ends a launch before its kernel has started. The caller is to launch the checked build instead."""


def _filter(ranges: np.ndarray) -> np.ndarray:
    """Gives a byte for each granule, modulo the filter's size, which is set if a range has some of it."""
    marks = np.zeros(1 << FILTER_BITS, np.uint8)
    for start, end in ranges.tolist():
        first, last = start >> GRANULE_BITS, (end - 1) >> GRANULE_BITS
        marks[np.arange(first, min(last + 1, first + len(marks))) % len(marks)] = 1
    return marks


class HostRanges:
    """The table of one loaded module, whose variable at `address` points to it. The lock of that module guards it."""

    def __init__(self, owner: Context, address: int, kernel_name: str) -> None:
        self._context, self._address, self._kernel_name = owner, address, kernel_name
        self._sent = b""
        self._in_use: list[Memory] = []
        self.update("", is_captured=False)  # The kernel of the address table has checks too.

    def update(self, message: str, *, is_captured: bool) -> None:
        """Sends the table if it has changed. A thread that stops will give this message."""
        ranges = walker.host_ranges()
        record = _HEAD.pack(self._kernel_name.encode(), message.encode(), ranges.size) + ranges.tobytes()
        if record == self._sent:
            return
        table = _filter(ranges).tobytes() + record
        if self._in_use and not is_captured:
            driver.wait_for_all_launches()  # A graph may be reading the old one.
        memory = Memory(self._context, len(table))
        self._context.write(memory.address, table)
        self._context.write(self._address, struct.pack("q", memory.address))
        self._sent, self._in_use = record, [*(self._in_use if is_captured else ()), memory]
