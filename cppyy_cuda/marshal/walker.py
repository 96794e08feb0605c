"""Runs the traversal of host objects, which is C++ for the sake of speed, and answers its questions.

The C++ in headers/ is built once with the host's compiler, kept in the disk cache, and called through ctypes. Roots go
in, and tables of words come out, which records.h describes and image.py decodes. The traversal knows types and labels
only by number. It calls back for what only Python knows: a type's pointer map, the class behind a vtable, the bounds of
a variable, and whether the kernel uses a pointer field at all.
"""

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cppyy_cuda import collector, disk_cache, host_compiler, progress, temporary
from cppyy_cuda.cxx import type_names
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.marshal import loader, map_names, static_storage
from cppyy_cuda.marshal.host_program import Storage
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS

# The interest in a pointer field has these bits. The kernel compares its pointers, reads through them, or indexes them.
COMPARES, READS, INDEXES = 1, 2, 4
_MAY_RECUR = 8
WRITES = 16  # Each thread has its own copy of what is behind them, and may write that.
DISPOSES = 32  # They are shared_ptrs, and a thread may destroy what they own.
# These say what the walk found behind a field. See `image.Findings`.
COPIED, UNFOLLOWED, BETWEEN_VARIABLES, DOUBTFUL = 1, 2, 4, 8
_ROOT_PREFIX = "the pointer to "
_ARRAY_DELETERS = r"std::__sp_array_delete|std::default_delete<.*\[\]>"
_SOURCES = Path(__file__).parent / "headers"
_UNITS = {"walk": (), "image": ("-include", str(_SOURCES / "heap.cpp"))}  # Each has its own further options.
_OPTIONS = ("-std=c++20", "-O1", "-pipe", "-fPIC", "-fvisibility-inlines-hidden")
_Word = ctypes.c_long


class FieldKey(NamedTuple):
    """Stands for one pointer field in all the objects that have it, as `FieldKey("Node::next", "Node")` does.

    This is the unit in which the points-to analysis says what a kernel uses, and a traversal what it has found.
    """

    label: str
    target: str

    @property
    def is_of_a_root(self) -> bool:
        """Says whether it comes from `key_of_root`."""
        return self.label.startswith(_ROOT_PREFIX)


def key_of_root(label: str, type_name: str) -> FieldKey:
    """Gives the key of the pointer by which a kernel gets a root. An interest in it brings what is around the root."""
    return FieldKey(_ROOT_PREFIX + label, type_name)


class Root(NamedTuple):
    """An object that a walk starts from. It `is_whole` if it is known to be no part of a larger one."""

    type_name: str  # This names its pointer map.
    address: int
    size: int
    label: str  # This is for messages.
    is_whole: bool = False

    @property
    def field_key(self) -> FieldKey:
        """Gives the key of the pointer to it."""
        return key_of_root(self.label, self.type_name)


class Tables(NamedTuple):
    """The results of a traversal. Each is the address and the size in bytes of an array of records.h's records."""

    field_keys: tuple[int, int]
    dynamic_types: tuple[int, int]
    callees: tuple[int, int]
    incoming_pointers: tuple[int, int]
    owned: tuple[int, int]
    extents: tuple[int, int]
    pointers: tuple[int, int]
    patches: tuple[int, int]
    blocks: tuple[int, int]
    large_blocks: tuple[int, int]


@dataclass
class Numbering:
    """Interns names as numbers for the C++. The first name has the number 0."""

    names: list[str]
    numbers: dict[str, int] = field(default_factory=dict)

    def __call__(self, name: str) -> int:
        if name == self.names[0]:
            return 0
        if name not in self.numbers:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers[name]


class _Walk:
    """The traversal that is under way. The session's lock guards it, the numberings and the library's own tables."""

    maps: PointerMaps
    interest: Callable[[FieldKey], int]
    variables: Sequence[Storage]
    error: BaseException | None


_current = _Walk()
# These are registries, and no caches: the C++ keeps the numbers, and the addresses of the records, until the end.
map_numbers, label_numbers, _vtable_key_numbers = Numbering(["void"]), Numbering([""]), Numbering([""])
_map_records: dict[int, tuple["ctypes.Array[_Word]", "ctypes.Array[_Word]"]] = {}
_callbacks: list[object] = []


def words(*values: int) -> "ctypes.Array[_Word]":
    """Gives a C array of these words."""
    return (_Word * len(values))(*values)


