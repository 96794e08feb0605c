"""The pointer fields of libstdc++'s containers and smart pointers.

The members of a `std::vector` are raw pointers, whose type does not say that they own their elements or how many there
are. So each template has a function here, which takes the offsets of members from Cling and gives fields of the right
kinds. The layouts that it assumes beyond that, such as those of nodes, are a part of libstdc++'s ABI.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from cppyy_cuda.cxx import type_names
from cppyy_cuda.marshal.pointer_fields import (
    COUNTER,
    IS_WEAK,
    TO_A_NUMBER,
    PointerField,
    PointerKind,
    PointerMap,
    rounded_up,
)
from cppyy_cuda.reflect import layout

_ADDRESS_AS_KEY = re.compile(r"\*( ?const)?$|^(const )?std::(shared|unique|weak)_ptr<")


def _find_member(class_name: str, member: str) -> int | None:
    """Gives the offset of a member, which may be inside one of the members that libstdc++ wraps its data in."""
    for field in layout.fields(class_name):
        if field.name == member:
            return field.offset
    for field in layout.fields(class_name):
        is_implementation = field.name in ("_M_impl", "_M_refcount", "_M_dataplus") or field.name.startswith("_M_pay")
        if is_implementation and (offset := _find_member(field.type_name, member)) is not None:
            return field.offset + offset
    return None


@dataclass(frozen=True)
class Container:
    """An instantiation of a standard template, with the means to describe its elements and nodes."""

    name: str  # Cling knows the class by this.
    arguments: list[str]
    pointer_map_of: Callable[[str], PointerMap]
    invent: Callable[[PointerMap], str]  # It registers a map that has no C++ name, and gives the name.

    def at(self, member: str) -> int:
        """Gives the offset of a member. Raises `LookupError` if the class has none of that name."""
        offset = _find_member(self.name, member)
        if offset is None:
            raise LookupError(member)
        return offset

    def node(self, value: str, links: list[PointerKind], first: int = 0, size: int = 0, key: str = "") -> str:
        """Names the map of a node, which has its links from the offset `first` on, and then a value."""
        name, held = f"a node of {self.name}", self.pointer_map_of(value)
        if not held.size:
            raise LookupError(value)
        fields = [PointerField(kind, first + 8 * i, name) for i, kind in enumerate(links)]
        offset, align = rounded_up(first + 8 * len(links), held.align), max(held.align, 8)
        fields.append(PointerField(PointerKind.INLINE, offset, value, count=1))
        size = size or rounded_up(offset + held.size, align)
        return self.invent(PointerMap(name, size, align, tuple(fields), key_type=key))

    @property
    def is_keyed_by_address(self) -> bool:
        """Says whether its order depends on addresses, which a copy would change."""
        return bool(_ADDRESS_AS_KEY.search(self.arguments[0]))


def _vector(vector: Container) -> list[PointerField]:
    if vector.arguments[0] == "bool":
        return [PointerField(PointerKind.BITS, vector.at("_M_start"), "unsigned long")]
    return [PointerField(PointerKind.VECTOR, vector.at("_M_start"), vector.arguments[0])]


def _string(text: Container) -> list[PointerField]:
    character = text.arguments[0] if text.arguments else "char"
    return [PointerField(PointerKind.COUNTED, text.at("_M_p"), character, count=1, other=text.at("_M_string_length"))]


def _deque(deque: Container) -> list[PointerField]:
    return [PointerField(PointerKind.DEQUE, deque.at("_M_map"), deque.arguments[0])]


def _list(chain: Container) -> list[PointerField]:
    head, node = chain.at("_M_node"), chain.node(chain.arguments[0], [PointerKind.NEXT, PointerKind.INNER])
    return [
        PointerField(PointerKind.HEAD, head),
        PointerField(PointerKind.NEXT, head, node),
        PointerField(PointerKind.INNER, head + 8, node),
    ]


def _forward_list(chain: Container) -> list[PointerField]:
    return [PointerField(PointerKind.OWNER, chain.at("_M_head"), chain.node(chain.arguments[0], [PointerKind.OWNER]))]


def _tree(tree: Container) -> list[PointerField]:
    """A node has its colour, its parent and two children. The header has the root, and the first and last nodes."""
    links = [PointerKind.INNER, PointerKind.OWNER, PointerKind.OWNER]
    header, node = tree.at("_M_header"), tree.node(tree.arguments[1], links, first=8, key=tree.arguments[0])
    kinds = (
        [PointerKind.KEYED] * 3
        if tree.is_keyed_by_address
        else [PointerKind.OWNER, PointerKind.INNER, PointerKind.INNER]
    )
    return [PointerField(kind, header + 8 + 8 * i, node) for i, kind in enumerate(kinds)]


def _hash_table(table: Container) -> list[PointerField]:
    size = table.pointer_map_of(f"{table.name}::__node_type").size  # A node may end with its hash.
    node = table.node(table.arguments[1], [PointerKind.OWNER], size=size, key=table.arguments[0])
    bucket = table.invent(PointerMap(f"a bucket of {table.name}", 8, 8, (PointerField(PointerKind.INNER, 0, node),)))
    return [
        PointerField(PointerKind.COUNTED, table.at("_M_buckets"), bucket, other=table.at("_M_bucket_count")),
        PointerField(
            PointerKind.KEYED if table.is_keyed_by_address else PointerKind.OWNER, table.at("_M_before_begin"), node
        ),
        PointerField(PointerKind.INNER, table.at("_M_single_bucket"), node),
    ]


def _unique_pointer(pointer: Container) -> list[PointerField]:
    """With a deleter of the user's it may be to an array, or to device memory. It is then a raw pointer."""
    owned, *deleter = pointer.arguments
    if "[" in owned or (deleter and not deleter[0].startswith("std::default_delete<")):
        return []
    return [PointerField(PointerKind.OWNER, 0, owned, count=0 if layout.is_known(owned) else TO_A_NUMBER)]


