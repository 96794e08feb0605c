"""Compiles shims for the host, so that `@njit` functions can call C++ as kernels do.

A `Shim` goes in, Cling's JIT compiles it, and its address comes out. A C++ exception becomes Python's `RuntimeError`.
"""

import functools
import itertools
from pathlib import Path

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cling, cling_oracle, linker_symbols
from cppyy_cuda.reflect.session import session

_serial = itertools.count()


def address_of(shim: Shim) -> int:
    """Has Cling compile a shim, and gives the address of the function.

    Raises `CompileError` if it uses `cudadef` code, does not compile, or needs a function that is not defined.
    """
    if shim.is_cuda:
        raise CompileError("code from cudadef runs only in kernels, not in @njit")
    # A later declaration may add a better overload, which the same text would then call.
    return _compiled(shim.name, shim.signature, shim.body, session.generation())


@functools.lru_cache(maxsize=4096)
def _compiled(shim_name: str, signature: str, body: str, generation: tuple[int, ...]) -> int:
    guarded = f"try {{ {body} return 0; }} catch (...) {{ return cppyy_cuda::host::raise_in_python(); }}"
    return define(shim_name, "int", signature, guarded)


def define(stem: str, result: str, parameters: str, body: str) -> int:
    """Has Cling compile a C function, which may use host.h, and gives its address. Raises as `address_of` does."""
    cling.load(Path(__file__).parent / "headers" / "host.h")
    name = f"{stem}_{next(_serial)}"
    outcome = cling.declare(f'extern "C" {result} {name}({parameters}) {{ {body} }}')
    if not outcome.accepted:
        raise CompileError(f"Cling cannot compile the call: {cling_oracle.summarise(outcome.diagnostics)}")
    if not (address := linker_symbols.symbol_address(name)):
        raise CompileError(
            "the call needs a function that is declared but not defined. Load its library with cppyy.load_library."
        )
    return address
