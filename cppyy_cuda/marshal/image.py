"""Lays out host objects, and all the memory that they lead to, as a relocatable image for the device.

Some roots come in. An `Image` traverses the object graph from them, as a copying garbage collector does, and merges
what it reaches into blocks. These make two segments: the linked one has the roots and every block with an address in
it, and the plain one has the rest, which several modules can share. `gather` then copies the host's bytes, and
`relocate` rewrites each address for the place where the segments will be. The work is done in headers/image.cpp.

A traversal also notes the dynamic types and the functions that it meets. A kernel is compiled for those, so they make
an object's `Schema`, which is a part of its Numba type.
"""

import bisect
import ctypes
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cppyy_cuda.marshal import functions, walker
from cppyy_cuda.marshal.functions import Callee
from cppyy_cuda.marshal.host_program import HostProgram, Storage
from cppyy_cuda.marshal.pointer_fields import rounded_up
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.marshal.walker import FieldKey, Root

ALIGNMENT = 256  # This is what a variable's storage on the device has, and what CUDA gives an allocation.
SMALL_IMAGE = 512
IN_ROOT = FieldKey("", "")  # This is the key of what lies in a root itself, behind no pointer.
_ON_THE_HOST = 2  # This is a verdict of addresses.h.
_Word = ctypes.c_long


class DynamicType(NamedTuple):
    """The dynamic type of an object that a pointer field was found to point to.

    `offset` is the distance in bytes from the start of the object to the pointer, which is not zero for a second
    base class. It is -1 if the object is a member of a larger one.
    """

    field_key: FieldKey
    name: str
    offset: int
    has_vtables: bool  # The walk went into the object, and its vtable pointers must be set.
    is_owned: bool  # Only owning pointers led to it, so it is known to be alive.


class Owned(NamedTuple):
    """A kind of object that the shared_ptrs of a field own, and how their deleter destroys it.

    The deleter has a pointer to the class `destroyed`, which is at `offset` in an object of the class `whole`. With no
    classes, this stands for whatever else those pointers own, which no thread can destroy.
    """

    field_key: FieldKey
    whole: str = ""
    offset: int = 0
    destroyed: str = ""
    is_deleted: bool = False  # It came from `new`. Otherwise only its destructor is run.


@dataclass(frozen=True)
class Schema:
    """What a kernel must know of an object graph to be compiled for it. Values and lengths differ within one schema."""

    root: str  # This names the root's pointer map.
    label: str = ""
    dynamic_types: frozenset[DynamicType] = frozenset()
    callees: frozenset[tuple[FieldKey, Callee]] = frozenset()
    self_pointers: tuple[int, ...] = ()  # The words of the root at these offsets point into the root.
    self_field_keys: frozenset[FieldKey] = frozenset()  # These are the fields of those words.
    incoming_pointers: frozenset[FieldKey] = frozenset()  # These point to the root from elsewhere.
    copied: frozenset[FieldKey] = frozenset()  # These point to host memory.
    owned: frozenset[Owned] = frozenset()
    is_per_thread: bool = False  # Each thread has its own copy. The next two are set only for such an object.
    is_whole: bool = False  # This is as in `Root`.
    is_small: bool = False  # With all that it leads to, it has at most `SMALL_IMAGE` bytes, and none is over-aligned.

    def described(self) -> tuple[object, ...]:
        """Gives all of it in an order that is the same in every process, for a key of the disk cache."""
        sets = self.dynamic_types, self.callees, self.self_field_keys, self.incoming_pointers, self.copied, self.owned
        flags = self.is_per_thread, self.is_whole, self.is_small
        return self.root, self.label, self.self_pointers, *flags, *map(sorted, sets)


class Findings(NamedTuple):
    """What a traversal met, apart from the bytes. Equal findings pass or fail a launch's checks alike."""

    field_keys: tuple[FieldKey, ...]  # The walk's tables refer to these by their positions.
    dynamic_types: frozenset[DynamicType]
    callees: frozenset[tuple[FieldKey, int]]  # Each has the host's address of a function.
    self_pointers: frozenset[tuple[int, int, FieldKey]]  # Each has a root's number, and the pointer's offset in it.
    incoming_pointers: frozenset[tuple[int, FieldKey]]  # Each has the number of the root that it points to.
    owned: tuple[Owned, ...]  # These are in the order of the walk's table.
    copied: frozenset[FieldKey]  # These point to host memory that is in the image.
    unfollowed: frozenset[FieldKey]  # These point to memory that cannot be copied, mostly as its bounds are unknown.
    between_variables: frozenset[FieldKey]  # These point to where one variable ends and the next begins.
    doubtful: frozenset[FieldKey]  # These are as `unfollowed`, but only in elements that may be uninitialised memory.

    @property
    def uncopied(self) -> frozenset[FieldKey]:
        """The fields that may point to memory which is not in the image."""
        return self.unfollowed | self.doubtful


