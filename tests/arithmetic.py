"""A seeded generator of arithmetic, in C++ and in Python over C++ results, compared bit for bit with plain cppyy.

Each batch is one kernel. The operands come from a table that the kernel indexes at run time, so nothing folds. Each
expression leaves its low 64 bits and its value as a double, which together tell any two results apart.

    python tests/arithmetic.py 10000    # runs so many expressions on the GPU, on all cores
"""

import math
import multiprocessing
import random
import sys
from typing import NamedTuple

import numba
import numpy as np
from numba import cuda
from support import cpp

SIGNED = {"i8": "int8_t", "i16": "short", "i32": "int", "i64": "long", "ll": "long long"}
UNSIGNED = {"u8": "uint8_t", "u16": "unsigned short", "u32": "unsigned", "u64": "size_t", "ull": "unsigned long long"}
INTEGERS = SIGNED | UNSIGNED
TYPES = INTEGERS | {"flag": "bool", "colour": "Colour", "f32": "float", "f64": "double"}
WORDS, BATCH = 64, 100
SOURCE = """#include <cmath>
#include <cstdint>
enum Colour { RED, GREEN, BLUE, ALL = 255 };
template <class T> T make(uint64_t word) {
    if constexpr (std::is_floating_point_v<T>) return T(long(word) % 100003) / T(1 + (word >> 58));
    else if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) return T(word & (std::is_enum_v<T> ? 255 : 1));
    else return T(word);
}
template <class T> struct Cell { T field; T& operator[](int) { return field; } };
template <class T> void keep(T value, uint64_t& bits, double& number) {
    number = value;
    if constexpr (std::is_integral_v<T>) bits = value;
}
""" + "".join(
    f"{ctype} {name}(uint64_t word) {{ return make<{ctype}>(word); }}\n"
    f"Cell<{ctype}> {name}_cell(uint64_t word) {{ return {{make<{ctype}>(word)}}; }}\n"
    for name, ctype in TYPES.items()
)


def some_words(rng):
    """Words of every length, with those at the edges of each type."""
    edges = [(2**bits + step) % 2**64 for bits in (0, 7, 8, 15, 16, 31, 32, 53, 63, 64) for step in (-1, 0, 1)]
    lengths = (3, 6, 12, 31, 54, 64, 64, 64)
    return np.array([rng.choice([*edges, *(rng.getrandbits(n) for n in lengths * 8)]) for _ in range(WORDS)], np.uint64)


class Term(NamedTuple):
    """Python text and its value. `is_wide` if an unsigned integer went into it, so that it may pass 64 bits."""

    text: str
    value: object
    is_wide: bool = False


