"""Finds the shared_ptrs from the host whose counts a thread has to keep, and the objects that it may then destroy.

A counter from the host is pinned: copying or dropping a pointer leaves it alone. That cannot be told from true counting
unless the kernel asks for the count, or gives up one of the host's own pointers, by assigning to it or destroying it.
In a `per_thread` root such a counter is recorded as written, and marshal/headers/thread_plan.h gives each thread a true
one. Its vtable is that of a `Disposer` in the address table, which the next round compiles.
"""

from collections.abc import Callable, Iterator, Mapping

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import AbstractLocation, Effect
from cppyy_cuda.link.analysis.regions import HostMemory, Shared
from cppyy_cuda.link.analysis.solver import PointsToSet, PointsToTarget, Uncertainty
from cppyy_cuda.marshal.image import Owned, Schema
from cppyy_cuda.marshal.pointer_fields import COUNTER, PointerKind
from cppyy_cuda.marshal.walker import FieldKey

ASKED = "cppyy_cuda_asked"  # counts.h moves a counter's address to a register of this name to read its count.
DISPOSED = "cppyy_cuda_disposed_"  # vtables.h has a disposer's object in a register of this name and its number.


class Owners:
    """Collects what a kernel does to shared_ptrs while the analysis runs, and turns that into effects at its end."""

    def __init__(self, host: HostMemory, schemas: Mapping[str, Schema], is_own: Callable[[str], bool]) -> None:
        self._host, self._solver, self._effects = host, host.solver, host.effects
        self._own = {root: schema for root, schema in schemas.items() if is_own(root)}
        self._stores: list[tuple[PointsToSet, int, int]] = []  # Each has an address, an offset from it and a width.
        self.asked = PointsToSet()  # The kernel reads the counts of these counters.

    def load(self, counter: Shared, target: PointsToTarget, destination: PointsToSet) -> None:
        """Makes `destination` include what a load from a counter may give, which is at most a disposer's vtable."""
        if counter.location.root in self._own and target.offset == 0:
            for owned in self._host.address_table.disposed:
                self._host.from_address_table(self._host.address_table.offsets[owned], destination, Uncertainty.SOME)

    def dispose(self, register: str, destination: PointsToSet) -> None:
        """Makes `destination` include the objects that the disposer with this register may be given."""
        owned = self._host.address_table.disposed[int(register.removeprefix(DISPOSED))]
        for root in (root for root, schema in self._own.items() if owned in schema.owned):
            region = self._host.region(AbstractLocation(root, owned.field_key), owned.whole, owned.offset)
            self._solver.add(destination, PointsToTarget(region, Uncertainty.SOME, owned.offset))

    def note_store(self, address: PointsToSet, offset: int, width: int) -> None:
        """Records a store that may be of a pointer, or of a part of one."""
        self._stores.append((address, offset, width))

    def note_effects(self, escaped: PointsToSet) -> None:
        """Adds the effects on counters and what they own, once the sets are final."""
        effects = self._effects
        asked = (target.region for target in self._solver.expanded(self.asked.targets))
        effects.reads_use_count = any(isinstance(region, Shared) and region.is_counter for region in asked)
        if not (counted := {location for location in effects[Effect.COUNTED] if location.root in self._own}):
            return
        given_up = set(self._given_up(escaped))
        for counter in counted:
            root, label = counter.root, counter.field_key.label
            if (root, label) in given_up:
                owned = {each for each in self._own[root].owned if each.field_key.label == label}
                effects.disposed |= {Owned(FieldKey(label, COUNTER)), *owned}
                effects[Effect.READ].update(AbstractLocation(root, each.field_key) for each in owned)
            if (root, label) in given_up or effects.reads_use_count:
                effects[Effect.WRITTEN].add(counter)

    def _given_up(self, escaped: PointsToSet) -> Iterator[tuple[str, str]]:
        """Gives the root and the label of each shared_ptr that may be overwritten, or freed with its holder."""
        stores = {(address.targets, offset, width) for address, offset, width in self._stores}
        places = {
            (target.moved(offset), width)
            for targets, offset, width in stores
            for target in self._solver.expanded(targets)
        }
        places |= {(target.moved(0, 1), 8) for target in self._solver.expanded(escaped.targets)}
        for target, width in places:
            holder = target.region
            if isinstance(holder, Shared) and holder.type_name is not None and holder.location.root in self._own:
                for word in self._host.pointer_words_at(holder, target.offset, target.stride, width):
                    if word.kind is PointerKind.COUNTER:
                        yield holder.location.root, word.label or holder.label
        for holder in self._host.regions:
            if holder.type_name is not None and holder.location in self._effects[Effect.FREED]:
                for word in pointer_maps.pointer_words(holder.type_name):
                    if word.kind is PointerKind.COUNTER:
                        yield holder.location.root, word.label or holder.label
