"""Chooses the functions that a refusal offers for `configure(stop=...)`.

In come the call graph and the symbols that the device cannot have. Out go the names of functions that a thread is
unlikely to call, and whose removal takes those symbols away. They are the outermost ones of two kinds:

- Set-up on first use. Each call of it is under a test of a flag, which the set-up then changes so that the test fails.
- A function that cannot return without getting to such a symbol, called by one that can.

The choice is only advice. A thread that does call one of these functions stops loudly.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import FunctionDefinition
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import must_reach

_ZERO = r"\(*(?:void\*\))?(?:0|false|nullptr|__null)\b"
# These match a condition without its white space: `!m->ready` or `table==0`, and `flag!=137`.
_IS_UNSET = re.compile(rf"!\(?(?:\w+(?:\.|->))*(\w+)(?![\w(\[.-])|(\w+)=={_ZERO}")
_DIFFERS = re.compile(rf"(\w+)\)?!=(?!{_ZERO})\(?(\w+)")


class Cuts(NamedTuple):
    """The names to offer, and what the kernel still reaches without their functions."""

    set_up: list[str]
    doomed: list[str]  # These always get to missing code.
    reached: Set[str]


def _sets_its_flag(condition: str, code: str) -> bool:
    """Says whether `code` has an assignment after which the condition is false."""
    values = {first or second: rf"(?!\s*{_ZERO})" for first, second in _IS_UNSET.findall(condition)}
    values |= {flag: rf"[^;]*\b{value}\b" for flag, value in _DIFFERS.findall(condition)}
    return any(re.search(rf"\b{flag}\s*=(?!=){value}", code) for flag, value in values.items())


def _calls_only_on_first_use(caller: FunctionDefinition, callee: FunctionDefinition) -> bool:
    if "if" not in caller.identifiers:
        return False
    code = Statements(caller.tokens)
    calls = {at for at in range(caller.body or 0, len(code.texts)) if code.text(at) == callee.name}
    guarded = set()
    for at in (at for at, text in enumerate(code.texts[: max(calls, default=0)]) if text == "if"):
        body = code.after(at + 1)
        end = code.end_of(body)
        for call in (call for call in calls if at < call < end):
            tested = code.texts[at + 2 : min(call, body - 1)]
            texts = caller.file.text[code.tokens[body].start : code.tokens[end - 1].end], callee.text
            if ("|" not in tested or call >= body) and any(_sets_its_flag("".join(tested), text) for text in texts):
                guarded.add(call)
    return bool(calls) and calls == guarded


class _Chooser:
    """The call graph of one refusal, with the user's definitions of its functions."""

    def __init__(self, explainer: Explainer, goals: Set[str]) -> None:
        self.graph, self.roots, self.goals = explainer.graph, explainer.roots, goals
        self.reached = self.graph.search(self.roots).keys()
        self.name_of = {symbol: symbols.short(symbol) for symbol in self.reached}
        self.callers: dict[str, set[str]] = defaultdict(set)
        for symbol in self.reached:
            for name, _ in self.graph.symbols[symbol].mentions:
                self.callers[name].add(symbol)
        self._by_name = defaultdict(list)
        for each in (each for unit in explainer.selected.units for each in unit.kept):
            if isinstance(each, FunctionDefinition) and each.name.isidentifier():
                self._by_name[symbols.as_written(each.qualified)].append(each)

    def definitions(self, symbol: str) -> list[FunctionDefinition]:
        return self._by_name.get(self.name_of[symbol], [])

    def set_up(self) -> set[str]:
        """Gives the set-up functions that lead to a goal, and that the kernel reaches by no other kind of call.

        A set-up function that one of those calls is given too, as the host has then done that as well. To lead
        to a goal only on the way to a `longjmp` or its like does not count, as nearly any function may report an error.
        """
        seen, lazy, pending = set(self.roots), set(), [root for root in self.roots if root in self.reached]
        while pending:
            caller = pending.pop()
            for callee in {name for name, _ in self.graph.symbols[caller].mentions if name in self.reached} - seen:
                pairs = [(a, b) for a in self.definitions(caller) for b in self.definitions(callee)]
                if any(_calls_only_on_first_use(*pair) for pair in pairs):
                    lazy.add(callee)
                else:
                    seen.add(callee)
                    pending.append(callee)
        endings = {goal for goal in self.goals if goal in self.reached and self.graph.symbols[goal].is_noreturn}
        on_errors = {*endings, *must_reach.functions(self.graph, endings)} if endings else set()
        below = (self.graph.search([symbol], barred=on_errors).keys() for symbol in lazy - seen)
        return {symbol for each in below if not each.isdisjoint(self.goals) for symbol in each & lazy - seen}

    def outermost_doomed(self, barred: Set[str]) -> Iterator[str]:
        """Gives the user's functions that must get to a goal, and have a caller that need not or is not the user's."""
        doomed, reached = must_reach.functions(self.graph, self.goals), self.graph.search(self.roots, barred=barred)
        own = {symbol for symbol in doomed if symbol in reached and self.definitions(symbol)}
        return (symbol for symbol in own if any(each in reached and each not in own for each in self.callers[symbol]))

    def nameable(self, chosen: Iterable[str], barred: Set[str]) -> set[str]:
        """Leaves out each function whose name is also that of another which the kernel would still need."""
        chosen = set(chosen)
        needed = Counter(self.name_of[symbol] for symbol in self.graph.search(self.roots, barred=chosen | barred))
        return {symbol for symbol in chosen if not needed[self.name_of[symbol]]}

    def names(self, chosen: Set[str]) -> list[str]:
        """Spells them for the setting, where a name that does not start with `::` also fits inner scopes."""
        names = {self.name_of[symbol] for symbol in chosen}
        every = {name for name in self.name_of.values() if not name.startswith("cppyy_cuda::")}
        return sorted(f"::{name}" if any(other.endswith(f"::{name}") for other in every) else name for name in names)


def choose(explainer: Explainer, goals: Set[str]) -> Cuts:
    """Gives the cuts that take away as many as they can of the `goals`, which are symbols of the call graph."""
    chooser = _Chooser(explainer, goals)
    set_up = chooser.nameable(chooser.set_up(), set())
    doomed = chooser.nameable(chooser.outermost_doomed(set_up), set_up)
    reached = chooser.graph.search(chooser.roots, barred=set_up | doomed).keys()
    return Cuts(chooser.names(set_up), chooser.names(doomed), reached)
