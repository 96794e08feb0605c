"""Cling's reflection of classes and functions: data members, bases, sizes and the parameters of overloads.

A class goes in by its name, and plain records come out. This is the only module that uses the interpreter's `ClassInfo`
and `MethodInfo` interfaces, apart from what differs between hosts. `layout.py` builds on it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cppyy

from cppyy_cuda.reflect import capture, cling
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.hosts.base import interpreter
from cppyy_cuda.reflect.session import session

# Bits of ROOT's EProperty and EClassProperty.
_PUBLIC, _STATIC, _VIRTUAL_BASE, _ENUM = 0x200, 0x4000, 0x200000, 0x8
_HAS_VIRTUAL = 0x1000
_serial = itertools.count()


@dataclass(frozen=True)
class Member:
    """A non-static data member."""

    name: str
    type_name: str  # With typedefs resolved, and without array extents.
    offset: int  # From the start of the class that declares it.
    size: int
    extents: tuple[int, ...]
    public: bool
    enum: bool


@dataclass(frozen=True)
class ReflectedBase:
    """A direct base of a class."""

    name: str
    offset: int | None  # None for a virtual base, whose offset depends on the complete object.


class Definition(NamedTuple):
    """Where a class is defined."""

    full_name: str
    file: str  # This is relative to a folder of the include path.


@dataclass(frozen=True)
class Parameter:
    """A parameter of a function."""

    name: str
    type_name: str
    default: str  # The text of its default argument, or "".


def _defined_class(class_name: str) -> object | None:
    """Gives Cling's handle for a class, or None if it has no definition."""
    info = interpreter.ClassInfo_Factory(class_name)
    return info if interpreter.ClassInfo_IsValid(info) and interpreter.ClassInfo_IsLoaded(info) else None


def members(class_name: str) -> tuple[list[Member], list[ReflectedBase]] | None:
    """Gives the non-static data members and the direct bases of a class, or None if Cling has no definition of it."""
    with capture.diagnostics():
        if (info := _defined_class(class_name)) is None:
            return None
        return list(_data_members(info)), list(_bases(info))


def definition_of(class_name: str) -> Definition | None:
    """Gives the full name and the file of a class, or None if Cling has no definition of it."""
    with capture.diagnostics():
        if (info := _defined_class(class_name)) is None:
            return None
        return Definition(str(interpreter.ClassInfo_FullName(info)), str(interpreter.ClassInfo_FileName(info)))


def size_of(class_name: str) -> int:
    """Gives the size of a defined class, without running any code."""
    with session.lock:
        info = interpreter.ClassInfo_Factory(class_name)
        size = int(interpreter.ClassInfo_Size(info))
        interpreter.ClassInfo_Delete(info)
    return size


def is_polymorphic(class_name: str) -> bool:
    """Says whether a class has virtual functions."""
    return bool(interpreter.ClassInfo_ClassProperty(interpreter.ClassInfo_Factory(class_name)) & _HAS_VIRTUAL)


def _data_members(info: object) -> Iterator[Member]:
    member = host.data_members(info)
    while interpreter.DataMemberInfo_Next(member):
        flags = interpreter.DataMemberInfo_Property(member)
        if not flags & _STATIC:
            axes = range(interpreter.DataMemberInfo_ArrayDim(member))
            yield Member(
                str(interpreter.DataMemberInfo_Name(member)),
                str(interpreter.DataMemberInfo_TypeTrueName(member)),
                interpreter.DataMemberInfo_Offset(member),
                interpreter.DataMemberInfo_TypeSize(member),
                tuple(interpreter.DataMemberInfo_MaxIndex(member, axis) for axis in axes),
                bool(flags & _PUBLIC),
                bool(flags & _ENUM),
            )
    interpreter.DataMemberInfo_Delete(member)


def _bases(info: object) -> Iterator[ReflectedBase]:
    base = interpreter.BaseClassInfo_Factory(info)
    while interpreter.BaseClassInfo_Next(base, 1):
        is_virtual = interpreter.BaseClassInfo_Property(base) & _VIRTUAL_BASE
        offset = None if is_virtual else interpreter.BaseClassInfo_Offset(base)
        yield ReflectedBase(str(interpreter.BaseClassInfo_FullName(base)), offset)
    interpreter.BaseClassInfo_Delete(base)


def _overloads(scope: str, name: str) -> tuple[object, list[object]]:
    """Gives the handles of a scope and of its functions of that name."""
    if not scope:  # Cling lists no overloads of the global namespace, but does those that another one uses.
        scope = f"cppyy_cuda_overloads_{next(_serial)}"
        if not cling.declare(f"namespace {scope} {{ using ::{name}; }}").accepted:
            return cppyy.nullptr, []
        return cppyy.nullptr, host.overloads_by_search(interpreter.ClassInfo_Factory(scope), name)
    info = interpreter.ClassInfo_Factory(scope)
    return info, host.overloads(info, name)


def overloads(scope: str, name: str, template_arguments: str, argument_types: str) -> list[list[Parameter]]:
    """Gives the parameters of each overload of `name` in a class or a namespace; "" is the global one.

    A template's are as deduced from its `template_arguments`, with their brackets, and the list of `argument_types`.
    """
    with capture.diagnostics():
        info, functions = _overloads(scope, name)
        functions.append(interpreter.GetFunctionWithPrototype(info, name + template_arguments, argument_types))
        lists = [list(_parameters(function)) for function in functions if function is not cppyy.nullptr and function]
    return [parameters for i, parameters in enumerate(lists) if parameters not in lists[:i]]


def _parameters(function: object) -> Iterator[Parameter]:
    argument = interpreter.MethodArgInfo_Factory(interpreter.MethodInfo_Factory(function))
    while interpreter.MethodArgInfo_Next(argument):
        yield Parameter(
            str(interpreter.MethodArgInfo_Name(argument)),
            str(interpreter.MethodArgInfo_TypeNormalizedName(argument)),
            str(interpreter.MethodArgInfo_DefaultValue(argument) or ""),
        )
