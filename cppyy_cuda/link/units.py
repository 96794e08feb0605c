"""The translation units of a kernel: one for the journal, one for each source file, and one for `cudadef` code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp.cuda_unit import CompiledCuda, CudaUnit
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.preprocess import context
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.unseen import background, unseen_input
from cppyy_cuda.frontend.unseen.interference import Interference
from cppyy_cuda.libraries import source_chunks, source_search, sources
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.analysis.transferred_types import TransferredTypes
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import Element, Launched
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect import cling, definitions
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import MAIN, Unit
from cppyy_cuda.rewrite.workarounds import own_names

if TYPE_CHECKING:
    from cppyy_cuda.link.plan import Plan


@dataclass(frozen=True)
class DraftUnit:
    units: tuple[Unit, ...]
    cuda_units: tuple[CudaUnit, ...]  # There is at most one.
    crossing: TransferredTypes
    journal: tuple[PreprocessedChunk, ...]  # All of it counts, as a piece that is left out may define a macro.
    exposure: Interference


@dataclass(frozen=True)
class CompiledUnits:
    translations: tuple[Translation, ...]
    cuda: tuple[CompiledCuda, ...]

    @property
    def parts(self) -> list[Translation | CompiledCuda]:
        return [*self.translations, *self.cuda]

    @property
    def objects(self) -> tuple[bytes, ...]:
        return tuple(part.code for part in self.parts)


def draw_up(kernel: Kernel, plan: "Plan", target: Target) -> DraftUnit:
    shims = {shim.name: shim for shim in kernel.needs_of(Shim)}.values()
    host_shims, cuda_shims = [s for s in shims if not s.is_cuda], [s for s in shims if s.is_cuda]
    crossed = transferred_types.of(
        [*(argument.schema for argument in kernel.arguments), *plan.schemas.values()], plan.use
    )
    classes = crossed.classes | {need.cls.spelling for need in kernel.needs_of(Element) if not need.cls.cuda_only}

    journal: tuple[PreprocessedChunk, ...] = ()
    units, exposure = [], Interference()
    if host_shims or classes:
        main, journal = _main_unit(generated.tail(host_shims, classes, crossed.address_table), plan, target)
        exposure = Interference.of(main, journal)
        units.append(main)
    units += _source_units(plan, crossed.address_table, target, is_whole=not kernel.has_other_code)
    for chunk in (chunk for unit in units for chunk in unit.chunks):
        if refusal := chunk.refusal():
            raise CompileError(refusal)
    if influence := exposure.influence():
        raise CompileError(unseen_input.advice(influence))
    launched = frozenset(need.name for need in kernel.needs_of(Launched))
    units = [replace(unit, launched=launched) for unit in units] if launched else units
    cuda_units = (CudaUnit.of(cuda_shims, is_launched=bool(launched)),) if cuda_shims else ()
    return DraftUnit(_sharing_virtual_calls(units), cuda_units, crossed, journal, exposure)


def _planned(unit: Unit, plan: "Plan") -> Unit:
    renamed = (own_names.declared_in(unit.chunks) | plan.renamed) - plan.as_written
    return replace(unit, wanted=unit.wanted | plan.wanted.get(unit.label, frozenset()), renamed=renamed)


def _main_unit(tail: str, plan: "Plan", target: Target) -> tuple[Unit, tuple[PreprocessedChunk, ...]]:
    with cling.lock:
        background.catch_up(definitions.with_names(tail))
        index = interpreter.index(target.arch)
        chunks, library = index.select_for(tail, everything=plan.every_header)
        return _planned(Unit(MAIN, index.environment, library, tuple(chunks), tail), plan), tuple(index.chunks)


def _source_units(
    plan: "Plan", address_table: generated.AddressTable, target: Target, *, is_whole: bool
) -> Iterator[Unit]:
    """A whole one has all that its file exports, so that the next kernel finds it compiled.

    Beside other code the linker drops nothing, and would want all that those functions use.
    """
    files = list(dict.fromkeys([*plan.sources, *(sources.added[path] for path in address_table.files)]))
    chunks = [source_search.chunk_of(source, target.arch) for source in files]
    definitions = Counter(found.symbol for chunk in chunks for found in source_chunks.exported(chunk))
    # A file may export nothing, but one that leads the kernel to it does.
    callers = next(filter(None, map(source_chunks.anchors, chunks)), ())
    for source, chunk in zip(files, chunks, strict=True):
        environment = source.environment(target.arch)
        library = context.library_for([chunk], environment, from_cling=False, everything=plan.every_header)
        file = source_chunks.file_of(source, chunk, callers)
        # Two libraries may each have a function of one name, which does no harm until it is called.
        exported = [found for found in source_chunks.exported(chunk) if is_whole and definitions[found.symbol] == 1]
        names = frozenset(name for found in exported for name in (found.name, found.owner))
        overridden = source_chunks.overridden(chunk)
        tail = lexer.decode(address_table.source(source.path))
        unit = Unit(source.label, environment, library, (chunk,), tail, names, overridden=overridden, source_file=file)
        yield _planned(unit, plan)


def _sharing_virtual_calls(units: Sequence[Unit]) -> tuple[Unit, ...]:
    """A virtual function may be called in one unit and be in a vtable of another."""
    while len(units) > 1:
        identifiers = set().union(*(unit.identifiers for unit in units))
        lacking = [
            ({d.name for d in unit.declarations if d.virtual} & identifiers) - unit.identifiers for unit in units
        ]
        if not any(lacking):
            break
        pairs = zip(units, lacking, strict=True)
        units = [replace(unit, wanted=unit.wanted | names) if names else unit for unit, names in pairs]
    return tuple(units)
