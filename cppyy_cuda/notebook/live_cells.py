"""The cells whose code is in force, and what running one does to them.

Cling allows no redefinition. So when a `%%cpp` cell is edited, it and every cell that uses it, transitively, are
declared again in order, with each redefined name replaced by a versioned one, such as `f__version_2`. `bindings.py`
says which identifiers refer to it, and `renaming.py` then points the old names at the new versions. NVRTC reads all
CUDA code afresh each time, so a `%%cuda` cell is simply replaced in the list of chunks.

A run first plans, which can be interrupted and changes nothing, and then makes all its changes in one transaction.
"""

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Sequence

import cppyy

from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.notebook import bindings
from cppyy_cuda.notebook.bindings import BoundCells
from cppyy_cuda.notebook.cell import FIRST_LINE, NotebookCell
from cppyy_cuda.reflect import interrupts, proxies
from cppyy_cuda.reflect.journal import journal, renaming
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

# This ends a run's transaction. It takes the cells that were dropped, and all cells in their new order.
_Finish = Callable[[list[NotebookCell], list[NotebookCell]], None]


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


def _define(source: str) -> None:
    """Gives cppyy some C++, if there is any, under just the names that it has."""
    session.follows_renaming = False
    try:
        if source:
            cppyy.cppdef(source)
    finally:
        session.follows_renaming = True


def _declare(cell: NotebookCell, directives: str, text: str) -> None:
    """Gives cppyy a cell as this text. Raises `CompileError` with Cling's log, in the cell's lines and names."""
    _define(directives)
    try:
        with journal.showing_as(cell.label, FIRST_LINE):
            _define(text)
    except SyntaxError as error:
        log = renaming.as_written(str(error)).partition("\n")[2]
        own = re.search(r"(input_line_\d+):\d+:\d+: (?:fatal )?error", log) or re.search(r"(input_line_\d+)", log)
        if own:
            log = re.sub(rf"{own[1]}:(\d+)", lambda at: f"{cell.label}:{int(at[1]) + FIRST_LINE - 1}", log)
        raise CompileError(f"{cell.label} does not compile:\n{log}", log) from None


def _program(cells: Sequence[NotebookCell], *more: NotebookCell) -> BoundCells:
    """Binds the identifiers of these cells. The names of `more` cells count too, as do all that were renamed."""
    return BoundCells(cells, {*session.renamed, *(name for cell in (*cells, *more) for name in cell.names)})


def _macros(cells: Sequence[NotebookCell]) -> dict[str, str]:
    """Gives the definition of each macro that is in force after these cells."""
    last = dict(macro for cell in cells for macro in lexer.macros(cell.file.text))
    return {name: line for name, line in last.items() if re.match(r"\W*define", line)}


