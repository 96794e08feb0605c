"""Generated class hierarchies that stay inside C++, against plain cppyy. CPPYY_CUDA_PROGRAMS sets how many."""

import os
import random

import pytest
from support import cpp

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
def test_every_member_is_where_the_host_has_it(device, seed):
    classes, members = hierarchy(random.Random(seed))
    facts = ["sizeof c", *(f"((char*)&c.{name} - (char*)&c) * 100 + c.{name}" for name in members)]
    stores = " ".join(f"out[{i}] = {fact};" for i, fact in enumerate(facts))
    print(classes)
    ns = cpp(f"{classes}\nvoid look(double* out) {{ C5 c; {stores} }}")

    def body(out):
        ns.look(out)

    device.agrees(body, len(facts))
