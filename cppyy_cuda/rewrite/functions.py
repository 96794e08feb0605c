"""Edits to function definitions."""

from collections.abc import Container

from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.edits import Edit, insert
from cppyy_cuda.rewrite.model import Declaration, Function


def _specifiers_at(function: Function, macros: Container[str]) -> int | None:
    """Where a specifier may be put, if that is plain to see."""
    tokens, at = function.tokens, 0
    while at < len(tokens) and tokens[at].text == "template":
        depth = 0
        for at in lexer.outermost(tokens, at + 1):  # noqa: B020
            depth += (tokens[at].text == "<") - (tokens[at].text == ">")
            if depth == 0:
                break
        at += 1
    if at >= len(tokens) or tokens[at].text in macros or tokens[at].text in ("requires", "[", "extern"):
        return None
    return tokens[at].start


def qualify(function: Function, macros: Container[str]) -> list[Edit]:
    """Add `__device__`. Where that is not done, NVRTC's `-default-device` has the same effect."""
    at = _specifiers_at(function, macros)
    return [] if at is None or function.head_words & {"__device__", "__global__"} else [insert(at, "__device__ ")]


def can_stub(function: Function) -> bool:
    """Whether its type and its callers' constant expressions would survive the loss of its body."""
    if function.body is None or function.head_words & {"constexpr", "consteval"}:
        return False
    return "auto" not in function.head_words or "->" in function.head_words


def stub(function: Function, statement: str) -> list[Edit]:
    """Replace the body with a statement that never returns."""
    if function.body is None:
        return [remove(function)]
    if function.constructor:  # its member initialisers can neither stay nor go
        return [remove(function)] if function.out_of_line else [Edit(_initialisers_at(function), function.end, ";")]
    return [Edit(function.tokens[function.body].start, function.end, f"{{ {statement} }}")]


def make_inline(function: Function, macros: Container[str]) -> list[Edit]:
    """Then it is compiled only if it is called."""
    at = _specifiers_at(function, macros)
    may_be_inline = any(word in macros or word in ("inline", "__forceinline__") for word in function.head_words)
    is_special = function.constructor or function.kernel or function.name == "main"
    return (
        [insert(at, "inline ")] if function.exported and at is not None and not may_be_inline and not is_special else []
    )


def _initialisers_at(constructor: Function) -> int:
    tokens = constructor.tokens
    colon = next((at for at in lexer.outermost(tokens) if tokens[at].text == ":"), None)
    return tokens[colon or constructor.body or 0].start


def remove(found: Declaration) -> Edit:
    return Edit(start_with_template_head(found), found.end)


def start_with_template_head(found: Declaration) -> int:
    """libclang's extent of an out-of-line member leaves out the `template <...>` of its class."""
    before = lexer.code(found.file.text, found.file.text.rfind("template", 0, found.start), found.start)
    is_head = before and before[-1].text == ">" and not {";", "{", "}"} & {token.text for token in before}
    return before[0].start if is_head else found.start
