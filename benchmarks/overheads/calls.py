"""What `ufunc` and `kernel` cost, beside CuPy, PyTorch, JAX, plain Numba and a loop in C++."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overheads import measuring
from overheads.measuring import cppdef, durations, ratios, seconds

apart = functools.partial(measuring.apart, __name__)
ROUNDS, BATCHES, CALLS = 5, 10, 200
SOURCE = """#include <cmath>
#include <vector>
template <class T> T add(T x, T y) { return x + y; }
double plus(double x, double y) { return x + y; }
struct Table { std::vector<double> y{1, 2, 4}; double at(double x) const { return y[int(x)] + x; } };
template <class T> T decay(T t, T rate) { return std::exp(-rate * t); }
template <class T> std::pair<T, T> slopes(T t, T rate) { T y = decay(t, rate); return {-rate * y, -t * y}; }
"""
KERNEL = """extern "C" __global__ void add_all(const double* x, const double* y, double* z) {
    z[threadIdx.x] = x[threadIdx.x] + y[threadIdx.x];
}"""


def side_by_side(first, second, wait, calls=CALLS):
    """Gives pairs of the best time for one call of each, in batches that take turns."""

    def batch(run):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        wait()
        return (time.perf_counter() - start) / calls

    return [
        tuple(map(min, zip(*((batch(first), batch(second)) for _ in range(BATCHES)), strict=True)))
        for _ in range(ROUNDS)
    ]


def small_call(kind):
    import cppyy_cuda  # isort: skip
    import cupy

    gbl, x = cppdef(SOURCE + KERNEL), cupy.ones(32)
    plus, table = cppyy_cuda.ufunc(gbl.plus), gbl.Table()
    at, kernel, z = cppyy_cuda.ufunc(table.at), cppyy_cuda.kernel(gbl.add_all), cupy.ones(32)
    theirs, raw = cupy.ElementwiseKernel("T x, T y", "T z", "z = x + y"), cupy.RawKernel(KERNEL, "add_all")
    ours = {
        "made": lambda: plus(x, x),
        "expression": lambda: cppyy_cuda.ufunc(gbl.plus)(x, x),
        "method": lambda: at(x),
        "kernel": lambda: kernel[1, 32](x, x, z),
    }
    rival = (lambda: raw((1,), (32,), (x, x, z))) if kind == "kernel" else lambda: theirs(x, x)
    return side_by_side(ours[kind], rival, cupy.cuda.Device().synchronize)


def large_sum(dtype, is_transposed=False):
    import cppyy_cuda  # isort: skip
    import torch

    add = cppyy_cuda.ufunc(cppdef(SOURCE).add)
    x, y = (torch.ones(1 << 14, 1 << 14, dtype=getattr(torch, dtype), device="cuda") for _ in range(2))
    x, y = (x.T, y.T) if is_transposed else (x, y)
    assert torch.equal(add(x, y), x + y)
    return side_by_side(lambda: add(x, y), lambda: x + y, torch.cuda.synchronize, 5)


SCRIPTS = {
    "ours.py": """import cppyy_cuda, cppyy, numpy as np
cppyy.cppdef("double plus(double x, double y) { return x + y; }")
print(cppyy_cuda.ufunc(cppyy.gbl.plus)(np.ones(8), 1.0))""",
    "theirs.py": """import cppyy, numpy as np
from numba import cuda
np.row_stack = lambda arrays: np.vstack(arrays)
cppyy.cppdef("double plus(double x, double y) { return x + y; }")
@cuda.jit(cache=True)
def plus(x, y):
    x[cuda.grid(1)] += y
