"""Host objects and all that they lead to, laid out for the device."""

import ctypes
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cppyy_cuda.marshal import functions, pointer_maps, walker
from cppyy_cuda.marshal.functions import Callee
from cppyy_cuda.marshal.pointer_fields import rounded_up
from cppyy_cuda.marshal.static_storage import Storage
from cppyy_cuda.marshal.walker import FieldKey, Root

ALIGNMENT = 256  # This is what a variable's storage on the device has, and what CUDA gives an allocation.
IN_ROOT = FieldKey("", "")
_Word = ctypes.c_long


class DynamicType(NamedTuple):
    """A class behind a lead. A pointer of the lead is `offset` bytes into it, or with -1 it is a part of another."""

    field_key: FieldKey
    name: str
    offset: int
    has_vtables: bool
    is_owned: bool


@dataclass(frozen=True)
class Schema:
    """What a kernel must know of an object to be compiled for it. Values differ within one schema."""

    root: str
    label: str = ""
    dynamic_types: frozenset[DynamicType] = frozenset()
    callees: frozenset[tuple[FieldKey, Callee]] = frozenset()
    self_pointers: tuple[int, ...] = ()  # These words of the root point into the root.
    self_field_keys: frozenset[FieldKey] = frozenset()
    incoming_pointers: frozenset[FieldKey] = frozenset()  # These lead to the root from elsewhere.
    copied: frozenset[FieldKey] = frozenset()  # These lead to host memory.

    def described(self) -> tuple[object, ...]:
        """Gives all of it in an order that is the same in every process."""
        sets = self.dynamic_types, self.callees, self.self_field_keys, self.incoming_pointers, self.copied
        return self.root, self.label, self.self_pointers, *map(sorted, sets)


class Findings(NamedTuple):
    """What a walk found, apart from the bytes. Each field with a root's number is about that root."""

    field_keys: tuple[FieldKey, ...]
    dynamic_types: frozenset[DynamicType]
    callees: frozenset[tuple[FieldKey, int]]  # Each has the host's address of a function.
    self_pointers: frozenset[tuple[int, int, FieldKey]]
    incoming_pointers: frozenset[tuple[int, FieldKey]]
    copied: frozenset[FieldKey]
    unfollowed: frozenset[FieldKey]
    between_variables: frozenset[FieldKey]


@functools.lru_cache(maxsize=1024)
def _findings(*tables: bytes) -> Findings:
    widths = 4, 5, 2, 3
    field_keys, dynamic_types, callees, incoming_pointers = (
        np.frombuffer(table, np.int64).reshape(-1, width).tolist() for table, width in zip(tables, widths, strict=True)
    )
    shapes = walker.shapes.names
    named = [*(FieldKey(walker.labels.names[label], shapes[target]) for label, target, _, _ in field_keys), IN_ROOT]

    def having(finding: int) -> frozenset[FieldKey]:
        return frozenset(field_key for field_key, row in zip(named, field_keys, strict=False) if row[3] & finding)

    return Findings(
        field_keys=tuple(named[:-1]),
        dynamic_types=frozenset(
            DynamicType(named[field_key], shapes[shape], offset, bool(has_vtables), bool(is_owned))
            for field_key, shape, offset, has_vtables, is_owned in dynamic_types
        ),
        callees=frozenset((named[field_key], address) for field_key, address in callees),
        self_pointers=frozenset(
            (root, offset, named[field_key]) for root, offset, field_key in incoming_pointers if offset >= 0
        ),
        incoming_pointers=frozenset(
            (root, named[field_key]) for root, offset, field_key in incoming_pointers if offset < 0
        ),
        copied=having(walker.COPIED),
        unfollowed=having(walker.UNFOLLOWED),
        between_variables=having(walker.BETWEEN_VARIABLES),
    )


def everything(field_key: FieldKey) -> int:
    return walker.READS | walker.INDEXES


@dataclass(frozen=True)
class Destination:
    """Where a module has what an image points to, and which leads it does not take for arrays."""

    variables: Mapping[Storage, int] = field(default_factory=dict)
    vtables: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # A class has a pointer at each offset.
    is_indexed: Callable[[FieldKey], bool] = lambda _: True

    @functools.cached_property
    def _tables(self) -> tuple["ctypes.Array[_Word]", ...]:
        variables = sorted((storage.start, storage.end, address) for storage, address in self.variables.items())
        vtables = [(walker.shapes(name), *entry) for name in self.vtables for entry in self.vtables[name].items()]
        return tuple(walker.words(*(value for row in table for value in row)) for table in (variables, vtables))


class Segments(NamedTuple):
    """The bytes of an image. The linked segment has the roots, and all blocks with addresses in them."""

    linked: np.ndarray
    plain: np.ndarray


def host_bytes(address: int, size: int) -> np.ndarray:
    """Gives a view, and no copy."""
    return np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(address))


