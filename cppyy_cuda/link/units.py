"""Selects the translation units of a kernel, from its needs and the plan.

The main unit has the parts of the journal that the kernel's calls lead to, followed by generated code: the shims, the
layout checks and the address table. Each source file in the plan is a unit of its own, as it is on the host. The calls
into `cudadef` code make one more. Nothing is compiled here.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp.cuda_unit import CompiledCuda, CudaUnit
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.preprocess import context, processor_macros
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.unseen import background, unseen_input
from cppyy_cuda.frontend.unseen.interference import Interference
from cppyy_cuda.libraries import source_chunks, source_search, sources
from cppyy_cuda.link import binding, c_library, inlining
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.analysis.transferred_types import TransferredTypes
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import Element, Launched
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite import conversion_marks, generated
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import MAIN, Missing, Unit
from cppyy_cuda.rewrite.workarounds import own_names


@dataclass(frozen=True)
class SelectedUnits:
    """The units of one round of the pipeline, and what they were selected from."""

    units: tuple[Unit, ...]
    cuda_units: tuple[CudaUnit, ...]  # There is at most one.
    transferred: TransferredTypes
    journal: tuple[PreprocessedChunk, ...]  # All of it counts, as a chunk that is left out may define a macro.
    interference: Interference
    homes: binding.Homes


@dataclass(frozen=True)
class CompiledUnits:
    """The result of compiling `SelectedUnits`."""

    translations: tuple[Translation, ...]
    cuda: tuple[CompiledCuda, ...]

    @property
    def parts(self) -> list[Translation | CompiledCuda]:
        """Every compiled unit, of either kind."""
        return [*self.translations, *self.cuda]

    @property
    def objects(self) -> tuple[bytes, ...]:
        """Their LTO-IR or PTX, for the linker."""
        return tuple(part.code for part in self.parts)

    @functools.cached_property
    def has_unmarked_code(self) -> bool:
        """Whether they may make a pointer of an integer with no conversion mark, as any `cudadef` code may."""
        return bool(self.cuda) or any(conversion_marks.leaves_any_out(each.unit) for each in self.translations)

    def missing(self, symbol: str) -> tuple[Unit, Missing] | None:
        """Gives the unit that leaves a symbol undefined on purpose, and its record of why."""
        for translation in self.translations:
            if symbol in translation.rendering.missing:
                return translation.unit, translation.rendering.missing[symbol]
        return self._without_stubs.get(symbols.base_name(symbol))

    @functools.cached_property
    def _without_stubs(self) -> dict[str, tuple[Unit, Missing]]:
        """The rejected constructors and removed declarations by name. Their own symbols are the undefined ones."""
        by_name: dict[str, tuple[Unit, Missing]] = {}
        for translation in self.translations:
            constructors = {each: why for each, why in translation.removals.stubbed.items() if each.is_constructor}
            for declaration, missing in (constructors | translation.removals.removed).items():
                by_name.setdefault(declaration.name.partition("<")[0], (translation.unit, missing))
        return by_name


def select(kernel: Kernel, plan: Plan, target: Target) -> SelectedUnits:
    """Gives the units to compile. Raises `CompileError` if their text may differ from what the host compiled."""
    shims = {shim.name: shim for shim in kernel.needs_of(Shim)}.values()
    host_shims, cuda_shims = [s for s in shims if not s.is_cuda], [s for s in shims if s.is_cuda]
    transferred = transferred_types.of(
        [*(argument.schema for argument in kernel.arguments), *plan.schemas.values()], plan.use
    )
    classes = transferred.classes | {need.cls.spelling for need in kernel.needs_of(Element) if not need.cls.cuda_only}

    journal: tuple[PreprocessedChunk, ...] = ()
    units, interference = [], Interference()
    if host_shims or classes:
        main, journal = _main_unit(generated.tail(host_shims, classes, transferred.address_table), plan, target)
        interference = Interference.of(main, journal)
        units.append(main)
    units += _source_units(plan, transferred.address_table, target, is_whole=not kernel.has_other_code)
    units += (_planned(unit, plan) for unit in c_library.units_for(plan))
    for chunk in (chunk for unit in units for chunk in unit.chunks):
        if refusal := chunk.refusal():
            raise CompileError(refusal)
    if influence := interference.influence():
        raise CompileError(unseen_input.advice(influence))
    launched = frozenset(need.name for need in kernel.needs_of(Launched))
    units = [replace(unit, launched=launched) for unit in units] if launched else units
    cuda_units = (CudaUnit.of(cuda_shims, is_launched=bool(launched)),) if cuda_shims else ()
    bound, homes = binding.bind(_with_called_virtuals(units, plan), journal, target.arch)
    bound = inlining.applied(bound, plan.out_of_line)
    return SelectedUnits(bound, cuda_units, transferred, journal, interference, homes)


def _planned(unit: Unit, plan: Plan) -> Unit:
    """Applies to a unit what the plan says about names."""
    renamed = (own_names.declared_in(unit.chunks) | plan.renamed) - plan.as_written
    wanted = unit.wanted | plan.wanted.get(unit.label, frozenset())
    return replace(unit, wanted=wanted, renamed=renamed, stop=plan.stop)


def _main_unit(tail: str, plan: Plan, target: Target) -> tuple[Unit, tuple[PreprocessedChunk, ...]]:
    """Gives the unit that ends in this generated code, and all the chunks of the journal."""
    with session.lock:
        background.catch_up(definitions.with_names(tail))
        index = interpreter.index(target.arch)
        levels = (processor_macros.level_of(chunk, plan.levels) for chunk in index.chunks)
        if lowered := tuple(pair for pair in zip(session.chunks, levels, strict=False) if pair[1]):
            index = interpreter.index(target.arch, lowered)
        chunks, library = index.select_for(tail, everything=plan.every_header)
        return _planned(Unit(MAIN, index.environment, library, tuple(chunks), tail), plan), tuple(index.chunks)


def _source_units(
    plan: Plan, address_table: generated.AddressTable, target: Target, *, is_whole: bool
) -> Iterator[Unit]:
    """Gives a unit for each source file that the plan or the address table names.

    If `is_whole`, a unit keeps all that its file exports, so that the next kernel finds it in the disk cache. That does
    not suit a kernel with files in `link=`: the linker then drops nothing, and would want all that those functions use.
    """
    files = list(dict.fromkeys([*plan.sources, *(session.sources[path] for path in address_table.files)]))
    chunks = [source_search.chunk_of(source, target.arch) for source in files]
    # A file may export nothing, but one that leads the kernel to it does.
    callers = next(filter(None, map(source_chunks.anchors, chunks)), ())
    for source, chunk in zip(files, chunks, strict=True):
        environment, file = sources.environment(source, target.arch), source_chunks.file_of(source, chunk, callers)
        if level := processor_macros.level_of(chunk, plan.levels):
            chunk = source_chunks.chunk_of(source, environment, level)
        library = context.library_for([chunk], environment, from_cling=False, everything=plan.every_header)
        if reason := source_chunks.staleness(source, chunk, file, environment):
            raise CompileError(reason)
        exported = source_chunks.exported(chunk) if is_whole else []
        names = frozenset(name for each in exported for name in (each.name, each.owner))
        tail = lexer.decode(address_table.source(source.path))
        unit = Unit(source.label, environment, library, (chunk,), tail, names, source_file=file)
        yield _planned(unit, plan)


def _with_called_virtuals(units: Sequence[Unit], plan: Plan) -> Sequence[Unit]:
    """Makes every unit keep the virtual functions whose names the kernel's calls lead to, and withhold all others.

    A vtable keeps its functions alive in the link, so unlike other unused code they would cost it time. One that is
    withheld leaves a symbol undefined, and is asked for if the points-to analysis finds a call of its slot.
    """
    if len(units) < 2 or not any(each.virtual for unit in units for each in unit.declarations):
        return units
    roots = set[str]().union(*plan.wanted.values(), *(lexer.identifiers(unit.tail) for unit in units))
    roots = roots.union(*(unit.called_by_the_library for unit in units))
    declarations = [each for unit in units for each in unit.declarations]
    _, called = reachability.reached(declarations, roots, bodiless={each for unit in units for each in unit.cut})
    virtuals = [{each.name for each in unit.declarations if each.virtual and not each.is_implicit} for unit in units]
    return [
        replace(unit, wanted=unit.wanted | names & called, withheld=frozenset(names - called)) if names else unit
        for unit, names in zip(units, virtuals, strict=True)
    ]
