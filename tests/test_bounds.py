"""The interval arithmetic of jit/lowering/bounds.py against Python's own, on seeded random expressions and loops."""

import itertools
import operator
import random

import pytest
from numba import types
from numba.core import ir
from numba.core.registry import cpu_target

from cppyy_cuda.jit.backends.backend import CPU
from cppyy_cuda.jit.body import Body
from cppyy_cuda.jit.lowering.bounds import Bounds, Interval

LOC = ir.Loc("bounds", 1)
SHIFTS = [operator.lshift, operator.rshift]
DIVISIONS = [operator.floordiv, operator.mod]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor, *SHIFTS, *DIVISIONS]


class Program:
    """Builds typed IR in one block. An input is a variable with a given interval."""

    def __init__(self):
        self.block, self.inputs = ir.Block(ir.Scope(None, LOC), LOC), {}
        self.body = Body(CPU, {0: self.block}, {}, {})

    def define(self, value, ty=types.int64):
        variable = self.body.variable(ty, LOC)
        self.block.append(ir.Assign(value, variable, LOC))
        return variable

    def input(self, values):
        variable = self.body.variable(types.int64, LOC)
        self.inputs[variable.name] = Interval(min(values), max(values))
        return variable

    def interval_of(self, variable):
        bounds = Bounds(self.body)
        bounds.known.update(self.inputs)
        return bounds.of(variable)


def some_values(rng, places):
    first = rng.choice(places) + rng.randint(-6, 6)
    return [min(max(value, -(2**63)), 2**63 - 1) for value in range(first, first + rng.randint(1, 6))]


def wrapped(value, ty):
    return (value - ty.minval) % 2**ty.bitwidth + ty.minval


@pytest.mark.parametrize("function", OPERATORS, ids=lambda function: function.__name__)
def test_an_operation_stays_in_its_interval(function):
    rng, places = random.Random(function.__name__), [0, 0, 0, 9, -9, 2**31, -(2**31), 2**63, -(2**63)]
    for _ in range(300):
        left = some_values(rng, places)
        right = some_values(rng, [6, 50] if function in SHIFTS else places)
        ty, program = rng.choice([types.int64, types.int64, types.int32]), Program()
        result = program.define(ir.Expr.binop(function, program.input(left), program.input(right), LOC), ty)
        least, greatest = program.interval_of(result)
        for a, b in itertools.product(left, right):
            if b or function not in DIVISIONS:
                assert least <= wrapped(function(a, b), ty) <= greatest, (a, b, ty)


@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.and_, operator.rshift, *DIVISIONS])
def test_what_is_not_negative_is_known_to_be_so(function):
    program = Program()
    result = program.define(ir.Expr.binop(function, program.input([0, 99]), program.input([1, 7]), LOC))
    assert program.interval_of(result).least >= 0


def test_the_index_of_a_loop_stays_in_its_interval():
    rng, non_negative = random.Random(1), 0
    context = cpu_target.typing_context
    context.refresh()
    type_of_range = context.resolve_value_type(range)
    for _ in range(500):
        program, arguments = Program(), [some_values(rng, [0, 0, 12, -12]) for _ in range(rng.randint(1, 3))]
        function = program.define(ir.Global("range", range, LOC), type_of_range)
        call = ir.Expr.call(function, list(map(program.input, arguments)), (), LOC)
        iterator = program.define(ir.Expr.getiter(program.define(call, types.range_state64_type), LOC), types.none)
        index = program.define(ir.Expr.pair_first(program.define(ir.Expr.iternext(iterator, LOC), types.none), LOC))
        least, greatest = program.interval_of(index)
        non_negative += least >= 0
        for chosen in itertools.product(*arguments):
            if chosen[2:] != (0,):
                assert all(least <= value <= greatest for value in range(*chosen)), chosen
    assert non_negative > 100
