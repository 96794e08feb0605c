"""The invariant masses of a million muon pairs, with ROOT's own four-vectors. It needs ROOT: see docs/hosts.md."""

import ROOT  # isort: skip
import numba
import numpy as np
from numba import cuda

import cppyy_cuda

MUON_MASS, COUNT, CHECKED = 0.10566, 1_000_000, 1000


def mass(pair):
    """Each muon has its transverse momentum, its pseudorapidity and its azimuth."""
    first = ROOT.Math.PtEtaPhiMVector(pair[0, 0], pair[0, 1], pair[0, 2], MUON_MASS)
    second = ROOT.Math.PtEtaPhiMVector(pair[1, 0], pair[1, 1], pair[1, 2], MUON_MASS)
    return (first + second).M()


on_device = cuda.jit(mass, device=True)


@cuda.jit
def masses(pairs, out):
    i = cuda.grid(1)
    if i < len(pairs):
        out[i] = on_device(pairs[i])


def main():
    pairs = np.random.default_rng(0).uniform([20, -2.4, -np.pi], [60, 2.4, np.pi], (COUNT, 2, 3))
    if cuda.is_available():
        masses.forall(COUNT)(pairs, found := np.empty(COUNT))
        print(f"The GPU computed {COUNT} masses, with a mean of {found.mean():.2f} GeV.")
    else:
        cubin = cppyy_cuda.compile(masses, (numba.float64[:, :, ::1], numba.float64[::1])).cubin
        found = np.array(list(map(numba.njit(mass), pairs[:CHECKED])))
        print(f"There is no GPU here. The kernel was linked to {len(cubin)} bytes, and its CPU twin ran.")
    np.testing.assert_allclose(found[:CHECKED], list(map(mass, pairs[:CHECKED])), rtol=1e-9)
    print(f"The first {CHECKED} agree with PyROOT's.")


if __name__ == "__main__":
    main()
