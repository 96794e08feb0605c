"""The entry to the translation of C: what a C file is preprocessed with, and the call that makes C++ of the result.

The file is preprocessed with a C compiler's macros, and its standard headers are left out of the text as usual.
libclang then parses it after the host's own C library, so that each expression has the type that it had under GCC.
"""

import functools
from collections.abc import Sequence

from cppyy_cuda import disk_cache, workers
from cppyy_cuda.frontend.c import translation
from cppyy_cuda.frontend.preprocess import initial_macros, preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.nvrtc import headers

HEADERS = headers.OURS / "c"  # These come before the other replacement headers, and give only macros.
_OF_CPP_ALONE = ("__cplusplus", "__cpp_", "_GNU_SOURCE", "__GNUG__", "__GXX_", "__EXCEPTIONS", "__GLIBCXX_")
_OF_C_ALONE = ("__STDC_VERSION__=201710L", "NULL=((void*)0)", "__GNUC_STDC_INLINE__")
_FOR_THE_DEVICE = dict.fromkeys(("complex.h", "tgmath.h"), "cppyy_cuda/c_complex.h")
# With the version that Clang claims, glibc uses nothing that Clang lacks.
_AS_CLANG = ("-U__GNUC__", "-D__GNUC__=4", "-U__GNUC_MINOR__", "-D__GNUC_MINOR__=2", "-w", "-P")


def macros(of_cpp: Macros) -> Macros:
    """Gives the predefined macros of a C file, from those of a C++ file."""
    shared = {name: line for name, line in of_cpp.items() if not name.startswith(_OF_CPP_ALONE)}
    return shared | initial_macros.from_options(_OF_C_ALONE)


def headers_for_the_device(included: Sequence[str]) -> tuple[str, ...]:
    """Gives the standard headers that the translation of a C file needs, from those that the file includes."""
    return ("cppyy_cuda/c_language.h", *(_FOR_THE_DEVICE.get(name, name) for name in included))


@functools.lru_cache(maxsize=64)
def _declarations(included: tuple[str, ...], configuration: tuple[str, ...]) -> str:
    """Gives the host's C headers of these names, preprocessed for libclang with the macros of `configuration`."""
    folders = (preprocessor.own_include_dir(), *headers.system().installed_dirs)
    search = [f"-isystem{folder}" for folder in folders]
    source = "\n".join([*configuration, preprocessor.includes(included)])
    name = disk_cache.key("C library", source, preprocessor.identity(), standard_library.stamps(folders))
    text = disk_cache.remembered(name, lambda: preprocessor.text_of(source, [*_AS_CLANG, *search], is_c=True))
    return text + (HEADERS / "for_libclang.h").read_text()


def as_cpp(c_text: str, included: Sequence[str], configuration: tuple[str, ...]) -> str:
    """Translates the preprocessed text of a C file, in a worker, and gives it inside `extern "C"`.

    `included` names its standard headers, and `configuration` defines the macros that configure them. Raises
    `workers.Overrun` if libclang passes its limits.
    """
    declarations = _declarations(tuple(sorted(included)), configuration)
    translated = workers.run("libclang", translation.translate, declarations, c_text)
    return f'extern "C" {{\n{translated}}}\n'
