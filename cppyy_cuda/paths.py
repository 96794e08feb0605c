"""Paths relative to a working directory that may have been deleted.

cppyy goes on working after that, so we must too, and `os.getcwd` and `os.path.abspath` would raise.
"""

import os


def working_directory() -> str:
    """Return the working directory's path. If it was deleted, the path leads nowhere, so nothing is found in it."""
    return os.readlink("/proc/self/cwd")


def absolute(path: str) -> str:
    """Return what `os.path.abspath` does, with `working_directory` as the base."""
    return os.path.normpath(os.path.join(working_directory(), path))


def real_path(path: str) -> str:
    """Return what `os.path.realpath` does, with `working_directory` as the base."""
    return os.path.realpath(path if os.path.isabs(path) else os.path.join(working_directory(), path))
