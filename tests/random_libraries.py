"""Seeded libraries whose names clash, built in many ways, and a kernel that must agree with the host on all of them.

A seed gives up to three libraries of C or C++ files, and perhaps a `cppdef`. All use the same few names, each with a
random linkage. The host's own answer is the oracle, so nothing here models a linker. A kernel may be refused only
where a build has thrown away what the device needs to know.

    PYTHONPATH=tests python -m emulator tests/random_libraries.py 500
"""

import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import messages
import numpy as np
from isolation import isolated
from support import Target

SEEDS_IN_A_PROCESS = 8
PUBLIC = '__attribute__((visibility("default")))'
ATTRIBUTES = {
    "global": PUBLIC,
    "plain": "",
    "hidden": '__attribute__((visibility("hidden")))',
    "protected": '__attribute__((visibility("protected")))',
    "weak": "__attribute__((weak))",
}
CONDITIONS = (
    "defined __OPTIMIZE__",
    "defined __STRICT_ANSI__",
    "PRECISE",
    "__STDC_VERSION__ < 201112L",
    "defined linux",
    "defined __x86_64__",
    "defined __SSE4_2__",
)
OPTIONS = (
    "-msse4.2",
    "-Wp,-DPRECISE",
    "-fvisibility=hidden",
    "-fno-semantic-interposition",
    "-fcommon",
    "-fdata-sections",
    "-g",
)
INLINE = "inline double& shared@() { static double s = 1; return s; } inline double through@() { return shared@(); }\n"
# These are the only reasons for which a library that has lost information may be refused.
EXPECTED = re.compile("on the host cannot be read|the host may use the|is defined differently|may be a part of")


@dataclass
class File:
    """Its entry gives the sum of its `terms`, and its setter runs its `changes`. `@` stands for the seed."""

    name: str
    definitions: list = field(default_factory=list)
    terms: list = field(default_factory=list)
    changes: list = field(default_factory=list)

    def text(self, entry, linkage):
        body = f"double s = x;\n{''.join(self.terms)}return s;"
        functions = f"{linkage} {PUBLIC} double {entry}(int x) {{ {body} }}\n"
        functions += f"{linkage} {PUBLIC} void set_{entry}(void) {{ {' '.join(self.changes)} }}\n"
        return "\n".join([*self.definitions, functions])


class Library:
    def __init__(self, rng, seed, number):
        self.rng, self.seed, self.folder = rng, seed, Path(f"{seed}-{number}").resolve()
        self.is_c = rng.random() < 0.5
        self.files = [File(name + (".c" if self.is_c else ".cpp")) for name in rng.sample("abc", rng.choice([1, 2, 2]))]
        self.entries = [f"entry{seed}_{number}_{file.name[0]}" for file in self.files]
        self.way = rng.choice(["load_sources", "database", "database", "files"])
        self.flags = [rng.choice(["-O0", "-O2"]), *(option for option in OPTIONS if rng.random() < 0.25)]
        self.flags += rng.choice([[], ["-std=c99" if self.is_c else "-std=c++14"]])
        self.loss = rng.choice(["", "", "", "-s", "-flto", "--strip-debug"]) if self.way != "load_sources" else ""
        self.symbolic = rng.choice([[], [], ["-Wl,-Bsymbolic"], ["-Wl,-Bsymbolic-functions"], ["-Wl,-z,now"]])
        self.is_uncertain = bool(self.loss) or self.way != "database" or "-fno-semantic-interposition" in self.flags
        features = [self.helper, self.variable, self.statics, self.own_libm, self.conditions]
        for feature in features + ([] if self.is_c else [self.inline_static, self.private_class]):
            if rng.random() < 0.6:
                feature()

    def number(self):
        return self.rng.randrange(2, 1000)

    def use(self, file, expression):
        file.terms.append(f"s += {self.number()} * ({expression});\n")

    def define(self, declaration, definition):
        """Gives each file a static of its own, or one file the definition, which may override another's weak one."""
        kind, (first, *others) = self.rng.choice([*ATTRIBUTES, "static"]), self.rng.sample(self.files, len(self.files))
        first.definitions.append(f"{ATTRIBUTES.get(kind, kind)} {definition()}")
        for file in others:
            if kind == "static" or kind == "weak" and self.rng.random() < 0.7:
                file.definitions.append(
                    f"{'static' if kind == 'static' else self.rng.choice(['', ATTRIBUTES[kind]])} {definition()}"
                )
            else:
                file.definitions.append(declaration)

    def helper(self):
        self.define("double helper@(double);", lambda: f"double helper@(double v) {{ return v + {self.number()}; }}")
        for file in self.files:
            self.use(file, "helper@(x)")

    def variable(self):
        self.define("extern double gain@;", lambda: f"double gain@ = {self.number()};")
        for file in self.files:
            self.use(file, "gain@")
            file.changes.append(f"gain@ += {self.number()};")

    def statics(self):
        for file in self.files:
            section = self.rng.choice(["", "", '__attribute__((section("tunables")))'])
            file.definitions.append(f"static {section} double level = {self.number()};")
            file.definitions.append(
                f"static double* table(void) {{ static double w[4] = {{1, 2, 3, {self.number()}}}; return w; }}"
            )
            self.use(file, "table()[x] * level")
            file.changes.append(self.rng.choice([f"level = {self.number()};", f"table()[3] = {self.number()};"]))

    def own_libm(self):
        if self.is_c:
            name = self.rng.choice(["erfc", "round", "cbrt"])
            self.define("#include <math.h>", lambda: f"double {name}(double v) {{ return v + {self.number()}; }}")
            for file in self.files:
                self.use(file, f"{name}(0.3 * x)")

    def conditions(self):
        for file in self.files if self.way != "files" else ():
            for condition in self.rng.sample(CONDITIONS, 2):
                file.terms.append(f"#if {condition}\ns += {self.number()};\n#endif\n")

    def inline_static(self):
        for file in self.files:
            file.definitions.append('#include "../inline@.h"')
            self.use(file, "through@()")
            file.changes.append(f"shared@() += {self.number()};")

    def private_class(self):
        for file in self.files:
            definition = f"struct Tool@ {{ double k = {self.number()}; double at(double v) const {{ return k * v + {self.number()}; }} }};"
            is_private = self.rng.random() < 0.7
            file.definitions.append(f"namespace {{ {definition} }}" if is_private else definition)
            self.is_uncertain |= not is_private
            self.use(file, "Tool@().at(x)")

    def load(self):
        self.folder.mkdir()
        for file, entry in zip(self.files, self.entries, strict=True):
            text = file.text(entry, "" if self.is_c else 'extern "C"')
            (self.folder / file.name).write_text(text.replace("@", str(self.seed)))
        compiler, names = "gcc" if self.is_c else "g++", [file.name for file in self.files]
        line = [compiler, "-w", "-fPIC", *self.flags, *([self.loss] if self.loss in ("-s", "-flto") else [])]
        entries = [{"directory": str(self.folder), "file": name, "arguments": [*line, "-c", name]} for name in names]
        (database := self.folder / "compile_commands.json").write_text(json.dumps(entries))
        if self.way == "load_sources":
            return cppyy_cuda.load_sources(database)
        binary = self.folder / f"lib{self.folder.name}.so"
        subprocess.run([*line, "-shared", *self.symbolic, *names, "-lm", "-o", binary], cwd=self.folder, check=True)
        if self.loss == "--strip-debug":
            subprocess.run(["strip", self.loss, binary], check=True)
        cppyy.load_library(str(binary))
        cppyy_cuda.add_sources(database if self.way == "database" else self.folder)


