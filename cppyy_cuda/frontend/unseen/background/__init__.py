"""Adds to the journal the headers that Cling has read without our seeing it."""

from dataclasses import dataclass, field

from cppyy_cuda.frontend.unseen import unseen_input
from cppyy_cuda.frontend.unseen.background import dictionaries, earlier
from cppyy_cuda.frontend.unseen.background.modules import ImplicitHeaders
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal, packing
from cppyy_cuda.reflect.session import session


@dataclass
class _Progress:
    """Cling's lock guards this."""

    has_earlier: bool = False
    was_packing: bool = False  # A `#pragma pack` was in force when we were imported.
    libraries: set[str] = field(default_factory=set)  # These have been searched for dictionaries.
    implicit_headers: ImplicitHeaders = field(default_factory=ImplicitHeaders)


_progress = _Progress()


def register() -> None:
    """Notes the state of Cling at our import."""
    if journal.started_late():
        _progress.was_packing = packing.in_force() != packing.NONE
    else:
        # A dictionary gives Cling input as it is loaded, so if there has been none, no library so far has one.
        _progress.libraries.update(dictionaries.loaded_libraries())


def catch_up(generated: str = "") -> None:
    """Puts them before the chunks that nothing has read yet. The `generated` C++ may name more."""
    with session.lock:
        host.report_other_input()
        found = []
        if not _progress.has_earlier and journal.started_late():
            if host.preamble:
                found.append(journal.unwitnessed(host.preamble, "<the interpreter's start>", 0))
            before = earlier.chunks()
            _progress.implicit_headers.takes_only_the_hosts = before is None
            found += before or []
            if _progress.was_packing and not before:
                found.append(journal.refusing_all(unseen_input.advice("a `#pragma pack` that is left in force")))
        _progress.has_earlier = True
        libraries = [path for path in dictionaries.loaded_libraries() if path not in _progress.libraries]
        _progress.libraries.update(libraries)
        found += [chunk for path in libraries for chunk in dictionaries.chunks_of(path)]
        found += journal.unsettled()
        if host.knows_unincluded_headers:
            found = _progress.implicit_headers.among(found, generated)
        journal.settle(found)
