"""The custom operator behind a ufunc in PyTorch, and its rules for fake tensors, `vmap` and both modes of autograd.

One operator serves all ufuncs. Its first argument is the handle of a `CallForm`, so an object is read each time that a
graph runs. Eager code skips the dispatcher, and reaches the same rules through an `autograd.Function`.
"""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.fx.experimental import proxy_tensor

from cppyy_cuda.arrays import libraries
from cppyy_cuda.elementwise import host_loops
from cppyy_cuda.errors import public_errors
from cppyy_cuda.frameworks import forms
from cppyy_cuda.frameworks.forms import Abstract, CallForm
from cppyy_cuda.jit.backends.backend import CPU, CUDA, Backend
from cppyy_cuda.launch.variables import cannot_be_captured

_LIBRARY = libraries.Torch()
_SCHEMA = "(str call, str results, Tensor[] arrays, Scalar[] numbers) -> Tensor[]"
_forms: weakref.WeakValueDictionary[str, CallForm] = weakref.WeakValueDictionary()
_handles: weakref.WeakKeyDictionary[CallForm, str] = weakref.WeakKeyDictionary()
_in_graphs: set[CallForm] = set()  # Nothing tells us when a graph goes, so these stay.
_serial, _lock = itertools.count(), threading.Lock()


class _Context(Protocol):
    """Autograd's record of one call. `_remember` adds the first four fields."""

    form: CallForm
    numbers: Sequence[object]
    results: list[tuple[torch.Size, torch.dtype]]
    contents: object  # These are the bytes of the call's objects in the forward pass, where they are compared.
    saved_tensors: Sequence[Tensor]
    needs_input_grad: tuple[Any, ...]  # An input that is a list has a list.

    def save_for_backward(self, *tensors: Tensor) -> None: ...
    def save_for_forward(self, *tensors: Tensor) -> None: ...
    def set_materialize_grads(self, value: bool) -> None: ...
    def mark_non_differentiable(self, *tensors: Tensor) -> None: ...


def handle_of(form: CallForm, *, is_kept: bool) -> str:
    """Gives the name by which an operator finds a form. Unless it `is_kept`, that holds only while the form lives."""
    with _lock:
        if form not in _handles:
            _handles[form] = f"{form.ufunc.__name__}#{next(_serial)}"
            _forms[_handles[form]] = form
        if is_kept:
            _in_graphs.add(_forms[_handles[form]])
        return _handles[form]


def form_of(handle: str) -> CallForm:
    """Raises `RuntimeError` for the handle of another process."""
    if (form := _forms.get(handle)) is None:
        raise RuntimeError(
            f"this graph calls the ufunc {handle.partition('#')[0]} of another process. Trace it again in this one."
        )
    return form


def is_bare(tensors: Sequence[Tensor]) -> bool:
    """Says whether tensors have memory of their own, and nothing is watching what is done with them."""
    if (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    ):
        return False
    return all(type(each) in (Tensor, torch.nn.Parameter) and not each.is_meta for each in tensors)


def is_differentiated(tensors: Sequence[Tensor]) -> bool:
    """Says whether autograd may want a derivative by one of these, in either mode."""
    if torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors)


def demand_fresh(has_host_objects: bool, tensors: Sequence[Tensor]) -> None:
    """Refuses to put an object in a CUDA graph, whose replays would not see it change."""
    if has_host_objects and any(each.is_cuda for each in tensors) and torch.cuda.is_current_stream_capturing():
        raise cannot_be_captured(
            "a replay would not see changes to its C++ object. Pass a to_device copy, or pass its parameters as "
            "tensors."
        )


def _abstract(tensors: Sequence[Tensor]) -> list[Abstract]:
    return [Abstract(tuple(each.shape), _LIBRARY.dtype_of(each.dtype)) for each in tensors]


def _device(tensors: Sequence[Tensor]) -> torch.device:
    return next((each.device for each in tensors if each.device.type != "cpu"), tensors[0].device)


def _backend(form: CallForm, tensors: Sequence[Tensor]) -> Backend:
    return CUDA if _device(tensors).type == "cuda" or form.ufunc.function.options.target == "cuda" else CPU


def _concrete(numbers: Sequence[object]) -> list[object]:
    """Gives numbers of the same types as these, which may be symbols."""
    kinds = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    return [kinds.get(type(each), each) for each in numbers]


