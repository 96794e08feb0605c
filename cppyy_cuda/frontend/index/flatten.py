"""Preprocesses the journal's chunks in order, each with the macros that Cling had when it read that chunk.

The journal's `Chunk`s and a `PreprocessorState` come in. `PreprocessedChunk`s with no outline go out, and the next
state. Many chunks share one run of `c++ -E`, which starts from the state's macros, and reads the copies that the
journal made of any header that has changed since. If a run goes wrong, bisection finds the chunk that causes it. That
chunk becomes faulty, as does any that uses one of its macros. Here an `original` is the journal's chunk, and a `chunk`
is the preprocessed one.
"""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from cppyy_cuda import temporary
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.cxx.locations import Place, quote
from cppyy_cuda.frontend.index import relocatable_keys
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import include_dependencies, preprocessor, processor_macros, standard_library
from cppyy_cuda.frontend.preprocess.include_dependencies import IncludeDependencies
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.preprocessor import NEXT_PART, OutputPart
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.frontend.unseen import mismatches, unseen_input
from cppyy_cuda.frontend.unseen.background import earlier as earlier_input
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.paths import real_path
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import ambiguous_includes, journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.workers import Overrun

# While this macro is defined, a header of intrinsics stops the preprocessor with an error that has this name.
_STOP_AT_VECTORS = "CPPYY_CUDA_STOP_AT_VECTORS"
_MOST_BYTES_TRIED_TWICE = 64 << 10
_IS_MORE_THAN_TOKENS = re.compile(r'[#\\\r\x80-\xff]|R"|%:|\?\?|\b_[_P]')
_COMMENT = re.compile(rf"(?P<comment>{lexer.COMMENT})|{lexer.QUOTED}|{lexer.NUMBER}|{lexer.WORD}", re.DOTALL)


@dataclass(frozen=True)
class PreprocessorState:
    """What the preprocessor carries from one chunk to the next."""

    macros: Macros
    counter: int = 0  # The next value of `__COUNTER__`.
    read_once: frozenset[str] = frozenset()  # The real paths of the headers that had `#pragma once`.
    pushes_macros: bool = False  # A `#pragma push_macro` may be waiting for its `pop_macro`.
    # A new run cannot be told of `#pragma once` or of pushed macros, so it may have to read these again.
    history: tuple[tuple[Chunk, frozenset[str]], ...] = ()
    unreliable_macros: dict[str, str] = field(default_factory=dict)  # Each with its faulty chunk's reason.
    has_gaps: bool = False  # Cling may have macros that are not among `macros`.


@dataclass(frozen=True)
class _Run:
    """The result of one run of the preprocessor over several chunks, with one of `parts` for each."""

    parts: list[OutputPart]
    macros: Macros
    counter: int
    error: str
    undefined_in_conditions: set[str]
    root: str
    ended_early: bool = True
    used_macros: frozenset[str] = frozenset()  # GCC tells only of each one's first use in the whole run.
    files: frozenset[str] = frozenset()  # The whole run has read these real paths.
    stopped_at: Chunk | None = None  # This chunk included a header of intrinsics, and the run has no result.


def _origin(original: Chunk) -> str:
    return f"#line {original.origin[1]} {quote(original.origin[0])}\n"


def _label(original: Chunk) -> str:
    """Gives the file name under which a chunk is preprocessed, which is its `__FILE__`.

    Cling counts `__LINE__` from the start of the string, and so must the preprocessor. `_placed` then moves the lines.
    """
    file, line = original.origin
    return file if line == 1 else f"<string at {os.path.basename(file)}:{line}>"


def _placed(text: str, original: Chunk) -> str:
    """Gives output or errors of the preprocessor with the chunk's place in its script, where they have its label."""
    (file, first), label = original.origin, _label(original)
    if label == file:
        return text
    directive = re.compile(rf"#line (\d+) {re.escape(quote(label))}")
    text = directive.sub(lambda match: f"#line {int(match[1]) + first - 1} {quote(file)}", text)
    return re.sub(rf"{re.escape(label)}:(\d+)", lambda match: f"{file}:{int(match[1]) + first - 1}", text)


