"""Edits to globals and statics: those whose value comes from the host, and those built at run time."""

import itertools
import re

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert, moved
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.rewrite import functions

_PUNCTUATION = re.compile("[;{}]")
_STORAGE = ("static", "inline", "constinit", "thread_local", "__thread", "extern")


def says(variable: VariableDefinition, *identifiers: str) -> bool:
    return any(token.text in identifiers for token in variable.tokens if token.start < variable.name_at)


def _initialiser_at(variable: VariableDefinition) -> int:
    after = [token for token in variable.tokens if token.start > variable.name_at]
    at, in_declarator = 0, False
    while at < len(after):
        text = after[at].text
        if text in ("=", "{") or text == "(" and not in_declarator:
            return after[at].start
        in_declarator = text != "]" and text != "["  # as after the `)` of `(*f)`, or after `__attribute__`
        at = (lexer.partner(after, at) or at) + 1 if text in ("(", "[") else at + 1
    return variable.end


def _declarator(variable: VariableDefinition, storage: str) -> list[Edit]:
    """Make the declaration stand without its initialiser, under other storage keywords."""
    text = variable.file.text
    head = [token for token in variable.tokens if token.start < variable.name_at]
    outside = [head[at] for at in lexer.outermost(head, lexer.after_template_heads(head))]
    edits = [Edit(token.start, token.end) for token in outside if token.text in _STORAGE]
    if not text[max(variable.start - 20, 0) : variable.start].rstrip().endswith('"C"'):
        specifiers_at = head[lexer.after_template_heads(head)].start if head else variable.start
        edits.append(insert(specifiers_at, f"{storage} "))
    for token, following in itertools.zip_longest(outside, outside[1:]):
        if token.text == "auto":
            bare = variable.type_name.rstrip("&* ") if following else variable.type_name
            edits.append(Edit(token.start, token.end, f"cppyy_cuda::Type<{bare}>"))
        if token.text in ("struct", "union") and following and following.text == "{":
            edits.append(insert(token.end, f" cppyy_cuda_unnamed_{token.start} "))  # an extern needs a type with a name
    after = [token for token in variable.tokens if token.start > variable.name_at]
    if [token.text for token in after[:2]] == ["[", "]"]:
        edits.append(insert(after[0].end, str(variable.count)))
    return edits


def leave_undefined(variable: VariableDefinition, namespace: str = "") -> list[Edit]:
    """Turn a definition into a declaration. If the kernel uses it, the linker then misses its symbol."""
    if variable.out_of_line:
        return [functions.remove(variable)]
    if [token.text for token in variable.tokens[:3]] == ["template", "<", ">"]:
        return [_as_primary(variable)]
    initialiser = Edit(_initialiser_at(variable), variable.end)
    edits = [*_declarator(variable, "static" if variable.owner else "extern"), initialiser]
    return [*_wrapped(variable, namespace), *edits] if namespace and not variable.owner else edits


def _as_primary(specialisation: VariableDefinition) -> Edit:
    """A specialisation cannot be `extern`. The template's own declaration serves, if it gives the same type."""
    name_at, end = specialisation.name_at, _initialiser_at(specialisation)
    ctype = lexer.one_line([t for t in specialisation.tokens[3:] if t.start < name_at and t.text not in _STORAGE])
    name = lexer.one_line([token for token in specialisation.tokens if name_at <= token.start < end])
    return Edit(
        specialisation.start, specialisation.end, f"static_assert(cppyy_cuda::is_same<decltype({name}), {ctype}>)"
    )


def _statement_end(variable: VariableDefinition) -> int:
    depth = 0
    for mark in _PUNCTUATION.finditer(variable.file.code, variable.end):
        if mark[0] == ";" and depth <= 0:
            return mark.end()
        depth += (mark[0] == "{") - (mark[0] == "}")
    return variable.end


def _wrapped(variable: VariableDefinition, namespace: str) -> list[Edit]:
    """Keeps a file's static apart from another file's of the same name, now that it is no longer static."""
    opening = f'extern "C++" {{ inline namespace {namespace} {{ '
    return [insert(variable.start, opening), insert(_statement_end(variable), " } }")]