class Notebook:
    """The live cells of this process. The session's lock guards it, and it changes in the session's transactions."""

    def __init__(self) -> None:
        self._cells: list[NotebookCell] = []  # The C++ cells among these are in an order in which they compile.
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

            def finish(dropped: list[NotebookCell], in_order: list[NotebookCell]) -> None:
                self._cells = [live for live in in_order if live not in old and live not in dropped]
                if old:
                    after_replacing()

            complaints = (self._run_cuda if cell.is_cuda else self._run_cpp)(cell, old, finish)
        for complaint in complaints:
            warnings.warn(complaint, stacklevel=1)
        return old

    def _run_cuda(self, cell: NotebookCell, old: list[NotebookCell], finish: _Finish) -> list[str]:
        """Runs a `%%cuda` cell in place of the `old` ones, and gives a warning for each cell that was dropped."""
        with journal.showing_as(cell.label, FIRST_LINE):
            new = journal.new_chunk(cell.source, "cudadef")
        chunks, errors = _with_cuda_chunk(new, [self._chunks[replaced] for replaced in old])
        with session.transaction():
            define.adopt(chunks)
            self._chunks[cell] = new
            finish([live for live in self._cells if self._chunks.get(live) in errors], [*self._cells, cell])
        return [f"{chunk.origin[0]} no longer compiles, and is dropped:\n{error}" for chunk, error in errors.items()]

    def with_current_names(self, source: str) -> str:
        """Rewrites C++ that is given to cppyy outside a cell, so that it uses the latest version of each name."""
        cells = [live for live in self._cells if not live.is_cuda]
        macros, renamed = _macros(cells), {bindings.bare(name) for name in session.renamed}
        if not renamed or lexer.identifiers(source).isdisjoint({*renamed, *macros}):
            return source
        given = NotebookCell(False, source, "The C++ that cppyy is given", None)
        given.file = File(lexer.decode(source))
        program = interrupts.allowed_in(_program, [*cells, given])
        directives, text = program.bindings[given].text(session.renamed, macros)
        _define(directives)
        return text

    def _arranged(self, cell: NotebookCell, old: list[NotebookCell]) -> tuple[list[NotebookCell], BoundCells]:
        """Gives the C++ cells in an order in which they compile, with `cell` for the `old` ones, and that program.

        The new cell takes the place of the first old one. If it names something from a later cell, it follows those
        that do not change with it, or if that leaves more errors, all of them.
        """
        cells = [live for live in self._cells if not live.is_cuda]
        at = min(map(cells.index, old), default=len(cells))
        before, after = cells[:at], [live for live in cells[at:] if live not in old]
        program = _program(order := [*before, cell, *after], *old)
        if not any(
            bindings.bare(name) in cell.file.identifiers for live in after for name in (*live.names, *live.macros)
        ):
            return order, program
        changing = _changing(program, cell, old)
        hoisted = sorted([cell, *after], key=lambda live: live in changing)
        best = None
        for candidate in dict.fromkeys([(*before, *hoisted), (*before, *after, cell)]):
            trial = program if list(candidate) == order else _program(candidate, *old)
            errors = len(trial.bindings[cell].errors), sum(len(each.errors) for each in trial.bindings.values())
            if best is None or errors < best[0]:
                best = errors, list(candidate), trial
            if not errors[0]:
                break
        assert best
        return best[1:]

    def _set_aside_overloads(self, cell: NotebookCell) -> None:
        """Exempts from renaming each function that overloads one from outside the notebook, such as `sqrt`."""
        for name in cell.functions - self._declared:
            if _is_known(name):
                cell.nameless += cell.names.pop(name)

    def _new_names(self, program: BoundCells, cells: list[NotebookCell], old: list[NotebookCell]) -> dict[str, str]:
        """Gives the identifier that each name gets when `cells` are declared in place of `old`, or "" if it goes."""
        version, changes = next(self._versions), {name: "" for replaced in old for name in replaced.names}
        for name in (name for cell in cells for name in cell.names):
            if name in self._declared and (old or not session.renamed.get(name, name)):
                changes[name] = renaming.versioned(bindings.bare(name), version)
        for name in list(filter(program.is_called_from_outside, changes)):
            if name in session.renamed:
                raise CompileError(f"{name} was edited before a header came that may call it. Restart Python.")
            del changes[name]
        return changes

    def _run_cpp(self, cell: NotebookCell, old: list[NotebookCell], finish: _Finish) -> list[str]:
        """Runs a `%%cpp` cell in place of the `old` ones, and gives a warning for each cell that was dropped."""
        self._set_aside_overloads(cell)
        if not old and not session.renamed:
            with session.transaction():
                _declare(cell, "", cell.source)
                self._declared.update(cell.names)
                finish([], [*self._cells, cell])
            return []
        order, program = self._arranged(cell, old)
        changing = _changing(program, cell, old)
        affected = [live for live in order if live in changing]
        changes = self._new_names(program, affected, old)
        replaced = _macros([live for live in self._cells if live in changing])
        errors: dict[NotebookCell, CompileError] = {}
        with session.transaction():
            _define("".join(f"#undef {name}\n" for name in replaced))
            for declaring in affected:
                try:
                    macros = _macros(order[: order.index(declaring) + 1])
                    _declare(declaring, *program.bindings[declaring].text({**session.renamed, **changes}, macros))
                except CompileError as error:
                    if cell in affected[affected.index(declaring) :]:  # Nothing is in force yet, so give the edit up.
                        _define("".join(f"#undef {name}\n{lexer.readable(line)}\n" for name, line in replaced.items()))
                        raise
                    changes |= dict.fromkeys(declaring.names, "")
                    errors[declaring] = error
            self._declared.update(cell.names)
            renaming.rebind(changes)
            renaming.look_up_again(name for live in affected for name in live.functions if name not in changes)
            finish(list(errors), [*order, *(live for live in self._cells if live.is_cuda)])
        return [
            f"{dropped.label} no longer compiles, so its names are gone until it is fixed:\n{error}"
            for dropped, error in errors.items()
        ]


def _changing(program: BoundCells, cell: NotebookCell, old: list[NotebookCell]) -> list[NotebookCell]:
    """Gives the new cell, the `old` ones, and all that must be declared again with them."""
    changing = [*old, cell]
    for changed in changing if old else ():  # This is a work list: it grows meanwhile.
        # An operator, a specialisation or a function that a header calls cannot be renamed. It can be declared again
        # only for a new version of its template or of one of its types, so the cells that define those change too.
        fixed = changed.nameless if changed is not cell else []
        mentioned = {identifier for each in fixed for identifier in (each.owner, *each.head_identifiers)}
        templates = {each.qualified for each in fixed if each.text.startswith("template")}
        hooks = filter(program.is_called_from_outside, changed.functions if changed is not cell else ())
        needed = templates.union(*(program.parameter_types[hook] for hook in hooks))
        # One call in a template may go to several functions, which must therefore get one new name.
        sets = (targets for each in program.bindings.values() for targets in each.meanings)
        needed.update(*(targets for targets in sets if not targets.isdisjoint(changed.functions)))
        for live, its in program.bindings.items():
            has_such_type = any(d.is_type and d.name in mentioned for same in live.names.values() for d in same)
            is_user = its.uses(changed.names.keys()) or not live.file.identifiers.isdisjoint(changed.macros)
            if live not in changing and (has_such_type or is_user or not needed.isdisjoint(live.names)):
                changing.append(live)
    return changing


@functools.cache
def notebook() -> Notebook:
    """Gives the one notebook of this process."""
    return Notebook()
