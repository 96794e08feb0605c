"""The shape of each type, from what Cling says of its members."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import containers, from_sources, hidden
from cppyy_cuda.marshal.from_sources import HiddenClass, SourceMember
from cppyy_cuda.marshal.pointer_fields import (
    ANY_FUNCTION,
    COUNTER,
    DEQUE_MAP_WORDS,
    PointerField,
    PointerKind,
    PointerMap,
)
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling, layout, probe
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Pointer, Type, Void

_OPAQUE = re.compile(r"(\d+) bytes with pointers at \[(.*)\], to functions at \[(.*)\]")
_QUALIFIERS = re.compile(r"^(?:(?:const|volatile) )+(?=.*[^*&]$)|(?:\s*\b(?:const|volatile|__restrict))+$")
_POINTER_OR_ARRAY = re.compile(r"(?P<inner>[^[(]+)(?:\*|\[(?P<count>\d+)\])")
_UNNAMED = re.compile(r"\((?:unnamed|lambda|anonymous)")
ANONYMOUS = "(anonymous namespace)::"  # This stays in the name of a library's class, which Cling cannot have.
_MOST_EXPANDED = 32  # The links of a longer array are described by a stride.
_shapes: dict[str, PointerMap] = {name: PointerMap(name, is_invented=True) for name in ("void", COUNTER)}


def name_of(ctype: Type) -> str:
    if isinstance(ctype, Array):
        return f"cppyy_cuda::Type<{name_of(ctype.element)}>[{ctype.count}]"
    if isinstance(ctype, Pointer):
        return f"cppyy_cuda::Type<{name_of(ctype.to)}>*"
    return _visible(ctype.name)


def _visible(name: str) -> str:
    return name.replace("(anonymous namespace)::", "").replace("(anonymous)::", "")


def opaque(size: int, pointer_offsets: Sequence[int], function_offsets: Sequence[int] = ()) -> str:
    """Names the shape of a type that Cling does not know."""
    return f"{size} bytes with pointers at {list(pointer_offsets)}, to functions at {list(function_offsets)}"


@functools.cache
def type_of(name: str) -> Type | None:
    if name in SCALARS:
        return SCALARS[name]
    if _OPAQUE.fullmatch(name) or ANONYMOUS in name or name in _shapes and _shapes[name].is_invented:
        return None
    try:
        return probe.any_type_named(name)
    except Refusal:
        return None


def size_of(name: str) -> int:
    found = _hidden_class(name)
    return found.size if found else _size_in_cling(name)


def _size_in_cling(name: str) -> int:
    ctype = type_of(name)
    return 0 if ctype is None or isinstance(ctype, Void) else ctype.size


@functools.cache
def _hidden_class_among(name: str, file_count: int) -> HiddenClass | None:
    if _size_in_cling(name):
        return None
    derived = _POINTER_OR_ARRAY.fullmatch(_QUALIFIERS.sub("", name))
    if derived is None:
        return from_sources.answers.class_named(_QUALIFIERS.sub("", name))
    # A pointer to such a class, or an array of them, is like a class with that for its one member.
    inner_name = _QUALIFIERS.sub("", derived["inner"].strip())
    if (inner := _hidden_class(inner_name)) is None:
        return None
    if not derived["count"]:
        return HiddenClass(inner.file, 8, 8, False, (SourceMember("*", 0, 1, "pointer", inner_name, 8),))
    member = SourceMember("*", 0, int(derived["count"]), "object", inner_name, inner.size)
    return HiddenClass(inner.file, inner.size * member.repeats, inner.align, False, (member,))


def _hidden_class(name: str) -> HiddenClass | None:
    file_count = from_sources.answers.file_count()
    return _hidden_class_among(name, file_count) if file_count else None


def vtable_pointer_offsets(name: str) -> Sequence[int]:
    return [0] if _hidden_class(name) else list(layout.vtable_pointer_offsets(name))


def hides_a_long_double(name: str) -> bool:
    """Says whether this is a class that Cling cannot check, and that has one."""
    found = _hidden_class(name)
    return bool(found and found.has_long_double)


def has_pointers(name: str) -> bool:
    return bool(pointer_map_of(name).fields)


def pointer_map_of(name: str) -> PointerMap:
    if name not in _shapes:
        with session.lock:
            _shapes[name] = _describe(name)
    return _shapes[name]


def _invent(shape: PointerMap) -> str:
    return _shapes.setdefault(shape.name, replace(shape, is_invented=True)).name


def _describe(name: str) -> PointerMap:
    if described := _OPAQUE.fullmatch(name):
        pointers, to_functions = (re.findall(r"\d+", offsets) for offsets in described.groups()[1:])
        fields = tuple(PointerField(PointerKind.FUNCTION, int(at), ANY_FUNCTION) for at in to_functions)
        fields += tuple(
            PointerField(PointerKind.RAW, int(at)) for at in sorted(set(pointers) - set(to_functions), key=int)
        )
        return PointerMap(name, int(described[1]), 8, fields, is_invented=True)
    if found := _hidden_class(name):
        return hidden.shape(name, found, pointer_map_of, _hidden_class)
    ctype = type_of(name)
    if ctype is None or isinstance(ctype, Void) or not ctype.size:
        return PointerMap(name, is_invented=True)
    key = ""
    if isinstance(ctype, Pointer):
        fields = (PointerField(PointerKind.RAW, 0, name_of(ctype.to)),)
    elif isinstance(ctype, Array):
        fields = _in_place(name_of(ctype.element), ctype.count)
    elif isinstance(ctype, Class) and (code := _pointer_to_code(ctype.name)):
        fields = (code,)
    elif isinstance(ctype, Class) and (plain := _QUALIFIERS.sub("", name)) != name:
        return replace(pointer_map_of(plain), name=name)
    elif isinstance(ctype, Class) and not layout.is_known(name):
        # Cling lists no members of it, so any word may be an address.
        fields = tuple(PointerField(PointerKind.UNSURE, offset) for offset in range(0, ctype.size - 7, 8))
    elif isinstance(ctype, Class):
        fields = _fields_of_class(name, ctype.name)
        key = (
            ctype.key
            if any(
                pointer_field.kind is PointerKind.VTABLES and pointer_field.target == name for pointer_field in fields
            )
            else ""
        )
    else:
        fields = ()
    return PointerMap(name, ctype.size, ctype.align, fields, key)


def _in_place(element: str, count: int) -> tuple[PointerField, ...]:
    return (PointerField(PointerKind.INLINE, 0, element, count=count),) if has_pointers(element) else ()


def _outside_templates(name: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name


def _pointer_to_code(type_name: str) -> PointerField | None:
    declarator = re.search(r"\(([^()]*)\)\s*\(", _outside_templates(type_name))
    if declarator is None:
        return None
    stars = re.sub(r"const|\s", "", declarator[1])
    if stars in ("*", "&"):
        return PointerField(PointerKind.FUNCTION, 0, type_name.replace("(&)", "(*)"))
    return PointerField(PointerKind.METHOD, 0, type_name) if stars.endswith("::*") else PointerField(PointerKind.RAW, 0)


def _fields_of_member(field: layout.Field) -> Iterator[PointerField]:
    name = _visible(field.type_name)
    if field.is_number or name.endswith("::*"):
        return
    one = _pointer_to_code(_visible(field.member.type_name))  # A method's `const` is a part of its type.
    if one is None and field.is_address:
        # Cling shows a pointer to an array as `T(*)`, with the extents of that array.
        target = name.removesuffix("(*)") if name.endswith("(*)") else name.removesuffix("&&").removesuffix("&")
        one = PointerField(PointerKind.RAW, 0, _QUALIFIERS.sub("", target[:-1] if target == name else target).strip())
    if one:
        size = 16 if one.kind is PointerKind.METHOD else 8
        count = field.member.size // size if field.member.extents else 1
        if count > 1:
            one = PointerField(
                PointerKind.INLINE, 0, _invent(PointerMap(f"an element that is a {name}", size, 8, (one,))), count=count
            )
        yield one
        return
    if _UNNAMED.search(name):
        name = probe.alias_of_member(field.owner, field.name)
    if not name or not layout.holds_addresses(name, vtables=True):
        return
    if field.member.extents:
        yield from _in_place(name, math.prod(field.member.extents))
    else:
        yield from _fields_of_class(name, name)


@functools.cache
def _fields_of_class(name: str, shown_as: str) -> tuple[PointerField, ...]:
    """A container's own slots take the place of those that its members seem to have."""
    own = containers.fields_of(name, shown_as, pointer_map_of, _invent)
    if own and own[0].kind is PointerKind.CHOICE:
        return tuple(pointer_field for pointer_field in own if has_pointers(pointer_field.target))
    taken = {offset for pointer_field in own for offset in pointer_field.pointer_offsets}
    is_standard = shown_as.startswith(("std::", "__gnu"))
    found = []
    if not is_standard and layout.is_known(name) and (cling.is_polymorphic(name) or layout.virtual_bases(name)):
        found.append(PointerField(PointerKind.VTABLES, 0, name))
    if not is_standard:
        for owner, offset in _standard_bases(name):
            inherited = [
                pointer_field.inside(offset, "")
                for pointer_field in containers.fields_of(owner, owner, pointer_map_of, _invent)
            ]
            own += inherited
            taken.update(at for pointer_field in inherited for at in pointer_field.pointer_offsets)
    fields = layout.all_fields(name)
    for field in fields:
        is_own = not is_standard and not field.owner.startswith(("std::", "__gnu", "cppyy_cuda_member"))
        label = f"{_visible(shown_as)}::{field.name}" if is_own else ""
        inner = [pointer_field.inside(field.offset, label) for pointer_field in _fields_of_member(field)]
        if inner and _is_in_a_union(field, fields):
            inner = [PointerField(PointerKind.UNSURE, link.offset, label=link.label) for link in _links_of(inner)]
        found += [pointer_field for pointer_field in inner if pointer_field.offset not in taken]
    return (*found, *own)


