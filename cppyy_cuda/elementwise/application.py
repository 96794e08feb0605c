"""Applies a ufunc to arrays that have data: the general path, which shortcuts.py spares later calls.

The arguments come in, and the outputs go out, as arrays of the arguments' own library. In between it chooses the place,
resolves the call, makes the outputs, stages the arrays and runs the loop.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from cppyy_cuda.arrays import libraries, views
from cppyy_cuda.arrays.libraries import ArrayLibrary, Maker
from cppyy_cuda.arrays.views import HOST, DType, Shape, View
from cppyy_cuda.elementwise import loops, operands, places
from cppyy_cuda.elementwise.device_loops import DeviceLoop
from cppyy_cuda.elementwise.loops import FLAG, ElementFailed, Variant
from cppyy_cuda.elementwise.operands import ArrayOperand, ConstantOperand
from cppyy_cuda.elementwise.places import DevicePlace, HostPlace
from cppyy_cuda.elementwise.resolution import ElementFunction, Resolved, demand_room
from cppyy_cuda.elementwise.staging import Access, Staging
from cppyy_cuda.jit.values import DeviceCopy

has_gpu = functools.cache(cuda.is_available)


class UfuncCall(NamedTuple):
    """The arguments of a call. `inputs` start with the object of a method, and the last have `keywords`.

    `out` has an array or None for each output, or is empty. A call that `is_functional` is an operator of a
    framework: it may not change an input, it ignores what `out` holds, and its new outputs are C-contiguous.
    """

    inputs: Sequence[object]
    keywords: tuple[str, ...] = ()
    out: Sequence[object] = ()
    where: object = True
    dtype: DType | None = None
    is_functional: bool = False


class Trace(NamedTuple):
    """What a call did that only had to make outputs and to launch a loop. Each slot's array has an access."""

    loop: DeviceLoop
    resolved: Resolved
    accesses: list[Access]
    makers: list[Maker | None]


class _Array(NamedTuple):
    given: object
    library: ArrayLibrary
    view: View


def _array(value: object) -> _Array:
    """What has to be converted to an array counts as read-only, as the caller would not see a write to it."""
    library = libraries.of(value := operands.as_array(value))
    view = library.view(value)
    is_converted = (
        library is libraries.NUMPY and not isinstance(value, np.ndarray) and not hasattr(value, "__array_interface__")
    )
    return _Array(
        value, library, view._replace(is_writable=False) if is_converted or isinstance(value, np.generic) else view
    )


def _leader(arrays: Sequence[_Array]) -> _Array | None:
    """Gives the array whose library makes the outputs: the first on a GPU, or else the first of a framework."""
    on_device = (each for each in arrays if each.view.device != HOST)
    of_a_framework = (each for each in arrays if isinstance(each.library, libraries.Torch | libraries.Raw))
    return next(on_device, None) or next(of_a_framework, None)


@contextlib.contextmanager
def _place_for(function: ElementFunction, call: UfuncCall, arrays: Sequence[_Array]) -> Iterator[HostPlace]:
    leader, target = _leader(arrays), function.options.target
    device = libraries.common_device([each.view for each in arrays])
    needs_gpu = device != HOST or any(isinstance(each, DeviceCopy) for each in call.inputs)
    if target in ("cpu", "parallel") and needs_gpu:
        raise TypeError(f'{function.name} was made with target="{target}", and an argument is on the GPU')
    if target == "cuda" and not has_gpu():
        raise RuntimeError(f'{function.name} was made with target="cuda", and no GPU is available')
    if not (needs_gpu or target == "cuda" or target == "auto" and not leader and has_gpu()):
        yield HostPlace()
        return
    leader = leader if device != HOST else None
    streams = [each.library.stream(each.given) for each in arrays if each.view.device != HOST]
    with libraries.working_on(device, stream := next((each for each in streams if each is not None), 0), streams):
        yield DevicePlace(int(cuda.get_current_device().id), stream, leader and leader.library, leader and leader.given)


def _input_access(function: ElementFunction, resolved: Resolved, at: int, array: View) -> Access:
    element, what = resolved.element, function.argument(at)
    operand = element.inputs[at]
    assert isinstance(operand, ArrayOperand)
    access = Access(array, operand.dtype, operand.core_rank, what)
    if at in element.written and not array.is_writable:
        raise ValueError(f"{what} is taken by reference, and it is read-only or no array, so the write would be lost")
    if at in element.written and array.dtype != operand.dtype and array.dtype.itemsize != operand.dtype.itemsize:
        raise TypeError(f"{what} is taken by reference, and it is an array of {views.name_of(array.dtype)}")
    if at in element.perhaps_written and (not array.is_writable or access.stretched(resolved.shape).repeats):
        return access._replace(must_stay=True)
    return access._replace(is_written=at in element.written | element.perhaps_written)


