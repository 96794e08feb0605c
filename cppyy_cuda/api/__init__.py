"""The public functions, each in the file of its name: `cppyy_cuda.export` is `api/export.py`'s `export`.

The package imports each file when its function is first used. A function checks its arguments, and leaves the work to a
lower folder where there is one for it. docs/reference.md describes them for users.

The other files support those: `arguments.py` checks what several of them take, `ufunc_calls.py` has what
`ufunc` returns, and `simulated.py` replaces the functions that need a device under Numba's simulator.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from cppyy_cuda.errors import public_errors

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def public(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a public function. No private exception class leaves it, and a pickle of it names only the package."""
    wrapper = public_errors(function)
    wrapper.__module__ = "cppyy_cuda"
    return wrapper
