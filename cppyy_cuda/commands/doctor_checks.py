"""A script that runs one of the doctor's checks: it prints a version and a place, or fails with the reason."""

import importlib.metadata
import importlib.util
import os
import platform
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path


def _platform() -> str:
    platforms = runpy.run_path(str(Path(__file__).parents[1] / "platforms.py"))
    if reason := platforms["why_unsupported"]():
        sys.exit(reason)
    return f"Python {platform.python_version()} on {platform.machine()}"


def _cppyy() -> str:
    import cppyy

    host = "ROOT's " if importlib.util.find_spec("cppyy_backend") is None else ""
    return f"{host}{cppyy.__version__}  {Path(cppyy.__file__).parent}"


def _one_cppyy() -> str:
    """Fail if there are two. ROOT's and pip's have one folder name, so either may overwrite parts of the other."""
    folders = {
        path for folder in sys.path if (path := Path(folder, "cppyy").resolve()).joinpath("__init__.py").is_file()
    }
    if importlib.util.find_spec("ROOT") and importlib.util.find_spec("cppyy_backend"):
        sys.exit("ROOT has a cppyy of its own, and another is installed beside it")
    if len(folders) > 1:
        sys.exit(f"there are several: {', '.join(sorted(map(str, folders)))}")
    return "no other is installed"


def _libclang() -> str:
    from clang import cindex

    cindex.Index.create()
    return f"{importlib.metadata.version('libclang')}  {cindex.conf.get_filename()}"


def _pyelftools() -> str:
    import elftools.elf.elffile

    return f"{elftools.__version__}  {Path(elftools.__file__).parent}"


def _numba_cuda() -> str:
    import numba
    import numba_cuda
    from numba import cuda

    if not numba_cuda.__version__.startswith("0.30."):
        sys.exit(f"{numba_cuda.__version__} has not been tested with cppyy_cuda, which uses its private names")
    return f"{numba_cuda.__version__} (Numba {numba.__version__})  {Path(cuda.__file__).parent}"


def _numba_cuda_mlir() -> str:
    if not (spec := importlib.util.find_spec("numba_cuda_mlir")):
        sys.exit("not installed; the extra `mlir` brings it")
    if not (version := importlib.metadata.version("numba-cuda-mlir")).startswith("0.6."):
        sys.exit(f'the kernels of {version} cannot use C++: pip install "numba-cuda-mlir==0.6.*"')
    return f"{version}  {Path(str(spec.origin)).parent}"


def _cuda_core() -> str:
    version = importlib.metadata.version("cuda-core")
    if tuple(map(int, version.split(".")[:2])) < (0, 7):
        sys.exit(f"{version} cannot link without a GPU")
    return version


def _numpy() -> str:
    import numpy

    return f"{numpy.__version__}  {Path(numpy.__file__).parent}"


def _nvrtc() -> str:
    from cuda import pathfinder
    from cuda.bindings import nvrtc

    path, version = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path, nvrtc.nvrtcVersion()[1:]
    if version < (12, 9):
        sys.exit(f"{path} is {version[0]}.{version[1]}, and 12.9 or later is needed")
    return f"{version[0]}.{version[1]}  {path}"


def _nvjitlink() -> str:
    from cuda import pathfinder
    from cuda.bindings import nvjitlink, nvrtc

    path, version = pathfinder.load_nvidia_dynamic_lib("nvJitLink").abs_path, tuple(nvjitlink.version())
    if version[0] != (compiler := nvrtc.nvrtcVersion()[1:])[0] or version < compiler:
        sys.exit(f"{path} is {version[0]}.{version[1]}, which cannot link for NVRTC {compiler[0]}.{compiler[1]}")
    return f"{version[0]}.{version[1]}  {path}"


def _libstdcxx() -> str:
    """Find libstdc++'s headers as Cling does, with no need for it to start."""
    source = "#include <bits/c++config.h>\n_GLIBCXX_RELEASE"
    lines = subprocess.run(["c++", "-xc++", "-E", "-"], input=source, capture_output=True, text=True).stdout.split("\n")
    places = [line.split('"')[1] for line in lines if "c++config.h" in line]
    if not places:
        sys.exit("c++ finds no bits/c++config.h")
    return (
        f"GCC {next(line for line in reversed(lines) if line.strip().isdigit()).strip()}  {Path(places[0]).parents[1]}"
    )


def _headers(*libraries: str) -> str:
    from cuda import pathfinder

    folders = {library: pathfinder.find_nvidia_header_directory(library) for library in libraries}
    for library in libraries:
        if not folders[library]:
            remedy = "; for cudadef: pip install nvidia-curand" if library == "curand" else ""
            sys.exit(f"no headers of {library}{remedy}")
    return ", ".join(dict.fromkeys(map(str, folders.values())))


def _gpu() -> str:
    from numba import cuda
    from numba.cuda.cudadrv.driver import driver

    if not cuda.is_available():
        sys.exit("none; kernels can be compiled but not run")
    version, device = driver.get_version(), cuda.get_current_device()
    name = device.name.decode() if isinstance(device.name, bytes) else device.name
    return "CUDA {}.{}  {}, sm_{}{}".format(*version, name, *device.compute_capability)


def _kernel(source: str) -> str:
    """Link a kernel that calls the `double doctor(double)` of this C++, and run it if there is a GPU."""
    import cppyy_cuda  # isort: skip
    import cppyy
    import numba
    import numpy as np
    from numba import cuda

    cppyy.cppdef(source)

    def kernel(out: "np.ndarray") -> None:
        out[0] = cppyy.gbl.doctor(out[0])

    with tempfile.TemporaryDirectory() as os.environ["CPPYY_CUDA_CACHE_DIR"]:
        if not cuda.is_available():
            return f"linked, {len(cppyy_cuda.compile(kernel, (numba.float64[::1],)).cubin)} bytes"
        cuda.jit(kernel)[1, 1](out := np.array([9.0]))
    if not np.isclose(out[0], expected := cppyy.gbl.doctor(9.0)):
        sys.exit(f"the GPU gave {out[0]}, and the host {expected}")
    return "ran on the GPU"


def _small_kernel() -> str:
    return _kernel("#include <cmath>\ndouble doctor(double x) { return std::sqrt(x); }")


def _standard_library() -> str:
    return _kernel(Path(__file__).with_name("headers").joinpath("standard_library.h").read_text())


CHECKS = {
    "platform": _platform,
    "cppyy": _cppyy,
    "one cppyy": _one_cppyy,
    "libclang": _libclang,
    "numba-cuda": _numba_cuda,
    "numba-cuda-mlir": _numba_cuda_mlir,
    "cuda-core": _cuda_core,
    "NumPy": _numpy,
    "pyelftools": _pyelftools,
    "NVRTC": _nvrtc,
    "nvJitLink": _nvjitlink,
    "libstdc++ headers": _libstdcxx,
    "CUDA headers": lambda: _headers("cudart", "cccl"),
    "cuRAND headers": lambda: _headers("curand"),
    "driver and GPU": _gpu,
    "small kernel": _small_kernel,
    "standard library": _standard_library,
}

if __name__ == "__main__":
    print(CHECKS[sys.argv[1]]())
