"""A kernel's C++ at each stage: what the kernel needs, the compiled parts, and the linked program."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.link import pointers
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.needs import Argument, Captured, Need
from cppyy_cuda.marshal.globals import DeviceVariable, Mirror
from cppyy_cuda.nvrtc.ptx import Module, without_dead_frames
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite import generated

FAILURE, FAILURE_SIZE = "cppyy_cuda_failure", 1024


@dataclass(frozen=True)
class Kernel:
    entry: str
    needs: frozenset[Need]
    link: Callable[[Sequence[bytes]], Sequence[str]]  # the PTX of the kernel with these objects
    has_other_code: bool  # linked files of the user's own, which may define what ours do not

    def needs_of(self, kind: type) -> list[Any]:
        found = (need for need in self.needs if isinstance(need, kind))
        return sorted(found, key=lambda need: need.name if isinstance(need, Shim) else repr(need))

    @functools.cached_property
    def captured(self) -> dict[str, Mirror]:
        return {
            n.symbol: Mirror(
                n.symbol,
                f"the captured {n.cls.name}",
                n.cls.spelling,
                cling.instance_address(n.instance),
                n.cls.size,
                n,
            )
            for n in self.needs_of(Captured)
        }


@dataclass(frozen=True)
class Parts:
    """The compiled C++, with what was found to be in order when it was linked. This is what the disk cache keeps."""

    objects: tuple[bytes, ...]  # LTO-IR or PTX, as the target asks
    source: str
    mirrors: Mapping[str, Mirror]
    device_variables: tuple[DeviceVariable, ...]
    classes: frozenset[str]  # whose layouts are checked
    polymorphic: tuple[str, ...]
    uncalled: frozenset[str]  # undefined functions that only vtables refer to
    external: frozenset[str]  # left to the user's own linked files
    written: frozenset[str]
    variables: frozenset[str]
    dependencies: Dependencies


@dataclass(frozen=True)
class Program:
    objects: tuple[bytes, ...]
    ptx: tuple[str, ...]  # the whole kernel: one text after LTO, or else one for each part
    improved: bool  # than what the linker would make of the objects again
    storage: Mapping[str, int]  # the size of each variable that the host fills
    ptx_header: str
    stubs: tuple[str, ...]  # PTX for the uncalled functions
    source: str
    mirrors: tuple[Mirror, ...]
    device_variables: tuple[DeviceVariable, ...]
    polymorphic: tuple[str, ...]
    accesses: pointers.Accesses
    reports_failure: bool
    stack: int  # the bytes that a thread needs, if the driver cannot tell
    dependencies: Dependencies

    @property
    def has_duties(self) -> bool:
        """Whether a launch takes more than the launch."""
        return bool(self.mirrors or self.device_variables or self.reports_failure or self.stack)


class Linked:
    def __init__(self, kernel: Kernel, objects: Sequence[bytes]) -> None:
        texts = tuple(kernel.link(objects))
        self.kernel, self.objects = kernel, tuple(objects)
        self.ptx = tuple(map(without_dead_frames, texts))
        self.improved = self.ptx != texts
        self.module = Module(*self.ptx)
        self.reached = [self.module.symbols[name] for name in self.module.search([kernel.entry])]
        self.undefined = self.module.undefined([kernel.entry, generated.VTABLE_KERNEL, generated.BASES_KERNEL])
        self._accesses: pointers.Accesses | None = None

    def accesses(self, mirrors: Mapping[str, Mirror]) -> pointers.Accesses:
        if self._accesses is None:
            schemas = {symbol: mirror.image().schema for symbol, mirror in mirrors.items()}
            arguments = [(need.first_parameter, need.by_words, need.schema) for need in self.kernel.needs_of(Argument)]
            has_state = any(s.kind == "global" and not s.name.startswith(("$str", "__cudart")) for s in self.reached)
            worth_a_look = has_state or any(schema.links for _, _, schema in arguments)
            entry = self.kernel.entry
            self._accesses = (
                pointers.accesses(self.module, entry, arguments, schemas) if worth_a_look else pointers.Accesses()
            )
        return self._accesses

    def mirrors(self, parts: Parts) -> dict[str, Mirror]:
        known = {**parts.mirrors, **self.kernel.captured}
        return {symbol.name: known[symbol.name] for symbol in self.undefined if symbol.name in known}

    def is_covered_by(self, parts: Parts) -> bool:
        """Whether this link raises no question that was not settled for the one that made the parts."""
        mirrors = self.mirrors(parts)
        schemas = [mirror.image().schema for mirror in mirrors.values()]
        written = self.accesses(mirrors).written
        return (
            {symbol.name for symbol in self.undefined} <= {*mirrors, FAILURE, *parts.uncalled, *parts.external}
            and {symbol.name for symbol in self.reached if symbol.defined and not symbol.is_function} <= parts.variables
            and all(s.classes <= parts.classes and s.polymorphic <= set(parts.polymorphic) for s in schemas)
            and all(r.kind != "owned" and (r.kind != "global" or r.name in parts.written) for r in written)
        )

    def program(self, parts: Parts) -> Program:
        mirrors = self.mirrors(parts)
        sizes = {symbol: mirror.size for symbol, mirror in mirrors.items()}
        if any(symbol.name == FAILURE for symbol in self.undefined):
            sizes[FAILURE] = FAILURE_SIZE
        uncalled = (symbol.text.partition(";")[0] for symbol in self.undefined if symbol.name in parts.uncalled)
        reached = {symbol.name for symbol in self.reached}
        return Program(
            objects=parts.objects,
            ptx=self.ptx,
            improved=self.improved,
            storage=sizes,
            ptx_header=self.module.header,
            stubs=tuple(re.sub(r"^\.extern", ".visible", head) + "{ trap; }" for head in uncalled),
            source=parts.source,
            mirrors=tuple(mirrors.values()),
            device_variables=tuple(variable for variable in parts.device_variables if variable.symbol in reached),
            polymorphic=parts.polymorphic,
            accesses=self.accesses(mirrors),
            reports_failure=FAILURE in sizes,
            stack=self.module.unbounded_stack(self.kernel.entry),
            dependencies=parts.dependencies,
        )
