"""`ufunc`: applies a C++ function to each element of arrays.

A C++ function comes in, and a callable goes out. Each call broadcasts its arguments as NumPy does, merges the axes that
all arrays step through evenly, and launches a kernel with one thread for each element. Kernels are written as Python
source when first needed, one for each combination of dtypes and rank.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import cuda, types
from numba.np import numpy_support

from cppyy_cuda.api import array_kinds, broadcasting, public
from cppyy_cuda.api.array_kinds import ArrayKind, DType, View
from cppyy_cuda.errors import Refusal, public_errors
from cppyy_cuda.jit import values
from cppyy_cuda.jit.kernel import raw_arrays
from cppyy_cuda.launch.stop_reports import CallerWaits
from cppyy_cuda.marshal.per_thread import PerThread, PerThreadMethod
from cppyy_cuda.reflect import entities, keywords, proxies
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import Function

BLOCK, MOST_OUTPUTS = 256, 8
_TYPING_ERRORS = (numba.core.errors.TypingError, cuda.core.errors.TypingError)
_type_of = functools.lru_cache(maxsize=256)(numba.from_dtype)


class ElementFunction(NamedTuple):
    """A device function from one element of each input to a tuple with one of each output."""

    function: object
    results: tuple[DType, ...]


def _compiled(source: str, name: str, **scope: object) -> Any:
    exec(source, scope := {"__name__": __name__, "cuda": cuda, **scope})
    return scope[name]


@functools.lru_cache(maxsize=256)
def _kernel(element: ElementFunction, dtypes: tuple[DType | None, ...], rank: int, is_short: bool) -> Any:
    """Has a dtype for each array, of the inputs and then the outputs, and None for each other input.

    The kernel takes the count, the lengths of all axes but the first, and each array as its address and its strides.
    The last index changes fastest. It is found with 32 bits where those are enough.
    """
    scope = {"element": element.function, "unsigned": np.uint32 if is_short else np.uint64, "signed": np.int64}
    parameters = ["count", *(f"length{axis}" for axis in range(1, rank))]
    lines = ["i0 = unsigned(cuda.grid(1))", "if i0 >= count: return"]
    for axis in range(rank - 1, 0, -1):
        lines.append(f"n = unsigned(length{axis}); i{axis} = unsigned(i0 % n); i0 = unsigned(i0 // n)")
    operands = []
    for number, dtype in enumerate(dtypes):
        parameters.append(name := f"a{number}")
        if dtype is None:
            operands.append(name)
            continue
        parameters += [f"{name}_step{axis}" for axis in range(rank)]
        offset = " + ".join(f"signed(i{axis}) * {name}_step{axis}" for axis in range(rank))
        scope[f"{name}_at"] = raw_arrays.maker(types.Array(numba.from_dtype(dtype), 1, "C"), is_global=True)
        operands.append(f"{name}_at({name} + {offset}, (1, 0))[0]")
    first_output = len(dtypes) - len(element.results)
    lines.append(f"{', '.join(operands[first_output:])}, = element({', '.join(operands[:first_output])})")
    source = "\n    ".join([f"def elementwise({', '.join(parameters)}):", *lines])
    return cuda.jit(_compiled(source, "elementwise", **scope))


class Ufunc:
    """A C++ function, or a method with its object `this`, as a function of arrays."""

    def __init__(self, function: Function, this: object) -> None:
        self._function, self._bound = function, [] if this is None else [this]
        self._element = functools.lru_cache(maxsize=256)(self._find_element)

    def __repr__(self) -> str:
        return f"<ufunc of {self._function.name}>"

    def _possible_outputs(self, given: Sequence[types.Type]) -> Iterator[tuple[DType, ...]]:
        """Gives the types that trailing references may have. A template's are tried as those of its arguments."""
        yield ()
        with contextlib.suppress(Refusal):
            for parameters in keywords.overloads_of(self._function):
                left = [parameter.type_name for parameter in parameters[len(given) :] if not parameter.default]
                scalars = [cpp.SCALARS.get(name.removesuffix("&").strip()) for name in left if name.endswith("&")]
                if left and len(scalars) == len(left) and all(scalar and scalar.kind in "biuf" for scalar in scalars):
                    yield tuple(np.dtype(scalar.code) for scalar in scalars if scalar)
        for ty in dict.fromkeys(ty for ty in given if isinstance(ty, types.Integer | types.Float)):
            yield from ((numpy_support.as_dtype(ty),) * count for count in range(1, MOST_OUTPUTS + 1))

    def _typed(self, given: tuple[types.Type, ...], outputs: Sequence[DType]) -> ElementFunction:
        names, boxes = [f"a{n}" for n in range(len(given))], [f"b{n}" for n in range(len(outputs))]
        callee = f"a0.{self._function.unqualified}" if self._bound else "function"
        call = f"{callee}({', '.join([*names[len(self._bound) :], *boxes])})"
        head = f"def element({', '.join(names)}):\n    " + "".join(f"{box} = make_{box}(); " for box in boxes)
        makers = (np.ctypeslib.as_ctypes_type(dtype.str) for dtype in outputs)
        scope: dict[str, object] = {f"make_{box}": maker for box, maker in zip(boxes, makers, strict=True)}
        scope["function"] = entities.Proxy(self._function)

        def returning(expression: str) -> tuple[object, types.Type]:
            function = cuda.jit(_compiled(f"{head}{expression}", "element", **scope), device=True)
            return function, function.compile_device(given).signature.return_type

        kept = "".join(f"{box}.value, " for box in boxes)
        function, results = returning(f"return ({call}, {kept})")
        if results[0] == types.none and outputs:
            function, results = returning(f"{call}; return ({kept})")
        for result in results:
            if not isinstance(result, types.Number | types.Boolean):
                raise TypeError(f"a ufunc gives numbers, and {self._function.name} gives {result}")
        return ElementFunction(function, tuple(map(numpy_support.as_dtype, results)))

    def _find_element(self, given: tuple[types.Type, ...]) -> ElementFunction:
        errors = []
        for outputs in dict.fromkeys(self._possible_outputs(given[len(self._bound) :])):
            try:
                return self._typed(given, outputs)
            except _TYPING_ERRORS as error:
                errors.append(error)
        raise errors[0]

    def element_for(self, inputs: Sequence[object]) -> ElementFunction:
        return self._element(tuple(_type_of(x.dtype) if isinstance(x, View) else numba.typeof(x) for x in inputs))

    @public_errors
    def __call__(self, *arguments: object, out: object = None) -> object:
        if not cuda.is_available():
            raise RuntimeError(f"the ufunc of {self._function.name} needs a GPU, and none is available")
        given = list(map(array_kinds.kind_of, arguments))
        given_out = [] if out is None else list(map(array_kinds.kind_of, out if isinstance(out, tuple) else [out]))
        leader = array_kinds.leading([*given, *given_out])
        with leader.device():
            _wait_for_other_streams([*given, *given_out], leader)
            inputs = [*self._bound, *map(_on_device, given)]
            shapes = {x.shape for x in inputs if isinstance(x, View)} | {tuple(x.array.shape) for x in given_out}
            shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
            element = self.element_for(inputs)
            if given_out and len(given_out) != len(element.results):
                raise ValueError(f"out has {len(given_out)} arrays, and there are {len(element.results)} results")
            answers = given_out or [array_kinds.kind_of(leader.empty(shape, dtype)) for dtype in element.results]
            outputs = [_for_results(x, dtype, shape) for x, dtype in zip(answers, element.results, strict=True)]
            if math.prod(shape):
                with CallerWaits(not all(answer.is_on_device for answer in answers)):
                    _launch(element, inputs, outputs, shape, leader.stream())
            _bring_back(outputs, answers, leader)
        is_scalar = not shape and not given_out and type(leader) is ArrayKind
        results = tuple(answer.array[()] if is_scalar else answer.array for answer in answers)
        return results[0] if len(results) == 1 else results


