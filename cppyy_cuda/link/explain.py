"""Refusals in the user's terms: the chain from the Python call to the C++ line at fault."""

import linecache
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cppyy_cuda.abi_shim.shim import PREFIX
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link.needs import CallSite
from cppyy_cuda.link.units import Compiled, Draft
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.compiler import Place
from cppyy_cuda.nvrtc.ptx import Module, Step, Symbol
from cppyy_cuda.reflect import definitions, journal
from cppyy_cuda.rewrite import bases, unseen
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing

_MOST_STEPS = 6
_WIDTH = 160
_UNKNOWN_NAME = re.compile(r'(?:identifier|has no(?: member)?) "(\w+)"')


@dataclass
class Explainer:
    sites: Sequence[CallSite]
    draft: Draft
    compiled: Compiled = field(default_factory=lambda: Compiled((), ()))

    @cached_property
    def graph(self) -> Module:
        return Module(*(part.call_graph_ptx() for part in self.compiled.parts))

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
        return CompileError(definitions.readable(message), log or cause)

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
        in_c = missing.declaration.place.file.endswith(".c")
        advice = (
            "C files are compiled as C++, so they must be valid C++ too."
            if in_c
            else self._advice_on_unknown(missing.reason)
        )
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
        if "cppyy_cuda::" in shown:
            feature = {"Errno": "errno", "Printer": "std::ostream", "Console": "FILE*"}.get(shown.split("::")[1])
            shown = feature or symbols.base_name(used).removesuffix("_needs_the_host")
        elif symbols.base_name(goal).lstrip("~") in declared or not symbols.is_standard(goal):
            cause = f"{symbols.readable(goal)[:_WIDTH]} is declared, but the device has no definition of it."
            advice = "If it is in a library, name that library's source files with cppyy_cuda.add_sources."
            return self._error(cause, self._frames(route), advice, log)
        return self._error(f"The kernel reaches {shown}, which runs only on the host.", self._frames(route), log=log)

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

    def _advice_on_unknown(self, message: str) -> str:
        unknown = _UNKNOWN_NAME.search(message)
        if not unknown or not journal.started_late() or unknown[1].startswith("_"):
            return ""
        seen = any(found.name == unknown[1] for unit in self.draft.units for found in unit.declarations)
        return "" if seen else unseen.advice(unknown[1])
