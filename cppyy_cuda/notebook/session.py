"""The live cells. When one is edited, it and all that use it are declared again, under new names."""

import contextlib
import graphlib
import itertools
import re
import warnings

import cppyy

from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import FunctionDefinition
from cppyy_cuda.notebook.cell import NotebookCell, renamed
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import journal, renaming
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

_FIRST_LINE = 2  # after the magic


def _is_known(name: str) -> bool:
    found = cppyy.gbl
    for part in name.split("::"):
        found = found if found is None else cling.look_up(found, part)
    return found is not None


def _warn_of_loss(cell: NotebookCell, error: CompileError) -> None:
    warnings.warn(f"{cell.label} no longer compiles, so its names are gone until it is fixed:\n{error}", stacklevel=1)


class Notebook:
    def __init__(self) -> None:
        self.cells: list[NotebookCell] = []
        self.declared: set[str] = set()
        self.chunks: dict[NotebookCell, Chunk] = {}  # of the CUDA cells
        self.versions = itertools.count(2)

    def run(self, cell: NotebookCell) -> list[NotebookCell]:
        """Gives the cells that it replaced."""
        for old_cell in self.cells:
            if (old_cell.is_cuda, old_cell.source) == (cell.is_cuda, cell.source):
                old_cell.identity = old_cell.identity or cell.identity
                return []
        cell.examine()
        old = [live for live in self.cells if cell.replaces(live)]
        lost = (self._run_cuda if cell.is_cuda else self._run_cpp)(cell, old)
        self.cells = [*(live for live in self.cells if live not in old and live not in lost), cell]
        return old

    def _run_cuda(self, cell: NotebookCell, old: list[NotebookCell]) -> list[NotebookCell]:
        with journal.showing_as(cell.label, _FIRST_LINE):
            new = self.chunks[cell] = journal.new_chunk(cell.source, "cudadef")
        gone = [self.chunks[replaced] for replaced in old]
        others = [chunk for chunk in session.cuda_chunks if chunk not in gone]
        at = min(map(session.cuda_chunks.index, gone), default=len(others))
        if old:
            for position in dict.fromkeys([at, len(others)]):
                with contextlib.suppress(CompileError):
                    define.adopt([*others[:position], new, *others[position:]])
                    return []
        define.adopt([*others[:at], new])
        lost = []
        for chunk in others[at:]:
            try:
                define.adopt([*session.cuda_chunks, chunk])
            except CompileError as error:
                lost += [live for live in self.cells if self.chunks.get(live) is chunk]
                warnings.warn(f"{chunk.origin[0]} no longer compiles, and is dropped:\n{error}", stacklevel=1)
        return lost

    def _affected(self, cell: NotebookCell, old: list[NotebookCell]) -> list[NotebookCell]:
        """The cells to declare, each after those that it uses."""
        others = [live for live in self.cells if not live.is_cuda and live not in old]
        changing = [*old, cell] if old else []
        for changed in changing:
            names = changed.names.keys() | changed.macros
            # What has no name of its own is new only if one of its types is.
            anchors = {
                word
                for found in changed.nameless
                if changed is not cell
                for word in (found.owner, *found.head_identifiers)
            }
            for live in (live for live in others if live not in changing):
                is_anchor = any(d.is_type and d.name in anchors for found in live.names.values() for d in found)
                if is_anchor or live.uses(names):
                    changing.append(live)
        chosen = [*(live for live in others if live in changing), cell]
        uses = {
            c: [o for o in chosen if o is not c and c.uses(o.names.keys() - c.names.keys() | o.macros)] for c in chosen
        }
        try:
            return list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError:
            return [cell, *chosen[:-1]]

    def _declare(self, cell: NotebookCell, identifiers: dict[str, str]) -> None:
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

    def _set_aside_overloads(self, cell: NotebookCell) -> None:
        """A function that adds to one from elsewhere, such as `sqrt`, must keep its name."""
        for name, found in list(cell.names.items()):
            if name not in self.declared and all(isinstance(d, FunctionDefinition) for d in found) and _is_known(name):
                cell.nameless += cell.names.pop(name)

    def _run_cpp(self, cell: NotebookCell, old: list[NotebookCell]) -> list[NotebookCell]:
        self._set_aside_overloads(cell)
        order, version = self._affected(cell, old), next(self.versions)
        again = {
            name
            for c in order
            for name in c.names
            if name in self.declared and (old or not session.renamed.get(name, name))
        }
        changes = {name: "" for replaced in old for name in replaced.names}
        changes |= {name: renaming.versioned(name.rpartition("::")[2], version) for name in again}
        macros = [(name, line) for replaced in old for name, line in lexer.macros(replaced.source)]
        if macros:
            cppyy.cppdef("".join(f"#undef {name}\n" for name, _ in macros))
        lost = []
        for declaring in order:
            try:
                self._declare(declaring, session.renamed | changes)
            except CompileError as error:
                if cell in order[order.index(declaring) :]:
                    if macros:
                        cppyy.cppdef("\n".join(line for _, line in macros))
                    raise
                _warn_of_loss(declaring, error)
                changes |= dict.fromkeys(declaring.names, "")
                lost.append(declaring)
        self.declared.update(cell.names)
        renaming.rebind(changes)
        return lost
