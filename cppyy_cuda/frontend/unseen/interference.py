"""Finds where C++ from before our import would change what a translation unit means, with no error from NVRTC.

An unseen macro, overload or hiding name makes the host run other code than the device compiles. The unit's kept
declarations come in, and `Interference.of` collects the names that they look up. `influence` then looks each up in
Cling, and reports one that leads to unseen input.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Protocol

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.standard_library import StandardLibrary
from cppyy_cuda.frontend.unseen import unseen_input
from cppyy_cuda.frontend.unseen.background import earlier
from cppyy_cuda.reflect import inventory
from cppyy_cuda.reflect.inventory import LookupResult
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session

_UNQUALIFIED_CALL = re.compile(r"(?<![\w.])(?<!->)(?<!\w::)([A-Za-z]\w*)\s*[(<]")
_Names = frozenset[tuple[str, str]]  # Each name follows its namespace, which is empty for the global one.


class SelectedCode(Protocol):
    """What this module reads of a translation unit."""

    @property
    def kept(self) -> Set[Declaration]:
        """The declarations that the kernel may reach."""

    @property
    def tail(self) -> str:
        """The generated code at its end."""

    @property
    def library(self) -> StandardLibrary:
        """Its standard headers."""

    def is_installed(self, declaration: Declaration, /) -> bool:
        """Says whether a declaration is in a header of the system's."""


def _called_in(text: str) -> set[str]:
    """Gives the identifiers that may be the function of an unqualified call."""
    return set(_UNQUALIFIED_CALL.findall(lexer.masked(text))) - lexer.KEYWORDS


def _sought_in_namespaces(own_code: Sequence[Declaration], called: set[str]) -> _Names:
    """Gives each pair of a namespace and a name that the code may look up there.

    It looks for its identifiers in the namespaces around it, and for a function also in those of the arguments.
    """
    classes = {declaration.qualified for declaration in own_code if declaration.kind == Kind.CLASS}
    sought: dict[str, set[str]] = defaultdict(called.copy)
    for declaration in own_code:
        identifiers = lexer.identifiers(declaration.text) - lexer.KEYWORDS
        for depth in range(1, len(declaration.scopes) + 1):
            scope = "::".join(declaration.scopes[:depth])
            if scope in classes:
                break
            sought[scope] |= identifiers
    return frozenset((namespace, name) for namespace, names in sought.items() for name in names)


def _by_namespace(names: _Names) -> list[tuple[str, list[str]]]:
    grouped = defaultdict(list)
    for namespace, name in sorted(names):
        grouped[namespace].append(name)
    return list(grouped.items())


@dataclass(frozen=True)
class Interference:
    """The names to ask Cling about for one translation unit.

    The disk cache keeps this with the compiled kernel, and it is asked again on a hit, as another process may have had
    other unseen input.
    """

    files: frozenset[str] = frozenset()  # The journal has read these.
    tested_macros: frozenset[str] = frozenset()  # The journal tests these, and Cling has none of them.
    used_macros: frozenset[str] = frozenset()
    identifiers: frozenset[str] = frozenset()  # The code has these, which no macro of the journal's has replaced.
    declared: _Names = frozenset()  # These are the functions and variables of the code.
    standard_calls: _Names = frozenset()  # The code calls these, and the standard library has them.
    sought: _Names = frozenset()  # The code may look these up in the user's namespaces.

    @staticmethod
    def of(unit: SelectedCode, chunks: Sequence[PreprocessedChunk]) -> "Interference":
        """Collects the questions about a unit. There are none if we were imported before any of the user's C++.

        `chunks` must be all of the journal's, as one that the unit leaves out may define a macro.
        """
        if not journal.started_late():
            return Interference()
        own_code = [declaration for declaration in unit.kept if not unit.is_installed(declaration)]
        tested = {name for chunk in chunks for name in chunk.undefined_macros}
        free = [
            declaration
            for declaration in own_code
            if isinstance(declaration, FunctionDefinition | VariableDefinition) and not declaration.owner
        ]
        called = _called_in("\n".join([*(declaration.text for declaration in own_code), unit.tail]))
        called -= {declaration.name for declaration in own_code if declaration.owner}
        return Interference(
            files=unseen_input.files_of(chunks),
            tested_macros=frozenset(tested - unseen_input.macros_of_cling(tested)),
            used_macros=frozenset(name for chunk in chunks if not chunk.fault for name in chunk.used_macros),
            identifiers=frozenset(
                identifier for declaration in own_code for identifier in lexer.identifiers(declaration.text)
            ),
            declared=frozenset(
                ("::".join(declaration.scopes), declaration.name)
                for declaration in free
                if declaration.name.isidentifier()
            ),
            standard_calls=frozenset(("", name) for name in called & unit.library.file.identifiers),
            sought=_sought_in_namespaces(own_code, called),
        )

    def influence(self) -> str | None:
        """Describes something unseen that may change what the unit means, such as "the macro N", or gives None."""
        if macros := unseen_input.macros_of_cling(self.tested_macros) or self._replaced_identifiers():
            return f"the macro {min(macros)}"
        rivals = self._overloads(self.declared)
        if journal.started_late() and earlier.had_strings():
            if macros := self._redefined_macros():
                return f"the macro {min(macros)}"
            rivals = rivals or self._overloads(self.standard_calls) or self._hiding_names()
        return f"another {min(rivals)}" if rivals else None

    def _is_unseen(self, declaration: LookupResult) -> bool:
        return declaration.kind != "Namespace" and unseen_input.is_unseen(declaration.file, self.files)

    def _replaced_identifiers(self) -> set[str]:
        """Gives the identifiers for which Cling has a macro from unseen input. It tells no place for an empty one."""
        macros = unseen_input.macros_of_cling(self.identifiers)
        places = inventory.files_of_macros(sorted(macros))
        placed = {name for name in macros & places.keys() if unseen_input.is_unseen(places[name], self.files)}
        return placed | {
            name for name in macros - places.keys() if not unseen_input.is_defined_in(session.chunks, name)
        }

    def _redefined_macros(self) -> set[str]:
        places = inventory.files_of_macros(sorted(unseen_input.macros_of_cling(self.used_macros)))
        # A name in angle brackets stands for the command line, whose macros we have.
        unseen = {name for name, file in places.items() if file[0] != "<" and unseen_input.is_unseen(file, self.files)}
        recovered = [chunk for chunk in session.chunks if chunk.is_overheard and not chunk.is_witnessed]
        return {name for name in unseen if not unseen_input.is_defined_in(recovered, name)}

    def _overloads(self, names: _Names) -> set[str]:
        """Gives those names for which unseen input has a function or a variable in the same namespace."""
        rivals = set()
        for namespace, wanted in _by_namespace(names):
            for name, declarations in inventory.declarations(namespace, wanted).items():
                if any(self._is_unseen(one) for one in declarations if one.kind.startswith(("Function", "Var"))):
                    rivals.add(name)
        return rivals

    def _hiding_names(self) -> set[str]:
        """Gives the names that a namespace has from unseen input, and that may hide those of an outer one."""
        hiding = set()
        for namespace, wanted in _by_namespace(self.sought):
            inside = inventory.declarations(namespace, wanted)
            suspects = [name for name, declarations in inside.items() if any(map(self._is_unseen, declarations))]
            # A lookup in a namespace also finds what is global.
            for name, outside in inventory.declarations("", suspects).items():
                if any(map(self._is_unseen, Counter(inside[name]) - Counter(outside))):
                    hiding.add(name)
        return hiding
