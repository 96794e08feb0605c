"""A linked program on one device, and all that a launch does beyond starting the kernel.

A launch checks the unchanged-data guards, sends the variables that have changed, and traverses the instances and the
variables with pointers, following only the fields that the kernel uses. It sends the resulting images, and lets Numba
start the kernel. It then waits only if it must: to read back `__device__` variables, to see whether the kernel has
written to memory that all threads share, or to report a stop.
"""

import functools
import itertools
import struct
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch import (
    arguments,
    context,
    driver,
    graph_checks,
    heap,
    hidden_addresses,
    host_arrays,
    spin_waits,
    stack,
    stop_reports,
)
from cppyy_cuda.launch.context import Memory
from cppyy_cuda.launch.host_arrays import HostArray, ViewedArray
from cppyy_cuda.launch.host_ranges import HostRanges, NeedsAddressChecks
from cppyy_cuda.launch.resident import Copy, Resident, Writable
from cppyy_cuda.launch.scratch import Scratch
from cppyy_cuda.launch.stop_reports import StopRecord
from cppyy_cuda.launch.thread_plans import ThreadPlans
from cppyy_cuda.launch.variables import MirroredVariables, cannot_be_captured
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.link.own_objects import WRITES
from cppyy_cuda.link.passes.address_checks import TABLE
from cppyy_cuda.link.passes.heap import HEAP
from cppyy_cuda.link.passes.stack import ROOM
from cppyy_cuda.link.program import FAILURE, Program
from cppyy_cuda.marshal import functions, walker
from cppyy_cuda.marshal.functions import Callee
from cppyy_cuda.marshal.image import Destination, Image, Owned, host_bytes
from cppyy_cuda.marshal.walker import FieldKey, Root
from cppyy_cuda.rewrite import generated

Given = Root | Resident  # An instance is a host object, or a `to_device` copy.
_MOST_APPROVED = 1024
Start = Callable[[list[list[int]], Sequence[ViewedArray]], None]
Run = Callable[[str, int, int, int], None]
# Each module has its own copy of a `__device__` variable, so their launches take turns.
_device_variables_lock = threading.RLock()


@dataclass
class _Launch:
    """What one launch has gathered so far. `parameters` has a list for each instance."""

    stream: int
    is_captured: bool
    parameters: list[list[int]]
    afterwards: ExitStack
    copies: list[Copy] = field(default_factory=list)  # No thread may write these.
    live: list[Copy] = field(default_factory=list)  # These have the host's memory as it is now, and are no snapshots.
    roots: dict[str, tuple[Copy, int]] = field(default_factory=dict)  # Each root that is in a copy has a number there.
    spared: dict[tuple[int, int], str] = field(default_factory=dict)  # This comes from `ThreadPlans.send`.
    suspects: set[str] = field(default_factory=set)  # The kernel perhaps follows a host address that these lead to.


