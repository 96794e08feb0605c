"""The entry point of link/: gives a kernel its program, by way of the disk cache where that still holds.

The cache keeps `Parts`, under a key made of the kernel's calls and of the session's state. The Python around the calls
is no part of the key, so kernels that make the same calls share an entry, and each is linked and analysed anew.
"""

from collections.abc import Iterable
from dataclasses import replace

from cppyy_cuda import collector, disk_cache, dump, progress, settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.link import dependencies, pipeline
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import Captured, Element, Launched, Need, is_of_host
from cppyy_cuda.link.program import Parts, Program
from cppyy_cuda.nvrtc import compiler, user_options
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.hosts import host


def should_fuse(needs: Iterable[Need], fastmath: bool) -> bool:
    """Says whether a kernel with these needs may fuse multiplications and additions.

    One that reaches host C++ may not unless the user asks, so that it rounds as the host does. That goes for its Python
    too, which is one piece of code with the C++ after inlining. CUDA C++ alone keeps CUDA's default.
    """
    is_asked = fastmath or user_options.has_fast_math() or settings.current.fma
    return user_options.fusing(default=is_asked or not any(map(is_of_host, needs)))


def build(kernel: Kernel, target: Target) -> Program:
    """Compiles, links and checks the C++ of a kernel. Raises `CompileError`, with the cause, if it cannot run."""
    compiler.check_the_linker()
    with dump.kernel(kernel.name), collector.paused():
        try:
            _add_implied_headers(kernel)
            key = _key(kernel, target)
            # A dump is to show every stage, and the cache would skip most of them.
            if program := None if dump.is_on() else _from_cache(kernel, target, disk_cache.load(key)):
                return program
            with progress.telling("compiling a kernel's C++ for the GPU"):
                parts, program = pipeline.compile_and_link(kernel, target)
            user_options.refuse_ineffective()  # NVRTC has had its say on those that it does not know.
            disk_cache.store(key, parts)
            return program
        except Refusal as refusal:
            raise CompileError(str(refusal)) from None


def _add_implied_headers(kernel: Kernel) -> None:
    """Adds to the journal the headers that the host finds by itself, as ROOT does. The key has to cover those too."""
    if host.knows_unincluded_headers:
        calls = "\n".join(shim.device_source for shim in kernel.needs_of(Shim) if not shim.is_cuda)
        background.catch_up(definitions.with_names(f"{definitions.needed_by(calls)}\n{calls}"))


def _key(kernel: Kernel, target: Target) -> str:
    schemas = [argument.schema.described() for argument in kernel.arguments]
    classes = sorted({need.cls.spelling for need in kernel.needs if isinstance(need, Element | Captured)})
    names = sorted({shim.name for shim in kernel.needs_of(Shim)})
    names += [need.name for need in kernel.needs_of(Launched)]
    return disk_cache.key("parts", names, schemas, classes, target, kernel.has_other_code, dependencies.surroundings())


def _from_cache(kernel: Kernel, target: Target, parts: Parts | None) -> Program | None:
    if parts is None:
        dump.log.debug("the disk cache has no entry for these calls")
        return None
    variables = parts.variables.in_this_process() if parts.dependencies.hold() else None
    if variables is None:
        dump.log.debug("the disk cache's entry is stale: a file or a variable has changed")
        return None
    program = pipeline.link_cached(kernel, target, replace(parts, variables=variables))
    dump.log.debug("the disk cache's entry %s", "is used" if program else "does not cover this kernel")
    return program
