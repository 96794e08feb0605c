"""Every use of cppyy's private names and of Cling's own interface. tests/test_assumptions.py has what they assume."""

import ctypes
import functools
import gc
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

import cppyy
import cppyy.types

from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.hosts.base import OWN_MARK, Listener
from cppyy_cuda.reflect.session import session

HEADERS = Path(__file__).parent / "headers"

Scope: Any = cppyy.types.Scope
Instance: Any = cppyy.types.Instance
Overload: Any = cppyy.types.Function
FunctionTemplate: Any = cppyy._backend.TemplateProxy
ClassTemplate: Any = cppyy._backend.Template
DataMember: Any = cppyy.types.DataMember
Null: Any = type(cppyy.nullptr)
# cppyy has Python objects of its own for these names of the standard library.
Maker: Any = type(cppyy.gbl.std.make_shared)
ClassMaker: Any = cppyy.py_make_smartptr
move: Any = cppyy.gbl.std.move

_interpreter = cppyy.gbl.gInterpreter
_declare = _interpreter.Declare
_PUBLIC, _STATIC, _VIRTUAL_BASE, _ENUM = 0x200, 0x4000, 0x200000, 0x8
_HAS_VIRTUAL = 0x1000
_RTLD_DL_SYMENT, _STB_WEAK = 1, 2
_serial = itertools.count()
_UNRESERVED_NAME = re.compile(r"\b(?!cppyy_cuda|defined\b)[A-Za-z]\w*", re.ASCII)
_STANDARDS = {"202002L": "c++20", "201703L": "c++17"}
own_inputs = 0  # This counts what we have given Cling.


@dataclass(frozen=True)
class Outcome:
    accepted: bool
    diagnostics: str


def declare_as_is(source: str) -> Outcome:
    """Gives Cling our own text, unseen by the journal and open to the user's macros."""
    global own_inputs
    with session.transaction(), cppyy._stderr_capture() as captured:
        own_inputs += 1
        accepted = _declare(f"{OWN_MARK}{source}")
    return Outcome(bool(accepted), captured.err)


@dataclass
class _MacroNames:
    """Which names are known to be macros or not. It is guarded by the session's lock, and emptied by any directive."""

    known: dict[str, bool] = field(default_factory=dict)
    may_have_any: bool = False


_macro_names = _MacroNames()


def note_directives() -> None:
    """Is told that the user may have changed a macro."""
    _macro_names.known.clear()
    _macro_names.may_have_any = True


def _users_macros(text: str) -> list[str]:
    if not _macro_names.may_have_any:
        return []
    names, known = set(_UNRESERVED_NAME.findall(text)), _macro_names.known
    if unknown := names - known.keys():
        defined = macros_among(unknown)
        known.update({name: name in defined for name in unknown})
    return sorted(name for name in names if known[name])


def declare(source: str, included: str = "") -> Outcome:
    """Gives Cling our own C++, unseen by the journal, with no macro for any name in it or in the `included` text."""
    with session.transaction():
        hidden = _users_macros(source + included)
        if not hidden:
            return declare_as_is(source)
        # These are inputs of their own, as Cling takes back the directives of one that fails only in part.
        declare_as_is("".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in hidden))
        try:
            return declare_as_is(source)
        finally:
            declare_as_is("".join(f'#pragma pop_macro("{name}")\n' for name in hidden))


def warning_of(source: str, *groups: str) -> str:
    """`source` with these of Clang's warnings on, whatever the user's options and pragmas say."""
    on = "".join(f'#pragma clang diagnostic warning "-W{group}"\n' for group in groups)
    return f"#pragma clang diagnostic push\n{on}{source}\n#pragma clang diagnostic pop"


def _messages(source: str) -> str:
    return declare_as_is(warning_of(source, "#pragma-messages")).diagnostics


@functools.cache
def load(header: Path) -> None:
    outcome = declare(f'#include "{header}"', header.read_text())
    if not outcome.accepted:
        raise ImportError(f"Cling rejected {header}:{outcome.diagnostics}")


def load_own_headers() -> None:
    for name in ("conditions.h", "probe.h", "forms.h"):
        load(HEADERS / name)


@functools.cache
def first_input() -> int:
    """Gives the number of the first input that came after we were imported."""
    numbers = re.findall(r"input_line_(\d+)", _messages('#pragma message("")'))
    return int(numbers[0]) if numbers else 0


def was_in_use() -> bool:
    """Says whether Cling may have had input of the user's before we were imported."""
    return first_input() != host.inputs_at_start + 1


