"""The points-to analysis: finds what each address in a kernel's linked PTX may point to, and so the kernel's effects.

In come the PTX and the types of the variables and arguments that come from the host. Out come `Effects`: what may be
read, written, compared and so on, and which functions can be called at all.

The analysis is inclusion-based, after Andersen: each instruction gives subset constraints between points-to sets, and
solver.py finds their least solution. It is flow-insensitive, so the order of instructions plays no part, though PTX is
close enough to SSA form that little is lost for registers. It is context-insensitive, with one set for each parameter
whoever calls. It is field-sensitive, by byte offsets with strides. The call graph is built on the fly: a function is
read only once a call of it is found, and an indirect call goes to the functions that its pointer may point to.

Each variable and stack frame is a region. The heap is one region, and so are all the arrays together. regions.py
models what the host's objects point to. PTX has no pointer type, so any 64-bit value may be a pointer. The analysis is
conservative: an unknown instruction or an undefined function may read and write all that its operands lead to.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from cppyy_cuda.link.analysis import computed_addresses, critical_sections, owners, publishing, strays
from cppyy_cuda.link.analysis.aliases import Aliases
from cppyy_cuda.link.analysis.effects import AbstractLocation, Effect, Effects
from cppyy_cuda.link.analysis.regions import Code, HostMemory, Shared
from cppyy_cuda.link.analysis.relative_pointers import RelativePointers
from cppyy_cuda.link.analysis.solver import (
    EVERY_CELL,
    Cells,
    Phase,
    PointsToSet,
    PointsToTarget,
    Region,
    Solver,
    Targets,
    Uncertainty,
)
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal.image import Schema, WordUse
from cppyy_cuda.ptx import blocks, instructions
from cppyy_cuda.ptx.divisibility import Divisors
from cppyy_cuda.ptx.instructions import Instruction, Operand
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL, AddressTable, Destructor

_UNWATCHED = "cppyy_cuda_unwatched"  # statics.h passes a static through a register of this name to initialise it.
GROWING = "cppyy_cuda_growing"  # growth.h passes a map through a register of this name to insert a missing key.
_CONVERTED = "cppyy_cuda_converted"  # conversions.h moves a word that becomes a pointer to a register of this name.
_RECAST = "cppyy_cuda_recast"  # It uses this one if the word may have been a pointer before.
_UNMARKED = "cppyy_cuda_unmarked"  # It declares this one beside a conversion whose word it cannot take.
_OTHER_SPACES = ("local", "shared", "param")
_CACHE_HINTS = frozenset({"nc", "ca", "cg", "cs", "lu", "cv"})  # `__ldg` and its like name global memory themselves.
_ONLY_READING = ("prefetch", "prefetchu", "ldmatrix")
_BULK_ACCESSES = ("cp", "wmma")


class Allowances(NamedTuple):
    """The writes to shared memory that do not count as effects."""

    # These stores are on paths that can only end in a stop. Each is a function's name, and a span of its text.
    doomed: Set[tuple[str, tuple[int, int]]] = frozenset()
    is_own: Callable[[str], bool] = lambda _: False  # This says whether each thread has its own copy of a root.
    stops_insertions: bool = False  # `map[key]` can be made to stop, where it would insert into any other root's map.


def is_growth(instruction: Instruction) -> bool:
    """Says whether an instruction is growth.h's mark."""
    return instruction.opcode == "mov" and instruction.operands[0].names == (GROWING,)


