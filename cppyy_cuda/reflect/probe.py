"""Questions to the compiler: is this expression valid, what is its type, and what does it convert?"""

import ctypes
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cppyy
import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import cling, definitions
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import BY_CODE, SCALARS, Array, Class, Enum, Named, Pointer, Result, Scalar, Type, Void

_CONVERSION = re.compile(r"hole_(\d+):\d+:\d+: warning: implicit conversion .* to '([^']*)'(?: \(aka '([^']*)'\))?")
_DIAGNOSTIC = re.compile(r"^.*?:\d+:\d+: (?:fatal )?(error|note): (.*)$", re.MULTILINE)
_CALLED = re.compile(r"'called_with<(\w+)(?:, (.*))?>' is deprecated")
_serial = itertools.count()


@dataclass(frozen=True)
class Line:
    kind: str
    name: str = ""
    key: str = ""  # the mangled name; NVRTC gives none
    size: int = 0
    align: int = 0
    traits: int = 0


nvrtc: Any = None  # answers the same questions about `cudadef` code, once there is any


@functools.cache
def prepare() -> int:
    """Gives the address of Cling's answers."""
    with session.lock:
        cling.load_own_headers()
        return cling.symbol_address("cppyy_cuda_answer")


def _line(text: str) -> Line:
    kind, function, key, size, align, traits = text.split("\t")
    return Line(kind, function.partition("[T = ")[2].removesuffix("]"), key, int(size), int(align), int(traits))


def _declare(source: str) -> cling.Outcome:
    prepare()
    intrinsics.declare(half for half in intrinsics.HALVES if half in source)
    return cling.declare(source)


def _demand(source: str) -> None:
    if not (outcome := _declare(source)).accepted:
        raise Refusal(summarise(outcome.diagnostics))


def _run(declarations: str, statement: str) -> Iterator[Line]:
    with session.lock:
        ctypes.memset(prepare(), 0, 1)
        _demand(f"{declarations}\nstatic int cppyy_cuda_asked_{next(_serial)} = ({statement}, 0);")
        return map(_line, ctypes.string_at(prepare()).decode().splitlines())


def _describe(ctype: str) -> str:
    return f"cppyy_cuda::probe::describe<{len(session.chunks)}, {ctype}>()"


def _shared_type(line: Line) -> Class | Enum | None:
    """The host's type for one that NVRTC described, where both have read its definition."""
    intrinsics.declare({line.name} & intrinsics.TYPES.keys())
    if "cppyy_cuda_functor" in line.name or not re.fullmatch(r"[\w:<>, ]+", line.name):
        return None
    python = cling.look_up(cppyy.gbl, line.name)
    found = type_named(line.name) if isinstance(python, cling.Scope) or cling.is_enum(python) else None
    return found if isinstance(found, Class | Enum) and (found.size, found.align) == (line.size, line.align) else None


def _key(line: Line, spelling: str) -> str:
    unnamed = not re.fullmatch(r"[\w:<>,*& -]+", line.name) or "<unnamed>" in line.name
    return line.key or f"{journal.cuda_mark()}{line.name} {line.size} {spelling * unnamed}"


def _read(lines: Iterator[Line], spelling: str, direct: bool) -> Result:
    """The type that `describe` told; `spelling` is C++ for it, if it needs one, and `direct` if it is its name."""
    line = next(lines)
    if line.kind in ("reference", "const", "volatile"):
        inner = _read(lines, spelling, direct)
        return Result(inner.type, inner.reference or line.kind == "reference", inner.const or line.kind == "const")
    found: Type
    if line.kind == "void":
        found = Void()
    elif line.kind in ("scalar", "class") and line.name in SCALARS:
        found = SCALARS[line.name]
    elif line.kind in ("pointer", "array"):
        inner = _read(lines, spelling, direct)
        if line.kind == "pointer" or isinstance(inner.type, Void):
            return Result(Pointer(inner.type, inner.const))
        return Result(Array(inner.type, line.size), const=inner.const)
    elif not line.key and (shared := _shared_type(line)):
        return Result(shared)
    elif line.kind == "enum":
        underlying = _read(lines, spelling, direct).type
        assert isinstance(underlying, Scalar)
        found = Enum(_key(line, spelling), line.name, line.size, line.align, underlying, cuda_only=not line.key)
    else:
        traits = (bool(line.traits >> bit & 1) for bit in range(6))
        found = Class(_key(line, spelling), line.name, line.size, line.align, *traits, cuda_only=not line.key)
    if isinstance(found, Named) and spelling:
        definitions.define_alias(found, spelling, better=direct)
    return Result(found)


_types: dict[str, Type] = {}


def type_named(name: str) -> Type:
    if name not in _types:
        lines = nvrtc.describe(name) if definitions.is_cuda(name) else _run("", _describe(name))
        found = _read(lines, name, direct=True).type
        if isinstance(found, Class) and not found.size:
            return found  # it may be completed later
        _types[name] = found
    return _types[name]


