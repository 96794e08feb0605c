"""The entry to the translation of C: what a C file is preprocessed with, and the call that makes C++ of the result.

The file is preprocessed with a C compiler's macros, and its standard headers are left out of the text as usual.
libclang then parses it after the host's own C library, so that each expression has the type that it had under GCC.
"""

import ctypes
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from cppyy_cuda import disk_cache, workers
from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.c import library_functions, translation
from cppyy_cuda.frontend.preprocess import initial_macros, preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.nvrtc import headers

HEADERS = headers.OURS / "c"  # These come before the other replacement headers, and give only macros.
_OF_CPP_ALONE = ("__cplusplus", "__cpp_", "_GNU_SOURCE", "__GNUG__", "__GXX_", "__EXCEPTIONS", "__GLIBCXX_")
_OF_C_ALONE = ("__STDC_VERSION__=201710L", "NULL=((void*)0)", "__GNUC_STDC_INLINE__")
_FOR_THE_DEVICE = dict.fromkeys(("complex.h", "tgmath.h"), "cppyy_cuda/c_complex.h")
# With the version that Clang claims, glibc uses nothing that Clang lacks.
_AS_CLANG = ("-U__GNUC__", "-D__GNUC__=4", "-U__GNUC_MINOR__", "-D__GNUC_MINOR__=2", "-w", "-P")
_ADOPTED = ("stdlib.h", "string.h", "stdio.h", "math.h", "ctype.h")  # See `library_functions`.
_OF_THE_COMPILER = frozenset({"size_t", "ptrdiff_t", "clock_t", "va_list"})  # No header of the device defines these.
_WITHOUT_STD = "#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS 1"  # Otherwise <cstdlib> would undefine the macros that hide.
_CALLED = re.compile(r"\b([a-zA-Z_]\w*)\s*\(")


class Translated(NamedTuple):
    """A C file as C++ inside `extern "C"`, with the standard headers that it needs and further macros for those."""

    text: str
    headers: tuple[str, ...]
    configuration: tuple[str, ...]


def macros(of_cpp: Macros) -> Macros:
    """Gives the predefined macros of a C file, from those of a C++ file."""
    shared = {name: line for name, line in of_cpp.items() if not name.startswith(_OF_CPP_ALONE)}
    return shared | initial_macros.from_options(_OF_C_ALONE)


@functools.lru_cache(maxsize=64)
def _declarations(included: tuple[str, ...], configuration: tuple[str, ...]) -> str:
    """Gives the host's C headers of these names, preprocessed for libclang with the macros of `configuration`."""
    folders = (preprocessor.own_include_dir(), *headers.system().installed_dirs)
    search = [f"-isystem{folder}" for folder in folders]
    source = "\n".join([*configuration, preprocessor.includes(included)])
    name = disk_cache.key("C library", source, preprocessor.identity(), standard_library.stamps(folders))
    text = disk_cache.remembered(name, lambda: preprocessor.text_of(source, [*_AS_CLANG, *search], preprocessor.C))
    return text + (HEADERS / "for_libclang.h").read_text()


@functools.cache
def _identifiers_of_the_device() -> frozenset[str]:
    """Gives the identifiers in our headers, which include the C library's functions that the device has."""
    paths = (path for path in headers.OURS.rglob("*") if path.is_file())
    return frozenset(name for path in paths for name in lexer.identifiers(path.read_text("latin-1")))


def _lacking_a_header(c_text: str, declarations: str) -> list[str]:
    """Gives the names that may be functions of the C library which the device has, and no included header declares."""
    names = set(_CALLED.findall(lexer.masked(c_text))) - lexer.masked_identifiers(declarations)
    libraries = [ctypes.CDLL(name) for name in ("libc.so.6", "libm.so.6")]
    of_the_host = sorted(name for name in names if any(hasattr(library, name) for library in libraries))
    return [name for name in of_the_host if name in _identifiers_of_the_device()]


def as_cpp(c_text: str, included: Sequence[str], configuration: tuple[str, ...]) -> Translated:
    """Translates the preprocessed text of a C file, in a worker.

    `included` names its standard headers, and `configuration` defines the macros that configure them. Raises
    `workers.Overrun` if libclang passes its limits.
    """
    declarations = _declarations(tuple(sorted(included)), configuration)
    hiding: tuple[str, ...] = ()
    names = _lacking_a_header(c_text, declarations)
    texts = {name: _declarations((name,), configuration) for name in _ADOPTED if names and name not in included}
    if texts := {name: text for name, text in texts.items() if lexer.masked_identifiers(text).intersection(names)}:
        c_text, added, hidden = workers.run("libclang", library_functions.adopt, declarations, c_text, names, texts)
        hidden -= lexer.masked_identifiers(declarations) | _OF_THE_COMPILER
        hiding = tuple(f"#define {name} cppyy_cuda_hidden_{name}" for name in sorted(hidden))
        hiding += (_WITHOUT_STD,) if hiding else ()
        included = (*included, *added)
        declarations = _declarations(tuple(sorted(included)), (*configuration, *hiding))
    translated = workers.run("libclang", translation.translate, declarations, c_text)
    for_the_device = ("cppyy_cuda/c_language.h", *(_FOR_THE_DEVICE.get(name, name) for name in included))
    return Translated(f'extern "C" {{\n{translated}}}\n', for_the_device, hiding)
