"""Writes and reads the pickles of cppyy's objects, and of the Python values that contain them.

`pack` turns a value into one record: its payload, the C++ that the payload mentions, and the values of the globals that
this C++ may use. `unpack` defines the C++, sets the globals, and rebuilds the value, in that order.

`import cppyy_cuda` imports this module, so it leaves the rest of the folder until something is pickled.
"""

import copyreg
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast

import cppyy

from cppyy_cuda.errors import public_errors
from cppyy_cuda.reflect import entities, proxies
from cppyy_cuda.reflect.session import session

if TYPE_CHECKING:
    from cppyy_cuda.shipping.payload import Reducer, Reduction
    from cppyy_cuda.shipping.pickle_format import PickleRecord


def _this_process() -> tuple[str, int]:
    return session.id, os.getpid()


@public_errors
def pack(value: object, identifiers: Iterable[str] = (), more: "Reducer | None" = None) -> "Reduction":
    """Returns what `__reduce__` should for a value with cppyy's objects in it: the entry point, and one record.

    `identifiers` name C++ that the value needs although it holds no object for it, as a function's code does. `more`
    is as for `payload.dumps`. Raises `pickle.PicklingError` for what cannot travel.
    """
    from cppyy_cuda.shipping import payload, pickle_format, sending

    pickled_value, mentioned = payload.dumps(value, _reduce, more)
    needed = sending.needed_for(mentioned.union(identifiers))
    pickled_variables, their_classes = payload.dumps(sending.values_of(needed.variables), _reduce, more)
    if their_classes:
        needed = sending.needed_for(mentioned.union(identifiers, their_classes))
    record = pickle_format.PickleRecord(needed.record, _this_process(), pickled_variables, pickled_value)
    return sys.modules[payload.PACKAGE]._unpickle, (pickle_format.versioned(record),)


@public_errors
def unpack(record: "PickleRecord", loads: Callable[[bytes], object]) -> object:
    """Returns the value that a record holds, having defined its C++ and set its globals. `loads` reads a payload.

    Raises `pickle.UnpicklingError` if this process has other versions of its headers, or cannot rebuild an instance.
    """
    from cppyy_cuda.shipping import receiving

    receiving.define_missing(record.cpp)
    if record.sender != _this_process():
        receiving.assign(cast(dict[str, object], loads(record.variables)))
    return loads(record.value)


def load(data: dict[str, object]) -> object:
    """Does the work of the entry point, `cppyy_cuda._unpickle`. Refuses a newer format before it changes anything."""
    from cppyy_cuda.shipping import payload, pickle_format

    return unpack(pickle_format.checked(data), payload.loads)


def _reduce(value: object) -> "Reduction":
    return pack(value)


def _make_instances_picklable(cls: type, name: str) -> None:
    if not inspect.isfunction(cls.__reduce__):  # A pythonization of the user's own stands, also for a subclass.
        cls.__reduce__ = _reduce  # type: ignore[method-assign, assignment]


def register() -> None:
    """Makes cppyy's functions, templates and instances, and the names of `cudadef` code, picklable."""
    for kind in (proxies.Overload, proxies.FunctionTemplate):
        copyreg.pickle(kind, _reduce)
    entities.Proxy.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
    cppyy.py.add_pythonization(_make_instances_picklable)
