"""Indexing, `len`, loops, unpacking and `in`, for C++ containers.

Each public function takes the operands' types and returns an `Operation`. It returns None if the operands are not C++,
and raises `Refusal` if they are and the class lacks what it takes. The rules are those of cppyy's pythonizations. A
loop runs on a cursor, a small C++ object that has the container's iterators or an index.
"""

from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import text
from cppyy_cuda.jit.inference.arguments import Arguments, OperandSource, is_integer
from cppyy_cuda.jit.inference.operation import Operation, calling, demand, is_cpp, on, refuse_override
from cppyy_cuda.jit.types import CharType, CursorType, ObjectType, as_object, of_result, present, record_class
from cppyy_cuda.reflect import calls, definitions, entities, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.expressions import Form, Placeholder


def _has(this: ObjectType, pattern: str) -> bool:
    """Says whether a pattern is valid with an object of this class as `$0$`."""
    return calls.exactly([pattern], (Placeholder(this.ctype, Form.OBJECT),)) is not None


def _tuple_size(this: ObjectType) -> int | None:
    """Returns the number of items of a class that `std::get` takes apart, and None for any other class."""
    size = f"std::tuple_size<{this.ctype.spelling}>::value"
    if _has(this, "(void)std::get<0>($0$), std::tuple_size<cppyy_cuda::CoreOf<decltype($0$)>>::value"):
        return int(probe.value_of(size, cpp.SCALARS["long"]).real)
    return 2 if _has(this, "(void)std::get<1>($0$), $0$.second") else None


def _counts_from_the_end(this: ObjectType, index: types.Type) -> bool:
    """Says whether the index may be negative, and the container is a sequence, where -1 then means the last item."""
    may_be_negative = is_integer(index) and index.signed and getattr(index, "literal_value", -1) < 0
    if not may_be_negative:
        return False
    if isinstance(this.ctype, cpp.Array):
        return True
    return _has(this, f"{definitions.helpers('containers')}::counts_from_zero($0$)")


def _element(container: types.Type, index: types.Type) -> tuple[Arguments, list[str]]:
    """Returns the ways to spell `container[index]`. cppyy uses `operator()` if there is no `operator[]`."""
    arguments, (whole,) = on(container)
    this = as_object(container)
    if isinstance(index, types.SliceType):
        raise Refusal(f"{arguments.shown[0]} cannot be sliced in compiled code: loop over the indices")
    if isinstance(index, types.BaseTuple):
        items = ", ".join(arguments.add(ty, OperandSource(1, (i,))) for i, ty in enumerate(index))
        return arguments, [f"{whole}({items})", f"{whole}[{{{items}}}]"]
    at = arguments.add(index, OperandSource(1))
    if this and _counts_from_the_end(this, present(index)):
        at = f"cppyy_cuda::from_either_end({whole}, {at})"
    patterns = [f"{whole}[{at}]", f"{whole}({at})"]
    if this and isinstance(index, types.IntegerLiteral) and not arguments.exactly(*patterns):
        size = _tuple_size(this)
        if size is not None and not -size <= index.literal_value < size:
            raise Refusal(f"{this.ctype.name} has {size} items, and none at {index.literal_value}")
        if size:
            return arguments, [f"std::get<{index.literal_value % size}>({whole})"]
    if this and this.nullable and not _has(this, "$0$[0]"):
        patterns.append(f"(&{whole})[{at}]")
    return arguments, patterns


def _checks_its_index(this: ObjectType) -> bool:
    """Says whether cppyy raises for an index beyond the end: in a C array, or by the `[]` of a `std::vector`."""
    if isinstance(this.ctype, cpp.Array):
        return bool(this.ctype.count)
    bases = getattr(entities.python_scope(entities.TypeName(this.ctype)), "__mro__", ())
    owner = next((base for base in bases if "__getitem__" in vars(base)), None)
    return getattr(owner, "__cpp_name__", "").removeprefix("std::").startswith("vector<")


def _checked(item: Operation, container: types.Type, index: types.Type) -> Operation:
    """Adds the test of the index to an operation on an item, where cppyy would raise for one that is out of range."""
    this, index, size = as_object(container), present(index), "cppyy_cuda::length($0$)"
    if not (this and item.call and isinstance(index, types.Integer)):
        return item
    has_end = _checks_its_index(this)
    if _counts_from_the_end(this, index):
        pattern = f"$1$ < 0 ? long($1$) + {size} >= 0 : " + (f"long($1$) < {size}" if has_end else "true")
    elif has_end:
        pattern = f"(unsigned long)$1$ < (unsigned long){size}"
    else:
        return item
    test = replace(item.call.expression, pattern=pattern)
    return replace(item, has_index=calls.Call(test, cpp.Result(cpp.SCALARS["bool"]), item.call.given))


def _as_value(element: Operation, holder: str) -> Operation:
    """Converts an element that is a proxy for a bool, as in `vector<bool>`, to the `bool` that cppyy gives.

    The proxy would follow later changes of the container. `holder` is C++ for an object that has the `value_type`.
    """
    call = element.call
    if not call or not isinstance(call.result.type, cpp.Class) or call.result.reference:
        return element
    value = call.wrapped(f"static_cast<typename cppyy_cuda::CoreOf<decltype({holder})>::value_type>($$)")
    if not value or value.result.type != cpp.SCALARS["bool"]:
        return element
    return replace(element, type=of_result(value.result), call=value)


def _is_field(container: types.Type, index: types.Type) -> bool:
    """Says whether this is `record["field"]`, which Numba handles."""
    return bool(record_class(container)) and isinstance(index, types.StringLiteral)


