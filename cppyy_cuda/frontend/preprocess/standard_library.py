"""The standard library's flat text and macros. It is preprocessed by itself, so no macro of the user's reaches it."""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cppyy_cuda import disk_cache, temporary
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import implicit_includes, initial_macros, preprocessor
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.frontend.preprocess.preprocessor import Inclusion
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect.journal.includes import first_file

# These stand in for GCC's extensions.
_PATCHES = {
    "__complex__ long double": "cppyy_cuda::Complex<long double>",
    "__complex__ double": "cppyy_cuda::Complex<double>",
    "__complex__ float": "cppyy_cuda::Complex<float>",
    "__make_integer_seq": "cppyy_cuda::MakeSequence",
    "_Sp_make_shared_tag::_S_eq(__ti)": "false",  # It is in the compiled library, for objects from older compilers.
    # A shared_ptr from the host has pinned counts: see runtime.h.
    "__gnu_cxx::__atomic_add_dispatch(&_M_": "cppyy_cuda::add_count(&_M_",
    "__gnu_cxx::__exchange_and_add_dispatch(&_M_": "cppyy_cuda::add_count(&_M_",
    "&__count, __count + 1,": "&__count, __count + (__count < cppyy_cuda::PINNED_COUNT),",
    "return __atomic_load_n(&_M_use_count,": "return ~cppyy_cuda::PINNED_COUNT & __atomic_load_n(&_M_use_count,",
    # NVRTC wants a class complete sooner than GCC does.
    "_OuterIter _M_i = _OuterIter();": "conditional_t<_Const, _OuterIter, _OuterIter> _M_i{};",
}
# NVRTC 12 crashes on an empty lambda in this member of GCC 14's views.
_FOR_NVRTC_12 = {"[[no_unique_address]] _Tp _M_value = _Tp();": "_Tp _M_value = _Tp();"}
# Only a name that is reserved for the implementation may configure it.
_RESERVED = re.compile(r"_[A-Z_]\w*")
# This value tells assert.h that Cling defined NDEBUG, on which layouts depend, and the user did not.
_NDEBUG_OF_CLING = "0x10001"


@dataclass(frozen=True)
class Request:
    """Which standard headers some code needs, and the macros that configure them."""

    headers: tuple[str, ...]
    macros: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StandardLibrary:
    request: Request
    file: File
    folders: frozenset[str]  # Its headers came from these.


def configuring(macros: Macros) -> tuple[str, ...]:
    return tuple(line for name, line in macros.items() if _RESERVED.fullmatch(name))


@functools.lru_cache(maxsize=4096)
def _is_header(name: str, environment: Environment) -> bool:
    return environment.is_standard(first_file(name, (*environment.user_dirs, *environment.system_dirs)))


def headers_among(inclusions: Iterable[Inclusion], environment: Environment) -> tuple[str, ...]:
    """Gives the standard headers that these directives name, whether they were read or skipped by their guards."""
    found = []
    for inclusion in inclusions:
        is_own = inclusion.beside is not None and os.path.isfile(os.path.join(inclusion.beside, inclusion.name))
        if not is_own and _is_header(inclusion.name, environment):
            found.append(inclusion.name)
    return tuple(dict.fromkeys(found))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """One order for any set of headers lets kernels share the text. An internal header comes after the public ones."""
    wanted = dict.fromkeys(names)
    known = [name for name in implicit_includes.EVERYTHING if name in wanted]
    return (*known, *sorted((name for name in wanted if name not in known), key=lambda name: "/" in name))


def _run(request: Request, environment: Environment, *options: str) -> str:
    start = [*initial_macros.for_standard_library().values(), *request.macros]
    includes = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in request.headers)
    search = preprocessor.search_options((), environment)
    return preprocessor.text_of(preprocessor.silently(start) + includes, ["-undef", "-w", *search, *options])


@functools.lru_cache(maxsize=16)
def library(request: Request, environment: Environment) -> StandardLibrary:
    if not request.headers:
        return StandardLibrary(request, File(""), frozenset())
    text, files = preprocessor.with_line_directives(_run(request, environment, "-DCPPYY_CUDA_DECLARING"))
    patches = dict(_PATCHES)
    if compiler.version() < (13, 0) and headers.gcc_version() >= 14:
        patches |= _FOR_NVRTC_12
    for old, new in patches.items():
        text = text.replace(old, new)
    # The text is then the same in each process.
    text = text.replace(quote(temporary.scratch().path)[:-1], '"<generated>')
    folders = {os.path.dirname(path) for path in files if os.path.isabs(path)}
    return StandardLibrary(request, File(text), frozenset(folders))


def stamps(folders: Iterable[str]) -> tuple[tuple[str, object], ...]:
    """A package manager replaces a header by renaming, which changes its folder."""
    return tuple((path, disk_cache.stamp(path)) for path in sorted(folders) if not temporary.is_scratch(path))


@functools.lru_cache(maxsize=8)
def _all_macros(request: Request, environment: Environment) -> Macros:
    folders = [folder for root in environment.system_dirs for folder in (root, os.path.join(root, "bits"))]
    start = initial_macros.for_standard_library()
    name = disk_cache.key("standard macros", request, start, stamps(folders))
    return disk_cache.remembered(name, lambda: preprocessor.definitions(_run(request, environment, "-dM")))


def macros_of_headers(environment: Environment) -> Macros:
    given = initial_macros.from_options(environment.defines)
    assertions = (given.get("NDEBUG", f"#define NDEBUG {_NDEBUG_OF_CLING}"),)
    return _all_macros(Request(implicit_includes.IN_CLING, (*configuring(given), *assertions)), headers.system())


def macros_in_cling(environment: Environment) -> Macros:
    """Cling has read the whole standard library before the user's first line, so that has all its macros."""
    found = initial_macros.as_in_cling(macros_of_headers(environment))
    return found | initial_macros.of_device(environment.arch) | initial_macros.from_options(environment.defines)
