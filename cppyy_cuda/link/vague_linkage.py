"""Keeps apart the inline functions, templates and classes that have one name in two units but are not one on the host.

The device's linker merges all copies of an inline function. That is wrong where the copies differ, where each binary
has static locals of its own in it, or where it calls something that has been given different device names. Each source
file's copy then gets a label. If the host's linker may have merged two different definitions, its choice is not known,
and a kernel that reaches one is refused. The units come in with their linkages, which are added to.
"""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from cppyy_cuda.cxx import literals
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.marshal import binaries
from cppyy_cuda.marshal.elf import SharedLibrary
from cppyy_cuda.reflect.types import digest
from cppyy_cuda.rewrite import statics
from cppyy_cuda.rewrite.unit import CName, Linkage, Unit

_INLINE = frozenset({"inline", "__inline", "__inline__", "constexpr"})


class _Copy(NamedTuple):
    unit: Unit
    definition: Declaration

    @property
    def library(self) -> SharedLibrary | None:
        return self.unit.source_file.library() if self.unit.source_file else None

    @property
    def binary(self) -> str:
        return self.unit.source_file.binary() if self.unit.source_file else self.unit.label


def is_inline(declaration: Declaration) -> bool:
    """Says whether this is a definition of which each file that uses it may have a copy."""
    if isinstance(declaration, FunctionDefinition) and not declaration.exported:
        return not declaration.internal
    if not isinstance(declaration, FunctionDefinition | VariableDefinition) or declaration.internal:
        return False
    # Most have none of these keywords anywhere, and then need not be split into tokens.
    return not _INLINE.isdisjoint(declaration.identifiers) and not _INLINE.isdisjoint(declaration.head_identifiers)


@functools.lru_cache(maxsize=1 << 14)
def _meaning(definition: Declaration) -> tuple[object, ...]:
    """Gives the tokens, less what differs between compilers: assertions, `__FILE__`'s folder and forms of numbers."""
    code, at, kept = TokenCursor(definition.tokens), 0, list[object]()
    own_file = f'{os.path.basename(definition.place.file)}"'
    while at < len(code.texts):
        text = code.texts[at]
        if text == "CPPYY_CUDA_ASSERT":
            kept += ["(", "(", "void", ")", literals.typed_value("0"), ")"]
            at = code.after(at + 1)
            continue
        is_own_file = text.startswith('"') and os.path.basename(text[1:]) == own_file
        kept.append(literals.typed_value(text) if text[0].isdigit() else "__FILE__" if is_own_file else text)
        at += 1
    return tuple(kept)


def _are_alike(first: Declaration, second: Declaration) -> bool:
    return first.text == second.text or _meaning(first) == _meaning(second)


def _shared_functions(units: Sequence[Unit]) -> list[list[_Copy]]:
    """Gives the copies of each kept function that several units define, one of them inline."""
    named: dict[object, list[_Copy]] = defaultdict(list)
    for unit in units:
        for each in unit.kept:
            if isinstance(each, FunctionDefinition) and not each.internal:
                head = each.templated and "".join(each.file.code[each.start : each.end].partition("{")[0].split())
                named[each.symbol or (each.qualified, head)].append(_Copy(unit, each))
    groups: dict[object, dict[Unit, _Copy]] = defaultdict(dict)
    for key, copies in named.items():
        # The members of a template's specialisations share a name and a head, and only their places tell them apart.
        has_several = len({copy.unit for copy in copies}) < len(copies)
        for copy in copies:
            groups[key, has_several and copy.definition.place][copy.unit] = copy
    shared = (list(copies.values()) for copies in groups.values() if len(copies) > 1)
    return [copies for copies in shared if any(is_inline(copy.definition) for copy in copies)]


@functools.lru_cache(maxsize=64)
def _declarations_by_identity(unit: Unit) -> dict[tuple[object, ...], list[Declaration]]:
    """Indexes a unit's declarations by name, scopes and symbol. With Eigen, a search for each label takes minutes."""
    index: dict[tuple[object, ...], list[Declaration]] = defaultdict(list)
    for each in unit.declarations:
        index[each.name, each.scopes, each.symbol].append(each)
    return index


