"""Decides for each instance among a kernel's arguments whether the threads share it where it is, or each has a copy."""

from collections.abc import Sequence
from dataclasses import dataclass

from cppyy_cuda import disk_cache
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target


@dataclass(frozen=True)
class Placement:
    """Each set has the names of arguments."""

    in_place: frozenset[str]
    changed: frozenset[str] = frozenset()
    perhaps_changed: frozenset[str] = frozenset()
    with_atomics: frozenset[str] = frozenset()


def first(arguments: Sequence[Argument]) -> Placement:
    """What the kernel does to an argument shows only while it is in place."""
    return Placement(frozenset(argument.name for argument in arguments if argument.may_stay))


def best(arguments: Sequence[Argument], effects: Effects) -> Placement:
    """A small argument is quickest among the parameters, unless it is indexed or its address matters."""
    writable = {argument.name for argument in arguments if argument.is_writable}
    names = {argument.name for argument in arguments} - writable
    changed = names & effects.roots(Effect.WRITTEN)
    perhaps_changed = names & effects.roots(Effect.PERHAPS_WRITTEN) | changed | names - first(arguments).in_place
    large = {argument.name for argument in arguments if not argument.word_count}
    staying = (large | names & effects.roots(Effect.INDEXED, Effect.COMPARED)) - perhaps_changed | writable
    with_atomics = names & effects.roots(Effect.ATOMIC)
    return Placement(*map(frozenset, (staying, changed, perhaps_changed, with_atomics)))


def code(arguments: Sequence[Argument], placement: Placement, target: Target) -> tuple[bytes, ...]:
    """Gives the functions through which the compiled Python learns the decision."""
    if not arguments:
        return ()
    source = "".join(
        f'extern "C" __device__ int {argument.switch}() {{ return {int(argument.name in placement.in_place)}; }}\n'
        for argument in arguments
    )
    options = ["--minimal", *target.options]
    name = disk_cache.key("placement", source, options, compiler.identity())
    return (disk_cache.remembered(name, lambda: compiler.code_of(source, options)),)
