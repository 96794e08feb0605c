"""The host for the cppyy inside ROOT, from its wheel or from conda-forge.

Much of ROOT's input to Cling comes from C++, where Python cannot step in. So headers/watch.h gives the interpreter a
vtable of ours, which logs every input with its outcome. The ways in from Python are wrapped too. After each such call,
the log's last record is the user's own input, and any other is reported as overheard.
"""

import ctypes
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cppyy

from cppyy_cuda.paths import working_directory
from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.hosts.base import Host, Listener, interpreter
from cppyy_cuda.reflect.journal import includes
from cppyy_cuda.reflect.session import session

_WATCH = Path(__file__).parent / "headers" / "watch.h"
_ACCEPTED, _REJECTED, _UNFINISHED = 0, 1, 9  # These are error codes, as watch.h has them.
_WAYS_IN = {
    "TInterpreter": "ProcessLine ProcessLineSynch Calc LoadFile LoadMacro LoadText ExecuteMacro",
    "TROOT": "ProcessLine ProcessLineSync ProcessLineFast LoadMacro Macro",
}
_COMMAND = re.compile(r"\s*\.(\w+|\W)\s*(.*)", re.DOTALL)
_MACRO_FILE = re.compile(r'"?(.*?)"?(\+[+kfgOcsvd-]*)?\s*(\(.*|[12&]?>.*)?;?\s*', re.DOTALL)
_UNNAMED_MACRO = re.compile(r"(?:\s|//.*|#.*|/\*[\s\S]*?\*/|(?!))*+\{")
# These dot commands leave Cling's declarations as they are.
_DECLARE_NOTHING = "I include files fileEx typedef class Class namespace g ls pwd which help ? ! > stats O".split()
_SMART_POINTERS = ("auto_ptr<", "shared_ptr<", "unique_ptr<")


class _Input(NamedTuple):
    """One record of the log."""

    kind: str  # "D" declares, "P" is a line for the prompt, "F" and "L" load a file, and "U" unloads one.
    error: int
    text: str


def _is_called_by_root() -> bool:
    """Says whether the caller of the wrapper that asks is one of ROOT's pythonizations.

    Those give Cling code of their own, which no kernel needs.
    """
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("ROOT._pythonization")


