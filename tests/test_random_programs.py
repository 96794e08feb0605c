"""Generated classes and programs over them, against plain cppyy. CPPYY_CUDA_PROGRAMS sets how many."""

import os
import random
import re
import warnings

import numpy as np
import pytest
from support import cpp, register_jitable

from cppyy_cuda import CompileError

TYPES = ["signed short", "unsigned short", "int", "unsigned", "long", "float", "double", "Level"]
NAMES = "abcd"


def fields(rng, prefix):
    """Declarations, and the names of the numbers among them. Each holds any value from 0 to 96."""
    declarations, names = [], []
    for i in range(rng.randint(1, 4)):
        name, kind = f"{prefix}{i}", rng.choice(TYPES)
        if kind == "Level":
            declarations.append(f"Level level_{name} = Level::high; char pad_{name}[{rng.randint(1, 5)}] = {{}};")
            kind = "int"
        if kind in ("int", "unsigned", "long") and rng.random() < 0.4:
            declarations.append(f"{kind} {name} : {rng.randint(8, 19)} = {rng.randrange(97)};")
        else:
            declarations.append(f"{rng.choice(['', '', 'alignas(16) '])}{kind} {name} = {rng.randrange(97)};")
        names.append(name)
    return " ".join(declarations), names


def make_class(rng):
    bases, lines, names = [], ["enum class Level : unsigned char { low, high };"], []
    for base in ("P", "Q")[: rng.randint(0, 2)]:
        text, own = fields(rng, base.lower())
        lines.append(f"struct {base} {{ {text} {rng.choice(['', '', f'virtual int tag_{base}() {{ return 1; }}'])} }};")
        bases.append(rng.choice(["", "", "", "virtual "]) + base)
        names += own
    text, own = fields(rng, "f")
    names += own
    mixed = " ".join(f"{name} = (long({name}) * {i + 2} + k) % 97;" for i, name in enumerate(names))
    total = " + ".join(f"{i + 1} * long({name})" for i, name in enumerate(names))
    accessors = " ".join(f"long get_{n}() {{ return {n}; }} void set_{n}(long k) {{ {n} = k; }}" for n in names)
    extra, check = rng.choice(
        [
            ("", "0"),
            ("", "0"),
            ("T* self = this; T(const T& o) { mix(o.sum()); }", "self->f0"),
            ("long alive = 1; ~T() { *(volatile long*)&alive = 1000; }", "alive"),
        ]
    )
    lines.append(
        f"""struct {rng.choice(["", "", "alignas(32)"])} T {": " * bool(bases)}{", ".join(bases)} {{
            {text} {extra}
            {accessors}
            T(long k) {{ mix(k); }}
            T& mix(long k) {{ {mixed} return *this; }}
            long sum() const {{ return {total} + {check}; }}
            T operator+(const T& o) const {{ return T(sum() + 3 * o.sum()); }}
            T& operator+=(const T& o) {{ return mix(o.sum()); }}
        }};
        void both(T& x, T& y) {{ x.mix(1); y.mix(x.sum()); x.mix(y.sum()); }}"""
    )
    return "\n".join(lines), names


def statements(rng, names, depth):
    for _ in range(rng.randint(2, 5)):
        x, y, z = (rng.choice(NAMES) for _ in range(3))
        k = rng.randrange(97)
        if depth < 2 and rng.random() < 0.3:
            is_loop = rng.random() < 0.5
            yield f"for _{depth} in range(n + {rng.randint(-3, 1)}):" if is_loop else f"if {x}.sum() % 2:"
            yield from (f"    {line}" for line in statements(rng, names, depth + 1))
            continue
        yield rng.choice(
            [
                f"{x} = {y}",
                f"{x}, {y} = {y}, {x}",
                f"{x} = T({k})",
                f"{x} = {y} + {z}",
                f"{x} += {y}",
                f"{x}.mix({k})",
                f"{x}.{rng.choice(names)} = {k}",
                f"both({x}, {y})",
                f"{x} = choose({y}, {z})",
                f"{x} = renew({y})",
                f"{x}, {y} = pair({z})",
                f"choose({x}, {y}).mix({k})",
                f"trace = (trace * 7 + {x}.sum() + int({y}.{rng.choice(names)})) % 10007",
            ]
        )


HELPERS = """

@register_jitable
def choose(x, y):
    return x if x.sum() % 3 else y

@register_jitable
def renew(x):
    x.mix(5)
    return T(x.sum())

@register_jitable
def pair(x):
    return x + x, x
"""


def make_program(rng, names):
    lines = ["trace = 0", *(f"{name} = T({i})" for i, name in enumerate(NAMES))]
    lines += [line for _ in range(2) for line in statements(rng, names, 0)]
    lines += [f"out[{i}] = {name}.sum()" for i, name in enumerate(NAMES)] + ["out[4] = trace"]
    return HELPERS + "\ndef body(out, n):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CPPYY_CUDA_PROGRAMS", "6"))))
def test_a_program_means_what_it_does_in_python(target, seed):
    rng = random.Random(seed)
    source, names = make_class(rng)
    program, ns = make_program(rng, names), cpp(source)
    print(source, program)
    # cppyy itself misplaces bit-fields, so there the program uses accessors.
    with_accessors = re.sub(r"\.([fpq]\d)", r".get_\1()", re.sub(r"\.([fpq]\d) = (\d+)", r".set_\1(\2)", program))
    compiled, plain = (
        {"register_jitable": register_jitable, "T": ns.T, "both": ns.both, "__name__": __name__} for _ in range(2)
    )
    exec(program, compiled)
    exec(with_accessors, plain)
    expected = np.zeros(5)
    plain["body"](expected, 3)
    try:
        target.gives(compiled["body"], expected, 3)
    except CompileError as error:
        assert "NVRTC misplaces" in str(error)
        assert "alignas" in source or "virtual P, virtual Q" in source
        warnings.warn(f"seed {seed} is refused for a misplaced base", stacklevel=1)
