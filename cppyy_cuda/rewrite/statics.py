"""Decides where the device gets the value of a static local, or of a source file's own variable.

A variable's definition comes in, and a `ValueSource` goes out. The device must see the value that the host has now. If
nothing can have changed it, that is its initialiser's. Otherwise it is read from the host, which needs its symbol, and
`origin` says how to look for that. A stripped library has no such symbols, so there the initialiser is used under an
unchanged-data guard. `variables` makes the edits.
"""

import enum
import functools
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from cppyy_cuda import graphs, settings
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.marshal.data_guards import UnchangedDataGuard
from cppyy_cuda.marshal.origins import Origin
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import linker_symbols
from cppyy_cuda.reflect.types import digest
from cppyy_cuda.rewrite import variables
from cppyy_cuda.rewrite.unit import Unit

PREFIX = "cppyy_cuda_static_"
_COMMENT = re.compile(lexer.COMMENT, re.DOTALL)
_NAME_LITERAL = re.compile(r'static\s+const\s+char\s*\*\s*\w+\s*=(?:\s*"(?:\\.|[^"\\])*")+')
_IN_A_NAME = re.compile(r"\w")
_MEMBER = re.compile(r"(?:\.|->)\s*[A-Za-z_]\w*")
_NONZERO_ELEMENT = re.compile(r"[{,]\s*[-+]?\s*(?:0*[1-9][\d.]*|0*\.0*[1-9]\d*)(?:[eE][-+]?[0-2]?\d)?[fFlLuU]*\s*[,}]")


class ValueSource(enum.Enum):
    """Where the device gets a variable's value."""

    INITIALISER = enum.auto()  # Nothing can change it, so it is compiled as written.
    # It is compiled as written, and an unchanged-data guard checks at each launch that its library has not changed it.
    GUARDED_INITIALISER = enum.auto()
    FRESH_INITIALISER = enum.auto()  # It is compiled as written, and is the `per_thread` cache of one function.
    HOST = enum.auto()  # The host's current value is sent.
    EITHER = enum.auto()  # It gets the host's value once there is one, and until then the device initialises it.
    NOWHERE = enum.auto()  # It is left undefined, for the link to find a value or refuse a kernel that reaches it.

    @property
    def is_as_written(self) -> bool:
        """Whether the variable keeps its own definition."""
        return self in (ValueSource.INITIALISER, ValueSource.GUARDED_INITIALISER, ValueSource.FRESH_INITIALISER)


@dataclass(frozen=True)
class Static:
    """A variable that has been moved into storage under a name from `storage_name`, by which the link finds it."""

    variable: VariableDefinition
    unit: Unit
    has_initialiser: bool  # The device can initialise it, where the host has not.


def _holder_of(variable: VariableDefinition) -> Declaration:
    """Gives the function or variable that a static local is in, and for any other variable itself."""
    around = variable.file.declarations_in(*variable.scope) if variable.scope else []
    return next((each for each in around if variable in each.statics), variable)


def storage_name(variable: VariableDefinition, unit: Unit) -> str:
    """Gives the name of a variable's storage. Units share it by that name if they share its function or its symbol."""
    place, holder = variable.file.place_of(variable.name_at), _holder_of(variable)
    owner = unit.label if holder.internal else unit.linkage.label_of(holder)
    if holder.owner and not owner:  # Its class may have a label.
        owner = "".join(sorted({label for each, label in unit.linkage.tags.items() if each.name == holder.owner}))
    return PREFIX + digest(f"{variable.symbol or place} {variable.name} {variable.ordinal} {owner}")


def _chunk_of(variable: VariableDefinition, unit: Unit) -> PreprocessedChunk:
    return next(chunk for chunk in unit.chunks if chunk.file is variable.file)


def _is_named_in_skipped_text(variable: VariableDefinition, unit: Unit) -> bool:
    """Says whether the variable is named in a macro, or in a branch that the preprocessor skipped.

    The host may have compiled that branch, as under `#ifdef __x86_64__`, and it may write the variable.
    """
    name, file = re.compile(rf"\b{re.escape(variable.name)}\b"), variable.file
    own_file = file.place_of(variable.name_at).file
    for first, text in _chunk_of(variable, unit).written_files(only=own_file if variable.scope else ""):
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
                spans = file.lines_at(Place(first.file, number))
                if not any(name.search(file.text, *span) for span in spans):
                    return True
    return False


