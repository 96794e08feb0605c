"""Generates the element function that multiplies a ufunc's Jacobian by a vector, in one kernel.

The call of a ufunc comes in, with the numbers to differentiate and those to differentiate by. Out goes a Python
function that takes the same arguments and a seed for each number of one kind, and gives a product for each of the
other. Forward mode has seeds for the inputs, and reverse mode for the outputs. The Jacobian comes from the user's
`grad` function, or from differences.py.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple

import numba
import numpy as np
from numba import types
from numba.np import numpy_support

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType, Shape, View
from cppyy_cuda.elementwise import callees, differences, loops, on_the_stack, operands
from cppyy_cuda.elementwise.callees import CallRequest, CppCallee, ElementCall, PythonCallee
from cppyy_cuda.elementwise.core_dimensions import CoreSignature
from cppyy_cuda.elementwise.loops import PythonSource
from cppyy_cuda.elementwise.operands import ArrayOperand, ConstantOperand
from cppyy_cuda.elementwise.resolution import ElementFunction
from cppyy_cuda.jit.backends.backend import CUDA, Backend
from cppyy_cuda.jit.inference.arguments import OperandSource
from cppyy_cuda.reflect import keywords as reflected
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.types import Scalar

MOST_NUMBERS = 128  # Each is an array of its own, and a kernel has room for few parameters.
F8: DType = np.dtype("f8")


class Coordinate(NamedTuple):
    """One number of an element: the position of its input or output, and its flat index in that one's core."""

    operand: int
    item: int = 0


class Product(NamedTuple):
    """The part of the Jacobian that is wanted, and the side from which it is multiplied."""

    of: tuple[Coordinate, ...]
    by: tuple[Coordinate, ...]
    is_forward: bool


class Derivative(NamedTuple):
    """The function of a product. It takes the `leading` arguments, the call's inputs at `passed`, and the seeds."""

    function: ElementFunction
    leading: tuple[object, ...]
    passed: tuple[int, ...]


def _typed(source: PythonSource, name: str, operand: operands.OperandType) -> str:
    """Spells an argument with the type that the call was resolved for. Python's integers arrive with 64 bits."""
    if isinstance(operand, ArrayOperand) and not operand.core_rank and operand.dtype.kind == "f":
        operand = numba.from_dtype(operand.dtype)
    if not isinstance(operand, types.Integer | types.Float):
        return name
    source.scope[operand.name] = numpy_support.as_dtype(operand).type
    return f"{operand.name}({name})"


def _in_order_of_parameters(element: ElementCall) -> list[int]:
    """Gives the positions of the inputs, in the order in which C++ gets them whatever their keywords."""
    if not element.operation or not element.operation.call:
        return list(range(len(element.inputs)))
    pattern, sources = element.operation.call.expression.pattern, element.operation.sources
    places = {
        each.operand - 1: pattern.find(f"${at}$") for at, each in enumerate(sources) if isinstance(each, OperandSource)
    }
    return sorted((at for at in range(len(element.inputs)) if at in places), key=places.__getitem__)


def _columns(
    function: ElementFunction, element: ElementCall, cores: Sequence[Shape], count: int, backend: Backend
) -> list[Coordinate] | None:
    """Gives the input that each of so many partial derivatives is for, or None if that many fit no rule.

    There is one for each number among the arguments, or else one for each that may have a fraction.
    """

    def is_number(operand: operands.OperandType) -> bool:
        return (
            views.is_number(operand.dtype)
            if isinstance(operand, ArrayOperand)
            else isinstance(operand, types.Number | types.Boolean)
        )

    def may_be_real(at: int) -> bool:
        if isinstance(operand := element.inputs[at], ArrayOperand) and (
            operand.core_rank or views.is_real(operand.dtype)
        ):
            return views.is_real(operand.dtype)
        inputs = (*element.inputs[:at], types.float64, *element.inputs[at + 1 :])
        with contextlib.suppress(CUDA.typing_error, backend.typing_error):
            return bool(function.callee.resolve(function.request_for(inputs, element.given_keywords, backend)))
        return False

    def coordinates(positions: Sequence[int]) -> list[Coordinate]:
        return [Coordinate(at, item) for at in positions for item in range(math.prod(cores[at]))]

    numbers = [at for at in _in_order_of_parameters(element) if is_number(element.inputs[at])]
    callee, given = function.callee, len(element.inputs) + len(element.left_out) - function.callee.is_method
    overloads = reflected.overloads_of(callee.function) if isinstance(callee, CppCallee) else []
    has_defaults = any(len(each) > given and each[-1].default for each in overloads)
    if not has_defaults and count == len(coordinates(numbers)):
        return coordinates(numbers)
    reals = coordinates([at for at in numbers if may_be_real(at)])
    # The parameters that were left to their defaults come last, unless keywords have skipped some.
    is_a_start = has_defaults and not element.keywords and reals == coordinates(numbers) and count >= len(reals)
    return (
        reals + [Coordinate(-1)] * (count - len(reals))
        if is_a_start or not has_defaults and count == len(reals)
        else None
    )


