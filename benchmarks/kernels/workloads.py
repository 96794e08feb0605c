"""The work that every contender does. A kernel takes the number of threads and then the arrays."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CPP = Path(__file__).parent / "cpp"
BLOCK = 256


@dataclass(frozen=True)
class Workload:
    name: str
    rival: str  # in hand_written.cu
    threads: int
    arrays: Callable  # from a source of random floats and the threads; the first array holds the result
    struct: str = ""  # the C++ class of the last array's elements, and of any other with rows as long
    layout: tuple[int, ...] = ()  # the extent and the stride, which the rival takes after the arrays


def _bodies(random, n):
    return [np.zeros((n, 3), "f4"), random(n, 3)]


def _spheres(random, n):
    return [np.zeros(n, "f4"), random(64, 4) * np.float32([16, 16, 4, 1]) + np.float32([-8, -8, 8, 0])]


WORKLOADS = {
    "saxpy": Workload("saxpy", "saxpy", 1 << 26, lambda r, n: [r(n), r(n), r(n)]),
    "options": Workload("Black-Scholes", "options", 1 << 25, lambda r, n: [r(n).astype("f8") + 1 for _ in range(4)]),
    "n_body": Workload("N-body, loop in C++", "n_body", 1 << 16, _bodies, "work::Vec3"),
    "n_body_python": Workload("N-body, Python for loop", "n_body", 1 << 16, _bodies, "work::Vec3"),
    "particles": Workload(
        "Particles, array of structs", "particles", 1 << 24, lambda r, n: [r(n, 6)], "work::Particle"
    ),
    "rays": Workload("GLM ray tracer", "rays", 1 << 22, _spheres, "glm::vec4"),
    "solves": Workload("Eigen 3x3 solves", "solves", 1 << 23, lambda r, n: [r(n, k).astype("f8") for k in (3, 9, 3)]),
    "perlin": Workload("Perlin noise", "perlin", 1 << 26, lambda r, n: [np.zeros(n, "f4")]),
    "reduction": Workload("CUB reduction", "reduction", 1 << 23, lambda r, n: [r(n // BLOCK), r(16 * n)]),
    "monte_carlo": Workload("cuRAND Monte Carlo", "monte_carlo", 1 << 20, lambda r, n: [np.zeros(n, "f4")]),
    "grid_stride": Workload("saxpy, grid-stride loop", "grid_stride", 1 << 26, lambda r, n: [r(n), r(n), r(n)]),
    "triangle": Workload("N-body, later bodies only", "triangle", 1 << 16, _bodies, "work::Vec3"),
    "columns": Workload(
        "Columns as strided views", "columns", 1 << 21, lambda r, n: [r(n), r(64, n)], layout=(64, 1 << 21)
    ),
}


def stb_perlin():
    """The header's text, from wherever the compiler finds it."""
    rule = subprocess.check_output(["c++", "-M", "-xc++", "-"], input="#include <stb/stb_perlin.h>", text=True)
    return Path(next(word for word in rule.split() if word.endswith("stb_perlin.h"))).read_text()


def perlin_for_devices(folder):
    """Every contender but ours needs a copy with `__device__` in it."""
    text = re.sub(r"(?m)^((?:extern|static) )?(?=(?:float|int|unsigned char) stb_)", r"\1__device__ ", stb_perlin())
    text = text.replace("#include <math.h>", "")  # which NVRTC lacks
    Path(folder, "perlin.cuh").write_text(f"#define STB_PERLIN_IMPLEMENTATION\n{text}")
    return Path(folder, "perlin.cuh")


def nvcc(arch, *options):
    """hand_written.cu, compiled."""
    with tempfile.TemporaryDirectory() as folder:
        perlin_for_devices(folder)
        flags = ["-std=c++17", "-O3", "-w", "--expt-relaxed-constexpr", f"-arch={arch}", f"-I{folder}", *options]
        subprocess.run(["nvcc", *flags, "-o", f"{folder}/out", CPP / "hand_written.cu"], check=True)
        return Path(folder, "out").read_bytes()
