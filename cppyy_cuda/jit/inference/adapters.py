"""Wraps lambdas, and functions such as `math.sin`, so that C++ can call them all in one way.

Numba cannot pass a closure as a value. This is closure conversion: out goes a plain function `adapted(captures,
arguments)` of two tuples, which Numba can compile, and the captured values travel beside it.
"""

import functools
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType


@functools.lru_cache(maxsize=256)
def of_function(function: Callable[..., object]) -> Callable[..., object]:
    """Adapts a built-in function or a NumPy ufunc, which captures nothing."""

    def adapted(captures: tuple[()], arguments: tuple[object, ...]) -> object:
        return function(*arguments)

    adapted.__name__ = adapted.__qualname__ = function.__name__
    return adapted


def _unpacking(names: list[str], whole: str) -> str:
    return f"{', '.join(names)}, = {whole}" if names else "pass"


def _only_code_in(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def of_closure(
    code: CodeType, default_count: int, scope: dict[str, object], fixed: Mapping[str, object]
) -> Callable[..., object]:
    """Adapts the code of a lambda or an inner function, whose globals are `scope`.

    The free variables in `fixed` have those values for good. The captures are the values of the others, and then those
    of the code's `default_count` default arguments.
    """
    free = [name for name in code.co_freevars if name not in fixed]
    parameters = [f"cppyy_cuda_{i}" for i in range(code.co_argcount)]
    count = len(parameters) - default_count
    lines = [
        "def adapted(cppyy_cuda_captures, cppyy_cuda_arguments):",
        _unpacking(free + parameters[count:], "cppyy_cuda_captures"),
        _unpacking(parameters[:count], "cppyy_cuda_arguments"),
        f"def cppyy_cuda_inner(): return {', '.join(code.co_freevars)}",
        f"return cppyy_cuda_inner({', '.join(parameters)})",
    ]
    source = "\n        ".join(lines)
    outer = _only_code_in(_only_code_in(compile(f"def around({', '.join(fixed)}):\n    {source}", __file__, "exec")))
    # The inner function has the same free variables, so the user's code can take its place. Numba inlines it.
    constants = tuple(code if isinstance(constant, CodeType) else constant for constant in outer.co_consts)
    outer = outer.replace(co_consts=constants, co_filename=code.co_filename, co_firstlineno=code.co_firstlineno)
    adapted = FunctionType(outer, scope, code.co_name, None, tuple(CellType(fixed[name]) for name in outer.co_freevars))
    adapted.__qualname__ = code.co_name
    return adapted


def free_variables(adapted: Callable[..., object]) -> tuple[str, ...]:
    """Returns the variables that the user's code in an adapted function reads from the function around it."""
    inner = (constant for constant in adapted.__code__.co_consts if isinstance(constant, CodeType))
    return tuple(name for code in inner for name in code.co_freevars)
