"""Makes the text that NVRTC compiles for a unit, by editing the preprocessed text of its chunks.

A unit, its repairs and its removals come in, and a `Rendering` goes out. One walk over the declarations collects edits:
a function that is kept gets `__device__` and loses its exceptions, one that is left out or rejected gets a stub, and a
variable that the host may have changed is left undefined or moved into storage. The workarounds add theirs. All edits
are then applied at once, between the prelude and the tail.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.locations import quote, unquote
from cppyy_cuda.frontend.outline import math_calls
from cppyy_cuda.frontend.outline.model import (
    LINE_DIRECTIVE,
    Declaration,
    File,
    FunctionDefinition,
    Kind,
    VariableDefinition,
)
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import renamings
from cppyy_cuda.marshal.data_guards import UnchangedDataGuard
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.rewrite import (
    conversion_marks,
    device_names,
    endings,
    error_locations,
    exceptions,
    functions,
    long_double_uses,
    statics,
    variables,
)
from cppyy_cuda.rewrite.removal import Removals
from cppyy_cuda.rewrite.repairs import Repairs
from cppyy_cuda.rewrite.statics import Static, ValueSource
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState
from cppyy_cuda.rewrite.workarounds.registry import WORKAROUNDS

_CALLED = re.compile(r"\b(\w++)\s*(?:<[^()]*>\s*)?\(")
_AS_A_DEVICE_FUNCTION = {"__global__": "__device__", "__grid_constant__": ""}
_AS_A_DEVICE_FUNCTION |= dict.fromkeys(("__launch_bounds__", "__cluster_dims__"), "CPPYY_CUDA_DROP")
_UNEVALUATED = frozenset({"sizeof", "decltype", "alignof", "noexcept"})


@dataclass(frozen=True)
class Rendering:
    """A unit's text for NVRTC, and what the link must know about how it was made."""

    text: str
    shown: str  # This is the part of the text that is the user's own code, and the tail.
    missing: dict[str, Missing]  # The text leaves these symbols undefined.
    handlers: list[exceptions.Handler]  # These were dropped from the user's own code.
    statics: dict[str, Static]  # These are by the names of their storage.
    data_guards: dict[VariableDefinition, UnchangedDataGuard]


def render(unit: Unit, repairs: Repairs, removals: Removals) -> Rendering:
    """Makes the text of one pass.

    It runs no compiler, but it looks for the host's copies of statics, so its result can change as the host runs.
    """
    editor = _Editor(unit, repairs, removals)
    library_edits = [*editor.library_edits()]
    own_edits = {chunk.file: [*editor.edits(chunk.file)] for chunk in unit.chunks}
    state = PassState(editor.replaced, editor.cuts, repairs.gaps, repairs.tail_padding)
    workarounds = [work_around(unit, state) for work_around in WORKAROUNDS]
    workarounds += [device_names.changes(unit, removals.removed.keys()), endings.changes(unit)]
    workarounds += [long_double_uses.changes(unit, state), conversion_marks.changes(unit, state)]

    changes: dict[File, list[Edit]] = defaultdict(list)
    told_apart = error_locations.telling_apart(unit.files, repairs.told_apart)
    for file, edit in itertools.chain(told_apart, *(workaround.edits for workaround in workarounds)):
        changes[file].append(edit)
    for file, file_edits in ((unit.library.file, library_edits), *own_edits.items()):
        changes[file] += file_edits
    library, *texts = (edits.apply(file.text, changes[file]) for file in unit.files)

    symbols = [f'extern "C" {head} {name}();\n' for name, head in editor.heads.items()]
    halves = headers.for_halves(unit.identifiers.union(*(chunk.identifiers for chunk in unit.chunks)))
    parts = [*symbols, *(workaround.before_library for workaround in workarounds)]
    parts += [library, *(workaround.after_library for workaround in workarounds)]
    for directives, text in zip(renamings(unit.chunks), [*texts, f"#pragma pack()\n{unit.tail}"], strict=True):
        parts += ["\n", directives, text]
    shown = "".join(own for text in texts for own in _own_stretches(text, unit)) + unit.tail
    findings = editor.missing, editor.handlers, editor.statics, editor.data_guards
    return Rendering("".join([halves, headers.prelude_for(parts), *parts]), lexer.readable(shown), *findings)


