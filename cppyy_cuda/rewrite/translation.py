"""Compiles one unit for the device, giving up whatever NVRTC rejects until the rest compiles.

A `Unit` comes in, and a `Translation` with its LTO-IR or PTX goes out. Each pass works out the removals, renders the
text and runs NVRTC, whose errors become the repairs of the next pass. This iterates until the text compiles or the
repairs reach a fixed point. A rejected function is thus no error unless the link finds that the kernel reaches it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cppyy_cuda import disk_cache, dump, progress, settings
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import faults_as_refusals
from cppyy_cuda.frontend.index import prefetch, relocatable_keys
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import context, include_dependencies
from cppyy_cuda.nvrtc import compiler, headers, symbols
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.nvrtc.diagnostics import Diagnostic
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import runtime_api
from cppyy_cuda.rewrite import long_double_uses, quad_precision, removal, repairs
from cppyy_cuda.rewrite.removal import Removals
from cppyy_cuda.rewrite.render import Rendering, render
from cppyy_cuda.rewrite.repairs import Repairs
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.workers import Overrun

MOST_PASSES = 24
_OPTIONS = (
    "-default-device",
    "--device-int128",
    "--builtin-move-forward=false",
    "--builtin-initializer-list=false",
    "-w",
    *(f"-I{folder}" for folder in headers.PRELUDE_DIRS),
)


class Rejected(Exception):
    """NVRTC rejects a unit, and no repair helps. The link turns this into a message for the user.

    `error` is the diagnostic to report, or None if the log has none, and `log` is that of all passes. `missing` is set
    if the generated code needs a declaration that was removed.
    """

    def __init__(self, error: Diagnostic | None, log: str, missing: Missing | None = None) -> None:
        self.error, self.log, self.missing = error, log, missing


@dataclass(frozen=True, eq=False)
class Translation:
    """A unit that has compiled, with its code and all that was done to it on the way."""

    unit: Unit
    target: Target
    repairs: Repairs
    removals: Removals
    rendering: Rendering
    code: bytes  # This is LTO-IR or PTX, as the target asks.
    logs: tuple[str, ...]  # These are from the passes that failed.

    @property
    def source(self) -> str:
        """The rewritten text of the user's own code and of the tail, as it is shown to the user."""
        return self.rendering.shown

    def call_graph_ptx(self) -> str:
        """Gives PTX with nothing inlined and every call's line, to explain a refusal."""
        options = [*replace(self.target, lto=False, lineinfo=False, debug=False).options, "-G"]
        return (_run(self.unit, self.rendering, options).code or b"").decode("latin-1")

    def in_quad_precision(self) -> compiler.Output:
        """Compiles the text as `quad_precision` rewrites it, to PTX with nothing inlined and every call's line."""
        prefetch.wait()
        return _run_in_quad_precision(self.unit, self.rendering, self.target)

    def with_names(self, renamed: frozenset[str]) -> "Translation":
        """Gives this translation with `Unit.renamed` changed and its text rendered again. Its code stays as it is."""
        unit = replace(self.unit, renamed=renamed)
        return replace(self, unit=unit, rendering=render(unit, self.repairs, self.removals))


def translate(unit: Unit, target: Target, earlier: Translation | None = None, *, is_alone: bool = False) -> Translation:
    """Compiles a unit for a target, in as many passes as its errors take.

    An `earlier` translation of the same chunks saves finding the same errors again, and all the work if the text would
    be the same. A unit that `is_alone` leaves a core free, on which `in_quad_precision` is prepared if it is needed.
    Raises `Rejected` if an error has no repair or `MOST_PASSES` do not suffice, and `Overrun` if NVRTC exceeds its time
    or memory.
    """
    if earlier and earlier.unit.has_same_text(unit):
        return replace(earlier, unit=unit)
    with faults_as_refusals(f"The C++ up to {_last_origin(unit)} cannot be compiled for the GPU"):
        return _in_passes(unit, target, earlier, is_alone)


def _last_origin(unit: Unit) -> str:
    origin = unit.chunks[-1].origin if unit.chunks else Place("the kernel", 1)
    return f"{origin.file}:{origin.line}"


