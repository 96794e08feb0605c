"""`cppyy-cuda demo`: calls an ordinary C++ class from a kernel, and compares the results with plain cppyy's.

With no GPU it links the kernel, and runs the same Python under `@njit` instead.
"""

import cppyy
import numba
import numpy as np
from numba import cuda

import cppyy_cuda.numba_ext

SOURCE = """\
#include <algorithm>
#include <cmath>
namespace demo {
struct Option {
    double strike, years;
    double price(double spot, double volatility = 0.2) const {
        auto normal = [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; };
        double spread = volatility * std::sqrt(years), d = std::log(spot / strike) / spread + spread / 2;
        return std::max(spot * normal(d) - strike * normal(d - spread), 0.0);
    }
};
}
"""


def _price(spot: float) -> float:
    return cppyy.gbl.demo.Option(100.0, 1.0).price(spot)


def run() -> int:
    """Print the C++, run it, and return 0 if the results agree."""
    print(f"This C++ has nothing of CUDA in it:\n\n{SOURCE}")
    cppyy.cppdef(SOURCE)
    price = numba.extending.register_jitable(_price)

    @cuda.jit
    def kernel(spots: np.ndarray, prices: np.ndarray) -> None:
        i = cuda.grid(1)
        if i < spots.size:
            prices[i] = price(spots[i])

    spots = np.linspace(50, 150, 1 << 15)
    if cuda.is_available():
        on_device = cuda.device_array_like(spots)
        kernel[spots.size // 256, 256](cuda.to_device(spots), on_device)
        prices = on_device.copy_to_host()
        print(f"A @cuda.jit kernel called it for {spots.size} prices on the GPU.")
    else:
        compiled = cppyy_cuda.compile(kernel, (numba.typeof(spots),) * 2)
        twin = numba.njit(_price)
        prices = np.array([twin(spot) for spot in spots])
        print(
            f"There is no GPU here, so nothing ran on one. The kernel was linked to a cubin of {len(compiled.cubin)} "
            f"bytes for sm_{compiled.cc[0]}{compiled.cc[1]},\n"
            f"and its CPU twin (@njit) computed the {spots.size} prices."
        )
    error = np.abs(prices - [_price(spot) for spot in spots]).max()
    agrees = bool(error < 1e-10)
    print(f"The largest difference from plain cppyy is {error:.1e}: {'they agree' if agrees else 'THEY DISAGREE'}.")
    return 0 if agrees else 1
