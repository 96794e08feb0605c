"""Entities: what cppyy's Python objects name in C++, as values that can be hashed and spelled.

A Python object such as `cppyy.gbl.ns.f` goes in, and a `Namespace`, `TypeName`, `Function` or `ClassTemplate` comes
out. `member` and `instantiate` then give the meaning of an attribute and of brackets, as cppyy would. Names that only
`cudadef` code has are looked up through NVRTC. Each entity's `name` is for messages, and its `spelling` for generated
C++.
"""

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
from cppyy_cuda.reflect import cling, definitions, probe, proxies
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import BY_CODE, SCALARS, Class, Enum, Named, Scalar, Sized, Void


@dataclass(frozen=True)
class Namespace:
    """A namespace, by its qualified name."""

    name: str  # This is "" for the global one.
    cuda_edition: int = 0  # Not 0 where the member that is taken from it comes from `cudadef`.


@dataclass(frozen=True)
class TypeName:
    """A type used as a value, to construct an object or to reach a static member."""

    type: Sized
    boxed: bool = False  # It is a scalar type of ctypes, so calling it makes an object and not a number.

    @property
    def name(self) -> str:
        return self.type.name


@dataclass(frozen=True)
class ClassTemplate:
    """A class template that has not been given arguments."""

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
    template_arguments: str = ""  # This has the angle brackets.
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
    """A global, a static member or an enumerator."""

    name: str
    spelling: str
    cuda_edition: int = 0


@dataclass(frozen=True)
class Null:
    """`nullptr`."""

    name = "nullptr"


Entity = Namespace | TypeName | ClassTemplate | Function | Null


class Proxy:
    """A Python object for an entity that cppyy has none for."""

    def __init__(self, entity: Entity) -> None:
        self.__cpp_entity__ = entity


PYTHON_TYPES = (
    proxies.Scope,
    proxies.Overload,
    proxies.FunctionTemplate,
    proxies.ClassTemplate,
    proxies.Maker,
    proxies.ClassMaker,
    Proxy,
)
MOVE = Function(Namespace("std"), "move")
_TYPE_KEYWORDS = frozenset("const char short int long double signed unsigned".split())
# cppyy's object for each scope that has been met. This is no cache: a namespace's cannot be found again from its name.
_python_scopes: dict[Namespace | TypeName, object] = {}


def prefix(scope: Namespace | TypeName) -> str:
    """Gives the C++ that qualifies a member of the scope, such as `::ns::`."""
    if isinstance(scope, TypeName):
        return f"{scope.type.spelling}::"
    return f"::{scope.name}::" if scope.name else "::"


def scope_of(value: object) -> Namespace | TypeName:
    """Gives the entity for cppyy's namespace or type. Raises `Refusal` for a Python subclass of a C++ class."""
    scope: Namespace | TypeName
    if proxies.is_namespace(value):
        scope = Namespace(proxies.cpp_name(value))
    elif isinstance(value, proxies.Scope) and proxies.is_python_subclass(value):
        raise Refusal(f"{value.__name__} is a Python subclass of a C++ class: compiled code cannot run its overrides")
    else:
        ctype = probe.type_named(proxies.cpp_name(value))
        assert not isinstance(ctype, Void)
        scope = TypeName(ctype)
    _python_scopes.setdefault(scope, value)
    return scope


def class_of(cls: object) -> Class:
    """Gives the C++ class that a Python object names. Raises `TypeError` if it names none."""
    scope = entity(cls) if isinstance(cls, proxies.Scope | Proxy) else None
    if not (isinstance(scope, TypeName) and isinstance(scope.type, Class)):
        raise TypeError(f"{cls!r} is not a C++ class")
    return scope.type


def python_scope(scope: Namespace | TypeName) -> object:
    """Gives cppyy's object for a scope, or None where it cannot make one."""
    if scope not in _python_scopes and isinstance(scope, TypeName) and isinstance(scope.type, Named):
        nameable = "(" not in scope.name and not scope.type.cuda_only
        _python_scopes[scope] = proxies.look_up(cppyy.gbl, scope.type.spelling) if nameable else None
    return _python_scopes.get(scope)


def _scopes_in_use(scope: object, seen: set[int]) -> Iterator[object]:
    if id(scope) not in seen:
        seen.add(id(scope))
        yield scope
        for member in list(vars(scope).values()):
            if isinstance(member, proxies.Scope):
                yield from _scopes_in_use(member, seen)


def _function_template(proxy: object) -> Function:
    """Gives the entity for a function template, which does not know its name, by searching all scopes in use."""
    for scope in _scopes_in_use(cppyy.gbl, set()):
        for name, member in list(vars(scope).items()):
            if isinstance(member, proxies.FunctionTemplate) and member == proxy:
                return Function(scope_of(scope), name.partition("<")[0], proxies.template_arguments(proxy))
    raise Refusal("cannot tell which C++ template this is: name it through its scope, as in gbl.f['double']")


