"""Rewrites untyped IR so that the types will show what only the spelling of an argument tells.

cppyy moves from `f(T())` and not from `f(x)`, and takes a list as an initialiser list, but Numba's types do not tell
these apart. So this pass wraps such arguments in calls of markers, or replaces them:

    f(T())                 f(TEMPORARY(T(), ...))
    f([1, 2])              f((1, 2))
    f(lambda v: a * v)     f((ADAPTED, dispatcher, (a,)))
    f(a_local_array)       f(SHAPED(a_local_array, its_shape, f))
    obj.grade == "A"       LETTER(obj.grade) == "A"
    any(container)         ANY(container)

It also refuses `try` in a kernel, and cppyy's own functions, such as `cppyy.cppdef`.
"""

import ctypes
import dis
import inspect
import operator
from collections.abc import Sequence
from typing import TypeGuard

import cppyy
import numba
import numpy as np

import cppyy_cuda
from cppyy_cuda.jit import references, refusals
from cppyy_cuda.jit.backends import dispatchers, numba_ir
from cppyy_cuda.jit.backends.protocols import Dispatcher, IRNode, IRStmt, IRVar
from cppyy_cuda.jit.body import Body, is_kind, is_var, kind, value_of
from cppyy_cuda.jit.inference import adapters
from cppyy_cuda.jit.inference.origins import Origins
from cppyy_cuda.jit.types import Marker
from cppyy_cuda.reflect import entities

# Numba has no meaning for these, or none for C++ operands, and would refuse before it asks.
_MARKED = (
    (any, Marker.ANY),
    (all, Marker.ALL),
    (ctypes.byref, Marker.BYREF),
    (cppyy_cuda.dtype, Marker.DTYPE),
    (numba.carray, Marker.CARRAY),
    (numba.farray, Marker.FARRAY),
)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.contains)


def _has_no_value_at_run_time(value: object) -> bool:
    """Says whether a constant is a module, a class or a function of Python's, which not every back end can pass."""
    is_code = inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)
    return not entities.is_cppyys(value) and (is_code or isinstance(value, np.ufunc) or references.is_compiled(value))


