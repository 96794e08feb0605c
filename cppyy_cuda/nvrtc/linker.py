"""Runs nvJitLink, NVIDIA's run-time linker, which also does link-time optimisation and assembles.

In come modules of LTO-IR, PTX or machine code, and out comes PTX or a cubin. A link can take minutes and gigabytes and
cannot be interrupted, or may crash, so it runs in a worker, under the limits on memory and time. Only one that is known
to be quick, and that would have to wait for a worker to start, runs in this process.
"""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuda.bindings import nvjitlink

from cppyy_cuda import progress, workers
from cppyy_cuda.errors import CompileError

_MOST_BYTES_OF_SMALL_PTX = 100_000  # This is linked and assembled within a second.
_LEAST_BYTES_TO_SPLIT, _MOST_THREADS = 300_000, 4


class LinkInput(NamedTuple):
    """One module. Its `kind` is the name of one of nvJitLink's input types, such as "ltoir" or "ptx"."""

    kind: str
    code: bytes
    name: str = "module"


def is_small(ptx: Iterable[str]) -> bool:
    """Says whether a link that has given this PTX is quick, as one of the same modules to a cubin then is too."""
    return sum(map(len, ptx)) <= _MOST_BYTES_OF_SMALL_PTX


def link(inputs: Sequence[LinkInput], options: Sequence[str], *, is_quick: bool = False) -> tuple[bytes, str]:
    """Gives the linked PTX if the options have `-ptx`, and otherwise the cubin, with the linker's log.

    Raises `CompileError` if the link fails, and `Overrun` if it passes a limit.
    """
    # The linker's own cache would start CUDA in a worker.
    arguments = inputs, [*options, "-no-cache", *(_threads_for(inputs) if "-ptx" in options else ())]
    if is_quick and not workers.has_idle():
        return _link_here(*arguments)
    progress.step("linking")
    return workers.run("The linker", _link_here, *arguments)


def _threads_for(inputs: Sequence[LinkInput]) -> list[str]:
    """Gives the option by which a large program's functions are optimised side by side, in a link to PTX.

    The assembler has such an option too, but with it a large function passes the limit of memory.
    """
    is_large = sum(len(each.code) for each in inputs) >= _LEAST_BYTES_TO_SPLIT
    return [f"-split-compile={min(len(os.sched_getaffinity(0)), _MOST_THREADS)}"] if is_large else []


def _link_here(inputs: Sequence[LinkInput], options: Sequence[str]) -> tuple[bytes, str]:
    def fetch(what: str) -> bytes:
        buffer = bytearray(getattr(nvjitlink, f"get_{what}_size")(handle))
        if buffer:
            getattr(nvjitlink, f"get_{what}")(handle, buffer)
        return bytes(buffer)

    handle = nvjitlink.create(len(options), options)
    try:
        for kind, code, name in inputs:
            nvjitlink.add_data(handle, getattr(nvjitlink.InputType, kind.upper()), code, len(code), name)
        nvjitlink.complete(handle)
        code = fetch("linked_ptx").rstrip(b"\0") if "-ptx" in options else fetch("linked_cubin")
        return code, fetch("info_log").decode(errors="replace").rstrip("\0")
    except nvjitlink.nvJitLinkError:
        log = fetch("error_log").decode(errors="replace").rstrip("\0")
        raise CompileError(f"The kernel cannot be linked: {log.strip()[:500]}", log) from None
    finally:
        nvjitlink.destroy(handle)
