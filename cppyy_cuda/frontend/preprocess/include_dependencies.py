"""Records the files that a run of the preprocessor read or looked for, which say when its output is stale.

The directives that it met and the texts that it read come in, and `IncludeDependencies` go out, for the disk cache to
keep beside the output. Unlike a makefile's dependencies they have the paths that were tried in vain too, since a new
header earlier on the search path changes the result. They come from repeating the search for each directive.
"""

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
    """The state of the file system on which some preprocessed text depends.

    `present` has the paths that were found but not read, as by `__has_include` or a guarded second include. `absent`
    has those that were tried and were not there. The standard library's folders are left out of both.
    """

    digests: Mapping[str, bytes]  # These are of the files that were read.
    present: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()
    directory: str | None = None  # This is set if a file was looked for in the working directory.
    is_complete: bool = True  # It is not where a macro names the file that `__has_include` looks for.

    def finds_the_same_files(self) -> bool:
        """Says whether each search for a header would end as it did. It does not look at their contents."""
        return self.is_complete and all(map(os.path.isfile, self.present)) and not any(map(os.path.isfile, self.absent))

    def holds_on_disk(self) -> bool:
        """Says whether the same files would be found, and each still has the same contents."""
        try:
            is_unchanged = all(digest(Path(path).read_bytes()) == was for path, was in self.digests.items())
        except OSError:
            return False
        return is_unchanged and self.finds_the_same_files()


def digest(text: bytes | None) -> bytes:
    """Gives the SHA-256 of a file's contents, or no bytes for None, which stands for a missing file."""
    return b"" if text is None else hashlib.sha256(text).digest()


@functools.lru_cache(maxsize=64)
def _search_path(user_dirs: tuple[str, ...], environment: Environment) -> tuple[str, ...]:
    return (
        *user_dirs,
        *(folder for folder in environment.system_dirs if not temporary.is_scratch(folder)),
    )


def _probes(text: bytes, folder: str) -> Iterator[Inclusion | None]:
    """Gives what each `__has_include` looks for, or None where a macro names it.

    The preprocessor does not report them.
    """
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
    """Gives the dependencies of `source`, which was preprocessed in `directory`.

    `files` has the contents of each header that was read, by path, and `inclusions` each directive that was met.
    `user_dirs` were searched before the system folders of `environment`.
    """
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