def _counting(count: int) -> Chunk:
    """Gives a chunk that does nothing but use `__COUNTER__` so many times."""
    return Chunk("#if __COUNTER__\n#endif\n" * count, ("", 1), "cppdef", {}, directory="/", shown_as=("<counted>", 1))


def _ending(original: Chunk) -> str:
    return "\n;\n" if original.kind == "cppexec" else "\n"


def _without_preprocessing(original: Chunk, macros: Macros) -> PreprocessedChunk | None:
    """Gives a chunk of plain tokens with only its comments removed, or None if it has a directive or a macro.

    To start the preprocessor would cost a small kernel a fifth of its time.
    """
    source = lexer.decode(original.source)
    if _IS_MORE_THAN_TOKENS.search(source) or not macros.keys().isdisjoint(lexer.identifiers(source)):
        return None
    text = _COMMENT.sub(lambda match: " " + "\n" * match[0].count("\n") if match["comment"] else match[0], source)
    return PreprocessedChunk(
        File(_origin(original) + text + _ending(original)),
        Place(*original.origin),
        source,
        IncludeDependencies({}),
        fault=original.fault,
    )


def _around(original: Chunk, level: Level, macros: Macros) -> tuple[str, str]:
    """Gives the directives before and after a chunk, which hide the processor's macros or make it stop at vectors."""
    if level:
        hidden = [name for name in macros if processor_macros.is_hidden(name, level)]
        return "".join(f"#undef {name}\n" for name in hidden), "".join(f"{macros[name]}\n" for name in hidden)
    texts = original.texts
    is_small = sum(map(len, texts)) <= _MOST_BYTES_TRIED_TWICE and any(b"intrin.h" in text for text in texts)
    if is_small or "include" not in original.source:
        return "", ""
    return f"#define {_STOP_AT_VECTORS}\n", f"#undef {_STOP_AT_VECTORS}\n"


def _batches(originals: Sequence[Chunk]) -> list[list[Chunk]]:
    """Gives runs of chunks that look for headers in the same folders. Rejected input starts a new run."""
    batches: list[list[Chunk]] = [[]]
    folders = None
    for original in originals:
        if original.rejected:
            batches.append([])
        if original.include_dirs:
            if folders not in (None, (original.directory, original.include_dirs)):
                batches.append([])
            folders = original.directory, original.include_dirs
        batches[-1].append(original)
    return batches


