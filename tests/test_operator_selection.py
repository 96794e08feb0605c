"""A global operator of an earlier `cppdef` takes a call as on the host, though the caller names none of its classes."""

import cppyy
import pytest

# Each has what the operand's class has besides, and the operator's own class. `@` stands for a suffix of the test's.
WAYS = {
    "a constructor": ("", "struct W@ { W@(S@) {} };"),
    "a constructor with defaults": ("", "struct W@ { W@(const S@&, int = 0) {} };"),
    "a constructor template": ("", "struct W@ { template <class T, class = decltype(T().v@)> W@(T) {} };"),
    "an inherited constructor": ("", "struct B@ { B@(S@) {} }; struct W@ : B@ { using B@::B@; };"),
    "an instantiation": ("", "template <class T> struct B@ { B@(T) {} }; using W@ = B@<S@>;"),
    "a conversion template": (
        "template <class T, class = typename T::wanted@> operator T() const { return {}; }",
        "struct W@ { using wanted@ = int; };",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_operand_converts_to_the_class_of_the_better_operator(device, way):
    (members, own_class), suffix = WAYS[way], f"_by_{way.replace(' ', '_')}_{device.name}"
    for source in (
        f"struct S@ {{ double v@; {members} }};",
        own_class,
        "struct O@ { O@(S@) {} }; double operator*(O@, double) { return 1; }",
        "double operator*(W@, int) { return 2; }",
        "double f@(double x) { O@ named(S@{x}); return S@{x} * 2; }",
    ):
        cppyy.cppdef(source.replace("@", suffix))
    function = getattr(cppyy.gbl, f"f{suffix}")

    def body(out):
        out[0] = function(out.size)

    device.gives(body, [2])
