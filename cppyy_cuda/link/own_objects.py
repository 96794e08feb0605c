"""Decides which `per_thread` roots need a deep copy in each thread, by a plan that each launch makes.

In come a kernel's effects. A root needs no plan if the kernel does not write it, and none if a copy of its own bytes is
enough, which the compiled Python makes of an argument and link/passes/per_thread.py of a variable.
"""

from typing import NamedTuple

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal.image import IN_ROOT
from cppyy_cuda.marshal.mirrors import cell_of

ROOM = 1024  # Each planned root has so many bytes of a thread's stack.
WRITES = Effect.WRITTEN, Effect.PERHAPS_WRITTEN


class Planned(NamedTuple):
    """A root that each thread copies by a plan. The address of the plan is in a parameter, or else in the cell."""

    root: str  # This is its name in the effects.
    parameter: int | None = None  # For an argument, this is the position of its address among the kernel's parameters.
    is_variable: bool = False  # The code goes on using it by its symbol. It gets any other through the cell.
    stays_on_the_stack: bool = False  # The copy is known to fit in `ROOM`, so the kernel needs no heap for it.

    @property
    def cell(self) -> str:
        """The symbol of a variable of eight bytes."""
        return cell_of(self.root if self.parameter is None else f"cppyy_cuda_parameter_{self.parameter}")


def is_written(root: str, effects: Effects) -> bool:
    """Says whether the kernel may write a root, or anything that it leads to."""
    return any(location.root == root for effect in WRITES for location in effects[effect])


def is_written_behind(root: str, effects: Effects) -> bool:
    """Says whether the kernel may write anything that a root leads to."""
    locations = (location for effect in WRITES for location in effects[effect])
    return any(location.root == root and location.field_key != IN_ROOT for location in locations)


def needs_a_plan(argument: Argument, effects: Effects) -> bool:
    """Says whether an argument is `per_thread` and written, and a copy of its bytes in the thread's frame won't do."""
    name, schema = argument.name, argument.schema
    if not schema.is_per_thread or not is_written(name, effects):
        return False
    may_be_overrun = name in effects.roots(Effect.INDEXED) and not schema.is_whole
    addressed = effects.roots(Effect.GLOBAL, Effect.STRAYED, Effect.RELATIVE)
    needs_its_address = name in addressed or bool(schema.incoming_pointers)
    is_small = 0 < pointer_maps.size_of(schema.root) <= ROOM and not pointer_maps.hidden_class(schema.root)
    return is_written_behind(name, effects) or may_be_overrun or needs_its_address or not is_small


def of_argument(argument: Argument, effects: Effects) -> Planned:
    """Describes an argument that needs a plan."""
    off_the_stack = (location.root for effect in (Effect.FREED, Effect.GLOBAL) for location in effects[effect])
    stays = argument.schema.is_small and argument.name not in off_the_stack
    return Planned(argument.name, argument.first_parameter + argument.word_count, stays_on_the_stack=stays)
