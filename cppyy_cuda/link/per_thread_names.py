"""Matches the names in `configure(per_thread=[...])` against variables, and finds the names for given variables.

A name selects a variable, all the statics of a function, or all the variables of a file. It may leave out outer scopes,
unless it starts with `::`, and a path may leave out outer folders. A name that two variables have is refused, as the
writes to the one that was not meant would be lost.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from cppyy_cuda import settings
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.link import variables
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.translation import Translation


@dataclass
class Spellings:
    """The qualified names and the paths by which the user may refer to some C++."""

    names: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)

    def match(self, wanted: str) -> bool:
        """Says whether a name in a setting is one of these."""
        real_path = os.path.realpath(wanted)
        return any(symbols.is_named(name, [wanted]) for name in self.names) or any(
            f"/{path}".endswith(f"/{wanted}") or path == real_path for path in self.paths
        )


def select(symbol: str, translations: Sequence[Translation]) -> bool:
    """Says whether the setting names the variable of this symbol, its function or its file."""
    return any(spellings_of(symbol, translations).match(wanted) for wanted in settings.current.per_thread)


def refuse_ambiguous(selected: Set[str], translations: Sequence[Translation]) -> None:
    """Raises `CompileError` if a name selects one of these symbols, and is also that of another variable.

    The others are those of the journal and of the source files that the kernel uses.
    """
    own = [spellings_of(symbol, translations) for symbol in selected]
    for wanted in (wanted for wanted in settings.current.per_thread if any(each.match(wanted) for each in own)):
        if len(meanings := _all_meanings(wanted, translations)) > 1:
            listed = "".join(
                f"\n  ::{name}, at {place.file}:{place.line}" for (name, _), place in sorted(meanings.items())
            )
            raise CompileError(
                f"configure(per_thread=...) names {wanted!r}, which is the name of more than one variable or function:"
                f"{listed}\nGive the whole name of each one that is meant, or else its file."
            )


def _all_meanings(wanted: str, translations: Sequence[Translation]) -> dict[tuple[str, str], Place]:
    """Does as `_meanings` for the journal and for the source files that a kernel uses."""
    meanings = _meanings(wanted, interpreter.index(translations[0].target.arch).chunks, "")
    for unit in (translation.unit for translation in translations if translation.unit.source_file):
        meanings |= _meanings(wanted, unit.chunks, unit.label)
    return meanings


def _meanings(wanted: str, chunks: Iterable[PreprocessedChunk], label: str) -> dict[tuple[str, str], Place]:
    """Gives the variables that can change and the functions with such statics that a name fits, with their places.

    A key is the qualified name, and for a source file's own variable the file that defines it. `label` is that of the
    source file's unit, and is empty for the journal.
    """
    meanings = {}
    for declaration in (declaration for chunk in chunks for declaration in chunk.file.declarations):
        for variable in (declaration, *declaration.statics):
            if isinstance(variable, VariableDefinition) and not variable.const:
                names = [variable.function, variable.whole_name] if variable.scope else [variable.qualified]
                is_own = label and (variable.internal or variable.scope)
                for name in [name for name in names if symbols.is_named(name, [wanted])][:1]:
                    meanings[symbols.as_written(name), os.path.realpath(variable.place.file) if is_own else ""] = (
                        variable.place
                    )
    return meanings


def for_symbols(written: Set[str], translations: Sequence[Translation]) -> list[str]:
    """Gives names for the setting that select these variables, and that `refuse_ambiguous` accepts.

    A library's file stands for its variables if it has several of them, or if a name alone would not tell.
    """
    definitions = {symbol: next(iter(variables.named(symbol, translations)), None) for symbol in written}
    in_each_file = Counter(pair[1].place.file for pair in definitions.values() if pair and pair[0].source_file)
    names = set()
    for symbol, pair in definitions.items():
        choices = [symbols.short(symbol)]
        if pair:
            _, variable = pair
            whole = variable.whole_name
            own = [] if in_each_file[variable.place.file] > 1 else [variable.name, whole, f"::{whole}"]
            own = [name for name in map(symbols.as_written, own) if spellings_of(symbol, translations).match(name)]
            choices = [name for name in own if len(_all_meanings(name, translations)) <= 1] or [_file_name(variable)]
        names.add(choices[0])
    return sorted(names)


def _file_name(variable: VariableDefinition) -> str:
    """Gives the shortest end of the path of a variable's file that no other added file has."""
    path = variable.place.file
    ends = ("/".join(path.split("/")[-count:]) for count in range(1, path.count("/") + 1))
    others = [other for other in session.sources if other != os.path.realpath(path)]
    return next((end for end in ends if not any(other.endswith(f"/{end}") for other in others)), path)


def spellings_of(symbol: str, translations: Sequence[Translation]) -> Spellings:
    """Gives the names and the paths that select the variable of a symbol."""
    candidates = [variable for _, variable in variables.named(symbol, translations)]
    spellings = Spellings([] if variables.static_of(symbol, translations) else [symbols.short(symbol)])
    if len({(variable.qualified, variable.function, variable.place) for variable in candidates}) > 1:
        # It is not known which definition this is, so only the symbol can tell its function.
        spellings.names.append(symbols.short(symbol).rpartition("::")[0])
    elif candidates:
        spellings.names += [candidates[0].function, candidates[0].whole_name]
    if len(files := {variable.place.file for variable in candidates}) == 1:
        spellings.paths += files
    # What is private to a source file has the label of its unit in its symbol.
    units = (translation.unit for translation in translations)
    spellings.paths += [unit.chunks[0].origin.file for unit in units if unit.source_file and unit.label in symbol]
    return spellings
