"""Describes a mirror: a variable on the device that gets the host's value at each launch.

The link makes a `Mirror` for each variable that the kernel reaches and that may change, and a launch reads the host's
bytes through it. A mirror has a host address, so one that comes from the disk cache is looked up again by `relocated`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import image, map_names
from cppyy_cuda.marshal.host_program import Storage
from cppyy_cuda.marshal.origins import HostAddress, Origin
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import layout, probe
from cppyy_cuda.reflect.types import Class, Void


@dataclass(frozen=True)
class Mirror:
    """A device variable, and the host's variable or captured instance whose value it gets."""

    symbol: str  # This is the device's.
    name: str  # This is for messages.
    type_name: str  # This names its pointer map.
    on_host: HostAddress
    size: int
    origin: Origin | None = None  # This finds it in another process. Without one, Cling knows it by name.
    is_const: bool = False
    is_on_device: bool = False  # It says `__device__` or `__constant__`.
    is_whole: bool = True  # It is known to be no part of a larger object.
    has_initialiser: bool = False  # The device can initialise it, for as long as the host has not.
    initialiser_reads: str = ""  # That initialiser reads this variable, which can change. So its time matters.
    keep_alive: object = None  # This is set for an instance that a kernel has captured.
    is_per_thread: bool = False  # It is a captured `per_thread(obj)`.
    is_indirect: bool = False  # Its value is in an image, and the device has that address in the variable `cell_of` it.

    @property
    def root(self) -> Root:
        """Gives the host's variable as the start of a walk."""
        return Root(self.type_name, self.on_host.address, self.size, self.name)

    @property
    def storage(self) -> Storage:
        """Gives the host addresses that the variable takes up."""
        return Storage(self.on_host.address, self.on_host.address + self.size, self.type_name, self.is_on_device)

    def schema(self, maps: PointerMaps) -> image.Schema:
        """Walks the host's value. A static that has not been initialised yet leads nowhere."""
        if not self.on_host.is_initialised:
            return image.Schema(self.type_name, self.name)
        return image.schema_of(self.root, maps, may_be_an_element=not self.is_whole)


def cell_of(symbol: str) -> str:
    """Gives the symbol of the variable that has the address of an indirect mirror."""
    return f"{symbol}_at"


def known_to_cling(symbol: str) -> Mirror | None:
    """Gives the mirror of the variable with this mangled name, or None if Cling has no complete one of that name."""
    name = symbols.readable(symbol)
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not ctype.size or not address:
        return None
    if isinstance(ctype, Class) and layout.flexible_array_of(map_names.name_of(ctype)):
        return None  # Its type does not tell its size.
    return Mirror(symbol, name, map_names.name_of(ctype), HostAddress(address), ctype.size)


def relocated(mirrors: Iterable[Mirror]) -> list[Mirror] | None:
    """Gives the mirrors of another process with their addresses in this one.

    Gives None if one is missing here, has another size, or has no value yet and cannot get one on the device.
    """
    here = []
    for mirror in mirrors:
        if mirror.origin:
            on_host = mirror.origin.find()
        else:
            same_name = known_to_cling(mirror.symbol)
            on_host = same_name.on_host if same_name and same_name.size == mirror.size else None
        if on_host is None or not (on_host.is_initialised or mirror.has_initialiser):
            return None
        here.append(replace(mirror, on_host=on_host))
    return here
