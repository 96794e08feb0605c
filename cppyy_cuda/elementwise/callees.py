"""Resolves the call that a ufunc makes for one element.

The types of the operands come in, and an `ElementCall` goes out: what is called, which inputs it changes, and which
arrays it fills. For C++ it is the call that a kernel would make, so the compiler chooses the overload. If that call
lacks arguments, the reflected signatures tell which of them are outputs that may be left out. A Python function is
typed by Numba.
"""

import contextlib
import dis
import inspect
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numba
from numba import cuda, types

from cppyy_cuda.arrays.views import BFLOAT16
from cppyy_cuda.cxx import type_names
from cppyy_cuda.elementwise import operands, results
from cppyy_cuda.elementwise.core_dimensions import Core
from cppyy_cuda.elementwise.operands import ArrayOperand, OperandType
from cppyy_cuda.elementwise.results import OutputArray, ResultPart
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import references
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import CUDA, Backend
from cppyy_cuda.jit.inference import calling
from cppyy_cuda.jit.inference.arguments import OperandSource
from cppyy_cuda.jit.inference.operation import Operation
from cppyy_cuda.reflect import calls, entities, keywords, probe
from cppyy_cuda.reflect.class_info import Parameter
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.expressions import Form
from cppyy_cuda.reflect.types import Array, Class, Pointer

MOST_DEDUCED_OUTPUTS = 8
_IS_CONST = re.compile(r"^const\b|\bconst\s*[&*]$")


class CallRequest(NamedTuple):
    """The operands of a call, of which the last have these `keywords`. `outputs` is from a `signature`, if any."""

    operands: tuple[OperandType, ...]
    keywords: tuple[str, ...]
    outputs: tuple[Core, ...] | None
    backend: Backend


@dataclass(frozen=True, eq=False)
class ElementCall:
    """The call for one element. Its arguments are the inputs and then the `left_out`, and the last have `keywords`."""

    name: str
    function: object  # Compiled code calls this.
    inputs: tuple[OperandType, ...]
    keywords: tuple[str, ...]
    parts: tuple[ResultPart, ...]
    left_out: tuple[OutputArray, ...] = ()
    written: frozenset[int] = frozenset()  # These inputs are numbers that it takes by reference.
    perhaps_written: frozenset[int] = frozenset()  # These are structs or rows that it does not take as `const`.
    operation: Operation | None = None  # This is set for a C++ function.
    may_raise: bool = False  # It is Python that has a `raise` or an `assert`.
    loops: dict[object, Any] = field(default_factory=dict)  # The compiled loops are kept here.

    @property
    def outputs(self) -> tuple[OutputArray, ...]:
        """The parts of its own result, and then the parameters that were left out."""
        return (*results.outputs_of(self.parts), *self.left_out)

    @property
    def given_keywords(self) -> tuple[str, ...]:
        """The keywords of its inputs alone."""
        return self.keywords[: max(len(self.keywords) - len(self.left_out), 0)]


def _argument_type(operand: OperandType, backend: Backend, *, is_writable: bool = True) -> types.Type:
    ty = operands.numba_type(operand, backend, is_writable=is_writable)
    return ours.ObjectType(ty.cls) if isinstance(ty, ours.InstanceType) else ty


def _forms(operation: Operation) -> dict[int, Form]:
    """Gives the form in which each argument is passed, by its position."""
    assert operation.call
    pairs = zip(operation.sources, operation.call.expression.placeholders, strict=True)
    return {source.operand - 1: each.form for source, each in pairs if isinstance(source, OperandSource)}


def _as_output(parameter: Parameter, core: Core | None) -> OutputArray | None:
    """Gives the output that a parameter can be, or None. A pointer or a span needs the `core` of a signature."""
    name = parameter.type_name
    if _IS_CONST.search(name) or name.endswith("&&") or "<const " in name:
        return None
    with contextlib.suppress(Refusal, TypeError):
        ctype = probe.type_named(name)
        if isinstance(ctype, Array) and ctype.count or "&" in name and not isinstance(ctype, Pointer):
            dtype, extents = results.dtype_and_extents(ctype)
            if isinstance(ctype, Class) and extents:  # It takes a `std::array`, of whose bytes the array is made.
                return OutputArray(dtype, len(extents), extents, whole=ctype)
            return OutputArray(dtype, len(extents), extents)
    with contextlib.suppress(Refusal, TypeError):
        element = (
            name.partition("[")[0].removesuffix("*")
            if name.endswith(("*", "]"))
            else "".join(type_names.template_of(name.removesuffix("&"))[1][:1])
        )
        if core is not None and element:
            dtype, extents = results.dtype_and_extents(probe.type_named(element))
            return None if extents else OutputArray(dtype, len(core), None)
    return None


