"""A host object and all that it owns, laid out for the device."""

import bisect
import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.anatomy import Kind, Slot
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.types import Class

ALIGNMENT = 64
POISON = 0xDEAD << 32  # in place of a host address: not null, and never mapped
_WORD = struct.Struct("Q")
Vtables = Mapping[str, Mapping[int, int]]  # for each class, the device's vtable pointer at each offset


@dataclass(frozen=True)
class Link:
    """In any `owner`, the word at `offset` may point to `target_offset` in a `target`; with no target, anywhere."""

    owner: str
    offset: int
    label: str
    target: str = ""
    target_offset: int = 0


@dataclass(frozen=True)
class Schema:
    """What a kernel must know of an image to be compiled for it. Values differ within one schema."""

    root: str
    links: frozenset[Link] = frozenset()
    classes: frozenset[str] = frozenset()  # all that are copied
    polymorphic: frozenset[str] = frozenset()
    self_pointers: tuple[int, ...] = ()  # offsets of the root's words that point into the root

    def covers(self, other: "Schema") -> bool:
        same_root = (self.root, self.self_pointers) == (other.root, other.self_pointers)
        return same_root and other.links <= self.links and other.polymorphic <= self.polymorphic


@dataclass(eq=False)
class Block:
    address: int
    size: int
    data: bytearray | None  # None if it holds no addresses, so that it can be copied straight from the host
    offset: int = 0  # in its segment: the plain one if `data` is None, else the linked one


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _bytes(address: int, size: int) -> bytearray:
    return bytearray((ctypes.c_char * size).from_address(address)) if size else bytearray()


