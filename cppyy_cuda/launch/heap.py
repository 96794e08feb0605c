"""The device memory from which C++ allocates: one pool in a context, which all kernels, streams and graphs share.

The pool is made when the first kernel that allocates is launched. Threads claim and release its pages themselves (see
page_pool.h), so a launch has nothing to reset or to wait for. A module knows only the address of the context's `Heap`
record, and that has the pool's, so one word changes the pool for every kernel and graph.
"""

import struct
import threading

from cppyy_cuda import settings
from cppyy_cuda.launch import driver
from cppyy_cuda.launch.context import Context, Memory
from cppyy_cuda.marshal.pointer_fields import rounded_up

SHARE_OF_MEMORY = 1 / 16  # This is of what is free, as other processes may share the device.
_PAGE, _ENTRY_BYTES, _SERIAL_COUNTERS = 512, 32, 1024  # page_pool.h and heap.h have these too.
_POOL, _ADDRESS = struct.Struct("5Q"), struct.Struct("Q")


class _Pool:
    """A `Pool` of page_pool.h, with its bitmap, its pages and their table. `older` is the pool that it replaces."""

    def __init__(self, owner: Context, size: int, older: "_Pool | None") -> None:
        self._context, self.older = owner, older
        pages = rounded_up(size, _PAGE) // _PAGE
        self._bitmap_size = rounded_up(pages, 64) // 8
        try:
            self._pages = Memory(owner, _PAGE + pages * (_PAGE + _ENTRY_BYTES))
            self._record = Memory(owner, _POOL.size + self._bitmap_size)
        except RuntimeError as error:
            raise RuntimeError(
                f"The device cannot give {size} bytes for the heap. Ask for less with cppyy_cuda.configure(heap=bytes)."
            ) from error
        self.address = self._record.address
        first = rounded_up(self._pages.address, _PAGE)
        bitmap, table = self.address + _POOL.size, first + pages * _PAGE
        record = _POOL.pack(older.address if older else 0, bitmap, table, first, pages)
        owner.write(self.address, record + bytes(self._bitmap_size))

    def bytes_in_use(self) -> int:
        """Gives the size of the pages that are claimed. With no kernel running, they are those of published memory."""
        bitmap = self._context.read(self.address + _POOL.size, self._bitmap_size)
        return int.from_bytes(bitmap.tobytes()).bit_count() * _PAGE

    def drop_empty_older_pools(self) -> None:
        """Frees each pool before this one in which no memory is left. No kernel may still be claiming from them."""
        if older := self.older:
            older.drop_empty_older_pools()
            if not older.bytes_in_use():
                self.older = older.older
                self._context.write(self.address, _ADDRESS.pack(self.older.address if self.older else 0))
                driver.wait_for_all_launches()


class Heap:
    """The `Heap` of heap.h in one context, which is at `address`."""

    def __init__(self, owner: Context) -> None:
        self._context, self._lock = owner, threading.Lock()
        self._record = Memory(owner, size := _ADDRESS.size * (1 + _SERIAL_COUNTERS))
        self.address = self._record.address
        owner.write(self.address, bytes(size))
        self.pool: _Pool | None = None
        self._setting: int | None = None

    def prepare(self, *, is_captured: bool) -> None:
        """Makes the pool, or a new one if `configure(heap=...)` has changed. It must come before each launch.

        Raises `RuntimeError` if the device has too little memory. A capture may not wait, so it leaves the old pool
        until the next change.
        """
        with self._lock:
            if (setting := settings.current.heap) == self._setting:
                return
            with driver.outside_any_graph():
                size = setting or int(driver.free_bytes() * SHARE_OF_MEMORY)
            self.pool, self._setting = _Pool(self._context, size, self.pool), setting
            if may_drop := self.pool.older and not is_captured:
                driver.wait_for_all_launches()  # compute-sanitizer lets a kernel use no memory made after its launch.
            self._context.write(self.address, _ADDRESS.pack(self.pool.address))
            if may_drop:
                driver.wait_for_all_launches()
                self.pool.drop_empty_older_pools()

    def attach(self, variable: int) -> None:
        """Makes a module allocate from this heap, by setting its variable at this address."""
        self._context.write(variable, _ADDRESS.pack(self.address))


# This is a registry, and no cache: published memory must last as long as its context.
_heaps: dict[Context, Heap] = {}
_heaps_lock = threading.Lock()


def of(owner: Context) -> Heap:
    """Gives the heap of a context."""
    with _heaps_lock:
        if owner not in _heaps:
            _heaps[owner] = Heap(owner)
        return _heaps[owner]


def attached(owner: Context, variable: int) -> Heap:
    """Gives the heap of a context, after telling it to the module whose variable is at this address."""
    heap = of(owner)
    owner.write(variable, _ADDRESS.pack(heap.address))
    return heap