def _own_stretches(text: str, unit: Unit) -> Iterator[str]:
    """Yields the runs of lines that are not from installed headers, each with its `#line`."""
    _, *parts = LINE_DIRECTIVE.split(text)
    for line, name, code in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if code.strip() and not unit.environment.is_installed(unquote(name)):
            yield f'#line {line} "{name}"\n{code}'


def _forbids_deriving(declaration: Declaration, final_at: int) -> bool:
    """Says whether the `final` at this offset is that of a class or of a destructor."""
    is_in_the_head = "{" not in declaration.file.code[declaration.start : final_at]
    return declaration.kind == Kind.CLASS or declaration.name.startswith("~") and is_in_the_head


@dataclass
class _Editor:
    """Chooses the edits for each declaration, and records what `Rendering` and the workarounds need to know."""

    unit: Unit
    repairs: Repairs
    removals: Removals
    missing: dict[str, Missing] = field(default_factory=dict)
    heads: dict[str, str] = field(default_factory=dict)  # The declaration of each `missing` symbol begins so.
    handlers: list[exceptions.Handler] = field(default_factory=list)
    statics: dict[str, Static] = field(default_factory=dict)
    data_guards: dict[VariableDefinition, UnchangedDataGuard] = field(default_factory=dict)

    def __post_init__(self) -> None:
        elsewhere = self.unit.library.file.identifiers | {each.name for each in self.unit.linkage.overridden}
        self.throwers = exceptions.find_throwers(self.unit.declarations, elsewhere)
        self.replaced: set[Declaration] = set()
        self.cuts: dict[Declaration, Sequence[Edit]] = {}

    def library_edits(self) -> Iterator[Edit]:
        """Yields the edits to the standard library, where NVRTC has rejected it or it is not to be inlined."""
        for declaration in self.unit.library.file.declarations:
            if declaration in self.removals.removed or declaration in self.removals.stubbed:
                yield from self._replacement(declaration)
            elif declaration in self.unit.out_of_line:
                yield from functions.prevent_inlining(declaration)

    def edits(self, file: File) -> Iterator[Edit]:
        """Yields the edits to one chunk's text."""
        for at in file.anonymous_namespaces:  # Each gets a name, as a variable in one cannot be left undefined.
            if file.text.startswith("namespace", at):
                name = self.unit.namespace
                yield Edit(at, at + len("namespace"), f"namespace {name} {{}} using namespace {name}; namespace {name}")
        if "cppyy_cuda::Vtables" in self.unit.tail:  # That template derives from the class, and has a destructor.
            finals = (at for at, _, declaration in file.mentions({"final"}) if _forbids_deriving(declaration, at))
            yield from (Edit(at, at + len("final")) for at in finals)
        for at, keyword, declaration in file.mentions(set(_AS_A_DEVICE_FUNCTION)):
            if declaration.name in self.unit.launched:
                yield Edit(at, at + len(keyword), _AS_A_DEVICE_FUNCTION[keyword])
        throwing = {declaration for _, _, declaration in file.mentions({"throw", "try", *self.throwers})}
        groups: dict[int, list[VariableDefinition]] = defaultdict(list)
        for declaration in file.declarations:
            if isinstance(declaration, VariableDefinition):
                groups[declaration.start].append(declaration)
        # What a variable becomes may use one that the same declaration names before it.
        in_order = sorted(
            file.declarations, key=lambda d: (d.start, d.name_at if isinstance(d, VariableDefinition) else 0)
        )
        for declaration in in_order:
            if replacement := self._replacement(declaration):
                self.replaced.add(declaration)
                yield from replacement
                continue
            stops = (
                self._without_exceptions(declaration)
                if declaration in throwing
                else exceptions.WithoutExceptions((), ())
            )
            if declaration in self.unit.cut and isinstance(declaration, FunctionDefinition):
                yield from functions.begin_with(declaration, self._statement_for(declaration, Missing(declaration)))
            yield from stops.edits
            if declaration in self.repairs.without_asserts:
                asserts = (token for token in declaration.tokens if token.text == "CPPYY_CUDA_ASSERT")
                yield from (Edit(token.start, token.end, "CPPYY_CUDA_IGNORE") for token in asserts)
            if isinstance(declaration, VariableDefinition):
                yield from self._variable_edits(declaration, groups[declaration.start])
            elif declaration.kind == Kind.PROTOTYPE:
                yield from variables.without_thread_storage(declaration)
            elif (
                isinstance(declaration, FunctionDefinition)
                and declaration in self.unit.kept
                and not self.unit.is_installed(declaration)
            ):
                yield from functions.qualify(declaration)
            if self._stays_out_of_line(declaration):
                yield from functions.prevent_inlining(declaration)
            for local in declaration.statics:
                if not stops.removes(local.start):
                    yield from self._local_edits(local, declaration)

    def _stays_out_of_line(self, function: Declaration) -> bool:
        unit = self.unit
        if not isinstance(function, FunctionDefinition):
            return function in unit.out_of_line
        is_of_a_library = unit.source_file and function in unit.kept and not unit.is_installed(function)
        is_chosen = function in unit.out_of_line or is_of_a_library and functions.is_large_or_cold(function)
        return bool(is_chosen) and function.name not in unit.launched

    def _without_exceptions(self, declaration: Declaration) -> exceptions.WithoutExceptions:
        as_void = declaration in self.repairs.with_void_throws
        rewritten = exceptions.rewrite(declaration, self.throwers & frozenset(declaration.identifiers), as_void=as_void)
        self.cuts[declaration] = rewritten.edits
        if not self.unit.is_installed(declaration):
            self.handlers += rewritten.handlers
        return rewritten

    def _statement_for(self, function: FunctionDefinition, missing: Missing) -> str:
        """Gives the body of a stub, which calls a new undefined symbol, so that the link sees if it is reached.

        The stub of a rejected function returns where it can, so that the link also sees whether only a stop follows it.
        """
        returns = function.returns if missing.reason else ""
        symbol = f"cppyy_cuda_missing_{self.unit.label}_{len(self.missing)}"
        self.missing[symbol], self.heads[symbol] = missing, "long" if returns else "__attribute__((noreturn)) void"
        changes = (
            f"cppyy_cuda::may_change({', '.join(function.parameters)}); " if returns and function.parameters else ""
        )
        return changes + (f"return cppyy_cuda::Unknown{{::{symbol}()}};" if returns == "scalar" else f"::{symbol}();")

    def _replacement(self, declaration: Declaration) -> list[Edit]:
        """Gives the edits for a declaration whose own code the device does not get."""
        # With `extern template`, the definitions would have to be found elsewhere, though they are at hand.
        if (
            declaration in self.removals.removed
            or declaration.kind == Kind.INSTANTIATION
            and declaration.text.startswith("extern")
        ):
            return [functions.remove(declaration)]
        if isinstance(declaration, VariableDefinition) and declaration in self.unit.linkage.overridden:
            return variables.leave_undefined(declaration)
        if not isinstance(declaration, FunctionDefinition):
            return []
        if declaration in self.unit.linkage.overridden:
            return [functions.declare_only(declaration)]
        is_left_out = declaration not in self.unit.kept and functions.can_be_left_out(declaration)
        # A vtable holds it whether it is called or not, and with no undefined symbol the kernel needs no analysis.
        if is_left_out and declaration.virtual and not self.unit.withholds(declaration):
            message = quote(f"{declaration.qualified} was left out of the device code")
            return [functions.stub(declaration, f"cppyy_cuda::fail({message}, __FILE__, __LINE__);")]
        is_cut = declaration in self.unit.cut and functions.can_be_cut(declaration)
        if is_left_out or is_cut or declaration in self.removals.stubbed:
            statement = self._statement_for(declaration, self.removals.stubbed.get(declaration) or Missing(declaration))
            inline = functions.make_inline(declaration) if is_left_out and not declaration.virtual else []
            return [*inline, functions.stub(declaration, statement)]
        return []

    def _is_dynamic(self, variable: VariableDefinition) -> bool:
        """Says whether it takes code to initialise it, as far as can be told before the compiler says so."""
        is_constant = variables.says(variable, "constexpr", "constinit")
        has_no_initialiser = variable.end == variable.name_at + len(variable.name)
        default_built = variable.templated and variable.out_of_line and variable.const and has_no_initialiser
        takes_code = default_built or not variable.plain or variable.has_tail or self._calls_a_function(variable)
        takes_code |= variable in statics.on_cycles(self.unit)
        return variable in self.repairs.built_at_run_time or takes_code and not is_constant

    def _calls_a_function(self, variable: VariableDefinition) -> bool:
        """Says whether a static local's initialiser plainly calls a function that is not constexpr.

        NVRTC reports only one such static in each pass, so knowing it beforehand saves a pass for each.
        """
        if not variable.scope or not variable.scalar or not _UNEVALUATED.isdisjoint(variable.identifiers):
            return False
        called = _CALLED.findall(variable.file.code, variable.name_at + len(variable.name), variable.end)
        return any(map(self._is_never_constant, set(called)))

    @functools.cached_property
    def _functions(self) -> dict[str, list[FunctionDefinition]]:
        by_name = defaultdict(list)
        for declaration in self.unit.declarations:
            if isinstance(declaration, FunctionDefinition) and not declaration.is_constructor:
                by_name[declaration.name].append(declaration)
        return by_name

    def _is_never_constant(self, name: str) -> bool:
        own = self._functions.get(name, [])
        if any(function.identifiers & {"constexpr", "consteval"} for function in own):
            return False
        return name in math_calls.FUNCTION_NAMES or bool(own) and f" {name}(" not in self.unit.library.file.text

    def _sources(self, group: Sequence[VariableDefinition], *, is_kept: bool) -> dict[VariableDefinition, ValueSource]:
        """Gives the source of each variable's value, for the `group` of variables that one declaration defines.

        They share its keywords, so either all stay as written or none does.
        """
        sources = {
            variable: statics.source_of(variable, self.unit, is_dynamic=self._is_dynamic(variable), is_kept=is_kept)
            for variable in group
        }
        as_written = [variable for variable, source in sources.items() if source.is_as_written]
        return sources if len(as_written) == len(sources) else sources | dict.fromkeys(as_written, ValueSource.EITHER)

    def _as_written(self, variable: VariableDefinition, sources: dict[VariableDefinition, ValueSource]) -> list[Edit]:
        if sources[variable] is ValueSource.GUARDED_INITIALISER:
            self.data_guards[variable] = statics.data_guard(variable, self.unit)
        if sources[variable] is not ValueSource.INITIALISER:
            return [variables.keep_in_memory(variable)]
        return variables.without_thread_storage(variable)

    def _storage_name(self, variable: VariableDefinition, *, has_initialiser: bool) -> str:
        name = statics.storage_name(variable, self.unit)
        self.statics[name] = Static(variable, self.unit, has_initialiser)
        return name

    def _local_edits(self, local: VariableDefinition, holder: Declaration) -> list[Edit]:
        """Gives the edits to a static local of `holder`."""
        if local.on_device or "(lambda" in local.type_name:
            return []
        if holder in self.unit.kept and statics.is_function_name_literal(local, holder, self.unit):
            return [insert(local.name_at, "const ")]
        group = [other for other in holder.statics if other.start == local.start]
        sources = self._sources(group, is_kept=holder in self.unit.kept)
        if sources[local].is_as_written:
            return self._as_written(local, sources)
        has_initialiser = sources[local] is ValueSource.EITHER
        name = self._storage_name(local, has_initialiser=has_initialiser)
        edits = variables.in_storage(local, name, with_initialiser=has_initialiser)
        if local.templated and self.unit.from_cling and isinstance(holder, FunctionDefinition):
            edits += functions.make_external(holder)
        return edits

    def _variable_edits(self, variable: VariableDefinition, group: Sequence[VariableDefinition]) -> list[Edit]:
        """Gives the edits to a global or a static member, which is one of the `group` of its declaration."""
        unit = self.unit
        if variable.on_device or "(lambda" in variable.type_name:
            return []
        if unit.from_cling or not variable.internal or variable.templated and variable.owner:
            is_constant = all(statics.is_const(other, unit) and not self._is_dynamic(other) for other in group)
            return variables.without_thread_storage(variable) if is_constant else variables.leave_undefined(variable)
        sources = self._sources(group, is_kept=any(other in unit.kept for other in group))
        if sources[variable].is_as_written:
            return self._as_written(variable, sources)
        if ValueSource.EITHER in sources.values():
            return variables.build_on_use(variable, self._storage_name(variable, has_initialiser=True))
        return variables.leave_undefined(variable, f"{unit.namespace}_own")
