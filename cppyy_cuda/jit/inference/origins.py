"""What can be told of a function's variables before they have types."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from numba import types

from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.body import Body, kind, operands_of, value_of
from cppyy_cuda.jit.types import is_ours

UNKNOWN = object()


class Origins:
    def __init__(self, body: Body, arguments: tuple[types.Type, ...]) -> None:
        self.definitions = body.definitions()
        self.uses: dict[str, list[Any]] = defaultdict(list)
        pending = []
        for statement in body.statements():
            for variable in operands_of(statement):
                self.uses[variable.name].append(statement)
            if _brings_cpp(value_of(statement), arguments):
                pending.append(statement.target.name)
        self._from_cpp: set[str] = set()
        while pending:
            if (name := pending.pop()) not in self._from_cpp:
                self._from_cpp.add(name)
                pending += [use.target.name for use in self.uses[name] if kind(use) == "Assign"]

    @property
    def has_cpp(self) -> bool:
        return bool(self._from_cpp)

    def may_be_cpp(self, variable: Any) -> bool:
        return variable.name in self._from_cpp

    def statement(self, variable: Any) -> Any:
        """Gives the one statement that computes a variable's value, or None."""
        seen = set()
        while len(found := self.definitions.get(variable.name, [])) == 1 and variable.name not in seen:
            if kind(found[0].value) != "Var":
                return found[0]
            seen.add(variable.name)
            variable = found[0].value
        return None

    def unnamed(self, variable: Any) -> Any:
        """Gives the expression that is written right where the variable is used, or None."""
        found = self.definitions.get(variable.name, [])
        is_unnamed = len(found) == 1 and len(self.uses[variable.name]) == 1 and numba_ir.is_temporary(variable.name)
        return found[0].value if is_unnamed else None

    def constant(self, variable: Any) -> Any:
        """Gives the Python value of a literal, a global or a module's attribute, and otherwise UNKNOWN."""
        value = value_of(self.statement(variable))
        if kind(value) in ("Const", "Global", "FreeVar"):
            return value.value
        if kind(value) == "getattr" and not self.may_be_cpp(value.value):
            owner = self.constant(value.value)
            if inspect.ismodule(owner) or inspect.isclass(owner):
                return getattr(owner, value.attr, UNKNOWN)
        return UNKNOWN

    def is_cpp_call(self, value: Any) -> bool:
        if kind(value) != "call" or not self.may_be_cpp(value.func):
            return False
        return not references.is_compiled(self.constant(value.func))

    def readers(self, variable: Any) -> Iterator[Any]:
        """Gives the statements that use a value, under any name that holds nothing else."""
        for use in self.uses[variable.name]:
            if kind(value_of(use)) == "Var" and len(self.definitions[use.target.name]) == 1:
                yield from self.readers(use.target)
            else:
                yield use

    def goes_only_to_cpp(self, variable: Any) -> bool:
        """Says whether a value is used as an argument of C++ and for nothing else, alone or in a list or a tuple."""
        readers = list(self.readers(variable))
        return bool(readers) and all(map(self._hands_to_cpp, readers))

    def _hands_to_cpp(self, statement: Any) -> bool:
        value = value_of(statement)
        if kind(value) in ("build_list", "build_tuple"):
            return self.goes_only_to_cpp(statement.target)
        return self.is_cpp_call(value)


def _brings_cpp(value: Any, arguments: tuple[types.Type, ...]) -> bool:
    if kind(value) == "Arg":
        return is_ours(arguments[value.index])
    return kind(value) in ("Global", "FreeVar") and references.may_give_cpp(value.value)
