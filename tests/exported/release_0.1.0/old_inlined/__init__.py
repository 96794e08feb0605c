"""Device functions that were compiled from C++. Call them from kernels of numba-cuda or numba-cuda-mlir.

manifest.json has their signatures and the version of this format. `dtypes` has the dtype of each struct, by its name.
"""

import importlib as _importlib
import importlib.util as _util
import json as _json
from pathlib import Path as _Path
from typing import Any as _Any

import numpy as _np
from cuda.bindings import nvjitlink as _nvjitlink

_HERE = _Path(__file__).parent
_MANIFEST = _json.loads((_HERE / "manifest.json").read_text())
__format_version__: int = _MANIFEST["format"]
_Described = dict[str, _Any]


def _dtype(described: _Any) -> _Any:
    if isinstance(described, str):
        return _np.dtype(described)
    if "base" in described:
        return _np.dtype((_dtype(described["base"]), tuple(described["shape"])))
    return _np.dtype(described | {"formats": [_dtype(part) for part in described["formats"]]})


dtypes = {name: _dtype(described) for name, described in _MANIFEST["dtypes"].items()}


def _files_for(capability: tuple[int, ...] | None) -> list[str]:
    """Code for an older architecture links for every later one."""
    built, found = tuple(_MANIFEST["toolkit"]), tuple(_nvjitlink.version())
    if found < built or found[0] != built[0]:
        raise RuntimeError(
            f"{__name__} was compiled with CUDA {built[0]}.{built[1]}, and needs an nvJitLink {built[0]} that is no "
            f"older. This one is {found[0]}.{found[1]}."
        )
    fitting = [code for code in _MANIFEST["code"] if capability is None or tuple(code["cc"]) <= capability]
    if not fitting:
        lowest = tuple(_MANIFEST["code"][0]["cc"])
        raise RuntimeError(f"{__name__} needs a GPU of compute capability {lowest}, and this one has {capability}.")
    return list(fitting[-1 if capability else 0]["files"])


def _layout(dtype: _Any) -> _Any:
    """Two dtypes with the same layout may differ in their titles and their alignment flags."""
    if dtype.names:
        return dtype.itemsize, [(name, dtype.fields[name][1], _layout(dtype.fields[name][0])) for name in dtype.names]
    return (dtype.shape, _layout(dtype.base)) if dtype.subdtype else dtype


def _shown(parameter: _Described) -> str:
    dtype = _dtype(parameter["dtype"])
    name = next((name for name, known in dtypes.items() if known == dtype), str(dtype))
    return f"array({name}, {parameter['ndim']}d, {parameter['layout']})" if "ndim" in parameter else name


class _Compiler:
    """The two back ends have the same modules under other names, and types of their own."""

    def __init__(self, cuda: str, inside: str, extending: str) -> None:
        self.cuda, self.extending = _importlib.import_module(cuda), _importlib.import_module(extending)
        self.types, self.errors, self.numpy = (
            _importlib.import_module(f"{inside}.{name}") for name in ("types", "core.errors", "np.numpy_support")
        )
        self._code: dict[str, _Any] = {}

    def _cost(self, given: _Any, parameter: _Described) -> int | None:
        """Gives None where the argument does not fit. A float never goes to an integer."""
        types, wanted = self.types, _dtype(parameter["dtype"])
        if "ndim" in parameter:
            if not isinstance(given, types.Array) or given.ndim != parameter["ndim"]:
                return None
            is_same = _layout(self.numpy.as_dtype(given.dtype)) == _layout(wanted)
            fits = parameter["layout"] in ("A", given.layout) and (given.mutable or not parameter["is_written"])
            return int(parameter["layout"] != given.layout) if is_same and fits else None
        if not isinstance(given, types.Integer | types.Float | types.Boolean):
            return None
        own = self.numpy.as_dtype(types.unliteral(given))
        if own.kind in "iu" and wanted.kind in "iu":
            return 0 if own == wanted else 1 if _np.can_cast(own, wanted) else 2
        rules = {"no": 0, "safe": 1 if own.kind == wanted.kind else 3, "same_kind": 4}
        return next((cost for rule, cost in rules.items() if _np.can_cast(own, wanted, rule)), None)  # type: ignore[arg-type]

    def _linked(self) -> list[_Any]:
        """Each file is one object, so that a kernel with several calls links it once."""
        cuda = self.cuda
        names = _files_for(tuple(cuda.get_current_device().compute_capability) if cuda.is_available() else None)
        for name in set(names) - self._code.keys():
            self._code[name] = (cuda.PTXSource if name.endswith(".ptx") else cuda.LTOIR)(
                (_HERE / name).read_bytes(), name
            )
        return [self._code[name] for name in names]

    def _calling(self, overload: _Described) -> _Any:
        """An array crosses as its address, its shape and its strides."""
        plain, passed = [], []
        for number, parameter in enumerate(overload["parameters"]):
            if "ndim" in parameter:
                plain += [self.types.uint64, *[self.types.int64] * 2 * parameter["ndim"]]
                sizes = (f"a{number}.{of}[{axis}]" for of in ("shape", "strides") for axis in range(parameter["ndim"]))
                passed += [f"a{number}.ctypes.data", *sizes]
            else:
                plain.append(self.numpy.from_dtype(_dtype(parameter["dtype"])))
                passed.append(f"a{number}")
        result = self.numpy.from_dtype(_dtype(overload["result"])) if overload["result"] else self.types.void
        scope = {"compiled": self.cuda.declare_device(overload["symbol"], result(*plain), link=self._linked(), abi="c")}
        names = ", ".join(f"a{number}" for number in range(len(overload["parameters"])))
        exec(f"def call({names}): {'return' if overload['result'] else ''} compiled({', '.join(passed)})", scope)
        return scope["call"]

    def teach(self, function: _Any, overloads: list[_Described]) -> None:
        def choose(*arguments: _Any) -> _Any:
            ranked = []
            for position, overload in enumerate(overloads):
                costs = [cost for cost in map(self._cost, arguments, overload["parameters"]) if cost is not None]
                if len(costs) == len(arguments) == len(overload["parameters"]):
                    ranked.append((sum(costs), position))
            if not ranked:
                wanted = " or ".join(f"({', '.join(map(_shown, overload['parameters']))})" for overload in overloads)
                raise self.errors.TypingError(f"{function.__name__} takes {wanted}")
            return self._calling(overloads[min(ranked)[1]])

        self.extending.overload(function, strict=False, **self.options)(choose)

    @property
    def options(self) -> dict[str, _Any]:
        registry = getattr(self.extending, "typing_registry", None)
        return {"typing_registry": registry} if registry else {}


def _device_function(name: str) -> _Any:
    def function(*arguments: _Any) -> None:
        raise TypeError(f"{__name__}.{name} is a device function, which only a kernel can call")

    function.__name__ = function.__qualname__ = name
    return function


def _define_all() -> None:
    back_ends = {
        "numba_cuda": ("numba.cuda", "numba.cuda", "numba.cuda.extending"),
        "numba_cuda_mlir": ("numba_cuda_mlir.cuda", "numba_cuda_mlir.numba_cuda", "numba_cuda_mlir.extending"),
    }
    compilers = [_Compiler(*modules) for package, modules in back_ends.items() if _util.find_spec(package)]
    if not compilers:
        raise ImportError(f"{__name__} needs numba-cuda or numba-cuda-mlir")
    for name, overloads in _MANIFEST["functions"].items():
        globals()[name] = _device_function(name)
        for compiler in compilers:
            compiler.teach(globals()[name], overloads)


__all__ = ["dtypes", *_MANIFEST["functions"]]
_define_all()