def _contents(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None


def _overlay(originals: Sequence[Chunk]) -> str:
    """Gives a folder with the user's headers as Cling read them, or nothing if they are still that way."""
    copies = {path: text for original in originals for path, text in original.headers.items()}
    if all(_contents(path) == text for path, text in copies.items()):
        return ""
    scratch = temporary.scratch()
    root = os.path.join(scratch.path, "as_read")
    for path, text in copies.items():
        if _contents(root + path) != text:
            scratch.write(f"as_read{path}", text)
    for original in originals:
        scratch.write(f"as_read{original.directory}/.present", b"")  # The preprocessor runs in that folder.
    return root


@dataclass(frozen=True)
class Flattener:
    """Preprocesses chunks of the journal for one `Environment`. It has no state of its own."""

    environment: Environment
    levels: Mapping[Chunk, Level] = field(default_factory=dict)  # These see fewer of the processor's macros.

    def start(self) -> PreprocessorState:
        """Gives the state before the journal's first chunk."""
        return PreprocessorState(standard_library.macros_in_cling(self.environment), has_gaps=journal.started_late())

    def flatten(
        self, originals: Sequence[Chunk], state: PreprocessorState
    ) -> tuple[list[PreprocessedChunk], PreprocessorState]:
        """Gives a preprocessed chunk for each of the `originals`, which follow `state`, and the state after them.

        One that cannot be preprocessed raises nothing, and comes back faulty.
        """
        chunks: list[PreprocessedChunk] = []
        for batch in _batches(originals):
            for rejected in batch[0].rejected if batch else ():
                state = replace(state, counter=self._counter_after(rejected, state))
            while batch and (plain := _without_preprocessing(batch[0], state.macros)):
                chunks.append(plain)
                del batch[0]
            if batch:
                new, state = self._batch(batch, state, later=originals)
                chunks += new
        return chunks, state

    def _counter_after(self, rejected: Chunk, state: PreprocessorState) -> int:
        """Gives `__COUNTER__` after input that Cling has rejected. Cling takes back all else that such input did."""
        if "include" not in rejected.source and "__COUNTER__" not in "".join([rejected.source, *state.macros.values()]):
            return state.counter
        run = self._run_after([rejected], state)
        if run.ended_early:  # Cling goes on after a header that is missing.
            run = self._run_after([replace(rejected, source=include_directives.blanked(rejected.source))], state)
        return run.counter

    def _user_dirs(self, original: Chunk) -> list[str]:
        # Folders that were added since must not hide what Cling found.
        folders = [*original.include_dirs, *self.environment.user_dirs]
        return [folder for folder in dict.fromkeys(folders) if folder not in cling.system_include_dirs()]

    def _batch(
        self, originals: Sequence[Chunk], state: PreprocessorState, later: Sequence[Chunk]
    ) -> tuple[list[PreprocessedChunk], PreprocessorState]:
        """Preprocesses chunks in one run, or by halves if one is faulty or Cling may have had macros that we lack.

        `later` has all the chunks that are being added, in which a macro of Cling's may yet be defined.
        """
        has_gaps = state.has_gaps or not all(original.is_witnessed for original in originals)
        if len(originals) == 1 or not has_gaps:
            run = self._run_after(originals, state)
            chunks = [self._chunk(original, part, run) for original, part in zip(originals, run.parts, strict=True)]
            if len(originals) == 1 and has_gaps:
                chunks = [self._checked_for_unseen_macros(originals[0], chunks[0], run, state, later)]
            if len(originals) == 1 or not any(chunk.fault for chunk in chunks):
                return chunks, self._advanced(state, originals, chunks, run)
        first, state = self._batch(originals[: len(originals) // 2], state, later)
        second, state = self._batch(originals[len(originals) // 2 :], state, later)
        return first + second, state

    def _run_after(self, originals: Sequence[Chunk], state: PreprocessorState) -> _Run:
        """Runs the preprocessor from `state`, or over the whole history if macros alone cannot express that state."""
        if not state.pushes_macros:
            run = self._run(originals, state)
            if state.read_once.isdisjoint(run.files):
                return run
        earlier = [original for original, _ in state.history]
        if missing := state.counter and state.counter - self._run([*earlier, _counting(0)], self.start()).counter:
            earlier.append(_counting(missing))
        run = self._run([*earlier, *originals], self.start())
        for (original, files), part in zip(state.history, run.parts, strict=False):
            if not run.error and files != {real_path(path.removeprefix(run.root)) for path in part.files}:
                run = replace(
                    run, error=f"the includes at {original.origin[0]}:{original.origin[1]} now find other files"
                )
        return replace(run, parts=run.parts[len(earlier) :])

    def _run(self, originals: Sequence[Chunk], state: PreprocessorState) -> _Run:
        """Runs the preprocessor, again without the macros of instruction sets for each chunk that stops at vectors.

        That is a chunk with a large or an installed library that includes intrinsics, as Eigen does. Nearly any use of
        one reaches them, and to find that out from the link would double its time.
        """
        levels = dict(self.levels)
        while (run := self._run_once(originals, state, levels)).stopped_at is not None:
            levels[run.stopped_at] = Level.SCALAR
        return run

    def _run_once(self, originals: Sequence[Chunk], state: PreprocessorState, levels: Mapping[Chunk, Level]) -> _Run:
        """Runs the preprocessor for the text, and beside that with `-dM` for the final macros, if they may change."""
        root = _overlay(originals)
        last = next((original for original in reversed(originals) if original.include_dirs), originals[-1])
        folders = self._user_dirs(last)
        options = ["-undef", *(f"-I{root}{folder}" for folder in folders if root)]
        options += ["-trigraphs"] if cling.reads_trigraphs() else []
        options += preprocessor.search_options(folders, self.environment)
        directories = dict.fromkeys(original.directory for original in originals if original.include_dirs)
        options += [f"-iquote{directory}" for directory in directories if root or directory != last.directory]

        def copied(name: str) -> str:
            """An absolute name is not searched for, so it must be changed to that of the copy."""
            copy = root + real_path(name)
            return copy if root and os.path.isabs(name) and os.path.isfile(copy) else name

        text = preprocessor.silently([*state.macros.values(), "__COUNTER__ " * state.counter])
        for original in originals:
            source = lexer.decode(include_directives.rename(original.source, copied))
            before, after = _around(original, levels.get(original, Level.HOST), state.macros)
            text += f"{before}{NEXT_PART}\n#line 1 {quote(_label(original))}\n{source}\n{_ending(original)}{after}"
        text += f"{NEXT_PART}\n__COUNTER__\n"
        try:
            with ThreadPoolExecutor(1) as pool:
                listing, place = None, (cling.standard(), root + last.directory)
                if any(original.has_directives for original in originals):
                    listing = pool.submit(preprocessor.run, text, [*options, "-w", "-dM"], *place)
                output = preprocessor.run(text, [*options, "-dU", "-dI", "-Wundef"], *place)
                macros = preprocessor.definitions(listing.result().text) if listing else state.macros
        except Overrun as overrun:
            return _Run([OutputPart() for _ in originals], state.macros, state.counter, str(overrun), set(), root)
        if f"{_STOP_AT_VECTORS}: " in output.messages:
            stopped_at = originals[output.text.count(f"\n{NEXT_PART}\n") - 1]
            if not levels.get(stopped_at):
                return _Run([], state.macros, state.counter, "", set(), root, stopped_at=stopped_at)
        parts = preprocessor.parts(output, self.environment, last.directory, root)
        for original, part in zip(originals, parts, strict=False):
            level = levels.get(original, Level.HOST)
            part.undefined = {name for name in part.undefined if not processor_macros.is_hidden(name, level)}
        ended_early = len(parts) <= len(originals)
        counter = state.counter if ended_early else int(parts.pop().text.split()[-1])
        parts += [OutputPart() for _ in originals[len(parts) :]]
        error = output.error
        for original, part in zip(originals, parts, strict=False):
            part.text, error = _placed(part.text, original), _placed(error, original)
        undefined = {
            name for name in output.undefined_in_conditions if not processor_macros.is_hidden(name, Level.PORTABLE)
        }
        used = frozenset(name for part in parts for name in part.defined)
        files = frozenset(real_path(path.removeprefix(root)) for part in parts for path in part.files)
        return _Run(parts, macros or state.macros, counter, error, undefined, root, ended_early, used, files)

    def _chunk(self, original: Chunk, part: OutputPart, run: _Run) -> PreprocessedChunk:
        """Makes a preprocessed chunk of its part of a run. It is faulty if Cling may have read other files."""
        files, changed = {}, []
        for path in part.files:
            real = path.removeprefix(run.root)
            files[real] = _contents(path) or b""
            if journal.header_text(real, original.time_ns) != files[real]:
                changed.append(real)
        source = original.source.encode()
        read = include_dependencies.collect(
            source, original.directory, files, part.inclusions, self._user_dirs(original), self.environment
        )
        if run.root:
            read = replace(read, is_complete=False)
        changed += [path for path in read.present if journal.header_text(path, original.time_ns) is None]
        fault = original.fault
        if changed:
            fault = journal.changed_since(changed[0])
        elif ambiguous := mismatches.ambiguous_include(original, part, files):
            fault = ambiguous_includes.advice(ambiguous)
        elif copy := mismatches.skipped_copy(read.present, run.files):
            fault = (
                f"g++ takes {copy} for another header with the same text, the same time and `#pragma once`, where "
                "cppyy has read both. Touch one of the two, and restart Python."
            )
        elif run.error and not fault:
            fault = (
                f"The C++ at {original.origin[0]}:{original.origin[1]} cannot be preprocessed for the GPU: {run.error}"
            )
        return PreprocessedChunk(
            File(relocatable_keys.of_one_width(part.text, original.origin[0])),
            Place(*original.origin),
            source.decode("latin-1"),
            read,
            standard_library.headers_among(part.inclusions, self.environment),
            undefined_macros=frozenset(part.undefined | run.undefined_in_conditions),
            used_macros=frozenset(part.defined),
            fault=fault,
            unread_names=mismatches.names_in(original.texts) if run.ended_early else frozenset(),
        )

    @staticmethod
    def _checked_for_unseen_macros(
        original: Chunk, chunk: PreprocessedChunk, run: _Run, state: PreprocessorState, later: Sequence[Chunk]
    ) -> PreprocessedChunk:
        """Gives the chunk as faulty if it used a faulty chunk's macro, or tested one from unseen input."""
        used = state.unreliable_macros.keys() & (run.used_macros | chunk.undefined_macros)
        if used:
            return mismatches.refused(chunk, original, state.unreliable_macros[min(used)])
        if run.counter != state.counter and journal.started_late() and earlier_input.may_have_counted():
            return mismatches.refused(chunk, original, unseen_input.advice("some C++ that may have used __COUNTER__"))
        if original.headers and all(headers.is_under(path, host.header_dirs()) for path in original.headers):
            if not original.is_witnessed:  # ROOT has compiled each of its headers by itself, as we do.
                return chunk
        hidden = unseen_input.macros_of_cling(chunk.undefined_macros - run.macros.keys())
        # A default that the chunk has supplied is right only if Cling has it from there too.
        defaults = {name: run.macros[name] for name in chunk.undefined_macros & run.macros.keys()}
        hidden |= unseen_input.defined_elsewhere(defaults, chunk) | unseen_input.empty_in_cling(defaults)
        following = later[later.index(original) + 1 :]
        for name in sorted(hidden):
            if not unseen_input.is_defined_in(following, name):
                return mismatches.refused(chunk, original, unseen_input.advice(f"the macro {name}"))
        return chunk

    @staticmethod
    def _advanced(
        state: PreprocessorState, originals: Sequence[Chunk], chunks: Sequence[PreprocessedChunk], run: _Run
    ) -> PreprocessorState:
        """Gives the state after a run."""
        read_once, pushes, history, unreliable_macros = (
            set(state.read_once),
            state.pushes_macros,
            [],
            dict(state.unreliable_macros),
        )
        for original, chunk in zip(originals, chunks, strict=True):
            texts = {real_path(path): journal.snapshot(path) for path in chunk.include_deps.digests}
            read_once |= {path for path, text in texts.items() if mismatches.is_read_once(text)}
            for text in (original.source.encode(), *texts.values()):
                pushes |= text.count(b"push_macro") != text.count(b"pop_macro")
            if original.has_directives and not run.error:
                history.append((original, frozenset(texts)))
            if run.error or not mismatches.has_sound_macros(chunk, original):
                differing = {name for name, _ in state.macros.items() ^ run.macros.items()}
                # A directive that was skipped or changed nothing here may have changed its macro for Cling.
                differing |= {name for text in original.texts for name, _ in lexer.macros(text.decode("latin-1"))}
                unreliable_macros |= dict.fromkeys(differing, chunk.fault)
        has_gaps = state.has_gaps or any(chunk.fault for chunk in chunks)
        return PreprocessorState(
            run.macros,
            run.counter,
            frozenset(read_once),
            pushes,
            (*state.history, *history),
            unreliable_macros,
            has_gaps,
        )
