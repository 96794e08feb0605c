"""The translation units of a kernel: one for the journal, one for each source file, and one for `cudadef` code."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp.cuda_unit import CompiledCuda, CudaUnit
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link import crossing
from cppyy_cuda.link.crossing import Crossing
from cppyy_cuda.link.needs import Element
from cppyy_cuda.link.stages import Kernel
from cppyy_cuda.marshal.origins import SourceFile
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite import context, generated, interpreter, own_names, sources, unseen
from cppyy_cuda.rewrite.piece import Piece
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import MAIN, Unit

if TYPE_CHECKING:
    from cppyy_cuda.link.plan import Plan


@dataclass(frozen=True)
class Draft:
    units: tuple[Unit, ...]
    cuda_units: tuple[CudaUnit, ...]  # There is at most one.
    crossing: Crossing
    journal: tuple[Piece, ...]  # All of it counts, as a piece that is left out may define a macro.
    exposure: unseen.Exposure


@dataclass(frozen=True)
class Compiled:
    translations: tuple[Translation, ...]
    cuda: tuple[CompiledCuda, ...]

    @property
    def parts(self) -> list[Translation | CompiledCuda]:
        return [*self.translations, *self.cuda]

    @property
    def objects(self) -> tuple[bytes, ...]:
        return tuple(part.code for part in self.parts)


def draw_up(kernel: Kernel, plan: "Plan", target: Target) -> Draft:
    shims = {shim.name: shim for shim in kernel.needs_of(Shim)}.values()
    host_shims, cuda_shims = [s for s in shims if not s.is_cuda], [s for s in shims if s.is_cuda]
    crossed = crossing.of([*(argument.schema for argument in kernel.arguments), *plan.schemas.values()], plan.use)
    classes = crossed.classes | {need.cls.spelling for need in kernel.needs_of(Element) if not need.cls.cuda_only}

    journal: tuple[Piece, ...] = ()
    units, exposure = [], unseen.Exposure()
    if host_shims or classes:
        main, journal = _main_unit(generated.tail(host_shims, classes, crossed.catalogue), plan, target)
        exposure = unseen.Exposure.of((found for found in main.kept if not main.is_installed(found)), journal)
        if influence := exposure.influence():
            raise CompileError(unseen.advice(influence))
        units.append(main)
    units += [_source_unit(source, str(number), plan, target) for number, source in enumerate(plan.sources)]
    for unit in units:
        for refusal in filter(None, (piece.refusal() for piece in unit.pieces)):
            raise CompileError(refusal)
    cuda_units = (CudaUnit.of(cuda_shims),) if cuda_shims else ()
    return Draft(_sharing_virtual_calls(units), cuda_units, crossed, journal, exposure)


def _planned(unit: Unit, plan: "Plan") -> Unit:
    renamed = (own_names.declared_in(unit.pieces) | plan.renamed) - plan.as_written
    return replace(unit, wanted=plan.wanted.get(unit.label, frozenset()), renamed=renamed)


def _main_unit(tail: str, plan: "Plan", target: Target) -> tuple[Unit, tuple[Piece, ...]]:
    with cling.lock:
        index = interpreter.index(target.arch)
        pieces, library = index.select_for(tail, everything=plan.every_header)
        return _planned(Unit(MAIN, index.environment, library, tuple(pieces), tail), plan), tuple(index.pieces)


def _source_unit(source: sources.Source, label: str, plan: "Plan", target: Target) -> Unit:
    environment = source.environment(target.arch)
    piece = sources.piece_of(source, environment)
    library = context.library_for([piece], environment, from_cling=False, everything=plan.every_header)
    # A file may export nothing, but the first one that the kernel reaches does.
    first = sources.piece_of(plan.sources[0], plan.sources[0].environment(target.arch))
    file = SourceFile(os.path.basename(source.path), sources.anchors(piece), sources.anchors(first))
    unit = Unit(label, environment, library, (piece,), overridden=sources.overridden(piece), source_file=file)
    return _planned(unit, plan)


def _sharing_virtual_calls(units: Sequence[Unit]) -> tuple[Unit, ...]:
    """A virtual function may be called in one unit and be in a vtable of another."""
    while len(units) > 1:
        words = set().union(*(unit.words for unit in units))
        lacking = [({d.name for d in unit.declarations if d.virtual} & words) - unit.words for unit in units]
        if not any(lacking):
            break
        pairs = zip(units, lacking, strict=True)
        units = [replace(unit, wanted=unit.wanted | names) if names else unit for unit, names in pairs]
    return tuple(units)