@functools.lru_cache(maxsize=16)
def _has_mutable_members(unit: Unit) -> bool:
    fields = (each for chunk in unit.chunks for _, _, each in chunk.file.mentions({"mutable"}))
    return any(each.kind == Kind.FIELD and not unit.is_installed(each) for each in fields)


def is_const(variable: VariableDefinition, unit: Unit) -> bool:
    """Says whether a variable is const, with no mutable member.

    A type that depends on a template's argument may be any class of the user's, so it is not const if any of those has
    a mutable member.
    """
    is_unknown = variable.is_dependent and "constexpr" not in variable.identifiers and _has_mutable_members(unit)
    return variable.const and not is_unknown


@functools.lru_cache(maxsize=16)
def on_cycles(unit: Unit) -> set[VariableDefinition]:
    """Gives the objects and arrays whose initialisers lead back to them by name, as a list's sentinel does.

    PTX cannot define those with their values, as an initialiser may name only earlier variables.
    """
    tables = [each for each in unit.variables if not each.scalar and each.pointer_offsets != ()]
    successors: dict[str, list[str]] = {table.name: [] for table in tables}
    for table in tables:
        initialiser = _MEMBER.sub(" ", table.file.code[table.name_at + len(table.name) : table.end])
        successors[table.name] += lexer.masked_identifiers(initialiser) & successors.keys()
    names = graphs.on_cycles(successors)
    return {table for table in tables if table.name in names}


def keeps_its_value(variable: VariableDefinition, unit: Unit) -> bool:
    """Says whether the host cannot have changed a variable since it was initialised."""
    return is_const(variable, unit) or variable.is_only_read and not _is_named_in_skipped_text(variable, unit)


def is_function_name_literal(local: VariableDefinition, holder: Declaration, unit: Unit) -> bool:
    """Says whether a template's static points to a string literal, and is only passed on to calls.

    Templates have `static const char* function = "f<%1%>";` to name themselves in errors. What a call in a template
    does with an argument is unknown, so the caller makes the static const, and NVRTC checks that nothing writes it.
    `holder` is the function that has it.
    """
    if not local.templated or not _NAME_LITERAL.fullmatch(local.file.text, local.start, local.end):
        return False
    later = local.file.code[local.end : holder.end]
    uses = (use for use in re.finditer(rf"{local.name}\b\s*(.)", later) if not _IN_A_NAME.match(later, use.start() - 1))
    around = {(later[max(use.start() - 200, 0) : use.start()].rstrip()[-1:], use[1]) for use in uses}
    is_only_passed = around <= set(itertools.product("(,", ",)")) and "const_cast" not in holder.identifiers
    return later.lstrip().startswith(";") and is_only_passed and not _is_named_in_skipped_text(local, unit)


@functools.lru_cache(maxsize=256)
def _names_of_statics(file: File) -> Counter[str]:
    everywhere = (static for each in file.declarations for static in (each, *each.statics))
    return Counter(static.name for static in everywhere if isinstance(static, VariableDefinition))


def _symbol_in_cling(variable: VariableDefinition) -> str:
    """Gives the symbol that a variable has in Cling, or "" if that cannot be told for certain.

    libclang mangles each name by itself, so it lacks the numbers that Clang gives out as it compiles, to lambdas and to
    static locals of one name.
    """
    holder = next((each for each in variable.file.declarations_around(variable.name_at) if each.statics), None)
    same_name = [other for other in holder.statics if other.name == variable.name] if holder else []
    if "$_" in variable.symbol:
        return variable.symbol if len(same_name) == 1 and variable.symbol.startswith("_ZZZ") else ""
    last = max((other.ordinal for other in same_name if other.symbol == variable.symbol), default=0)
    if sum(other.symbol == variable.symbol for other in same_name) < 2:
        return variable.symbol
    # A static in code that can never run gets no number, and the later ones would be taken for each other.
    return _numbered(variable) if linker_symbols.symbol_address(f"{variable.symbol}_{last - 1}") else ""


def _numbered(variable: VariableDefinition) -> str:
    """Adds the discriminator that the Itanium ABI gives to each later static local of the same name."""
    has_no_number = variable.symbol.endswith(variable.name)
    return f"{variable.symbol}_{variable.ordinal - 1}" if variable.ordinal and has_no_number else variable.symbol


