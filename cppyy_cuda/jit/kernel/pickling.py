"""A pickled kernel, or `@njit` function, carries the C++ that it needs."""

from typing import Any

from cppyy_cuda.cxx import lexer
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.reflect import dtypes
from cppyy_cuda.shipping import reducers


def _reduce(dispatcher: Any) -> tuple[Any, ...] | None:
    """Any kernel may be given an array of a C++ class, and then call its methods."""
    classes = " ".join(dtypes.class_names())
    if not classes and not references.names_cpp(dispatcher.py_func):
        return None
    identifiers = references.identifiers(dispatcher.py_func) | lexer.identifiers(classes)
    return reducers.pack(dispatcher, identifiers, dispatchers.reduce_dispatcher)


def register() -> None:
    reducers.register()
    dispatchers.on_pickle(_reduce)
