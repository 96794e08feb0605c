"""Generates the tail of a unit: the C++ that follows the user's, and is all that a kernel enters by.

The kernel's shims and the classes that it shares with the host come in, and C++ text goes out. The tail has the shims,
checks that each shared class is laid out as on the host, and a kernel that fills the address table. Each part follows a
`#line` such as `<call NAME>` or `<layout of NAME>`, by which an error in it is explained.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from cppyy_cuda.abi_shim import layout_check
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx.lexer import decode
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import map_names
from cppyy_cuda.marshal.functions import Callee
from cppyy_cuda.marshal.image import ALIGNMENT, Owned
from cppyy_cuda.marshal.pointer_fields import rounded_up
from cppyy_cuda.reflect import definitions, layout
from cppyy_cuda.reflect.types import Array, Class

ADDRESS_TABLE_KERNEL = "cppyy_cuda_catalogue"
BASES_KERNEL = "cppyy_cuda_check_bases"
_LAYOUT_OF = "<layout of "
_DESTRUCTOR = re.compile(r"10cppyy_cuda5DyingILi(\d+)E.*D[012]Ev")  # This has the number of the class.


class Destructor(IntEnum):
    """What the virtual destructor of an object from the host does in a kernel. A later one serves for an earlier."""

    UNUSED = 0  # No thread can call it, so the user's destructor need not compile for the device.
    STOPS = 1  # All threads share the objects of the class.
    RUNS = 2  # A `per_thread` root has such an object.


@dataclass(frozen=True)
class AddressTable:
    """The classes and functions whose device addresses must replace the host's when objects are sent.

    Only the device knows those addresses. So a generated kernel writes into a zeroed buffer the vtable pointers of a
    dummy object of each class, and the address of each function.
    """

    classes: tuple[str, ...] = ()
    callees: tuple[Callee, ...] = ()
    destructors: frozenset[tuple[str, Destructor]] = frozenset()  # A class that is listed twice has the later one.
    disposed: tuple[Owned, ...] = ()  # Each has a dummy `Disposer` of vtables.h.

    @functools.cached_property
    def offsets(self) -> dict[str | Callee | Owned | None, int]:
        """Gives where each dummy object and each pointer is in the buffer, and for None the buffer's size."""
        sizes = [
            *(rounded_up(pointer_maps.size_of(name), ALIGNMENT) for name in self.classes),
            *(16 for _ in self.callees),
            *(24 for _ in self.disposed),
        ]
        entries = *self.classes, *self.callees, *self.disposed, None
        return dict(zip(entries, itertools.accumulate(sizes, initial=0), strict=True))

    def covers(self, other: "AddressTable") -> bool:
        """Says whether this table has every entry of the other."""
        return (
            set(other.classes) <= set(self.classes)
            and set(other.callees) <= set(self.callees)
            and set(other.disposed) <= set(self.disposed)
            and all(destructor <= self._destructor_of(name) for name, destructor in other.destructors)
        )

    def class_destroyed_by(self, symbol: str) -> str | None:
        """Gives the class in whose vtable this function is a destructor, or a thunk of one."""
        match = _DESTRUCTOR.search(symbol)
        return self.classes[int(match[1])] if match else None

    def _destructor_of(self, name: str) -> Destructor:
        return max((each for each in Destructor if (name, each) in self.destructors), default=Destructor.UNUSED)

    def _entries(self) -> Iterator["_Entry"]:
        for number, callee in enumerate(self.callees):
            address = f"&::{callee.name}" if callee.file else callee.expression
            declaration = f"template struct cppyy_cuda::Callee<{address}, {number}>;"
            call = f"write_address(cppyy_cuda::CalleeTicket<{number}>(), zeros + {self.offsets[callee]});"
            yield _Entry(callee.file, declaration, call)
        for number, owned in enumerate(self.disposed):
            yield _disposer_entry(owned, number, self.offsets[owned])
        for number, name in enumerate(self.classes):
            pointer_map, visible = pointer_maps.pointer_map_of(name), name.replace(map_names.ANONYMOUS, "")
            # Each class has a block of its own, as finding its vtables ends the thread.
            call = f"write_vtables(cppyy_cuda::Ticket<{number}>(), zeros + {self.offsets[name]});"
            size = pointer_map.size if pointer_map.source_file else 0
            destructor = f"cppyy_cuda::Destructor::{self._destructor_of(name).name}"
            declaration = f"template struct cppyy_cuda::Vtables<{visible}, {number}, {size}, {destructor}>;"
            yield _Entry(pointer_map.source_file, declaration, f"if (blockIdx.x == {number}) {call}")

    @functools.cached_property
    def files(self) -> list[str]:
        """Gives the source files that alone know some of its names."""
        return sorted({entry.file for entry in self._entries()} - {""})

    def source(self, file: str = "") -> str:
        """Gives the C++ of the kernel, or for a source `file` that of the function which the kernel calls there."""
        if not self.offsets[None] or file and file not in self.files:
            return ""
        entries = [entry for entry in self._entries() if entry.file == file]
        parts = [f"{ADDRESS_TABLE_KERNEL}_{number}" for number in range(len(self.files))]
        lines = ['#line 1 "<address table>"', "#include <cppyy_cuda/vtables.h>", *(e.declaration for e in entries)]
        calls = [entry.call for entry in entries]
        if file:
            lines.append(f'extern "C" void {parts[self.files.index(file)]}(char* zeros) {{')
        else:
            lines += [f'extern "C" void {part}(char*);' for part in parts]
            lines.append(f'extern "C" CPPYY_CUDA_KERNEL void {ADDRESS_TABLE_KERNEL}(char* zeros) {{')
            calls = [*(f"{part}(zeros);" for part in parts), *calls]
        return "\n".join([*lines, *calls, "}", ""])


