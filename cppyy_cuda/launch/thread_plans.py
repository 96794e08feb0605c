"""Sends the plans by which a kernel's threads make their own copies of its `per_thread` roots.

A launch's copies of the host's memory come in, and the device address of each root's plan goes out. A plan has the
bytes of all that a thread copies, so it is made again for each launch, and sent only if it has changed.

The analysis often cannot rule out a write to a table that is only read. Such a block is copied too, unless the heap has
no room for that in all the threads that run at once. It then stays shared, and the launch looks at it afterwards.
"""

import functools
from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np

from cppyy_cuda import settings
from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch import driver, heap
from cppyy_cuda.launch.context import Context
from cppyy_cuda.launch.resident import Copy
from cppyy_cuda.launch.scratch import Scratch
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.own_objects import ROOM, WRITES, Planned
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal import per_thread
from cppyy_cuda.marshal.image import IN_ROOT, Destination
from cppyy_cuda.marshal.per_thread import CopyObstacle, ThreadPlan, Use
from cppyy_cuda.marshal.walker import FieldKey


class ThreadPlans:
    """The planned roots of one loaded module. The lock of that module guards it."""

    def __init__(self, program: Program, context: Context, destination: Destination) -> None:
        self._program, self._destination, self._scratch = program, destination, Scratch(context)
        self._uses = {planned.root: self._uses_behind(planned.root) for planned in program.planned}

    def _uses_behind(self, root: str) -> dict[FieldKey, Use]:
        def having(*effects: Effect) -> set[FieldKey]:
            return {
                place.field_key for effect in effects for place in self._program.effects[effect] if place.root == root
            }

        written, sure = having(*WRITES), having(Effect.WRITTEN)
        freed, in_global = having(Effect.FREED), having(Effect.GLOBAL)
        return {key: Use(key in written, key in sure, key in freed, key in in_global) for key in written | in_global}

    def _use_of(self, root: str, field_key: FieldKey) -> Use:
        return self._uses[root].get(IN_ROOT if field_key.is_of_a_root else field_key, Use())

    @functools.cached_property
    def _device(self) -> tuple[int, int]:
        """Gives the heap's default size, and the most threads that can run at once."""
        return int(driver.free_bytes() * heap.SHARE_OF_MEMORY), driver.most_resident_threads()

    def send(
        self, roots: Mapping[str, tuple[Copy, int]], threads: int, stream: int, afterwards: ExitStack
    ) -> tuple[dict[Planned, int], dict[tuple[int, int], str]]:
        """Gives the address of each plan, which is good in `stream` until `afterwards` is closed.

        It also gives a name for each spared block, by its device address and its size. `threads` are the grid's.
        `roots` has each root's copy and its number there, by its name. One that is missing there gets the address 0.
        Raises `Refusal` if the kernel could reach by another way what a thread is to have its own copy of.
        """
        default_heap, most_threads = self._device
        most_bytes = max((settings.current.heap or default_heap) // (2 * min(max(threads, 1), most_threads)), ROOM)
        plans, spared = {}, {}
        for planned in (planned for planned in self._program.planned if planned.root in roots):
            copy, number = roots[planned.root]
            plans[planned] = self._plan(planned, copy, number, most_bytes)
            name = f"a part of {copy.image.roots[number].label} that is too large for the heap to hold for each thread"
            for start, end, is_linked, shift in plans[planned].spared:
                spared[(copy.linked_at if is_linked else copy.plain_at) + start + shift, end - start] = name
        addresses = dict.fromkeys(self._program.planned, 0)
        if plans:
            table = np.array([*spared, (0, 0)], np.int64).tobytes()  # This is `Spared` of heap.h.
            data, starts = bytearray(table), {}
            for planned, plan in plans.items():
                starts[planned] = len(data)
                data += plan.with_spared_at(-len(data)) if spared else plan.data
            address = self._scratch.room(len(data), 16, stream, afterwards)
            self._scratch.send(address, np.frombuffer(data, np.uint8), stream)
            addresses |= {planned: address + start for planned, start in starts.items()}
        return addresses, spared

    def _plan(self, planned: Planned, copy: Copy, number: int, most_bytes: int) -> ThreadPlan:
        image, use_of = copy.image, functools.partial(self._use_of, planned.root)
        segments, label = (copy.gathered, copy.linked), image.roots[number].label
        plan = per_thread.plan_for(
            image, segments, self._destination, number, use_of, is_variable=planned.is_variable, most_bytes=most_bytes
        )
        if plan.obstacle is CopyObstacle.SHARED_WITH_A_ROOT:
            raise Refusal(object_checks.reached_by_two_ways(label, image.roots[plan.culprit].label))
        if plan.obstacle is CopyObstacle.SHARED_WITH_A_VARIABLE:
            mirrors = self._program.variables.mirrors.values()
            other = next(mirror.name for mirror in mirrors if mirror.on_host.address == plan.culprit)
            raise Refusal(object_checks.reached_by_two_ways(label, other))
        if plan.obstacle is CopyObstacle.FREED_IN_PART:
            raise Refusal(
                f"The kernel may free or resize what {image.findings.field_keys[plan.culprit].label} points to, which "
                f"is not an allocation of its own, so a thread cannot have its own copy of {label}."
            )
        if planned.stays_on_the_stack and not plan.fits_in(ROOM):
            raise Refusal(f"the kernel was specialised for a smaller {label} than this one")
        return plan