def is_cppyys(value: object) -> bool:
    """Says whether a value is one of cppyy's instances, scopes, functions, templates or enum types."""
    return isinstance(value, (proxies.Instance, *PYTHON_TYPES)) or proxies.is_enum(value) or value is proxies.move


def _chosen_parameters(overload: Any) -> tuple[str, ...] | None:
    """Gives the types of the parameters if `overload` is the result of `__overload__`, and otherwise None.

    Only its docstring tells that it is, and which one was chosen.
    """
    whole = proxies.look_up(overload.im_class, overload.__name__)
    signature = overload.__doc__ or ""
    if whole is None or "\n" in signature or (isinstance(whole, proxies.Overload) and whole.__doc__ == signature):
        return None
    if (whole.__doc__ or "").splitlines().count(signature) > 1 and isinstance(whole, proxies.Overload):
        raise Refusal(f"__overload__ chose one of two {signature} that differ only in const, and cppyy hides which")
    listed = signature[signature.index(f"{overload.__name__}(") + len(overload.__name__) + 1 : signature.rindex(")")]
    return tuple(_without_name(parameter.partition(" = ")[0]) for parameter in type_names.split_list(listed))


def _without_name(parameter: str) -> str:
    start, _, last = parameter.rpartition(" ")
    is_named = start not in ("", "const") and last.isidentifier() and last not in _TYPE_KEYWORDS
    return start if is_named else parameter


def _overload_set(value: Any) -> Function:
    name, bracket, arguments = value.__name__.partition("<")
    return Function(scope_of(value.im_class), name, cling.expanded(bracket + arguments), _chosen_parameters(value))


def method_of(bound: object) -> Function:
    """Gives the method that is bound to an object, with its template arguments and its choice of overload.

    Its scope is the object's own class, so that a qualified call of it runs the same override as a virtual one.
    """
    cls = type(proxies.object_of(bound))
    if isinstance(bound, proxies.Overload):
        function = _overload_set(bound)
    else:
        members = (item for owner in cls.__mro__ for item in vars(owner).items())
        name = next(name for name, each in members if isinstance(each, proxies.FunctionTemplate) and each == bound)
        function = Function(scope_of(cls), name.partition("<")[0], proxies.template_arguments(bound))
    name = "operator()" if function.unqualified == "__call__" else function.unqualified
    return replace(function, scope=scope_of(cls), unqualified=name)


def entity(value: object) -> Entity | None:
    """Gives what a Python object names in C++, or None.

    Raises `Refusal` for what compiled code cannot use, such as a method that is bound to an object.
    """
    if isinstance(value, Proxy):
        return value.__cpp_entity__
    if isinstance(value, proxies.Scope) or proxies.is_enum(value):
        return scope_of(value)
    if isinstance(value, proxies.Overload):
        if value.im_self is not None:
            raise Refusal(f"{value.__name__} is bound to an object: pass the object, and call the method on it")
        return _preferring_cuda(_overload_set(value))
    if value is proxies.move:
        return MOVE
    if isinstance(value, proxies.Maker | proxies.ClassMaker):
        maker = Function(Namespace("std"), "make_unique" if "unique" in value.ptrcls.__cpp_name__ else "make_shared")
        return instantiate(maker, value.cls) if isinstance(value, proxies.ClassMaker) else maker
    if isinstance(value, proxies.FunctionTemplate):
        if proxies.object_of(value) is not None:
            raise Refusal("a C++ method is bound to an object: pass the object, and call the method on it")
        return _function_template(value)
    if isinstance(value, proxies.ClassTemplate):
        return ClassTemplate(value.__cpp_name__)
    if isinstance(value, proxies.Null):
        return Null()
    if isinstance(value, type) and issubclass(value, ctypes._SimpleCData) and value._type_ in "?bBhHiIlLqQfd":  # type: ignore[attr-defined]
        return TypeName(BY_CODE[np.dtype(value).str[1:]], boxed=True)
    if isinstance(value, type) and issubclass(value, int | float) and hasattr(value, "__cpp_name__"):
        return scope_of(value)  # It is a typedef of a number.
    return None


def refuse_override(scope: Namespace | TypeName, *names: str) -> None:
    """Raises `Refusal` if a pythonization has replaced one of these members of the scope by Python code.

    Compiled code would run the C++ and bypass it.
    """
    for owner in getattr(python_scope(scope), "__mro__", ()):
        for name in names:
            value = vars(owner).get(name)
            function = getattr(value, "fget", None) or getattr(value, "__func__", value)
            if inspect.isfunction(function) and function.__module__.partition(".")[0] != "cppyy":
                raise Refusal(
                    f"{scope.name}.{name} is overridden in Python (a pythonization), which compiled code cannot run"
                )


def has_member(scope: TypeName, name: str) -> bool:
    """Says whether cppyy shows a public member of that name. It leaves out some, such as members of lambdas."""
    return any(name in vars(owner) for owner in getattr(python_scope(scope), "__mro__", ()))