def first_valid(expressions: Sequence[Expression]) -> tuple[int, Result] | None:
    """The index and type of the first expression that is valid C++."""
    return _first_valid(tuple(expressions), session.generation())


def _is_cuda(expression: Expression) -> bool:
    return definitions.is_cuda(expression.unevaluated())


def choice(name: str, texts: Sequence[str], tell: Callable[[int, str], str], otherwise: str = "") -> str:
    """A function template that tells the index and type of the first valid text."""
    template = "template <class cppyy_cuda_Late, class... cppyy_cuda_None>"
    trials, branches = "", ""
    for number, text in enumerate(texts):
        trial = f"{name}_trial_{number}"
        trials += f"{template} decltype((void)({text}), char()) {trial}(int);\n{template} long {trial}(long);\n"
        branches += (
            f"if constexpr (sizeof({trial}<cppyy_cuda_Late>(0)) == 1) {tell(number, f'decltype(({text}))')};\nelse "
        )
    return f"{trials}{template} auto {name}() {{ {branches}{otherwise}; }}"


_descriptions: dict[int, list[Line]] = {}  # by the number that `number_of` in probe.h has for their type


def _describe_new(ctype: str) -> list[Line]:
    lines = list(_run("", _describe(ctype)))
    if all(line.size for line in lines if line.kind == "class"):  # or else it may be completed later
        number = len(_descriptions) + 1
        _descriptions[number] = lines
        cling.declare(f"namespace cppyy_cuda::probe {{ Number<{number}> number_of(Key<{ctype}>*); }}")
    return lines


def _ask_cling(texts: Sequence[str]) -> Iterator[Line]:
    """The answer is the size of a class. To run code takes ten times as long, so that is done once for each type."""
    question, count = next(_serial), len(texts)
    name = f"cppyy_cuda_probe_{question}"

    def tell(index: int, ctype: str) -> str:
        number = f"(sizeof(cppyy_cuda::probe::number_of((cppyy_cuda::probe::Key<{ctype}>*)nullptr)) - 1)"
        return f"return cppyy_cuda::probe::Answer<{question}, {ctype}, {number} * {count} + {index} + 1>()"

    template = choice(name, texts, tell, f"return cppyy_cuda::probe::Answer<{question}, void, 0>()")
    with session.lock:
        _demand(f"{template}\nstruct {name}_answer : decltype({name}<cppyy_cuda::probe::Late>()) {{}};")
        if not (answer := cling.size_of(f"{name}_answer") - 1):
            return iter(())
        number, index = divmod(answer - 1, count)
        return iter([Line("", size=index), *(_descriptions.get(number) or _describe_new(f"::{name}_answer::Type"))])


@functools.lru_cache(maxsize=4096)
def _first_valid(expressions: tuple[Expression, ...], generation: tuple[int, ...]) -> tuple[int, Result] | None:
    texts = [
        e.unevaluated(lambda spelling: f"typename cppyy_cuda_Late::template Is<{spelling}>", "cppyy_cuda_None()...")
        for e in expressions
    ]
    lines = nvrtc.first_valid(texts) if any(map(definitions.is_cuda, texts)) else _ask_cling(texts)
    found = next(lines, None)
    if found is None:
        return None
    return found.size, _read(lines, f"decltype(({expressions[found.size].unevaluated()}))", direct=False)


def _in_function(expression: Expression, body: str) -> cling.Outcome:
    parameters = ", ".join(f"{abi_parameter.spelling} {name}" for abi_parameter, name in expression.parameters)
    function = f"inline void cppyy_cuda_probe_{next(_serial)}({parameters}) {{ {body}; }}"
    return _declare(cling.warning_of(function, "conversion", "sign-conversion"))


@functools.cache
def _demand_warnings() -> None:
    """Without them a float would be narrowed in silence."""
    if not _converted(Expression("[](int) {}($0$)", (Placeholder(SCALARS["double"], Form.VALUE),)), evaluated=False):
        raise Refusal(
            "cppyy_cuda learns from Cling's warnings what a call converts, and cannot read them. In EXTRA_CLING_ARGS, "
            "write -Wno-everything for -w, and leave out options that change the look of diagnostics."
        )


def _converted(expression: Expression, *, evaluated: bool) -> dict[int, Scalar]:
    texts = [f'\n#line 1 "hole_{i}"\n{text}\n#line 1 "probe"\n' for i, text in enumerate(expression.fillings())]
    outcome = _in_function(expression, f"if constexpr ({str(evaluated).lower()}) (void)({expression.fill(texts)})")
    found = _CONVERSION.findall(outcome.diagnostics)
    names = {int(placeholder): (canonical or name).removeprefix("const ") for placeholder, name, canonical in found}
    return {placeholder: SCALARS[name] for placeholder, name in names.items() if name in SCALARS}


def conversions(expression: Expression, *, evaluated: bool = False) -> dict[int, Scalar]:
    """The type that each hole is converted to, where that may lose something. Clang's warnings tell it.

    It warns of integers only in code that is `evaluated`, which also instantiates the templates called.
    """
    if _is_cuda(expression):
        return nvrtc.conversions(expression, evaluated=evaluated)
    _demand_warnings()
    return _converted(expression, evaluated=evaluated)


