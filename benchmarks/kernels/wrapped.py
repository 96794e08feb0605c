"""Numba kernels over the hand-written wrappers in hand_written.cu. Addresses pass as integers."""

from numba import cuda, float32, uint8

from kernels import shapes

device = cuda.jit(device=True)
axpy = cuda.declare_device("wrapped_axpy", "f4(f4, f4, f4)")
black_scholes = cuda.declare_device("wrapped_black_scholes", "f8(f8, f8, f8)")
pull = cuda.declare_device("wrapped_pull", "i4(u8, i4, i4, u8)")
attract = cuda.declare_device("wrapped_attract", "i4(u8, u8, u8)")
step = cuda.declare_device("wrapped_step", "i4(u8, i8, f4)")
trace = cuda.declare_device("wrapped_trace", "f4(u8, i4)")
solve = cuda.declare_device("wrapped_solve", "i4(u8, u8, u8, i8)")
noise = cuda.declare_device("wrapped_noise", "f4(f4, f4)")
block_sum = cuda.declare_device("wrapped_block_sum", "f4(f4)")
seed = cuda.declare_device("wrapped_seed", "i4(u8, i8)")
draw = cuda.declare_device("wrapped_draw", "f4(u8)")


def n_body(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        pull(bodies.ctypes.data, n, i, out.ctypes.data)


def n_body_python(first):
    def kernel(n, out, bodies):
        i = cuda.grid(1)
        if i < n:
            at, total = cuda.local.array(3, float32), cuda.local.array(3, float32)
            for k in range(3):
                at[k], total[k] = bodies[3 * i + k], 0
            for j in range(first(i), n):
                attract(bodies.ctypes.data + 12 * j, at.ctypes.data, total.ctypes.data)
            for k in range(3):
                out[3 * i + k] = total[k]

    return kernel


def particles(n, everyone):
    i = cuda.grid(1)
    if i < n:
        step(everyone.ctypes.data, i, float32(0.01))


def rays(n, out, spheres):
    i = cuda.grid(1)
    if i < n:
        out[i] = trace(spheres.ctypes.data, i)


def solves(n, out, matrices, rights):
    i = cuda.grid(1)
    if i < n:
        solve(matrices.ctypes.data, rights.ctypes.data, out.ctypes.data, i)


def monte_carlo(n, out):
    i, state, total = cuda.grid(1), cuda.local.array(64, uint8, alignment=16), float32(0)
    seed(state.ctypes.data, i)
    for _ in range(256):
        total += shapes.payoff(draw(state.ctypes.data))
    out[i] = total


KERNELS = {
    "saxpy": shapes.saxpy(axpy),
    "options": shapes.options(black_scholes),
    "n_body": n_body,
    "n_body_python": n_body_python(device(lambda i: 0)),
    "particles": particles,
    "rays": rays,
    "solves": solves,
    "perlin": shapes.perlin(noise),
    "reduction": shapes.reduction(block_sum),
    "monte_carlo": monte_carlo,
    "grid_stride": shapes.grid_stride(axpy),
    "triangle": n_body_python(device(lambda i: i + 1)),
}
