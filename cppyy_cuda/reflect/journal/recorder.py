"""Intercepts the user's input to Cling, and writes it into the journal.

The host (see `hosts/`) routes `cppdef`, `include`, `cppexec` and ROOT's ways in through a `Recorder`. An input and its
chunk are one transaction of the session, so neither a thread, a fork nor Ctrl-C comes between them. If Cling has an
input whose chunk cannot be made, every later kernel is refused: the device must never run other code than the host.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.cxx.include_directives import IncludeDirective
from cppyy_cuda.paths import working_directory
from cppyy_cuda.reflect import capture, cling, inventory, moves
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import includes, journal, packing
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

# Takes the user's source. Its context gives the text for Cling, and lasts until that is in the journal.
Preparer = Callable[[str], AbstractContextManager[str]]
_ACT_WITHOUT_A_NAME = frozenset({"operator", "template", "using"})


def _record(source: str, kind: str, amend: Callable[[Chunk], Chunk] = lambda chunk: chunk) -> None:
    """Journals an input that Cling has. If that fails, it refuses all kernels from now on, and raises the error."""
    try:
        journal.append(amend(journal.new_chunk(source, kind)))
    except BaseException as error:
        _refuse_all(f"cppyy was given C++ that cppyy_cuda could not record ({error!r})")
        raise


def _refuse_all(event: str) -> None:
    file, line = journal.caller()
    reason = f"At {file}:{line} {event}, so the device could run other code than the host. Restart Python."
    journal.append(journal.refusing_all(reason))


def _as_overheard(chunk: Chunk, reason: str) -> Chunk:
    """Makes a chunk refuse the kernels that use its names. An earlier reason, which may be wider, stands."""
    return chunk if chunk.fault else replace(chunk, fault=reason, is_overheard=True)


def _excerpt(source: str) -> str:
    return " ".join(source.split())[:100]


def _may_change_packing(source: str) -> bool:
    texts = [source.encode(), *journal.own_headers(source, working_directory()).values()]
    return any(map(packing.may_change, texts))


class Recorder:
    """The journal's `Listener`, whose protocol says what each method is told. The host calls it in a transaction."""

    def __init__(self, prepare: Preparer) -> None:
        self._prepare = prepare
        # Each file that ROOT has loaded has its chunk, and the count of our own inputs to Cling at the time.
        self._loads: dict[str, tuple[Chunk, int]] = {}

    def declaring(self, source: str, declare: Callable[[str], bool]) -> bool:
        if source in session.received:
            session.received.remove(source)
            return True

        def placed_as_written(chunk: Chunk) -> Chunk:
            return chunk if chunk.source == source else replace(chunk, shown_as=replace(chunk, source=source).origin)

        with self._prepare(source) as text:
            try:
                accepted = declare(text)
            except BaseException as error:  # An initialiser has thrown, and Cling may have kept any part of the input.
                reason = (
                    f"This kernel uses a name from C++ whose definition ended in {type(error).__name__}, so the device "
                    f"could run other code than the host: `{_excerpt(source)}`. Restart Python."
                )
                _record(text, "cppdef", lambda chunk: _as_overheard(placed_as_written(chunk), reason))
                raise
            if accepted:
                _record(text, "cppdef", placed_as_written)
                return True
            journal.note_rejected(text)
            if _may_change_packing(text):
                _record(packing.in_force(), "cppdef")
        return False

    def executing(self, source: str, execute: Callable[[], bool]) -> None:
        earlier_inputs, has_succeeded = cling.input_number(), False
        try:
            has_succeeded = execute()
        finally:
            # Cling keeps the declarations of an input that compiled and then failed, as by a throw or by Ctrl-C in a
            # callback. Its error code does not tell that from an input that did not compile.
            if has_succeeded or inventory.declares_since(earlier_inputs, source):
                self.executed(source)
            elif lexer.macros(source) or not _ACT_WITHOUT_A_NAME.isdisjoint(lexer.identifiers(source)):
                # Cling may also keep the start of an input whose end is wrong, and these cannot be looked up.
                reason = (
                    "This kernel may use an operator, a specialisation or a macro from a cppexec that failed, of which "
                    f"Cling may have kept a part: `{_excerpt(source)}`. Restart Python."
                )
                _record(source, "cppexec", lambda chunk: replace(chunk, fault=chunk.fault or reason))
            else:
                journal.note_rejected(source)

    def executed(self, source: str) -> None:
        _record(source, "cppexec")

    def loaded(self, path: str) -> None:
        _record(f'#include "{path}"', "cppdef")
        self._loads[path] = session.chunks[-1], cling.own_inputs

    def overheard(self, source: str, *, is_executed: bool) -> None:
        def unless_the_hosts(directive: IncludeDirective) -> str | None:
            return "" if includes.first_file(directive.name, host.header_dirs()) else None

        reason = (
            "This kernel uses a name from C++ that ROOT was given by other C++, or in an unnamed macro, where "
            f"cppyy_cuda cannot follow it: `{_excerpt(source)}`. Give it to gInterpreter.Declare instead."
        )
        _record(
            include_directives.replace(source, unless_the_hosts),
            "cppexec" if is_executed else "cppdef",
            lambda chunk: _as_overheard(replace(chunk, shown_as=("<input to ROOT>", 1)), reason),
        )

    def unloaded(self, path: str | None) -> None:
        # The journal can go back too only if no kernel has read the file, and none of our declarations went with it.
        chunk, own_inputs = self._loads.pop(path or "", (None, -1))
        if chunk and own_inputs == cling.own_inputs and chunk in journal.unsettled():
            journal.unload_from(chunk)
        else:
            _refuse_all(f"ROOT unloaded {path or 'code'} and all that came after it, or ran a command that may have")


def start(prepare: Preparer) -> None:
    """Begins to record, which is done once, when the package is imported.

    `prepare` is applied to the source of each `cppdef` and include before Cling reads it.
    """
    if journal.started_late() or cling.command_line_defines():
        cling.note_directives()
    moves.protect_variables()
    disk_cache.tell_apart_by(host.folder, cling.language_version())
    intrinsics.define_keywords()
    cling.on_load(session.loaded_libraries.append)
    capture.let_nest()
    host.intercept(Recorder(prepare))
