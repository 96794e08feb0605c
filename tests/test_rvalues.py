"""A new object is an rvalue however the code comes by its class or its consumer, as it is under plain cppyy."""

import collections
import types

import numpy as np
import pytest
from support import cpp, cuda, register_jitable

SOURCE = """#include <memory>
#include <vector>
struct X { int a = 0; int take(const X&) const { return 1; } int take(X&&) const { return 2; } };
int take(const X&) { return 1; }
int take(X&&) { return 2; }
int count(std::vector<int> all) { return all.size(); }
std::unique_ptr<X> boxed(int a) { return std::make_unique<X>(X{a}); }
int consume(std::unique_ptr<X> x) { return x->a; }
"""
HELPERS = """
def made(): return ns.X()
def local(a=1): x = ns.X(); x.a = a; return x
def either(n): return local(n) if n else ns.X()
def named(): return objects[0]
def perhaps_given(x, n): return x if n else ns.X()
def boxed(a): return ns.boxed(a)
"""
MOVED = """module.take(module.X()); module.inner.ns.take(module.ns.X()); ns.take(module.X()); module.x.take(ns.X())
pair[0](pair[1]()); pair.take(pair.X()); objects[0].take(ns.X()); made().take(ns.X()); module.made().take(ns.X())
ns.take(made()); ns.take(local(a=3)); ns.take(either(0)); ns.take(either(1)); ns.take((lambda: ns.X())())
module.count([4, 5]); ns.consume(boxed(2))"""
KEPT = "ns.take(named()); ns.take(perhaps_given(objects[1], 1)); module.take(module.x); pair[0](objects[0])"


def body_for(expressions):
    ns, module = cpp(SOURCE), types.ModuleType("library")
    pair = collections.namedtuple("Pair", "take X")(ns.take, ns.X)
    scope = {"__name__": "user", "ns": ns, "module": module, "pair": pair, "objects": (ns.X(), ns.X())}
    exec(HELPERS, scope)
    scope |= {name: register_jitable(each) for name, each in scope.items() if isinstance(each, types.FunctionType)}
    vars(module).update(ns=ns, take=ns.take, X=ns.X, count=ns.count, x=ns.X(), inner=module, made=scope["made"])
    exec("def body(out): " + "; ".join(f"out[{at}] = {each.strip()}" for at, each in enumerate(expressions)), scope)
    return scope["body"]


@pytest.mark.parametrize("text, chosen", [(MOVED, 2), (KEPT, 1)], ids=["moved", "kept"])
def test_the_overload_is_cppyys(target, text, chosen):
    expressions = text.replace("\n", ";").split(";")
    body = body_for(expressions)
    body(on_the_host := np.zeros(len(expressions)))
    assert on_the_host.tolist() == [chosen] * len(expressions)
    target.gives(body, on_the_host)


@pytest.mark.parametrize("options", [{}, {"inline": "always"}])
def test_a_device_function_that_is_the_only_cpp_of_its_caller_gives_an_rvalue(device, options):
    ns, module = cpp(SOURCE), types.ModuleType("library")
    module.made = cuda.jit(lambda: ns.X(), device=True, **options)

    def body(out):
        out[0] = module.made().take(module.made())

    device.gives(body, [2])
