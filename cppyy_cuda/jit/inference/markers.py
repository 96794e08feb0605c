"""Types the calls of the markers that rewriting.py and before_typing.py put in the IR, and `zip` over C++.

None of them calls C++ itself, so they have a type and no `Operation`. lowering/convert.py carries them out. A `zip` is
a tuple of `Marker.ZIP` and the iterators.
"""

from collections.abc import Sequence

from numba import types
from numba.np import numpy_support

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.protocols import TypingContext
from cppyy_cuda.jit.inference import containers
from cppyy_cuda.jit.inference.arguments import is_integer
from cppyy_cuda.jit.inference.meaning import Meanings, function_of, has_cpp, is_cpp_callable
from cppyy_cuda.jit.types import AddressType, CursorType, Marker, MarkerType, ObjectType
from cppyy_cuda.reflect import dtypes
from cppyy_cuda.reflect import types as cpp


def adopted(ty: types.Type) -> types.Type:
    """Returns the type of an argument once each instance in it has become an object."""
    if isinstance(ty, types.BaseTuple):
        return types.BaseTuple.from_types([adopted(item) for item in ty], getattr(ty, "instance_class", None))
    return ObjectType(ty.cls) if isinstance(ty, ours.InstanceType) else ty


def _temporary(meanings: Meanings, given: Sequence[types.Type], names: Sequence[str]) -> types.Type:
    """Types `TEMPORARY(value, consumer, producer, *operands)`: a new object that goes straight to C++ is an rvalue."""
    value, consumer, producer, *operands = given
    is_object = type(value) is ObjectType and not value.nullable
    if is_object and is_cpp_callable(consumer) and meanings.is_temporary(producer, operands, names):
        return ours.TemporaryType(value.ctype)
    return value


def _shaped(array: types.Type, shape: types.Type, consumer: types.Type) -> types.Type:
    """Types `SHAPED(array, shape, consumer)`, which keeps a local or shared array's constant shape for C++."""
    return types.Tuple([MarkerType(Marker.SHAPED), array, shape]) if is_cpp_callable(consumer) else array


def element_behind(pointer: types.Type) -> types.Type | None:
    """Returns the element type of an array at this pointer, or None for a `void*`. Raises `Refusal` for no pointer."""
    if isinstance(pointer, types.CPointer):
        return pointer.dtype
    if isinstance(pointer, ObjectType) and pointer.nullable and isinstance(pointer.ctype, cpp.Class):
        return numpy_support.from_dtype(dtypes.of_class(pointer.ctype))
    if not isinstance(pointer, AddressType) and pointer != types.voidptr:
        raise Refusal(f"an array can be made over a pointer, and this is {pointer}")
    target = pointer.ctype.to if isinstance(pointer, AddressType) else cpp.Void()
    if isinstance(target, cpp.Scalar) and target.name != "long double":
        return ours.number(target)
    if not isinstance(target, cpp.Void):
        raise Refusal(f"NumPy has no type for {target.name}")
    return None


def _array_over(order: str, pointer: types.Type, shape: types.Type, dtype: types.Type = types.none) -> types.Array:
    """Types `carray` or `farray`."""
    lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    if not all(map(is_integer, lengths)):
        raise Refusal(f"a shape is an integer or a tuple of integers, and this is {shape}")
    element, asked = element_behind(pointer), getattr(dtype, "dtype", None)
    if element and asked and element != asked:
        raise Refusal(f"{pointer} does not point to {asked}")
    if not (element or asked):
        raise Refusal("an array over a void* needs a dtype")
    is_const = isinstance(pointer, AddressType) and pointer.ctype.const
    return types.Array(element or asked, len(lengths), order, readonly=is_const)


def _zipped(context: TypingContext, sequences: Sequence[types.Type]) -> types.Type:
    iterators = []
    for sequence in sequences:
        signature = context.resolve_function_type("getiter", (sequence,), {})
        if signature is None:
            raise Refusal(f"zip cannot iterate over {sequence}")
        iterators.append(signature.return_type)
    return types.Tuple([MarkerType(Marker.ZIP), *iterators])


def item_of(iterator: types.Type) -> types.Type:
    """Returns the type of the items of an iterator, which may be a `zip`, a cursor or one of Numba's."""
    if ours.marker_of(iterator) is Marker.ZIP:
        return types.BaseTuple.from_types([item_of(member) for member in iterator.types[1:]])
    if not isinstance(iterator, CursorType):
        return iterator.yield_type
    step = containers.advance(iterator)
    assert step
    if step.makes_object:
        raise Refusal(f"zip and enumerate cannot take a range that makes each {step.result_type} anew: count by hand")
    return step.result_type


def result_type(
    meanings: Meanings, callee: types.Type | str, given: Sequence[types.Type], names: Sequence[str]
) -> types.Type | None:
    """Returns the type of a call of one of these markers, or of a step of a `zip`, and None for any other call."""
    function = function_of(callee)
    if len(given) == 1 and ours.marker_of(given[0]) is Marker.ZIP and function in ("getiter", iter, "iternext"):
        return types.Pair(item_of(given[0]), types.boolean) if function == "iternext" else given[0]
    if function is zip and not names and has_cpp(given):
        return _zipped(meanings.context, given)
    match function:
        case Marker.ADOPT:
            return adopted(*given)
        case Marker.TEMPORARY:
            return _temporary(meanings, given, names)
        case Marker.SHAPED:
            return _shaped(*given)
        case Marker.CARRAY | Marker.FARRAY:
            if (
                len(given) not in (2, 3)
                or list(names) != ["ptr", "shape", "dtype"][len(given) - len(names) : len(given)]
            ):
                raise Refusal(f"{function.value} takes a pointer, a shape and perhaps a dtype, in that order")
            return _array_over("C" if function is Marker.CARRAY else "F", *given)
    return None