def _broadcast(*shapes: Sequence[int]) -> Sequence[int]:
    try:
        return torch.broadcast_shapes(*shapes)
    except RuntimeError as error:
        raise ValueError(str(error)) from None


def _results(form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object]) -> list[Abstract]:
    return form.results(_abstract(tensors), _concrete(numbers), _backend(form, tensors), _broadcast)


def reads_outputs(form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object]) -> bool:
    """Says whether the function has parameters for outputs, and so would see what a given one holds."""
    return bool(
        form.resolve(_abstract(tensors), _concrete(numbers), _backend(form, tensors), _broadcast).element.left_out
    )


@public_errors
def _run(form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object]) -> list[Tensor]:
    demand_fresh(bool(form.host_objects), tensors)
    return list(form.run([each.resolve_conj().resolve_neg() for each in tensors], numbers))


def _through_the_dispatcher(form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object]) -> list[Tensor]:
    """The types of the results are an argument, so that they are a part of the key of Inductor's disk cache."""
    is_traced = bool(proxy_tensor.get_proxy_mode() or torch._C._get_tracing_state())
    handle = handle_of(form, is_kept=is_traced)
    form, ranks = _forms[handle], form.core_ranks
    rank = max(each.ndim - core for each, core in zip(tensors, ranks, strict=True))
    results = " ".join(f"{each.dtype}{list(each.shape[rank:])}" for each in _results(form, tensors, numbers))
    must_wait = form.host_objects or form.ufunc.function.options.errors == "nan"
    return (_apply_outside_graphs if must_wait else _apply)(handle, results, list(tensors), list(numbers))


def call(form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object]) -> Sequence[Tensor]:
    """Gives the results of a form, in whichever way autograd and the tracers need."""
    if is_differentiated(tensors):
        rules = _Differentiable if torch._C._are_functorch_transforms_active() else _QuicklyDifferentiable
        return rules.apply(form, tuple(numbers), *tensors)
    return (_run if is_bare(tensors) else _through_the_dispatcher)(form, tensors, numbers)