class _Entry(NamedTuple):
    file: str  # This is the source file that alone knows the name, or "".
    declaration: str  # An explicit instantiation may name even a private class or member.
    call: str


def _disposer_entry(owned: Owned, number: int, offset: int) -> _Entry:
    call = f"write_disposer(cppyy_cuda::DisposerTicket<{number}>(), zeros + {offset});"
    name, file, definition = f"cppyy_cuda::Indestructible<{number}>", "", ""
    if owned.destroyed:
        name = owned.destroyed.replace(map_names.ANONYMOUS, "")
        file = pointer_maps.pointer_map_of(owned.destroyed).source_file
    else:
        message = quote(
            f"{owned.field_key.label} was the last owner of an object that only the host can destroy, as its deleter "
            "or its class is not known. Make it with make_shared, or keep another shared_ptr to it on the host"
        )
        definition = f'template <> inline {name}::~Indestructible() {{ fail({message}, "shared_ptr", 0); }}\n'
    return _Entry(
        file, f"{definition}template struct cppyy_cuda::DisposerOf<{name}, {number}, {int(owned.is_deleted)}>;", call
    )


def call_file(shim_name: str) -> str:
    """Gives the file name that NVRTC reports for an error in this shim."""
    return f"<call {shim_name}>"


def _layout_file(class_name: str) -> str:
    return f"{_LAYOUT_OF}{class_name}>"


def class_checked_in(file: str) -> str:
    """Gives the class whose layout checks have this file name in NVRTC's errors, or nothing for any other file."""
    return file[len(_LAYOUT_OF) : -1] if file.startswith(_LAYOUT_OF) else ""


def _layout_checks(names: Iterable[str], *, is_cuda: bool = False) -> list[str]:
    """Gives the lines that fail to compile if one of these types has another layout than on the host."""
    lines = [layout_check.TEMPLATE]
    for name in names:
        if pointer_maps.hides_a_long_double(name):
            layout_check.refuse_long_double("long double", f"a member of {name}")
        ctype = pointer_maps.type_of(name)
        ctype = ctype.innermost if isinstance(ctype, Array) else ctype
        if isinstance(ctype, Class) and (name.startswith("cppyy_cuda_type") or "(" not in map_names.name_of(ctype)):
            spelled = name if name.startswith("cppyy_cuda_type") else map_names.name_of(ctype)
            lines.append(f"#line 1 {quote(_layout_file(ctype.name))}")
            conditions = [*layout_check.conditions(ctype, spelled)]
            if not is_cuda:
                conditions += layout_check.virtual_base_conditions(spelled)
            for condition in dict.fromkeys(conditions):
                lines.append(f"template struct cppyy_cuda_Layout<({condition}), {len(lines)}>;")
        elif ctype is not None:
            layout_check.refuse_long_double(ctype.name, "its value")
    return lines if len(lines) > 1 else []


def _base_checks(text: str, transferred: Iterable[str]) -> list[str]:
    """Gives a kernel that has an undefined call if NVRTC's code generator misplaces a base of a shared class."""
    names = [
        *sorted(transferred),
        *(ctype.spelling for ctype in definitions.types_in(text) if isinstance(ctype, Class)),
    ]
    pairs = dict.fromkeys(pair for name in names for pair in layout.later_bases(name))
    checks = [f"BaseCheck<{derived}, {base}, {i}>" for i, (derived, base) in enumerate(pairs)]
    if not checks:
        return []
    calls = " ".join(f"check_base(cppyy_cuda::BaseTicket<{i}>(), object);" for i in range(len(checks)))
    return [
        '#line 1 "<bases>"',
        *(f"template struct cppyy_cuda::{check};" for check in checks),
        f'extern "C" CPPYY_CUDA_KERNEL void {BASES_KERNEL}(char* object) {{ {calls} }}',
    ]


def tail(shims: Iterable[Shim], transferred: frozenset[str], address_table: AddressTable) -> str:
    """Gives the tail of the main unit, decoded as `lexer.decode` does.

    `transferred` names the types of the objects that are copied between host and device. One that has a `long double`
    is refused.
    """
    lines = _layout_checks(sorted(transferred))
    lines += [f'#line 1 "{call_file(shim.name)}"\n{shim.device_source}' for shim in shims]
    lines += _base_checks("".join(lines), transferred)
    text = "\n".join([*lines, address_table.source(), ""])
    return decode(f'#line 1 "<types>"\n{definitions.needed_by(text)}\n{text}')


def cuda_tail(shims: Iterable[Shim]) -> str:
    """Gives the tail of the `cudadef` unit.

    Every class in the shims is checked: it may be one that the host has too, and Numba has made room for each.
    """
    calls = [f'#line 1 "{call_file(shim.name)}"\n{shim.device_source}' for shim in shims]
    classes = [
        ctype for ctype in definitions.types_in("".join(calls), cuda=True) if isinstance(ctype, Class) and ctype.size
    ]
    checks = _layout_checks((cls.spelling for cls in classes if not cls.cuda_only), is_cuda=True)
    for cls in (cls for cls in classes if cls.cuda_only):
        checks.append(f"#line 1 {quote(_layout_file(cls.name))}\nstatic_assert(sizeof({cls.spelling}) == {cls.size});")
    return "\n".join([*checks, *calls, ""])
