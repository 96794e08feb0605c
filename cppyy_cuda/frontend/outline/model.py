"""The outline of preprocessed text, as plain records: where each declaration is, and where each line came from.

`outliner` makes them in a worker, and all later stages read them in place of libclang's tree. They can be pickled.
Every position is an offset into `File.text`, which is decoded as Latin-1, so that it is also libclang's byte offset. A
span includes its start and not its end.
"""

import bisect
import enum
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.locations import Place, unquote

LINE_DIRECTIVE = re.compile(r'^#line (\d+) "(.*)"\n', re.MULTILINE)
_END_OF_HEAD = re.compile("[;{}]")
_IDENTIFIER_CHARACTER = re.compile(r"\w")


@dataclass(frozen=True)
class Stretch:
    """The span of text after one `#line` directive, with the file and the range of lines that it came from."""

    start: int
    end: int
    file: str
    lines: range


class FlexibleMember(NamedTuple):
    """The declaration of a flexible array member, from `start` to after its `;`, and its `offset` in its class."""

    name: str
    start: int
    name_at: int
    end: int
    offset: int
    element: str  # This spells the elements' type, only if it shares its declaration. `start` is then at the comma.
    class_start: int
    class_alignment: int


class FlexibleOffset(NamedTuple):
    """The span of an `offsetof` that names a flexible array member, and its value if that is constant."""

    start: int
    end: int
    value: int | None


class VariadicArgument(NamedTuple):
    """The span of an argument to a `...`, with the cast that it needs. With no cast, it is to be passed by address."""

    start: int
    end: int
    cast: str


class PointerConversion(NamedTuple):
    """The span of a value that an integer may become a pointer in, and the function of conversions.h that marks it."""

    start: int
    end: int
    function: str  # This is empty if it gets no mark.
    is_beside: bool = False  # The function does not take the value, and is called before it in a comma expression.


class DependentTemporary(NamedTuple):
    """The span of an expression of a dependent type, which may make a temporary in an element that others follow."""

    start: int
    end: int
    holder: str  # If it is the whole element, this names what the list initialises, of which it may become a part.


