"""Describes an obstacle in the user's terms: its cause, and the calls from the Python line to the C++ line at fault.

In comes a symbol that a check objects to, or an error of NVRTC's. Out goes an `Obstacle`, or under `host_code="stop"` a
`Stop`. The linked PTX has been inlined and has no line numbers, so the units are compiled once more with debug
information, and a breadth-first search of that call graph gives the shortest chain of calls.
"""

import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import launch_syntax, lexer, type_names
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.unseen import mismatches, unseen_input
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.needs import CallSite
from cppyy_cuda.link.obstacles import Cause, Frame, Obstacle
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.units import CompiledUnits, SelectedUnits
from cppyy_cuda.marshal import binaries
from cppyy_cuda.nvrtc import diagnostics, headers, symbols
from cppyy_cuda.nvrtc.diagnostics import MessageKind
from cppyy_cuda.ptx.symbol_graph import Module, Step
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing
from cppyy_cuda.rewrite.workarounds import bases

_WIDTH = 160
_FUNCTOR_PREFIX = "cppyy_cuda_functor_"  # The class that stands for a Python function in C++ has this prefix.
# The replacement headers declare these classes for features of the host, and define none of their members.
_HOST_FEATURES = {"Errno": "errno", "Printer": "std::ostream"}


def may_lack_a_header(message: str) -> bool:
    """Says whether an error of NVRTC's is of a kind that a missing `#include` can cause."""
    return diagnostics.classify(message)[0] in diagnostics.MISSING_DECLARATIONS


