"""Shims for the CPU twin, compiled by Cling."""

import itertools
from pathlib import Path

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cling, cling_oracle
from cppyy_cuda.reflect.session import session

_addresses: dict[tuple[str, tuple[int, ...]], int] = {}
_serial = itertools.count()


def address_of(shim: Shim) -> int:
    if shim.is_cuda:
        raise CompileError("code from cudadef runs only in kernels, not in @njit")
    # A later declaration may add a better overload, which the same text would then call.
    key = shim.name, session.generation()
    if key not in _addresses:
        cling.load(Path(__file__).parent / "headers" / "host.h")
        name = f"{shim.name}_{next(_serial)}"
        outcome = cling.declare(
            f'extern "C" int {name}({shim.signature}) {{ try {{ {shim.body} return 0; }} '
            "catch (...) { return cppyy_cuda::host::raise_in_python(); } }"
        )
        if not outcome.accepted:
            raise CompileError(f"Cling cannot compile the call: {cling_oracle.summarise(outcome.diagnostics)}")
        if not (address := cling.symbol_address(name)):
            raise CompileError(
                "the call needs a function that is declared but not defined. Load its library with cppyy.load_library."
            )
        _addresses[key] = address
    return _addresses[key]
