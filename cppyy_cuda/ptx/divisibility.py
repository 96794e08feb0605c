"""Finds for each integer register of a function a number that divides all its values.

This is a flow-insensitive congruence analysis, solved with a worklist, in which the join is the greatest common
divisor. The points-to analysis uses it for strides: an index that is a multiple of 24 moves a pointer from one element
of 24 bytes to the same field of another.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from cppyy_cuda.ptx.instructions import Instruction, Operand

_LARGEST = 1 << 40


class Divisors:
    """The solution for the instructions of one function."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        assignments = [
            instruction
            for instruction in instructions
            if instruction.operands and not instruction.operands[0].is_address
        ]
        # Every number divides 0, so that stands for a register of which nothing has been seen yet.
        self._divisors = {name: 0 for instruction in assignments for name in instruction.operands[0].names}
        users = defaultdict(list)
        for instruction in assignments:
            for name in (name for operand in instruction.operands[1:] for name in operand.names):
                users[name].append(instruction)
        pending = assignments[::-1]
        while pending:
            instruction = pending.pop()
            for name in instruction.operands[0].names:
                divisor = math.gcd(self._divisors[name], self._of_result(instruction))
                if divisor != self._divisors[name]:
                    self._divisors[name] = divisor
                    pending += users[name]

    def of(self, operand: Operand) -> int:
        """Gives a divisor of every value of an operand: 1 if nothing is known, and 0 if it is always 0."""
        if operand.names:
            return self._divisors.get(operand.names[0], 1) if not operand.is_list else 1
        return 1 if operand.number is None else abs(operand.number)

    def of_product(self, first: Operand, second: Operand) -> int:
        """Gives a divisor of the product of two operands."""
        product = self.of(first) * self.of(second)
        return product if product < _LARGEST else 1

    def _of_result(self, instruction: Instruction) -> int:
        target, *sources = instruction.operands
        if instruction.is_float or target.is_list or "hi" in instruction.modifiers:
            return 1
        match instruction.opcode:
            case "mov" | "neg" | "add" | "sub" | "min" | "max":
                return math.gcd(*map(self.of, sources))
            case "cvt" if instruction.width == 8:
                return self.of(sources[0])
            case "selp":
                return math.gcd(*map(self.of, sources[:2]))
            case "mul":
                return self.of_product(*sources)
            case "mad":
                return math.gcd(self.of_product(*sources[:2]), self.of(sources[2]))
            case "shl" if not sources[1].names and sources[1].number is not None:
                shifted = self.of(sources[0]) << sources[1].number
                return shifted if shifted < _LARGEST else 1
            case "shr" if not sources[1].names and sources[1].number is not None:
                divisor = self.of(sources[0])
                return divisor and max((divisor & -divisor) >> sources[1].number, 1)
            case "and" if not sources[1].names and sources[1].number:
                return sources[1].number & -sources[1].number
        return 1
