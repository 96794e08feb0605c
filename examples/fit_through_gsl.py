"""Fits a wave through GSL's Bessel function, unmodified, in PyTorch or in JAX, and plots the result.

    python fit_through_gsl.py {torch,jax} SOURCES INCLUDE_DIR LIBRARY...

SOURCES is GSL's source tree after ./configure, and the libraries are its builds for the host, CBLAS first. GSL has no
derivative by the order of a Bessel function, and `grad="numeric"` needs none. It runs on the GPU if there is one.
"""

import cppyy_cuda  # isort: skip
import argparse
import ctypes

import cppyy
import numpy as np
from matplotlib.figure import Figure

TRUE, START, STEPS = (1.7, 2.0, 3.0), (1.2, 1.8, 2.0), 300  # These are the order, the wave number and the amplitude.


def model(bessel, parameters, x):
    order, wave_number, amplitude = parameters
    return amplitude * bessel(order, wave_number * x)


def with_torch(bessel, x, y):
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y, parameters = (torch.tensor(each, dtype=torch.float64, device=device) for each in (x, y, START))
    optimiser = torch.optim.SGD([parameters.requires_grad_()], lr=0.02, momentum=0.9)
    for _ in range(STEPS):
        optimiser.zero_grad()
        ((model(bessel, parameters, x) - y) ** 2).mean().backward()
        optimiser.step()
    return parameters.tolist()


def with_jax(bessel, x, y):
    import jax

    jax.config.update("jax_enable_x64", True)
    gradient = jax.jit(jax.grad(lambda parameters: ((model(bessel, parameters, x) - y) ** 2).mean()))
    parameters, velocity = jax.numpy.array(START), 0.0
    for _ in range(STEPS):
        velocity = 0.9 * velocity + gradient(parameters)
        parameters -= 0.02 * velocity
    return parameters.tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("framework", choices=["torch", "jax"])
    parser.add_argument("sources")
    parser.add_argument("include_dir")
    parser.add_argument("libraries", nargs="+")
    options = parser.parse_args()
    for library in options.libraries:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    cppyy.add_include_path(options.include_dir)
    cppyy.include("gsl/gsl_sf_bessel.h")
    cppyy_cuda.add_sources(options.sources, include_dirs=[options.sources])
    bessel = cppyy_cuda.ufunc(cppyy.gbl.gsl_sf_bessel_Jnu, grad="numeric")

    x = np.linspace(0.1, 8, 400)
    y = model(bessel, TRUE, x) + np.random.default_rng(0).normal(0, 0.1, x.size)
    fitted = (with_torch if options.framework == "torch" else with_jax)(bessel, x, y)
    print("order {:.2f}, wave number {:.2f}, amplitude {:.2f}".format(*fitted), "for", TRUE)

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(x, y, ".", color="silver", label="data")
    axes.plot(x, model(bessel, START, x), "--", label="start")
    axes.plot(x, model(bessel, fitted, x), label="fit")
    axes.set(xlabel="x", ylabel="amplitude", title=f"GSL's Bessel function, fitted by {options.framework}")
    axes.legend()
    figure.savefig(f"fit_{options.framework}.png")


if __name__ == "__main__":
    main()
