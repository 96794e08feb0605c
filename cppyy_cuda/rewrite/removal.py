"""What goes with a declaration that the device cannot have. Nothing else may take its place, so its name is unusable.

Code that has such a name loses its body in turn. The linker then tells whether the kernel reaches that code.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.rewrite import functions, undeclared
from cppyy_cuda.rewrite.repairs import Repairs
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds import attributes

# The prelude has a stand-in for each, so that declarations can name it.
_HOST_NUMBERS = ("__float128", "__float80", "_Float16", "__bf16")


@dataclass(frozen=True)
class Poisoned:
    """Why code cannot use a name. A type's name can still stand in a function's declaration."""

    reason: str
    is_type: bool
    missing: Missing | None = None


@dataclass
class Removals:
    broken: dict[Declaration, Missing] = field(default_factory=dict)
    lost: dict[Declaration, Missing] = field(default_factory=dict)
    names: dict[str, Poisoned] = field(default_factory=dict)


def of(unit: Unit, repairs: Repairs) -> Removals:
    spread = _Spread(unit)
    for found, missing in repairs.lost.items():
        spread.lose(found, missing)
    for found, missing in repairs.broken.items():
        spread.break_body(found, missing)
    for chunk in unit.chunks:
        file = chunk.file
        for offset, _, found in file.mentions({"__global__"}):
            if found.kind == Kind.FUNCTION and found.name not in unit.launched:
                reason = f"{found.name} is __global__, and a kernel can only call __device__ functions"
                spread.break_body(found, Missing(found, reason, file.place_of(offset)))
        for offset, name in attributes.ignored(file):
            for found in file.declarations_around(offset):
                reason = f"NVRTC ignores the attribute {name}"
                spread.blame(found, offset, Missing(found, reason, file.place_of(offset)), for_a_type=False)
    for found in unit.declarations:
        for variable in (found, *found.statics):
            if _has_unreadable_state(variable):
                reason = f"{variable.name} can change, and has no type by which its value on the host could be read"
                spread.blame(found, variable.start, Missing(found, reason, variable.place), for_a_type=False)
    for name in _HOST_NUMBERS:
        spread.forbid(name, Poisoned(f"the device has no {name}", is_type=True))
    for name in sorted(undeclared.in_unit(unit)):
        spread.forbid(name, Poisoned(f"the device has no {name}", is_type=False))
    return spread.finish()


def _has_unreadable_state(found: Declaration) -> bool:
    """These are a closure that holds values and can change them, and a structured binding outside a function."""
    if isinstance(found, VariableDefinition):
        is_mutable_closure = "mutable" in found.identifiers or not found.type_name.startswith("(lambda")
        return "(lambda" in found.type_name and not found.const and found.size > 1 and is_mutable_closure
    return found.kind == Kind.OTHER and found.name.startswith("[") and "const" not in found.identifiers


@dataclass
class _Spread:
    unit: Unit
    removals: Removals = field(default_factory=Removals)
    pending: set[str] = field(default_factory=set)

    def forbid(self, name: str, poisoned: Poisoned) -> None:
        known = self.removals.names.get(name)
        if name.isidentifier() and (known is None or known.is_type and not poisoned.is_type):
            self.removals.names[name] = poisoned
            self.pending.add(name)

    def break_body(self, function: Declaration, missing: Missing) -> None:
        assert isinstance(function, FunctionDefinition)
        if functions.keeps_type_without_body(function):
            self.removals.broken.setdefault(function, missing)
        else:
            self.lose(function, missing)

    def lose(self, found: Declaration, missing: Missing) -> None:
        if found not in self.removals.lost:
            self.removals.lost[found] = missing
            self._forbid_names_of(found, missing)

    def _forbid_names_of(self, found: Declaration, missing: Missing) -> None:
        for name, is_type in self._names_of(found):
            self.forbid(name, Poisoned(missing.reason, is_type, missing))

    def _names_of(self, found: Declaration) -> Iterator[tuple[str, bool]]:
        """Gives the names by which code could come to depend on a declaration, and whether each is a type's."""
        if found.kind == Kind.INSTANTIATION:
            return
        if found.kind not in (Kind.FIELD, Kind.ASSERTION) and not found.is_constructor:
            yield found.name, found.is_type
        if found.name.startswith("["):
            yield from ((name, False) for name in lexer.identifiers(found.name))
        if found.kind == Kind.ENUMERATOR:  # The later ones count on from it.
            enum = found.file.declarations_in(found.start, found.end)[-2]
            yield from ((other.name, other.is_type) for other in found.file.declarations_in(enum.start, enum.end))
        is_function = found.kind in (Kind.FUNCTION, Kind.PROTOTYPE)
        is_found_unnamed = (
            found.is_implicit or found.name in reachability.CUSTOMARY | self.unit.library.file.identifiers
        )
        is_part_of_class = found.kind in (Kind.FIELD, Kind.ASSERTION, Kind.OTHER) or found.virtual
        if found.owner and (is_part_of_class or not found.name.isidentifier() or is_function and is_found_unnamed):
            yield from ((scope, True) for scope in found.scopes if scope in self._type_names)
            around = found.file.declarations_in(found.start, found.end)
            yield from ((other.name, other.is_type) for other in around if other.end > found.end)
        elif found.kind == Kind.ASSERTION or is_function and is_found_unnamed or not found.name.isidentifier():
            yield from ((name, True) for name in found.head_identifiers & self._type_names)

    @functools.cached_property
    def _type_names(self) -> set[str]:
        return {found.name for found in self.unit.declarations if found.is_type}

    def blame(self, found: Declaration, offset: int, missing: Missing, *, for_a_type: bool) -> None:
        if isinstance(found, FunctionDefinition):
            is_in_body = found.body is not None and offset >= found.tokens[found.body].start
            if is_in_body or for_a_type:
                return self.break_body(found, missing)
        elif for_a_type and found.kind == Kind.PROTOTYPE and found.identity:
            return
        elif for_a_type and found.kind in (Kind.CLASS, Kind.FIELD, Kind.ALIAS):
            return self._forbid_names_of(found, missing)
        self.lose(found, missing)

    def finish(self) -> Removals:
        while self.pending:
            names, self.pending = self.pending, set()
            for chunk in self.unit.chunks:
                for offset, name, found in chunk.file.mentions(names):
                    if not _is_own_name(found, offset, name):
                        poisoned = self.removals.names[name]
                        reason = f"it uses {name}, and {poisoned.reason}" if poisoned.missing else poisoned.reason
                        if poisoned.reason.startswith("it uses "):
                            reason = poisoned.reason
                        missing = Missing(found, reason, chunk.file.place_of(offset))
                        self.blame(found, offset, missing, for_a_type=poisoned.is_type)
        return self.removals


def _is_own_name(found: Declaration, offset: int, name: str) -> bool:
    """Declaring another overload, or another thing of the same name, is no use of it."""
    if name != found.name:
        return False
    return next(token.start for token in found.tokens if token.text == name) == offset
