"""Functions that were compiled from C++. Call them from kernels of numba-cuda or numba-cuda-mlir.

Python can also call one that was exported as a ufunc, with arrays of NumPy, CuPy, PyTorch or Numba.

`dtypes` has the dtype of each struct, by its name. `cppyy_cuda.export` wrote this package, and this file is the same in
all of them. It reads manifest.json, and gives Numba an overload for each function, which picks the signature that fits
the arguments best and calls its compiled code. Version 2 of the manifest has:

- "format", "toolkit": the versions of this format and of CUDA. "stamp": a random id, which is in each symbol below.
- "functions": for each name its overloads, each with a "symbol", "parameters" and the dtypes of its "results". Unless
  the result "is_returned", the symbol also takes an address for each number of those. The "paths" are the indices
  of each result in nested tuples. A ufunc has the names of each parameter's "cores". "dtypes": the structs.
- "code": for each compute capability "cc", one "ltoir" file, in which the linker sees only those symbols.
- "files", "checksum": checksums, by which the next export tells what it may replace.
"""

import collections as _collections
import functools as _functools
import importlib as _importlib
import importlib.util as _util
import json as _json
from collections.abc import Callable as _Callable
from pathlib import Path as _Path
from typing import Any as _Any

import numpy as _np
from cuda.bindings import nvjitlink as _nvjitlink

# Each name of this module but `dtypes` starts with an underscore, which no exported name does.
__format_version__ = 2
_Json = dict[str, _Any]
_Function = _Callable[..., object]

_HERE = _Path(__file__).parent
_MANIFEST: _Json = _json.loads((_HERE / "manifest.json").read_text())
if _MANIFEST.get("format") != __format_version__:
    raise ImportError(
        f"{__name__} has a manifest of format version {_MANIFEST.get('format')}, and a loader for version "
        f"{__format_version__}. Its files are from different exports: export or install it again."
    )
# The code is read now, as a later export into this folder deletes it.
_FILES = {code["ltoir"]: (_HERE / code["ltoir"]).read_bytes() for code in _MANIFEST["code"]}
_HAS_UFUNCS = any("cores" in overload for overloads in _MANIFEST["functions"].values() for overload in overloads)
_ARRAYS: _Any = _HAS_UFUNCS and _importlib.import_module(f"._arrays_{_MANIFEST['stamp']}", __name__)


def _dtype(described: _Json | str) -> _np.dtype[_np.generic]:
    if isinstance(described, str):
        return _np.dtype(described)
    if "base" in described:
        return _np.dtype((_dtype(described["base"]), tuple(described["shape"])))
    return _np.dtype(described | {"formats": [_dtype(part) for part in described["formats"]]})  # type: ignore


dtypes = {name: _dtype(described) for name, described in _MANIFEST["dtypes"].items()}


def _code_for(capability: tuple[int, ...] | None) -> _Json:
    """Returns the newest entry of "code" that the device can run, or with no device the oldest."""
    built, installed = tuple(_MANIFEST["toolkit"]), tuple(_nvjitlink.version())
    if installed < built or installed[0] != built[0]:
        raise RuntimeError(
            f"{__name__} was compiled with CUDA {built[0]}.{built[1]}, and needs an nvJitLink {built[0]} that is no "
            f"older. This one is {installed[0]}.{installed[1]}."
        )
    fitting: list[_Json] = [c for c in _MANIFEST["code"] if capability is None or tuple(c["cc"][:2]) <= capability]
    if not fitting:
        lowest = tuple(_MANIFEST["code"][0]["cc"])
        raise RuntimeError(f"{__name__} needs a GPU of compute capability {lowest}, and this one has {capability}.")
    return fitting[-1 if capability else 0]


def _layout(dtype: _np.dtype[_np.generic]) -> object:
    """Returns a value that is equal for dtypes of one layout, which may differ in titles and alignment flags."""
    if dtype.names and (fields := dtype.fields):
        return dtype.itemsize, [(name, fields[name][1], _layout(fields[name][0])) for name in dtype.names]
    return (dtype.shape, _layout(dtype.base)) if dtype.subdtype else dtype


def _shown(parameter: _Json) -> str:
    dtype = _dtype(parameter["dtype"])
    name = next((name for name, known in dtypes.items() if known == dtype), str(dtype))
    return f"array({name}, {parameter['ndim']}d, {parameter['layout']})" if "ndim" in parameter else name


def _nested(results: list[tuple[list[int], str]]) -> str:
    """Spells the tuples that have each of these expressions at its path."""
    if not results or not results[0][0]:
        return results[0][1] if results else "None"
    items = ([(path[1:], text) for path, text in results if path[0] == at] for at in range(results[-1][0][0] + 1))
    return f"({''.join(f'{_nested(item)}, ' for item in items)})"


