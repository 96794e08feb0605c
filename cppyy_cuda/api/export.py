"""`export`: compiles functions ahead of time, and writes a package of them that needs numba-cuda alone.

Named functions with their signatures come in. Each signature becomes a device function with the C ABI, whose symbol has
a random stamp that no other export has. All are linked with their C++ for each architecture, with the globals frozen.
What goes out is a module of LTO-IR in which only those symbols are visible, and a manifest that describes it.
`shipping/package_loader.py` reads that manifest and defines its format, and `shipping/package_folder.py` writes the
files.
"""

import keyword
import os
import reprlib
import unicodedata
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numba import cuda, types
from numba.np import numpy_support

from cppyy_cuda.api import arguments, public
from cppyy_cuda.api.arguments import Signature
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.numba_cuda import offline
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability
from cppyy_cuda.jit.kernel import raw_arrays
from cppyy_cuda.jit.kernel.standalone import Standalone
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.shipping import package_folder

_Json = dict[str, object]


class _Overload(NamedTuple):
    name: str
    function: Callable[..., object]
    signature: Signature


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the name of an exported function must be a string, not {name!r}")
    reasons = {
        "it is no identifier": not name.isidentifier(),
        "Python would read it as another identifier": unicodedata.normalize("NFKC", name) != name,
        "it is a keyword": keyword.iskeyword(name),
        "names that start with an underscore are the package's own": name.startswith("_"),
        "the package has the dtypes of its structs under that name": name == "dtypes",
    }
    for reason, applies in reasons.items():
        if applies:
            raise ValueError(f"{name!r} cannot name an exported function: {reason}")


def _overloads(functions: object) -> Iterator[_Overload]:
    """Checks the argument of `export`, and yields an overload for each of its signatures."""
    if not isinstance(functions, Mapping):
        raise TypeError(f"functions must be a dict from each name to (func, signature), not {reprlib.repr(functions)}")
    if not functions:
        raise ValueError("export needs at least one function")
    for name, entry in functions.items():
        _check_name(name)
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise TypeError(f"functions[{name!r}] must be a pair of a function and a signature, or a list of them")
        func, given = entry
        has_several = isinstance(given, tuple | list) and given and isinstance(given[0], tuple | list)
        for signature in map(arguments.signature_of, given if has_several else [given]):
            yield _Overload(name, arguments.python_function(func, signature, f"the function for {name!r}"), signature)


def _capabilities(cc: object) -> list[ComputeCapability]:
    """Returns the architectures to compile for, oldest first. Code for one links for every later one."""
    if cc is None:
        return [offline.lowest_cc()]
    if isinstance(cc, tuple | list) and cc and isinstance(cc[0], tuple | list):
        return sorted(set(map(arguments.capability_of, cc)))
    return [arguments.capability_of(cc)]


def _described_dtype(dtype: np.dtype[np.generic]) -> _Json | str:
    """Returns a dtype for the manifest, without the titles, which name classes of this process."""
    if dtype.subdtype:
        return {"base": _described_dtype(dtype.subdtype[0]), "shape": dtype.subdtype[1]}
    if not dtype.names or not dtype.fields:
        return dtype.name if dtype.kind != "V" else dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    formats, offsets = [_described_dtype(field[0]) for field in fields], [field[1] for field in fields]
    return {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}


def _described(ty: types.Type, name: str, dtypes: _Json) -> _Json:
    """Returns a parameter or result of the function `name` for the manifest, and adds its struct to `dtypes`."""
    element = ty.dtype if isinstance(ty, types.Array) else ty
    if not isinstance(element, types.Integer | types.Float | types.Boolean) and element is ty:
        raise TypeError(f"an exported function takes real numbers and arrays, and gives a number; {name} has {ty}")
    dtype = _described_dtype(numpy_support.as_dtype(element))
    if isinstance(element, types.Record) and (cls := ours.record_class(element)):
        dtypes[cls.name] = dtype
    if isinstance(ty, types.Array):
        return {"dtype": dtype, "ndim": ty.ndim, "layout": ty.layout, "is_written": ty.mutable}
    return {"dtype": dtype}


