"""Chooses, among the source files that define one symbol, the one whose definition the host's linker took.

A folder may have alternatives of which only one was built, and a weak definition gives way to a strong one. The
candidates come in, all for one binary, and the binary's tables narrow them down. If two that differ are left, the
choice is not known, and the kernel is refused.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import Declaration, VariableDefinition
from cppyy_cuda.marshal import debug_info
from cppyy_cuda.marshal.elf import SharedLibrary
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.reflect.session import session


class SourceDefinition(NamedTuple):
    """The definition of a symbol, and the source file that has it."""

    source: Source
    declaration: Declaration
    is_weak: bool = False  # It has the attribute `weak`.


def _position(source: Source, library: SharedLibrary) -> int | None:
    """Gives the place of a file in the order in which the binary was linked, if its symbol table has that."""
    names = (name for name in (source.unique_name, source.name) if name in library.file_names)
    return next((library.file_names.index(name) for name in names), None)


def _is_optimised_whole(source: Source, library: SharedLibrary) -> bool:
    """Says whether a file went through link-time optimisation, which makes a weak definition that it keeps strong."""
    is_unlisted = bool(library.file_names) and _position(source, library) is None
    return is_unlisted or any(option.startswith("-flto") for option in source.options)


def is_settled(definition: SourceDefinition, library: SharedLibrary | None) -> bool:
    """Says whether a definition is strong and its file is known to be in the binary, so no other need be looked for."""
    source = definition.source
    if definition.is_weak or library is None or _position(source, library) is None:
        return False
    is_built_here = source.unique_name in library.file_names
    return is_built_here or sum(path.endswith(f"/{source.name}") for path in session.sources) == 1


def _are_alike(first: Declaration, second: Declaration) -> bool:
    """Says whether it does not matter which of two definitions the device gets.

    A mutable variable has its value from the host, as do C's common symbols. Equal texts of a function count only if
    they are from one place, since each file may give the names in it another meaning.
    """
    if isinstance(first, VariableDefinition) and isinstance(second, VariableDefinition):
        if not first.const and not second.const:
            return first.type_name == second.type_name
    elif first.place != second.place and first.file.code != second.file.code:
        return False
    return [token.text for token in first.tokens] == [token.text for token in second.tokens]


def choose(
    symbol: str, candidates: Sequence[SourceDefinition], library: SharedLibrary | None
) -> SourceDefinition | None:
    """Gives the definition that the binary has, or None if it has a strong one and all candidates are weak.

    `library` is None if no binary is known. Raises `CompileError`, which names two files, if the choice is not known.
    """
    left = list(candidates)

    def prefer(test: Callable[[SourceDefinition], bool]) -> None:
        if len(left) > 1:
            left[:] = [each for each in left if test(each)] or left

    is_weak = library.exports.get(symbol) if library else None
    if is_weak is False:
        left = [each for each in left if not each.is_weak or library and _is_optimised_whole(each.source, library)]
    if library:
        prefer(lambda each: each.source.path in debug_info.compiled_files(library))
        prefer(lambda each: _position(each.source, library) is not None)
    prefer(lambda each: each.is_weak == bool(is_weak))
    positions = [_position(each.source, library) for each in left if each.is_weak and library]
    is_ordered = library and not any(_is_optimised_whole(each.source, library) for each in left)
    if is_ordered and positions and None not in positions:  # Of several weak definitions, the linker takes the first.
        first = min(position or 0 for position in positions)
        left = [each for each, position in zip(left, positions, strict=True) if position == first]
    for other in left[1:]:
        if not _are_alike(left[0].declaration, other.declaration):
            places = (f"{each.source.path}:{each.declaration.place.line}" for each in (left[0], other))
            raise CompileError(
                f"{symbols.readable(symbol)} is defined differently at {' and at '.join(places)}, and it is not known "
                "which of them the host calls. Leave out the file that was not built, with `exclude` of add_sources."
            )
    return left[0] if left else None
