"""What a call means: of a function, a method, a class or a callable object."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import functors
from cppyy_cuda.jit.inference.arguments import Arguments, Source
from cppyy_cuda.jit.inference.operations import Operation, calling, refuse_override
from cppyy_cuda.jit.types import (
    EntityType,
    MethodType,
    ObjectType,
    as_object,
    present,
)
from cppyy_cuda.reflect import definitions, entities, keywords
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import ClassTemplate, Function, Namespace, TypeName
from cppyy_cuda.reflect.holes import Expression

Operand = tuple[types.Type, Source]


def call(callee: types.Type, positional: Sequence[Operand], named: Mapping[str, Operand]) -> Operation | None:
    """The callee is operand 0."""
    callee = present(callee)
    if this := as_object(callee):
        refuse_override(callee, "__call__")
        callee = MethodType(this, Function(TypeName(this.ctype), "operator()"), False)
    if not isinstance(callee, EntityType | MethodType):
        return None
    given = tuple(ty for ty, _ in (*positional, *named.values()))

    def spelled(known: dict[types.Type, functors.Functor]) -> Expression | None:
        arguments = Arguments(functors=known)
        _, fixed, patterns = _spell(callee, positional, named, arguments)
        with contextlib.suppress(Refusal):
            if found := arguments.attempt(patterns, fixed):
                return found.expression
        return Expression(patterns[0], tuple(arguments.holes)) if patterns else None

    arguments = Arguments(functors=functors.discover(f"{callee.key} {given} {list(named)}", given, spelled))
    function, fixed, patterns = _spell(callee, positional, named, arguments)
    if not patterns or not (found := arguments.attempt(patterns, fixed)):
        raise Refusal(_no_match(function, arguments, fixed, list(named), patterns))
    if isinstance(callee, EntityType) and isinstance(callee.entity, TypeName) and callee.entity.boxed:
        return replace(calling(found, arguments), type=ObjectType(callee.entity.type))
    return calling(found, arguments)


def _spell(
    callee: EntityType | MethodType, positional: Sequence[Operand], named: Mapping[str, Operand], arguments: Arguments
) -> tuple[Function, int, list[str]]:
    """The overload set, how many holes are its object's, and the ways to write the call."""
    this = arguments.add(callee, Source(0)) if isinstance(callee, MethodType) else ""
    fixed = len(arguments.holes)
    texts = [arguments.add(*argument) for argument in positional]
    by_name = {name: arguments.add(*argument) for name, argument in named.items()}
    function, heads = _callee(callee, this)
    if named and definitions.is_cuda(function.spelling):
        raise Refusal(f"{function.name} comes from cudadef, whose parameters have no names here: pass them in order")
    lists = (
        list(keywords.orderings(function, texts, by_name, arguments.type_list(fixed))) if named else [", ".join(texts)]
    )
    patterns = [f"{head}({text or '$...$' * (not fixed)})" for text in lists for head in heads]
    made = callee.entity if isinstance(callee, EntityType) and isinstance(callee.entity, TypeName) else None
    if made and isinstance(made.type, cpp.Class) and made.type.aggregate:
        if named:
            patterns = list(keywords.designated(made.type, texts, by_name))
        else:
            patterns = [*keywords.padded(made.type, texts), *patterns, f"{heads[0]}{{{lists[0]}}}"]
    if made and isinstance(made.type, cpp.Scalar | cpp.Enum):
        patterns = (
            [f"cppyy_cuda::Type<{heads[0]}>(cppyy_cuda::as<{heads[0]}>({lists[0]}))"]
            if made.boxed and texts
            else patterns
        )
    return function, fixed, patterns


def _callee(callee: EntityType | MethodType, this: str) -> tuple[Function, list[str]]:
    """The overload set, and the ways to spell what comes before the parentheses."""
    if isinstance(callee, MethodType):
        function = callee.function
        keyword = "template " * bool(function.template_arguments)
        access = "->" if callee.through_pointer else "."
        member = f"{this}{access}{keyword}{function.unqualified}{function.template_arguments}"
        is_plain_call = function.unqualified == "operator()" and not keyword
        return function, [this if is_plain_call else member]
    match entity := callee.entity:
        case Function():
            return entity, [entity.spelling]
        case TypeName():
            entities.refuse_override(entity, "__init__", "__new__")
            name = entity.name.partition("<")[0].rpartition("::")[2]
            return Function(entity, name), [f"cppyy_cuda::Type<{entity.type.spelling}>"]
        case ClassTemplate():
            return Function(Namespace(""), entity.name), [entity.spelling]
    raise Refusal(f"{entity.name} cannot be called")


def _no_match(function: Function, arguments: Arguments, fixed: int, names: list[str], patterns: list[str]) -> str:
    given = arguments.shown[fixed:]
    given[len(given) - len(names) :] = [
        f"{n}={t}" for n, t in zip(names, given[len(given) - len(names) :], strict=False)
    ]
    candidates = entities.signatures(function)
    lines = [f"no overload of {function.name} takes these arguments." + " The candidates are:" * bool(candidates)]
    lines += [f"  {number}. {text}" for number, text in enumerate(candidates[:12], 1)]
    lines += [f"  ... and {len(candidates) - 12} more"] * (len(candidates) > 12)
    lines.append(f"Given: ({', '.join(given)})")
    why = arguments.why_not(patterns[0]) if patterns else "no candidate has parameters of these names"
    return "\n".join([*lines, f"C++ says: {why}"])
