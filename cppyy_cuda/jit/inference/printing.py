"""Turns C++ values into text that Numba's `print` can take."""

from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import text
from cppyy_cuda.jit.inference.operation import Operation, calling, demand, on, refuse_override
from cppyy_cuda.jit.types import AddressType, CharType, LabelledInteger, ObjectType, PrintedType, as_object, is_ours
from cppyy_cuda.reflect import definitions


def made_text(value: types.Type) -> Operation | None:
    """Gives the operation that makes an object with the value's text, if it has none yet."""
    if isinstance(value, CharType):
        return text.apply("{text}::encoded({0}.take())", value)
    this = as_object(value)
    if this is None or text.is_string(this.ctype) or isinstance(value, types.Record):
        return None
    refuse_override(value, "__str__", "__repr__")
    arguments, (x,) = on(value)
    call = arguments.exactly(f"{definitions.helpers('printing')}::written({x})")
    if call is None:
        raise Refusal(f"print needs an operator<< for {this.ctype.name}")
    return calling(call, arguments)


def printable(value: types.Type) -> Operation | None:
    """Gives the operation whose result Numba prints for a value that `made_text` has seen to, or None for the value."""
    if isinstance(value, LabelledInteger):
        return Operation(value.plain, is_first_operand=True)
    if not is_ours(value) or isinstance(value, types.Record | types.Array):
        return None
    if not isinstance(value, ObjectType) and not (isinstance(value, AddressType) and value.ctype.to.name == "char"):
        raise Refusal(f"print cannot take a {value}")
    arguments, (x,) = on(value)
    pattern = f"{x}.c_str()" if isinstance(value, ObjectType) else f'{x} ? (const char*){x} : ""'
    return replace(demand(arguments, [pattern], f"print cannot take a {value}"), type=PrintedType())
