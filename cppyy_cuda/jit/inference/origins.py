"""Tells what can be known of a function's variables before they have types, from its def-use chains.

Its main part is a flow-insensitive taint analysis: a variable may be C++ if it is computed from an argument of one of
our types, or from a global or a module's attribute that leads to cppyy. rewriting.py uses that to touch only the code
that concerns C++. A source that it missed would make a temporary an lvalue, and so change the overload.
"""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

from numba import types

from cppyy_cuda import graphs
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.protocols import IRNode, IRStmt, IRVar
from cppyy_cuda.jit.body import Body, is_kind, is_var, operands_of, value_of
from cppyy_cuda.jit.types import is_ours

UNKNOWN = object()  # `Origins.constant` returns this for a value that is not constant.


class Origins:
    """The definitions and the uses of each variable of an untyped function, as they were when this was made."""

    def __init__(self, body: Body, arguments: tuple[types.Type, ...]) -> None:
        self.definitions = body.definitions()
        self.uses: dict[str, list[IRStmt]] = defaultdict(list)
        self._arguments, sources = arguments, []
        for statement in body.statements():
            for variable in operands_of(statement):
                self.uses[variable.name].append(statement)
            if self._brings_cpp(value_of(statement)):
                sources.append(statement.target.name)
        self._from_cpp: set[str] = graphs.reachable(
            sources, lambda name: (use.target.name for use in self.uses[name] if is_kind(use, "Assign"))
        )

    def _brings_cpp(self, value: IRNode | None) -> bool:
        """Says whether an expression is a source of the taint."""
        if is_kind(value, "Arg"):
            return is_ours(self._arguments[value.index])
        return references.may_give_cpp(self._named_by(value))

    def _named_by(self, value: IRNode | None) -> object:
        """Returns the value of a global, or of an attribute of a module of the user's, and otherwise None."""
        if is_kind(value, "Global", "FreeVar"):
            return value.value
        if is_kind(value, "Arg"):
            return getattr(self._arguments[value.index], "pymod", None)
        owner = self._named_by(value_of(self.statement(value.value))) if is_kind(value, "getattr") else None
        is_users = inspect.ismodule(owner) and references.is_users(owner.__name__)
        return getattr(owner, value.attr, None) if value and is_users and not references.leads_to_cpp(owner) else None

    @property
    def has_cpp(self) -> bool:
        """Whether any variable may be C++."""
        return bool(self._from_cpp)

    def may_be_cpp(self, variable: IRVar) -> bool:
        """Says whether a variable's value is computed from something of C++."""
        return variable.name in self._from_cpp

    def statement(self, variable: IRVar) -> IRStmt | None:
        """Returns the one statement that computes a variable's value, behind any copies, and otherwise None."""
        seen = set()
        while len(assignments := self.definitions.get(variable.name, [])) == 1 and variable.name not in seen:
            if not is_var(assignments[0].value):
                return assignments[0]
            seen.add(variable.name)
            variable = assignments[0].value
        return None

    def unnamed(self, variable: IRVar) -> IRNode | None:
        """Returns the expression of a temporary that has one use, as `g(x)` in `f(g(x))`, and otherwise None."""
        assignments = self.definitions.get(variable.name, [])
        is_unnamed = (
            len(assignments) == 1 and len(self.uses[variable.name]) == 1 and numba_ir.is_temporary(variable.name)
        )
        return assignments[0].value if is_unnamed else None

    def constant(self, variable: IRVar) -> object:
        """Returns the Python value of a literal, a global or a module's attribute, and otherwise `UNKNOWN`."""
        value = value_of(self.statement(variable))
        if is_kind(value, "Const", "Global", "FreeVar"):
            return value.value
        if is_kind(value, "getattr") and not self.may_be_cpp(value.value):
            owner = self.constant(value.value)
            if inspect.ismodule(owner) or inspect.isclass(owner):
                return getattr(owner, value.attr, UNKNOWN)
        return UNKNOWN

    def is_cpp_call(self, value: IRNode | None) -> TypeGuard[IRNode]:
        """Says whether an expression is a call whose callee may be C++, and is no Python helper."""
        if not is_kind(value, "call") or not self.may_be_cpp(value.func):
            return False
        return not references.is_helper(self.constant(value.func))

    def readers(self, variable: IRVar) -> Iterator[IRStmt]:
        """Yields the statements that use a variable's value, also through copies that are assigned nothing else."""
        for use in self.uses[variable.name]:
            if is_var(value_of(use)) and len(self.definitions[use.target.name]) == 1:
                yield from self.readers(use.target)
            else:
                yield use

    def goes_only_to_cpp(self, variable: IRVar) -> bool:
        """Says whether a value is used as an argument of C++ and for nothing else, alone or in a list or a tuple."""
        readers = list(self.readers(variable))
        return bool(readers) and all(map(self._hands_to_cpp, readers))

    def _hands_to_cpp(self, statement: IRStmt) -> bool:
        value = value_of(statement)
        if is_kind(value, "build_list", "build_tuple"):
            return self.goes_only_to_cpp(statement.target)
        return self.is_cpp_call(value)
