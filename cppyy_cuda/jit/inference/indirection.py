"""Operands that stand for another object: a smart pointer, and a variable that holds one of several classes.

Both are handled by wrapping a `Describe`, the function that gives an operation's meaning for plain operands. For a
smart pointer, the operation gets a first step that dereferences it. For several classes, it gets one branch for each.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.backends.protocols import TypingContext
from cppyy_cuda.jit.inference.operation import Describe, Operation, calling, on
from cppyy_cuda.jit.types import EitherType, ObjectType, SmartPointerType, present
from cppyy_cuda.reflect import entities, proxies
from cppyy_cuda.reflect.entities import TypeName


@functools.lru_cache(maxsize=1024)
def is_smart_pointer(scope: TypeName) -> bool:
    """Says whether cppyy treats a class as a smart pointer, and so shows it as the object that it points to."""
    python = entities.python_scope(scope)
    return isinstance(python, proxies.Scope) and proxies.is_smart_pointer(python)


def _pointee(ty: types.Type) -> Operation | None:
    """Returns the operation that dereferences a smart pointer, and None for any other operand."""
    ty = present(ty)
    if not isinstance(ty, ObjectType) or isinstance(ty, SmartPointerType) or not is_smart_pointer(TypeName(ty.ctype)):
        return None
    arguments, (x,) = on(ty)
    call = arguments.exactly(f"{x}.operator->()")
    step = call and calling(call, arguments)
    return step if step and isinstance(step.type, ObjectType) else None


def pointee_first(describe: Describe, count: int = 1) -> Describe:
    """Wraps `describe` so that smart pointers among the first `count` operands mean their pointees, as in cppyy.

    If that is refused, it tries with only the first of them dereferenced, and then with none.
    """

    def described(*operands: types.Type) -> Operation | None:
        steps = [(i, step) for i, ty in enumerate(operands[:count]) if (step := _pointee(ty))]
        if not steps:
            return describe(*operands)
        refusals = []
        for used in dict.fromkeys([tuple(steps), tuple(steps[:1]), ()]):
            try:
                return _through(describe, operands, used)
            except Refusal as refusal:
                refusals.append(refusal)
        raise refusals[0]

    return described


def _through(
    describe: Describe, operands: Sequence[types.Type], steps: tuple[tuple[int, Operation], ...]
) -> Operation | None:
    """Describes an operation whose operands at some positions are first replaced by the results of `steps`."""
    pointees = {position: step.type for position, step in steps}
    operation = describe(*(pointees.get(position, ty) for position, ty in enumerate(operands)))
    if operation is None or not steps:
        return operation
    if operation.call and operation.is_first_operand:
        operation = replace(operation, type=present(operands[0]))
    return replace(operation, prepared=(*steps, *operation.prepared))


def for_each_class(context: TypingContext, describe: Describe, operands: Sequence[types.Type]) -> Operation | None:
    """Describes an operation once for each class that an operand may have, so that it can branch at run time.

    Returns None if `describe` does for any class. Raises `Refusal` if the results have no common type.
    """
    chooser = next((i for i, ty in enumerate(operands) if isinstance(present(ty), EitherType)), None)
    if chooser is None:
        return describe(*operands)
    either, branches = present(operands[chooser]), []
    for member in either.members:
        branch = for_each_class(context, describe, [*operands[:chooser], member, *operands[chooser + 1 :]])
        if branch is None:
            return None
        branches.append(branch)
    result = context.unify_types(*(branch.type for branch in branches))
    if result is None:
        listed = " and ".join(str(branch.type) for branch in branches)
        raise Refusal(f"this may be {either}, and the results have no type in common: {listed}")
    return Operation(result, branches=tuple(branches), chooser=chooser)
