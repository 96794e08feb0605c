"""The cppyy of PyPI and of conda-forge."""

import ctypes
import os
from typing import Any

import cppyy
import cppyy_backend

from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.hosts.base import Host, Listener, interpreter
from cppyy_cuda.reflect.session import session


class PlainHost(Host):
    folder = os.path.dirname(os.path.realpath(cppyy_backend.__file__))
    inputs_at_start = 18
    process_id_class = "CppyyLegacy::TProcessID"

    def intercept(self, listener: Listener) -> None:
        declare, process_line = interpreter.Declare, interpreter.ProcessLine

        def declaring(source: str) -> bool:
            with session.transaction():
                return listener.declaring(str(source), declare)

        def processing(line: str, *error: Any) -> Any:
            with session.transaction():
                try:
                    result = interrupts.allowed_in(process_line, line, *error)
                except BaseException:  # Only code that has compiled can throw, and Cling keeps its declarations.
                    if isinstance(line, str):
                        listener.executed(line)
                    raise
                if not (error and error[0] and error[0][0]):
                    listener.executed(str(line))
            return result

        type(interpreter).Declare = staticmethod(declaring)
        type(interpreter).ProcessLine = staticmethod(processing)

    def data_members(self, class_info: Any) -> Any:
        return interpreter.DataMemberInfo_Factory(class_info)

    def overloads(self, class_info: Any, name: str) -> list[Any]:
        found = cppyy.gbl.std.vector["const void*"]()
        interpreter.GetFunctionOverloads(class_info, name, found)
        return list(found)

    def is_smart_pointer(self, cls: Any) -> bool:
        backend = cppyy._cpython_cppyy.c
        handle_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p)(("cppyy_get_scope", backend))
        is_smart = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(("cppyy_is_smartptr", backend))
        return bool(is_smart(handle_of(cls.__cpp_name__.encode())))
