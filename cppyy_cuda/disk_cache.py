"""The disk cache: a content-addressed store of pickles, with least-recently-used eviction.

A caller makes a `key` from all that a result depends on, and stores or loads the result under it. Each entry is one
file, a checksum followed by a pickle, which is renamed into place so that processes can share the folder. Entries are
disposable: a damaged one, or a full or read-only disk, is only a miss.
"""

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
    """Return this user's folder of entries, which may not exist yet."""
    root = os.environ.get("CPPYY_CUDA_CACHE_DIR") or platformdirs.user_cache_dir("cppyy_cuda")
    return Path(root, f"entries-{os.getuid()}")


def _private_folder() -> Path:
    """Make the folder, and raise `PermissionError` if others could put entries there. Entries are code."""
    path = folder()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    if reason := distrust():
        _warn_once(reason)
        raise PermissionError(reason)
    return path


def distrust() -> str:
    """Return why the folder is not used and what to do about it, or an empty string if it is in order."""
    try:
        status = folder().lstat()
    except OSError:
        return ""
    if not stat.S_ISDIR(status.st_mode):
        reason = "it is a symbolic link" if stat.S_ISLNK(status.st_mode) else "it is no folder"
    elif status.st_uid != os.getuid():
        reason = "it belongs to another user"
    elif status.st_mode & 0o022:
        reason = "other users can write to it"
    else:
        return ""
    return f"The cache folder {folder()} is not trusted, as {reason}. Remove it, or set CPPYY_CUDA_CACHE_DIR."


@functools.lru_cache(maxsize=16)
def _warn_once(reason: str) -> None:
    warnings.warn(f"{reason} Until then, every process compiles its C++ again.", RuntimeWarning, stacklevel=1)


_common_facts: list[str] = []


def stamp(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """Return a file's size and time of modification, or None if it is missing. It identifies an installed file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.cache
def _own_version() -> str:
    """Return a text that changes with any file of this package."""
    walk = os.walk(os.path.dirname(__file__))
    files = ((root, name) for root, _, names in walk if not root.endswith("__pycache__") for name in names)
    return repr(sorted((name, stamp(f"{root}/{name}") or ()) for root, name in files))


def tell_apart_by(*facts: str) -> None:
    """Make these facts a part of every later key."""
    _common_facts.extend(facts)


def key(*parts: object) -> str:
    """Return the name of the entry that depends on these parts, and on this version of the package.

    The parts are hashed by their `repr`, which must be complete and the same in every process.
    """
    return hashlib.sha256(repr((_own_version(), _common_facts, parts)).encode(errors="replace")).hexdigest()


def load(name: str) -> Any:
    """Return the value stored under a key, or None if there is none or it is damaged."""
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
    """Return whether there is an entry for a key, without reading or checking it."""
    return os.path.isfile(folder() / name)


def store(name: str, value: object) -> None:
    """Store a value under a key if the disk allows, and now and then evict the oldest entries."""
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
    """Return the value under a key, computing and storing it on a miss. `compute` must not return None."""
    if (value := load(name)) is None:
        store(name, value := compute())
    return value


def entries() -> list[tuple[int, int, str]]:
    """Return the time of last use, size and path of each entry, oldest first. Other files are left out."""
    if distrust():
        return []
    listed = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder()):
            is_ours = _OUR_NAMES.fullmatch(entry.name) and entry.is_file(follow_symlinks=False)
            if is_ours and (size_and_time := stamp(entry)):
                listed.append((size_and_time[1], size_and_time[0], entry.path))
    return sorted(listed)


def shrink(most_bytes: int) -> None:
    """Delete the least recently used entries until the rest fit in `most_bytes`. With 0, delete all."""
    listed = entries()
    total = sum(size for _, size, _ in listed)
    for number, (_, size, path) in enumerate(listed):
        if total > most_bytes or len(listed) - number > _MOST_ENTRIES or not most_bytes:
            Path(path).unlink(missing_ok=True)
            total -= size
