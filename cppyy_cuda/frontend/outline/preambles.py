"""Parses a translation unit with libclang, with a precompiled preamble for the files that keep coming first.

Chunk after chunk of the journal is parsed after the same standard library, which takes most of the time. So the second
parse with the same first files also has them compiled to a precompiled preamble, in the background, for the later ones.
A process keeps one preamble, in memory. This runs in a worker, one job at a time.
"""

import ctypes
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from clang import cindex
from clang.cindex import TranslationUnit

SourceFile = tuple[str, bytes]  # This is a path, and the contents that libclang is to see there.

_KEEP_GOING, _PREAMBLE_AT_ONCE = 0x200, 0x100
_FLAGS = _KEEP_GOING | TranslationUnit.PARSE_INCOMPLETE  # Functions need not be instantiated to be outlined.
_ROOT = __file__  # Its contents are replaced too, but libclang makes a preamble only for a file that exists.
_IN_MEMORY = 1 << 2

# This has at most the last options and first files, with their unit if they have come twice.
_kept: dict[object, Future[TranslationUnit] | None] = {}


class _IndexOptions(ctypes.Structure):
    """libclang's `CXIndexOptions`, which the bindings lack."""

    _fields_ = (
        ("size", ctypes.c_uint),
        ("priorities", ctypes.c_ubyte * 2),
        ("flags", ctypes.c_ushort),
        ("paths", ctypes.c_char_p * 2),
    )


def parse(first: Sequence[SourceFile], rest: Sequence[SourceFile], options: Sequence[str]) -> TranslationUnit:
    """Parses the files in order, going on after errors. The result lasts until the next call with the same `first`."""
    files, key = _with_root(first, rest), (tuple(first), tuple(options))
    if first and key not in _kept:
        _kept.clear()
        _kept[key] = None
    elif first and (earlier := _kept[key]):
        if _reparse(earlier.result(), files):
            return earlier.result()
        _kept.clear()
    elif first:
        _kept[key] = ThreadPoolExecutor(1).submit(_with_a_preamble, _with_root(first, ()), options)
    return cindex.Index.create().parse(_ROOT, options, files, _FLAGS)


def _with_root(first: Sequence[SourceFile], rest: Sequence[SourceFile]) -> list[SourceFile]:
    """Adds the file that includes the others. A preamble ends at the first token, here a semicolon."""
    before, after = ("".join(f'#include "{path}"\n' for path, _ in files) for files in (first, rest))
    return [*first, *rest, (_ROOT, f"{before}{';' * bool(first)}\n{after}".encode())]


def _with_a_preamble(files: Sequence[SourceFile], options: Sequence[str]) -> TranslationUnit:
    create = cindex.conf.lib.clang_createIndexWithOptions
    create.restype = cindex.c_object_p
    index = cindex.Index(create(ctypes.byref(_IndexOptions(size=ctypes.sizeof(_IndexOptions), flags=_IN_MEMORY))))
    return index.parse(_ROOT, options, files, _FLAGS | TranslationUnit.PARSE_PRECOMPILED_PREAMBLE | _PREAMBLE_AT_ONCE)


def _reparse(unit: TranslationUnit, files: Sequence[SourceFile]) -> bool:
    """Parses a unit again with these files, and says whether that worked, which the bindings' method does not."""
    array = (cindex._CXUnsavedFile * len(files))(*((path.encode(), text, len(text)) for path, text in files))
    return not cindex.conf.lib.clang_reparseTranslationUnit(unit, len(files), array, 0)
