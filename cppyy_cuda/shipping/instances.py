"""Turns an instance and the memory that it owns into bytes, from which another process builds an ordinary instance.

`flatten` walks the object graph, as a launch does, and gives an `InstanceRecord`: one block of bytes for each
allocation, and a relocation for each pointer. `build` allocates the blocks and applies the relocations, as a loader
does. No constructor runs, so both sides need the same layouts, those of libstdc++ included.
"""

import bisect
import ctypes
import functools
import itertools
import pickle
from pathlib import Path

from cppyy_cuda.cxx import type_names
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import map_names, walker
from cppyy_cuda.marshal.image import ALIGNMENT, Image
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import class_info, cling, cling_oracle, linker_symbols
from cppyy_cuda.reflect.types import SCALARS, Class, Void
from cppyy_cuda.shipping.pickle_format import BlockOffset, InstanceRecord

_LARGEST_VTABLE = 1 << 16
_serial = itertools.count()
_word = ctypes.c_uint64.from_address
_allocate = ctypes.CDLL(None).aligned_alloc
_allocate.argtypes, _allocate.restype = (ctypes.c_size_t,) * 2, ctypes.c_size_t


def class_names(record: InstanceRecord) -> list[str]:
    """Returns the classes that `build` needs besides the instance's own: those with vtables, and those shared."""
    return [name for _, _, name in record.shared] + [name for _, name, _, _ in record.vtables]


