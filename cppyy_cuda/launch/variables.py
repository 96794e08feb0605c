"""Keeps the variables of a loaded module equal to the host's.

Before a launch, each mirror is compared with the bytes that were last sent, and is sent again if it differs. One with
pointers takes its bytes from a relocated image. After a launch that may write `__device__` variables, these are read
back, both into the host's variable and for other modules, each of which has its own copy.
"""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch import context, driver
from cppyy_cuda.launch.resident import Copy
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.image import host_bytes
from cppyy_cuda.marshal.mirrors import Mirror, cell_of

_BEING_BUILT, _BUILT, _FROM_HOST = (struct.pack("q", state) for state in (1, 2, 3))  # statics.h has these states.
_STATE_FROM_END = 16
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
# This is no cache. It has the value of each `__device__` variable that a kernel has written, which may be nowhere else.
_last_written: dict[str, bytes] = {}


@dataclass
class _Variable:
    address: int
    size: int
    sent: bytes | None = None  # This is what the device has, as far as we know.


def cannot_be_captured(reason: str) -> Refusal:
    """Gives the error for a launch that a CUDA graph cannot replay. The reason follows the word "as"."""
    return Refusal(f"this launch cannot be captured in a CUDA graph, as {reason}")


class MirroredVariables:
    """The variables of one loaded module. The lock of that module guards it.

    The `plain` mirrors are sent as bytes, and the `linked` ones as roots of an image. `written` has the `__device__`
    variables that the kernel may write. `watched` has the others that it perhaps writes, and must not. `addresses` maps
    the host's storage of a variable to the device's, for pointers that lead to it.
    """

    def __init__(self, program: Program, locate: Callable[[str], tuple[int, int]]) -> None:
        self.context, known, effects = context.current(), program.variables, program.effects
        self.known, self.mirrors = known, list(known.mirrors.values())
        elsewhere = {*known.per_thread, *(mirror.symbol for mirror in self.mirrors if mirror.is_indirect)}
        self.watched = sorted(known.unwritable.keys() & effects.roots(Effect.PERHAPS_WRITTEN) - elsewhere)
        symbols = {*known.mirrors, *known.device_only, *known.statics, *self.watched}
        self._cells_of_plans = {planned.cell for planned in program.planned if planned.parameter is None}
        indirect = {mirror.symbol for mirror in self.mirrors if mirror.is_indirect}
        symbols = symbols - indirect | set(map(cell_of, indirect)) | self._cells_of_plans
        self.on_device = {symbol: _Variable(*locate(symbol)) for symbol in symbols}
        self.addresses = {
            m.storage: self.on_device[m.symbol].address for m in self.mirrors if m.is_whole and not m.is_indirect
        }
        # A pointer from the host can lead only to what the host has.
        compared = effects.roots(Effect.COMPARED)
        self.linked = [
            mirror
            for mirror in self.mirrors
            if pointer_maps.has_pointers(mirror.type_name)
            or mirror.is_indirect
            or (mirror.symbol in compared and not mirror.is_whole)
        ]
        self.plain = [mirror for mirror in self.mirrors if mirror not in self.linked]
        writable = {*known.device_only, *(mirror.symbol for mirror in self.mirrors if mirror.is_on_device)}
        writes = Effect.WRITTEN, Effect.PERHAPS_WRITTEN
        self.written = sorted(writable if effects.field_keys(*writes) else writable & effects.roots(*writes))
        self._order_dependent = [m for m in self.mirrors if m.initialiser_reads and m.symbol not in known.per_thread]
        self._gathered: dict[str, bytes] = {}
        self._thread_locals = [mirror for mirror in self.mirrors if mirror.on_host.thread]
        self.is_in_a_graph = False

    def _demand_own_thread(self, *, is_captured: bool) -> None:
        """Raises `Refusal` if a `thread_local` would be read from another host thread, or from one that may end."""
        for mirror in self._thread_locals:
            if mirror.on_host.thread != threading.get_native_id():
                raise Refusal(
                    f"The kernel uses {mirror.name}, which is thread_local, and was compiled in another thread of the "
                    "host, whose value it would get. Define the kernel again in each thread that launches it."
                )
            if is_captured and threading.current_thread() is not threading.main_thread():
                raise cannot_be_captured(f"each replay would read this thread's {mirror.name}. Use the main thread.")

    def statics_to_hand_back(self, *, is_captured: bool) -> list[Mirror]:
        """Gives the statics that this launch may be the first to initialise, from variables that can change.

        The host and other kernels must then have that same value, so `hand_back` gives it to the host. Raises `Refusal`
        where it could not.
        """
        pending = [mirror for mirror in self._order_dependent if not mirror.on_host.is_initialised]
        for mirror in pending:
            if is_captured or mirror not in self.plain:
                raise Refusal(
                    f"The kernel may be the first to initialise the static {mirror.name}, from "
                    f"{mirror.initialiser_reads}, which can change, and this launch cannot give the host that value. "
                    "Call its function once on the host first."
                )
        return pending

    def hand_back(self, statics: Sequence[Mirror]) -> None:
        """Initialises the host's copy of each of these statics that a finished launch has built."""
        for mirror in (mirror for mirror in statics if not mirror.on_host.is_initialised):
            if self.context.read(self._state_at(mirror.symbol), 8).tobytes() == _BUILT:
                value = self.context.read(self.on_device[mirror.symbol].address, mirror.size).tobytes()
                ctypes.memmove(mirror.on_host.address, value, mirror.size)
                ctypes.memset(mirror.on_host.guard, 1, 1)

    def demand_data_guards(self) -> None:
        """Raises `Refusal` if a static that was compiled with its initial value may have changed on the host."""
        for data_guard in self.known.data_guards:
            if not data_guard.holds():
                raise Refusal(
                    f"The kernel has the initial value of the static {data_guard.name} of {data_guard.file.name}, "
                    "and the host "
                    "has since changed a static of that library, which has no symbol table to tell which. Build the "
                    "library with cppyy_cuda.load_sources, or without stripping it, and define the kernel again."
                )

    def update_plain(self, stream: int, *, is_captured: bool) -> None:
        """Sends each variable without pointers that has changed, after waiting for the launches that use the old value.

        Once a graph has the kernel, every mirror is sent in the stream's order instead. Raises `Refusal` if a capture
        would have to wait.
        """
        self._demand_own_thread(is_captured=is_captured)
        for symbol in self.known.device_only:
            if len(value := _last_written.get(symbol, b"")) == self.on_device[symbol].size:
                self._update(symbol, value, is_captured=is_captured)
        self.is_in_a_graph |= is_captured
        for mirror in (mirror for mirror in self.plain if mirror.on_host.is_initialised):
            variable = self.on_device[mirror.symbol]
            if self.is_in_a_graph:
                self._send_in_order(mirror, stream)
            elif variable.sent is None or _memcmp(mirror.on_host.address, variable.sent, mirror.size):
                self._update(mirror.symbol, ctypes.string_at(mirror.on_host.address, mirror.size), is_captured=False)

    def _send_in_order(self, mirror: Mirror, stream: int) -> None:
        """Always sends. A graph reads the host's variable at each replay, so what the device has now is not known."""
        variable = self.on_device[mirror.symbol]
        if variable.sent is None:
            self._update(mirror.symbol, ctypes.string_at(mirror.on_host.address, mirror.size), is_captured=False)
        context.send(variable.address, host_bytes(mirror.on_host.address, mirror.size), stream)

    def update_linked(self, mirrors: Sequence[Mirror], copy: Copy, *, is_captured: bool) -> None:
        """Sends each of these variables that has changed. They are the first roots of the copy, in the same order."""
        for number, mirror in enumerate(mirrors):
            part = slice(offset := copy.image.offset_of(number), offset + mirror.size)
            self._gathered[mirror.symbol] = copy.gathered[part].tobytes()
            if not mirror.is_indirect:
                self._update(mirror.symbol, copy.linked[part].tobytes(), is_captured=is_captured)
            elif (cell := cell_of(mirror.symbol)) not in self._cells_of_plans:
                self.set_cell(cell, copy.linked_at + offset, is_captured=is_captured)

    def set_cell(self, cell: str, address: int, *, is_captured: bool) -> None:
        """Points a cell to a captured instance or to a plan, after waiting for the launches that use another."""
        self._update(cell, struct.pack("q", address), is_captured=is_captured)

    def forget_what_was_sent(self) -> None:
        """Has each mirror sent again, after a kernel may have written one without the analysis counting that."""
        for mirror in (mirror for mirror in self.mirrors if not mirror.is_indirect):
            self.on_device[mirror.symbol].sent = None

    def _update(self, symbol: str, value: bytes, *, is_captured: bool) -> None:
        variable = self.on_device[symbol]
        if value == variable.sent:
            return
        if is_captured and variable.sent is not None:
            raise cannot_be_captured("a variable has changed since the kernel's last launch. Launch it once before.")
        if variable.sent is not None or symbol in self.known.statics and not is_captured:
            driver.wait_for_all_launches()  # Earlier launches, on any stream, must finish with the old value.
        self.context.write(variable.address, value)
        if symbol in self.known.statics and variable.sent is None:
            self.context.write(self._state_at(symbol), _FROM_HOST)
        variable.sent = value

    def _state_at(self, symbol: str) -> int:
        return self.on_device[symbol].address + self.on_device[symbol].size - _STATE_FROM_END

    def watched_ranges(self) -> dict[tuple[int, int], str]:
        """Gives the name of each watched variable, by its address and size. A static may change until it is built."""
        ranges = {}
        for symbol in self.watched:
            if symbol not in self.known.statics or self.context.read(self._state_at(symbol), 8).any():
                ranges[self.on_device[symbol].address, self.on_device[symbol].size] = self.known.unwritable[symbol]
        return ranges

    def forget_unfinished_statics(self) -> None:
        """Resets each static whose initialiser has stopped, so that the next launch tries it again, as C++ does."""
        for symbol in self.known.statics:
            if self.context.read(self._state_at(symbol), 8).tobytes() == _BEING_BUILT:
                self.context.write(self._state_at(symbol), bytes(8))

    def fetch_written(self) -> None:
        """Lets the host and other kernels see what a launch has left in `__device__` variables."""
        for symbol in self.written:
            variable = self.on_device[symbol]
            value = self.context.read(variable.address, variable.size).tobytes()
            if value == variable.sent:
                continue
            if mirror := self.known.mirrors.get(symbol):
                ctypes.memmove(mirror.on_host.address, self._for_the_host(mirror, value), mirror.size)
            variable.sent = _last_written[symbol] = value

    def _for_the_host(self, mirror: Mirror, value: bytes) -> bytes:
        """Translates a variable's value from the device for the host.

        A pointer keeps the host's value unless the kernel has set it. One that it has set to a mirror goes to the
        host's variable, and any other stays a device address.
        """
        result, sent = bytearray(value), self.on_device[mirror.symbol].sent or b""
        for pointer_word in pointer_maps.pointer_words(mirror.type_name):
            for offset in range(pointer_word.offset, mirror.size - 7, pointer_word.stride or mirror.size):
                word = slice(offset, offset + 8)
                if value[word] == sent[word]:
                    result[word] = self._gathered[mirror.symbol][word]
                    continue
                pointer = int.from_bytes(value[word], "little")
                for storage, address in self.addresses.items():
                    if 0 <= pointer - address < storage.end - storage.start:
                        result[word] = (pointer - address + storage.start).to_bytes(8, "little")
        return bytes(result)

    def holds_device_pointers(self) -> set[str]:
        """Gives the variables whose pointers a kernel may have set. The driver does not know what its `new` gave."""
        return {mirror.symbol for mirror in self.linked if mirror.symbol in _last_written}
