"""Resolves a call of a C++ function, method, class or callable object.

In come the types of the callee and the arguments. The call is spelled as one or more C++ patterns, with keywords put in
order, and the compiler picks the overload. Before that, functors.py and borrowing.py find C++ types for the Python
functions and the NumPy records among the arguments. After it, two corrections make the choice cppyy's: an array becomes
a view where a template's body needs more than a pointer, and text goes to a string before a `bool`.
"""

import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from numba import types

from cppyy_cuda.cxx import type_names
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import borrowing, functors, mismatch
from cppyy_cuda.jit.inference.arguments import Arguments, OperandSource
from cppyy_cuda.jit.inference.operation import Operation, calling
from cppyy_cuda.jit.types import EntityType, MethodType, ObjectType, TemporaryType, as_object
from cppyy_cuda.reflect import calls, definitions, entities, keywords, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.entities import ClassTemplate, Function, Namespace, TypeName
from cppyy_cuda.reflect.expressions import Expression, Form

_POINTING = (Form.DATA, Form.SIZED)


@dataclass(frozen=True)
class _Spelled:
    """A call as C++ patterns, of which the first valid one counts."""

    function: Function
    arguments: Arguments
    fixed: int  # The first so many placeholders are those of a method's object.
    patterns: list[str]

    def attempt(self) -> Call | None:
        return self.arguments.attempt(self.patterns, self.fixed) if self.patterns else None


@dataclass(frozen=True)
class _Request:
    """A call to be resolved. The callee is operand 0, and `names` are the keywords of the last arguments."""

    callee: EntityType | MethodType
    given: tuple[types.Type, ...]
    names: tuple[str, ...]

    @property
    def operands(self) -> list[tuple[types.Type, OperandSource]]:
        return [(ty, OperandSource(1 + i)) for i, ty in enumerate(self.given)]

    @property
    def label(self) -> str:
        """A text that no other call has, from which the classes that question the compiler get their names."""
        return f"{self.callee.key} {self.given} {self.names}"

    def spell(self, known: functors.Functors, borrowed: borrowing.Known) -> _Spelled:
        """Spells the call, given the functors for its Python functions and the classes that its arrays borrow."""
        arguments = Arguments(functors=dict(known), borrowed=borrowed)
        this = arguments.add(self.callee, OperandSource(0)) if isinstance(self.callee, MethodType) else ""
        fixed = len(arguments.placeholders)
        texts = [arguments.add(*operand) for operand in self.operands]
        count = len(texts) - len(self.names)
        texts, by_name = texts[:count], dict(zip(self.names, texts[count:], strict=True))
        function, head = _callee(self.callee, this)
        arguments.refer_to(function)
        if self.names and function.cuda_edition:
            raise Refusal(
                f"{function.name} comes from cudadef, whose parameters have no names here: pass them in order"
            )
        made = getattr(self.callee, "entity", None)
        if isinstance(made, TypeName) and isinstance(made.type, cpp.Class) and made.type.aggregate:
            return _Spelled(function, arguments, fixed, _aggregate(made.type, head, texts, by_name))
        if isinstance(made, TypeName) and made.boxed and len(texts) == 1:
            return _Spelled(function, arguments, fixed, [f"{head}(cppyy_cuda::as<{head}>({texts[0]}))"])
        if self.names:
            lists = list(keywords.orderings(function, texts, by_name, arguments.type_list(fixed)))
        else:
            lists = [_listed(function, texts)]
        patterns = [f"{head}({text or ('' if fixed else '$...$')})" for text in lists]
        if not self.names and self._may_be_unbound(function):
            patterns = _static_or_unbound(function, texts)
        elif texts and self._may_be_unbound(function):
            lists = list(keywords.orderings(function, texts[1:], by_name, arguments.type_list(1)))
            patterns += [f"{_unbound(function, texts[0])}({text})" for text in lists]
        return _Spelled(function, arguments, fixed, patterns)

    def _may_be_unbound(self, function: Function) -> bool:
        """Says whether the call may be `Base.f(derived)`, which calls the base's own method on its first argument."""
        is_of_class = function is getattr(self.callee, "entity", None) and isinstance(function.scope, TypeName)
        return is_of_class and bool(self.given and as_object(self.given[0]))

    def expression(self, known: functors.Functors, borrowed: borrowing.Known, *, if_valid: bool) -> Expression | None:
        """Returns the valid spelling. If there is none, it returns the first one, or with `if_valid` None."""
        spelled = self.spell(known, borrowed)
        with contextlib.suppress(Refusal):
            if valid := spelled.attempt():
                return valid.expression
        if if_valid or not spelled.patterns:
            return None
        return spelled.arguments.expression(spelled.patterns[0])

    def classes_for(self, *, rows: bool) -> borrowing.Known | None:
        """Returns the classes that the arguments borrow, or None if none can."""
        wanted = borrowing.candidates(self.operands, rows=rows)
        spell = functools.partial(self.expression, {}, if_valid=True)
        return borrowing.discover(self.label, wanted, spell) if wanted else None

    def resolve(self, borrowed: borrowing.Known) -> tuple[_Spelled, Call | None]:
        """Returns the spelling, and the call that the compiler accepts, which is None if no overload fits."""
        known = functors.discover(
            self.label, self.given, lambda known: self.expression(known, borrowed, if_valid=False)
        )
        spelled = self.spell(known, borrowed)
        try:
            valid = spelled.attempt()
        except Refusal:
            # To deduce a result, the compiler reads the template's body, where a pointer may not do.
            placeholders = [
                replace(placeholder, form=Form.VIEW) if placeholder.rank else placeholder
                for placeholder in spelled.arguments.placeholders
            ]
            viewing = replace(spelled, arguments=replace(spelled.arguments, placeholders=placeholders))
            with contextlib.suppress(Refusal):
                if placeholders != spelled.arguments.placeholders and (valid := viewing.attempt()):
                    return viewing, valid
            raise
        return spelled, valid and _with_text_as_text(spelled.function, _with_views_where_needed(valid))


