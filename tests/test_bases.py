"""Generated class hierarchies, against plain cppyy. CPPYY_CUDA_PROGRAMS sets how many."""

import os
import random
import warnings

import pytest
from support import cpp

from cppyy_cuda import CompileError

TYPES = ["char", "short", "int", "long", "alignas(16) int"]


def hierarchy(rng):
    """Gives the classes, and the members of the last. Each class is a base at most once, so no name is ambiguous."""
    lines, unused = [], {}
    for number in range(6):
        bases = rng.sample(list(unused), min(len(unused), 3 if number == 5 else rng.choice([0, 0, 1, 2])))
        own = [f"m{number}_{i}" for i in range(rng.randint(0, 3))]
        body = " ".join(f"{rng.choice(TYPES)} {name} = {rng.randrange(99)};" for name in own)
        body += rng.choice(["", "", f" C{number}() {{}}", f" virtual int f{number}() {{ return 1; }}"])
        heads = ", ".join(rng.choice(["", "", "", "virtual "]) + base for base in bases)
        lines.append(f"struct C{number} {': ' if bases else ''}{heads} {{ {body} }};")
        unused[f"C{number}"] = own + [name for base in bases for name in unused.pop(base)]
    return "\n".join(lines), unused["C5"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CPPYY_CUDA_PROGRAMS", "12"))))
def test_every_member_is_in_its_place(device, seed):
    classes, members = hierarchy(random.Random(seed))
    facts = ["sizeof c", *(f"((char*)&c.{name} - (char*)&c) * 100 + c.{name}" for name in members)]
    if "virtual C" in classes:  # Such a class may be laid out otherwise, so long as all is aligned and intact.
        facts = ["1", *(f"((char*)&c.{name} - (char*)&c) % sizeof c.{name} * 100 + c.{name}" for name in members)]
    stores = " ".join(f"out[{i}] = {fact};" for i, fact in enumerate(facts))
    print(classes)
    ns = cpp(f"{classes}\nvoid look(double* out) {{ C5 c; {stores} }}")

    def body(out):
        ns.look(out)

    try:
        device.agrees(body, len(facts))
    except CompileError as error:
        assert "misplaces" in str(error)
        assert "virtual C" in classes
        assert "alignas" in classes
        warnings.warn(f"seed {seed} is refused", stacklevel=1)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CPPYY_CUDA_PROGRAMS", "12"))))
def test_an_instance_arrives_whole_unless_its_virtual_bases_lie_elsewhere(device, seed):
    classes, members = hierarchy(random.Random(seed))
    stores = " ".join(f"out[{i}] = {fact};" for i, fact in enumerate(["1", *(f"c.{name}" for name in members)]))
    ns = cpp(f"{classes}\nvoid read(double* out, const C5& c) {{ {stores} }}")

    def body(out, instance):
        ns.read(out, instance)

    try:
        device.agrees(body, 1 + len(members), lambda: (ns.C5(),))
    except CompileError as error:
        assert "virtual C" in classes
        assert "misplaces" in str(error) or "layout" in str(error)
        warnings.warn(f"seed {seed} is refused", stacklevel=1)
