"""Expressions with typed holes: the one description behind calls, fields, operators and conversions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum as Choice
from enum import auto

from cppyy_cuda.reflect.types import BY_CODE, Enum, Pointer, Scalar, Sized, Void

Spell = Callable[[str], str]
_ADDRESS = Pointer(Void())
_LONG = BY_CODE["i8"]


class Form(Choice):
    """How a value is written into the expression."""

    VALUE = auto()  # a number, an enum or a pointer, as a temporary
    ANY_ENUM = auto()  # an integer that converts to an enum
    ELEMENT = auto()  # a number that is an array's element, as a reference
    OBJECT = auto()
    MOVED = auto()
    POINTER = auto()  # an object's address
    POINTEE = auto()  # what a smart pointer holds
    POINTEE_POINTER = auto()
    DATA = auto()  # an array's first element's address
    SIZED = auto()
    SPAN = auto()


@dataclass(frozen=True)
class Hole:
    type: Sized
    form: Form
    literal: bool = False  # an integer whose type Python left open
    nullable: bool = False
    const: bool = False
    rank: int = 0

    @property
    def wires(self) -> tuple[Sized, ...]:
        """What crosses the boundary for it. Integers cross as `long`, so no ABI has to agree on widening."""
        if self.form in (Form.SIZED, Form.SPAN):
            return (_ADDRESS, *[_LONG] * self.rank)
        if self.form in (Form.VALUE, Form.ANY_ENUM):
            return wires_of(self.type)
        return (_ADDRESS,)

    @property
    def name(self) -> str:
        """For messages."""
        if self.form is Form.DATA:
            return f"{'const ' * self.const}{self.type.name}*"
        return self.type.name

    def write(self, wires: list[str], spell: Spell = str) -> str:
        """The C++ expression, from the names of its wires."""
        plain = spell(self.type.spelling + " const" * self.const)
        pointer = f"static_cast<{plain}*>({wires[0]})"
        place = f"cppyy_cuda::present({pointer})" if self.nullable else f"(*{pointer})"
        sized = f"cppyy_cuda::Sized<{plain}, {self.rank}>{{{pointer}, {{{', '.join(wires[1:])}}}}}"
        match self.form:
            case Form.VALUE if isinstance(self.type, Scalar) and self.type.kind in "hH":
                return f"cppyy_cuda::from_bits<{plain}>({wires[0]})"
            case Form.VALUE:
                return f"cppyy_cuda::Type<{plain}>({', '.join(wires)})"
            case Form.ANY_ENUM:
                return f"cppyy_cuda::AnyEnum<{plain}>{{static_cast<{plain}>({wires[0]})}}"
            case Form.ELEMENT | Form.OBJECT:
                return place
            case Form.MOVED:
                return f"static_cast<{plain}&&>({place})"
            case Form.POINTER | Form.DATA:
                return pointer
            case Form.POINTEE:
                return f"cppyy_cuda::present({place}.operator->())"
            case Form.POINTEE_POINTER:
                return f"{place}.operator->()"
            case Form.SIZED:
                return sized
            case Form.SPAN:
                return f"std::span<{plain}>({pointer}, {sized}.size())"


def wires_of(value: Sized) -> tuple[Sized, ...]:
    if isinstance(value, Scalar) and value.kind == "c":
        return (BY_CODE[f"f{value.size // 2}"],) * 2
    if isinstance(value, Scalar) and value.kind == "f":
        return (BY_CODE[value.code],)
    return (_LONG,) if isinstance(value, Scalar | Enum) else (_ADDRESS,)


@dataclass(frozen=True)
class Expression:
    """`pattern` is C++ with `$0$`, `$1$`, ... for the holes, and `$...$` for the arguments of a call that has none."""

    pattern: str
    holes: tuple[Hole, ...] = ()

    def wire_names(self, hole: int) -> list[str]:
        return [f"cppyy_cuda_{hole}_{wire}" for wire in range(len(self.holes[hole].wires))]

    @property
    def parameters(self) -> list[tuple[Sized, str]]:
        return [pair for i, hole in enumerate(self.holes) for pair in zip(hole.wires, self.wire_names(i), strict=True)]

    def fill(self, texts: list[str], no_arguments: str = "") -> str:
        text = self.pattern.replace("$...$", no_arguments)
        for i, filling in enumerate(texts):
            text = text.replace(f"${i}$", filling)
        return text

    def fillings(self, spell: Spell = str) -> list[str]:
        return [hole.write(self.wire_names(i), spell) for i, hole in enumerate(self.holes)]

    def unevaluated(self, spell: Spell = str, no_arguments: str = "") -> str:
        """For `decltype` and `requires`, where no variables are at hand."""
        texts = [
            hole.write([f"cppyy_cuda::value_of<{wire.spelling}>()" for wire in hole.wires], spell)
            for hole in self.holes
        ]
        return self.fill(texts, no_arguments)