def _as_type(variable: VariableDefinition, then: str) -> list[Edit]:
    """Turn the declaration into a typedef of its type, and add `then`, where `{type}` and `{value}` may stand."""
    text, at = variable.file.text, _initialiser_at(variable)
    alias = f"cppyy_cuda_{variable.name}_{variable.name_at}"
    value = moved(at + text.startswith("=", at), variable.end) if at < variable.end else ""
    if _is_copy_initialised(variable):
        value = f"{{{value}}}" if variable.count else f"({value})"
    edits = _declarator(variable, "typedef")
    if says(variable, "auto") and variable.templated:
        deduced = f"cppyy_cuda::Unreferenced<decltype({value})>"
        edits = [Edit(e.start, e.end, deduced) if text[e.start : e.end] == "auto" else e for e in edits]
    return [
        *edits,
        Edit(variable.name_at, variable.name_at + len(variable.name), alias),
        Edit(at, variable.end),
        insert(_statement_end(variable), " " + then.replace("{type}", alias).replace("{value}", value or "()")),
    ]


def _storage(name: str) -> str:
    """Without `used`, the optimiser may take a variable that no code writes for its zeros."""
    stored = "typename cppyy_cuda::Stored<{type}>::type"
    contents = f"{{{{}}, 0, &cppyy_cuda::type_tag<{stored}>}}"
    return f"static __device__ __attribute__((used)) cppyy_cuda::Static<{stored}> {name} = {contents};"


def _is_copy_initialised(variable: VariableDefinition) -> bool:
    tokens = lexer.code(variable.file.text, _initialiser_at(variable), variable.end)
    return len(tokens) > 1 and tokens[0].text == "=" and tokens[1].text != "{"


def _initialisation(variable: VariableDefinition, name: str) -> str:
    """A lambda that captures nothing cannot depend on the first call's arguments, which differ between threads."""
    build = "::new (cppyy_cuda_place) {type}{value};"
    if _is_copy_initialised(variable) and not variable.scalar and not variable.count:
        # In parentheses, NVRTC would build an aggregate elsewhere, copy it and destroy the first.
        build = "::new (cppyy_cuda_place) cppyy_cuda::Whole<{type}>{[]() -> {type} { return {value}; }()};"
    if variable.is_reference:  # This does not compile for a temporary, which would not last.
        build = "*(typename cppyy_cuda::Stored<{type}>::type*)cppyy_cuda_place = &{value};"
    return f"cppyy_cuda::initialise<struct {name}_tag>({name}, [](void* cppyy_cuda_place) {{ {build} }});"


def _value_in(variable: VariableDefinition, name: str) -> str:
    return f"*{'*' if variable.is_reference else ''}(typename cppyy_cuda::Stored<{{type}}>::type*)&{name}"


def in_storage(local: VariableDefinition, name: str, *, with_initialiser: bool) -> list[Edit]:
    """Makes a static local a reference to storage that the host can fill."""
    initialisation = _initialisation(local, name) if with_initialiser else ""
    keyword = "" if local.is_reference else "static"
    reference = f"{keyword} {{type}}& {local.name} = {_value_in(local, name)};"
    return _as_type(
        local, f"{_storage(name)} {reference if keyword else ''} {initialisation} {'' if keyword else reference}"
    )


def build_on_use(static: VariableDefinition, name: str) -> list[Edit]:
    """Makes a file's static, which cannot be read from the host, a function of the same name, and each use a call."""
    body = f"{_storage(name)} {_initialisation(static, name)} return {_value_in(static, name)};"
    # With a second overload, a use that libclang did not find is an error, and not a function's address.
    overload = f"static void {static.name}(cppyy_cuda::Never);"
    edits = _as_type(static, f"static {{type}}& {static.name}() {{ {body} }} {overload}")
    return edits + [Edit(at, at + len(static.name), f"{static.name}()") for at in static.uses]


def keep_in_memory(static: VariableDefinition) -> Edit:
    """The optimiser then leaves each write to it in place, for the link to find."""
    return insert(static.start, "__device__ ")
