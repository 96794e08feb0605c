"""C++ expressions with typed placeholders: the one description behind calls, fields, operators and conversions.

An `Expression` is a pattern, such as `::f($0$, $1$)`, with a `Placeholder` for each run-time value. A placeholder says
which numbers and addresses carry the value from Numba, its ABI parameters, and writes the C++ that rebuilds the
argument from them. The same text goes into a question to the compiler and into the shim, so the two cannot disagree.
"""

import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum as Choice
from enum import auto

import numpy as np

from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.types import BY_CODE, Enum, Pointer, Scalar, Sized, Void

Spell = Callable[
    [str], str
]  # Wraps the spelling of a type, as `probe.py` does to make it depend on a template parameter.
_ADDRESS = Pointer(Void())
_LONG = BY_CODE["i8"]
_PLAIN_LETTERS = frozenset(string.ascii_letters + string.digits + " ")


class Form(Choice):
    """How a value is written into the expression."""

    VALUE = auto()  # A number, an enum or a pointer, as a temporary.
    ANY_ENUM = auto()  # An integer that converts to any enum.
    ELEMENT = auto()  # A number that is an array's element, as a reference.
    OBJECT = auto()  # An object, as an lvalue.
    MOVED = auto()  # An object, as an rvalue.
    POINTER = auto()  # An object's address.
    POINTEE = auto()  # The object that a smart pointer holds.
    POINTEE_POINTER = auto()  # The address of that.
    DATA = auto()  # The address of a contiguous array's first element.
    SIZED = auto()  # A contiguous array that converts to a C array or a span of fixed size, which is checked.
    SPAN = auto()  # A contiguous array, as a `std::span`.
    WHOLE = auto()  # An array whose extents are known, as a C array.
    VIEW = auto()  # An array with any strides, as a `View` of helpers/arrays.h.
    CONVERTIBLE = auto()  # An array that converts to an mdspan or a vector.
    VECTOR = auto()  # An array, copied into a `std::vector`.
    MDSPAN = auto()  # An array, as an mdspan.
    TEXT = auto()  # A string literal, of the characters that the placeholder's type points to.
    STRING = auto()  # That, as a `std::basic_string`.
    LETTER = auto()  # A string literal of one character, which converts to any character type.


STRIDED_FORMS = (Form.VIEW, Form.CONVERTIBLE, Form.VECTOR, Form.MDSPAN)
TEXT_FORMS = (Form.TEXT, Form.STRING, Form.LETTER)
_LAYOUTS = {"C": "layout_right", "F": "layout_left", "A": "layout_stride"}
_ENCODINGS = {"char": ("", "utf-8"), "wchar_t": ("L", "utf-32-le"), "char32_t": ("U", "utf-32-le")}
_ENCODINGS["char16_t"] = ("u", "utf-16-le")