@dataclass(frozen=True)
class CppCallee:
    """A C++ function or template. The object of a method is its first operand."""

    function: Function
    is_method: bool = False
    is_cpp = True

    @property
    def name(self) -> str:
        """The identifier by which profilers and messages know it."""
        is_functor = self.function.unqualified == "operator()"
        return type_names.unqualified(self.function.scope.name) if is_functor else self.function.unqualified

    def bind(self, positional: Sequence[object], named: dict[str, object]) -> tuple[list[object], tuple[str, ...]]:
        """Gives all the arguments of a call, and the keywords of the last."""
        return [*positional, *named.values()], tuple(named)

    def watch(self) -> Callable[[], bool]:
        """Gives a function that says whether the callee is as it is now. Only a Python function can change."""
        return lambda: True

    def _call(self, given: Sequence[types.Type], names: Sequence[str]) -> Operation:
        operation = calling.call(ours.EntityType(self.function), given, names)
        assert operation.call
        if reason := not calls.instantiates(operation.call.expression) and probe.why_invalid(operation.call.expression):
            raise Refusal(f"{self.function.name} cannot be instantiated for these arguments: {reason}")
        return operation

    def resolve(self, request: CallRequest) -> ElementCall:
        """Raises Numba's `TypingError` if no overload takes the operands, or `TypeError` for an unfit result."""
        given = [_argument_type(operand, request.backend) for operand in request.operands]
        try:
            try:
                operation, left_out, names = (
                    self._call(given, request.keywords),
                    tuple[OutputArray, ...](),
                    request.keywords,
                )
            except Refusal:
                if not (found := self._with_outputs(given, request)):
                    raise
                operation, left_out, names = found
        except Refusal as refusal:
            raise CUDA.typing_error(str(refusal)) from None
        assert operation.call
        forms, arrays = (
            _forms(operation),
            [at for at, each in enumerate(request.operands) if isinstance(each, ArrayOperand)],
        )
        written = {at for at in range(len(given)) if forms.get(at) is Form.ELEMENT}
        if not written.issubset(arrays):
            raise TypeError(
                f"{self.function.name} changes its argument {min(written.difference(arrays)) + 1}, which must be an "
                "array"
            )
        return ElementCall(
            self.name,
            entities.Proxy(self.function),
            request.operands,
            names,
            tuple(_described(self.function.name, results.of_cpp, operation.call.result.type)),
            left_out,
            frozenset(written),
            frozenset(
                at
                for at in arrays
                if forms.get(at) not in (Form.ELEMENT, Form.VALUE, Form.ANY_ENUM) and _may_change(operation, at)
            ),
            operation,
        )

    def _parameter_lists(self, given: Sequence[types.Type]) -> Iterator[list[Parameter]]:
        """Gives those of the overloads, and those of a template whose outputs have the type of one of its inputs."""
        yield from keywords.overloads_of(self.function)
        spelled = [_spelling(ty) for ty in given[self.is_method :]]
        numbers = (ours.element_of(getattr(ty, "dtype", ty)) for ty in given)
        for ctype, mark, count in itertools.product(
            dict.fromkeys(filter(None, numbers)), "&*", range(1, MOST_DEDUCED_OUTPUTS + 1)
        ):
            if (
                self.function.cuda_edition
            ):  # NVRTC has no reflection, so the forms of the call must show that these fit.
                yield [Parameter("", name, "") for name in (*spelled, *[f"{ctype.spelling}{mark}"] * count)]
            elif all(spelled):
                yield from keywords.overloads_of(
                    self.function, ", ".join([*spelled, *[f"{ctype.spelling}{mark}"] * count])
                )[-1:]

    def _with_outputs(
        self, given: Sequence[types.Type], request: CallRequest
    ) -> tuple[Operation, tuple[OutputArray, ...], tuple[str, ...]] | None:
        """Finds the overload whose required parameters, other than those given, are all outputs."""
        count, spelled = (
            len(given) - len(request.keywords) - self.is_method,
            [_spelling(ty) for ty in given[self.is_method :]],
        )
        found: dict[tuple[OutputArray, ...], tuple[int, Operation, tuple[str, ...]]] = {}
        known = len(keywords.overloads_of(self.function))
        for number, parameters in enumerate(self._parameter_lists(given)):
            if found and number >= known:
                break
            absent = [each for each in parameters[count:] if each.name not in request.keywords and not each.default]
            cores = [*[None] * len(absent), *(request.outputs or ())][len(request.outputs or ()) :]
            outputs = tuple(filter(None, map(_as_output, absent, cores)))
            names = (*request.keywords, *(each.name for each in absent)) if request.keywords else ()
            if not absent or len(outputs) < len(absent) or outputs in found:
                continue
            with contextlib.suppress(Refusal):
                operation = self._call([*given, *map(output_type, outputs)], names)
                forms = _forms(operation)
                if all(
                    forms[at] is Form.ELEMENT or forms[at] is not Form.VALUE and _may_change(operation, at)
                    for at in range(len(given), len(given) + len(outputs))
                ):
                    exact = sum(
                        _is_same(each.type_name, name) for each, name in zip(parameters[:count], spelled, strict=False)
                    )
                    found[outputs] = exact, operation, names
        best = [outputs for outputs, (exact, *_) in found.items() if exact == max(each[0] for each in found.values())]
        if len(best) > 1:
            raise Refusal(
                f"several overloads of {self.function.name} fit, with other outputs. Pass those as arguments."
            )
        return (found[best[0]][1], best[0], found[best[0]][2]) if best else None


