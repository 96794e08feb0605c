"""What the rewrite knows of a file: its text, and where each declaration is in it."""

import functools
import hashlib
import os
import re
from dataclasses import dataclass, field

from cppyy_cuda.rewrite import lexer

_DEFINITION = re.compile(r"\s*#\s*(?:define|undef)\s+(\w+)")
_INCLUSION = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_STANDARD_NAME = re.compile(r"\bstd\s*::\s*(\w+)")


@dataclass(eq=False)
class File:
    path: str  # real; for a cppdef string, a made-up file in the directory of that moment
    text: str
    shown_as: str
    first_line: int = 1
    installed: bool = False  # in a system include directory, where the user cannot edit it
    edited_since: bool = False  # Cling read another version, which is gone
    spellings: set[str] = field(default_factory=set)
    declarations: dict[tuple[int, str], "Declaration"] = field(default_factory=dict)
    anonymous_namespaces: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.original_digest = hashlib.sha256(self.text.encode("latin-1")).digest()
        self.text = re.sub("^\xef\xbb\xbf", "   ", self.text)  # a byte order mark; offsets stay libclang's

    @functools.cached_property
    def directives(self) -> list[re.Match[str]]:
        return lexer.directives(self.text)

    @functools.cached_property
    def macros(self) -> list[tuple[str, str]]:
        """The name and whole line of each `#define` and `#undef`."""
        return [(found[1], line[0]) for line in self.directives if (found := _DEFINITION.match(line[0]))]

    @functools.cached_property
    def inclusions(self) -> list[tuple[str, int, int]]:
        """The name in each `#include`, with its span."""
        found = (_INCLUSION.match(self.text, line.start()) for line in self.directives)
        return [(match[1], *match.span(1)) for match in found if match]

    @functools.cached_property
    def words(self) -> set[str]:
        return lexer.words(self.text) | {as_word(name) for name, _, _ in self.inclusions}

    @functools.cached_property
    def standard_names(self) -> set[str]:
        return set(_STANDARD_NAME.findall(self.text))

    def line_of(self, offset: int) -> int:
        return self.first_line + self.text.count("\n", 0, offset)


def as_word(header: str) -> str:
    """Including a header is a use of it, like a use of a name."""
    return f"#{os.path.basename(header)}"


@dataclass(eq=False, kw_only=True)
class Declaration:
    """Anything with a name: mentioning the name brings in the words of its text."""

    file: File
    name: str
    start: int
    end: int
    scopes: tuple[str, ...]  # the namespaces and classes around it, without the anonymous and inline namespaces
    owner: str = ""  # its class
    templated: bool = False
    removable: bool = True  # without changing any layout
    is_type: bool = False

    @property
    def qualified(self) -> str:
        return "::".join((*self.scopes, self.name))

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]

    @functools.cached_property
    def words(self) -> set[str]:
        return lexer.words(self.file.text, self.start, self.end)

    @functools.cached_property
    def tokens(self) -> list[lexer.Token]:
        return lexer.code(self.file.text, self.start, self.end)

    @functools.cached_property
    def head_words(self) -> set[str]:
        return self.words

    @functools.cached_property
    def lines(self) -> range:
        return range(self.file.line_of(self.start), self.file.line_of(self.end) + 1)


@dataclass(eq=False, kw_only=True)
class Variable(Declaration):
    """A definition of a global, a static member or a static local."""

    name_at: int
    symbol: str
    type_name: str
    count: int  # of an array's elements
    size: int
    const: bool
    scalar: bool
    plain: bool  # a POD or a lambda: not built by a constructor
    internal: bool
    on_device: bool  # it says __device__, __shared__ or __constant__
    out_of_line: bool = False
    changed_by: set[str] = field(default_factory=set)  # functions that may change it, where that was looked into
    lent_by: set[str] = field(default_factory=set)  # functions that hand its address to code in other files
    uses: set[int] = field(default_factory=set)


@dataclass(eq=False, kw_only=True)
class Function(Declaration):
    """A function's definition."""

    implicit: bool  # called without being named: a constructor, destructor, conversion or operator
    constructor: bool
    virtual: bool
    out_of_line: bool
    exported: bool  # other files can link to it
    kernel: bool
    symbol: str = ""  # known in source files only
    statics: list[Variable] = field(default_factory=list)

    @functools.cached_property
    def body(self) -> int | None:
        """The index of the body's `{` in `tokens`. None if a macro or a function-try-block hides it."""
        tokens = self.tokens
        texts = [token.text for token in tokens]
        if texts[-1:] != ["}"] or texts.count("{") != texts.count("}"):
            return None
        if any(texts[at] == "try" for at in lexer.outermost(tokens)):
            return None
        return lexer.partner(tokens, len(tokens) - 1)

    @functools.cached_property
    def head_words(self) -> set[str]:
        return {token.text for token in self.tokens[: self.body]}
