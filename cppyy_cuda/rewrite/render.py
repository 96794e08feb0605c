"""Makes a unit's text for NVRTC, by editing the flat text of its pieces."""

import functools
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
from cppyy_cuda.marshal.origins import UnchangedDataGuard
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.rewrite import error_locations, exceptions, functions, statics, variables
from cppyy_cuda.rewrite.removal import Removals
from cppyy_cuda.rewrite.repairs import Repairs
from cppyy_cuda.rewrite.statics import Static, ValueSource
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds import allocations, attributes, bases, friends, global_math, own_names, temporaries

_CALLED = re.compile(r"(\w+)\s*(?:<[^()]*>\s*)?\(")
_AS_A_DEVICE_FUNCTION = {"__global__": "__device__", "__launch_bounds__": "CPPYY_CUDA_DROP", "__grid_constant__": ""}
_UNEVALUATED = frozenset({"sizeof", "decltype", "alignof", "noexcept"})


@dataclass(frozen=True)
class Rendering:
    text: str
    shown: str  # This is the user's own code and the tail.
    missing: dict[str, Missing]  # The text leaves these symbols undefined.
    handlers: list[exceptions.Handler]
    statics: dict[str, Static]  # These are by the names of their storage.
    data_guards: dict[VariableDefinition, UnchangedDataGuard]


def render(unit: Unit, repairs: Repairs, removals: Removals) -> Rendering:
    editor = _Editor(unit, repairs, removals)
    changes: dict[File, list[Edit]] = defaultdict(list)
    for file, edit in error_locations.telling_apart(unit.files, repairs.told_apart):
        changes[file].append(edit)
    for file, edit in bases.edits(unit.files[1:], repairs.gaps, repairs.tails):
        changes[file].append(edit)
    changes[unit.library.file] += editor.library_edits()
    for chunk in unit.chunks:
        changes[chunk.file] += editor.edits(chunk.file)
    library, *texts = (edits.apply(file.text, changes[file]) for file in unit.files)

    symbols = [f'extern "C" long {name}();\n' for name in editor.missing]
    halves = headers.for_halves(unit.identifiers.union(*(chunk.identifiers for chunk in unit.chunks)))
    parts = [halves, headers.PRELUDE, *symbols, own_names.preamble(unit.renamed, unit.chunks), library]
    parts.append(global_math.preamble(unit.files))
    for directives, text in zip(renamings(unit.chunks), [*texts, f"#pragma pack()\n{unit.tail}"], strict=True):
        parts += ["\n", directives, text]
    shown = "".join(own for text in texts for own in _own_stretches(text, unit)) + unit.tail
    findings = editor.missing, editor.handlers, editor.statics, editor.data_guards
    return Rendering("".join(parts), lexer.readable(shown), *findings)


def _own_stretches(text: str, unit: Unit) -> Iterator[str]:
    _, *parts = LINE_DIRECTIVE.split(text)
    for line, name, code in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if code.strip() and not unit.environment.is_installed(unquote(name)):
            yield f'#line {line} "{name}"\n{code}'


