"""The control-flow graph of a PTX function.

In comes a parsed body, and out go its basic blocks, split at labels and after branches. An indirect branch, and an
instruction that could not be parsed, are taken to go to every label. One use of the graph is here too: a bounded search
for reaching definitions, which gives the points-to analysis the little flow sensitivity that it needs.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cppyy_cuda.ptx.instructions import UNREADABLE, Instruction, Operand, PtxBody

_ENDINGS = ("bra", "brx", "ret", "exit", "trap")
_MOST_BLOCKS_SEARCHED = 64


@dataclass(eq=False)
class Block:
    """A basic block: instructions that are entered only at the first and left only after the last."""

    instructions: list[Instruction]
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)


def blocks_of(body: PtxBody) -> list[Block]:
    """Gives the blocks in the order of the text. The last has no instructions, and stands for running off the end."""
    count = len(body.instructions)
    after_endings = (
        at + 1 for at, instruction in enumerate(body.instructions) if instruction.opcode in (*_ENDINGS, UNREADABLE)
    )
    starts = sorted({0, count, *after_endings, *(at for _, at in body.labels)})
    by_start = {
        start: Block(body.instructions[start:end]) for start, end in zip(starts, [*starts[1:], count], strict=True)
    }
    # Inline assembly may have one label several times, each in a scope of its own.
    by_label = defaultdict(list)
    for label, at in body.labels:
        by_label[label].append(by_start[at])
    blocks = list(by_start.values())
    for block, following in itertools.pairwise(blocks):
        last = block.instructions[-1]
        if last.opcode == "bra":
            block.successors += by_label[last.operands[0].names[0]]
        elif last.opcode in ("brx", UNREADABLE):
            block.successors += [by_start[at] for _, at in body.labels]
        if last.opcode not in _ENDINGS or last.guard:
            block.successors.append(following)
        for successor in block.successors:
            successor.predecessors.append(block)
    return blocks


def _assigns(instruction: Instruction, register: str) -> bool:
    targets = instruction.operands[:1]
    return any(register in t.names and (not t.is_address or instruction.opcode == UNREADABLE) for t in targets)


def _is_constant_move(instruction: Instruction) -> bool:
    return instruction.opcode == "mov" and not instruction.operands[0].is_list and not instruction.operands[1].names


def _reaching_definitions(register: str, before: Iterable[Instruction], block: Block) -> Iterator[Instruction | None]:
    """Gives the assignments whose value a register may have after the instructions `before`, which begin `block`.

    It gives None if it gives up, after `_MOST_BLOCKS_SEARCHED` blocks.
    """
    pending, seen = [(block, list(before))], set()
    while pending:
        block, instructions = pending.pop()
        for instruction in reversed(instructions):
            if _assigns(instruction, register):
                yield instruction
                if not instruction.guard:
                    break
        else:
            new = [earlier for earlier in block.predecessors if earlier not in seen]
            seen.update(new)
            if len(seen) > _MOST_BLOCKS_SEARCHED:
                yield None
                return
            pending += [(earlier, earlier.instructions) for earlier in new]


def without_copied_constants(body: PtxBody) -> Iterator[Instruction]:
    """Gives a function's instructions, less each 64-bit copy from a register that can only hold a constant there.

    For a null pointer NVVM copies any register that has just been set to 0, whatever that register holds elsewhere.
    A flow-insensitive analysis would take the copy to point to all those other things.
    """
    suspects = {instruction.operands[0].names for instruction in body.instructions if _is_constant_move(instruction)}
    for block in blocks_of(body):
        for at, instruction in enumerate(block.instructions):
            source: Operand | None = (
                instruction.operands[1] if instruction.opcode == "mov" and instruction.width == 8 else None
            )
            if source and source.names in suspects and not source.is_list:
                assignments = _reaching_definitions(source.names[0], block.instructions[:at], block)
                if all(assignment and _is_constant_move(assignment) for assignment in assignments):
                    continue
            yield instruction
