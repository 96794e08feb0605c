"""Reads what Numba's extension interface has registered, and what a dispatcher has already compiled.

Both change the code of a kernel without showing in its Python, so jit/fingerprint.py needs them. The registries are
read directly, since a typing context takes longer to fill than a cached kernel takes to load.
"""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.jit.backends.protocols import Dispatcher

_REGISTRIES = {
    "numba.core.typing.templates": "builtin_registry",
    "numba.cuda.typing.templates": "builtin_registry",
    "numba_cuda_mlir.extending": "typing_registry",
}
_SERIAL_NUMBER = re.compile(r"B\d+v\d+|; ModuleID.*|(?<=pickledata\.)\d+|(?<=picklebuf\.)\d+")  # These vary by process.


class Extension(NamedTuple):
    """One registered way to type and compile a function, a method or an attribute."""

    extends: object  # This is the function, or the name of the method or attribute.
    chooser: object  # This is the function under `@overload`. It is None for any other kind of template.
    options: object
    compiled: list[object]  # These are the dispatchers that it has made so far.


def _extension(extends: object, template: type) -> Extension:
    options = getattr(template, "_jit_options", None), getattr(getattr(template, "_inline", None), "_inline", None)
    entries = getattr(template, "_impl_cache", {}).values()  # Those of an intrinsic are signatures.
    made = [entry[0] for entry in entries if isinstance(entry, tuple) and entry[0] is not None]
    return Extension(extends, getattr(template, "_overload_func", None), options, made)


def registered() -> Iterator[Extension]:
    """Yields the extensions of all back ends, Numba's own among them."""
    for registry in (
        getattr(sys.modules[module], name) for module, name in _REGISTRIES.items() if module in sys.modules
    ):
        for function, ty in registry.globals:
            yield from (_extension(function, template) for template in getattr(ty, "templates", ()))
        yield from (_extension(getattr(template, "_attr", ""), template) for template in registry.attributes)


def declaration_of(function: Dispatcher) -> object:
    """Returns what a dispatcher's decorator was given: its options, the types of its locals, and its signatures."""
    signatures = [] if function._can_compile else list(map(str, function.nopython_signatures))
    return vars(function).get("targetoptions"), vars(function).get("locals"), signatures


def device_code_of(function: Dispatcher) -> list[str]:
    """Returns the LLVM IR of the overloads that a kernel would call without compiling them again.

    They have the values that the globals had then. numba-cuda keeps those of an `njit` function in a second dispatcher.
    """
    twins = [value for name, value in vars(function).items() if name.endswith("__dispatcher")]
    overloads = [overload for each in (function, *twins) for overload in each.overloads.values()]
    texts = [text for each in overloads for text in getattr(getattr(each, "library", None), "llvm_strs", ())]
    # MLIR has addresses in its symbols, so a kernel with such a helper is not found in the cache again.
    modules = ((getattr(each, "metadata", None) or {}).get("mlir_module") for each in overloads)
    return [_SERIAL_NUMBER.sub("", text) for text in texts] + [str(module) for module in modules if module]


def body_of_intrinsic(value: object) -> object:
    """Returns the function under `@intrinsic`, or None for any other value."""
    return vars(value).get("_defn") if type(value).__name__ == "_Intrinsic" else None
