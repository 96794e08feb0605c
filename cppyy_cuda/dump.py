"""Shows what a compile does: a log of each stage's decisions and time, and files with each stage's input and output.

Any folder may write to `log`, the logger `cppyy_cuda`, and may call `write`. Files are written only while
`CPPYY_CUDA_DUMP` names a folder, and only inside `kernel`, which gives each compile a subfolder. Otherwise `write`
returns at once, so only a caller that has to compute its text needs to ask `is_on` first.
"""

import contextlib
import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from cppyy_cuda.errors import CompileError

VARIABLE = "CPPYY_CUDA_DUMP"
log = logging.getLogger("cppyy_cuda")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass
class _Subfolder:
    path: Path
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))  # Any thread may take the next.


_current: ContextVar[_Subfolder | None] = ContextVar("cppyy_cuda_dump", default=None)


def is_on() -> bool:
    """Says whether the user has asked for files. A cache that would skip a stage must then be passed over."""
    return bool(os.environ.get(VARIABLE))


@contextlib.contextmanager
def kernel(name: str) -> Iterator[None]:
    """Sends the files of one kernel's compile to a new subfolder, and logs its outcome and time.

    If the compile is refused, the message and the compiler's log become the last file.
    """
    token, start = _current.set(_new_subfolder(name) if is_on() else None), time.perf_counter()
    try:
        yield
    except CompileError as error:
        log.info("%s: refused after %.3f s: %s", name, time.perf_counter() - start, str(error).partition("\n")[0])
        write("refusal.txt", f"{error}\n\n{error.log}")
        raise
    else:
        log.info("%s: compiled in %.3f s", name, time.perf_counter() - start)
    finally:
        _current.reset(token)


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    """Logs the time that a stage takes, whether or not it succeeds."""
    start = time.perf_counter()
    try:
        yield
    finally:
        log.debug("%s: %.3f s", name, time.perf_counter() - start)


def write(name: str, text: str, encoding: str = "utf-8") -> None:
    """Writes the next numbered file of the kernel being compiled, such as `004-main-attempt-1.cu`.

    Preprocessed C++ and PTX are bytes decoded as Latin-1, so they need that `encoding` to get their bytes back.
    Raises `CompileError` if the file cannot be written.
    """
    if subfolder := _current.get():
        with _reporting_failure():
            path = subfolder.path / f"{next(subfolder.numbers):03}-{_file_name(name)}"
            path.write_text(text, encoding, errors="backslashreplace")


def for_other_threads(function: Callable[[_Item], _Result]) -> Callable[[_Item], _Result]:
    """Wraps a function so that, in whichever thread it runs, it writes to the subfolder of this thread's kernel."""
    context = copy_context()
    return lambda item: context.copy().run(function, item)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name, flags=re.ASCII)[-120:]


def _new_subfolder(name: str) -> _Subfolder:
    """Nothing that is there is overwritten, even if several processes share the folder."""
    root = Path(os.environ[VARIABLE]).absolute()
    with _reporting_failure():
        root.mkdir(parents=True, exist_ok=True)
        number = len(os.listdir(root))
        while True:
            number += 1
            path = root / f"{number:03}-{_file_name(name)}"
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                return _Subfolder(path)


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CompileError(f"The folder that {VARIABLE} names cannot be written: {error}") from None
