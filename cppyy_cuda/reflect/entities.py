"""The things that cppyy's Python objects name, as values that can be spelled in C++."""

import ctypes
import difflib
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cppyy
import numpy as np

from cppyy_cuda.cxx import type_names
from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import cling, definitions, probe
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import BY_CODE, SCALARS, Class, Enum, Named, Scalar, Sized, Void


@dataclass(frozen=True)
class Namespace:
    name: str  # empty for the global one
    cuda_edition: int = 0  # Not 0 where the member that is taken from it comes from `cudadef`.


@dataclass(frozen=True)
class TypeName:
    type: Sized
    boxed: bool = False  # a ctypes scalar: calling it makes an object, not a number

    @property
    def name(self) -> str:
        return self.type.name


@dataclass(frozen=True)
class ClassTemplate:
    name: str
    cuda_edition: int = 0

    @property
    def spelling(self) -> str:
        return f"::{self.name}"


@dataclass(frozen=True)
class Function:
    """A set of overloads. In a class, they may be methods."""

    scope: Namespace | TypeName
    unqualified: str
    template_arguments: str = ""  # with the angle brackets
    parameters: tuple[str, ...] | None = None  # These are the types of the one that `__overload__` chose.
    arguments_edition: int = 0  # The `cuda_edition` of the template arguments.

    @property
    def cuda_edition(self) -> int:
        """Gives the edition of the `cudadef` code that it refers to, or 0 if Cling knows it."""
        of_scope = self.scope.cuda_edition if isinstance(self.scope, Namespace) else 0
        return definitions.oldest(of_scope, self.arguments_edition, definitions.cuda_edition_of(self.spelling))

    @property
    def name(self) -> str:
        return f"{self.scope.name}::{self.unqualified}".removeprefix("::") + self.template_arguments

    @property
    def spelling(self) -> str:
        return f"{prefix(self.scope)}{self.unqualified}{self.template_arguments}"


@dataclass(frozen=True)
class Variable:
    name: str
    spelling: str
    cuda_edition: int = 0


@dataclass(frozen=True)
class Null:
    name = "nullptr"


Entity = Namespace | TypeName | ClassTemplate | Function | Null


class Proxy:
    """A Python object for an entity that cppyy has none for."""

    def __init__(self, entity: Entity) -> None:
        self.__cpp_entity__ = entity


PYTHON_TYPES = (
    cling.Scope,
    cling.Overload,
    cling.FunctionTemplate,
    cling.ClassTemplate,
    cling.Maker,
    cling.ClassMaker,
    Proxy,
)
MOVE = Function(Namespace("std"), "move")
_TYPE_WORDS = frozenset("const char short int long double signed unsigned".split())
_python_scopes: dict[Namespace | TypeName, Any] = {}


def prefix(scope: Namespace | TypeName) -> str:
    if isinstance(scope, TypeName):
        return f"{scope.type.spelling}::"
    return f"::{scope.name}::" if scope.name else "::"


def scope_of(value: Any) -> Namespace | TypeName:
    scope: Namespace | TypeName
    if cling.is_namespace(value):
        scope = Namespace(value.__cpp_name__)
    elif isinstance(value, cling.Scope) and cling.is_python_subclass(value):
        raise Refusal(f"{value.__name__} is a Python subclass of a C++ class: compiled code cannot run its overrides")
    else:
        found = probe.type_named(value.__cpp_name__)
        assert not isinstance(found, Void)
        scope = TypeName(found)
    _python_scopes.setdefault(scope, value)
    return scope


def class_of(cls: Any) -> Class:
    scope = entity(cls) if isinstance(cls, cling.Scope | Proxy) else None
    if not (isinstance(scope, TypeName) and isinstance(scope.type, Class)):
        raise TypeError(f"{cls!r} is not a C++ class")
    return scope.type