def _label(copy: _Copy, label: str, linkages: Mapping[Unit, Linkage]) -> None:
    """Labels every declaration of a function or a class in a source file's unit."""
    unit, definition = copy
    if unit not in linkages:
        return
    if definition.symbol and not definition.symbol.startswith("_Z"):
        linkages[unit].c_names.setdefault(definition.name, CName(label))
        return
    for each in _declarations_by_identity(unit).get((definition.name, definition.scopes, definition.symbol), ()):
        linkages[unit].tags.setdefault(each, label)


def _may_be_merged(copy: _Copy, other: _Copy, part_of_symbol: str) -> bool:
    """Says whether the host's linkers may have given a source file's calls to the other copy."""
    if (library := copy.library) is None:
        return copy.binary == other.binary
    if copy.binary == other.binary:  # With no symbol left, every call was inlined.
        return not library.has_local_symbols or any(part_of_symbol in name for name in library.names)
    imported = (name for name in library.imports if part_of_symbol in name)
    return any(binaries.bound_by(library, name) != library.path for name in imported)


def _conflict(copy: _Copy, other: _Copy) -> str:
    first, second = (f"{each.definition.place.file}:{each.definition.place.line}" for each in (copy, other))
    return (
        f"{copy.definition.qualified} is defined differently at {first} and at {second}, and the host's linker may "
        "have taken either. Put one in an unnamed namespace"
    )


def _separate_different(copies: Sequence[_Copy], linkages: Mapping[Unit, Linkage]) -> None:
    """Gives each file its own copy if the texts differ. Copies from one header differ only by each file's macros."""
    first = copies[0].definition
    if all(_are_alike(first, copy.definition) for copy in copies[1:]):
        return
    for copy in (copy for copy in copies if copy.unit in linkages and is_inline(copy.definition)):
        definition = copy.definition
        _label(copy, copy.unit.label, linkages)
        for other in copies:
            is_another = other.definition.place != definition.place and not _are_alike(other.definition, definition)
            if is_another and _may_be_merged(copy, other, definition.symbol or _mangled(definition)):
                linkages[copy.unit].refused[definition] = _conflict(copy, other)


def _mangled(declaration: Declaration) -> str:
    name = declaration.owner if declaration.is_implicit else declaration.name
    return f"{len(name)}{name}"


def _state_of(copy: _Copy) -> object:
    """Gives a value that is equal for two copies if the host gives them the same mutable statics."""
    states: list[object] = []
    for local in (local for local in copy.definition.statics if not local.const):
        if not local.templated:
            home = statics.origin(local, copy.unit).find()
            states.append(home.address if home else copy.binary)
        elif library := copy.library:  # Its symbols are not known before the link, but all end in its name.
            is_exported = any(name.startswith("_ZZ") and _mangled(local) in name for name in library.exports)
            states.append("" if is_exported else copy.binary)
        else:
            states.append("")
    return states


def _text_of_class(copy: _Copy) -> str:
    return "".join(copy.definition.file.code[copy.definition.start : copy.definition.class_end].split())


def _interface(copy: _Copy, linkages: Mapping[Unit, Linkage]) -> dict[tuple[str, str], bool]:
    """Gives the external functions that have a class in their symbols, with labels, and whether this unit has each."""
    name, linkage, functions = copy.definition.name, linkages.get(copy.unit, Linkage()), dict[tuple[str, str], bool]()
    for each in copy.unit.kept:
        if each.kind in (Kind.FUNCTION, Kind.PROTOTYPE) and not each.internal and not each.templated:
            if name == each.owner or name in each.identifiers and name in each.head_identifiers:
                key = each.qualified, linkage.label_of(each)
                functions[key] = functions.get(key, False) or each.kind == Kind.FUNCTION
    return functions


def _are_one_class(first: _Copy, second: _Copy, linkages: Mapping[Unit, Linkage]) -> bool:
    """Says whether one unit leaves a function of the class to the other, as where a header is installed or retyped."""
    ours, theirs = _interface(first, linkages), _interface(second, linkages)
    return any(not (ours[key] and theirs[key]) for key in ours.keys() & theirs.keys())