def origin(variable: VariableDefinition, unit: Unit) -> Origin:
    """Describes how to find the host's copy of a variable: its possible symbols, its size and its source file."""
    is_thread_local = variables.is_thread_local(variable)
    if unit.source_file is None:
        return Origin(tuple(filter(None, [_symbol_in_cling(variable)])), variable.size, is_thread_local=is_thread_local)
    is_unique, name_in_c = _names_of_statics(variable.file)[variable.name] == 1, ""
    if is_unique and not variable.scopes:
        name_in_c = symbols.as_written(f"{variable.name}." if variable.scope else variable.name)
    symbol = _numbered(variable)
    # The compilers differ in the tags and numbers of a symbol, which do not show in the name that it is read as.
    names = (symbol, symbols.readable(symbol)) if is_unique or not variable.scope else (symbol,)
    is_own = variable.file.place_of(variable.name_at).file == unit.source_file.path
    name = symbols.as_written(variable.name) if is_own and is_unique else ""
    is_shared = not _holder_of(variable).internal and not (variable.scope and unit.source_file.is_c)
    return Origin(
        tuple(map(symbols.on_host, names)), variable.size, unit.source_file, name_in_c, is_shared, is_thread_local, name
    )


def data_guard(variable: VariableDefinition, unit: Unit) -> UnchangedDataGuard:
    """Gives the unchanged-data guard of a source file's variable, for a library that has no symbol for it."""
    assert unit.source_file
    initialiser = variable.file.code[variable.name_at : variable.end]
    is_in_data = variable.plain and "(" not in initialiser and bool(_NONZERO_ELEMENT.search(initialiser))
    return UnchangedDataGuard(symbols.as_written(variable.name), unit.source_file, is_in_data and variable.size > 8)


def _may_start_afresh(variable: VariableDefinition, unit: Unit) -> bool:
    """Says whether a library's static is `per_thread`, and one function alone names it, as it does a cache of its own.

    No other function can then have configured it, so where the host's value cannot be had its initial one serves.
    """
    wanted = settings.current.per_thread
    if not (wanted and unit.source_file and (variable.scope or variable.internal)):
        return False
    if _is_named_in_skipped_text(variable, unit):
        return False
    mentions = (
        each
        for at, _, each in variable.file.mentions({variable.name})
        if not isinstance(each, VariableDefinition) or at != each.name_at
    )
    users = {_holder_of(variable)} if variable.scope else set(mentions)
    if len(users) != 1 or (function := users.pop()).kind != Kind.FUNCTION:
        return False
    names = [
        variable.qualified,
        *([function.qualified, f"{function.qualified}::{variable.name}"] if variable.scope else []),
    ]
    path = f"/{variable.file.place_of(variable.name_at).file}"
    return any(symbols.is_named(name, wanted) for name in names) or any(path.endswith(f"/{each}") for each in wanted)


def source_of(variable: VariableDefinition, unit: Unit, *, is_dynamic: bool, is_kept: bool) -> ValueSource:
    """Decides where the device gets a variable's value.

    `is_dynamic` says that it takes code to initialise it, and `is_kept` that the unit's tail may reach it. The host is
    not asked about a variable that is not kept. If the kernel reaches it after all, the link has it kept in the next
    round.
    """
    if not is_dynamic and is_const(variable, unit):
        return ValueSource.INITIALISER
    if not is_kept:
        return ValueSource.EITHER if variable.scope else ValueSource.NOWHERE
    if not is_dynamic and keeps_its_value(variable, unit):
        return ValueSource.INITIALISER
    on_the_host = None if variable.templated or variable.has_long_double else origin(variable, unit).find()
    if on_the_host and on_the_host.is_initialised:
        return ValueSource.HOST
    if on_the_host or is_dynamic or variable.templated or unit.from_cling:
        return ValueSource.EITHER
    if variables.is_thread_local(variable):  # A guard does not watch a thread's block.
        return ValueSource.EITHER if variable.scope else ValueSource.NOWHERE
    if _may_start_afresh(variable, unit):
        return ValueSource.FRESH_INITIALISER
    return ValueSource.GUARDED_INITIALISER if data_guard(variable, unit).holds() else ValueSource.NOWHERE