@dataclass(frozen=True)
class Placeholder:
    """One run-time value in an expression: its C++ type, and the form in which it is passed."""

    type: Sized  # For an array, this is the type of its elements.
    form: Form
    literal: bool = False  # It is an integer whose type Python left open.
    nullable: bool = False  # Its address may be null, which is checked when it is used.
    const: bool = False
    rank: int = 0  # An array's number of dimensions.
    bound: int = 0  # A literal fits the same types as this number does.
    is_temporary: bool = False  # Nothing else refers to the object, so C++ may move from it.
    text: str = ""  # The value of a string literal.
    order: str = "C"  # This is an array's layout as Numba names it.
    extents: tuple[int, ...] = ()  # These are an array's, where they are known when compiling.
    is_borrowed: bool = False  # The memory was not made for this class, so its alignment is checked.
    row: int = 0  # Each element is a row of so many numbers, whose true length is the last ABI parameter.

    @property
    def abi_parameters(self) -> tuple[Sized, ...]:
        """Gives the types of the ABI parameters that carry it.

        An object is its address. An array is its address, then any lengths, then any strides. A string literal needs
        none.
        """
        if self.form in (Form.VALUE, Form.ANY_ENUM):
            return abi_parameters_of(self.type)
        if self.form in TEXT_FORMS:
            return ()
        return (_ADDRESS, *[_LONG] * (self.length_count + self.stride_count + bool(self.row)))

    @property
    def length_count(self) -> int:
        """Gives how many of its ABI parameters are an array's lengths."""
        return self.rank if self.form in (Form.SIZED, Form.SPAN, *STRIDED_FORMS) else 0

    @property
    def stride_count(self) -> int:
        """Gives how many of its ABI parameters are an array's strides."""
        return self.rank if self.form in STRIDED_FORMS else 0

    @property
    def name(self) -> str:
        """Gives its type as a message shows it."""
        element = f"const {self.type.name}" if self.const else self.type.name
        if self.form is Form.VIEW:
            return f"a strided array of {element}"
        return f"{element}*" if self.form is Form.DATA else self.type.name

    def contiguous(self) -> "Placeholder":
        """Gives the placeholder that this array would have if it were C-contiguous."""
        return replace(self, form=Form.DATA, order="C")

    def write(self, abi_parameters: list[str], spell: Spell = str) -> str:
        """Gives the C++ expression for the value, from an expression for each of its ABI parameters."""
        if self.form in TEXT_FORMS:
            return self._write_text(spell)
        plain = spell(f"{self.type.spelling} const" if self.const else self.type.spelling)
        pointer = f"static_cast<{plain}*>({abi_parameters[0]})"
        if self.row:
            pointer = (
                f"{definitions.helpers('arrays')}::rows<{plain}>({abi_parameters[0]}, {abi_parameters[-1]}, {self.row})"
            )
        elif self.is_borrowed:
            pointer = f"{definitions.helpers('arrays')}::aligned<{plain}>({abi_parameters[0]})"
        if self.form in STRIDED_FORMS:
            return self._write_strided(plain, pointer, abi_parameters[1:])
        place = f"cppyy_cuda::present({pointer})" if self.nullable else f"(*{pointer})"
        sized = (
            f"cppyy_cuda::Sized<{plain}, {self.rank}>{{{pointer}, {{{', '.join(abi_parameters[1 : 1 + self.rank])}}}}}"
        )
        match self.form:
            case Form.VALUE if isinstance(self.type, Scalar) and self.type.kind in "hH":
                return f"cppyy_cuda::from_bits<{plain}>({abi_parameters[0]})"
            case Form.VALUE:
                return f"cppyy_cuda::Type<{plain}>({', '.join(abi_parameters)})"
            case Form.ANY_ENUM:
                return f"cppyy_cuda::AnyEnum<{plain}, {self.bound}>{{static_cast<{plain}>({abi_parameters[0]})}}"
            case Form.ELEMENT | Form.OBJECT:
                return place
            case Form.MOVED:
                return f"static_cast<{plain}&&>({place})"
            case Form.POINTEE:
                return f"cppyy_cuda::present({place}.operator->())"
            case Form.POINTEE_POINTER:
                return f"{place}.operator->()"
            case Form.SIZED:
                return sized
            case Form.SPAN:
                return f"std::span<{plain}>({pointer}, {sized}.size())"
            case Form.WHOLE:
                return f"(*({plain} (*){''.join(f'[{extent}]' for extent in self.extents)}){pointer})"
        return pointer

    def _write_strided(self, element: str, pointer: str, abi_parameters: list[str]) -> str:
        arrays = definitions.helpers("arrays")
        lengths, strides = ", ".join(abi_parameters[: self.rank]), ", ".join(abi_parameters[self.rank : 2 * self.rank])
        members = f"{{{pointer}, {{{lengths}}}, {{{strides}}}}}"
        if self.form is Form.VIEW:
            return f"{arrays}::named({arrays}::View<{element}, {self.rank}, std::random_access_iterator_tag>{members})"
        convertible = f"{arrays}::Convertible<{element}, {self.rank}, '{self.order}'>{{{members}}}"
        if self.form is Form.CONVERTIBLE:
            return convertible
        if self.form is Form.MDSPAN:
            target = f"std::mdspan<{element}, std::dextents<long, {self.rank}>, std::{_LAYOUTS[self.order]}>"
        else:
            target = "std::vector<" * self.rank + f"cppyy_cuda::Decayed<{element}>" + ">" * self.rank
        return f"cppyy_cuda::passed<{target}>({convertible})"

    def _write_text(self, spell: Spell) -> str:
        if self.form is Form.LETTER:
            return f"{definitions.helpers('text')}::AnyLetter<{spell('unsigned')}, {ord(self.text)}>{{}}"
        assert isinstance(self.type, Pointer) and isinstance(self.type.to, Scalar)
        character = self.type.to
        prefix, encoding = _ENCODINGS[character.name]
        units = np.frombuffer(self.text.encode(encoding), f"<u{character.size}")
        # An escape takes all the digits after it, so each is a literal of its own.
        escaped = (chr(unit) if chr(unit) in _PLAIN_LETTERS else f'\\x{unit:x}" {prefix}"' for unit in units)
        literal = f'{prefix}"{"".join(escaped)}"'
        if self.form is Form.STRING:
            return f"std::basic_string<{spell(character.name)}>({literal}, {len(units)})"
        if not self.type.const:
            return f"const_cast<{spell(character.name)}*>({literal})"
        return f"static_cast<{spell(character.name)} const (&)[{len(units) + 1}]>({literal})"


