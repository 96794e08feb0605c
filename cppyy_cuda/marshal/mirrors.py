"""The variables whose values come from the host."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import image, pointer_maps
from cppyy_cuda.marshal.origins import HostAddress, Origin
from cppyy_cuda.marshal.static_storage import Storage
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.types import Void


@dataclass(frozen=True)
class Mirror:
    symbol: str  # This is the device's.
    name: str
    type_name: str
    home: HostAddress
    size: int
    origin: Origin | None = None  # Without one, Cling knows it by name.
    is_const: bool = False
    is_on_device: bool = False  # It says `__device__` or `__constant__`.
    is_whole: bool = True
    has_initialiser: bool = False  # The device can initialise it, for as long as the host has not.
    keep_alive: Any = None  # This is set for an instance that a kernel has captured.

    @property
    def root(self) -> Root:
        return Root(self.type_name, self.home.address, self.size, self.name)

    @property
    def storage(self) -> Storage:
        return Storage(self.home.address, self.home.address + self.size, self.type_name, self.is_on_device)

    def schema(self) -> image.Schema:
        return image.schema_of(self.root) if self.home.is_initialised else image.Schema(self.type_name, self.name)


def known_to_cling(symbol: str) -> Mirror | None:
    name = symbols.readable(symbol)
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not ctype.size or not address:
        return None
    return Mirror(symbol, name, pointer_maps.name_of(ctype), HostAddress(address), ctype.size)


def relocated(mirrors: Iterable[Mirror]) -> list[Mirror] | None:
    """Gives the mirrors of another process at their addresses in this one, or None if one is not the same here."""
    found = []
    for mirror in mirrors:
        if mirror.origin:
            home = mirror.origin.find()
        else:
            here = known_to_cling(mirror.symbol)
            home = here.home if here and here.size == mirror.size else None
        if home is None or not (home.is_initialised or mirror.has_initialiser):
            return None
        found.append(replace(mirror, home=home))
    return found
