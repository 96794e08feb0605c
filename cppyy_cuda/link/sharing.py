"""Checks what a linked kernel does to the variables and objects that its threads share."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.program import Parts
from cppyy_cuda.link.stages import Linked
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.image import Schema


class Objection(NamedTuple):
    cause: str
    symbol: str = ""  # The way to this variable is shown, and then the advice.
    advice: str = ""


def objections_to(linked: Linked, parts: Parts, schemas: Mapping[str, Schema]) -> Iterator[Objection]:
    effects = linked.effects(schemas, parts.transferred.address_table)
    yield from _of_variables(linked, parts, schemas, effects)
    yield from map(Objection, filter(None, _of_arguments(linked, effects)))
    for schema in (*schemas.values(), *(argument.schema for argument in linked.kernel.arguments)):
        for field_key in sorted(field_key for field_key, callee in schema.callees if not callee.name):
            if field_key in effects.field_keys(Effect.READ):
                yield Objection(object_checks.unnamed_callee(field_key))
    if parts.reads_use_count:
        for field_key in sorted(effects.field_keys(Effect.COUNTED)):
            yield Objection(
                f"The kernel asks for a use_count, and may copy or drop {field_key.label}. A shared_ptr "
                "from the host keeps "
                "the host's count on the device, so the answer could be wrong."
            )


def _of_variables(linked: Linked, parts: Parts, schemas: Mapping[str, Schema], effects: Effects) -> Iterator[Objection]:
    mirrors = linked.mirrors(parts.variables.mirrors)
    names = {symbol: mirror.name for symbol, mirror in mirrors.items() if not mirror.is_on_device}
    names |= parts.variables.unwritable
    own_copies = linked.own_copies(parts.variables, effects)
    for symbol in sorted(own_copies & effects.roots(Effect.ATOMIC)):
        yield Objection(f"The kernel does an atomic operation on {names[symbol]}, which is per_thread.", symbol)
    for variable in (symbol for symbol in linked.reached if not symbol.is_function):
        for symbol in sorted(own_copies & {name for name, _ in variable.mentions}):
            yield Objection(object_checks.pointer_into_per_thread(names[symbol]), symbol)
    for symbol in sorted(effects.roots(Effect.WRITTEN) & names.keys() - own_copies):
        yield Objection(
            f"The kernel writes to {names[symbol]}, a global or static that all its threads would share and race on.",
            symbol,
            f"cppyy_cuda.configure(per_thread=[{names[symbol]!r}]) gives each thread a copy. Each starts from the same "
            "value, so all would get the same numbers from a random generator.",
        )
    for symbol, mirror in mirrors.items():
        # Only a launch can tell a pointer to another `__device__` variable from one to host memory.
        copied = set() if mirror.is_on_device else schemas[symbol].copied
        if not mirror.home.is_initialised and pointer_maps.has_pointers(mirror.type_name):
            copied = effects.field_keys(Effect.WRITTEN)  # All that the device builds for it is shared too.
        if cause := object_checks.check_use_of(symbol, mirror.name, copied, effects, is_writable=False):
            yield Objection(cause, symbol)


def _of_arguments(linked: Linked, effects: Effects) -> Iterator[str]:
    for argument in linked.kernel.arguments:
        name, schema = argument.name, argument.schema
        if name in linked.placement.with_atomics:
            yield (
                f"The kernel does an atomic operation on a member of its {schema.label} argument, of which each thread "
                "has its own copy. For one that all threads share, pass cppyy_cuda.to_device(obj, writable=True)."
            )
        yield object_checks.check_use_of(name, schema.label, schema.copied, effects, is_writable=argument.is_writable)
        if name in linked.placement.perhaps_changed:
            yield object_checks.check_incoming_pointers(schema.label, schema.incoming_pointers, effects)