def abi_parameters_of(value: Sized) -> tuple[Sized, ...]:
    """Gives the types of the ABI parameters that carry a number, an enum or a pointer.

    Each integer is a `long`, so that no two ABIs have to agree on widening. A complex number is its two parts.
    """
    if isinstance(value, Scalar) and value.kind == "c":
        return (BY_CODE[f"f{value.size // 2}"],) * 2
    if isinstance(value, Scalar) and value.kind == "f":
        return (BY_CODE[value.code],)
    return (_LONG,) if isinstance(value, Scalar | Enum) else (_ADDRESS,)


@dataclass(frozen=True)
class Expression:
    """C++ with placeholders.

    The `pattern` has `$0$`, `$1$`, ... for the placeholders. It has `$...$` for the arguments of a call that has none,
    where a question puts an empty parameter pack, so that an invalid call is a substitution failure and no error.
    """

    pattern: str
    placeholders: tuple[Placeholder, ...] = ()
    cuda_edition: int = 0  # Not 0 if the pattern has a name from `cudadef` code. See `definitions.oldest`.

    @property
    def edition_in_use(self) -> int:
        """Gives the edition of all the `cudadef` code in it, its types included. If it is 0, Cling can read it."""
        return definitions.oldest(self.cuda_edition, definitions.cuda_edition_of(self.unevaluated()))

    def abi_names(self, placeholder: int) -> list[str]:
        """Gives the names of the ABI parameters of the placeholder with this index."""
        return [
            f"cppyy_cuda_{placeholder}_{abi_parameter}"
            for abi_parameter in range(len(self.placeholders[placeholder].abi_parameters))
        ]

    @property
    def parameters(self) -> list[tuple[Sized, str]]:
        """Gives the type and name of every ABI parameter, in order."""
        return [
            pair
            for i, placeholder in enumerate(self.placeholders)
            for pair in zip(placeholder.abi_parameters, self.abi_names(i), strict=True)
        ]

    def fill(self, texts: list[str], no_arguments: str = "") -> str:
        """Gives the pattern with these texts for the placeholders, and `no_arguments` for `$...$`."""
        text = self.pattern.replace("$...$", no_arguments)
        for i, filling in enumerate(texts):
            text = text.replace(f"${i}$", filling)
        return text

    def fillings(self, spell: Spell = str) -> list[str]:
        """Gives the C++ for each placeholder, in a function that has the `parameters`."""
        return [placeholder.write(self.abi_names(i), spell) for i, placeholder in enumerate(self.placeholders)]

    def unevaluated(self, spell: Spell = str, no_arguments: str = "") -> str:
        """Gives the expression for use in `decltype`, with a dummy value in place of each ABI parameter."""
        texts = [
            placeholder.write(
                [f"cppyy_cuda::value_of<{abi_parameter.spelling}>()" for abi_parameter in placeholder.abi_parameters],
                spell,
            )
            for placeholder in self.placeholders
        ]
        return self.fill(texts, no_arguments)