_named_tuple = _functools.cache(lambda names: _collections.namedtuple("Result", names, rename=True))


class _PackageBackend:
    """numba-cuda or numba-cuda-mlir. The two have the same modules under other names, and types of their own."""

    def __init__(self, cuda: str, inside: str, extending: str) -> None:
        self.cuda, self.extending = _importlib.import_module(cuda), _importlib.import_module(extending)
        self.types, self.errors, self.numpy = (
            _importlib.import_module(f"{inside}.{name}") for name in ("types", "core.errors", "np.numpy_support")
        )

    def _cost(self, given: _Any, parameter: _Json) -> int | None:
        """Ranks the conversion of an argument's type, from 0 for none. It is None where the argument does not fit."""
        types, wanted = self.types, _dtype(parameter["dtype"])
        if "ndim" in parameter:
            if not isinstance(given, types.Array) or given.ndim != parameter["ndim"]:
                return None
            is_same = _layout(self.numpy.as_dtype(given.dtype)) == _layout(wanted)
            fits = parameter["layout"] in ("A", given.layout) and (given.mutable or not parameter["is_written"])
            return int(parameter["layout"] != given.layout) if is_same and fits else None
        if not isinstance(given, types.Integer | types.Float | types.Complex | types.Boolean):
            return None
        own = self.numpy.as_dtype(types.unliteral(given))
        if own.kind in "iu" and wanted.kind in "iu":
            return 0 if own == wanted else 1 if _np.can_cast(own, wanted) else 2
        rules = {"no": 0, "safe": 1 if own.kind == wanted.kind else 3, "same_kind": 4}  # No float goes to an integer.
        return next((cost for rule, cost in rules.items() if _np.can_cast(own, wanted, rule)), None)  # type: ignore[arg-type]

    def _file_to_link(self) -> object:
        """Returns the LTO-IR for the current device.

        A file is always the same object, so a kernel links it once, even if it calls two copies of this package.
        Packages import nothing in common but the back end, so its module holds that registry.
        """
        cuda = self.cuda
        name = _code_for(tuple(cuda.get_current_device().compute_capability) if cuda.is_available() else None)["ltoir"]
        return vars(cuda).setdefault("_cppyy_cuda_packages", {}).setdefault(name, cuda.LTOIR(_FILES[name], name))

    def call_of(self, overload: _Json, addresses: list[str], scope: _Json) -> str:
        """Spells the call of an overload for `a0`, `a1` and so on, which stores its numbers at these addresses.

        An array is passed as its address, shape and strides, and a complex number as its parts.
        """
        plain, passed = [], []
        for number, parameter in enumerate(overload["parameters"]):
            if "ndim" in parameter:
                plain += [self.types.uint64, *[self.types.int64] * 2 * parameter["ndim"]]
                sizes = (f"a{number}.{of}[{axis}]" for of in ("shape", "strides") for axis in range(parameter["ndim"]))
                passed += [f"a{number}.ctypes.data", *sizes]
            elif (dtype := _dtype(parameter["dtype"])).kind == "c":
                plain += [self.numpy.from_dtype(dtype).underlying_float] * 2
                passed += [f"a{number}.real", f"a{number}.imag"]
            else:
                plain.append(self.numpy.from_dtype(dtype))
                passed.append(f"a{number}")
        result = self.numpy.from_dtype(_dtype(overload["results"][0])) if overload["is_returned"] else self.types.void
        signature = result(*plain, *[self.types.uint64] * len(addresses))
        scope["compiled"] = self.cuda.declare_device(
            overload["symbol"], signature, link=[self._file_to_link()], abi="c"
        )
        return f"compiled({', '.join([*passed, *addresses])})"

    def _naming(self, fields: tuple[str, ...]) -> object:
        """Returns an intrinsic that makes a named tuple of a plain one. numba-cuda-mlir cannot call the class."""

        def to_llvm(context: object, builder: object, signature: object, arguments: list[object]) -> object:
            return arguments[0]

        def to_mlir(lower: _Any, target: object, arguments: list[object], keywords: object) -> None:
            lower.store_var(target, lower.load_var(arguments[0]))

        def typing(context: object, items: _Any) -> object:
            named = self.types.BaseTuple.from_types(list(items), _named_tuple(fields))
            return named(items), to_mlir if is_mlir else to_llvm

        is_mlir, naming = self.cuda.__name__ != "numba.cuda", self.extending.intrinsic(typing)
        if is_mlir:
            self.extending.refresh_registries()
        return naming

    def _numbers_of(self, dtype: _Any, scope: _Json, numbers: list[_Any]) -> str:
        """Spells a result whose numbers are in `r0[0]`, `r1[0]` and so on, and adds the dtype of each to `numbers`."""
        if dtype.subdtype:
            row = _np.dtype((dtype.base, dtype.shape[1:])) if dtype.shape[1:] else dtype.base
            return f"({''.join(self._numbers_of(row, scope, numbers) + ', ' for _ in range(dtype.shape[0]))})"
        if dtype.names:
            scope[name := f"struct{len(scope)}"] = self._naming(dtype.names)
            return (
                f"{name}(({''.join(self._numbers_of(dtype[field], scope, numbers) + ', ' for field in dtype.names)}))"
            )
        numbers.append(dtype)
        return f"r{len(numbers) - 1}[0]"

    def _caller(self, overload: _Json) -> object:
        """Returns a Python function that calls an overload. It gives a struct as a named tuple."""
        scope, numbers = {"cuda": self.cuda}, list[_Any]()
        results = (
            ["returned"]
            if overload["is_returned"]
            else [self._numbers_of(_dtype(each), scope, numbers) for each in overload["results"]]
        )
        scope |= {f"type{at}": self.numpy.from_dtype(dtype) for at, dtype in enumerate(numbers)}
        call = self.call_of(overload, [f"r{at}.ctypes.data" for at in range(len(numbers))], scope)
        lines = [
            *(f"r{at} = cuda.local.array(1, type{at})" for at in range(len(numbers))),
            f"returned = {call}" if overload["is_returned"] else call,
        ]
        names = ", ".join(f"a{number}" for number in range(len(overload["parameters"])))
        lines += [f"return {_nested(list(zip(overload['paths'], results, strict=True)))}"] * bool(results)
        exec(f"def call({names}): {'; '.join(lines)}", scope)
        return scope["call"]

    def best(self, name: str, overloads: list[_Json], arguments: tuple[object, ...]) -> _Json:
        """Returns the cheapest overload for these types, or the first of several as cheap."""
        ranked = []
        for position, overload in enumerate(overloads):
            costs = [cost for cost in map(self._cost, arguments, overload["parameters"]) if cost is not None]
            if len(costs) == len(arguments) == len(overload["parameters"]):
                ranked.append((sum(costs), position))
        if not ranked:
            wanted = " or ".join(f"({', '.join(map(_shown, overload['parameters']))})" for overload in overloads)
            raise self.errors.TypingError(f"{name} takes {wanted}")
        return overloads[min(ranked)[1]]

    def register(self, function: _Function, overloads: list[_Json]) -> None:
        """Has a call of `function` in a kernel go to the best overload."""

        def choose(*arguments: object) -> object:
            return self._caller(self.best(function.__name__, overloads, arguments))

        registry = getattr(self.extending, "typing_registry", None)
        self.extending.overload(function, strict=False, **({"typing_registry": registry} if registry else {}))(choose)


