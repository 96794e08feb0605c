"""The layout of classes: which fields and bases are where, as Cling laid them out.

A class goes in by its name. Its direct members and bases come from `class_info.py`, and the functions here recurse
over them, adding up offsets. A virtual base has no fixed offset in a class that may itself be a base, so each function
says whether it covers those. A class without a definition has no fields and no bases.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cppyy_cuda.cxx import type_names
from cppyy_cuda.reflect import class_info, inventory, probe
from cppyy_cuda.reflect.class_info import Member, ReflectedBase
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Pointer, Type

_MOST_CLASSES = 8192  # Each cache keeps so many.


@dataclass(frozen=True)
class Field:
    """A data member of a class or of one of its bases."""

    owner: str  # The class that declares it.
    member: Member
    offset: int  # From the start of the outermost class that was asked about.

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def type_name(self) -> str:
        """Gives its type without array extents, and without the qualifiers of the field itself."""
        name = self.member.type_name.removesuffix("const").removesuffix("__restrict").strip()
        return name if name.endswith(("*", "&")) else name.removeprefix("const ").removeprefix("volatile ")

    @property
    def is_address(self) -> bool:
        """Says whether it is a pointer or a reference, to data, a function or a member, or an array of such."""
        declarator = type_names.without_arguments(self.type_name)
        return declarator.endswith(("*", "&")) or any(sign in declarator for sign in ("(*", "(&", "::*)"))

    @property
    def is_number(self) -> bool:
        """Says whether it is a number or an enum, or an array of such."""
        return not self.is_address and (self.member.enum or self.type_name in SCALARS or "__int128" in self.type_name)

    @property
    def is_class(self) -> bool:
        return not self.is_number and not self.is_address


@functools.lru_cache(maxsize=_MOST_CLASSES)
def _definition(class_name: str) -> tuple[list[Member], list[ReflectedBase]]:
    """Raises `LookupError` if there is none. That is not cached, as a definition may come."""
    # Cling prints all unnamed classes of a scope alike, and would give the first one for that name.
    if "(unnamed" in class_name or not (reflected := class_info.members(class_name)):
        raise LookupError(class_name)
    return (
        [replace(member, type_name=inventory.with_std(member.type_name)) for member in reflected[0]],
        [replace(base, name=inventory.with_std(base.name)) for base in reflected[1]],
    )


def _members_and_bases(class_name: str) -> tuple[list[Member], list[ReflectedBase]]:
    try:
        return _definition(class_name)
    except LookupError:
        return [], []


def is_known(class_name: str) -> bool:
    """Says whether Cling has a definition of the class."""
    try:
        _definition(class_name)
    except LookupError:
        return False
    return True


def _is_flexible(member: Member) -> bool:
    return bool(member.extents) and member.size <= 0 and not member.type_name.endswith("(*)")


def flexible_array_of(class_name: str) -> str:
    """Gives the name of a class's member `T items[]`, by which an object may be larger than the class, or ""."""
    return next((member.name for member in _members_and_bases(class_name)[0] if _is_flexible(member)), "")


def virtual_bases(class_name: str) -> list[str]:
    """Gives the virtual bases at any depth, each once."""
    names: list[str] = []
    for base in _members_and_bases(class_name)[1]:
        names += [*virtual_bases(base.name), *([base.name] if base.offset is None else [])]
    return list(dict.fromkeys(names))


