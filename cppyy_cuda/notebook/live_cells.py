"""The cells whose code is in force, and what running one does to them.

Cling allows no redefinition. So when a `%%cpp` cell is edited, it and every cell that uses it, transitively, are
declared again in topological order, with each redefined name replaced by a versioned one, such as `f__version_2`.
`renaming.py` then points the old names at the new versions. NVRTC reads all CUDA code afresh each time, so a `%%cuda`
cell is simply replaced in the list of chunks.

A run first plans, which can be interrupted and changes nothing, and then makes all its changes in one transaction.
"""

import graphlib
import itertools
import re
import warnings
from collections.abc import Callable, Mapping

import cppyy

from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import FunctionDefinition
from cppyy_cuda.notebook.cell import NotebookCell, renamed
from cppyy_cuda.reflect import proxies
from cppyy_cuda.reflect.journal import journal, renaming
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

_FIRST_LINE = 2  # The C++ starts after the line of the magic.
_Finish = Callable[[list[NotebookCell]], None]  # Ends a run's transaction, and takes the cells that were dropped.


def _is_known(name: str) -> bool:
    """Says whether cppyy has a qualified name."""
    value = cppyy.gbl
    for part in name.split("::"):
        value = value if value is None else proxies.look_up(value, part)
    return value is not None


def _compiles(chunks: list[Chunk]) -> bool:
    try:
        define.check(chunks)
    except CompileError:
        return False
    return True


def _with_cuda_chunk(new: Chunk, old: list[Chunk]) -> tuple[list[Chunk], dict[Chunk, CompileError]]:
    """Gives the list of CUDA chunks with `new` for the `old`, and the error of each other chunk that had to go.

    The new chunk takes the place of the first old one, or else goes last, if all then compiles. Otherwise it takes that
    place, and the later chunks that no longer compile are dropped. Raises `CompileError` if it does not compile there.
    """
    others = [chunk for chunk in session.cuda_chunks if chunk not in old]
    at = min(map(session.cuda_chunks.index, old), default=len(others))
    for position in dict.fromkeys([at, len(others)] if old else []):
        if _compiles(candidate := [*others[:position], new, *others[position:]]):
            return candidate, {}
    kept, dropped = [*others[:at], new], {}
    define.check(kept)
    for chunk in others[at:]:
        try:
            define.check([*kept, chunk])
        except CompileError as error:
            dropped[chunk] = error
        else:
            kept.append(chunk)
    return kept, dropped


def _declare(cell: NotebookCell, identifiers: Mapping[str, str]) -> None:
    """Gives cppyy a cell under these names. Raises `CompileError` with Cling's log, in the cell's lines and names."""
    session.follows_renaming = False
    try:
        with journal.showing_as(cell.label, _FIRST_LINE):
            cppyy.cppdef(renamed(cell.file, identifiers))
    except SyntaxError as error:
        log = renaming.as_written(str(error)).partition("\n")[2]
        own = re.search(r"(input_line_\d+):\d+:\d+: (?:fatal )?error", log) or re.search(r"(input_line_\d+)", log)
        if own:
            log = re.sub(rf"{own[1]}:(\d+)", lambda at: f"{cell.label}:{int(at[1]) + _FIRST_LINE - 1}", log)
        raise CompileError(f"{cell.label} does not compile:\n{log}", log) from None
    finally:
        session.follows_renaming = True