def call(callee: EntityType | MethodType, given: Sequence[types.Type], names: Sequence[str] = ()) -> Operation:
    """Returns the operation for `callee(*given)`, where the last arguments have the keywords `names`.

    Raises `Refusal`, with the candidates, if no overload takes the arguments.
    """
    request = _Request(callee, tuple(given), tuple(names))
    _refuse_adoption(callee, given)
    spelled, valid = request.resolve(request.classes_for(rows=False) or {})
    if not valid and (borrowed := request.classes_for(rows=True)):
        spelled, valid = request.resolve(borrowed)
    if not valid:
        raise Refusal(mismatch.explain(spelled.function, spelled.arguments, spelled.fixed, names, spelled.patterns))
    if isinstance(callee, EntityType) and isinstance(callee.entity, TypeName) and callee.entity.boxed:
        return replace(calling(valid, spelled.arguments), type=ObjectType(callee.entity.type), wraps=True)
    return calling(valid, spelled.arguments)


def _refuse_adoption(callee: EntityType | MethodType, given: Sequence[types.Type]) -> None:
    """Refuses `make_shared[T](obj)` and `make_unique[T](obj)`, by which cppyy takes over `obj` and makes no copy."""
    function = getattr(callee, "entity", None)
    is_maker = isinstance(function, Function) and function.name.startswith(("std::make_shared", "std::make_unique"))
    this = as_object(given[0]) if is_maker and len(given) == 1 else None
    if this and not isinstance(this, TemporaryType) and function.template_arguments == f"<{this.ctype.spelling}>":  # type: ignore[union-attr]
        raise Refusal(
            f"cppyy would hand this very {this.ctype.name} to the smart pointer, which compiled code cannot do. "
            "Pass the constructor's arguments, or a copy."
        )


def _listed(function: Function, texts: Sequence[str]) -> str:
    """Joins the arguments. If `__overload__` chose an overload, each is converted to that one's parameter."""
    chosen = function.parameters
    if chosen is None:
        return ", ".join(texts)
    typed = [f"cppyy_cuda::passed<{ctype}>({text})" for ctype, text in zip(chosen, texts, strict=False)]
    # One argument too many must not go to another overload.
    return ", ".join(typed if len(texts) <= len(chosen) else [*typed, f"({texts[-1]}).has_no_parameter"])


def _unbound(function: Function, this: str) -> str:
    """Spells a class's own method of the object `this`, up to its parentheses."""
    assert isinstance(function.scope, TypeName)
    keyword = "template " if function.template_arguments else ""
    return f"{this}.{function.scope.type.spelling}::{keyword}{function.unqualified}{function.template_arguments}"


