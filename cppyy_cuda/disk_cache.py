"""The disk cache: a folder of disposable entries, each a checksum and a pickle. Any failure is a miss."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import stat
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

MOST_BYTES = 512 << 20
_MOST_ENTRIES = 8192  # so that listing them stays quick
_stored_since_shrinking: int | None = None
_CHECKSUM = hashlib.sha256().digest_size
_OUR_NAMES = re.compile(r"[0-9a-f]{64}|tmp\w{8}\.part")  # These are keys, and entries that are being written.
T = TypeVar("T")


def folder() -> Path:
    root = os.environ.get("CPPYY_CUDA_CACHE_DIR") or platformdirs.user_cache_dir("cppyy_cuda")
    return Path(root, f"entries-{os.getuid()}")


def _private_folder() -> Path:
    """Entries are code, so nobody else may be able to put one there."""
    path = folder()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    if reason := distrust():
        _warn_once(reason)
        raise PermissionError(reason)
    return path


def distrust() -> str:
    """Says why the folder is not used and what to do, or nothing if it is in order."""
    try:
        status = folder().lstat()
    except OSError:
        return ""
    if not stat.S_ISDIR(status.st_mode):
        fault = "it is a symbolic link" if stat.S_ISLNK(status.st_mode) else "it is no folder"
    elif status.st_uid != os.getuid():
        fault = "it belongs to another user"
    elif status.st_mode & 0o022:
        fault = "other users can write to it"
    else:
        return ""
    return f"The cache folder {folder()} is not trusted, as {fault}. Remove it, or set CPPYY_CUDA_CACHE_DIR."


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"{reason} Until then, every process compiles its C++ again.", RuntimeWarning, stacklevel=1)


_common_facts: list[str] = []


def stamp(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """Changes whenever an installed file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.cache
def _own_version() -> str:
    walk = os.walk(os.path.dirname(__file__))
    files = ((root, name) for root, _, names in walk if not root.endswith("__pycache__") for name in names)
    return repr(sorted((name, stamp(f"{root}/{name}") or ()) for root, name in files))


def tell_apart_by(*facts: str) -> None:
    """Makes these a part of every key."""
    _common_facts.extend(facts)


def key(*parts: object) -> str:
    """The `repr` of each part must say all about it, in every process."""
    return hashlib.sha256(repr((_own_version(), _common_facts, parts)).encode(errors="replace")).hexdigest()


def load(name: str) -> Any:
    """The entry, or None."""
    try:
        path = _private_folder() / name
        data = path.read_bytes()
        if hashlib.sha256(name.encode() + data[_CHECKSUM:]).digest() != data[:_CHECKSUM]:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return pickle.loads(data[_CHECKSUM:])
    except Warning:  # The user has made warnings into errors.
        raise
    except Exception:
        return None


def has(name: str) -> bool:
    return os.path.isfile(folder() / name)


def store(name: str, value: object) -> None:
    global _stored_since_shrinking
    data = pickle.dumps(value)
    with contextlib.suppress(OSError):
        descriptor, partial = tempfile.mkstemp(dir=_private_folder(), suffix=".part")
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(name.encode() + data).digest() + data)
            os.replace(partial, folder() / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        stored = MOST_BYTES if _stored_since_shrinking is None else _stored_since_shrinking + len(data)
        _stored_since_shrinking = stored if stored < MOST_BYTES // 64 else 0
        if not _stored_since_shrinking:
            shrink(MOST_BYTES)


def remembered(name: str, compute: Callable[[], T]) -> T:
    if (value := load(name)) is None:
        store(name, value := compute())
    return value


def entries() -> list[tuple[int, int, str]]:
    """Gives the time of last use, size and path of each entry, oldest first. Other files are not ours to touch."""
    if distrust():
        return []
    found = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder()):
            is_ours = _OUR_NAMES.fullmatch(entry.name) and entry.is_file(follow_symlinks=False)
            if is_ours and (size_and_time := stamp(entry)):
                found.append((size_and_time[1], size_and_time[0], entry.path))
    return sorted(found)


def shrink(most_bytes: int) -> None:
    found = entries()
    total = sum(size for _, size, _ in found)
    for number, (_, size, path) in enumerate(found):
        if total > most_bytes or len(found) - number > _MOST_ENTRIES or not most_bytes:
            Path(path).unlink(missing_ok=True)
            total -= size
