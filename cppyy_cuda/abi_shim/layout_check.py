"""C++ that compiles only where a class has the layout that Cling gave it."""

from collections.abc import Iterator

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import layout, probe
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.types import SCALARS, Class

TEMPLATE = 'template <bool same, int> struct cppyy_cuda_Layout { static_assert(same, "layouts differ"); };'


def refuse_long_double(type_name: str, what: str) -> None:
    if type_name in ("long double", "std::complex<long double>"):
        raise Refusal(f"{what} cannot be a long double: the device lays that out as a double")


def conditions(cls: Class, name: str) -> Iterator[str]:
    """For an explicit instantiation of `cppyy_cuda_Layout`, where private members may be named."""
    yield f"sizeof({name}) == {cls.size} && {cls.align} % alignof({name}) == 0"
    yield from _field_conditions(name, cls.name)


def virtual_base_conditions(name: str) -> Iterator[str]:
    for derived, base in layout.with_virtual_bases(name):
        whole = f"&cppyy_cuda::Complete<{derived}>::object"
        yield f"__INTADDR__((char*)({base}*){whole} - (char*){whole}) == {probe.virtual_base_offset(derived, base)}"


def _field_conditions(class_name: str, outermost: str) -> Iterator[str]:
    bases = layout.virtual_bases(class_name)
    for field in [*layout.fields(class_name), *(field for base in bases for field in layout.fields(base))]:
        refuse_long_double(field.type_name, f"the member {field.name} of {outermost}")
        if not field.is_number and not field.is_address:
            yield from _field_conditions(field.type_name, outermost)
        # Both sides read one libstdc++, and an unnamed class cannot be asked about.
        if field.owner.startswith(("std::", "__gnu")) or "(" in field.owner or not field.name:
            continue
        if field.owner in intrinsics.declared:  # a stand-in, whose members are not CUDA's
            continue
        member = f"{field.owner}::{field.name}"
        if field.is_number and field.type_name in SCALARS:
            yield f"cppyy_cuda::is_same<cppyy_cuda::CoreOf<decltype({member})>, {field.type_name}>"
        if not field.type_name.endswith("&") and field.name not in probe.bit_fields(field.owner):
            yield f"__INTADDR__(&(({field.owner}*)0)->{field.name}) == {field.member.offset}"