@dataclass(eq=False)
class File:
    """The preprocessed text of a chunk or of the standard library, and its outline.

    The fields other than `text` are empty until `outliner` fills them in. Files compare by identity.
    """

    text: str
    declarations: list["Declaration"] = field(default_factory=list)  # These are in the order of their starts.
    derived_classes: list["DerivedClass"] = field(default_factory=list)
    anonymous_namespaces: list[int] = field(default_factory=list)
    math_calls: dict[int, str] = field(default_factory=dict)  # Each name by its offset: see `math_calls`.
    flexible_members: list[FlexibleMember] = field(default_factory=list)
    flexible_uses: list[tuple[int, int]] = field(default_factory=list)  # These are the spans of such members' names.
    # The name of a global whose flexible array may have elements ends at each offset. True marks a declaration.
    flexible_tables: dict[int, bool] = field(default_factory=dict)
    flexible_offsets: list[FlexibleOffset] = field(default_factory=list)
    variadic_arguments: list[VariadicArgument] = field(default_factory=list)
    pointer_conversions: list[PointerConversion] = field(default_factory=list)
    dependent_temporaries: list[DependentTemporary] = field(default_factory=list)
    guards: set[str] = field(default_factory=set)  # These name the classes whose own destructors may write.
    untranslatable: dict[int, str] = field(default_factory=dict)  # NVRTC would misread what is at each offset, and why.
    namespaces: set[str] = field(default_factory=set)  # These are the outermost ones.
    loose_identifiers: set[str] = field(default_factory=set)  # These are in global scope, in no known declaration.

    @functools.cached_property
    def code(self) -> str:
        """The text with directives and quoted literals blanked, so that a search finds only code."""
        return lexer.masked(self.text)

    @functools.cached_property
    def identifiers(self) -> set[str]:
        """All identifiers and keywords of the code."""
        return lexer.masked_identifiers(self.code)

    @functools.cached_property
    def stretches(self) -> list[Stretch]:
        """The text divided at its `#line` directives, in order."""
        directives = list(LINE_DIRECTIVE.finditer(self.text))
        ends = [*(directive.start() for directive in directives[1:]), len(self.text)]
        name_of = functools.cache(unquote)
        stretches = []
        for directive, end in zip(directives, ends, strict=False):
            first, count = int(directive[1]), self.text.count("\n", directive.end(), end)
            stretches.append(Stretch(directive.end(), end, name_of(directive[2]), range(first, first + count)))
        return stretches

    @functools.cached_property
    def _stretches_by_file(self) -> dict[str, list[Stretch]]:
        by_file = defaultdict(list)
        for stretch in self.stretches:
            by_file[stretch.file].append(stretch)
        return by_file

    def moved_to(self, text: str) -> None:
        """Replaces the text by one that differs only in the files and lines that its directives name.

        The outline stays valid, as the two must have the same offsets.
        """
        self.text = text
        for name in ("stretches", "_stretches_by_file"):
            vars(self).pop(name, None)

    def stretch_at(self, offset: int) -> Stretch:
        """Gives the stretch that an offset is in."""
        return self.stretches[bisect.bisect_right(self.stretches, offset, key=lambda stretch: stretch.start) - 1]

    def place_of(self, offset: int) -> Place:
        """Gives the user's file and line that the text at an offset came from."""
        stretch = self.stretch_at(offset)
        return Place(stretch.file, stretch.lines.start + self.text.count("\n", stretch.start, offset))

    def lines_at(self, place: Place) -> list[tuple[int, int]]:
        """Gives the span of each line that came from a place in the user's files.

        A header that is included twice has two.
        """
        spans = []
        for stretch in self._stretches_by_file.get(place.file, ()):
            if place.line in stretch.lines:
                start = stretch.start
                for _ in range(place.line - stretch.lines.start):
                    start = self.text.index("\n", start) + 1
                spans.append((start, self.text.index("\n", start)))
        return spans

    @functools.cached_property
    def _furthest_ends(self) -> list[int]:
        return list(itertools.accumulate((declaration.end for declaration in self.declarations), max))

    def declarations_in(self, start: int, end: int) -> list["Declaration"]:
        """Gives the declarations that overlap a span, with an inner one after the one around it."""
        first = bisect.bisect_right(self._furthest_ends, start)
        last = bisect.bisect_left(self.declarations, end, key=lambda declaration: declaration.start)
        return [declaration for declaration in self.declarations[first:last] if declaration.end > start]

    def declarations_around(self, offset: int) -> list["Declaration"]:
        """Gives the declarations that the text at an offset belongs to: usually the innermost one, or none.

        libclang's extents may leave out attributes and template heads, so such text counts for the declaration that
        follows it. An attribute just before a `;` counts for all declarators of its statement.
        """
        if inside := self.declarations_in(offset, offset + 1):
            return inside[-1:]
        start = max(self.code.rfind(";", 0, offset), self.code.rfind("{", max(offset - 1000, 0), offset)) + 1
        end = _END_OF_HEAD.search(self.code, offset)
        beside = self.declarations_in(start, end.start() if end else offset)
        is_trailing = self.code.startswith(("__attribute", "["), offset) and end and end[0] == ";"
        following = [declaration for declaration in beside if declaration.start > offset]
        return following[:1] or (beside if is_trailing else [])

    def mentions(self, names: Set[str]) -> Iterator[tuple[int, str, "Declaration"]]:
        """Gives the offset of each use of these names, the name, and the declaration that it is in."""
        if present := self.identifiers & names:
            for use in re.finditer(rf"(?:{'|'.join(present)})\b", self.code):
                if not _IDENTIFIER_CHARACTER.match(self.code, use.start() - 1):
                    yield from (
                        (use.start(), use[0], declaration) for declaration in self.declarations_around(use.start())
                    )


class Kind(enum.Enum):
    """The kind of a `Declaration`."""

    FUNCTION = enum.auto()  # This is a definition, and so is the next.
    VARIABLE = enum.auto()
    PROTOTYPE = enum.auto()  # This declares a function or a variable that is defined elsewhere.
    CLASS = enum.auto()  # Its text is the head alone, as each member is a declaration of its own.
    FIELD = enum.auto()
    ENUM = enum.auto()
    ENUMERATOR = enum.auto()
    ALIAS = enum.auto()
    USING_DIRECTIVE = enum.auto()
    ASSERTION = enum.auto()
    INSTANTIATION = enum.auto()
    OTHER = enum.auto()


