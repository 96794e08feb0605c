"""Puts the questions of reflect/probe.py to NVRTC, and reads the answers from its diagnostics."""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence

from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.errors import Refusal
from cppyy_cuda.nvrtc.compiler import Output
from cppyy_cuda.reflect.expressions import Expression, Form
from cppyy_cuda.reflect.oracle import TypePart, choice
from cppyy_cuda.reflect.types import BY_CODE, Scalar

_TOLD = re.compile(r"probe::told<.*?\[with Name=.*?Letters<(.*?)>, Numbers=<(.*?)>\]")
_CALLED = re.compile(r"cppyy_cuda::called_with<.*?\[with Functor=(\w+), Arguments=<(.*?)>\]\"")
_WARNING = re.compile(r"^hole_(\d+)_(\d+)\(\d+\): warning #(?:68|69|173)-D", re.MULTILINE)
_KINDS = {
    "argument list for": "template",
    "is not a type name": "variable",
    'function "': "function",
    'function template "': "function",
    "is ambiguous": "function",
}
_MOST_EXPECTED = 80  # NVRTC gives up after 100 errors
# Attributes in Python that would derail the parser, and with it the answers about the names after them.
_KEYWORDS = {"operator", "template", "typename", "new", "delete"}
_INDEX = 4  # Among the numbers that `Describe` tells, this one is the index of the valid text.
_STEPS = {-1: "reference", -2: "const", -3: "pointer"}
# Constants that NVRTC warns of when they do not fit, each with the integer that it is then converted to.
_TOO_LARGE = {"1e30": "i8", "1L << 40": "i4", "1L << 20": "i2", "1L << 10": "i1"}


def _plain(name: str) -> str:
    name = re.sub(r"cuda::std::(?:\w+::)?(?=complex<(?:float|double)>$)", "std::", name)
    return name.replace("__nv_bool", "bool")


def _summary(output: Output) -> str:
    for error in output.errors:
        if error.places[0].file == "<types>":
            return (
                f"cudadef code does not know a type that comes from cppyy ({error.message}). "
                "Include its header in cudadef too."
            )
    lines = [line.partition(": ")[2] for line in output.log.splitlines() if re.search(r"\): (error|note #332)", line)]
    return "\n  ".join(re.sub(r"^(error|note #[\w-]+): ", "", line)[:240] for line in lines[:3])


def _told(question: str) -> tuple[str, list[int]] | None:
    output = library.current().ask(question)
    if use := next((error for error in output.errors if library.IS_HOST_CODE in error.message), None):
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
    parameters = ", ".join(f"{abi_parameter.spelling} {name}" for abi_parameter, name in expression.parameters)
    return library.current().ask(f'#line 1 "probe"\nvoid cppyy_cuda_probe({parameters}) {{ {body}; }}')


class Nvrtc:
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
        """Told by which constants NVRTC warns of, in the place of each number."""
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
                    text = f'\n#line 1 "hole_{i}_{trial}"\n{text}\n#line 1 "probe"\n'
                    statements.append(f"(void)({expression.fill([*fillings[:i], text, *fillings[i + 1 :]])})")
        warned = {(int(i), int(n)) for i, n in _WARNING.findall(_in_function(expression, "; ".join(statements)).log)}
        found = {}
        for i in {i for i, _ in warned}:
            codes = [code for n, code in enumerate(_TOO_LARGE.values()) if (i, n) in warned] or ["i8"]
            found[i] = BY_CODE[codes[-1].replace("i", "u" if (i, len(_TOO_LARGE)) in warned else "i")]
        return found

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
        """These may be asked about soon, so they go along with the next question."""
        self.expected = sorted(set(names) - _KEYWORDS)[:_MOST_EXPECTED]

    def kind_of(self, spelling: str, *, built_in: bool = False) -> str | None:
        """What a name is, which NVRTC says when it is used as a type."""
        scope, _, name = spelling.rpartition("::")
        names = self.expected if name in self.expected else [name]
        asked = library.CudaLibrary(()) if built_in else library.current()
        trials = "".join(f"using cppyy_cuda_probe_{i} = {scope}::{trial};\n" for i, trial in enumerate(names))
        errors = asked.ask(f'#line 1 "probe"\n{trials}').errors
        messages = [
            e.message for e in errors if e.places[0].file != "probe" or e.places[0].line == 1 + names.index(name)
        ]
        if not messages:
            return "type"
        kinds = [kind for phrase, kind in _KINDS.items() if phrase in messages[0]]
        return "namespace" if kinds and messages[0].startswith("namespace") else kinds[-1] if kinds else None