@functools.cache
def language_version() -> str:
    """Gives Cling's `__cplusplus`, where it is one that we know. No option can silence this answer."""
    known = (version for version in _STANDARDS if declare_as_is(f"static_assert(__cplusplus == {version});").accepted)
    return next(known, "")


def standard() -> str:
    """Gives the host's C++ standard as `-std` takes it."""
    if language_version() not in _STANDARDS:
        raise CompileError(
            "Cling runs neither C++17 nor C++20, which are what the device's compiler has. Take any other -std out of "
            "EXTRA_CLING_ARGS, or with conda-forge's ROOT, install root_cxx_standard=20."
        )
    return _STANDARDS[language_version()]


@functools.cache
def reads_trigraphs() -> bool:
    return declare_as_is('static_assert(sizeof("??=") == 2);').accepted


def macros_among(names: Iterable[str]) -> set[str]:
    trial = '#ifdef {0}\n#pragma message("defined {0}")\n#endif\n'
    trials = "".join(map(trial.format, names))
    return set(re.findall(r"warning: defined (\w+)", _messages(trials))) if trials else set()


def _spelled_out(texts: Mapping[str, str], condition: str) -> dict[str, str]:
    """Gives each text with its macros expanded, where the `condition` on its key holds."""
    source = "#define CPPYY_CUDA_TEXT(...) #__VA_ARGS__\n#define CPPYY_CUDA_VALUE(...) CPPYY_CUDA_TEXT(__VA_ARGS__)\n"
    for key, text in texts.items():
        source += f'#if {condition.format(key)}\n#pragma message("{key}=" CPPYY_CUDA_VALUE({text}))\n#endif\n'
    return dict(re.findall(r"warning: (\w+)=(.*?) ?\[-W#pragma-messages\]", _messages(source)))


def macro_values(names: Iterable[str]) -> dict[str, str]:
    return _spelled_out({name: name for name in names}, "defined({})")


def expanded(text: str) -> str:
    """Gives C++ that the user wrote in Python without its macros, which generated code does not have."""
    with session.lock:
        return _spelled_out({"text": text}, "1").get("text", text) if _users_macros(text) else text


def _let_captures_nest() -> None:
    """We ask Cling things in the middle of a `cppdef`, whose own capture of the diagnostics must survive that."""
    begin, end = cppyy._begin_capture_stderr, cppyy._end_capture_stderr
    so_far: list[str] = []

    def begin_nested() -> None:
        has_begun = False
        try:
            with session.transaction():
                session.lock.acquire()
                if so_far:
                    so_far[-1] += end()
                so_far.append("")
                begin()
                has_begun = True
        except BaseException:  # After an interrupt here, cppyy would never end the capture.
            if has_begun:
                end_nested()
            raise

    def end_nested() -> str:
        with session.transaction():
            text = so_far.pop() + end()
            if so_far:
                begin()
            session.lock.release()
        return str(text)

    cppyy._begin_capture_stderr, cppyy._end_capture_stderr = begin_nested, end_nested


def intercept(listener: Listener) -> None:
    _let_captures_nest()
    host.intercept(listener)


def on_load(loaded: Callable[[str], None]) -> None:
    """Report each library that `cppyy.load_library` loads."""
    system = cppyy.gbl.gSystem
    original = system.Load

    def load(name: str, *more: Any) -> Any:
        with session.transaction():
            if (status := original(name, *more)) != -1:
                loaded(os.path.abspath(name) if os.path.isfile(name) else name)
        return status

    type(system).Load = staticmethod(load)


def symbol_address(symbol: str) -> int:
    """Where Cling or a loaded library has a linker symbol, or 0."""
    with session.transaction(), cppyy._stderr_capture():
        found = _interpreter.FindSym(symbol)
    return 0 if found is cppyy.nullptr else int(cppyy.addressof(found))


def is_bound_weakly(symbol: str) -> bool:
    """Says whether the definition that the host uses is a weak one of a loaded library."""
    address, details, entry = symbol_address(symbol), (ctypes.c_void_p * 4)(), ctypes.c_void_p()
    if not ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), details, ctypes.byref(entry), _RTLD_DL_SYMENT):
        return False
    # The binding is the upper half of the fifth byte of an ELF symbol.
    return entry.value is not None and ctypes.c_ubyte.from_address(entry.value + 4).value >> 4 == _STB_WEAK


def has_read(path: str) -> bool:
    """Says whether Cling has read the very file that an absolute path leads to now, under any name."""
    with session.lock:
        return bool(_interpreter.IsLoaded(path))


