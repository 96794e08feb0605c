"""Takes `f<<<...>>>(...)` out of C++, since neither Cling nor a kernel can launch that way."""

from collections.abc import Iterator

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.cxx.lexer import Token

OPENING = "<<<"
REFUSING = "cppyy_cuda_launch_from_cpp"  # It raises on the host, and has no definition on the device.


def _start_of_callee(tokens: list[Token], opening: int) -> int:
    at = opening - 1
    while True:
        if tokens[at].text == ")":
            return lexer.partner(tokens, at) or at
        depth = int(tokens[at].text == ">")
        while depth and at:
            at -= 1
            depth += (tokens[at].text == ">") - (tokens[at].text == "<")
            at -= depth == 0
        if tokens[at - 1].text != "::":
            return at
        if (
            not (tokens[at - 2].text.isidentifier() or tokens[at - 2].text == ">")
            or tokens[at - 2].text in lexer.KEYWORDS
        ):
            return at - 1
        at -= 2


def _launches(text: str) -> Iterator[Edit]:
    tokens = lexer.tokens(text)
    for at, token in enumerate(tokens):
        if not text.startswith(OPENING, token.start) or at == 0 or tokens[at - 1].text in ("operator", "<"):
            continue
        outer = lexer.outermost(tokens, at)
        arguments = next(
            (i for i in outer if tokens[i].text == "(" and text[: tokens[i].start].rstrip().endswith(">>>")), 0
        )
        if arguments and (closer := lexer.partner(tokens, arguments)):
            start = tokens[_start_of_callee(tokens, at)].start
            continued = "\\" if token.directive >= 0 else ""  # A macro's lines must stay one.
            breaks = f"{continued}\n" * text.count("\n", start, tokens[closer].end) if continued else ""
            yield Edit(start, tokens[closer].end, f"{REFUSING}(){breaks}")


def without(text: str) -> str:
    if OPENING not in text:
        return text
    found = list(_launches(text))
    in_macros = [edit for edit in found if edit.text.endswith("\n")]
    for edit in in_macros:
        text = text[: edit.start] + text[edit.start : edit.end].replace("\n", " ") + text[edit.end :]
    return edits.apply(text, found)
