"""Questions to the compiler: is this expression valid, what is its type, and what does it convert?

A question is a spelling or an `Expression`, and the answer is a value of `types.py`. Nothing here re-implements C++:
the question goes to an `Oracle`, which is NVRTC if it has a `cuda_edition` and Cling otherwise. Each class or enum in
an answer gets an alias in `definitions.py`, so that generated code can spell it. The questions from `variable` on are
about the host's memory and layout, and go to Cling alone.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cppyy

from cppyy_cuda.cxx import type_names
from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import cling_oracle, definitions, proxies
from cppyy_cuda.reflect.cling_oracle import serial
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.expressions import Expression
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.oracle import CudaOracle, Oracle, TypePart
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Enum, Named, Pointer, Result, Scalar, Sized, Type, Void

_MOST_ANSWERS = 4096  # Each cache keeps so many.
_cling = cling_oracle.ClingOracle()
_nvrtc: CudaOracle | None = None


def use_for_cudadef(oracle: CudaOracle) -> None:
    """Has `oracle` answer about `cudadef` code. Call it in the transaction that sets `session.cuda_chunks`."""
    global _nvrtc
    _nvrtc = oracle


def cuda_oracle() -> CudaOracle:
    """Gives the oracle for `cudadef` code, of which there must be some."""
    assert _nvrtc is not None
    return _nvrtc


def _oracle(cuda_edition: int) -> Oracle:
    return cuda_oracle() if cuda_edition else _cling


def prepare() -> None:
    """Has Cling read the headers that generated C++ refers to, such as forms.h."""
    cling_oracle.answer_buffer()


def _shared_type(part: TypePart) -> Class | Enum | None:
    """Gives the host's type for one that NVRTC described, where both have read its definition."""
    intrinsics.declare({part.name} & intrinsics.TYPES.keys())
    if "cppyy_cuda_functor" in part.name or not re.fullmatch(r"[\w:<>, ]+", part.name):
        return None
    python = proxies.look_up(cppyy.gbl, part.name)
    ctype = type_named(part.name) if isinstance(python, proxies.Scope) or proxies.is_enum(python) else None
    return ctype if isinstance(ctype, Class | Enum) and (ctype.size, ctype.align) == (part.size, part.align) else None


def _key(part: TypePart, spelling: str) -> str:
    """Identifies a type. NVRTC gives no mangled name, so for its types this is the edition, the name and the size."""
    is_unnamed = not re.fullmatch(r"[\w:<>,*& -]+", part.name) or "<unnamed>" in part.name
    return part.key or f"{session.cuda_edition} {part.name} {part.size} {spelling * is_unnamed}"


def _read(parts: Iterator[TypePart], spelling: str, *, is_its_name: bool) -> Result:
    """Builds the type that the parts describe, and defines the alias of the class or enum in it from `spelling`.

    `spelling` is C++ for the whole type, or "" for no alias. If it `is_its_name`, it replaces an earlier `decltype`.
    """
    part = next(parts)
    if part.kind in ("reference", "const", "volatile"):
        inner = _read(parts, spelling, is_its_name=is_its_name)
        return Result(inner.type, inner.reference or part.kind == "reference", inner.const or part.kind == "const")
    ctype: Type
    if part.kind == "void":
        ctype = Void()
    elif part.kind in ("scalar", "class") and part.name in SCALARS:
        ctype = SCALARS[part.name]
    elif part.kind in ("pointer", "array"):
        inner = _read(parts, spelling, is_its_name=is_its_name)
        if part.kind == "pointer" or isinstance(inner.type, Void):
            return Result(Pointer(inner.type, inner.const))
        return Result(Array(inner.type, part.size), const=inner.const)
    elif not part.key and (shared := _shared_type(part)):
        return Result(shared)
    elif part.kind == "enum":
        underlying = _read(parts, spelling, is_its_name=is_its_name).type
        assert isinstance(underlying, Scalar)
        ctype = Enum(_key(part, spelling), part.name, part.size, part.align, underlying, cuda_only=not part.key)
    else:
        traits = (bool(part.traits >> bit & 1) for bit in range(6))
        ctype = Class(_key(part, spelling), part.name, part.size, part.align, *traits, cuda_only=not part.key)
    if isinstance(ctype, Named) and spelling:
        definitions.define_alias(ctype, spelling, better=is_its_name)
    return Result(ctype)


def type_named(name: str, cuda_edition: int = 0) -> Type:
    """Gives the type that `name` spells, without any reference or `const`. Raises `Refusal` if it spells none.

    Pass the `cuda_edition` if it has a name from `cudadef` code.
    """
    ctype = _type_named(name, cuda_edition, None)
    is_incomplete = isinstance(ctype, Class) and not ctype.size  # Later C++ may complete it.
    return _type_named(name, cuda_edition, session.generation()) if is_incomplete else ctype


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def _type_named(name: str, cuda_edition: int, generation: tuple[int, ...] | None) -> Type:
    parts = _oracle(cuda_edition or definitions.cuda_edition_of(name)).describe(name)
    return _read(parts, name, is_its_name=True).type


def first_valid(expressions: Sequence[Expression]) -> tuple[int, Result] | None:
    """Gives the index and the type of the first expression that is valid C++, or None if none is.

    All are tried in one question. Only declarations are checked; `why_invalid` also checks the bodies of templates.
    Raises `Refusal` for an error that SFINAE does not forgive.
    """
    return _first_valid(tuple(expressions), session.generation())


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def _first_valid(expressions: tuple[Expression, ...], generation: tuple[int, ...]) -> tuple[int, Result] | None:
    texts = [
        e.unevaluated(lambda spelling: f"typename cppyy_cuda_Late::template Is<{spelling}>", "cppyy_cuda_None()...")
        for e in expressions
    ]
    editions = [*(e.cuda_edition for e in expressions), *map(definitions.cuda_edition_of, texts)]
    if not (answer := _oracle(definitions.oldest(*editions)).first_valid(texts)):
        return None
    index, parts = answer
    return index, _read(parts, f"decltype(({expressions[index].unevaluated()}))", is_its_name=False)


