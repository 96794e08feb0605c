"""Refusals in the user's terms: the chain from the Python call to the C++ line at fault."""

import linecache
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

from cppyy_cuda.abi_shim.shim import PREFIX
from cppyy_cuda.cxx import launch_syntax
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.preprocess import implicit_includes
from cppyy_cuda.frontend.unseen import mismatches, unseen_input
from cppyy_cuda.link.needs import CallSite
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.units import CompiledUnits, DraftUnit
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.ptx.symbol_graph import Module, Step, Symbol
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing
from cppyy_cuda.rewrite.workarounds import bases

_MOST_STEPS = 6
_WIDTH = 160
_IF_NEVER_REACHED = 'If no thread gets there, cppyy_cuda.configure(host_code="stop") makes it a stop.'
_UNKNOWN_NAME = re.compile(r'(?:identifier|has no(?: member)?) "(\w+)"')


@dataclass
class Explainer:
    sites: Sequence[CallSite]
    draft: DraftUnit
    compiled: CompiledUnits = field(default_factory=lambda: CompiledUnits((), ()))

    @cached_property
    def graph(self) -> Module:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return Module(*pool.map(lambda part: part.call_graph_ptx(), self.compiled.parts))

    @property
    def shims(self) -> list[str]:
        return [site.shim for site in self.sites]

    def _line(self, place: Place) -> str:
        lines = (unit.line_at(place) for units in (self.draft.units, self.draft.cuda_units) for unit in units)
        return next(filter(None, lines), "")

    def _frame(self, place: Place, name: str = "") -> str:
        inside = f", in {name}" if name else ""
        return f"  {place.file.rstrip()}:{place.line}{inside}\n    {self._line(place)[:_WIDTH]}"

    def _python_frame(self, shim: str) -> list[str]:
        sites = [site for site in self.sites if site.shim == shim][:1]
        return [
            f"  {s.file}:{s.line}\n    {linecache.getline(s.file, s.line).strip()[:_WIDTH]}".rstrip() for s in sites
        ]

    def _error(self, cause: str, frames: list[str], advice: str = "", log: str = "") -> CompileError:
        if len(frames) > _MOST_STEPS:
            frames = [*frames[:3], f"  ... {len(frames) - _MOST_STEPS} more calls", *frames[3 - _MOST_STEPS :]]
        if "without appropriate operator()" in cause and "cppyy_cuda_functor" in log:
            advice = "If C++ calls a Python function that an earlier call was given, give that function a signature."
        log = log or "\n".join(log for translation in self.compiled.translations for log in translation.logs)
        message = "\n".join([cause[:600], *frames, *filter(None, [advice])])
        return CompileError(symbols.as_written(definitions.readable(message)), log or cause)

    def _frames(self, route: list[Step]) -> list[str]:
        own = [self._frame(place, symbols.short(symbol.name)) for symbol, place in route if place and self._line(place)]
        return [*(self._python_frame(route[0][0].name) if route else ()), *own]

    def reaching(self, is_goal: Callable[[Symbol], bool], cause: str, advice: str = "") -> CompileError:
        return self._error(cause, self._frames(self.graph.route(self.shims, is_goal)), advice)

    def broken(self, symbol: str, missing: Missing) -> CompileError:
        route = self.graph.route(self.shims, lambda s: s.name == symbol)
        name = missing.declaration.qualified
        frames = self._frames(route[:-2] if symbol.startswith("cppyy_cuda_missing") else route[:-1])
        frames = frames or (self._python_frame(route[0][0].name) if route else [])
        advice = self._advice_on_unknown(missing.reason) or self._advice_on_unread(missing) or _IF_NEVER_REACHED
        cause = f"{name} cannot be compiled for the GPU: {missing.reason}"
        return self._error(cause, [*frames, self._frame(missing.place or missing.declaration.place, name)], advice)

    def undefined(self, names: set[str]) -> CompileError:
        """Tells of the one nearest to the kernel, and of the last step that the user's own code takes towards it."""
        route = self.graph.route(self.shims, lambda symbol: symbol.name in names)
        goal = route[-1][0].name if route else min(names)
        log = "\n".join(f"undefined on the device: {symbols.readable(name)}" for name in sorted(names))
        last_own = max((i for i, (_, place) in enumerate(route) if place and self._line(place)), default=0)
        used = route[last_own + 1][0].name if len(route) > last_own + 1 else goal
        declared = {d.name for unit in self.draft.units for d in unit.declarations if not unit.is_installed(d)}
        shown = symbols.short(used).replace("std::basic_", "std::")
        if shown == launch_syntax.REFUSING:
            shown = "a launch with <<<...>>>"
        elif "cppyy_cuda::" in shown:
            feature = {"Errno": "errno", "Printer": "std::ostream", "Console": "FILE*"}.get(shown.split("::")[1])
            shown = feature or symbols.base_name(used).removesuffix("_needs_the_host")
        elif symbols.base_name(goal).lstrip("~") in declared or not symbols.is_standard(goal):
            cause = f"{symbols.readable(goal)[:_WIDTH]} is declared, but the device has no definition of it."
            advice = "If it is in a library, name that library's source files with cppyy_cuda.add_sources."
            advice += f" {_IF_NEVER_REACHED}"
            return self._error(cause, self._frames(route), advice, log)
        cause = f"The kernel reaches {shown}, which runs only on the host."
        return self._error(cause, self._frames(route), _IF_NEVER_REACHED, log)

    def stop_for(self, symbol: str) -> Stop:
        """It names the last line of the user's own on the shortest way there."""
        route = self.graph.route(self.shims, lambda found: found.name == symbol)
        places = [place for _, place in route if place and self._line(place)]
        places = places or [
            Place(site.file, site.line) for site in self.sites if route and site.shim == route[0][0].name
        ]
        place = places[-1] if places else Place("the kernel", 1)
        return Stop(f"{symbols.short(symbol)} runs only on the host", place.file.rstrip(), place.line)

    @staticmethod
    def stop_for_broken(missing: Missing) -> Stop:
        place = missing.place or missing.declaration.place
        cause = f"{missing.declaration.qualified} cannot be compiled for the GPU: {missing.reason}"
        return Stop(symbols.as_written(cause)[:400], place.file, place.line)

    def rejected(self, rejection: Rejected) -> CompileError:
        error = rejection.error
        if error is None:
            return self._error(f"NVRTC failed: {rejection.log.strip()[-500:]}", [], log=rejection.log)
        outermost = error.places[-1].file
        frames = self._python_frame(outermost[len("<call ") : -1]) if PREFIX in outermost else []
        frames += [self._frame(place) for place in reversed(error.places) if self._line(place)]
        cause = f"The C++ cannot be compiled for the GPU: {error.message}"
        if missing := rejection.missing:
            cause = f"{missing.declaration.qualified} cannot be compiled for the GPU: {missing.reason}"
            frames.append(self._frame(missing.place or missing.declaration.place))
        elif advice := self._advice_on_unknown(error.message):
            cause = advice
        elif outermost.startswith("<layout of ") and bases.has_filled_a_tail(rejection.log):
            cause = f"{bases.misplaced(outermost[len('<layout of ') : -1])}."
        elif outermost.startswith("<layout of "):
            cause = (
                f"The layout of {outermost[len('<layout of ') : -1]} on the device is not the host's. Look for members "
                "or alignment that depend on macros, and set those with cppyy_cuda.configure(defines=...)."
            )
        return self._error(cause, frames, log=rejection.log)

    def _advice_on_unread(self, missing: Missing) -> str:
        """A name may be unknown because the device's preprocessor gave up on the installed header that has it."""
        faulted = [chunk for chunk in self.draft.journal if chunk.fault]
        if not faulted or not implicit_includes.nvrtc_may_lack(missing.reason):
            return ""
        files = [file for unit in self.draft.units for file in unit.files]
        known = set().union(*(file.namespaces | {found.name for found in file.declarations} for file in files))
        unknown = missing.declaration.identifiers - known - files[0].identifiers
        for chunk in faulted:
            texts = journal.own_headers(chunk.source, os.getcwd(), installed=headers.system().installed_dirs)
            if not unknown.isdisjoint(mismatches.names_in(texts.values())):
                return chunk.fault
        return ""

    def _advice_on_unknown(self, message: str) -> str:
        unknown = _UNKNOWN_NAME.search(message)
        if not unknown or not journal.started_late() or unknown[1].startswith("_"):
            return ""
        seen = any(found.name == unknown[1] for unit in self.draft.units for found in unit.declarations)
        return "" if seen else unseen_input.advice(unknown[1])
