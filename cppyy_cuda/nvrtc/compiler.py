"""Runs NVRTC, which needs no driver through these bindings, and reads its errors."""

import ctypes
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvrtc

from cppyy_cuda import disk_cache, settings, workers
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import diagnostics
from cppyy_cuda.nvrtc.diagnostics import Diagnostic


@dataclass(frozen=True)
class Target:
    arch: str  # as "90" or "90a"
    lto: bool
    debug: bool = False
    lineinfo: bool = False
    fastmath: bool = False
    raises: bool = False  # A launch may ask that a stop ends only its thread and is reported, in place of a trap.

    @property
    def options(self) -> list[str]:
        wanted = {
            "-dlto": self.lto,
            "-DCPPYY_CUDA_REPORTS_FAILURE": self.debug or self.raises,
            "-lineinfo": self.lineinfo or self.debug,
            "--use_fast_math": self.fastmath,
        }
        return [f"-arch=compute_{self.arch}", "-rdc=true", *(option for option, on in wanted.items() if on)]


@dataclass(frozen=True)
class Output:
    code: bytes | None  # None if it failed
    log: str

    @property
    def errors(self) -> list[Diagnostic]:
        return diagnostics.errors_in(self.log)


def _checked(status: Any, *values: Any) -> Any:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"NVRTC failed with {status.name}")
    return values[0] if len(values) == 1 else values


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    buffer = bytearray(_checked(*get_size(program)))
    _checked(*get(program, buffer))
    return bytes(buffer)


@functools.cache
def check_the_linker() -> None:
    """An older one rejects NVRTC's code, with a message that does not say why."""
    linker, own = tuple(nvjitlink.version()), version()
    if linker < own or linker[0] != own[0]:
        raise CompileError(
            f"nvJitLink {linker[0]}.{linker[1]} cannot link the code of NVRTC {own[0]}.{own[1]}. Install one that is "
            "no older; `cppyy-cuda doctor` shows where each is."
        )


@functools.cache
def version() -> tuple[int, int]:
    return tuple(_checked(*nvrtc.nvrtcVersion()))


@functools.cache
def identity() -> tuple[object, ...]:
    """Tells builds of the CUDA compilers apart, without starting one."""
    paths = [pathfinder.load_nvidia_dynamic_lib(name).abs_path or "" for name in ("nvrtc", "nvJitLink", "nvvm")]
    return tuple((path, disk_cache.stamp(path)) for path in paths)


@functools.cache
def usual_arch() -> str:
    """For questions that come before any kernel: the first GPU's, or a recent one.

    It asks the management library, as no fork of a process that has started CUDA can use it.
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
    nvrtc.nvrtcSetPCHHeapSize(2 << 30)  # address space, not memory; CUB overflows the default


def run(source: bytes, options: Sequence[str]) -> Output:
    """Compiles source in a worker, to LTO-IR if the options say `-dlto`, and otherwise to PTX.

    Errors in the source are in the output. Raises `CompileError` if NVRTC rejects an option, as it then reads no
    source.
    """
    # NVRTC's own cache would start CUDA in the worker.
    output: Output = workers.run("NVRTC", _run_here, source, [*options, "--no-cache"])
    if output.code is None and (complaint := diagnostics.option_error(output.log)):
        given = [option for option in settings.current.nvrtc_options if option in options]
        origin = f" It was given {given} by configure(nvrtc_options=...)." if given else ""
        raise CompileError(f"NVRTC rejects an option: {complaint}.{origin}", output.log)
    return output


def code_of(source: str, options: Sequence[str]) -> bytes:
    """Compiles text of our own, in which an error is no fault of the user's C++."""
    output = run(source.encode(), options)
    if output.code is None:
        raise CompileError(f"NVRTC failed: {output.log.strip()[-500:]}", output.log)
    return output.code


def _run_here(source: bytes, options: Sequence[str]) -> Output:
    if "--pch" in options:
        _make_room_for_precompiled_headers()
    program = _checked(*nvrtc.nvrtcCreateProgram(source, b"<kernel's C++>", 0, [], []))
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
