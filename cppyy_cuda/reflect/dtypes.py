"""NumPy dtypes for C++ classes, so that an array can hold their objects.

A class goes in, and a structured dtype with its layout comes out. The title of the first field is "C++ " and the
class's name. That survives into Numba's record type and into pickles, so compiled code can find the class again.
"""

import contextlib
import math

import cppyy
import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import layout, probe, proxies
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Class, Enum

# The class of each dtype that has been made, by its title. This is no cache: an array may live as long as the process.
_classes: dict[str, Class] = {}


def class_titled(title: object) -> Class | None:
    """Gives the class that the title of a dtype's first field names, or None if it names none that is known here."""
    if not isinstance(title, str) or not title.startswith("C++ "):
        return None
    if title not in _classes:  # The array comes from another process.
        name = title.removeprefix("C++ ")
        is_the_hosts = proxies.look_up(cppyy.gbl, name) is not None
        if is_the_hosts or session.cuda_chunks:
            edition = 0 if is_the_hosts else session.cuda_edition
            with contextlib.suppress(Refusal):
                if isinstance(ctype := probe.type_named(name, edition), Class):
                    _classes[title] = ctype
    return _classes.get(title)


def class_names() -> list[str]:
    """Gives the names of the classes whose dtypes have been used in this process."""
    return [cls.name for cls in _classes.values()]


def _reason_against(cls: Class) -> str:
    """Gives the reason why a class cannot be an array's element, or ""."""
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


def _format(field: layout.Field) -> np.dtype[np.generic]:
    element: np.dtype[np.generic]
    if field.type_name in SCALARS:
        element = np.dtype(SCALARS[field.type_name].code.replace("h", "f").replace("H", "u"))
    elif field.is_address:
        element = np.dtype(np.uintp)
    elif "(" in field.type_name or "__int128" in field.type_name:  # It has no name to ask about.
        return np.dtype(("u1", field.member.size))
    elif isinstance(inner := probe.any_type_named(field.type_name), Enum):
        element = np.dtype(inner.underlying.code)
    else:
        assert isinstance(inner, Class)
        element = _dtype(field.type_name, inner)
    return np.dtype((element, field.member.extents)) if field.member.extents else element


def _dtype(name: str, cls: Class) -> np.dtype[np.void]:
    """Gives the dtype of a class that Cling knows as `name`.

    NumPy copies fields and skips what is between them, so every byte that holds data must be in some field. Those of
    bit-fields and of a union's other members go into fields called `_bytes_` and their offset.
    """
    by_name: dict[str, tuple[np.dtype[np.generic], int]] = {}
    end = 0
    for field in sorted(layout.fields(name), key=lambda field: field.offset):
        is_bits = "(" not in field.owner and field.name in probe.bit_fields(field.owner)
        size = (
            field.member.size
            if field.type_name not in SCALARS
            else SCALARS[field.type_name].size * math.prod(field.member.extents)
        )
        if not is_bits and field.offset >= end and field.name and field.name not in by_name:
            by_name[field.name] = _format(field), field.offset
            end = field.offset + by_name[field.name][0].itemsize
        elif (reach := min(field.offset + size, cls.size)) > (start := max(end, field.offset)):
            # The rest of a union, or bit-fields, which stop where the next field starts.
            following = [f.offset for f in layout.fields(name) if is_bits and f.offset > field.offset]
            end = min([reach, *following])
            if end > start:
                by_name[f"_bytes_{start}"] = np.dtype(("u1", end - start)), start
    unit = min(cls.align, 8)  # This is for a class that is empty, or whose fields only NVRTC knows.
    by_name = by_name or {"_bytes_0": (np.dtype((f"u{unit}", (cls.size // unit,))), 0)}
    title = f"C++ {cls.name}"
    formats, offsets = zip(*by_name.values(), strict=True)
    titles = [title, *[None] * (len(by_name) - 1)]
    description = {
        "names": list(by_name),
        "formats": formats,
        "offsets": offsets,
        "titles": titles,
        "itemsize": cls.size,
    }
    aligned = all(at % kind.alignment == 0 == cls.size % kind.alignment for kind, at in by_name.values())
    return np.dtype(description, align=aligned)  # type: ignore[call-overload]


def of_class(cls: Class) -> np.dtype[np.void]:
    """Gives the dtype of a class. Raises `TypeError` with the reason if it cannot be an array's element."""
    if reason := _reason_against(cls):
        raise TypeError(f"{cls.name} cannot be an array's element: {reason}")
    _classes[f"C++ {cls.name}"] = cls
    return _dtype(cls.spelling, cls)
