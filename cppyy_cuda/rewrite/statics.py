"""Decides where the device gets the value of a static local, or of a source file's own variable."""

import enum
import functools
import re
from collections import Counter
from dataclasses import dataclass

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.marshal.origins import Origin, UnchangedDataGuard
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.types import digest
from cppyy_cuda.rewrite.unit import Unit

PREFIX = "cppyy_cuda_static_"
_COMMENT = re.compile(lexer.COMMENT, re.DOTALL)
_NONZERO_ELEMENT = re.compile(r"[{,]\s*[-+]?\s*(?:0*[1-9][\d.]*|0*\.0*[1-9]\d*)(?:[eE][-+]?[0-2]?\d)?[fFlLuU]*\s*[,}]")


class ValueSource(enum.Enum):
    INITIALISER = enum.auto()  # Nothing can change it.
    PLEDGE = enum.auto()  # Its initialiser holds for as long as its library's unnamed bytes do not change.
    HOST = enum.auto()
    EITHER = enum.auto()  # It gets the host's value once there is one, and until then the device initialises it.
    NOWHERE = enum.auto()


@dataclass(frozen=True)
class Static:
    """A variable that has storage under a name of ours, for the link to find."""

    variable: VariableDefinition
    unit: Unit
    has_initialiser: bool


def storage_name(variable: VariableDefinition) -> str:
    """It is the same in each unit that has the variable from one header, so that they share it."""
    place = variable.file.place_of(variable.name_at)
    return PREFIX + digest(f"{variable.symbol or place} {variable.name} {variable.ordinal}")


def _chunk_of(variable: VariableDefinition, unit: Unit) -> PreprocessedChunk:
    return next(chunk for chunk in unit.chunks if chunk.file is variable.file)


def _is_named_in_skipped_text(variable: VariableDefinition, unit: Unit) -> bool:
    """The host may have compiled a branch that the device does not, as under `#ifdef __x86_64__`."""
    name, file = re.compile(rf"\b{re.escape(variable.name)}\b"), variable.file
    home = file.place_of(variable.name_at).file
    for first, text in _chunk_of(variable, unit).written_files(only=home if variable.scope else ""):
        if "#" not in text or variable.name not in text:
            continue
        scope = range(1 << 30)
        if variable.scope:
            scope = range(file.place_of(variable.scope[0]).line, file.place_of(variable.scope[1]).line + 1)
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        if any(name.search(line) for _, line in lexer.macros(text)):
            return True
        for number, line in enumerate(text.split("\n"), first.line):
            if number in scope and name.search(line):
                flat = file.lines_at(Place(first.file, number))
                if not any(name.search(file.text, *span) for span in flat):
                    return True
    return False


@functools.lru_cache(maxsize=16)
def _has_mutable_members(unit: Unit) -> bool:
    fields = (found for chunk in unit.chunks for _, _, found in chunk.file.mentions({"mutable"}))
    return any(found.kind == Kind.FIELD and not unit.is_installed(found) for found in fields)


def is_const(variable: VariableDefinition, unit: Unit) -> bool:
    """A template's argument may be any class of the user's."""
    is_unknown = variable.is_dependent and "constexpr" not in variable.identifiers and _has_mutable_members(unit)
    return variable.const and not is_unknown


def keeps_its_value(variable: VariableDefinition, unit: Unit) -> bool:
    return is_const(variable, unit) or variable.is_only_read and not _is_named_in_skipped_text(variable, unit)