def rows(table: tuple[int, int], width: int) -> np.ndarray:
    """Copies one of the `Tables`, as an array with a row of `width` words for each record."""
    return np.frombuffer(ctypes.string_at(*table), np.int64).reshape(-1, width)


def _build() -> bytes:
    with temporary.Folder() as folder, progress.telling("building the walk over host objects"):

        def run(*arguments: str) -> None:
            done = host_compiler.run("g++", arguments, folder.path, tmpdir=folder.path)
            if done.status:
                raise CompileError("g++ cannot build the code that copies objects to the device.", done.messages)

        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: run(*_OPTIONS, *_UNITS[name], "-c", str(_SOURCES / f"{name}.cpp")), _UNITS))
        run("-shared", "-Wl,-Bsymbolic", *(f"{name}.o" for name in _UNITS), "-o", "walker")
        return Path(folder.path, "walker").read_bytes()


@functools.cache
def library() -> ctypes.PyDLL:
    """Loads the compiled C++, after building it if the disk cache lacks it. Raises `CompileError` if that fails.

    Its functions keep the GIL, so that no other Python thread changes an object while it is being read.
    """
    name = disk_cache.key("walker", os.confstr("CS_GNU_LIBC_VERSION"), cling.system_include_dirs())
    with temporary.file_in_memory() as file:  # TMPDIR may not allow programs.
        file.write(disk_cache.remembered(name, _build))
        # The loader knows a library by its path, so this descriptor's number must never be another's.
        loaded = ctypes.PyDLL(f"/proc/self/fd/{os.dup(file.fileno())}")
    loaded.image_walk.restype = loaded.image_lay_out.restype = ctypes.c_void_p
    return loaded


def _callback(function: Callable[..., int | None], *parameters: "type[ctypes._CData]") -> int:
    """Gives a C function's address. C++ cannot pass an exception on, so that is kept for the end of the traversal."""

    def answer(*arguments: object) -> int:
        try:
            return function(*arguments) or 0
        except BaseException as error:
            _current.error = _current.error or error
            return 0

    _callbacks.append(callback := ctypes.PYFUNCTYPE(_Word, *parameters)(answer))
    return ctypes.cast(callback, ctypes.c_void_p).value or 0


def _describe(number: int) -> int:
    """Gives the address of the record of a pointer map."""
    pointer_map = _current.maps.pointer_map_of(map_numbers.names[number])
    rows = [
        (f.kind, f.offset, label_numbers(f.label), map_numbers(f.target), f.count, f.other) for f in pointer_map.fields
    ]
    fields = words(*(value for row in rows for value in row))
    inherits_label = any(not f.label and f.kind is not PointerKind.VTABLES for f in pointer_map.fields)
    vtable_key = _vtable_key_numbers(pointer_map.vtable_key)
    record = words(pointer_map.size, pointer_map.align, vtable_key, inherits_label, len(rows), ctypes.addressof(fields))
    return ctypes.addressof(_map_records.setdefault(number, (record, fields))[0])


def _name_in_type_info(mangled: int) -> str:
    is_in_a_library = loader.look_up(mangled) is not None
    return map_names.from_type_info(ctypes.string_at(mangled).decode(), is_in_a_library=is_in_a_library)


def _class_named(mangled: int) -> int:
    """Gives the map of a polymorphic class, or 0 if it is unknown or a Python class has derived it."""
    name = _name_in_type_info(mangled)
    if name.startswith("__cppyy_internal"):
        return 0
    return map_numbers(name) if _current.maps.pointer_map_of(name).vtable_key else 0


def _class_counted_by(mangled: int) -> int:
    """Gives the map of the one object that a shared_ptr's control block owns, negated if it is inside the block."""
    template, arguments = type_names.template_of(_name_in_type_info(mangled))
    if template == "std::_Sp_counted_ptr_inplace" and arguments[1].startswith("std::allocator<"):
        return -map_numbers(arguments[0]) if _current.maps.size_of(arguments[0]) else 0
    # The others own what came from `new`, if they use plain `delete`.
    is_deleted = template == "std::_Sp_counted_deleter" and re.fullmatch(r"std::default_delete<[^[]*>", arguments[1])
    if template == "std::_Sp_counted_ptr" or is_deleted:
        owned = arguments[0].removesuffix("*")
        return map_numbers(owned) if _current.maps.size_of(owned) else 0
    return 0