@dataclass
class _Editor:
    unit: Unit
    repairs: Repairs
    removals: Removals
    missing: dict[str, Missing] = field(default_factory=dict)
    handlers: list[exceptions.Handler] = field(default_factory=list)
    statics: dict[str, Static] = field(default_factory=dict)
    data_guards: dict[VariableDefinition, UnchangedDataGuard] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.throwers = exceptions.find_throwers(self.unit.declarations, self.unit.library.file.identifiers)
        self.referring = temporaries.referring_aggregates(self.unit.declarations)

    def library_edits(self) -> Iterator[Edit]:
        """The standard library is changed only where NVRTC has rejected it."""
        for found in self.unit.library.file.declarations:
            if found in self.removals.lost or found in self.removals.broken:
                yield from self._replacement(found)

    def edits(self, file: File) -> Iterator[Edit]:
        yield from attributes.respelled(file)
        yield from friends.found_by_using(file, self.unit.declarations)
        for at in file.anonymous_namespaces:  # An undefined variable in one would be an error.
            if file.text.startswith("namespace", at):
                name = self.unit.namespace
                yield Edit(at, at + len("namespace"), f"namespace {name} {{}} using namespace {name}; namespace {name}")
        if "cppyy_cuda::Vtables" in self.unit.tail:  # It derives from the class.
            finals = (at for at, _, found in file.mentions({"final"}) if found.kind == Kind.CLASS)
            yield from (Edit(at, at + len("final")) for at in finals)
        for at, word, found in file.mentions({"__global__", "__launch_bounds__", "__grid_constant__"}):
            if found.name in self.unit.launched:
                yield Edit(at, at + len(word), _AS_A_DEVICE_FUNCTION[word])
        throwing = {found for _, _, found in file.mentions({"throw", "try", *self.throwers})}
        allocating = {found for _, _, found in file.mentions({"new"})} & self.unit.kept
        referring = {found for _, _, found in file.mentions(self.referring)} & self.unit.kept
        calling_math = {found for at in file.math_calls for found in file.declarations_in(at, at + 1)}
        groups: dict[int, list[VariableDefinition]] = defaultdict(list)
        for found in file.declarations:
            if isinstance(found, VariableDefinition):
                groups[found.start].append(found)
        # What a variable becomes may use one that the same declaration names before it.
        in_order = sorted(
            file.declarations, key=lambda d: (d.start, d.name_at if isinstance(d, VariableDefinition) else 0)
        )
        for found in in_order:
            if replacement := self._replacement(found):
                yield from replacement
                continue
            stops = self._stops(found) if found in throwing else exceptions.Rewritten((), ())
            yield from stops.edits
            mends: list[Edit] = []
            if found in allocating:
                mends += allocations.in_place(found)
            if found in referring:
                mends += temporaries.kept_alive(found, self.referring)
            if found in calling_math:
                mends += global_math.as_on_the_host(found)
            yield from (edit for edit in mends if not stops.removes(edit.start))
            if found in self.repairs.without_asserts:
                asserts = (token for token in found.tokens if token.text == "CPPYY_CUDA_ASSERT")
                yield from (Edit(token.start, token.end, "CPPYY_CUDA_IGNORE") for token in asserts)
            if isinstance(found, VariableDefinition):
                yield from self._variable_edits(found, groups[found.start])
            elif (
                isinstance(found, FunctionDefinition) and found in self.unit.kept and not self.unit.is_installed(found)
            ):
                yield from functions.qualify(found)
                if self.unit.source_file and found.name not in self.unit.launched:
                    yield from functions.keep_apart(found)
            for local in found.statics:
                if not stops.removes(local.start):
                    yield from self._local_edits(local, found)

    def _stops(self, found: Declaration) -> exceptions.Rewritten:
        as_void = found in self.repairs.with_void_throws
        rewritten = exceptions.rewrite(found, self.throwers & frozenset(found.identifiers), as_void=as_void)
        if not self.unit.is_installed(found):
            self.handlers += rewritten.handlers
        return rewritten

    def _statement_for(self, function: FunctionDefinition, missing: Missing) -> str:
        """A stub comes back where it can, so that the link sees whether only a stop follows it."""
        returns = function.returns if missing.reason else ""
        symbol = f"cppyy_cuda_missing_{self.unit.label}_{len(self.missing)}{'' if returns else '_last'}"
        self.missing[symbol] = missing
        if returns == "scalar":
            return f"return cppyy_cuda::Unknown{{::{symbol}()}};"
        return f"::{symbol}();" if returns else f"::{symbol}(); __builtin_unreachable();"

    def _replacement(self, found: Declaration) -> list[Edit]:
        """Gives the edits for a declaration whose own code the device does not get."""
        # With `extern template`, the definitions would have to be found elsewhere, though they are at hand.
        if found in self.removals.lost or found.kind == Kind.INSTANTIATION and found.text.startswith("extern"):
            return [functions.remove(found)]
        if isinstance(found, VariableDefinition) and found in self.unit.overridden:
            return variables.leave_undefined(found)
        if not isinstance(found, FunctionDefinition):
            return []
        if found in self.unit.overridden:
            return [functions.declare_only(found)]
        is_left_out = found not in self.unit.kept and functions.can_be_left_out(found)
        if is_left_out and found.virtual:  # A vtable holds it, whether it is called or not.
            message = quote(f"{found.qualified} was left out of the device code")
            return [functions.stub(found, f"cppyy_cuda::fail({message}, __FILE__, __LINE__);")]
        if is_left_out or found in self.removals.broken:
            statement = self._statement_for(found, self.removals.broken.get(found) or Missing(found))
            inline = functions.make_inline(found) if is_left_out else []
            return [*inline, functions.stub(found, statement)]
        return []

    def _is_dynamic(self, variable: VariableDefinition) -> bool:
        """Says whether it takes code to initialise it, as far as can be told before the compiler says so."""
        is_constant = variables.says(variable, "constexpr", "constinit")
        has_no_initialiser = variable.end == variable.name_at + len(variable.name)
        default_built = variable.templated and variable.out_of_line and variable.const and has_no_initialiser
        takes_code = default_built or not variable.plain or self._calls_a_function(variable)
        return variable in self.repairs.built_at_run_time or takes_code and not is_constant

    def _calls_a_function(self, variable: VariableDefinition) -> bool:
        """NVRTC tells of one such static in each pass, so this saves a pass for each."""
        if not variable.scope or not variable.scalar or not _UNEVALUATED.isdisjoint(variable.identifiers):
            return False
        called = _CALLED.findall(variable.file.code, variable.name_at + len(variable.name), variable.end)
        return any(map(self._is_never_constant, called))

    @functools.cached_property
    def _functions(self) -> dict[str, list[FunctionDefinition]]:
        by_name = defaultdict(list)
        for found in self.unit.declarations:
            if isinstance(found, FunctionDefinition) and not found.is_constructor:
                by_name[found.name].append(found)
        return by_name

    def _is_never_constant(self, name: str) -> bool:
        own = self._functions.get(name, [])
        if any(function.identifiers & {"constexpr", "consteval"} for function in own):
            return False
        return name in math_calls.FUNCTION_NAMES or bool(own) and f" {name}(" not in self.unit.library.file.text

    def _sources(self, group: Sequence[VariableDefinition], *, is_kept: bool) -> dict[VariableDefinition, ValueSource]:
        """The variables of one declaration are a `group`. They share its keywords, so all are rewritten or none."""
        found = {
            variable: statics.source_of(variable, self.unit, is_dynamic=self._is_dynamic(variable), is_kept=is_kept)
            for variable in group
        }
        if set(found.values()) <= {ValueSource.INITIALISER, ValueSource.PLEDGE}:
            return found
        as_written = [
            variable for variable in group if found[variable] in (ValueSource.INITIALISER, ValueSource.PLEDGE)
        ]
        return found | dict.fromkeys(as_written, ValueSource.EITHER)

    def _as_written(self, variable: VariableDefinition, sources: dict[VariableDefinition, ValueSource]) -> list[Edit]:
        if sources[variable] is ValueSource.PLEDGE:
            self.data_guards[variable] = statics.data_guard(variable, self.unit)
            return [variables.keep_in_memory(variable)]
        return []

    def _storage_name(self, variable: VariableDefinition, *, has_initialiser: bool) -> str:
        name = statics.storage_name(variable)
        self.statics[name] = Static(variable, self.unit, has_initialiser)
        return name

    def _local_edits(self, local: VariableDefinition, holder: Declaration) -> list[Edit]:
        if local.on_device or variables.says(local, "thread_local", "__thread") or "(lambda" in local.type_name:
            return []
        if holder in self.unit.kept and statics.is_a_caption(local, holder, self.unit):
            return [insert(local.name_at, "const ")]
        group = [other for other in holder.statics if other.start == local.start]
        sources = self._sources(group, is_kept=holder in self.unit.kept)
        if sources[local] in (ValueSource.INITIALISER, ValueSource.PLEDGE):
            return self._as_written(local, sources)
        has_initialiser = sources[local] is ValueSource.EITHER
        name = self._storage_name(local, has_initialiser=has_initialiser)
        edits = variables.in_storage(local, name, with_initialiser=has_initialiser)
        if local.templated and self.unit.from_cling and isinstance(holder, FunctionDefinition):
            edits += functions.make_external(holder)
        return edits

    def _variable_edits(self, variable: VariableDefinition, group: Sequence[VariableDefinition]) -> list[Edit]:
        unit = self.unit
        if variable.on_device or "(lambda" in variable.type_name:
            return []
        if unit.from_cling or not variable.internal:
            is_constant = all(statics.is_const(other, unit) and not self._is_dynamic(other) for other in group)
            return [] if is_constant else variables.leave_undefined(variable)
        sources = self._sources(group, is_kept=any(other in unit.kept for other in group))
        if sources[variable] in (ValueSource.INITIALISER, ValueSource.PLEDGE):
            return self._as_written(variable, sources)
        if ValueSource.EITHER in sources.values():
            return variables.build_on_use(variable, self._storage_name(variable, has_initialiser=True))
        return variables.leave_undefined(variable, f"{unit.namespace}_own")