def conversions(expression: Expression, *, evaluated: bool = False) -> dict[int, Scalar]:
    """Gives the type that each placeholder, by its index, is converted to, where that may lose something.

    The compiler warns of integers only in code that is `evaluated`, which also instantiates the templates called.
    """
    return _oracle(expression.edition_in_use).conversions(expression, evaluated=evaluated)


@dataclass(frozen=True)
class FunctorCall:
    """One way in which C++ calls a functor that stands for a Python function."""

    functor: str  # The name of the functor's class.
    listed: str  # The types of the arguments, as the compiler printed them.
    cuda_edition: int

    def argument_types(self) -> tuple[Sized, ...]:
        count = len(type_names.split_list(self.listed))
        types = [type_named(f"cppyy_cuda::Nth<{i}, {self.listed}>::type", self.cuda_edition) for i in range(count)]
        return tuple(ctype for ctype in types if not isinstance(ctype, Void))


@functools.cache  # This must not forget: Cling warns only the first time that it instantiates a template.
def functor_calls(expression: Expression) -> list[FunctorCall]:
    """Gives the calls of functors in an expression for which they have no overload yet."""
    edition = expression.edition_in_use
    return [FunctorCall(name, listed, edition) for name, listed in _oracle(edition).functor_calls(expression)]


def why_invalid(expression: Expression) -> str:
    """Gives the compiler's first error in the expression or in the templates that it instantiates, or ""."""
    return _oracle(expression.edition_in_use).why_invalid(expression)


def value_of(constant: str, ctype: Scalar | Enum, cuda_edition: int = 0) -> int | float | complex:
    """Gives the value of a constant expression, or of a constant variable of the host, or else raises `Refusal`.

    Pass the `cuda_edition` if it has a name from `cudadef` code, where only integer constant expressions have values.
    """
    return _value_of(constant, ctype, cuda_edition, journal.redefinitions(constant))


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def _value_of(constant: str, ctype: Scalar | Enum, cuda_edition: int, redefinitions: int) -> int | float | complex:
    scalar = ctype.underlying if isinstance(ctype, Enum) else ctype
    return _oracle(cuda_edition or definitions.cuda_edition_of(constant)).value_of(constant, scalar)


def _exposed(address: str) -> tuple[int, Type]:
    """Gives the value of a constant pointer that may have private names in it, and the type that it points to."""
    ticket = f"redeem(cppyy_cuda::probe::Ticket<{(number := next(serial))}>())"
    told = cling_oracle.run(
        f"template struct cppyy_cuda::probe::Expose<{number}, {address}>;",
        f'cppyy_cuda::probe::tell("", (long){ticket}), {cling_oracle.describing(f"decltype(*{ticket})")}',
    )
    if (value := next(told, None)) is None:
        raise Refusal("Cling cannot link the code that defines it, as that needs a symbol which is defined nowhere")
    return value.size, _read(told, "", is_its_name=False).type


def variable(name: str) -> tuple[int, Type]:
    """Gives the address and the type of a global or a static member, whatever its access, or raises `Refusal`."""
    return _variable(name, journal.redefinitions(name))


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def _variable(name: str, redefinitions: int) -> tuple[int, Type]:
    return _exposed(f"&::{name}")


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def any_type_named(name: str) -> Type:
    """Gives the type that `name` spells, even a private one. It gets no alias, so its `spelling` may be undefined."""
    return _exposed(f"(cppyy_cuda::Type<{name}>*)nullptr")[1]


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def alias_of_member(owner: str, member: str) -> str:
    """Gives a name for the unnamed class of a member or of its elements, or "". Only Cling knows that name."""
    number = next(serial)
    address = f"(cppyy_cuda::CoreOf<decltype({owner}::{member})>*)nullptr"
    exposed = f"decltype(redeem(cppyy_cuda::probe::Ticket<{number}>()))"
    source = f"""template struct cppyy_cuda::probe::Expose<{number}, {address}>;
        using cppyy_cuda_member_{number} = cppyy_cuda::CoreOf<{exposed}>;"""
    return f"cppyy_cuda_member_{number}" if cling_oracle.declare(source).accepted else ""


def pointer_to(element: str, address: int) -> object:
    """Gives the Python object that cppyy makes when C++ returns this address as an `element*`."""
    prepare()
    with session.lock:
        return cppyy.gbl.cppyy_cuda.probe.pointer_to[element](address)


def _told_by(template: str, *arguments: str) -> Iterator[TypePart]:
    """Gives what a template of probe.h tells when it is explicitly instantiated, where access is not checked."""
    return cling_oracle.run(
        f"template struct cppyy_cuda::probe::{template}<{', '.join(arguments)}, {next(serial)}>;", "0"
    )


def first_word_of(constant: str) -> int:
    """Gives the address in a constant pointer to a function or a method, whatever its access; 0 if it is not valid."""
    try:
        return next(_told_by("FirstWord", constant)).size
    except Refusal:
        return 0


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def virtual_base_offset(derived: str, base: str) -> int:
    """Gives the offset of the virtual base `base` in every complete object of the class `derived`."""
    return next(_told_by("VirtualBase", derived, base)).size


@functools.lru_cache(maxsize=_MOST_ANSWERS)
def bit_fields(class_name: str) -> frozenset[str]:
    """Gives the names of the members of a class that are bit-fields."""
    return frozenset(part.kind for part in _told_by("BitFields", class_name))
