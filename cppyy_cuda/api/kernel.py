"""`kernel`: launches a `__global__` function.

A C++ function comes in, and a launcher goes out. The function is compiled as a device function, and what is launched
is a kernel of Numba's that does nothing but call it, so its arguments are passed as those of any other kernel are. Its
`__launch_bounds__` are read from its declaration, and given to that kernel.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba import cuda

from cppyy_cuda.api import arguments, public
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.cxx import brackets, lexer, type_names
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.errors import Refusal, public_errors
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.jit.need_markers import NeedMarker
from cppyy_cuda.link.needs import Launched
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS

_BOUNDS = re.compile(r"__launch_bounds__\s*\(")
_COMMENT = re.compile(lexer.COMMENT, re.DOTALL)


class _Head(NamedTuple):
    """What a `__global__` declaration says before its name. Each part may be empty."""

    template: str  # As in `template <int N>`.
    bounds: str  # The arguments of `__launch_bounds__`.


def _texts(function: Function) -> list[str]:
    """Returns the texts that may declare the function, without their comments."""
    if function.cuda_edition:
        code = library.current()
        return [
            _COMMENT.sub(" ", text) for text in (code.source, *(h.decode("latin-1") for h in code.own_headers.values()))
        ]
    identifiers = lexer.identifiers(function.name)
    files = [_COMMENT.sub(" ", source.text) for source in session.sources.values() if source.path.endswith(".cu")]
    return [*(chunk.file.code for chunk in interpreter.index(compiler.usual_arch()).select(identifiers)), *files]


def _heads(function: Function) -> Iterator[_Head]:
    """Yields the head of each `__global__` declaration of the function's name."""
    for text in _texts(function):
        for use in re.finditer(rf"\b{re.escape(function.unqualified)}\s*\(", text):
            before = text[max(text.rfind(mark, 0, use.start()) for mark in ";{}") + 1 : use.start()]
            if "__global__" in before:
                head = TokenCursor(lexer.code(before, 0, len(before)))
                yield _Head(lexer.one_line(head.tokens[: head.after_template_heads()]), _bounds_in(before))


def _bounds_in(head: str) -> str:
    """Returns the arguments of the `__launch_bounds__` in a declaration's head, or "" if it has none."""
    opening = _BOUNDS.search(head)
    closer = opening and brackets.partner(head, opening.end() - 1)
    return head[opening.end() : closer] if opening and closer else ""


def _evaluated(function: Function, head: _Head) -> tuple[int, ...] | None:
    """Returns the launch bounds as numbers, or None where they depend on a template argument that is deduced."""
    values = []
    for bound in type_names.split_list(head.bounds):
        if head.template and lexer.identifiers(bound) & lexer.identifiers(head.template):
            parameters = head.template.removeprefix("template")
            bound = f"[]{parameters}() {{ return {bound}; }}.template operator(){function.template_arguments}()"
        try:
            value = bound if bound.isdigit() else probe.value_of(f"int({bound})", SCALARS["int"], function.cuda_edition)
            values.append(int(str(value)))
        except Refusal:
            return None
    return tuple(values)


class GlobalKernel:
    """Launches a `__global__` function. `dispatcher_for(count)` is the kernel that calls it with so many arguments."""

    def __init__(self, function: Function) -> None:
        heads = set(_heads(function))
        if not heads:
            raise TypeError(f"{function.name} is not __global__. Call it from a kernel, or use cppyy_cuda.ufunc.")
        bounded = [head for head in heads if head.bounds]
        self._function = function
        self._bounds = _evaluated(function, bounded[0]) if len(bounded) == 1 else None
        self._is_bounded = bool(bounded)
        self.dispatcher_for = functools.lru_cache(maxsize=64)(self._make_dispatcher)

    def __repr__(self) -> str:
        return f"<the kernel {self._function.name}>"

    def _make_dispatcher(self, count: int, threads: int = 0) -> cuda.dispatcher.CUDADispatcher:
        caller = arguments.forwarder(self._function, count, returns=False)
        marker = NeedMarker(Launched(self._function.unqualified))
        return cuda.jit(caller, link=[marker], launch_bounds=self._bounds or threads or None)

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError("a launch takes [grid, block], and may add a stream and bytes of dynamic shared memory")
        # Bounds that cannot be worked out must at least let this block run.
        block = configuration[1] if isinstance(configuration[1], tuple | list) else [configuration[1]]
        threads = int(math.prod(block)) if self._is_bounded and not self._bounds else 0

        @public_errors
        def launch(*given: object) -> None:
            if not cuda.is_available():
                raise RuntimeError(f"{self._function.name} needs a GPU, and none is available")
            self.dispatcher_for(len(given), threads)[configuration](*given)

        return launch


_kernels = functools.lru_cache(maxsize=256)(lambda function, generation: GlobalKernel(function))


@public
def kernel(f: object) -> GlobalKernel:
    """Returns what launches a `__global__` function or template, as in `kernel(f)[grid, block, stream, shared](...)`.

    `f` comes from `cppyy.gbl`, and may have been defined by `cppdef`, `cudadef` or an added `.cu` file.

    Raises `TypeError` if `f` is no `__global__` function. A launch raises `ValueError` for a wrong configuration,
    `RuntimeError` if there is no GPU, and what compiling a kernel does.
    """
    if not (function := arguments.cpp_function(f)):
        raise TypeError(f"kernel takes a __global__ function of C++, not {f!r}")
    return _kernels(function, (journal.redefinitions(function.name), session.cuda_edition))
