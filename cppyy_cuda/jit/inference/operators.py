"""Operators, truth and conversions to numbers, for C++ operands.

Each Python operator is spelled as the C++ operator that cppyy maps it to, and the compiler finds the overload. Each
public function returns an `Operation`, or None if no operand is C++, and raises `Refusal` if C++ has no such operator.
"""

import contextlib
import operator
from collections.abc import Callable
from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import text
from cppyy_cuda.jit.inference.arguments import Arguments, is_integer
from cppyy_cuda.jit.inference.operation import Operation, calling, demand, is_cpp, on, refuse_override
from cppyy_cuda.jit.types import EntityType, ObjectType, PositionType, as_object, present
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.expressions import Form
from cppyy_cuda.reflect.session import session

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "mod": "%", "and": "&", "or": "|", "xor": "^"}
_SYMBOLS |= {"lshift": "<<", "rshift": ">>"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
BINARY = {getattr(operator, f"__{name}__"): (name, symbol) for name, symbol in (_SYMBOLS | _COMPARISONS).items()}
IN_PLACE = {getattr(operator, f"i{name}"): getattr(operator, f"__{name}__") for name in _SYMBOLS}
UNARY: dict[Callable[..., object], tuple[str, str]] = {
    operator.neg: ("neg", "-"),
    operator.pos: ("pos", "+"),
    operator.invert: ("invert", "~"),
}
TESTS = (bool, operator.truth, operator.not_)
_CONVERSIONS: dict[type, tuple[str, ...]] = {
    int: ("static_cast<long>($0$)", *(f"long($0$.operator {t}())" for t in ("int", "unsigned", "unsigned long"))),
    float: ("static_cast<double>($0$)", "double($0$.operator float())"),
    complex: ("static_cast<std::complex<double>>($0$)",),
}


def _operator(arguments: Arguments, pattern: str, fixed: int) -> Call | None:
    """Returns the valid call for an operator's pattern, or None.

    If Cling has none, NVRTC is asked, as `cudadef` code may have operators for a type that both know, such as float4.
    """
    call = arguments.attempt([pattern], fixed)
    if call is None and any("operator" in chunk.source or "#include" in chunk.source for chunk in session.cuda_chunks):
        with contextlib.suppress(Refusal):
            return replace(arguments, cuda_edition=arguments.cuda_edition or session.cuda_edition).attempt(
                [pattern], fixed
            )
    return call


def binary(function: Callable[..., object], left: types.Type, right: types.Type) -> Operation | None:
    """Describes a binary or an in-place operator. Without an `operator+=`, `a += b` is `a = a + b`, as in Python."""
    name, symbol = BINARY[IN_PLACE.get(function, function)]
    if name in _COMPARISONS and (compared := text.compare(symbol, left, right)):
        return compared
    if name in ("eq", "ne") and (compared := _compare_positions(symbol, left, right)):
        return compared
    if not (is_cpp(left) or is_cpp(right)):
        return None
    refuse_override(left, f"__{name}__")
    refuse_override(right, f"__r{name}__")
    arguments, (a, b) = on(left, right)
    if function in IN_PLACE and as_object(left):
        refuse_override(left, f"__i{name}__")
        if call := _operator(arguments, f"{a} {symbol}= {b}", fixed=1):
            return _in_place(left, call, arguments)
    has_object = as_object(left) or as_object(right)
    if call := _operator(arguments, f"{a} {symbol} {b}", fixed=2 if has_object else 0):
        return calling(call, arguments)
    # cppyy compares addresses where there is no operator==.
    if name in ("eq", "ne") and (same := identical(left, right, symbol=symbol)):
        return same
    why = arguments.why_not(f"{a} {symbol} {b}")
    raise Refusal(f"C++ has no operator{symbol} for ({', '.join(arguments.shown)}):\n  {why}")


def _compare_positions(symbol: str, left: types.Type, right: types.Type) -> Operation | None:
    """Compares a result of `find` as a signed number, so that npos equals both -1 and the largest size_t."""
    if not any(isinstance(ty, PositionType) for ty in (left, right)) or not (is_integer(left) and is_integer(right)):
        return None
    arguments, (a, b) = on(left, right)
    return demand(arguments, [f"long({a}) {symbol} long({b})"], "cannot compare", fixed=2)


def _in_place(left: types.Type, call: Call, arguments: Arguments) -> Operation:
    """Describes `a += b`. If the operator returns nothing or `a`'s class by reference, the result is `a` itself."""
    result, pattern = call.result, call.expression.pattern
    gives_left = result.reference and result.type == call.given[0].type
    if result.type != cpp.Void() and not gives_left:
        return calling(call, arguments)
    if gives_left:
        pattern = f"cppyy_cuda::in_place($0$, {pattern})"
    call = Call(replace(call.expression, pattern=pattern), cpp.Result(cpp.Void()), call.given)
    return Operation(present(left), call, tuple(arguments.sources), is_first_operand=True)


def identical(left: types.Type, right: types.Type, *, symbol: str) -> Operation | None:
    """Describes a comparison of two objects' addresses, or of one with a null pointer. `symbol` is == or !=."""
    operands = [ObjectType(this.ctype) if (this := as_object(ty)) else ty for ty in (left, right)]
    if not all(isinstance(ty, ObjectType | types.NoneType | EntityType) for ty in operands):
        return None
    arguments, (a, b) = on(*operands)
    if not {a, b} <= {"$0$", "$1$", "nullptr"}:
        return None
    arguments.placeholders = [replace(placeholder, form=Form.POINTER) for placeholder in arguments.placeholders]
    call = arguments.exactly(f"(void*){a} {symbol} (void*){b}")
    return calling(call, arguments) if call else None


def unary(function: Callable[..., object], operand: types.Type) -> Operation | None:
    """Describes `-x`, `+x` or `~x`."""
    if not is_cpp(operand):
        return None
    name, symbol = UNARY[function]
    refuse_override(operand, f"__{name}__")
    arguments, (x,) = on(operand)
    if call := _operator(arguments, f"{symbol}{x}", fixed=1):
        return calling(call, arguments)
    return demand(arguments, [f"{symbol}{x}"], f"C++ has no unary operator{symbol} for {arguments.shown[0]}")


def to_number(kind: type, operand: types.Type) -> Operation | None:
    """Describes `kind(operand)`, where `kind` is int, float or complex."""
    if text.is_text(operand):
        if kind is not int:
            raise Refusal(f"{kind.__name__}() of text is not supported in compiled code. ord() gives a letter's code.")
        return text.apply("{text}::to_integer({0})", operand)
    if not is_cpp(operand):
        return None
    refuse_override(operand, f"__{kind.__name__}__")
    arguments, _ = on(operand)
    return demand(arguments, _CONVERSIONS[kind], f"{kind.__name__}() cannot take a {arguments.shown[0]}")


def to_number_type(target: types.Type, operand: types.Type) -> Operation | None:
    """Describes `float32(operand)` and its like, which go through Python's own conversion, as NumPy's do."""
    if not as_object(operand):
        return None
    if isinstance(target, types.Boolean):
        return truth(bool, operand)
    kind = int if isinstance(target, types.Integer) else complex if isinstance(target, types.Complex) else float
    converted = to_number(kind, operand)
    assert converted
    return Operation(target, is_first_operand=True, prepared=((0, converted),))


def truth(function: Callable[..., object], operand: types.Type) -> Operation | None:
    """Describes `bool(x)` or `not x`.

    As in cppyy, null is false. Any other object is tested by its `operator bool`, or else its `size()`, or is true.
    """
    negation = "!" if function is operator.not_ else ""
    # Numba's own test of an optional value comes back here for the value inside.
    if isinstance(operand, types.Optional):
        return None
    if text.is_text(operand):
        return text.apply(f"{negation}!{{0}}.is_done()", operand)
    if not is_cpp(operand):
        return None
    refuse_override(operand, "__bool__", "__len__")
    this = as_object(operand)
    arguments, (x,) = on(operand)
    if this is None or isinstance(this.ctype, cpp.Scalar):
        return demand(arguments, [f"{negation}bool({x})"], "no truth value")
    arguments.placeholders[0] = replace(arguments.placeholders[0], form=Form.POINTER)
    exists = f"{x} && " if this.nullable else ""
    # The third is valid only for a pointer to a function.
    tests = (f"{x}->operator bool()", f"{x}->size() != 0", f"cppyy_cuda::is_set({x})", "true")
    call = arguments.exactly(*(f"{negation}bool({exists}{test})" for test in tests))
    assert call
    return calling(call, arguments)