def _in_passes(unit: Unit, target: Target, earlier: Translation | None, is_alone: bool) -> Translation:
    is_same_code = earlier and (earlier.unit.chunks, earlier.unit.library) == (unit.chunks, unit.library)
    repaired = earlier.repairs if earlier and is_same_code else Repairs()
    logs: list[str] = []
    for attempt in range(1, MOST_PASSES + 1):
        removals = removal.of(unit, repaired)
        _refuse_poisoned_names(unit.tail, removals, logs)
        rendering = render(unit, repaired, removals)
        dump.write(f"{unit.name}-attempt-{attempt}.cu", rendering.text, "latin-1")
        is_suspect = (uses := long_double_uses.of(unit)) and uses.functions is None
        check_ahead = partial(prefetch.begin, partial(_run_in_quad_precision, unit, rendering, target))
        with dump.stage(f"NVRTC on {unit.name}, attempt {attempt}"):
            output = _run(
                unit, rendering, target.options, check_ahead if is_suspect and is_alone and attempt == 1 else None
            )
        dump.write(f"{unit.name}-attempt-{attempt}.log", output.log)
        if output.code is not None:
            return Translation(unit, target, repaired, removals, rendering, output.code, tuple(logs))
        logs.append(output.log)
        if any(_is_in_library_alone(error, unit) for error in output.errors):
            context.outline_library(unit.library)
        before = replace(repaired, stubbed=repaired.stubbed | removals.stubbed)
        if (repaired := repairs.after(output.errors, unit, before)) == before:
            raise Rejected(output.errors[0] if output.errors else None, "\n".join(logs))
    last = output.errors[0]
    message = f"errors are left after {MOST_PASSES} passes, the last being: {last.message}"
    raise Rejected(replace(last, message=message), "\n".join(logs))


def _is_in_library_alone(error: Diagnostic, unit: Unit) -> bool:
    return all(unit.library.file.lines_at(place) for place in error.places)


def _refuse_poisoned_names(tail: str, removals: Removals, logs: Sequence[str]) -> None:
    """Raises `Rejected` if the generated code has a poisoned name, as it could then call the wrong overload."""
    if names := lexer.identifiers(tail) & removals.names.keys():
        file, name = File(tail), min(names)
        use = [match.start() for match in re.finditer(rf"\b{name}\b", file.code)][-1]
        poisoned = removals.names[name]
        places_of_use: tuple[Place, ...] = (file.place_of(use),)
        raise Rejected(Diagnostic(poisoned.reason, places_of_use), "\n".join(logs), poisoned.missing)


def _run_in_quad_precision(unit: Unit, rendering: Rendering, target: Target) -> compiler.Output:
    target = replace(target, arch=quad_precision.ARCH, lto=False, lineinfo=False, debug=False)
    rendering = replace(rendering, text=quad_precision.substituted(rendering.text))
    return _run(unit, rendering, [*target.options, *quad_precision.OPTIONS])


def _is_cached(unit: Unit, rendering: Rendering) -> bool:
    """Says whether NVRTC's output goes to the disk cache. An option may name a file, which can change."""
    is_short = len(rendering.text) < relocatable_keys.WORTH_KEEPING and not unit.source_file
    return not is_short and not settings.current.other_options


def _run(
    unit: Unit, rendering: Rendering, options: Sequence[str], once_sent: Callable[[], None] | None = None
) -> compiler.Output:
    """Runs NVRTC on the text, through the disk cache unless the text is short.

    Code that has no line information is stored under a key that ignores where in its script each chunk is, so that it
    survives edits to the Python around the C++. `once_sent` is as in `compiler.run`, if the cache will keep the text.
    """
    if not _is_cached(unit, rendering):
        return _run_anew(unit, rendering.text, options)
    has_lines = "-G" in options or "-lineinfo" in options
    relocatable_key = (
        relocatable_keys.key_of_text(rendering.text, unit.chunks) if unit.from_cling and not has_lines else None
    )
    exact_name, name = (
        disk_cache.key("NVRTC", key, options, compiler.identity())
        for key in (include_dependencies.digest(rendering.text.encode("latin-1")), relocatable_key)
    )
    output: compiler.Output | None = disk_cache.load(exact_name) or (disk_cache.load(name) if relocatable_key else None)
    if output is None:
        output = _run_anew(unit, rendering.text, options, once_sent)
        names_a_script = any(chunk.origin.file in output.log for chunk in unit.chunks)
        disk_cache.store(name if relocatable_key and not names_a_script else exact_name, output)
    return output


def _run_anew(
    unit: Unit, text: str, options: Sequence[str], once_sent: Callable[[], None] | None = None
) -> compiler.Output:
    if unit.source_file:
        progress.step(f"compiling {unit.source_file.name}")
    # C becomes C++20, which has designators.
    standard = "c++20" if unit.source_file and unit.source_file.is_c else cling.standard()
    try:
        minimal = [] if any(runtime_api.names_among(chunk.identifiers) for chunk in unit.chunks) else ["--minimal"]
        output = compiler.run(
            text.encode("latin-1"),
            [f"-std={standard}", *_OPTIONS, *minimal, *options, *settings.current.other_options],
            once_sent=once_sent,
        )
    except Overrun as overrun:
        raise Overrun(f"{overrun}, as it compiled the C++ up to {_last_origin(unit)}.", overrun.log) from None
    return replace(output, log=symbols.as_written(output.log))
