"""The names by which pointer maps are known.

A map's name is a spelling of its type that Cling accepts, wherever there is one. This module makes such names from
Cling's types and from run-time type information. A type that Cling cannot name has its layout for a name.
"""

import re
from collections.abc import Sequence

from cppyy_cuda.marshal.pointer_fields import ANY_FUNCTION, PointerField, PointerKind, PointerMap
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import linker_symbols
from cppyy_cuda.reflect.types import Array, Class, Pointer, Type

ANONYMOUS = "(anonymous namespace)::"  # This stays in the name of a library's class, which Cling cannot have.
_OPAQUE = re.compile(r"(\d+) bytes with pointers at \[(.*)\], to functions at \[(.*)\]")


def name_of(ctype: Type) -> str:
    """Gives the name of a type's map. An alias template keeps nested declarators apart, as in `Type<int[2]>*`."""
    if isinstance(ctype, Array):
        return f"cppyy_cuda::Type<{name_of(ctype.element)}>[{ctype.count}]"
    if isinstance(ctype, Pointer):
        return f"cppyy_cuda::Type<{name_of(ctype.to)}>*"
    return without_anonymous(ctype.name)


def of_class(cls: Class) -> str:
    """Gives the name of an instance's map. A class that is only declared goes by its own, which a source may define."""
    return cls.spelling if cls.size else without_anonymous(cls.name)


def without_anonymous(name: str) -> str:
    """Removes the anonymous namespaces that Cling prints in a name, and does not accept in one."""
    return name.replace(ANONYMOUS, "").replace("(anonymous)::", "")


def from_type_info(mangled: str, *, is_in_a_library: bool) -> str:
    """Gives the name of a class's map from the name in its `std::type_info`."""
    name = linker_symbols.demangle(f"_ZTS{mangled.lstrip('*')}").removeprefix("typeinfo name for ")
    parts = name.split(ANONYMOUS) if is_in_a_library else [name]
    return ANONYMOUS.join(map(symbols.plain, parts))


def opaque(size: int, pointer_offsets: Sequence[int], function_offsets: Sequence[int] = ()) -> str:
    """Names the map of a type that Cling does not know. The name has the whole layout, so any process can use it."""
    return f"{size} bytes with pointers at {list(pointer_offsets)}, to functions at {list(function_offsets)}"


def opaque_map(name: str) -> PointerMap | None:
    """Gives the map that a name from `opaque` stands for, and None for any other name."""
    if not (match := _OPAQUE.fullmatch(name)):
        return None
    pointers, to_functions = ([*map(int, re.findall(r"\d+", offsets))] for offsets in match.groups()[1:])
    fields = [PointerField(PointerKind.FUNCTION, offset, ANY_FUNCTION) for offset in to_functions]
    fields += [PointerField(PointerKind.RAW, offset) for offset in sorted(set(pointers) - set(to_functions))]
    return PointerMap(name, int(match[1]), 8, tuple(fields), is_invented=True)
