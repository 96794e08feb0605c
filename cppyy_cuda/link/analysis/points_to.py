"""Follows addresses through a kernel's instructions, to learn its effects. Whatever is not known counts against it."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cppyy_cuda.link.analysis.effects import AbstractLocation, Effect, Effects
from cppyy_cuda.link.analysis.regions import Code, HostMemory, Shared, Stray
from cppyy_cuda.link.analysis.solver import (
    EVERY_CELL,
    Cells,
    Phase,
    PointsToSet,
    PointsToTarget,
    Region,
    Solver,
    Uncertainty,
)
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.ptx import blocks, instructions
from cppyy_cuda.ptx.divisibility import Multiples
from cppyy_cuda.ptx.instructions import Instruction, Operand
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL, AddressTable

_UNWATCHED = "cppyy_cuda_unwatched"  # statics.h passes a static through a register of this name to initialise it.
_OTHER_SPACES = ("local", "shared", "param")
_ONLY_READING = ("prefetch", "prefetchu", "ldmatrix")


def analyse(
    module: Module,
    entry: str,
    arguments: Sequence[Argument],
    variables: Mapping[str, Schema],
    address_table: AddressTable,
) -> Effects:
    program = _Program(module, variables, arguments, address_table)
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
        region = Shared(location=location, shape=schema.root, label=schema.label, self_pointers=self_pointers)
        for word, position in enumerate(range(argument.first_parameter, address_at)):
            solver.flow(program.host.load(region, 8 * word, 0, 8), kernel.received(position, 0))
            if program.host.has_pointer_at(region, PointsToTarget(region, Uncertainty.NONE, 8 * word), 8):
                pointers.add(position)
        solver.add(kernel.received(address_at, 0), PointsToTarget(region, Uncertainty.NONE))
        pointers.add(address_at)
    for position, parameter in enumerate(kernel.body.parameters):
        for word in range(parameter.size // 8 if position not in pointers else 0):
            solver.add(kernel.received(position, word), PointsToTarget(program.arrays, Uncertainty.NONE, 0, 1))
    return program.finish()


class _Program:
    def __init__(
        self,
        module: Module,
        variables: Mapping[str, Schema],
        arguments: Sequence[Argument],
        address_table: AddressTable,
    ) -> None:
        self.module, self.variables = module, variables
        self.solver, self.effects = Solver(), Effects()
        schemas = {**variables, **{argument.name: argument.schema for argument in arguments}}
        self.host = HostMemory(self.solver, self.effects, schemas, address_table)
        self.arrays, self.heap = Region(), Region()  # The first stands for all that the kernel's parameters point to.
        self.solver.add(
            self.solver.stored_at(self.arrays, EVERY_CELL), PointsToTarget(self.arrays, Uncertainty.NONE, 0, 1)
        )
        self.addresses: list[PointsToSet] = []
        self.comparisons: list[tuple[PointsToSet, PointsToSet]] = []
        self._functions: dict[str, _Function] = {}
        self._called: set[str] = set()
        self._regions: dict[str, Region] = {}
        self._twins: dict[Region, Region] = {}
        self._taken, self._escaped, self._printed = PointsToSet(), PointsToSet(), PointsToSet()
        self._hubs: dict[int, _Call] = {}
        self.solver.for_each(self._escaped, self._in_unknown_hands)
        self.solver.for_each(self._printed, lambda aim: self.load(aim.moved(0, 1), 1, PointsToSet(), is_number=False))

    def function(self, name: str) -> "_Function":
        if name not in self._functions:
            self._functions[name] = _Function(self, self.module.symbols[name])
            self.solver.postpone(Phase.READING, self._functions[name].read)
        return self._functions[name]

    def region(self, name: str) -> Region:
        if name not in self._regions:
            symbol, schema = self.module.symbols[name], self.variables.get(name)
            if symbol.is_function:
                self._regions[name] = Code(name=name)
                self.solver.add(self._taken, PointsToTarget(self._regions[name], Uncertainty.NONE))
            elif symbol.kind == "shared":
                self._regions[name] = Region()
            else:
                shape, label = (schema.root, schema.label) if schema else (None, "")
                self._regions[name] = Shared(location=AbstractLocation(name), shape=shape, label=label)
                self.solver.postpone(Phase.READING, lambda: self._initialise(symbol))
        return self._regions[name]

    def _initialise(self, variable: Symbol) -> None:
        for offset, name, distance in instructions.addresses_in(variable.text):
            if name in self.module.symbols:
                cell = self.solver.stored_at(self._regions[variable.name], Cells(offset // 8, 0))
                self.solver.add(cell, PointsToTarget(self.region(name), Uncertainty.NONE, distance))

    def unwatched(self, aim: PointsToTarget) -> PointsToTarget:
        """Gives the same memory under another name, to which writes do not count."""
        if not isinstance(aim.region, Shared):
            return aim
        return aim._replace(region=self._twins.setdefault(aim.region, Region(aim.region.contents)))

    def load(
        self, aim: PointsToTarget, width: int, target: PointsToSet, *, is_number: bool, may_be_a_piece: bool = True
    ) -> None:
        region = aim.region
        if isinstance(region, Shared):
            self.host.note_access(region, aim, width, is_number=is_number)
            if region.is_counter:
                return
            if region.shape is not None and (may_be_a_piece or self.host.is_exact(region, aim.stride)):
                self.solver.flow(
                    self.host.load(region, aim.offset, aim.stride, width), target, min(aim.doubt, Uncertainty.SOME)
                )
        for cells in aim.cells(width):
            doubt = Uncertainty.PIECE if width != 8 else min(aim.doubt, Uncertainty.SOME)
            self.solver.flow(self.solver.loaded_from(region, cells), target, doubt)

    def store(self, aim: PointsToTarget, width: int, source: PointsToSet) -> None:
        region, locations = aim.region, self.effects.locations
        if isinstance(region, Shared) and region.is_counter:
            locations[Effect.READ].add(region.location)
            if aim.doubt is Uncertainty.NONE:
                locations[Effect.COUNTED].add(region.location)
            return
        if isinstance(region, Shared):
            self.host.note_access(region, aim, width, is_number=False)
            locations[Effect.WRITTEN if aim.doubt is Uncertainty.NONE else Effect.PERHAPS_WRITTEN].add(region.location)
            if aim.doubt is Uncertainty.NONE and self.host.has_pointer_at(region, aim, width):
                locations[Effect.REWIRED].add(region.location)
        for cells in aim.cells(width):
            doubt = Uncertainty.PIECE if width != 8 else min(aim.doubt, Uncertainty.SOME)
            self.solver.flow(source, self.solver.stored_at(region, cells), doubt)

    def escape(self, value: PointsToSet) -> None:
        """Hands a value to code that cannot be seen, which may give back anything that it has been handed."""
        self.solver.flow(value, self._escaped, Uncertainty.SOME)
        self.solver.flow(self._escaped, value)

    def _in_unknown_hands(self, aim: PointsToTarget) -> None:
        if isinstance(aim.region, Code):
            self._called.add(aim.region.name)
            if self.module.symbols[aim.region.name].defined:
                self.function(aim.region.name).escape()
            return
        self.load(aim.moved(0, 1), 8, self._escaped, is_number=False)
        self.store(aim.moved(0, 1), 8, self._escaped)

    def call(self, call: "_Call", name: str, doubt: Uncertainty = Uncertainty.NONE) -> None:
        self._called.add(name)
        if self.module.symbols[name].defined:
            self.function(name).called(call, doubt)
        elif name == "malloc":
            self.solver.add(call.result[0], PointsToTarget(self.heap, Uncertainty.NONE, 0, 8))
        elif name == "free":
            self.solver.for_each(call.arguments[0][0], lambda aim: self._free(aim.doubted(doubt)))
        elif name in ("vprintf", "__assertfail"):
            for argument in call.arguments:
                self.solver.for_each(
                    argument[0], lambda aim: self.load(aim.moved(0, 8), 8, self._printed, is_number=False)
                )
        else:
            for value in (value for words in (*call.arguments, call.result) for value in words.values()):
                self.escape(value)

    def _free(self, aim: PointsToTarget) -> None:
        self.store(aim, 1, PointsToSet())
        if isinstance(aim.region, Shared) and not aim.region.is_counter and aim.doubt is Uncertainty.NONE:
            self.effects[Effect.REWIRED].add(aim.region.location)

    def call_pointer(self, call: "_Call", callee: PointsToSet) -> None:
        called: set[str] = set()

        def connect() -> None:
            aims = list(callee.aims.values())
            names = {aim.region.name for aim in aims if isinstance(aim.region, Code)}
            for name in names - called:
                self.call(call, name, Uncertainty.NONE if len(names) == 1 else Uncertainty.SOME)
            called.update(names)
            # An address that the kernel was given, or has put together, may be that of any function.
            is_unknown = any(not self.is_pointer(aim) or aim.doubt is Uncertainty.PIECE for aim in aims)
            if is_unknown and not names and "" not in called:
                called.add("")
                call.pass_on(self.solver, self._hub(len(call.arguments)))

        def note(aim: PointsToTarget) -> None:
            if isinstance(aim.region, Shared):
                self.effects[Effect.READ].add(aim.region.location)
            self.solver.postpone(Phase.CALLING, connect)

        self.addresses.append(callee)
        self.solver.for_each(callee, note)

    def _hub(self, count: int) -> "_Call":
        """Gives one call of every function with so many parameters whose address is taken."""
        if count not in self._hubs:
            self._hubs[count] = hub = _Call.empty(count)

            def connect(aim: PointsToTarget) -> None:
                assert isinstance(aim.region, Code)
                if len(self.module.symbols[aim.region.name].body.parameters) == count:
                    self.call(hub, aim.region.name, Uncertainty.SOME)

            self.solver.for_each(self._taken, connect)
        return self._hubs[count]

    def finish(self) -> Effects:
        self.solver.solve()
        for address in self.addresses:
            regions = [aim.region for aim in address.aims.values() if aim.doubt is not Uncertainty.PIECE]
            if all(isinstance(region, Stray) for region in regions):
                self.effects[Effect.STRAYED].update(region.source for region in regions if isinstance(region, Stray))
        for pair in self.comparisons:
            sides = [{aim.region for aim in value.aims.values() if self.is_pointer(aim)} for value in pair]
            if all(sides) and len(sides[0] | sides[1]) > 1:
                self.effects[Effect.COMPARED].update(r.location for r in sides[0] | sides[1] if isinstance(r, Shared))
        variables = {name for name, region in self._regions.items() if not isinstance(region, Code)}
        self.effects.live = {*self._called, *self._functions, *variables}
        return self.effects

    def is_pointer(self, aim: PointsToTarget) -> bool:
        """A parameter, or a word from an array, may as well be a number."""
        return aim.region is not self.arrays and not isinstance(aim.region, Stray)


class _Call:
    """The words of a call's arguments and of its result, by their indices."""

    def __init__(self, arguments: list[dict[int, PointsToSet]], result: dict[int, PointsToSet]) -> None:
        self.arguments, self.result = arguments, result

    @staticmethod
    def empty(count: int) -> "_Call":
        """Gives a call with one value for all the words of each argument, which is at the index -1."""
        return _Call(
            [defaultdict(PointsToSet, {-1: PointsToSet()}) for _ in range(count)],
            defaultdict(PointsToSet, {-1: PointsToSet()}),
        )

    def pass_on(self, solver: Solver, hub: "_Call") -> None:
        for words, hubs in zip(self.arguments, hub.arguments, strict=True):
            for value in words.values():
                solver.flow(value, hubs[-1])
                solver.flow(value, hubs[0])
        for value in self.result.values():
            solver.flow(hub.result[-1], value)