def _wait_for_other_streams(kinds: Sequence[ArrayKind], leader: ArrayKind) -> None:
    for kind in kinds:
        if kind.is_on_device and kind is not leader and kind.stream_handle() != leader.stream_handle():
            (kind.stream() or cuda.default_stream()).synchronize()


def _on_device(given: ArrayKind) -> object:
    """Gives a view for an array, and a number or an object as it is."""
    if given.is_on_device:
        return given.view()
    if np.isscalar(given.array) or isinstance(given.array, proxies.Instance | values.DeviceCopy | PerThread):
        return given.array
    if np.ma.isMaskedArray(given.array):
        raise TypeError("a ufunc takes no masked arrays")
    array = np.asarray(given.array)
    if not array.ndim:
        return array[()]
    copy = cuda.to_device(np.ascontiguousarray(array, array.dtype.newbyteorder("=")))
    cuda.default_stream().synchronize()  # The launch may be in a stream that does not wait for this one.
    return array_kinds.view_of(copy)


def _for_results(answer: ArrayKind, dtype: DType, shape: tuple[int, ...]) -> View:
    if tuple(answer.array.shape) != shape:
        raise ValueError(f"out has the shape {tuple(answer.array.shape)}, and the arguments broadcast to {shape}")
    if answer.is_on_device:
        output = answer.view()
    else:
        output = array_kinds.view_of(cuda.device_array(shape, np.asarray(answer.array).dtype.newbyteorder("=")))
    if output.dtype != dtype and not np.can_cast(dtype, output.dtype, "same_kind"):
        raise TypeError(f"out is of {output.dtype}, which cannot hold a result of {dtype}")
    return output