def bases(class_name: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """Gives each base that is not virtual, at any depth, with its offset if the class is at `start`."""
    for base in _members_and_bases(class_name)[1]:
        if base.offset is not None:
            yield base.name, start + base.offset
            yield from bases(base.name, start + base.offset)


def vtable_pointer_offsets(class_name: str) -> set[int]:
    """Gives the offsets of the vtable pointers of a complete object and of its bases, but not those of its members."""
    parts = [(class_name, 0), *((b, probe.virtual_base_offset(class_name, b)) for b in virtual_bases(class_name))]
    parts += [base for part in parts for base in bases(*part)]
    return {offset for name, offset in parts if class_info.is_polymorphic(name) or virtual_bases(name)}


def fields(class_name: str, start: int = 0) -> Iterator[Field]:
    """Gives the fields of a class that is at offset `start`, those of its bases first.

    Virtual bases are left out. So is a flexible array member, whose elements lie past the end of the object.
    """
    members, direct = _members_and_bases(class_name)
    inherited = [
        field for base in direct if base.offset is not None for field in fields(base.name, start + base.offset)
    ]
    yield from inherited
    # A using-declaration shows a base's member once more.
    shown = {(field.name, field.member.type_name, field.member.offset) for field in inherited}
    for member in members:
        if (member.name, member.type_name, member.offset) not in shown and not _is_flexible(member):
            yield Field(class_name, member, start + member.offset)


def all_fields(class_name: str) -> list[Field]:
    """Gives every field of a complete object, those of its virtual bases included."""
    every = list(fields(class_name))
    for base in virtual_bases(class_name):
        every += fields(base, probe.virtual_base_offset(class_name, base))
    return every


def unplaced_fields(class_name: str) -> list[Field]:
    """Gives `all_fields`, except that the offset of a virtual base's field is from the start of that base."""
    return [*fields(class_name), *(field for base in virtual_bases(class_name) for field in fields(base))]


@functools.lru_cache(maxsize=_MOST_CLASSES)
def holds_addresses(class_name: str, *, vtables: bool = False) -> bool:
    """Says whether a class may have pointers or references in it, at any depth. With `vtables`, those count too."""
    # The standard library keeps some objects, such as a variant's, in storage that is declared as bytes.
    if not is_known(class_name) or class_name.startswith("__gnu_cxx::__aligned_"):
        return True
    if vtables and (virtual_bases(class_name) or class_info.is_polymorphic(class_name)):
        return True
    return any(
        field.is_address or field.is_class and holds_addresses(field.type_name, vtables=vtables)
        for field in unplaced_fields(class_name)
    )


def may_point(ctype: Type) -> bool:
    """Says whether a value of this type can hold an address, of itself or of another object."""
    if isinstance(ctype, Array):
        return may_point(ctype.element)
    if isinstance(ctype, Class) and ctype.cuda_only:
        return not ctype.flat
    return isinstance(ctype, Pointer) or isinstance(ctype, Class) and holds_addresses(ctype.spelling)


def with_virtual_bases(class_name: str) -> list[tuple[str, str]]:
    """Gives a pair of a class and a virtual base of it, for this class and for those of its fields at any depth."""
    if not is_known(class_name) or "(" in class_name or class_name.startswith("std::basic_"):
        return []
    inner = dict.fromkeys(field.type_name for field in unplaced_fields(class_name) if field.is_class)
    own = [(class_name, base) for base in virtual_bases(class_name)]
    return [*own, *(pair for name in inner for pair in with_virtual_bases(name))]


def later_bases(class_name: str) -> tuple[tuple[str, str], ...]:
    """Gives a pair of a class and a base of it that has data and is not at offset 0.

    It covers this class, and its bases and the classes of its fields at any depth, except those without a name.
    """
    return _later_bases(class_name) if is_known(class_name) else ()


@functools.lru_cache(maxsize=_MOST_CLASSES)
def _later_bases(class_name: str) -> tuple[tuple[str, str], ...]:
    members, direct = _members_and_bases(class_name)
    pairs = [(class_name, base.name) for base in direct if base.offset and any(fields(base.name))]
    inner = [field.type_name for member in members if (field := Field(class_name, member, 0)).is_class]
    pairs += [pair for name in (*(base.name for base in direct), *inner) for pair in later_bases(name)]
    return tuple(pair for pair in dict.fromkeys(pairs) if "(" not in "".join(pair))
