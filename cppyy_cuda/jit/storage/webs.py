"""Keeps small objects in registers, even where a loop or a branch passes them from variable to variable.

An address that depends on the path taken forces an object into memory. A web is a connected group of variables that
objects are assigned between. Where it is safe, each variable of a web gets a cell of its own (cells.py), at a fixed
address, and assignment copies the bytes. A forward may-alias analysis finds the pairs of cells that may hold one
object, and a write to one of those is then copied to the other.
"""

from collections import defaultdict
from collections.abc import Iterable

from cppyy_cuda import graphs
from cppyy_cuda.jit.backends.protocols import IRVar
from cppyy_cuda.jit.body import OPERATION, action_of, is_kind, is_var, value_of
from cppyy_cuda.jit.lowering.actions import Adopt
from cppyy_cuda.jit.storage.cells import Assign, Cell, Merge, SaveCell, Spread
from cppyy_cuda.jit.storage.flow import Flow, Step
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Class

MOST_BYTES = 256
Pairs = frozenset[frozenset[str]]


def _can_move(site: Step, flow: Flow) -> bool:
    """Says whether a copy of the object's bytes at another address is as good as the object."""
    ctype, action = site.creates, action_of(site.statement)
    assert ctype
    if ctype.size > MOST_BYTES or site in flow.escaped:
        return False
    if isinstance(ctype, Class) and (not ctype.trivially_destructible or layout.virtual_bases(ctype.spelling)):
        return False
    if isinstance(action, Adopt):  # It is known whether anything points to an argument.
        ty = action.instance
        return not (ty.schema.self_pointers or ty.schema.incoming_pointers or ty.is_writable or ty.schema.is_per_thread)
    return not layout.may_point(ctype)


def _connected(flow: Flow, start: str) -> set[str]:
    """Returns the variables that a chain of assignments joins with one."""

    def neighbours(name: str) -> list[str]:
        sources = [step.operands[0] for step in flow.writers[name] if step.copies]
        return sources + [step.target for step in flow.readers[name] if step.copies and step.target]

    return graphs.reachable([start], neighbours)


def find(flow: Flow) -> list[set[str]]:
    """Returns the webs that hold objects of this function, and in which some variable has several sources."""
    webs: list[set[str]] = []
    seen: set[str] = set()
    for name, writers in list(flow.writers.items()):
        if name not in seen and len(writers) > 1 and flow.is_object(name):
            web = _connected(flow, name)
            seen |= web
            if any(flow.points_to[member] for member in web):
                webs.append(web)
    return webs


def _partners(name: str, pairs: Pairs) -> set[str]:
    return {other for pair in pairs if name in pair for other in pair} - {name}


def _may_write(step: Step) -> bool:
    return step.calls or step.target is None