@dataclass
class Image:
    root_name: str
    address: int
    size: int
    label: str
    blocks: dict[tuple[int, int], Block] = field(default_factory=dict)
    pointers: list[tuple[Block, int, Block, int]] = field(default_factory=list)  # from where, to where
    raw: list[tuple[Block, int, str]] = field(default_factory=list)
    objects_with_vtables: list[tuple[Block, int, str]] = field(default_factory=list)

    kinds: dict[tuple[Block, int], tuple[Kind, str]] = field(default_factory=dict)  # and the type pointed to

    def __post_init__(self) -> None:
        self.root = Block(self.address, self.size, _bytes(self.address, self.size))
        self.blocks[self.address, self.size] = self.root
        self._links: set[Link] = set()
        self._classes = {self.root_name}
        self._pending = [(self.root, self.root_name, 1, self.label)]
        while self._pending:
            self._visit(*self._pending.pop())
        self.outside: list[tuple[Block, int, str]] = []  # raw pointers to memory that is not copied
        self.inside: set[str] = set()  # labels of raw pointers into owned memory
        self._resolve_raw()
        own = sorted(at for block, at, target, _ in self.pointers if block is target is self.root)
        polymorphic = frozenset(name for _, _, name in self.objects_with_vtables)
        self.schema = Schema(self.root_name, frozenset(self._links), frozenset(self._classes), polymorphic, tuple(own))
        self.plain_size, self.linked_size = self._place(plain=True), self._place(plain=False)

    def _visit(self, block: Block, name: str, count: int, label: str) -> None:
        slots = anatomy.slots(name)
        for start in range(0, block.size, block.size // count) if slots else ():
            for slot in slots:
                if slot.engaged_at is None or ctypes.c_bool.from_address(block.address + start + slot.engaged_at).value:
                    self._follow(block, start, name, slot, slot.label or label)

    def _follow(self, block: Block, start: int, owner: str, slot: Slot, label: str) -> None:
        at = start + slot.offset
        if slot.kind is Kind.VTABLES:
            return self.objects_with_vtables.append((block, at, slot.target))
        first = _word(block.address + at)
        target, address, size, count = slot.target, first, 0, 1
        match slot.kind:
            case Kind.VECTOR | Kind.BITS:
                size = _word(block.address + at + (8 if slot.kind is Kind.VECTOR else 32)) - first
                count = size // anatomy.size_of(target)
            case Kind.STRING:
                size = count = _word(block.address + at + 8) + 1
            case Kind.UNIQUE | Kind.SHARED if first:
                ctype = anatomy.type_of(target)
                if isinstance(ctype, Class) and ctype.polymorphic:
                    target, address = cling.dynamic_type(first)
                    target = symbols.plain(target)
                size = anatomy.size_of(target)
                if target.startswith("__cppyy_internal"):
                    raise Refusal(f"{label} holds a Python subclass of a C++ class: a kernel cannot run its overrides")
        self.kinds[block, at] = slot.kind, target
        if slot.kind is Kind.SHARED and block.data is not None:
            _WORD.pack_into(block.data, at + 8, 0)  # without a counter, copies of it write nothing
        if slot.kind in (Kind.RAW, Kind.TEXT) or slot.kind in (Kind.UNIQUE, Kind.SHARED) and first and not size:
            self._links.add(Link(owner, slot.offset, label))
            return self.raw.append((block, at, label)) if first else None
        self._classes.add(target)
        self._links.update(Link(owner, offset, label, target, first - address) for offset in slot.pointer_offsets)
        if first:
            owned = self._block(address, size, target, count, label)
            for offset in slot.pointer_offsets:
                distance = _word(block.address + start + offset) - address
                self.pointers.append((block, start + offset, owned, min(distance, size)))

    def _block(self, address: int, size: int, name: str, count: int, label: str) -> Block:
        if (address, size) not in self.blocks:
            linked = size and anatomy.has_slots(name)
            self.blocks[address, size] = block = Block(address, size, _bytes(address, size) if linked else None)
            self._pending += [(block, name, count, label)] * bool(linked)
        return self.blocks[address, size]

    def _resolve_raw(self) -> None:
        ordered = sorted(self.blocks.values(), key=lambda block: (block.address, block.size))
        starts = [block.address for block in ordered]
        for block, at, label in self.raw:
            value = _word(block.address + at)
            found = ordered[bisect.bisect_right(starts, value) - 1]
            if self.address <= value < self.address + self.size:
                found = self.root
            if found.address <= value <= found.address + found.size:
                self.pointers.append((block, at, found, value - found.address))
                if not (block is found is self.root):
                    self.inside.add(label)
            else:
                self.outside.append((block, at, label))

    def _place(self, *, plain: bool) -> int:
        end = 0
        for block in self.segment(plain=plain):
            block.offset, end = end, end + -(-max(block.size, 1) // ALIGNMENT) * ALIGNMENT
        return end

    def segment(self, *, plain: bool) -> Iterator[Block]:
        return (block for block in self.blocks.values() if (block.data is None) == plain)

    @property
    def owns_memory(self) -> bool:
        return len(self.blocks) > 1

    def contents(self) -> list[bytearray]:
        """Equal for two images of an object that did not change."""
        return [_bytes(block.address, block.size) for block in self.blocks.values()]

    def host_pointers(self, on_device: Callable[[int], bool]) -> list[tuple[Block, int, str]]:
        return [
            (b, at, label) for b, at, label in self.outside if not on_device(_WORD.unpack_from(b.data or b"", at)[0])
        ]

    def linked(
        self, plain_at: int, linked_at: int, vtables: Vtables, unusable: list[tuple[Block, int, str]]
    ) -> bytearray:
        """The linked segment, for segments at those device addresses. The root comes first."""
        data = bytearray(self.linked_size)
        for block in self.segment(plain=False):
            data[block.offset : block.offset + block.size] = block.data or b""
        for block, at, target, distance in self.pointers:
            _WORD.pack_into(
                data, block.offset + at, (plain_at if target.data is None else linked_at) + target.offset + distance
            )
        for block, at, _ in unusable:
            _WORD.pack_into(data, block.offset + at, POISON)
        for block, at, name in self.objects_with_vtables:
            for offset, pointer in vtables[name].items():
                _WORD.pack_into(data, block.offset + at + offset, pointer)
        return data
