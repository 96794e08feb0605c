"""On the host, cppyy moves from temporaries and never from a named object, also under Python 3.14."""

import gc
import sys

import moves
import pytest
from support import cpp

from cppyy_cuda.reflect import moves as protection
from cppyy_cuda.reflect.hosts import host

# Plain cppyy moves from a temporary in these ways under Python 3.13, as `python tests/moves.py` shows.
MOVING = """function, chosen overload, derived, second argument, eighteenth argument, star, deduced template,
explicit template, method, bound method, unbound method, method template, static method, subscript, plus, shift,
in place, left operand, assignment, push_back, vector from a generator, Python subclass, __cast_cpp__, partial,
operator.call, rebound parameter, wrapper with a star, closure, comprehension, generator, map, starmap, std.move,
string, unique_ptr, shared_ptr, exception""".replace("\n", " ").split(", ")
# Python 3.14 does not vouch for a temporary that has left its stack. docs/hosts.md tells of these.
NOT_VOUCHED_FOR = ["vector from a generator", "map"]
NOT_VOUCHED_FOR += ["star", "wrapper with a star", "starmap"] if host.leaves_out_std else ["partial"]

PAIR = """
#include <functional>
struct Thing { int id = 0; };
int kind(const Thing&) { return 1; }
int kind(Thing&&) { return 2; }
int during(Thing&& a, Thing&& b, const std::function<void()>& f) { f(); return a.id + b.id; }
void fail(Thing&&) { throw std::runtime_error("no"); }
Thing made(int id) { return {id}; }
"""


@pytest.mark.parametrize("has_copying", [False, True])
def test_no_way_of_passing_a_named_object_moves_from_it(has_copying):
    kinds = [kind for kind in moves.OBJECTS if kind != "temporary"]
    moved = [(way, kind) for way in moves.WAYS for kind in kinds if moves.outcome(way, kind, has_copying) == "moved"]
    assert moved == [("std.move", kind) for kind in kinds]


def test_temporaries_are_moved_from():
    missed = {way for way in MOVING if moves.outcome(way, "temporary", False) != "moved"}
    assert missed == set(NOT_VOUCHED_FOR if sys.version_info >= (3, 14) else ())


def test_the_overload_that_cppyy_remembers_for_a_variable_is_not_used_for_a_temporary():
    ns = cpp(PAIR)
    thing, kinds = ns.Thing(), []
    for _ in range(100):  # Python specialises the calls on the way.
        kinds.append((ns.kind(thing), ns.kind(ns.Thing())))
    assert kinds == [(1, 2)] * 100


def test_temporaries_outlive_a_collection_in_the_call_and_not_the_call():
    ns = cpp(PAIR)

    def count():
        return sum(type(each) is ns.Thing for each in gc.get_objects())

    def calls():  # The collector follows a generator's stack.
        yield ns.during(ns.made(3), ns.made(4), collect)
        with pytest.raises(Exception, match="no"):
            ns.fail(ns.made(5))

    def collect():
        gc.collect()
        inside.append(count())

    gc.collect()
    before, inside = count(), []
    assert list(calls()) == [7]
    gc.collect()
    assert (inside, count()) == ([before + 2], before)


def test_a_host_that_still_moves_from_variables_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    monkeypatch.setattr(protection, "_moves_from_variables", lambda: True)
    monkeypatch.setattr(protection, "_replace_calls", lambda: None)
    with pytest.raises(ImportError, match=r"Use Python 3\.13"):
        protection.protect_variables()
