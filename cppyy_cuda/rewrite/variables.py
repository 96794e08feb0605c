"""Makes the edits to a global or a static local whose initialiser the device cannot simply use.

A variable's definition comes in, and edits to its file's text go out. `statics` decides where each value comes from,
and `render` calls the matching function here. A variable is either left undefined, so that the link finds it and has
the host's value sent, or moved into a `cppyy_cuda::Static` of statics.h, which the host or the device can fill.
"""

import itertools
import re

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert, moved
from cppyy_cuda.frontend.outline.model import Declaration, VariableDefinition
from cppyy_cuda.rewrite import functions

THREAD_STORAGE = ("thread_local", "__thread")
_STORAGE = ("static", "inline", "constinit", *THREAD_STORAGE, "extern")


def says(variable: VariableDefinition, *identifiers: str) -> bool:
    """Says whether one of these keywords comes before the variable's name in its declaration."""
    return not lexer.masked_identifiers(variable.file.code[variable.start : variable.name_at]).isdisjoint(identifiers)


def is_thread_local(variable: VariableDefinition) -> bool:
    """Says whether a variable is declared thread-local."""
    return says(variable, *THREAD_STORAGE)


def without_thread_storage(declaration: Declaration) -> list[Edit]:
    """Makes a thread-local variable an ordinary static, which NVRTC accepts. The link gives each thread a copy."""
    if declaration.identifiers.isdisjoint(THREAD_STORAGE):
        return []
    head = [*itertools.takewhile(lambda token: token.text not in ("=", "{"), declaration.tokens)]
    needs_static = isinstance(declaration, VariableDefinition) and declaration.scope and not says(declaration, "static")
    return [Edit(t.start, t.end, "static" if needs_static else "") for t in head if t.text in THREAD_STORAGE]


def _initialiser_at(variable: VariableDefinition) -> int:
    """Gives the offset of the `=`, `(` or `{` that starts the initialiser, or the variable's end if it has none."""
    after = [token for token in variable.tokens if token.start > variable.name_at]
    code, at, in_declarator = TokenCursor(after), 0, False
    while at < len(after):
        text = after[at].text
        if text in ("=", "{") or text == "(" and not in_declarator:
            return after[at].start
        in_declarator = text != "]" and text != "["  # as after the `)` of `(*f)`, or after `__attribute__`
        at = code.after(at)
    return variable.end


def _declarator(variable: VariableDefinition, storage: str) -> list[Edit]:
    """Replaces the storage class with `storage`, and spells out what the initialiser gave: `auto`, or an extent."""
    text = variable.file.text
    head = [token for token in variable.tokens if token.start < variable.name_at]
    code = TokenCursor(head)
    outside = [head[at] for at in code.outermost(code.after_template_heads())]
    edits = [Edit(token.start, token.end) for token in outside if token.text in _STORAGE]
    if not text[max(variable.start - 20, 0) : variable.start].rstrip().endswith('"C"'):
        specifiers_at = head[code.after_template_heads()].start if head else variable.start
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
    """Turns a definition into a declaration. If the kernel uses it, the link then finds its symbol undefined.

    A file's own static is put in the inline `namespace`, since it is no longer static and could clash with another's.
    """
    if variable.out_of_line:
        return [functions.remove(variable)]
    if [token.text for token in variable.tokens[:3]] == ["template", "<", ">"]:
        return [_as_primary(variable)]
    initialiser = Edit(_initialiser_at(variable), variable.end)
    edits = [*_declarator(variable, "static" if variable.owner else "extern"), initialiser]
    return [*_wrapped(variable, namespace), *edits] if namespace and not variable.owner else edits


def _as_primary(specialisation: VariableDefinition) -> Edit:
    """Replaces a specialisation, which cannot be `extern`, with a check that the template has the same type."""
    name_at, end = specialisation.name_at, _initialiser_at(specialisation)
    ctype = lexer.one_line([t for t in specialisation.tokens[3:] if t.start < name_at and t.text not in _STORAGE])
    name = lexer.one_line([token for token in specialisation.tokens if name_at <= token.start < end])
    return Edit(
        specialisation.start, specialisation.end, f"static_assert(cppyy_cuda::is_same<decltype({name}), {ctype}>)"
    )


def _statement_end(variable: VariableDefinition) -> int:
    """Gives the offset after the semicolon of the declaration, which may declare further variables."""
    code, at = variable.file.code, variable.end
    while (mark := brackets.next_of(";", code, at)) is not None:
        at = mark + 1
        if code[mark] == ";":
            return at
    return variable.end


def _wrapped(variable: VariableDefinition, namespace: str) -> list[Edit]:
    """Puts the whole declaration in an inline namespace. A using-declaration lets it hide a tag of its name still."""
    opening = f'extern "C++" {{ inline namespace {namespace} {{ '
    has_tag = re.search(rf"\b(?:struct|union|enum|class)\s+{variable.name}\b", variable.text)
    closing = f" }} using {namespace}::{variable.name}; }}" if has_tag else " } }"
    return [insert(variable.start, opening), insert(_statement_end(variable), closing)]


def _as_type(variable: VariableDefinition, then: str) -> list[Edit]:
    """Turns the declaration into a typedef of the variable's type, and adds `then` after it.

    In `then`, `{type}` stands for that typedef and `{value}` for the initialiser in brackets.
    """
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
    """Defines the storage. Without `used`, the optimiser may take a variable that no code writes to be zero."""
    stored = "typename cppyy_cuda::Stored<{type}>::type"
    contents = f"{{{{}}, 0, &cppyy_cuda::type_tag<{stored}>}}"
    return f"static __device__ __attribute__((used)) cppyy_cuda::Static<{stored}> {name} = {contents};"


def _is_copy_initialised(variable: VariableDefinition) -> bool:
    tokens = lexer.code(variable.file.text, _initialiser_at(variable), variable.end)
    return len(tokens) > 1 and tokens[0].text == "=" and tokens[1].text != "{"


def _initialisation(variable: VariableDefinition, name: str) -> str:
    """Gives the statement that runs the initialiser once, in the storage of this name.

    Its lambda captures nothing, so an initialiser that depends on the first call's arguments, which differ between
    threads, does not compile.
    """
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
    """Makes a static local a reference to storage called `name`, which the host can fill.

    With `with_initialiser`, the device initialises the storage on first use if the host has not.
    """
    initialisation = _initialisation(local, name) if with_initialiser else ""
    keyword = "" if local.is_reference else "static"
    reference = f"{keyword} {{type}}& {local.name} = {_value_in(local, name)};"
    return _as_type(
        local, f"{_storage(name)} {reference if keyword else ''} {initialisation} {'' if keyword else reference}"
    )


def build_on_use(static: VariableDefinition, name: str) -> list[Edit]:
    """Makes a file's static a function of the same name, and each use of it a call.

    The function initialises the storage called `name` on first use. This is for a static that cannot be read from the
    host.
    """
    body = f"{_storage(name)} {_initialisation(static, name)} return {_value_in(static, name)};"
    # With a second overload, a use that libclang did not find is an error, and not a function's address.
    overload = f"static void {static.name}(cppyy_cuda::Never);"
    edits = _as_type(static, f"static {{type}}& {static.name}() {{ {body} }} {overload}")
    return edits + [Edit(at, at + len(static.name), f"{static.name}()") for at in static.uses]


def keep_in_memory(static: VariableDefinition) -> Edit:
    """Adds `__device__`, so that the optimiser leaves each write to the variable in place, for the link to find."""
    return insert(static.start, "__device__ ")
