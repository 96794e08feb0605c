"""Finds out from a kernel's PTX whether a thread may wait for ever once another has ended early.

A stop that a launch reports ends only its own thread. The hardware counts an ended thread as having arrived at a
barrier of the whole block or warp, so `syncthreads` is safe. Nothing releases a barrier of the grid, one that names its
number of threads, or a spin loop such as a lock's. A kernel that has one of these must trap, which ends all threads.

A spin loop is a cycle of the control-flow graph that reads memory which other threads write, and in which no branch
depends on a recurrence, that is on a register whose value is computed from its value in the last iteration. Only
another thread can end such a loop. A counted loop, the probe of a hash table and the retry of a compare-and-swap all
branch on a recurrence.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from cppyy_cuda import graphs
from cppyy_cuda.link.passes.heap import HEAP
from cppyy_cuda.ptx import blocks
from cppyy_cuda.ptx.blocks import Block
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

_SYNCHRONISING_LOADS = frozenset({"volatile", "acquire", "relaxed"})
_GRID_BARRIER = "cudaCGSynchronize"  # Numba calls this function of the device runtime.
# Only `build_once` in statics.h has a register of this name. Its loop ends when another thread has stopped.
_IN_BUILD_ONCE = "cppyy_cuda_unwatched"


def may_wait_for_an_ended_thread(ptx: Sequence[str]) -> bool:
    """Says whether the kernel in this PTX has a spin loop, or a barrier that an ended thread does not release."""
    if any("%envreg" in text for text in ptx):  # A grid-wide barrier finds its workspace in these registers.
        return True
    module = Module(*ptx)
    entries = [name for name, symbol in module.symbols.items() if symbol.kind == "entry"]
    reached = (module.symbols[name] for name in module.search(entries))
    return any(_may_wait(symbol) for symbol in reached if symbol.is_function)


def _may_wait(function: Symbol) -> bool:
    if not function.defined:
        return function.name == _GRID_BARRIER
    if HEAP in function.name:  # The allocator's loops poll, but each has a bound.
        return False
    instructions = function.body.instructions
    if any(map(_is_counted_barrier, instructions)):
        return True
    if not any(map(_polls, instructions)) or any(name == _IN_BUILD_ONCE for name, _ in function.mentions):
        return False
    polling = (block for block in blocks.blocks_of(function.body) if any(map(_polls, block.instructions)))
    cycles = (_shortest_cycle(block, successor) for block in polling for successor in block.successors)
    return any(cycle and not _branches_on_a_recurrence(cycle) for cycle in cycles)


def _is_counted_barrier(instruction: Instruction) -> bool:
    """The number of threads follows that of the barrier. A reduction also has a result and a predicate."""
    without_count = 3 if "red" in instruction.modifiers else 1
    return instruction.opcode in ("bar", "barrier") and len(instruction.operands) > without_count


def _polls(instruction: Instruction) -> bool:
    if instruction.opcode == "ld":
        return not _SYNCHRONISING_LOADS.isdisjoint(instruction.modifiers)
    return instruction.opcode in ("atom", "mbarrier")


def _shortest_cycle(start: Block, second: Block) -> list[Instruction]:
    """Gives the instructions on the shortest path from a block by one successor back to it, or none if there is none.

    Each successor counts, as a compare-and-swap may be a loop of its own inside the loop that waits.
    """
    came_from, pending = {second: start}, deque([second])
    while pending and start not in came_from:
        block = pending.popleft()
        for successor in block.successors:
            if successor not in came_from:
                came_from[successor] = block
                pending.append(successor)
    if start not in came_from:
        return []
    path = [came_from[start]]
    while path[-1] is not start:
        path.append(came_from[path[-1]])
    return [instruction for block in reversed(path) for instruction in block.instructions]


def _branches_on_a_recurrence(cycle: Sequence[Instruction]) -> bool:
    # Each register that the cycle sets has those whose values at the start of the cycle it is computed from.
    inputs: dict[str, set[str]] = {}
    conditions: set[str] = set()

    def origins(names: Iterable[str]) -> set[str]:
        return {origin for name in names for origin in inputs.get(name, {name})}

    for instruction in cycle:
        if instruction.opcode == "bra":
            conditions |= origins([instruction.guard.lstrip("!")] if instruction.guard else [])
        elif instruction.operands and not instruction.operands[0].is_address:
            result, *sources = instruction.operands
            inputs |= dict.fromkeys(result.names, origins(name for source in sources for name in source.names))
    return any(register in _slice([register], inputs) for register in conditions | _slice(conditions, inputs))


def _slice(registers: Iterable[str], inputs: Mapping[str, set[str]]) -> set[str]:
    """Gives the registers from which these are computed, in one step or more."""
    first = (source for register in registers for source in inputs.get(register, ()))
    return graphs.reachable(first, lambda register: inputs.get(register, ()))