def _clashing_classes(units: Sequence[Unit], linkages: Mapping[Unit, Linkage]) -> Iterator[list[_Copy]]:
    """Gives the definitions of each name that stands for different classes in different C++ files."""
    groups = defaultdict(list)
    for unit in (unit for unit in units if not (unit.source_file and unit.source_file.is_c)):
        for each in unit.kept:
            if each.class_end and not each.internal and not each.templated and each.name.isidentifier():
                groups[each.qualified].append(_Copy(unit, each))
    for copies in groups.values():
        if len({copy.unit for copy in copies}) < len(copies):  # They are specialisations of a template.
            continue
        if len({each.file.stretch_at(each.start).file for _, each in copies}) > 1:
            pairs = [(a, b) for a, b in itertools.combinations(copies, 2) if _text_of_class(a) != _text_of_class(b)]
            if pairs and not any(_are_one_class(*pair, linkages) for pair in pairs):
                yield copies


def _separate_classes(copies: Sequence[_Copy], linkages: Mapping[Unit, Linkage]) -> None:
    """A label on a class reaches its vtable, its implicit members and the templates that are instantiated for it."""
    for copy in (copy for copy in copies if copy.unit in linkages):
        _label(copy, digest(_text_of_class(copy))[:10], linkages)
        for other in (other for other in copies if _text_of_class(other) != _text_of_class(copy)):
            if _may_be_merged(copy, other, _mangled(copy.definition)):
                users = (each for each in copy.unit.mentioning({copy.definition.name}) if each.kind == Kind.FUNCTION)
                linkages[copy.unit].refused.update(dict.fromkeys(users, _conflict(copy, other)))


def _separate_vtables(unit: Unit, linkages: Mapping[Unit, Linkage]) -> None:
    """Gives a class the label of its virtual functions, or its one vtable would have another library's."""
    labels = {each.scopes: label for each, label in linkages[unit].tags.items() if each.virtual}
    for each in unit.declarations if labels else ():
        if each.class_end and (label := labels.get((*each.scopes, each.name))):
            _label(_Copy(unit, each), label, linkages)


def _by_name(labelled: set[tuple[str, str]]) -> dict[str, list[str]]:
    return {name: [label for _, label in pairs] for name, pairs in itertools.groupby(sorted(labelled), itemgetter(0))}


def _labels_seen(copy: _Copy, labels: Mapping[str, Sequence[str]]) -> tuple[tuple[str, str], ...]:
    """Gives each name in a definition that its unit has labelled, with each of its labels."""
    names = sorted(name for name in copy.definition.identifiers if name in labels)
    return tuple((name, label) for name in names for label in labels[name])


def keep_apart(units: Sequence[Unit], linkages: Mapping[Unit, Linkage]) -> None:
    """Adds to the `linkages`, which the units of source files have, the labels and refusals described above."""
    for unit in linkages:
        _separate_vtables(unit, linkages)
    for copies in _clashing_classes(units, linkages):
        _separate_classes(copies, linkages)
    shared = _shared_functions(units)
    for copies in shared:
        if any(copy.definition.statics for copy in copies):
            states = [repr(_state_of(copy)) for copy in copies]
            for copy, state in zip(copies, states, strict=True) if len(set(states)) > 1 else ():
                _label(copy, digest(state)[:10], linkages)
        is_translated = any(copy.unit.source_file and copy.unit.source_file.is_c for copy in copies)
        if not is_translated or len({copy.definition.place for copy in copies}) > 1:
            _separate_different(copies, linkages)
    before: dict[Unit, set[tuple[str, str]]] = {unit: set() for unit in linkages}
    while (labelled := {unit: linkage.labelled_names() for unit, linkage in linkages.items()}) != before:
        before, by_name = labelled, {unit: _by_name(pairs) for unit, pairs in labelled.items()}
        for copies in shared:
            seen = [_labels_seen(copy, by_name.get(copy.unit, {})) for copy in copies]
            for copy, labels in zip(copies, seen, strict=True) if len(set(seen)) > 1 else ():
                if labels and is_inline(copy.definition):
                    _label(copy, digest(repr(labels))[:10], linkages)