class RootHost(Host):
    """ROOT's cppyy."""

    # How many inputs ROOT makes depends on what has been looked up, so any may have been the user's.
    inputs_at_start = 0
    knows_unincluded_headers = True
    headers_with_macros = ("RVersion.h", "Rtypes.h")
    preamble = "namespace std {} using namespace std;"
    leaves_out_std = True
    process_id_class = "TProcessID"

    def __init__(self) -> None:
        self.folder = os.path.realpath(str(cppyy.gbl.TROOT.GetLibDir()))
        self._unfinished = ""  # The lines of a statement whose braces are still open.
        self._files: set[str] = set()  # The real paths of the files that are loaded.

    def header_dirs(self) -> tuple[str, ...]:
        root = cppyy.gbl.TROOT
        return os.path.realpath(str(root.GetIncludeDir())), os.path.realpath(str(root.GetEtcDir()))

    def is_alias_of_cppyy(self, module: object) -> bool:
        return module is sys.modules.get("ROOT", self)

    def intercept(self, listener: Listener) -> None:
        declare = interpreter.Declare
        if not declare(f'#include "{_WATCH}"'):
            raise ImportError("cppyy_cuda cannot follow the interpreter of this version of ROOT")
        self._listener = listener
        self._take = ctypes.PYFUNCTYPE(ctypes.c_char_p)(cppyy.addressof(interpreter.FindSym("cppyy_cuda_take_inputs")))

        def declare_and_report(source: str) -> bool:
            self.report_other_input()
            accepted = declare(source)
            self._report(self._inputs()[:-1])
            return bool(accepted)

        def declaring(source: str) -> bool:
            if _is_called_by_root():
                return declare(source)
            with session.transaction():
                return listener.declaring(str(source), declare_and_report)

        type(interpreter).Declare = staticmethod(declaring)
        for owner in (interpreter, cppyy.gbl.ROOT.GetROOT()):
            for name in _WAYS_IN[type(owner).__cpp_name__].split():
                setattr(type(owner), name, staticmethod(self._reporting(getattr(owner, name))))

    def _reporting(self, method: Callable[..., object]) -> Callable[..., object]:
        """Wraps one of ROOT's ways in, so that the listener is told of each call's input."""

        def call(*arguments: object, **keywords: object) -> object:
            if _is_called_by_root():
                return method(*arguments, **keywords)
            with session.transaction():
                self.report_other_input()
                # If this raises, its input stays in the log, and is later reported as one that we cannot follow.
                result = interrupts.allowed_in(method, *arguments, **keywords)
                # The user's own input ends last, after any that it has caused.
                inputs = self._inputs()
                for last in inputs[-1:]:
                    self._report([last], is_users=True)
                self._report(inputs[:-1])
            return result

        return call

    def _inputs(self) -> list[_Input]:
        """Takes the records that have been logged since the last call."""
        records = self._take().decode(errors="replace").split("\x1e")[:-1]
        return [_Input(record[0], int(record[1]), record[2:]) for record in records]

    def report_other_input(self) -> None:
        with session.transaction():  # Taking the records empties the log.
            self._report(self._inputs())

    def _report(self, inputs: list[_Input], *, is_users: bool = False) -> None:
        """Tells the listener what each record means. With `is_users`, it is input that the user's Python gave."""
        for kind, error, text in inputs:
            command = _COMMAND.fullmatch(text) if kind == "P" and not self._unfinished else None
            if kind == "U":
                self._listener.unloaded(None)
            elif kind in "FL" or command and command[1] in ("L", "x", "X"):
                self._report_file(command[2] if command else text, error, is_users=is_users)
            elif command:
                if command[1] not in _DECLARE_NOTHING:
                    self._listener.unloaded(None)
            elif error == _UNFINISHED:
                self._unfinished += f"{text}\n"
            else:
                text, self._unfinished = self._unfinished + text, ""
                if error == _ACCEPTED and is_users:
                    self._listener.executed(text)
                elif error != _REJECTED:
                    self._listener.overheard(text, is_executed=kind == "P")

    def _report_file(self, argument: str, error: int, *, is_users: bool) -> None:
        """Reports the argument of `.L`, `.x` or `LoadFile`.

        A file that ROOT compiles, as in `.L f.C+`, and a library are skipped, since their dictionaries tell what they
        declare.
        """
        named = _MACRO_FILE.fullmatch(argument)
        assert named
        if named[2] or not named[1] or re.search(r"\.so[\d.]*$", named[1]):
            return
        folders = [working_directory(), *re.findall(r'-I"([^"]*)"', str(interpreter.GetIncludePath()))]
        path = includes.first_file(named[1], folders)
        if not path:
            if error == _ACCEPTED and not cppyy.gbl.gSystem.FindDynamicLibrary(cppyy.gbl.TString(named[1]), True):
                self._listener.unloaded(None)
            return
        path = os.path.realpath(path)
        if path in self._files:  # ROOT drops the earlier version first.
            self._listener.unloaded(path)
        if error == _REJECTED:
            self._files.discard(path)
            return
        text = Path(path).read_text("latin-1")
        if start := _UNNAMED_MACRO.match(text):
            self._listener.overheard(text[: start.end() - 1] + text[start.end() : text.rfind("}")], is_executed=True)
        elif is_users and error == _ACCEPTED:
            self._files.add(path)
            self._listener.loaded(path)
        else:
            self._files.add(path)
            self._listener.overheard(f'#include "{path}"', is_executed=False)

    def data_members(self, class_info: object) -> object:
        return interpreter.DataMemberInfo_Factory(class_info, cppyy.gbl.TDictionary.EMemberSelection.kNoUsingDecls)

    def overloads(self, class_info: object, name: str) -> list[object]:
        """Goes through all the functions of the scope, as `GetFunctionOverloads` crashes where it has to read from a
        module.
        """
        return self.overloads_by_search(class_info, name)

    def is_smart_pointer(self, class_name: str) -> bool:
        return class_name.removeprefix("std::").startswith(_SMART_POINTERS)
