"""Checks a kernel's effects on the variables and objects that its threads share.

In come the effects that the points-to analysis found, and the schemas of the mirrors and arguments. Out goes each
violation of the rule that no write may be lost or race, with its message. Only writes that are certain count here: one
that is merely possible is caught by the launch, which compares the memory before and after.
"""

from collections.abc import Iterator

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis import critical_sections
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.linked import Analysed
from cppyy_cuda.link.obstacles import Cause, Obstacle
from cppyy_cuda.link.program import Parts
from cppyy_cuda.marshal.image import IN_ROOT


def _violation(sentence: str, symbol: str = "", advice: str = "") -> Obstacle:
    return Obstacle(Cause.OTHER, sentence, advice=advice, symbol=symbol)


def violations(analysed: Analysed, parts: Parts) -> Iterator[Obstacle]:
    """Gives every violation other than the `lost_writes`, with no frames, in the same order in each process."""
    effects = analysed.effects
    if analysed.planned(parts.variables) and analysed.linked.kernel.has_other_code:
        yield _violation(
            "In a kernel with files in link=, a thread cannot have its own copy of what an object points to."
        )
    yield from _of_locks(analysed, parts)
    yield from _of_variables(analysed, parts)
    yield from map(_violation, filter(None, _of_arguments(analysed)))
    for schema in analysed.all_schemas:
        for field_key in sorted(field_key for field_key, callee in schema.callees if not callee.name):
            if field_key in effects.field_keys(Effect.READ):
                yield _violation(object_checks.unnamed_callee(field_key))
    if effects.reads_use_count:
        for field_key in sorted({each.field_key for each in effects[Effect.COUNTED] - effects[Effect.WRITTEN]}):
            yield _violation(
                f"The kernel asks for a use_count, and may copy or drop {field_key.label}. A shared_ptr from the host "
                "keeps the host's count on the device, so the answer could be wrong.",
                advice="Give each thread its own count with per_thread.",
            )


def _of_locks(analysed: Analysed, parts: Parts) -> Iterator[Obstacle]:
    """A mutex does nothing on the device, so it may not guard a write to memory that other checks let threads share."""
    known, arguments = parts.variables, analysed.linked.kernel.arguments
    writable = {*known.device_only, *(argument.name for argument in arguments if argument.is_writable)}
    writable |= {symbol for symbol, mirror in known.mirrors.items() if mirror.is_on_device}
    copied = {IN_ROOT}.union(*(schema.copied for schema in analysed.all_schemas))
    for location in analysed.effects.written_under_locks:
        if location is None or location.root in writable or not (location.is_owned or location.field_key in copied):
            yield _violation(
                "The kernel may write to an array, or to other memory that its threads share, while it holds a mutex. "
                "A mutex keeps no thread out on the GPU.",
                critical_sections.LOCKING_FUNCTION,
                "Use an atomic operation, or write after the mutex is unlocked.",
            )
            return


