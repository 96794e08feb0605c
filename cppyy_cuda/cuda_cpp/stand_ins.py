"""What takes the place of a host declaration in a .cu file, so that no other declaration of its name can.

A class becomes incomplete. A function is deprecated with the reason, and `Library.compile` makes an error of each use.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda.cuda_cpp.library import IS_HOST_CODE
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.declarations import CLASS_KEYS, TokenDeclaration, TokenDeclarationKind
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.lexer import Token
from cppyy_cuda.cxx.locations import quote

_BODY = " { ::cppyy_cuda::host_code_of_a_cu_file(); __builtin_unreachable(); }"
_AFTER_A_NAME = ("(", "=", "{", "[", ",", "")
_MOST_OF_A_CAUSE = 120


class PlaceholderDeclaration(NamedTuple):
    edits: list[Edit]
    is_the_same_definition: bool  # If so, NVRTC still rejects it as a second one.


def blanks(tokens: Sequence[Token]) -> list[Edit]:
    """Directives between the tokens stay, as later code may need them."""
    return [Edit(token.start, token.end) for token in tokens]


def _is_a_name(text: str) -> bool:
    """Words that begin with two underscores are the compiler's attributes."""
    return bool(re.fullmatch(lexer.WORD, text)) and text not in lexer.KEYWORDS and not text.startswith("__")


def names_of(found: TokenDeclaration, macros: set[str]) -> list[str]:
    """Gives the unqualified names that it declares."""
    texts = found.outline_texts
    if "operator" in texts or "friend" in texts or texts[:2] == ["using", "namespace"]:
        return []
    if found.kind is TokenDeclarationKind.CLASS:
        return [text for text in texts if _is_a_name(text) and text not in macros and text != "final"][-1:]
    names, is_in_a_declarator = [], True
    for before, text, after in zip(["", *texts], texts, [*texts[1:], ""], strict=False):
        is_qualified = before in ("::", "~") and texts[0] != "using"
        if is_in_a_declarator and _is_a_name(text) and after in _AFTER_A_NAME and text not in macros:
            names += [] if is_qualified else [text]
            is_in_a_declarator = False
        is_in_a_declarator = text == "," or is_in_a_declarator and text != "="
    return names


def _is_a_function(found: TokenDeclaration, macros: set[str]) -> bool:
    """A variable that is initialised in parentheses counts too. A pointer to a function does not."""
    if found.kind is TokenDeclarationKind.FUNCTION or "operator" in found.outline_texts:
        return True
    opener = next((token for token in found.outline if token.text in ("(", "=", "{")), None)
    if opener is None or opener.text != "(" or "," in found.outline_texts:
        return False
    at = found.head.index(opener)
    name, groups = found.head[at - 1].text, found.outline_texts.count("(") - found.outline_texts.count("noexcept")
    return (_is_a_name(name) and name not in macros or name == ">") and groups <= 1


def _may_lose_its_head(found: TokenDeclaration, macros: set[str]) -> bool:
    """CUDA lets device code use constants and layouts of the host's, so each must be hidden by name, or stay."""
    texts = found.outline_texts
    identifiers = set(texts)
    if "enum" in identifiers or found.owner and identifiers & {"virtual", "override", "final"}:
        return False
    if _is_a_function(found, macros):
        return not identifiers & {"constexpr", "consteval"}
    if found.owner and not identifiers & {"static", "using", "typedef", "friend", "static_assert"}:
        return False
    if names_of(found, macros) or identifiers & {"using", "friend", "static_assert"}:
        return True
    opening = [token.text for token in found.tokens[:3]]
    is_a_specialisation = opening == ["template", "<", ">"]
    is_an_instantiation = opening[0] == "template" and opening[1:2] != ["<"]
    declarator = texts[: texts.index("=")] if "=" in texts else texts
    return is_an_instantiation or declarator[-2:-1] == ["::"] and not is_a_specialisation


def _deprecation(name: str, cause: str) -> str:
    because = f": {cause[:_MOST_OF_A_CAUSE]}" if cause else ""
    message = f"{name} {IS_HOST_CODE}{because}. Launch a kernel with cppyy_cuda.kernel".replace('"', "'")
    return f"__attribute__((deprecated({quote(message)}))) "


