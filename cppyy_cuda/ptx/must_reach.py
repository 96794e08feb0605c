"""Finds the functions that cannot return without getting to one of some symbols.

A module and the goal symbols come in. This is an interprocedural must-analysis, iterated to its least fixed point: a
function qualifies if every path from its entry to a return passes a use of a goal, or a call of a function that
qualifies. A path that ends in a trap, as a `throw` does, is no return.
"""

from collections import defaultdict
from collections.abc import Iterator, Set

from cppyy_cuda import graphs
from cppyy_cuda.ptx import blocks
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

_THREAD_INDEX = "%tid"


def _uses(instruction: Instruction, names: Set[str], module: Module) -> bool:
    """To take the address of a function is no use of it."""
    used = (name for operand in instruction.operands for name in operand.names if name in names)
    is_call = instruction.opcode == "call"
    return not instruction.guard and any(is_call or not module.symbols[name].is_function for name in used)


def _on_the_ways_out(function: Symbol, barriers: Set[str], module: Module) -> Iterator[Instruction]:
    """Gives the instructions of every path from a function's entry to a return that uses none of the `barriers`."""
    graph = blocks.blocks_of(function.body)
    barred = {block for block in graph if any(_uses(each, barriers, module) for each in block.instructions)}
    entered = graphs.reachable(set(graph[:1]) - barred, lambda block: block.successors, barred)
    returning = {block for block in entered if any(each.opcode == "ret" for each in block.instructions)}
    for block in graphs.reachable(returning, lambda block: block.predecessors, barred) & entered:
        yield from block.instructions


def functions(module: Module, goals: Set[str]) -> set[str]:
    """Gives the goals that the module has, and the functions that must get to one."""
    users = defaultdict(set)
    for symbol in (symbol for symbol in module.symbols.values() if symbol.is_function):
        for name, _ in symbol.mentions:
            users[name].add(symbol.name)
    bound = {name for name in goals if name in module.symbols}
    pending = {user for name in bound for user in users[name]}
    while pending:
        name = pending.pop()
        if name not in bound and not any(_on_the_ways_out(module.symbols[name], bound, module)):
            bound.add(name)
            pending |= users[name]
    return bound


def is_unavoidable(module: Module, entry: str, goals: Set[str]) -> bool:
    """Says whether every thread of a kernel that has work to do gets to a goal.

    A thread has none if it returns on account of its index before it touches memory, as in `if i < n:`.
    """
    bound, kernel = functions(module, goals), module.symbols[entry]
    if entry in bound:
        return True
    if not any(name in bound for name, _ in kernel.mentions):
        return False
    idle = list(_on_the_ways_out(kernel, bound, module))
    touches_memory = (
        each.opcode == "call" or each.space != "param" and any(operand.is_address for operand in each.operands)
        for each in idle
    )
    has_index = (_THREAD_INDEX in operand.names for each in idle for operand in each.operands)
    return not any(touches_memory) and any(has_index)
