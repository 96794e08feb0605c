"""Finds the standard headers that code needs but does not include.

Cling has read the whole standard library before the user's first line, so code may use `std::sort` with no `#include`.
To give all of it to NVRTC takes seconds, so the names in the code come in here, and only their headers go out. They are
looked up in two tables that `name_table` makes from the host's libstdc++, and that the disk cache keeps. The small one
has C's names.

A name that the tables lack only costs time, as the compiler's error is answered with every header. A missing overload
would give no error, since a function of the user's could take the call, and `rival_headers` prevents that.
"""

import functools
import re
from collections.abc import Iterable, Set

from cppyy_cuda import disk_cache
from cppyy_cuda.frontend.preprocess import preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.name_table import NameTable
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics

# These have only numbers and functions of numbers, and no other header gives one of their names a further meaning.
_OF_NUMBERS = ("cstddef", "math.h", "cstdint")
_TRAITS = ("is_", "make_signed", "make_unsigned", "enable_if", "numeric_limits")
_LACKED_BY_LIBCLANG = re.compile(
    "undeclared identifier|unknown type name|no template named|undefined template|; include <"
)


@functools.cache
def c_table() -> NameTable:
    """Gives the table of the commonest headers of C."""
    return standard_library.survey().value().c_table


@functools.cache
def full_table() -> NameTable:
    """Gives the table of all standard headers."""
    return standard_library.survey().value().full_table


def _is_of_numbers(name: str) -> bool:
    return name in c_table().origins and c_table().origins[name].header in _OF_NUMBERS


def global_headers(identifiers: Set[str]) -> set[str]:
    """Gives the headers of the identifiers that are names of C, which need no `std::`. The prelude has <cstddef>'s."""
    origins = c_table().origins
    return {origins[name].header for name in origins.keys() & identifiers} - {"cstddef"}


def headers_of(names: Set[str], *, among: Set[str] | None = None) -> set[str]:
    """Gives the headers of those names that are in `std`. `among` leaves out what no file of these paths declares."""
    if not names:
        return set()
    of_numbers = set(filter(_is_of_numbers, names))
    origins = [c_table().origins[name] for name in of_numbers]
    if others := names - of_numbers:
        in_full = full_table().origins
        origins += [in_full[name] for name in in_full.keys() & others if among is None or in_full[name].path in among]
    return {origin.header for origin in origins}


@functools.lru_cache(maxsize=64)
def files_on_the_host(included: tuple[str, ...]) -> frozenset[str]:
    """Gives the files that the host's compiler reads for these standard headers, where none is replaced by ours."""
    folders = (*headers.libstdcxx_dirs(), preprocessor.own_include_dir(), *headers.system().installed_dirs)
    source, options = preprocessor.includes(included), ["-w", *(f"-isystem{folder}" for folder in folders)]
    key = disk_cache.key("host's files", source, options, preprocessor.identity(), standard_library.stamps(folders))
    return disk_cache.remembered(
        key,
        lambda: frozenset(
            preprocessor.with_line_directives(preprocessor.text_of(source, options, cling.standard()))[1]
        ),
    )


def may_name_a_class(standard_names: Iterable[str]) -> bool:
    """Says whether code with these names could have an argument by which argument-dependent lookup reaches `std`."""
    others = (name for name in standard_names if not name.startswith(_TRAITS))
    return any(not _is_of_numbers(name) or name in c_table().scopes for name in others)  # `std::byte` is an enum.


def rival_headers(function_names: Set[str], files_read: Set[str]) -> set[str]:
    """Gives the headers that have standard overloads of the user's functions, in files that are not yet read."""
    overloads = full_table().overloads if function_names else {}
    origins = (origin for name in overloads.keys() & function_names for origin in overloads[name])
    return {origin.header for origin in origins if origin.path not in files_read}


def libclang_may_lack(error: str) -> bool:
    """Says whether a standard header could cure one of libclang's errors."""
    is_cudas = any(name in intrinsics.NAMES or name in intrinsics.VARIABLES for name in error.split("'")[1:2])
    if "in namespace 'std" in error or "in the global namespace" in error:
        return not is_cudas
    return bool(_LACKED_BY_LIBCLANG.search(error)) and "'_" not in error and not is_cudas
