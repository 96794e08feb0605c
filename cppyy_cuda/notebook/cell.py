"""One cell of a notebook: what it defines, what it uses, and its text under new names.

libclang outlines the cell's source into declarations. A use of a name is then found among the tokens, by the qualifier
before it and the declarations around it, which approximates C++'s name look-up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from cppyy_cuda.cxx import edits, include_directives, lexer
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import Declaration, File, FunctionDefinition, Kind
from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session

LABEL = "Cell In"  # The file name of each cell in messages starts with this, as in `Cell In[3]`.


def _is_definition(declaration: Declaration) -> bool:
    if declaration.kind in (Kind.CLASS, Kind.ENUM):
        return "{" in declaration.file.text[declaration.start : declaration.end + 1]
    return declaration.kind not in (Kind.PROTOTYPE, Kind.USING_DIRECTIVE)


def _head(declaration: Declaration) -> str:
    """Gives the tokens of a declaration up to any function body, by which two overloads are told apart."""
    tokens = (
        declaration.tokens[: declaration.body] if isinstance(declaration, FunctionDefinition) else declaration.tokens
    )
    return " ".join(token.text for token in tokens)


def _has_own_name(declaration: Declaration) -> bool:
    """Says whether a definition introduces its name, and so can be renamed.

    An operator, a specialisation and a member that is defined out of line do not.
    """
    specialises = (
        "template < >" in _head(declaration)
        or declaration.is_type
        and f" {declaration.name} <" in _head(declaration).split(" : ")[0]
    )
    return (
        declaration.name.isidentifier()
        and not declaration.owner
        and not specialises
        and declaration.scopes[:1] != ("std",)
    )


@dataclass(eq=False)
class NotebookCell:
    """The source of one `%%cpp` or `%%cuda` cell. Cells compare by identity.

    Call `examine` before the other methods.
    """

    is_cuda: bool
    source: str
    label: str
    identity: str | None  # The cell's id, if the notebook's front end sends one.
    names: dict[str, list[Declaration]] = field(default_factory=dict)  # What it defines, by qualified name.
    nameless: list[Declaration] = field(default_factory=list)  # The definitions that cannot be renamed.

    def examine(self) -> None:
        """Outlines the source into `file`, `names` and `nameless`, with no other cell's declarations in scope.

        Our front end cannot read CUDA's headers, so the includes of a CUDA cell are left out.
        """
        text = include_directives.blanked(self.source) if self.is_cuda else self.source
        self.file = interpreter.examine(text, [], without=LABEL)[0]
        for declaration in self.file.declarations:
            is_member = declaration.owner and not declaration.out_of_line
            if declaration.name and not is_member and _is_definition(declaration):
                (
                    self.names.setdefault(declaration.qualified, []) if _has_own_name(declaration) else self.nameless
                ).append(declaration)

    @property
    def macros(self) -> set[str]:
        """Gives the names of the macros that it defines."""
        return {name for name, line in lexer.macros(self.file.text) if "define" in line}

    def _definitions(self, *, overloads_differ: bool) -> set[object]:
        named = {
            (name, _head(declaration) if overloads_differ and isinstance(declaration, FunctionDefinition) else "")
            for name, declarations in self.names.items()
            for declaration in declarations
        }
        return {*named, *map(_head, self.nameless), *self.macros}

    def replaces(self, old: "NotebookCell") -> bool:
        """Says whether this is an edit of the `old` cell: it has its id, or defines something that it defines.

        If both have ids, functions must also have the same parameters. Otherwise a function of the same name is taken
        for an edit, and not for an overload.
        """
        told_apart = bool(self.identity and old.identity)
        ours, theirs = (cell._definitions(overloads_differ=told_apart) for cell in (self, old))
        return self.is_cuda == old.is_cuda and (told_apart and self.identity == old.identity or bool(ours & theirs))

    def uses(self, names: set[str]) -> bool:
        """Says whether it mentions any of these qualified names."""
        return any(_mentions(self.file, names))


def _mentions(file: File, names: Mapping[str, str] | set[str]) -> Iterator[tuple[lexer.Token, str]]:
    """Yields each token that stands for one of these qualified names, with that name.

    A member of the same name, and a name in another namespace, are skipped.
    """
    by_identifier: dict[str, list[str]] = {}
    for name in names:
        by_identifier.setdefault(name.rpartition("::")[2], []).append(name)
    members = {(d.owner, d.name) for d in file.declarations if d.owner and d.name != d.owner}
    included = [range(*directive.name_span) for directive in include_directives.named(file.text)]
    tokens = lexer.tokens(file.text) if by_identifier.keys() & file.identifiers else []
    for at, token in enumerate(tokens):
        before = [earlier.text for earlier in tokens[max(at - 2, 0) : at]]
        if token.text not in by_identifier or before[-1:] == ["."] or before[-1:] == ["->"] and before[0] != ")":
            continue
        around = [d for d in file.declarations if d.start <= token.start < d.end]
        is_qualified = before[-1:] == ["::"] and (
            before[0].isidentifier() and before[0] != "return" or before[0] == ">"
        )
        is_constructor = any(d.owner == token.text for d in around) and before[:1] in ([token.text], [">"])
        qualifier = before[0] if is_qualified and not is_constructor else None
        if before[-1:] != ["::"] and any((d.owner, token.text) in members for d in around):
            continue
        if any(token.start in span for span in included):
            continue
        scopes = max((d.scopes for d in around), key=len, default=())
        fitting = [
            name for name in by_identifier[token.text] if not qualifier or name.split("::")[-2:-1] == [qualifier]
        ]
        if fitting:
            yield (
                token,
                max(fitting, key=lambda name: "::".join((*scopes, "")).startswith(name.removesuffix(token.text))),
            )


def renamed(file: File, identifiers: Mapping[str, str]) -> str:
    """Gives a cell's text with each qualified name in `identifiers` replaced by the identifier that it maps to.

    A name that maps to "" is gone. It gets version 0, which nothing has, so that a use of it fails to compile.
    """
    changes = (
        edits.Edit(t.start, t.end, identifiers[name] or renaming.versioned(t.text, 0))
        for t, name in _mentions(file, identifiers)
    )
    return edits.apply(file.text, changes).encode("latin-1").decode()


def with_current_names(source: str) -> str:
    """Rewrites C++ that is given to cppyy outside a cell, so that it uses the latest version of each redefined name."""
    bare = {name.rpartition("::")[2] for name in session.renamed}
    if bare.isdisjoint(lexer.identifiers(source)):
        return source
    return renamed(interrupts.allowed_in(interpreter.examine, source, [], without=LABEL)[0], session.renamed)
