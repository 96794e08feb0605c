"""Finds the writes that a kernel may make while it holds a mutex.

A mutex does nothing on the device but leave marks in the PTX (see c_library/locks.h). In come the solved points-to sets
of the live functions. A forward data-flow analysis gives each instruction the most locks that may be held there, with
a summary of each callee's net effect, and out go the regions that the stores under a lock may write.
"""

from collections.abc import Iterator, Sequence

from cppyy_cuda.link.analysis import publishing
from cppyy_cuda.link.analysis.publishing import SolvedFunction
from cppyy_cuda.link.analysis.solver import Region
from cppyy_cuda.ptx import blocks
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module

LOCK = "cppyy_cuda_lock"
LOCKING_FUNCTION = "pthread_mutex_lock"  # A refusal shows the calls that lead to this.
_CHANGES = {(LOCK,): 1, ("cppyy_cuda_unlock",): -1}
_MANY = 64  # A loop that takes locks and keeps them counts as taking this many, which no code gives back.


def has_locks(module: Module) -> bool:
    """Says whether any function takes a mutex."""
    return any(LOCK in symbol.text for symbol in module.symbols.values())


class _Depths:
    """The number of locks that each function may have taken, since it was entered, before each of its instructions."""

    def __init__(self, module: Module, functions: Sequence[SolvedFunction]) -> None:
        self.functions = {function.symbol.name: function for function in functions}
        self._module = module
        self._taken = set().union(*map(module.addresses_taken_by, module.symbols.values())) & self.functions.keys()
        self._before: dict[str, dict[Instruction, int]] = {}

    def callees(self, instruction: Instruction) -> set[str]:
        """Gives the live functions that an instruction may call. A pointer may lead to any whose address is taken."""
        if instruction.opcode != "call":
            return set()
        name = instruction.operands[instruction.operands[0].is_list].names[0]
        return {name} & self.functions.keys() if name in self._module.symbols else self._taken

    def before(self, name: str) -> dict[Instruction, int]:
        """Gives the depths in one function. A recursive call counts as changing nothing."""
        if name not in self._before:
            self._before[name] = {}
            self._before[name] = self._solve(name)
        return self._before[name]

    def _change(self, instruction: Instruction) -> int:
        if instruction.operands and instruction.operands[0].names in _CHANGES:
            return _CHANGES[instruction.operands[0].names]
        returns = (pair for callee in self.callees(instruction) for pair in self.before(callee).items())
        return max((depth for each, depth in returns if each.opcode == "ret"), default=0)

    def _solve(self, name: str) -> dict[Instruction, int]:
        first = blocks.blocks_of(self.functions[name].symbol.body)[0]
        depths, on_entry, pending = {}, {first: 0}, [first]
        while pending:
            depth = on_entry[block := pending.pop()]
            for instruction in block.instructions:
                depths[instruction] = depth
                depth = min(depth + self._change(instruction), _MANY)
            for successor in block.successors:
                if successor not in on_entry or on_entry[successor] < depth:
                    on_entry[successor] = depth
                    pending.append(successor)
        return depths


def written_regions(module: Module, functions: Sequence[SolvedFunction], heap: Region) -> Iterator[Region]:
    """Gives each region, other than a frame or the heap, that a store or an atomic may write under a mutex."""
    depths, private = _Depths(module, functions), publishing.frames_of(functions) | {heap}
    held = dict.fromkeys(depths.functions, 0)  # A function's callers may hold this many.
    pending = list(held)
    while pending:
        for instruction, depth in depths.before(name := pending.pop()).items():
            if (total := min(held[name] + depth, _MANY)) <= 0:
                continue
            deeper = [callee for callee in depths.callees(instruction) if held[callee] < total]
            held |= dict.fromkeys(deeper, total)
            pending += deeper
            if publishing.stored_operands(instruction):
                targets = depths.functions[name].targets(each for each in instruction.operands if each.is_address)
                yield from {target.region for target in targets} - private
