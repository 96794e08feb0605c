"""Renders 4096 x 4096 pixels of Perlin noise with the unmodified stb_perlin.h (Debian: libstb-dev)."""

import cppyy_cuda  # isort: skip
import os
from pathlib import Path

import cppyy
import numba
import numpy as np
from numba import cuda
from timing import hand_written, milliseconds

SIZE = 4096
STEP = np.float32(1 / 64)

cppyy.cppdef("#define STB_PERLIN_IMPLEMENTATION\n#include <stb/stb_perlin.h>")
noise = cppyy.gbl.stb_perlin_noise3


@cuda.jit
def render(image):
    x, y = cuda.grid(2)
    if x < SIZE and y < SIZE:
        # By way of 32 bits, as in the hand-written kernel: converting a 64-bit integer is slow on a GPU.
        image[y, x] = noise(np.float32(np.int32(x)) * STEP, np.float32(np.int32(y)) * STEP, 0.5, 0, 0, 0)


def hand_written_source():
    folders = [*os.environ.get("CPLUS_INCLUDE_PATH", "").split(":"), "/usr/include"]
    header = next(path for folder in folders if (path := Path(folder, "stb/stb_perlin.h")).is_file())
    return f"""
        #define STB_PERLIN_IMPLEMENTATION
        {header.read_text().replace("#include <math.h>", "//")}
        extern "C" __global__ void kernel(float* image) {{
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
            if (x < {SIZE} && y < {SIZE}) image[y * {SIZE} + x] = stb_perlin_noise3(x / 64.f, y / 64.f, 0.5f, 0, 0, 0);
        }}"""


def main():
    if not cuda.is_available():
        compiled = cppyy_cuda.compile(render, (numba.float32[:, ::1],))
        return print(f"No GPU: linked a cubin of {len(compiled.cubin)} bytes, and ran nothing.")
    grid, block = (SIZE // 32, SIZE // 8), (32, 8)
    image, theirs = (cuda.device_array((SIZE, SIZE), np.float32) for _ in range(2))
    ours_ms = milliseconds(lambda: render[grid, block](image))
    rival = hand_written(hand_written_source(), grid, block)
    rival_ms = milliseconds(lambda: rival(theirs))

    pixels = image.copy_to_host()
    ys, xs = np.random.default_rng(0).integers(SIZE, size=(2, 100_000))
    on_host = [noise(x / 64, y / 64, 0.5, 0, 0, 0) for x, y in zip(xs, ys, strict=True)]
    np.testing.assert_allclose(pixels[ys, xs], on_host, atol=1e-5)
    np.testing.assert_allclose(pixels, theirs.copy_to_host(), atol=1e-5)
    Path("noise.pgm").write_bytes(b"P5 %d %d 255\n" % (SIZE, SIZE) + (pixels * 127 + 128).astype("u1").tobytes())
    print(f"Wrote noise.pgm. It agrees with cppyy on {len(on_host)} random pixels, and with CUDA C++ on all.")
    print(f"{ours_ms:.4f} ms, against {rival_ms:.4f} ms hand-written: a ratio of {ours_ms / rival_ms:.3f}")


if __name__ == "__main__":
    main()
