"""Compiles one unit, setting aside whatever the compiler rejects until the rest goes through."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cppyy_cuda.nvrtc import compiler, headers, symbols
from cppyy_cuda.nvrtc.compiler import Error, Place, Target
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.rewrite import mirror, variables
from cppyy_cuda.rewrite.model import Declaration, Function, Variable
from cppyy_cuda.rewrite.unit import Missing, Unit

MOST_PASSES = 12
_OPTIONS = (
    "-std=c++20",
    "-default-device",
    "--minimal",
    "--device-int128",
    "--builtin-move-forward=false",
    "--builtin-initializer-list=false",
    "-w",
)


class Rejected(Exception):
    """An error that setting something aside cannot cure."""

    def __init__(self, error: Error | None, log: str, removed: Sequence[Missing] = ()) -> None:
        self.error, self.log, self.removed = error, log, removed


@dataclass(eq=False)
class Translation:
    unit: Unit
    environment: Environment
    target: Target
    extra_options: Sequence[str]
    code: bytes = b""  # empty while it needs compiling
    source: str = ""
    logs: list[str] = field(default_factory=list)

    def compile(self) -> None:
        for _ in range(MOST_PASSES):
            output = self._run(self.target.options)
            if output.code is not None:
                self.code = output.code
                return
            self.logs.append(output.log)
            self._repair(output)
        limit = Error(f"errors are left after {MOST_PASSES} passes, the last being: {output.errors[0].message}", ())
        raise Rejected(replace(limit, places=output.errors[0].places), "\n".join(self.logs))

    def call_graph_ptx(self) -> str:
        """PTX with nothing inlined and every call's line, to explain a refusal."""
        output = self._run([*replace(self.target, lto=False, lineinfo=False, debug=False).options, "-G"])
        return (output.code or b"").decode("latin-1")

    def _run(self, options: Sequence[str]) -> compiler.Output:
        texts = self.unit.render()
        root = headers.for_halves(self.unit.words.union(*(p.words for p in self.unit.pieces))) + self.unit.root()
        shown = "".join(text for file, text in texts.items() if not file.installed)
        self.source = (shown + self.unit.tail).encode("latin-1").decode(errors="replace")
        defines = [f"-D{macro}" for macro in self.environment.defines]
        with tempfile.TemporaryDirectory(prefix="cppyy_cuda_") as folder:
            mirror.write(folder, texts)
            includes = mirror.include_options(folder, self.environment)
            output = compiler.run(
                root.encode("latin-1"), [*_OPTIONS, *options, *defines, *includes, *self.extra_options]
            )
        return replace(output, log=symbols.as_written(output.log))

    def _repair(self, output: compiler.Output) -> None:
        unit = self.unit
        located = [(error, [self.declarations_at(place) for place in error.places]) for error in output.errors]
        if not unit.lines_told_apart and any(len({d.start for d in at}) > 1 for _, all_at in located for at in all_at):
            unit.lines_told_apart = True
            return
        before = self._decisions()
        for error, found in located:
            self._set_aside(error, [at[0] for at in found if at], bool(found[0]), before)
        if self._decisions() == before:
            raise Rejected(output.errors[0] if output.errors else None, "\n".join(self.logs), [*unit.removed.values()])

    def _decisions(self) -> tuple[frozenset[Declaration], ...]:
        unit = self.unit
        return tuple(map(frozenset, (unit.broken, unit.removed, unit.built_at_run_time, unit.without_asserts)))

    def _set_aside(
        self, error: Error, around: list[Declaration], in_own_code: bool, before: tuple[frozenset[Declaration], ...]
    ) -> None:
        """`around` has the declaration at each of the error's places that is in the user's code."""
        unit, place = self.unit, error.places[0]
        was_broken, _, was_dynamic, had_no_asserts = before
        if not around:
            return
        first = around[0]
        if in_own_code and "dynamic initialization" in error.message:
            candidates = first.statics if isinstance(first, Function) else [first]
            named = [v for v in candidates if isinstance(v, Variable) and place.line in v.lines]
            if fresh := {v for v in named if v not in was_dynamic and not variables.says(v, "constexpr")}:
                return unit.built_at_run_time.update(fresh)
        if isinstance(first, Function) and first not in had_no_asserts and "assert" in self.line_at(place):
            return unit.without_asserts.add(first)  # it may use names that exist only without NDEBUG
        # A template may be sound for other arguments, so blame the plain function that instantiated it.
        culprit = next((found for found in reversed(around) if not found.templated), first)
        if culprit.templated and error.places[-1].file.startswith("<call"):
            return
        at = next((p for p in error.places if self.declarations_at(p)), place)
        missing = Missing(culprit, error.message, (at.file.rstrip(), at.line))
        if isinstance(culprit, Function) and culprit not in was_broken:
            unit.broken.setdefault(culprit, missing)
        elif isinstance(culprit, Variable) and culprit not in was_dynamic:
            unit.built_at_run_time.add(culprit)
        elif culprit.removable:
            unit.removed.setdefault(culprit, unit.broken.get(culprit, missing))

    def declarations_at(self, place: Place) -> list[Declaration]:
        """Those on that line, with any function or variable first."""
        found = []
        for file in self.unit.files:
            if file.shown_as == place.file.rstrip():
                names = self.unit.names_on_lines(file) if self.unit.lines_told_apart else {}
                starts = {d.start: name for d, name in names.items()}
                found += [
                    d
                    for d in file.declarations.values()
                    if place.line in d.lines and starts.get(d.start, file.shown_as) == place.file
                ]
        return sorted(found, key=lambda d: not isinstance(d, Function | Variable))

    def line_at(self, place: Place) -> str:
        """The user's own text there, or nothing if it is not in the user's code."""
        for file in self.unit.files:
            lines = file.text.split("\n") if file.shown_as == place.file.rstrip() else []
            if 0 <= place.line - file.first_line < len(lines):
                return lines[place.line - file.first_line].encode("latin-1").decode(errors="replace").strip()
        return ""
