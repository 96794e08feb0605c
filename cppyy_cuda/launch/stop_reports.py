"""Decides at each launch whether a stop raises `RuntimeError` or traps, and reads what a stop has reported.

A stop is what `throw`, `assert`, `exit` and `abort` become on the device. A kernel that can stop has one record in
its module (`cppyy_cuda_Failure` in fail.h), and only a thread that stops looks at it. If the record is armed, the
thread writes its message there and ends, and the context lives on. Otherwise it traps, as CUDA's assertions do.

All launches of a kernel share the record, so it must be armed only while every launch that can see it is waited for:

- A launch that waits holds the kernel's lock from arming to disarming, and every other launch starts under that lock.
- If a launch that nobody waited for may still be running, the device is drained before the record is armed.
- A CUDA graph can be replayed at any time, and takes no lock. So a capture records a node that sets a second word,
  which overrides the first. A launch clears that word before it drains the device, so each replay has either ended
  or sets the word anew. A stop in a launch that overlaps another thread's replay therefore traps, and none is lost.
"""

import struct
import sys

from cppyy_cuda.launch import context, driver
from cppyy_cuda.launch.context import Context

_RECORD = struct.Struct("8xi500s512s")  # The two words come first, and then the line, the file and the message.
_IS_ARMED_AT, _IS_REPLAYED_AT, _LINE_AT = 0, 4, 8
_ZERO, _ONE = struct.pack("i", 0), struct.pack("i", 1)


class Stopped(RuntimeError):
    """A thread has stopped, and its launch has reported that."""


def is_waiting_wanted() -> bool:
    """Says whether a launch that can stop should wait, whatever its arguments are.

    It should in an interactive session, where a trap would cost the user all device data.
    Python's prompt and IPython both set `sys.ps1`.
    """
    return hasattr(sys, "ps1") or bool(sys.flags.interactive)


class StopRecord:
    """The record at `address` in a loaded module. The lock of that module guards it."""

    def __init__(self, owner: Context, address: int) -> None:
        self._context, self._address = owner, address
        self._may_be_running = False  # A launch that nobody waited for has started since the last drain.
        self._last_capture: tuple[int, int] | None = None  # This is its identity and stream.
        self._stream = 0  # This is that of the launch which armed the record.
        self.is_armed = False

    def note_asynchronous_launch(self, stream: int, *, is_captured: bool) -> None:
        """Must come before each launch that is not waited for."""
        self._may_be_running = True
        if is_captured and (capture := (driver.capture_identity(stream), stream)) != self._last_capture:
            driver.set_word(self._address + _IS_REPLAYED_AT, 1, stream)
            self._last_capture = capture

    def arm(self, stream: int) -> None:
        """Lets the next launch in `stream` report a stop. `collect` must follow that launch."""
        if self._last_capture:
            self._context.write(self._address + _IS_REPLAYED_AT, _ZERO)
        if self._may_be_running or self._last_capture:
            driver.wait_for_all_launches()
            self._may_be_running = False
        self.is_armed, self._stream = True, stream
        context.send(self._address + _IS_ARMED_AT, _ONE, stream)

    def collect(self) -> str | None:
        """Waits for the launch, disarms the record, and gives the first stop as `file:line: message`, if any."""
        context.send(self._address + _IS_ARMED_AT, _ZERO, self._stream)
        driver.wait_for_stream(self._stream)
        line, file, message = _RECORD.unpack(self._context.read(self._address, _RECORD.size).tobytes())
        if line:
            self._context.write(self._address + _LINE_AT, bytes(_RECORD.size - _LINE_AT))
        self.is_armed = False
        text = b"%s%s: %s" % (file.rstrip(b"\0 "), b":%d" % line if line > 0 else b"", message.rstrip(b"\0"))
        return text.decode(errors="replace") if line else None