def _function(name: str, backend: _PackageBackend) -> _Function:
    overloads = [each for each in _MANIFEST["functions"][name] if "cores" in each]

    def function(*arguments: object) -> object:
        if not overloads:
            raise TypeError(f"{__name__}.{name} is a device function, which only a kernel can call")
        return _ARRAYS.apply(backend, name, overloads, arguments, _dtype)

    function.__name__ = function.__qualname__ = name
    return function


def _lend_row_stack() -> None:
    """One module of numba-cuda 0.30.4 reads `np.row_stack`, which NumPy 2.5 removed. It is lent for that."""
    if _util.find_spec("numba_cuda") and not hasattr(_np, "row_stack"):
        vars(_np)["row_stack"] = lambda arrays: _np.vstack(arrays)
        try:
            _importlib.import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(_np)["row_stack"]


def _define_all() -> dict[str, _Function]:
    modules = {
        "numba_cuda": ("numba.cuda", "numba.cuda", "numba.cuda.extending"),
        "numba_cuda_mlir": ("numba_cuda_mlir.cuda", "numba_cuda_mlir.numba_cuda", "numba_cuda_mlir.extending"),
    }
    backends = [_PackageBackend(*names) for package, names in modules.items() if _util.find_spec(package)]
    if not backends:
        raise ImportError(f"{__name__} needs numba-cuda or numba-cuda-mlir")
    _lend_row_stack()
    functions = {name: _function(name, backends[0]) for name in _MANIFEST["functions"]}
    for name, function in functions.items():
        for backend in backends:
            backend.register(function, _MANIFEST["functions"][name])
    return functions


# These are not globals, where a name such as `sum` would hide the built-in from the code above.
_FUNCTIONS = _define_all()
__all__ = ["dtypes", *_FUNCTIONS]


def __getattr__(name: str) -> _Function:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_FUNCTIONS})