def _pointer(data: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(data.__array_interface__["data"][0])


class Image:
    """The blocks that some roots lead to. It holds no bytes, so the host's objects must last until `gather`."""

    def __init__(
        self,
        roots: Sequence[Root],
        interest: Callable[[FieldKey], int] = everything,
        variables: Sequence[Storage] = (),
        *,
        follow_raw: bool = True,
    ) -> None:
        self.roots = roots
        self._handle = walker.Handle(roots, interest, variables, follow_raw=follow_raw)
        self.tables = self._handle.tables()
        self.findings = _findings(*(ctypes.string_at(*table) for table in self.tables[:4]))

    @functools.cached_property
    def _sizes(self) -> list[int]:
        sizes = (_Word * 4).from_address(walker.library().image_lay_out(self._handle))[:]
        self.tables = self._handle.tables()
        return sizes

    @property
    def align(self) -> int:
        return self._sizes[3]

    @property
    def linked_size(self) -> int:
        """Gives a size after which the plain segment can follow."""
        return rounded_up(self._sizes[0], self.align)

    @property
    def plain_size(self) -> int:
        return self._sizes[2]

    @property
    def has_pointers(self) -> bool:
        return bool(self.tables.pointers[1])

    def offset_of(self, root: int) -> int:
        """Gives where a root is in the linked segment."""
        assert self._sizes
        extent = (_Word * 6).from_address(self.tables.extents[0] + 48 * root)
        return extent[0] + extent[5]

    def blocks(self) -> np.ndarray:
        """Gives the start and the end of each block on the host, in order."""
        assert self._sizes
        return walker.rows(self.tables.blocks, 6)[:, :2]

    def is_laid_out_like(self, other: "Image") -> bool:
        """Says whether a later walk has found the same pointers, to the same blocks."""
        ours, theirs = (walker.rows(image.tables.pointers, 8)[:, :3] for image in (self, other))
        return np.array_equal(self.blocks(), other.blocks()) and np.array_equal(ours, theirs)

    def large_blocks(self) -> Iterable[tuple[int, int, int]]:
        """Gives the address, the size and the offset of each block that `gather` leaves out unless it is `whole`."""
        assert self._sizes
        rows = walker.rows(self.tables.large_blocks, 6).tolist() if self.tables.large_blocks[1] else []
        return [(start, end - start, start + shift) for start, end, *_, shift in rows]

    def gather(self, *, whole: bool = False) -> Segments:
        plain_size = self.plain_size if whole else self._sizes[1]
        found = Segments(np.zeros(self.linked_size, np.uint8), np.zeros(plain_size, np.uint8))
        walker.library().image_gather(self._handle, *map(_pointer, found), _Word(plain_size))
        return found

    def scatter(self, now: Segments, before: Segments) -> None:
        walker.library().image_scatter(self._handle, *map(_pointer, (*now, *before)))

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
        """Sets the addresses in `linked`, for a linked and a plain segment at those `addresses`."""
        wrong_guesses = walker.words(
            *(i for i, field_key in enumerate(self.findings.field_keys) if not to.is_indexed(field_key))
        )
        tables = *to._tables, walker.words(*(value for pair in callees.items() for value in pair)), wrong_guesses
        fields = [(ctypes.addressof(t), len(t) // width) for t, width in zip(tables, (3, 3, 2, 1), strict=True)]
        placement = walker.words(*addresses, *(value for pair in fields for value in pair))
        walker.library().image_relocate(self._handle, placement, _pointer(gathered), _pointer(linked), _Word(undo))

    def schema(self) -> Schema:
        """Gives that of the first root."""
        return _schema(self.roots[0].shape, self.roots[0].label, self.findings, functions.edition())


@functools.lru_cache(maxsize=1024)
def _schema(shape: str, label: str, found: Findings, edition: int) -> Schema:
    return Schema(
        shape,
        label,
        found.dynamic_types,
        frozenset((field_key, functions.named(address, field_key.target)) for field_key, address in found.callees),
        tuple(sorted({offset for _, offset, _ in found.self_pointers})),
        frozenset(field_key for _, _, field_key in found.self_pointers),
        frozenset(field_key for _, field_key in found.incoming_pointers),
        found.copied,
    )


def _what_types_cannot_tell(field_key: FieldKey) -> int:
    """An array's other elements matter to a schema only for their classes and functions."""
    return walker.READS | walker.INDEXES if pointer_maps.may_lead_to_code(field_key.target) else walker.READS


def schema_of(root: Root) -> Schema:
    """Null pointers lead nowhere, so they spare a first kernel the build of the walk."""
    if (
        not pointer_maps.has_pointers(root.shape)
        or root.size <= 64
        and not any(ctypes.string_at(root.address, root.size))
    ):
        return Schema(root.shape, root.label)
    return Image([root], _what_types_cannot_tell).schema()