def is_a_caption(local: VariableDefinition, holder: Declaration, unit: Unit) -> bool:
    """Says whether a template only passes on a static that points to a literal, as it does to name itself in errors.

    What a call in a template does with an argument is unknown. So the static is made const, and NVRTC checks that.
    """
    texts = [token.text for token in local.tokens]
    if not local.templated or texts[:6] != ["static", "const", "char", "*", local.name, "="]:
        return False
    later = [token.text for token in holder.tokens if token.start >= local.end]
    around = {(later[at - 1], later[at + 1]) for at, text in enumerate(later) if text == local.name}
    is_only_passed = all(before in "(," and after in ",)" for before, after in around) and "const_cast" not in later
    is_literal = all(text.startswith('"') for text in texts[6:]) and later[0] == ";"
    return is_literal and is_only_passed and not _is_named_in_skipped_text(local, unit)


@functools.lru_cache(maxsize=256)
def _names_of_statics(file: File) -> Counter[str]:
    everywhere = (static for found in file.declarations for static in (found, *found.statics))
    return Counter(static.name for static in everywhere if isinstance(static, VariableDefinition))


def _symbol_in_cling(variable: VariableDefinition) -> str:
    """libclang mangles each name by itself, so it lacks the numbers that Clang gives out as it compiles."""
    holder = next((found for found in variable.file.declarations_around(variable.name_at) if found.statics), None)
    namesakes = [other for other in holder.statics if other.name == variable.name] if holder else []
    if "$_" in variable.symbol:
        return variable.symbol if len(namesakes) == 1 and variable.symbol.startswith("_ZZZ") else ""
    last = max((other.ordinal for other in namesakes if other.symbol == variable.symbol), default=0)
    if sum(other.symbol == variable.symbol for other in namesakes) < 2:
        return variable.symbol
    # A static in code that can never run gets no number, and the later ones would be taken for each other.
    return _numbered(variable) if cling.symbol_address(f"{variable.symbol}_{last - 1}") else ""


def _numbered(variable: VariableDefinition) -> str:
    has_no_number = variable.symbol.endswith(variable.name)
    return f"{variable.symbol}_{variable.ordinal - 1}" if variable.ordinal and has_no_number else variable.symbol


def origin(variable: VariableDefinition, unit: Unit) -> Origin:
    if unit.source_file is None:
        return Origin(tuple(filter(None, [_symbol_in_cling(variable)])), variable.size)
    is_unique, name_in_c = _names_of_statics(variable.file)[variable.name] == 1, ""
    if is_unique and not variable.scopes:
        name_in_c = symbols.as_written(f"{variable.name}." if variable.scope else variable.name)
    symbol = _numbered(variable)
    # The compilers differ in the tags and numbers of a symbol, which do not show in the name that it is read as.
    names = (symbol, symbols.readable(symbol)) if is_unique or not variable.scope else (symbol,)
    is_shared = not variable.internal or bool(variable.scope)
    return Origin(names, variable.size, unit.source_file, name_in_c, is_shared)


def data_guard(variable: VariableDefinition, unit: Unit) -> UnchangedDataGuard:
    assert unit.source_file
    initialiser = variable.file.code[variable.name_at : variable.end]
    is_in_data = variable.plain and "(" not in initialiser and bool(_NONZERO_ELEMENT.search(initialiser))
    return UnchangedDataGuard(symbols.as_written(variable.name), unit.source_file, is_in_data and variable.size > 8)


def source_of(variable: VariableDefinition, unit: Unit, *, is_dynamic: bool, is_kept: bool) -> ValueSource:
    """What is not kept gets no question to the host. The link asks for it if the kernel reaches it after all."""
    if not is_dynamic and is_const(variable, unit):
        return ValueSource.INITIALISER
    if not is_kept:
        return ValueSource.EITHER if variable.scope else ValueSource.NOWHERE
    if not is_dynamic and keeps_its_value(variable, unit):
        return ValueSource.INITIALISER
    home = None if variable.templated or variable.has_long_double else origin(variable, unit).find()
    if home and home.is_initialised:
        return ValueSource.HOST
    if home or is_dynamic or variable.templated or unit.from_cling:
        return ValueSource.EITHER
    return ValueSource.PLEDGE if data_guard(variable, unit).holds() else ValueSource.NOWHERE
