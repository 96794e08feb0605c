"""Takes CUDA's launches, `f<<<...>>>(...)`, out of C++, since neither Cling nor a kernel can launch that way.

Text as it is written comes in, macros and all, and goes out with a call of `REFUSING` in place of each launch. So a
file that has launches still compiles, and only running one is an error.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit

OPENING = "<<<"
REFUSING = "cppyy_cuda_launch_from_cpp"  # It raises on the host, and has no definition on the device.


def _start_of_callee(code: TokenCursor, opening: int) -> int:
    """Gives the index at which the kernel before a `<<<` starts: a name such as `a::f<int>`, or parentheses."""
    last = opening - 1
    if code.text(last) == ")":
        return code.partner(last) or last
    return code.start_of_name((code.opening_angle(last) or opening) - 1, over_templates=True)


def _launches(text: str) -> Iterator[Edit]:
    tokens = lexer.tokens(text)
    code = TokenCursor(tokens)
    for at, token in enumerate(tokens):
        if not text.startswith(OPENING, token.start) or at == 0 or tokens[at - 1].text in ("operator", "<"):
            continue
        outer = code.outermost(at)
        arguments = next(
            (i for i in outer if tokens[i].text == "(" and text[: tokens[i].start].rstrip().endswith(">>>")), 0
        )
        if arguments and (closer := code.partner(arguments)):
            start = tokens[_start_of_callee(code, at)].start
            continued = "\\" if token.directive >= 0 else ""  # A macro's lines must stay one.
            breaks = f"{continued}\n" * text.count("\n", start, tokens[closer].end) if continued else ""
            yield Edit(start, tokens[closer].end, f"{REFUSING}(){breaks}")


def without(text: str) -> str:
    """Replaces each launch with a call of `REFUSING`, and keeps every line's number."""
    if OPENING not in text:
        return text
    launches = list(_launches(text))
    in_macros = [edit for edit in launches if edit.text.endswith("\n")]
    for edit in in_macros:
        text = text[: edit.start] + text[edit.start : edit.end].replace("\n", " ") + text[edit.end :]
    return edits.apply(text, launches)
