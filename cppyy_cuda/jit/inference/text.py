"""Makes C strings, characters and `std::string` behave as Python's `str`, which cppyy turns the first two into.

Each operation becomes a call of a helper in the header text.h, on readers that give the letters of each operand.
Here "text" is a character or a C string, and what "has letters" is text, a `std::string` or a Python literal.
"""

from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.arguments import Arguments, OperandSource, is_integer
from cppyy_cuda.jit.inference.operation import Operation, demand
from cppyy_cuda.jit.types import AddressType, CharType, CursorType, PositionType, as_object, present
from cppyy_cuda.reflect import definitions, entities
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import TypeName

METHODS = ("startswith", "endswith", "find", "rfind")


def is_string(ctype: cpp.Sized) -> bool:
    """Says whether a class is `std::string` or derives from it. cppyy renames the `find` of just these `__cpp_find`."""
    return entities.has_member(TypeName(ctype), "__cpp_find")


def is_text(ty: types.Type) -> bool:
    """Says whether this is a character or a C string, for which cppyy would have a `str`."""
    ty = present(ty)
    return isinstance(ty, CharType) or (isinstance(ty, AddressType) and ty.ctype.to.name in cpp.CHARACTERS)


def has_letters(ty: types.Type) -> bool:
    """Says whether this is text, a string literal or a `std::string`."""
    this = as_object(ty)
    return is_text(ty) or isinstance(ty, types.StringLiteral) or bool(this and is_string(this.ctype))


def refuse_unknown_method(name: str) -> None:
    """Raises `Refusal` unless this is one of the methods of `str` that compiled code has."""
    if name not in METHODS:
        raise Refusal(f"a C string has no {name} in compiled code. Of str's methods it has {', '.join(METHODS)}.")


def apply(pattern: str, *operands: types.Type) -> Operation:
    """Returns the operation for a C++ pattern, or raises `Refusal`.

    In the pattern, `{0}` and `{1}` are the operands, as readers if they have letters, and `{text}` is the namespace of
    text.h.
    """
    helpers, arguments, letters = definitions.helpers("text"), Arguments(), []
    for position, ty in enumerate(operands):
        spelled = arguments.add(ty, OperandSource(position))
        reader = "literal" if isinstance(ty, types.StringLiteral) else "letters"
        letters.append(f"{helpers}::{reader}({spelled})" if has_letters(ty) else spelled)
    what = f"text has no such operation for ({', '.join(arguments.shown)})"
    return demand(arguments, [pattern.format(*letters, text=helpers)], what, fixed=len(arguments.placeholders))


def compare(symbol: str, left: types.Type, right: types.Type) -> Operation | None:
    """Describes a comparison with text. Returns None where C++ or Numba has the same meaning, or Python has none."""
    if has_letters(left) and has_letters(right):
        has_own_operator = any(as_object(ty) for ty in (left, right)) and not any(map(is_text, (left, right)))
        return None if has_own_operator else apply(f"{{text}}::compare({{0}}, {{1}}) {symbol} 0", left, right)
    if symbol in ("==", "!=") and (is_text(left) or is_text(right)) and not (as_object(left) or as_object(right)):
        return Operation(types.boolean, constant=symbol == "!=")
    return None


def method(name: str, this: types.Type, part: types.Type) -> Operation:
    """Describes `this.name(part)`, for one of `METHODS`."""
    if not has_letters(part):
        raise Refusal(f"{name} takes text in compiled code, and this is {part}")
    return apply(f"{{text}}::{name}({{0}}, {{1}})", this, part)


def as_position(search: Operation) -> Operation:
    """Retypes the result of a `find` of `std::string`, which in cppyy is -1 where C++ gives npos."""
    is_size = search.call and search.call.result.type == cpp.SCALARS["unsigned long"]
    return replace(search, type=PositionType(cpp.SCALARS["long"])) if is_size else search


def contains(whole: types.Type, part: types.Type) -> Operation | None:
    """Describes `part in whole`, or returns None unless both have letters."""
    if has_letters(whole) and has_letters(part):
        return apply("{text}::find({0}, {1}) >= 0", whole, part)
    return None


def letter_at(whole: types.Type, index: types.Type) -> Operation:
    """Describes `whole[index]`, for a C string."""
    if not is_integer(index):
        raise Refusal(f"a C string can be indexed only by an integer in compiled code, and this is {index}")
    return apply("{text}::letter_at({0}, {1})", whole, index)


def iterate(whole: types.Type) -> Operation:
    """Describes `iter(whole)`, which makes a cursor over the letters."""
    cursor = apply("{text}::cursor({0})", whole)
    return replace(cursor, type=CursorType(cursor.type.ctype))
