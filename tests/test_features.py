"""Each documented feature of cppyy works in a kernel, or is refused by name, or is listed as a difference."""

import ctypes
import functools
import math
import re

import cppyy
import cppyy.ll
import pytest
from features import CHAPTERS, Differs, Refused
from support import ROOT, Target, register_jitable

PROBES = [probe for chapter in CHAPTERS.values() for probe in chapter]
DIFFERENCES = " ".join((ROOT / "docs/support.md").read_text().partition("## Differences")[2].split())
GROUP = 12


@functools.cache
def _names():
    cppyy.include(str(ROOT / "tests/features.h"))
    n = cppyy.gbl.features
    n.Patched.get = lambda self: 2

    class Subclass(n.Abstract):
        def id(self):
            return 8

    modules = {"cppyy": cppyy, "ctypes": ctypes, "math": math, "std": cppyy.gbl.std}
    return {"__name__": __name__, "n": n, "Subclass": Subclass, "pick_double": n.pick.__overload__("double"), **modules}


def body_of(*codes):
    """Gives a function that puts the value of each probe in `out`. Each has variables of its own."""
    scope, calls = dict(_names()), []
    for at, code in enumerate(codes):
        *lines, last = re.split("; |\n", code)
        exec("\n    ".join([f"def probe_{at}(out):", *lines, f"out[{at}] = {last}"]), scope)
        if len(codes) == 1:
            return scope["probe_0"]
        scope[f"probe_{at}"] = register_jitable(scope[f"probe_{at}"])
        calls.append(f"probe_{at}(out)")
    exec("\n    ".join(["def body(out):", *calls]), scope)
    return scope["body"]


def plain_value(code):
    out = [None]
    body_of(code)(out)
    return out[0]


SAME = [probe for probe in PROBES if isinstance(probe, str)]


@pytest.mark.parametrize("code", SAME)
def test_a_feature_means_what_it_does_under_cppyy(code):
    Target("cpu").agrees(body_of(code), 1)


@pytest.mark.parametrize("first", range(0, len(SAME), GROUP))
def test_the_features_mean_the_same_on_the_device(device, first):
    codes = SAME[first : first + GROUP]
    device.agrees(body_of(*codes), len(codes))


@pytest.mark.parametrize("probe", [probe for probe in PROBES if isinstance(probe, Refused)], ids=lambda p: p.code)
@pytest.mark.numba_cuda_only
def test_a_feature_is_refused_by_name(probe):
    assert plain_value(probe.code) is not None
    Target("link").refuses(body_of(probe.code), probe.words)


@pytest.mark.parametrize("probe", [probe for probe in PROBES if isinstance(probe, Differs)], ids=lambda p: p.code)
def test_a_difference_is_listed(target, probe):
    assert plain_value(probe.code) != probe.value
    target.gives(body_of(probe.code), [probe.value])
    assert probe.words in DIFFERENCES