def get_item(container: types.Type, index: types.Type) -> Operation | None:
    """Returns the operation for `container[index]`."""
    if text.is_text(container) and not isinstance(container, CharType):
        return text.letter_at(container, index)
    if not is_cpp(container) or _is_field(container, index):
        return None
    refuse_override(container, "__getitem__")
    arguments, patterns = _element(container, index)
    item = _as_value(demand(arguments, patterns, f"{arguments.shown[0]} cannot be indexed by {index}"), "$0$")
    return _checked(item, container, index)


def set_item(container: types.Type, index: types.Type, value: types.Type) -> Operation | None:
    """Returns the operation for `container[index] = value`, also where that stores an object in a NumPy array."""
    if stores_object(container, index, value):
        return _store(container.dtype, value)
    if not is_cpp(container) or _is_field(container, index):
        return None
    refuse_override(container, "__setitem__")
    arguments, places = _element(container, index)
    new = arguments.add(value, OperandSource(2))
    patterns = [f"(void)({place} = {new})" for place in places]
    return _checked(demand(arguments, patterns, f"cannot assign to an item of {arguments.shown[0]}"), container, index)


def stores_object(array: types.Type, index: types.Type, value: types.Type) -> bool:
    """Says whether `array[index] = value` assigns to one element of an array of a C++ class."""
    if not (isinstance(array, types.Array) and array.mutable and record_class(array.dtype)) or value == array.dtype:
        return False
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    return len(indices) == array.ndim and all(map(is_integer, indices))


def _store(element: types.Type, value: types.Type) -> Operation:
    """Returns the operation for `array[i] = value`. Lowering must pass the element as operand 0, not the array."""
    arguments, (place,) = on(element)
    new = arguments.add(value, OperandSource(2))
    return demand(arguments, [f"(void)({place} = {new})"], f"cannot store {value} in this array")


def length(container: types.Type) -> Operation | None:
    """Returns the operation for `len(container)`."""
    if text.is_text(container):
        return text.apply("{text}::count({0})", container)
    if not is_cpp(container):
        return None
    refuse_override(container, "__len__")
    arguments, (x,) = on(container)
    pattern, this = f"cppyy_cuda::length({x})", as_object(container)
    if this and not arguments.exactly(pattern) and (size := _tuple_size(this)) is not None:
        return Operation(types.intp, constant=size)
    return demand(arguments, [pattern], f"len() needs a size(), which {arguments.shown[0]} lacks")


def iterate(container: types.Type) -> Operation | None:
    """Returns the operation for `iter(container)`, which makes a cursor."""
    if isinstance(container, CursorType):
        return Operation(container, is_first_operand=True)
    if text.is_text(container):
        return text.iterate(container)
    if not as_object(container):
        return None
    refuse_override(container, "__iter__")
    arguments, (x,) = on(container)
    call = arguments.exactly(f"cppyy_cuda::cursor({x})")
    call = call or arguments.exactly(f"{definitions.helpers('containers')}::cursor({x})")
    if call is None:
        raise Refusal(f"{arguments.shown[0]} needs begin() and end(), or size() and operator[], to be iterated")
    assert isinstance(call.result.type, cpp.Class)
    return replace(calling(call, arguments), type=CursorType(call.result.type))


def advance(cursor: types.Type) -> Operation | None:
    """Returns one step of a `for` loop. Its result is Numba's pair of the next element and whether there is one."""
    if not isinstance(cursor, CursorType):
        return None
    arguments, (x,) = on(cursor)
    element = _as_value(demand(arguments, [f"{x}.item()"], "its iterator cannot be dereferenced"), f"{x}.at")
    return replace(element, type=types.Pair(element.type, types.boolean), only_if=arguments.exactly(f"{x}.next()"))


def take_next(cursor: types.Type) -> Operation | None:
    """Returns the operation for `next(cursor)`."""
    if not isinstance(cursor, CursorType):
        return None
    arguments, (x,) = on(cursor)
    pattern = f"{definitions.helpers('containers')}::advanced({x}).item()"
    return _as_value(demand(arguments, [pattern], "its iterator cannot be dereferenced"), f"{x}.at")


def unpacked_item(whole: types.Type, *, position: int, count: int) -> Operation | None:
    """Returns the operation for the item at `position`, where `whole` is unpacked into `count` variables."""
    if not (this := as_object(whole)):
        return None
    refuse_override(whole, "__iter__")
    arguments, (x,) = on(whole)
    size = _tuple_size(this)
    if size is None:
        pattern = f"{definitions.helpers('containers')}::nth({x}, {position}, {count})"
        return _as_value(demand(arguments, [pattern], f"{this.ctype.name} cannot be unpacked"), x)
    if size != count:
        raise Refusal(f"{this.ctype.name} has {size} items, which cannot be unpacked into {count}")
    return demand(arguments, [f"std::get<{position}>({x})"], "cannot unpack")


def has_key(container: types.Type, key: types.Type) -> Operation | None:
    """Returns the operation for `key in container`, for a set, a map or text. substitutes.py searches a sequence."""
    if in_text := text.contains(container, key):
        return in_text
    this = as_object(container)
    refuse_override(container, "__contains__")
    if not this or not _has(this, "(typename cppyy_cuda::CoreOf<decltype($0$)>::key_type*)nullptr"):
        return None
    arguments, (x, wanted) = on(container, key)
    return demand(arguments, [f"{x}.find({wanted}) != {x}.end()"], f"{this.ctype.name} cannot hold such a key")
