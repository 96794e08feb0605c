"""Runs NVRTC, NVIDIA's run-time compiler, which needs neither a driver nor a GPU.

In come source text and options, and out come LTO-IR or PTX and the log. Each run is in a worker process, under its
limits on memory and time, so a compile that runs away or crashes does not take the session with it.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvrtc

from cppyy_cuda import disk_cache, settings, workers
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import diagnostics, user_options
from cppyy_cuda.nvrtc.diagnostics import Diagnostic


@dataclass(frozen=True)
class Target:
    """What a kernel's C++ is compiled for: the GPU, and those of the kernel's options that reach the C++."""

    arch: str  # This is the compute capability, as "90" or "90a".
    lto: bool  # The code is LTO-IR, to be optimised together with the Python at the link. Otherwise it is PTX.
    debug: bool = False
    lineinfo: bool = False
    fastmath: bool = False
    raises: bool = False  # A launch may ask that a stop ends only its thread and is reported, in place of a trap.
    fuses: bool = True  # A multiplication and an addition may become one instruction, which rounds only once.

    @property
    def options(self) -> list[str]:
        """The options that tell NVRTC so."""
        wanted = {
            "-dlto": self.lto,
            "-DCPPYY_CUDA_REPORTS_FAILURE": self.debug or self.raises,
            "-lineinfo": self.lineinfo or self.debug,
            "--use_fast_math": self.fastmath and not user_options.has_fast_math(),
            "--fmad=false": not self.lto and not self.fuses and user_options.fusing(default=True),
        }
        return [f"-arch=compute_{self.arch}", "-rdc=true", *(option for option, on in wanted.items() if on)]

    @property
    def link_options(self) -> tuple[str, ...]:
        """The options for nvJitLink, which generates the code under LTO and so decides how it rounds."""
        return (*(() if self.fuses else ("-fma=0", "-Xptxas=--fmad=false")), *user_options.for_linker())


@dataclass(frozen=True)
class Output:
    """The result of one run of NVRTC."""

    code: bytes | None  # This is None if the compile failed.
    log: str

    @property
    def errors(self) -> list[Diagnostic]:
        """The errors in the log, in order."""
        return diagnostics.errors_in(self.log)


def _check(status: nvrtc.nvrtcResult) -> None:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"NVRTC failed with {status.name}")


def _fetch(
    program: nvrtc.nvrtcProgram,
    get_size: Callable[[nvrtc.nvrtcProgram], tuple[nvrtc.nvrtcResult, int]],
    get: Callable[[nvrtc.nvrtcProgram, bytearray], tuple[nvrtc.nvrtcResult]],
) -> bytes:
    """Gives one output of a compiled program, by NVRTC's pair of functions for it."""
    status, size = get_size(program)
    _check(status)
    buffer = bytearray(size)
    _check(*get(program, buffer))
    return bytes(buffer)


@functools.cache
def check_the_linker() -> None:
    """Raises `CompileError` if nvJitLink cannot link this NVRTC's code. Its own message would not say why."""
    linker, own = tuple(nvjitlink.version()), version()
    if linker < own or linker[0] != own[0]:
        raise CompileError(
            f"nvJitLink {linker[0]}.{linker[1]} cannot link the code of NVRTC {own[0]}.{own[1]}. Install one that is "
            "no older; `cppyy-cuda doctor` shows where each is."
        )


@functools.cache
def version() -> tuple[int, int]:
    """Gives NVRTC's major and minor version."""
    status, major, minor = nvrtc.nvrtcVersion()
    _check(status)
    return major, minor


@functools.cache
def identity() -> tuple[object, ...]:
    """Gives a value for cache keys that changes whenever NVRTC, nvJitLink or NVVM does."""
    paths = [pathfinder.load_nvidia_dynamic_lib(name).abs_path or "" for name in ("nvrtc", "nvJitLink", "nvvm")]
    return tuple((path, disk_cache.stamp(path)) for path in paths)


@functools.cache
def usual_arch() -> str:
    """Gives the architecture to use before any kernel has named one: the first GPU's, or "90" if there is none.

    It asks NVML and not the driver, as no fork of a process that has initialised CUDA can use it.
    """
    device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return "90"
    if nvml.nvmlInit_v2() == 0:
        if nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)) == 0:
            nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor))
        nvml.nvmlShutdown()
    if not major.value:
        return "90"
    return f"{major.value}{minor.value}{'a' if major.value >= 9 else ''}"  # numba-cuda spells it so.


@functools.cache
def _make_room_for_precompiled_headers() -> None:
    nvrtc.nvrtcSetPCHHeapSize(2 << 30)  # This reserves only addresses. CUB overflows the default size.


def run(
    source: bytes, options: Sequence[str], *, is_quick: bool = False, once_sent: Callable[[], None] | None = None
) -> Output:
    """Compiles a source, to LTO-IR if the options say `-dlto` and otherwise to PTX.

    Errors in the source are in the output, and are not raised. Raises `Overrun` if NVRTC passes a limit or crashes.
    A fixed text of our own can do neither. It `is_quick`, and is compiled in this process, with no wait for a worker.
    `once_sent` is called when the worker has the job, to start other work that must not take that worker first.
    """
    arguments = source, [*options, "--no-cache"]  # NVRTC's own cache would start CUDA.
    finish = functools.partial(_run_here, *arguments) if is_quick else workers.begin("NVRTC", _run_here, *arguments)
    if once_sent:
        once_sent()
    output = finish()
    if output.code is None and (complaint := diagnostics.option_error(output.log)):
        given = [option for option in settings.current.nvrtc_options if option in options]
        origin = f" It was given {given} by configure(nvrtc_options=...)." if given else ""
        raise CompileError(f"NVRTC rejects an option: {complaint}.{origin}", output.log)
    return output


def code_of(source: str, options: Sequence[str], *, is_quick: bool = False) -> bytes:
    """Compiles generated text that has none of the user's C++, and gives its code. Any error raises `CompileError`."""
    output = run(source.encode(), options, is_quick=is_quick)
    if output.code is None:
        raise CompileError(f"NVRTC failed: {output.log.strip()[-500:]}", output.log)
    return output.code


def _run_here(source: bytes, options: Sequence[str]) -> Output:
    if "--pch" in options:
        _make_room_for_precompiled_headers()
    status, program = nvrtc.nvrtcCreateProgram(source, b"<kernel's C++>", 0, [], [])
    _check(status)
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [os.fsencode(option) for option in options])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            code = None
        elif "-dlto" in options:
            code = _fetch(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR)
        else:
            code = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        return Output(code, os.fsdecode(log))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
