"""The IPython extension: the cell magics `%%cpp` and `%%cuda`.

Each turns its cell into a `NotebookCell` and runs it in the process's one `Notebook`. After a cell has replaced
another, the user's Python variables that hold the old C++ are brought up to date.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Protocol, cast

from numba.cuda import config

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import references
from cppyy_cuda.notebook.cell import LABEL, NotebookCell
from cppyy_cuda.notebook.live_cells import notebook
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.shipping import payload

if not config.ENABLE_CUDASIM:  # The simulator has no compiler to import.
    from cppyy_cuda.jit.backends import dispatchers
    from cppyy_cuda.jit.backends.protocols import Dispatcher


class _History(Protocol):
    input_hist_raw: Sequence[str]


class _Events(Protocol):
    def register(self, event: str, function: Callable[[object], None]) -> None: ...


class Shell(Protocol):
    """What we use of IPython's `InteractiveShell`."""

    user_ns: dict[str, object]
    execution_count: int
    history_manager: _History
    events: _Events

    def register_magic_function(self, function: Callable[[str, str], None], kind: str, name: str) -> None: ...


def _refresh(variables: dict[str, object]) -> None:
    """Rebinds what was taken out of `cppyy.gbl`, and has `@njit` functions compile again when they are next called."""
    for key, value in list(variables.items()):
        if not config.ENABLE_CUDASIM and dispatchers.is_cpu_dispatcher(value):
            dispatcher = cast(Dispatcher, value)
            if references.names_cpp(dispatcher.py_func):
                dispatchers.forget_overloads(dispatcher)
        elif entities.is_cppyys(value) and not key.startswith("_"):
            try:
                entity = entities.entity(value)
                if entity and (isinstance(value, entities.Proxy) or renaming.outdated(entity.name)):
                    variables[key] = payload.find(renaming.as_written(entity.name))
            except (Refusal, NameError, AttributeError, TypeError):
                continue  # The name is gone. The variable stays, and a kernel that uses it is refused.


def load(shell: Shell) -> None:
    """Registers the magics with a shell, as `%load_ext cppyy_cuda` does."""
    identity: str | None = None

    def note_identity(info: object) -> None:
        nonlocal identity
        identity = getattr(info, "cell_id", None)

    def run(is_cuda: bool, line: str, source: str) -> None:
        if line.strip():
            raise ValueError(f"%%{'cuda' if is_cuda else 'cpp'} takes no arguments; the C++ starts on the next line")
        number = max(len(shell.history_manager.input_hist_raw) - 1, 0) or shell.execution_count
        cell = NotebookCell(is_cuda, source, f"{LABEL}[{number}]", identity)
        for old in notebook().run(cell, lambda: _refresh(shell.user_ns)):
            if not cell.identity or old.identity != cell.identity:
                print(f"This replaces {old.label}.")

    shell.events.register("pre_run_cell", note_identity)
    for name, is_cuda in (("cpp", False), ("cuda", True)):
        magic = functools.partial(run, is_cuda)
        magic.__doc__ = f"Define the cell's C++, as {'cppyy_cuda.cudadef' if is_cuda else 'cppyy.cppdef'} does."
        shell.register_magic_function(magic, "cell", name)
