"""Generates C++ that compiles on the device only where a class has the layout that Cling gave it.

Objects are copied to the device as bytes, so the two compilers must agree. A class goes in, and constant expressions
about its size, alignment and fields come out. Each is meant as the first argument of an explicit instantiation of
`TEMPLATE`, as C++ checks no access there and private members can be named.
"""

from collections.abc import Iterator

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import layout, probe
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.types import SCALARS, Class

TEMPLATE = 'template <bool same, int> struct cppyy_cuda_Layout { static_assert(same, "layouts differ"); };'


def refuse_long_double(type_name: str, what: str) -> None:
    """Raises `Refusal` if the type is a `long double` or a complex one. `what` is the subject of the message."""
    if type_name in ("long double", "std::complex<long double>"):
        raise Refusal(f"{what} cannot be a long double: the device lays that out as a double")


def conditions(cls: Class, name: str) -> Iterator[str]:
    """Yields the conditions on the size and alignment of `cls`, which the unit spells `name`, and on its fields.

    They cover the offset of each field at any depth, and the type of each that is a number. Raises `Refusal` for a
    field that is a `long double`.
    """
    yield f"sizeof({name}) == {cls.size} && {cls.align} % alignof({name}) == 0"
    yield from _field_conditions(name, cls.name)


def virtual_base_conditions(name: str) -> Iterator[str]:
    """Yields a condition on the offset of each virtual base in the class and in its fields."""
    for derived, base in layout.with_virtual_bases(name):
        whole = f"&cppyy_cuda::Complete<{derived}>::object"
        yield f"__INTADDR__((char*)({base}*){whole} - (char*){whole}) == {probe.virtual_base_offset(derived, base)}"


def _field_conditions(class_name: str, outermost: str) -> Iterator[str]:
    for field in layout.unplaced_fields(class_name):
        refuse_long_double(field.type_name, f"the member {field.name} of {outermost}")
        if field.is_class:
            is_unnamed = "(unnamed" in field.type_name
            inner = probe.alias_of_member(field.owner, field.name) if is_unnamed else field.type_name
            yield from _field_conditions(inner, outermost) if inner else ()
        # Both sides read one libstdc++, and an unnamed class cannot be asked about.
        if field.owner.startswith(("std::", "__gnu", "cppyy_cuda_member")) or "(" in field.owner or not field.name:
            continue
        if field.owner in intrinsics.declared:  # Its placeholder declaration lacks CUDA's members.
            continue
        member = f"{field.owner}::{field.name}"
        if field.is_number and field.type_name in SCALARS:
            yield f"cppyy_cuda::is_same<cppyy_cuda::CoreOf<decltype({member})>, {field.type_name}>"
        if not field.type_name.endswith("&") and field.name not in probe.bit_fields(field.owner):
            yield f"__INTADDR__(&(({field.owner}*)0)->{field.name}) == {field.member.offset}"
