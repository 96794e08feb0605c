"""Takes the call of a ufunc that has JAX's arrays, and binds it as a primitive whose parameter is a `CallForm`.

The primitive is lowered to a call of jax_handler.py. Its tangent is the same primitive with the form of a forward
product, and the transpose of that has the form of the reverse product. So each mode is one kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from cppyy_cuda.arrays import views
from cppyy_cuda.elementwise import operands
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.errors import public_errors
from cppyy_cuda.frameworks import forms, jax_handler
from cppyy_cuda.frameworks.forms import Abstract, Blank, CallForm
from cppyy_cuda.jit.backends.backend import CPU, CUDA, Backend

_primitive = Primitive("cppyy_cuda_ufunc")
_primitive.multiple_results = True


def call(ufunc: ArrayFunction, given: UfuncCall) -> Sequence[Array]:
    """Gives the outputs of a call of which some argument is an array of JAX's."""
    if given.out:
        raise TypeError("the arrays of JAX cannot be changed, so a ufunc of them takes no out")
    is_array = [isinstance(each, Array) or operands.is_array(each) for each in given.inputs]
    arrays = [each for each, is_one in zip(given.inputs, is_array, strict=True) if is_one] + [given.where] * (
        given.where is not True
    )
    inputs = tuple(Blank.ARRAY if is_one else each for each, is_one in zip(given.inputs, is_array, strict=True))
    form = CallForm(ufunc, inputs, given.keywords, given.dtype, given.where is not True)
    return _primitive.bind(*map(jnp.asarray, arrays), form=form)


def _backend(form: CallForm) -> Backend:
    return CUDA if form.ufunc.function.options.target in ("auto", "cuda") and jax.default_backend() == "gpu" else CPU


def _abstract(arrays: Sequence[Array | ShapedArray]) -> list[Abstract]:
    return [Abstract(tuple(each.shape), views.own_dtype(np.dtype(each.dtype))) for each in arrays]


@_primitive.def_abstract_eval
@public_errors
def _results(*arrays: ShapedArray, form: CallForm) -> list[ShapedArray]:
    results = []
    for shape, dtype in form.results(_abstract(arrays), (), _backend(form), jnp.broadcast_shapes):
        own = jax.dtypes.canonicalize_dtype(jnp.bfloat16 if dtype == views.BFLOAT16 else dtype)
        if dtype.kind in "iu" and own != dtype:
            raise TypeError(
                f"{form.ufunc.__name__} gives {dtype}, which JAX would cut to {own}. Turn jax_enable_x64 on, or give "
                "dtype=."
            )
        results.append(ShapedArray(shape, own))
    return results


_compiled = functools.lru_cache(maxsize=64)(lambda form, _: jax.jit(functools.partial(_primitive.bind, form=form)))


@_primitive.def_impl
def _eagerly(*arrays: Array, form: CallForm) -> list[Array]:
    """An object is read when XLA gets to the call, so the caller must not get back to change it before then."""
    form.ufunc.function.refresh()
    with jax.disable_jit(False):
        results = _compiled(form, form.ufunc.function.epoch)(*arrays)
    return jax.block_until_ready(results) if form.host_objects else results


def _lower(
    platform: str, context: mlir.LoweringRuleContext, *values: mlir.ir.Value, form: CallForm
) -> Sequence[mlir.ir.Value]:
    jax_handler.register(platform)
    site = jax_handler.Site(
        form, _abstract(context.avals_in), _abstract(context.avals_out), is_on_gpu=platform == "cuda"
    )
    context.module_context.add_keepalive(site)
    return jax.ffi.ffi_lowering(jax_handler.TARGET)(context, *values, site=np.int64(site.number))


def _mapped(arrays: Sequence[Array], axes: Sequence[int | None], *, form: CallForm) -> tuple[list[Array], list[int]]:
    results = _primitive.bind(*form.batched(arrays, axes, lambda each, axis: jnp.moveaxis(each, axis, 0)), form=form)
    return results, [0] * len(results)


def _full(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype in (jnp.float16, jnp.bfloat16) else array


@public_errors
def _tangents(
    arrays: Sequence[Array], seeds: Sequence[Array | ad.Zero], *, form: CallForm
) -> tuple[list[Array], list[Array | ad.Zero]]:
    results = _primitive.bind(*arrays, form=form)
    by = [at for at, seed in enumerate(seeds) if not isinstance(seed, ad.Zero) and seed.dtype != jax.dtypes.float0]
    of = [at for at, each in enumerate(results) if jnp.issubdtype(each.dtype, jnp.inexact)]
    tangents = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results]
    if by and of:
        arrays, ranks = [_full(jnp.asarray(each)) for each in arrays], form.core_ranks
        product = form.product(_abstract(arrays), _abstract(results), by, of, is_forward=True)
        derived = form.derivative(_abstract(arrays), (), product, _backend(form))
        numbers = [part for at in by for part in forms.split(_full(jnp.asarray(seeds[at])), ranks[at])]
        parts = list(_primitive.bind(*form.with_seeds(arrays, numbers), form=derived))
        rank = parts[0].ndim
        for at in of:
            tangents[at] = forms.joined(parts, results[at].shape[rank:], jnp.stack).astype(results[at].dtype)
    return results, tangents


def _summed(array: Array, like: ShapedArray) -> Array:
    """Undoes broadcasting, for a cotangent."""
    extra = array.ndim - like.ndim
    axes = [
        *range(extra),
        *(extra + axis for axis, length in enumerate(like.shape) if length != array.shape[extra + axis]),
    ]
    return (array.sum(axes).reshape(like.shape) if axes else array).astype(like.dtype)


@public_errors
def _transposed(
    cotangents: Sequence[Array | ad.Zero], *operands: Array | ad.UndefinedPrimal, form: CallForm
) -> list[Array | None]:
    assert form.origin
    origin, product = form.origin
    first = len(origin.array_places)
    end = len(operands) - form.has_mask
    arrays = [jnp.asarray(each) for each in (*operands[:first], *operands[end:])]
    numbers, seeded = (product.of, product.by) if product.is_forward else (product.by, product.of)
    given = {number: each for number, each in zip(numbers, cotangents, strict=True) if not isinstance(each, ad.Zero)}
    wanted = {at: number for at, number in enumerate(seeded, first) if ad.is_undefined_primal(operands[at])}
    answers: list[Array | None] = [None] * len(operands)
    if given and wanted:
        sides = (tuple(given), tuple(wanted.values()))
        reverse = type(product)(*(sides if product.is_forward else sides[::-1]), not product.is_forward)
        derived = origin.derivative(_abstract(arrays), (), reverse, _backend(origin))
        for at, each in zip(
            wanted, _primitive.bind(*origin.with_seeds(arrays, list(given.values())), form=derived), strict=True
        ):
            answers[at] = _summed(each, operands[at].aval)
    return answers


for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_primitive, functools.partial(_lower, _platform), platform=_platform)
batching.primitive_batchers[_primitive] = _mapped
ad.primitive_jvps[_primitive] = _tangents
ad.primitive_transposes[_primitive] = _transposed
