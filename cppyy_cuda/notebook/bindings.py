"""Binds each identifier in the cells to what it refers to, so that an edit renames just the uses of what it defines.

The cells come in, in an order in which they compile. libclang reads them as one program under their own names, and
`CellBindings` go out for each. Where libclang has no answer, an identifier is bound only if the program has one meaning
for it. Otherwise it is in doubt, and a cell with such a use of a renamed name is refused.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition
from cppyy_cuda.frontend.outline.name_references import LOCAL, Reference
from cppyy_cuda.notebook.cell import FIRST_LINE, LABEL, NotebookCell
from cppyy_cuda.reflect.journal import renaming

# The language and the standard library call these by argument-dependent look-up.
_STANDARD_HOOKS = set(
    "begin end rbegin rend size get swap iter_move iter_swap make_error_code make_error_condition".split()
)
_UNQUALIFIED_CALL = re.compile(r"(?<![\w.])(?<!->)(?<!::)([A-Za-z_]\w*)\s*[(<]")


def bare(name: str) -> str:
    """Gives the last identifier of a qualified name."""
    return name.rpartition("::")[2]


@dataclass
class CellBindings:
    """What the identifiers of one cell may refer to. Each has a set of qualified names, which may hold `LOCAL`."""

    cell: NotebookCell
    written: dict[lexer.Token, set[str]] = field(default_factory=lambda: defaultdict(set))
    in_macros: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # Macros expand to these.
    errors: list[str] = field(default_factory=list)

    @property
    def meanings(self) -> list[set[str]]:
        """The set of each use."""
        return [*self.written.values(), *self.in_macros.values()]

    def uses(self, names: Set[str]) -> bool:
        """Says whether the cell may refer to any of these names."""
        return any(not names.isdisjoint(targets) for targets in self.meanings)

    def _refusal(self, identifier: str, offset: int, why: str) -> CompileError:
        line = self.cell.file.text.count("\n", 0, offset) + FIRST_LINE
        errors = f" It may not compile: {self.errors[0]}." if self.errors else ""
        return CompileError(f"{self.cell.label}:{line}: {identifier} has been edited, and {why}.{errors}")

    def _identifier_for(self, identifier: str, offset: int, targets: Set[str], renamed: Mapping[str, str]) -> str:
        # A name that is gone gets version 0, which nothing has, so that a use of it fails to compile.
        choices = {renamed.get(name, identifier) or renaming.versioned(identifier, 0) for name in targets}
        if len(choices) > 1:
            why = "this may mean that or something else of its name. Rename one of them, or restart Python"
            raise self._refusal(identifier, offset, why)
        return choices.pop() if choices else identifier

    def text(self, renamed: Mapping[str, str], macros: Mapping[str, str]) -> tuple[str, str]:
        """Gives directives to run first, and the cell's text, under the identifiers that `renamed` has for some names.

        `macros` has the definition of each macro of the cells. Since the body of one can mean another thing at each
        use, the directives define it again for this cell. Raises `CompileError` for a use that cannot be renamed.
        """
        text = self.cell.file.text
        expanded = {name: self._identifier_for(name, 0, targets, renamed) for name, targets in self.in_macros.items()}
        for name in expanded.keys() - set().union(*map(_free_identifiers, macros.values())):
            if expanded[name] != name:
                raise self._refusal(name, 0, "this cell has it from a macro outside the cells. Define that in a cell")

        def in_definition(line: str, start: int = 0) -> Iterator[edits.Edit]:
            for token in _free_tokens(line):
                yield edits.Edit(start + token.start, start + token.end, expanded.get(token.text, token.text))

        changes = [
            edits.Edit(t.start, t.end, self._identifier_for(t.text, t.start, s, renamed))
            for t, s in self.written.items()
        ]
        for line in lexer.directives(text):
            changes += in_definition(line[0], line.start())
        directives = "".join(
            f"#undef {name}\n{edits.apply(line, in_definition(line))}\n"
            for name, line in macros.items()
            if name not in self.cell.macros and not _free_identifiers(line).isdisjoint(expanded)
        )
        return lexer.readable(directives), lexer.readable(edits.apply(text, changes))


def _free_tokens(directive: str) -> list[lexer.Token]:
    """Gives the identifiers in the body of a `#define` that are not its parameters, and none for another directive."""
    head = re.match(r"\s*#\s*define\s+\w+(\([^)]*\))?", directive)
    if not head:
        return []
    parameters = lexer.identifiers(head[1] or "")
    body = lexer.tokens(" " * head.end() + directive[head.end() :].replace("#", " "))
    return [token for token in body if token.text.isidentifier() and token.text not in parameters]


def _free_identifiers(directive: str) -> set[str]:
    return {token.text for token in _free_tokens(directive)}


class BoundCells:
    """Some cells as one program. `names` are the qualified names whose uses are wanted.

    `bindings` has each cell's. `parameter_types` has, for each of those names that is a function's, the classes and
    enums that its overloads take.
    """

    def __init__(self, cells: Sequence[NotebookCell], names: Set[str]) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        for name in names:
            self._names[bare(name)].add(name)
        self._functions = {name for cell in cells for name in cell.functions}
        self._templates = {
            name for cell in cells for name in cell.functions if any(d.templated for d in cell.names[name])
        }
        starts = [0, *itertools.accumulate(len(cell.file.text) + 1 for cell in cells)]
        source = "\n".join(cell.source for cell in cells)
        references, errors, self._outside = interpreter.references(source, set(self._names), without=LABEL)
        self.parameter_types: dict[str, set[str]] = defaultdict(set)
        self._meanings: dict[str, set[str]] = defaultdict(set)  # These are all that the program has for an identifier.
        for declaration in self._outside:
            self._meanings[declaration.name].add(LOCAL if declaration.owner else declaration.qualified)
        by_cell: list[dict[int, list[Reference]]] = [defaultdict(list) for _ in cells]
        for reference in references:
            number = bisect.bisect_right(starts, reference.offset) - 1
            by_cell[number][reference.offset - starts[number]].append(reference)
            self._meanings[reference.identifier] |= reference.targets
            for name in reference.targets:
                self.parameter_types[name] |= reference.parameter_types
        self.bindings = {cell: self._bind(cell, at) for cell, at in zip(cells, by_cell, strict=True)}
        for error in errors:
            self.bindings[cells[min(bisect.bisect_right(starts, error.offset), len(cells)) - 1]].errors.append(
                error.message
            )

    def _bind(self, cell: NotebookCell, references: Mapping[int, list[Reference]]) -> CellBindings:
        bindings, tokens = CellBindings(cell), lexer.code(cell.file.text, 0, len(cell.file.text))
        for at, token in enumerate(tokens):
            before = [earlier.text for earlier in tokens[max(at - 2, 0) : at]]
            for reference in references.get(token.start, ()):
                targets = set(reference.targets)
                if reference.is_deferred and LOCAL not in targets and before[-1:] not in (["::"], ["."], ["->"]):
                    targets |= self._names[reference.identifier] & self._functions
                if reference.identifier == token.text:
                    bindings.written[token] |= targets
                elif token.text.isidentifier() and token.text not in lexer.KEYWORDS:
                    bindings.in_macros[reference.identifier] |= targets
            if token.text in self._names and token not in bindings.written:
                bindings.written[token] = self._possible(token.text, before)
        return bindings

    def _possible(self, identifier: str, before: Sequence[str]) -> set[str]:
        """Gives all that an identifier may mean where libclang does not say. `before` has the two tokens before it."""
        earlier, last = ["", "", *before][-2:]
        if last == "." or last == "->" and earlier != ")":
            return {LOCAL}
        if last == "~":
            return self._names[identifier] - self._functions
        if last == "::" and (earlier == ">" or earlier.isidentifier() and earlier not in lexer.KEYWORDS):
            return {name for name in self._names[identifier] if name.split("::")[-2:-1] == [earlier]} or {LOCAL}
        return self._names[identifier] | self._meanings[identifier]

    def is_called_from_outside(self, name: str) -> bool:
        """Says whether a template outside the cells may call a function of the cells, which it finds by its arguments.

        Such a function must keep its name.
        """
        scope, _, identifier = name.rpartition("::")
        types = self.parameter_types[name]
        if any(each.rpartition("::")[0] == scope or each.startswith(f"{scope}::") for each in types):
            return identifier in _STANDARD_HOOKS or any(_calls(each, identifier) for each in self._outside)
        if name not in self._templates or types:
            return False
        # A template may take any class. A call in a class is left aside if it may be that of a member.
        is_member = any(each.owner and each.name == identifier for each in self._outside)
        return any(_calls(each, identifier) for each in self._outside if not (is_member and each.owner))


def _calls(declaration: Declaration, identifier: str) -> bool:
    if not declaration.templated or identifier not in declaration.identifiers:
        return False
    calls = _UNQUALIFIED_CALL.findall(declaration.file.code, declaration.start, declaration.end)
    is_its_own = isinstance(declaration, FunctionDefinition) and declaration.name == identifier
    return calls.count(identifier) > is_its_own
