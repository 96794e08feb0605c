"""A kernel between the link and the finished program: `Linked` before the points-to analysis, `Analysed` after it.

pipeline.py makes both. They change no code. From the symbol graph and the effects, they answer the questions that
resolution, the checks and assembly have in common, such as what is reached and what each thread needs a copy of.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import own_objects
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.analysis.publishing import ALLOCATING
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.own_objects import Planned
from cppyy_cuda.link.passes import stack
from cppyy_cuda.link.passes.state import PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.placement import Placement
from cppyy_cuda.link.program import FAILURE, Variables
from cppyy_cuda.marshal.image import Schema, fills_its_storage
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc import linker
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL, BASES_KERNEL, AddressTable


@dataclass(frozen=True, eq=False)
class Linked:
    """The PTX of a kernel with some compiled C++, after the passes that follow the link."""

    kernel: Kernel
    objects: tuple[bytes, ...]
    target: Target
    stopped: Mapping[str, Stop]  # These symbols have been replaced by stops.
    in_place: frozenset[str]  # In this link, the threads share the arguments of these names.
    switches: tuple[bytes, ...]  # These objects tell the compiled Python so.
    from_linker: PtxCode
    code: PtxCode

    @property
    def is_edited(self) -> bool:
        """Whether a pass has changed the linker's PTX."""
        return self.code.texts != self.from_linker.texts

    @property
    def is_small(self) -> bool:
        """Whether a link of the same objects is sure to be short, so that it needs no worker to watch over it."""
        return linker.is_small(self.from_linker.texts)

    @property
    def module(self) -> Module:
        return self.code.module

    @property
    def roots(self) -> list[str]:
        """The entry points that run on the device."""
        return [self.kernel.entry, ADDRESS_TABLE_KERNEL]

    @functools.cached_property
    def reached(self) -> list[Symbol]:
        """Every symbol that the roots refer to, directly or not, nearest first."""
        return [self.module.symbols[name] for name in self.module.search(self.roots)]

    @functools.cached_property
    def undefined(self) -> list[Symbol]:
        """The undefined symbols that the roots refer to, and the marks left by a failed check of a base class."""
        undefined = self.module.undefined([*self.roots, BASES_KERNEL])
        return [s for s in undefined if not (self.kernel.can_use_the_pool and s.name in ALLOCATING)]

    @functools.cached_property
    def called_and_undefined(self) -> set[str]:
        """The undefined functions that direct calls lead to, so that no points-to analysis could show them needless."""
        names = {symbol.name for symbol in self.undefined}
        return names and names & self.module.always_called(self.kernel.entry)

    @property
    def allocates(self) -> bool:
        """Says whether the kernel may take memory from the context's pool."""
        return self.kernel.can_use_the_pool and any(symbol.name in ALLOCATING for symbol in self.reached)

    @property
    def defined_variables(self) -> list[Symbol]:
        """The variables among `reached` that the PTX itself defines."""
        return [symbol for symbol in self.reached if symbol.defined and not symbol.is_function]

    @property
    def has_variables(self) -> bool:
        """Says whether the kernel reaches a global variable, other than the compiler's, the stops' and the stack's."""
        return any(
            symbol.kind in ("global", "const")
            and not symbol.is_compiler_constant
            and symbol.name not in (FAILURE, *stack.VARIABLES)
            for symbol in self.reached
        )

    def mirrors(self, known: Mapping[str, Mirror]) -> dict[str, Mirror]:
        """Gives the mirrors that the kernel reaches, out of the `known` ones and its captured instances."""
        known = {**known, **self.kernel.captured}
        return {symbol.name: known[symbol.name] for symbol in self.reached if symbol.name in known}


@dataclass(frozen=True, eq=False)
class Analysed:
    """A link with the input and the result of its points-to analysis, and the placement chosen for its arguments."""

    linked: Linked
    schemas: Mapping[str, Schema]  # There is one for each mirror.
    address_table: AddressTable
    has_unmarked_code: bool
    effects: Effects
    placement: Placement

    @property
    def all_schemas(self) -> list[Schema]:
        """The schemas of all that comes from the host: the mirrors and the arguments."""
        return [*self.schemas.values(), *(argument.schema for argument in self.linked.kernel.arguments)]

    @functools.cached_property
    def needed(self) -> list[Symbol]:
        """The undefined symbols that matter: those of virtual functions that are never called are left out."""
        live, of_checks = self.effects.live, self.linked.module.search([BASES_KERNEL])
        return [s for s in self.linked.undefined if live is None or s.name in live or s.name in of_checks]

    @functools.cached_property
    def indirect(self) -> frozenset[str]:
        """The symbols of the captured instances that the code cannot take for variables.

        Each thread copies those, or the kernel may reach past them and they may have more around them.
        """
        captured = [mirror for symbol, mirror in self.linked.kernel.captured.items() if symbol in self.schemas]
        own = {m.symbol for m in captured if m.is_per_thread and own_objects.is_written(m.symbol, self.effects)}
        indexed = (m for m in captured if not m.is_whole and m.symbol in self.effects.roots(Effect.INDEXED))
        return frozenset(own | {m.symbol for m in indexed if not fills_its_storage(m.root, pointer_maps)})

    def planned(self, variables: Variables) -> tuple[Planned, ...]:
        """Gives the arguments, captured instances and variables that each thread copies by a plan."""
        kernel, effects = self.linked.kernel, self.effects
        planned = [own_objects.of_argument(a, effects) for a in kernel.arguments if a.name in self.placement.planned]
        for symbol in sorted(self.indirect):
            if kernel.captured[symbol].is_per_thread and own_objects.is_written(symbol, effects):
                planned.append(Planned(symbol))
        for symbol in sorted(self.thread_copies(variables) & self.schemas.keys()):
            is_pointed_to = self.schemas[symbol].self_pointers or self.schemas[symbol].incoming_pointers
            if is_pointed_to or own_objects.is_written_behind(symbol, effects):
                planned.append(Planned(symbol, is_variable=True))
        return tuple(planned)

    def thread_copies(self, variables: Variables) -> frozenset[str]:
        """Gives the `per_thread` and `thread_local` variables that each thread copies. One only read needs no copy."""
        written = self.effects[Effect.WRITTEN] | self.effects[Effect.PERHAPS_WRITTEN]
        thread_locals = {symbol for symbol, mirror in variables.mirrors.items() if mirror.on_host.thread}
        own = variables.per_thread if self.linked.kernel.has_other_code else variables.per_thread | thread_locals
        return own & {location.root for location in written}