class _Function:
    def __init__(self, program: _Program, symbol: Symbol) -> None:
        self.program, self.solver, self.body = program, program.solver, symbol.body
        names = [*self.body.variables, *(found.name for found in (*self.body.parameters, *self.body.results))]
        self._regions = {name: Region() for name in names}
        self._values: dict[str, PointsToSet] = {}
        # Every call uses the same names for its parameters, so these are the next call's and the last result's.
        self._outgoing: dict[str, dict[int, PointsToSet]] = defaultdict(lambda: defaultdict(PointsToSet))
        self._results: dict[str, dict[int, PointsToSet]] = defaultdict(lambda: defaultdict(PointsToSet))
        self._calls: list[tuple[_Call, str]] = []

    @functools.cached_property
    def _multiples(self) -> Multiples:
        return Multiples(self.body.instructions)

    def received(self, position: int, word: int) -> PointsToSet:
        cells = Cells(word, 0) if word >= 0 else EVERY_CELL
        return self.solver.stored_at(self._regions[self.body.parameters[position].name], cells)

    def _returned(self, word: int) -> PointsToSet:
        cells = Cells(word, 0) if word >= 0 else EVERY_CELL
        return self.solver.loaded_from(self._regions[self.body.results[0].name], cells)

    def called(self, call: _Call, doubt: Uncertainty) -> None:
        for position, words in enumerate(call.arguments[: len(self.body.parameters)]):
            for word, value in words.items():
                self.solver.flow(value, self.received(position, word), doubt)
        if self.body.results:
            for word, value in call.result.items():
                self.solver.flow(self._returned(word), value, doubt)

    def escape(self) -> None:
        for position in range(len(self.body.parameters)):
            self.program.escape(self.received(position, -1))
        if self.body.results:
            self.program.escape(self._returned(-1))

    def _value(self, name: str) -> PointsToSet:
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
        for found in blocks.without_copied_constants(self.body):
            if found.opcode == "call":
                self._read_call(found.operands)
            elif any(operand.is_address for operand in found.operands):
                self._read_access(found)
            elif len(found.operands) > 1:
                self._read_arithmetic(found)
        # What is loaded from a result is only known after its call.
        for call, callee in self._calls:
            if callee in self.program.module.symbols:
                self.program.call(call, callee)
            else:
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

    def _read_access(self, found: Instruction) -> None:
        address = next(operand for operand in found.operands if operand.is_address)
        others = [operand for operand in found.operands if operand is not address]
        is_known = found.opcode in ("ld", "ldu", "st", "atom", "red") and {"async", "bulk"}.isdisjoint(found.modifiers)
        if not is_known or len(address.names) > 1 or not found.width:
            return self._read_unknown_access(found)
        if not address.names:
            return
        offset, width = address.number or 0, found.width
        targets = others.pop(0).names if found.opcode in ("ld", "ldu", "atom") else ()
        if found.space == "param" and address.names[0] in self.body.variables:
            return self._read_passing(address.names[0], offset, width, targets, others)
        base = self._value(address.names[0])
        if found.space not in _OTHER_SPACES:
            self.program.addresses.append(base)
        sources = [(lane, name) for operand in others for lane, name in enumerate(operand.names or ["_"])]
        # A loop that copies an object with pointers moves bytes, whole words or vectors.
        may_be_a_piece = len(targets) > 1 or width == 1 or (width >= 8 and not found.is_float)

        def access(aim: PointsToTarget) -> None:
            if isinstance(aim.region, Shared) and found.space in _OTHER_SPACES:
                return
            if isinstance(aim.region, Shared) and found.opcode in ("atom", "red") and aim.doubt is Uncertainty.NONE:
                self.program.effects[Effect.ATOMIC].add(aim.region.location)
            is_number = len(targets) == 1 and (found.is_float or width in (2, 4))
            for lane, name in enumerate(targets):
                place, target = aim.moved(offset + lane * width), self._value(name)
                self.program.load(place, width, target, is_number=is_number, may_be_a_piece=may_be_a_piece)
            for lane, name in sources:
                self.program.store(aim.moved(offset + lane * width), width, self._value(name))

        self._all_values(others)  # A symbol counts as used even if the address is unknown.
        self.solver.for_each(base, access)

    def _read_passing(self, name: str, offset: int, width: int, targets: Sequence[str], sources: list[Operand]) -> None:
        doubt = Uncertainty.NONE if width == 8 else Uncertainty.PIECE
        for lane, target in enumerate(targets):
            self.solver.flow(self._results[name][(offset + lane * width) // 8], self._value(target), doubt)
        for lane, value in enumerate(self._all_values(sources)):
            self.solver.flow(value, self._outgoing[name][(offset + lane * width) // 8], doubt)

    def _read_unknown_access(self, found: Instruction) -> None:
        only_reads = found.opcode in _ONLY_READING or (found.opcode == "wmma" and "load" in found.modifiers)
        for value in self._all_values(found.operands):
            if only_reads:
                self.solver.for_each(
                    value, lambda aim: self.program.load(aim.moved(0, 1), 1, PointsToSet(), is_number=False)
                )
            else:
                self.program.escape(value)

    def _read_arithmetic(self, found: Instruction) -> None:
        opcode, (first, *sources) = found.opcode, found.operands
        if found.is_float and opcode not in ("mov", "selp"):
            return
        if opcode in ("setp", "set", "sub", "min", "max", "xor") and all(source.names for source in sources[:2]):
            self.program.comparisons.append((self._value(sources[0].names[0]), self._value(sources[1].names[0])))
        if opcode in ("setp", "set") or not first.names:
            return
        is_whole = found.width == 8 or "wide" in found.modifiers
        if is_whole and not any(operand.is_list for operand in found.operands):
            sources = self._read_pointer_arithmetic(found, self._value(first.names[0]), sources)
        for source in self._all_values(sources):
            for name in first.names:
                self._take_apart(source, self._value(name))

    def _take_apart(self, source: PointsToSet, target: PointsToSet) -> None:
        def rule(aim: PointsToTarget) -> None:
            if self.program.is_pointer(aim):
                self.solver.add(target, aim.doubted(Uncertainty.PIECE))

        self.solver.for_each(source, rule)

    def _read_pointer_arithmetic(
        self, found: Instruction, target: PointsToSet, sources: list[Operand]
    ) -> list[Operand]:
        """Gives the operands whose pointers do not come through whole."""
        opcode = found.opcode
        if opcode == "mov" and found.operands[0].names == (_UNWATCHED,):
            self.solver.for_each(
                self._all_values(sources)[0], lambda aim: self.solver.add(target, self.program.unwatched(aim))
            )
        elif opcode in ("mov", "cvta", "selp", "min", "max"):
            for source in sources[:2]:
                self._move(source, target)
        elif opcode in ("add", "or"):
            self._move(sources[0], target, sources[1])
            self._move(sources[1], target, sources[0])
        elif opcode == "mad":
            self._move(sources[2], target, *sources[:2])
            return sources[:2]
        elif opcode == "and" and not sources[1].names and not 0 <= (sources[1].number or 0) < 1 << 32:
            self._move(sources[0], target, Operand(("_",), None, False, False))
        elif opcode == "sub" and sources[0].names and sources[1].names:
            self._subtract(sources[0], sources[1], target)
        elif opcode == "sub" and sources[0].names:
            self._move(sources[0], target, sources[1]._replace(number=-(sources[1].number or 0)))
        else:
            return sources
        return []

    def _move(self, source: Operand, target: PointsToSet, *factors: Operand) -> None:
        """Passes a pointer on, with the product of the factors added."""
        offset = source.number or 0
        if len(factors) == 1 and not factors[0].names:
            offset, factors = offset + (factors[0].number or 0), ()

        def rule(aim: PointsToTarget) -> None:
            stride = 0
            if factors and aim.stride != 1:
                stride = self._multiples.of_product(*factors) if len(factors) == 2 else self._multiples.of(factors[0])
            self.solver.add(target, aim.moved(offset, stride))

        for name in source.names:
            self.solver.for_each(self._value(name), rule)

    def _subtract(self, first: Operand, second: Operand, target: PointsToSet) -> None:
        """The distance between two pointers is no pointer."""
        subtrahend = self._value(second.names[0])

        def unless_a_distance(aim: PointsToTarget) -> None:
            whole = [other for other in subtrahend.aims.values() if other.doubt is not Uncertainty.PIECE]
            pointers = [other for other in whole if self.program.is_pointer(other)]
            if not any(other.region is aim.region or other.doubt is Uncertainty.NONE for other in pointers):
                self.solver.add(target, aim.moved(0, self._multiples.of(second)))

        def rule(aim: PointsToTarget) -> None:
            self.solver.postpone(Phase.SUBTRACTING, lambda: unless_a_distance(aim))

        self.solver.for_each(self._value(first.names[0]), rule)
