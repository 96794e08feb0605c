"""All that compiled C++ depends on beyond the calls in the kernel, so that the disk cache is never stale."""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import clang
import cppyy

from cppyy_cuda import disk_cache, settings
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.reflect import cling, journal
from cppyy_cuda.rewrite import sources
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unseen import Exposure

_TESTED_INCLUDE = re.compile(r'__has_include\s*\(\s*["<]([^">]+)')
_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "EXTRA_CLING_ARGS", "CLING_STANDARD_PCH")


@functools.cache
def _tools() -> tuple[object, ...]:
    files = [os.path.realpath(shutil.which("c++") or "/"), cppyy.__file__, clang.__file__]
    return (
        [(path, disk_cache.stamp(path)) for path in files],
        list(map(os.environ.get, _VARIABLES)),
        compiler.identity(),
    )


def surroundings() -> tuple[object, ...]:
    """What is known before anything is compiled, for a key."""
    return (
        _tools(),
        journal.digest(),
        library.current().key if journal.cuda_chunks else None,
        [source.digest for source in sources.added.values()],
        cling.added_include_dirs(),
        settings.current,
    )


def _digest(text: bytes | None) -> bytes:
    return hashlib.sha256(text or b"").digest()


def _existing(folders: Iterable[str], names: Iterable[str]) -> list[str]:
    return [path for folder in folders for name in names if os.path.isfile(path := f"{folder}/{name}")]


@dataclass(frozen=True)
class Dependencies:
    headers: tuple[tuple[str, int | None, bytes], ...]  # the path, the chunk that Cling read it for, and its digest
    standard: tuple[tuple[str, object], ...]
    folders: tuple[str, ...]  # a new file in one of these may hide a header
    names: tuple[str, ...]
    existing: list[str]
    exposure: Exposure

    @staticmethod
    def of(translations: Sequence[Translation], exposure: Exposure) -> "Dependencies":
        chunks = {chunk.time_ns: number for number, chunk in enumerate(journal.chunks)}
        pieces = [piece for translation in translations for piece in translation.unit.pieces]
        files = [file for piece in pieces for file in piece.files]
        standard = {folder for t in translations for folder in t.environment.standard_dirs}
        folders = {folder for t in translations for folder in t.environment.include_dirs} - standard
        folders |= {
            os.path.dirname(f.path) for p in pieces for f in p.files if p.read_at_ns is None and not f.installed
        }
        names = {name for file in files for name, _, _ in file.inclusions}
        names.update(name for file in files for name in _TESTED_INCLUDE.findall(file.text))
        where = sorted(folders), sorted(names)
        return Dependencies(
            tuple(
                (file.path, chunks.get(piece.read_at_ns or 0), file.original_digest)
                for piece in pieces
                for file in piece.headers
            ),
            tuple((path, disk_cache.stamp(path)) for path in standard if not path.startswith(headers.scratch())),
            tuple(where[0]),
            tuple(where[1]),
            _existing(*where),
            exposure,
        )

    def hold(self) -> bool:
        def text(path: str, chunk: int | None) -> bytes | None:
            return (
                Path(path).read_bytes() if chunk is None else journal.header_text(path, journal.chunks[chunk].time_ns)
            )

        try:
            return (
                all(_digest(text(path, chunk)) == digest for path, chunk, digest in self.headers)
                and all(disk_cache.stamp(path) == stamp for path, stamp in self.standard)
                and _existing(self.folders, self.names) == self.existing
                and not self.exposure.influence()
            )
        except OSError:
            return False
