"""The compiled walk over host memory, in headers/. It is built once, kept in the disk cache, and called from here."""

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cppyy_cuda import disk_cache, host_compiler, progress, temporary
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.marshal import containers, elf, pointer_maps, static_storage
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.session import session

COMPARES, READS, INDEXES = 1, 2, 4  # These say what a kernel does with the pointers of a lead.
_MAY_RECUR = 8
COPIED, UNFOLLOWED, BETWEEN_VARIABLES = 1, 2, 4  # These say what the walk found behind them.
_SOURCE = Path(__file__).parent / "headers" / "image.cpp"
_OPTIONS = ("-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility-inlines-hidden", "-Wl,-Bsymbolic")
_RTLD_NOLOAD = 4
_Word = ctypes.c_long


class FieldKey(NamedTuple):
    """The pointers that one member holds to one type. The user knows them by the label."""

    label: str
    target: str


class Root(NamedTuple):
    """An object that a walk starts from. It `is_whole` if it is known to be no part of a larger one."""

    shape: str
    address: int
    size: int
    label: str
    is_whole: bool = False


class Tables(NamedTuple):
    """Each is the address and the size in bytes of records that records.h describes."""

    field_keys: tuple[int, int]
    dynamic_types: tuple[int, int]
    callees: tuple[int, int]
    incoming_pointers: tuple[int, int]
    extents: tuple[int, int]
    pointers: tuple[int, int]
    patches: tuple[int, int]
    blocks: tuple[int, int]
    large_blocks: tuple[int, int]


@dataclass
class Numbering:
    """The walk knows names by their numbers."""

    names: list[str]
    numbers: dict[str, int] = field(default_factory=dict)

    def __call__(self, name: str) -> int:
        if name == self.names[0]:
            return 0
        if name not in self.numbers:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers[name]


@dataclass
class _Walk:
    """The walk that is under way. Cling's lock guards it, with the numberings and the library's own tables."""

    interest: Callable[[FieldKey], int] = lambda _: 0
    variables: Sequence[static_storage.Storage] = ()
    error: BaseException | None = None


shapes, labels, _keys = Numbering(["void"]), Numbering([""]), Numbering([""])
_current = _Walk()
_described: dict[int, tuple[Any, Any]] = {}


def words(*values: int) -> "ctypes.Array[_Word]":
    return (_Word * len(values))(*values)


def rows(table: tuple[int, int], width: int) -> np.ndarray:
    return np.frombuffer(ctypes.string_at(*table), np.int64).reshape(-1, width)


def _build() -> bytes:
    with temporary.Folder() as folder, progress.telling("building the walk over host objects"):
        done = host_compiler.run("g++", [*_OPTIONS, str(_SOURCE), "-o", "walker"], folder.path, tmpdir=folder.path)
        if done.status:
            raise CompileError("g++ cannot build the code that copies objects to the device.", done.messages)
        return Path(folder.path, "walker").read_bytes()


@functools.cache
def library() -> ctypes.PyDLL:
    """Its functions keep the GIL, so that no other Python thread changes an object while it is being read."""
    name = disk_cache.key("walker", os.confstr("CS_GNU_LIBC_VERSION"), cling.system_include_dirs())
    with temporary.file_in_memory() as file:  # TMPDIR may not allow programs.
        file.write(disk_cache.remembered(name, _build))
        # The loader knows a library by its path, so this descriptor's number must never be another's.
        loaded = ctypes.PyDLL(f"/proc/self/fd/{os.dup(file.fileno())}")
    loaded.image_walk.restype = loaded.image_lay_out.restype = ctypes.c_void_p
    return loaded


