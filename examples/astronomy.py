"""Runs ERFA, the astronomy library, from kernels: its 251 C files, unmodified.

    python astronomy.py [--survey] [FOLDER]

FOLDER (by default build/erfa) gets the source package of pyerfa, and the host library built from it.
--survey also tries to link each function of erfa.h for the device.
"""

import cppyy_cuda  # isort: skip
import argparse
import re
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import cppyy
import numba
import numpy as np
from cppyy import gbl
from numba import cuda
from timing import milliseconds

WGS84, J2000 = 1, 2451545.0
HOST_LOOPS = """
void all_positions(const double* places, double* xyz, int n) {
    for (int i = 0; i < n; ++i) eraGd2gc(1, places[3 * i], places[3 * i + 1], places[3 * i + 2], xyz + 3 * i);
}
void all_earths(const double* days, double* sun, double* centre, int n) {
    using Vectors = double(*)[3];
    for (int i = 0; i < n; ++i) eraEpv00(2451545.0, days[i], Vectors(sun) + 2 * i, Vectors(centre) + 2 * i);
}
"""


def load(folder):
    if not any(folder.glob("pyerfa-*/")):
        command = ["pip", "download", "-q", "--no-deps", "--no-binary", "pyerfa", "-d", folder, "pyerfa==2.0.1.5"]
        subprocess.run([sys.executable, "-m", *command], check=True)
        with tarfile.open(next(folder.glob("pyerfa-*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
    source = next(folder.glob("pyerfa-*/liberfa/erfa/src"))
    files = [path for path in sorted(source.glob("*.c")) if not path.name.startswith("t_")]
    versions = {"PACKAGE_VERSION": '"2.0.1"', "SOFA_VERSION": '"20231011"'}
    versions |= {"PACKAGE_VERSION_MAJOR": 2, "PACKAGE_VERSION_MINOR": 0, "PACKAGE_VERSION_MICRO": 1}
    library = folder / "liberfa.so"
    if not library.exists():
        flags = [f"-D{name}={value}" for name, value in versions.items()]
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", *flags, "-o", library, *files, "-lm"], check=True)
    cppyy.include(str(source / "erfa.h"))
    cppyy.load_library(str(library))
    cppyy_cuda.add_sources(files, defines=versions)
    cppyy.cppdef(HOST_LOOPS)
    return source


@cuda.jit
def positions(places, xyz):
    i = cuda.grid(1)
    if i < len(places):
        gbl.eraGd2gc(WGS84, places[i, 0], places[i, 1], places[i, 2], xyz[i])


@cuda.jit
def earths(days, from_sun, from_centre):
    i = cuda.grid(1)
    if i < len(days):
        gbl.eraEpv00(J2000, days[i], from_sun[i], from_centre[i])


def compare(kernel, on_host, given, *results):
    start = time.perf_counter()
    cppyy_cuda.compile(kernel, tuple(map(numba.typeof, (given, *results))))
    print(f"{kernel.__name__}: compiled in {time.perf_counter() - start:.1f} s")
    if not cuda.is_available():
        return print("  No GPU, so it was not run.")
    on_host(given, *results, 1)  # cppyy compiles the loop at its first call
    start = time.perf_counter()
    on_host(given, *results, len(given))
    host_ms = 1e3 * (time.perf_counter() - start)
    arrays = [cuda.to_device(given), *map(cuda.device_array_like, results)]
    gpu_ms = milliseconds(lambda: kernel[-(-len(given) // 128), 128](*arrays), repeats=5)
    error = max(
        (np.linalg.norm(ours.copy_to_host() - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max()
        for ours, theirs in zip(arrays[1:], results, strict=True)
    )
    assert error < 1e-12, error
    print(
        f"  {len(given)} calls agree to {error:.1e}, and take {gpu_ms:.3f} ms: "
        f"{host_ms / gpu_ms:.0f} times as fast as one core"
    )


def survey(source):
    """Link a kernel that may call each function, with arguments from memory. If a group fails, try its halves."""
    names = re.findall(r"\b(era\w+)\(", (source / "erfa.h").read_text())
    cppyy.cppdef("template <class R, class... A> long survey_call(R (*f)(A...), long* p) { return f(*(A*)p...), 0; }")

    def failures(group):
        wrapper = f"survey_{group[0]}_{len(group)}"
        cases = " ".join(f"case {i}: return survey_call({name}, p);" for i, name in enumerate(group))
        cppyy.cppdef(f"long {wrapper}(long i, long* p) {{ switch (i) {{ {cases} }} return 0; }}")
        function = getattr(gbl, wrapper)

        def kernel(out):
            out[0] = function(out[0], out)

        try:
            cppyy_cuda.compile(kernel, (numba.int64[::1],), lto=False)  # inlining a whole group takes minutes
        except cppyy_cuda.CompileError as error:
            half = len(group) // 2
            return failures(group[:half]) | failures(group[half:]) if half else {group[0]: str(error).splitlines()[0]}
        return {}

    refused = {
        name: why for start in range(0, len(names), 16) for name, why in failures(names[start : start + 16]).items()
    }
    print(f"{len(names) - len(refused)} of {len(names)} functions link for the device.")
    print(*(f"  {name}: {why}" for name, why in refused.items()), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/erfa"))
    parser.add_argument("--survey", action="store_true")
    options = parser.parse_args()
    source = load(options.folder.resolve())
    random = np.random.default_rng(0)
    places = random.uniform([-np.pi, -np.pi / 2, 0], [np.pi, np.pi / 2, 9000], (1_000_000, 3))
    compare(positions, gbl.all_positions, places, np.empty_like(places))
    days = random.uniform(-3650, 3650, 100_000)
    compare(earths, gbl.all_earths, days, np.empty((len(days), 2, 3)), np.empty((len(days), 2, 3)))
    if options.survey:
        survey(source)


if __name__ == "__main__":
    main()
