"""Tracks the words of host memory that have no pointer type, in case the kernel uses one as an address.

This is a taint analysis that rides on the points-to analysis. A load of such a word gives a target in a `Stray` region,
which then flows as any pointer does. Out come the places of the words that reach an address, in `Effects.strays`. Only
their values can tell a number from an address of the host's, so launch/hidden_addresses.py decides.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect, StrayPlace
from cppyy_cuda.link.analysis.regions import HostMemory, Shared
from cppyy_cuda.link.analysis.solver import (
    EVERY_CELL,
    Cells,
    Phase,
    PointsToSet,
    PointsToTarget,
    Region,
    Targets,
    Uncertainty,
)
from cppyy_cuda.marshal import number_words
from cppyy_cuda.marshal.image import WordUse
from cppyy_cuda.marshal.number_words import NumberRun

_MOST_RUNS = 1024  # A type with more runs of numbers than this is searched whole, pointers and all.


@dataclass(eq=False, kw_only=True)
class Stray(Region):
    """What a word points to that was loaded from the host memory `source`, where the type has no pointer.

    The word may be a number. If the kernel uses it as an address, the launch cannot have copied what it points to.
    Nothing is known of this region's layout, so the offset and stride of a target in it say where in `source` the word
    was, and arithmetic leaves them as they are.
    """

    source: Shared
    is_number: bool  # The load's type says so. Its bits may still be taken for an address.

    @property
    def is_of_hidden_class(self) -> bool:
        """Whether the source is of a class whose definition was not found."""
        name = self.source.type_name or "void"
        return name != "void" and not pointer_maps.pointer_map_of(name).size


def moved(target: PointsToTarget, offset: int, stride: int) -> PointsToTarget:
    """Gives a target after pointer arithmetic."""
    return target if isinstance(target.region, Stray) else target.moved(offset, stride)


def cells(target: PointsToTarget, width: int) -> list[Cells]:
    """Gives the words that an access of `width` bytes at a target may touch."""
    return [EVERY_CELL] if isinstance(target.region, Stray) else target.cells(width)


class Strays:
    """Makes the strays of one program, and says how they are used."""

    def __init__(self, host: HostMemory) -> None:
        self.host, self.solver = host, host.solver
        self._strays: dict[tuple[Shared, bool], Stray] = {}

    @property
    def exist(self) -> bool:
        """Says whether the program loads any word of the host's that has no pointer type."""
        return bool(self._strays)

    def add(self, value: PointsToSet, region: Shared, target: PointsToTarget, width: int, *, is_number: bool) -> None:
        """Taints the result of a load from host memory, if it may read or copy a word that has no pointer type."""
        assert region.type_name is not None
        layout = pointer_maps.pointer_map_of(region.type_name)
        if width != 8 and not (width == 1 and target.stride and (layout.align >= 8 or not layout.size)):
            return
        uncertainty = Uncertainty.PARTIAL if width == 1 else min(target.uncertainty, Uncertainty.SOME)
        if words := list(self.host.pointer_words_at(region, target.offset, target.stride, width)):
            # The stride of a long member array has no end, so it also covers the members around that array.
            if self.host.is_exact(region, target.stride) and not (
                all(word.stride for word in words) and _is_in_a_number(region.type_name, target.offset % layout.size)
            ):
                return
            uncertainty = max(uncertainty, Uncertainty.SOME)
        stray = self._strays.setdefault((region, is_number), Stray(source=region, is_number=is_number))
        self.solver.add(value, PointsToTarget(stray, Uncertainty.NONE, *target[2:]).with_uncertainty(uncertainty))

    def note_uses(self, addresses: Iterable[Targets]) -> None:
        """Records the words with no pointer type from which these addresses may have come.

        Such a word is sure to be an address if no true pointer can be there instead, or if it has come straight from
        its load. A class whose definition was not found is likely to have pointers, so its words count as sure too.
        """
        uses: set[tuple[Stray, int, int, bool]] = set()
        for address in addresses:
            whole = [target.region for target in address if target.uncertainty is not Uncertainty.PARTIAL]
            is_alone = self.solver.summary not in address and all(isinstance(region, Stray) for region in whole)
            for stray, uncertainty, offset, stride in address:
                if isinstance(stray, Stray):
                    is_the_only = uncertainty is not Uncertainty.PARTIAL and (is_alone or stray.is_of_hidden_class)
                    if is_the_only:
                        self.host.effects[Effect.STRAYED].add(stray.source.location)
                    uses.add((stray, offset, stride, is_the_only or uncertainty is Uncertainty.NONE))
        for stray, offset, stride, is_sure in uses:
            if is_sure or not stray.is_number:
                self.note_use(
                    stray.source, offset, stride, WordUse.AN_ADDRESS if is_sure else WordUse.PERHAPS_AN_ADDRESS
                )

    def note_use(
        self, source: Shared, offset: int, stride: int, use: WordUse, *, bias: int = 0, object_size: int = 0
    ) -> None:
        """Records a use of the words at an offset and a stride in host memory, less those that cannot be numbers."""
        self.host.effects.strays.setdefault(source.location.root, set()).update(
            StrayPlace(
                source.location.field_key,
                run.start - source.entered_at,
                step,
                run.end - run.start,
                use,
                is_blurred=run.is_buffer and use is not WordUse.AN_ADDRESS,
                bias=bias,
                object_size=object_size,
            )
            for run, step in self._runs_at(source, offset, stride)
        )

    def _runs_at(self, region: Shared, offset: int, stride: int) -> list[tuple[NumberRun, int]]:
        """Gives the words at an offset and a stride as runs, each with the stride at which it repeats.

        A load that the analysis could not tell from one of the type's pointers is taken to be of a member, and so of
        no padding.
        """
        layout = pointer_maps.pointer_map_of(name := region.type_name or "void")
        size, is_buffer = layout.size, bool(layout.size) and layout.align < 8
        if not stride and (0 <= offset < size or not size):
            return [(NumberRun(offset, offset + 8, is_buffer), 0)]
        stride = math.gcd(stride, size)
        offset, stride = (0, 8) if stride % 8 else (offset % stride, stride)
        if not any(self.host.pointer_words_at(region, offset, stride, 8)):
            return [(NumberRun(offset, offset + 8, is_buffer), stride)]
        runs = (
            run._replace(start=run.start + (offset - run.start) % stride)
            for run in number_words.runs_of(name, pointer_maps)
        )
        whole = [(run._replace(end=run.end & -8), size) for run in runs if run.start + 8 <= run.end]
        return whole if len(whole) <= _MOST_RUNS else [(NumberRun(offset, offset + 8, is_buffer=True), stride)]

    def in_doubt(self, targets: Targets, rivals: list[PointsToSet], destination: PointsToSet) -> Targets:
        """Gives the targets with each stray uncertain. `destination` gets it as it was, if no rival is a pointer.

        In a sum the rival is the other operand: if that is a pointer, the word is only an offset. In a load the rivals
        are what it gives from its other targets. Code for `std::map` loads a node's pointer through an address that,
        for all the analysis knows, may be that of the map's header, and so load an unrelated member of its owner.
        """
        solver = self.solver
        if not any(direct := solver.image(targets, "direct", _if_a_direct_stray)):
            return targets

        def settle() -> None:
            if all(isinstance(other.region, Stray) for rival in rivals for other in rival.targets):
                solver.include(destination, direct)

        solver.postpone(Phase.STRAYING, settle)
        return solver.image(targets, "in doubt", _in_doubt_if_a_stray)

    def load_into(self, loaded: PointsToSet, register: PointsToSet, rivals: list[PointsToSet]) -> None:
        """Makes a register include `loaded`, one of the sets that a load may give. `rivals` collects all of those."""

        def rule(targets: Targets) -> None:
            self.solver.include(register, self.in_doubt(targets, rivals, register))

        rivals.append(loaded)
        self.solver.on_change(loaded, rule)


def _is_in_a_number(type_name: str, offset: int) -> bool:
    return any(run.start <= offset < run.end for run in number_words.runs_of(type_name, pointer_maps))


def _if_a_direct_stray(target: PointsToTarget) -> PointsToTarget | None:
    return target if isinstance(target.region, Stray) and not target.uncertainty else None


def _in_doubt_if_a_stray(target: PointsToTarget) -> PointsToTarget:
    return target.with_uncertainty(Uncertainty.SOME) if isinstance(target.region, Stray) else target