@functools.lru_cache(maxsize=1024)
def _findings(*tables: bytes) -> Findings:
    """Decodes the first five of `walker.Tables`. Most launches of a kernel give the same bytes."""
    widths = 4, 5, 2, 3, 5
    key_rows, dynamic_types, callees, into_roots, owned = (
        np.frombuffer(table, np.int64).reshape(-1, width).tolist() for table, width in zip(tables, widths, strict=True)
    )
    names = walker.map_numbers.names
    keys = [*(FieldKey(walker.label_numbers.names[label], names[target]) for label, target, _, _ in key_rows), IN_ROOT]

    def having(finding: int) -> frozenset[FieldKey]:
        return frozenset(key for key, row in zip(keys, key_rows, strict=False) if row[3] & finding)

    return Findings(
        field_keys=tuple(keys[:-1]),
        dynamic_types=frozenset(
            DynamicType(keys[key], names[number], offset, bool(has_vtables), bool(is_owned))
            for key, number, offset, has_vtables, is_owned in dynamic_types
        ),
        callees=frozenset((keys[key], address) for key, address in callees),
        self_pointers=frozenset((root, offset, keys[key]) for root, offset, key in into_roots if offset >= 0),
        incoming_pointers=frozenset((root, keys[key]) for root, offset, key in into_roots if offset < 0),
        owned=tuple(
            Owned(keys[key], names[whole], offset, names[destroyed], bool(is_deleted))
            for key, whole, offset, destroyed, is_deleted in owned
        ),
        copied=having(walker.COPIED),
        unfollowed=having(walker.UNFOLLOWED),
        between_variables=having(walker.BETWEEN_VARIABLES),
        doubtful=having(walker.DOUBTFUL),
    )


def _every_use(field_key: FieldKey) -> int:
    return walker.READS | walker.INDEXES


@dataclass(frozen=True)
class Destination:
    """What an image's pointers must be set to for one loaded module, apart from those into the image itself."""

    variables: Mapping[Storage, int] = field(default_factory=dict)  # The module has its own copy at each address.
    vtables: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # A class has a pointer at each offset.
    # The walk may have guessed that a raw pointer leads to an array. Where this says no, the guess is left out.
    is_indexed: Callable[[FieldKey], bool] = lambda _: True
    disposers: Mapping[Owned, int] = field(default_factory=dict)  # These are the vtables of a thread's own counters.

    @functools.cached_property
    def _tables(self) -> tuple["ctypes.Array[_Word]", ...]:
        variables = sorted((storage.start, storage.end, address) for storage, address in self.variables.items())
        vtables = [(walker.map_numbers(name), *entry) for name in self.vtables for entry in self.vtables[name].items()]
        return tuple(walker.words(*(value for row in table for value in row)) for table in (variables, vtables))


class HostBlock(NamedTuple):
    """Host memory that an image has in one piece. `shift` takes an address in it to an offset in its segment."""

    start: int
    end: int
    is_linked: bool
    shift: int


class Segments(NamedTuple):
    """The bytes of an image. The linked segment has the roots, and all blocks with addresses in them."""

    linked: np.ndarray
    plain: np.ndarray


class WordUse(IntEnum):
    """How a kernel may use a word whose type is no pointer. addresses.h has the same list."""

    PERHAPS_AN_ADDRESS = 0  # It may be an offset instead, or only share memory with pointers, as all in the heap does.
    AN_ADDRESS = 1
    CONVERTED = 2  # The C++ makes a pointer of it, or of a sum that has it, and perhaps follows that.
    RELATIVE = 3  # It is added to its own address.
    PERHAPS_RELATIVE = 4  # It may be that, or else an index or a mere neighbour of such a word.


class WordPlace(NamedTuple):
    """Some words of an image. This is `Place` of addresses.h, where `key` is a position in `Findings.field_keys`."""

    key: int
    offset: int
    stride: int
    size: int
    use: WordUse
    bias: int
    object_size: int


def host_bytes(address: int, size: int) -> np.ndarray:
    """Gives a view of host memory, and no copy."""
    return np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(address))


