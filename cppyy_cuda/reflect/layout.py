"""What is where inside a class, as Cling laid it out."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cppyy_cuda.reflect import cling, inventory, probe
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Pointer, Type


@dataclass(frozen=True)
class Field:
    owner: str  # the class that declares it
    member: cling.Member
    offset: int  # from the start of the outermost class asked about

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def type_name(self) -> str:
        """Without array extents, or a `const` of the field itself."""
        name = self.member.type_name.removesuffix("const").removesuffix("__restrict").strip()
        return name if name.endswith(("*", "&")) else name.removeprefix("const ").removeprefix("volatile ")

    @property
    def is_address(self) -> bool:
        declarator = self.type_name
        while (shorter := re.sub(r"<[^<>]*>", "", declarator)) != declarator:
            declarator = shorter
        return declarator.endswith(("*", "&")) or any(sign in declarator for sign in ("(*", "(&", "::*)"))

    @property
    def is_number(self) -> bool:
        return not self.is_address and (self.member.enum or self.type_name in SCALARS or "__int128" in self.type_name)


_defined: dict[str, tuple[list[cling.Member], list[cling.ReflectedBase]]] = {}


def _members(class_name: str) -> tuple[list[cling.Member], list[cling.ReflectedBase]] | None:
    """That there is no definition is not remembered, as one may come."""
    if class_name not in _defined and (found := cling.members(class_name)):
        members, direct = found
        _defined[class_name] = (
            [replace(member, type_name=inventory.with_std(member.type_name)) for member in members],
            [replace(base, name=inventory.with_std(base.name)) for base in direct],
        )
    return _defined.get(class_name)


def is_known(class_name: str) -> bool:
    return _members(class_name) is not None


def virtual_bases(class_name: str) -> list[str]:
    found: list[str] = []
    for base in (_members(class_name) or ([], []))[1]:
        found += [*virtual_bases(base.name), *([base.name] if base.offset is None else [])]
    return list(dict.fromkeys(found))


def bases(class_name: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """Gives each base that is not virtual, at any depth, with its offset."""
    for base in (_members(class_name) or ([], []))[1]:
        if base.offset is not None:
            yield base.name, start + base.offset
            yield from bases(base.name, start + base.offset)


def vtable_pointer_offsets(class_name: str) -> set[int]:
    parts = [(class_name, 0), *((b, probe.virtual_base_offset(class_name, b)) for b in virtual_bases(class_name))]
    parts += [base for part in parts for base in bases(*part)]
    return {offset for name, offset in parts if cling.is_polymorphic(name) or virtual_bases(name)}


def fields(class_name: str, start: int = 0) -> Iterator[Field]:
    """The fields of a class and its bases, less its virtual bases, whose place only an instance can tell."""
    members, direct = _members(class_name) or ([], [])
    inherited = [
        field for base in direct if base.offset is not None for field in fields(base.name, start + base.offset)
    ]
    yield from inherited
    # A using-declaration shows a base's member once more.
    shown = {(field.name, field.member.type_name, field.member.offset) for field in inherited}
    for member in members:
        if (member.name, member.type_name, member.offset) not in shown:
            yield Field(class_name, member, start + member.offset)


def all_fields(class_name: str) -> list[Field]:
    """Gives every field of a complete object."""
    found = list(fields(class_name))
    for base in virtual_bases(class_name):
        found += fields(base, probe.virtual_base_offset(class_name, base))
    return found


@functools.cache
def holds_addresses(class_name: str, *, vtables: bool = False) -> bool:
    """Whether a class has pointers or references in it, at any depth; with `vtables`, those pointers count too."""
    # The standard library keeps some objects, such as a variant's, in storage that is declared as bytes.
    if "(unnamed" in class_name or not is_known(class_name) or class_name.startswith("__gnu_cxx::__aligned_"):
        return True
    if vtables and (virtual_bases(class_name) or cling.is_polymorphic(class_name)):
        return True
    own = [*fields(class_name), *(field for base in virtual_bases(class_name) for field in fields(base))]
    return any(f.is_address or not f.is_number and holds_addresses(f.type_name, vtables=vtables) for f in own)


def may_point(ctype: Type) -> bool:
    """Whether a value of this type can hold an address, of itself or of another object."""
    if isinstance(ctype, Array):
        return may_point(ctype.element)
    if isinstance(ctype, Class) and ctype.cuda_only:
        return not ctype.flat
    return isinstance(ctype, Pointer) or isinstance(ctype, Class) and holds_addresses(ctype.spelling)


def with_virtual_bases(class_name: str) -> list[tuple[str, str]]:
    """Gives each complete class in this one, with each of its virtual bases."""
    if not is_known(class_name) or "(" in class_name or class_name.startswith("std::basic_"):
        return []
    bases = virtual_bases(class_name)
    own = [*fields(class_name), *(field for base in bases for field in fields(base))]
    inner = dict.fromkeys(field.type_name for field in own if not field.is_number and not field.is_address)
    return [*((class_name, base) for base in bases), *(pair for name in inner for pair in with_virtual_bases(name))]


def later_bases(class_name: str) -> tuple[tuple[str, str], ...]:
    """Each class in this one, with a base of it that has data and does not come first."""
    return _later_bases(class_name) if is_known(class_name) else ()


@functools.cache
def _later_bases(class_name: str) -> tuple[tuple[str, str], ...]:
    members, bases = _members(class_name) or ([], [])
    found = [(class_name, base.name) for base in bases if base.offset and any(fields(base.name))]
    inner = [
        field.type_name for m in members if not (field := Field(class_name, m, 0)).is_number and not field.is_address
    ]
    found += [pair for name in (*(base.name for base in bases), *inner) for pair in later_bases(name)]
    return tuple(pair for pair in dict.fromkeys(found) if "(" not in "".join(pair))