class PythonExpressions:
    """Makes expressions that Python evaluates with no exception, and within the limits that the manual states."""

    UNARY = ("(-{})", "(+{})", "(~{})", "abs({})", "int({})", "round({})")
    BINARY = (
        *(f"({{}} {symbol} {{}})" for symbol in "+ - * // % & | ^ - % << >> **".split()),
        *("min({}, {})", "max({}, {})", "divmod({}, {})[0]", "divmod({}, {})[1]", "pow({}, {})"),
    )
    FLOAT = ("({} + {})", "({} - {})", "({} * {})", "({} / {})")
    LITERALS = (
        0,
        1,
        2,
        3,
        -1,
        -7,
        11,
        32,
        63,
        64,
        70,
        255,
        1000,
        2**31,
        2**60,
        2**63 - 1,
        0x9E3779B97F4A7C15,
        2**64 - 1,
    )

    def __init__(self, rng, words):
        self.rng, self.lines, self.integers, self.floats = rng, [], [], []
        for number, name in enumerate([*TYPES, "u64", "u64", "u64", "u32", "f64"]):
            word, variable = rng.randrange(WORDS), f"{name}_{number}"
            read = rng.choice(["ns.{}({})", "ns.{}_cell({}).field", "ns.{}_cell({})[0]"])
            # cppyy gives a `uint8_t` that is not a function's result as text, and a `bool&` as an integer.
            read = "ns.{}({})" if name in ("i8", "u8", "flag") else read
            read += " * 1.0" if name == "f32" else ""  # Otherwise it would stay a float32.
            self.lines.append(f"{variable} = {read.format(name, f'words[{word}]')}")
            value = eval(read.format(name, words[word]), {"ns": cpp(SOURCE)})
            term = Term(variable, value, name in UNSIGNED or name == "colour")
            (self.floats if isinstance(value, float) else self.integers).append(term)

    def _apply(self, form, *terms):
        """Raises `ArithmeticError` or `ValueError` for what is not to be generated."""
        is_growing = "**" in form or "pow" in form or "<<" in form
        if is_growing and not 0 <= terms[1].value <= 130:
            raise OverflowError
        value = eval(
            form.format(*(f"v[{i}]" for i in range(len(terms)))), {"v": [t.value for t in terms], "math": math}
        )
        is_wide = any(term.is_wide for term in terms)
        if not -(limit := 2**127 if is_wide else 2**63) < value < limit:
            raise OverflowError
        return Term(form.format(*(term.text for term in terms)), value, is_wide and isinstance(value, int))

    def _retried(self, make):
        while True:
            try:
                return make()
            except (ArithmeticError, ValueError):
                pass

    def _operands(self, depth):
        literal = self.rng.choice(self.LITERALS)
        other = self.integer(depth - 1) if self.rng.random() < 0.6 else Term(f"({literal})", literal, literal >= 2**63)
        return self.rng.sample([self.integer(depth - 1), other], 2)

    def integer(self, depth):
        rng, draw = self.rng, self.rng.random()
        if depth <= 0 or draw < 0.15:
            return rng.choice(self.integers)
        if draw < 0.3:
            form = rng.choice(self.UNARY)
            return self._retried(lambda: self._apply(form, self.integer(depth - 1)))
        if draw < 0.36:  # A variable that holds either of two types.
            a, b, test = *self._operands(depth), self.test(depth - 1)
            return self._apply("({} if {} else {})", a, test._replace(is_wide=False), b)
        form = rng.choice(self.BINARY)
        return self._retried(lambda: self._apply(form, *self._operands(depth)))

    def test(self, depth):
        form = f"({{}} {self.rng.choice(['==', '!=', '<', '<=', '>', '>='])} {{}})"
        if self.rng.random() < 0.25:  # Rounding may make an integer equal to its own float.
            number = self.integer(depth - 1)
            return self._apply(form, *self.rng.sample([number, self._apply("float({})", number)], 2))
        return self._apply(form, *self._operands(depth))

    def real(self, depth):
        rng, draw = self.rng, self.rng.random()
        if depth <= 0:
            return rng.choice(self.floats)
        if draw < 0.25:
            return self._retried(lambda: self._apply("({} / {})", *self._operands(depth)))
        if draw < 0.4:
            form = rng.choice(["float({})", "math.sqrt({})"])
            return self._retried(lambda: self._apply(form, self.integer(depth - 1)))
        form, other = rng.choice(self.FLOAT), rng.choice([self.real, self.integer])
        return self._retried(lambda: self._apply(form, *rng.sample([self.real(depth - 1), other(depth - 1)], 2)))

    def statement(self, place):
        term = self.rng.choice([self.integer, self.integer, self.integer, self.test, self.real])(self.rng.randint(1, 3))
        bits = f"; bits[{place}] = r{place} & 0xFFFFFFFFFFFFFFFF" if isinstance(term.value, int) else ""
        return term.text, f"r{place} = {term.text}; numbers[{place}] = r{place}{bits}"


