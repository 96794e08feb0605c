"""Temporary files that outlast a cleaning of TMPDIR, and do not outlast their process.

Each `Folder` lies in TMPDIR and has a lock file, on which its process holds a shared `flock`. Linux drops that lock
however the process ends, and a fork inherits it. So a folder whose lock can be taken exclusively is one that no living
process uses, and `remove_abandoned` deletes it.

The files that a compiler reads are also kept in memory, and `with_files_intact` writes again any that disappear. A
missing replacement header would otherwise be no error: the preprocessor would take the system's of that name.
"""

import contextlib
import ctypes
import fcntl
import multiprocessing.util
import os
import re
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from cppyy_cuda.errors import CompileError

_NAME = re.compile(r"cppyy_cuda-[0-9a-f]{32}")  # No folder of the user's has such a name by chance.
_LOCK = "lock"
_MFD_CLOEXEC = 1
_MOST_ATTEMPTS = 3
T = TypeVar("T")

_restorations = 0
_scratch_folders: dict[int, "Folder"] = {}  # By process. A fork still restores its parent's, whose paths Cling has.
_open_folders: dict[str, "weakref.ref[Folder]"] = {}
# Any thread restores all open folders, so none may be closed meanwhile. The garbage collector closes them too.
_restoring = threading.RLock()


def advice(problem: str) -> str:
    """Return the message for a TMPDIR that cannot be used, given what is wrong with it."""
    return f"cppyy_cuda keeps temporary files in {tempfile.gettempdir()}: {problem}. Set TMPDIR to another folder."


@contextlib.contextmanager
def _naming_tmpdir() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CompileError(advice(error.strerror or str(error))) from None


class Folder:
    """A private temporary folder, which is removed with this object, after its `with` block, or at exit.

    Making one and writing to it raise `CompileError`, naming TMPDIR, if the disk is full or cannot be written.
    """

    def __init__(self) -> None:
        remove_abandoned()
        self._files: dict[str, dict[str, bytes]] = {}  # The contents, by directory and then by name.
        self._locks: list[BinaryIO] = []  # A lock file that is deleted gets a successor.
        with _naming_tmpdir():
            self.path = os.path.join(tempfile.gettempdir(), f"cppyy_cuda-{uuid.uuid4().hex}")
            # Unlike `atexit`, this runs in a child of multiprocessing too, and only in the process that made it.
            self._close = multiprocessing.util.Finalize(self, _release, (self.path, self._locks), exitpriority=-100)
            self._lock()
        _open_folders[self.path] = weakref.ref(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def write(self, name: str, content: bytes) -> str:
        """Write a file at this relative path, to be restored if it disappears. Return its full path."""
        path = Path(self.path, name)
        with _naming_tmpdir():
            self._lock()
            _write_whole(path, content)
        self._files.setdefault(str(path.parent), {})[path.name] = content
        return str(path)

    def free_bytes(self) -> int:
        """Return how much more the folder's disk can take."""
        with _naming_tmpdir():
            self._lock()
            return shutil.disk_usage(self.path).free

    def _lock(self) -> None:
        """Make the folder and lock it, unless that is so already. Another process may be removing it meanwhile."""
        path = Path(self.path, _LOCK)
        while not (self._locks and os.fstat(self._locks[-1].fileno()).st_nlink):
            os.makedirs(self.path, 0o700, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                if os.lstat(self.path).st_uid != os.getuid():
                    raise PermissionError(f"{self.path} now belongs to another user")
                self._locks.append(lock := path.open("a+b"))
                fcntl.flock(lock, fcntl.LOCK_SH)

    def missing_files(self) -> list[tuple[Path, bytes]]:
        """Return the path and content of each written file that has disappeared. The folder itself is made again."""
        self._lock()
        return [
            (Path(directory, name), files[name])
            for directory, files in list(self._files.items())
            for name in set(files).difference(os.listdir(directory) if os.path.isdir(directory) else ())
        ]


def _write_whole(path: Path, content: bytes) -> None:
    """Write under another name first, so that neither a full disk nor another thread leaves half a file to read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex)
    partial.write_bytes(content)
    partial.replace(path)


def _release(path: str, locks: list[BinaryIO]) -> None:
    with _restoring:
        _open_folders.pop(path, None)
    for lock in locks:
        lock.close()
    remove_abandoned(os.path.dirname(path))


def with_files_intact(run: Callable[[], T]) -> T:
    """Return the result of `run`, a compiler's run during which no file of an open `Folder` was missing.

    Missing files are written again first. If any disappears meanwhile, the result is dropped and the run repeated.
    """
    return begin_with_files_intact(lambda: run)()


def begin_with_files_intact(begin: Callable[[], Callable[[], T]]) -> Callable[[], T]:
    """Do as `with_files_intact` for a run in two steps: `begin` starts it, and returns what waits for its result."""
    first = _restore_all(), begin()

    def finish() -> T:
        for attempt in range(_MOST_ATTEMPTS):
            before, wait = (_restore_all(), begin()) if attempt else first
            result = wait()
            if _restore_all() == before:
                return result
        raise CompileError(advice("something keeps deleting them"))

    return finish


def _restore_all() -> int:
    """Restore every open folder. Return how often any thread has had to."""
    global _restorations
    with _restoring, _naming_tmpdir():
        for folder in filter(None, [reference() for reference in list(_open_folders.values())]):
            for path, content in folder.missing_files():
                _restorations += 1
                _write_whole(path, content)
    return _restorations


def remove_abandoned(tmpdir: str = "") -> None:
    """Remove this user's folders that no living process holds. Whatever cannot be removed is left for next time."""
    with contextlib.suppress(OSError):
        tmpdir = tmpdir or tempfile.gettempdir()
        for path in (os.path.join(tmpdir, name) for name in os.listdir(tmpdir) if _NAME.fullmatch(name)):
            with contextlib.suppress(OSError):
                if path not in _open_folders and os.lstat(path).st_uid == os.getuid():
                    with Path(path, _LOCK).open("a+b") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(path)


def scratch() -> Folder:
    """Return the folder for files that last as long as this process. A fork gets one of its own."""
    return _scratch_folders.get(os.getpid()) or _scratch_folders.setdefault(os.getpid(), Folder())


def is_scratch(path: str) -> bool:
    """Return whether a path is in `scratch()`, and so differs from process to process."""
    return path.startswith(scratch().path)


def file_in_memory() -> BinaryIO:
    """Return an unnamed file that needs no TMPDIR. Its path is `/proc/self/fd/N`, and it may hold a library to load."""
    # conda's Python has no `os.memfd_create`.
    return open(ctypes.CDLL(None).memfd_create(b"cppyy_cuda", _MFD_CLOEXEC), "w+b", buffering=0)


def _leave_the_parents_lock() -> None:
    global _restoring
    _restoring = threading.RLock()


os.register_at_fork(after_in_child=_leave_the_parents_lock)