def _full(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _product(
    context: _Context, by: Sequence[int], of: Sequence[int], seeds: Sequence[Tensor], *, is_forward: bool
) -> list[Tensor]:
    """Gives the tangent of each result `of`, or the cotangent of each array `by`, from seeds for the others."""
    form, tensors = context.form, [_full(each) for each in context.saved_tensors]
    if context.contents and context.contents != host_loops.contents_of(form.host_objects):
        raise RuntimeError(
            f"an object of {form.ufunc.__name__} has changed since the forward pass, and its gradient needs the old one"
        )
    arrays, ranks = _abstract(tensors), form.core_ranks
    results = [Abstract(tuple(shape), _LIBRARY.dtype_of(dtype)) for shape, dtype in context.results]
    product = form.product(arrays, results, by, of, is_forward=is_forward)
    derived = form.derivative(arrays, _concrete(context.numbers), product, _backend(form, tensors))
    rank = max(each.ndim - core for each, core in zip(tensors, ranks, strict=True))
    cores = (
        [arrays[at].shape[tensors[at].ndim - ranks[at] :] for at in by],
        [results[at].shape[rank:] for at in of],
    )
    of_seeds, of_answers = cores if is_forward else cores[::-1]
    numbers = [part for seed, core in zip(seeds, of_seeds, strict=True) for part in forms.split(_full(seed), len(core))]
    parts = list(call(derived, form.with_seeds(tensors, numbers), context.numbers))
    return [forms.joined(parts, tuple(map(int, core)), torch.stack) for core in of_answers]


def _remember(
    context: _Context, form: CallForm, tensors: Sequence[Tensor], numbers: Sequence[object], outputs: Sequence[Tensor]
) -> None:
    context.form, context.numbers, context.results = form, numbers, [(each.shape, each.dtype) for each in outputs]
    objects = form.host_objects if form.ufunc.grad else []
    context.contents = objects and is_bare(tensors) and host_loops.contents_of(objects)
    context.save_for_backward(*tensors)


@public_errors
def _cotangents(context: _Context, wanted: Sequence[bool], seeds: Sequence[Tensor | None]) -> list[Tensor | None]:
    by = [at for at, is_wanted in enumerate(wanted) if is_wanted]
    given = {
        at: seed
        for at, seed in enumerate(seeds)
        if seed is not None and (seed.is_floating_point() or seed.is_complex())
    }
    found = (
        dict(zip(by, _product(context, by, list(given), list(given.values()), is_forward=False), strict=True))
        if by and given
        else {}
    )
    return [
        found[at].sum_to_size(each.shape).to(each) if at in found else None
        for at, each in enumerate(context.saved_tensors)
    ]


def _mapped(
    form: CallForm, tensors: Sequence[Tensor], axes: Sequence[int | None], numbers: Sequence[object]
) -> Sequence[Tensor]:
    return call(form, form.batched(tensors, axes, lambda each, axis: each.movedim(axis, 0)), numbers)


class _Differentiable(torch.autograd.Function):
    """An operator's own rule serves neither forward mode nor `torch.func`."""

    @staticmethod
    def forward(form: CallForm, numbers: tuple[object, ...], *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple((_run if is_bare(tensors) else _through_the_dispatcher)(form, tensors, numbers))

    @staticmethod
    def setup_context(context: _Context, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _remember(context, inputs[0], inputs[2:], inputs[1], output)
        context.save_for_forward(*inputs[2:])
        context.set_materialize_grads(False)
        context.mark_non_differentiable(
            *(each for each in output if not each.is_floating_point() and not each.is_complex())
        )

    @staticmethod
    def backward(context: _Context, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, None, *_cotangents(context, context.needs_input_grad[2:], seeds)

    @staticmethod
    @public_errors
    def jvp(context: _Context, _: None, __: None, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        given = {at: seed for at, seed in enumerate(seeds) if seed is not None}
        dtypes = [dtype for _, dtype in context.results]
        of = [at for at, dtype in enumerate(dtypes) if dtype.is_floating_point or dtype.is_complex]
        found = (
            dict(zip(of, _product(context, list(given), of, list(given.values()), is_forward=True), strict=True))
            if of and given
            else {}
        )
        return tuple(found[at].to(dtype) if at in found else None for at, dtype in enumerate(dtypes))

    @staticmethod
    def vmap(
        _: object, axes: tuple[int | None, ...], form: CallForm, numbers: tuple[object, ...], *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
        outputs = tuple(_mapped(form, tensors, axes[2:], numbers))
        return outputs, (0,) * len(outputs)


class _QuicklyDifferentiable(torch.autograd.Function):
    """Has the same rules in the older form, which `torch.func` refuses, and which PyTorch calls in half the time."""

    backward, jvp = staticmethod(_Differentiable.backward), staticmethod(_Differentiable.jvp)

    @staticmethod
    def forward(context: _Context, *inputs: Any) -> tuple[Tensor, ...]:
        _Differentiable.setup_context(context, inputs, output := _Differentiable.forward(*inputs))
        return output


def _operator(name: str, *tags: torch.Tag) -> Callable[[str, str, list[Tensor], list[object]], list[Tensor]]:
    def real(call: str, results: str, arrays: list[Tensor], numbers: list[object]) -> list[Tensor]:
        return _run(form_of(call), arrays, numbers)

    def fake(call: str, results: str, arrays: list[Tensor], numbers: list[object]) -> list[Tensor]:
        described = _results(form_of(call), arrays, numbers)
        return [
            torch.empty(each.shape, dtype=_LIBRARY.own_dtype(each.dtype), device=_device(arrays)) for each in described
        ]

    def mapped(
        _: object, axes: tuple[Any, ...], call: str, results: str, arrays: list[Tensor], numbers: list[object]
    ) -> tuple[list[Tensor], list[int]]:
        outputs = list(_mapped(form_of(call), arrays, axes[2], numbers))
        return outputs, [0] * len(outputs)

    def remember(ctx: _Context, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        _remember(ctx, form_of(inputs[0]), inputs[2], inputs[3], output)

    def backward(context: _Context, seeds: list[Tensor | None]) -> tuple[object, ...]:
        of_numbers: list[None] | None = None if context.numbers else []
        return None, None, _cotangents(context, context.needs_input_grad[2], seeds), of_numbers

    operator = torch.library.custom_op(f"cppyy_cuda::{name}", real, mutates_args=(), schema=_SCHEMA, tags=tags)
    operator.register_fake(fake)
    operator.register_vmap(mapped)
    operator.register_autograd(backward, setup_context=remember)
    return operator


_apply = _operator("ufunc")
_apply_outside_graphs = _operator("ufunc_outside_cuda_graphs", torch.Tag.cudagraph_unsafe)
