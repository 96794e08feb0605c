"""Works out the pointer map of each type: where it holds addresses, and what they point to.

A type's name comes in, and a `PointerMap` goes out. The map of a class is the union of its members' maps, by structural
recursion over the layout that Cling reports, in which a standard container's own fields replace its members'. A class
that Cling has no definition of takes its layout from a source file. The questions at the end of `PointerMaps` are about
the type graph, whose edges lead from a map to the targets of its fields.
"""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cppyy_cuda import graphs
from cppyy_cuda.cxx import type_names
from cppyy_cuda.errors import Refusal
from cppyy_cuda.marshal import containers, hidden_class_maps, map_names
from cppyy_cuda.marshal.host_program import HiddenClass, HostProgram, SourceMember
from cppyy_cuda.marshal.map_names import name_of, without_anonymous
from cppyy_cuda.marshal.pointer_fields import (
    COUNTER,
    DEQUE_MAP_WORDS,
    PointerField,
    PointerKind,
    PointerMap,
    PointerWord,
)
from cppyy_cuda.reflect import class_info, layout, probe
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Pointer, Type, Void

_QUALIFIERS = re.compile(r"^(?:(?:const|volatile) )+(?=.*[^*&]$)|(?:\s*\b(?:const|volatile|__restrict))+$")
_POINTER_OR_ARRAY = re.compile(r"(?P<inner>[^[(]+)(?:\*|\[(?P<count>\d+)\])")
_UNNAMED = re.compile(r"\((?:unnamed|lambda|anonymous)")
_MOST_EXPANDED = 32  # The pointers of a longer array are described by a stride.
_IN_PLACE = (PointerKind.INLINE, PointerKind.CHOICE)
_TO_CODE = (PointerKind.VTABLES, PointerKind.FUNCTION, PointerKind.METHOD)
_cached = functools.lru_cache(maxsize=1 << 13)