def _output_access(
    resolved: Resolved, at: int, array: View, place: HostPlace, *, is_new: bool, has_mask: bool
) -> Access:
    """A number that the function returns is converted as it is stored. Any other output has the function's own type."""
    element = resolved.element
    output, parts = element.outputs[at], [part for part in element.parts for _ in part.outputs]
    if not array.is_writable:
        raise ValueError("out is read-only, or is no array")
    demand_room("out", array.dtype, output.dtype)
    is_left_out, own = at >= len(parts), views.native(array.dtype)
    is_stored_as_it_is = not is_left_out and not parts[at].store and operands.computed_as(own, place.backend) == own
    core_rank = len(resolved.output_shapes[at]) - len(resolved.shape)
    is_cleared = is_new and (is_left_out or has_mask)
    return Access(
        array,
        own if is_stored_as_it_is else output.dtype,
        core_rank,
        "out",
        is_left_out and not is_new,
        True,
        is_cleared,
    )


def _not_a_number(dtype: Any) -> np.ndarray | None:
    """Gives an element in which every number is NaN, or None if one of them cannot be."""
    if dtype.subdtype:
        return _not_a_number(dtype.base)
    if views.is_real(dtype) or dtype.kind in "cm":
        return places.converted(
            np.array("NaT", dtype)
            if dtype.kind == "m"
            else np.array(complex(np.nan, np.nan) if dtype.kind == "c" else np.nan),
            dtype,
        )
    element: Any = np.zeros((), dtype)
    for name in dtype.names or ():
        if (part := _not_a_number(dtype[name])) is None:
            return None
        element[name] = part
    return element if dtype.names else None


def _fillers(function: ElementFunction, outputs: Sequence[Access]) -> list[np.ndarray]:
    """Gives what a failed element of each output is set to. Raises `TypeError` if one cannot show a failure."""
    if function.options.errors != "nan":
        return []
    fillers = [_not_a_number(each.dtype) for each in outputs]
    unfit = [views.name_of(each.dtype) for each, filler in zip(outputs, fillers, strict=True) if filler is None]
    if unfit or not outputs:
        raise TypeError(
            f'errors="nan" needs results that can be NaN, and {function.name} gives {(*unfit, "nothing")[0]}'
        )
    return [filler for filler in fillers if filler is not None]


def _fill(place: HostPlace, array: View, filler: np.ndarray, failed: View) -> None:
    place.copy(views.of_numpy(filler), one := place.empty((), (), array.dtype))
    place.copy(one.stretched(array.shape), array, failed)


def _demand_times(place: HostPlace, access: Access, array: View) -> None:
    own = array.without_repeats()
    place.copy(own, dense := place.empty(own.shape, views.strides_for(own.shape, own.dtype), own.dtype))
    if np.isnat(place.read(dense)).any():
        raise ValueError(f"{access.what} has NaT, which std::chrono would take for a number")


