"""Edits to globals and statics: those whose value comes from the host, and those built at run time."""

import re

from cppyy_cuda.rewrite import functions, lexer
from cppyy_cuda.rewrite.edits import Edit, insert
from cppyy_cuda.rewrite.model import Variable

_PUNCTUATION = re.compile("[;{}]")
_STORAGE = ("static", "inline", "constinit", "thread_local", "__thread", "extern")


def says(variable: Variable, *words: str) -> bool:
    return any(token.text in words for token in variable.tokens if token.start < variable.name_at)


def _initialiser_at(variable: Variable) -> int:
    after = [token for token in variable.tokens if token.start > variable.name_at]
    at, in_declarator = 0, False
    while at < len(after):
        text = after[at].text
        if text in ("=", "{") or text == "(" and not in_declarator:
            return after[at].start
        in_declarator = text != "]" and text != "["  # as after the `)` of `(*f)`, or after `__attribute__`
        at = (lexer.partner(after, at) or at) + 1 if text in ("(", "[") else at + 1
    return variable.end


def _declarator(variable: Variable, storage: str) -> list[Edit]:
    """Make the declaration stand without its initialiser, under other storage keywords."""
    text = variable.file.text
    head = [token for token in variable.tokens if token.start < variable.name_at]
    outside = [head[at] for at in lexer.outermost(head)]
    edits = [Edit(token.start, token.end) for token in outside if token.text in _STORAGE]
    if not text[max(variable.start - 20, 0) : variable.start].rstrip().endswith('"C"'):
        edits.append(insert(variable.start, f"{storage} "))
    for token, following in zip(outside, [*outside[1:], None], strict=True):
        if token.text == "auto":
            bare = variable.type_name.rstrip("&* ") if following else variable.type_name
            edits.append(Edit(token.start, token.end, f"cppyy_cuda::Type<{bare}>"))
        if token.text in ("struct", "union") and following and following.text == "{":
            edits.append(insert(token.end, f" cppyy_cuda_unnamed_{token.start} "))  # an extern needs a type with a name
    after = [token for token in variable.tokens if token.start > variable.name_at]
    if [token.text for token in after[:2]] == ["[", "]"]:
        edits.append(insert(after[0].end, str(variable.count)))
    return edits


def leave_undefined(variable: Variable, namespace: str = "") -> list[Edit]:
    """Turn a definition into a declaration. If the kernel uses it, the linker then misses its symbol."""
    if variable.out_of_line:
        return [functions.remove(variable)]
    initialiser = Edit(_initialiser_at(variable), variable.end)
    edits = [*_declarator(variable, "static" if variable.owner else "extern"), initialiser]
    return [*_wrapped(variable, namespace), *edits] if namespace and not variable.owner else edits


def _statement_end(variable: Variable) -> int:
    depth = 0
    for mark in _PUNCTUATION.finditer(variable.file.code, variable.end):
        if mark[0] == ";" and depth <= 0:
            return mark.end()
        depth += (mark[0] == "{") - (mark[0] == "}")
    return variable.end


def _wrapped(variable: Variable, namespace: str) -> list[Edit]:
    """Keeps a file's static apart from another file's of the same name, now that it is no longer static."""
    opening = f'extern "C++" {{ inline namespace {namespace} {{ '
    return [insert(variable.start, opening), insert(_statement_end(variable), " } }")]


def _as_type(variable: Variable, then: str) -> list[Edit]:
    """Turn the declaration into a typedef of its type, and add `then`, where `{type}` and `{value}` may stand."""
    text, at = variable.file.text, _initialiser_at(variable)
    alias = f"cppyy_cuda_{variable.name}_{variable.name_at}"
    tokens = lexer.code(text, at, variable.end)
    value = lexer.one_line(tokens)
    if value.startswith("="):
        value = value[1:].strip()
        value = value if value.startswith("{") else f"({value})" if not variable.count else f"{{{value}}}"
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


# A lambda that captures nothing cannot depend on the first call's arguments, which differ from thread to thread.
_ONCE = "cppyy_cuda::once<{type}>([](void* cppyy_cuda_place) { ::new (cppyy_cuda_place) {type}{value}; })"


def build_once(local: Variable) -> list[Edit]:
    if local.type_name.endswith("&"):
        return [Edit(token.start, token.end) for token in local.tokens if token.text == "static"][:1]
    return _as_type(local, f"{{type}}& {local.name} = {_ONCE};")


def refer_to_symbol(local: Variable, symbol: str) -> list[Edit]:
    return _as_type(local, f"{{type}}& {local.name} = *({{type}}*){symbol};")


def build_on_use(static: Variable) -> list[Edit]:
    """Makes a file's static, which cannot be read from the host, a function of the same name, and each use a call."""
    if static.scalar and static.const:
        getter = f"static {{type}} {static.name}() {{ return {{type}}{{value}}; }}"
    else:
        getter = f"static {{type}}& {static.name}() {{ return {_ONCE}; }}"
    # With a second overload, a use that libclang did not find is an error, and not a function's address.
    edits = _as_type(static, f"{getter} static void {static.name}(cppyy_cuda::Never);")
    return edits + [insert(at + len(static.name), "()") for at in static.uses]
