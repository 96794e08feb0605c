"""The state of the pipeline's fixed-point iteration: what the links so far have shown a kernel to need.

A plan starts empty, and the first units then hold only what the identifiers in the kernel's calls lead to. units.py
reads the plan, and resolution.py gives a wider one. A plan is immutable and only grows, so the iteration ends as soon
as a round gives an equal one. It starts again only where portable_branches.py lowers a level.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

from cppyy_cuda import settings
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.processor_macros import Levels
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.transferred_types import ObservedUse
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.rewrite.unit import Unit


@dataclass(frozen=True)
class Plan:
    """What the next round compiles and supplies, beyond what the identifiers in the kernel's calls lead to."""

    sources: tuple[Source, ...] = ()  # Each of these files becomes a unit.
    wanted: Mapping[str, frozenset[str]] = field(default_factory=dict)  # The unit of each label keeps these names too.
    mirrors: Mapping[str, Mirror] = field(default_factory=dict)  # These symbols get their values from the host.
    schemas: Mapping[str, Schema] = field(default_factory=dict)  # There is one for each mirror.
    use: ObservedUse = field(default_factory=ObservedUse)
    library_variables: Mapping[str, VariableDefinition] = field(default_factory=dict)  # Source files define these.
    searched: frozenset[str] = field(default=frozenset(), compare=False)  # The sources were searched for these symbols.
    renamed: frozenset[str] = frozenset()  # Every unit renames these of NVRTC's built-in names: see builtin_names.py.
    as_written: frozenset[str] = frozenset()  # No unit renames these.
    every_header: bool = False  # The units include all the standard headers that Cling has, not only those they name.
    levels: Levels = field(default_factory=dict)  # These files see fewer of the processor's macros.
    out_of_line: frozenset[str] = frozenset()  # The functions of these symbols are not inlined: see inlining.py.
    tried_stops: tuple[str, ...] = ()  # The kernel is refused, and these names are tried as if they were in `stop`.
    stopped: Mapping[str, Stop] = field(default_factory=dict)  # These symbols become stops.

    @property
    def stop(self) -> tuple[str, ...]:
        """The names of the functions that are cut out."""
        return (*settings.current.stop, *self.tried_stops)

    def wanting(self, label: str, names: Set[str]) -> "Plan":
        """Gives a plan in which the unit with this label keeps the declarations of these names."""
        return replace(self, wanted={**self.wanted, label: self.wanted.get(label, frozenset()) | names})

    def keeping(self, unit: Unit, names: Set[str]) -> "Plan":
        """Does as `wanting`, but only for names that the unit declares and does not yet keep."""
        new = (names - (unit.identifiers - unit.withheld)) & {declaration.name for declaration in unit.declarations}
        return self.wanting(unit.label, new) if new else self

    def with_sources(self, new: Iterable[Source]) -> "Plan":
        """Gives a plan that has these source files after its own."""
        return replace(self, sources=tuple(dict.fromkeys((*self.sources, *new))))

    def mirroring(self, new: Mapping[str, Mirror]) -> "Plan":
        """Gives a plan that has these mirrors too, each with the schema of its variable's present value."""
        schemas = {symbol: mirror.schema(pointer_maps) for symbol, mirror in new.items()}
        return replace(self, mirrors={**self.mirrors, **new}, schemas={**self.schemas, **schemas})

    def stopping(self, new: Mapping[str, Stop]) -> "Plan":
        """Gives a plan in which these symbols become stops too."""
        return replace(self, stopped={**self.stopped, **new})

    def describe_growth(self, earlier: "Plan") -> str:
        """Says, for the log, what this plan has that an earlier one lacks."""
        kept = (names - earlier.wanted.get(label, frozenset()) for label, names in self.wanted.items())
        growth = {
            "source files": {source.path for source in self.sources if source not in earlier.sources},
            "declarations": set().union(*kept) - {""},
            "mirrors": {mirror.name for symbol, mirror in self.mirrors.items() if symbol not in earlier.mirrors},
            "types": self.use.type_names - earlier.use.type_names,
            "pointer fields": {key.label for key in self.use.field_keys - earlier.use.field_keys},
            "virtual destructors": {name for name, _ in self.use.destructors - earlier.use.destructors},
            "owners": {owned.field_key.label for owned in self.use.disposed - earlier.use.disposed},
            "renamed built-ins": self.renamed - earlier.renamed,
            "built-ins as written": self.as_written - earlier.as_written,
            "standard headers": {"all"} if self.every_header and not earlier.every_header else set(),
            "portable branches": {place.file for place, _ in self.levels.items() - earlier.levels.items()},
            "functions out of line": set(map(symbols.short, self.out_of_line - earlier.out_of_line)),
            "stops": set(map(symbols.readable, self.stopped.keys() - earlier.stopped.keys())),
        }
        return "; ".join(f"{what}: {', '.join(sorted(names))}" for what, names in growth.items() if names)
