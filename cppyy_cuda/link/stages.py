"""A kernel's C++ at each stage: what the kernel needs, the compiled parts, and the linked program."""

import re
from collections.abc import Mapping, Sequence

from cppyy_cuda import settings
from cppyy_cuda.link import placement
from cppyy_cuda.link.analysis import points_to
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.passes import error_paths, per_thread, stack, stops
from cppyy_cuda.link.passes.stack import Stack
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.placement import Placement
from cppyy_cuda.link.program import FAILURE, FAILURE_SIZE, Parts, Program, Variables
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx.symbol_graph import Module, Symbol, size_and_alignment, without_dead_frames
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.generated import AddressTable


class Linked:
    """A kernel with some objects, and with its instances in some placement."""

    def __init__(
        self,
        kernel: Kernel,
        objects: Sequence[bytes],
        target: Target,
        stopped: Mapping[str, Stop],
        placed: Placement | None = None,
    ) -> None:
        self.kernel, self.objects, self.target, self.stopped = kernel, tuple(objects), target, stopped
        self.placement = placed or placement.first(kernel.arguments)
        self._switches = placement.code(kernel.arguments, self.placement, target)
        texts = tuple(kernel.link([*objects, *self._switches]))
        self.ptx = tuple(map(without_dead_frames, texts))
        self.module = Module(*self.ptx)
        self._roots = [kernel.entry, generated.ADDRESS_TABLE_KERNEL]
        if not kernel.has_other_code:  # Other code is linked from the objects, which cannot be changed.
            self._put_in_stops()
        self.is_edited = self.ptx != texts
        self.reached = [self.module.symbols[name] for name in self.module.search(self._roots)]
        self.undefined = self.module.undefined([*self._roots, generated.BASES_KERNEL])
        self._traced: tuple[object, Effects] | None = None

    def _change_to(self, texts: Sequence[str]) -> None:
        if tuple(texts) != self.ptx:
            self.ptx, self.module = tuple(texts), Module(*texts)

    def _put_in_stops(self) -> None:
        entry, made = self.kernel.entry, set(self.stopped.values())
        if made:
            self._change_to([stops.in_place_of(text, self.stopped) for text in self.ptx])
        texts, at_cuts = error_paths.without_error_paths(
            self.ptx, self.module, entry, sorted(made), has_instances=bool(self.kernel.arguments)
        )
        self._change_to(texts)
        at_overflows: set[Stop] = set()
        if self.target.debug:
            texts, at_overflows = stack.with_checks(texts, self.module, entry)
        if made := made | at_cuts | at_overflows:
            self._change_to([*(stops.declared(text, made) for text in texts), stops.definitions(made, self.target)])

    def own_copies(self, variables: Variables, effects: Effects) -> frozenset[str]:
        """A variable that is only read needs no copies."""
        return variables.per_thread & effects.roots(Effect.WRITTEN, Effect.PERHAPS_WRITTEN)

    def _stack(self) -> Stack | None:
        recursive = self.module.recursive(self._roots)
        if not recursive and not any(symbol.calls_pointers for symbol in self.reached):
            return None
        largest = stack.largest_locals(self.module.symbols[name] for name in recursive)
        return Stack(frozenset(recursive), settings.current.stack, stack.ROOM in self.module.symbols, largest)

    def mirrors(self, known: Mapping[str, Mirror]) -> dict[str, Mirror]:
        known = {**known, **self.kernel.captured}
        return {symbol.name: known[symbol.name] for symbol in self.reached if symbol.name in known}

    def effects(self, schemas: Mapping[str, Schema], address_table: AddressTable) -> Effects:
        """`schemas` are those of the mirrors."""
        if self._traced is None or self._traced[0] != (schemas, address_table):
            has_state = any(s.kind == "global" and not s.name.startswith(("$str", "__cudart")) for s in self.reached)
            found = Effects()
            if has_state or self.kernel.arguments:
                found = points_to.trace(self.module, self.kernel.entry, self.kernel.arguments, schemas, address_table)
            self._traced = (schemas, address_table), found
        return self._traced[1]

    def needed(self, effects: Effects) -> list[Symbol]:
        """Gives the undefined symbols, less those of virtual functions that are never called."""
        live = effects.live
        checks = self.module.search([generated.BASES_KERNEL])
        return [symbol for symbol in self.undefined if live is None or symbol.name in live or symbol.name in checks]

    def placed(self, effects: Effects) -> "Linked":
        """Gives the link in which each instance is where these effects call for."""
        best = placement.best(self.kernel.arguments, effects)
        if best.in_place != self.placement.in_place:
            return Linked(self.kernel, self.objects, self.target, self.stopped, best)
        self.placement = best
        return self

    def program(self, parts: Parts, schemas: Mapping[str, Schema]) -> Program:
        mirrors, address_table = self.mirrors(parts.variables.mirrors), parts.transferred.address_table
        effects, reached = self.effects(schemas, address_table), {symbol.name for symbol in self.reached}
        needed = {symbol.name for symbol in self.needed(effects)}
        # The linker also wants what only a table that nothing reads leads to.
        everywhere = self.undefined if self.kernel.has_other_code else self.module.undefined(self.module.symbols)
        undefined = {symbol.name: symbol for symbol in everywhere}
        unused = [symbol for name, symbol in undefined.items() if name not in needed and name not in mirrors]
        sizes = {symbol.name: size_and_alignment(symbol)[0] for symbol in unused if not symbol.is_function}
        sizes |= {symbol.name: mirrors[symbol.name].size for symbol in self.undefined if symbol.name in mirrors}
        if FAILURE in undefined or FAILURE in reached:
            sizes[FAILURE] = FAILURE_SIZE
        heads = (symbol.text.partition(";")[0] for symbol in unused if symbol.is_function)
        every_schema = [*schemas.values(), *(argument.schema for argument in self.kernel.arguments)]
        known = parts.variables
        unwritable = {symbol: mirror.name for symbol, mirror in mirrors.items() if not mirror.is_on_device}
        unwritable |= {symbol: name for symbol, name in known.unwritable.items() if symbol in reached}
        ptx, copied = self.ptx, self.own_copies(known, effects)
        if copied:
            copied_sizes = {name: 0 if self.module.symbols[name].defined else sizes[name] for name in copied}
            ptx = per_thread.for_each_thread(ptx, self.module, self.kernel.entry, copied_sizes)
        return Program(
            objects=(*parts.objects, *self._switches),
            ptx=ptx,
            is_edited=self.is_edited or bool(copied),
            storage=sizes,
            ptx_header=self.module.header,
            stubs=tuple(re.sub(r"^\.extern", ".visible", head) + "{ trap; }" for head in heads),
            source=parts.source,
            variables=Variables(
                mirrors, known.device_only & reached, unwritable, known.statics & reached, known.data_guards, copied
            ),
            arguments=tuple(self.kernel.arguments),
            placement=self.placement,
            address_table=address_table,
            dynamic_types=frozenset().union(*(schema.dynamic_types for schema in every_schema)),
            effects=effects,
            reports_failure=FAILURE in reached,
            stack=self._stack(),
            dependencies=parts.dependencies,
        )
