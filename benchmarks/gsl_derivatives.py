"""Compares `grad="numeric"` on GSL's special functions with mpmath's derivatives, at random and at round points.

    python gsl_derivatives.py SOURCES INCLUDE_DIR LIBRARY...

The arguments are as for gsl_survey.py. It needs PyTorch and mpmath, and runs on the GPU if there is one. An error is
relative to the derivative, or near a zero of that to a millionth of |f| / max(|x|, 1) + |f''|, as doubles allow no
more.
"""

import argparse
import ctypes
import sys
from concurrent.futures import ProcessPoolExecutor

import cppyy_cuda  # isort: skip
import cppyy
import mpmath as mp
import numpy as np
import torch

RANDOM_POINTS, MOST_ERROR, MOST_NAN = 40, 1e-6, 0.02
ROUND = [0, 0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 8, 10, 16, 20, 30, 50, 100]
SOURCE = """#include <gsl/gsl_errno.h>
#include <gsl/gsl_sf.h>
double surveyed(int which, double x) { switch (which) { CASES } return 0; }
void go_on_after_errors() { gsl_set_error_handler_off(); }
"""
# Each call of GSL has its function in mpmath, and the open interval of x in which that is smooth.
FUNCTIONS = {
    "bessel_J0(x)": (mp.j0, -101, 101),
    "bessel_J1(x)": (mp.j1, -101, 101),
    "bessel_Jn(5, x)": (lambda x: mp.besselj(5, x), -101, 101),
    "bessel_Y0(x)": (lambda x: mp.bessely(0, x), 0, 101),
    "bessel_Y1(x)": (lambda x: mp.bessely(1, x), 0, 101),
    "bessel_I0(x)": (lambda x: mp.besseli(0, x), -101, 101),
    "bessel_I1(x)": (lambda x: mp.besseli(1, x), -101, 101),
    "bessel_K0(x)": (lambda x: mp.besselk(0, x), 0, 31),
    "bessel_Knu(2.5, x)": (lambda x: mp.besselk(2.5, x), 0, 101),
    "bessel_Jnu(1.3, x)": (lambda x: mp.besselj(1.3, x), 0, 101),
    "bessel_Jnu(x, 3.5)": (lambda x: mp.besselj(x, 3.5), 0, 31),
    "bessel_Inu(x, 2)": (lambda x: mp.besseli(x, 2), 0, 31),
    "airy_Ai(x, 0)": (mp.airyai, -51, 51),
    "airy_Bi(x, 0)": (mp.airybi, -51, 51),
    "gamma(x)": (mp.gamma, 0, 101),
    "gammainv(x)": (mp.rgamma, -11, 101),
    "lngamma(x)": (mp.loggamma, 0, 101),
    "psi(x)": (mp.digamma, 0, 101),
    "psi_1(x)": (lambda x: mp.psi(1, x), 0, 101),
    "beta(x, 2.5)": (lambda x: mp.beta(x, 2.5), 0, 101),
    "beta_inc(2, 3.5, x)": (lambda x: mp.betainc(2, 3.5, 0, x, regularized=True), 0, 1),
    "gamma_inc_Q(2.5, x)": (lambda x: mp.gammainc(2.5, x, regularized=True), 0, 101),
    "gamma_inc_P(x, 3)": (lambda x: mp.gammainc(x, 0, 3, regularized=True), 0, 31),
    "erf(x)": (mp.erf, -11, 11),
    "erfc(x)": (mp.erfc, -11, 21),
    "dawson(x)": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), -21, 21),
    "expint_E1(x)": (mp.e1, 0, 101),
    "expint_Ei(x)": (mp.ei, 0, 101),
    "Si(x)": (mp.si, -101, 101),
    "Ci(x)": (mp.ci, 0, 101),
    "dilog(x)": (lambda x: mp.re(mp.polylog(2, x)), -21, 1),
    "zeta(x)": (mp.zeta, 1, 31),
    "eta(x)": (mp.altzeta, -11, 31),
    "hzeta(2.5, x)": (lambda x: mp.zeta(2.5, x), 0, 101),
    "lambert_W0(x)": (mp.lambertw, -0.36, 101),
    "ellint_Kcomp(x, 0)": (lambda x: mp.ellipk(x * x), -1, 1),
    "ellint_Ecomp(x, 0)": (lambda x: mp.ellipe(x * x), -1, 1),
    "ellint_F(x, 0.5, 0)": (lambda x: mp.ellipf(x, 0.25), -11, 11),
    "legendre_Pl(7, x)": (lambda x: mp.legendre(7, x), -1, 1),
    "laguerre_n(5, 1.5, x)": (lambda x: mp.laguerre(5, 1.5, x), -21, 21),
    "hyperg_0F1(1.5, x)": (lambda x: mp.hyp0f1(1.5, x), -51, 51),
    "hyperg_1F1(0.7, 2.2, x)": (lambda x: mp.hyp1f1(0.7, 2.2, x), -51, 51),
    "hyperg_U(0.7, 2.2, x)": (lambda x: mp.hyperu(0.7, 2.2, x), 0, 51),
    "hyperg_2F1(0.5, 1.2, 2.9, x)": (lambda x: mp.hyp2f1(0.5, 1.2, 2.9, x), -1, 1),
}


