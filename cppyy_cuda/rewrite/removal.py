"""Works out all that has to go with the declarations that the device cannot have.

A unit and its repairs come in, and the declarations to stub or remove go out. Once a declaration is removed, a use of
its name might find another overload or an outer declaration, and compile to something else. So the name is poisoned: a
function whose body has it is stubbed, and any other declaration that has it is removed, which poisons that one's name
in turn. This is a worklist algorithm over names. The link then tells whether the kernel reaches a stub.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.rewrite import functions, host_assembly, undeclared
from cppyy_cuda.rewrite.repairs import Repairs
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds import attributes

# The prelude has a placeholder declaration of each, so that declarations can name it.
_HOST_NUMBERS = ("__float128", "__float80", "_Float16", "__bf16")


@dataclass(frozen=True)
class Poisoned:
    """Why code cannot use a name. If it `is_type`, it may still stand in a function's declaration."""

    reason: str
    is_type: bool
    missing: Missing | None = None  # This is the declaration that was removed, or None if the device never had one.


@dataclass
class Removals:
    """The functions that lose their bodies, the declarations that go altogether, and the names that are poisoned."""

    stubbed: dict[Declaration, Missing] = field(default_factory=dict)
    removed: dict[Declaration, Missing] = field(default_factory=dict)
    names: dict[str, Poisoned] = field(default_factory=dict)


def of(unit: Unit, repairs: Repairs) -> Removals:
    """Gives the removals that follow from the repairs, and from what the device is known to lack without a pass.

    That is a call of a `__global__` function, an attribute that NVRTC ignores, code that it would misread, state that
    cannot be read from the host, and the host's own number types and functions.
    """
    worklist = _Worklist(unit)
    for declaration, missing in repairs.removed.items():
        worklist.remove(declaration, missing)
    for declaration, missing in repairs.stubbed.items():
        worklist.stub(declaration, missing)
    for declaration, reason in unit.linkage.refused.items():
        worklist.stub(declaration, Missing(declaration, reason, declaration.place))
    for chunk in unit.chunks:
        file = chunk.file
        for offset, _, declaration in file.mentions({"__global__"}):
            if declaration.kind == Kind.FUNCTION and declaration.name not in unit.launched:
                reason = f"{declaration.name} is __global__, and a kernel can only call __device__ functions"
                worklist.stub(declaration, Missing(declaration, reason, file.place_of(offset)))
        for offset, declaration, reason in host_assembly.statements(file):
            worklist.stub(declaration, Missing(declaration, reason, file.place_of(offset)))
        ignored = [(offset, f"NVRTC ignores the attribute {name}") for offset, name in attributes.ignored(file)]
        for offset, reason in (*ignored, *file.untranslatable.items()):
            for declaration in file.declarations_around(offset):
                worklist.blame(
                    declaration, offset, Missing(declaration, reason, file.place_of(offset)), for_a_type=False
                )
    for declaration in unit.declarations:
        for variable in (declaration, *declaration.statics):
            if reason := _why_unreadable(variable):
                worklist.blame(
                    declaration, variable.start, Missing(declaration, reason, variable.place), for_a_type=False
                )
    for name in _HOST_NUMBERS:
        worklist.poison(name, Poisoned(f"the device has no {name}", is_type=True))
    for name in sorted(undeclared.in_unit(unit)):
        worklist.poison(name, Poisoned(f"the device has no {name}", is_type=False))
    return worklist.finish()


def _why_unreadable(declaration: Declaration) -> str:
    """Gives the reason why a variable's value could not be read from the host, or nothing."""
    if isinstance(declaration, VariableDefinition) and declaration.has_tail:
        if declaration.scope:
            return f"the static local {declaration.name} initialises a flexible array member: move it to file scope"
        if not declaration.size:
            return f"the size of {declaration.name} is not known: put the elements of its flexible array in braces"
    if _has_unreadable_state(declaration):
        return f"{declaration.name} can change, and has no type by which its value on the host could be read"
    return ""


def _has_unreadable_state(declaration: Declaration) -> bool:
    """Says whether this is a closure that can change its captures, or a global structured binding that can change."""
    if isinstance(declaration, VariableDefinition):
        is_mutable_closure = "mutable" in declaration.identifiers or not declaration.type_name.startswith("(lambda")
        return (
            "(lambda" in declaration.type_name and not declaration.const and declaration.size > 1 and is_mutable_closure
        )
    return (
        declaration.kind == Kind.OTHER and declaration.name.startswith("[") and "const" not in declaration.identifiers
    )


