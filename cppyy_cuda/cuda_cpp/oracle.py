"""Answers reflection's questions about `cudadef` code, which Cling has never seen, by asking NVRTC.

A name or an expression comes in, and its kind, type or value goes out. NVRTC has no interface for that, so each
question is compiled as C++ whose diagnostics hold the answer. told.h encodes a type as the template arguments of a
deprecated function, which NVRTC prints in its warning. No code is generated.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence

from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.errors import Refusal
from cppyy_cuda.nvrtc import diagnostics
from cppyy_cuda.nvrtc.compiler import Output
from cppyy_cuda.nvrtc.diagnostics import MessageKind
from cppyy_cuda.reflect.expressions import Expression, Form
from cppyy_cuda.reflect.oracle import TypePart, choice
from cppyy_cuda.reflect.types import BY_CODE, Scalar

_TOLD = re.compile(r"probe::told<.*?\[with Name=.*?Letters<(.*?)>, Numbers=<(.*?)>\]")
_CALLED = re.compile(r"cppyy_cuda::called_with<.*?\[with Functor=(\w+), Arguments=<(.*?)>\]\"")
_TRIAL = re.compile(r"placeholder_(\d+)_(\d+)")
# When a name is used as a type, these errors say what it is instead.
_KINDS = {
    MessageKind.MISSING_TEMPLATE_ARGUMENTS: "template",
    MessageKind.NAMESPACE_AS_TYPE: "namespace",
    MessageKind.VALUE_AS_TYPE: "variable",
    MessageKind.FUNCTION_AS_TYPE: "function",
    MessageKind.AMBIGUOUS_NAME: "function",
}
_NOTES_ON_OVERLOADS = range(3320, 3330)
_MOST_EXPECTED = 80  # NVRTC gives up after 100 errors.
# Attributes in Python that would derail the parser, and with it the answers about the names after them.
_KEYWORDS = {"operator", "template", "typename", "new", "delete"}
_INDEX = 4  # Among the numbers that `Describe` tells, this one is the index of the valid text.
_STEPS = {-1: "reference", -2: "const", -3: "pointer"}
# Constants that NVRTC warns of when they do not fit, each with the integer that it is then converted to.
_TOO_LARGE = {"1e30": "i8", "1L << 40": "i4", "1L << 20": "i2", "1L << 10": "i1"}


def _plain(name: str) -> str:
    name = re.sub(r"cuda::std::(?:\w+::)?(?=complex<(?:float|double)>$)", "std::", name)
    name = re.sub(r"\bsigned (?=short|int|long)", "", name)  # NVRTC keeps the word where a typedef had it.
    return name.replace("__nv_bool", "bool")


def _summary(output: Output) -> str:
    """Gives the first errors and notes on overloads, as the reason for a refusal."""
    for error in output.errors:
        if error.places[0].file == "<types>":
            return (
                f"cudadef code does not know a type that comes from cppyy ({error.message}). "
                "Include its header in cudadef too."
            )
    shown = [each for each in diagnostics.parse(output.log) if each.is_error or each.number in _NOTES_ON_OVERLOADS]
    return "\n  ".join(each.message[:240] for each in shown[:3])


def _told(question: str) -> tuple[str, list[int]] | None:
    """Gives the type's name and the numbers that a question passes to `told`, or None if it never calls that.

    Raises `Refusal` if the question has errors and no answer, or uses host code.
    """
    output = library.current().ask(question)
    if use := next((error for error in output.errors if library.host_code_used(error)), None):
        raise Refusal(use.message)
    # With a type that is in error, NVRTC may take any expression for valid.
    has_its_types = all(error.places[0].file != "<types>" for error in output.errors)
    if has_its_types and (told := _TOLD.search(output.log)):
        letters, numbers = ([int(number) for number in re.findall(r"-?\d+", part)] for part in told.groups())
        pretty = struct.pack(f"<{len(letters)}q", *letters).decode().rstrip("\0")
        return _plain(pretty.partition("T = ")[2].removesuffix("]")), numbers
    if output.errors:
        raise Refusal(_summary(output))
    return None


def _parts(name: str, numbers: Sequence[int]) -> Iterator[TypePart]:
    enum, size, align, traits, _, *steps = numbers
    yield from (TypePart(_STEPS.get(step, "array"), size=step) for step in steps)
    yield TypePart("void" if name == "void" else "enum" if enum else "class", name, "", size, align, traits)
    if enum:
        yield TypePart("scalar", BY_CODE[f"{'i' if enum < 0 else 'u'}{abs(enum)}"].name)


def _describe(ctype: str, index: int = 0) -> str:
    return f"cppyy_cuda::probe::Describe<{ctype}, {index}>::tell()"


def _in_function(expression: Expression, body: str) -> Output:
    """Compiles `body` in a function that has the expression's parameters."""
    parameters = ", ".join(f"{abi_parameter.spelling} {name}" for abi_parameter, name in expression.parameters)
    return library.current().ask(f'#line 1 "probe"\nvoid cppyy_cuda_probe({parameters}) {{ {body}; }}')


