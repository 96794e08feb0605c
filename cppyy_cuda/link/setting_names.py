"""Refuses a name in `configure(per_thread=...)` or `configure(stop=...)` that matches nothing in the session.

A setting holds for every kernel, so a name that this kernel does not reach is no mistake. A name that none of the
session's C++ has is one, and most likely a misspelling.
"""

import difflib
import os
from collections.abc import Iterable, Iterator, Sequence, Set

from cppyy_cuda import settings
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.libraries import source_search
from cppyy_cuda.link.per_thread_names import Spellings, spellings_of
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.translation import Translation


def refuse_unknown(translations: Sequence[Translation], selected: Set[str], arch: str) -> None:
    """Raises `CompileError` for the first name that matches nothing.

    `selected` are the symbols that `per_thread` has matched in this kernel. Nothing is refused if Cling has C++ that
    the journal lacks, as the name may be in that.
    """
    now = settings.current
    if not (now.per_thread or now.stop) or journal.started_late() or host.knows_unincluded_headers:
        return
    reached = [spellings_of(symbol, translations) for symbol in selected]
    names = [("per_thread", name) for name in now.per_thread if not any(each.match(name) for each in reached)]
    names += [("stop", name) for name in now.stop if not symbols.is_standard(name) and not name.startswith("std::")]
    for setting, wanted in names:
        known = _of_chunks(interpreter.index(arch).chunks)
        if known.match(wanted) or wanted.rpartition("::")[2] in library.current().identifiers:
            continue
        if not _sources_may_have(wanted, arch):
            linked = _of_chunks(chunk for translation in translations for chunk in translation.unit.chunks)
            what = "function" if setting == "stop" else "variable, function or file"
            raise CompileError(
                f"configure({setting}=...) names {wanted!r}, but this session has no {what} of "
                f"that name.{_suggestion(wanted, known, linked)} Its C++ must be given to cppyy or to add_sources "
                "before a kernel is compiled."
            )


def _of_chunks(chunks: Iterable[PreprocessedChunk]) -> Spellings:
    spellings = Spellings()
    for chunk in chunks:
        spellings.paths += {stretch.file for stretch in chunk.file.stretches}
        for declaration in chunk.file.declarations:
            spellings.names.append(declaration.qualified)
            spellings.names += [f"{static.function}::{static.name}" for static in declaration.statics]
    return spellings


def _sources_may_have(wanted: str, arch: str) -> bool:
    """Says whether an added source file may be or declare this. Parsing a library takes long, so its text decides."""
    added = list(session.sources.values())
    if Spellings(paths=[source.path for source in added]).match(wanted):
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


def _suggestion(wanted: str, *known: Spellings) -> str:
    names = {ending for each in known for name in each.names for ending in (name, name.rpartition("::")[2])}
    names |= {os.path.basename(source.path) for source in session.sources.values()}
    return "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(wanted, sorted(names), 1))
