"""Gives lambdas, and functions such as math.sin, one shape: `adapted(captures, arguments)`."""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


@functools.cache
def of_function(function: Any) -> Callable[..., Any]:
    def adapted(captures: Any, arguments: Any) -> Any:
        return function(*arguments)

    adapted.__name__ = adapted.__qualname__ = function.__name__
    return adapted


def _unpacking(names: list[str], whole: str) -> str:
    return f"{', '.join(names)}, = {whole}" if names else "pass"


def of_closure(code: CodeType, default_count: int, scope: dict[str, Any]) -> Callable[..., Any]:
    """The captures are the values of the code's free variables, and then those of its default arguments."""
    free = list(code.co_freevars)
    parameters = [f"cppyy_cuda_{i}" for i in range(code.co_argcount)]
    count = len(parameters) - default_count
    lines = [
        "def adapted(cppyy_cuda_captures, cppyy_cuda_arguments):",
        _unpacking(free + parameters[count:], "cppyy_cuda_captures"),
        _unpacking(parameters[:count], "cppyy_cuda_arguments"),
        f"def cppyy_cuda_inner(): return {', '.join(free)}",
        f"return cppyy_cuda_inner({', '.join(parameters)})",
    ]
    module = compile("\n    ".join(lines), __file__, "exec")
    outer = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
    # The placeholder has the same free variables, so the user's code can take its place. Numba inlines it.
    constants = tuple(code if isinstance(constant, CodeType) else constant for constant in outer.co_consts)
    adapted = FunctionType(outer.replace(co_consts=constants), scope, code.co_name)
    adapted.__qualname__ = code.co_name
    return adapted
