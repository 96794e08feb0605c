"""What a cell defines and uses, and its text under new names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import Declaration, File, FunctionDefinition, Kind
from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.journal import renaming
from cppyy_cuda.reflect.session import session

LABEL = "Cell In"


def _is_definition(found: Declaration) -> bool:
    if found.kind in (Kind.CLASS, Kind.ENUM):
        return "{" in found.file.text[found.start : found.end + 1]
    return found.kind not in (Kind.PROTOTYPE, Kind.USING_DIRECTIVE)


def _head(found: Declaration) -> str:
    tokens = found.tokens[: found.body] if isinstance(found, FunctionDefinition) else found.tokens
    return " ".join(token.text for token in tokens)


def _has_own_name(found: Declaration) -> bool:
    """An operator, a specialisation or a member that is defined out of line goes by another's name."""
    specialises = "template < >" in _head(found) or found.is_type and f" {found.name} <" in _head(found).split(" : ")[0]
    return found.name.isidentifier() and not found.owner and not specialises and found.scopes[:1] != ("std",)


@dataclass(eq=False)
class NotebookCell:
    is_cuda: bool
    source: str
    label: str
    identity: str | None  # from the front end, where it gives one
    names: dict[str, list[Declaration]] = field(default_factory=dict)  # by qualified name
    nameless: list[Declaration] = field(default_factory=list)

    def examine(self) -> None:
        text = (
            re.sub(r"(?m)^\s*#\s*include.*", lambda line: re.sub(".", " ", line[0]), self.source)
            if self.is_cuda
            else self.source
        )
        self.file = interpreter.examine(text, [], without=LABEL)[0]
        for found in self.file.declarations:
            is_member = found.owner and not found.out_of_line
            if found.name and not is_member and _is_definition(found):
                (self.names.setdefault(found.qualified, []) if _has_own_name(found) else self.nameless).append(found)

    @property
    def macros(self) -> set[str]:
        return {name for name, line in lexer.macros(self.file.text) if "define" in line}

    def _definitions(self, *, overloads_differ: bool) -> set[object]:
        named = {
            (name, _head(found) if overloads_differ and isinstance(found, FunctionDefinition) else "")
            for name, declarations in self.names.items()
            for found in declarations
        }
        return {*named, *map(_head, self.nameless), *self.macros}

    def replaces(self, old: "NotebookCell") -> bool:
        """Without identities, a function of the same name is taken for an edit, not for an overload."""
        told_apart = bool(self.identity and old.identity)
        ours, theirs = (cell._definitions(overloads_differ=told_apart) for cell in (self, old))
        return self.is_cuda == old.is_cuda and (told_apart and self.identity == old.identity or bool(ours & theirs))

    def uses(self, names: set[str]) -> bool:
        return any(_mentions(self.file, names))


def _mentions(file: File, names: Mapping[str, str] | set[str]) -> Iterator[tuple[lexer.Token, str]]:
    """The tokens that stand for these qualified names, and not for a member or another namespace's name."""
    by_identifier: dict[str, list[str]] = {}
    for name in names:
        by_identifier.setdefault(name.rpartition("::")[2], []).append(name)
    members = {(d.owner, d.name) for d in file.declarations if d.owner and d.name != d.owner}
    included = [range(start, end) for _, start, end in lexer.inclusions(file.text)]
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
    """A name that is gone gets one that nothing has."""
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
