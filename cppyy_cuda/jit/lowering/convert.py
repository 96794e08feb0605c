"""After type inference: replaces each statement that has C++ operands with an action."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import private
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.body import Body, kind, operands_of, value_of
from cppyy_cuda.jit.inference import calling, operations, typing
from cppyy_cuda.jit.inference.arguments import Source
from cppyy_cuda.jit.inference.operations import Operation
from cppyy_cuda.jit.lowering.actions import Adopt, ElementAddress, Perform
from cppyy_cuda.reflect import dtypes
from cppyy_cuda.reflect.holes import Form


class Converter:
    def __init__(self, body: Body, context: Any, argument_types: tuple[types.Type, ...]) -> None:
        self.body, self.context, self.argument_types = body, context, argument_types
        self.definitions = body.definitions()
        self.before: dict[int, list[Any]] = {}  # new statements, by the id of the old one that they precede

    def run(self) -> None:
        replacements = {}
        for statement in self.body.statements():
            try:
                replacements[id(statement)] = list(self.convert(statement))
            except Refusal as refusal:
                raise self.body.refuse(str(refusal), statement.loc) from None
        for block in self.body.blocks.values():
            block.body = [
                new for old in block.body for new in (*self.before.get(id(old), ()), *(replacements[id(old)] or [old]))
            ]
        self.drop_template_arguments()

    def drop_template_arguments(self) -> None:
        """They are often strings, which the GPU target cannot always make."""
        used = {variable.name for statement in self.body.statements() for variable in operands_of(statement)}
        for statement in self.body.statements():
            if (
                kind(value_of(statement)) == "Const"
                and statement.target.name not in used
                and isinstance(statement.value.value, tuple)
            ):
                statement.value = self.body.flavour.ir.Expr.null(statement.loc)

    def convert(self, statement: Any) -> Iterator[Any]:
        body, value, what = self.body, value_of(statement), kind(statement)
        if what == "SetAttr":
            owner, new = statement.target, statement.value
            operation = operations.set_attribute(body.type_of(owner), statement.attr, body.type_of(new))
            yield from self.perform(None, operation, [owner, new], statement.loc)
        elif what in ("SetItem", "StaticSetItem"):
            index = statement.index if what == "SetItem" else statement.index_var
            yield from self.set_item([statement.target, index, statement.value], statement.loc)
        elif value is not None and hasattr(value, "op"):
            yield from self.expression(statement.target, value)

    def set_item(self, operands: list[Any], loc: Any) -> Iterator[Any]:
        body = self.body
        given = [body.type_of(variable) for variable in operands]
        if typing.stores_object(*given):
            element = body.variable(given[0].dtype, loc)
            yield body.act(element, ElementAddress(given[0].dtype), operands[:2], loc)
            yield from self.perform(None, operations.assign(given[0].dtype, given[2]), [element, operands[2]], loc)
        else:
            yield from self.perform(None, operations.set_item(*given), operands, loc)

    def expression(self, target: Any, value: Any) -> Iterator[Any]:
        type_of, operation, operands = self.body.type_of, None, []
        match value.op:
            case "call":
                yield from self.call(target, value)
            case "exhaust_iter":
                yield from self.unpack(target, value)
            case "getattr":
                operands = [value.value]
                operation = operations.attribute(type_of(value.value), value.attr)
            case "static_getitem" if isinstance(type_of(value.value), ours.EntityType | ours.MethodType):
                operands = [value.value]
                operation = operations.instantiate(type_of(value.value), value.index)
            case "getitem" | "static_getitem":
                operands = [value.value, value.index if value.op == "getitem" else value.index_var]
                operation = operands[1] and operations.get_item(*map(type_of, operands))
            case "binop" | "inplace_binop" | "unary":
                operands = [value.value] if value.op == "unary" else [value.lhs, value.rhs]
                operation = self.builtin(value.fn, operands)
            case "getiter" | "iternext":
                operands = [value.value]
                operation = (operations.iterate if value.op == "getiter" else operations.advance)(type_of(value.value))
        yield from self.perform(target, operation, operands, value.loc)

    def builtin(self, function: Any, operands: list[Any]) -> Operation | None:
        given = [self.body.type_of(variable) for variable in operands]
        if function in (operator.is_, operator.is_not) and all(map(ours.as_object, given)):
            if any(isinstance(ty, types.Optional) for ty in given):
                raise Refusal("`is` cannot compare an object that may be None with another object")
            return operations.identical(given[0], given[1], "==" if function is operator.is_ else "!=")
        if len(given) == 2 and (function in operations.BINARY or function in operations.IN_PLACE):
            return operations.binary(function, *given)
        if len(given) == 2 and function is operator.getitem:
            return operations.get_item(*given)
        # Numba's own test of an optional value comes back here for the value inside.
        is_optional = any(isinstance(ty, types.Optional) for ty in given) and function in (
            bool,
            operator.truth,
            operator.not_,
        )
        return (
            operations.unary(function, *given)
            if len(given) == 1 and function in typing.UNARY and not is_optional
            else None
        )

    def call(self, target: Any, value: Any) -> Iterator[Any]:
        body = self.body
        callee = body.type_of(value.func)
        function = callee.typing_key if isinstance(callee, types.Function) else None
        if function is typing.adopt:
            index = self.definitions[value.args[0].name][0].value.index
            yield from self.adopt(target, value.args[0], self.argument_types[:index])
        elif function is dtypes.dtype:
            yield from self.perform(target, Operation(body.type_of(target)), [], value.loc)
        elif function is not None and not value.vararg:
            yield from self.perform(target, self.builtin(function, list(value.args)), list(value.args), value.loc)
        elif isinstance(ours.present(callee), ours.Callable) or ours.as_object(callee):
            keywords = dict(value.kws)
            operands = [value.func, *value.args, *keywords.values(), *filter(None, [value.vararg])]
            typed = [(body.type_of(variable), Source(i)) for i, variable in enumerate(operands)]
            positional = typed[1 : 1 + len(value.args)]
            if value.vararg:
                positional += [(ty, typed[-1][1].item(i)) for i, ty in enumerate(typed[-1][0])]
            named = dict(zip(keywords, typed[1 + len(value.args) :], strict=False))
            yield from self.perform(target, calling.call(callee, positional, named), operands, value.loc)

    def adopt(self, target: Any, given: Any, earlier: tuple[types.Type, ...]) -> Iterator[Any]:
        """`earlier` are the types of all that comes before it among the parameters."""
        body, ty, loc = self.body, self.body.type_of(given), given.loc
        if isinstance(ty, ours.InstanceType):
            number = sum(isinstance(part, ours.InstanceType) for other in earlier for part in ours.parts(other))
            first_parameter = len(self.context.get_arg_packer(earlier).argument_types)
            yield body.act(target, Adopt(ty, number, first_parameter, body.flavour.is_cuda), [given], loc)
        elif isinstance(ty, types.BaseTuple):
            items = [body.variable(typing.adopted(item), loc) for item in ty]
            for i, item in enumerate(items):
                part = body.variable(ty[i], loc)
                yield body.assign(part, body.flavour.ir.Expr.static_getitem(given, i, None, loc), loc)
                yield from self.adopt(item, part, (*earlier, *ty.types[:i]))
            yield body.assign(target, body.flavour.ir.Expr.build_tuple(items, loc), loc)
        else:
            yield body.assign(target, given, loc)

    def unpack(self, target: Any, value: Any) -> Iterator[Any]:
        body, loc = self.body, value.loc
        if items := operations.unpack(body.type_of(value.value), value.count):
            variables = [body.variable(item.type, loc) for item in items]
            for variable, item in zip(variables, items, strict=True):
                yield body.act(variable, Perform(item), [value.value], loc)
            yield body.assign(target, body.flavour.ir.Expr.build_tuple(variables, loc), loc)

    def perform(self, target: Any, operation: Operation | None, operands: list[Any], loc: Any) -> Iterator[Any]:
        if operation is None:
            return
        operands = list(operands)
        for position, hole in enumerate(operation.call.expression.holes if operation.call else ()):
            source = operation.sources[position]
            if not isinstance(source, Source):
                continue
            if hole.form is Form.ELEMENT:
                operands[source.operand] = self.element_address(operands, source, operation)
            elif hole.form is Form.MOVED and kind(value_of(self.temporary(operands[source.operand]))) not in (
                "call",
                "binop",
                "unary",
            ):
                raise Refusal(
                    f"C++ would move from this {hole.name}, which is still in use. Pass gbl.std.move(...) of it."
                )
        if operation.call and operation.is_first_operand:
            yield self.body.act(
                None, Perform(replace(operation, type=types.none, is_first_operand=False)), operands, loc
            )
            yield self.body.assign(target, operands[0], loc)
        else:
            yield self.body.act(
                target, Perform(operation), operands if operation.call or operation.is_first_operand else [], loc
            )

    def temporary(self, variable: Any) -> Any:
        """The statement that computes a value written directly in a call's parentheses."""
        found = self.definitions.get(variable.name, [])
        return found[0] if len(found) == 1 and private.is_temporary(variable.name) else None

    def element_address(self, operands: list[Any], source: Source, operation: Operation) -> Any:
        body = self.body
        statement = None if source.path else self.temporary(operands[source.operand])
        value = value_of(statement)
        array = ours.present(body.type_of(value.value)) if kind(value) in ("getitem", "static_getitem") else None
        if not (isinstance(array, types.Array) and array.mutable):
            callee = body.type_of(operands[0])
            name = (
                callee.entity.name if isinstance(callee, ours.EntityType) else getattr(callee, "function", callee).name
            )
            raise Refusal(
                f"{name} takes a {'number' if source.path else body.type_of(operands[source.operand])} by reference, "
                "and its write would be lost on a copy. Pass an element of a writable array, as in f(a[i]), "
                "or a ctypes scalar such as ctypes.c_double()."
            )
        address = body.variable(types.CPointer(array.dtype), value.loc)
        index = value.index if value.op == "getitem" else value.index_var
        action = body.act(address, ElementAddress(body.type_of(address)), [value.value, index], value.loc)
        self.before.setdefault(id(statement), []).append(action)
        return address
