"""What Python's syntax or a function does with C++ operands. Typing and lowering both ask for it, so they agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
    """With no `call`, the result is `constant`, or with `is_first_operand` that operand."""

    type: types.Type
    call: Call | None = None
    sources: tuple[OperandSource | Captures | Callback, ...] = ()
    constant: Any = None
    is_first_operand: bool = False
    folded: Constant | None = None
    only_if: Call | None = None  # For an iterator, this tells whether there is a next element.
    # Before all else, the operand at each position is replaced by the result of an operation on it.
    prepared: tuple[tuple[int, "Operation"], ...] = ()
    # The operand at `chooser` has one of several types, and each has its own operation.
    branches: tuple["Operation", ...] = ()
    chooser: int = 0

    @property
    def result_type(self) -> types.Type:
        """For an iterator, this is the type of the element."""
        return self.type.first_type if self.only_if else self.type

    @property
    def makes_object(self) -> bool:
        if not self.call or self.call.result.reference or self.is_first_operand:
            return False
        return isinstance(self.result_type, ObjectType) and not self.result_type.nullable

    @property
    def leaves(self) -> list["Operation"]:
        return [leaf for branch in self.branches for leaf in branch.leaves] or [self]


@dataclass(frozen=True)
class Substitute:
    """A Python function that is compiled for the operands, and called in place of one that Numba lacks for them."""

    function: Callable[..., Any]


Describe = Callable[..., Operation | None]


def calling(call: Call, arguments: Arguments) -> Operation:
    return Operation(of_result(call.result), call, tuple(arguments.sources))


def on(*operands: types.Type) -> tuple[Arguments, list[str]]:
    """Gives the holes for some operands, and the C++ text of each."""
    arguments = Arguments()
    return arguments, [arguments.add(ty, OperandSource(i)) for i, ty in enumerate(operands)]


def demand(arguments: Arguments, patterns: Sequence[str], what: str, fixed: int = 1) -> Operation:
    """Gives the first valid pattern, or refuses with `what` and the compiler's reason."""
    if call := arguments.attempt(patterns, fixed):
        return calling(call, arguments)
    raise Refusal(f"{what}:\n  {arguments.why_not(patterns[0])}")


def refuse_override(ty: types.Type, *names: str) -> None:
    if found := as_object(ty):
        entities.refuse_override(TypeName(found.ctype), *names)


def is_cpp(ty: types.Type) -> bool:
    """Whether C++, and not Numba, says what operators do with it."""
    return bool(as_object(ty)) or isinstance(present(ty), AddressType)
