"""Works out the standard macros on another core, while the program is on its way to its first kernel."""

import contextlib
import os
import threading

from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.rewrite import predefined, standard

_threads: list[threading.Thread] = []


def _work(environment: Environment) -> None:
    with contextlib.suppress(CompileError, OSError):  # The link will meet the same error, and report it.
        standard.macros_of_headers(environment)
        predefined.names_in_libclang()


def begin(environment: Environment) -> None:
    thread = threading.Thread(target=_work, args=(environment,))
    thread.start()
    _threads.append(thread)
    os.register_at_fork(before=wait)  # A fork would inherit its half-made pipes.


def wait() -> None:
    for thread in _threads:
        thread.join()
