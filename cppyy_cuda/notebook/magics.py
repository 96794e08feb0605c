"""The IPython extension."""

import functools
from typing import Any

from numba.cuda import config

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import references
from cppyy_cuda.notebook.cell import LABEL, NotebookCell
from cppyy_cuda.notebook.session import Notebook
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session
from cppyy_cuda.shipping import reducers


@functools.cache
def _session() -> Notebook:
    session.follows_renaming = True
    return Notebook()


if not config.ENABLE_CUDASIM:  # the simulator has no compiler to import
    from cppyy_cuda.jit.backends import dispatchers


def _refresh(variables: dict[str, Any]) -> None:
    """Rebind what was taken out of `cppyy.gbl`, and have `@njit` functions compile again when they are next called."""
    for key, value in list(variables.items()):
        if not config.ENABLE_CUDASIM and dispatchers.is_cpu_dispatcher(value) and references.names_cpp(value.py_func):
            dispatchers.forget_overloads(value)
        elif entities.is_cppyys(value) and not key.startswith("_"):
            try:
                entity = entities.entity(value)
                is_old = entity and (isinstance(value, entities.Proxy) or renaming.outdated(entity.name))
                if entity and is_old:
                    variables[key] = reducers.find(renaming.as_written(entity.name))
            except (Refusal, NameError, AttributeError, TypeError):
                continue  # a kernel that uses it is refused


def load(shell: Any) -> None:
    identity: list[str | None] = [None]

    def note_identity(info: Any) -> None:
        identity[0] = getattr(info, "cell_id", None)

    def run(is_cuda: bool, line: str, source: str) -> None:
        if line.strip():
            raise ValueError(f"%%{'cuda' if is_cuda else 'cpp'} takes no arguments; the C++ starts on the next line")
        number = shell.history_manager.input_hist_raw and len(shell.history_manager.input_hist_raw) - 1
        cell = NotebookCell(is_cuda, source, f"{LABEL}[{number or shell.execution_count}]", identity[0])
        if replaced := _session().run(cell):
            _refresh(shell.user_ns)
        for old in (old for old in replaced if not cell.identity or old.identity != cell.identity):
            print(f"This replaces {old.label}.")

    shell.events.register("pre_run_cell", note_identity)
    for name, is_cuda in (("cpp", False), ("cuda", True)):
        magic = functools.partial(run, is_cuda)
        magic.__doc__ = f"Define the cell's C++, as {'cppyy_cuda.cudadef' if is_cuda else 'cppyy.cppdef'} does."
        shell.register_magic_function(magic, "cell", name)
