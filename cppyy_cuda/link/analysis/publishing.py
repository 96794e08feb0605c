"""An escape analysis: finds the instructions by which a pointer to a thread's heap may reach another thread or launch.

In come the solved points-to sets of each function's registers. Out come the stores, atomics and shuffles whose value
may point to the heap, and whose destination may be outside the thread's own frames and blocks. Memory whose pointer
is published so must outlive its thread, and link/passes/write_barriers.py watches for that at run time.
"""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from cppyy_cuda.link.analysis.solver import PointsToSet, PointsToTarget, Region, Uncertainty
from cppyy_cuda.ptx.instructions import Instruction, Operand
from cppyy_cuda.ptx.symbol_graph import Symbol

ALLOCATING = frozenset({"malloc", "realloc", "aligned_alloc", "memalign"})
HEAP_FUNCTIONS = ALLOCATING | {"free"}
_SHARED_VARIABLE = re.compile(r"\.shared\s[^;\[]*?([\w$]+)\s*[;\[]")


@dataclass(frozen=True)
class Publishing:
    """How a kernel may publish pointers to its heap.

    `stores` has, for each function, the span of each such instruction, and whether its value may be a partial pointer.
    """

    stores: Mapping[str, Mapping[tuple[int, int], bool]] = field(default_factory=dict)
    is_unwatched: bool = False  # It may do so in a way that no barrier can watch, so every thread is taken to.


class SolvedFunction(NamedTuple):
    """A function with the points-to set of each of its registers, and the region of each of its variables."""

    symbol: Symbol
    values: Mapping[str, PointsToSet]
    regions: Mapping[str, Region]

    def targets(self, operands: Iterable[Operand]) -> list[PointsToTarget]:
        """Gives all that any of these operands may point to."""
        sets = (self.values[name] for operand in operands for name in operand.names if name in self.values)
        return [target for value in sets for target in value.targets]


def stored_operands(instruction: Instruction) -> Sequence[Operand]:
    """Gives the operands whose values an instruction may hand to another thread."""
    if instruction.space in ("local", "param"):
        return ()
    if instruction.opcode == "shfl":
        return instruction.operands[1:2]
    first = {"st": 1, "red": 1, "atom": 2}.get(instruction.opcode)
    return instruction.operands[first:] if first else ()


def frames_of(functions: Sequence[SolvedFunction]) -> set[Region]:
    """Gives the regions of the functions' local variables and parameters, which no other thread can see."""
    private = set()
    for function in functions:
        shared = _SHARED_VARIABLE.findall(function.symbol.text)
        private |= {region for name, region in function.regions.items() if name not in shared}
    return private


def find(
    functions: Sequence[SolvedFunction], heap: Region, arrays: Region, escaped: PointsToSet, immutable: Set[Region]
) -> Publishing:
    """Finds the instructions that may publish. `escaped` has what unknown instructions and functions were given.

    No store goes to the `immutable` regions. Many seem to, as an object in the heap holds a pointer to its vtable.
    """
    private, candidates = frames_of(functions) | immutable, []
    for function in functions:
        for instruction in function.symbol.body.instructions:
            if pointers := [t for t in function.targets(stored_operands(instruction)) if t.region is heap]:
                places = {t.region for t in function.targets(o for o in instruction.operands if o.is_address)}
                is_partial = any(pointer.uncertainty is Uncertainty.PARTIAL for pointer in pointers)
                if not places or not places <= private:
                    candidates.append((function.symbol.name, instruction, places - private, is_partial))
    # What is loaded from an array may point to the arrays, so a store through it shows as one to them. A pointer that
    # came any other way looks like the thread's own, and then any store to the heap may be to another thread's block.
    is_heap_shared = any(not places or places - {heap, arrays} for _, _, places, _ in candidates)
    stores: dict[str, dict[tuple[int, int], bool]] = {}
    is_unwatched = any(target.region is heap for target in escaped.targets)
    for name, instruction, places, is_partial in candidates:
        if instruction.width not in (1, 2, 4, 8):
            is_unwatched = True
        elif is_heap_shared or places != {heap}:
            stores.setdefault(name, {})[instruction.span] = is_partial
    return Publishing(stores, is_unwatched)