def suggestion(scope: Namespace | TypeName, name: str) -> str:
    """Gives " Did you mean ...?" with the scope's name that is nearest to one that it lacks, or ""."""
    python = python_scope(scope)
    known = {known for owner in getattr(python, "__mro__", ()) for known in vars(owner)}
    if isinstance(scope, Namespace):
        # cppyy lists only what has been used, and what is in its dictionaries.
        texts = [chunk.source for chunk in (*session.chunks, *session.cuda_chunks)]
        texts += [header.decode("latin-1") for chunk in session.chunks for header in chunk.headers.values()]
        known |= {*dir(python), *(identifier for text in texts for identifier in re.findall(r"[A-Za-z]\w*", text))}
    for near in difflib.get_close_matches(
        name, sorted(identifier for identifier in known if not identifier.startswith("_")), 10
    ):
        if near != name and (isinstance(scope, TypeName) or proxies.look_up(python, near) or cuda_member(scope, near)):
            return f" Did you mean {near}?"
    return ""


def signatures(function: Function) -> list[str]:
    """Gives the overloads as cppyy prints them, which leaves out templates that it never instantiated."""
    python = python_scope(function.scope)
    is_constructor = function.unqualified == type_names.unqualified(function.scope.name)
    name = "__init__" if is_constructor else function.unqualified.replace("operator()", "__call__")
    overloads = getattr(python, name, None)
    lines = (
        (overloads.__doc__ or "").splitlines()
        if isinstance(overloads, proxies.Overload | proxies.FunctionTemplate)
        else []
    )
    return [line.replace(" ::", " ") for line in lines if "(internal)" not in line]


def cuda_member(scope: Namespace | TypeName, name: str) -> Entity | Variable | None:
    """Gives what a name in the scope means in `cudadef` code, or None if it means nothing there."""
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
    """Gives the function of `cudadef` code in place of the host's, if only the former is the user's.

    So the user's own `gamma` or `random` hides that of the C library.
    """
    if not session.cuda_chunks or not isinstance(function.scope, Namespace):
        return function
    mention = re.compile(rf"\b{re.escape(function.unqualified)}\b")
    host = (text for c in session.chunks for text in (c.source, *(h.decode("latin-1") for h in c.headers.values())))
    if not any(mention.search(chunk.source) for chunk in session.cuda_chunks) or any(map(mention.search, host)):
        return function
    in_cuda = cuda_member(function.scope, function.unqualified)
    if isinstance(in_cuda, Function) and not probe.cuda_oracle().kind_of(in_cuda.spelling, built_in=True):
        return replace(function, scope=in_cuda.scope)
    return function


def type_name(spelling: str, cuda_edition: int = 0) -> TypeName:
    """Gives the entity for the type that `spelling` names. Raises `Refusal` if that is `void` or no type."""
    ctype = probe.type_named(spelling, cuda_edition)
    if isinstance(ctype, Void):
        raise Refusal("void cannot be used as a value")
    return TypeName(ctype)


def instantiate(template: Function | ClassTemplate, index: object) -> Function | TypeName:
    """Gives what `template[index]` means."""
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
    """Gives what the attribute `name` of a scope means, in its latest version if a notebook has redefined it.

    Raises `Refusal` if a namespace has no such name. A name that a class seems to lack is taken for a variable, as
    cppyy hides some members, and the compiler then decides.
    """
    refuse_override(scope, name)
    python = python_scope(scope)
    if not (current := session.renamed.get(f"{scope.name}::{name}".removeprefix("::"), name)):
        raise Refusal(f"the C++ {name} is no longer defined")
    name, qualified = current, f"{scope.name}::{current}".removeprefix("::")
    if scope == Namespace("") and name not in intrinsics.EXTREMES and proxies.look_up(python, name) is None:
        if not session.cuda_chunks:
            intrinsics.declare([name])
    value = proxies.look_up(python, name)
    if value is None and (isinstance(scope, Namespace) or python is None) and (in_cuda := cuda_member(scope, name)):
        return in_cuda
    holders = [*getattr(type(python), "__mro__", ()), *getattr(python, "__mro__", ())]
    if proxies.is_enum(python) or any(isinstance(vars(holder).get(name), proxies.DataMember) for holder in holders):
        return _variable(scope, name)
    if isinstance(value, proxies.Overload | proxies.FunctionTemplate | proxies.Maker) or inspect.isroutine(value):
        return _preferring_cuda(Function(scope, name))
    if named := entity(value):
        return named
    if value is None and isinstance(scope, Namespace):
        raise Refusal(f"cppyy knows no C++ named {qualified}.{suggestion(scope, name)}")
    return _variable(scope, name)


def template_argument(value: object) -> str:
    """Gives C++ for what cppyy accepts between the brackets of `template[...]`. Raises `Refusal` for anything else."""
    if isinstance(value, tuple):
        return ", ".join(map(template_argument, value))
    if isinstance(value, str):
        return renaming.in_type(cling.expanded(value))
    if isinstance(value, int) and proxies.is_enum(type(value)):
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
