"""Lifts a PTX function of integer arithmetic with no branch back to LLVM IR, where a caller's optimiser can see it.

Inline assembly is opaque until the assembler: it is not folded, hoisted or strength-reduced. That matters for the
functions that compute indices, and these are the ones whose instructions mean exactly what LLVM's do. Floating point is
left alone, as the caller's link could fuse it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from cppyy_cuda.ptx.instructions import Instruction, Operand, PtxBody

_INTEGER_TYPES = {f"{kind}{bits}" for kind in "bsu" for bits in (8, 16, 32, 64)}
# Each key is an instruction without its type.
_OPERATIONS: dict[str, Callable[..., ir.Value]] = {
    "mov": lambda _, value: value,
    "neg": ir.IRBuilder.neg,
    "not": ir.IRBuilder.not_,
    "add": ir.IRBuilder.add,
    "sub": ir.IRBuilder.sub,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
    "xor": ir.IRBuilder.xor,
    "mul.lo": ir.IRBuilder.mul,
    "mad.lo": lambda builder, first, second, addend: builder.add(builder.mul(first, second), addend),
}


class _Register(NamedTuple):
    """A value, and how it fills a register that is wider."""

    value: ir.Value
    is_signed: bool


class _CannotLift(Exception):
    """The function has an instruction or an operand that is not known here."""


def _resized(builder: ir.IRBuilder, register: _Register, bits: int) -> ir.Value:
    extend = builder.sext if register.is_signed else builder.zext
    return (builder.trunc if bits < register.value.type.width else extend)(register.value, ir.IntType(bits))


def _read(builder: ir.IRBuilder, registers: dict[str, _Register], operand: Operand, bits: int) -> ir.Value:
    """Gives the value of a constant, a register or the start of a parameter, in this width."""
    if not operand.names and operand.number is not None and not operand.is_address:
        return ir.IntType(bits)(operand.number)
    if operand.is_list or operand.number or not operand.names or operand.names[0] not in registers:
        raise _CannotLift
    return _resized(builder, registers[operand.names[0]], bits)


def _result_of(builder: ir.IRBuilder, registers: dict[str, _Register], instruction: Instruction) -> _Register:
    """Emits one instruction, and gives what it leaves in its first operand."""
    types = [each for each in instruction.modifiers if each in _INTEGER_TYPES]
    name = ".".join([instruction.opcode, *(each for each in instruction.modifiers if each not in _INTEGER_TYPES)])
    if not types or instruction.guard or instruction.operands[0].is_list or instruction.operands[0].number:
        raise _CannotLift
    bits, is_signed, sources = int(types[-1][1:]), types[-1][0] == "s", instruction.operands[1:]
    values = [_read(builder, registers, source, bits) for source in sources]
    if name in ("ld.param", "st.param", "cvt"):
        return _Register(_resized(builder, _Register(values[0], is_signed), int(types[0][1:])), types[0][0] == "s")
    if name == "mul.wide":
        wide = (_resized(builder, _Register(value, is_signed), 2 * bits) for value in values)
        return _Register(builder.mul(*wide), is_signed)
    # PTX defines a shift by the whole width or more, and LLVM does not.
    if name in ("shl", "shr") and sources[1].number in range(bits):
        shift = builder.shl if name == "shl" else builder.ashr if is_signed else builder.lshr
        return _Register(shift(*values), is_signed)
    if name not in _OPERATIONS:
        raise _CannotLift
    return _Register(_OPERATIONS[name](builder, *values), is_signed)


def lifted(body: PtxBody, builder: ir.IRBuilder, arguments: Sequence[ir.Value], result: ir.Type) -> ir.Value | None:
    """Emits what a function computes from these arguments, and gives its result.

    Gives None if the function cannot be lifted. What was emitted until then has no effect.
    """
    if len(body.results) != 1 or not all(isinstance(ty, ir.IntType) for ty in (result, *(a.type for a in arguments))):
        return None
    registers = {each.name: _Register(value, False) for each, value in zip(body.parameters, arguments, strict=True)}
    try:
        for instruction in body.instructions[:-1]:
            value = _result_of(builder, registers, instruction)
            registers[instruction.operands[0].names[0]] = value
    except _CannotLift:
        return None
    returned = registers.get(body.results[0].name)
    return _resized(builder, returned, result.width) if returned and body.instructions[-1].opcode == "ret" else None