def output_type(output: OutputArray) -> types.Type:
    """Gives the type as which a parameter that was left out is passed: an element, or an array for a pointer."""
    element = operands.element_type(output.passed_dtype)
    return types.Array(element, output.passed_rank, "C") if output.passed_rank else element


def _spelling(ty: types.Type) -> str:
    held = ours.as_object(ty)
    element = held.ctype if held else ours.element_of(getattr(ty, "dtype", ty))
    return f"{element.spelling}{'&' if held else '*' if isinstance(ty, types.Array) else ''}" if element else ""


def _is_same(parameter: str, argument: str) -> bool:
    return parameter.removeprefix("const ").removesuffix("&") == argument


def _may_change(operation: Operation, position: int) -> bool:
    """Says whether a call needs an argument not to be `const`, or goes to another overload if it is."""
    assert operation.call
    expression, is_the_one = operation.call.expression, OperandSource(position + 1).__eq__
    placeholders = tuple(
        replace(each, const=True) if is_the_one(source) is True else each
        for source, each in zip(operation.sources, expression.placeholders, strict=True)
    )
    with contextlib.suppress(Refusal):
        valid = calls.exactly([expression.pattern], placeholders, expression.cuda_edition)
        return not valid or not calls.instantiates(valid.expression)
    return True


def _described(name: str, describe: Callable[[Any], list[ResultPart]], result: object) -> list[ResultPart]:
    try:
        return describe(result)
    except TypeError as error:
        raise TypeError(f"the result of {name} does not fit a ufunc: {error}") from None


@dataclass(frozen=True)
class PythonCallee:
    """A Python function, which may use C++."""

    function: FunctionType
    is_method = is_cpp = False

    @property
    def name(self) -> str:
        """The identifier by which profilers and messages know it."""
        return self.function.__name__.strip("<>")

    def bind(self, positional: Sequence[object], named: dict[str, object]) -> tuple[list[object], tuple[str, ...]]:
        """Gives all the arguments of a call in order, the defaults too. Raises `TypeError` as Python would."""
        bound = inspect.signature(self.function).bind(*positional, **named)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"{self.name} has keyword-only parameters, which Numba cannot compile")
        return list(bound.args), ()

    def watch(self) -> Callable[[], bool]:
        """Gives a function that says whether the globals and the free variables that it names are those of now."""
        function, missing = self.function, object()
        names = {name for code in references.codes_of(function.__code__) for name in code.co_names}

        def values() -> list[object]:
            cells = (cell.cell_contents for cell in function.__closure__ or ())
            return [*cells, *(function.__globals__.get(name, missing) for name in names)]

        before = values()
        return lambda: all(map(operator.is_, values(), before))

    def resolve(self, request: CallRequest) -> ElementCall:
        """Compiles the function. Raises Numba's `TypingError`, and `TypeError` for a result with no array."""
        return of_python(self.name, self.function, request)


def jitted(function: Callable[..., object], backend: Backend) -> Any:
    """Gives a dispatcher for a function that a loop calls. On both targets a division by zero is as in NumPy."""
    if backend.is_cuda:
        return cuda.jit(function, device=True)
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def of_python(name: str, function: FunctionType, request: CallRequest) -> ElementCall:
    """Gives the element for a Python function. Rows are tried as read-only first, to see if it only reads them."""
    dispatcher, backend = jitted(function, request.backend), request.backend

    def result_type(*, is_writable: bool) -> types.Type:
        given = tuple(_argument_type(operand, backend, is_writable=is_writable) for operand in request.operands)
        if backend.is_cuda:
            return dispatcher.compile_device(given).signature.return_type
        dispatcher.compile(given)
        return dispatcher.overloads[given].signature.return_type

    arrays = {at: each for at, each in enumerate(request.operands) if isinstance(each, ArrayOperand)}
    rows, structs = (
        {at for at, each in arrays.items() if test(each)}
        for test in (lambda a: a.core_rank, lambda a: a.dtype.names and a.dtype != BFLOAT16)
    )
    try:
        result, changed = result_type(is_writable=False), structs
    except backend.typing_error:
        if not rows:
            raise
        result, changed = result_type(is_writable=True), structs | rows
    codes = (each for each in references.walk(function) if isinstance(each, CodeType))
    return ElementCall(
        name,
        dispatcher,
        request.operands,
        (),
        tuple(_described(name, results.of_numba, result)),
        perhaps_written=frozenset(changed),
        may_raise=any(step.opname == "RAISE_VARARGS" for code in codes for step in dis.get_instructions(code)),
    )