def _standard_bases(name: str) -> list[tuple[str, int]]:
    return [(base, offset) for base, offset in layout.bases(name) if base.startswith("std::")]


def _is_in_a_union(field: layout.Field, fields: Sequence[layout.Field]) -> bool:
    """A later member may lie in the padding at the end of a class, but never in its first word."""
    for other in fields:
        overlaps = other.offset < field.offset + 8 and field.offset < other.offset + other.member.size
        if overlaps and other is not field and (other.is_number or other.is_address or other.member.size > 1):
            return True
    return False


@dataclass(frozen=True)
class PointerWord:
    """A word of a shape that holds an address. With a stride, so does every word a multiple of that from it."""

    offset: int
    stride: int
    label: str
    kind: PointerKind
    target: str  # With the label, this names the lead.
    points_to: str  # This is the shape there, which is the target except in a deque's map.
    holder_offset: int = 0  # For a vtable pointer, this is where its complete object starts.
    is_always_there: bool = True


@functools.cache
def links(name: str) -> tuple[PointerWord, ...]:
    """Gives the addresses in a shape, with those of the objects that it has in place."""
    return tuple(_links_of(pointer_map_of(name).fields))


def _links_of(fields: Sequence[PointerField]) -> Iterator[PointerWord]:
    for pointer_field in fields:
        if pointer_field.kind in (PointerKind.INLINE, PointerKind.CHOICE):
            yield from _links_in_place(pointer_field)
        elif pointer_field.kind is PointerKind.VTABLES:
            for offset in vtable_pointer_offsets(pointer_field.target):
                yield PointerWord(
                    pointer_field.offset + offset,
                    0,
                    pointer_field.label,
                    pointer_field.kind,
                    pointer_field.target,
                    pointer_field.target,
                    pointer_field.offset,
                )
        else:
            for offset in pointer_field.pointer_offsets:
                points_to = pointer_field.target
                if pointer_field.kind is PointerKind.DEQUE and offset - pointer_field.offset in DEQUE_MAP_WORDS:
                    entry = PointerField(PointerKind.INNER, 0, pointer_field.target)
                    points_to = _invent(PointerMap(f"an entry of a deque of {pointer_field.target}", 8, 8, (entry,)))
                yield PointerWord(offset, 0, pointer_field.label, pointer_field.kind, pointer_field.target, points_to)


