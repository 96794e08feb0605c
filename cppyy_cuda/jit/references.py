"""What a Python function refers to through its globals and closure, and theirs in turn."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from cppyy_cuda.cxx import lexer
from cppyy_cuda.reflect import cling, entities
from cppyy_cuda.reflect.hosts import host

_LIBRARIES = frozenset({"numba", "numpy", "cuda", "cppyy", "cppyy_cuda", *sys.stdlib_module_names})


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for const in code.co_consts if isinstance(const, CodeType) for inner in _codes(const))]


def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


def is_compiled(value: Any) -> bool:
    """Says whether it is a dispatcher of either target."""
    return not entities.is_cppyys(value) and hasattr(type(value), "get_call_template")


def walk(function: Any) -> Iterator[Any]:
    """Code objects, and every other value that is no function, tuple or module of the user's."""
    seen: set[int] = set()
    pending: list[tuple[Any, list[str]]] = [(function, [])]
    while pending:
        value, names = pending.pop()
        if is_compiled(value):
            value = value.py_func
        if inspect.isfunction(value) and (value is function or _is_users(value.__module__)):
            if id(value) not in seen:
                seen.add(id(value))
                yield from (codes := _codes(value.__code__))
                names = [name for code in codes for name in code.co_names]
                found = [*inspect.getclosurevars(value).nonlocals.values(), value.__defaults__]
                found += [value.__globals__[name] for name in names if name in value.__globals__]
                pending += [(item, names) for item in found]
        elif inspect.ismodule(value) and _is_users(value.__name__) and not host.is_alias_of_cppyy(value):
            if (key := hash((id(value), tuple(names)))) not in seen:
                seen.add(key)
                pending += [(vars(value)[name], names) for name in names if name in vars(value)]
        elif isinstance(value, tuple):
            pending += [(item, names) for item in value]
        else:
            yield value


def leads_to_cpp(value: Any) -> bool:
    return entities.is_cppyys(value) or value is sys.modules["cppyy"] or host.is_alias_of_cppyy(value)


def names_cpp(function: Any) -> bool:
    return any(map(leads_to_cpp, walk(function)))


def may_give_cpp(value: Any) -> bool:
    return leads_to_cpp(value) or (is_compiled(value) and names_cpp(value))


def identifiers(function: Any) -> set[str]:
    """Those that may be C++ names: attributes, and the text of template arguments."""
    codes = [value for value in walk(function) if isinstance(value, CodeType)]
    texts = [repr(const) for code in codes for const in code.co_consts if isinstance(const, str | tuple)]
    return {name for code in codes for name in code.co_names} | lexer.identifiers(" ".join(texts).replace("'", " "))


def _describe(value: Any) -> object:
    if isinstance(value, CodeType):
        constants = [sorted(c, key=repr) if isinstance(c, frozenset) else c for c in value.co_consts]
        return value.co_code, value.co_names, [c for c in constants if not isinstance(c, CodeType)]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
        return type(value).__name__, value
    if isinstance(value, cling.Overload):
        return value.im_class.__cpp_name__, value.__name__, value.__doc__
    if isinstance(value, cling.Scope):
        return value.__cpp_name__
    if entities.is_cppyys(value) and (entity := entities.entity(value)):
        return entity.name
    return type(value).__name__, str(getattr(value, "__name__", None) or getattr(value, "name", ""))


def fingerprint(function: Any) -> list[object]:
    return [_describe(value) for value in walk(function)]
