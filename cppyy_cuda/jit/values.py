"""Tells Numba about cppyy's Python values: their types, their representation in LLVM IR, and their boxing.

`typeof` gives an argument an `InstanceType`, and a global instance an `ObjectType`. On the device an argument arrives
as its bytes, in words of 64 bits, and its address. On the CPU it arrives as its address alone. `DeviceCopy` is the
other kind of argument, an instance that is already on the device.
"""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any, NoReturn

from llvmlite import ir
from numba import types
from numba.core import cgutils, datamodel
from numba.extending import NativeValue, box, unbox

from cppyy_cuda.errors import as_public, public_errors
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import BoxingContext, TypeofContext
from cppyy_cuda.jit.types import AddressType, EitherType, EntityType, EnumType, InstanceType, ObjectType
from cppyy_cuda.launch import arguments
from cppyy_cuda.launch.resident import Resident, Writable
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import image, map_names
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.marshal.per_thread import PerThread
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.reflect import entities, linker_symbols, proxies
from cppyy_cuda.reflect.types import SCALARS, Class, Enum

_OPAQUE = (EntityType, ours.MarkerType, ours.MethodType, AddressType)
_OPAQUE += (ObjectType, ours.CursorType, ours.TemporaryType, ours.SmartPointerType)  # type: ignore[assignment]
_INTEGERS = (EnumType, ours.CharType, ours.PositionType, ours.IntegerType, ours.WideInteger)
# This is a registry, with one entry for each class without pointers that has been an argument. cppyy keeps its classes
# for the life of the process too.
_plain_types: dict[type, InstanceType] = {}


