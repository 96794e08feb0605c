"""`export`: compiles functions ahead of time, and writes a package of them that needs numba-cuda alone.

Named functions with their signatures come in. Each signature becomes a device function with the C ABI, whose symbol has
a random stamp that no other export has. All are linked with their C++ for each architecture, with the globals frozen.
What goes out is a module of LTO-IR in which only those symbols are visible, and a manifest that describes it.
`elementwise/exporting.py` wraps each function, `shipping/package_loader.py` reads the manifest and defines its
format, and `shipping/package_folder.py` writes the files.
"""

import keyword
import os
import reprlib
import unicodedata
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from numba import types

from cppyy_cuda.api import arguments, public
from cppyy_cuda.api.arguments import Signature
from cppyy_cuda.elementwise import exporting
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.jit.backends.numba_cuda import offline
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability
from cppyy_cuda.jit.kernel.standalone import Standalone
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.shipping import package_folder

_Json = dict[str, object]


class _Overload(NamedTuple):
    name: str
    function: ArrayFunction | FunctionType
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
            what = f"the function for {name!r}"
            yield _Overload(
                name,
                func if isinstance(func, ArrayFunction) else arguments.python_function(func, signature, what),
                signature,
            )


def _capabilities(cc: object) -> list[ComputeCapability]:
    """Returns the architectures to compile for, oldest first. Code for one links for every later one."""
    if cc is None:
        return [offline.lowest_cc()]
    if isinstance(cc, tuple | list) and cc and isinstance(cc[0], tuple | list):
        return sorted(set(map(arguments.capability_of, cc)))
    return [arguments.capability_of(cc)]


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
    """Writes a package of compiled functions into a folder. Its users need numba-cuda alone.

    `functions` maps each name to `(func, signature)` or `(func, [signatures])`. `func` is C++, or Python that uses C++,
    and a signature is a tuple of Numba types: numbers and arrays. Kernels can call each function. If `func` is a ufunc,
    Python can also call it with whole arrays, and a signature has the types of their elements. Globals and objects are
    frozen as they are now. `cc` is a compute capability or a list of them, by default the toolkit's oldest.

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
        with offline.pretending_device(min(libraries)):
            exported = exporting.prepare(*overload, dtypes)
        for capability, compiled in libraries.items():
            compiled.append(offline.device_library(exported.wrapper, exported.signature, capability, symbol, {})[0])
        described.setdefault(overload.name, []).append({"symbol": symbol, **exported.described})
    has_ufuncs = any(isinstance(overload.function, ArrayFunction) for overload in overloads)
    files = {package_folder.ARRAYS.format(stamp=stamp): package_folder.ARRAYS_SOURCE.read_bytes()} if has_ufuncs else {}
    code = [_code(Standalone(tuple(compiled), symbols, target), stamp, files) for target, compiled in libraries.items()]
    manifest = {"stamp": stamp, "toolkit": compiler.version(), "code": code, "functions": described, "dtypes": dtypes}
    package_folder.write(Path(folder), manifest, files)
