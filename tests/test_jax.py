"""Ufuncs inside JAX, on its default device. `make test-frameworks` runs these."""

import os

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from derivative_cases import MODEL
from support import cpp

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
from jax import numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

jax.config.update("jax_enable_x64", True)
same = np.testing.assert_allclose


@pytest.fixture(scope="session")
def ns():
    return cpp(MODEL)


def test_it_takes_and_gives_jax_arrays_eagerly_and_traced(ns):
    decay, t = cppyy_cuda.ufunc(ns.decay), jnp.arange(6.0).reshape(2, 3)
    assert isinstance(decay(t, 0.5), jax.Array) and decay(t[:0], 1.0).shape == (0, 3)
    for run in (decay, jax.jit(decay), jax.jit(jax.vmap(decay, (0, None)))):
        same(run(t.T, np.array([1.0, 2])), jnp.exp(-t.T * np.array([1, 2])))
    same(jax.vmap(decay, (1, None))(t, t.T[:, :1]), jnp.exp(-t.T[:, None] * t.T[:, :1]))
    same(jax.lax.scan(lambda x, _: (decay(x, 1.0), x), 0.0, length=3)[1], [0, 1, np.exp(-1)])
    same(cppyy_cuda.ufunc(ns.cube)(t.astype(jnp.bfloat16)), t**3)


def test_its_arrays_are_never_written(ns):
    t = jnp.ones(2)
    with pytest.raises(TypeError, match="out"):
        cppyy_cuda.ufunc(ns.cube)(t, out=t)
    with pytest.raises(TypeError, match="changes its arguments"):
        cppyy_cuda.ufunc(ns.slopes_by_reference)(1.0, 1.0, t, t + 1)
    assert t.tolist() == [1, 1]


def test_an_object_is_read_when_the_computation_runs(ns):
    gain, x = ns.Gain(), jnp.ones(1)
    model = jax.jit(lambda x: cppyy_cuda.ufunc(gain.of)(x) + cppyy_cuda.ufunc(ns.Gain().of)(x))
    for gain.by in (1.0, 2.0):
        assert model(x).item() == cppyy_cuda.ufunc(gain.of)(x).item() + 1 == gain.by + 1


@pytest.mark.parametrize("grad", ["slopes", "numeric"])
def test_gradients_in_both_modes(ns, grad):
    decay, t = cppyy_cuda.ufunc(ns.decay, grad=getattr(ns, grad, grad)), jnp.arange(3.0)
    check_grads(decay, (t, jnp.array([[0.5], [1]])), 1)
    same(jax.jit(jax.grad(lambda rate: decay(t, rate).sum()))(0.5), (-t * jnp.exp(-0.5 * t)).sum())
    same(jax.vmap(jax.grad(decay), (0, None))(t, 0.5), -0.5 * jnp.exp(-0.5 * t))
    same(jax.jacfwd(decay)(t, 1.0), jax.jacrev(decay)(t, 1.0))


def test_gradients_of_rows_and_of_several_results(ns):
    x = jnp.array([0.3, 2])
    check_grads(cppyy_cuda.ufunc(ns.line, signature="(),(n)->()", grad="numeric"), (x, jnp.array([1.0, 2])), 1)
    check_grads(lambda x: cppyy_cuda.ufunc(ns.several, grad="numeric")(x)[1:], (x,), 1)
    same(jax.grad(lambda x: cppyy_cuda.ufunc(ns.root, grad="numeric")(x - 1, where=x > 1).sum())(x), [0, 0.5])


def test_a_derivative_that_is_not_there_raises(ns):
    plain, once = cppyy_cuda.ufunc(ns.cube), cppyy_cuda.ufunc(ns.cube, grad="numeric")
    assert jax.grad(lambda x: x * plain(jax.lax.stop_gradient(x)))(2.0) == 8
    with pytest.raises(RuntimeError, match="grad="):
        jax.grad(plain)(2.0)
    with pytest.raises(RuntimeError, match=r"second derivative.*grad="):
        jax.grad(jax.grad(once))(2.0)


def test_a_throw_raises_and_jax_goes_on(ns):
    root = jax.jit(cppyy_cuda.ufunc(ns.root))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"index 1: .*below zero"):
        root(jnp.array([1.0, -1])).block_until_ready()
    assert root(jnp.array([1.0, 4])).tolist() == [1, 2]


def test_with_32_bits_a_double_is_rounded_and_a_long_is_refused(ns):
    with jax.enable_x64(False):
        x = jnp.array([2.0])
        assert cppyy_cuda.ufunc(ns.cube)(x).dtype == np.float32
        same(jax.grad(lambda x: cppyy_cuda.ufunc(ns.cube, grad="numeric")(x).sum())(x), [12])
        with pytest.raises(TypeError, match="jax_enable_x64"):
            cppyy_cuda.ufunc(ns.whole)(x)
