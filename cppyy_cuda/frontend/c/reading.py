"""What a C file is preprocessed and read with: the macros of a C compiler, and the C library's own declarations."""

import functools
from collections.abc import Sequence

from cppyy_cuda import disk_cache, workers
from cppyy_cuda.frontend.c import translation
from cppyy_cuda.frontend.preprocess import initial_macros, preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.nvrtc import headers

HEADERS = headers.OURS / "c"  # These come before the other stand-ins, and give only macros.
_OF_CPP_ALONE = ("__cplusplus", "__cpp_", "_GNU_SOURCE", "__GNUG__", "__GXX_", "__EXCEPTIONS", "__GLIBCXX_")
_OF_C_ALONE = ("__STDC_VERSION__=201710L", "NULL=((void*)0)", "__GNUC_STDC_INLINE__")
_FOR_THE_DEVICE = dict.fromkeys(("complex.h", "tgmath.h"), "cppyy_cuda/c_complex.h")
# With the version that Clang claims, glibc uses nothing that Clang lacks.
_AS_CLANG = ("-U__GNUC__", "-D__GNUC__=4", "-U__GNUC_MINOR__", "-D__GNUC_MINOR__=2", "-w", "-P")


def macros(of_cpp: Macros) -> Macros:
    shared = {name: line for name, line in of_cpp.items() if not name.startswith(_OF_CPP_ALONE)}
    return shared | initial_macros.from_options(_OF_C_ALONE)


def headers_for_the_device(included: Sequence[str]) -> tuple[str, ...]:
    return ("cppyy_cuda/c_language.h", *(_FOR_THE_DEVICE.get(name, name) for name in included))


@functools.lru_cache(maxsize=64)
def _declarations(included: tuple[str, ...], configuration: tuple[str, ...]) -> str:
    folders = (preprocessor.own_include_dir(), *headers.system().installed_dirs)
    search = [f"-isystem{folder}" for folder in folders]
    source = "\n".join([*configuration, preprocessor.includes(included)])
    name = disk_cache.key("C library", source, preprocessor.identity(), standard_library.stamps(folders))
    text = disk_cache.remembered(name, lambda: preprocessor.text_of(source, [*_AS_CLANG, *search], is_c=True))
    return text + (HEADERS / "for_libclang.h").read_text()


def as_cpp(flat: str, included: Sequence[str], configuration: tuple[str, ...]) -> str:
    declarations = _declarations(tuple(sorted(included)), configuration)
    translated = workers.run("libclang", translation.translate, declarations, flat)
    return f'extern "C" {{\n{translated}}}\n'
