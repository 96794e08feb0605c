"""The C++ that cppyy holds, as libclang sees it."""

import functools
from typing import TYPE_CHECKING

from cppyy_cuda import disk_cache, settings
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling, intrinsics, journal
from cppyy_cuda.rewrite.index import Index

if TYPE_CHECKING:
    from cppyy_cuda.rewrite.model import File

_index = functools.lru_cache(maxsize=4)(Index)


def environment(arch: str) -> Environment:
    defines = (*cling.command_line_defines(), *settings.current.defines)
    return headers.environment(arch, defines, cling.added_include_dirs())


def index(arch: str) -> Index:
    found = _index(environment(arch))
    found.catch_up(journal.chunks)
    return found


def examine(source: str, header_texts: list[bytes], *, without: str = "") -> tuple["File", list[str]]:
    """The declarations and errors of C++ that cppyy is yet to be given, `without` the files whose names start so."""
    context = journal.digest(), intrinsics.declared_types(), settings.current, cling.added_include_dirs()
    name = disk_cache.key("examine", source, header_texts, without, context)
    return disk_cache.remembered(name, lambda: index(compiler.usual_arch()).examine(source, header_texts, without))