class _Writer(NamedTuple):
    """Writes the statements that compute the Jacobian. Each input and output has its core shape."""

    function: ElementFunction
    element: ElementCall
    input_cores: Sequence[Shape]
    output_cores: Sequence[Shape]
    product: Product
    backend: Backend

    @property
    def passed(self) -> tuple[int, ...]:
        return tuple(at for at, each in enumerate(self.element.inputs) if not isinstance(each, ConstantOperand))

    def by_the_user(
        self, grad: ElementFunction, bound: Sequence[object]
    ) -> tuple[PythonSource, list[str], list[list[str]]]:
        """Calls `grad`, whose object is the parameter `this`. Gives the statements and the text of each entry."""
        element, skipped = self.element, int(self.function.callee.is_method)
        names = ["this"] * len(bound) + [f"x{at}" for at in range(skipped, len(element.inputs))]
        inputs = [*(operands.type_of(each, self.backend, for_cpp=True) for each in bound), *element.inputs[skipped:]]
        order, keywords = list(range(len(inputs))), element.given_keywords
        if keywords and not grad.callee.is_cpp:
            order = [
                *range(len(bound)),
                *(at + len(bound) - skipped for at in _in_order_of_parameters(element) if at >= skipped),
            ]
            keywords = ()
        own = grad.callee.resolve(CallRequest(tuple(inputs[at] for at in order), keywords, None, self.backend))
        source = on_the_stack.source_for(own, self.backend)
        texts = {f"a{place}": _typed(source, names[at], inputs[at]) for place, at in enumerate(order)}
        lines, numbers = on_the_stack.evaluation(source, texts, [output.extents or () for output in own.outputs])
        partials = [text for each in numbers for text in each]
        real = (at for at, output in enumerate(element.outputs) if views.is_real(output.dtype))
        rows = [Coordinate(at, item) for at in real for item in range(math.prod(self.output_cores[at]))]
        width, rest = divmod(len(partials), len(rows))
        if rest or not (columns := _columns(self.function, element, self.input_cores, width, self.backend)):
            raise TypeError(
                f"grad={grad.name} gives {len(partials)} numbers. For each real result of {self.function.name}, it "
                "must give "
                "a partial derivative for each real argument, in order. Pass the arguments that have defaults too."
            )
        return (
            source,
            lines,
            [
                [partials[rows.index(of) * width + columns.index(by)] for by in self.product.by]
                for of in self.product.of
            ],
        )

    def _value(self) -> object:
        """Gives the function `value(t, by, of, ...)`: an output's number, with an input's number replaced by `t`."""
        source, lines, texts = on_the_stack.source_for(self.element, self.backend), [], {}
        for at in self.passed:
            operand, core = self.element.inputs[at], self.input_cores[at]
            changed = [(number, each.item) for number, each in enumerate(self.product.by) if each.operand == at]
            texts[f"a{at}"] = _typed(source, f"x{at}", operand)
            if core and isinstance(operand, ArrayOperand) and operand.dtype == F8:
                flat = on_the_stack.viewed(source, f"row{at}", F8, (math.prod(core),))
                lines.append(f"row{at} = {on_the_stack.room(source, 8 * math.prod(core))}")
                lines += [
                    f"{flat}[{item}] = x{at}[{', '.join(map(str, index))}]"
                    for item, index in enumerate(np.ndindex(core))
                ]
                lines += [f"if by == {number}: {flat}[{item}] = t" for number, item in changed]
                texts[f"a{at}"] = on_the_stack.viewed(source, f"row{at}", F8, core)
            elif changed:
                lines.append(f"changed{at} = t if by == {changed[0][0]} else {texts[f'a{at}']}")
                texts[f"a{at}"] = f"changed{at}"
        evaluation, numbers = on_the_stack.evaluation(source, texts, self.output_cores)
        *others, last = (numbers[each.operand][each.item] for each in self.product.of)
        lines += [
            *evaluation,
            *(f"if of == {number}: return {text}" for number, text in enumerate(others)),
            f"return {last}",
        ]
        return callees.jitted(source.define(["t", "by", "of", *(f"x{at}" for at in self.passed)], lines), self.backend)

    def by_differences(self) -> tuple[PythonSource, list[str], list[list[str]]]:
        """Does as `by_the_user`, with a parameter `side` in place of `this`."""
        operation, product = self.element.operation, self.product
        converted = probe.conversions(operation.call.expression).values() if operation and operation.call else ()
        is_narrow = any(isinstance(each, Scalar) and each.code == "f4" for each in converted)
        if is_narrow or any(self.element.outputs[each.operand].dtype != F8 for each in product.of):
            raise TypeError(
                f'grad="numeric" needs a function of doubles, and {self.function.name} has floats. Give grad= a '
                "function."
            )
        scope = {**vars(differences), "__name__": loops.MODULE, "value": self._value()}
        for name in ("trial", "slope"):
            scope[name] = callees.jitted(FunctionType(getattr(differences, name).__code__, scope), self.backend)
        source = on_the_stack.source_for(self.element, self.backend)
        source.scope["slope"], height, width = scope["slope"], len(product.of), len(product.by)
        lines = [
            f"room = {on_the_stack.room(source, 8 * (height + 1) * width)}",
            f"table = {on_the_stack.viewed(source, 'room', F8, (height + 1, width))}",
        ]
        for number, each in enumerate(product.by):
            core = self.input_cores[each.operand]
            index = f"[{', '.join(map(str, np.unravel_index(each.item, core)))}]" if core else ""
            lines.append(f"table[{height}, {number}] = x{each.operand}{index}")
        arguments = "".join(f"x{at}, " for at in self.passed)
        lines += [f"for entry in range({height * width}):", f"    of = entry // {width}; by = entry % {width}"]
        lines.append(f"    table[of, by] = slope(table[{height}, by], side, (by, of, {arguments}))")
        return source, lines, [[f"table[{of}, {by}]" for by in range(width)] for of in range(height)]