plus[1, 8](x := np.ones(8), 1.0)
print(x)""",
}


def warm_scripts():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | dict.fromkeys(("CPPYY_CUDA_CACHE_DIR", "NUMBA_CACHE_DIR"), folder)
        environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), environment.get("PYTHONPATH", "")])
        runs = []
        for name, text in SCRIPTS.items():
            Path(folder, name).write_text(text)
            runs.append(
                functools.partial(
                    subprocess.run, [sys.executable, name], cwd=folder, env=environment, check=True, capture_output=True
                )
            )
        return [tuple(map(seconds, runs)) for _ in range(4)][1:]


def host_loop(expression):
    import cppyy_cuda  # isort: skip
    import numpy as np

    gbl = cppdef(
        f"""#include <cmath>
        inline double f(double x) {{ return {expression}; }}
        void loop(const double* x, double* y, long n) {{ for (long i = 0; i < n; ++i) y[i] = f(x[i]); }}"""
    )
    f, (x, y) = cppyy_cuda.ufunc(gbl.f, target="cpu"), np.ones((2, 10_000_000))
    return side_by_side(lambda: f(x, out=y), lambda: gbl.loop(x, y, len(x)), lambda: None, 1)


def torch_call(requires_grad):
    import cppyy_cuda  # isort: skip
    import torch

    theirs = torch.library.custom_op(
        "benchmark::add", lambda x, y: x + y, mutates_args=(), schema="(Tensor x, Tensor y) -> Tensor"
    )
    theirs.register_autograd(lambda context, seed: (seed, seed))
    ours, x = cppyy_cuda.ufunc(cppdef(SOURCE).plus, grad="numeric"), torch.ones(32, dtype=torch.float64, device="cuda")
    x.requires_grad_(requires_grad)
    return side_by_side(lambda: ours(x, x), lambda: theirs(x, x), torch.cuda.synchronize)


def jax_call():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cppyy_cuda  # isort: skip
    import jax

    ours, x = jax.jit(cppyy_cuda.ufunc(cppdef(SOURCE).add)), jax.numpy.ones(32)
    return [pair[0] for pair in side_by_side(lambda: ours(x, x), lambda: None, lambda: ours(x, x).block_until_ready())]


def both_passes(framework):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cppyy_cuda  # isort: skip
    import cupy

    gbl, size = cppdef(SOURCE), 1 << 26
    decay, arrays = cppyy_cuda.ufunc(gbl.decay, grad=gbl.slopes), cupy.random.random((3, size))
    forward = cupy.ElementwiseKernel("T t, T rate", "T y", "y = exp(-rate * t)")
    backward = cupy.ElementwiseKernel(
        "T t, T rate, T g", "T a, T b", "T y = exp(-rate * t); a = g * (-rate * y); b = g * (-t * y)"
    )
    if framework == "torch":
        import torch

        t, rate, seed = (torch.as_tensor(each) for each in arrays)
        inputs = t.requires_grad_(), rate.requires_grad_()

        def ours():
            return torch.autograd.grad(decay(*inputs), inputs, seed)
    else:
        import jax

        jax.config.update("jax_enable_x64", True)

        def passes(t, rate, seed):
            y, pull = jax.vjp(decay, t, rate)
            return *pull(seed), y

        ours = functools.partial(jax.jit(passes), *(jax.numpy.asarray(each.get()) for each in arrays))
    assert cupy.allclose(cupy.from_dlpack(ours()[1]), backward(*arrays)[1])
    rival = lambda: (forward(*arrays[:2]), backward(*arrays))  # noqa: E731
    return side_by_side(ours, rival, cupy.cuda.Device().synchronize, 5)


def _ratio(expression):
    return lambda: ratios(apart(expression))


CALLS_ON_A_GPU = {
    "A small call, over CuPy's `ElementwiseKernel`": _ratio("small_call('made')"),
    "`ufunc(f)(x, y)` in one expression, likewise": _ratio("small_call('expression')"),
    "A method of an object with a small vector, likewise": _ratio("small_call('method')"),
    "`kernel(f)`, over `RawKernel`": _ratio("small_call('kernel')"),
    "Adding 2^28 `float32`, over PyTorch": _ratio("large_sum('float32')"),
    "Adding 2^28 `int8`, likewise": _ratio("large_sum('int8')"),
    "Adding 2^28 `float32` that are transposed, likewise": _ratio("large_sum('float32', True)"),
    "A whole script, warm, over one of pure Numba that also imports cppyy": lambda: ratios(warm_scripts()),
}
HOST_LOOPS = {
    f'`{expression}` on 10 million doubles with `target="cpu"`, over a loop in C++': _ratio(
        f"host_loop({expression!r})"
    )
    for expression in ("2 * x + 1", "std::exp(-x * x)")
}
FRAMEWORKS = {
    "A small call, over a `torch.library.custom_op` that adds": _ratio("torch_call(False)"),
    "The same, where both record a gradient": _ratio("torch_call(True)"),
    "A small call under `jax.jit`": lambda: durations(apart("jax_call()")),
    "Forward and backward on 2^26 doubles in PyTorch, over two kernels by hand": _ratio("both_passes('torch')"),
    "The same in JAX": _ratio("both_passes('jax')"),
}
