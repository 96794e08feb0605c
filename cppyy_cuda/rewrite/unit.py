"""One translation unit for the device: the chosen pieces, with every decision on what to keep and how."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cppyy_cuda.errors import CompileError
from cppyy_cuda.rewrite import edits, exceptions, functions, index, lexer, own_names, reach, variables
from cppyy_cuda.rewrite.edits import Edit, quote
from cppyy_cuda.rewrite.model import Declaration, File, Function, Variable


@dataclass(frozen=True)
class Missing:
    """Something that the unit leaves undefined on purpose."""

    declaration: Declaration
    reason: str = ""  # the compiler's error, if it could not compile
    place: tuple[str, int] = ("", 0)


@dataclass(eq=False)
class Unit:
    pieces: Sequence[index.Piece]
    tail: str  # generated code, after the pieces
    wanted: set[str]  # names that other units need from this one
    include_dirs: Sequence[str]
    label: str = "main"
    broken: dict[Declaration, Missing] = field(default_factory=dict)
    removed: dict[Declaration, Missing] = field(default_factory=dict)
    built_at_run_time: set[Variable] = field(default_factory=set)
    without_asserts: set[Function] = field(default_factory=set)
    lines_told_apart: bool = False

    def __post_init__(self) -> None:
        self.files = [file for piece in self.pieces for file in piece.files]
        for file in (file for file in self.files if file.edited_since):
            raise CompileError(
                f"{file.shown_as} has changed since cppyy read it, so the device would run other code than the host. "
                "Restart Python to use the new version."
            )
        self.paths = {file.path for file in self.files}
        self.from_cling = all(piece.read_at_ns is not None for piece in self.pieces)
        self.declarations = [found for file in self.files for found in file.declarations.values()]
        self.macros = {name for file in self.files for name, _ in file.macros}
        self.renamed = own_names.declared_in(self.declarations)
        self.missing: dict[str, Missing] = {}  # by symbol
        self.handlers: list[exceptions.Handler] = []
        self._reach()

    def _reach(self) -> None:
        self.kept, self.words = reach.reached(self.files, lexer.words(self.tail) | self.wanted)

    def revive(self, names: set[str]) -> bool:
        """Keep more than the names in the text led to."""
        before = self.kept
        self.wanted |= names
        self._reach()
        return self.kept != before

    def root(self) -> str:
        """The main text. It includes each piece by its absolute path, less the first slash."""
        tail = File("", self.tail, "")
        head = own_names.preamble(self.renamed, self.files) + index.preamble(
            self.pieces, tail.words, tail.standard_names
        )
        symbols = "".join(
            f'extern "C" char {name}[];\n'
            if isinstance(missing.declaration, Variable)
            else f'extern "C" void {name}();\n'
            for name, missing in self.missing.items()
        )
        includes = "".join(piece.included_as(f"<{piece.main.path[1:]}>") for piece in self.pieces)
        return f"{head}#include <forms.h>\n{symbols}{includes}{self.tail}"

    def render(self) -> dict[File, str]:
        self.missing, self.handlers = {}, []
        overloads: dict[str, list[Function]] = defaultdict(list)
        macros: dict[str, list[str]] = defaultdict(list)
        for found in self.kept:
            if isinstance(found, Function) and not found.implicit:
                overloads[found.name].append(found)
        for name, line in (macro for file in self.files for macro in file.macros if macro[0] in self.words):
            macros[name].append(line)
        throwers = exceptions.find_throwers(overloads, macros)
        return {file: self._render(file, throwers) for file in self.files}

    def _render(self, file: File, throwers: frozenset[str]) -> str:
        changes, handlers = exceptions.rewrite(file, throwers & file.words)
        changes = [*changes, *self._file_edits(file), *own_names.macro_edits(self.renamed, file)]
        for found in file.declarations.values():
            changes += self._edits(found)
        for handler in handlers:
            inside = (f for f in self.kept if f.file is file and handler.catch_line in f.lines)
            if not file.installed and any(inside):
                self.handlers.append(handler)
        return f"#line {file.first_line} {quote(file.shown_as)}\n{edits.apply(file.text, changes)}\n"

    def _exists(self, path: str) -> bool:
        return path in self.paths or os.path.isfile(path)

    def _file_edits(self, file: File) -> Iterator[Edit]:
        for name, start, end in file.inclusions:
            # After a #line, or through a symbolic link, NVRTC would find the original file.
            folders = [os.path.dirname(path) for path in (*file.spellings, file.path)] * (file.text[end] == '"')
            folders += self.include_dirs if not file.installed else ()
            path = next(filter(self._exists, (os.path.realpath(os.path.join(at, name)) for at in folders)), "")
            if path in self.paths:
                yield Edit(start - 1, end + 1, f"<{path[1:]}>")
        for at in file.anonymous_namespaces:  # an undefined variable in one would be an error
            if file.text.startswith("namespace", at):
                yield Edit(at, at + len("namespace"), f"inline namespace {self.namespace}")
        if "cppyy_cuda::Vtables" in self.tail:  # which derives from the class
            heads = (found for found in file.declarations.values() if found.is_type and "final" in found.words)
            yield from (Edit(t.start, t.end) for head in heads for t in head.tokens if t.text == "final")
        if self.lines_told_apart:
            for found, name in self.names_on_lines(file).items():
                yield edits.insert(found.start, f"\n#line {found.lines[0]} {quote(name)}\n")

    @property
    def namespace(self) -> str:
        return f"cppyy_cuda_file_{self.label}"

    def names_on_lines(self, file: File) -> dict[Declaration, str]:
        """NVRTC reports no columns, so declarations that share a line get file names that differ in trailing spaces."""
        starts = {found.start: found for found in sorted(file.declarations.values(), key=lambda found: found.start)}
        names: dict[Declaration, str] = {}
        last_line, spaces = -1, 0
        for found in starts.values():
            spaces = spaces + 1 if found.lines[0] == last_line else 0
            if spaces or names and list(names.values())[-1] != file.shown_as:
                names[found] = file.shown_as + " " * spaces
            last_line = found.lines[-1]
        return names

    def _symbol(self, missing: Missing) -> str:
        symbol = f"cppyy_cuda_missing_{self.label}_{len(self.missing)}"
        self.missing[symbol] = missing
        return symbol

    def _edits(self, found: Declaration) -> list[Edit]:
        if found in self.removed:
            return [functions.remove(found)]
        if isinstance(found, Variable):
            return self._variable_edits(found)
        if not isinstance(found, Function):
            return []
        left_out = found not in self.kept and not found.templated and functions.can_stub(found)
        if left_out and found.virtual:  # a vtable holds it, whether it is called or not
            message = quote(f"{found.qualified} was left out of the device code")
            return functions.stub(found, f"cppyy_cuda::fail({message}, __FILE__, __LINE__);")
        if left_out or found in self.broken:
            symbol = self._symbol(self.broken.get(found) or Missing(found))
            inline = functions.make_inline(found, self.macros) if left_out else []
            return inline + functions.stub(found, f"::{symbol}(); __builtin_unreachable();")
        changes = [] if found.file.installed or found not in self.kept else functions.qualify(found, self.macros)
        if found in self.without_asserts:
            changes += [Edit(t.start, t.end, "CPPYY_CUDA_IGNORE") for t in found.tokens if t.text == "assert"]
        return changes + [edit for local in found.statics for edit in self._local_edits(local, found)]

    def _group(self, variable: Variable, among: Sequence[Declaration]) -> list[Variable]:
        """The variables of one declaration, which share their keywords and so their fate."""
        return [v for v in among if isinstance(v, Variable) and v.start == variable.start and v.file is variable.file]

    def _is_dynamic(self, variable: Variable) -> bool:
        """Whether it takes code to initialise it, as far as can be told before the compiler says so."""
        constant = any("constexpr" in word.lower() or word == "constinit" for word in variable.words)
        default_built = (
            variable.templated
            and variable.out_of_line
            and variable.const
            and variable.end == variable.name_at + len(variable.name)
        )
        return variable in self.built_at_run_time or (default_built or not variable.plain) and not constant

    def _local_edits(self, local: Variable, function: Function) -> list[Edit]:
        if local.on_device or not variables.is_editable(local):
            return []
        group = self._group(local, function.statics)
        if any(other.changed_by for other in group):
            return variables.refer_to_symbol(local, self._symbol(Missing(local)))
        return variables.build_once(local) if any(map(self._is_dynamic, group)) else []

    def _variable_edits(self, variable: Variable) -> list[Edit]:
        if variable.on_device or not variables.is_editable(variable) or "(lambda" in variable.type_name:
            return []
        group = self._group(variable, list(variable.file.declarations.values()))
        dynamic = any(map(self._is_dynamic, group))
        if self.from_cling or not variable.internal:
            if dynamic or not all(other.const for other in group):
                return variables.leave_undefined(variable)
        elif any(map(self.may_change, group)) or dynamic and variable not in self.kept:
            return variables.leave_undefined(variable, self.namespace)
        elif dynamic:
            return variables.build_on_use(variable)
        return []

    def may_change(self, static: Variable) -> set[str]:
        """The functions that may change a file's static. What kept code lends out, the linked code will show."""
        return static.changed_by | (static.lent_by - self.words)