def analyse(
    module: Module,
    entry: str,
    arguments: Sequence[Argument],
    variables: Mapping[str, Schema],
    address_table: AddressTable,
    allowances: Allowances | None = None,
    *,
    has_unmarked_code: bool = False,
) -> Effects:
    """Gives the effects of the kernel `entry` on its instance arguments and on global variables.

    `variables` has the schema of each mirrored variable, by its symbol. Any other variable starts with the addresses
    in its PTX initialiser. `address_table` says which vtables and functions the host's objects may point to.
    `has_unmarked_code` says that the C++ may have a conversion that rewrite/conversion_marks.py has not marked.
    """
    program = _Program(module, variables, arguments, address_table, allowances or Allowances())
    solver = program.solver
    if ADDRESS_TABLE_KERNEL in module.symbols:
        solver.add(
            program.function(ADDRESS_TABLE_KERNEL).received(0, 0),
            PointsToTarget(program.host.address_table_region, Uncertainty.NONE),
        )
    kernel = program.function(entry)
    pointers = set()
    for argument in arguments:
        schema, address_at = argument.schema, argument.first_parameter + argument.word_count
        location, self_pointers = AbstractLocation(argument.name), schema.self_pointers
        region = Shared(location=location, type_name=schema.root, label=schema.label, self_pointers=self_pointers)
        for word, position in enumerate(range(argument.first_parameter, address_at)):
            solver.flow(program.host.load(region, 8 * word, 0, 8), kernel.received(position, 0))
            place = PointsToTarget(region, Uncertainty.NONE, 8 * word)
            program.strays.add(kernel.received(position, 0), region, place, 8, is_number=False)
            if program.host.has_pointer_at(region, place, 8):
                pointers.add(position)
        solver.add(kernel.received(address_at, 0), PointsToTarget(region, Uncertainty.NONE))
        pointers.add(address_at)
    for position, parameter in enumerate(kernel.body.parameters):
        for word in range(parameter.size // 8 if position not in pointers else 0):
            solver.add(kernel.received(position, word), PointsToTarget(program.arrays, Uncertainty.NONE, 0, 1))
    return program.finish(has_unmarked_code or any(_UNMARKED in symbol.text for symbol in module.symbols.values()))


class _Program:
    """The constraints of the whole program: its regions, its calls, and the meaning of a load and a store."""

    def __init__(
        self,
        module: Module,
        variables: Mapping[str, Schema],
        arguments: Sequence[Argument],
        address_table: AddressTable,
        allowances: Allowances,
    ) -> None:
        self.module, self.variables, self.allowances = module, variables, allowances
        self.insertions: list[tuple[str, int, PointsToSet]] = []  # Each has a function, a mark's number and its map.
        self.arrays, self.heap = Region(), Region()  # The first stands for all that the kernel's parameters point to.
        self.solver, self.effects = Solver(never_summarised=(self.arrays, self.heap)), Effects()
        self.schemas = {**variables, **{argument.name: argument.schema for argument in arguments}}
        self.host = HostMemory(self.solver, self.effects, self.schemas, address_table)
        self.strays = strays.Strays(self.host)
        self.owners = owners.Owners(self.host, self.schemas, allowances.is_own)
        self._aliases = Aliases(self.host, allowances.is_own, self.is_pointer)
        self._hold_any_pointer(self.arrays)
        self.definitions = computed_addresses.Definitions(self.is_pointer)
        self.relative_pointers = RelativePointers(self.strays)
        self.has_conversions = any(_CONVERTED in symbol.text for symbol in module.symbols.values())
        self.addresses: dict[tuple[str, str], PointsToSet] = {}  # The key is a function, and a name in it.
        self.comparisons: list[tuple[PointsToSet, PointsToSet]] = []
        self._functions: dict[str, _Function] = {}
        self._called: set[str] = set()
        self._called_indirectly: set[str] = set()
        self._regions: dict[str, Region] = {}
        self._twins: dict[Region, Region] = {}
        self._taken, self._escaped, self._printed = PointsToSet(), PointsToSet(), PointsToSet()
        self._hubs: dict[int, _Call] = {}
        # These caches go with this object.
        self.loaded, self.stored = functools.cache(self._loaded), functools.cache(self._stored)
        self._loaded_from_summary = functools.cache(self._load_from_summary)
        self._stored_to_summary = functools.cache(self._store_to_summary)
        self.pointer_regions = functools.cache(self._pointer_regions)
        self.solver.for_each(self._escaped, self._apply_unknown_code)
        self.solver.for_each(
            self._printed, lambda target: self.load(target.moved(0, 1), 1, PointsToSet(), is_number=False)
        )

    def function(self, name: str) -> "_Function":
        """Gives a function's state. The first request has its instructions turned into constraints."""
        if name not in self._functions:
            self._functions[name] = _Function(self, self.module.symbols[name])
            self.solver.postpone(Phase.READING, self._functions[name].read)
        return self._functions[name]

    def region(self, name: str) -> Region:
        """Gives the region of a global symbol."""
        if name not in self._regions:
            symbol, schema = self.module.symbols[name], self.variables.get(name)
            if symbol.is_function:
                self._regions[name] = Code(name=name)
                self.solver.add(self._taken, PointsToTarget(self._regions[name], Uncertainty.NONE))
            elif symbol.kind == "shared":
                self._regions[name] = Region()
            else:
                type_name, label = (schema.root, schema.label) if schema else (None, "")
                self._regions[name] = Shared(location=AbstractLocation(name), type_name=type_name, label=label)
                self.solver.postpone(Phase.READING, lambda: self._initialise(symbol))
        return self._regions[name]

    def _initialise(self, variable: Symbol) -> None:
        """Stores in a variable the addresses that its initialiser has, as that of a vtable does.

        One that only the device has is like an array too: an earlier kernel may have left any pointer in it.
        """
        if variable.name not in self.variables and not variable.is_immutable:
            self._hold_any_pointer(self._regions[variable.name])
        for offset, name, distance in instructions.addresses_in(variable.text):
            if name in self.module.symbols:
                cell = self.solver.stored_at(self._regions[variable.name], Cells(offset // 8, 0))
                self.solver.add(cell, PointsToTarget(self.region(name), Uncertainty.NONE, distance))

    def _hold_any_pointer(self, region: Region) -> None:
        self.solver.add(self.solver.stored_at(region, EVERY_CELL), PointsToTarget(self.arrays, Uncertainty.NONE, 0, 1))

    def unwatched(self, target: PointsToTarget) -> PointsToTarget:
        """Gives a target in an alias of the same region, through which writes are not recorded as effects."""
        if not isinstance(target.region, Shared):
            return target
        return target._replace(region=self._twins.setdefault(target.region, Region(target.region.contents)))

    def load(
        self,
        target: PointsToTarget,
        width: int,
        destination: PointsToSet,
        *,
        is_number: bool,
        may_be_partial: bool = True,
    ) -> None:
        """Makes `destination` include what a load of `width` bytes from a target may give.

        `is_number` says that the load cannot be of a pointer. `may_be_partial` says that it may be a step of a loop
        that copies an object, pointers and all.
        """
        region = target.region
        if isinstance(region, Shared):
            self.host.note_access(region, target, width, is_number=is_number)
            if region.is_counter:
                return self.owners.load(region, target, destination)
            if region.type_name is not None and (may_be_partial or self.host.is_exact(region, target.stride)):
                self.solver.flow(
                    self.host.load(region, target.offset, target.stride, width),
                    destination,
                    min(target.uncertainty, Uncertainty.SOME),
                )
                self.strays.add(destination, region, target, width, is_number=is_number)
                if not is_number:
                    self._aliases.load(region, target, width, destination)
        for cells in strays.cells(target, width):
            uncertainty = Uncertainty.PARTIAL if width != 8 else min(target.uncertainty, Uncertainty.SOME)
            self.solver.flow(self.solver.loaded_from(region, cells), destination, uncertainty)

    def _loaded(self, targets: Targets, offset: int, width: int, is_number: bool, may_be_partial: bool) -> PointsToSet:
        """Gives the set of what a load at this offset from the targets may give, which all such loads share."""
        value = PointsToSet()
        for target in targets:
            if target == self.solver.summary:
                self.solver.flow(self._loaded_from_summary(width, is_number, may_be_partial), value)
            else:
                self.load(target.moved(offset), width, value, is_number=is_number, may_be_partial=may_be_partial)
        return value

    def _load_from_summary(self, width: int, is_number: bool, may_be_partial: bool) -> PointsToSet:
        value, load = PointsToSet(), functools.partial(self.load, is_number=is_number, may_be_partial=may_be_partial)
        self.solver.for_each(self.solver.summarised, lambda target: load(target, width, value))
        return value

    def _store_to_summary(self, width: int, is_doomed: bool) -> PointsToSet:
        value = PointsToSet()
        self.solver.for_each(self.solver.summarised, lambda each: self.store(each, width, value, is_doomed=is_doomed))
        return value

    def _stored(self, targets: Targets, offset: int, width: int, is_doomed: bool) -> PointsToSet:
        """Gives the set into which each store at this offset from the targets puts its value."""
        value = PointsToSet()
        for target in targets:
            if target == self.solver.summary:
                self.solver.flow(value, self._stored_to_summary(width, is_doomed))
            else:
                self.store(target.moved(offset), width, value, is_doomed=is_doomed)
        return value

    def _pointer_regions(self, targets: Targets) -> set[Region]:
        return {target.region for target in targets if self.is_pointer(target)}

    def note_global(self, target: PointsToTarget) -> None:
        """Records an access by an instruction that works only on global memory. In a counter, that is an atomic."""
        if isinstance(target.region, Shared):
            self.effects[Effect.GLOBAL].add(target.region.location)
            if target.region.is_counter:
                self.effects[Effect.COUNTED].add(target.region.location)

    def cannot_grow(self, target: PointsToTarget) -> bool:
        """Says whether a target is in a map from the host, or a global one, into which no thread may insert."""
        region, allowances = target.region, self.allowances
        return (
            allowances.stops_insertions and isinstance(region, Shared) and not allowances.is_own(region.location.root)
        )

    def store(self, target: PointsToTarget, width: int, source: PointsToSet, *, is_doomed: bool = False) -> None:
        """Stores `source` at a target, and records the write if the memory is shared, unless the store `is_doomed`."""
        region, locations = target.region, self.effects.locations
        if isinstance(region, Shared) and region.is_counter:
            locations[Effect.READ].add(region.location)
            return
        if isinstance(region, Shared):
            self.host.note_access(region, target, width, is_number=False)
            self._aliases.store(region, target, width, source)
        if isinstance(region, Shared) and not is_doomed:
            locations[Effect.WRITTEN if target.uncertainty is Uncertainty.NONE else Effect.PERHAPS_WRITTEN].add(
                region.location
            )
            if target.uncertainty is Uncertainty.NONE and self.host.has_pointer_at(region, target, width):
                locations[Effect.REWIRED].add(region.location)
        for cells in strays.cells(target, width):
            uncertainty = Uncertainty.PARTIAL if width != 8 else min(target.uncertainty, Uncertainty.SOME)
            self.solver.flow(source, self.solver.stored_at(region, cells), uncertainty)

    def escape(self, value: PointsToSet) -> None:
        """Lets a value escape to unknown code, which may also give back any value that has escaped."""
        self.solver.flow(value, self._escaped, Uncertainty.SOME)
        self.solver.flow(self._escaped, value)

    def _apply_unknown_code(self, target: PointsToTarget) -> None:
        """Does the worst with an escaped target: calls it, or reads and writes all of its region."""
        if isinstance(target.region, Code):
            self._called.add(target.region.name)
            self._called_indirectly.add(target.region.name)
            if self.module.symbols[target.region.name].defined:
                self.function(target.region.name).escape()
            return
        self.load(target.moved(0, 1), 8, self._escaped, is_number=False)
        self.note_global(target)
        self.store(target.moved(0, 1), 8, self._escaped)

    def call(self, call: "_Call", name: str, uncertainty: Uncertainty = Uncertainty.NONE) -> None:
        """Binds a call to the function of this name. The driver's own functions have models here."""
        self._called.add(name)
        if self.module.symbols[name].defined:
            self.function(name).called(call, uncertainty)
        elif name in publishing.ALLOCATING:
            self.solver.add(call.result[0], PointsToTarget(self.heap, Uncertainty.NONE, 0, 8))
            if name == "realloc":
                self.solver.for_each(
                    call.arguments[0][0], lambda target: self._move(target.with_uncertainty(uncertainty))
                )
        elif name == "free":
            self.solver.for_each(call.arguments[0][0], lambda target: self._free(target.with_uncertainty(uncertainty)))
        elif name in ("vprintf", "__assertfail"):
            for argument in call.arguments:
                self.solver.for_each(
                    argument[0], lambda target: self.load(target.moved(0, 8), 8, self._printed, is_number=False)
                )
        else:
            for value in (value for words in (*call.arguments, call.result) for value in words.values()):
                self.escape(value)

    def _move(self, target: PointsToTarget) -> None:
        """Copies what `realloc` is given to the heap, and frees it."""
        if target.region is not self.heap:
            self.load(target.moved(0, 8), 8, self.solver.stored_at(self.heap, EVERY_CELL), is_number=False)
        self._free(target)

    def _free(self, target: PointsToTarget) -> None:
        self.store(target, 1, PointsToSet())
        if isinstance(target.region, Shared) and not target.region.is_counter:
            self.effects[Effect.FREED].add(target.region.location)
        if (
            isinstance(target.region, Shared)
            and not target.region.is_counter
            and target.uncertainty is Uncertainty.NONE
        ):
            self.effects[Effect.REWIRED].add(target.region.location)

    def call_pointer(self, call: "_Call", callee: PointsToSet) -> None:
        """Binds an indirect call to each function that `callee` may point to."""
        called: set[str] = set()

        def connect() -> None:
            targets = self.solver.expanded(callee.targets)
            names = {target.region.name for target in targets if isinstance(target.region, Code)}
            for name in names - called:
                if len(names) == 1:
                    self.call(call, name)
                elif len(self.module.symbols[name].body.parameters) == len(call.arguments):
                    self.call(call, name, Uncertainty.SOME)
            called.update(names)
            self._called_indirectly |= names
            # An address that the kernel was given, or has put together, may be that of any function.
            is_unknown = any(
                not self.is_pointer(target) or target.uncertainty is Uncertainty.PARTIAL for target in targets
            )
            if is_unknown and not names and "" not in called:
                called.add("")
                call.pass_on(self.solver, self._hub(len(call.arguments)))

        def note(targets: Targets) -> None:
            self.effects[Effect.READ].update(
                each.region.location for each in targets if isinstance(each.region, Shared)
            )
            self.solver.postpone(Phase.CALLING, connect)
            if self.solver.summary in targets:
                self.solver.on_change(self.solver.summarised, note)

        self.solver.on_change(callee, note)

    def _hub(self, count: int) -> "_Call":
        """Gives one call of every function whose address is taken and that has this many parameters.

        Calls with an unknown callee all go through it, which keeps the number of constraints linear.
        """
        if count not in self._hubs:
            self._hubs[count] = hub = _Call.empty(count)

            def connect(target: PointsToTarget) -> None:
                assert isinstance(target.region, Code)
                if len(self.module.symbols[target.region.name].body.parameters) == count:
                    self._called_indirectly.add(target.region.name)
                    self.call(hub, target.region.name, Uncertainty.SOME)

            self.solver.for_each(self._taken, connect)
        return self._hubs[count]

    def finish(self, has_unmarked_code: bool) -> Effects:
        """Solves the constraints, and adds the effects that can be told only from the final sets."""
        self.solver.solve()
        addresses = {address.targets for address in self.addresses.values()}
        if any(self.solver.summary in targets for targets in addresses):
            addresses.add(self.solver.summarised.targets)
        self.strays.note_uses(addresses)
        if self.schemas:
            self.relative_pointers.note_effects()
            self.owners.note_effects(self._escaped)
            self._note_exposure(addresses, has_unmarked_code)
        for pair in {(first.targets, second.targets) for first, second in self.comparisons}:
            sides = [{each.region for each in self.solver.expanded(side) if self.is_pointer(each)} for side in pair]
            if all(sides) and len(sides[0] | sides[1]) > 1:
                self.effects[Effect.COMPARED].update(r.location for r in sides[0] | sides[1] if isinstance(r, Shared))
        for function, number, maps in self.insertions:
            self._settle_insertion(
                function, number, [t for t in self.solver.expanded(maps.targets) if self.is_pointer(t)]
            )
        self._note_destructors()
        variables = {name for name, region in self._regions.items() if not isinstance(region, Code)}
        self.effects.live = {*self._called, *self._functions, *variables}
        solved = [function.solved(self.module.symbols[name]) for name, function in self._functions.items()]
        if critical_sections.has_locks(self.module):
            for region in critical_sections.written_regions(self.module, solved, self.heap):
                if not isinstance(region, Code):
                    self.effects.written_under_locks.add(region.location if isinstance(region, Shared) else None)
        if self._called & publishing.ALLOCATING:
            immutable = {region for name, region in self._regions.items() if self.module.symbols[name].is_immutable}
            self.effects.publishing = publishing.find(solved, self.heap, self.arrays, self._escaped, immutable)
        return self.effects

    def _note_destructors(self) -> None:
        """Records the classes of the host's objects whose virtual destructors may be called."""
        own = (schema for root, schema in self.schemas.items() if self.allowances.is_own(root))
        own_classes = {dynamic_type.name for schema in own for dynamic_type in schema.dynamic_types}
        for name in filter(
            None, map(self.host.address_table.class_destroyed_by, self._called_indirectly & self._called)
        ):
            self.effects.destructors.add((name, Destructor.RUNS if name in own_classes else Destructor.STOPS))

    def _note_exposure(self, addresses: Set[Targets], has_unmarked_code: bool) -> None:
        """Records the registers that could hold an address of the host's, if the launch has not copied something."""
        self.definitions.note_effects(self.addresses.values(), self.strays, has_unmarked_code=has_unmarked_code)
        places = (place for places in self.effects.strays.values() for place in places)
        may_compute = self.effects.computed_from or any(place.use is WordUse.CONVERTED for place in places)
        exposed = {
            targets
            for targets in addresses
            if may_compute
            or any(each == self.solver.summary or isinstance(each.region, Shared | strays.Stray) for each in targets)
        }
        for (function, name), address in self.addresses.items():
            if address.targets in exposed and name not in self.module.symbols:
                self.effects.exposed.setdefault(function, set()).add(name)

    def _settle_insertion(self, function: str, number: int, targets: Sequence[PointsToTarget]) -> None:
        """Has an insertion stop if it is only ever into shared maps. Otherwise it perhaps writes the shared ones."""
        shared = [t.region.location for t in targets if isinstance(t.region, Shared) and self.cannot_grow(t)]
        if shared and len(shared) == len(targets):
            self.effects.shared_insertions.add((function, number))
            self.effects[Effect.SUBSCRIPTED].update(shared)
        else:
            self.effects[Effect.PERHAPS_WRITTEN].update(shared)

    def is_pointer(self, target: PointsToTarget) -> bool:
        """Says whether a target shows a value to be a pointer. A parameter or an array's word may be a number."""
        return target.region is not self.arrays and not isinstance(target.region, strays.Stray)

    def as_partial_pointer(self, target: PointsToTarget) -> PointsToTarget | None:
        """Gives what is left of a target after an operation that does not keep a pointer whole."""
        return target.with_uncertainty(Uncertainty.PARTIAL) if self.is_pointer(target) else None


def _unless_shared(target: PointsToTarget) -> PointsToTarget | None:
    return None if isinstance(target.region, Shared) else target


def _if_surely_shared(target: PointsToTarget) -> PointsToTarget | None:
    return target if isinstance(target.region, Shared) and not target.uncertainty else None


class _Call:
    """The points-to sets of a call's arguments and of its result, each by the index of the 8-byte word."""

    def __init__(self, arguments: list[dict[int, PointsToSet]], result: dict[int, PointsToSet]) -> None:
        self.arguments, self.result = arguments, result

    @staticmethod
    def empty(count: int) -> "_Call":
        """Gives a call in which one set, at the index -1, stands for all the words of each argument."""
        return _Call(
            [defaultdict(PointsToSet, {-1: PointsToSet()}) for _ in range(count)],
            defaultdict(PointsToSet, {-1: PointsToSet()}),
        )

    def pass_on(self, solver: Solver, hub: "_Call") -> None:
        """Makes this call go through a hub."""
        for words, hubs in zip(self.arguments, hub.arguments, strict=True):
            for value in words.values():
                solver.flow(value, hubs[-1])
                solver.flow(value, hubs[0])
        for value in self.result.values():
            solver.flow(hub.result[-1], value)


class _Function:
    """Turns one function's instructions into constraints. Each register has one points-to set."""

    def __init__(self, program: _Program, symbol: Symbol) -> None:
        self.program, self.solver, self.name, self.body = program, program.solver, symbol.name, symbol.body
        names = [
            *self.body.variables,
            *(instruction.name for instruction in (*self.body.parameters, *self.body.results)),
        ]
        self._regions = {name: Region() for name in names}
        self._values: dict[str, PointsToSet] = {}
        # Every call uses the same names for its parameters, so these are the next call's and the last result's.
        self._outgoing: dict[str, dict[int, PointsToSet]] = defaultdict(lambda: defaultdict(PointsToSet))
        self._results: dict[str, dict[int, PointsToSet]] = defaultdict(lambda: defaultdict(PointsToSet))
        self._calls: list[tuple[_Call, str]] = []

    @functools.cached_property
    def _divisors(self) -> Divisors:
        return Divisors(self.body.instructions)

    def solved(self, symbol: Symbol) -> publishing.SolvedFunction:
        """Gives the function's sets, for an analysis that builds on this one."""
        return publishing.SolvedFunction(symbol, self._values, self._regions)

    def received(self, position: int, word: int) -> PointsToSet:
        """Gives the set of one word of a parameter, or with a negative index of all its words."""
        cells = Cells(word, 0) if word >= 0 else EVERY_CELL
        return self.solver.stored_at(self._regions[self.body.parameters[position].name], cells)

    def _returned(self, word: int) -> PointsToSet:
        cells = Cells(word, 0) if word >= 0 else EVERY_CELL
        return self.solver.loaded_from(self._regions[self.body.results[0].name], cells)

    def called(self, call: _Call, uncertainty: Uncertainty) -> None:
        """Connects a call's arguments to the parameters, and the returned value to its result."""
        for position, words in enumerate(call.arguments[: len(self.body.parameters)]):
            for word, value in words.items():
                self.solver.flow(value, self.received(position, word), uncertainty)
        if self.body.results:
            for word, value in call.result.items():
                self.solver.flow(self._returned(word), value, uncertainty)

    def escape(self) -> None:
        """Lets unknown code call the function."""
        for position in range(len(self.body.parameters)):
            self.program.escape(self.received(position, -1))
        if self.body.results:
            self.program.escape(self._returned(-1))

    def _value(self, name: str) -> PointsToSet:
        """Gives the set of a register. The name of a variable or function stands for its address."""
        if name not in self._values:
            self._values[name] = value = PointsToSet()
            if name in self._regions:
                self.solver.add(value, PointsToTarget(self._regions[name], Uncertainty.NONE))
            elif name in self.program.module.symbols:
                self.solver.add(value, PointsToTarget(self.program.region(name), Uncertainty.NONE))
        return self._values[name]

    def _all_values(self, operands: Sequence[Operand]) -> list[PointsToSet]:
        return [self._value(name) for operand in operands for name in operand.names]

    def read(self) -> None:
        """Adds the constraints of every instruction."""
        for instruction in blocks.without_copied_constants(self.body):
            if instruction.opcode == "call":
                self._read_call(instruction.operands)
            elif any(operand.is_address for operand in instruction.operands):
                self._read_access(instruction)
            elif len(instruction.operands) > 1:
                self._read_arithmetic(instruction)
        # Calls are bound last, as the words of a result are known only from the loads that follow the call.
        for call, callee in self._calls:
            if callee in self.program.module.symbols:
                self.program.call(call, callee)
            else:
                self.program.addresses[self.name, callee] = self._value(callee)
                self.program.relative_pointers.note_use(self._value(callee))
                self.program.call_pointer(call, self._value(callee))

    def _read_call(self, operands: Sequence[Operand]) -> None:
        results, (callee, *rest) = (operands[0].names, operands[1:]) if operands[0].is_list else ((), operands)
        names = rest[0].names if rest and rest[0].is_list else ()
        call = _Call([self._words_of(name) for name in names], defaultdict(PointsToSet))
        for name in results:
            self._results[name] = call.result
            if name not in self._regions:
                self.solver.flow(call.result[0], self._value(name))
        self._calls.append((call, callee.names[0]))

    def _words_of(self, argument: str) -> dict[int, PointsToSet]:
        if argument in self._regions:
            return self._outgoing.pop(argument, None) or defaultdict(PointsToSet)
        return {0: self._value(argument)}

    def _read_access(self, instruction: Instruction) -> None:
        address = next(operand for operand in instruction.operands if operand.is_address)
        others = [operand for operand in instruction.operands if operand is not address]
        is_known = instruction.opcode in ("ld", "ldu", "st", "atom", "red") and {"async", "bulk"}.isdisjoint(
            instruction.modifiers
        )
        if not is_known or len(address.names) > 1 or not instruction.width:
            return self._read_unknown_access(instruction)
        if not address.names:
            return
        offset, width = address.number or 0, instruction.width
        destinations = others.pop(0).names if instruction.opcode in ("ld", "ldu", "atom") else ()
        if instruction.space == "param" and address.names[0] in self.body.variables:
            return self._read_passing(address.names[0], offset, width, destinations, others)
        base = self._value(address.names[0])
        if instruction.space not in _OTHER_SPACES:
            self.program.addresses[self.name, address.names[0]] = base
            self.program.relative_pointers.note_use(base, offset, width)
            for lane, name in enumerate(destinations):
                self.program.definitions.note_load(self._value(name), base)
                if width == 8:
                    self.program.relative_pointers.note_load(self._value(name), base, offset + 8 * lane)
        sources = [(lane, name) for operand in others for lane, name in enumerate(operand.names or ["_"])]
        # A loop that copies an object with pointers moves bytes, whole words or vectors.
        is_raw = width == 1 or (width >= 8 and not instruction.is_float)
        may_be_partial = is_raw or len(destinations) > 1
        for lane, _ in sources if is_raw or len(sources) > 1 and not instruction.is_float else ():
            self.program.owners.note_store(base, offset + lane * width, width)
        is_doomed = (self.name, instruction.span) in self.program.allowances.doomed
        is_atomic = instruction.opcode in ("atom", "red")
        needs_global_memory = is_atomic or not _CACHE_HINTS.isdisjoint(instruction.modifiers)

        is_number = len(destinations) == 1 and (instruction.is_float or width in (2, 4))
        program, solver, effects = self.program, self.solver, self.program.effects
        results: list[list[PointsToSet]] = [[] for _ in destinations]

        def access(targets: Targets) -> None:
            if instruction.space in _OTHER_SPACES:
                targets = solver.image(targets, _unless_shared, _unless_shared)
            for target in (
                solver.image(targets, _if_surely_shared, _if_surely_shared) if sources and not is_doomed else ()
            ):
                assert isinstance(target.region, Shared)
                effects.stores.setdefault(target.region.location.root, set()).add((self.name, instruction.span[0]))
                if is_atomic:
                    effects[Effect.ATOMIC].add(target.region.location)
            for lane, name in enumerate(destinations):
                loaded = program.loaded(targets, offset + lane * width, width, is_number, may_be_partial)
                if instruction.space in _OTHER_SPACES:
                    solver.flow(loaded, self._value(name))
                else:
                    program.definitions.note_copy(self._value(name), loaded)
                    program.strays.load_into(loaded, self._value(name), results[lane])
            for lane, name in sources:
                solver.flow(self._value(name), program.stored(targets, offset + lane * width, width, is_doomed))

        self._all_values(others)  # A symbol counts as used even if the address is unknown.
        solver.on_change(base, access)
        if needs_global_memory and instruction.space not in _OTHER_SPACES:
            solver.for_each(base, program.note_global)

    def _read_passing(
        self, name: str, offset: int, width: int, destinations: Sequence[str], sources: list[Operand]
    ) -> None:
        """Handles a store of an argument for the next call, or a load from the result of the last."""
        uncertainty = Uncertainty.NONE if width == 8 else Uncertainty.PARTIAL
        for lane, destination in enumerate(destinations):
            self.solver.flow(self._results[name][(offset + lane * width) // 8], self._value(destination), uncertainty)
        for lane, value in enumerate(self._all_values(sources)):
            self.solver.flow(value, self._outgoing[name][(offset + lane * width) // 8], uncertainty)

    def _read_unknown_access(self, instruction: Instruction) -> None:
        only_reads = instruction.opcode in _ONLY_READING or (
            instruction.opcode == "wmma" and "load" in instruction.modifiers
        )
        if instruction.opcode in _BULK_ACCESSES:
            for name in (name for address in instruction.global_addresses for name in address.names[:1]):
                self.program.addresses[self.name, name] = self._value(name)
        for value in self._all_values(instruction.operands):
            if only_reads:
                self.solver.for_each(
                    value, lambda target: self.program.load(target.moved(0, 1), 1, PointsToSet(), is_number=False)
                )
            else:
                self.program.escape(value)

    def _read_arithmetic(self, instruction: Instruction) -> None:
        opcode, (first, *sources) = instruction.opcode, instruction.operands
        is_on_floats = instruction.is_float and opcode not in ("mov", "selp")
        if first.names in ((_CONVERTED,), (_RECAST,)):
            for integer in self._all_values(sources):
                self.program.definitions.note_conversion(integer, is_sure=_CONVERTED in first.names)
                self.program.relative_pointers.note_conversion(integer)
            return
        if first.names == (owners.ASKED,):
            return self.solver.flow(self._all_values(sources)[0], self.program.owners.asked)
        if first.names and first.names[0].startswith(owners.DISPOSED):
            return self.program.owners.dispose(first.names[0], self._value(first.names[0]))
        if self.program.has_conversions and (is_on_floats or opcode in ("setp", "set", "selp")):
            for result in map(self._value, first.names):
                self.program.definitions.note_influence(result, self._all_values(sources[2 * (opcode == "selp") :]))
        if is_on_floats:
            return
        if opcode in ("setp", "set", "sub", "min", "max", "xor") and all(source.names for source in sources[:2]):
            self.program.comparisons.append((self._value(sources[0].names[0]), self._value(sources[1].names[0])))
        if opcode in ("min", "max") or opcode in ("setp", "set") and {"eq", "ne"}.isdisjoint(instruction.modifiers):
            self.program.relative_pointers.note_range_test(self._all_values(sources[:2]))
        if opcode in ("setp", "set") or not first.names:
            return
        is_whole = instruction.width == 8 or "wide" in instruction.modifiers
        if is_whole and not any(operand.is_list for operand in instruction.operands):
            sources = self._read_pointer_arithmetic(instruction, self._value(first.names[0]), sources)
        if operands := self._all_values(sources):
            for result in map(self._value, first.names):
                self.program.definitions.note_operation(result, operands, opcode)
                for operand in operands:
                    self._flow_partially(operand, result)

    def _flow_partially(self, source: PointsToSet, destination: PointsToSet) -> None:
        """Passes pointers through an operation that does not keep them whole, such as a shift or a truncation."""

        solver, partial = self.solver, self.program.as_partial_pointer
        solver.on_change(source, lambda targets: solver.include(destination, solver.image(targets, "partial", partial)))

    def _read_pointer_arithmetic(
        self, instruction: Instruction, destination: PointsToSet, sources: list[Operand]
    ) -> list[Operand]:
        """Handles the 64-bit operations that keep a pointer whole. Gives the operands that it has not dealt with."""
        opcode = instruction.opcode
        if opcode == "mov" and instruction.operands[0].names == (_UNWATCHED,):
            self.solver.for_each(
                self._all_values(sources)[0],
                lambda target: self.solver.add(destination, self.program.unwatched(target)),
            )
        elif is_growth(instruction):
            self._read_growth(instruction, self._all_values(sources)[0], destination)
        elif opcode in ("mov", "cvta", "selp", "min", "max"):
            for source in sources[:2]:
                self._move(source, destination)
        elif opcode in ("add", "or"):
            self._move(sources[0], destination, sources[1])
            self._move(sources[1], destination, sources[0])
        elif opcode == "mad":
            self._move(sources[2], destination, *sources[:2])
            for addend in self._all_values(sources[2:]):
                self.program.definitions.note_offset(destination, addend)
            return sources[:2]
        elif opcode == "and" and not sources[1].names and not 0 <= (sources[1].number or 0) < 1 << 32:
            self._move(sources[0], destination, Operand(("_",), None, False, False))
        elif opcode == "sub" and sources[0].names and sources[1].names:
            self._subtract(instruction, destination)
        elif opcode == "sub" and sources[0].names:
            self._move(sources[0], destination, sources[1]._replace(number=-(sources[1].number or 0)))
        else:
            return sources
        return []

    def _read_growth(self, mark: Instruction, maps: PointsToSet, destination: PointsToSet) -> None:
        """Passes on only the maps that may grow, so that the insertion which follows is no write to the others."""
        number = [each.span for each in filter(is_growth, self.body.instructions)].index(mark.span)
        self.program.insertions.append((self.name, number, maps))

        def rule(target: PointsToTarget) -> None:
            if not self.program.cannot_grow(target):
                self.solver.add(destination, target)

        self.solver.for_each(maps, rule)

    def _move(self, source: Operand, destination: PointsToSet, *factors: Operand) -> None:
        """Passes on the pointers in `source`, with its constant offset and the product of the factors added."""
        offset = source.number or 0
        if len(factors) == 1 and not factors[0].names:
            offset, factors = offset + (factors[0].number or 0), ()

        def rule(targets: Targets) -> None:
            stride = 0
            if len(factors) == 1:
                targets = self.program.strays.in_doubt(targets, self._all_values(factors), destination)
            if factors:
                stride = self._divisors.of_product(*factors) if len(factors) == 2 else self._divisors.of(factors[0])
            moved = self.solver.image(targets, (offset, stride), lambda target: strays.moved(target, offset, stride))
            self.solver.include(destination, moved)

        for value in map(self._value, source.names):
            self.program.definitions.note_copy(destination, value, self._all_values(factors))
            self.program.relative_pointers.note_move(destination, value, offset, self._all_values(factors))
            for addend in self._all_values(factors) if len(factors) == 1 else ():
                self.program.relative_pointers.note_sum(destination, value, addend)
            self.solver.on_change(value, rule)

    def _subtract(self, instruction: Instruction, destination: PointsToSet) -> None:
        """A pointer less a number is a pointer, but the distance between two pointers is none."""
        _, first, second = instruction.operands
        subtrahend, solver = self._value(second.names[0]), self.solver

        def unless_a_distance(targets: Targets) -> None:
            whole = solver.image(subtrahend.targets, "whole", self._if_a_whole_pointer)
            pointees, stride = self.program.pointer_regions(whole), self._divisors.of(second)

            def difference(target: PointsToTarget) -> PointsToTarget | None:
                return None if target.region in pointees else strays.moved(target, 0, stride)

            if not any(solver.image(whole, "sure", lambda other: None if other.uncertainty else other)):
                solver.include(destination, solver.image(targets, ("less", whole, stride), difference))

        def rule(targets: Targets) -> None:
            solver.postpone(Phase.SUBTRACTING, lambda: unless_a_distance(targets))

        minuend, definitions = self._value(first.names[0]), self.program.definitions
        definitions.note_copy(destination, minuend, [subtrahend])
        definitions.note_operation(destination, [subtrahend], instruction.opcode)
        definitions.note_offset(destination, minuend)
        self.program.relative_pointers.note_difference(destination, minuend)
        solver.on_change(minuend, rule)

    def _if_a_whole_pointer(self, target: PointsToTarget) -> PointsToTarget | None:
        return target if target.uncertainty is not Uncertainty.PARTIAL and self.program.is_pointer(target) else None