@dataclass
class Explainer:
    """Makes the obstacles and stops of one round of the pipeline, whose units it holds."""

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

    @property
    def roots(self) -> list[str]:
        """The shims, and the kernel that takes the addresses of all that the host's objects may point to."""
        return [*self.shims, generated.ADDRESS_TABLE_KERNEL]

    @cached_property
    def _reached(self) -> dict[str, Step | None]:
        """All that the roots lead to, nearest first. A route from a shim is preferred, as it has a line of Python."""
        from_shims = self.graph.search(self.shims)
        return from_shims | self.graph.search(self.roots[-1:], barred=from_shims)

    @cached_property
    def _rank(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._reached)}

    @cached_property
    def _variables(self) -> dict[str, set[str]]:
        """The variables of `graph` by their readable names, as the linker may give a symbol a suffix."""
        by_name = defaultdict(set)
        for name in (name for name, symbol in self.graph.symbols.items() if not symbol.is_function):
            by_name[symbols.readable(name)].add(name)
        return by_name

    def nearest_first(self, names: Iterable[str]) -> list[str]:
        """Sorts symbols of `graph` by their distance from the kernel."""
        return sorted(names, key=lambda name: (self._rank.get(name, len(self._rank)), name))

    def reaching(self, goals: Set[str], obstacle: Obstacle) -> Obstacle:
        """Adds to an obstacle the calls that lead to the nearest of these symbols of `graph`."""
        return replace(obstacle, frames=self._frames(self._route_to(goals)), goals=frozenset(goals))

    def at_symbol(self, symbol: str, obstacle: Obstacle) -> Obstacle:
        """Adds to an obstacle the calls that lead to a symbol of the linked PTX, if `symbol` is not empty."""
        if not symbol:
            return obstacle
        goals = {symbol} & self.graph.symbols.keys() or self._variables.get(symbols.readable(symbol), set())
        return replace(self.reaching(goals, obstacle), symbol=symbol)

    def at_one_of(self, sites: Iterable[Sequence[Place]], obstacle: Obstacle) -> Obstacle:
        """Adds to an obstacle one of these sites, each a place and those of its callers, innermost first.

        One in the user's C++ is preferred, and then one that a line of Python is known to lead to.
        """
        shims = {generated.call_file(shim): shim for shim in self.shims}
        choices = [(False, False, self._python_frame(self.shims[0]) if len(set(self.shims)) == 1 else ())]
        for places in sites:
            python = [
                frame for place in places if place.file in shims for frame in self._python_frame(shims[place.file])
            ]
            own = [self._frame(place) for place in reversed(places) if self.line_at(place)]
            choices.append((bool(own), bool(python), (*python[:1], *own)))
        return replace(obstacle, frames=max(choices, key=lambda choice: choice[:2])[2])

    def missing_code(self, symbol: str) -> Obstacle:
        """Gives the obstacle for a symbol that the link leaves undefined."""
        unit, missing = self.compiled.missing(symbol) or (None, None)
        if unit and missing and missing.declaration in unit.cut:
            name, place = missing.declaration.qualified, missing.declaration.place
            frames = (*self._frames(self._route_to({symbol})[:-2]), self._frame(place, name))
            return Obstacle(Cause.OTHER, f"The kernel calls {name}, which is in configure(stop=...).", frames)
        return self._uncompilable(symbol, missing) if missing and missing.reason else self._undefined(symbol)

    def _uncompilable(self, symbol: str, missing: Missing) -> Obstacle:
        route, name = self._route_to({symbol}), missing.declaration.qualified
        # A stub calls the symbol from inside the rejected function, whose own frame is added below.
        is_called_by_stub = any(symbol in translation.rendering.missing for translation in self.compiled.translations)
        frames = self._frames(route[:-2] if is_called_by_stub else route[:-1])
        frames = frames or (self._python_frame(route[0][0].name) if route else ())
        frames += (self._frame(missing.place or missing.declaration.place, name),)
        advice = self._advice_on_unknown(missing.reason) or self._advice_on_unread(missing)
        sentence, goals = _cannot_be_compiled(missing), frozenset({symbol})
        return Obstacle(Cause.UNCOMPILABLE, sentence, frames, advice, missing.reason, goals=goals)

    @cached_property
    def _declared_by_the_user(self) -> set[str]:
        return {d.name for unit in self.selected.units for d in unit.declarations if not unit.is_installed(d)}

    def _undefined(self, goal: str) -> Obstacle:
        """For a part of the standard library this names what the user's own code calls, and not what that calls."""
        route, name = self._route_to({goal}), symbols.readable(goal)
        described = partial(Obstacle, frames=self._frames(route), goals=frozenset({goal}))
        described = partial(described, log=f"undefined on the device: {name}")
        last_own = max((i for i, (_, place) in enumerate(route) if place and self.line_at(place)), default=0)
        used = route[last_own + 1][0].name if len(route) > last_own + 1 else goal
        is_generated = (
            symbols.base_name(used) in self._declared_by_the_user
        )  # Its lines are another file's, as with flex.
        shown = symbols.short(goal if is_generated else used)
        scopes = type_names.split_scopes(shown)
        if shown == launch_syntax.REFUSING:
            shown = "a launch with <<<...>>>"
        elif scopes[0] == "cppyy_cuda" and len(scopes) > 1:
            shown = _HOST_FEATURES.get(scopes[1]) or scopes[-1].removesuffix("_needs_the_host")
        elif symbols.base_name(goal).lstrip("~") in self._declared_by_the_user or not any(
            map(_is_built_in, (goal, used))
        ):
            sentence = f"{name[:_WIDTH]} is declared, but the device has no definition of it."
            advice = "If it is in a library, name that library's source files with cppyy_cuda.add_sources."
            if session.sources:
                advice = "It is in none of the source files that were added. If another file has it, add that one too."
                if home := binaries.exporting(symbols.on_host(goal)):
                    advice += f" The host takes it from {home}, so only a file of that library counts."
            return described(Cause.NO_SOURCE, sentence, advice=advice, subject=name)
        shown = re.sub(r"^__isoc\d\d_", "", shown).replace("std::basic_", "std::")
        return described(Cause.HOST_ONLY, f"The kernel reaches {shown}, which runs only on the host.", subject=shown)

    def rejected(self, rejection: Rejected) -> Obstacle:
        """Gives the obstacle for a unit that NVRTC does not compile, whatever is removed from it."""
        error = rejection.error
        if error is None:
            return Obstacle(Cause.OTHER, f"NVRTC failed: {rejection.log.strip()[-500:]}", log=rejection.log)
        outermost = error.places[-1].file
        shim = next((shim for shim in self.shims if generated.call_file(shim) == outermost), "")
        frames = [*self._python_frame(shim), *(self._frame(at) for at in reversed(error.places) if self.line_at(at))]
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
        return Obstacle(Cause.OTHER, cause, tuple(frames), advice, log=rejection.log)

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
        nearest = self.nearest_first(goal for goal in goals if goal in self._reached)
        return self.graph.route_in(self._reached, nearest[0]) if nearest else []

    def line_at(self, place: Place) -> str:
        """Gives the user's own text at a place, or nothing if that is in generated code or the standard library."""
        lines = (unit.line_at(place) for units in (self.selected.units, self.selected.cuda_units) for unit in units)
        return next(filter(None, lines), "")

    def _frame(self, place: Place, function: str = "") -> Frame:
        inside = f", in {function}" if function else ""
        return Frame(f"{place.file.rstrip()}:{place.line}{inside}", self.line_at(place)[:_WIDTH])

    def _python_frame(self, shim: str) -> tuple[Frame, ...]:
        """Gives the frame of the first Python line that calls a shim, or none."""
        sites = [site for site in self._sites if site.shim == shim][:1]
        return tuple(Frame(f"{s.file}:{s.line}", linecache.getline(s.file, s.line).strip()[:_WIDTH]) for s in sites)

    def _frames(self, route: Sequence[Step]) -> tuple[Frame, ...]:
        own = [
            self._frame(place, symbols.short(symbol.name)) for symbol, place in route if place and self.line_at(place)
        ]
        return (*(self._python_frame(route[0][0].name) if route else ()), *own)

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


def _is_built_in(symbol: str) -> bool:
    return symbols.is_standard(symbol) or symbols.outermost_scope(symbol) == "cppyy_cuda"


def _cannot_be_compiled(missing: Missing) -> str:
    return f"{missing.declaration.qualified} cannot be compiled for the GPU: {missing.reason}"
