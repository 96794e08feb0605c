"""The include path of device code: Cling's own, with our headers and patched copies slotted in."""

import functools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuda import pathfinder

from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling, intrinsics

OURS = Path(__file__).parent / "headers"

# Applied to the user's copy at run time; none of libstdc++'s text is shipped.
_LIBSTDCXX_PATCHES = {
    # NVRTC defines these two, cannot undefine them, and supports neither.
    b"__cpp_exceptions": b"CPPYY_CUDA_OFF",
    b"__cpp_rtti": b"CPPYY_CUDA_OFF",
    b"__complex__ long double": b"cppyy_cuda::Complex<long double>",
    b"__complex__ double": b"cppyy_cuda::Complex<double>",
    b"__complex__ float": b"cppyy_cuda::Complex<float>",
    b"__has_builtin(__make_integer_seq)": b"1",
    b"__make_integer_seq": b"cppyy_cuda::MakeSequence",
    b"_Sp_make_shared_tag::_S_eq(__ti)": b"false",  # in the compiled library, for objects from older compilers
    # NVRTC wants a class complete sooner than GCC does.
    b"_OuterIter _M_i = _OuterIter();": b"conditional_t<_Const, _OuterIter, _OuterIter> _M_i{};",
}
# NVRTC 12 crashes on an empty lambda in this member of GCC 14's views.
_FOR_NVRTC_12 = {b"[[no_unique_address]] _Tp _M_value = _Tp();": b"_Tp _M_value = _Tp();"}
# CUDA's headers count on NVRTC's own std::move, which is turned off for libstdc++'s.
_BEFORE_HALVES = """#define CUDA_NO_HALF
#define CUDA_NO_BFLOAT16
#define move cppyy_cuda_move
namespace std { template <class T> T&& move(T& x) { return static_cast<T&&>(x); } }
"""
# Libraries must not see the processor, but glibc's types must keep their layout.
_GLIBC_PATCHES = {b"__x86_64__": b"__LP64__"}


@dataclass(frozen=True)
class Environment:
    """How both libclang and NVRTC find headers."""

    include_dirs: tuple[str, ...]  # in search order
    standard_dirs: tuple[str, ...]  # ours, libstdc++'s and the C library's own: never rewritten
    installed_dirs: tuple[str, ...]
    defines: tuple[str, ...]


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="cppyy_cuda_headers_")


def scratch() -> str:
    return _scratch().name


def _patch(root: Path, files: Iterator[Path], patches: dict[bytes, bytes], into: Path) -> None:
    for path in files:
        original = text = path.read_bytes() if path.is_file() else b""
        for old, new in patches.items():
            text = text.replace(old, new)
        if text != original:
            copy = into / path.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)


def _holding(name: str) -> list[str]:
    return [directory for directory in cling.system_include_dirs() if Path(directory, name).is_file()]


def libstdcxx_dirs() -> list[str]:
    if not _holding("bits/stl_vector.h"):
        raise CompileError("Cling has no libstdc++ headers. Install g++ (Debian: apt install g++).")
    return [directory for directory in cling.system_include_dirs() if "c++" in Path(directory).parts]


@functools.cache
def gcc_version() -> int:
    configuration = Path(_holding("bits/c++config.h")[0], "bits/c++config.h").read_text()
    return int(re.findall(r"#define _GLIBCXX_RELEASE (\d+)", configuration)[0])


@functools.cache
def _patched() -> tuple[str, str]:
    cxx, libc = Path(scratch(), "cxx"), Path(scratch(), "libc")
    libc.mkdir()
    root = Path(libstdcxx_dirs()[0])
    (cxx / "bits").mkdir(parents=True)
    patches = _LIBSTDCXX_PATCHES | (_FOR_NVRTC_12 if compiler.version() < (13, 0) and gcc_version() >= 14 else {})
    for pattern in ("*", "bits/*", "ext/*.h"):
        _patch(root, (path for path in root.glob(pattern) if path.suffix in ("", ".h", ".tcc")), patches, cxx)
    glibc = Path(_holding("bits/wordsize.h")[0])
    for folder in ("bits", "gnu", "sys"):
        _patch(glibc, (glibc / folder).rglob("*.h"), _GLIBC_PATCHES, libc)
    for directory in _holding("immintrin.h"):
        for header in Path(directory).glob("*intrin.h"):
            (libc / header.name).write_text("#include <cppyy_cuda/x86.h>\n")
    return str(cxx), str(libc)


@functools.cache
def _cuda_dirs() -> tuple[str, ...]:
    found = pathfinder.find_nvidia_header_directory("cudart")
    return (found,) if found else ()


def for_halves(words: set[str]) -> str:
    """CUDA's own headers for the halves that some code names. They must come before the prelude hides NVRTC."""
    names = [name for name in intrinsics.HALVES if name in intrinsics.declared]
    if not any("half" in word or "bfloat16" in word for word in words) or not names:
        return ""
    if not _cuda_dirs():
        raise CompileError("CUDA's headers for float16 are missing. Install them with: pip install nvidia-cuda-runtime")
    includes = "".join(f'#include "{_cuda_dirs()[0]}/{intrinsics.HALVES[name]}"\n' for name in names)
    return f"{_BEFORE_HALVES}{includes}#undef move\n{intrinsics.declared.get('half', '')}\n"


def environment(arch: str, defines: Sequence[str], include_dirs: Sequence[str]) -> Environment:
    libstdcxx, compilers = libstdcxx_dirs(), _holding("stdarg.h")
    installed = [d for d in cling.system_include_dirs() if d not in libstdcxx and d not in compilers]
    users = [d for d in dict.fromkeys(include_dirs) if d not in cling.system_include_dirs()]
    cxx, libc = _patched()
    front = [str(OURS), str(cling.HEADERS), str(OURS / "cxx"), cxx, *libstdcxx, str(OURS / "libc"), libc]
    glibc = [str(Path(_holding("bits/wordsize.h")[0], folder)) for folder in ("bits", "gnu", "sys")]
    return Environment(
        include_dirs=(*users, *front, *installed, *_cuda_dirs(), *compilers),
        standard_dirs=(*front, *glibc, *_cuda_dirs(), *compilers),
        installed_dirs=tuple(installed),
        defines=(f"CPPYY_CUDA_GCC={gcc_version()}", f"CPPYY_CUDA_ARCH={arch.rstrip('af')}0", *defines),
    )
