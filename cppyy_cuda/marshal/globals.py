"""The variables whose values come from the host."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.types import Void


@dataclass(frozen=True)
class Mirror:
    symbol: str  # on the device
    name: str
    type_name: str
    address: int
    size: int
    keep_alive: Any = None
    host_symbol: str = ""  # if that is how it was found

    def image(self) -> Image:
        return Image(self.type_name, self.address, self.size, self.name)


@dataclass(frozen=True)
class DeviceVariable:
    """It says `__device__` or `__constant__`. Each kernel has a copy, which launches keep equal to the host's."""

    symbol: str
    known_to_cling: bool


class Described(Protocol):
    """What the source says of a variable that Cling cannot be asked about by name."""

    name: str
    symbol: str  # on the host
    type_name: str
    size: int
    plain: bool  # no constructor builds it


def known_to_cling(symbol: str) -> Mirror | None:
    name = symbols.readable(symbol)
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not ctype.size or not address:
        return None
    return Mirror(symbol, name, anatomy.name_of(ctype), address, ctype.size)


def _initialised_at(host_symbol: str) -> int:
    address = cling.symbol_address(host_symbol) if host_symbol else 0
    guard = cling.symbol_address(f"_ZGV{host_symbol[2:]}") if address and host_symbol.startswith("_ZZ") else 0
    return 0 if guard and not ctypes.c_bool.from_address(guard).value else address


def relocated(mirrors: Iterable[Mirror]) -> list[Mirror] | None:
    """The mirrors of another process, at their addresses in this one; None if one is not the same here."""
    found = []
    for mirror in mirrors:
        if mirror.host_symbol:
            address = _initialised_at(mirror.host_symbol)
        else:
            address = here.address if (here := known_to_cling(mirror.symbol)) and here.size == mirror.size else 0
        if not address:
            return None
        found.append(replace(mirror, address=address))
    return found


def by_host_symbol(symbol: str, variable: Described) -> Mirror | None:
    """For a static local, or a library's global that no header declares."""
    address = _initialised_at(variable.symbol)
    if not address or not variable.size:
        return None
    described = anatomy.size_of(variable.type_name) == variable.size
    if not described and not variable.plain:
        return None
    type_name = variable.type_name if described else f"char[{variable.size}]"
    return Mirror(symbol, variable.name, type_name, address, variable.size, host_symbol=variable.symbol)
