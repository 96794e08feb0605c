"""The include path of device code: Cling's own, with our replacement headers in front of the standard ones.

In come an architecture, macros and the user's folders, and out goes an `Environment` for the preprocessor. The device
uses the host's own libstdc++ and glibc headers, so that classes have the same layout. A replacement header of the same
name comes earlier on the path, usually includes the real one with `#include_next`, and adds what the device lacks.
"""

import ctypes
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuda import pathfinder

from cppyy_cuda import settings, temporary
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics

OURS = Path(__file__).parent / "headers"
# NVRTC and libclang read the prelude themselves, after the user's macros are gone.
_PRELUDE = "#include <cppyy_cuda/prelude.h>\n"
# These parts would add a tenth to a small kernel's compile. Any text that uses one has its word.
_ON_DEMAND = {
    "cppyy_cuda/overflow.h": "_overflow",
    "cppyy_cuda/statics.h": "cppyy_cuda::Stored",
    "forms.h": "cppyy_cuda",
}
PRELUDE_DIRS = (str(OURS), str(cling.HEADERS))

# CUDA's headers count on NVRTC's own std::move, which is turned off for libstdc++'s.
_BEFORE_HALVES = """#define CUDA_NO_HALF
#define CUDA_NO_BFLOAT16
#define move cppyy_cuda_move
namespace std { template <class T> T&& move(T& x) { return static_cast<T&&>(x); } }
"""
_X86_INTRINSIC = re.compile(r"\b(_(?:[a-z]|MM_|_rd|_builtin_ia32_)\w+)\s*\(")
# The C library shares /usr/include with every other library, so its headers are told by their folder or their notice.
_SYSTEM_FOLDERS = ("bits/", "gnu/", "sys/", "asm/", "asm-generic/", "linux/")
_GLIBC_NOTICE = b"This file is part of the GNU C Library"


@dataclass(frozen=True)
class Environment:
    """How the preprocessor finds headers, and the macros that it is given."""

    arch: str
    user_dirs: tuple[str, ...]
    system_dirs: tuple[str, ...]  # These are searched after the user's, in order.
    standard_dirs: tuple[str, ...]  # These hold nothing but standard headers: ours, libstdc++'s and the compiler's.
    installed_dirs: tuple[str, ...]
    defines: tuple[str, ...]

    def is_installed(self, path: str) -> bool:
        """Says whether a file is in a system's folder, where the user cannot edit it."""
        return is_under(path, self.installed_dirs)

    def is_standard(self, path: str) -> bool:
        """Says whether a file is a header of the C or C++ standard library, or a replacement for one."""
        names = (path[len(folder) + 1 :] for folder in self.installed_dirs if is_under(path, (folder,)))
        return is_under(path, self.standard_dirs) or any(_is_of_the_c_library(path, name) for name in names)


@functools.lru_cache(maxsize=8192)
def _is_of_the_c_library(path: str, name: str) -> bool:
    if name.startswith(_SYSTEM_FOLDERS):
        return True
    with open(path, "rb") as header:
        return name.count("/") < 2 and _GLIBC_NOTICE in header.read(500)


@functools.lru_cache(maxsize=8192)
def is_under(path: str, directories: tuple[str, ...]) -> bool:
    """Says whether a path is inside one of these folders, by its text alone."""
    return path.startswith(tuple(os.path.join(directory, "") for directory in directories))


def prelude_for(texts: Sequence[str]) -> str:
    """Gives the text that includes the prelude, with those of its optional parts that these texts may use."""
    used = (header for header, word in _ON_DEMAND.items() if any(word in text for text in texts))
    return _PRELUDE + "".join(f"#include <{header}>\n" for header in used)


def _holding(name: str) -> list[str]:
    """Gives those of Cling's system folders that have a header of this name."""
    return [directory for directory in cling.system_include_dirs() if Path(directory, name).is_file()]


def libstdcxx_dirs() -> list[str]:
    """Gives the folders of the libstdc++ that Cling uses. Raises `CompileError` if it has none."""
    if not _holding("bits/stl_vector.h"):
        raise CompileError("Cling has no libstdc++ headers. Install g++ (Debian: apt install g++).")
    return [directory for directory in cling.system_include_dirs() if "c++" in Path(directory).parts]


@functools.cache
def gcc_version() -> int:
    """Gives the major version of the GCC whose libstdc++ Cling uses."""
    configuration = Path(_holding("bits/c++config.h")[0], "bits/c++config.h").read_text()
    return int(re.findall(r"#define _GLIBCXX_RELEASE (\d+)", configuration)[0])


def x86_headers() -> list[Path]:
    """Gives the compiler's headers of x86 intrinsics, each of which the device replaces by cppyy_cuda/x86.h."""
    return [header for directory in _holding("immintrin.h") for header in Path(directory).glob("*intrin.h")]


