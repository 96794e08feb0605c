"""Parses the body of a PTX function, and the initialiser of a PTX variable.

In comes the text of one symbol. Out come its parameters, labels and instructions, each instruction with its span in the
text. The parser knows the general form of a statement and no opcodes, so new instructions need no change here. A
statement of another form becomes an `UNREADABLE` instruction, which its users have to treat as able to do anything.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

UNREADABLE = "?"  # This is the opcode of a statement that does not have the form of an instruction.
_SPACES = ("global", "local", "shared", "const", "param")
_NAME = r"[%$A-Za-z_][\w$]*"
# Comments, line numbers, scopes and labels come between statements, and have no semicolon of their own.
_BETWEEN = rf"(?:[\s{{}}]++|//[^\n]*+|/\*.*?\*/|\.loc\b[^\n]*+|{_NAME}\s*+:(?!:)|(?!))*+"
_STATEMENT = re.compile(rf"{_BETWEEN}(?P<text>(?:[^;/]++|//[^\n]*+|/|(?!))*+);", re.DOTALL)
_INSTRUCTION = re.compile(rf"(?:@(!?{_NAME})\s+)?([a-z]\w*(?:\.[\w:]+)*)(?![\w.:])\s*(.*)", re.DOTALL)
_LABEL = re.compile(rf"({_NAME})\s*:")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_NAMES = re.compile(rf"(?<![\w.$]){_NAME}")
_INTEGER = re.compile(r"(?:^|\+)\s*(-?(?:0[xX][0-9a-fA-F]+|\d+))U?\s*\]?\s*$")
_TYPE = re.compile(r"([bsuf]|bf)(\d+)(?:x(\d))?")
_VARIABLE = re.compile(rf"\.(?:local|shared|param|global|const)\b[^;=\[]*?({_NAME})\s*(?:[=\[]|$)")
_PARAMETER = re.compile(rf"\.param\b[^,)\[]*?\.[bsuf](\d+)\b[^,)\[]*?({_NAME})\s*(?:\[(\d*)\])?\s*(?=[,)]|$)")
_REFERENCE = re.compile(rf"(?<![\w.$])(?!generic\()({_NAME})\)?(?:\+(\d+))?")


class Operand(NamedTuple):
    """One operand: a register or symbol with an optional offset, a list of them, or a constant, which has no names.

    `[%rd1+8]` has the name "%rd1" and the number 8, and is an address. `{%r1, %r2}` and `(a, b)` are lists. `number`
    is None for a floating-point constant.
    """

    names: tuple[str, ...]
    number: int | None
    is_address: bool
    is_list: bool


class Instruction(NamedTuple):
    """One instruction: `@%p ld.global.u64 %rd2, [%rd1];` has the opcode "ld" and the modifiers "global" and "u64".

    `span` is where it is in its function's text. `guard` is its predicate, such as "%p" or "!%p", if it has one.
    """

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    span: tuple[int, int]
    guard: str = ""

    @property
    def space(self) -> str:
        """The state space that it names, such as "global", or nothing for a generic address."""
        return _space(self.modifiers)

    @property
    def global_addresses(self) -> list[Operand]:
        """Its operands that are addresses in global or generic memory. A copy names a space for each in turn."""
        spaces = [space for modifier in self.modifiers if (space := _space((modifier,)))] or [""]
        addresses = (operand for operand in self.operands if operand.is_address)
        return [address for address, space in zip(addresses, spaces, strict=False) if space in ("", "global")]

    @property
    def width(self) -> int:
        """The bytes in one value of its first type, or 0 if it names no type."""
        return _first_type(self.modifiers)[1]

    @property
    def is_float(self) -> bool:
        """Says whether its first type is a floating-point one."""
        return _first_type(self.modifiers)[0] in ("f", "bf")


@functools.lru_cache(maxsize=4096)
def _space(modifiers: tuple[str, ...]) -> str:
    return next((name for modifier in modifiers if (name := modifier.partition(":")[0]) in _SPACES), "")


@functools.lru_cache(maxsize=4096)
def _first_type(modifiers: tuple[str, ...]) -> tuple[str, int]:
    for modifier in modifiers:
        if match := _TYPE.fullmatch(modifier):
            return match[1], int(match[2]) * int(match[3] or 1) // 8
    return "", 0


class PtxParameter(NamedTuple):
    """A parameter or result of a function, with its size in bytes."""

    name: str
    size: int


class PtxBody(NamedTuple):
    """A parsed function. One that is only declared has results and parameters, and nothing else."""

    results: list[PtxParameter]
    parameters: list[PtxParameter]
    variables: set[str]  # These are in memory. Any other name that is not the module's is a register or a label.
    instructions: list[Instruction]
    labels: list[tuple[str, int]]  # Each has the index of the instruction that follows it.


@functools.lru_cache(maxsize=1 << 16)
def _operand(text: str) -> Operand:
    if text[0] == "{":  # A constant keeps its lane.
        lanes = (_NAMES.search(lane) for lane in text.split(","))
        return Operand(tuple(lane[0] if lane else "_" for lane in lanes), None, False, True)
    integer = _INTEGER.search(text)
    number = int(integer[1], 16 if "x" in integer[1].lower() else 10) if integer else None
    return Operand(tuple(_NAMES.findall(text)), number, text[0] == "[", text[0] == "(")


def _parameters(text: str) -> list[PtxParameter]:
    return [PtxParameter(name, int(bits) // 8 * int(count or 1)) for bits, name, count in _PARAMETER.findall(text)]


def read(function: str) -> PtxBody:
    """Parses the text of one function."""
    start = function.find("{")
    head = _COMMENT.sub("", function[:start] if start >= 0 else function)
    result = re.search(r"\.func\s*(?:\.attribute\s*\(.*?\)\s*)?\(([^)]*)\)", head)
    results, parameters = _parameters(result[1]) if result else [], _parameters(head[result.end() if result else 0 :])
    body = PtxBody(results, parameters, set(), [], [])
    while start >= 0 and (statement := _STATEMENT.match(function, start)):
        _note_labels(function[start : statement.start("text")], body)
        start, text = statement.end(), statement["text"]
        if "/" in text:
            text = _COMMENT.sub("", text)
        span = statement.start("text"), start
        if text.startswith("."):
            body.variables.update(_VARIABLE.findall(text)[:1] if _VARIABLE.match(text) else ())
        elif match := _INSTRUCTION.match(text):
            opcode, *modifiers = match[2].split(".")
            operands = tuple(map(_operand, _OPERAND.findall(match[3])))
            body.instructions.append(Instruction(opcode, tuple(modifiers), operands, span, match[1] or ""))
        elif text:
            everything = Operand(tuple(_NAMES.findall(text)), None, True, False)
            body.instructions.append(Instruction(UNREADABLE, (), (everything,), span))
    _note_labels(function[start:], body)
    return body


def _note_labels(between: str, body: PtxBody) -> None:
    if ":" in between:
        labels = _LABEL.findall(_COMMENT.sub("", between))
        body.labels.extend((label, len(body.instructions)) for label in labels if not label.startswith("prototype_"))


def addresses_in(variable: str) -> Iterator[tuple[int, str, int]]:
    """Gives each address in the initialiser of a variable, such as a vtable.

    Each is the offset at which it is stored, the symbol that it points into, and the offset within that symbol.
    """
    head, _, initialiser = variable.partition(";")[0].partition("=")
    if not _NAMES.search(initialiser):
        return
    width = _first_type(tuple(re.findall(r"\.(\w+)", head)))[1]
    for index, element in enumerate(initialiser.split(",")):
        for name, offset in _REFERENCE.findall(element):
            yield index * width, name, int(offset or 0)