class PointerMaps:
    """The pointer maps of a host program's types, by their names (see map_names.py).

    A process has one of these, in libraries/host_program.py, since the compiled walk keeps each map that it is told.
    """

    def __init__(self, program: HostProgram) -> None:
        self.program = program
        # This is a registry, and no cache: an invented map cannot be made again from its name.
        self._maps = {name: PointerMap(name, is_invented=True) for name in ("void", COUNTER)}

    # What is known of a type

    @_cached
    def type_of(self, name: str) -> Type | None:
        """Gives the type that a name has for Cling, or None if Cling does not know it."""
        if name in SCALARS:
            return SCALARS[name]
        if map_names.opaque_map(name) or map_names.ANONYMOUS in name or self._is_invented(name):
            return None
        try:
            return probe.any_type_named(name)
        except Refusal:
            return None

    def _is_invented(self, name: str) -> bool:
        return name in self._maps and self._maps[name].is_invented

    def size_of(self, name: str) -> int:
        """Gives the size of a type that Cling or a source file defines, and otherwise 0."""
        hidden = self.hidden_class(name)
        return hidden.size if hidden else self._size_in_cling(name)

    def _size_in_cling(self, name: str) -> int:
        ctype = self.type_of(name)
        return 0 if ctype is None or isinstance(ctype, Void) else ctype.size

    def hidden_class(self, name: str) -> HiddenClass | None:
        """Gives the layout of a class that only source files define, or of a pointer to one or an array of them."""
        file_count = self.program.file_count()
        return self._hidden_class_among(name, file_count) if file_count else None

    @_cached
    def _hidden_class_among(self, name: str, file_count: int) -> HiddenClass | None:
        if self._size_in_cling(name):
            return None
        derived = _POINTER_OR_ARRAY.fullmatch(_QUALIFIERS.sub("", name))
        if derived is None:
            return self.program.class_named(_QUALIFIERS.sub("", name))
        # A pointer to such a class, or an array of them, is like a class with that for its one member.
        inner_name = _QUALIFIERS.sub("", derived["inner"].strip())
        if (inner := self.hidden_class(inner_name)) is None:
            return None
        if not derived["count"]:
            return HiddenClass(inner.file, 8, 8, False, (SourceMember("*", 0, 1, "pointer", inner_name, 8),))
        member = SourceMember("*", 0, int(derived["count"]), "object", inner_name, inner.size)
        return HiddenClass(inner.file, inner.size * member.repeats, inner.align, False, (member,))

    def hides_a_long_double(self, name: str) -> bool:
        """Says whether this is a hidden class with a `long double`, whose layout differs on the device."""
        hidden = self.hidden_class(name)
        return bool(hidden and hidden.has_long_double)

    # The map of a type

    def pointer_map_of(self, name: str) -> PointerMap:
        """Gives a type's map. That of an unknown or incomplete type has no size and no fields."""
        if name not in self._maps:
            with session.lock:
                self._maps[name] = self._make_map(name)
        return self._maps[name]

    def has_pointers(self, name: str) -> bool:
        """Says whether a type holds any address, a vtable pointer included. If not, its bytes can be copied alone."""
        return bool(self.pointer_map_of(name).fields)

    def _invent(self, pointer_map: PointerMap) -> str:
        """Registers a map that has no C++ name, such as that of a container's node, and gives its name."""
        return self._maps.setdefault(pointer_map.name, replace(pointer_map, is_invented=True)).name

    def _make_map(self, name: str) -> PointerMap:
        if opaque := map_names.opaque_map(name):
            return opaque
        if hidden := self.hidden_class(name):
            return hidden_class_maps.map_of(name, hidden, self.pointer_map_of, self.hidden_class)
        ctype = self.type_of(name)
        if ctype is None or isinstance(ctype, Void) or not ctype.size:
            return PointerMap(name, is_invented=True)
        fields: tuple[PointerField, ...] = ()
        vtable_key = ""
        if isinstance(ctype, Pointer):
            fields = (PointerField(PointerKind.RAW, 0, name_of(ctype.to)),)
        elif isinstance(ctype, Array):
            fields = self._in_place(name_of(ctype.element), ctype.count)
        elif isinstance(ctype, Class) and (code := _pointer_to_code(ctype.name)):
            fields = (code,)
        elif isinstance(ctype, Class) and (plain := _QUALIFIERS.sub("", name)) != name:
            return replace(self.pointer_map_of(plain), name=name)
        elif isinstance(ctype, Class) and not layout.is_known(name):
            # Cling lists no members of it, so any word may be an address.
            fields = tuple(PointerField(PointerKind.UNSURE, offset) for offset in range(0, ctype.size - 7, 8))
        elif isinstance(ctype, Class):
            fields = self._fields_of_class(name, ctype.name)
            if any(field.kind is PointerKind.VTABLES and field.target == name for field in fields):
                vtable_key = ctype.key
        return PointerMap(name, ctype.size, ctype.align, fields, vtable_key)

    def _in_place(self, element: str, count: int) -> tuple[PointerField, ...]:
        return (PointerField(PointerKind.INLINE, 0, element, count=count),) if self.has_pointers(element) else ()

    @_cached
    def _fields_of_class(self, name: str, shown_as: str) -> tuple[PointerField, ...]:
        """Gives the fields of the class that Cling knows as `name`, and prints as `shown_as`.

        The fields of a standard container, also as a base, take the place of the raw pointers that its members are.
        """
        of_containers = containers.fields_of(name, shown_as, self.pointer_map_of, self._invent)
        if of_containers and of_containers[0].kind is PointerKind.CHOICE:
            return tuple(field for field in of_containers if self.has_pointers(field.target))
        is_standard = shown_as.startswith(("std::", "__gnu"))
        fields = []
        if not is_standard:
            if layout.is_known(name) and (class_info.is_polymorphic(name) or layout.virtual_bases(name)):
                fields.append(PointerField(PointerKind.VTABLES, 0, name))
            for base, offset in layout.bases(name):
                if base.startswith("std::"):
                    inherited = containers.fields_of(base, base, self.pointer_map_of, self._invent)
                    of_containers += [field.inside(offset, "") for field in inherited]
        taken = {offset for field in of_containers for offset in field.pointer_offsets}
        members = layout.all_fields(name)
        for member in members:
            is_users = not is_standard and not member.owner.startswith(("std::", "__gnu", "cppyy_cuda_member"))
            label = f"{without_anonymous(shown_as)}::{member.name}" if is_users else ""
            inner = [field.inside(member.offset, label) for field in self._fields_of_member(member)]
            if inner and _is_in_a_union(member, members):
                inner = [PointerField(PointerKind.UNSURE, word.offset, label=word.label) for word in self._words(inner)]
            fields += [field for field in inner if field.offset not in taken]
        return (*fields, *of_containers)

    def _fields_of_member(self, field: layout.Field) -> Sequence[PointerField]:
        """Gives the fields of one data member, with offsets from its own start."""
        name = without_anonymous(field.type_name)
        if field.is_number or name.endswith("::*"):
            return ()
        pointer = _pointer_to_code(without_anonymous(field.member.type_name))  # A method's `const` is in its type.
        if pointer is None and field.is_address:
            # Cling shows a pointer to an array as `T(*)`, with the extents of that array.
            target = name.removesuffix("(*)") if name.endswith("(*)") else name.removesuffix("&&").removesuffix("&")
            target = _QUALIFIERS.sub("", target[:-1] if target == name else target).strip()
            pointer = PointerField(PointerKind.RAW, 0, target)
        if pointer:
            size = 16 if pointer.kind is PointerKind.METHOD else 8
            if not field.member.extents or (count := field.member.size // size) <= 1:
                return [pointer]
            element = self._invent(PointerMap(f"an element that is a {name}", size, 8, (pointer,)))
            return [PointerField(PointerKind.INLINE, 0, element, count=count)]
        if _UNNAMED.search(name):
            name = probe.alias_of_member(field.owner, field.name)
        if not name or not layout.holds_addresses(name, vtables=True):
            return ()
        if field.member.extents:
            return self._in_place(name, math.prod(field.member.extents))
        return self._fields_of_class(name, name)

    # A map as single words

    @_cached
    def pointer_words(self, name: str) -> tuple[PointerWord, ...]:
        """Gives every word of a type that holds an address, with those of the objects that it has in place."""
        return tuple(self._words(self.pointer_map_of(name).fields))

    def _words(self, fields: Sequence[PointerField]) -> Iterator[PointerWord]:
        for field in fields:
            label, kind, target = field.label, field.kind, field.target
            if kind in _IN_PLACE:
                yield from self._words_in_place(field)
            elif kind is PointerKind.VTABLES:
                for offset in [0] if self.hidden_class(target) else layout.vtable_pointer_offsets(target):
                    yield PointerWord(field.offset + offset, 0, label, kind, target, target, field.offset)
            else:
                for offset in field.pointer_offsets:
                    points_to = target
                    if kind is PointerKind.DEQUE and offset - field.offset in DEQUE_MAP_WORDS:
                        entry = PointerField(PointerKind.INNER, 0, target)
                        points_to = self._invent(PointerMap(f"an entry of a deque of {target}", 8, 8, (entry,)))
                    yield PointerWord(offset, 0, label, kind, target, points_to)

    def _words_in_place(self, field: PointerField) -> Iterator[PointerWord]:
        size = self.pointer_map_of(field.target).size
        count = field.count if field.kind is PointerKind.INLINE else 1
        is_expanded = count <= _MOST_EXPANDED
        for start in range(field.offset, field.offset + size * (count if is_expanded else 1), size or 1):
            for word in self.pointer_words(field.target):
                yield replace(
                    word,
                    offset=start + word.offset,
                    stride=word.stride if is_expanded else math.gcd(word.stride, size),
                    label=word.label or field.label,
                    holder_offset=start + word.holder_offset,
                    is_always_there=word.is_always_there and field.kind is PointerKind.INLINE,
                )

    # The type graph

    @_cached
    def _targets(self, name: str) -> frozenset[str]:
        return frozenset(word.points_to for word in self.pointer_words(name) if word.kind not in _TO_CODE)

    @_cached
    def _reachable(self, name: str) -> frozenset[str]:
        """Gives the maps that a type's pointers can lead to, in one step or more."""
        return frozenset(graphs.reachable(self._targets(name), self._targets))

    @_cached
    def may_recur(self, name: str) -> bool:
        """Says whether a type leads to a recursive class, such as a linked list's node. Containers do not count."""
        maps = {other: self.pointer_map_of(other) for other in self._reachable(name)}
        classes = (other for other in maps if not maps[other].is_invented or maps[other].source_file)
        return any(other in self._reachable(other) for other in classes)

    @_cached
    def may_lead_to_code(self, name: str) -> bool:
        """Says whether a type has or leads to a vtable pointer, or a pointer to a function or a method."""
        words = (word for other in (name, *self._reachable(name)) for word in self.pointer_words(other))
        return any(word.kind in _TO_CODE for word in words)

    def classes_in(self, name: str) -> set[str]:
        """Gives the types whose layouts must be the same on the device for this type's map to be right there."""
        pointer_map = self.pointer_map_of(name)
        in_place = (field.target for field in pointer_map.fields if field.kind in _IN_PLACE)
        is_unnamed = pointer_map.is_invented or name.startswith(("std::_", "cppyy_cuda_member"))
        own = set() if is_unnamed and not self.hides_a_long_double(name) else {name}
        return own.union(*map(self.classes_in, in_place))


def _pointer_to_code(type_name: str) -> PointerField | None:
    """Gives the field for a type that is spelt with a function's declarator, as `double (*)(int)` is, or else None."""
    declarator = re.search(r"\(([^()]*)\)\s*\(", type_names.without_arguments(type_name))
    if declarator is None:
        return None
    stars = re.sub(r"const|\s", "", declarator[1])
    if stars in ("*", "&"):
        return PointerField(PointerKind.FUNCTION, 0, type_name.replace("(&)", "(*)"))
    return PointerField(PointerKind.METHOD, 0, type_name) if stars.endswith("::*") else PointerField(PointerKind.RAW, 0)


def _is_in_a_union(member: layout.Field, members: Sequence[layout.Field]) -> bool:
    """Says whether another member overlaps this one's first word. Only padding at its end may be reused otherwise."""
    for other in members:
        overlaps = other.offset < member.offset + 8 and member.offset < other.offset + other.member.size
        if overlaps and other is not member and (other.is_number or other.is_address or other.member.size > 1):
            return True
    return False
