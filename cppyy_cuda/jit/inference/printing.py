"""Turns C++ values into what Numba's `print` can take, in two steps.

`made_text` writes an object into a string with its `operator<<`, and `printable` takes the address of that text. They
are two operations so that the string gets storage, and lives until it is printed.
"""

from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import text
from cppyy_cuda.jit.inference.integers import is_labelled
from cppyy_cuda.jit.inference.operation import Operation, calling, demand, on, refuse_override
from cppyy_cuda.jit.types import AddressType, CharType, ObjectType, PrintedType, as_object, is_ours, parts
from cppyy_cuda.reflect import definitions


def made_text(value: types.Type) -> Operation | None:
    """Returns the operation that makes an object with a value's text, or None if the value needs none."""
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
    """Returns the operation that gives what Numba prints, for a value after `made_text`, or None if it needs none."""
    items = [part for part in parts(value) if not isinstance(part, types.BaseTuple | types.Optional)]
    if all(not is_ours(item) or is_labelled(item) and not isinstance(item, CharType) for item in items):
        return None
    if isinstance(value, types.Record | types.Array):
        return None
    if not isinstance(value, ObjectType) and not (isinstance(value, AddressType) and value.ctype.to.name == "char"):
        raise Refusal(f"print cannot take a {value}")
    arguments, (x,) = on(value)
    pattern = f"{x}.c_str()" if isinstance(value, ObjectType) else f'{x} ? (const char*){x} : ""'
    return replace(demand(arguments, [pattern], f"print cannot take a {value}"), type=PrintedType())