def _static_or_unbound(function: Function, texts: Sequence[str]) -> list[str]:
    """Spells `Class.f(x, ...)` as a call of a static method, and then as one of a method of `x`."""
    assert isinstance(function.scope, TypeName)
    owner, name = function.scope.type.spelling, f"{function.unqualified}{function.template_arguments}"
    keyword = "template " if function.template_arguments else ""
    static = f"cppyy_cuda::Once<{owner}, decltype({texts[0]})>::type::{keyword}{name}({_listed(function, texts)})"
    unbound = f"{_unbound(function, texts[0])}({_listed(function, texts[1:])})"
    if function.parameters and len(texts) > len(function.parameters):
        return [unbound]
    return [static, unbound]


def _aggregate(cls: cpp.Class, head: str, texts: list[str], by_name: dict[str, str]) -> list[str]:
    """Spells the ways to make an aggregate from these values."""
    if by_name:
        return list(keywords.designated(cls, texts, by_name))
    listed = ", ".join(texts)
    return [*keywords.padded(cls, texts), f"{head}({listed or '$...$'})", f"{head}{{{listed}}}"]


def _callee(callee: EntityType | MethodType, this: str) -> tuple[Function, str]:
    """Returns the overload set, and the C++ text before the parentheses. `this` is the text of a method's object."""
    if isinstance(callee, MethodType):
        function = callee.function
        if function.unqualified == "operator()" and not function.template_arguments:
            return function, this
        keyword = "template " if function.template_arguments else ""
        access = "->" if callee.through_pointer else "."
        return function, f"{this}{access}{keyword}{function.unqualified}{function.template_arguments}"
    match entity := callee.entity:
        case Function():
            return entity, entity.spelling
        case TypeName():
            entities.refuse_override(entity, "__init__", "__new__")
            name = type_names.unqualified(entity.name)
            return Function(entity, name), f"cppyy_cuda::Type<{entity.type.spelling}>"
        case ClassTemplate():
            return Function(Namespace("", entity.cuda_edition), entity.name), entity.spelling
    raise Refusal(f"{entity.name} cannot be called")


def _respelled(original: Call, expression: Expression) -> Call | None:
    """Returns the call with another expression, if that is valid."""
    with contextlib.suppress(Refusal):
        if valid := probe.first_valid([expression]):
            return Call(expression, valid[1], original.given)
    return None


def _with_views_where_needed(original: Call) -> Call:
    """Passes arrays as views or spans if the body of the chosen template does not compile with pointers.

    A parameter of any type `T` first gets a pointer to a contiguous array, which has no `size()`, for example.
    """
    placeholders = original.expression.placeholders
    if not any(placeholder.form in _POINTING and placeholder.rank for placeholder in placeholders):
        return original

    def in_form(form: Form, positions: Sequence[int]) -> Expression:
        changed = (
            replace(placeholder, form=form) if i in positions else placeholder
            for i, placeholder in enumerate(placeholders)
        )
        return replace(original.expression, placeholders=tuple(changed))

    arrays = [i for i, placeholder in enumerate(placeholders) if placeholder.form in _POINTING and placeholder.rank]
    if calls.instantiates(original.expression):
        return original
    for form in (Form.VIEW, Form.SPAN):
        takers = [i for i in arrays if _respelled(original, in_form(form, [i]))]
        for positions in dict.fromkeys([tuple(arrays), tuple(takers), *((i,) for i in takers)]):
            other = _respelled(original, in_form(form, positions)) if positions else None
            if other and calls.instantiates(other.expression):
                return other
    return original


def _with_text_as_text(function: Function, chosen: Call) -> Call:
    """Sends a C string to the overload for `std::string` or `string_view`, as cppyy does, where C++ picks `bool`."""
    texts = [
        i
        for i, placeholder in enumerate(chosen.expression.placeholders)
        if placeholder.form in (Form.TEXT, Form.VALUE)
        and isinstance(placeholder.type, cpp.Pointer)
        and placeholder.type.to.name == "char"
    ]
    if not texts or not any(re.search(r"\(.*\bbool\b", signature) for signature in entities.signatures(function)):
        return chosen
    for i in texts:
        pattern, edition = chosen.expression.pattern, chosen.expression.cuda_edition
        trials = [f"{definitions.helpers('text')}::only_text(${i}$)"]
        trials += [f"cppyy_cuda::passed<std::{name}>(${i}$)" for name in ("string", "string_view")]
        if calls.exactly([pattern.replace(f"${i}$", trials[0])], chosen.expression.placeholders, edition):
            continue
        other = calls.exactly(
            [pattern.replace(f"${i}$", trial) for trial in trials[1:]], chosen.expression.placeholders, edition
        )
        if other is None:
            raise Refusal(f"{function.name} would take this text as a bool")
        chosen = replace(other, given=chosen.given)
    return chosen
