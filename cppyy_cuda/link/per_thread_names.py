"""Matches the names in `configure(per_thread=[...])` against variables, and refuses a name that matches nothing.

A name selects a variable, all the statics of a function, or all the variables of a file. It may leave out outer scopes,
unless it starts with `::`, and a path may leave out outer folders. The setting holds for every kernel, so a name that
this kernel does not reach is no mistake. A name that none of the session's C++ has is one, and most likely a
misspelling. So is a name that two variables have, as the writes to the one that was not meant would be lost.
"""

import difflib
import os
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from cppyy_cuda import settings
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.libraries import source_search
from cppyy_cuda.link import variables
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.translation import Translation


@dataclass
class _Spellings:
    """The qualified names and the paths by which the user may refer to some C++."""

    names: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)

    def match(self, wanted: str) -> bool:
        real_path = os.path.realpath(wanted)
        return any(_is_name_of(name, wanted) for name in self.names) or any(
            f"/{path}".endswith(f"/{wanted}") or path == real_path for path in self.paths
        )


def _is_name_of(qualified: str, wanted: str) -> bool:
    whole = f"::{symbols.as_written(qualified)}"
    return whole == wanted if wanted.startswith("::") else whole.endswith(f"::{wanted}")


def select(symbol: str, translations: Sequence[Translation]) -> bool:
    """Says whether the setting names the variable of this symbol, its function or its file."""
    return any(_of_variable(symbol, translations).match(wanted) for wanted in settings.current.per_thread)


def _refuse_ambiguous(selected: Set[str], translations: Sequence[Translation], arch: str) -> None:
    """Raises `CompileError` if a name selects one of these symbols, and is also that of another variable.

    The others are those of the journal and of the source files that the kernel uses.
    """
    own = [_of_variable(symbol, translations) for symbol in selected]
    for wanted in (wanted for wanted in settings.current.per_thread if any(each.match(wanted) for each in own)):
        meanings = _meanings(wanted, interpreter.index(arch).chunks, "")
        for unit in (translation.unit for translation in translations if translation.unit.source_file):
            meanings |= _meanings(wanted, unit.chunks, unit.label)
        if len(meanings) > 1:
            listed = "".join(
                f"\n  ::{name}, at {place.file}:{place.line}" for (name, _), place in sorted(meanings.items())
            )
            raise CompileError(
                f"configure(per_thread=...) names {wanted!r}, which is the name of more than one variable or function:"
                f"{listed}\nGive the whole name of each one that is meant, or else its file."
            )


def _meanings(wanted: str, chunks: Iterable[PreprocessedChunk], label: str) -> dict[tuple[str, str], Place]:
    """Gives the variables that can change and the functions with such statics that a name fits, with their places.

    A key is the qualified name, and for a source file's own variable the file that defines it. `label` is that of the
    source file's unit, and is empty for the journal.
    """
    meanings = {}
    for declaration in (declaration for chunk in chunks for declaration in chunk.file.declarations):
        for variable in (declaration, *declaration.statics):
            if isinstance(variable, VariableDefinition) and not variable.const:
                names = (
                    [variable.function, f"{variable.function}::{variable.name}"]
                    if variable.scope
                    else [variable.qualified]
                )
                is_own = label and (variable.internal or variable.scope)
                for name in [name for name in names if _is_name_of(name, wanted)][:1]:
                    meanings[symbols.as_written(name), os.path.realpath(variable.place.file) if is_own else ""] = (
                        variable.place
                    )
    return meanings


def refuse_unknown(selected: Set[str], translations: Sequence[Translation], arch: str) -> None:
    """Raises `CompileError` if the setting has a name that matches nothing in the session, or more than one thing.

    `selected` are the symbols that the setting has matched in this kernel. Nothing is refused if Cling has C++ that
    the journal lacks, as the name may be in that.
    """
    _refuse_ambiguous(selected, translations, arch)
    if not settings.current.per_thread or journal.started_late() or host.knows_unincluded_headers:
        return
    reached = [_of_variable(symbol, translations) for symbol in selected]
    for wanted in settings.current.per_thread:
        if any(spellings.match(wanted) for spellings in reached):
            continue
        known = _of_chunks(interpreter.index(arch).chunks)
        if known.match(wanted) or wanted.rpartition("::")[2] in library.current().identifiers:
            continue
        if not _sources_may_have(wanted, arch):
            linked = _of_chunks(chunk for translation in translations for chunk in translation.unit.chunks)
            raise CompileError(
                f"configure(per_thread=...) names {wanted!r}, but this session has no variable, function or file of "
                f"that name.{_suggestion(wanted, known, linked)} Its C++ must be given to cppyy or to add_sources "
                "before a kernel is compiled."
            )


def _of_variable(symbol: str, translations: Sequence[Translation]) -> _Spellings:
    candidates = [variable for _, variable in variables.named(symbol, translations)]
    spellings = _Spellings([] if variables.static_of(symbol, translations) else [symbols.short(symbol)])
    if len({(variable.qualified, variable.function, variable.place) for variable in candidates}) > 1:
        # It is not known which definition this is, so only the symbol can tell its function.
        spellings.names.append(symbols.short(symbol).rpartition("::")[0])
    elif candidates:
        variable = candidates[0]
        own_name = f"{variable.function}::{variable.name}" if variable.scope else variable.qualified
        spellings.names += [variable.function, own_name]
        spellings.paths.append(variable.place.file)
    # What is private to a source file has the label of its unit in its symbol.
    units = (translation.unit for translation in translations)
    spellings.paths += [unit.chunks[0].origin.file for unit in units if unit.source_file and unit.label in symbol]
    return spellings


def _of_chunks(chunks: Iterable[PreprocessedChunk]) -> _Spellings:
    spellings = _Spellings()
    for chunk in chunks:
        spellings.paths += {stretch.file for stretch in chunk.file.stretches}
        for declaration in chunk.file.declarations:
            spellings.names.append(declaration.qualified)
            spellings.names += [f"{static.function}::{static.name}" for static in declaration.statics]
    return spellings


def _sources_may_have(wanted: str, arch: str) -> bool:
    """Says whether an added source file may be or declare this. Parsing a library takes long, so its text decides."""
    added = list(session.sources.values())
    if _Spellings(paths=[source.path for source in added]).match(wanted):
        return True
    parts = set(wanted.removeprefix("::").split("::"))
    is_name = all(part.isidentifier() for part in parts)

    def texts() -> Iterator[str]:
        yield from (source.text for source in added)
        yield from map(source_search.with_headers, added)

    if not is_name:  # It may be a header, which some `#include` then names, or the function may be an operator.
        return any(os.path.basename(wanted).rpartition("::")[2] in text for text in texts())
    if any(all(part in text for part in parts) and parts <= lexer.identifiers(text) for text in texts()):
        return True
    pasting = (source for source in added if "##" in source_search.with_headers(source))  # A macro may make the name.
    return any(_of_chunks([source_search.chunk_of(source, arch)]).match(wanted) for source in pasting)


def _suggestion(wanted: str, *known: _Spellings) -> str:
    names = {ending for each in known for name in each.names for ending in (name, name.rpartition("::")[2])}
    names |= {os.path.basename(source.path) for source in session.sources.values()}
    return "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(wanted, sorted(names), 1))
