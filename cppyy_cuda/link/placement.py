"""Decides for each instance among a kernel's arguments whether the threads share it, or each has its own copy.

An instance that stays *in place* is used where the launch has put it in device memory. Any other is copied by each
thread, which is quicker for a small one, and lets the thread change one that is `per_thread`.
The compiled Python has both ways, behind a call of a switch
function. The switches are linked in as constants, and the optimiser drops the way that is not taken. The first link
leaves all that it can in place, the points-to analysis shows what the kernel does to them, and `best` then decides.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from cppyy_cuda import disk_cache
from cppyy_cuda.link import own_objects
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal.image import IN_ROOT
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target


@dataclass(frozen=True)
class Placement:
    """Where a kernel's instance arguments are, and the facts behind that. Each set has the names of arguments."""

    in_place: frozenset[str]
    changed: frozenset[str] = frozenset()  # Each thread writes to its copy of these.
    perhaps_changed: frozenset[str] = frozenset()  # It may write to its copy of these, which include the former.
    planned: frozenset[str] = frozenset()  # These are in place, until each thread copies them by a plan.
    watched: frozenset[str] = frozenset()  # These are in place and read-only, but a write cannot be ruled out.


def first(arguments: Sequence[Argument]) -> Placement:
    """Gives the placement for the first link. All that can stay do, as the analysis sees no effects on a copy."""
    return Placement(frozenset(argument.name for argument in arguments if argument.may_stay))


def best(arguments: Sequence[Argument], effects: Effects, pinned: Set[str] = frozenset()) -> Placement:
    """Gives the placement that the effects of the first link call for.

    A `per_thread` argument that may be changed is copied, unless that takes a plan. Any other that may be changed
    stays, so that the write is kept or seen. Of those that are only read, a small one is quickest as a copy, which can
    live in registers, unless the kernel has a use for its address that a copy spoils. The `pinned` ones stay anyhow.
    """
    writable = {argument.name for argument in arguments if argument.is_writable}
    own = {argument.name for argument in arguments if argument.schema.is_per_thread}
    written, may_stay = effects.roots(*own_objects.WRITES), first(arguments).in_place
    planned = {argument.name for argument in arguments if own_objects.needs_a_plan(argument, effects)}
    planned |= own & written & pinned
    copied = (own - planned) & written | {argument.name for argument in arguments} - may_stay
    large = {argument.name for argument in arguments if not argument.word_count}
    addressed = effects.roots(Effect.INDEXED, Effect.COMPARED, Effect.GLOBAL, Effect.STRAYED, Effect.SUBSCRIPTED)
    staying = may_stay & (large | addressed | written | writable | planned | pinned) - copied
    watched = staying & written - writable - own
    return Placement(*map(frozenset, (staying, copied & effects.roots(Effect.WRITTEN), copied, planned, watched)))


def to_be_pinned(arguments: Sequence[Argument], chosen: Placement, effects: Effects) -> frozenset[str]:
    """Gives the copied arguments that must stay in place after all, as `effects` has a write through their pointers.

    `effects` are those of the link with the copies. The first link had no such write, so it is a false positive: where
    the optimiser no longer forwards a store to its load, the flow-insensitive analysis merges a node that the thread
    has added to a list with the host's nodes.
    """
    written_behind = {location.root for location in effects[Effect.WRITTEN] if location.field_key != IN_ROOT}
    return (first(arguments).in_place - chosen.in_place) & written_behind


def switches(arguments: Sequence[Argument], in_place: frozenset[str], target: Target) -> tuple[bytes, ...]:
    """Gives the object that defines each argument's switch function, or none if there are no arguments."""
    if not arguments:
        return ()
    source = "".join(
        f'extern "C" __device__ int {argument.switch}() {{ return {int(argument.name in in_place)}; }}\n'
        for argument in arguments
    )
    options = ["--minimal", *target.options]
    name = disk_cache.key("placement", source, options, compiler.identity())
    return (disk_cache.remembered(name, lambda: compiler.code_of(source, options)),)