class CppExpressions:
    """Makes expressions of every arithmetic type, which by their construction have no undefined behaviour."""

    def __init__(self, rng):
        self.rng = rng

    def _leaf(self, names):
        return f"{self.rng.choice(names)}(words[{self.rng.randrange(WORDS)}])"

    def integer(self, depth):
        rng = self.rng
        if depth <= 0:
            return f"({self._leaf([*INTEGERS, 'flag', '+colour'])})"  # C++20 deprecates an enum beside a float.
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        narrow, unsigned = rng.choice(["short", "int8_t", "uint8_t"]), rng.choice(["unsigned", "size_t"])
        any_type = rng.choice(list(INTEGERS.values()))
        return rng.choice(
            [
                lambda: f"({unsigned}({a}) {rng.choice('+-*')} {rng.choice(['int', 'unsigned', 'size_t'])}({b}))",
                lambda: f"({narrow}({a}) {rng.choice('+-*')} {narrow}({b}))",
                lambda: f"(long(int({a})) {rng.choice('+-*')} int({b}))",
                lambda: f"({a} {rng.choice(['&', '|', '^', '<', '==', '>='])} {b})",
                lambda: f"({a} {rng.choice('/%')} (({b} & ~1) | 2))",
                lambda: f"({unsigned}({a}) << ({b} & 31))",
                lambda: f"({a} >> ({b} & 31))",
                lambda: f"(({any_type})~{a})",
                lambda: f"({self.real(depth - 1)} < {self.real(depth - 1)} ? +({a}) : +({b}))",
                lambda: f"long(std::fmin(std::fmax({self.real(depth - 1)}, -1e18), 1e18))",
            ]
        )()

    def real(self, depth):
        rng = self.rng
        if depth <= 0:
            return self._leaf(["f32", "f64"])
        a = self.real(depth - 1)
        return rng.choice(
            [
                *[lambda: f"({a} {rng.choice('+-*/')} {self.real(depth - 1)})"] * 3,
                lambda: f"({a} {rng.choice('+-*/')} {self.integer(depth - 1)})",
                lambda: f"({a} * {self.real(0)} {rng.choice('+-')} {self.real(0)} * {self.real(0)})",
                lambda: f"std::sqrt(std::fabs({a}))",
                lambda: f"std::{rng.choice(['floor', 'ceil', 'round', 'trunc'])}({a})",
                lambda: f"{rng.choice(['float', 'double'])}({rng.choice([a, self.integer(depth - 1)])})",
            ]
        )()

    def statement(self, place):
        text = self.rng.choice([self.integer, self.real])(self.rng.randint(1, 3))
        return text, f"keep({text}, bits[{place}], numbers[{place}]);"


def _python_batch(rng, words, count):
    maker = PythonExpressions(rng, words)
    texts, statements = zip(*map(maker.statement, range(count)), strict=True)
    scope = {"ns": cpp(SOURCE), "math": math, "__name__": __name__}
    exec("\n    ".join(["def body(words, bits, numbers):", *maker.lines, *statements]), scope)
    return texts, scope["body"], words.tolist()


def _cpp_batch(rng, words, count):
    texts, statements = zip(*map(CppExpressions(rng).statement, range(count)), strict=True)
    head = "void all(const uint64_t* words, uint64_t* bits, double* numbers) {"
    function = cpp("\n".join([SOURCE, head, *statements, "}"])).all
    return texts, lambda words, bits, numbers: function(words, bits, numbers), words


def differences(language, seed, count, target="gpu"):
    """Runs one batch of "python" or "c++", and describes each expression whose result is not plain cppyy's."""
    rng = random.Random(f"{language} {seed}")
    words = some_words(rng)
    texts, body, host_words = (_python_batch if language == "python" else _cpp_batch)(rng, words, count)
    expected, got = ((np.zeros(count, np.uint64), np.zeros(count)) for _ in range(2))
    body(host_words, *expected)
    (cuda.jit(body)[1, 1] if target == "gpu" else numba.njit(body))(words, *got)
    shown = [[(int(b), float(n).hex()) for b, n in zip(*results, strict=True)] for results in (expected, got)]
    return [f"{language} {seed}: {text} is {a}, not {b}" for text, b, a in zip(texts, *shown, strict=True) if a != b]


def _outcome(language, seed, count):
    try:
        return count, differences(language, seed, count)
    except Exception as error:
        return 0, [f"{language} {seed} did not run: {' '.join(str(error).split())[:250]}"]


if __name__ == "__main__":
    total = int(sys.argv[1])
    batches = [(("python", "c++")[seed % 2], seed, BATCH) for seed in range(math.ceil(total / BATCH))]
    batches.sort(reverse=True)  # Python's take longest, so they start first.
    with multiprocessing.get_context("spawn").Pool(min(len(batches), multiprocessing.cpu_count(), 16)) as pool:
        counts, reports = zip(*pool.starmap(_outcome, batches, chunksize=1), strict=True)
    faults = [line for lines in reports for line in lines]
    print(*faults[:20], f"{sum(counts)} expressions ran, with {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))
