"""Pickles a Python value that has cppyy's objects or Numba's dispatchers in it, without naming any code of ours.

A value comes in, and a payload goes out, with the C++ identifiers that it mentions. A payload is a cloudpickle stream.
Each object that only we can rebuild is stored as a call of a builder with plain arguments, and the stream refers to
that builder by a persistent id, which is its key in `BUILDERS`. So `gbl.ns.f` is stored as `<"entity">("ns::f")`.
Shared and cyclic references keep working, because the objects themselves go through pickle's memo as usual.

The keys of `BUILDERS` and the builders' parameters are part of the stored format.
"""

import functools
import io
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import cppyy

from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.marshal.per_thread import PerThread
from cppyy_cuda.reflect import definitions, entities, proxies
from cppyy_cuda.shipping import instances, pickle_format
from cppyy_cuda.shipping.any_instance import AnyInstanceOf
from cppyy_cuda.shipping.pickle_format import InstanceRecord, PlainData

PACKAGE = "cppyy_cuda"
Reduction = tuple[Callable[..., object], tuple[object, ...]]  # What `__reduce__` returns: a call that rebuilds a value.
Reducer = Callable[[object], Reduction | None]  # It returns None for a value that is not its concern.


def find(name: str, parameters: Sequence[str] | None = None) -> Any:
    """Returns cppyy's object for a qualified C++ name, such as `ns::Grid<ns::Cell>::at`.

    `parameters` are the types of one overload to choose. Raises `AttributeError` if there is no such name.
    """
    *scopes, last = list(filter(None, type_names.split_scopes(name))) or [""]
    return _member(functools.reduce(_member, scopes, cppyy.gbl), last, parameters) if last else cppyy.gbl


def _member(owner: Any, name: str, parameters: Sequence[str] | None = None) -> Any:
    identifier, _, arguments = name.partition("<")
    member = getattr(owner, identifier)
    member = member[arguments.removesuffix(">")] if arguments else member
    return member if parameters is None else member.__overload__(", ".join(parameters))


def method(this: object, name: str, parameters: Sequence[str] | None) -> object:
    """Returns a method that is bound to an instance. `name` may have template arguments, as for `find`."""
    is_call = name.startswith("operator()")
    return _member(this, name.replace("operator()", "__call__") if is_call else name, parameters)


def instance(class_name: str, data: PlainData) -> object:
    """Builds an instance from an `InstanceRecord`. Python owns it."""
    built = cppyy.bind_object(instances.build(pickle_format.decode(InstanceRecord, data)), find(class_name))
    built.__python_owns__ = True
    return built


def enumerator(enum_name: str, value: int) -> object:
    """Returns a value of a C++ enum."""
    return find(enum_name)(value)


def dispatcher(kind: Any, states: Mapping[str, object]) -> object:
    """Rebuilds one of Numba's dispatchers from its class and its state, as Numba's `ReduceMixin` does."""
    return kind._rebuild(**states)


def public(name: str = "") -> object:
    """Returns what the package exports under a name, or with none the package itself."""
    return getattr(sys.modules[PACKAGE], name) if name else sys.modules[PACKAGE]


BUILDERS: Mapping[str, Callable[..., object]] = {
    "entity": find,
    "method": method,
    "instance": instance,
    "enumerator": enumerator,
    "any instance": AnyInstanceOf,
    "dispatcher": dispatcher,
    "public": public,
}
_KEYS = {id(builder): key for key, builder in BUILDERS.items()}


def is_ours(module: str | None) -> bool:
    """Says whether a module of this name is the package, or is inside it."""
    return (module or "").partition(".")[0] == PACKAGE


class _PayloadPickler(cloudpickle.CloudPickler):
    def __init__(self, file: io.BytesIO, instance_reducer: object, more: Reducer | None) -> None:
        super().__init__(file)
        self.instance_reducer, self.more, self.identifiers = instance_reducer, more, set[str]()

    def persistent_id(self, value: object) -> str | None:
        return _KEYS.get(id(value))

    def _mention(self, name: str) -> str:
        """Notes the identifiers of a name, and returns it without our aliases for types, which the receiver lacks."""
        name = definitions.with_names(name)
        self.identifiers |= lexer.identifiers(name)
        return name

    def _reduce_cpp(self, value: Any) -> Reduction | None:
        if isinstance(value, proxies.Instance) and type(value).__reduce__ is self.instance_reducer:
            cls = entities.class_of(type(value))
            record = instances.flatten(cls, proxies.instance_address(value))
            self._mention(" ".join([*instances.class_names(record), cls.spelling]))
            return instance, (self._mention(type(value).__cpp_name__), pickle_format.encode(record))
        if proxies.is_enum(type(value)):
            return enumerator, (self._mention(type(value).__cpp_name__), int(value))
        if isinstance(value, PerThread):
            return public("per_thread"), (value.instance,)  # type: ignore[return-value]
        if value is cppyy.nullptr:
            return getattr, (cppyy, "nullptr")
        if entities.is_cppyys(value) and (entity := entities.entity(value)):
            parameters = entity.parameters if isinstance(entity, entities.Function) else None
            return find, (self._mention(entity.name), parameters)
        return None

    def _reduce_ours(self, value: object) -> Reduction | None:
        """Stores the package and its public names by name, and refuses all else of ours, which is free to move."""
        if isinstance(value, ModuleType):  # cloudpickle adds the submodules whose names a function happens to mention.
            return (public, ()) if is_ours(value.__name__) else None
        named = value if isinstance(value, type | FunctionType) else type(value)
        if not is_ours(named.__module__):
            return None
        if named.__name__ in sys.modules[PACKAGE].__all__:
            return (public, (named.__name__,)) if value is named else None
        raise pickle.PicklingError(f"{value!r} cannot be pickled. Make it in the process that uses it.")

    def reducer_override(self, value: object) -> object:
        reduction = self._reduce_cpp(value) or self.more and self.more(value)
        if reduction and reduction[0] in (find, enumerator, AnyInstanceOf):  # `more` may name C++ too.
            self._mention(str(reduction[1][0]))
        return reduction or self._reduce_ours(value) or super().reducer_override(value)


def dumps(value: object, instance_reducer: object, more: Reducer | None = None) -> tuple[bytes, set[str]]:
    """Returns the payload of a value, and the C++ identifiers that it mentions.

    An instance is flattened if its class's `__reduce__` is `instance_reducer`; otherwise the user has a way of their
    own. `more` takes apart values of other kinds, into calls of this module's builders or of other libraries.
    Raises `pickle.PicklingError` for what cannot travel.
    """
    pickler = _PayloadPickler(file := io.BytesIO(), instance_reducer, more)
    pickler.dump(value)
    return file.getvalue(), pickler.identifiers


class _PayloadUnpickler(pickle.Unpickler):
    def persistent_load(self, key: str) -> object:
        pickle_format.refuse_unknown([key], BUILDERS)
        return BUILDERS[key]


def loads(data: bytes) -> object:
    """Rebuilds the value of a payload. The C++ that it mentions must have been defined."""
    return _PayloadUnpickler(io.BytesIO(data)).load()
