"""Pairs round, square and curly brackets by their offsets in text, for searches too wide to tokenise.

The text must have no comment, and no literal with a bracket in it: `lexer.masked` makes such text of the
preprocessor's output. Brackets are counted, and a regular expression skips all between them, which is many times
faster than making tokens. With tokens at hand, use `cursor.TokenCursor`.
"""

import re

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
OPENER_OF = {closer: opener for opener, closer in CLOSER_OF.items()}
_PAIR = {opener: re.compile(f"[{re.escape(opener + closer)}]") for opener, closer in CLOSER_OF.items()}
_PUNCTUATION = re.compile(r"[][(){},;]")


def partner(code: str, at: int) -> int | None:
    """Returns the offset of the bracket that closes or opens the one at `at`, or None if there is none."""
    here, depth = code[at], 1
    if here in CLOSER_OF:
        for bracket in _PAIR[here].finditer(code, at + 1):
            depth += 1 if bracket[0] == here else -1
            if depth == 0:
                return bracket.start()
        return None
    while depth:
        opener = code.rfind(OPENER_OF[here], 0, at)
        if opener < 0:
            return None
        depth += code.count(here, opener, at) - 1
        at = opener
    return at


def next_of(separator: str, code: str, at: int) -> int | None:
    """Returns the offset of the next `separator`, "," or ";", that is in no bracket opened since `at`.

    If the brackets around `at` close first, it returns the offset of their closer, and at the end of the text None.
    """
    depth = 0
    for mark in _PUNCTUATION.finditer(code, at):
        depth += (mark[0] in CLOSER_OF) - (mark[0] in OPENER_OF)
        if depth < 0 or depth == 0 and mark[0] == separator:
            return mark.start()
    return None


def arguments(code: str, opener: int) -> list[tuple[int, int]]:
    """Returns the span of each item between the commas of the group that opens at `opener`, or [] if it never closes.

    Angle brackets are not brackets here. `type_names.split_list` splits a list that has template arguments.
    """
    spans, start = [], opener + 1
    while (end := next_of(",", code, start)) is not None:
        spans.append((start, end))
        if code[end] != ",":
            return spans
        start = end + 1
    return []
