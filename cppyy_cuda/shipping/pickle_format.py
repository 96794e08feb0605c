"""Defines version 2 of the pickle format: the records that it holds, and their form as plain data.

A pickle is the call `cppyy_cuda._unpickle(data)`. `data` is a `PickleRecord` as nested dicts, tuples, lists, strings,
bytes and numbers, with a further key, "version". It names no class or module of ours, so those are free to move.

The field names below are the format. Never rename one, nor change its default. To add one, give it a default that
means what pickles without it meant. A field that has its default is not written, so an older release still opens the
pickles that do not need the field, and refuses those that do. Any other change takes a new `VERSION` and a migration.
"""

import dataclasses
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

VERSION = 2
PlainData = dict[str, Any]  # A record as it is stored.
BlockOffset = tuple[int, int]  # The number of a block of memory, and an offset in that block.
_Record = TypeVar("_Record")


@dataclass(frozen=True)
class ChunkRecord:
    """The source of one `cppdef`, include or `cudadef`. All paths in a pickle are the sender's."""

    source: str
    origin: tuple[str, int]  # The file and line that messages show for its first line.
    directory: str  # The working directory in which it was given.
    is_cuda: bool = False
    headers: tuple[str, ...] = ()  # The user's headers that Cling read for it. `CppRecord.files` has their texts.


@dataclass(frozen=True)
class SourceRecord:
    """One source file of a library, with the options that it was built with."""

    path: str
    text: str
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    forced_includes: tuple[str, ...] = ()
    language: str = ""  # "c" or "c++", where the suffix does not decide.
    options: tuple[str, ...] = ()
    compiler: str = ""
    fault: str = ""
    library: int = 0  # The files that have one number make up one library.
    binary: str = ""  # The shared library that `load_sources` built from it.


@dataclass(frozen=True)
class CppRecord:
    """All the C++ that a pickled value needs."""

    chunks: tuple[ChunkRecord, ...] = field(default=(), metadata={"items": ChunkRecord})  # In order of definition.
    sources: tuple[SourceRecord, ...] = field(default=(), metadata={"items": SourceRecord})
    files: Mapping[str, bytes] = field(default_factory=dict)  # The user's own headers, by real path.
    include_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    settings: Mapping[str, object] = field(default_factory=dict)  # The arguments of `configure` that are not defaults.
    renamed: Mapping[str, str] = field(default_factory=dict)  # The identifier of each name that a notebook redefined.


@dataclass(frozen=True)
class InstanceRecord:
    """An instance and the memory that it owns, with the relocations that make it work at other addresses."""

    blocks: list[bytes]  # One for each allocation. The first is the instance itself.
    # Where each pointer is, and where it points.
    pointers: list[tuple[BlockOffset, BlockOffset]] = field(default_factory=list)
    # Where each `std::string` is whose text is on the heap.
    strings: list[BlockOffset] = field(default_factory=list)
    # Where each `shared_ptr` is, the block that it owns, and that block's class.
    shared: list[tuple[BlockOffset, int, str]] = field(default_factory=list)
    # Where each vtable pointer is, its object's class, the vtable's symbol, and the offset in the vtable.
    vtables: list[tuple[BlockOffset, str, str, int]] = field(default_factory=list)


@dataclass(frozen=True)
class PickleRecord:
    """A whole pickle. `value` and `variables` are payloads, as `payload.py` describes them."""

    cpp: CppRecord = field(metadata={"record": CppRecord})
    sender: tuple[str, int]  # The session's id and the process's. A process does not take back its own variables.
    variables: bytes  # A dict from the name of each mutable global to its bytes, or to an instance if it owns memory.
    value: bytes


def encode(record: object) -> PlainData:
    """Returns one of this module's records as plain data, without the fields that have their defaults."""
    assert dataclasses.is_dataclass(record)
    data: PlainData = {}
    for member in dataclasses.fields(record):
        value = getattr(record, member.name)
        if value == (member.default_factory() if callable(member.default_factory) else member.default):
            continue
        if "items" in member.metadata:
            value = tuple(map(encode, value))
        data[member.name] = encode(value) if "record" in member.metadata else value
    return data


def decode(kind: type[_Record], data: PlainData) -> _Record:
    """Makes a record of the class `kind` from plain data. An absent field gets its default.

    Raises `pickle.UnpicklingError` for a field that this release does not know.
    """
    assert dataclasses.is_dataclass(kind)
    nested = {member.name: member.metadata for member in dataclasses.fields(kind)}
    refuse_unknown(data, nested)
    values = dict(data)
    for name, value in data.items():
        if "items" in nested[name]:
            values[name] = tuple(decode(nested[name]["items"], item) for item in value)
        elif "record" in nested[name]:
            values[name] = decode(nested[name]["record"], value)
    return kind(**values)


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    """Raises `pickle.UnpicklingError` for a name that is not `known`, since to ignore it may change results."""
    if unknown := sorted(set(names).difference(known)):
        raise pickle.UnpicklingError(
            f"This pickle is from a newer cppyy_cuda: it uses {', '.join(map(repr, unknown))}. Upgrade cppyy_cuda here."
        )


def versioned(record: PickleRecord) -> PlainData:
    """Returns what a pickle stores: the record as plain data, with the format's version."""
    return {"version": VERSION, **encode(record)}


def checked(data: PlainData) -> PickleRecord:
    """Undoes `versioned`. Raises `pickle.UnpicklingError` for data of a newer release."""
    if (version := data.get("version")) != VERSION:
        raise pickle.UnpicklingError(
            f"This pickle has format version {version}, and this cppyy_cuda reads those up to {VERSION}. "
            "Upgrade cppyy_cuda here."
        )
    return decode(PickleRecord, {name: value for name, value in data.items() if name != "version"})
