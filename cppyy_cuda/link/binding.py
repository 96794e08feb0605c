"""Binds each external symbol of a source file to the definition that the host uses, and gives it a device name.

The host has a name space for each binary and one for Cling, and the device has only one. So the plain name stays with
what Cling would call. Where a source file means another definition by that name, its unit gets a name with the label of
that definition's binary, its *home*. A definition that the host's linker passed over is only declared. The units of one
round come in, and go out with these decisions, which rewrite/device_names.py applies.

Inline functions have no one home, and are left to vague_linkage.py.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.libraries import openmp, options, source_chunks, source_search
from cppyy_cuda.link import vague_linkage
from cppyy_cuda.marshal import binaries
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import digest
from cppyy_cuda.rewrite.unit import CName, Linkage, Unit

_CLING = "Cling"  # This is the home of what the journal defines.
# GCC may put its own code in place of a call to one of these, whoever defines them.
_EXPANDED = re.compile(r"l?l?abs|(?:fabs|sqrt|copysign|floor|ceil|trunc|rint|nearbyint|fma|pow)f?")
_STRUCTOR_VARIANT = re.compile(r"(?<=[CD])[02](?=[EIB])")
_CALLED = re.compile(r"\b(\w++)\s*\(")


@dataclass(frozen=True)
class Homes:
    """The binary in which to look for each symbol that a link leaves undefined."""

    by_symbol: Mapping[tuple[str, str], str] = field(default_factory=dict)  # A key has the host's symbol and a label.

    def of(self, device_symbol: str) -> str:
        """Gives the home, or nothing if the host has no definition, and so any source file may give one."""
        symbol = symbols.on_host(device_symbol)
        keys = ((_STRUCTOR_VARIANT.sub("1", symbol), label) for label in (*symbols.labels_in(device_symbol), ""))
        return next(filter(None, map(self.by_symbol.get, keys)), "") or binaries.exporting(symbol)


@functools.lru_cache(maxsize=4096)
def _defined_in_cling(chunk: PreprocessedChunk) -> frozenset[str]:
    """Gives the symbols that a chunk of the journal takes up on the device, where its variables are not static."""
    defined = set()
    for each in chunk.file.declarations:
        if isinstance(each, VariableDefinition) and each.internal:
            own = f"{len(each.name)}{each.name}"
            defined.add(each.symbol.replace(f"L{own}", own) if each.scopes else each.name)
        elif isinstance(each, FunctionDefinition | VariableDefinition) and not each.internal:
            defined.add(each.symbol)
    return frozenset(defined)


@functools.lru_cache(maxsize=2048)
def _called_by_c_name(chunk: PreprocessedChunk, *, is_c: bool) -> frozenset[str]:
    """Gives the called names that may be symbols as they stand: any in C, and in C++ those of the C library."""
    called = set(_CALLED.findall(chunk.file.code)) - lexer.KEYWORDS
    return frozenset(called if is_c else filter(symbols.is_of_the_c_library, called))


class _BoundUnit:
    """One source file's unit, with the home of each symbol that it defines or may use, and the decisions so far."""

    def __init__(self, unit: Unit, arch: str) -> None:
        assert unit.source_file
        self.unit, self.arch, self.linkage = unit, arch, Linkage()
        self.source = session.sources[unit.source_file.path]
        self.binary, self.library = unit.source_file.binary(), unit.source_file.library()
        self.declarations = self._external_declarations()
        self.definitions = {
            symbol: each for symbol, same in self.declarations.items() for each in same if each.kind != Kind.PROTOTYPE
        }
        self.homes = {symbol: self._home_by_the_tables(symbol) for symbol in self.declarations}

    def _external_declarations(self) -> dict[str, list[Declaration]]:
        """Gives the declarations of each symbol. A standard header or a block may declare one, which then has none."""
        unit, by_symbol = self.unit, defaultdict(list)
        inline = {each.symbol for each in unit.declarations if vague_linkage.is_inline(each)}
        # A definition is inline too if only an earlier declaration says so, as that of a friend may.
        inline |= {
            each.symbol
            for each in unit.declarations
            if each.kind == Kind.PROTOTYPE and "inline" in each.identifiers and not self.source.is_c
        }
        for each in unit.declarations:
            is_used = each.kind != Kind.PROTOTYPE or each in unit.kept
            if each.symbol and not each.internal and each.symbol not in inline and is_used:
                by_symbol[symbols.on_host(each.symbol)].append(each)
        if self.library:
            undeclared = unit.identifiers - {each.name for each in unit.declarations if not each.owner}
            called = _called_by_c_name(unit.chunks[0], is_c=self.source.is_c)
            for name in undeclared:
                if name in called or name in self.library.exports or name in self.library.imports:
                    by_symbol[name] = []
        return by_symbol

    def _home_by_the_tables(self, symbol: str) -> str:
        home = binaries.bound_by(self.library, symbol) if self.library else ""
        return home or (self.binary if symbol in self.definitions else "")

    def look_for_a_hidden(self, symbol: str) -> None:
        """Makes its own binary the home of a symbol that the dynamic symbols lack, if that has a hidden definition."""
        if self.library is None:
            return
        is_listed = bool(self.declarations[symbol]) and symbol in self.library.names
        if is_listed or source_search.is_plainly_defined(symbol, self.arch, self.binary):
            self.homes[symbol] = self.binary

    def refuse_users(self, name: str, reason: str) -> None:
        """Gives up the functions that mention a name, so that only a kernel that reaches one is refused."""
        users = (each for each in self.unit.mentioning({name}) if each.kind == Kind.FUNCTION)
        self.linkage.refused.update({each: reason for each in users if each.name != name})

    def rename(self, symbol: str, label: str) -> None:
        """Gives a symbol the device name that has this label."""
        declarations = self.declarations[symbol]
        if symbol.startswith("_Z"):
            starts = {each.start for each in declarations}  # An attribute is for all the declarators that follow it.
            self.linkage.tags.update({each: label for each in self.unit.declarations if each.start in starts})
            return
        name, prototype = declarations[0].name if declarations else symbol, ""
        if symbols.is_of_the_c_library(symbol):
            prototype = self._prototype_of_own(symbol)
        self.linkage.c_names[name] = CName(label, prototype)

    def _prototype_of_own(self, name: str) -> str:
        """Gives the prototype of a library's own standard function, which no header has by its new name."""
        home, flags = self.homes[name], self.source.options
        definition = source_search.find(name, self.arch, home)
        function = definition.declaration if definition else None
        if not isinstance(function, FunctionDefinition):
            if not self.declarations[name]:
                self.refuse_users(name, f"it calls the {name} of {home}, whose source file add_sources was not given")
            return ""
        has_built_ins = options.is_on("builtin", flags) is not False and f"-fno-builtin-{name}" not in flags
        if has_built_ins and _EXPANDED.fullmatch(name):
            self.refuse_users(
                name,
                f"the host may use the {name} of {function.place.file} or its compiler's built-in one. Leave that "
                f"file out, or build with -fno-builtin-{name}",
            )
        return lexer.one_line([t for t in function.tokens[: function.body] if t.text not in ("extern", '"C"')])

    def override(self, symbol: str) -> None:
        """Drops this file's definition of a symbol, as the host uses another."""
        self.linkage.overridden.add(definition := self.definitions[symbol])
        is_variable = isinstance(definition, VariableDefinition)
        if self.homes[symbol] == self.binary or definition in source_chunks.weak_definitions(self.unit.chunks[0]):
            return
        # A compiler may use a definition in its own file though it can be interposed. GCC does so only when told to.
        is_gcc = self.source.compiler and "clang" not in self.source.compiler
        is_interposed = is_gcc and options.is_on("semantic-interposition", self.source.options) is not False
        if definition.const if isinstance(definition, VariableDefinition) else not is_interposed and not is_variable:
            self.refuse_users(
                definition.name,
                f"the host may use the {definition.name} of {self.source.path} or that of {self.homes[symbol]}",
            )

    def is_chosen(self, symbol: str) -> bool:
        """Says whether its own binary has this file's definition. If that is not known, the link will say so."""
        try:
            chosen = source_search.find(symbol, self.arch, self.binary, among=[self.source])
        except CompileError:
            return False
        return bool(chosen and chosen.source is self.source)

    def rename_standard_statics(self) -> None:
        """Keeps a C file's own `round` or `y1` from NVRTC's, which is declared whatever the file includes."""
        for each in self.unit.declarations if self.source.is_c else ():
            if each.internal and each.symbol and symbols.is_of_the_c_library(each.name):
                self.linkage.c_names[each.name] = CName(self.unit.label)

    def refuse_openmp(self) -> None:
        """Gives up the functions whose directives the host's build follows and the device would not."""
        file = self.unit.chunks[0].file
        for offset, reason in openmp.unfollowed(file.text) if options.is_on("openmp", self.source.options) else ():
            place = file.place_of(offset)
            around = [each for each in file.declarations_in(offset, offset + 1) if each.kind == Kind.FUNCTION]
            if not around:  # It is about variables, as `threadprivate` is.
                raise CompileError(f"{place.file}:{place.line}: {reason}.")
            self.linkage.refused[around[-1]] = f"{place.file}:{place.line}: {reason}"