class Loaded:
    """A program whose module has been loaded into the current context. Its launches take turns on the host."""

    def __init__(
        self,
        program: Program,
        name: str,
        locate: Callable[[str], tuple[int, int]],
        run: Run,
        cubin: bytes,
        *,
        always_raises: bool,
    ) -> None:
        """Makes room on the stack, and reads where the module has its variables, vtables and functions.

        `name` is the kernel's, for messages. `locate` gives the address and size of a global.
        `run(symbol, blocks, stream, address)` launches another kernel of the module, with one thread in each block.
        `cubin` is needed only if the program has a `stack`. With `always_raises`,
        every launch that can stop waits for its kernel.
        """
        self.program, self.context = program, context.current()
        if program.stack:
            room = stack.make_room(program.stack, cubin)
            if program.stack.is_checked:
                self.context.write(locate(ROOM)[0], struct.pack("q", room))
        self._heap = heap.attached(self.context, locate(HEAP)[0]) if program.uses_heap else None
        self.variables = MirroredVariables(program, locate)
        self._stops = StopRecord(self.context, locate(FAILURE)[0]) if program.reports_failure else None
        self._always_raises = always_raises
        self._host_ranges = HostRanges(self.context, locate(TABLE)[0], name) if program.checks_addresses else None
        vtables, self._callees, disposers = self._read_address_table(run)
        self._interests = dict(program.effects.interests)
        for argument in program.arguments:
            # The analysis counts a read through these as one of the argument.
            for field_key in argument.schema.self_field_keys:
                self._interests.setdefault(field_key, walker.COMPARES)
        self._follows_pointers = bool(self._interests)
        self._planned = {planned.root for planned in program.planned}
        for location in (location for effect in WRITES for location in program.effects[effect]):
            if location.root in self._planned and location.field_key in self._interests:
                self._interests[location.field_key] |= walker.WRITES
        self._add_interests_in_roots()
        self._destination = Destination(self.variables.addresses, vtables, self._is_indexed, disposers)
        self._for_snapshots = Destination({}, vtables, self._is_indexed)
        self._storages = list(self.variables.addresses)
        self._state: Resident | None = None  # This is the image of the variables that have pointers.
        self._scratch = Scratch(self.context)
        self._approved: set[object] = set()  # These findings have passed the checks.
        self._suspects_of: weakref.WeakKeyDictionary[Resident, list[str]] = weakref.WeakKeyDictionary()
        self._in_graphs: set[Resident] = set()
        has_device_variables = program.variables.device_only or any(m.is_on_device for m in self.variables.mirrors)
        self._lock = _device_variables_lock if has_device_variables else threading.RLock()
        self._plans = ThreadPlans(program, self.context, self._destination)
        self._perhaps_written = {
            location
            for location in program.effects[Effect.PERHAPS_WRITTEN]
            if location.field_key.target and location.root not in self._planned
        }
        at_risk = program.effects.roots(Effect.PERHAPS_WRITTEN) - self._planned
        indirect = {mirror.symbol for mirror in self.variables.mirrors if mirror.is_indirect}
        self._roots_at_risk = sorted(program.placement.watched | indirect & at_risk)
        self._compared = program.effects.roots(Effect.COMPARED)

    def _add_interests_in_roots(self) -> None:
        """Has the walk bring what is around each instance that the kernel indexes. A variable needs nothing more."""
        interest_in = self.program.effects.interest_in_root
        interests = [
            (walker.key_of_root(argument.schema.label, argument.schema.root), interest_in(argument.name))
            for argument in self.program.arguments
        ]
        for mirror in self.variables.mirrors:
            if mirror.is_indirect and not mirror.is_whole:
                interests.append((mirror.root.field_key, interest_in(mirror.symbol)))
        for field_key, interest in interests:
            self._interests[field_key] = self._interest(field_key) | interest

    def _interest(self, field_key: FieldKey) -> int:
        return self._interests.get(field_key, 0)

    def _is_indexed(self, field_key: FieldKey) -> bool:
        return bool(self._interest(field_key) & walker.INDEXES)

    def _read_address_table(self, run: Run) -> tuple[dict[str, dict[int, int]], dict[Callee, int], dict[Owned, int]]:
        """Gives the device's vtable pointers of each class by their offsets, its functions, and its disposers' vtables.

        The driver cannot tell these. A generated kernel writes them into a table, in a dummy object for each class.
        """
        address_table = self.program.address_table
        if not (size := address_table.offsets[None]):
            return {}, {}, {}
        memory = Memory(self.context, size)
        self.context.write(memory.address, bytes(size))
        run(generated.ADDRESS_TABLE_KERNEL, max(len(address_table.classes), 1), self.context.stream, memory.address)
        words = self.context.read(memory.address, size).view(np.int64)
        vtables = {}
        for name in address_table.classes:
            dummy = words[address_table.offsets[name] // 8 :][: pointer_maps.size_of(name) // 8]
            vtables[name] = {8 * index: int(dummy[index]) for index in np.flatnonzero(dummy).tolist()}
        first = {entry: int(words[offset // 8]) for entry, offset in address_table.offsets.items() if entry}
        callees = {callee: first[callee] for callee in address_table.callees}
        return vtables, callees, {owned: first[owned] for owned in address_table.disposed}

    def callees_of(self, image: Image) -> Mapping[int, int]:
        """Maps the host address of each function that the image points to, and the kernel may call, to the device's."""
        used = [(field_key, address) for field_key, address in image.findings.callees if self._interest(field_key)]
        named = {
            address: functions.named(address, field_key.target, pointer_maps.program) for field_key, address in used
        }
        return {address: self._callees[callee] for address, callee in named.items() if callee in self._callees}

    def launch(
        self,
        given: Sequence[Given],
        arrays: Sequence[HostArray],
        stream: int,
        start: Start,
        *,
        threads: int,
        waits_anyway: bool,
    ) -> None:
        """Sends the kernel's state and instances, launches it, and does what must follow the launch.

        `given` has the instances among the arguments, in order, and `arrays` the host arrays. `start` launches the
        kernel in `stream`. It is given the parameters of each instance, and the arrays that it has to pass as views.
        `threads` is the size of the grid, and `waits_anyway` says that Numba will wait for the kernel.

        Raises `Refusal` before the launch if the kernel cannot use these objects, or cannot be captured. Raises
        `RuntimeError` after it for a stop that was reported, or for a write to data that all threads share. Raises
        `NeedsAddressChecks` if the kernel may follow an address that was not copied, unless it is the checked build.
        """
        if not self.context.is_alive:
            raise RuntimeError("the CUDA context has been reset since this kernel was loaded: define the kernel again")
        with self._lock, ExitStack() as afterwards:
            launch = _Launch(stream, driver.is_capturing(stream), [[] for _ in given], afterwards)
            self._suspect(self.program.effects.computed_from, launch)
            self._check_start(is_captured=launch.is_captured)
            self.variables.demand_data_guards()
            statics = self.variables.statics_to_hand_back(is_captured=launch.is_captured)
            self.variables.update_plain(stream, is_captured=launch.is_captured)
            self._send(given, launch)
            for copy in (each for each in given if isinstance(each, Writable) and each in self._in_graphs):
                copy.note_capture()
            if self._planned:
                self._send_plans(launch, threads)
            if self._host_ranges:
                message = object_checks.followed_to_the_host(sorted(launch.suspects) or ["an object"])
                self._host_ranges.update(message, is_captured=launch.is_captured)
            watched = self._watch(launch)
            viewed = host_arrays.viewed(arrays, launch.live, self.variables.addresses) if launch.live else []
            reads_back = bool(self.variables.written or watched or viewed or statics)
            waits = waits_anyway or reads_back or bool(launch.suspects)

            def run() -> None:
                start(launch.parameters, viewed)
                if reads_back:
                    driver.wait_for_stream(stream)
                    self.variables.fetch_written()
                    self.variables.hand_back(statics)
                    self._fetch_arrays(viewed)

            self._run(run, stream, is_captured=launch.is_captured, waits_anyway=waits)
            self._demand_unchanged(watched, viewed)

    def _suspect(self, labels: Collection[str], launch: _Launch) -> None:
        """Notes that the kernel perhaps finds a host address at these labels, which only the checked build may do."""
        if not labels:
            return
        if not self.program.is_editable:
            raise Refusal(object_checks.unchecked_addresses(sorted(labels), "it has files in link="))
        if not self.program.checks_addresses:
            raise NeedsAddressChecks
        launch.suspects.update(labels)

    def _send_plans(self, launch: _Launch, threads: int) -> None:
        """Gives the kernel each planned root's plan, in place of the root's own address."""
        numbers = {argument.name: argument.number for argument in self.program.arguments}
        addresses, launch.spared = self._plans.send(launch.roots, threads, launch.stream, launch.afterwards)
        for planned, address in addresses.items():
            if planned.root in numbers:
                launch.parameters[numbers[planned.root]][-1] = address
            else:
                self.variables.set_cell(planned.cell, address, is_captured=launch.is_captured)

    def _fetch_arrays(self, viewed: Sequence[ViewedArray]) -> None:
        for array, _, address in (each for each in viewed if each.is_read_back):
            host_bytes(array.__array_interface__["data"][0], array.nbytes)[:] = self.context.read(address, array.nbytes)
        if viewed:
            self._forget_what_was_sent()

    def _forget_what_was_sent(self) -> None:
        """Has the next launch send everything again, as the kernel that has just ended may have changed some of it."""
        if not self.variables.is_in_a_graph:  # A graph would go on using the old image.
            driver.wait_for_all_launches()
            self._state = None
        self._scratch.forget_contents()
        self.variables.forget_what_was_sent()

    def launch_without_state(self, stream: int, start: Callable[[], None], *, waits_anyway: bool) -> None:
        """Is a quicker `launch`, for a kernel that can stop and has nothing to send but its parameters."""
        with self._lock:
            is_captured = driver.is_capturing(stream)
            self._check_start(is_captured=is_captured)
            self._run(start, stream, is_captured=is_captured, waits_anyway=waits_anyway)

    def fixed_parameters(self, given: Sequence[Resident]) -> list[list[int]] | None:
        """Gives the parameters of these instances for any number of launches, or None if each has more to do."""
        if self.program.has_duties or self._planned or self._perhaps_written or self._roots_at_risk:
            return None
        with suppress(NeedsAddressChecks), self._lock, ExitStack() as afterwards:
            self._send(given, launch := _Launch(0, False, [[] for _ in given], afterwards))
            return launch.parameters
        return None

    def _check_start(self, *, is_captured: bool) -> None:
        if is_captured and (self.variables.written or self._stops and self._always_raises):
            raise cannot_be_captured("it waits for the kernel, to read a __device__ variable or a failure")
        if self._heap:
            self._heap.prepare(is_captured=is_captured)
        if self._stops and self._stops.is_armed:  # Ctrl-C has cut the last launch short.
            self._raise_any(self._stops.collect())

    @functools.cached_property
    def _may_hang_after_a_stop(self) -> bool:
        return spin_waits.may_wait_for_an_ended_thread(self.program.ptx)

    def _run(self, run: Callable[[], None], stream: int, *, is_captured: bool, waits_anyway: bool) -> None:
        """Calls `run`, which launches the kernel, so that a stop in it either raises from here or traps."""
        if self._stops is None:
            return run()
        may_wait = not is_captured and (waits_anyway or stop_reports.is_waiting_wanted())
        if not (self._always_raises or may_wait and not self._may_hang_after_a_stop):
            self._stops.note_asynchronous_launch(stream, is_captured=is_captured)
            return run()
        self._stops.arm(stream)
        try:
            run()
        except BaseException:
            stop = None
            with suppress(RuntimeError):  # If the context is gone, the first error says more of the cause.
                stop = self._stops.collect()
            self._raise_any(stop)
            raise
        self._raise_any(self._stops.collect())

    def _raise_any(self, stop: str | None) -> None:
        if stop is not None:
            self.variables.forget_unfinished_statics()
            self._forget_what_was_sent()  # A thread may write anywhere on its way to a stop.
            raise stop_reports.Stopped(stop)

    def _send(self, given: Sequence[Given], launch: _Launch) -> None:
        """Sends the instances and the variables with pointers, and fills in the launch's parameters.

        The variables' image is kept between launches, and the instances' is not. Where the two share memory they are
        traversed as one, so that what is one object on the host is one on the device.
        """
        adopted = {argument.number: argument for argument in self.program.arguments}
        walked: list[tuple[Argument, Root]] = []
        for number, value in enumerate(given):
            argument = adopted.get(number)
            if argument is None:
                launch.parameters[number] = [0] * (1 + arguments.word_count(_root_of(value).size))
            elif isinstance(value, Resident):
                self._send_resident(argument, value, launch)
            elif self._needs_an_image(argument, value, given):
                walked.append((argument, value))
            else:
                launch.parameters[number] = arguments.straight_from_the_host(value)
        self._check_plain_variables(launch)
        mirrors = [mirror for mirror in self.variables.linked if mirror.on_host.is_initialised]
        names, roots = [argument.name for argument, _ in walked], [root for _, root in walked]
        image = self._walk(names, roots, launch) if walked else None
        if mirrors:
            symbols, variables = [mirror.symbol for mirror in mirrors], [mirror.root for mirror in mirrors]
            state = self._walk(symbols, variables, launch)
            # A pointer with unknown bounds may yet turn out to lead into the other image.
            is_joint = image is not None and (
                graph_checks.overlap(state.blocks(), image.blocks())
                or bool(state.findings.uncopied | image.findings.uncopied)
            )
            if launch.is_captured and (is_joint or not all(mirror.is_const for mirror in mirrors)):
                raise cannot_be_captured(f"{mirrors[0].name} holds pointers. Pass it as an argument, with to_device.")
            state = self._walk(symbols + names, variables + roots, launch) if is_joint else state
            copy = self._keep_state(state, launch)
            launch.roots |= {symbol: (copy, number) for number, symbol in enumerate(symbols)}
            self.variables.update_linked(mirrors, copy, is_captured=launch.is_captured)
            if is_joint:
                return self._pass(walked, copy, len(mirrors), launch)
        if image:
            self._pass(walked, self._send_for_one_launch(image, walked, launch), 0, launch)

    def _check_plain_variables(self, launch: _Launch) -> None:
        """Looks for host addresses in the variables that have no pointers, and so are in no image."""
        strays = self.program.effects.strays
        if strays and (own := [m for m in self.variables.plain if m.symbol in strays and m.on_host.is_initialised]):
            image = Image([mirror.root for mirror in own], pointer_maps, self._interest)
            self._suspect(self._suspects_in([mirror.symbol for mirror in own], image), launch)

    def _needs_an_image(self, argument: Argument, root: Root, given: Sequence[Given]) -> bool:
        """Says whether an instance's words are not enough. Refuses one that is changed and has an alias."""
        placement = self.program.placement
        if argument.name in placement.changed:
            others = [v for number, v in enumerate(given) if number != argument.number and isinstance(v, Root)]
            spans = [(other.address, other.address + other.size, "another argument") for other in others]
            spans += [(*mirror.storage[:2], mirror.name) for mirror in self.variables.mirrors]
            graph_checks.demand_separate(root, spans)
        may_be_pointed_to = argument.name in placement.perhaps_changed and self._follows_pointers
        is_in_memory = argument.name in placement.in_place or not argument.word_count
        may_have_addresses = pointer_maps.has_pointers(root.type_name) or argument.name in self.program.effects.strays
        return is_in_memory or may_be_pointed_to or may_have_addresses

    def _walk(self, names: Sequence[str], roots: Sequence[Root], launch: _Launch) -> Image:
        image = Image(roots, pointer_maps, self._interest, self._storages)
        self._approve(names, image)
        self._demand_no_pointer_to_per_thread(names, image)
        self._suspect(self._suspects_in(names, image), launch)
        return image

    def _suspects_in(self, names: Sequence[str], image: Image, resident: Resident | None = None) -> list[str]:
        """Gives the labels of where the kernel perhaps finds an address that was not copied."""
        if not image.findings.doubtful and not self.program.effects.strays:
            return []
        snapshot, trusted = resident.whole_segments if resident else None, self.variables.holds_device_pointers()
        return hidden_addresses.suspects(
            self.program.effects, names, image, snapshot, trusted, self.program.is_editable
        )

    def _demand_no_pointer_to_per_thread(self, names: Sequence[str], image: Image) -> None:
        """Refuses a pointer to a `per_thread` variable, as it would lead to the value that all threads start from."""
        unplanned = self.program.variables.per_thread - self._planned
        for mirror in (mirror for mirror in self.variables.mirrors if mirror.symbol in unplanned):
            if mirror.symbol in names:
                findings, number = image.findings, names.index(mirror.symbol)
                is_entered = any(
                    incoming_pointer[0] == number
                    for incoming_pointer in (*findings.incoming_pointers, *findings.self_pointers)
                )
            else:
                is_entered = graph_checks.overlap(image.blocks(), [mirror.storage[:2]])
            if is_entered:
                raise Refusal(object_checks.pointer_into_per_thread(mirror.name))

    def _approve(self, names: Sequence[str], image: Image) -> None:
        key = *names, image.findings
        if key not in self._approved:
            trusted = self.variables.holds_device_pointers()
            graph_checks.demand_usable(self.program, names, image.roots, image.findings, trusted)
            if len(self._approved) >= _MOST_APPROVED:
                self._approved.clear()
            self._approved.add(key)

    def _keep_state(self, image: Image, launch: _Launch) -> Copy:
        """Gives the device's copy of the variables' image, which is sent again only if it has changed."""
        segments, old = image.gather(whole=True), self._state
        is_same = old and old.image.roots == image.roots and all(map(np.array_equal, old.segments, segments))
        if not is_same:
            if old and launch.is_captured:
                raise cannot_be_captured(
                    "a variable has changed since the kernel's last launch. Launch it once before."
                )
            if old:
                driver.wait_for_all_launches()
            self._state = Resident(image, segments)
        assert self._state
        launch.copies.append(self._state.copy_for(self, self._destination))
        launch.live.append(launch.copies[-1])
        return launch.copies[-1]

    def _send_resident(self, argument: Argument, resident: Resident, launch: _Launch) -> None:
        """Passes a `to_device` copy. It is a snapshot, so its pointers do not go to the kernel's variables."""
        resident.demand_context()
        if not resident.is_ready_for(self):
            self._approve([argument.name], resident.image)
            if not self._suspects_of.get(resident):
                self._suspects_of[resident] = self._suspects_in([argument.name], resident.image, resident)
            for mirror in (mirror for mirror in self.variables.mirrors if mirror.symbol in self._compared):
                if graph_checks.overlap(resident.image.blocks(), [mirror.storage[:2]]):
                    raise Refusal(
                        f"The kernel compares the address of {mirror.name}, and a to_device copy has its own copy of "
                        "that. Pass the object itself."
                    )
        self._suspect(self._suspects_of[resident], launch)
        copy = resident.copy_for(self, self._for_snapshots)
        if launch.is_captured:
            self._in_graphs.add(resident)  # Nothing tells us when the graph goes.
        if not argument.is_writable:
            launch.copies.append(copy)
        launch.roots[argument.name] = copy, 0
        address = copy.linked_at + resident.image.offset_of(0)
        launch.parameters[argument.number] = arguments.from_copy(argument, copy, 0, address)

    def _send_for_one_launch(self, image: Image, walked: Sequence[tuple[Argument, Root]], launch: _Launch) -> Copy:
        """Relocates an image and sends it to scratch memory, unless the parameters can hold all of it."""
        in_place = self.program.placement.in_place
        gathered, plain = image.gather()
        linked, linked_at = gathered.copy(), 0
        needs_memory = image.has_pointers or any(a.name in in_place or not a.word_count for a, _ in walked)
        if needs_memory:
            if launch.is_captured:
                raise cannot_be_captured(f"its {walked[0][1].label} is copied at each launch. Pass it with to_device.")
            size = image.linked_size + image.plain_size
            linked_at = self._scratch.room(size, image.align, launch.stream, launch.afterwards)
        copy = Copy(image, gathered, linked, linked_at, linked_at + image.linked_size)
        image.relocate(gathered, linked, (copy.linked_at, copy.plain_at), self._destination, self.callees_of(image))
        if needs_memory:
            self._scratch.send(linked_at, np.concatenate([linked, plain]), launch.stream)
            context.send_large_blocks(image, copy.plain_at, launch.stream)
            launch.copies.append(copy)
            launch.live.append(copy)
        return copy

    def _pass(self, walked: Sequence[tuple[Argument, Root]], copy: Copy, first: int, launch: _Launch) -> None:
        """Sets the parameters of these instances, which are the roots of the copy from the number `first` on."""
        for number, (argument, root) in enumerate(walked, first):
            address, launch.roots[argument.name] = copy.linked_at + copy.image.offset_of(number), (copy, number)
            for storage, on_device in self.variables.addresses.items():
                if storage.start <= root.address < storage.end:
                    address = on_device + root.address - storage.start
            launch.parameters[argument.number] = arguments.from_copy(argument, copy, number, address)

    def _watch(self, launch: _Launch) -> list[tuple[int, np.ndarray, str]]:
        """Reads the shared memory that the kernel perhaps writes, and gives each part's address, bytes and name.

        The analysis could neither prove nor rule out these writes, so `_demand_unchanged` looks after the launch.
        """
        ranges = dict(launch.spared)
        if self._perhaps_written:
            for copy in launch.copies:
                if at_risk := {location.field_key for location in self._perhaps_written} & copy.image.findings.copied:
                    labels = " or ".join(sorted({field_key.label for field_key in at_risk})[:3])
                    ranges |= dict.fromkeys(copy.ranges(), f"the memory that {labels} leads to")
        for copy, number in (launch.roots[name] for name in self._roots_at_risk if name in launch.roots):
            root = copy.image.roots[number]
            if block := copy.image.block_overlapping(root.address, root.address + max(root.size, 1)):
                ranges[copy.linked_at + block.start + block.shift, block.end - block.start] = root.label
        if not ranges and not self.variables.watched:
            return []
        if launch.is_captured:
            raise cannot_be_captured("it checks afterwards that the kernel has not written to the host's data")
        driver.wait_for_all_launches()
        ranges |= self.variables.watched_ranges()
        return [(address, self.context.read(address, size), name) for (address, size), name in ranges.items()]

    def _demand_unchanged(self, watched: Sequence[tuple[int, np.ndarray, str]], viewed: Sequence[ViewedArray]) -> None:
        """Raises `RuntimeError` if the kernel has written to watched memory, after putting the old bytes back.

        The `viewed` arrays may lie in that memory, and are the kernel's to write.
        """
        for (array, _, at), (address, before, _) in itertools.product(viewed, watched):
            if address <= at < address + len(before):
                before[at - address :][: array.nbytes] = self.context.read(at, array.nbytes)
        changed = [part for part in watched if not np.array_equal(self.context.read(part[0], len(part[1])), part[1])]
        for address, before, _ in changed:
            self.context.write(address, before)
        if changed:
            raise RuntimeError(
                f"The kernel wrote to {changed[0][2]}, of which all its threads share one read-only copy. That may "
                "have raced, so its results are not to be trusted, and the host does not get the write. An "
                "instance may be changed if it comes from per_thread(obj) or to_device(obj, writable=True)."
            )


def _root_of(given: Given) -> Root:
    return given.image.roots[0] if isinstance(given, Resident) else given