def _answering(*parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """C++ cannot pass an exception on, so it is kept for the end of the walk."""

    def wrap(function: Callable[..., Any]) -> Any:
        def answer(*arguments: Any) -> int:
            try:
                return function(*arguments) or 0
            except BaseException as error:
                _current.error = _current.error or error
                return 0

        return ctypes.PYFUNCTYPE(_Word, *parameters)(answer)

    return wrap


@_answering(_Word)
def _describe(number: int) -> int:
    shape = pointer_maps.pointer_map_of(shapes.names[number])
    rows = [(s.kind, s.offset, labels(s.label), shapes(s.target), s.count, s.other) for s in shape.fields]
    fields = words(*(value for row in rows for value in row))
    inherits_label = any(
        not pointer_field.label and pointer_field.kind is not PointerKind.VTABLES for pointer_field in shape.fields
    )
    record = shape.size, shape.align, _keys(shape.key), inherits_label, len(rows), ctypes.addressof(fields)
    return ctypes.addressof(_described.setdefault(number, (words(*record), fields))[0])


def _class_with_symbol(address: int) -> str:
    return pointer_maps.class_with_symbol(
        ctypes.string_at(address).decode(), is_in_a_library=elf.is_in_a_library(address)
    )


@_answering(_Word)
def _class_named(mangled: int) -> int:
    name = _class_with_symbol(mangled)
    if name.startswith("__cppyy_internal"):
        return 0
    return shapes(name) if pointer_maps.pointer_map_of(name).key else 0


@_answering(_Word)
def _class_counted_by(mangled: int) -> int:
    template, arguments = containers.template_of(_class_with_symbol(mangled))
    if template == "std::_Sp_counted_ptr_inplace" and arguments[1].startswith("std::allocator<"):
        return -shapes(arguments[0]) if pointer_maps.size_of(arguments[0]) else 0
    # The others own what came from `new`, if they use plain `delete`.
    is_deleted = template == "std::_Sp_counted_deleter" and re.fullmatch(r"std::default_delete<[^[]*>", arguments[1])
    if template == "std::_Sp_counted_ptr" or is_deleted:
        owned = arguments[0].removesuffix("*")
        return shapes(owned) if pointer_maps.size_of(owned) else 0
    return 0


@_answering(_Word, _Word)
def _interest(label: int, target: int) -> int:
    name = shapes.names[target]
    interest = _current.interest(FieldKey(labels.names[label], name))
    return interest | _MAY_RECUR if interest & READS and pointer_maps.may_recur(name) else interest


@_answering(_Word, _Word, _Word, ctypes.POINTER(_Word))
def _variable_around(address: int, target: int, needs_a_name: int, bounds: Any) -> None:
    if found := static_storage.around(
        address, shapes.names[target], _current.variables, needs_a_name=bool(needs_a_name)
    ):
        for index, value in enumerate(found):
            bounds[index] = value


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_questions = words(*map(_address, (_describe, _class_named, _class_counted_by, _interest, _variable_around)), 0)


def _look_for_the_driver() -> None:
    """There is no device memory until something else has loaded it."""
    if not _questions[5]:
        try:
            _questions[5] = _address(ctypes.CDLL("libcuda.so.1", _RTLD_NOLOAD).cuPointerGetAttributes)
        except OSError:
            return


class Handle:
    """What a walk found. It stays in the library's memory for as long as this object lives."""

    def __init__(
        self,
        roots: Sequence[Root],
        interest: Callable[[FieldKey], int],
        variables: Sequence[static_storage.Storage],
        *,
        follow_raw: bool,
    ) -> None:
        with session.lock:
            _look_for_the_driver()
            _current.interest, _current.variables, _current.error = interest, variables, None
            fields = [(r.address, r.size, shapes(r.shape), labels(r.label), r.is_whole) for r in roots]
            given = words(*(value for root in fields for value in root))
            address = library().image_walk(_questions, given, _Word(len(roots)), _Word(follow_raw))
            error = _current.error
        self._as_parameter_ = ctypes.c_void_p(address)
        weakref.finalize(self, library().image_free, self._as_parameter_).atexit = False
        if error:
            raise error
        if not address:
            raise Refusal(f"there is not enough host memory to copy {roots[0].label} and all that it points to")

    def tables(self) -> Tables:
        found = (_Word * (2 * len(Tables._fields)))()
        library().image_tables(self, found)
        return Tables._make(zip(found[::2], found[1::2], strict=True))
