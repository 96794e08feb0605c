"""Finds the functions that have assembly for the host's processor.

NVRTC copies the text of an `asm` statement into its output unread, so x86 code would only fail in the linker, with no
word of where it came from. A file comes in, and each such statement goes out, for its function to be stubbed.
"""

import functools
import itertools
import re
from collections.abc import Sequence

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.frontend.outline.model import Declaration, File, FunctionDefinition

KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
# Nearly every instruction of PTX has a dotted suffix, and x86 has none. A comment or a brace alone is PTX too.
_PTX = re.compile(r"[a-z]\.[a-z]+\d*\b|^\W*(?:exit|trap|brkpt|ret)\s*;|^\s*(?://|/\*|[{}]|\.(?:reg|pragma))")
_EFFECT = re.compile(r"\+\+|--|=|[\w)>\]]\s*\(")


@functools.lru_cache(maxsize=1024)
def statements(file: File) -> list[tuple[int, Declaration, str]]:
    """Gives the offset of each statement that the device cannot have, with its function and the reason."""
    of_the_host: list[tuple[int, Declaration, str]] = []
    for offset, _, function in file.mentions(KEYWORDS):
        if isinstance(function, FunctionDefinition):
            reason = _fault_of(lexer.code(file.text, offset, file.code.find(";", offset, function.end)))
            if reason and _is_in_body(offset, function):
                of_the_host.append((offset, function, reason))
    return of_the_host


def _fault_of(statement: Sequence[lexer.Token]) -> str:
    """A blank statement only hides its operands from the optimiser, and NVRTC evaluates one that says `+` twice."""
    if (template := _template(statement)).strip():
        return "" if _PTX.search(template) else "its asm is the host's assembly"
    code = TokenCursor(statement)
    for at in (at + 1 for at, token in enumerate(statement) if token.text.startswith('"+')):
        if _EFFECT.search(lexer.one_line(statement[at + 1 : code.partner(at) or at])):
            return "NVRTC would evaluate an operand of its asm twice"
    return ""


def _is_in_body(offset: int, function: FunctionDefinition) -> bool:
    return bool(function.body and offset > function.tokens[function.body].start)


def _template(statement: Sequence[lexer.Token]) -> str:
    """Gives the first run of string literals, joined, with spaces for its escaped line breaks and tabs."""
    texts = itertools.dropwhile(lambda text: not text.endswith('"'), (token.text for token in statement))
    literals = itertools.takewhile(lambda text: text.endswith('"'), texts)
    return re.sub(r"\\[nt]", " ", "".join(text[text.index('"') + 1 : -1] for text in literals))