def _hiding(found: TokenDeclaration, name: str, cause: str) -> str:
    """Gives a declaration that hides any outer one: a class, a variable, or else the worst of all overloads."""
    identifiers = set(found.outline_texts)
    if "typedef" in identifiers or {"using", "="} <= identifiers:
        return f"{lexer.one_line(found.tokens[: found.specifiers])} struct {name}; "
    declarator = found.outline_texts[found.outline_texts.index(name) + 1 :]
    if not found.owner and found.specifiers == 0 and "using" not in identifiers and declarator[:1] != ["("]:
        return f"{_deprecation(name, cause)}extern __device__ ::cppyy_cuda::HostVariable {name}; "
    function = f"{_deprecation(name, cause)}::cppyy_cuda::HostResult<None...> {name}(...);"
    if found.owner:  # A class may not declare one member twice.
        return f"template <class... None, char (*)[{found.tokens[0].start}] = nullptr> static {function} "
    return f'extern "C++" {{ template <class... None> {function} }} '


def _with_needed_parameters(found: TokenDeclaration, name: str, cause: str) -> str:
    """Declares a function without its result and its optional parameters, in case the device lacks only those."""
    opener = found.head.index(next(token for token in found.outline if token.text == "("))
    end = lexer.partner(found.head, opener) or opener
    outer = lexer.outermost(found.head, opener + 1)
    if default := next((at for at in outer if found.head[at].text == "="), 0):
        end = max((at for at in outer if at < default and found.head[at].text == ","), default=opener + 1)
    before, parameters = lexer.one_line(found.tokens[: found.specifiers]), lexer.one_line(found.head[opener + 1 : end])
    return f"{before} {_deprecation(name, cause)}int {name}({parameters}); "


def _for_a_class(found: TokenDeclaration, macros: set[str]) -> Iterator[PlaceholderDeclaration]:
    has_a_name, is_a_typedef = bool(names_of(found, macros)), "typedef" in found.outline_texts
    if is_a_typedef or has_a_name and len(found.tail) <= 1:  # Otherwise it declares variables too.
        head = [token for token in found.head if token.text != "final"]
        key = next(token for token in found.outline if token.text in CLASS_KEYS)
        gone = [token for token in found.tokens[: len(found.tokens) - len(found.tail)] if token.start > head[-1].start]
        naming = [] if has_a_name else [insert(key.end, f" HostClass{key.start}")]
        yield PlaceholderDeclaration([*naming, *blanks(gone)], is_the_same_definition=False)


def of(found: TokenDeclaration, cause: str, macros: set[str]) -> Iterator[PlaceholderDeclaration]:
    """Gives those to try, in order."""
    needed = {TokenDeclarationKind.CLASS: CLASS_KEYS, TokenDeclarationKind.FUNCTION: ("(",)}.get(found.kind)
    if needed and set(needed).isdisjoint(found.outline_texts):
        return  # Its brackets do not match, so there is no telling what it declares.
    if found.kind is TokenDeclarationKind.CLASS:
        yield from _for_a_class(found, macros)
        return
    if found.kind is TokenDeclarationKind.FUNCTION:
        written = found.outline_texts[: found.outline_texts.index("(")]
        name = "An operator" if "operator" in written else next(filter(_is_a_name, reversed(written)), "A function")
        marking = insert(found.tokens[found.specifiers].start, _deprecation(name, cause))
        for body in (_BODY, ";") if found.owner else (_BODY,):  # A constructor's body may need its initialisers.
            changes = [marking, insert(found.head[-1].end, body), *blanks(found.tokens[len(found.head) :])]
            yield PlaceholderDeclaration(changes, is_the_same_definition=True)
    if not _may_lose_its_head(found, macros):
        return
    constructors = names_of(found.owner, macros) if found.owner else []
    names = [name for name in names_of(found, macros) if name not in constructors]
    texts = ["".join(_hiding(found, name, cause) for name in names)]
    if found.kind is TokenDeclarationKind.FUNCTION and names and not found.owner:
        texts.insert(0, _with_needed_parameters(found, names[0], cause))
    for text in texts:
        yield PlaceholderDeclaration(
            [insert(found.tokens[0].start, text), *blanks(found.tokens)], is_the_same_definition=False
        )
