"""Cling as an oracle: each question is C++ that it compiles, with the templates of headers/probe.h.

An answer comes back in one of three ways. A number is encoded as the size of a class, which needs no code to be run.
A description is written by a static initialiser into a buffer, as lines of text. What a call converts, and how it
calls a functor, is read from Clang's warnings.
"""

import ctypes
import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import class_info, cling, definitions, linker_symbols, oracle
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.oracle import TypePart
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import BY_CODE, SCALARS, Scalar

_CONVERSION = re.compile(
    r"placeholder_(\d+):\d+:\d+: warning: implicit conversion .* to '([^']*)'(?: \(aka '([^']*)'\))?"
)
_DIAGNOSTIC = re.compile(r"^.*?:\d+:\d+: (?:fatal )?(error|note): (.*)$", re.MULTILINE)
_CALLED = re.compile(r"'called_with<(\w+)(?:, (.*))?>' is deprecated")
serial = itertools.count()  # Cling allows no redefinition, so each question's names have a number of their own.


@functools.cache
def answer_buffer() -> int:
    """Has Cling read the headers that questions need, and gives the address of the buffer for the answers."""
    with session.lock:
        cling.load_own_headers()
        return linker_symbols.symbol_address("cppyy_cuda_answer")


def _part(line: str) -> TypePart:
    kind, function, key, size, align, traits = line.split("\t")
    return TypePart(kind, function.partition("[T = ")[2].removesuffix("]"), key, int(size), int(align), int(traits))


def declare(source: str) -> cling.Outcome:
    """Gives Cling the C++ of a question, after the declarations that it needs."""
    answer_buffer()
    intrinsics.declare(half for half in intrinsics.HALVES if half in source)
    return cling.declare(source)


def _demand(source: str) -> None:
    if not (outcome := declare(source)).accepted:
        raise Refusal(summarise(outcome.diagnostics))


def run(declarations: str, statement: str) -> Iterator[TypePart]:
    """Compiles the declarations, runs the statement, and gives what they told through `cppyy_cuda::probe::tell`.

    A plain number comes as the `size` of a part. Raises `Refusal` with Cling's error if they do not compile.
    """
    with session.lock:
        ctypes.memset(answer_buffer(), 0, 1)
        _demand(f"{declarations}\nstatic int cppyy_cuda_asked_{next(serial)} = ({statement}, 0);")
        return map(_part, ctypes.string_at(answer_buffer()).decode().splitlines())


def describing(ctype: str) -> str:
    """Gives the statement for `run` that tells the parts of a type."""
    return f"cppyy_cuda::probe::describe<{len(session.chunks)}, {ctype}>()"


def summarise(diagnostics: str, most: int = 3) -> str:
    """Gives Clang's first error and its notes, `most` lines in all, without our generated code and names."""
    lines: list[str] = []
    for kind, text in _DIAGNOSTIC.findall(diagnostics):
        if kind == "error" and lines:
            break
        if "cppyy_cuda_probe" not in text and not text.endswith("here"):
            lines.append(definitions.readable(text)[:240])
    return "\n  ".join(lines[:most])


def _in_function(expression: Expression, body: str) -> cling.Outcome:
    parameters = ", ".join(f"{ctype.spelling} {name}" for ctype, name in expression.parameters)
    function = f"inline void cppyy_cuda_probe_{next(serial)}({parameters}) {{ {body}; }}"
    return declare(cling.warning_of(function, "conversion", "sign-conversion"))


def _converted(expression: Expression, *, evaluated: bool) -> dict[int, Scalar]:
    """Each placeholder is put in a file of its own name, so that the place of a warning tells which it is about."""
    texts = [f'\n#line 1 "placeholder_{i}"\n{text}\n#line 1 "probe"\n' for i, text in enumerate(expression.fillings())]
    outcome = _in_function(expression, f"if constexpr ({str(evaluated).lower()}) (void)({expression.fill(texts)})")
    warnings = _CONVERSION.findall(outcome.diagnostics)
    names = {int(index): (canonical or name).removeprefix("const ") for index, name, canonical in warnings}
    return {index: SCALARS[name] for index, name in names.items() if name in SCALARS}


@functools.cache
def _demand_warnings() -> None:
    """Checks that we can read Clang's warnings. Without them a float would be narrowed in silence."""
    if not _converted(Expression("[](int) {}($0$)", (Placeholder(SCALARS["double"], Form.VALUE),)), evaluated=False):
        raise Refusal(
            "cppyy_cuda learns from Cling's warnings what a call converts, and cannot read them. In EXTRA_CLING_ARGS, "
            "write -Wno-everything for -w, and leave out options that change the look of diagnostics."
        )


class ClingOracle:
    """The `Oracle` for the C++ that cppyy has. That protocol says what each method gives."""

    def __init__(self) -> None:
        # Each described type, by the number that Cling's `number_of` gives for it. This is no cache: Cling keeps the
        # numbers as long as the process lives.
        self._descriptions: dict[int, list[TypePart]] = {}

    def describe(self, name: str) -> Iterator[TypePart]:
        return run("", describing(name))

    def first_valid(self, texts: Sequence[str]) -> tuple[int, Iterator[TypePart]] | None:
        # To run code takes ten times as long as to ask for a size, so each type is described once and then known by a
        # number. The size of the answer encodes that number and the index.
        question, count = next(serial), len(texts)
        name = f"cppyy_cuda_probe_{question}"

        def tell(index: int, ctype: str) -> str:
            number = f"(sizeof(cppyy_cuda::probe::number_of((cppyy_cuda::probe::Key<{ctype}>*)nullptr)) - 1)"
            return f"return cppyy_cuda::probe::Answer<{question}, {ctype}, {number} * {count} + {index} + 1>()"

        template = oracle.choice(name, texts, tell, f"return cppyy_cuda::probe::Answer<{question}, void, 0>()")
        with session.lock:
            _demand(f"{template}\nstruct {name}_answer : decltype({name}<cppyy_cuda::probe::Late>()) {{}};")
            if not (answer := class_info.size_of(f"{name}_answer") - 1):
                return None
            number, index = divmod(answer - 1, count)
            return index, iter(self._descriptions.get(number) or self._describe_and_number(f"::{name}_answer::Type"))

    def _describe_and_number(self, ctype: str) -> list[TypePart]:
        parts = list(self.describe(ctype))
        if all(part.size for part in parts if part.kind == "class"):  # An incomplete class may be completed later.
            number = len(self._descriptions) + 1
            self._descriptions[number] = parts
            cling.declare(f"namespace cppyy_cuda::probe {{ Number<{number}> number_of(Key<{ctype}>*); }}")
        return parts

    def conversions(self, expression: Expression, *, evaluated: bool) -> dict[int, Scalar]:
        _demand_warnings()
        return _converted(expression, evaluated=evaluated)

    def why_invalid(self, expression: Expression) -> str:
        return summarise(_in_function(expression, expression.fill(expression.fillings())).diagnostics)

    def functor_calls(self, expression: Expression) -> list[tuple[str, str]]:
        _demand_warnings()
        outcome = _in_function(expression, f"(void)({expression.fill(expression.fillings())})")
        return _CALLED.findall(outcome.diagnostics)

    def value_of(self, constant: str, ctype: Scalar) -> int | float | complex:
        scalar, name = BY_CODE[ctype.code], f"cppyy_cuda_value_{next(serial)}"
        told = run(
            f"static auto {name} = ({scalar.spelling})({constant});", f'cppyy_cuda::probe::tell("", (long)&{name})'
        )
        return np.frombuffer(ctypes.string_at(next(told).size, scalar.size), scalar.code)[0].item()