def _shared_pointer(pointer: Container, flags: int = 0) -> list[PointerField]:
    counter, element = pointer.at("_M_pi"), re.sub(r" ?\[\d*\]$", "", pointer.arguments[0])
    if not layout.is_known(element):
        flags |= TO_A_NUMBER
    shared = PointerField(PointerKind.SHARED, pointer.at("_M_ptr"), element, count=flags, other=counter)
    return [shared, PointerField(PointerKind.COUNTER, counter, COUNTER)]


def _optional(optional: Container) -> list[PointerField]:
    return [PointerField(PointerKind.CHOICE, 0, optional.arguments[0], count=1, other=optional.at("_M_engaged"))]


def _variant(variant: Container) -> list[PointerField]:
    index = variant.at("_M_index")
    if len(variant.arguments) > 255:
        raise LookupError("_M_index")
    return [PointerField(PointerKind.CHOICE, 0, held, count=i, other=index) for i, held in enumerate(variant.arguments)]


_BY_TEMPLATE: dict[str, Callable[[Container], list[PointerField]]] = {
    "std::vector": _vector,
    "std::string": _string,
    "std::basic_string": _string,
    "std::deque": _deque,
    "std::list": _list,
    "std::forward_list": _forward_list,
    "std::_Rb_tree": _tree,
    "std::_Hashtable": _hash_table,
    "std::unique_ptr": _unique_pointer,
    "std::shared_ptr": _shared_pointer,
    "std::weak_ptr": lambda pointer: _shared_pointer(pointer, IS_WEAK),
    "std::optional": _optional,
    "std::variant": _variant,
}


def fields_of(
    name: str, shown_as: str, pointer_map_of: Callable[[str], PointerMap], invent: Callable[[PointerMap], str]
) -> list[PointerField]:
    """Gives the fields of the container that Cling knows as `name`, and prints as `shown_as`.

    Gives none for any other class, or for a container with other members than we know. The caller then takes its
    pointers for raw ones. `pointer_map_of` and `invent` are as in `Container`.
    """
    template, arguments = type_names.template_of(shown_as.replace("__cxx11::", ""))
    if template not in _BY_TEMPLATE:
        return []
    try:
        # Whether a type is const makes no difference to copying it.
        arguments = [re.sub(r"^const (?=.*[^*]$)", "", argument) for argument in arguments]
        return _BY_TEMPLATE[template](Container(name, arguments, pointer_map_of, invent))
    except LookupError:
        return []
