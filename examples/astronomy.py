"""Runs ERFA, the astronomy library, from kernels: its 251 C files, unmodified.

    python astronomy.py [--survey] [FOLDER]

FOLDER (by default build/erfa) gets the source package of pyerfa.
--survey also tries to link each function of erfa.h for the device.
"""

import cppyy_cuda  # isort: skip
import argparse
import re
from pathlib import Path

import cppyy
import numba
import numpy as np
import source_packages
from beside_host import compare
from cppyy import gbl
from numba import cuda

WGS84, J2000 = 1, 2451545.0
HOST_LOOPS = """
void all_positions(const double* places, double* xyz, int n) {
    for (int i = 0; i < n; ++i) eraGd2gc(1, places[3 * i], places[3 * i + 1], places[3 * i + 2], xyz + 3 * i);
}
void all_earths(const double* days, double* sun, double* centre, int n) {
    using Vectors = double(*)[3];
    for (int i = 0; i < n; ++i) eraEpv00(2451545.0, days[i], Vectors(sun) + 2 * i, Vectors(centre) + 2 * i);
}
void observe(const double* star, double* o) {
    eraAtco13(star[0], star[1], 1e-5, 5e-6, 0.1, 55, 2456384.5, 0.969254051, 0.1550675, -0.527800806, -1.2345856, 2738,
              2.47230737e-7, 1.82640464e-6, 731, 12.8, 0.59, 0.55, o, o + 1, o + 2, o + 3, o + 4, o + 5);
}
void all_observations(const double* stars, double* observed, int n) {
    for (int i = 0; i < n; ++i) observe(stars + 2 * i, observed + 6 * i);
}
"""


def load(folder):
    source_packages.unpack("pyerfa", "2.0.1.5", folder)
    source = next(folder.glob("pyerfa-*/liberfa/erfa/src"))
    versions = {"PACKAGE_VERSION": '"2.0.1"', "SOFA_VERSION": '"20231011"'}
    versions |= {"PACKAGE_VERSION_MAJOR": 2, "PACKAGE_VERSION_MINOR": 0, "PACKAGE_VERSION_MICRO": 1}
    cppyy.include(str(source / "erfa.h"))
    cppyy_cuda.load_sources(source, defines=versions, exclude=["t_*.c"])
    cppyy_cuda.configure(per_thread=["erfadatextra.c"])  # ERFA notes its table of leap seconds there on first use.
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


@cuda.jit
def observations(stars, observed):
    """Takes each star's catalogue place to where an observer in Chile sees it."""
    i = cuda.grid(1)
    if i < len(stars):
        gbl.observe(stars[i], observed[i])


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
            cppyy_cuda.compile(kernel, (numba.int64[::1],), lto=False)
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
    stars = random.uniform([0, -1.5], [6, 0.5], (20_000, 2))
    compare(observations, gbl.all_observations, stars, np.empty((len(stars), 6)))
    if options.survey:
        survey(source)


if __name__ == "__main__":
    main()