def derive(
    function: ElementFunction,
    grad: tuple[ElementFunction, Sequence[object]] | None,
    inputs: Sequence[object],
    keywords: tuple[str, ...],
    product: Product,
    backend: Backend,
) -> Derivative:
    """Gives the function of a product for the call with these inputs, of which each array is a `View` of its core.

    `grad` has the user's function with its object, or is None for differences. Raises `TypeError` if it does not suit.
    """
    if len(product.of) + len(product.by) > MOST_NUMBERS:
        raise TypeError(
            f"{function.name} has too many numbers in its rows to be differentiated: the limit is {MOST_NUMBERS}"
        )
    if not grad:
        inputs = [
            x._replace(dtype=F8)
            if isinstance(x, View) and views.is_real(x.dtype)
            else float(x)
            if isinstance(x, np.floating)
            else x
            for x in inputs
        ]
    resolved = function.resolve(inputs, keywords, backend)
    input_cores = [x.shape if isinstance(x, View) else () for x in inputs]
    writer = _Writer(function, resolved.element, input_cores, resolved.output_shapes, product, backend)
    leading = (grad[1] if grad else (differences.BOTH_SIDES,))[:]
    key = resolved.element, tuple(input_cores), product, grad and (grad[0], *map(numba.typeof, grad[1]))
    with function.lock:
        if key not in function.derived:
            source, lines, entries = writer.by_the_user(*grad) if grad else writer.by_differences()
            rows = entries if product.is_forward else list(zip(*entries, strict=True))
            seeds = [f"seed{number}" for number in range(len(rows[0]))]
            sums = (" + ".join(f"{seed} * {entry}" for seed, entry in zip(seeds, row, strict=True)) for row in rows)
            names = [*["this" if grad else "side"] * len(leading), *(f"x{at}" for at in writer.passed), *seeds]
            body = [*lines, f"return ({''.join(f'{each}, ' for each in sums)})"]
            python = loops.define(f"derivative_of_{function.name}", names, body, source.scope)
            cores = (
                *[()] * len(leading),
                *(tuple(map(str, input_cores[at])) for at in writer.passed),
                *[()] * len(seeds),
            )
            signature = CoreSignature("", cores, ((),) * len(rows))
            options = replace(function.options, signature=signature)
            if not grad:  # A function may throw beyond the edge of its domain.
                options = replace(options, errors="nan", retries=(differences.ABOVE, differences.BELOW))
            function.derived[key] = ElementFunction(PythonCallee(python), options)
    return Derivative(function.derived[key], tuple(leading), writer.passed)
