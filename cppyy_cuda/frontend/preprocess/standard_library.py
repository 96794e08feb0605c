"""Preprocesses the standard library for the device, and gives its macros.

A `HeaderRequest` comes in, and patched text goes out, which precedes the user's chunks in a translation unit. The
headers are the host's libstdc++, so both sides have one layout, with the replacement headers of `nvrtc/headers/` in
front. They are preprocessed in a run of their own, so that no macro of the user's reaches them.
"""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cppyy_cuda import disk_cache, temporary
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import header_survey, initial_macros, patches, preprocessor, standard_headers
from cppyy_cuda.frontend.preprocess.facts import Fact
from cppyy_cuda.frontend.preprocess.header_survey import Survey
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.frontend.preprocess.preprocessor import Inclusion
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.includes import first_file

# Only a name that is reserved for the implementation may configure it.
_RESERVED = re.compile(r"_[A-Z_]\w*")
# This value tells assert.h that Cling defined NDEBUG, on which layouts depend, and the user did not.
_NDEBUG_OF_CLING = "0x10001"


@dataclass(frozen=True)
class HeaderRequest:
    """Which standard headers some code needs, and the macros that configure them."""

    headers: tuple[str, ...]
    macros: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StandardLibrary:
    """The preprocessed and patched text of some standard headers. `file` has no outline until one is needed."""

    request: HeaderRequest
    file: File
    paths: frozenset[str]  # These files were read.

    @functools.cached_property
    def folders(self) -> frozenset[str]:
        """The folders of the files that were read."""
        return frozenset(map(os.path.dirname, self.paths))


def configuring(macros: Macros) -> tuple[str, ...]:
    """Gives the definitions of those macros that may configure the library, such as `_GLIBCXX_ASSERTIONS`."""
    return tuple(line for name, line in macros.items() if _RESERVED.fullmatch(name))


@functools.lru_cache(maxsize=4096)
def _is_header(name: str, environment: Environment) -> bool:
    return environment.is_standard(first_file(name, (*environment.user_dirs, *environment.system_dirs)))


def headers_among(inclusions: Iterable[Inclusion], environment: Environment) -> tuple[str, ...]:
    """Gives the standard headers that these directives name, whether they were read or skipped by their guards."""
    names = []
    for inclusion in inclusions:
        is_own = inclusion.beside is not None and os.path.isfile(os.path.join(inclusion.beside, inclusion.name))
        if not is_own and _is_header(inclusion.name, environment):
            names.append(inclusion.name)
    return tuple(dict.fromkeys(names))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sorts headers into one fixed order, so that kernels with the same set share the text.

    Internal headers come last.
    """
    wanted = dict.fromkeys(names)
    known = [name for name in standard_headers.ALL if name in wanted]
    return (*known, *sorted((name for name in wanted if name not in known), key=lambda name: "/" in name))


def _start(macros: Iterable[str]) -> str:
    return preprocessor.silently([*initial_macros.for_standard_library().values(), *macros])


def _options(environment: Environment) -> list[str]:
    return ["-undef", "-w", *preprocessor.search_options((), environment)]


def preprocessed(request: HeaderRequest, environment: Environment) -> str:
    """Gives the preprocessor's own output for the headers, with its line markers and with no patch."""
    source = _start(request.macros) + preprocessor.includes(request.headers)
    return preprocessor.text_of(source, [*_options(environment), f"-D{header_survey.DECLARING}"], cling.standard())


@functools.lru_cache(maxsize=16)
def library(request: HeaderRequest, environment: Environment) -> StandardLibrary:
    """Gives the headers as patched text for libclang and NVRTC. Raises `CompileError` if a patch does not match."""
    if not request.headers:
        return StandardLibrary(request, File(""), frozenset())
    text, paths = preprocessor.with_line_directives(preprocessed(request, environment))
    versions = patches.Versions(headers.gcc_version(), cling.standard(), compiler.version())
    text = patches.apply(text, paths, headers.libstdcxx_dirs(), versions)
    # The text is then the same in each process.
    text = text.replace(quote(temporary.scratch().path)[:-1], '"<generated>')
    return StandardLibrary(request, File(text), frozenset(filter(os.path.isabs, paths)))


def stamps(folders: Iterable[str]) -> tuple[tuple[str, object], ...]:
    """Gives a value that changes when a header in one of the folders is replaced, for keys of the disk cache.

    A package manager replaces a file by renaming, which changes its folder's time, so no header need be looked at.
    """
    return tuple((path, disk_cache.stamp(path)) for path in sorted(folders) if not temporary.is_scratch(path))


def _start_in_cling(defines: Iterable[str]) -> str:
    given = initial_macros.from_options(defines)
    return _start([*configuring(given), given.get("NDEBUG", f"#define NDEBUG {_NDEBUG_OF_CLING}")])


def _key(purpose: str, start: str) -> str:
    """Names an entry of the disk cache that is made from the standard headers, and goes stale with them."""
    roots = headers.system().system_dirs
    return disk_cache.key(purpose, start, stamps(each for root in roots for each in (root, os.path.join(root, "bits"))))


def survey() -> Fact[Survey]:
    """Gives the fact of what the standard headers have, where no macro of the user's configures them."""
    start, system = _start_in_cling(()), headers.system()
    take = functools.partial(header_survey.take, start, _options(system), cling.standard(), system.system_dirs)
    return Fact(_key("survey", start), take)


def _macros_of_headers(environment: Environment) -> Macros:
    if (start := _start_in_cling(environment.defines)) == _start_in_cling(()):
        return survey().value().macros
    source, options = start + preprocessor.includes(standard_headers.IN_CLING), [*_options(headers.system()), "-dM"]
    listing = Fact(_key("macros", start), functools.partial(preprocessor.text_of, source, options, cling.standard()))
    return preprocessor.definitions(listing.value())


def macros_in_cling(environment: Environment) -> Macros:
    """Gives the macros with which the journal's first chunk is preprocessed.

    Cling has read the whole standard library before the user's first line, so they include all of that library's.
    """
    macros = initial_macros.as_in_cling(_macros_of_headers(environment))
    return macros | initial_macros.of_device(environment.arch) | initial_macros.from_options(environment.defines)
