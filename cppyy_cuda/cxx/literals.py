"""Respells string and character literals in ASCII and on one line.

The preprocessor's output comes in, and the same C++ with other spellings goes out. NVRTC reads bytes above 127 as
Latin-1 and does not know `\\e`, so those become escapes. Raw strings become ordinary ones, so that later searches need
not know them.
"""

import re

from cppyy_cuda.cxx import lexer

_NEEDS_A_LOOK = re.compile(r'[\x80-\xff]|\\[uUe]|R"')
_LINES_WITHOUT_QUOTES = r"""^[^"']*\n"""  # These are most of any text, and are passed over in one step.
_TOKEN = re.compile(
    rf"{_LINES_WITHOUT_QUOTES}|^#[^\n]*|{lexer.QUOTED}|{lexer.NUMBER}|{lexer.WORD}", re.DOTALL | re.ASCII | re.MULTILINE
)
_PARTS = re.compile(r"""(u8|[uUL]|)(R?)(["'])(.*).""", re.DOTALL)
_CHARACTER = re.compile(r"\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|[^\x20-\x7e]", re.DOTALL)
_BETWEEN_LITERALS = re.compile(r"(?:\s|^#[^\n]*)*", re.MULTILINE)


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


def _literal(text: str, *, wide: bool) -> str:
    parts = _PARTS.fullmatch(text)
    assert parts
    prefix, is_raw, quote, contents = parts.groups()
    if is_raw:
        fence = contents.index("(") + 1
        contents = contents[fence:-fence].replace("\\", "\\\\").replace('"', '\\"')
    decoded = contents.encode("latin-1").decode(errors="surrogateescape")
    spelled = _CHARACTER.sub(lambda match: _spelled(match[0], wide=wide), decoded)
    return f"{prefix}{quote}{spelled}{quote}"


def in_ascii(text: str) -> str:
    """Respells every literal, and keeps each line's number.

    Afterwards, no line that looks like a directive is inside a literal.
    """
    if not _NEEDS_A_LOOK.search(text):
        return text
    # Neighbouring strings are one literal, which is wide if any of them is.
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
        wide = any(re.match(r"(?!u8)[uUL]", match[0]) for match in run)
        for match in run:
            line_breaks = "\n" * match[0].count("\n")
            parts += [text[at : match.start()], _literal(match[0], wide=wide), line_breaks]
            at = match.end()
    return "".join([*parts, text[at:]])
