"""Separates the declarations of a `cppyy.cppexec` from its statements, which the host has run and the device must not.

`cppexec` takes both at file scope, as in `int n = 1; n += 2;`. Preprocessed text and libclang's errors come in. C++
allows no statement there, so the errors show which parts are statements, and the text goes out without those. Cling
also lets a `cppexec` define a name again, and the errors tell those names too.
"""

import re
from collections.abc import Iterator, Sequence

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.frontend.outline.outliner import ParseError
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk, first_to_declare

_CONTROL = ("if", "for", "while", "switch", "do", "try", "{")
_STARTS_EXPRESSION = ("return", "delete", "new", "throw", "sizeof", "static_cast", "reinterpret_cast", "const_cast")
_HAS_DECLARATORS = ("struct", "class", "union", "enum", "typedef")
_DEFINED_AGAIN = re.compile("redefinition|differ only in")


def _is_declaration(code: Statements, at: int) -> bool:
    if code.text(at) in lexer.KEYWORDS:
        return code.text(at) not in (*_CONTROL, *_STARTS_EXPRESSION)
    after = code.after_name(at)
    if after == at:
        return False
    while code.text(after) in ("*", "&"):
        after += 1
    return code.text(after).isidentifier()


def _end_of_declaration(code: Statements, start: int) -> int:
    at = start
    while code.text(at) not in (";", ""):
        is_body = code.text(at) == "{" and code.text(start) not in _HAS_DECLARATORS
        at = code.after(at)
        if is_body and code.text(at) not in (";", ",", "(", ".", "{", "catch"):
            return at
    return at + 1


def _statement_spans(text: str) -> Iterator[tuple[int, int]]:
    """Gives the span of each top-level statement that does not start as a declaration does."""
    code, at = Statements(lexer.code(text, 0, len(text))), 0
    while at < len(code.tokens):
        if _is_declaration(code, at):
            at = _end_of_declaration(code, at)
        else:
            first, at = at, min(code.end_of(at), len(code.tokens))
            yield code.tokens[first].start, code.tokens[at - 1].end


def without_statements(text: str, errors: Sequence[ParseError]) -> str:
    """Drops each statement that neither looks like a declaration nor parses as one. The host has run it."""
    spans = [span for span in _statement_spans(text) if any(span[0] <= error.offset <= span[1] for error in errors)]
    return edits.apply(text, [edits.Edit(*span) for span in spans])


def has_only_statements(text: str) -> bool:
    """Says whether no statement starts as a declaration does."""
    rest = edits.apply(text, [edits.Edit(*span) for span in _statement_spans(text)])
    return "#pragma" not in rest and all(token.text == ";" for token in lexer.code(rest, 0, len(rest)))


def defined_again(text: str, errors: Sequence[ParseError]) -> frozenset[str]:
    """Gives the names that libclang's errors in this text report as redefined."""
    names = (re.match(lexer.WORD, text[e.offset : e.offset + 500]) for e in errors if _DEFINED_AGAIN.search(e.message))
    return frozenset(name[0] for name in names if name)


def can_be_renamed(name: str, earlier: Sequence[PreprocessedChunk]) -> bool:
    """Says whether a macro can rename a name in the `earlier` chunks without changing anything else.

    Code from before a redefinition keeps the earlier definition, which `preprocessed_chunk.renamings` arranges with a
    `#define` of the name. So the name must have had one meaning at a time there: a global function or variable, with no
    overload, and no member of that name. That is one declaration, and one more for each redefinition.
    """
    earlier = earlier[first_to_declare(name, earlier) :]
    same = [declaration for chunk in earlier for declaration in chunk.file.declarations if declaration.name == name]
    are_global = all(
        not declaration.scopes and declaration.kind in (Kind.FUNCTION, Kind.VARIABLE) for declaration in same
    )
    return are_global and len(same) == 1 + sum(name in chunk.redefines for chunk in earlier)
