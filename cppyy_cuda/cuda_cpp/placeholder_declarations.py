"""Makes the placeholder that takes the place of a host declaration in a .cu file.

Simply deleting the declaration would let a use of its name find another overload or an outer declaration. So a class
becomes incomplete, and a function or variable stays declared but is deprecated with the reason. `CudaLibrary.compile`
makes an error of each use. One declaration comes in, and the placeholders to try go out, from the most faithful to the
least, since the device may also lack the types in its signature.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda.cuda_cpp.library import IS_HOST_CODE
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.declarations import CLASS_KEYS, TokenDeclaration, TokenDeclarationKind
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.lexer import Token
from cppyy_cuda.cxx.locations import quote

_BODY = " { ::cppyy_cuda::host_code_of_a_cu_file(); __builtin_unreachable(); }"
_AFTER_A_NAME = ("(", "=", "{", "[", ",", "")
_MOST_OF_A_CAUSE = 120


class PlaceholderDeclaration(NamedTuple):
    """The edits that turn a declaration into one placeholder."""

    edits: list[Edit]
    is_the_same_definition: bool  # If so, NVRTC still rejects it as a second one.


def blanks(tokens: Sequence[Token]) -> list[Edit]:
    """Gives the edits that delete these tokens. Directives between them stay, as later code may need them."""
    return [Edit(token.start, token.end) for token in tokens]


def _is_a_name(text: str) -> bool:
    """Says whether a token can be a declared name. One that begins with two underscores is the compiler's."""
    return bool(re.fullmatch(lexer.WORD, text)) and text not in lexer.KEYWORDS and not text.startswith("__")


def names_of(declaration: TokenDeclaration, macros: set[str]) -> list[str]:
    """Gives the unqualified names that a declaration declares. `macros` are the names that are macros."""
    texts = declaration.outline_texts
    if "operator" in texts or "friend" in texts or texts[:2] == ["using", "namespace"]:
        return []
    if declaration.kind is TokenDeclarationKind.CLASS:
        return [text for text in texts if _is_a_name(text) and text not in macros and text != "final"][-1:]
    names, is_in_a_declarator = [], True
    for before, text, after in zip(["", *texts], texts, [*texts[1:], ""], strict=False):
        is_qualified = before in ("::", "~") and texts[0] != "using"
        if is_in_a_declarator and _is_a_name(text) and after in _AFTER_A_NAME and text not in macros:
            names += [] if is_qualified else [text]
            is_in_a_declarator = False
        is_in_a_declarator = text == "," or is_in_a_declarator and text != "="
    return names


def _is_a_function(declaration: TokenDeclaration, macros: set[str]) -> bool:
    """Says whether it declares a function. `T x(1);` counts too, and a pointer to a function does not."""
    if declaration.kind is TokenDeclarationKind.FUNCTION or "operator" in declaration.outline_texts:
        return True
    opener = next((token for token in declaration.outline if token.text in ("(", "=", "{")), None)
    if opener is None or opener.text != "(" or "," in declaration.outline_texts:
        return False
    at = declaration.head.index(opener)
    name, groups = (
        declaration.head[at - 1].text,
        declaration.outline_texts.count("(") - declaration.outline_texts.count("noexcept"),
    )
    return (_is_a_name(name) and name not in macros or name == ">") and groups <= 1


def _may_lose_its_head(declaration: TokenDeclaration, macros: set[str]) -> bool:
    """Says whether a declaration may be replaced as a whole, and not only in its body.

    CUDA lets device code use the host's constants and layouts. So each must either be hidden by name, which makes its
    use an error, or stay.
    """
    texts = declaration.outline_texts
    identifiers = set(texts)
    if "enum" in identifiers or declaration.owner and identifiers & {"virtual", "override", "final"}:
        return False
    if _is_a_function(declaration, macros):
        return not identifiers & {"constexpr", "consteval"}
    if declaration.owner and not identifiers & {"static", "using", "typedef", "friend", "static_assert"}:
        return False
    if names_of(declaration, macros) or identifiers & {"using", "friend", "static_assert"}:
        return True
    opening = [token.text for token in declaration.tokens[:3]]
    is_a_specialisation = opening == ["template", "<", ">"]
    is_an_instantiation = opening[0] == "template" and opening[1:2] != ["<"]
    declarator = texts[: texts.index("=")] if "=" in texts else texts
    return is_an_instantiation or declarator[-2:-1] == ["::"] and not is_a_specialisation


def _deprecation(name: str, cause: str) -> str:
    because = f": {cause[:_MOST_OF_A_CAUSE]}" if cause else ""
    message = f"{name} {IS_HOST_CODE}{because}. Launch a kernel with cppyy_cuda.kernel".replace('"', "'")
    return f"__attribute__((deprecated({quote(message)}))) "