def build(record: InstanceRecord) -> int:
    """Rebuilds an instance, and returns its address. Each block is allocated by itself, as its owner will free it.

    Raises `pickle.UnpicklingError` if a vtable or a `shared_ptr` cannot be made in this process.
    """
    starts = [_allocate(ALIGNMENT, -(-max(len(data), 1) // ALIGNMENT) * ALIGNMENT) for data in record.blocks]
    if not all(starts):
        raise MemoryError

    def at(place: BlockOffset) -> int:
        return int(starts[place[0]]) + place[1]

    for start, data in zip(starts, record.blocks, strict=True):
        ctypes.memmove(start, data, len(data))
    for place, target in record.pointers:
        _word(at(place)).value = at(target)
    for place in record.strings:  # A long string keeps its capacity where a short one has its text. It is now the size.
        _word(at(place) + 16).value = _word(at(place) + 8).value
    for place, name, symbol, offset in record.vtables:
        _word(at(place)).value = _vtable(name, symbol) + offset
    for block, name in {(block, name) for _, block, name in record.shared}:
        owners = [at(place) for place, owned, _ in record.shared if owned == block]
        _sharer(name)(starts[block], (ctypes.c_size_t * len(owners))(*owners), len(owners))
    return int(starts[0])


@functools.lru_cache(maxsize=256)
def _sharer(name: str) -> "ctypes._CFunctionType":
    """Compiles a function that makes some `shared_ptr`s the owners of an object of this class."""
    cling.load(Path(__file__).parent / "headers" / "share.h")
    function = f"cppyy_cuda_share_{next(_serial)}"
    source = (
        f'extern "C" void {function}(void* p, void** owners, long n) {{ cppyy_cuda::share<{name}>(p, owners, n); }}'
    )
    if not (outcome := cling.declare(source)).accepted:
        raise pickle.UnpicklingError(
            f"cannot rebuild a shared_ptr to {name}: {cling_oracle.summarise(outcome.diagnostics)}"
        )
    return ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_long)(
        linker_symbols.symbol_address(function)
    )


@functools.lru_cache(maxsize=256)
def _vtable(name: str, symbol: str) -> int:
    """Returns the address of a class's vtable.

    Cling emits a vtable only once some code has a constructor that refers to it. So this compiles a call of one
    constructor after another, and runs none, until the symbol is there.
    """
    constructors = class_info.overloads(name, type_names.unqualified(name), "", "")
    lists = [[f"{name}&&"], [], *([parameter.type_name for parameter in overload] for overload in constructors)]
    for types in lists:
        if address := linker_symbols.symbol_address(symbol):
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
        linker_symbols.symbol_address(f"{function}_used")
    if not (address := linker_symbols.symbol_address(symbol)):
        raise pickle.UnpicklingError(f"cannot rebuild a {name}: it has no public constructor. Make one here first.")
    return address


def _vtable_pointers(address: int, name: str) -> list[tuple[int, str, int]]:
    """Returns each vtable pointer of an object: its offset, the vtable's symbol, and the offset in the vtable."""
    type_info = _word(_word(address).value - 8).value
    symbol = "_ZTV" + ctypes.string_at(_word(type_info + 8).value).decode()
    if not (start := linker_symbols.symbol_address(symbol)):
        raise pickle.PicklingError(f"a {name} cannot be pickled, as its vtable has no symbol")
    words = ((offset, _word(address + offset).value) for offset in range(0, pointer_maps.size_of(name), 8))
    return [
        (offset, symbol, value - start)
        for offset, value in words
        if value % 8 == 0 and start < value < start + _LARGEST_VTABLE and _word(value - 8).value == type_info
    ]


def _allocations(image: Image) -> list[tuple[int, int]]:
    """Returns the start and end of the root, and then of each extent that is in no other, in order."""
    root, *extents = walker.rows(image.tables.extents, 6)[:, :2].tolist()
    outermost: list[tuple[int, int]] = []
    for start, end in sorted(extents, key=lambda extent: (extent[0], -extent[1])):
        is_in_root = root[0] <= start < root[1]
        if not is_in_root and not (outermost and start < outermost[-1][1]):
            outermost.append((start, end))
    return [(root[0], root[1]), *outermost]


def image_for_pickling(root: Root) -> Image:
    """Walks the memory that an object owns. Raw pointers are not followed, as they say nothing of ownership."""
    return Image([root], pointer_maps, follow_raw=False)


def flatten(cls: Class, address: int) -> InstanceRecord:
    """Copies the instance of `cls` at an address, and the memory that it owns.

    The text of a `char*` is copied too. Raises `pickle.PicklingError` for any other raw pointer to memory outside the
    instance, and for a function pointer, naming the member.
    """
    root = Root(cls.spelling, address, cls.size, cls.name)
    if not pointer_maps.has_pointers(root.type_name):
        return InstanceRecord([ctypes.string_at(address, cls.size)])
    image = image_for_pickling(root)
    allocations = _allocations(image)
    blocks = [bytearray(ctypes.string_at(start, end - start)) for start, end in allocations]

    def block_around(address: int) -> int:
        if allocations[0][0] <= address < allocations[0][1] or len(allocations) == 1:
            return 0
        number = bisect.bisect_right(allocations, address, lo=1, key=lambda span: span[0]) - 1
        return number if address <= allocations[number][1] else 0

    def place_of(address: int, anchor: int) -> BlockOffset:
        """`anchor` is an address inside the same block, since `address` may be one past its end."""
        start, end = allocations[number := block_around(anchor)]
        return number, min(address, end) - start  # A vector gets no more room than it needs.

    record = InstanceRecord([])
    field_keys = image.findings.field_keys
    for at, count, anchor, _, _, field_key, _, kind in walker.rows(image.tables.pointers, 8).tolist():
        here, target = place_of(at, at), field_keys[field_key].target
        record.pointers.extend(
            (place_of(word, at), place_of(_word(word).value, anchor)) for word in range(at, at + 8 * count, 8)
        )
        if kind == PointerKind.COUNTED and target in SCALARS and anchor != at + 16:
            record.strings.append(here)
        elif kind == PointerKind.SHARED:
            is_polymorphic = bool(pointer_maps.pointer_map_of(target).vtable_key)
            name = symbols.plain(linker_symbols.dynamic_type(anchor)[0]) if is_polymorphic else target
            record.shared.append((here, block_around(anchor), name))
    for kind, at, _, shape, _ in walker.rows(image.tables.patches, 5).tolist():
        if kind == PointerKind.VTABLES:
            name = walker.map_numbers.names[shape]
            for offset, symbol, distance in _vtable_pointers(at, name):
                shown = map_names.name_of(pointer_maps.type_of(name) or Void())
                record.vtables.append((place_of(at + offset, at), shown, symbol, distance))
        elif kind == PointerKind.COUNTER:  # The receiver makes a new one.
            block, offset = place_of(at, at)
            blocks[block][offset : offset + 8] = bytes(8)
        elif kind == PointerKind.RAW and field_keys[shape].target == "char":
            record.pointers.append((place_of(at, at), (len(blocks), 0)))
            blocks.append(bytearray(ctypes.string_at(_word(at).value) + b"\0"))
        else:
            label = (min(image.findings.callees)[0] if kind == PointerKind.FUNCTION else field_keys[shape]).label
            raise pickle.PicklingError(f"{label} points to memory that the object does not own, so it cannot travel")
    record.blocks.extend(map(bytes, blocks))
    return record
