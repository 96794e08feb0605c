"""Respells string and character literals in ASCII and on one line, and reads the type and value of a number.

The preprocessor's output comes in, and the same C++ with other spellings goes out. NVRTC reads bytes above 127 as
Latin-1 and does not know `\\e`, so those become escapes. Raw strings become ordinary ones, so that later searches need
not know them.
"""

import re

from cppyy_cuda.cxx import lexer

_NEEDS_A_LOOK = re.compile(r'[\x80-\xff]|\\[uUex]|\\[2-7][0-7]{2}|R"')
_LINES_WITHOUT_QUOTES = r"""^[^"']*\n"""  # These are most of any text, and are passed over in one step.
_TOKEN = re.compile(
    rf"{_LINES_WITHOUT_QUOTES}|^#[^\n]*|{lexer.QUOTED}|{lexer.NUMBER}|{lexer.WORD}", re.DOTALL | re.ASCII | re.MULTILINE
)
_PARTS = re.compile(r"""(u8|[uUL]|)(R?)(["'])(.*).""", re.DOTALL)
_CHARACTER = re.compile(r"\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|[^\x20-\x7e]", re.DOTALL)
_BETWEEN_LITERALS = re.compile(r"(?:\s|^#[^\n]*)*", re.MULTILINE)
_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]*)(u?l{0,2}|l{1,2}u)")
_DOUBLE = re.compile(r"[0-9]+(\.[0-9]*|(\.[0-9]*)?e[-+]?[0-9]+)")
_INTEGER_TYPES = (("int", 31), ("long", 63), ("long long", 63))  # Each has this many bits besides its sign.


def typed_value(number: str) -> tuple[str, object]:
    """Returns the type and the value of an integer or a `double` literal, as `("unsigned int", 16)` for `0x10u`.

    Two literals mean the same if these are equal. Any other literal has no type here, and its text for its value.
    """
    if _DOUBLE.fullmatch(number.lower()):
        return "double", float(number)
    if parts := _INTEGER.fullmatch(number.lower()):
        digits, suffix = parts.groups()
        value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
        for name, bits in _INTEGER_TYPES[suffix.count("l") :]:
            if "u" not in suffix and value.bit_length() <= bits:
                return name, value
            if ("u" in suffix or digits[0] == "0") and value.bit_length() <= bits + 1:
                return f"unsigned {name}", value
    return "", number


def _spelled(character: str, *, wide: bool) -> str:
    """Gives the escapes for one character or escape: its code point in a wide literal, and else its UTF-8 bytes."""
    if character == "\\e":
        return "\\033"
    if character.startswith(("\\u", "\\U")):
        character = chr(int(character[2:], 16))
    elif character.startswith("\\"):
        return character
    if wide and ord(character) > 0x7F:
        return f"\\U{ord(character):08x}"
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))


def _literal(text: str, wide_prefix: str) -> str:
    parts = _PARTS.fullmatch(text)
    assert parts
    prefix, is_raw, quote, contents = parts.groups()
    if is_raw:
        fence = contents.index("(") + 1
        contents = contents[fence:-fence].replace("\\", "\\\\").replace('"', '\\"')
    decoded = contents.encode("latin-1").decode(errors="surrogateescape")
    spelled = _CHARACTER.sub(lambda match: _spelled(match[0], wide=bool(wide_prefix)), decoded)
    return f"{wide_prefix or prefix}{quote}{spelled}{quote}"


def in_ascii(text: str) -> str:
    """Respells every literal, and keeps each line's number.

    Afterwards, no line that looks like a directive is inside a literal.
    """
    if not _NEEDS_A_LOOK.search(text):
        return text
    # Neighbouring strings are one literal, which is wide if any of them is. NVRTC would cut the others to bytes first.
    runs: list[list[re.Match[str]]] = []
    for match in _TOKEN.finditer(text):
        if not match["quoted"]:
            continue
        if runs and _BETWEEN_LITERALS.fullmatch(text, runs[-1][-1].end(), match.start()):
            runs[-1].append(match)
        else:
            runs.append([match])
    parts, at = [], 0
    for run in runs:
        wide_prefix = next((match[0][0] for match in run if re.match(r"(?!u8)[uUL]", match[0])), "")
        for match in run:
            line_breaks = "\n" * match[0].count("\n")
            parts += [text[at : match.start()], _literal(match[0], wide_prefix), line_breaks]
            at = match.end()
    return "".join([*parts, text[at:]])
