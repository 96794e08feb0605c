"""cppyy's Python objects for C++ scopes, functions and instances: their types, and what can be read off them.

Most of this uses private names of cppyy, or what it tells only the garbage collector. tests/test_assumptions.py states
what is assumed. `entities.py` turns these objects into values that can be spelled in C++.
"""

import gc
from collections.abc import Callable
from typing import Any, cast

import cppyy
import cppyy.types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import capture, cling
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.session import session

# The types of cppyy's objects, for `isinstance`.
Scope = cppyy.types.Scope  # A namespace or a class.
Instance: Any = cppyy.types.Instance
Overload = cppyy.types.Function
FunctionTemplate = cppyy._backend.TemplateProxy
ClassTemplate = cppyy._backend.Template
DataMember = cppyy.types.DataMember
Null = cppyy.nullptr.__class__
# cppyy has Python objects of its own for `std::make_shared` and `make_unique`, for these with `[T]`, and for `move`.
Maker = cppyy.gbl.std.make_shared.__class__
ClassMaker = cppyy.py_make_smartptr
move = cppyy.gbl.std.move


def cpp_name(scope: Any) -> str:
    """Gives the qualified C++ name of a namespace, a class, a class template or an enum."""
    return str(scope.__cpp_name__)


def instance_address(instance: object) -> int:
    """Gives the address of the C++ object. Raises `Refusal` for a null pointer."""
    if not (address := int(cppyy.addressof(instance))):
        raise Refusal(f"this {cpp_name(type(instance))} is a null pointer")
    return address


def is_owned_by_python(instance: Any) -> bool:
    """Says whether Python will delete the object. Such a one is an allocation of its own, and no part of another."""
    return bool(instance.__python_owns__)


def look_up(scope: Any, name: str) -> Any:
    """Gives cppyy's own attribute of a scope, or None. `cudadef`'s names are not consulted.

    The errors that Cling prints as cppyy tries templates out are suppressed.
    """
    with capture.diagnostics():
        try:
            return cast(Any, type(scope)).__getattribute__(scope, name)
        except (AttributeError, TypeError):
            return None


def fall_back(namespace: Any, find: Callable[[object, str], object]) -> None:
    """Has `find(namespace, name)` supply the attributes that cppyy lacks. Each namespace has a metaclass of its own."""
    type(namespace).__getattr__ = find


def guard_assignments(namespace: Any, check: Callable[[object, str], None]) -> None:
    """Lets `check(namespace, name)` raise before an attribute is set.

    cppyy would take a name that it lacks for a new Python attribute, and the assignment would silently do nothing.
    """

    def assign(scope: object, name: str, value: object) -> None:
        check(scope, name)
        Scope.__setattr__(scope, name, value)

    cast(Any, type(namespace)).__setattr__ = assign


def object_of(method: Any) -> Any:
    """Gives the instance that a method or a method template is bound to, or None for any other value."""
    if isinstance(method, FunctionTemplate):
        return next((part for part in gc.get_referents(method) if isinstance(part, Instance)), None)
    return method.im_self if isinstance(method, Overload) else None


def is_namespace(value: object) -> bool:
    """Says whether a value is a C++ namespace. Only its `repr` tells it from a class."""
    return isinstance(value, Scope) and repr(value).startswith("<namespace")


def written_arguments(template: object) -> str:
    """Gives what was put in brackets after a function template, as in `<int>` for `f["int"]`, or ""."""
    return next((part for part in gc.get_referents(template) if isinstance(part, str)), "")


def template_arguments(template: object) -> str:
    """Gives the `written_arguments` with their macros expanded."""
    return (text := written_arguments(template)) and cling.expanded(text)


def is_smart_pointer(cls: object) -> bool:
    """Says whether cppyy shows an instance of the class as the object that it points to."""
    with session.lock:
        return host.is_smart_pointer(cpp_name(cls))


def is_enum(value: object) -> bool:
    """Says whether a value is cppyy's type for a C++ enum."""
    return isinstance(value, type) and issubclass(value, int) and "__underlying" in vars(value)


def enumerator_value(value: Any) -> int | None:
    """Gives an enumerator's number, or None for any other value. One of a character type is a string in cppyy."""
    if not isinstance(value, int | str) or "__underlying" not in vars(type(value)):
        return None
    return ord(value) if isinstance(value, str) else int(value)


def is_python_subclass(cls: object) -> bool:
    """Says whether one of cppyy's classes was written in Python, with a C++ base."""
    return cpp_name(cls).startswith("__cppyy_internal::")