class NvrtcOracle:
    """The `CudaOracle` of reflect/oracle.py, whose protocol says what each method gives."""

    expected: Sequence[str] = ()

    def describe(self, name: str) -> Iterator[TypePart]:
        told = _told(f'#line 1 "probe"\nint cppyy_cuda_probe() {{ return {_describe(name)}; }}')
        assert told
        return _parts(*told)

    def first_valid(self, texts: Sequence[str]) -> tuple[int, Iterator[TypePart]] | None:
        template = choice("cppyy_cuda_probe", texts, lambda i, ctype: _describe(ctype, i))
        told = _told(f'#line 1 "probe"\n{template}\ntemplate auto cppyy_cuda_probe<cppyy_cuda::probe::Late>();')
        return (told[1][_INDEX], _parts(*told)) if told else None

    def conversions(self, expression: Expression, *, evaluated: bool) -> dict[int, Scalar]:
        """Finds each number's target type by putting constants in its place, and seeing which NVRTC warns of."""
        statements, fillings = [], expression.fillings()
        for i, placeholder in enumerate(expression.placeholders):
            if (
                placeholder.form is Form.VALUE
                and isinstance(placeholder.type, Scalar)
                and placeholder.type.kind in "fiu"
            ):
                trials = [*_TOO_LARGE, "-1"]
                if placeholder.type.kind == "f":
                    chosen = range(1)
                elif evaluated:
                    chosen = range(1, len(trials))
                else:
                    continue
                for trial in chosen:
                    text = f"({placeholder.type.spelling})({trials[trial]})"
                    text = f'\n#line 1 "placeholder_{i}_{trial}"\n{text}\n#line 1 "probe"\n'
                    statements.append(f"(void)({expression.fill([*fillings[:i], text, *fillings[i + 1 :]])})")
        warnings = diagnostics.parse(_in_function(expression, "; ".join(statements)).log)
        files = (each.places[0].file for each in warnings if each.number in diagnostics.CONSTANT_DOES_NOT_FIT)
        warned = {(int(match[1]), int(match[2])) for match in map(_TRIAL.fullmatch, files) if match}
        targets = {}
        for i in {i for i, _ in warned}:
            codes = [code for n, code in enumerate(_TOO_LARGE.values()) if (i, n) in warned] or ["i8"]
            targets[i] = BY_CODE[codes[-1].replace("i", "u" if (i, len(_TOO_LARGE)) in warned else "i")]
        return targets

    def why_invalid(self, expression: Expression) -> str:
        return _summary(_in_function(expression, expression.fill(expression.fillings())))

    def functor_calls(self, expression: Expression) -> list[tuple[str, str]]:
        log = _in_function(expression, f"(void)({expression.fill(expression.fillings())})").log
        return [(functor, _plain(arguments)) for functor, arguments in _CALLED.findall(log)]

    def value_of(self, constant: str, ctype: Scalar) -> int:
        told = _told(f"int cppyy_cuda_probe() {{ return cppyy_cuda::probe::Name<void>::tell<long({constant})>(); }}")
        assert told
        return told[1][0] % 2**64 if ctype.kind == "u" else told[1][0]

    def expect(self, names: Iterable[str]) -> None:
        """Notes names that may be asked about soon, so that they go along with the next question."""
        self.expected = sorted(set(names) - _KEYWORDS)[:_MOST_EXPECTED]

    def kind_of(self, spelling: str, *, built_in: bool = False) -> str | None:
        """Finds what a name is by using it as a type, since NVRTC's error then says what it is instead."""
        scope, _, name = spelling.rpartition("::")
        names = self.expected if name in self.expected else [name]
        asked = library.CudaLibrary(()) if built_in else library.current()
        trials = "".join(f"using cppyy_cuda_probe_{i} = {scope}::{trial};\n" for i, trial in enumerate(names))
        errors = asked.ask(f'#line 1 "probe"\n{trials}').errors
        own = [e for e in errors if e.places[0].file != "probe" or e.places[0].line == 1 + names.index(name)]
        return _KINDS.get(own[0].kind) if own else "type"
