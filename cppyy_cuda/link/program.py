"""The results of the pipeline, as plain data that can be pickled.

`Parts` is the compiled and checked C++, which the disk cache keeps and which any kernel with the same calls can link
again. `Program` is one kernel linked with its parts: jit/ makes a cubin from it, and launch/ reads from it what each
launch has to do.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.analysis.transferred_types import TransferredTypes
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.link.own_objects import Planned
from cppyy_cuda.link.passes.stack import Stack
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.placement import Placement
from cppyy_cuda.marshal.data_guards import UnchangedDataGuard
from cppyy_cuda.marshal.image import DynamicType
from cppyy_cuda.marshal.mirrors import Mirror, relocated
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.rewrite.generated import AddressTable

# These are the symbol and size of the record in which fail.h leaves the message of the first thread that stops.
FAILURE, FAILURE_SIZE = "cppyy_cuda_failure", 1024


@dataclass(frozen=True)
class Variables:
    """What is known of the variables that a kernel reaches. All the keys and members are symbols."""

    mirrors: Mapping[str, Mirror]  # A launch copies the host's values into these.
    device_only: frozenset[str]  # These say `__device__`, and the host has no copy.
    unwritable: Mapping[str, str]  # No kernel may write these. Each has the user's name for it.
    statics: frozenset[str]  # These are the storage of statics that are built on first use, as statics.h lays it out.
    data_guards: frozenset[UnchangedDataGuard]  # The code is right only while these hold.
    per_thread: frozenset[str]  # In `Parts`, each thread may have its own copy of these. In a `Program`, it has one.

    def in_this_process(self) -> "Variables | None":
        """Looks up again the host addresses of variables that another process recorded.

        Gives None if a variable is not found or a guard no longer holds, as the cached code would then be wrong.
        """
        mirrors = relocated(self.mirrors.values())
        if mirrors is None or not all(data_guard.holds() for data_guard in self.data_guards):
            return None
        return replace(self, mirrors={mirror.symbol: mirror for mirror in mirrors})


@dataclass(frozen=True)
class Parts:
    """The compiled C++, with the facts that the checks established when it was first linked."""

    objects: tuple[bytes, ...]  # These are LTO-IR or PTX, as the target asks.
    source: str  # This is the rewritten C++, for the user to read.
    variables: Variables
    defined: frozenset[str]  # These are the variables that the objects define and that were checked.
    transferred: TransferredTypes
    external: frozenset[str]  # These symbols are left to the user's own linked files.
    stopped: Mapping[str, Stop]  # These symbols exist only on the host, and a thread that reaches one stops.
    dependencies: Dependencies
    is_small: bool  # This is as in `Linked`.
    has_unmarked_code: bool  # This is as in `CompiledUnits`.


@dataclass(frozen=True)
class Program:
    """A whole kernel that has passed every check, with all that its final link and its launches need."""

    objects: tuple[bytes, ...]  # This is the C++ alone, before any PTX pass.
    ptx: tuple[str, ...]  # This is the whole kernel after the passes, in one or more texts.
    is_edited: bool  # A pass has changed the PTX, so the final link must not start again from the objects.
    is_editable: bool  # The final link can start from `ptx`, as the kernel has no files in `link=`.
    target: Target  # The final link must have its options, as the earlier ones did.
    storage: Mapping[str, int]  # The final link must define these variables, with these sizes.
    ptx_header: str
    stubs: tuple[str, ...]  # This is PTX for the undefined functions that are never called.
    source: str
    variables: Variables
    arguments: tuple[Argument, ...]
    placement: Placement
    planned: tuple[Planned, ...]  # Each launch sends a plan by which the threads copy these.
    address_table: AddressTable
    dynamic_types: frozenset[DynamicType]  # The code was compiled for objects of these.
    effects: Effects
    reports_failure: bool  # It can stop, and a launch may have the stop written to `FAILURE` in place of a trap.
    uses_heap: bool  # It allocates or frees, so its launch must give it the context's heap.
    stack: Stack | None  # This is None if the driver can work out the depth of calls itself.
    dependencies: Dependencies
    checks_addresses: bool = False  # It is the checked build: see passes/address_checks.py.

    @property
    def has_duties(self) -> bool:
        """Says whether a launch has more to do than to pass its arguments and to see to stops."""
        known = self.variables
        has_state = known.mirrors or known.device_only or known.data_guards
        is_watched = known.unwritable.keys() & self.effects.roots(Effect.PERHAPS_WRITTEN)
        may_stray = self.effects.computed_from or self.checks_addresses
        return bool(has_state or is_watched or self.stack or self.uses_heap or may_stray)
