"""Where the package can run. This imports nothing that may be broken."""

import platform
import sys


def why_unsupported() -> str:
    """Gives the reason why kernels could get wrong values here, or nothing."""
    if (system := (sys.platform, platform.machine())) != ("linux", "x86_64"):
        return "cppyy_cuda needs Linux on x86-64, whose layouts it gives the device, and this is {} on {}.".format(
            *system
        )
    if sys.version_info >= (3, 14):
        return "cppyy_cuda needs Python 3.11 to 3.13. Under later ones, cppyy 3.5 moves from variables that are in use."
    return ""