def python_scope(scope: Namespace | TypeName) -> Any:
    """cppyy's proxy for a scope, or None where it cannot make one."""
    if scope not in _python_scopes and isinstance(scope, TypeName) and isinstance(scope.type, Named):
        nameable = "(" not in scope.name and not scope.type.cuda_only
        _python_scopes[scope] = cling.look_up(cppyy.gbl, scope.type.spelling) if nameable else None
    return _python_scopes.get(scope)


def _scopes_in_use(scope: Any, seen: set[int]) -> Iterator[Any]:
    if id(scope) not in seen:
        seen.add(id(scope))
        yield scope
        for member in list(vars(scope).values()):
            if isinstance(member, cling.Scope):
                yield from _scopes_in_use(member, seen)


def _function_template(proxy: Any) -> Function:
    """A function template does not know its name; the scope that it was taken from does."""
    for scope in _scopes_in_use(cppyy.gbl, set()):
        for name, member in list(vars(scope).items()):
            if isinstance(member, cling.FunctionTemplate) and member == proxy:
                return Function(scope_of(scope), name.partition("<")[0], cling.template_arguments(proxy))
    raise Refusal("cannot tell which C++ template this is: name it through its scope, as in gbl.f['double']")


def is_cppyys(value: Any) -> bool:
    return isinstance(value, (cling.Instance, *PYTHON_TYPES)) or cling.is_enum(value) or value is cling.move


def _chosen_parameters(overload: Any) -> tuple[str, ...] | None:
    """Only its docstring tells that an overload is the result of `__overload__`, and which one it is."""
    whole = cling.look_up(overload.im_class, overload.__name__)
    signature = overload.__doc__ or ""
    if whole is None or "\n" in signature or (isinstance(whole, cling.Overload) and whole.__doc__ == signature):
        return None
    if (whole.__doc__ or "").splitlines().count(signature) > 1 and isinstance(whole, cling.Overload):
        raise Refusal(f"__overload__ chose one of two {signature} that differ only in const, and cppyy hides which")
    listed = signature[signature.index(f"{overload.__name__}(") + len(overload.__name__) + 1 : signature.rindex(")")]
    return tuple(_without_name(parameter.partition(" = ")[0]) for parameter in type_names.split_list(listed))


def _without_name(parameter: str) -> str:
    start, _, last = parameter.rpartition(" ")
    is_named = start not in ("", "const") and last.isidentifier() and last not in _TYPE_WORDS
    return start if is_named else parameter


def entity(value: Any) -> Entity | None:
    """What a Python object names in C++, if anything."""
    if isinstance(value, Proxy):
        return value.__cpp_entity__
    if isinstance(value, cling.Scope) or cling.is_enum(value):
        return scope_of(value)
    if isinstance(value, cling.Overload):
        if value.im_self is not None:
            raise Refusal(f"{value.__name__} is bound to an object: pass the object, and call the method on it")
        name, bracket, arguments = value.__name__.partition("<")
        function = Function(scope_of(value.im_class), name, cling.expanded(bracket + arguments))
        return _preferring_cuda(replace(function, parameters=_chosen_parameters(value)))
    if value is cling.move:
        return MOVE
    if isinstance(value, cling.Maker | cling.ClassMaker):
        maker = Function(Namespace("std"), "make_unique" if "unique" in value.ptrcls.__cpp_name__ else "make_shared")
        return instantiate(maker, value.cls) if isinstance(value, cling.ClassMaker) else maker
    if isinstance(value, cling.FunctionTemplate):
        return _function_template(value)
    if isinstance(value, cling.ClassTemplate):
        return ClassTemplate(value.__cpp_name__)
    if isinstance(value, cling.Null):
        return Null()
    if isinstance(value, type) and issubclass(value, ctypes._SimpleCData) and value._type_ in "?bBhHiIlLqQfd":  # type: ignore[attr-defined]
        return TypeName(BY_CODE[np.dtype(value).str[1:]], boxed=True)
    if isinstance(value, type) and issubclass(value, int | float) and hasattr(value, "__cpp_name__"):
        return scope_of(value)  # a typedef of a number
    return None