def reference(call):
    """Gives rows of a point, the derivative there, and the size that an error is relative to."""
    function, least, most = FUNCTIONS[call]
    random = np.random.default_rng(list(FUNCTIONS).index(call))
    points = random.uniform(least, most, RANDOM_POINTS) * random.choice([1, 0.1], RANDOM_POINTS)
    rows, step = [], mp.mpf(2) ** -50
    with mp.workdps(50):
        for x in sorted(x for x in {*points.tolist(), *ROUND, *(-x for x in ROUND)} if least < x < most):
            below, value, above = (mp.re(function(x + k * step)) for k in (-1, 0, 1))
            slope, bend = (above - below) / (2 * step), (above - 2 * value + below) / step**2
            floor = 1e-6 * (abs(value) / max(abs(x), 1) + abs(bend))
            rows.append([x, float(slope), float(max(abs(slope), floor, 1e-40))])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources")
    parser.add_argument("include_dir")
    parser.add_argument("libraries", nargs="+")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        rows = np.array([[number, *row] for number, own in enumerate(pool.map(reference, FUNCTIONS)) for row in own])
    for library in options.libraries:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    cppyy.add_include_path(options.include_dir)
    cases = " ".join(f"case {number}: return gsl_sf_{call};" for number, call in enumerate(FUNCTIONS))
    cppyy.cppdef(SOURCE.replace("CASES", cases))
    if torch.cuda.is_available():
        cppyy_cuda.add_sources(options.sources, include_dirs=[options.sources])
    else:
        cppyy.gbl.go_on_after_errors()  # GSL would abort beyond the edge of a domain.
    which, x, expected, size = torch.tensor(rows, device="cuda" if torch.cuda.is_available() else "cpu").T
    x = x.clone().requires_grad_()
    cppyy_cuda.ufunc(cppyy.gbl.surveyed, grad="numeric")(which.int(), x).sum().backward()
    errors = ((x.grad - expected).abs() / size).cpu().numpy()
    missing, wrong = np.isnan(errors), errors > MOST_ERROR
    print(
        f"{len(FUNCTIONS)} functions at {len(rows)} points, on {x.device}: {wrong.sum()} wrong and {missing.sum()} NaN."
    )
    print(f"The largest error is {np.nanmax(errors):.1e}. {(size > expected.abs()).sum()} points are near a zero.")
    for at in np.flatnonzero(missing | wrong):
        print(f"  {list(FUNCTIONS)[int(rows[at, 0])]} at {rows[at, 1]!r}: {x.grad[at].item()!r} for {rows[at, 2]!r}")
    sys.exit(bool(wrong.any() or missing.mean() > MOST_NAN))


if __name__ == "__main__":
    main()