def _with_abi_parameters(overload: _Overload) -> tuple[Callable[..., object], Signature]:
    """Returns a wrapper that takes only numbers, which every back end can pass, and the wrapper's signature.

    An array is passed as its address, its shape and its strides.
    """
    scope = {"function": cuda.jit(overload.function, device=True), "__name__": __name__}
    names: list[str] = []
    passed: list[str] = []
    plain: list[types.Type] = []
    for number, ty in enumerate(overload.signature):
        if not isinstance(ty, types.Array):
            names.append(f"a{number}")
            passed.append(f"a{number}")
            plain.append(ty)
            continue
        parts = [f"a{number}_{part}" for part in range(1 + 2 * ty.ndim)]
        scope[f"array{number}"] = raw_arrays.maker(ty)
        names += parts
        plain += [types.uint64, *[types.int64] * 2 * ty.ndim]
        passed.append(f"array{number}({parts[0]}, ({''.join(f'{part}, ' for part in parts[1:])}))")
    exec(f"def exported({', '.join(names)}): return function({', '.join(passed)})", scope)
    return cast(Callable[..., object], scope["exported"]), tuple(plain)


def _code(whole: Standalone, stamp: str, files: dict[str, bytes]) -> _Json:
    """Returns one architecture's entry for the manifest, and adds its code to `files`."""
    name = f"sm_{''.join(map(str, whole.cc))}_{stamp}.ltoir"
    files[name] = whole.ltoir
    return {"cc": whole.cc, "ltoir": name}


@public
def export(
    folder: str | os.PathLike[str],
    functions: Mapping[str, tuple[object, Sequence[types.Type] | Sequence[Sequence[types.Type]]]],
    *,
    cc: ComputeCapability | Sequence[ComputeCapability] | None = None,
) -> None:
    """Writes a package of compiled device functions into a folder. Its users need numba-cuda alone.

    `functions` maps each name to `(func, signature)` or `(func, [signatures])`. `func` is C++, or Python that uses C++,
    and a signature is a tuple of Numba types: real numbers and arrays. Globals are frozen as they are now. `cc` is a
    compute capability or a list of them, by default the toolkit's oldest.

    An earlier export in the folder is replaced. No other file is touched, and a failure leaves the folder as it was.

    Raises `TypeError` or `ValueError` for a wrong argument, and `FileExistsError` if it would overwrite or delete a
    file that it did not write, or that has been edited. Raises `CompileError` or Numba's `TypingError` for code that
    cannot be compiled, or whose globals cannot be frozen.
    """
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"folder must be a path, not {reprlib.repr(folder)}")
    overloads, stamp = list(_overloads(functions)), uuid.uuid4().hex[:12]
    libraries: dict[ComputeCapability, list[CodeLibrary]] = {capability: [] for capability in _capabilities(cc)}
    package_folder.replaceable_files(Path(folder))  # This refuses before the time is spent.
    described: dict[str, list[_Json]] = {}
    dtypes: _Json = {}
    symbols = tuple(f"exported_{stamp}_{number}" for number in range(len(overloads)))
    for overload, symbol in zip(overloads, symbols, strict=True):
        parameters = [_described(ty, overload.name, dtypes) for ty in overload.signature]
        wrapper, plain = _with_abi_parameters(overload)
        for capability, compiled in libraries.items():
            library, result = offline.device_library(wrapper, plain, capability, symbol, {})
            compiled.append(library)
        if isinstance(result, types.Array):
            raise TypeError(f"an exported function gives a number or nothing; {overload.name} gives {result}")
        returned = None if result == types.none else _described(result, overload.name, {})["dtype"]
        described.setdefault(overload.name, []).append({"symbol": symbol, "parameters": parameters, "result": returned})
    files: dict[str, bytes] = {}
    code = [_code(Standalone(tuple(compiled), symbols, target), stamp, files) for target, compiled in libraries.items()]
    manifest = {"stamp": stamp, "toolkit": compiler.version(), "code": code, "functions": described, "dtypes": dtypes}
    package_folder.write(Path(folder), manifest, files)
