"""Reads what the declaration of a `__global__` function says about its launch: its bounds and its cluster.

Neither Cling nor NVRTC can be asked about those attributes, so they are taken from the text, and the compiler works out
their arguments.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.cxx import brackets, lexer, type_names
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.errors import Refusal
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS

_COMMENT = re.compile(lexer.COMMENT, re.DOTALL)


class _Head(NamedTuple):
    """What a `__global__` declaration says before its name. Each part may be empty."""

    template: str  # As in `template <int N>`.
    bounds: str  # The arguments of `__launch_bounds__`.
    cluster: str  # Those of `__cluster_dims__`.


class LaunchAttributes(NamedTuple):
    """`bounds` is None if there are some that cannot be worked out. Either is empty if it is not declared."""

    bounds: tuple[int, ...] | None
    cluster: tuple[int, ...]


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
                template = lexer.one_line(head.tokens[: head.after_template_heads()])
                yield _Head(template, _arguments(before, "__launch_bounds__"), _arguments(before, "__cluster_dims__"))


def _arguments(head: str, attribute: str) -> str:
    """Returns the arguments of an attribute in a declaration's head, or "" if it has none."""
    opening = re.search(rf"{attribute}\s*\(", head)
    closer = opening and brackets.partner(head, opening.end() - 1)
    return head[opening.end() : closer] if opening and closer else ""


def _evaluated(function: Function, head: _Head, arguments: str) -> tuple[int, ...] | None:
    """Returns an attribute's arguments as numbers, or None where they depend on a template argument that is deduced."""
    values = []
    for bound in type_names.split_list(arguments):
        if head.template and lexer.identifiers(bound) & lexer.identifiers(head.template):
            parameters = head.template.removeprefix("template")
            bound = f"[]{parameters}() {{ return {bound}; }}.template operator(){function.template_arguments}()"
        try:
            value = bound if bound.isdigit() else probe.value_of(f"int({bound})", SCALARS["int"], function.cuda_edition)
            values.append(int(str(value)))
        except Refusal:
            return None
    return tuple(values)


def attributes_of(function: Function) -> LaunchAttributes:
    """Raises `TypeError` if the function is not `__global__`, or if the shape of its cluster cannot be told."""
    if not (heads := set(_heads(function))):
        raise TypeError(f"{function.name} is not __global__. Call it from a kernel, or use cppyy_cuda.ufunc.")
    bounds = {_evaluated(function, head, head.bounds) for head in heads if head.bounds} or {()}
    clusters = {_evaluated(function, head, head.cluster) if head.cluster else () for head in heads}
    if len(clusters) > 1 or (cluster := clusters.pop()) is None:
        raise TypeError(
            f"the __cluster_dims__ of {function.name} cannot be told. Give its template arguments, and write the "
            "attribute alike in each declaration of that name."
        )
    return LaunchAttributes(bounds.pop() if len(bounds) == 1 else None, cluster)
