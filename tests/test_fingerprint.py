"""`cache=True` follows all that a kernel's Python depends on, or declines to cache."""

import enum
import sys
import types

import numba
import numba.extending
import numpy as np
import pytest
from isolation import isolated
from support import IS_MLIR, cpp, cuda

from cppyy_cuda.jit import fingerprint

# Each defines `f` in a module. A change of K changes the code of a kernel that calls it.
HELPERS = {
    "signature": "@cuda.jit(['f4(f8)', 'f8(f8)'][K], device=True)\ndef f(v): return v / 3",
    "option": "@cuda.jit(device=True, fastmath=bool(K))\ndef f(v): return v / 3",
    "locals": "@numba.njit(locals={'w': [numba.float32, numba.float64][K]})\ndef f(v): w = v; return w",
    "overload": "def f(v): pass\n@numba.extending.overload(f)\ndef _(v): return lambda v: v + K",
    "jitable": "@numba.extending.register_jitable(fastmath=bool(K))\ndef f(v): return v / 3",
    "intrinsic": "@numba.extending.intrinsic\ndef f(c, v): return v(v), lambda c, b, s, a: c.get_constant(v, K)",
    "closure": "f = (lambda k: cuda.jit(lambda v: v + k))(K)",
    "keyword default": "@cuda.jit\ndef f(v, *, k=K): return v + k",
    "shape of a tuple": "T = [((1,), 2), (1, (2,))][K]\n@cuda.jit\ndef f(v): return len(T)",
    "which global": "a, b = [(1, 2), (2, 1)][K]\n@cuda.jit\ndef f(v): return a - b",
    "enum": "class E(enum.IntEnum): a = K\n@cuda.jit\ndef f(v): return v + E.a",
    "array": "A = np.arange(2000.0); A[1000] = K\n@cuda.jit\ndef f(v): return A[1000]",
    "type": "T = [numba.float32, numba.float64][K]\n@cuda.jit\ndef f(v): return T(v)",
    "module passed on": "m = types.ModuleType('m'); m.k = K\ng = cuda.jit(lambda m: m.k)\nf = cuda.jit(lambda v: g(m))",
    "computed attribute": "m = types.ModuleType('m'); m.__getattr__ = lambda n: K\nf = cuda.jit(lambda v: m.k)",
    "frozen earlier": "k = K\nf = cuda.jit('f8(f8)', device=True)(lambda v: v + k)\nk = 5",
}


def module_with(source, k):
    module = types.ModuleType("helper")
    vars(module).update(cuda=cuda, numba=numba, np=np, enum=enum, types=types)
    exec(source.replace("K", str(k)), vars(module))
    return module


def described(source, k):
    helper = module_with(source, k)
    return fingerprint.of(lambda out: helper.f(out[0]))


@pytest.mark.gpu
# numba-cuda-mlir ignores the return type that a device function declares.
@pytest.mark.parametrize("name", [name for name in HELPERS if not (IS_MLIR and name == "signature")])
def test_a_change_of_a_helper_changes_the_fingerprint(name):
    first, again, changed = (described(HELPERS[name], k) for k in (0, 0, 1))
    assert first and changed and first != changed
    assert first == again


def test_what_is_not_understood_has_no_fingerprint():
    assert described("o = types.SimpleNamespace(k=K)\nf = cuda.jit(lambda v: o.k)", 0) is None
    assert described("def f(v): pass\nnumba.extending.type_callable(f)(lambda context: lambda v: v)", 0) is None


def _following_a_helper():
    gbl = cpp("double twice(double v) { return 2 * v; }")
    sys.modules["helper"] = sys.modules[__name__]

    def run(k):
        helper = module_with(HELPERS["closure" if IS_MLIR else "overload"], k)

        @cuda.jit(cache=True)
        def kernel(out):
            out[0] = gbl.twice(helper.f(out[0]))

        kernel[1, 1](out := np.ones(1))
        return out[0], sum(kernel.stats.cache_hits.values())

    return [run(0)[0], run(1)[0], run(0)]


@pytest.mark.gpu
def test_a_cached_kernel_follows_its_helper():
    # Other tests extend Numba's own functions in ways that have no fingerprint, and then nothing is cached.
    assert isolated(_following_a_helper) == [2, 4, (2, 1)]