def _numbers_counted_by(mangled: int) -> int:
    """Gives the map of the elements if a control block owns an array of numbers, and does nothing but free that."""
    template, arguments = type_names.template_of(_name_in_type_info(mangled))
    if template == "std::_Sp_counted_deleter" and re.fullmatch(_ARRAY_DELETERS, arguments[1]):
        element = arguments[0].removesuffix("*")
    elif template == "std::_Sp_counted_array" and arguments[0].startswith("std::allocator<"):
        element = type_names.template_of(arguments[0])[1][0]
    else:
        return 0
    return map_numbers(element) if element in SCALARS else 0


def _interest(label: int, target: int) -> int:
    name = map_numbers.names[target]
    interest = _current.interest(FieldKey(label_numbers.names[label], name))
    return interest | _MAY_RECUR if interest & READS and _current.maps.may_recur(name) else interest


def _variable_around(address: int, target: int, needs_a_name: int, result: "ctypes._Pointer[_Word]") -> None:
    name = map_numbers.names[target]
    bounds = static_storage.around(address, name, _current.variables, _current.maps, needs_a_name=bool(needs_a_name))
    for index, value in enumerate(bounds or ()):
        result[index] = value


# This is `Questions` of records.h. `_look_for_the_driver` sets the last.
_questions = words(
    _callback(_describe, _Word),
    _callback(_class_named, _Word),
    _callback(_class_counted_by, _Word),
    _callback(_numbers_counted_by, _Word),
    _callback(_interest, _Word, _Word),
    _callback(_variable_around, _Word, _Word, _Word, ctypes.POINTER(_Word)),
    0,
)


def _look_for_the_driver() -> None:
    """Lets the C++ recognise device pointers. There are none until something else has loaded CUDA's driver."""
    if not _questions[-1]:
        try:
            _questions[-1] = loader.address_in(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD), "cuPointerGetAttributes")
        except OSError:
            return


def host_ranges() -> np.ndarray:
    """Gives the start and the end of each range of memory that the host can read and the device cannot, in order."""
    with session.lock:
        _look_for_the_driver()
        library().host_ranges(_questions, table := words(0, 0))
        return rows((table[0], table[1]), 2)


def _record_of(root: Root) -> tuple[int, ...]:
    label, key_label = label_numbers(root.label), label_numbers(_ROOT_PREFIX + root.label)
    return root.address, root.size, map_numbers(root.type_name), label, root.is_whole, key_label


class Traversal:
    """One traversal's results. They stay in the library's memory for as long as this object lives.

    It can be passed to the functions of `library()`, as their `Image*`.
    """

    def __init__(
        self,
        roots: Sequence[Root],
        maps: PointerMaps,
        interest: Callable[[FieldKey], int],
        variables: Sequence[Storage],
        *,
        follow_raw: bool,
    ) -> None:
        """Finds all the memory that the roots lead to.

        `interest` gives the bits `COMPARES`, `READS` and `INDEXES` for each pointer field. One with none is not
        followed. `variables` are those of which the device has its own copies. Without `follow_raw`, as for a pickle,
        only what the roots own is taken. Raises `Refusal` if the host runs out of memory, and passes on any exception
        from `maps` or `interest`.
        """
        # The walk lists the mappings once. A collection in one of its callbacks could unmap what it then reads.
        with session.lock, collector.paused():
            _look_for_the_driver()
            _current.maps, _current.interest, _current.variables, _current.error = maps, interest, variables, None
            given = words(*(value for root in roots for value in _record_of(root)))
            address = library().image_walk(_questions, given, _Word(len(roots)), _Word(follow_raw))
            error = _current.error
        self._as_parameter_ = ctypes.c_void_p(address)
        weakref.finalize(self, library().image_free, self._as_parameter_).atexit = False
        if error:
            raise error
        if not address:
            raise Refusal(f"there is not enough host memory to copy {roots[0].label} and all that it points to")

    def find_addresses(self, places: "ctypes.Array[_Word]", count: int, segments: Sequence[object]) -> None:
        """Marks the records of addresses.h that have a host address in the two segments, or on the host for None."""
        _look_for_the_driver()
        library().image_find_addresses(self, _questions, places, _Word(count), *segments)

    def tables(self) -> Tables:
        """Gives where the results are now. Laying out the image adds its blocks."""
        pairs = (_Word * (2 * len(Tables._fields)))()
        library().image_tables(self, pairs)
        return Tables._make(zip(pairs[::2], pairs[1::2], strict=True))