def _bind_symbol(symbol: str, users: Sequence[_BoundUnit], plain: str) -> Iterable[tuple[str, str]]:
    """Decides on one symbol for the units that have it, and gives each label with its home.

    `plain` is the home that the plain name stands for.
    """
    if plain or len({user.binary for user in users}) > 1:
        for user in (user for user in users if not user.homes[symbol] and user.binary != plain):
            user.look_for_a_hidden(symbol)
    is_contested = bool(plain) or len({user.homes[symbol] for user in users} - {""}) > 1
    definers = [user for user in users if symbol in user.definitions]
    for user in definers:
        has_rival = sum(other.binary == user.binary for other in definers) > 1
        is_weak = user.definitions[symbol] in source_chunks.weak_definitions(user.unit.chunks[0])
        if user.homes[symbol] != user.binary or (has_rival or is_weak) and not user.is_chosen(symbol):
            user.override(symbol)
    for user in users:
        home = user.homes[symbol]
        if is_contested and home not in ("", plain) and not binaries.is_standard(home):
            user.rename(symbol, label := digest(ascii(home))[:10])
            yield label, home
        elif home or not plain:
            yield "", home or user.binary


def bind(units: Sequence[Unit], journal: Iterable[PreprocessedChunk], arch: str) -> tuple[tuple[Unit, ...], Homes]:
    """Gives the units with their `linkage`, and the homes of their symbols.

    `journal` has all the chunks that Cling has, as a variable in any of them answers to its name.
    """
    bound = {unit: _BoundUnit(unit, arch) for unit in units if unit.source_file}
    if not bound:
        return tuple(units), Homes()
    in_cling = frozenset[str]().union(*map(_defined_in_cling, journal))
    users_of, homes = defaultdict(list), dict[tuple[str, str], str]()
    for user in bound.values():
        user.rename_standard_statics()
        user.refuse_openmp()
        for symbol in user.declarations:
            users_of[symbol].append(user)
    for symbol, users in sorted(users_of.items()):
        plain = _CLING if symbol in in_cling else binaries.exporting(symbol)
        homes |= {(symbol, label): home for label, home in _bind_symbol(symbol, users, plain)}
    linkages = {unit: user.linkage for unit, user in bound.items()}
    vague_linkage.keep_apart(units, linkages)
    changed = {unit: replace(unit, linkage=linkage) for unit, linkage in linkages.items() if linkage != Linkage()}
    return tuple(changed.get(unit, unit) for unit in units), Homes(homes)