@functools.cache
def x86_intrinsics() -> frozenset[str]:
    """Gives the names of the functions and macros in those headers."""
    return frozenset(name for header in x86_headers() for name in _X86_INTRINSIC.findall(header.read_text("latin-1")))


@functools.cache
def _generated() -> str:
    """Writes the replacement headers that are made from the system's own, and gives their folder.

    They are made at run time so that they match this system, and so that we ship none of its text.
    """
    scratch, glibc = temporary.scratch(), Path(_holding("bits/wordsize.h")[0])
    for path in (path for part in ("bits", "gnu", "sys") for path in (glibc / part).rglob("*.h") if path.is_file()):
        # Libraries must not see the processor, but glibc's types must keep their layout.
        if b"__x86_64__" in (text := path.read_bytes()):
            scratch.write(f"libc/{path.relative_to(glibc)}", text.replace(b"__x86_64__", b"__LP64__"))
    for header in x86_headers():
        scratch.write(f"libc/{header.name}", b"#include <cppyy_cuda/x86.h>\n")
    return os.path.dirname(scratch.write("libc/cppyy_cuda_bucket_counts.h", _bucket_counts().encode()))


def _bucket_counts() -> str:
    """Gives the primes that libstdc++ sizes its hash tables by, up to what a device could hold, and then 0."""
    primes = (ctypes.c_ulong * 256).in_dll(ctypes.CDLL("libstdc++.so.6"), "_ZNSt8__detail12__prime_listE")
    return f"namespace cppyy_cuda {{ const unsigned long BUCKET_COUNTS[] = {{{', '.join(map(str, primes))}, 0}}; }}\n"


@functools.cache
def _cuda_dirs() -> tuple[str, ...]:
    folder = pathfinder.find_nvidia_header_directory("cudart")
    return (folder,) if folder else ()


def for_halves(identifiers: set[str]) -> str:
    """Gives the text that includes CUDA's headers for `__half` and `__nv_bfloat16`, if these identifiers may use them.

    It must come before the prelude. Raises `CompileError` if the headers are not installed.
    """
    names = [name for name in intrinsics.HALVES if name in intrinsics.declared]
    if not names or not any("half" in name or "bfloat16" in name for name in identifiers):
        return ""
    if not _cuda_dirs():
        raise CompileError("CUDA's headers for float16 are missing. Install them with: pip install nvidia-cuda-runtime")
    includes = "".join(f'#include "{_cuda_dirs()[0]}/{intrinsics.HALVES[name]}"\n' for name in names)
    includes = os.fsencode(includes).decode("latin-1")
    aliases = "".join(intrinsics.declared.get(alias, "") for alias in intrinsics.HALF_ALIASES)
    return f"{_BEFORE_HALVES}{includes}#undef move\n{aliases}\n"


@functools.cache
def _system() -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Gives the `system_dirs`, `standard_dirs` and `installed_dirs` of every environment."""
    libstdcxx, compilers = libstdcxx_dirs(), _holding("stdarg.h")
    installed = [d for d in cling.system_include_dirs() if d not in libstdcxx and d not in compilers]
    installed += [folder for folder in _cuda_dirs() if folder not in installed]
    front = [str(OURS), str(OURS / "cxx"), *libstdcxx, str(OURS / "libc"), _generated()]
    return (*front, *installed, *compilers), (*front, *compilers), tuple(installed)


# Where `long double` computes as a double, code that iterates to its epsilon must have a double's.
_LIMITS_OF_A_DOUBLE = (
    *(f"__LDBL_{name}__=((long double)__DBL_{name}__)" for name in "EPSILON MIN MAX NORM_MAX DENORM_MIN".split()),
    *(f"__LDBL_{name}__=__DBL_{name}__" for name in "MANT_DIG DIG DECIMAL_DIG".split()),
    *(f"__LDBL_{end}_{name}__=__DBL_{end}_{name}__" for end in ("MIN", "MAX") for name in ("EXP", "10_EXP")),
    "__DECIMAL_DIG__=__DBL_DECIMAL_DIG__",
)


def environment(arch: str, defines: Sequence[str], include_dirs: Sequence[str]) -> Environment:
    """Gives the environment with these macros and folders of the user's. A system folder keeps its own place."""
    users = [folder for folder in dict.fromkeys(include_dirs) if folder not in cling.system_include_dirs()]
    limits = _LIMITS_OF_A_DOUBLE if arch and settings.current.long_double == "double" else ()
    return Environment(arch, tuple(users), *_system(), (*limits, *defines))


def system() -> Environment:
    """Gives the environment of the standard library, which is the same for every device and every user."""
    return environment("", (), ())


def _leave_the_parents_files() -> None:
    """A fork may outlive its parent, whose generated headers then go, so it makes its own."""
    for function in (_generated, _system):
        function.cache_clear()


os.register_at_fork(after_in_child=_leave_the_parents_files)