class Web:
    """One web, with its analysis. Ask `is_possible` before `apply`."""

    def __init__(self, flow: Flow, names: set[str]) -> None:
        self.flow, self.names = flow, names
        self.definitions = flow.in_order(step for name in names for step in flow.writers[name])
        self.sites = [step for step in self.definitions if step.creates]
        self.cells_of = self._find_references()
        self.aliases = self._find_aliases()

    def _find_references(self) -> dict[str, set[str]]:
        """Returns the cells that each variable may point into."""
        cells_of: dict[str, set[str]] = defaultdict(set)
        for cell in self.names:
            pending = [cell]
            while pending:
                name = pending.pop()
                if cell in cells_of[name]:
                    continue
                cells_of[name].add(cell)
                for step in self.flow.readers[name]:
                    if step.target and step.target not in self.names and not step.creates:
                        pending.append(step.target)
        return dict(cells_of)

    def _cells(self, names: Iterable[str]) -> set[str]:
        return {cell for name in names for cell in self.cells_of.get(name, ())}

    def _aliases_after(self, step: Step, pairs: Pairs) -> Pairs:
        target = step.target
        if target is None or target not in self.names or step.operands == [target]:
            return pairs
        after = {pair for pair in pairs if target not in pair}
        if step.copies:
            source = step.operands[0]
            after |= {frozenset((target, name)) for name in {source, *_partners(source, pairs)} - {target}}
        live = self._cells(step.live_after)
        return frozenset(pair for pair in after if pair <= live)

    def _find_aliases(self) -> dict[Step, Pairs]:
        """Returns the pairs of cells that may hold one object before each step."""
        before: dict[Step, Pairs] = {}
        entering: dict[int, Pairs] = dict.fromkeys(self.flow.blocks, frozenset())
        pending = set(self.flow.blocks)
        while pending:
            label = min(pending)
            pending.remove(label)
            pairs = entering[label]
            for step in self.flow.blocks[label]:
                before[step] = pairs
                pairs = self._aliases_after(step, pairs)
            for following in self.flow.successors[label]:
                if not pairs <= entering[following]:
                    entering[following] |= pairs
                    pending.add(following)
        return before

    def _uses_of_aliased_cells(self) -> list[Step]:
        readers = self.flow.in_order(step for name in self.cells_of for step in self.flow.readers[name])
        return [step for step in readers if not step.copies and self.aliases[step]]

    def _has_a_foreign_source(self) -> bool:
        """Says whether a variable of the web may get an object that lives elsewhere, such as a member."""
        others = (step for step in self.definitions if not step.creates and not step.copies)
        return any(not is_kind(value_of(step.statement), "null", "undef") for step in others)

    def _overwrites_a_referenced_cell(self, step: Step) -> bool:
        """Says whether a step assigns a variable while a reference into its old object is live."""
        references = (step.live_before | step.live_after) - self.names
        return step.target in self._cells(references)

    def _writes_one_object_at_two_addresses(self, step: Step) -> bool:
        """Says whether a step may write an object that it reaches through two cells, which `Merge` cannot make one.

        `Merge` can redirect only the operands of a call that are whole objects, and not references into them.
        """
        fixed = set(step.operands)
        if is_kind(value_of(step.statement), OPERATION, "call"):
            fixed -= self.names
        cells = self._cells(fixed)
        return _may_write(step) and any(pair <= cells for pair in self.aliases[step])

    def is_possible(self) -> bool:
        """Says whether keeping the web's objects by value has the same meaning as keeping them in place."""
        return (
            not self._has_a_foreign_source()
            # Arguments alone are better chosen by address: the link sees what is done to one only where it stays.
            and not all(isinstance(action_of(site.statement), Adopt) for site in self.sites)
            and all(_can_move(site, self.flow) for site in self.sites)
            and not any(map(self._overwrites_a_referenced_cell, self.definitions))
            and not any(map(self._writes_one_object_at_two_addresses, self._uses_of_aliased_cells()))
        )

    def apply(self) -> None:
        """Gives each variable a cell, and adds the actions that copy objects and keep their aliases equal."""
        ctype = self.sites[0].creates
        assert ctype
        counter = Cell(ctype)
        cells = {name: Cell(ctype, counter) for name in self.names}
        for step in self._uses_of_aliased_cells():
            if step.calls:
                self._merge_operands(step, cells)
            if _may_write(step) and not step.ends_a_block:
                self._spread_changes(step, cells)
        for step in self.definitions:
            self._define(step, cells)

    def _define(self, step: Step, cells: dict[str, Cell]) -> None:
        statement = step.statement
        cell = cells[statement.target.name]
        if step.creates:
            statement.value.storage = cell
            if isinstance(action := action_of(statement), Adopt):
                action.may_stay = False
        elif step.copies:
            source = statement.value if is_var(statement.value) else statement.value.value
            assign = Assign(cell, cells[source.name])
            statement.value = self.flow.body.act(statement.target, assign, [source], statement.loc).value

    def _spread_changes(self, step: Step, cells: dict[str, Cell]) -> None:
        body, loc = self.flow.body, step.statement.loc
        used = self._cells(step.operands)
        needed = (self._cells(step.live_after) | used) - {step.target}
        for name in sorted(used):
            if others := _partners(name, self.aliases[step]) & needed:
                spread = Spread(cells[name], [cells[other] for other in sorted(others)])
                step.before.append(body.act(None, SaveCell(cells[name]), [], loc))
                step.after.append(body.act(None, spread, [], loc))

    def _merge_operands(self, step: Step, cells: dict[str, Cell]) -> None:
        body, call = self.flow.body, step.statement.value
        operands = {variable.name: variable for variable in call.list_vars() if variable.name in self.names}
        earlier = sorted(self._cells(set(step.operands) - self.names))
        merged: dict[str, IRVar] = {}
        for name, variable in operands.items():
            others = [cells[other] for other in earlier if frozenset((other, name)) in self.aliases[step]]
            if others:
                merged[name] = body.variable(body.type_of(variable), call.loc)
                step.before.append(body.act(merged[name], Merge(cells[name], others), [variable], call.loc))
            earlier.append(name)
        call.args = [merged.get(variable.name, variable) for variable in call.args]
        if is_kind(call, "call"):
            call.kws = [(name, merged.get(variable.name, variable)) for name, variable in dict(call.kws).items()]
