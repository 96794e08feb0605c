"""Adds to the journal the headers that Cling has read without our seeing it.

`catch_up` runs before the journal is read, and makes chunks from three sources: `earlier.py` recovers the includes from
before our import, `dictionaries.py` the text in loaded libraries, and `modules.py` the headers that ROOT supplies for
the names in some code.
"""

from dataclasses import dataclass, field

from cppyy_cuda.frontend.unseen import unseen_input
from cppyy_cuda.frontend.unseen.background import dictionaries, earlier
from cppyy_cuda.frontend.unseen.background.modules import ImplicitHeaders
from cppyy_cuda.marshal import loader
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal, packing
from cppyy_cuda.reflect.session import session


@dataclass
class _Progress:
    """What `catch_up` has done so far. It lasts as long as the process, and the session's lock guards it."""

    has_earlier: bool = False
    was_packing: bool = False  # A `#pragma pack` was in force when we were imported.
    libraries: set[str] = field(default_factory=set)  # These have been searched for dictionaries.
    implicit_headers: ImplicitHeaders = field(default_factory=ImplicitHeaders)


_progress = _Progress()


def register() -> None:
    """Notes the state of Cling at our import. It must run before the user's next input."""
    if journal.started_late():
        _progress.was_packing = packing.in_force() != packing.NONE
    else:
        # A dictionary gives Cling input as it is loaded, so if there has been none, no library so far has one.
        _progress.libraries.update(loader.loaded_libraries())


def catch_up(generated: str = "") -> None:
    """Adds all recoverable input that is new since the last call, before the chunks that nothing has read yet.

    Under ROOT, the names in the `generated` C++ may bring further headers.
    """
    with session.transaction():  # What is noted as searched must also reach the journal.
        host.report_other_input()
        chunks = []
        if not _progress.has_earlier and journal.started_late():
            if host.preamble:
                chunks.append(journal.unwitnessed(host.preamble, "<the interpreter's start>", 0))
            chunks += earlier.chunks()
            if _progress.was_packing and not any(map(packing.may_change, (t for c in chunks for t in c.texts))):
                chunks.append(journal.refusing_all(unseen_input.advice("a `#pragma pack` that is left in force")))
        _progress.has_earlier = True
        libraries = [path for path in loader.loaded_libraries() if path not in _progress.libraries]
        _progress.libraries.update(libraries)
        chunks += [chunk for path in libraries for chunk in dictionaries.chunks_of(path)]
        chunks += journal.unsettled()
        if host.knows_unincluded_headers:
            chunks = _progress.implicit_headers.among(chunks, generated)
        journal.settle(chunks)
