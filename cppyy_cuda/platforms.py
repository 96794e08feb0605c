"""Says whether the package can run on this processor, system and Python.

It imports only the standard library, so that `cppyy-cuda doctor` can ask it where the dependencies are broken.
"""

import platform
import sys


def why_unsupported() -> str:
    """Return the reason why kernels could get wrong values here, or an empty string."""
    if (system := (sys.platform, platform.machine())) != ("linux", "x86_64"):
        return "cppyy_cuda needs Linux on x86-64, whose layouts it gives the device, and this is {} on {}.".format(
            *system
        )
    if sys.version_info >= (3, 15):
        return "cppyy_cuda needs Python 3.11 to 3.14. Under later ones, cppyy may move from variables that are in use."
    return ""