def _links_in_place(pointer_field: PointerField) -> Iterator[PointerWord]:
    size, count = (
        pointer_map_of(pointer_field.target).size,
        pointer_field.count if pointer_field.kind is PointerKind.INLINE else 1,
    )
    is_expanded = count <= _MOST_EXPANDED
    for start in range(pointer_field.offset, pointer_field.offset + size * (count if is_expanded else 1), size or 1):
        for link in links(pointer_field.target):
            yield replace(
                link,
                offset=start + link.offset,
                stride=link.stride if is_expanded else math.gcd(link.stride, size),
                label=link.label or pointer_field.label,
                holder_offset=start + link.holder_offset,
                is_always_there=link.is_always_there and pointer_field.kind is PointerKind.INLINE,
            )


@functools.cache
def _targets(name: str) -> frozenset[str]:
    return frozenset(
        link.points_to
        for link in links(name)
        if link.kind not in (PointerKind.VTABLES, PointerKind.FUNCTION, PointerKind.METHOD)
    )


@functools.cache
def _reachable(name: str) -> frozenset[str]:
    """Gives the shapes that its pointers can lead to, in any number of steps."""
    found, pending = set(), set(_targets(name))
    while pending:
        found |= pending
        pending = set().union(*map(_targets, pending)) - found
    return frozenset(found)


@functools.cache
def may_recur(name: str) -> bool:
    """Says whether there is no end to how far pointers can be followed from it."""
    classes = (
        shape for shape in _reachable(name) if not pointer_map_of(shape).is_invented or pointer_map_of(shape).home
    )
    return any(shape in _reachable(shape) for shape in classes)


@functools.cache
def may_lead_to_code(name: str) -> bool:
    kinds = {link.kind for shape in (name, *_reachable(name)) for link in links(shape)}
    return not kinds.isdisjoint((PointerKind.VTABLES, PointerKind.FUNCTION, PointerKind.METHOD))


def classes_in(name: str) -> set[str]:
    """Gives the types whose layouts must be the same on the device for this shape to be right there."""
    shape = pointer_map_of(name)
    in_place = (
        pointer_field.target
        for pointer_field in shape.fields
        if pointer_field.kind in (PointerKind.INLINE, PointerKind.CHOICE)
    )
    is_unnamed = shape.is_invented or name.startswith(("std::_", "cppyy_cuda_member"))
    own = set() if is_unnamed and not hides_a_long_double(name) else {name}
    return own.union(*map(classes_in, in_place))


def class_with_symbol(mangled: str, *, is_in_a_library: bool) -> str:
    """Gives the name of a class from its run-time type information."""
    name = cling.demangle(f"_ZTS{mangled.lstrip('*')}").removeprefix("typeinfo name for ")
    parts = name.split(ANONYMOUS) if is_in_a_library else [name]
    return ANONYMOUS.join(map(symbols.plain, parts))
