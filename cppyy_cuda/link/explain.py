"""Words a refusal in the user's terms: its cause, then the calls from the Python line to the C++ line at fault.

In comes a symbol that a check objects to, or an error of NVRTC's. Out goes a `CompileError`, or under
`host_code="stop"` a `Stop`. The linked PTX has been inlined and has no line numbers, so the units are compiled once
more with debug information, and a breadth-first search of that call graph gives the shortest chain of calls.
"""

import linecache
import os
from collections.abc import Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import launch_syntax, lexer, type_names
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.unseen import mismatches, unseen_input
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import CallSite
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.units import CompiledUnits, SelectedUnits
from cppyy_cuda.nvrtc import diagnostics, headers, symbols
from cppyy_cuda.nvrtc.diagnostics import MessageKind
from cppyy_cuda.ptx.symbol_graph import Module, Step
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing
from cppyy_cuda.rewrite.workarounds import bases

_MOST_FRAMES = 6
_WIDTH = 160
_IF_NEVER_REACHED = 'If no thread gets there, cppyy_cuda.configure(host_code="stop") makes it a stop.'
_FUNCTOR_PREFIX = "cppyy_cuda_functor_"  # The class that stands for a Python function in C++ has this prefix.
# The replacement headers declare these classes for features of the host, and define none of their members.
_HOST_FEATURES = {"Errno": "errno", "Printer": "std::ostream"}


def may_lack_a_header(message: str) -> bool:
    """Says whether an error of NVRTC's is of a kind that a missing `#include` can cause."""
    return diagnostics.classify(message)[0] in diagnostics.MISSING_DECLARATIONS