def _bring_back(outputs: Sequence[View], answers: Sequence[ArrayKind], leader: ArrayKind) -> None:
    for output, answer in zip(outputs, answers, strict=True):
        if not answer.is_on_device:
            (leader.stream() or cuda.default_stream()).synchronize()
            np.asarray(answer.array)[...] = output.owner.copy_to_host().reshape(output.shape)


def _launch(
    element: ElementFunction, inputs: list[object], outputs: list[View], shape: tuple[int, ...], stream: object
) -> None:
    operands = [*inputs, *outputs]
    arrays = [x for x in operands if isinstance(x, View)]
    broadcasting.check(arrays, outputs, shape)
    lengths, steps = broadcasting.merged(shape, [broadcasting.stretched(array, shape) for array in arrays])
    count, steps_of_each = math.prod(shape), iter(steps)
    arguments: list[object] = [count, *lengths[1:]]
    for operand in operands:
        arguments += [operand.address, *next(steps_of_each)] if isinstance(operand, View) else [operand]
    dtypes = tuple(x.dtype if isinstance(x, View) else None for x in operands)
    _kernel(element, dtypes, len(lengths), count < 1 << 31)[-(-count // BLOCK), BLOCK, stream](*arguments)


@public
def ufunc(f: object) -> Ufunc:
    """Returns a C++ function, template or bound method as a function of arrays, which it broadcasts as NumPy does.

    Call the result with arrays of NumPy, CuPy, PyTorch or Numba, numbers and instances, and optionally `out=`. It gives
    an array of the kind of the first one on the device. Trailing `T&` parameters that a call leaves out come back in a
    tuple, after the function's own result.

    Raises `TypeError` if `f` is none of those. A call raises `RuntimeError` if there is no GPU, `ValueError` for shapes
    that do not broadcast or an `out` on which threads would race, and what compiling a kernel does.
    """
    this, unbound = proxies.unbound(f.bound if isinstance(f, PerThreadMethod) else f)
    this = f.this if isinstance(f, PerThreadMethod) and this is not None else this
    function = entities.entity(unbound)
    if not isinstance(function, Function):
        raise TypeError(f"ufunc takes a C++ function, template or bound method, not {f!r}")
    return Ufunc(function, this)