def _hiding(declaration: TokenDeclaration, name: str, cause: str) -> str:
    """Gives a declaration that hides any outer one: a class, a variable, or else the worst of all overloads."""
    identifiers = set(declaration.outline_texts)
    if "typedef" in identifiers or {"using", "="} <= identifiers:
        return f"{lexer.one_line(declaration.tokens[: declaration.specifiers])} struct {name}; "
    declarator = declaration.outline_texts[declaration.outline_texts.index(name) + 1 :]
    if not declaration.owner and declaration.specifiers == 0 and "using" not in identifiers and declarator[:1] != ["("]:
        return f"{_deprecation(name, cause)}extern __device__ ::cppyy_cuda::HostVariable {name}; "
    function = f"{_deprecation(name, cause)}::cppyy_cuda::HostResult<None...> {name}(...);"
    if declaration.owner:  # A class may not declare one member twice.
        return f"template <class... None, char (*)[{declaration.tokens[0].start}] = nullptr> static {function} "
    return f'extern "C++" {{ template <class... None> {function} }} '


def _with_needed_parameters(declaration: TokenDeclaration, name: str, cause: str) -> str:
    """Declares a function without its result and its optional parameters, in case the device lacks only those."""
    opener = declaration.head.index(next(token for token in declaration.outline if token.text == "("))
    head = TokenCursor(declaration.head)
    end, outer = head.partner(opener) or opener, head.outermost(opener + 1)
    if default := next((at for at in outer if declaration.head[at].text == "="), 0):
        end = max((at for at in outer if at < default and declaration.head[at].text == ","), default=opener + 1)
    before, parameters = (
        lexer.one_line(declaration.tokens[: declaration.specifiers]),
        lexer.one_line(declaration.head[opener + 1 : end]),
    )
    return f"{before} {_deprecation(name, cause)}int {name}({parameters}); "


def _for_a_class(declaration: TokenDeclaration, macros: set[str]) -> Iterator[PlaceholderDeclaration]:
    """Yields the placeholder that makes a class incomplete, if it can have one."""
    has_a_name, is_a_typedef = bool(names_of(declaration, macros)), "typedef" in declaration.outline_texts
    if is_a_typedef or has_a_name and len(declaration.tail) <= 1:  # Otherwise it declares variables too.
        head = [token for token in declaration.head if token.text != "final"]
        key = next(token for token in declaration.outline if token.text in CLASS_KEYS)
        gone = [
            token
            for token in declaration.tokens[: len(declaration.tokens) - len(declaration.tail)]
            if token.start > head[-1].start
        ]
        naming = [] if has_a_name else [insert(key.end, f" HostClass{key.start}")]
        yield PlaceholderDeclaration([*naming, *blanks(gone)], is_the_same_definition=False)


def of(declaration: TokenDeclaration, cause: str, macros: set[str]) -> Iterator[PlaceholderDeclaration]:
    """Yields the placeholders for a declaration, in the order in which to try them. There may be none.

    `cause` says why it is host code, and becomes part of the error for a use of it.
    """
    needed = {TokenDeclarationKind.CLASS: CLASS_KEYS, TokenDeclarationKind.FUNCTION: ("(",)}.get(declaration.kind)
    if needed and set(needed).isdisjoint(declaration.outline_texts):
        return  # Its brackets do not match, so there is no telling what it declares.
    if declaration.kind is TokenDeclarationKind.CLASS:
        yield from _for_a_class(declaration, macros)
        return
    if declaration.kind is TokenDeclarationKind.FUNCTION:
        written = declaration.outline_texts[: declaration.outline_texts.index("(")]
        name = "An operator" if "operator" in written else next(filter(_is_a_name, reversed(written)), "A function")
        marking = insert(declaration.tokens[declaration.specifiers].start, _deprecation(name, cause))
        for body in (_BODY, ";") if declaration.owner else (_BODY,):  # A constructor's body may need its initialisers.
            changes = [
                marking,
                insert(declaration.head[-1].end, body),
                *blanks(declaration.tokens[len(declaration.head) :]),
            ]
            yield PlaceholderDeclaration(changes, is_the_same_definition=True)
    if not _may_lose_its_head(declaration, macros):
        return
    constructors = names_of(declaration.owner, macros) if declaration.owner else []
    names = [name for name in names_of(declaration, macros) if name not in constructors]
    texts = ["".join(_hiding(declaration, name, cause) for name in names)]
    if declaration.kind is TokenDeclarationKind.FUNCTION and names and not declaration.owner:
        texts.insert(0, _with_needed_parameters(declaration, names[0], cause))
    for text in texts:
        yield PlaceholderDeclaration(
            [insert(declaration.tokens[0].start, text), *blanks(declaration.tokens)], is_the_same_definition=False
        )
