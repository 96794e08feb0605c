"""Gives each site that is not kept by value a pool of slots, and places the calls of its objects' destructors.

A site outside loops needs one slot. In a loop it needs one more for each variable that may still hold one of its
earlier objects. An object may die where a temporary is last used, or where a Python variable is rebound, so after each
such step goes a `Collect`, which destroys at run time what nothing holds. What is left is destroyed at the function's
exits.
"""

import functools
from collections import defaultdict

from numba import types

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.protocols import IRVar
from cppyy_cuda.jit.body import action_of
from cppyy_cuda.jit.lowering.actions import Adopt
from cppyy_cuda.jit.storage.bindings import Bindings, current_versions, rebound_stems, stem_of
from cppyy_cuda.jit.storage.flow import Flow, Step
from cppyy_cuda.jit.storage.pool import MOST_SLOTS, Bind, Collect, DestroyAtExits, Name, Pool
from cppyy_cuda.reflect import calls, layout
from cppyy_cuda.reflect.expressions import Form, Placeholder
from cppyy_cuda.reflect.types import Class

_POINTERS_IN_AN_ARRAY = 3
_MOST_INLINE_POOLS = 8


def _destructor(site: Step) -> Shim | None:
    """Returns the shim that destroys a site's objects, or None if they need none."""
    ctype = site.creates
    if not isinstance(ctype, Class) or ctype.trivially_destructible:
        return None
    if isinstance(action_of(site.statement), Adopt):  # An argument is a copy of bytes; the host destroys the original.
        return None
    call = calls.exactly(["cppyy_cuda::destroy($0$)"], (Placeholder(ctype, Form.OBJECT),))
    return Shim.of(call) if call else None


def _leaves(ty: types.Type) -> list[types.Type]:
    return [part for part in ours.parts(ty) if not isinstance(part, types.BaseTuple)]


def _pointers_in(ty: types.Type) -> int:
    return sum(_POINTERS_IN_AN_ARRAY if isinstance(leaf, types.Array) else 1 for leaf in _leaves(ty))


