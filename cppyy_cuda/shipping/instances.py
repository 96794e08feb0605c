"""An instance and the memory that it owns, as bytes from which another process builds an ordinary one."""

import bisect
import ctypes
import functools
import itertools
import pickle
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda.marshal import pointer_maps, walker
from cppyy_cuda.marshal.image import ALIGNMENT, Image
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.types import SCALARS, Void

_LARGEST_VTABLE = 1 << 16
_serial = itertools.count()
_word = ctypes.c_uint64.from_address
_allocate = ctypes.CDLL(None).aligned_alloc
_allocate.argtypes, _allocate.restype = (ctypes.c_size_t,) * 2, ctypes.c_size_t
Place = tuple[int, int]  # a block, and an offset in it


@dataclass(frozen=True)
class Flat:
    blocks: list[bytes]
    pointers: list[tuple[Place, Place]]
    strings: list[Place]
    shared: list[tuple[Place, int, str]]  # each shared_ptr, with the block that it owns and that block's class
    vtables: list[tuple[Place, str, str, int]]  # each vtable pointer: its class, the table's symbol, the offset in it

    @property
    def class_names(self) -> list[str]:
        return [name for _, _, name in self.shared] + [name for _, name, _, _ in self.vtables]

    def build(self) -> int:
        """The address of the new instance. Each block is allocated by itself, as its owner will free it."""
        starts = [_allocate(ALIGNMENT, -(-max(len(data), 1) // ALIGNMENT) * ALIGNMENT) for data in self.blocks]
        if not all(starts):
            raise MemoryError

        def at(place: Place) -> int:
            return starts[place[0]] + place[1]

        for start, data in zip(starts, self.blocks, strict=True):
            ctypes.memmove(start, data, len(data))
        for place, target in self.pointers:
            _word(at(place)).value = at(target)
        for place in self.strings:  # the text is on the heap now, so the room for a short one holds the capacity
            _word(at(place) + 16).value = _word(at(place) + 8).value
        for place, name, symbol, offset in self.vtables:
            _word(at(place)).value = _vtable(name, symbol) + offset
        for block, name in {(block, name) for _, block, name in self.shared}:
            owners = [at(place) for place, owned, _ in self.shared if owned == block]
            _sharer(name)(starts[block], (ctypes.c_size_t * len(owners))(*owners), len(owners))
        return starts[0]


@functools.cache
def _sharer(name: str) -> "ctypes._CFunctionType":
    cling.load(Path(__file__).parent / "headers" / "share.h")
    function = f"cppyy_cuda_share_{next(_serial)}"
    source = (
        f'extern "C" void {function}(void* p, void** owners, long n) {{ cppyy_cuda::share<{name}>(p, owners, n); }}'
    )
    if not (outcome := cling.declare(source)).accepted:
        raise pickle.UnpicklingError(f"cannot rebuild a shared_ptr to {name}: {probe.summarise(outcome.diagnostics)}")
    return ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_long)(cling.symbol_address(function))


@functools.cache
def _vtable(name: str, symbol: str) -> int:
    """Cling emits a vtable only once some code has a constructor that refers to it."""
    constructors = cling.overloads(name, name.partition("<")[0].rpartition("::")[2], "", "")
    lists = [[f"{name}&&"], [], *([parameter.type_name for parameter in found] for found in constructors)]
    for types in lists:
        if address := cling.symbol_address(symbol):
            return address
        parameters = ", ".join(f"cppyy_cuda::Type<{ctype}>&& a{i}" for i, ctype in enumerate(types))
        arguments = ", ".join(f"static_cast<decltype(a{i})>(a{i})" for i in range(len(types)))
        function = f"cppyy_cuda_make_{next(_serial)}"
        cling.declare(
            f"template <class T> auto {function}({parameters}) -> decltype(new T({arguments}))"
            f" {{ return new T({arguments}); }}\n"
            f"template <class T> auto {function}_if_valid(int) -> decltype((void*)&{function}<T>)"
            f" {{ return (void*)&{function}<T>; }}\n"
            f"template <class T> void* {function}_if_valid(long) {{ return nullptr; }}\n"
            f'extern "C" void* {function}_used() {{ return {function}_if_valid<{name}>(0); }}'
        )
        cling.symbol_address(f"{function}_used")
    if not (address := cling.symbol_address(symbol)):
        raise pickle.UnpicklingError(f"cannot rebuild a {name}: it has no public constructor. Make one here first.")
    return address


def _vtable_pointers(address: int, name: str) -> list[tuple[int, str, int]]:
    type_info = _word(_word(address).value - 8).value
    symbol = "_ZTV" + ctypes.string_at(_word(type_info + 8).value).decode()
    if not (start := cling.symbol_address(symbol)):
        raise pickle.PicklingError(f"a {name} cannot be pickled, as its vtable has no symbol")
    words = ((offset, _word(address + offset).value) for offset in range(0, pointer_maps.size_of(name), 8))
    return [
        (offset, symbol, value - start)
        for offset, value in words
        if value % 8 == 0 and start < value < start + _LARGEST_VTABLE and _word(value - 8).value == type_info
    ]


def _allocations(image: Image) -> list[tuple[int, int]]:
    """Gives the start and end of the root, and then of each extent that is in no other, in order."""
    root, *extents = walker.rows(image.tables.extents, 6)[:, :2].tolist()
    found: list[tuple[int, int]] = []
    for start, end in sorted(extents, key=lambda extent: (extent[0], -extent[1])):
        is_in_root = root[0] <= start < root[1]
        if not is_in_root and not (found and start < found[-1][1]):
            found.append((start, end))
    return [(root[0], root[1]), *found]


def image_for_pickling(root: Root) -> Image:
    return Image([root], follow_raw=False)


def flatten(root: Root) -> Flat:
    if not pointer_maps.has_pointers(root.shape):
        return Flat([ctypes.string_at(root.address, root.size)], [], [], [], [])
    image = image_for_pickling(root)
    allocations = _allocations(image)
    blocks = [bytearray(ctypes.string_at(start, end - start)) for start, end in allocations]

    def block_around(address: int) -> int:
        if allocations[0][0] <= address < allocations[0][1] or len(allocations) == 1:
            return 0
        number = bisect.bisect_right(allocations, address, lo=1, key=lambda span: span[0]) - 1
        return number if address <= allocations[number][1] else 0

    def place_of(address: int, anchor: int) -> Place:
        start, end = allocations[number := block_around(anchor)]
        return number, min(address, end) - start  # A vector gets no more room than it needs.

    flat = Flat([], [], [], [], [])
    field_keys = image.findings.field_keys
    for at, count, anchor, _, _, field_key, _, kind in walker.rows(image.tables.pointers, 8).tolist():
        here, target = place_of(at, at), field_keys[field_key].target
        flat.pointers.extend(
            (place_of(word, at), place_of(_word(word).value, anchor)) for word in range(at, at + 8 * count, 8)
        )
        if kind == PointerKind.COUNTED and target in SCALARS and anchor != at + 16:
            flat.strings.append(here)
        elif kind == PointerKind.SHARED:
            is_polymorphic = bool(pointer_maps.pointer_map_of(target).key)
            name = symbols.plain(cling.dynamic_type(anchor)[0]) if is_polymorphic else target
            flat.shared.append((here, block_around(anchor), name))
    for kind, at, _, shape, _ in walker.rows(image.tables.patches, 5).tolist():
        if kind == PointerKind.VTABLES:
            name = walker.shapes.names[shape]
            for offset, symbol, distance in _vtable_pointers(at, name):
                shown = pointer_maps.name_of(pointer_maps.type_of(name) or Void())
                flat.vtables.append((place_of(at + offset, at), shown, symbol, distance))
        elif kind == PointerKind.COUNTER:  # The receiver makes a new one.
            block, offset = place_of(at, at)
            blocks[block][offset : offset + 8] = bytes(8)
        elif kind == PointerKind.RAW and field_keys[shape].target == "char":
            flat.pointers.append((place_of(at, at), (len(blocks), 0)))
            blocks.append(bytearray(ctypes.string_at(_word(at).value) + b"\0"))
        else:
            label = (min(image.findings.callees)[0] if kind == PointerKind.FUNCTION else field_keys[shape]).label
            raise pickle.PicklingError(f"{label} points to memory that the object does not own, so it cannot travel")
    flat.blocks.extend(map(bytes, blocks))
    return flat
