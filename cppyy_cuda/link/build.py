"""Gives a kernel its program, from the disk cache where that still holds."""

from dataclasses import replace

from cppyy_cuda import disk_cache, progress
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.link import dependencies, pipeline
from cppyy_cuda.link.needs import Argument, Captured, Element
from cppyy_cuda.link.stages import Kernel, Linked, Parts, Program
from cppyy_cuda.marshal import globals as host
from cppyy_cuda.nvrtc.compiler import Target


def _key(kernel: Kernel, target: Target) -> str:
    shims = kernel.needs_of(Shim)
    schemas = [(sorted(n.schema.classes), sorted(n.schema.polymorphic)) for n in kernel.needs_of(Argument)]
    classes = sorted({need.cls.spelling for kind in (Element, Captured) for need in kernel.needs_of(kind)})
    names = sorted({shim.name for shim in shims})
    return disk_cache.key("parts", names, schemas, classes, target, kernel.has_other_code, dependencies.surroundings())


def _from_cache(kernel: Kernel, parts: Parts | None) -> Program | None:
    if parts is None or not parts.dependencies.hold():
        return None
    mirrors = host.relocated(parts.mirrors.values())
    if mirrors is None:
        return None
    parts = replace(parts, mirrors={mirror.symbol: mirror for mirror in mirrors})
    linked = Linked(kernel, parts.objects)
    return linked.program(parts) if linked.is_covered_by(parts) else None


def build(kernel: Kernel, target: Target) -> Program:
    try:
        key = _key(kernel, target)
        if program := _from_cache(kernel, disk_cache.load(key)):
            return program
        with progress.telling("compiling a kernel's C++ for the GPU"):
            parts, linked = pipeline.compile_and_link(kernel, target)
        disk_cache.store(key, parts)
        return linked.program(parts)
    except Refusal as refusal:
        raise CompileError(str(refusal)) from None
