"""Puts rewritten files on disk, in a copy of their own tree.

NVRTC's in-memory headers match only a name as spelled, which would break relative includes and `#pragma once`.
"""

import os
from pathlib import Path

from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.rewrite.model import File
from cppyy_cuda.rewrite.outline import is_under


def _copy_route(root: str, path: str) -> None:
    """Recreate the folders and symbolic links on the way to `path`."""
    here = "/"
    for part in Path(path).parts[1:]:
        os.makedirs(root + here, exist_ok=True)
        step = os.path.normpath(os.path.join(here, part))
        here = os.path.realpath(step)
        if here != step and not os.path.lexists(root + step):
            os.symlink(root + here, root + step)


def write(root: str, texts: dict[File, str]) -> None:
    for file, text in texts.items():
        copy = Path(root + file.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text.encode("latin-1"))
        for spelling in file.spellings - {file.path}:
            _copy_route(root, spelling)


def include_options(root: str, environment: Environment) -> list[str]:
    """Each folder of the search path, after its copy."""
    dirs = []
    for directory in environment.include_dirs:
        copied = os.path.isdir(root + directory) and not is_under(directory + "/", environment.standard_dirs)
        dirs += [root + directory] * copied + [directory]
    return [f"-I{directory}" for directory in (*dirs, root)]
