"""Turns Python's keyword arguments, which C++ lacks, into positional ones.

The C++ texts of a call's arguments go in. For each overload that has parameters of those names, an argument list in its
order comes out, with its defaults in the gaps. For an aggregate, the names are those of members, and an initialiser
comes out.
"""

from collections.abc import Iterator, Mapping, Sequence

from cppyy_cuda.reflect import class_info, definitions, entities, layout, probe, proxies
from cppyy_cuda.reflect.entities import Function, Namespace, TypeName
from cppyy_cuda.reflect.types import Class, digest


def _default(text: str, scope: Namespace | TypeName) -> str:
    """Gives C++ for a default argument. Its names must be looked up in the function's scope, so a helper is defined
    there.
    """
    if text.startswith("{") or not any(character.isalpha() for character in text):
        return text
    name = f"cppyy_cuda_default_{digest(scope.name + text)}"
    getter = f"static decltype(auto) get() {{ return {text}; }}"
    namespace = scope.name.partition("<")[0].rpartition("::")[0] if isinstance(scope, TypeName) else scope.name
    outer = entities.python_scope(Namespace(namespace))
    namespace = namespace if isinstance(scope, Namespace) or outer is not None else ""
    base = f" : {scope.type.spelling}" if isinstance(scope, TypeName) else ""
    helper = f"struct {name}{base} {{ {getter} }};"
    definitions.define(name, f"namespace {namespace} {{ {helper} }}" if namespace else helper)
    return f"{entities.prefix(Namespace(namespace))}{name}::get()"


def _declaring(
    function: Function, argument_types: str
) -> tuple[Namespace | TypeName, list[list[class_info.Parameter]]]:
    """Gives the scope that declares a function, which may be a base class, and the parameters of its overloads."""
    python = entities.python_scope(function.scope)
    inherited = [
        c for c in getattr(python, "__mro__", ())[1:] if isinstance(c, proxies.Scope) and c is not proxies.Instance
    ]
    for scope in (function.scope, *map(entities.scope_of, inherited)):
        name = scope.type.spelling if isinstance(scope, TypeName) else scope.name
        if overloads := class_info.overloads(name, function.unqualified, function.template_arguments, argument_types):
            return scope, overloads
    return function.scope, []


def overloads_of(function: Function, argument_types: str = "") -> list[list[class_info.Parameter]]:
    """Gives the parameters of each overload that Cling knows, a template's as deduced from the `argument_types`."""
    return [] if function.cuda_edition else _declaring(function, argument_types)[1]


def orderings(
    function: Function, positional: Sequence[str], named: Mapping[str, str], argument_types: str
) -> Iterator[str]:
    """Yields each list of arguments, as C++, that a call with keywords could mean.

    `argument_types` lists the types of all its arguments, from which the parameters of a template are deduced.
    """
    scope, overloads = _declaring(function, argument_types)
    for parameters in overloads:
        rest = parameters[len(positional) :]
        if not named.keys() <= {parameter.name for parameter in rest}:
            continue
        used = rest[: 1 + max(i for i, parameter in enumerate(rest) if parameter.name in named)]
        if all(parameter.name in named or parameter.default for parameter in used):
            texts = [named.get(p.name) or _default(p.default, scope) for p in used]
            if len(overloads) > 1:  # the types keep C++ from choosing an overload with other names
                texts = [f"cppyy_cuda::as<{p.type_name}>({text})" for p, text in zip(used, texts, strict=True)]
            yield ", ".join([*positional, *texts])


def _members_with_zeros(cls: Class) -> list[str]:
    """Gives the members of an aggregate that cppyy sets to zero, and not to their defaults, if a call omits them.

    That is all of them if cppyy can take each as an argument, and otherwise none.
    """
    fields = list(layout.fields(cls.spelling))
    simple = all(field.name and field.owner == cls.spelling and not field.member.extents for field in fields)
    overlapping = len({field.offset for field in fields}) < len(fields) and not probe.bit_fields(cls.spelling)
    return [field.name for field in fields] if simple and not overlapping else []


def padded(cls: Class, positional: Sequence[str]) -> Iterator[str]:
    """Yields the initialiser of an aggregate from its first few members, where cppyy would set the rest to zero."""
    if 0 < len(positional) < len(_members_with_zeros(cls)):
        yield from designated(cls, positional, {})


def designated(cls: Class, positional: Sequence[str], named: Mapping[str, str]) -> Iterator[str]:
    """Yields the initialiser of an aggregate from members by position and by name, if it has members of these names."""
    members, zeroed = [field.name for field in layout.fields(cls.spelling)], _members_with_zeros(cls)
    values = dict(zip(members, positional, strict=False))
    if named.keys() <= set(members) - values.keys():
        values |= named
        typed = {name: f"cppyy_cuda::as<decltype({cls.spelling}::{name})>({text})" for name, text in values.items()}
        _, bases = class_info.members(cls.spelling) or ([], [])
        if zeroed and not bases:  # Every member then has a value, so C++17 needs no designators.
            items = [typed.get(name, "{}") for name in members]
        else:
            items = [f".{name} = {typed.get(name, '{}')}" for name in members if name in typed or name in zeroed]
        yield f"{cls.spelling}{{{', '.join(items)}}}"
