"""The preprocessor's account of the files that it read and looked for, which says when its output is stale."""

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda import temporary
from cppyy_cuda.cxx import include_directives
from cppyy_cuda.frontend.preprocess.preprocessor import Inclusion
from cppyy_cuda.nvrtc.headers import Environment


@dataclass(frozen=True)
class IncludeDependencies:
    digests: Mapping[str, bytes]  # These are of the files that were read.
    present: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()
    directory: str | None = None  # This is set if a file was looked for in the working directory.
    is_complete: bool = True  # It is not where a macro names the file that `__has_include` looks for.

    def finds_the_same_files(self) -> bool:
        return self.is_complete and all(map(os.path.isfile, self.present)) and not any(map(os.path.isfile, self.absent))

    def holds_on_disk(self) -> bool:
        try:
            is_unchanged = all(digest(Path(path).read_bytes()) == was for path, was in self.digests.items())
        except OSError:
            return False
        return is_unchanged and self.finds_the_same_files()


def digest(text: bytes | None) -> bytes:
    return b"" if text is None else hashlib.sha256(text).digest()


@functools.lru_cache(maxsize=64)
def _search_path(user_dirs: tuple[str, ...], environment: Environment) -> tuple[str, ...]:
    return (
        *user_dirs,
        *(folder for folder in environment.system_dirs if not temporary.is_scratch(folder)),
    )


def _probes(text: bytes, folder: str) -> Iterator[Inclusion | None]:
    if b"__has_include" in text:
        for probe in include_directives.probes(text):
            yield Inclusion(probe.name, folder if probe.is_quoted else None, probe.is_next) if probe.name else None


def collect(
    source: bytes,
    directory: str,
    files: Mapping[str, bytes],
    inclusions: Iterable[Inclusion],
    user_dirs: Sequence[str],
    environment: Environment,
) -> IncludeDependencies:
    """Takes the text that was preprocessed in `directory`, the files that it read, and its directives."""
    probes = [*_probes(source, directory)]
    for path, text in files.items():
        probes += _probes(text, os.path.dirname(path))
    sought = [*inclusions, *filter(None, probes)]
    present: set[str] = set()
    absent: set[str] = set()
    for inclusion in sought:
        for folder in filter(None, (inclusion.beside, *_search_path(tuple(user_dirs), environment))):
            path = os.path.join(folder, inclusion.name)
            is_there = os.path.isfile(path)
            if folder not in environment.standard_dirs:
                (present if is_there else absent).add(path)
            if is_there and not inclusion.is_next:
                break
    return IncludeDependencies(
        {path: digest(text) for path, text in files.items()},
        frozenset(present - files.keys()),
        frozenset(absent),
        directory if any(inclusion.beside == directory for inclusion in sought) else None,
        None not in probes,
    )
