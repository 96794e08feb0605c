"""How cppyy's objects are pickled: by their C++ names, behind the C++ that those need."""

import copyreg
import ctypes
import inspect
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import cloudpickle
import cppyy

from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import Refusal
from cppyy_cuda.libraries import sources
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.reflect import cling, definitions, entities, probe
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import Array, Class, Void

if TYPE_CHECKING:  # otherwise imported at the first pickling, so that importing us stays quick
    from cppyy_cuda.shipping import bundle, instances

_SOURCES_IN_VERSION_1 = "cppyy_cuda.device.sources"  # where pickles of that format look for `Source`
Reducer = Callable[[Any], tuple[Any, ...] | None]


def _process() -> tuple[str, int]:
    return session.id, os.getpid()


def find(name: str) -> Any:
    """The Python object for a C++ name."""
    found, start, depth = cppyy.gbl, 0, 0
    for at, character in enumerate(f"{name}::"):
        depth += (character == "<") - (character == ">")
        if not depth and f"{name}::".startswith("::", at) and at > start:
            part, _, arguments = name[start:at].partition("<")
            found, start = getattr(found, part), at + 2
            found = found[arguments.removesuffix(">")] if arguments else found
    return found


def _instance(name: str, flat: "instances.Flat") -> Any:
    instance = cppyy.bind_object(flat.build(), find(name))
    instance.__python_owns__ = True
    return instance


def _enumerator(name: str, value: int) -> Any:
    return find(name)(value)


def _value_of(name: str) -> Any:
    """A global's bytes, or the global itself if it owns memory. None where it has pointers, which cannot travel."""
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not address:
        return None
    if not pointer_maps.has_pointers(pointer_maps.name_of(ctype)):
        return ctypes.string_at(address, ctype.size)
    from cppyy_cuda.shipping import instances

    found = instances.image_for_pickling(Root(pointer_maps.name_of(ctype), address, ctype.size, name)).findings
    if (
        found.unfollowed
        or found.callees
        or not isinstance(ctype.innermost if isinstance(ctype, Array) else ctype, Class)
    ):
        return None
    if not isinstance(ctype, Class):
        raise pickle.PicklingError(f"the global {name} is an array of objects that own memory, which cannot travel")
    return cppyy.bind_object(address, find(ctype.name))


class _Pickler(cloudpickle.CloudPickler):
    def __init__(self, file: io.BytesIO, more: Reducer) -> None:
        super().__init__(file)
        self.more, self.identifiers = more, set[str]()

    def _named(self, name: str) -> str:
        name = definitions.with_names(name)
        self.identifiers |= lexer.identifiers(name)
        return name

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, cling.Instance) and type(value).__reduce__ is reduce:
            from cppyy_cuda.shipping import instances

            cls = entities.class_of(type(value))
            root = Root(cls.spelling, cling.instance_address(value), cls.size, cls.name)
            flat = instances.flatten(root)
            self._named(" ".join([*flat.class_names, cls.spelling]))
            return _instance, (self._named(type(value).__cpp_name__), flat)
        if cling.is_enum(type(value)):
            return _enumerator, (self._named(type(value).__cpp_name__), int(value))
        if value is cppyy.nullptr:
            return getattr, (cppyy, "nullptr")
        if entities.is_cppyys(value) and (entity := entities.entity(value)):
            return find, (self._named(entity.name),)
        return self.more(value) or super().reducer_override(value)


def pack(value: Any, identifiers: Iterable[str] = (), more: Reducer = lambda _: None) -> tuple[Any, ...]:
    """What `__reduce__` gives for something that has cppyy's objects in it."""
    from cppyy_cuda.shipping import bundle

    pickler = _Pickler(payload := io.BytesIO(), more)
    pickler.dump(value)
    needed = bundle.for_names(frozenset(pickler.identifiers.union(identifiers)))
    values = {name: found for name in needed.variables if (found := _value_of(name)) is not None}
    globals_pickler = _Pickler(pickled_globals := io.BytesIO(), more)
    globals_pickler.dump(values)
    if globals_pickler.identifiers:  # the classes that its pointers lead to
        needed = bundle.for_names(frozenset(pickler.identifiers.union(identifiers, globals_pickler.identifiers)))
    return _unpack, (needed, _process(), pickled_globals.getvalue(), payload.getvalue())


def _unpack(needed: "bundle.Bundle", sender: tuple[str, int], values: bytes, payload: bytes) -> Any:
    needed.define()
    with session.lock:
        if sender != _process():
            for name, value in pickle.loads(values).items():
                if isinstance(value, bytes):
                    ctypes.memmove(probe.variable(name)[0], value, len(value))
                else:
                    address = probe.variable(name)[0]
                    cppyy.bind_object(address, type(value)).__assign__(cppyy.gbl.std.move(value))
    return pickle.loads(payload)


def reduce(value: Any) -> tuple[Any, ...]:
    return pack(value)


def _let_instances_travel(cls: Any, name: str) -> None:
    if not inspect.isfunction(cls.__reduce__):  # a pythonization of the user's own stands, also for a subclass
        cls.__reduce__ = reduce


def register() -> None:
    sys.modules[_SOURCES_IN_VERSION_1] = sources
    for kind in (cling.Overload, cling.FunctionTemplate):
        copyreg.pickle(kind, reduce)
    entities.Proxy.__reduce__ = reduce  # type: ignore[assignment]
    cppyy.py.add_pythonization(_let_instances_travel)