@dataclass(eq=False, kw_only=True)
class Declaration:
    """One declaration at namespace or class scope, with its span in `file.text`. Declarations compare by identity."""

    kind: Kind
    file: File
    name: str
    start: int
    end: int
    scopes: tuple[str, ...] = ()  # These are the namespaces and classes around it, less anonymous and inline ones.
    owner: str = ""  # This is its class.
    templated: bool = False
    out_of_line: bool = False
    virtual: bool = False
    identity: str = ""  # Clang's USR, which a function's prototype and its definition share.
    symbol: str = ""  # A template has none, nor has a prototype outside a library's source file.
    internal: bool = False  # No other file can name it.
    class_end: int = 0  # This is where a class's body ends, or 0 if it has none.
    # The outermost names in the types that an operator or a specialisation is for: `geo` for `geo::Point`.
    anchors: frozenset[str] = frozenset()
    # These are the static locals in it, or in its lambdas.
    statics: list["VariableDefinition"] = field(default_factory=list)

    @property
    def qualified(self) -> str:
        """The name with its scopes, such as `geo::Point::norm`."""
        return "::".join((*self.scopes, self.name))

    @property
    def is_type(self) -> bool:
        """Whether it declares a class, an enum or an alias."""
        return self.kind in (Kind.CLASS, Kind.ENUM, Kind.ALIAS)

    @property
    def is_operator(self) -> bool:
        """Whether it is an operator or a conversion function."""
        return self.name.startswith("operator") and not self.name.isidentifier()

    @property
    def is_constructor(self) -> bool:
        """Whether it declares or defines a constructor."""
        return self.kind in (Kind.FUNCTION, Kind.PROTOTYPE) and self.name.partition("<")[0] == self.owner

    @property
    def is_implicit(self) -> bool:
        """Whether code can call it without writing its name: a constructor, a destructor or an operator."""
        return self.is_constructor or self.is_operator or self.name.startswith("~")

    @property
    def text(self) -> str:
        """Its preprocessed text. For a class, that is the head alone."""
        return self.file.text[self.start : self.end]

    @property
    def place(self) -> Place:
        """The user's file and line at which it starts."""
        return self.file.place_of(self.start)

    @functools.cached_property
    def identifiers(self) -> set[str]:
        """The identifiers and keywords of its text."""
        return lexer.masked_identifiers(self.file.code[self.start : self.end])

    @functools.cached_property
    def tokens(self) -> list[lexer.Token]:
        """The tokens of its text, without directives."""
        return lexer.code(self.file.text, self.start, self.end)

    @functools.cached_property
    def head_identifiers(self) -> set[str]:
        """The same as `identifiers`, less those that are only in a function's body."""
        return self.identifiers


@dataclass(eq=False, kw_only=True)
class VariableDefinition(Declaration):
    """A definition of a global, a static member or a static local."""

    name_at: int
    type_name: str
    count: int  # This counts an array's elements.
    size: int
    const: bool
    scalar: bool
    plain: bool  # No constructor builds it: it is a POD or a lambda.
    on_device: bool  # It says __device__, __shared__ or __constant__.
    is_reference: bool = False
    is_dependent: bool = False  # Its type depends on a template's arguments.
    has_long_double: bool = False
    has_tail: bool = False  # It initialises a flexible array member. `size` includes that, or is 0 if it is not known.
    is_only_read: bool = False  # No use in this text can change it. That is known for statics.
    is_closed: bool = False  # All that it holds and points to is const, if it is const or only read itself.
    pointer_offsets: tuple[int, ...] | None = None  # Where it holds pointers; None if that is not known.
    function_offsets: tuple[int, ...] = ()  # These of them point to functions.
    scope: tuple[int, int] | None = None  # A static local has the span of the declaration that it is in.
    function: str = ""  # A static local has the qualified name of that declaration.
    ordinal: int = 0  # So many statics of its function have its name and come before it.
    uses: set[int] = field(default_factory=set)  # The offset of each use, for a source file's statics.

    @property
    def whole_name(self) -> str:
        """The name with its scopes, of which a static local's function is the last."""
        return f"{self.function}::{self.name}" if self.scope else self.qualified


@dataclass(eq=False, kw_only=True)
class FunctionDefinition(Declaration):
    """A function's definition."""

    exported: bool  # Other files can link to it.
    returns: str = ""  # This is "void", "scalar" for a number or a pointer, and else empty.
    parameters: tuple[str, ...] = ()  # These are the names, with `this`, if it has `returns` and is in no template.
    deduced: str = ""  # This is the number type that `auto` stands for, where it is known.

    @functools.cached_property
    def body(self) -> int | None:
        """Gives the index in `tokens` of what follows the declarator: the body, its initialisers or its `try`."""
        code, last = TokenCursor(self.tokens), len(self.tokens) - 1
        opener = code.partner(last) if code.text(last) == "}" else None
        if opener is None:
            return None
        starters = ("try", ":") if self.is_constructor else ("try",)
        return next((at for at in code.outermost() if code.text(at) in starters), opener)

    @functools.cached_property
    def head_identifiers(self) -> set[str]:
        """The identifiers and keywords before its body."""
        return {token.text for token in self.tokens[: self.body]}


@dataclass(frozen=True)
class Base:
    """The span of one base specifier in the head of a class."""

    start: int  # The span includes its access and `virtual`.
    end: int


@dataclass(frozen=True, eq=False)
class DerivedClass:
    """A class in which a base may not be at offset 0, because another base or a vtable pointer comes before it.

    Local classes are included.
    """

    name: str
    bases: tuple[Base, ...]
    has_virtuals: bool
    has_constructors: bool
