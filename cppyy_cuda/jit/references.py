"""Finds what a Python function refers to through its globals, closure and defaults, and theirs in turn.

It is a reachability search over the user's functions, modules and tuples, by the names in their bytecode, and it runs
nothing. The answers say whether a function uses C++ at all, and which C++ names its pickle must carry.
"""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import TypeGuard

from cppyy_cuda.cxx import lexer
from cppyy_cuda.jit.backends.protocols import Dispatcher
from cppyy_cuda.marshal.per_thread import unwrapped
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.hosts import host

_LIBRARIES = frozenset({"numba", "numba_cuda_mlir", "numpy", "cuda", "cppyy", "cppyy_cuda", *sys.stdlib_module_names})


def codes_of(code: CodeType) -> list[CodeType]:
    """Returns a code object and those of all the functions nested in it."""
    return [code, *(inner for const in code.co_consts if isinstance(const, CodeType) for inner in codes_of(const))]


def is_users(module: str | None) -> bool:
    """Says whether a module is none of Python's, NumPy's, Numba's, cppyy's or ours."""
    return (module or "").partition(".")[0] not in _LIBRARIES


def is_compiled(value: object) -> TypeGuard[Dispatcher]:
    """Says whether a value is a dispatcher of either target."""
    return not entities.is_cppyys(value) and hasattr(type(value), "get_call_template")


def is_helper(value: object) -> bool:
    """Says whether a value is a dispatcher, or a plain function of the user's, as one under `register_jitable` is."""
    return (
        is_compiled(value) or not entities.is_cppyys(value) and inspect.isfunction(value) and is_users(value.__module__)
    )


def walk(function: object) -> Iterator[object]:
    """Yields the code objects that a function or dispatcher leads to, and the other values that they name.

    The user's functions, dispatchers, modules and tuples are entered, and not yielded. Those of Numba, NumPy, cppyy and
    the standard library are yielded as they are.
    """
    seen: set[int] = set()
    pending: list[tuple[object, list[str]]] = [(function, [])]
    while pending:
        value, names = pending.pop()
        if is_compiled(value):
            value = value.py_func
        if inspect.isfunction(value) and (value is function or is_users(value.__module__)):
            if id(value) not in seen:
                seen.add(id(value))
                yield from (codes := codes_of(value.__code__))
                names = [name for code in codes for name in code.co_names]
                referred = [*inspect.getclosurevars(value).nonlocals.values(), value.__defaults__]
                referred += [value.__globals__[name] for name in names if name in value.__globals__]
                pending += [(item, names) for item in referred]
        elif inspect.ismodule(value) and is_users(value.__name__) and not host.is_alias_of_cppyy(value):
            if (key := hash((id(value), tuple(names)))) not in seen:
                seen.add(key)
                pending += [(vars(value)[name], names) for name in names if name in vars(value)]
        elif isinstance(value, tuple):
            pending += [(item, names) for item in value]
        else:
            yield value


def leads_to_cpp(value: object) -> bool:
    """Says whether a value is one of cppyy's, or a module that leads to those, such as `cppyy` or `ROOT`."""
    return entities.is_cppyys(unwrapped(value)) or value is sys.modules["cppyy"] or host.is_alias_of_cppyy(value)


def names_cpp(function: object) -> bool:
    """Says whether a function, or anything that it refers to, names C++."""
    return any(map(leads_to_cpp, walk(function)))


def may_give_cpp(value: object) -> bool:
    """Says whether using, calling or indexing a value may give a C++ value. A module's attributes are not entered."""
    return leads_to_cpp(value) or (is_helper(value) or isinstance(value, tuple)) and names_cpp(value)


def identifiers(function: object) -> set[str]:
    """Returns the identifiers that may be C++ names in a function: attributes, globals, and those in its strings.

    Strings count because they may be template arguments, as in `gbl.f["Point"]`.
    """
    codes = [value for value in walk(function) if isinstance(value, CodeType)]
    texts = [repr(const) for code in codes for const in code.co_consts if isinstance(const, str | tuple)]
    return {name for code in codes for name in code.co_names} | lexer.identifiers(" ".join(texts).replace("'", " "))
