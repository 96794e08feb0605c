"""Operands that stand for another object: a smart pointer, and a variable that holds one of several classes."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.operation import Describe, Operation, calling, on
from cppyy_cuda.jit.types import EitherType, ObjectType, SmartPointerType, present
from cppyy_cuda.reflect import cling, entities
from cppyy_cuda.reflect.entities import TypeName


@functools.cache
def is_smart_pointer(scope: TypeName) -> bool:
    python = entities.python_scope(scope)
    return isinstance(python, cling.Scope) and cling.is_smart_pointer(python)


def _pointee(ty: types.Type) -> Operation | None:
    ty = present(ty)
    if not isinstance(ty, ObjectType) or isinstance(ty, SmartPointerType) or not is_smart_pointer(TypeName(ty.ctype)):
        return None
    arguments, (x,) = on(ty)
    call = arguments.exactly(f"{x}.operator->()")
    found = call and calling(call, arguments)
    return found if found and isinstance(found.type, ObjectType) else None


def pointee_first(describe: Describe, count: int = 1) -> Describe:
    """cppyy shows a smart pointer as its object. So do the first `count` operands, unless only the pointer would do."""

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
    pointees = {position: step.type for position, step in steps}
    found = describe(*(pointees.get(position, ty) for position, ty in enumerate(operands)))
    if found is None or not steps:
        return found
    if found.call and found.is_first_operand:
        found = replace(found, type=present(operands[0]))
    return replace(found, prepared=(*steps, *found.prepared))


def for_each_class(context: Any, describe: Describe, operands: Sequence[types.Type]) -> Operation | None:
    """Describes the operation once for each class that an operand may have, as Python would find it at run time."""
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
        found = " and ".join(str(branch.type) for branch in branches)
        raise Refusal(f"this may be {either}, and the results have no type in common: {found}")
    return Operation(result, branches=tuple(branches), chooser=chooser)
