"""Describes all that the compiled form of a Python function depends on, in terms that hold in another process too.

A function comes in, and a nested list of plain values goes out, for the key of `cache=True`. It is a depth-first walk
over the function's code, globals, closure and defaults, and from there over helpers with their options and signatures,
the attributes of modules, and what `@overload` has registered. Only the kinds of value listed in `_Walk.describe` are
understood. Any other means that there is no fingerprint, and so the kernel is not cached.
"""

import dis
import enum
import functools
import hashlib
import inspect
import itertools
import os
from collections import defaultdict
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba import types

from cppyy_cuda import dump
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends import extensions
from cppyy_cuda.jit.backends.extensions import Extension
from cppyy_cuda.reflect import entities, proxies

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
_PARTS_OF_CODE = """co_code co_names co_varnames co_freevars co_cellvars co_argcount co_posonlyargcount co_flags
co_kwonlyargcount co_exceptiontable co_qualname""".split()


class _NotUnderstoodError(Exception):
    """The walk has met a value whose effect on the code it cannot describe."""


def _is_of_a_library(value: object) -> bool:
    """Says whether a function or class is Python's, NumPy's or Numba's, so that its name and a version define it."""
    module = getattr(value, "__module__", None)
    return isinstance(value, np.ufunc) or isinstance(module, str) and not references.is_users(module)


def _of_cppyy(value: object) -> object:
    """Describes a C++ entity by its name. The rest of the key covers what the name means."""
    if isinstance(value, proxies.Overload):
        return value.im_class.__cpp_name__, value.__name__, value.__doc__
    if isinstance(value, proxies.Scope):
        return value.__cpp_name__
    if not isinstance(value, proxies.Instance) and (entity := entities.entity(value)):
        return entity.name, getattr(entity, "parameters", None)
    raise _NotUnderstoodError(type(value).__name__)


class _Walk:
    """One walk from `root`. A value that it meets again is described by the number of its first visit."""

    def __init__(self, root: object) -> None:
        self.root = root
        self.visits: dict[int, tuple[int, object]] = {}  # It holds each value, so that no id is used twice.
        self.modules: list[ModuleType] = []
        self.attribute_names: set[str] = set()
        self.extensions: dict[int, list[Extension]] = defaultdict(list)
        self.implicit: list[Extension] = []  # The user has added these to operators, methods or library functions.
        for extension in extensions.registered():
            self.extensions[id(extension.extends)].append(extension)
            if extension.chooser and not _is_of_a_library(extension.chooser):
                if isinstance(extension.extends, str) or _is_of_a_library(extension.extends):
                    self.implicit.append(extension)

    def describe(self, value: object) -> object:
        """Returns plain values that differ whenever `value` would compile to other code."""
        if type(value) in _PLAIN:
            return repr(value)
        if type(value) in (tuple, list) or isinstance(value, tuple) and hasattr(value, "_fields"):
            assert isinstance(value, tuple | list)
            return self.describe(type(value)), [self.describe(item) for item in value]
        if isinstance(value, frozenset | set):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, dict):
            return [self.describe(item) for item in value.items()]
        if isinstance(value, enum.Enum):
            return type(value).__qualname__, value.name, self.describe(value.value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return repr(value.dtype), value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, int | float):  # cppyy's enumerators are such.
            return type(value).__qualname__, getattr(value, "__cpp_name__", ""), repr(value + 0)
        if isinstance(value, np.dtype) or isinstance(value, types.Type) and _is_of_a_library(type(value)):
            return repr(value), str(value)
        if entities.is_cppyys(value):
            return _of_cppyy(value)
        if id(value) in self.visits:
            return self.visits[id(value)][0]
        self.visits[id(value)] = len(self.visits), value
        return self._with_identity(value)

    def _with_identity(self, value: object) -> object:
        if references.leads_to_cpp(value):
            return "cppyy"
        if isinstance(value, ModuleType):
            self.modules.append(value)
            return value.__name__
        if isinstance(value, CodeType):
            self.attribute_names.update(value.co_names, (const for const in value.co_consts if isinstance(const, str)))
            return [getattr(value, part) for part in _PARTS_OF_CODE], self.describe(value.co_consts)
        if references.is_compiled(value):
            compiled = [] if value.py_func is self.root else extensions.device_code_of(value)
            return self.describe((value.py_func, extensions.declaration_of(value))), compiled
        if body := extensions.body_of_intrinsic(value):
            return "intrinsic", self.describe(body)
        if isinstance(value, FunctionType) and (value is self.root or not _is_of_a_library(value)):
            return self._function(value)
        if isinstance(value, enum.EnumType):
            return self.describe(dict(value.__members__))
        if isinstance(value, type) and issubclass(value, tuple | BaseException):
            return value.__module__, value.__qualname__, self.describe(getattr(value, "_fields", None))
        if _is_of_a_library(value) and (inspect.isroutine(value) or isinstance(value, type | np.ufunc)):
            return getattr(value, "__module__", ""), getattr(value, "__qualname__", getattr(value, "__name__", ""))
        raise _NotUnderstoodError(type(value).__name__)

    def _function(self, function: FunctionType) -> object:
        scope = function.__globals__
        named = {name: scope[name] for name in _global_names(function.__code__) if name in scope}
        try:
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:
            raise _NotUnderstoodError("empty cell") from None
        own = self.describe((function.__code__, named, cells, function.__defaults__, function.__kwdefaults__))
        return own, [self._extension(extension) for extension in self.extensions[id(function)]]

    def _extension(self, extension: Extension) -> object:
        if extension.chooser is None:
            raise _NotUnderstoodError("low-level extension of Numba")
        compiled = [extensions.device_code_of(made) for made in extension.compiled if references.is_compiled(made)]
        extends = (
            extension.extends if isinstance(extension.extends, str) else getattr(extension.extends, "__name__", "")
        )
        return extends, self.describe((extension.chooser, extension.options)), compiled

    def attributes(self) -> list[object]:
        """Describes each attribute of a module that any code of the walk names, as a module may be passed around.

        That may lead to more code and more modules, so it iterates to a fixed point. Of a library's module only the
        numbers count, and the modules inside it.
        """
        described: dict[tuple[int, str], object] = {}
        while new := set(itertools.product(range(len(self.modules)), self.attribute_names)) - described.keys():
            for number, name in sorted(new):
                module = self.modules[number]
                if references.is_users(module.__name__):
                    value = getattr(module, name, None)
                elif not isinstance(value := vars(module).get(name), int | float | complex | ModuleType):
                    value = None
                described[number, name] = None if value is None else self.describe(value)
        return [item for item in described.items() if item[1] is not None]

    def run(self) -> list[object]:
        """Describes the root, the extensions that it may use without naming them, and the modules of both."""
        return [self.describe(self.root), [self._extension(each) for each in self.implicit], self.attributes()]


@functools.lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> list[str]:
    """Returns the globals that a code object reads, or one that is nested in it."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return own + [name for const in code.co_consts if isinstance(const, CodeType) for name in _global_names(const)]


def of(function: object) -> list[object] | None:
    """Returns a description that changes whenever the function's compiled form would, or None if there is none.

    Call it before the function is compiled, as compiling adds to the helpers that it describes.
    """
    try:
        described = _Walk(function).run()
    except _NotUnderstoodError as error:
        dump.log.debug("the function has no fingerprint, as it refers to a %s", error)
        return None
    return [described, np.__version__, sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))]