def _of_variables(analysed: Analysed, parts: Parts) -> Iterator[Obstacle]:
    linked, effects = analysed.linked, analysed.effects
    mirrors = linked.mirrors(parts.variables.mirrors)
    names = {symbol: mirror.name for symbol, mirror in mirrors.items() if not mirror.is_on_device}
    names |= parts.variables.unwritable
    copied_per_thread = analysed.thread_copies(parts.variables)
    planned = {each.root for each in analysed.planned(parts.variables)}
    for symbol in sorted(copied_per_thread & effects.roots(Effect.ATOMIC)):
        yield _violation(f"The kernel does an atomic operation on {names[symbol]}, which is per_thread.", symbol)
    for variable in (symbol for symbol in linked.reached if not symbol.is_function):
        for symbol in sorted(copied_per_thread & {name for name, _ in variable.mentions}):
            yield _violation(object_checks.pointer_into_per_thread(names[symbol]), symbol)
    written = effects.roots(Effect.WRITTEN) & names.keys() - copied_per_thread - planned - linked.kernel.captured.keys()
    for symbol in sorted(written):
        sentence = (
            f"The kernel writes to {names[symbol]}, a global or static that all its threads would share and race on."
        )
        if symbol in effects.roots(Effect.ATOMIC):  # Its threads are meant to share it, and a copy would be refused.
            sentence = f"The kernel writes to {names[symbol]} atomically, but the host would not get the result."
            yield _violation(sentence, symbol, "Declare such a variable __device__, or pass an array in its place.")
        else:
            yield _shared_write(sentence, symbol, names[symbol], analysed)
    for symbol in sorted(analysed.indirect) if linked.kernel.has_other_code else ():
        yield _violation(f"The kernel indexes {names[symbol]} and has files in link=. Pass the object as an argument.")
    for symbol, mirror in mirrors.items():
        # Only a launch can tell a pointer to another `__device__` variable from one to host memory.
        copied = set() if mirror.is_on_device else analysed.schemas[symbol].copied
        if not mirror.on_host.is_initialised and pointer_maps.has_pointers(mirror.type_name):
            if symbol in copied_per_thread:  # Each thread builds its own.
                continue
            copied = effects.field_keys(Effect.WRITTEN)  # All that the device builds for it is shared too.
        is_instance, is_own = symbol in linked.kernel.captured, symbol in planned
        behind = [] if is_own else object_checks.on_the_host(symbol, copied, effects, Effect.WRITTEN)
        if behind and not is_instance and not mirror.is_on_device and symbol not in written:
            yield _shared_write(object_checks.lost_write(behind[0].label), symbol, mirror.name, analysed)
        if behind and not mirror.is_on_device:
            continue  # For an instance it is one of the `lost_writes`.
        if cause := object_checks.check_use_of(
            symbol, mirror.name, copied, effects, is_instance=is_instance, is_writable=False, is_own=is_own
        ):
            yield _violation(cause, symbol)


def _shared_write(sentence: str, symbol: str, name: str, analysed: Analysed) -> Obstacle:
    if analysed.linked.kernel.has_other_code:
        return _violation(sentence, symbol, "With files in link=, `per_thread` cannot help. Make it a parameter.")
    return Obstacle(Cause.SHARED_WRITE, sentence, subject=name, symbol=symbol)


def _of_arguments(analysed: Analysed) -> Iterator[str]:
    """Gives a message for each check of each argument, which is empty if the check passes."""
    effects, placement = analysed.effects, analysed.placement
    lost = {root for root, _ in lost_writes(analysed)}
    for argument in (argument for argument in analysed.linked.kernel.arguments if argument.name not in lost):
        name, schema, is_own = argument.name, argument.schema, argument.name in placement.planned
        yield object_checks.check_use_of(
            name,
            schema.label,
            schema.copied,
            effects,
            is_instance=True,
            is_writable=argument.is_writable,
            is_own=is_own,
        )
        if name in placement.perhaps_changed:
            yield object_checks.check_incoming_pointers(schema.label, schema.incoming_pointers, effects)


def lost_writes(analysed: Analysed) -> Iterator[tuple[str, str]]:
    """Gives each instance that the kernel is shown to change though it is read-only: its root's name, and the cause."""
    kernel, effects = analysed.linked.kernel, analysed.effects
    ordinary = (a for a in kernel.arguments if not a.is_writable and not a.schema.is_per_thread)
    instances = [(argument.name, f"its {argument.schema.label} argument", argument.schema) for argument in ordinary]
    for symbol, mirror in kernel.captured.items():
        if symbol in analysed.schemas and not mirror.is_per_thread:
            instances.append((symbol, mirror.name, analysed.schemas[symbol]))
    for root, what, schema in instances:
        if root in effects.roots(Effect.WRITTEN):
            also = "".join(f" ({key.label} points to it too)" for key in sorted(schema.incoming_pointers)[:1])
            yield root, f"The kernel changes {what}{also}, which is read-only: the change would not reach the host."
        elif field_keys := object_checks.on_the_host(root, schema.copied, effects, Effect.WRITTEN):
            yield root, object_checks.lost_write(field_keys[0].label)
