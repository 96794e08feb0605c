"""`Operation`, the description of what one piece of Python does with C++ operands, and helpers that make one.

It depends on the operands' types alone. Type inference reads its type, and lowering asks for it again and emits it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.arguments import Arguments, Captures, OperandSource
from cppyy_cuda.jit.inference.functors import Callback
from cppyy_cuda.jit.types import AddressType, ObjectType, as_object, of_result, present
from cppyy_cuda.link.needs import Constant
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.entities import TypeName


@dataclass(frozen=True)
class Operation:
    """What one Python operation computes, and the type of its result.

        with `branches`            whichever branch the class of the operand at `chooser` selects
        with `is_first_operand`    operand 0 as a `type`, after any `call` has run for its effect
        with a `call`              that C++ expression, whose placeholders are filled from `sources`
        otherwise                  `constant`, which is None for an entity

    `folded` names the C++ constant that `constant` was read from, so that the link and the cache can check it.
    """

    type: types.Type
    call: Call | None = None
    sources: tuple[OperandSource | Captures | Callback, ...] = ()
    constant: object = None
    is_first_operand: bool = False
    folded: Constant | None = None
    only_if: Call | None = None  # For an iterator, this tells whether there is a next element.
    has_index: Call | None = None  # For an item, this tells whether the index is in range. If not, the kernel stops.
    wraps: bool = False  # An integer that does not fit is cut short, as ctypes does, and not checked.
    # Before all else, the operand at each position is replaced by the result of an operation on it.
    prepared: tuple[tuple[int, "Operation"], ...] = ()
    # The operand at `chooser` has one of several types, and each has its own operation.
    branches: tuple["Operation", ...] = ()
    chooser: int = 0

    @property
    def result_type(self) -> types.Type:
        """The type of the result, which for a step of an iterator is that of the element."""
        return self.type.first_type if self.only_if else self.type

    @property
    def makes_object(self) -> bool:
        """Whether the result is a new object, which needs storage."""
        if not self.call or self.call.result.reference or self.is_first_operand:
            return False
        return isinstance(self.result_type, ObjectType) and not self.result_type.nullable

    @property
    def leaves(self) -> list["Operation"]:
        """The operations at the ends of all branches, or this one if it has none."""
        return [leaf for branch in self.branches for leaf in branch.leaves] or [self]


@dataclass(frozen=True)
class Substitute:
    """A Python function that is compiled for the operands, and called in place of one that Numba lacks for them."""

    function: Callable[..., object]


# A describer takes the types of the operands, and returns None if they are not C++.
Describe = Callable[..., Operation | None]


def calling(call: Call, arguments: Arguments) -> Operation:
    """Returns the operation that evaluates a valid call, whose placeholders are those of `arguments`."""
    return Operation(of_result(call.result), call, tuple(arguments.sources))


def on(*operands: types.Type) -> tuple[Arguments, list[str]]:
    """Returns the placeholders for these operands, in order, and the C++ text of each."""
    arguments = Arguments()
    return arguments, [arguments.add(ty, OperandSource(i)) for i, ty in enumerate(operands)]


def demand(arguments: Arguments, patterns: Sequence[str], what: str, fixed: int = 1) -> Operation:
    """Returns the operation for the first valid pattern, or raises `Refusal` with `what` and the compiler's reason.

    The first `fixed` placeholders get none of cppyy's conversions.
    """
    if call := arguments.attempt(patterns, fixed):
        return calling(call, arguments)
    raise Refusal(f"{what}:\n  {arguments.why_not(patterns[0])}")


def refuse_override(ty: types.Type, *names: str) -> None:
    """Raises `Refusal` if the user has replaced one of these methods of an object's class in Python."""
    if this := as_object(ty):
        entities.refuse_override(TypeName(this.ctype), *names)


def is_cpp(ty: types.Type) -> bool:
    """Says whether this is an object or a C++ pointer, so that C++ and not Numba says what operators do with it."""
    return bool(as_object(ty)) or isinstance(present(ty), AddressType)
