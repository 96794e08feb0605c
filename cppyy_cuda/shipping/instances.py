"""An instance and the memory that it owns, as bytes from which another process builds an ordinary one."""

import ctypes
import functools
import itertools
import pickle
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.anatomy import Kind
from cppyy_cuda.marshal.image import ALIGNMENT, Image
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.types import Void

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
            f"template <class T> void* {function}({parameters}) {{"
            f" if constexpr (requires {{ new T({arguments}); }}) return new T({arguments}); else return nullptr; }}\n"
            f'extern "C" void* {function}_used() {{ return (void*)&{function}<{name}>; }}'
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
    words = ((offset, _word(address + offset).value) for offset in range(0, anatomy.size_of(name), 8))
    return [
        (offset, symbol, value - start)
        for offset, value in words
        if value % 8 == 0 and start < value < start + _LARGEST_VTABLE and _word(value - 8).value == type_info
    ]


def flatten(image: Image) -> Flat:
    number = {block: i for i, block in enumerate(image.blocks.values())}
    blocks = [bytes(block.data or ctypes.string_at(block.address, block.size)) for block in number]
    pointers = [((number[block], at), (number[target], offset)) for block, at, target, offset in image.pointers]
    for block, at, label in image.outside:
        if image.kinds[block, at][0] is not Kind.TEXT:
            raise pickle.PicklingError(f"{label} points to memory that the object does not own, so it cannot travel")
        pointers.append(((number[block], at), (len(blocks), 0)))
        blocks.append(ctypes.string_at(_word(block.address + at).value) + b"\0")
    owned = {place: target[0] for place, target in pointers}
    slots = [((number[block], at), kind, name) for (block, at), (kind, name) in image.kinds.items()]
    return Flat(
        blocks,
        pointers,
        [place for place, kind, _ in slots if kind is Kind.STRING],
        [(place, owned[place], name) for place, kind, name in slots if kind is Kind.SHARED and place in owned],
        [
            ((number[block], at + offset), anatomy.name_of(anatomy.type_of(name) or Void()), symbol, distance)
            for block, at, name in image.objects_with_vtables
            for offset, symbol, distance in _vtable_pointers(block.address + at, name)
        ],
    )