class _Planner:
    """The state of one function's plan. `names` has a run-time record for each Python variable that needs one."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.body = flow, flow.body
        self.in_loops = flow.steps_in_loops()
        self.variables = {variable.name: variable for step in flow.steps for variable in step.statement.list_vars()}
        self.names: dict[str, Name] = {}
        self.stems_of: dict[Step, set[str]] = defaultdict(set)
        self.most_pointers: dict[str, int] = defaultdict(int)
        self.most_objects: dict[str, int] = defaultdict(int)
        for name in self.variables.keys() & flow.carriers:
            stem = stem_of(name)
            self.most_objects[stem] = max(self.most_objects[stem], len(_leaves(self.body.typemap[name])))
            self.most_pointers[stem] = max(self.most_pointers[stem], _pointers_in(self.body.typemap[name]))
            if not numba_ir.is_temporary(name):
                for site in flow.points_to[name]:
                    self.stems_of[site].add(stem)
        self.bindings = Bindings(flow, self.stems_of)

    @functools.cached_property
    def _current_versions(self) -> dict[Step, frozenset[str]]:
        return current_versions(self.flow)

    def _count_earlier_objects(self, site: Step, holders: list[IRVar], stems: list[str]) -> int:
        """Bounds the number of a site's objects that live IR variables and these Python variables may hold.

        An IR variable that surely has the value of one of the Python variables does not count again.
        """
        current = self._current_versions[site] if stems else frozenset()
        others = [holder for holder in holders if holder.name not in current or stem_of(holder.name) not in stems]
        in_names = sum(self.most_objects[stem] for stem in stems)
        return in_names + sum(len(_leaves(self.body.type_of(holder))) for holder in others)

    def _holders(self, live: frozenset[str], site: Step) -> list[IRVar]:
        """Returns the live variables that may hold an object of the site.

        Those whose Python variable has a `Name` count too: in a swap, its old value is live after it is rebound.
        """
        return [self.variables[name] for name in sorted(live) if self.flow.may_hold(name, site)]

    def _refuse_a_reference_into_an_earlier_object(self, site: Step) -> None:
        assert site.creates
        if layout.may_point(site.creates) and any(site in self.flow.inside[name] for name in site.live_before):
            raise self.body.refuse(
                f"a reference into an earlier {site.creates.name} is still in use when the loop makes the next one. "
                "Keep the object itself in a variable instead.",
                site.statement.loc,
            )

    def give_a_pool(self, site: Step) -> Pool:
        """Makes a site's pool, and attaches it to the statement. Refuses a site that would need too many slots."""
        assert site.creates
        destructor, repeats = _destructor(site), site in self.in_loops
        if repeats and destructor:
            self._refuse_a_reference_into_an_earlier_object(site)
        names = {}
        # Whether Python would still hold an object shows only in its destructor, or through a pointer kept in C++.
        if destructor or (repeats and site in self.flow.escaped):
            for stem in sorted(self.stems_of[site]):
                names[stem] = self.names.setdefault(stem, Name(self.most_pointers[stem]))
        holding = [stem for stem in names if site in self.bindings.before(site, stem)]
        holders, earlier_objects = [], 0
        if repeats:
            holders = self._holders(site.live_before, site)
            earlier_objects = self._count_earlier_objects(site, holders, holding)
        if earlier_objects >= MOST_SLOTS:
            message = f"more than {MOST_SLOTS - 1} variables may hold the objects made here. Use an array of them."
            raise self.body.refuse(message, site.statement.loc)
        pool = Pool(site.creates, earlier_objects + 1, [names[stem] for stem in holding], destructor)
        site.statement.value.storage, site.statement.value.holders = pool, holders
        return pool

    def _temporaries_from(self, site: Step) -> set[str]:
        """Returns the temporaries that a site's object flows through."""
        reached, pending = set(), [site.target]
        while pending:
            name = pending.pop()
            if name and name not in reached and numba_ir.is_temporary(name):
                reached.add(name)
                pending += [reader.target for reader in self.flow.readers[name]]
        return reached

    def _last_uses(self, site: Step) -> set[Step]:
        """Returns the steps that may drop a new object before it ever gets a name."""
        temporaries, uses = self._temporaries_from(site), set()
        for name in temporaries:
            for step in self.flow.readers[name] + self.flow.writers[name]:
                hands_it_on = step.target in step.live_after and not step.calls
                names_it = step.copies and step.target not in temporaries
                if name not in step.live_after and not hands_it_on and not names_it:
                    uses.add(step)
        return uses

    def bind_names(self) -> dict[Step, list[Step]]:
        """Updates each `Name` where its variable is assigned.

        Returns, for each site, the steps that may let go of it.
        """
        releases = defaultdict(list)
        for step in self.flow.steps:
            for stem in rebound_stems(step):
                if name := self.names.get(stem):
                    held = [step.statement.target] if step.target else []
                    step.after.append(self.body.act(None, Bind(name), held, step.statement.loc))
                    for site in self.bindings.before(step, stem):
                        releases[site].append(step)
        return releases

    def _names_after(self, step: Step, site: Step) -> list[Name]:
        """Returns the names that may hold an object of the site after a step.

        One that the step has just given another object is left out, so that no test of it is left to optimise.
        """
        stems = self.stems_of[site]
        if not (step.target and self.flow.may_hold(step.target, site)):
            stems = stems.difference(rebound_stems(step))
        return [self.names[stem] for stem in sorted(stems)]

    def collect(self, site: Step, pool: Pool, releases: list[Step]) -> None:
        """Puts a `Collect` after each step that may end an object of the site, unless something live points into it."""
        flow = self.flow
        steps = self._last_uses(site).union(releases)
        for step in flow.in_order(steps):
            is_relied_on = any(site in flow.depends_on[name] or site in flow.inside[name] for name in step.live_after)
            if not step.ends_a_block and not is_relied_on:
                holders = self._holders(step.live_after, site)
                step.after.append(
                    self.body.act(None, Collect(pool, self._names_after(step, site)), holders, step.statement.loc)
                )


def plan(flow: Flow, sites: list[Step]) -> None:
    """Gives these sites their pools, and adds the actions for names and destructors around the steps of `flow`."""
    planner = _Planner(flow)
    pools = {site: planner.give_a_pool(site) for site in sites}
    releases = planner.bind_names()
    mortal = {site: pool for site, pool in pools.items() if pool.destructor}
    with_many_slots = [pool for pool in mortal.values() if pool.count > 1]
    for pool in with_many_slots:
        pool.is_one_of_many = len(with_many_slots) > _MOST_INLINE_POOLS
    for site, pool in reversed(mortal.items()):
        planner.collect(site, pool, releases[site])
    if mortal:
        first = flow.blocks[min(flow.blocks)][0]
        first.before.insert(0, flow.body.act(None, DestroyAtExits(list(mortal.values())), [], first.statement.loc))
