"""The interface between the package and a build of cppyy.

A `Host` answers what differs between the builds, and reports the user's input to a `Listener`, which is the journal's.
"""

import abc
import os
from collections.abc import Callable
from typing import Protocol

import cppyy

interpreter = cppyy.gbl.gInterpreter
OWN_MARK = "/*cppyy_cuda*/"  # Our own input starts with this.


class Listener(Protocol):
    """Is told of each input to Cling. The host calls it in a transaction that also covers the input."""

    def declaring(self, source: str, declare: Callable[[str], bool]) -> bool:
        """Has `declare` give Cling the user's declarations, and says whether they were accepted."""

    def executing(self, source: str, execute: Callable[[], bool]) -> None:
        """Has `execute` run the source as if it were typed at Cling's prompt. That says whether it had no error."""

    def executed(self, source: str) -> None:
        """Is told of statements and declarations that Cling has run as if they were typed at its prompt."""

    def loaded(self, path: str) -> None:
        """Is told that Cling has read a file."""

    def overheard(self, source: str, *, is_executed: bool) -> None:
        """Is told of input that Cling had from C++, or whose outcome is unknown, so that no kernel may rely on it."""

    def unloaded(self, path: str | None) -> None:
        """Is told that Cling has dropped a file and all that came after it, or with None, we cannot tell what."""


class Host(abc.ABC):
    """One build of cppyy."""

    own_namespace = ""  # The interpreter's own classes have this before their names.
    folder: str  # The host's own headers and libraries are under this.
    inputs_at_start: int  # Up to this number, Cling's inputs are the host's own.
    knows_unincluded_headers = False  # Cling has declarations that no include has brought.
    headers_with_macros: tuple[str, ...] = ()  # Cling starts with the macros of these.
    preamble = ""  # The host gives Cling this before any code of the user's.
    leaves_out_std = False  # Its names of types lack `std::`.
    process_id_class: str  # The C++ name of its `TProcessID`, which tells when Cling started.

    @abc.abstractmethod
    def intercept(self, listener: Listener) -> None:
        """From now on, routes the user's input through the listener."""

    def report_other_input(self) -> None:  # noqa: B027
        """Tells the listener of what has reached Cling by other ways."""

    @abc.abstractmethod
    def data_members(self, class_info: object) -> object:
        """Gives Cling's iterator over the data members of a class."""

    @abc.abstractmethod
    def overloads(self, class_info: object, name: str) -> list[object]:
        """Gives Cling's declarations of the functions of a name in a scope."""

    @abc.abstractmethod
    def is_smart_pointer(self, class_name: str) -> bool:
        """Says whether cppyy shows an instance of the class as the object that it points to."""

    def overloads_by_search(self, class_info: object, name: str) -> list[object]:
        """Does as `overloads` by going through all the scope's functions, which sees through using-declarations."""
        start = interpreter.MethodInfo_Factory.__overload__(f"{self.own_namespace}ClassInfo_t*")
        declaration_of = interpreter.GetDeclId.__overload__(f"{self.own_namespace}MethodInfo_t*")
        functions, method = [], start(class_info)
        while interpreter.MethodInfo_Next(method):
            own = str(interpreter.MethodInfo_Name(method))
            if own == name or own.partition("<")[0] == name and name.isidentifier():
                functions.append(declaration_of(method))
        interpreter.MethodInfo_Delete(method)
        return functions

    def header_dirs(self) -> tuple[str, ...]:
        """Gives the folders of the headers that were installed with the host."""
        return (self.folder,)

    def owns_library(self, path: str) -> bool:
        """Says whether a shared library is part of the host's own installation."""
        return os.path.realpath(path).startswith(os.path.join(self.folder, ""))

    def is_alias_of_cppyy(self, module: object) -> bool:
        """Says whether a Python module stands for C++'s global namespace."""
        return False
