"""Keeps cppyy from moving from variables under Python 3.14.

cppyy takes an argument with one reference for a temporary: it binds to `T&&`, and the overload that was chosen is
remembered under that count. Python 3.14 passes a local variable without a reference of its own, so it has one too.

We therefore take the vectorcall flag from cppyy's two types of functions. Python then puts the arguments of each call
into a tuple, which gives every one a second reference, and calls the `tp_call` in headers/moves.h. That drops the
second reference of those that Python says are temporaries, and goes on to cppyy's own code. A host that already asks
Python, as ROOT 6.40 does, is left alone. tests/moves.py has the ways of passing an object.
"""

import ctypes
import dis
import sys

import cppyy

from cppyy_cuda.reflect import cling

_HAVE_VECTORCALL = 1 << 11
# These are the functions in moves.h's `Api`.
_API = """PyVectorcall_Call PyUnstable_Object_IsUniqueReferencedTemporary PyTuple_Size PyTuple_GetItem
    PyObject_GC_IsTracked PyObject_GC_UnTrack PyObject_GC_Track PyEval_GetFrame PyFrame_GetLasti PyFrame_GetCode
    PyCode_GetCode PyBytes_AsString Py_DecRef""".split()


class _TypeObject(ctypes.Structure):
    """The start of a `PyTypeObject`."""

    _fields_ = (
        ("header_to_hash", ctypes.c_void_p * 16),
        ("call", ctypes.c_void_p),
        ("str_to_buffer", ctypes.c_void_p * 4),
        ("flags", ctypes.c_ulong),
    )


def _address(function: str) -> int:
    return ctypes.c_size_t.from_buffer(getattr(ctypes.pythonapi, function)).value


def _moves_from_variables() -> bool:
    moves = cppyy.gbl.cppyy_cuda.moves
    variable = moves.Trial()
    return bool(moves.would_move(variable))


def _replace_calls() -> None:
    """Routes the calls of cppyy's functions and templates through moves.h, unless their types are not as we know."""
    kinds = (cppyy._backend.CPPOverload, cppyy._backend.TemplateProxy)
    types = [_TypeObject.from_address(id(kind)) for kind in kinds]
    if [(each.call, each.flags) for each in types] != [(_address("PyVectorcall_Call"), k.__flags__) for k in kinds]:
        return
    table = (ctypes.c_ulong * (len(_API) + 1))(*map(_address, _API), dis.opmap["CALL_FUNCTION_EX"])
    call = cppyy.gbl.cppyy_cuda.moves.install(ctypes.addressof(table))
    for each in types:
        each.call = call
        each.flags &= ~_HAVE_VECTORCALL


def protect_variables() -> None:
    """Sees to it that cppyy takes no local variable for a temporary. Raises `ImportError` if that cannot be done."""
    if sys.version_info < (3, 14):
        return
    cling.load(cling.HEADERS / "moves.h")
    if _moves_from_variables():
        _replace_calls()
        if _moves_from_variables():
            raise ImportError("Under Python 3.14, this cppyy moves from variables that are in use. Use Python 3.13.")
