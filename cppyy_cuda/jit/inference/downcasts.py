"""Refuses what cppyy's automatic downcast would give another meaning.

cppyy shows a returned `Base&` or `Base*` as the object's own class, so `get().size()` calls a `size` that hides the
base's, and `f(get())` chooses an overload for that class. Compiled code knows only the declared class. An object whose
class is certain, such as an argument or one that the code has made, is never refused.
"""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from numba import types
from numba.core.utils import OPERATORS_TO_BUILTINS

from cppyy_cuda import disk_cache
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.operation import Describe, Operation
from cppyy_cuda.jit.types import MethodType, ObjectType, present
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.session import session

# Each of Python's operations on an object looks up these C++ names.
_NAMES: dict[object, tuple[str, ...]] = {
    **{function: (f"operator{symbol}",) for function, symbol in OPERATORS_TO_BUILTINS.items()},
    **dict.fromkeys((operator.getitem, operator.setitem), ("operator[]",)),
    **dict.fromkeys((iter, "getiter"), ("begin", "end")),
    **dict.fromkeys((bool, operator.truth, operator.not_), ("operator bool",)),
    operator.contains: ("find", "contains"),
    len: ("size",),
    int: ("operator int", "operator long"),
    float: ("operator double", "operator float"),
}


@functools.lru_cache(maxsize=256)
def _names_that_differ(name: str, chunk_count: int) -> Mapping[str, str]:
    """`chunk_count` is part of the key, as any new C++ may bring a derived class."""
    # These are imported here so that importing us stays quick.
    from cppyy_cuda.frontend.index import derived_classes, interpreter
    from cppyy_cuda.link import dependencies
    from cppyy_cuda.nvrtc import compiler

    def search() -> dict[str, str]:
        chunks = interpreter.index(compiler.usual_arch()).chunks
        return derived_classes.names_that_differ(name, [d for chunk in chunks for d in chunk.file.declarations])

    return disk_cache.remembered(disk_cache.key("downcasts", name, dependencies.surroundings()), search)


def _differing(ctype: cpp.Type) -> Mapping[str, str]:
    if not isinstance(ctype, cpp.Class) or not ctype.polymorphic or ctype.cuda_only:
        return {}
    return _names_that_differ(ctype.name, len(session.chunks))


def _as_a_pointer(operation: Operation) -> Operation:
    """Gives a returned reference the type of a pointer, as cppyy does, if a downcast could matter to it."""
    ty, call = operation.type, operation.call
    is_reference = call and call.result.reference and not operation.is_first_operand and type(ty) is ObjectType
    return replace(operation, type=ObjectType(ty.ctype, True)) if is_reference and _differing(ty.ctype) else operation


def names_of(function: object) -> tuple[str, ...]:
    """Returns the C++ names that one of Python's operators or built-in functions looks up."""
    return _NAMES.get(function, ())


def _refuse(names: Sequence[str], operands: Iterable[types.Type]) -> None:
    for ty in operands:
        this = ty.this if isinstance(ty, MethodType) else present(ty)
        if names and isinstance(this, ObjectType) and this.nullable:
            for name in (name for name in names if name in _differing(this.ctype)):
                raise Refusal(
                    f"this {this.ctype.name} may be a {_differing(this.ctype)[name]}, for which cppyy would find "
                    f"another {name}, and the device has no run-time type information to tell. Use it from C++."
                )


def checked(describe: Describe, names: Sequence[str]) -> Describe:
    """Wraps a describer whose operation looks up these C++ names, and that of its callee, if it has one.

    The result raises `Refusal` if an operand may be of a derived class for which one of them means something else.
    """

    def described(*operands: types.Type) -> Operation | None:
        operation = describe(*operands)
        if operation is None:
            return None
        callee = operands[0].function if isinstance(operands[0], MethodType) else getattr(operands[0], "entity", None)
        called = [callee.unqualified] if isinstance(callee, Function) else []
        pointees = [step.type for _, step in operation.prepared]
        _refuse([*names, *called], [*operands, *pointees])
        return _as_a_pointer(operation)

    return described
