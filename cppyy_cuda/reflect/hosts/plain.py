"""The host for the cppyy of PyPI and of conda-forge.

All of the user's input comes through two methods of `gInterpreter`: `Declare` for `cppdef` and the includes, and
`ProcessLine` for `cppexec`. Both are replaced in Python.
"""

import ctypes
import os
from collections.abc import Sequence

import cppyy
import cppyy_backend

from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.hosts.base import Host, Listener, interpreter
from cppyy_cuda.reflect.session import session


class PlainHost(Host):
    """cppyy as a package of its own."""

    own_namespace = "CppyyLegacy::"
    folder = os.path.dirname(os.path.realpath(cppyy_backend.__file__))
    inputs_at_start = 18
    process_id_class = "CppyyLegacy::TProcessID"

    def intercept(self, listener: Listener) -> None:
        declare, process_line = interpreter.Declare, interpreter.ProcessLine

        def declaring(source: str) -> bool:
            with session.transaction():
                return listener.declaring(str(source), declare)

        def processing(line: str, *error: Sequence[int]) -> int:
            results = []

            def execute() -> bool:
                results.append(interrupts.allowed_in(process_line, line, *error))
                return not (error and error[0] and error[0][0])  # `error` is a pointer to the error code.

            with session.transaction():
                listener.executing(str(line), execute)
            return results[0]

        type(interpreter).Declare = staticmethod(declaring)
        type(interpreter).ProcessLine = staticmethod(processing)

    def data_members(self, class_info: object) -> object:
        return interpreter.DataMemberInfo_Factory(class_info)

    def overloads(self, class_info: object, name: str) -> list[object]:
        functions = cppyy.gbl.std.vector["const void*"]()
        interpreter.GetFunctionOverloads(class_info, name, functions)
        return list(functions)

    def is_smart_pointer(self, class_name: str) -> bool:
        backend = cppyy._cpython_cppyy.c
        handle_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p)(("cppyy_get_scope", backend))
        is_smart = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(("cppyy_is_smartptr", backend))
        return bool(is_smart(handle_of(class_name.encode())))
