"""Generates programs that are hard for a rewriter.

Each feature is a few declarations and an expression. Their declarations are shuffled together and dealt out among
cppdefs and headers. Every body gives another number, so a call that goes astray changes the sum.
"""

import itertools
import random

from isolation import Program

# A body that cannot run on the device tells the host that it was called.
START = """#include <immintrin.h>
#include <unistd.h>
int host_only_calls = 0;
inline void host_only() { ++host_only_calls; }"""
HOST_ONLY = [
    "return _mm_cvtsd_f64(_mm_set1_pd({0}));",
    'int zero; asm("xorl %0, %0" : "=r"(zero)); return {0} + zero;',
    "__float128 wide = {0}; return double(wide);",
    "return {0} + (getpid() < 0);",
    "double row[host_only_calls + 1]; row[0] = {0}; return row[0];",
    "typedef double pair __attribute__((vector_size(16))); pair p = {{1, {0}}}; return p[1];",
    "_Complex double z = {0}; return __real__ z;",
]
# `{0}` is the value, and `{1}` makes the names of macros unique.
PORTABLE = [
    "return {0};",
    "return {0};",
    "double error = {0};\n#if 1\nerror += 0.5;\n#else\nthrow error;\n#endif\nreturn error;",
    "double v = {0};\n#ifdef NOT_SET_{1}\nif (v < 0) {{\n#else\nif (v > 0) {{\n#endif\nreturn v; }}\nreturn -1;",
    '\n#define GIVE_{1}(v) if (v > 0) return v\ndouble m = {0}; GIVE_{1}(m); throw std::runtime_error("no");',
    "double v = {0}; if (v < 0) {{ std::ostringstream s; s << v; throw std::domain_error(s.str()); }} return v;",
    "double v = {0}; for (int i = 0; i < 3; ++i) {{ v += i; if (v > 0) continue; throw v; }} return v;",
    "double v = {0}; switch (int(v) > 0) {{ case 1: v += 2; break; default: v = 0; throw 1; }} return v;",
    "double v = {0}; return v > 0 ? v : throw v;",
    "\n#define GUARD_{1} try {{\n#define END_{1} }} catch (...) {{ throw; }}\nGUARD_{1} return {0}; END_{1}",
    'const char* text = "}} throw {{ // try"; /* throw }} */ return {0} + text[0];',
    'return {0} + sizeof(R"x(}}\n#endif )" throw)x");',
    "auto give = [](double v) {{ if (v > 0) return v; throw v; }}; return give({0});",
    "double v = {0}; if (v > 0) goto done; v = 1; throw v; done: return v;",
]


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.serial = itertools.count(1)
        self.share_of_host_only = self.rng.choice([0, 0.15, 0.3])

    def body(self):
        number = next(self.serial)
        value = number * 37 + self.rng.randrange(37)
        if self.rng.random() < self.share_of_host_only:
            return f"{{ host_only(); {self.rng.choice(HOST_ONLY).format(value)} }}"
        return f"{{ {self.rng.choice(PORTABLE).format(value, number)} }}"

    def function(self, head, specifiers=("", "inline ", "static ")):
        result = self.rng.choice(["double {}", "double {}", "auto {} -> double"])
        return f"{self.rng.choice(specifiers)}{result.format(head)} {self.body()}"

    def some(self, items):
        return self.rng.sample(items, self.rng.randint(0, len(items)))

    def overloads(self, n):
        others = [self.function(f"f{n}({kind})") for kind in ("int", "float", "long", "const char*")]
        others.append(f"template <std::integral V> double f{n}(V) {self.body()}")
        declarations = [f"template <class V> double f{n}(V) {self.body()}", *self.some(others)]
        self.rng.shuffle(declarations)
        argument = self.rng.choice(["x", "x * 1.f", "x * 1L", "short(x)", '"a"'])
        return declarations, f"f{n}({argument})"

    def specialisations(self, n):
        special = [
            f"template <class V> struct S{n}<V*> {{ static double get() {self.body()} }};",
            f"template <> struct S{n}<int*> {{ static double get() {self.body()} }};",
            f"template <> inline double S{n}<int>::get() {self.body()}",
            f"template <> inline double via{n}<long>() {self.body()}",
        ]
        first = [
            f"template <class V> struct S{n} {{ static double get() {self.body()} }};",
            f"template <class V> double via{n}() {{ return S{n}<V>::get(); }}",
        ]
        return [*first, *self.some(special)], f"via{n}<{self.rng.choice(['int', 'int*', 'char*', 'long'])}>()"

    def found_by_arguments(self, n):
        around = self.rng.choice(["{}", f"namespace space{n} {{{{ {{}} }}}}"])
        item = f"Item{n}" if around == "{}" else f"space{n}::Item{n}"
        first = [around.format(f"struct Item{n} {{ double v; }};"), self.function(f"mark{n}()")]
        swap = around.format(f"inline void swap(Item{n}& a, Item{n}& b) {{ a.v = b.v + mark{n}(); }}")
        use = self.rng.choice(["std::reverse(a, a + 2)", "std::iter_swap(a, a + 1)", "std::ranges::swap(a[0], a[1])"])
        last = f"inline double swapped{n}(int x) {{ {item} a[2] = {{{{1. * x}}, {{5}}}}; {use}; return a[0].v; }}"
        return [*first, *self.some([swap]), last], f"swapped{n}(x)"

    def operators(self, n):
        first = [
            f"struct Num{n} {{ operator double() const {self.body()} }};",
            f"using Alias{n} = Num{n};",
        ]
        rivals = [
            self.function(f"operator+(Alias{n}, int)"),
            f"template <class V> double operator+(const Num{n}&, V) {self.body()}",
        ]
        return [*first, *self.some(rivals)], f"(Num{n}() + x)"

    def standard_specialisation(self, n):
        first = f"struct Key{n} {{ bool operator<(const Key{n}&) const {{ return false; }} }};"
        less = f"template <> struct std::less<Key{n}> {{ double operator()(Key{n}, Key{n}) const {self.body()} }};"
        return [first, *self.some([less])], f"std::less<Key{n}>()(Key{n}(), Key{n}())"

    def macros(self, n):
        name, depth = self.rng.choice([f"OPT_{n}", f"OPT_{n}", "N", "T", "size", "value"]), 0
        # A word that the other features have may be a macro only within one declaration.
        if not name.startswith("OPT"):
            return [f"#define {name} {n + 2}\ninline double m{n}() {{ return {name}; }}\n#undef {name}"], f"m{n}()"
        lines = []
        for _ in range(self.rng.randint(1, 5)):
            step = self.rng.choice(["define", "define", "undef", "push", "pop" if depth else "push"])
            depth += (step == "push") - (step == "pop")
            undefine = f"#undef {name}"
            steps = {"define": f"{undefine}\n#define {name} {self.rng.randrange(3)}", "undef": undefine}
            lines.append(steps.get(step, f'#pragma {step}_macro("{name}")'))
        test = self.rng.choice([f"#ifdef {name}", f"#if {name} > 0", f"#define ON{n}(s) OPT_##s\n#if ON{n}({n})"])
        choice = f"{test}\n{self.function(f'm{n}()')}\n#else\n{self.function(f'm{n}()')}\n#endif"
        lines.insert(self.rng.randint(1, len(lines)), choice)
        return lines, f"m{n}()"

    def overrides(self, n):
        override = self.rng.choice(["", f"double get() const override {self.body()}", "double get() const override;"])
        declarations = [
            f"struct Base{n} {{ double get() const {self.body()} }};",
            f"struct Shape{n} {{ virtual double get() const = 0; }};",
            f"struct Hider{n} : Base{n} {{ {override.replace(' override', '')} }};",
        ]
        if override.endswith("override;"):
            declarations.append(f"inline double Hider{n}::get() const {self.body()}")
        declarations.append(
            f"struct Kind{n} : Shape{n} {{ double get() const override {{ return Hider{n}().get(); }} }};"
        )
        return declarations, f"static_cast<const Shape{n}&>(Kind{n}()).get()"

    def implicit_calls(self, n):
        return [
            self.function(f"first{n}()"),
            self.function(f"last{n}()"),
            f"struct Scope{n} {{ double& to; double start = first{n}(); ~Scope{n}() {{ to = start * last{n}(); }} }};",
            f"inline double scoped{n}() {{ double r = 0; {{ Scope{n} s{{r}}; }} return r; }}",
        ], f"scoped{n}()"

    def deduction(self, n):
        first = f"template <class V> struct Box{n} {{ V v; Box{n}(V v) : v(v) {{}} }};"
        return [first, *self.some([f"Box{n}(int) -> Box{n}<double>;"])], f"(Box{n}(x).v / 2)"

    def detection(self, n):
        return [
            f"struct Tag{n} {{}};",
            f"template <class V> auto ask{n}(V v, int) -> decltype(extra{n}(v)) {{ return extra{n}(v); }}",
            f"template <class V> double ask{n}(V, long) {self.body()}",
            *self.some([self.function(f"extra{n}(Tag{n})")]),
        ], f"ask{n}(Tag{n}(), 0)"

    def scopes(self, n):
        first = [f"namespace far{n} {{ {self.function(f'g{n}(int)')} }}", self.function(f"g{n}(double)")]
        opening = self.rng.choice([f"using namespace far{n};", f"using far{n}::g{n};", ""])
        return [*first, opening], f"g{n}(x)"

    def layout(self, n):
        members = " ".join(f"{self.rng.choice(['char', 'short', 'double'])} m{i};" for i in range(3))
        record = f"struct Packed{n} {{ {members} }};"
        packed = [
            f"#pragma pack(push, 2)\n{record}\n#pragma pack(pop)",
            record.replace("struct", "struct [[gnu::packed]]"),
            record.replace("struct", "struct alignas(32)"),
        ]
        return [self.rng.choice(packed)], f"sizeof(Packed{n})"

    FEATURES = (overloads, specialisations, found_by_arguments, operators, standard_specialisation, macros, macros)
    FEATURES += (overrides, implicit_calls, deduction, detection, scopes, layout)

    def interleaved(self, lists):
        turns = [number for number, declarations in enumerate(lists) for _ in declarations]
        self.rng.shuffle(turns)
        return [lists[number].pop(0) for number in turns]

    def program(self):
        features = [self.rng.choice(self.FEATURES)(self, n) for n in range(self.rng.randint(2, 5))]
        used = self.rng.sample(features, self.rng.randint(1, len(features)))
        total = " + ".join(f"{2 * weight + 1} * double({expression})" for weight, (_, expression) in enumerate(used))
        declarations = self.interleaved([declarations for declarations, _ in features])
        pieces, files = [START], {}
        while declarations:
            count = self.rng.randint(1, 3)
            text, declarations = "\n".join(declarations[:count]), declarations[count:]
            if self.rng.random() < 0.3:
                name = f"part_{len(files)}"
                guard = self.rng.choice(["#pragma once\n{}\n", f"#ifndef {name}\n#define {name}\n{{}}\n#endif\n"])
                files[f"{name}.h"] = guard.format(text)
                text = "\n".join(f'#include "{header}"' for header in [*self.some(list(files)[:-1]), f"{name}.h"])
            pieces.append(text)
        return Program((*pieces, f"double t(int x) {{ return {total}; }}"), files)
