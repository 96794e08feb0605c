"""Placeholder declarations, for Cling, of CUDA's runtime API.

A `.cu` file often has host code that calls `cudaMalloc` and the like beside its kernels. So that cppyy can read it with
no CUDA toolkit, the types come from NVIDIA's own headers, and each function that the code names becomes a template that
takes any arguments and raises.
"""

import functools
import os
import re
from collections.abc import Set
from pathlib import Path

import cppyy
from cuda import pathfinder

from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics

STUBS = cling.HEADERS / "cuda_stubs"
_TYPE_HEADERS = ("driver_types.h", "texture_types.h", "surface_types.h")
# intrinsics.py declares the vector types, and the keywords are already macros.
_GUARDS = ("__VECTOR_TYPES_H__", "__HOST_DEFINES_H__", "__VECTOR_FUNCTIONS_H__", "__device_builtin__")
_NAME = re.compile(r"cuda[A-Z]\w+")
_FETCH = re.compile(r"(?:tex|surf)(?:[123]D|Cubemap)(?:Layered)?(?:fetch|Lod|Grad|gather|read|write)?")
_FLAG = re.compile(r"^#define (cuda[A-Z]\w+) +([^/\n]+)", re.MULTILINE)
_RESULTS = {"cudaGetErrorString": "const char*", "cudaGetErrorName": "const char*"}
_RESULTS["cudaCreateChannelDesc"] = "cudaChannelFormatDesc"
# What Cling has: names of the runtime, and "headers" and "types". It changes in the transaction of a `cppdef`.
_declared: set[str] = set()


@functools.cache
def _folder() -> str:
    return pathfinder.find_nvidia_header_directory("cudart") or ""


@functools.cache
def _functions() -> frozenset[str]:
    texts = (Path(_folder(), name).read_text("latin-1") for name in ("cuda_runtime_api.h", "cuda_runtime.h"))
    return frozenset(name for text in texts for name in re.findall(r"\b(cuda[A-Z]\w+)\(", text))


@functools.cache
def _type_names() -> frozenset[str]:
    return frozenset(
        name for header in _TYPE_HEADERS for name in _NAME.findall(Path(_folder(), header).read_text("latin-1"))
    )


@functools.cache
def _flags() -> dict[str, str]:
    """Gives the macros, such as cudaStreamNonBlocking, that the types' header hides together with its includes."""
    text = Path(_folder(), "driver_types.h").read_text("latin-1")
    return dict(_FLAG.findall(text.rpartition("__CUDA_INTERNAL_COMPILATION__")[0]))


def names_among(identifiers: Set[str]) -> set[str]:
    """Gives the identifiers that name something of the runtime. Fetches such as `tex2D` count only beside another such
    name.

    NVRTC knows these too, unless it is told to leave out what few programs use.
    """
    candidates = {name for name in identifiers if name.startswith(("cuda", "tex", "surf"))}
    own = {name for name in candidates if _NAME.fullmatch(name) and _folder() and name in _functions() | _type_names()}
    return own | {name for name in candidates if own and _FETCH.fullmatch(name)}


def _guards() -> str:
    return "".join(f"#ifndef {guard}\n#define {guard}\n#endif\n" for guard in _GUARDS)


def types() -> str:
    """Gives the C++ that declares the runtime's types, or "" while Cling does not have them."""
    if "types" not in _declared:
        return ""
    includes = "".join(f'#include "{os.path.join(_folder(), name)}"\n' for name in _TYPE_HEADERS)
    return f"{_guards()}#define __CUDA_INTERNAL_COMPILATION__\n{includes}#undef __CUDA_INTERNAL_COMPILATION__\n"


def open_headers() -> None:
    """Lets code include those of NVIDIA's headers that are plain C, such as cuComplex.h."""
    if _folder() and "headers" not in _declared and not cling.macros_among(["__HOST_DEFINES_H__"]):
        _declared.add("headers")
        intrinsics.declare(["dim3", "float2", "double2", "make_float2", "make_double2"])
        cling.declare_as_is(_guards())
        cppyy.add_include_path(str(STUBS))
        cppyy.add_include_path(_folder())


def has_real_headers() -> bool:
    """Says whether the user has given cppyy a CUDA toolkit, whose runtime the host then really calls."""
    search = {*cling.added_include_dirs(), *cling.system_include_dirs()} - {str(STUBS)}
    return "headers" not in _declared and any(os.path.isfile(os.path.join(f, "cuda_runtime_api.h")) for f in search)


def declare(names: Set[str]) -> None:
    """Declares the runtime's types, and these of its functions and flags, as `names_among` gave them."""
    if "types" not in _declared:
        open_headers()
        _declared.add("types")
        cling.load(cling.HEADERS / "device_only.h")
        with intrinsics.variables_undefined():  # The runtime's structs have fields of these names.
            cling.declare_as_is(types())
        # The device has this guard too, and libraries ask it whether they may use the runtime.
        cling.declare_as_is("#ifndef __CUDA_RUNTIME_H__\n#define __CUDA_RUNTIME_H__\n#endif")
    for name in sorted(names - _declared):
        _declared.add(name)
        if _FETCH.fullmatch(name):
            result = "void" if name.endswith("write") else "T"
            cling.declare(
                f'template <class T = void, class... A> {result} {name}(A...) {{ cppyy_cuda::device_only("{name}"); }}'
            )
        elif name in _flags():
            cling.declare(f"const auto {name} = {_flags()[name]};")
        elif name in _functions():
            head = f"template <class T = void, class... A> {_RESULTS.get(name, 'cudaError_t')} {name}(A&&...)"
            cling.declare(f'{head} {{ cppyy_cuda::no_runtime("{name}"); }}')