def _pointer(data: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(data.__array_interface__["data"][0])


class Image:
    """The blocks that some roots lead to. It holds no bytes, so the host's objects must last until `gather`."""

    def __init__(
        self,
        roots: Sequence[Root],
        maps: PointerMaps,
        interest: Callable[[FieldKey], int] = _every_use,
        variables: Sequence[Storage] = (),
        *,
        follow_raw: bool = True,
    ) -> None:
        """Traverses the object graph. The arguments and exceptions are those of `walker.Traversal`."""
        self.roots, self.maps = roots, maps
        self._traversal = walker.Traversal(roots, maps, interest, variables, follow_raw=follow_raw)
        self.tables = self._traversal.tables()
        self.findings = _findings(*(ctypes.string_at(*table) for table in self.tables[:5]))

    @functools.cached_property
    def _sizes(self) -> list[int]:
        """Lays out the blocks, which a schema does not need, and gives `Image::Sizes` of image.cpp."""
        sizes = (_Word * 4).from_address(walker.library().image_lay_out(self._traversal))[:]
        self.tables = self._traversal.tables()
        return sizes

    @property
    def align(self) -> int:
        """Gives the alignment that both segments need."""
        return self._sizes[3]

    @property
    def linked_size(self) -> int:
        """Gives the size of the linked segment, padded so that the plain one can follow."""
        return rounded_up(self._sizes[0], self.align)

    @property
    def plain_size(self) -> int:
        """Gives the size of the plain segment, with its large blocks."""
        return self._sizes[2]

    @property
    def has_pointers(self) -> bool:
        """Says whether any pointer to data was followed."""
        return bool(self.tables.pointers[1])

    def offset_of(self, root: int) -> int:
        """Gives where the root of this number is in the linked segment."""
        assert self._sizes
        start, *_, shift = (_Word * 6).from_address(self.tables.extents[0] + 48 * root)[:]
        return int(start + shift)

    def blocks(self) -> np.ndarray:
        """Gives the start and the end of each block on the host, in order."""
        assert self._sizes
        return walker.rows(self.tables.blocks, 6)[:, :2]

    def block_overlapping(self, start: int, end: int) -> HostBlock | None:
        """Gives the first block that has some of the host's memory from `start` to `end`, if any has."""
        assert self._sizes
        address, size = self.tables.blocks
        blocks = (_Word * 6 * (size // 48)).from_address(address)
        at = bisect.bisect_right(blocks, start, key=lambda block: block[1])
        if at == len(blocks) or blocks[at][0] >= end:
            return None
        first, last, _, is_linked, _, shift = blocks[at]
        return HostBlock(first, last, bool(is_linked), shift)

    def is_laid_out_like(self, other: "Image") -> bool:
        """Says whether a later traversal has found the same pointers, to the same blocks."""
        ours, theirs = (walker.rows(image.tables.pointers, 8)[:, :3] for image in (self, other))
        return np.array_equal(self.blocks(), other.blocks()) and np.array_equal(ours, theirs)

    def large_blocks(self) -> Iterable[tuple[int, int, int]]:
        """Gives the host address, the size and the offset of each large block of the plain segment.

        These come last in it, and can go to the device straight from where they are.
        """
        assert self._sizes
        rows = walker.rows(self.tables.large_blocks, 6).tolist() if self.tables.large_blocks[1] else []
        return [(start, end - start, start + shift) for start, end, *_, shift in rows]

    def with_addresses(self, places: Sequence[WordPlace], snapshot: Segments | None) -> dict[int, bool]:
        """Gives the numbers of the places where a word may point to host memory: now, or in a whole `snapshot`.

        Each has whether it does so as it stands. Otherwise it is sure to become an address, and points nowhere.
        """
        records = walker.words(*(value for place in places for value in (*place, 0)))
        self._traversal.find_addresses(records, len(places), [*map(_pointer, snapshot)] if snapshot else [None, None])
        return {number: verdict == _ON_THE_HOST for number, verdict in enumerate(records[7::8]) if verdict}

    def gather(self, *, whole: bool = False) -> Segments:
        """Copies the host's bytes as they are now. The large blocks are left out, unless it is `whole`."""
        plain_size = self.plain_size if whole else self._sizes[1]
        segments = Segments(np.zeros(self.linked_size, np.uint8), np.zeros(plain_size, np.uint8))
        walker.library().image_gather(self._traversal, *map(_pointer, segments), _Word(plain_size))
        return segments

    def scatter(self, now: Segments, before: Segments) -> bool:
        """Writes to the host's objects the values that differ between two whole segments, which have host pointers.

        Writes nothing and gives False if the host has changed one of the same values since `before`.
        """
        return bool(walker.library().image_scatter(self._traversal, *map(_pointer, (*now, *before))))

    def relocate(
        self,
        gathered: np.ndarray,
        linked: np.ndarray,
        addresses: tuple[int, int],
        to: Destination,
        callees: Mapping[int, int],
        *,
        undo: bool = False,
    ) -> None:
        """Sets each pointer in `linked` to its device value, or with `undo` back to the host's.

        `gathered` is the linked segment from `gather`, and `linked` is a copy of it. `addresses` are where the linked
        and the plain segment will be on the device. `callees` maps host addresses of functions to the device's.
        """
        placement, _tables = self._placement(addresses, to, callees)
        walker.library().image_relocate(self._traversal, placement, _pointer(gathered), _pointer(linked), _Word(undo))

    def _placement(
        self, addresses: tuple[int, int], to: Destination, callees: Mapping[int, int]
    ) -> tuple["ctypes.Array[_Word]", object]:
        """Gives `Placement` of records.h, and the tables that it points to, which must be kept as long."""
        wrong_guesses = walker.words(*(i for i, key in enumerate(self.findings.field_keys) if not to.is_indexed(key)))
        tables = *to._tables, walker.words(*(value for pair in callees.items() for value in pair)), wrong_guesses
        fields = [(ctypes.addressof(t), len(t) // width) for t, width in zip(tables, (3, 3, 2, 1), strict=True)]
        return walker.words(*addresses, *(value for pair in fields for value in pair)), tables

    def thread_plan(
        self, request: "ctypes.Array[_Word]", gathered: np.ndarray, linked: np.ndarray, to: Destination
    ) -> tuple[bytes, int, int, list[HostBlock]]:
        """Runs thread_plan.h for per_thread.py, and gives the plan, an obstacle, its culprit and the spared blocks."""
        (placement, _tables), result = self._placement((0, 0), to, {}), walker.words(*[0] * 6)
        segments = _pointer(gathered), _pointer(linked)
        if not walker.library().image_plan(self._traversal, request, placement, *segments, result):
            raise MemoryError(f"there is not enough host memory to copy {self.roots[0].label} for each thread")
        rows = walker.rows((result[4], result[5]), 6).tolist() if result[5] else []
        spared = [HostBlock(start, end, bool(is_linked), shift) for start, end, _, is_linked, _, shift in rows]
        return ctypes.string_at(result[0], result[1]), result[2], result[3], spared

    def schema(self) -> Schema:
        """Gives the schema of an image that has one root."""
        root, program = self.roots[0], self.maps.program
        return _schema(root.type_name, root.label, self.findings, program, functions.generation(program))


@functools.lru_cache(maxsize=1024)
def _schema(type_name: str, label: str, findings: Findings, program: HostProgram, generation: int) -> Schema:
    return Schema(
        type_name,
        label,
        findings.dynamic_types,
        frozenset((key, functions.named(address, key.target, program)) for key, address in findings.callees),
        tuple(sorted({offset for _, offset, _ in findings.self_pointers})),
        frozenset(key for _, _, key in findings.self_pointers),
        frozenset(key for _, key in findings.incoming_pointers),
        findings.copied,
        frozenset(findings.owned),
    )


def fills_its_storage(root: Root, maps: PointerMaps) -> bool:
    """Says whether an object is known to be all of the variable or allocation that it is in."""
    image = Image([root], maps, lambda field_key: walker.READS if field_key.is_of_a_root else 0)
    return not image.findings.unfollowed and image.blocks().tolist() == [[root.address, root.address + root.size]]


def schema_for_each_thread(root: Root, maps: PointerMaps) -> Schema:
    """Gives the schema of a `per_thread` argument."""
    types = [root.type_name]
    if root.is_whole and not maps.has_pointers(root.type_name):
        schema, size = Schema(root.type_name, root.label), root.size
    else:
        image = Image([root], maps, lambda _: walker.READS | walker.INDEXES | walker.WRITES)
        schema, size = image.schema(), image.linked_size + image.plain_size
        types += [field_key.target for field_key in image.findings.field_keys]
    is_small = size <= SMALL_IMAGE and all(maps.pointer_map_of(name).align <= 16 for name in types)
    return replace(schema, is_per_thread=True, is_whole=root.is_whole, is_small=is_small)


def schema_of(root: Root, maps: PointerMaps, *, may_be_an_element: bool = True) -> Schema:
    """Gives the schema of a host object, traversing no more of it than that takes.

    Unless the root is whole, it `may_be_an_element` of an array, whose other elements then count too.
    """
    if not maps.has_pointers(root.type_name):
        return Schema(root.type_name, root.label)
    # The elements after a polymorphic object are of its own class, and finding their bounds takes a while.
    may_be_an_array = may_be_an_element and not (root.is_whole or maps.pointer_map_of(root.type_name).vtable_key)
    neighbours_matter = may_be_an_array and maps.may_lead_to_code(root.type_name)
    # A small object of all zeros leads nowhere. Seeing that here spares a first kernel the build of the walk.
    if root.size <= 64 and not neighbours_matter and not any(ctypes.string_at(root.address, root.size)):
        return Schema(root.type_name, root.label)

    def interest(field_key: FieldKey) -> int:
        """An array's other elements matter to a schema only for their classes and functions."""
        if field_key.is_of_a_root and not neighbours_matter:
            return 0
        return walker.READS | walker.INDEXES if maps.may_lead_to_code(field_key.target) else walker.READS

    return Image([root], maps, interest).schema()
