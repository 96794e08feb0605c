"""The basic blocks of a PTX function, and the ways from one to another."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cppyy_cuda.ptx.instructions import UNREADABLE, Instruction, Operand, PtxBody

_ENDINGS = ("bra", "brx", "ret", "exit", "trap")
_MOST_BLOCKS_SEARCHED = 64


@dataclass(eq=False)
class Block:
    instructions: list[Instruction]
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)


def blocks_of(body: PtxBody) -> list[Block]:
    """Gives them in the order of the text. The last has no instructions, and stands for running off the end."""
    count = len(body.instructions)
    after_endings = (at + 1 for at, found in enumerate(body.instructions) if found.opcode in (*_ENDINGS, UNREADABLE))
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
        if last.opcode not in _ENDINGS or last.is_conditional:
            block.successors.append(following)
        for successor in block.successors:
            successor.predecessors.append(block)
    return blocks


def _sets(found: Instruction, register: str) -> bool:
    targets = found.operands[:1]
    return any(register in t.names and (not t.is_address or found.opcode == UNREADABLE) for t in targets)


def _is_constant_move(found: Instruction) -> bool:
    return found.opcode == "mov" and not found.operands[0].is_list and not found.operands[1].names


def _last_settings(register: str, before: Iterable[Instruction], block: Block) -> Iterator[Instruction | None]:
    """Gives the instructions whose value a register may still have, and None where the search gives up."""
    pending, seen = [(block, list(before))], set()
    while pending:
        block, instructions = pending.pop()
        for found in reversed(instructions):
            if _sets(found, register):
                yield found
                if not found.is_conditional:
                    break
        else:
            new = [earlier for earlier in block.predecessors if earlier not in seen]
            seen.update(new)
            if len(seen) > _MOST_BLOCKS_SEARCHED:
                yield None
                return
            pending += [(earlier, earlier.instructions) for earlier in new]


def without_copied_constants(body: PtxBody) -> Iterator[Instruction]:
    """Leaves out each copy of a register that can only hold a constant there.

    NVVM takes a null pointer from any register that has just been given one, whatever that holds elsewhere.
    """
    suspects = {found.operands[0].names for found in body.instructions if _is_constant_move(found)}
    for block in blocks_of(body):
        for at, found in enumerate(block.instructions):
            source: Operand | None = found.operands[1] if found.opcode == "mov" and found.width == 8 else None
            if source and source.names in suspects and not source.is_list:
                settings = _last_settings(source.names[0], block.instructions[:at], block)
                if all(setting and _is_constant_move(setting) for setting in settings):
                    continue
            yield found