def outcome(seed):
    """Gives "agrees", or "refused" with the kind of reason. Anything else is a failure."""
    rng = random.Random(seed)
    libraries = [Library(rng, seed, number) for number in range(rng.choice([1, 2, 2, 3]))]
    Path(f"inline{seed}.h").write_text(INLINE.replace("@", str(seed)))
    own = [
        (f"{rng.choice(['', 'inline', 'static'])} double helper@(double v) {{ return 7 * v; }}", "helper@(x)"),
        (f"{rng.choice(['', 'static'])} double gain@ = 11;", "gain@"),
        (f'#include "{os.getcwd()}/inline@.h"', "through@()"),
    ]
    own = [pair for pair in own if rng.random() < 0.3]
    entries = [entry for library in libraries for entry in library.entries]
    text = "".join(f'extern "C" double {entry}(int); extern "C" void set_{entry}();\n' for entry in entries)
    text += "".join(f"{definition}\n" for definition, _ in own)
    text += "void all@(double* out, int x) {" + "".join(f"*out++ = {e}(x);" for e in entries)
    text += f"*out = {' + '.join(['0', *(use for _, use in own)])}; }}"
    for library in libraries:
        library.load()
    cppyy.cppdef(text.replace("@", str(seed)))
    for library in libraries:
        for entry in library.entries if rng.random() < (0.3 if library.loss else 0.9) else ():
            getattr(cppyy.gbl, f"set_{entry}")()
    function = getattr(cppyy.gbl, f"all{seed}")

    def body(out, x):
        function(out, x)

    body(expected := np.zeros(len(entries) + 1), 3)
    try:
        got = Target("gpu").run(body, len(expected), 3)
    except cppyy_cuda.CompileError as error:
        messages.check(error)
        reason = EXPECTED.search(str(error))
        is_allowed = reason and any(library.is_uncertain for library in libraries)
        return f"refused: {reason[0]}" if is_allowed else f"seed {seed} is refused: {error}"
    return "agrees" if np.allclose(got, expected, rtol=1e-12, atol=0) else f"seed {seed} DIFFERS: {got}, not {expected}"


def outcomes(seeds):
    return [outcome(seed) for seed in seeds]


def main(count, first=0):
    from random_libraries import outcomes  # A fork must find it under its module's name.

    def run(start):
        return isolated(outcomes, range(start, min(start + SEEDS_IN_A_PROCESS, first + count)))

    began, tally = time.monotonic(), Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for batch in pool.map(run, range(first, first + count, SEEDS_IN_A_PROCESS)):
            tally.update(batch)
            print(f"{tally.total()} seeds in {time.monotonic() - began:.0f} s: {tally['agrees']} agree", flush=True)
    for text, times in tally.most_common():
        print(times, text[:400])
    return any(text.startswith("seed") for text in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