@dataclass
class _Worklist:
    """The removals so far, and the poisoned names whose uses are still to be looked for."""

    unit: Unit
    removals: Removals = field(default_factory=Removals)
    pending: set[str] = field(default_factory=set)

    def poison(self, name: str, poisoned: Poisoned) -> None:
        """Poisons a name. A name that is also a value's is poisoned as a value, which is the stricter."""
        known = self.removals.names.get(name)
        if name.isidentifier() and (known is None or known.is_type and not poisoned.is_type):
            self.removals.names[name] = poisoned
            self.pending.add(name)

    def stub(self, function: Declaration, missing: Missing) -> None:
        """Stubs a function, or removes it if its result type is deduced from the body."""
        assert isinstance(function, FunctionDefinition)
        if functions.keeps_type_without_body(function):
            self.removals.stubbed.setdefault(function, missing)
        else:
            self.remove(function, missing)

    def remove(self, declaration: Declaration, missing: Missing) -> None:
        if declaration not in self.removals.removed:
            self.removals.removed[declaration] = missing
            self._poison_names_of(declaration, missing)

    def _poison_names_of(self, declaration: Declaration, missing: Missing) -> None:
        for name, is_type in self._names_of(declaration):
            self.poison(name, Poisoned(missing.reason, is_type, missing))

    def _names_of(self, declaration: Declaration) -> Iterator[tuple[str, bool]]:
        """Gives the names by which code could come to depend on a declaration, and whether each is a type's."""
        if declaration.kind == Kind.INSTANTIATION:
            return
        if declaration.kind not in (Kind.FIELD, Kind.ASSERTION) and not declaration.is_constructor:
            yield declaration.name, declaration.is_type
        if declaration.name.startswith("["):
            yield from ((name, False) for name in lexer.identifiers(declaration.name))
        if declaration.kind == Kind.ENUMERATOR:  # The later ones count on from it.
            enum = declaration.file.declarations_in(declaration.start, declaration.end)[-2]
            yield from ((other.name, other.is_type) for other in declaration.file.declarations_in(enum.start, enum.end))
        is_function = declaration.kind in (Kind.FUNCTION, Kind.PROTOTYPE)
        is_found_unnamed = (
            declaration.is_implicit or declaration.name in reachability.CUSTOMARY | self.unit.library.file.identifiers
        )
        is_part_of_class = declaration.kind in (Kind.FIELD, Kind.ASSERTION, Kind.OTHER) or declaration.virtual
        if declaration.owner and (
            is_part_of_class or not declaration.name.isidentifier() or is_function and is_found_unnamed
        ):
            yield from ((scope, True) for scope in declaration.scopes if scope in self._type_names)
            around = declaration.file.declarations_in(declaration.start, declaration.end)
            yield from ((other.name, other.is_type) for other in around if other.end > declaration.end)
        elif (
            declaration.kind == Kind.ASSERTION
            or is_function
            and is_found_unnamed
            or not declaration.name.isidentifier()
        ):
            yield from ((name, True) for name in declaration.head_identifiers & self._type_names)

    @functools.cached_property
    def _type_names(self) -> set[str]:
        return {declaration.name for declaration in self.unit.declarations if declaration.is_type}

    def blame(self, declaration: Declaration, offset: int, missing: Missing, *, for_a_type: bool) -> None:
        """Stubs or removes as little of a declaration as takes away what is at `offset` in it.

        With `for_a_type`, that is the name of a removed type. Its name stays declared, so prototypes and members can
        stay.
        """
        if isinstance(declaration, FunctionDefinition):
            is_in_body = declaration.body is not None and offset >= declaration.tokens[declaration.body].start
            if is_in_body or for_a_type:
                return self.stub(declaration, missing)
        elif for_a_type and declaration.kind == Kind.PROTOTYPE and declaration.identity:
            return
        elif for_a_type and declaration.kind in (Kind.CLASS, Kind.FIELD, Kind.ALIAS):
            return self._poison_names_of(declaration, missing)
        self.remove(declaration, missing)

    def finish(self) -> Removals:
        """Follows the uses of poisoned names until no new name is poisoned."""
        while self.pending:
            names, self.pending = self.pending, set()
            for chunk in self.unit.chunks:
                for offset, name, declaration in chunk.file.mentions(names):
                    if not _is_own_name(declaration, offset, name):
                        poisoned = self.removals.names[name]
                        is_first_use = poisoned.missing is not None and not poisoned.missing.is_through_a_use
                        reason = f"it uses {name}, and {poisoned.reason}" if is_first_use else poisoned.reason
                        place = chunk.file.place_of(offset)
                        missing = Missing(declaration, reason, place, is_through_a_use=poisoned.missing is not None)
                        self.blame(declaration, offset, missing, for_a_type=poisoned.is_type)
        return self.removals


def _is_own_name(declaration: Declaration, offset: int, name: str) -> bool:
    """Says whether `offset` is where the declaration declares the name, as another overload does. That is no use."""
    if name != declaration.name:
        return False
    return next(token.start for token in declaration.tokens if token.text == name) == offset
