"""Replaces each statement of typed IR that has C++ operands with actions.

It is instruction selection, one statement at a time. `Meanings` is asked the same question that typed the statement,
and the `Operation` becomes a `Perform`. Calls of markers become plain assignments or actions of their own. Where C++
takes `a[i]` by reference, the element's address is computed in place of its value.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import refusals
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.protocols import CallSignature, IRLoc, IRNode, IRStmt, IRVar, TargetContext
from cppyy_cuda.jit.body import Body, is_kind, kind, operands_of, value_of
from cppyy_cuda.jit.inference import containers, integers, markers, printing
from cppyy_cuda.jit.inference.arguments import OperandSource
from cppyy_cuda.jit.inference.meaning import Meanings, function_of, is_cpp_callable
from cppyy_cuda.jit.inference.operation import Operation, Substitute
from cppyy_cuda.jit.lowering.actions import Adopt, AdvanceTogether, ArrayOver, ElementAddress, Perform
from cppyy_cuda.jit.lowering.integers import Compute
from cppyy_cuda.jit.types import Marker
from cppyy_cuda.reflect.expressions import Form


class Converter:
    """One run of the pass over a function with these argument types.

    Most methods yield the statements that replace one, and yield none if it stays as it is. They take its `target`.
    """

    def __init__(self, body: Body, context: TargetContext, argument_types: tuple[types.Type, ...]) -> None:
        self.body, self.context, self.argument_types = body, context, argument_types
        self.ir, self.meanings = body.backend.ir, Meanings(context.typing_context)
        self.definitions = body.definitions()
        self.before: dict[int, list[IRStmt]] = {}  # These new statements go before the old one of that id.

    def run(self) -> None:
        """Converts the function in place. A refusal is raised as the back end's `TypingError`, at its statement."""
        replacements = {}
        for statement in self.body.statements():
            with refusals.as_typing_errors(self.body.backend, statement.loc):
                replacements[id(statement)] = list(self.convert(statement))
        for block in self.body.blocks.values():
            block.body = [
                new for old in block.body for new in (*self.before.get(id(old), ()), *(replacements[id(old)] or [old]))
            ]
        self.drop_template_arguments()

    def drop_template_arguments(self) -> None:
        """Removes the constant tuples that were only template arguments.

        The GPU target cannot make all their strings.
        """
        used = {variable.name for statement in self.body.statements() for variable in operands_of(statement)}
        for statement in self.body.statements():
            if (
                is_kind(value_of(statement), "Const")
                and statement.target.name not in used
                and isinstance(statement.value.value, tuple)
            ):
                statement.value = self.body.backend.ir.Expr.null(statement.loc)

    def convert(self, statement: IRStmt) -> Iterator[IRStmt]:
        """Yields the statements that take the place of one, or none if it stays."""
        body, value, what = self.body, value_of(statement), kind(statement)
        if not any(ours.is_ours(body.type_of(variable)) for variable in operands_of(statement)):
            return
        if what == "SetAttr":
            owner, new = statement.target, statement.value
            operation = self.meanings.set_attribute(body.type_of(owner), statement.attr, body.type_of(new))
            yield from self.perform(None, operation, [owner, new], statement.loc)
        elif what in ("SetItem", "StaticSetItem"):
            index = statement.index if what == "SetItem" else statement.index_var
            yield from self.set_item([statement.target, index, statement.value], statement.loc)
        elif what == "Print":
            yield from self.print(statement)
        elif value is not None and hasattr(value, "op"):
            yield from self.expression(statement.target, value)

    def types_of(self, variables: Sequence[IRVar]) -> list[types.Type]:
        return [self.body.type_of(variable) for variable in variables]

    def signature(self, callee: types.Type | str, operands: Sequence[IRVar]) -> CallSignature:
        """Returns the signature of a new call, which type inference has already found to be valid."""
        signature = self.meanings.context.resolve_function_type(callee, self.types_of(operands), {})
        assert signature
        return signature

    def items_of(self, whole: IRVar) -> list[IRStmt]:
        """Returns statements that assign each item of a tuple to a new variable."""
        body, loc = self.body, whole.loc
        return [
            body.assign(body.variable(ty, loc), self.ir.Expr.static_getitem(whole, i, None, loc), loc)
            for i, ty in enumerate(body.type_of(whole))
        ]

    def set_item(self, operands: list[IRVar], loc: IRLoc) -> Iterator[IRStmt]:
        """Converts `container[index] = value`. An object is stored in a NumPy array through the element's address."""
        given = self.types_of(operands)
        operation = self.meanings.function(operator.setitem, given)
        assert not isinstance(operation, Substitute)
        if containers.stores_object(*given):
            element = self.body.variable(given[0].dtype, loc)
            yield self.body.act(element, ElementAddress(given[0].dtype), operands[:2], loc)
            operands = [element, *operands[1:]]
        yield from self.perform(None, operation, operands, loc)

    def print(self, statement: IRStmt) -> Iterator[IRStmt]:
        """Converts each C++ argument of `print` to text, and keeps the statement, which Numba lowers."""
        body, loc = self.body, statement.loc
        yield from (rest := self.items_of(statement.vararg) if statement.vararg else [])
        printed = [*statement.args, *(item.target for item in rest)]
        for describe in (printing.made_text, printing.printable):
            for position, variable in enumerate(printed):
                if operation := self.meanings.of_object(describe, body.type_of(variable)):
                    printed[position] = body.variable(operation.type, loc)
                    yield from self.perform(printed[position], operation, [variable], loc)
        statement.args, statement.vararg = printed, None
        del body.calltypes[statement]
        body.calltypes[statement] = types.none(*self.types_of(printed))
        yield statement

    def expression(self, target: IRVar, value: IRNode) -> Iterator[IRStmt]:
        """Converts `target = value`, by the kind of the expression."""
        loc = value.loc
        match value.op:
            case "call":
                yield from self.call(target, value)
            case "exhaust_iter":
                yield from self.unpack(target, value)
            case "getattr":
                operation = self.meanings.attribute(self.body.type_of(value.value), value.attr)
                yield from self.perform(target, operation, [value.value], loc)
            case "static_getitem":
                if operation := self.meanings.instantiation(self.body.type_of(value.value), value.index):
                    yield from self.perform(target, operation, [value.value], loc)
                elif value.index_var:
                    yield from self.apply(target, operator.getitem, [value.value, value.index_var], value)
            case "getitem":
                yield from self.apply(target, operator.getitem, [value.value, value.index], value)
            case "binop" | "inplace_binop":
                yield from self.apply(target, value.fn, [value.lhs, value.rhs], value)
            case "unary":
                yield from self.apply(target, value.fn, [value.value], value)
            case "getiter" | "iternext":
                yield from self.apply(target, value.op, [value.value], value)

    def call(self, target: IRVar, value: IRNode) -> Iterator[IRStmt]:
        """Converts a call of C++, of a marker or of one of Python's functions."""
        body, loc, keywords = self.body, value.loc, dict(value.kws)
        callee = body.type_of(value.func)
        rest = self.items_of(value.vararg) if value.vararg else []
        operands = [*value.args, *(item.target for item in rest), *keywords.values()]
        if is_cpp_callable(callee):
            operation = self.meanings.call(callee, self.types_of(operands), tuple(keywords))
            statements = list(self.perform(target, operation, [value.func, *operands], loc))
        else:
            statements = list(self.marked(target, value, operands))
            statements = statements or list(self.apply(target, function_of(callee), operands, value))
        if statements:
            yield from (*rest, *statements)

    def marked(self, target: IRVar, call: IRNode, operands: list[IRVar]) -> Iterator[IRStmt]:
        """Converts a call of a marker that has no `Operation`."""
        body, loc, ty = self.body, call.loc, self.body.type_of(target)
        match function_of(body.type_of(call.func)):
            case Marker.ADOPT:
                index = self.definitions[operands[0].name][0].value.index
                yield from self.adopt(target, operands[0], self.argument_types[:index])
            case Marker.SHAPED if ours.marker_of(ty):
                yield body.assign(target, self.ir.Expr.build_tuple([call.func, *operands[:2]], loc), loc)
            case Marker.SHAPED | Marker.TEMPORARY:
                yield body.assign(target, operands[0], loc)
            case Marker.CARRAY | Marker.FARRAY:
                yield body.act(target, ArrayOver(ty), operands[:2], loc)

    def apply(self, target: IRVar, function: object, operands: list[IRVar], value: IRNode) -> Iterator[IRStmt]:
        """Converts `value`, which applies one of Python's functions, operators or pieces of syntax."""
        body, loc, given = self.body, value.loc, self.types_of(operands)
        names = tuple(dict(value.kws)) if value.op == "call" else ()
        if given and ours.marker_of(given[0]) is Marker.ZIP and function in ("getiter", iter):
            yield body.assign(target, operands[0], loc)
        elif given and ours.marker_of(given[0]) is Marker.ZIP and function == "iternext":
            yield body.act(target, AdvanceTogether(), operands, loc)
        elif function is zip and ours.marker_of(body.type_of(target)):
            yield from self.zip(target, operands, loc)
        elif isinstance(meaning := self.meanings.function(function, given, names), Substitute):
            yield from self.substitute(target, meaning, operands, loc)
        elif not meaning and not names and (arithmetic := integers.describe(function, given)):
            yield body.act(target, Compute(arithmetic), operands, loc)
        else:
            yield from self.perform(target, meaning, operands, loc)

    def constant(self, value: object, ty: types.Type, loc: IRLoc) -> IRStmt:
        return self.body.assign(self.body.variable(ty, loc), self.ir.Global("function", value, loc), loc)

    def substitute(self, target: IRVar, replacement: Substitute, operands: list[IRVar], loc: IRLoc) -> Iterator[IRStmt]:
        """Calls the Python function that takes the place of a built-in one."""
        dispatcher = self.body.backend.jit(replacement.function)
        callee = self.meanings.context.resolve_value_type(dispatcher)
        yield (function := self.constant(dispatcher, callee, loc))
        call = self.ir.Expr.call(function.target, operands, (), loc)
        self.body.calltypes[call] = self.signature(callee, operands)
        yield self.body.assign(target, call, loc)

    def zip(self, target: IRVar, sequences: list[IRVar], loc: IRLoc) -> Iterator[IRStmt]:
        """Builds the tuple of `Marker.ZIP` and an iterator for each sequence."""
        body, (marker, *iterators) = self.body, self.body.type_of(target)
        statements = [self.constant(Marker.ZIP, marker, loc)]
        yield statements[0]
        for sequence, iterator in zip(sequences, iterators, strict=True):
            start = self.ir.Expr.getiter(sequence, loc)
            body.calltypes[start] = self.signature("getiter", [sequence])
            statements.append(body.assign(body.variable(iterator, loc), start, loc))
            yield from list(self.convert(statements[-1])) or statements[-1:]
        yield body.assign(target, self.ir.Expr.build_tuple([statement.target for statement in statements], loc), loc)

    def adopt(self, target: IRVar, given: IRVar, earlier: tuple[types.Type, ...]) -> Iterator[IRStmt]:
        """Makes objects of the instances in an argument. `earlier` are the types of the parameters before it."""
        body, ty, loc = self.body, self.body.type_of(given), given.loc
        if isinstance(ty, ours.InstanceType):
            number = sum(isinstance(part, ours.InstanceType) for other in earlier for part in ours.parts(other))
            first_parameter = len(self.context.get_arg_packer(earlier).argument_types)
            yield body.act(target, Adopt(ty, number, first_parameter, body.backend.is_cuda), [given], loc)
        elif isinstance(ty, types.BaseTuple):
            items = [body.variable(markers.adopted(item), loc) for item in ty]
            for i, item in enumerate(items):
                part = body.variable(ty[i], loc)
                yield body.assign(part, body.backend.ir.Expr.static_getitem(given, i, None, loc), loc)
                yield from self.adopt(item, part, (*earlier, *ty.types[:i]))
            yield body.assign(target, body.backend.ir.Expr.build_tuple(items, loc), loc)
        else:
            yield body.assign(target, given, loc)

    def unpack(self, target: IRVar, value: IRNode) -> Iterator[IRStmt]:
        """Converts `a, b = obj` to a tuple of its items, which Numba then takes apart."""
        body, loc = self.body, value.loc
        if items := self.meanings.unpacking(body.type_of(value.value), value.count):
            variables = [body.variable(item.type, loc) for item in items]
            for variable, item in zip(variables, items, strict=True):
                yield body.act(variable, Perform(item), [value.value], loc)
            yield body.assign(target, body.backend.ir.Expr.build_tuple(variables, loc), loc)

    def perform(
        self, target: IRVar | None, operation: Operation | None, operands: list[IRVar], loc: IRLoc
    ) -> Iterator[IRStmt]:
        """Yields the action for an operation, or a plain assignment where its result is just its first operand."""
        if operation is None:
            return
        body, operands = self.body, self.with_references(operation, operands)
        keeps_operand = operation.is_first_operand and operation.type == ours.present(body.type_of(operands[0]))
        if target is not None and keeps_operand and operation.call:
            # As a plain assignment, this lets the object stay in registers.
            yield body.act(None, Perform(replace(operation, type=types.none, is_first_operand=False)), operands, loc)
            yield body.assign(target, operands[0], loc)
        elif (
            target
            and operation.is_first_operand
            and not operation.prepared
            and operation.type == body.type_of(operands[0])
        ):
            yield body.assign(target, operands[0], loc)
        else:
            needs_operands = operation.call or operation.is_first_operand or operation.branches or operation.prepared
            yield body.act(target, Perform(operation), operands if needs_operands else [], loc)

    def with_references(self, operation: Operation, operands: list[IRVar]) -> list[IRVar]:
        """Returns the operands, with an address in place of each array element that C++ takes by reference."""
        wanted = []
        for leaf in operation.leaves:
            placeholders = list(zip(leaf.call.expression.placeholders, leaf.sources, strict=True)) if leaf.call else []
            wanted.append(
                {
                    source
                    for placeholder, source in placeholders
                    if placeholder.form is Form.ELEMENT and isinstance(source, OperandSource)
                }
            )
            for placeholder, source in placeholders:
                if (
                    placeholder.form is Form.MOVED
                    and isinstance(source, OperandSource)
                    and not placeholder.is_temporary
                ):
                    self.refuse_if_named(operands[source.operand], placeholder.name)
        if any(sources != wanted[0] for sources in wanted):
            raise Refusal("one of the classes that this may be takes a number by reference, and another does not")
        addresses = {source.operand: self.element_address(operands, source) for source in sorted(wanted[0])}
        return [addresses.get(position, operand) for position, operand in enumerate(operands)]

    def refuse_if_named(self, variable: IRVar, name: str) -> None:
        """Refuses a call in which C++ would move from an object that Python can still reach."""
        if not is_kind(value_of(self.temporary(variable)), "call", "binop", "unary"):
            raise Refusal(f"C++ would move from this {name}, which is still in use. Pass gbl.std.move(...) of it.")

    def temporary(self, variable: IRVar) -> IRStmt | None:
        """Returns the statement that computes a value written right in a call's parentheses, and otherwise None."""
        assignments = self.definitions.get(variable.name, [])
        return assignments[0] if len(assignments) == 1 and numba_ir.is_temporary(variable.name) else None

    def element_address(self, operands: list[IRVar], source: OperandSource) -> IRVar:
        """Returns a variable with the address of an operand that is written `a[i]`, and refuses any other operand.

        The address is computed where the element was read, since the array or the index may be rebound after that.
        """
        body = self.body
        statement = None if source.path else self.temporary(operands[source.operand])
        value = value_of(statement)
        array = ours.present(body.type_of(value.value)) if is_kind(value, "getitem", "static_getitem") else None
        if value is None or array is None or not (isinstance(array, types.Array) and array.mutable):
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
