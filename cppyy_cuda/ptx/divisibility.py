"""Finds for each integer register a number that divides all its values, which says what an index can skip over."""

import math
from collections import defaultdict
from collections.abc import Sequence

from cppyy_cuda.ptx.instructions import Instruction, Operand

_LARGEST = 1 << 40


class Multiples:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        setting = [found for found in instructions if found.operands and not found.operands[0].is_address]
        # Every number divides 0, so that stands for a register of which nothing has been seen yet.
        self._divisors = {name: 0 for found in setting for name in found.operands[0].names}
        users = defaultdict(list)
        for found in setting:
            for name in (name for operand in found.operands[1:] for name in operand.names):
                users[name].append(found)
        pending = setting[::-1]
        while pending:
            found = pending.pop()
            for name in found.operands[0].names:
                divisor = math.gcd(self._divisors[name], self._of_result(found))
                if divisor != self._divisors[name]:
                    self._divisors[name] = divisor
                    pending += users[name]

    def of(self, operand: Operand) -> int:
        if operand.names:
            return self._divisors.get(operand.names[0], 1) if not operand.is_list else 1
        return 1 if operand.number is None else abs(operand.number)

    def of_product(self, first: Operand, second: Operand) -> int:
        product = self.of(first) * self.of(second)
        return product if product < _LARGEST else 1

    def _of_result(self, found: Instruction) -> int:
        target, *sources = found.operands
        if found.is_float or target.is_list or "hi" in found.modifiers:
            return 1
        match found.opcode:
            case "mov" | "neg" | "add" | "sub" | "min" | "max":
                return math.gcd(*map(self.of, sources))
            case "cvt" if found.width == 8:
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
            case "and" if not sources[1].names and sources[1].number:
                return sources[1].number & -sources[1].number
        return 1
