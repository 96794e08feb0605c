"""Shows the progress of a long compile, on a terminal or in a notebook.

`telling` brackets an activity, and `step` names the file that is being worked on. Nothing is printed until the activity
has taken `PATIENCE` seconds. From then on, one line of standard error is rewritten at each step.
"""

import contextlib
import shutil
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

PATIENCE = 3.0  # This is in seconds.


@dataclass(eq=False)
class _Line:
    """One line of standard error, which each step writes over. `lock` guards it."""

    activity: str = ""
    step: str = ""
    is_due: bool = False
    width: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def show(self) -> None:
        if self.is_due:
            text = f"cppyy_cuda: {self.activity} ... {self.step}".rstrip()[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text.ljust(self.width)}", end="", file=sys.stderr, flush=True)
            self.width = len(text)


_lines: list[_Line] = []


def _is_watched() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


def step(text: str) -> None:
    """Show the name of the file that work has just begun on. Any thread may call this."""
    for line in _lines[-1:]:
        with line.lock:
            line.step = text
            line.show()


@contextlib.contextmanager
def telling(activity: str) -> Iterator[None]:
    """Show `activity`, such as "building 12 files for the host", if the `with` block turns out to take long."""
    line = _Line(activity)

    def begin() -> None:
        with line.lock:
            line.is_due = line in _lines
            line.show()

    timer = threading.Timer(PATIENCE, begin)
    _lines.append(line)
    if _is_watched():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        with line.lock:
            _lines.remove(line)
            if line.is_due:
                line.step = ""
                line.show()
                print(file=sys.stderr, flush=True)
