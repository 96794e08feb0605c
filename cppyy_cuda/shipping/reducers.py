"""Migrates pickles of format version 1, which release 0.1.0 and its forerunners wrote. Nothing else imports this.

Such a pickle is the call `cppyy_cuda.shipping.reducers._unpack(bundle, sender, variables, value)`, so this module must
keep its name. The pickle also names the classes of that release by their modules, most of which have moved. None of
today's classes takes part in reading it: each old one is read as an `_OldObject`, which only holds the old fields, and
those are translated here into a record of version 2.

- `bundle` is read by the user's own unpickler, which we cannot steer. But it imports this module before it looks up any
  other name of ours, and the import puts `_OldObject` under each of `OLD_CLASSES`. No module may use those names again.
- `variables` and `value` are pickles inside the pickle, and `_OldUnpickler` reads them.
"""

import importlib
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from cppyy_cuda.shipping import payload, pickles
from cppyy_cuda.shipping.any_instance import AnyInstanceOf
from cppyy_cuda.shipping.payload import find
from cppyy_cuda.shipping.pickle_format import ChunkRecord, CppRecord, PickleRecord, SourceRecord

OLD_CLASSES = (
    ("cppyy_cuda.shipping.bundle", "Bundle"),
    ("cppyy_cuda.reflect.journal", "Chunk"),
    ("cppyy_cuda.device.sources", "Source"),
    ("cppyy_cuda.rewrite.sources", "Source"),
    ("cppyy_cuda.settings", "Settings"),
)
_OLD_PUBLIC = frozenset(
    "CompileError add_sources compile configure cudadef dtype export kernel load_sources pointer record to_device "
    "ufunc".split()
)
_OLD_DEFAULTS = {"on_throw": "trap", "host_code": "refuse"}  # Version 1 stored these whether or not the user said so.
_SOURCE_FIELDS = ("path", "text", "defines", "include_dirs", "forced_includes", "language", "options")


class _OldObject(SimpleNamespace):
    """An object of an old class, with the fields that it had. One that was a tuple is read with no fields."""

    def __new__(cls, *items: object) -> "_OldObject":
        return super().__new__(cls)

    def __init__(self, *items: object) -> None:
        """Enums are rebuilt by a call with their value."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def _provide_old_classes() -> None:
    for module_name, name in OLD_CLASSES:
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError:
            module = sys.modules[module_name] = ModuleType(module_name)
        assert not hasattr(module, name), f"{module_name}.{name} is reserved for pickles of version 1"
        setattr(module, name, _OldObject)


def _chunk(old: _OldObject) -> ChunkRecord:
    return ChunkRecord(old.source, old.shown_as, old.directory, old.kind == "cudadef", tuple(old.headers))


def _cpp(bundle: _OldObject) -> CppRecord:
    """The earliest pickles lack some fields of sources and of settings, which then get their defaults."""
    sources = ({name: value for name, value in vars(old).items() if name in _SOURCE_FIELDS} for old in bundle.sources)
    return CppRecord(
        chunks=tuple(map(_chunk, (*bundle.chunks, *bundle.cuda_chunks))),
        sources=tuple(SourceRecord(**fields) for fields in sources),
        files=bundle.files | {path: text for old in bundle.chunks for path, text in old.headers.items()},
        include_dirs=bundle.include_dirs,
        libraries=bundle.libraries,
        settings={name: value for name, value in vars(bundle.settings).items() if value != _OLD_DEFAULTS.get(name)},
        renamed=bundle.renamed,
    )


def _entity_name(entity: _OldObject) -> str:
    if hasattr(entity, "unqualified"):
        return f"{_entity_name(entity.scope)}::{entity.unqualified}".removeprefix("::") + str(entity.template_arguments)
    return str(getattr(entity, "type", entity).name)


def _instance(class_name: str, flat: _OldObject) -> object:
    fields = ("blocks", "pointers", "strings", "shared", "vtables")
    return payload.instance(class_name, {name: getattr(flat, name) for name in fields})


def _has_old_type(ty: object) -> bool:
    """Looks into Numba's tuples and optionals too."""
    inner = (*getattr(ty, "types", ()), *filter(None, [getattr(ty, "type", None)]))
    return isinstance(ty, _OldObject) or any(map(_has_old_type, inner))


def _dispatcher(kind: type, states: Mapping[str, Any]) -> object:
    """A result of one of our old types is left out of a declared signature, so Numba infers it again."""
    if "sigs" in states:
        signatures = [sig.args if _has_old_type(sig.return_type) else sig for sig in states["sigs"]]
        states = {**states, "sigs": signatures}
    return payload.dispatcher(kind, states)


def _module(name: str) -> object:
    return payload.public() if payload.is_ours(name) else cloudpickle.cloudpickle.subimport(name)


def _unpack(bundle: _OldObject, sender: tuple[str, int], variables: bytes, value: bytes) -> object:
    record = PickleRecord(_cpp(bundle), sender, variables, value)
    return pickles.unpack(record, lambda data: _OldUnpickler(io.BytesIO(data)).load())


_OLD_FUNCTIONS: Mapping[str, Callable[..., object]] = {
    "_unpack": _unpack,
    "find": find,
    "_instance": _instance,
    "_enumerator": payload.enumerator,
    "_rebuild": _dispatcher,
}


class _OldUnpickler(pickle.Unpickler):
    """Reads a payload of version 1, and never imports a module of ours that it names."""

    def find_class(self, module: str, name: str) -> object:
        if (module, name) == ("cloudpickle.cloudpickle", "subimport"):
            return _module
        if (module, name) == ("numba.core.types.abstract", "_type_reconstructor"):
            return self._numba_type
        if not payload.is_ours(module):
            return super().find_class(module, name)
        if name in _OLD_PUBLIC:
            return payload.public(name)
        return _OLD_FUNCTIONS.get(name) or type(name, (_OldObject,), {})

    def _numba_type(self, reconstructor: object, arguments: tuple[object, ...], state: Any) -> object:
        """Rebuilds a Numba type. One of ours, from a declared signature, is asked of `numba.typeof` again."""
        kind = arguments[0] if arguments else None
        if not (isinstance(kind, type) and issubclass(kind, _OldObject)):
            stock = super().find_class("numba.core.types.abstract", "_type_reconstructor")
            return stock(reconstructor, arguments, state)
        typeof = super().find_class("numba", "typeof")
        match kind.__name__:
            case "InstanceType":
                return typeof(AnyInstanceOf(state["cls"].name))
            case "EnumType":
                return typeof(payload.enumerator(state["ctype"].name, 0))
            case "EntityType":
                return typeof(find(_entity_name(state["entity"])))
        return _OldObject()  # No Python value has such a type, so it can only be that of a result.


_provide_old_classes()
