"""`export`: writes a package of device functions that needs numba-cuda alone."""

import json
import keyword
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda, types
from numba.np import numpy_support

from cppyy_cuda.api import compile
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.numba_cuda import offline
from cppyy_cuda.jit.kernel import raw_arrays
from cppyy_cuda.jit.kernel.standalone import Standalone
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect.types import digest

FORMAT = 1
MANIFEST = "manifest.json"
_LOADER = Path(__file__).with_name("package_loader.py")  # This becomes the package's __init__.py.


def _described_dtype(dtype: np.dtype[Any]) -> Any:
    """Leaves out the titles, which name classes of this process."""
    if dtype.subdtype:
        return {"base": _described_dtype(dtype.subdtype[0]), "shape": dtype.subdtype[1]}
    if not dtype.names or not dtype.fields:
        return dtype.name if dtype.kind != "V" else dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    formats, offsets = [_described_dtype(field[0]) for field in fields], [field[1] for field in fields]
    return {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}


def _described(ty: types.Type, name: str, dtypes: dict[str, Any]) -> dict[str, Any]:
    element = ty.dtype if isinstance(ty, types.Array) else ty
    if not isinstance(element, types.Integer | types.Float | types.Boolean) and element is ty:
        raise TypeError(f"an exported function takes real numbers and arrays, and gives a number; {name} has {ty}")
    dtype = _described_dtype(numpy_support.as_dtype(element))
    if isinstance(element, types.Record) and (cls := ours.record_class(element)):
        dtypes[cls.name] = dtype
    if isinstance(ty, types.Array):
        return {"dtype": dtype, "ndim": ty.ndim, "layout": ty.layout, "is_written": ty.mutable}
    return {"dtype": dtype}


def _with_plain_parameters(function: Any, signature: Sequence[types.Type]) -> tuple[Callable[..., Any], list[Any]]:
    """An array crosses as its address, its shape and its strides, which every back end can pass."""
    scope = {"function": cuda.jit(function, device=True), "__name__": __name__}
    names: list[str] = []
    arguments: list[str] = []
    plain: list[types.Type] = []
    for number, ty in enumerate(signature):
        if not isinstance(ty, types.Array):
            names.append(f"a{number}")
            arguments.append(f"a{number}")
            plain.append(ty)
            continue
        parts = [f"a{number}_{part}" for part in range(1 + 2 * ty.ndim)]
        scope[f"array{number}"] = raw_arrays.maker(ty)
        names += parts
        plain += [types.uint64, *[types.int64] * 2 * ty.ndim]
        arguments.append(f"array{number}({parts[0]}, ({''.join(f'{part}, ' for part in parts[1:])}))")
    exec(f"def exported({', '.join(names)}): return function({', '.join(arguments)})", scope)
    return scope["exported"], plain


def _capabilities(cc: Any) -> list[tuple[int, ...]]:
    if cc is None:  # Code for the oldest architecture links for every later one.
        return [offline.lowest_cc()]
    return sorted({tuple(cc)} if isinstance(cc[0], int) else set(map(tuple, cc)))


def export(folder: str | os.PathLike[str], functions: Mapping[str, tuple[Any, Any]], *, cc: Any = None) -> None:
    """Writes a package with a device function for each name, from `(func, signature)` or `(func, [signatures])`.

    `func` is C++, or Python that uses C++. `cc` is a compute capability, or a list of them.
    """
    root = Path(folder)
    if any(root.glob("*")) and not (root / MANIFEST).is_file():
        raise FileExistsError(f"{root} has files that export did not write")
    described: dict[str, list[dict[str, Any]]] = {}
    dtypes: dict[str, Any] = {}
    libraries: dict[tuple[int, ...], list[Any]] = {capability: [] for capability in _capabilities(cc)}
    for name, (func, given) in functions.items():
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_") or name == "dtypes":
            raise ValueError(f"{name!r} cannot name a function of the package")
        for signature in given if given and isinstance(given[0], tuple | list) else [given]:
            compile.check_signature(signature)
            parameters = [_described(ty, name, dtypes) for ty in signature]
            wrapper, plain = _with_plain_parameters(compile.as_python(func, len(signature)), signature)
            symbol = f"exported_{digest(ascii((root.resolve().name, name, parameters)))}"
            for capability, compiled in libraries.items():
                library, result = offline.device_library(wrapper, tuple(plain), capability, symbol, {})
                compiled.append(library)
            returned = None if result == types.none else _described(result, name, {})["dtype"]
            described.setdefault(name, []).append({"symbol": symbol, "parameters": parameters, "result": returned})
    if not described:
        raise ValueError("export needs at least one function")
    symbols = tuple(overload["symbol"] for overloads in described.values() for overload in overloads)
    files, code = dict[str, bytes](), []
    for capability, compiled in libraries.items():
        whole, stem = Standalone(tuple(compiled), symbols, capability), f"sm_{capability[0]}{capability[1]}"
        own = {f"{stem}_{n}.ltoir": data for n, data in enumerate(whole.objects or ())}
        own = own or {f"{stem}.ptx": whole.ptx.encode("latin-1")}
        files |= own
        code.append({"cc": capability, "files": list(own)})
    manifest = {"format": FORMAT, "toolkit": compiler.version(), "code": code, "functions": described, "dtypes": dtypes}
    root.mkdir(parents=True, exist_ok=True)
    for old in (*root.glob("sm_*.ltoir"), *root.glob("sm_*.ptx")):
        old.unlink()
    for name, data in (files | {MANIFEST: json.dumps(manifest, indent=1).encode()}).items():
        (root / name).write_bytes(data)
    shutil.copyfile(_LOADER, root / "__init__.py")