def refuse_override(scope: Namespace | TypeName, *names: str) -> None:
    """Compiled code would run the C++ and bypass what Python has put in its place."""
    for owner in getattr(python_scope(scope), "__mro__", ()):
        for name in names:
            value = vars(owner).get(name)
            function = getattr(value, "fget", None) or getattr(value, "__func__", value)
            if inspect.isfunction(function) and function.__module__.partition(".")[0] != "cppyy":
                raise Refusal(
                    f"{scope.name}.{name} is overridden in Python (a pythonization), which compiled code cannot run"
                )


def has_member(scope: TypeName, name: str) -> bool:
    """Whether cppyy shows a public member of that name. It leaves out some, such as members of lambdas."""
    return any(name in vars(owner) for owner in getattr(python_scope(scope), "__mro__", ()))


def suggestion(scope: Namespace | TypeName, name: str) -> str:
    """Gives a sentence with the name nearest to one that a scope lacks, or nothing."""
    python = python_scope(scope)
    known = {known for owner in getattr(python, "__mro__", ()) for known in vars(owner)}
    if isinstance(scope, Namespace):
        # cppyy lists only what has been used, and what is in its dictionaries.
        texts = [chunk.source for chunk in (*session.chunks, *session.cuda_chunks)]
        texts += [header.decode("latin-1") for chunk in session.chunks for header in chunk.headers.values()]
        known |= {*dir(python), *(word for text in texts for word in re.findall(r"[A-Za-z]\w*", text))}
    for near in difflib.get_close_matches(name, sorted(word for word in known if not word.startswith("_")), 10):
        if near != name and (isinstance(scope, TypeName) or cling.look_up(python, near) or cuda_member(scope, near)):
            return f" Did you mean {near}?"
    return ""


def signatures(function: Function) -> list[str]:
    """The overloads as cppyy prints them, which leaves out templates that it never instantiated."""
    python = python_scope(function.scope)
    is_constructor = function.unqualified == function.scope.name.partition("<")[0].rpartition("::")[2]
    name = "__init__" if is_constructor else function.unqualified.replace("operator()", "__call__")
    overloads = getattr(python, name, None)
    lines = (
        (overloads.__doc__ or "").splitlines() if isinstance(overloads, cling.Overload | cling.FunctionTemplate) else []
    )
    return [line.replace(" ::", " ") for line in lines if "(internal)" not in line]


def cuda_member(scope: Namespace | TypeName, name: str) -> Entity | Variable | None:
    if not session.cuda_chunks:
        return None
    edition, qualified = session.cuda_edition, f"{scope.name}::{name}".removeprefix("::")
    scope = replace(scope, cuda_edition=edition) if isinstance(scope, Namespace) else scope
    spelling = prefix(scope) + name
    match probe.cuda_oracle().kind_of(spelling):
        case "namespace":
            return Namespace(qualified, edition)
        case "type":
            return type_name(spelling, edition)
        case "template":
            return ClassTemplate(qualified, edition)
        case "function":
            return Function(scope, name)
        case "variable":
            return Variable(qualified, spelling, edition)
    return None


def _preferring_cuda(function: Function) -> Function:
    """A function that the user wrote for `cudadef` hides one of the C library, such as `gamma` or `random`."""
    if not session.cuda_chunks or not isinstance(function.scope, Namespace):
        return function
    word = re.compile(rf"\b{re.escape(function.unqualified)}\b")
    host = (text for c in session.chunks for text in (c.source, *(h.decode("latin-1") for h in c.headers.values())))
    if not any(word.search(chunk.source) for chunk in session.cuda_chunks) or any(map(word.search, host)):
        return function
    found = cuda_member(function.scope, function.unqualified)
    if isinstance(found, Function) and not probe.cuda_oracle().kind_of(found.spelling, built_in=True):
        return replace(function, scope=found.scope)
    return function


