"""Follows addresses through a kernel's PTX, to learn which globals and which owned memory it may read or write.

The analysis ignores the order of instructions, and tells places apart by constant offsets.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.nvrtc.ptx import Module, Symbol

_MOST_OFFSETS = 16  # of one region in one register; beyond that, it may point anywhere in the region
_NOISE = re.compile(r"//.*|^\s*\.loc\b.*|^\s*[\w$]+:(?=\s*$)", re.MULTILINE)
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?%\w+\s+)?([a-z]+)([.\w:]*)\s+(.*)", re.DOTALL)
_ADDRESS = re.compile(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\d+))?\s*\]")
_OPERAND = re.compile(r"-?[%\w$]+")


class Region(NamedTuple):
    kind: str  # "global", "owned", "raw", or "private" for stacks, parameters and the heap
    name: str
    label: str = ""


Pointee = tuple[Region, int | None]


@dataclass
class Accesses:
    read: set[Region] = field(default_factory=set)
    written: dict[Region, str] = field(default_factory=dict)  # and by which function


class _Analysis:
    def __init__(self, module: Module, entry: str) -> None:
        self.module = module
        self.registers: dict[tuple[str, str], set[Pointee]] = defaultdict(set)
        self.memory: dict[Region, dict[int | None, set[Pointee]]] = defaultdict(lambda: defaultdict(set))
        self.sizes: dict[Region, int] = {}
        self.accesses = Accesses()
        self.rules: list[Callable[[], None]] = []
        self.changed = False
        reached = [module.symbols[name] for name in module.search([entry])]
        self.indirect = {name for s in reached for name in self._addresses_taken(s)}
        for symbol in reached:
            if symbol.is_function:
                self._read_function(symbol)
            else:
                pointees = {(Region("global", name), None) for name, _ in symbol.mentions if self._is_global(name)}
                self.memory[Region("global", symbol.name)][None] |= pointees

    def _is_global(self, name: str) -> bool:
        return name in self.module.symbols and self.module.symbols[name].kind == "global"

    def _addresses_taken(self, symbol: Symbol) -> Iterable[str]:
        moved = re.findall(r"mov\.[ub]64\s+%\w+,\s*([\w$]+)", symbol.text)
        names = moved if symbol.is_function else [name for name, _ in symbol.mentions]
        return (name for name in names if name in self.module.symbols and self.module.symbols[name].is_function)

    def describe(self, schema: Schema, root_word: Callable[[int], Pointee]) -> None:
        """Tell it of an image; `root_word` gives the place of the root's word at an offset."""
        labels: dict[str, set[str]] = defaultdict(set)
        for link in schema.links:
            labels[link.target].add(link.label)
        for link in schema.links:
            target = Region("owned", link.target, link.label) if link.target else Region("raw", "", link.label)
            self.sizes[target] = anatomy.size_of(link.target) if link.target else 1
            places: list[Pointee] = [(Region("owned", link.owner, label), link.offset) for label in labels[link.owner]]
            if link.owner == schema.root:
                places.append(root_word(link.offset))
            for region, offset in places:
                self.memory[region][offset].add((target, link.target_offset))

    def solve(self) -> Accesses:
        self.changed = True
        while self.changed:
            self.changed = False
            for rule in self.rules:
                rule()
        return self.accesses

    def _add(self, into: set[Pointee], new: Iterable[Pointee]) -> None:
        for region, offset in list(new):
            if (region, offset) not in into and (region, None) not in into:
                crowded = sum(known == region for known, _ in into) >= _MOST_OFFSETS
                into.add((region, None if crowded else offset))
                self.changed = True

    def _value(self, function: str, operand: str) -> set[Pointee]:
        if operand.startswith("%"):
            return self.registers[function, operand]
        if self._is_global(operand):
            return {(Region("global", operand), 0)}
        is_place = not operand.lstrip("-")[0].isdigit() and operand not in self.module.symbols
        return (
            {(Region("private", operand if "_param_" in operand else f"{function} {operand}"), 0)}
            if is_place
            else set()
        )

    def _shifted(self, pointees: set[Pointee], by: int | None) -> list[Pointee]:
        """An index into owned memory is taken to count whole elements."""
        return [
            (region, offset if offset is None else (offset + (by or 0)) % size)
            if (size := self.sizes.get(region))
            else (region, None if by is None or offset is None else offset + by)
            for region, offset in pointees
        ]

    def _load(self, into: set[Pointee], places: list[Pointee]) -> None:
        for region, offset in places:
            cells = self.memory[region]
            for key in list(cells) if offset is None else (offset, None):
                self._add(into, cells.get(key, ()))

    def _copy(self, source: Region, target: Region) -> None:
        for offset, pointees in list(self.memory[source].items()):
            self._add(self.memory[target][offset], pointees)

    def _read_function(self, symbol: Symbol) -> None:
        calls = 0
        for statement in _NOISE.sub("", symbol.text.partition("{")[2]).split(";"):
            if match := _INSTRUCTION.match(statement):
                operation, suffix, operands = match.groups()
                # Every call reuses the names param0, retval0 and so on.
                operands = re.sub(r"(?<![\w$])((?:param|retval)\d+)", rf"\1${calls}", operands)
                calls += operation == "call"
                self._read_instruction(symbol.name, operation, suffix, operands)

    def _read_instruction(self, function: str, operation: str, suffix: str, operands: str) -> None:
        wide = suffix.endswith(("b64", "u64", "s64")) or ".wide" in suffix
        if operation == "call":
            self._read_call(function, _OPERAND.findall(operands))
        elif operation in ("ld", "ldu", "st", "atom", "red") and (address := _ADDRESS.search(operands)):
            others = _OPERAND.findall(_ADDRESS.sub("", operands))
            base, offset = address[1], int(address[2] or 0)
            self.rules.append(lambda: self._access(function, operation, base, offset, others if wide else []))
        elif wide and operation in ("mov", "cvta", "selp", "add", "sub", "mad", "and", "or"):
            target, *sources = _OPERAND.findall(operands)
            self.rules.append(lambda: self._compute(function, operation, target, sources))

    def _access(self, function: str, operation: str, base: str, offset: int, registers: list[str]) -> None:
        start = self._value(function, base)
        for region, _ in start:
            self.accesses.read.add(region)
            if operation not in ("ld", "ldu"):
                self.accesses.written.setdefault(region, function)
        for lane, register in enumerate(registers if start else ()):
            places = self._shifted(start, offset + 8 * lane)
            if operation in ("ld", "ldu"):
                self._load(self.registers[function, register], places)
            elif operation == "st" and (value := self._value(function, register)):
                for region, at in places:
                    self._add(self.memory[region][at], value)

    def _compute(self, function: str, operation: str, target: str, sources: list[str]) -> None:
        by: int | None = 0
        if operation in ("add", "sub", "or") and re.fullmatch(r"-?\d+", sources[1]):
            sources, by = sources[:1], int(sources[1]) * (-1 if operation == "sub" else 1)
        elif operation == "sub":  # the difference of two addresses is no address
            sources, by = [] if self._value(function, sources[1]) else sources[:1], None
        elif operation in ("add", "and", "or", "mad"):
            sources, by = sources[2:] if operation == "mad" else sources, None
        for source in sources:
            if value := self._value(function, source):
                self._add(self.registers[function, target], self._shifted(value, by))

    def _read_call(self, function: str, operands: list[str]) -> None:
        results = [name for name in operands if name.startswith("retval")]
        arguments = [name for name in operands if name.startswith("param")]
        callee = operands[len(results)]

        def connect() -> None:
            self.accesses.read.update(region for region, _ in self.registers[function, callee])
            for name in self.indirect if callee.startswith("%") else [callee]:
                for position, argument in enumerate(arguments):
                    self._copy(
                        Region("private", f"{function} {argument}"), Region("private", f"{name}_param_{position}")
                    )
                for result in results:
                    self._copy(Region("private", f"{name} func_retval0"), Region("private", f"{function} {result}"))

        if callee == "malloc":
            self.memory[Region("private", "malloc func_retval0")][0].add((Region("private", "heap"), None))
        self.rules.append(connect)


def accesses(
    module: Module, entry: str, arguments: Iterable[tuple[int, bool, Schema]], variables: dict[str, Schema]
) -> Accesses:
    """Each argument has its first parameter's index, and whether its words are parameters or it is behind a pointer."""
    analysis = _Analysis(module, entry)
    for first, by_words, schema in arguments:

        def parameter(offset: int, first: int = first) -> Pointee:
            return Region("private", f"{entry}_param_{first + offset // 8}"), 0

        root = Region("private", f"argument {first}")
        if not by_words:
            analysis.memory[parameter(0)[0]][0].add((root, 0))
        analysis.describe(schema, parameter if by_words else lambda offset, root=root: (root, offset))  # type: ignore[misc]
    for symbol, schema in variables.items():
        analysis.describe(schema, lambda offset, symbol=symbol: (Region("global", symbol), offset))  # type: ignore[misc]
    return analysis.solve()
