"""A ray tracer in Python over the C++ classes of scene.h. With no GPU, the CPU twin draws the same picture."""

import cppyy_cuda  # isort: skip
import struct
import zlib
from pathlib import Path

import cppyy
import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

cppyy.include(str(Path(__file__).with_name("scene.h")))
rt = cppyy.gbl.rt
WIDTH, HEIGHT, SAMPLES = 720, 360, 3


@register_jitable
def trace(scene, ray):
    colour, weight = rt.Vec(), 1.0
    for _ in range(5):
        hit = scene.intersect(ray)
        if not hit:
            return colour + scene.sky(ray) * weight
        lit = 0.0 if scene.intersect(hit.towards(scene.sun)) else max(hit.normal.dot(scene.sun), 0.0)
        colour = colour + hit.colour * (weight * (1 - hit.mirror) * (0.2 + 0.8 * lit))
        ray, weight = hit.bounce(ray), weight * hit.mirror
    return colour


@register_jitable
def paint(scene, image, x, y):
    total = rt.Vec()
    for sample in range(SAMPLES * SAMPLES):
        u, v = x + sample % SAMPLES / SAMPLES - WIDTH / 2, y + sample // SAMPLES / SAMPLES - HEIGHT / 2
        total = total + trace(scene, rt.Ray(rt.Vec(0, 1.7, -6), rt.Vec(u / WIDTH, -v / WIDTH - 0.1, 0.85).unit()))
    image[y, x, 0], image[y, x, 1], image[y, x, 2] = total.x, total.y, total.z


@cuda.jit
def render(scene, image):
    x, y = cuda.grid(2)
    if x < WIDTH and y < HEIGHT:
        paint(scene, image, x, y)


@numba.njit
def render_on_cpu(scene, image):
    for y, x in np.ndindex(HEIGHT, WIDTH):
        paint(scene, image, x, y)


def write_png(path, pixels):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">2I5B", WIDTH, HEIGHT, 8, 2, 0, 0, 0))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 9)) + chunk(b"IEND", b""))


def main():
    scene = rt.Scene()
    scene.add_sphere(rt.Vec(0, 1, 0.5), 1, rt.Vec(0.9, 0.9, 0.9), 0.8)
    scene.add_sphere(rt.Vec(-2, 0.7, -0.3), 0.7, rt.Vec(0.9, 0.15, 0.1), 0.15)
    scene.add_sphere(rt.Vec(1.8, 0.55, -0.8), 0.55, rt.Vec(0.1, 0.35, 0.9), 0.25)
    image = np.zeros((HEIGHT, WIDTH, 3), np.float32)
    render_on_cpu(scene, image)
    if cuda.is_available():
        on_device = cuda.device_array_like(image)
        render[(WIDTH // 16, HEIGHT // 8), (16, 8)](scene, on_device)
        on_cpu, image = image, on_device.copy_to_host()
        same = np.isclose(image, on_cpu, atol=1e-2).mean()
        assert same > 0.99  # rounding moves a few samples across an edge
        print(f"Rendered on the GPU; {same:.2%} of the values are the CPU twin's.")
    else:
        cppyy_cuda.compile(render, (numba.typeof(scene), numba.typeof(image)))
        print("No GPU: linked the kernel, and rendered with the CPU twin.")
    write_png("raytracer.png", (np.sqrt(image / SAMPLES**2).clip(0, 1) * 255).astype("u1"))


if __name__ == "__main__":
    main()