def type_name(spelling: str, cuda_edition: int = 0) -> TypeName:
    found = probe.type_named(spelling, cuda_edition)
    if isinstance(found, Void):
        raise Refusal("void cannot be used as a value")
    return TypeName(found)


def instantiate(template: Function | ClassTemplate, index: Any) -> Function | TypeName:
    if isinstance(template, Function):
        return with_template_arguments(template, index)
    edition = definitions.oldest(template.cuda_edition, _edition_of_argument(index))
    return type_name(f"{template.spelling}<{template_argument(index)}>", edition)


def with_template_arguments(function: Function, index: object) -> Function:
    """Gives what `function[index]` means."""
    text = f"<{template_argument(index)}>"
    return replace(function, template_arguments=text, arguments_edition=_edition_of_argument(index))


def _edition_of_argument(value: object) -> int:
    """Gives the `cuda_edition` of the functions and templates among template arguments. A type's alias has its own."""
    if isinstance(value, tuple):
        return definitions.oldest(*map(_edition_of_argument, value))
    named = entity(value) if is_cppyys(value) else value
    return named.cuda_edition if isinstance(named, Function | ClassTemplate) else 0


def _variable(scope: Namespace | TypeName, name: str) -> Variable:
    spelling = prefix(scope) + name
    edition = scope.cuda_edition if isinstance(scope, Namespace) else definitions.cuda_edition_of(spelling)
    return Variable(f"{scope.name}::{name}".removeprefix("::"), spelling, edition)


def member(scope: Namespace | TypeName, name: str) -> Entity | Variable:
    refuse_override(scope, name)
    python = python_scope(scope)
    if not (current := session.renamed.get(f"{scope.name}::{name}".removeprefix("::"), name)):
        raise Refusal(f"the C++ {name} is no longer defined")
    name, qualified = current, f"{scope.name}::{current}".removeprefix("::")
    if scope == Namespace("") and name not in intrinsics.EXTREMES and cling.look_up(python, name) is None:
        if not session.cuda_chunks:
            intrinsics.declare([name])
    value = cling.look_up(python, name)
    if value is None and (isinstance(scope, Namespace) or python is None) and (in_cuda := cuda_member(scope, name)):
        return in_cuda
    holders = [*getattr(type(python), "__mro__", ()), *getattr(python, "__mro__", ())]
    if cling.is_enum(python) or any(isinstance(vars(holder).get(name), cling.DataMember) for holder in holders):
        return _variable(scope, name)
    if isinstance(value, cling.Overload | cling.FunctionTemplate | cling.Maker) or inspect.isroutine(value):
        return _preferring_cuda(Function(scope, name))
    if found := entity(value):
        return found
    if value is None and isinstance(scope, Namespace):
        raise Refusal(f"cppyy knows no C++ named {qualified}.{suggestion(scope, name)}")
    return _variable(scope, name)


def template_argument(value: Any) -> str:
    """C++ for what cppyy accepts between the brackets of `template[...]`."""
    if isinstance(value, tuple):
        return ", ".join(map(template_argument, value))
    if isinstance(value, str):
        return renaming.in_type(cling.expanded(value))
    if cling.is_enum(type(value)):
        return f"{template_argument(type(value))}({int(value)})"
    if isinstance(value, bool | int | np.integer):
        return str(value).lower()
    if value in (int, float, bool):
        return str(value.__name__)  # float is C++'s float here, as in cppyy
    if value is complex:
        return SCALARS["std::complex<double>"].name
    if isinstance(value, Scalar | Enum | Class):
        return value.spelling
    if isinstance(value, np.dtype) and value.kind in "biufc":
        value = value.type
    if isinstance(value, type) and issubclass(value, np.number | np.bool_):
        return BY_CODE[np.dtype(value).str[1:].replace("f2", "h2")].name
    named = value if isinstance(value, Entity) else entity(value)
    if isinstance(named, TypeName):
        return named.type.spelling
    if isinstance(named, Function | ClassTemplate):
        return named.spelling
    raise Refusal(f"{value!r} cannot be a template argument")
