"""Gives a kernel its program, from the disk cache where that still holds."""

from dataclasses import replace

from cppyy_cuda import disk_cache, progress
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.link import dependencies, pipeline, sharing
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import Captured, Element, Launched
from cppyy_cuda.link.program import FAILURE, Parts, Program
from cppyy_cuda.link.stages import Linked
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.hosts import host


def _key(kernel: Kernel, target: Target) -> str:
    schemas = [argument.schema.described() for argument in kernel.arguments]
    classes = sorted({need.cls.spelling for kind in (Element, Captured) for need in kernel.needs_of(kind)})
    names = sorted({shim.name for shim in kernel.needs_of(Shim)})
    names += [need.name for need in kernel.needs_of(Launched)]
    return disk_cache.key("parts", names, schemas, classes, target, kernel.has_other_code, dependencies.surroundings())


def _add_implied_headers(kernel: Kernel) -> None:
    """They must be in the journal before the key is made of it."""
    if host.knows_unincluded_headers:
        calls = "\n".join(shim.device_source for shim in kernel.needs_of(Shim) if not shim.is_cuda)
        background.catch_up(definitions.with_names(f"{definitions.needed_by(calls)}\n{calls}"))


def _from_cache(kernel: Kernel, target: Target, parts: Parts | None) -> Program | None:
    """Other Python may have made the parts, so this link must raise no question that was not settled then."""
    variables = parts.variables.in_this_process() if parts and parts.dependencies.hold() else None
    if parts is None or variables is None:
        return None
    parts, linked = replace(parts, variables=variables), Linked(kernel, parts.objects, target, parts.stopped)
    known, address_table = linked.mirrors(variables.mirrors), parts.transferred.address_table
    schemas = {symbol: mirror.schema() for symbol, mirror in known.items()}
    linked = linked.placed(linked.effects(schemas, address_table))
    effects = linked.effects(schemas, address_table)
    every_schema = [*schemas.values(), *(argument.schema for argument in kernel.arguments)]
    is_settled = (
        {symbol.name for symbol in linked.needed(effects)} <= {*known, FAILURE, *parts.external}
        and {symbol.name for symbol in linked.reached if symbol.defined and not symbol.is_function} <= parts.defined
        and parts.transferred.covers(transferred_types.of(every_schema, transferred_types.Use().with_effects(effects)))
        and not any(sharing.objections_to(linked, parts, schemas))
    )
    return linked.program(parts, schemas) if is_settled else None


def build(kernel: Kernel, target: Target) -> Program:
    compiler.check_the_linker()
    try:
        _add_implied_headers(kernel)
        key = _key(kernel, target)
        if program := _from_cache(kernel, target, disk_cache.load(key)):
            return program
        with progress.telling("compiling a kernel's C++ for the GPU"):
            parts, program = pipeline.compile_and_link(kernel, target)
        disk_cache.store(key, parts)
        return program
    except Refusal as refusal:
        raise CompileError(str(refusal)) from None