class Rewriter:
    """One run of the pass over a function whose globals are `scope`. Running it again changes only what is new."""

    def __init__(self, body: Body, origins: Origins, scope: dict[str, object]) -> None:
        self.body, self.origins, self.scope = body, origins, scope
        self.ir = body.backend.ir
        self.made: list[IRStmt] = []  # These are the statements of the block so far.
        self.closures = {
            statement: statement.value
            for statement in body.statements()
            if is_kind(value_of(statement), "make_function") and origins.goes_only_to_cpp(statement.target)
        }

    def run(self) -> None:
        """Rewrites the function in place. Raises the back end's `TypingError` for what it refuses."""
        for block in self.body.blocks.values():
            self.made = []
            for statement in block.body:
                self.loc = statement.loc
                self._rewrite(statement)
                self.made.append(statement)
            block.body = self.made

    def _value(self, value: IRNode) -> IRVar:
        """Assigns an expression to a new variable, before the current statement."""
        self.made.append(self.body.assign(self.body.variable(None, self.loc), value, self.loc))
        return self.made[-1].target

    def _global(self, value: object) -> IRVar:
        return self._value(self.ir.Global("function", value, self.loc))

    def _call(
        self,
        marker: Marker,
        operands: Sequence[IRVar],
        keywords: Sequence[tuple[str, IRVar]] = (),
        rest: IRVar | None = None,
    ) -> IRNode:
        return self.ir.Expr.call(self._global(marker), list(operands), keywords, self.loc, vararg=rest)

    def _tuple(self, items: Sequence[IRVar]) -> IRVar:
        return self._value(self.ir.Expr.build_tuple(list(items), self.loc))

    def _rewrite(self, statement: IRStmt) -> None:
        origins, value = self.origins, value_of(statement) or statement
        match kind(value):
            case "getattr" if origins.constant(value.value) is cppyy and value.attr not in ("gbl", "nullptr"):
                raise self.body.refuse(f"cppyy.{value.attr} works on the host, and not in compiled code", self.loc)
            case "Global" if self.body.backend.is_cuda and numba_ir.starts_try(value.value):
                raise self.body.refuse("a kernel cannot have try and except, as a throw stops it", self.loc)
            case "Global" | "FreeVar" if references.is_compiled(value.value):
                value.value = self._callable(value.value)
            case "getattr" if references.is_compiled(helper := origins.constant(statement.target)):
                if (own := self._callable(helper)) is not helper:
                    statement.value = self.ir.Global(value.attr, own, self.loc)
            case "build_list" if origins.goes_only_to_cpp(statement.target):
                statement.value = self.ir.Expr.build_tuple(value.items, self.loc)
            case "make_function" if statement in self.closures:
                statement.value = self.ir.Const(None, self.loc)
            case "call" if isinstance(callee := origins.constant(value.func), type(ctypes.c_int)):
                # numba-cuda-mlir has a type of its own for these classes, which cannot be called.
                if (entity := entities.entity(callee)) and (definition := origins.statement(value.func)):
                    definition.value = self.ir.Global(callee.__name__, entities.Proxy(entity), self.loc)
            case "call" if origins.is_cpp_call(value):
                value.args = [self._argument(variable, value.func) for variable in value.args]
                value.kws = [(name, self._argument(variable, value.func)) for name, variable in dict(value.kws).items()]
            case "call" if any(map(origins.may_be_cpp, value.args)) or origins.constant(value.func) is ctypes.byref:
                self._mark_callee(value)
            case "binop" if value.fn in _COMPARISONS:
                value.lhs, value.rhs = self._compared(value.lhs, value.rhs), self._compared(value.rhs, value.lhs)
            case "binop" | "inplace_binop" if origins.may_be_cpp(value.lhs):
                value.rhs = self._temporary(value.rhs, value.lhs)
            case "SetAttr" | "SetItem" if origins.may_be_cpp(statement.target):
                statement.value = self._temporary(statement.value, statement.target)

    def _callable(self, helper: Dispatcher) -> Dispatcher:
        with refusals.as_typing_errors(self.body.backend, self.loc):
            return dispatchers.callable_by(self.body.backend, helper)

    def _mark_callee(self, call: IRNode) -> None:
        """Replaces a callee that is in `_MARKED`, or `isinstance` with a C++ class, by its marker."""
        function = self.origins.constant(call.func)
        makers = self.body.backend.module("np.numpy_support", "np.numpy_support")
        marked = (*_MARKED, (makers.carray, Marker.CARRAY), (makers.farray, Marker.FARRAY))
        marker = next((marker for known, marker in marked if known is function), None)
        if function is isinstance and self.origins.may_be_cpp(call.args[-1]):
            marker = Marker.ISINSTANCE
        if marker and (definition := self.origins.statement(call.func)):
            definition.value = self.ir.Global(marker.value, marker, self.loc)

    def _compared(self, variable: IRVar, other: IRVar) -> IRVar:
        if self.origins.may_be_cpp(variable) and isinstance(self.origins.constant(other), str):
            return self._value(self._call(Marker.LETTER, [variable]))
        return variable

    def _argument(self, variable: IRVar, consumer: IRVar) -> IRVar:
        """Returns the variable to pass in place of one argument of the C++ callee `consumer`."""
        origins = self.origins
        statement, constant = origins.statement(variable), origins.constant(variable)
        value = value_of(statement)
        if statement is not None and statement in self.closures:
            return self._closure(self.closures[statement])
        if not entities.is_cppyys(constant) and inspect.isfunction(constant):
            return self._global(self.body.backend.jit(constant))
        if not entities.is_cppyys(constant) and (inspect.isbuiltin(constant) or isinstance(constant, np.ufunc)):
            return self._adapted(self.body.backend.jit(adapters.of_function(constant)), [])
        cuda = self.body.backend.cuda
        callee = origins.constant(value.func) if is_kind(value, "call") else None
        if value is not None and (callee is cuda.shared.array or callee is cuda.local.array):
            shape = value.args[0] if value.args else dict(value.kws).get("shape")
            return self._value(self._call(Marker.SHAPED, [variable, shape, consumer])) if shape else variable
        if is_kind(written := origins.unnamed(variable), "build_tuple"):
            return self._tuple([self._argument(item, consumer) for item in written.items])
        return self._temporary(variable, consumer)

    def _calls_a_helper_with_cpp(self, value: IRNode | None) -> TypeGuard[IRNode]:
        if not is_kind(value, "call") or not references.is_helper(self.origins.constant(value.func)):
            return False
        return any(map(self.origins.may_be_cpp, value.list_vars()))

    def _temporary(self, variable: IRVar, consumer: IRVar) -> IRVar:
        """Wraps a value that a call or an operator makes in place. Typing decides whether it is a new object."""
        value = self.origins.unnamed(variable)
        while is_kind(value, "Var", "cast"):  # The result of a function that Numba has inlined is copied.
            value = self.origins.unnamed(value if is_var(value) else value.value)
        if self.origins.is_cpp_call(value) or self._calls_a_helper_with_cpp(value):
            operands = [variable, consumer, value.func, *value.args]
            return self._value(self._call(Marker.TEMPORARY, operands, value.kws, value.vararg))
        if is_kind(value, "binop", "unary") and self.origins.may_be_cpp(variable):
            operands = [value.lhs, value.rhs] if is_kind(value, "binop") else [value.value]
            return self._value(self._call(Marker.TEMPORARY, [variable, consumer, self._global(value.fn), *operands]))
        return variable

    def _adapted(self, function: Dispatcher, captures: Sequence[IRVar]) -> IRVar:
        return self._tuple([self._global(Marker.ADAPTED), self._global(function), self._tuple(captures)])

    def _items(self, whole: IRVar | None) -> list[IRVar]:
        """Returns the variables from which a closure's tuple of cells or of defaults is built."""
        if whole is None:
            return []
        built = self.origins.statement(whole)
        assert built
        return list(built.value.items)

    def _closure(self, closure: IRNode) -> IRVar:
        """Returns the adapted function for a `make_function`, with the present values of what it captures."""
        code = closure.code
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount:
            raise self.body.refuse("a function that C++ calls cannot have * or ** parameters", closure.loc)
        stored = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
        if changed := stored.intersection(code.co_freevars):
            raise self.body.refuse(
                f"C++ gets a copy of {min(changed)}, so {code.co_name} cannot assign to it. Write to an array instead.",
                closure.loc,
            )
        # Python reads a captured variable when the function runs, so it is read as late as can be.
        cells = dict(zip(code.co_freevars, map(self._variable_behind, self._items(closure.closure)), strict=True))
        constants = {name: self.origins.constant(variable) for name, variable in cells.items()}
        fixed = {name: value for name, value in constants.items() if _has_no_value_at_run_time(value)}
        captures = [variable for name, variable in cells.items() if name not in fixed]
        defaults = closure.defaults if isinstance(closure.defaults, tuple) else self._items(closure.defaults)
        adapted = adapters.of_closure(code, len(defaults), self.scope, fixed)
        return self._adapted(self.body.backend.jit(adapted), [*captures, *defaults])

    def _variable_behind(self, cell: IRVar) -> IRVar:
        value = self.origins.unnamed(cell)
        return value if is_var(value) else cell
