"""The variables whose values come from the host."""

import ctypes
from dataclasses import dataclass
from typing import Any

from cppyy_cuda.device import anatomy, symbols
from cppyy_cuda.device.image import Image
from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.types import Void
from cppyy_cuda.rewrite.model import Variable


@dataclass(frozen=True)
class Mirror:
    symbol: str  # on the device
    name: str
    type_name: str
    address: int
    size: int
    keep_alive: Any = None

    def image(self) -> Image:
        return Image(self.type_name, self.address, self.size, self.name)


def known_to_cling(symbol: str) -> Mirror | None:
    name = symbols.readable(symbol)
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not ctype.size or not address:
        return None
    return Mirror(symbol, name, anatomy.name_of(ctype), address, ctype.size)


def by_host_symbol(symbol: str, variable: Variable) -> Mirror | None:
    """For a static local, or a library's global that no header declares."""
    address = cling.symbol_address(variable.symbol) if variable.symbol else 0
    guard = cling.symbol_address(f"_ZGV{variable.symbol[2:]}") if address and variable.symbol.startswith("_ZZ") else 0
    if not address or not variable.size or guard and not ctypes.c_bool.from_address(guard).value:
        return None
    described = anatomy.size_of(variable.type_name) == variable.size
    if not described and not variable.plain:
        return None
    return Mirror(
        symbol, variable.name, variable.type_name if described else f"char[{variable.size}]", address, variable.size
    )
