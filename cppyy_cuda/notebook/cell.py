"""One cell of a notebook, and what it defines.

libclang outlines the cell's source into declarations. Those that introduce a name can be declared again under another.
"""

from dataclasses import dataclass, field

from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

LABEL = "Cell In"  # The file name of each cell in messages starts with this, as in `Cell In[3]`.
FIRST_LINE = 2  # The C++ starts after the line of the magic.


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

    @property
    def functions(self) -> set[str]:
        """Gives those of its `names` that are functions."""
        return {name for name, same in self.names.items() if all(isinstance(one, FunctionDefinition) for one in same)}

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