@functools.cache
def functor_calls(expression: Expression) -> list[tuple[str, str]]:
    """The name of each functor that the expression calls in a way it does not know yet, and the arguments' types."""
    if _is_cuda(expression):
        return [(name, journal.cuda_mark() + types) for name, types in nvrtc.functor_calls(expression)]
    _demand_warnings()
    outcome = _in_function(expression, f"(void)({expression.fill(expression.fillings())})")
    return _CALLED.findall(outcome.diagnostics)


def why_invalid(expression: Expression) -> str:
    if _is_cuda(expression):
        return nvrtc.why_invalid(expression)
    return summarise(_in_function(expression, expression.fill(expression.fillings())).diagnostics)


def summarise(diagnostics: str, most: int = 3) -> str:
    """Clang's first error and its notes, without our generated code."""
    lines: list[str] = []
    for kind, text in _DIAGNOSTIC.findall(diagnostics):
        if kind == "error" and lines:
            break
        if "cppyy_cuda_probe" not in text and not text.endswith("here"):
            lines.append(definitions.readable(text)[:240])
    return "\n  ".join(lines[:most])


def _exposed(address: str) -> tuple[int, Type]:
    ticket = f"redeem(cppyy_cuda::probe::Ticket<{(number := next(_serial))}>())"
    lines = _run(
        f"template struct cppyy_cuda::probe::Expose<{number}, {address}>;",
        f'cppyy_cuda::probe::tell("", (long){ticket}), {_describe(f"decltype(*{ticket})")}',
    )
    return next(lines).size, _read(lines, "", direct=False).type


def variable(name: str) -> tuple[int, Type]:
    """The address and type of a global or a static member, whatever its access."""
    return _variable(name, journal.redefinitions(name))


@functools.cache
def _variable(name: str, redefinitions: int) -> tuple[int, Type]:
    return _exposed(f"&::{name}")


@functools.cache
def any_type_named(name: str) -> Type:
    """Like `type_named`, for private types too. The result has a `name`, but its `spelling` may be undefined."""
    return _exposed(f"(cppyy_cuda::Type<{name}>*)nullptr")[1]


@functools.cache
def alias_of_member(owner: str, member: str) -> str:
    """Gives a name for the unnamed class of a member or of its elements, or nothing. Only Cling knows that name."""
    number = next(_serial)
    address = f"(cppyy_cuda::CoreOf<decltype({owner}::{member})>*)nullptr"
    exposed = f"decltype(redeem(cppyy_cuda::probe::Ticket<{number}>()))"
    source = f"""template struct cppyy_cuda::probe::Expose<{number}, {address}>;
        using cppyy_cuda_member_{number} = cppyy_cuda::CoreOf<{exposed}>;"""
    return f"cppyy_cuda_member_{number}" if _declare(source).accepted else ""


def pointer_to(element: str, address: int) -> Any:
    """Gives what cppyy makes of a pointer that C++ returns."""
    prepare()
    with session.lock:
        return cppyy.gbl.cppyy_cuda.probe.pointer_to[element](address)


def first_word_of(constant: str) -> int:
    """Gives the address in a constant pointer to a function or a method, whatever its access; 0 if it is not valid."""
    try:
        return next(_run(f"template struct cppyy_cuda::probe::FirstWord<{constant}, {next(_serial)}>;", "0")).size
    except Refusal:
        return 0


@functools.cache
def virtual_base_offset(derived: str, base: str) -> int:
    """Gives where `base` is in every complete `derived`."""
    question = f"template struct cppyy_cuda::probe::VirtualBase<{derived}, {base}, {next(_serial)}>;"
    return next(_run(question, "0")).size


@functools.cache
def bit_fields(class_name: str) -> frozenset[str]:
    lines = _run(f"template struct cppyy_cuda::probe::BitFields<{class_name}, {next(_serial)}>;", "0")
    return frozenset(line.kind for line in lines)


def value_of(constant: str, ctype: Scalar | Enum) -> Any:
    """The host's value of a constant expression or variable."""
    return _value_of(constant, ctype, journal.redefinitions(constant))


@functools.cache
def _value_of(constant: str, ctype: Scalar | Enum, redefinitions: int) -> Any:
    if definitions.is_cuda(constant):
        return nvrtc.integer(constant) % 2**64 if ctype.name.startswith("unsigned") else nvrtc.integer(constant)
    scalar = BY_CODE[(ctype.underlying if isinstance(ctype, Enum) else ctype).code]
    name = f"cppyy_cuda_value_{next(_serial)}"
    lines = _run(
        f"static auto {name} = ({scalar.spelling})({constant});", f'cppyy_cuda::probe::tell("", (long)&{name})'
    )
    return np.frombuffer(ctypes.string_at(next(lines).size, scalar.size), scalar.code)[0].item()