def apply(function: ElementFunction, call: UfuncCall) -> tuple[list[Any], Trace | None]:
    """Gives the outputs, and the trace of the call if another like it could skip all but the launch."""
    inputs = {at: _array(each) for at, each in enumerate(call.inputs) if operands.is_array(each)}
    given = {at: _array(each) for at, each in enumerate(call.out) if each is not None}
    masks = [] if call.where is True else [_array(call.where)]
    if masks and masks[0].view.dtype != FLAG:
        raise TypeError(f"where must be an array of bool, not of {views.name_of(masks[0].view.dtype)}")
    arrays = [*inputs.values(), *given.values(), *masks]
    with _place_for(function, call, arrays) as place:
        described = [inputs[at].view if at in inputs else each for at, each in enumerate(call.inputs)]
        out_shapes = [given[at].view.shape if at in given else None for at in range(len(call.out))]
        resolved = function.resolve(
            described, call.keywords, place.backend, out_shapes, masks[0].view.shape if masks else ()
        )
        accesses = [
            _input_access(
                function, resolved, at, each.view._replace(is_writable=False) if call.is_functional else each.view
            )
            for at, each in inputs.items()
        ]
        makers = _makers(resolved, [] if call.is_functional else accesses, _leader(arrays), call.dtype, given, place)
        outputs = list[Any]()
        for at, (made, dtype) in enumerate(zip(makers, resolved.dtypes(call.dtype), strict=True)):
            if made is None:
                output, view = given[at].given, given[at].view
            else:
                output, address = made[0]()
                view = View(address, resolved.output_shapes[at], made[1], dtype, made[2], True, output)
            outputs.append(output)
            accesses.append(
                _output_access(resolved, at, view, place, is_new=bool(made) or call.is_functional, has_mask=bool(masks))
            )
        for at, each in inputs.items():
            if at in resolved.element.written:
                each.library.note_write(each.given)
        for each in () if call.is_functional else given.values():
            each.library.note_write(each.given)
        fillers = _fillers(function, accesses[len(inputs) :])
        if not math.prod(resolved.shape):
            return outputs, None
        mask = [Access(each.view, FLAG, 0, "where") for each in masks]
        loop = _run(function, call, resolved, place, accesses, mask, fillers)
    leader = _leader(arrays)
    is_uniform = leader and all(
        each.library is leader.library and each.library.stream(each.given) == place.stream for each in arrays
    )
    if not leader and not resolved.shape:  # As in NumPy, numbers give a number.
        outputs = [output if at in given else output[()] for at, output in enumerate(outputs)]
    return outputs, Trace(
        loop, resolved, accesses, [made and made[0] for made in makers]
    ) if loop and is_uniform else None


def _makers(
    resolved: Resolved,
    inputs: Sequence[Access],
    leader: _Array | None,
    dtype: DType | None,
    given: dict[int, _Array],
    place: HostPlace,
) -> list[tuple[Maker, Shape, int] | None]:
    """Gives the maker, strides and device of each output that is not given. Its axes follow the inputs' order."""
    rank = len(resolved.shape)
    order = views.order_of([each.stretched(resolved.shape) for each in inputs], rank) if inputs else list(range(rank))
    library, like, device = (
        (leader.library, leader.given, leader.view.device) if leader else (libraries.NUMPY, None, HOST)
    )
    makers: list[tuple[Maker, Shape, int] | None] = []
    for at, (shape, own) in enumerate(zip(resolved.output_shapes, resolved.dtypes(dtype), strict=True)):
        strides = views.strides_for(shape, own, order)
        makers.append(None if at in given else (library.maker(like, shape, strides, own), strides, device))
    return makers


def _run(
    function: ElementFunction,
    call: UfuncCall,
    resolved: Resolved,
    place: HostPlace,
    accesses: list[Access],
    mask: list[Access],
    fillers: list[np.ndarray],
) -> DeviceLoop | None:
    """Stages the arrays, runs the loop and brings the results back. Gives the loop if it was all that was needed."""
    element, staging = resolved.element, Staging(place, resolved.shape)
    if mask:  # It is always copied, so that it may be an output too.
        staging.mask = staging.copy_of(mask[0])
    arrays = staging.prepare(accesses)
    has_times = [
        (access, array)
        for access, array in zip(accesses, arrays, strict=True)
        if access.is_read and access.dtype.kind == "m"
    ]
    for access, array in has_times:
        _demand_times(place, access, array)
    first_output, masks = len(arrays) - len(element.outputs), [staging.mask] if staging.mask else []
    addresses = (array.address for array in [*arrays, *masks])
    pairs = zip(element.inputs, call.inputs, strict=True)
    values = [
        next(addresses) if isinstance(ty, ArrayOperand) else each
        for ty, each in pairs
        if not isinstance(ty, ConstantOperand)
    ]
    variant = Variant(tuple(each.dtype for each in accesses[first_output:]), bool(mask))
    loop = place.loop(function, element, variant, loops.geometry_of(resolved.shape, [*arrays, *masks]))
    try:
        failed = loop.run(place.stream, [*values, *addresses], is_repeatable=not staging.is_in_place)
    except ElementFailed:
        staging.finish(has_failed=True)
        raise
    for array, filler in zip(arrays[first_output:], fillers, strict=False):
        if failed:
            _fill(place, array, filler, failed)
    staging.finish(has_failed=False)
    is_simple = isinstance(loop, DeviceLoop) and not (
        staging.has_copies or has_times or fillers and not loop.never_fails
    )
    return loop if is_simple and isinstance(loop, DeviceLoop) else None