class Notebook:
    """The live cells of this process. The session's lock guards it, and it changes in the session's transactions."""

    def __init__(self) -> None:
        self._cells: list[NotebookCell] = []
        self._declared: set[str] = set()  # The qualified names that any C++ cell has ever defined.
        self._chunks: dict[NotebookCell, Chunk] = {}  # The chunk of each CUDA cell.
        self._versions = itertools.count(2)
        session.follows_renaming = True

    def run(self, cell: NotebookCell, after_replacing: Callable[[], None]) -> list[NotebookCell]:
        """Puts a cell's code in force, and gives the cells that it replaced. A cell that is live already does nothing.

        Raises `CompileError` if the cell does not compile, and the earlier code then stays in force. Other cells that
        no longer compile are dropped, each with a warning. If a cell was replaced, `after_replacing` is called at the
        end of the transaction.
        """
        with session.lock:
            for live in self._cells:
                if (live.is_cuda, live.source) == (cell.is_cuda, cell.source):
                    live.identity = live.identity or cell.identity
                    return []
            cell.examine()
            old = [live for live in self._cells if cell.replaces(live)]

            def finish(dropped: list[NotebookCell]) -> None:
                self._cells = [*(live for live in self._cells if live not in old and live not in dropped), cell]
                if old:
                    after_replacing()

            complaints = (self._run_cuda if cell.is_cuda else self._run_cpp)(cell, old, finish)
        for complaint in complaints:
            warnings.warn(complaint, stacklevel=1)
        return old

    def _run_cuda(self, cell: NotebookCell, old: list[NotebookCell], finish: _Finish) -> list[str]:
        """Runs a `%%cuda` cell in place of the `old` ones, and gives a warning for each cell that was dropped."""
        with journal.showing_as(cell.label, _FIRST_LINE):
            new = journal.new_chunk(cell.source, "cudadef")
        chunks, errors = _with_cuda_chunk(new, [self._chunks[replaced] for replaced in old])
        with session.transaction():
            define.adopt(chunks)
            self._chunks[cell] = new
            finish([live for live in self._cells if self._chunks.get(live) in errors])
        return [f"{chunk.origin[0]} no longer compiles, and is dropped:\n{error}" for chunk, error in errors.items()]

    def _affected(self, cell: NotebookCell, old: list[NotebookCell]) -> list[NotebookCell]:
        """Gives the new cell and those that must be declared again with it, each after those that it uses."""
        others = [live for live in self._cells if not live.is_cuda and live not in old]
        changing = [*old, cell] if old else []
        for changed in changing:  # This is a work list: it grows meanwhile.
            names = changed.names.keys() | changed.macros
            # An operator or a specialisation cannot be renamed. It can be declared again only for a new version of one
            # of its types, so the cells that define those change too.
            mentioned = {
                identifier
                for declaration in changed.nameless
                if changed is not cell
                for identifier in (declaration.owner, *declaration.head_identifiers)
            }
            for live in (live for live in others if live not in changing):
                has_such_type = any(d.is_type and d.name in mentioned for same in live.names.values() for d in same)
                if has_such_type or live.uses(names):
                    changing.append(live)
        chosen = [*(live for live in others if live in changing), cell]
        uses = {
            c: [o for o in chosen if o is not c and c.uses(o.names.keys() - c.names.keys() | o.macros)] for c in chosen
        }
        try:
            return list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError:
            return [cell, *chosen[:-1]]

    def _set_aside_overloads(self, cell: NotebookCell) -> None:
        """Exempts from renaming each function that overloads one from outside the notebook, such as `sqrt`."""
        for name, declarations in list(cell.names.items()):
            are_functions = all(isinstance(declaration, FunctionDefinition) for declaration in declarations)
            if name not in self._declared and are_functions and _is_known(name):
                cell.nameless += cell.names.pop(name)

    def _run_cpp(self, cell: NotebookCell, old: list[NotebookCell], finish: _Finish) -> list[str]:
        """Runs a `%%cpp` cell in place of the `old` ones, and gives a warning for each cell that was dropped."""
        self._set_aside_overloads(cell)
        order, version = self._affected(cell, old), next(self._versions)
        again = {
            name
            for affected in order
            for name in affected.names
            if name in self._declared and (old or not session.renamed.get(name, name))
        }
        changes = {name: "" for replaced in old for name in replaced.names}
        changes |= {name: renaming.versioned(name.rpartition("::")[2], version) for name in again}
        macros = [(name, line) for replaced in old for name, line in lexer.macros(replaced.source)]
        errors: dict[NotebookCell, CompileError] = {}
        with session.transaction():
            if macros:
                cppyy.cppdef("".join(f"#undef {name}\n" for name, _ in macros))
            for declaring in order:
                try:
                    _declare(declaring, {**session.renamed, **changes})
                except CompileError as error:
                    if cell in order[order.index(declaring) :]:  # Nothing is in force yet, so the edit is given up.
                        if macros:
                            cppyy.cppdef("\n".join(line for _, line in macros))
                        raise
                    changes |= dict.fromkeys(declaring.names, "")
                    errors[declaring] = error
            self._declared.update(cell.names)
            renaming.rebind(changes)
            finish(list(errors))
        return [
            f"{dropped.label} no longer compiles, so its names are gone until it is fixed:\n{error}"
            for dropped, error in errors.items()
        ]
