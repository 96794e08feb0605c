"""The immutable records that the session keeps of C++: inputs to Cling, libraries and generated definitions.

They are plain data with a few derived properties. `journal.py` makes the chunks, `libraries/sources.py` the libraries
with their files, and `definitions.py` the generated definitions.
"""

import functools
import hashlib
import linecache
import os
import time
from dataclasses import dataclass, field, replace

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.paths import real_path, working_directory
from cppyy_cuda.reflect.types import Named, digest

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")


@dataclass(frozen=True, eq=False)
class Chunk:
    """One input of C++ as it was written: a `cppdef`, an include, a `cppexec` or a `cudadef`.

    It holds all that the preprocessor needs to read the text later as Cling read it then. Chunks compare by identity.
    """

    source: str
    caller: tuple[str, int]  # The file and line of the Python that gave it.
    kind: str  # "cppdef", "cppexec" or "cudadef". An include is a "cppdef".
    headers: dict[str, bytes]  # The user's own headers that it may include, by real path.
    directory: str = field(default_factory=working_directory)
    time_ns: int = field(default_factory=time.time_ns)  # A file that changed after this is not what Cling read.
    shown_as: tuple[str, int] | None = None  # If set, this is its `origin`.
    repeat: int = 0  # How many chunks came from the same line of Python before.
    include_dirs: tuple[str, ...] = ()  # Cling's include path at the time.
    fault: str = ""  # If set, the reason for refusing each kernel that uses what it declares.
    is_witnessed: bool = True  # Otherwise it was found afterwards, and we do not know just when Cling read it.
    is_overheard: bool = False  # Its `fault` is about its declarations alone, and its directives are as Cling had them.
    mistakable: frozenset[str] = frozenset()  # Ambiguous includes: Cling may have read other files in place of these.
    rejected: tuple["Chunk", ...] = ()  # Cling rejected these just before it. Their uses of `__COUNTER__` still count.

    @property
    def has_directives(self) -> bool:
        """Says whether it may have a preprocessor directive, and so may change a macro."""
        return any(sign in self.source for sign in ("#", "%:", "_Pragma"))

    @property
    def texts(self) -> list[bytes]:
        """Gives its source and its headers as they were written."""
        return [self.source.encode(), *self.headers.values()]

    @functools.cached_property
    def digest(self) -> str:
        """Gives a hash of all that bears on its meaning and its messages, for keys of the disk cache."""
        mismatches = self.fault, sorted(self.mistakable), [each.source for each in self.rejected]
        identity = self.source, self.origin, self.kind, self.headers, self.include_dirs, mismatches
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    @functools.cached_property
    def origin(self) -> tuple[str, int]:
        """Gives the file and line that messages show for the source's first line.

        If the source is written out in the calling Python file, that is the nearest such place. Otherwise it is line 1
        of a made-up name, such as `<cppdef at main.py:7>`.
        """
        if self.shown_as:
            return self.shown_as
        file, call_line = self.caller
        lines = [line.strip() for line in self.source.split("\n")]
        python = linecache.getlines(file)
        starts = [
            start
            for start in range(len(python) - len(lines) + 1)
            if all(line in python[start + i] for i, line in enumerate(lines))
        ]
        if not starts:
            label = f"{self.kind} {self.repeat + 1}" if self.repeat else self.kind
            return f"<{label} at {os.path.basename(file)}:{call_line}>", 1
        return file, 1 + min(starts, key=lambda start: abs(start + 1 - call_line))


@dataclass(frozen=True, eq=False)
class Source:
    """One C, C++ or CUDA file of a loaded library, with the options that it was built with."""

    path: str
    text: str  # This is as it was when added, which is the closest we have to what the library was built from.
    defines: tuple[str, ...]
    include_dirs: tuple[str, ...]
    forced_includes: tuple[str, ...] = ()
    language: str = ""  # This is "c" or "c++" where the suffix does not decide.
    options: tuple[str, ...] = ()  # These are its compiler's other options, less the inert ones.
    compiler: str = ""  # This is empty unless its whole command line is known.
    fault: str = ""  # If set, the reason for refusing each kernel that needs it.
    modified_ns: int = field(default=0, repr=False)  # The file had this time when it was read on this machine.

    @functools.cached_property
    def digest(self) -> str:
        """Gives a hash of its text and options, for keys of the disk cache."""
        text = hashlib.sha256(self.text.encode(errors="surrogatepass")).hexdigest()  # `repr` would take far longer.
        return disk_cache.key(replace(self, text=text))

    @property
    def label(self) -> str:
        """Gives the name of its translation unit, which is the same whichever other files a kernel has."""
        return digest(ascii(self.path))[:10]

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def unique_name(self) -> str:
        """Gives a file name that tells it from files of the same name in other folders."""
        return f"{self.label}-{self.name}"

    @property
    def is_c(self) -> bool:
        return self.language == "c" if self.language else self.path.endswith(".c")

    @functools.cached_property
    def included_sources(self) -> frozenset[str]:
        """Gives the real paths of the source files beside it that it includes."""
        names = (each.name for each in include_directives.named(self.text) if each.name.endswith(SOURCE_SUFFIXES))
        return frozenset(real_path(os.path.join(os.path.dirname(self.path), name)) for name in names)


@dataclass(frozen=True, eq=False)
class Library:
    """The files of one call of `add_sources` or `load_sources`, and the binary that they were compiled into.

    `binary` is the path of the shared library that `load_sources` has built. It is empty for a library that was built
    elsewhere, which may be loaded later or never. `marshal/binaries.py` then finds it among those that are loaded.
    """

    files: tuple[Source, ...]
    binary: str = ""

    @functools.cached_property
    def paths(self) -> frozenset[str]:
        """Gives the paths of its files."""
        return frozenset(source.path for source in self.files)

    @functools.cached_property
    def identifiers(self) -> set[str]:
        """Gives the words in the texts of its files."""
        return set().union(*(lexer.masked_identifiers(source.text) for source in self.files))


@dataclass(frozen=True)
class GeneratedDefinition:
    """An alias or a helper that generated C++ refers to by name."""

    text: str
    cuda_edition: int = 0  # If it refers to `cudadef` code, the edition of that. Cling has it only if this is 0.
    type: Named | None = None  # The type that it is the alias of.
