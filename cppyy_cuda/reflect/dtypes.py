"""NumPy dtypes of C++ classes. The first field's title names the class, and survives into Numba's record type."""

import contextlib
import ctypes
import math
from typing import Any

import cppyy
import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import cling, entities, layout, probe
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Class, Enum

_classes: dict[str, Class] = {}


def class_titled(title: object) -> Class | None:
    if not isinstance(title, str) or not title.startswith("C++ "):
        return None
    if title not in _classes:  # the array comes from another process
        name = title.removeprefix("C++ ")
        is_the_hosts = cling.look_up(cppyy.gbl, name) is not None
        if is_the_hosts or session.cuda_chunks:
            edition = 0 if is_the_hosts else session.cuda_edition
            with contextlib.suppress(Refusal):
                if isinstance(found := probe.type_named(name, edition), Class):
                    _classes[title] = found
    return _classes.get(title)


def class_names() -> list[str]:
    return [cls.name for cls in _classes.values()]


def _objection(cls: Class) -> str:
    fields = list(layout.fields(cls.spelling))
    if not cls.size:
        return "it is only declared"
    if cls.polymorphic or layout.virtual_bases(cls.spelling):
        return "it has virtual functions or bases, so each object holds a vtable pointer that only one side can use"
    if not cls.trivially_destructible:
        return "it has a destructor, or owns memory, and NumPy would never destroy the elements"
    if layout.may_point(cls) and not cls.trivially_copyable:
        return "it holds pointers and is not trivially copyable, while NumPy copies bytes"
    for field in fields:
        if field.type_name.endswith("&"):
            return f"its member {field.name} is a reference"
        if "long double" in field.type_name:
            return f"its member {field.name} is a long double, which the device lays out as a double"
    return ""


def _format(field: layout.Field) -> np.dtype[Any]:
    element: np.dtype[Any]
    if field.type_name in SCALARS:
        element = np.dtype(SCALARS[field.type_name].code.replace("h", "f").replace("H", "u"))
    elif field.is_address:
        element = np.dtype(np.uintp)
    elif "(" in field.type_name or "__int128" in field.type_name:  # unnamed
        return np.dtype(("u1", field.member.size))
    elif isinstance(inner := probe.any_type_named(field.type_name), Enum):
        element = np.dtype(inner.underlying.code)
    else:
        assert isinstance(inner, Class)
        element = _dtype(field.type_name, inner)
    return np.dtype((element, field.member.extents)) if field.member.extents else element


def _dtype(name: str, cls: Class) -> np.dtype[Any]:
    """Every byte that holds data is in some field, as NumPy copies fields and skips what is between them."""
    found: dict[str, tuple[np.dtype[Any], int]] = {}
    end = 0
    for field in sorted(layout.fields(name), key=lambda field: field.offset):
        is_bits = "(" not in field.owner and field.name in probe.bit_fields(field.owner)
        size = (
            field.member.size
            if field.type_name not in SCALARS
            else SCALARS[field.type_name].size * math.prod(field.member.extents)
        )
        if not is_bits and field.offset >= end and field.name and field.name not in found:
            found[field.name] = _format(field), field.offset
            end = field.offset + found[field.name][0].itemsize
        elif (reach := min(field.offset + size, cls.size)) > (start := max(end, field.offset)):
            # The rest of a union, or bit-fields, which stop where the next field starts.
            following = [f.offset for f in layout.fields(name) if is_bits and f.offset > field.offset]
            end = min([reach, *following])
            if end > start:
                found[f"_bytes_{start}"] = np.dtype(("u1", end - start)), start
    unit = min(cls.align, 8)  # of a class that is empty, or whose fields only NVRTC knows
    found = found or {"_bytes_0": (np.dtype((f"u{unit}", (cls.size // unit,))), 0)}
    title = f"C++ {cls.name}"
    formats, offsets = zip(*found.values(), strict=True)
    titles = [title, *[None] * (len(found) - 1)]
    description = {"names": list(found), "formats": formats, "offsets": offsets, "titles": titles, "itemsize": cls.size}
    aligned = all(at % kind.alignment == 0 == cls.size % kind.alignment for kind, at in found.values())
    return np.dtype(description, align=aligned)  # type: ignore[call-overload]


def of_class(cls: Class) -> np.dtype[Any]:
    if objection := _objection(cls):
        raise TypeError(f"{cls.name} cannot be an array's element: {objection}")
    _classes[f"C++ {cls.name}"] = cls
    return _dtype(cls.spelling, cls)


def dtype(cls: Any) -> np.dtype[Any]:
    """The NumPy dtype of a C++ class. In compiled code, the elements of such an array are objects of that class."""
    return of_class(entities.class_of(cls))


def record(instance: Any) -> np.void:
    """A copy of a C++ object as an element for an array of its `dtype`, as in `array[i] = record(instance)`."""
    if not isinstance(type(instance), cling.Scope):
        raise TypeError(f"record takes an instance of a C++ class, and this is a {type(instance).__name__}")
    element = dtype(type(instance))
    address = cppyy.addressof(instance)
    if not address:
        raise ValueError(f"this {type(instance).__cpp_name__} is a null pointer")
    return np.frombuffer(bytearray(ctypes.string_at(address, element.itemsize)), element)[0]
