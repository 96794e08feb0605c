"""Python values as Numba sees them: their types and their data models."""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, unbox

from cppyy_cuda.errors import as_public, public_errors
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.types import AddressType, EitherType, EntityType, EnumType, InstanceType, ObjectType
from cppyy_cuda.launch import arguments
from cppyy_cuda.launch.resident import Resident, Writable
from cppyy_cuda.marshal import image, pointer_maps
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.reflect import cling, entities
from cppyy_cuda.reflect.types import Class, Enum

_OPAQUE = (EntityType, ours.MarkerType, ours.MethodType, AddressType)
_OPAQUE += (ObjectType, ours.CursorType, ours.TemporaryType, ours.SmartPointerType)  # type: ignore[assignment]
_INTEGERS = (EnumType, ours.CharType, ours.PositionType)
_plain_types: dict[type, InstanceType] = {}


class DeviceCopy:
    """An instance and all that it points to, on the device. Pass it to kernels in place of the instance."""

    def __init__(self, instance: Any, *, writable: bool = False) -> None:
        cls, root = root_of(instance)
        found = Image([root])
        self._resident = Writable(found) if writable else Resident(found)
        self._instance = instance if writable else None
        self._numba_type_ = InstanceType(cls, found.schema(), writable)

    @public_errors
    def copy_to_host(self) -> Any:
        """Waits for all kernels, writes the values of a writable copy back into its instance, and returns that."""
        if not isinstance(self._resident, Writable):
            raise TypeError("no kernel can change this copy. Make one with to_device(obj, writable=True).")
        self._resident.write_back()
        return self._instance

    def __repr__(self) -> str:
        kind = "writable device copy" if self._numba_type_.is_writable else "device copy"
        return f"<{kind} of {self._numba_type_.cls.name}>"


def root_of(instance: Any) -> tuple[Class, Root]:
    cls = entities.class_of(type(instance))
    address = cling.instance_address(instance)
    if cls.polymorphic and (actual := pointer_maps.type_of(cling.dynamic_type(address)[0])) != cls:
        raise TypeError(f"this {cls.name} is really a {actual.name if actual else 'class that cppyy cannot see'}")
    return cls, Root(cls.spelling, address, cls.size, cls.name, cling.is_owned_by_python(instance))


def is_plain(ty: InstanceType) -> bool:
    """Says whether its bytes are all there is to it."""
    return not pointer_maps.has_pointers(ty.schema.root)


def has_type(value: Any, ty: InstanceType) -> bool:
    return _plain_types.get(type(value)) is ty


def _typeof_instance(value: Any, context: Any) -> types.Type:
    if context.purpose.name == "constant":
        return ObjectType(entities.class_of(type(value)))
    if type(value) in _plain_types:
        return _plain_types[type(value)]
    cls, root = root_of(value)
    ty = InstanceType(cls, image.schema_of(root))
    if is_plain(ty):
        _plain_types[type(value)] = ty
    return ty


def _typeof_entity(value: Any, context: Any) -> types.Type | None:
    found = entities.entity(value)
    return found and EntityType(found)


def _typeof_enum(value: Any, context: Any) -> types.Type | None:
    scope = entities.scope_of(type(value)) if type(value) is not int and cling.is_enum(type(value)) else None
    return EnumType(scope.type) if isinstance(scope, entities.TypeName) and isinstance(scope.type, Enum) else None


def register_typeof(backend: Backend) -> None:
    def in_front(python_type: type, ours: Callable[[Any, Any], types.Type | None]) -> None:
        theirs = backend.typeof_impl.dispatch(python_type)

        def typeof(value: Any, context: Any) -> Any:
            yields = not backend.is_cuda and "cppyy.numba_ext" in sys.modules
            try:
                return (None if yields else ours(value, context)) or theirs(value, context)
            except Exception as error:
                # A constant is typed inside the compiler, which makes a `TypingError` of a refusal.
                if context.purpose.name == "constant" or (public := as_public(error)) is error:
                    raise
                raise public from None

        backend.typeof_impl.register(python_type, typeof)

    for kind in (*entities.PYTHON_TYPES, cling.Null, type, BuiltinFunctionType):
        in_front(kind, _typeof_entity)
    in_front(ours.Marker, lambda marker, _: ours.MarkerType(marker))
    in_front(cling.Instance, _typeof_instance)
    in_front(int, _typeof_enum)


def register_models(backend: Backend) -> None:
    models, manager = backend.models, backend.model_manager

    def words(dmm: Any, ty: InstanceType) -> Any:
        count = arguments.word_count(ty.cls.size) + 1  # The last is its address.
        return models.StructModel(dmm, ty, [(f"word{i}", types.int64) for i in range(count)])

    def tagged(dmm: Any, ty: EitherType) -> Any:
        return models.StructModel(dmm, ty, [("address", types.voidptr), ("position", types.int32)])

    for kind in (*_OPAQUE, ours.PrintedType):
        manager.register(kind, models.OpaqueModel)
    for integer in _INTEGERS:
        manager.register(integer, models.IntegerModel)
    manager.register(EitherType, tagged)
    manager.register(InstanceType, words if backend.is_cuda else models.OpaqueModel)


@public_errors
def _address_of_argument(instance: object) -> int:
    return cling.instance_address(instance)


def register_boxing() -> None:
    @unbox(InstanceType)
    def unbox_instance(ty: InstanceType, instance: Any, c: Any) -> NativeValue:
        function = c.pyapi.unserialize(c.pyapi.serialize_object(_address_of_argument))
        number = c.pyapi.call_function_objargs(function, [instance])
        address = cgutils.alloca_once_value(c.builder, cgutils.get_null_value(cgutils.voidptr_t))
        with c.builder.if_then(cgutils.is_not_null(c.builder, number), likely=True):  # Otherwise it has raised.
            c.builder.store(c.pyapi.long_as_voidptr(number), address)
            c.pyapi.decref(number)
        c.pyapi.decref(function)
        return NativeValue(c.builder.load(address), is_error=c.pyapi.c_api_error())

    def refuse(ty: types.Type, value: Any, c: Any) -> Any:
        c.pyapi.err_set_string("PyExc_TypeError", f"a {ty} cannot be returned to the interpreter")
        return c.pyapi.get_null_object()

    for kind in (*_OPAQUE, EitherType):
        box(kind)(refuse)
    box(ours.PrintedType)(lambda ty, value, c: c.pyapi.string_from_string(value))
    unbox(EntityType)(lambda ty, value, c: NativeValue(c.context.get_dummy_value()))