class DeviceCopy:
    """An instance and all that it points to, on the device. Pass it to kernels in place of the instance."""

    def __init__(self, instance: proxies.Instance, *, writable: bool = False) -> None:
        cls, root = root_of(instance)
        device_image = Image([root], pointer_maps)
        self._resident = Writable(device_image) if writable else Resident(device_image)
        self._instance = instance if writable else None
        self._numba_type_ = InstanceType(cls, device_image.schema(), writable)

    @public_errors
    def copy_to_host(self) -> proxies.Instance:
        """Waits for all kernels, writes the values of a writable copy back into its instance, and returns that."""
        if not isinstance(self._resident, Writable):
            raise TypeError("no kernel can change this copy. Make one with to_device(obj, writable=True).")
        self._resident.write_back()
        return self._instance

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a to_device copy has no {name} outside a kernel. For a ufunc of one of its methods, write "
            "ufunc(lambda obj, x: obj.method(x))(copy, x)."
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a to_device copy cannot be pickled: it is in this process's device memory. Make one in each.")

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(
                f"{name} cannot be set in a to_device copy. Set it in the object, and call to_device again."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        kind = "writable device copy" if self._numba_type_.is_writable else "device copy"
        return f"<{kind} of {self._numba_type_.cls.name}>"


def root_of(instance: proxies.Instance) -> tuple[Class, Root]:
    """Returns an instance's class, and the root from which marshal/ copies it and all that it points to.

    Raises `TypeError` if the object's dynamic type is not the class that cppyy takes it for, or if it is null.
    """
    cls = entities.class_of(type(instance))
    address = proxies.instance_address(instance)
    if cls.polymorphic and (actual := pointer_maps.type_of(linker_symbols.dynamic_type(address)[0])) != cls:
        raise TypeError(f"this {cls.name} is really a {actual.name if actual else 'class that cppyy cannot see'}")
    size, is_whole = cls.size or pointer_maps.size_of(cls.name), bool(cls.size) and proxies.is_owned_by_python(instance)
    return cls, Root(map_names.of_class(cls), address, size, cls.name, is_whole)


def is_plain(ty: InstanceType) -> bool:
    """Says whether an instance has no pointers, so that a copy of its bytes is complete."""
    return not pointer_maps.has_pointers(ty.schema.root)


def plain_type_of(value: object) -> InstanceType | None:
    """Gives quickly the type of an instance without pointers, if one of its class has been typed before."""
    return _plain_types.get(type(value))


def _typeof_instance(value: object, context: TypeofContext) -> types.Type:
    if context.purpose.name == "constant":
        return ObjectType(entities.class_of(type(value)))
    if type(value) in _plain_types:
        return _plain_types[type(value)]
    cls, root = root_of(value)
    ty = InstanceType(cls, image.schema_of(root, pointer_maps))
    if is_plain(ty) and cls.size:  # A source file may yet define a class that has no size.
        _plain_types[type(value)] = ty
    return ty


def _typeof_per_thread(value: PerThread, context: TypeofContext) -> types.Type:
    cls, root = root_of(value.instance)
    if context.purpose.name == "constant":
        return ObjectType(cls)
    return InstanceType(cls, image.schema_for_each_thread(root, pointer_maps))


def _typeof_entity(value: object, context: TypeofContext) -> types.Type | None:
    entity = entities.entity(value)
    return entity and EntityType(entity)


def _typeof_enum(value: object, context: TypeofContext) -> types.Type | None:
    scope = entities.scope_of(type(value)) if type(value) is not int and proxies.is_enum(type(value)) else None
    return EnumType(scope.type) if isinstance(scope, entities.TypeName) and isinstance(scope.type, Enum) else None


def register_typeof(backend: Backend) -> None:
    """Gives cppyy's values their types in one compiler. On the CPU, cppyy's own `numba_ext` wins if it is imported."""

    def in_front(python_type: type, ours: Callable[[Any, TypeofContext], types.Type | None]) -> None:
        theirs = backend.typeof_impl.dispatch(python_type)

        def typeof(value: object, context: TypeofContext) -> types.Type | None:
            yields = not backend.is_cuda and "cppyy.numba_ext" in sys.modules
            try:
                return (None if yields else backend.as_its_own(ours(value, context))) or theirs(value, context)
            except Exception as error:
                # A constant is typed inside the compiler, which makes a `TypingError` of a refusal.
                if context.purpose.name == "constant" or (public := as_public(error)) is error:
                    raise
                raise public from None

        backend.typeof_impl.register(python_type, typeof)

    for kind in (*entities.PYTHON_TYPES, proxies.Null, type, BuiltinFunctionType):
        in_front(kind, _typeof_entity)
    in_front(ours.Marker, lambda marker, _: ours.MarkerType(marker))
    in_front(proxies.Instance, _typeof_instance)
    in_front(PerThread, _typeof_per_thread)
    in_front(int, _typeof_enum)
    in_front(ours.UnsignedLong, lambda *_: ours.IntegerType(SCALARS["unsigned long"]))


def register_models(backend: Backend) -> None:
    """Says how one compiler represents each of our types in LLVM IR."""
    models, manager = backend.models, backend.model_manager

    def words(dmm: object, ty: InstanceType) -> datamodel.models.StructModel:
        count = arguments.word_count(ty.cls.size) + 1  # The last is its address.
        return models.StructModel(dmm, ty, [(f"word{i}", types.int64) for i in range(count)])

    def tagged(dmm: object, ty: EitherType) -> datamodel.models.StructModel:
        return models.StructModel(dmm, ty, [("address", types.voidptr), ("position", types.int32)])

    for kind in (*_OPAQUE, ours.PrintedType):
        manager.register(kind, models.OpaqueModel)
    for integer in _INTEGERS:
        manager.register(integer, models.IntegerModel)
    manager.register(ours.ArrayType, models.ArrayModel)
    manager.register(ours.BoolType, models.BooleanModel)
    manager.register(EitherType, tagged)
    manager.register(InstanceType, words if backend.is_cuda else models.OpaqueModel)


@public_errors
def address_on_the_cpu(instance: object) -> int:
    """Returns the address by which CPU code gets an instance, which is the host's own. `per_thread` is refused."""
    if isinstance(instance, PerThread):
        raise TypeError("per_thread(obj) is for kernels: code on the CPU would change obj itself")
    return proxies.instance_address(instance)


def _joined(high: int, low: int) -> int:
    return high << 64 | low


def register_boxing() -> None:
    """Lets a CPU function take instances from Python. Returning a C++ object to Python raises `TypeError`."""

    @unbox(InstanceType)
    def unbox_instance(ty: InstanceType, instance: proxies.Instance, c: BoxingContext) -> NativeValue:
        function = c.pyapi.unserialize(c.pyapi.serialize_object(address_on_the_cpu))
        number = c.pyapi.call_function_objargs(function, [instance])
        address = cgutils.alloca_once_value(c.builder, cgutils.get_null_value(cgutils.voidptr_t))
        with c.builder.if_then(cgutils.is_not_null(c.builder, number), likely=True):  # Otherwise it has raised.
            c.builder.store(c.pyapi.long_as_voidptr(number), address)
            c.pyapi.decref(number)
        c.pyapi.decref(function)
        return NativeValue(c.builder.load(address), is_error=c.pyapi.c_api_error())

    @box(ours.WideInteger)
    def box_wide(ty: types.Type, value: ir.Value, c: BoxingContext) -> ir.Value:
        word = ir.IntType(64)
        high = c.pyapi.long_from_longlong(c.builder.trunc(c.builder.ashr(value, value.type(64)), word))
        low = c.pyapi.long_from_ulonglong(c.builder.trunc(value, word))
        join = c.pyapi.unserialize(c.pyapi.serialize_object(_joined))
        number = c.pyapi.call_function_objargs(join, [high, low])
        for used in (high, low, join):
            c.pyapi.decref(used)
        return number

    @unbox(ours.WideInteger)
    def unbox_wide(ty: types.Type, number: ir.Value, c: BoxingContext) -> NativeValue:
        """Only a signature that was copied from compiled code has this type, and it takes what an `int64` does."""
        value = c.builder.sext(c.pyapi.long_as_longlong(number), c.context.get_value_type(ty))
        return NativeValue(value, is_error=c.pyapi.c_api_error())

    def refuse(ty: types.Type, value: ir.Value, c: BoxingContext) -> ir.Value:
        c.pyapi.err_set_string("PyExc_TypeError", f"a {ty} cannot be returned to the interpreter")
        return c.pyapi.get_null_object()

    for kind in (*_OPAQUE, EitherType):
        box(kind)(refuse)
    box(ours.PrintedType)(lambda ty, value, c: c.pyapi.string_from_string(value))
    unbox(EntityType)(lambda ty, value, c: NativeValue(c.context.get_dummy_value()))
