"""The include path of `cudadef` code.

Unlike host C++, that code goes to NVRTC without being preprocessed, so NVRTC must find its headers: ours, the user's,
NVIDIA's and the system's, in that order. NVRTC cannot read the host's standard library as it is, so replacement headers
forward `<tuple>`, `<cmath>` and the like to libcu++.
"""

import functools
import os
from pathlib import Path

from cuda import pathfinder

from cppyy_cuda import temporary
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc import headers as host_headers
from cppyy_cuda.reflect import cling

_PACKAGES = {
    ("curand",): "nvidia-curand",
    ("cub/", "thrust/", "cuda/", "nv/"): "nvidia-cuda-cccl",
    ("cuda_", "cooperative_groups", "vector_", "mma.h"): "nvidia-cuda-runtime",
}
_FORWARDED = """algorithm array bit cassert cfloat climits cmath complex concepts cstddef cstdint cstdlib cstring
functional limits numbers numeric optional span tuple type_traits utility variant""".split()
_INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")]


@functools.cache
def nvidia_dirs() -> tuple[str, ...]:
    """Gives the folders of those of NVIDIA's header packages that are installed."""
    folders = (pathfinder.find_nvidia_header_directory(name) for name in ("cccl", "cudart", "curand", "nvcc"))
    return tuple(dict.fromkeys(filter(None, folders)))


@functools.lru_cache(maxsize=4)
def _forwarders(scratch: temporary.Folder) -> str:
    """Writes the replacement headers for the standard library, and gives their folder."""
    texts = dict.fromkeys(("cstdio", "stdio.h", "device_launch_parameters.h"), "")  # NVRTC has what these declare.
    for header in (
        path for root in nvidia_dirs() for path in Path(root, "cuda/std").glob("*") if path.name in _FORWARDED
    ):
        # It may be included inside `extern "C"`, and some of these headers declare no namespace.
        text = f'#pragma once\nextern "C++" {{\n#include <cuda/std/{header.name}>\n}}\n'
        text += "namespace cuda { namespace std {} }\nnamespace std { using namespace ::cuda::std; }\n"
        if header.name == "cstdint":
            text += "".join(f"using ::cuda::std::{name};\n" for name in _INTEGERS)
        texts[header.name] = text
    for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdlib", "string"):
        texts[f"{name}.h"] = f"#include <c{name}>\n" if f"c{name}" in texts else ""
    for name, text in texts.items():
        scratch.write(f"forwarders/{name}", text.encode())
    return os.path.join(scratch.path, "forwarders")


def installed_dirs() -> list[str]:
    """Gives the system's folders, where other libraries' headers are."""
    return [*filter(None, os.environ.get("CPLUS_INCLUDE_PATH", "").split(":")), "/usr/local/include", "/usr/include"]


def include_dirs() -> list[str]:
    """Gives the whole include path, in the order in which it is searched."""
    ours = Path(__file__).parent / "headers", host_headers.OURS, cling.HEADERS
    users = [folder for folder in cling.added_include_dirs() if not folder.startswith(str(cling.HEADERS))]
    return [*map(str, ours), *users, *nvidia_dirs(), _forwarders(temporary.scratch()), *installed_dirs()]


def advice_on_missing(header: str) -> str:
    """Gives a sentence that tells the user how to get a header which NVRTC did not find."""
    for prefixes, package in _PACKAGES.items():
        if header.startswith(prefixes):
            suffix = "-cu12" if compiler.version()[0] == 12 else ""
            return f"Install it with: pip install {package}{suffix}"
    return "cudadef code has libcu++ for its standard library. Add your own folders with cppyy.add_include_path."