def finds_header(operand: str) -> bool:
    """Gives Cling's answer to `__has_include`. It takes a name with its quotes or brackets."""
    return "warning: found" in _messages(f'#if __has_include({operand})\n#pragma message("found")\n#endif')


def added_include_dirs() -> list[str]:
    return [os.path.abspath(flag[2:]) for flag in shlex.split(str(_interpreter.GetIncludePath()))]


@functools.cache
def system_include_dirs() -> list[str]:
    load_own_headers()
    lines = str(cppyy.gbl.cppyy_cuda.probe.include_options[type(_interpreter)]()).splitlines()
    dirs = (os.path.abspath(path) for flag, path in itertools.pairwise(lines) if flag.endswith("isystem"))
    return [path for path in dict.fromkeys(dirs) if os.path.isdir(path)]


def command_line_defines() -> list[str]:
    flags = iter(shlex.split(os.environ.get("EXTRA_CLING_ARGS", "")))
    return [flag[2:] or next(flags, "") for flag in flags if flag.startswith("-D")]


@functools.cache
def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    function.restype = ctypes.c_void_p
    text = function(symbol.encode(), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return name


def instance_address(instance: Any) -> int:
    if not (address := int(cppyy.addressof(instance))):
        raise Refusal(f"this {type(instance).__cpp_name__} is a null pointer")
    return address


def is_owned_by_python(instance: Any) -> bool:
    """Such an instance is an allocation of its own, and no part of another object."""
    return bool(instance.__python_owns__)


def dynamic_type(address: int) -> tuple[str, int]:
    """The class and the start of the complete object around a polymorphic one, from its vtable."""
    word = ctypes.c_long.from_address
    vtable = word(address).value
    mangled = ctypes.string_at(word(word(vtable - 8).value + 8).value).decode().lstrip("*")
    return demangle(f"_ZTS{mangled}").removeprefix("typeinfo name for "), address + word(vtable - 16).value


def look_up(scope: Any, name: str) -> Any:
    """`getattr`, or None, without the errors that Cling prints as cppyy tries templates out."""
    with session.transaction(), cppyy._stderr_capture():
        try:
            return cast(Any, type(scope)).__getattribute__(scope, name)
        except (AttributeError, TypeError):
            return None


def fall_back(namespace: Any, find: Callable[[Any, str], Any]) -> None:
    """Have `find` supply the attributes that cppyy lacks. Each namespace has a metaclass of its own."""
    type(namespace).__getattr__ = find


def guard_assignments(namespace: Any, check: Callable[[Any, str], None]) -> None:
    """Lets `check` raise before an attribute is set. cppyy would take a name that it lacks for a Python attribute."""
    metaclass: Any = type(namespace)

    def assign(scope: Any, name: str, value: Any) -> None:
        check(scope, name)
        Scope.__setattr__(scope, name, value)

    metaclass.__setattr__ = assign


def unbound(method: Any) -> tuple[Any, Any]:
    """Gives the object that a method is bound to and the method of its class, or else None and the value itself."""
    if isinstance(method, Overload) and method.im_self is not None:
        return method.im_self, getattr(type(method.im_self), method.__name__)
    held = [part for part in gc.get_referents(method) if isinstance(part, Instance)]
    if isinstance(method, FunctionTemplate) and held:
        owner = next(cls for cls in type(held[0]).__mro__ if method in vars(cls).values())
        return held[0], next(member for member in vars(owner).values() if member == method)
    return None, method


def is_namespace(scope: Any) -> bool:
    return isinstance(scope, Scope) and repr(scope).startswith("<namespace")


def template_arguments(proxy: Any) -> str:
    """What was put in brackets after a function template, which only the garbage collector is told."""
    bound_to, *arguments = gc.get_referents(proxy) or [None]
    if isinstance(bound_to, Instance):
        raise Refusal("a C++ method is bound to an object: pass the object, and call the method on it")
    return expanded(next((text for text in (bound_to, *arguments) if isinstance(text, str)), ""))


def is_smart_pointer(cls: Any) -> bool:
    """Says whether cppyy shows an instance of the class as the object that it points to."""
    with session.lock:
        return host.is_smart_pointer(cls)


def is_enum(python_type: Any) -> bool:
    return isinstance(python_type, type) and issubclass(python_type, int) and "__underlying" in vars(python_type)


def is_python_subclass(cls: Any) -> bool:
    return bool(cls.__cpp_name__.startswith("__cppyy_internal::"))


@dataclass(frozen=True)
class Member:
    name: str
    type_name: str
    offset: int
    size: int
    extents: tuple[int, ...]
    public: bool
    enum: bool


@dataclass(frozen=True)
class ReflectedBase:
    name: str
    offset: int | None  # None for a virtual base


def _defined_class(class_name: str) -> Any:
    """Gives Cling's record of a class, or None if it has no definition."""
    info = _interpreter.ClassInfo_Factory(class_name)
    return info if _interpreter.ClassInfo_IsValid(info) and _interpreter.ClassInfo_IsLoaded(info) else None


def members(class_name: str) -> tuple[list[Member], list[ReflectedBase]] | None:
    """The non-static data members and direct bases of a class, or None if Cling has no definition of it."""
    with session.transaction(), cppyy._stderr_capture():
        if (info := _defined_class(class_name)) is None:
            return None
        return list(_data_members(info)), list(_bases(info))


class Definition(NamedTuple):
    full_name: str
    file: str  # This is relative to a folder of the include path.


def definition_of(class_name: str) -> Definition | None:
    with session.transaction(), cppyy._stderr_capture():
        if (info := _defined_class(class_name)) is None:
            return None
        return Definition(str(_interpreter.ClassInfo_FullName(info)), str(_interpreter.ClassInfo_FileName(info)))


def size_of(class_name: str) -> int:
    with session.lock:
        info = _interpreter.ClassInfo_Factory(class_name)
        size = int(_interpreter.ClassInfo_Size(info))
        _interpreter.ClassInfo_Delete(info)
    return size


def is_polymorphic(class_name: str) -> bool:
    return bool(_interpreter.ClassInfo_ClassProperty(_interpreter.ClassInfo_Factory(class_name)) & _HAS_VIRTUAL)


def _data_members(info: Any) -> Iterator[Member]:
    at = _interpreter
    member = host.data_members(info)
    while at.DataMemberInfo_Next(member):
        flags = at.DataMemberInfo_Property(member)
        if not flags & _STATIC:
            yield Member(
                str(at.DataMemberInfo_Name(member)),
                str(at.DataMemberInfo_TypeTrueName(member)),
                at.DataMemberInfo_Offset(member),
                at.DataMemberInfo_TypeSize(member),
                tuple(at.DataMemberInfo_MaxIndex(member, axis) for axis in range(at.DataMemberInfo_ArrayDim(member))),
                bool(flags & _PUBLIC),
                bool(flags & _ENUM),
            )
    at.DataMemberInfo_Delete(member)


def _bases(info: Any) -> Iterator[ReflectedBase]:
    at = _interpreter
    base = at.BaseClassInfo_Factory(info)
    while at.BaseClassInfo_Next(base, 1):
        virtual = at.BaseClassInfo_Property(base) & _VIRTUAL_BASE
        yield ReflectedBase(str(at.BaseClassInfo_FullName(base)), None if virtual else at.BaseClassInfo_Offset(base))
    at.BaseClassInfo_Delete(base)


@dataclass(frozen=True)
class Parameter:
    name: str
    type_name: str
    default: str


def _overloads(scope: str, name: str) -> tuple[Any, list[Any]]:
    if not scope:  # Cling lists no overloads of the global namespace, but does those that another one uses
        scope = f"cppyy_cuda_overloads_{next(_serial)}"
        if not declare(f"namespace {scope} {{ using ::{name}; }}").accepted:
            return cppyy.nullptr, []
        return cppyy.nullptr, _overloads(scope, name)[1]
    info = _interpreter.ClassInfo_Factory(scope)
    return info, host.overloads(info, name)


def overloads(scope: str, name: str, template_arguments: str, argument_types: str) -> list[list[Parameter]]:
    """The parameters of each overload, with a template's as deduced for `argument_types`."""
    with session.transaction(), cppyy._stderr_capture():
        info, found = _overloads(scope, name)
        found.append(_interpreter.GetFunctionWithPrototype(info, name + template_arguments, argument_types))
        lists = [list(_parameters(d)) for d in found if d is not cppyy.nullptr and d]
    return [parameters for i, parameters in enumerate(lists) if parameters not in lists[:i]]


def _parameters(declaration: Any) -> Iterator[Parameter]:
    at = _interpreter
    argument = at.MethodArgInfo_Factory(at.MethodInfo_Factory(declaration))
    while at.MethodArgInfo_Next(argument):
        yield Parameter(
            str(at.MethodArgInfo_Name(argument)),
            str(at.MethodArgInfo_TypeNormalizedName(argument)),
            str(at.MethodArgInfo_DefaultValue(argument) or ""),
        )


lock = session.lock  # for callers that have yet to move to the session's record