@dataclass
class Explainer:
    """Makes the errors and stops of one round of the pipeline, whose units it holds. It raises none of them itself."""

    kernel: Kernel
    selected: SelectedUnits
    compiled: CompiledUnits = field(default_factory=lambda: CompiledUnits((), ()))

    @cached_property
    def graph(self) -> Module:
        """The call graph of the C++, with nothing inlined and a line for each call. It costs a compile of each unit."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return Module(*pool.map(lambda part: part.call_graph_ptx(), self.compiled.parts))

    @cached_property
    def _sites(self) -> list[CallSite]:
        return self.kernel.needs_of(CallSite)

    @property
    def shims(self) -> list[str]:
        """The symbols through which the Python calls C++, which are the roots of `graph`."""
        return [site.shim for site in self._sites]

    def reaching(self, goals: Set[str], cause: str, advice: str = "") -> CompileError:
        """Gives an error that shows the calls that lead to the nearest of these symbols of `graph`."""
        return self._error(cause, self._frames(self._route_to(goals)), advice)

    def at_variable(self, symbol: str, cause: str, advice: str = "") -> CompileError:
        """Gives an error that shows the calls that lead to a variable of the linked PTX, if `symbol` is not empty."""
        if not symbol:
            return CompileError(cause)
        name = symbols.readable(symbol)  # The linker may have given it a suffix that it lacks in `graph`.
        return self.reaching({other for other in self.graph.symbols if symbols.readable(other) == name}, cause, advice)

    def at_one_of(self, sites: Iterable[Sequence[Place]], cause: str, advice: str) -> CompileError:
        """Gives an error that shows one of these sites, each a place and those of its callers, innermost first.

        One in the user's C++ is preferred, and then one that a line of Python is known to lead to.
        """
        shims = {generated.call_file(shim): shim for shim in self.shims}
        choices = [(False, False, self._python_frame(self.shims[0]) if len(set(self.shims)) == 1 else [])]
        for places in sites:
            python = [
                frame for place in places if place.file in shims for frame in self._python_frame(shims[place.file])
            ]
            own = [self._frame(place) for place in reversed(places) if self.line_at(place)]
            choices.append((bool(own), bool(python), [*python[:1], *own]))
        return self._error(cause, max(choices, key=lambda choice: choice[:2])[2], advice)

    def uncompilable(self, symbol: str, missing: Missing) -> CompileError:
        """Gives the error for a kernel that reaches a declaration that NVRTC rejected, leaving `symbol` undefined."""
        route, name = self._route_to({symbol}), missing.declaration.qualified
        # A stub calls the symbol from inside the rejected function, whose own frame is added below.
        is_called_by_stub = any(symbol in translation.rendering.missing for translation in self.compiled.translations)
        frames = self._frames(route[:-2] if is_called_by_stub else route[:-1])
        frames = frames or (self._python_frame(route[0][0].name) if route else [])
        advice = self._advice_on_unknown(missing.reason) or self._advice_on_unread(missing) or _IF_NEVER_REACHED
        last_frame = self._frame(missing.place or missing.declaration.place, name)
        return self._error(_cannot_be_compiled(missing), [*frames, last_frame], advice)

    def undefined(self, names: Set[str]) -> CompileError:
        """Gives the error for undefined symbols. It tells of the nearest to the kernel, and its log lists them all.

        For a part of the standard library it names what the user's own code calls, and not what that calls in turn.
        """
        route = self._route_to(names)
        goal = route[-1][0].name if route else min(names)
        log = "\n".join(f"undefined on the device: {symbols.readable(name)}" for name in sorted(names))
        last_own = max((i for i, (_, place) in enumerate(route) if place and self.line_at(place)), default=0)
        used = route[last_own + 1][0].name if len(route) > last_own + 1 else goal
        declared = {d.name for unit in self.selected.units for d in unit.declarations if not unit.is_installed(d)}
        shown = symbols.short(used)
        scopes = type_names.split_scopes(shown)
        if shown == launch_syntax.REFUSING:
            shown = "a launch with <<<...>>>"
        elif scopes[0] == "cppyy_cuda" and len(scopes) > 1:
            shown = _HOST_FEATURES.get(scopes[1]) or scopes[-1].removesuffix("_needs_the_host")
        elif symbols.base_name(goal).lstrip("~") in declared or not symbols.is_standard(goal):
            cause = f"{symbols.readable(goal)[:_WIDTH]} is declared, but the device has no definition of it."
            advice = "If it is in a library, name that library's source files with cppyy_cuda.add_sources."
            return self._error(cause, self._frames(route), f"{advice} {_IF_NEVER_REACHED}", log)
        cause = f"The kernel reaches {shown.replace('std::basic_', 'std::')}, which runs only on the host."
        return self._error(cause, self._frames(route), _IF_NEVER_REACHED, log)

    def rejected(self, rejection: Rejected) -> CompileError:
        """Gives the error for a unit that NVRTC does not compile, whatever is removed from it."""
        error = rejection.error
        if error is None:
            return self._error(f"NVRTC failed: {rejection.log.strip()[-500:]}", [], log=rejection.log)
        outermost = error.places[-1].file
        shim = next((shim for shim in self.shims if generated.call_file(shim) == outermost), "")
        frames = self._python_frame(shim) + [self._frame(at) for at in reversed(error.places) if self.line_at(at)]
        cause, advice = f"The C++ cannot be compiled for the GPU: {error.message}", ""
        if missing := rejection.missing:
            cause = _cannot_be_compiled(missing)
            frames.append(self._frame(missing.place or missing.declaration.place))
        elif about_unseen_input := self._advice_on_unknown(error.message):
            cause = about_unseen_input
        elif (class_name := generated.class_checked_in(outermost)) and bases.has_filled_a_tail(rejection.log):
            cause = f"{bases.misplaced(class_name)}."
        elif class_name:
            cause = (
                f"The layout of {class_name} on the device is not the host's. Look for members or alignment that "
                "depend on macros, and set those with cppyy_cuda.configure(defines=...)."
            )
        if error.kind is MessageKind.NOT_CALLABLE and self._passes_a_python_function():
            advice = "If C++ calls a Python function that an earlier call was given, give that function a signature."
        return self._error(cause, frames, advice, rejection.log)

    def stop_for(self, symbol: str) -> Stop:
        """Gives the stop that replaces a host symbol. It names the user's last line on the shortest way there."""
        route = self._route_to({symbol})
        places = [place for _, place in route if place and self.line_at(place)]
        places = places or [Place(s.file, s.line) for s in self._sites if route and s.shim == route[0][0].name]
        place = places[-1] if places else Place("the kernel", 1)
        return Stop(f"{symbols.short(symbol)} runs only on the host", place.file.rstrip(), place.line)

    @staticmethod
    def stop_for_uncompilable(missing: Missing) -> Stop:
        """Gives the stop that replaces a function that NVRTC rejected. It names the line of the error."""
        place = missing.place or missing.declaration.place
        return Stop(symbols.as_written(_cannot_be_compiled(missing))[:400], place.file, place.line)

    def _route_to(self, goals: Set[str]) -> list[Step]:
        return self.graph.route(self.shims, lambda symbol: symbol.name in goals)

    def line_at(self, place: Place) -> str:
        """Gives the user's own text at a place, or nothing if that is in generated code or the standard library."""
        lines = (unit.line_at(place) for units in (self.selected.units, self.selected.cuda_units) for unit in units)
        return next(filter(None, lines), "")

    def _frame(self, place: Place, function: str = "") -> str:
        inside = f", in {function}" if function else ""
        return f"  {place.file.rstrip()}:{place.line}{inside}\n    {self.line_at(place)[:_WIDTH]}"

    def _python_frame(self, shim: str) -> list[str]:
        """Gives the frame of the first Python line that calls a shim, or none."""
        sites = [site for site in self._sites if site.shim == shim][:1]
        return [
            f"  {s.file}:{s.line}\n    {linecache.getline(s.file, s.line).strip()[:_WIDTH]}".rstrip() for s in sites
        ]

    def _frames(self, route: Sequence[Step]) -> list[str]:
        own = [
            self._frame(place, symbols.short(symbol.name)) for symbol, place in route if place and self.line_at(place)
        ]
        return [*(self._python_frame(route[0][0].name) if route else ()), *own]

    def _error(self, cause: str, frames: list[str], advice: str = "", log: str = "") -> CompileError:
        if len(frames) > _MOST_FRAMES:
            frames = [*frames[:3], f"  ... {len(frames) - _MOST_FRAMES} more calls", *frames[3 - _MOST_FRAMES :]]
        log = log or "\n".join(log for translation in self.compiled.translations for log in translation.logs)
        message = "\n".join([cause[:600], *frames, *filter(None, [advice])])
        return CompileError(symbols.as_written(definitions.readable(message)), log or cause)

    def _passes_a_python_function(self) -> bool:
        calls = " ".join(shim.body for shim in self.kernel.needs_of(Shim))
        generated_code = f"{calls} {definitions.needed_by(calls)}"
        return any(identifier.startswith(_FUNCTOR_PREFIX) for identifier in lexer.identifiers(generated_code))

    def _advice_on_unread(self, missing: Missing) -> str:
        """Gives the preprocessor's error, if it gave up on an installed header that has a name that NVRTC lacked."""
        faulted = [chunk for chunk in self.selected.journal if chunk.fault]
        if not faulted or not may_lack_a_header(missing.reason):
            return ""
        files = [file for unit in self.selected.units for file in unit.files]
        known = set().union(*(file.namespaces | {each.name for each in file.declarations} for file in files))
        unknown = missing.declaration.identifiers - known - files[0].identifiers
        for chunk in faulted:
            texts = journal.own_headers(chunk.source, os.getcwd(), installed=headers.system().installed_dirs)
            if not unknown.isdisjoint(mismatches.names_in(texts.values())):
                return chunk.fault
        return ""

    def _advice_on_unknown(self, message: str) -> str:
        """Gives advice if NVRTC lacks a name that may be in C++ that Cling was given before the journal began."""
        kind, name = diagnostics.classify(message)
        is_users_name = kind in diagnostics.UNKNOWN_NAMES and name.isidentifier() and not name.startswith("_")
        if not is_users_name or not journal.started_late():
            return ""
        is_seen = any(declaration.name == name for unit in self.selected.units for declaration in unit.declarations)
        return "" if is_seen else unseen_input.advice(name)


def _cannot_be_compiled(missing: Missing) -> str:
    return f"{missing.declaration.qualified} cannot be compiled for the GPU: {missing.reason}"
