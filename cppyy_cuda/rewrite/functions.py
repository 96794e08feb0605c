"""Edits to functions, and to any declaration that has to go."""

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

MOST_TOKENS_INLINED = 600
_ENDINGS = frozenset({"abort", "exit"})


def _specifiers_at(function: FunctionDefinition) -> int | None:
    """Gives the offset at which a specifier may be put, if that is plain to see."""
    tokens, at = function.tokens, lexer.after_template_heads(function.tokens)
    if at >= len(tokens) or not tokens[at].text.isidentifier() or tokens[at].text in ("requires", "extern"):
        return None
    return tokens[at].start


def qualify(function: FunctionDefinition) -> list[Edit]:
    """Adds `__device__`. Where that is not done, NVRTC's `-default-device` has the same effect."""
    at = _specifiers_at(function)
    return [] if at is None or function.head_identifiers & {"__device__", "__global__"} else [insert(at, "__device__ ")]


def keep_apart(function: FunctionDefinition) -> list[Edit]:
    """The linker would inline a library's every function at every call, which can take it minutes."""
    at, identifiers = _specifiers_at(function), function.identifiers
    is_cold = function.returns == "void" and not _ENDINGS.isdisjoint(identifiers)
    is_large = len(function.tokens) > MOST_TOKENS_INLINED
    has_a_wish = any("inline" in word or word == "constexpr" for word in function.head_identifiers)
    if at is None or has_a_wish or not (is_cold or is_large):
        return []
    return [insert(at, "__attribute__((noinline)) ")]


def _deduces_result(function: FunctionDefinition) -> bool:
    """An `auto` among the parameters makes a template, and one before `->` only holds the result's place."""
    head = function.tokens[: function.body]
    outer = [head[at].text for at in lexer.outermost(head)]
    result = outer[outer.index("->") :] if "->" in outer[: len(outer) - 1] and "operator" not in outer else outer
    return "auto" in result or "decltype" in result and "auto" in function.head_identifiers


def keeps_type_without_body(function: FunctionDefinition) -> bool:
    return function.body is not None and (bool(function.deduced) or not _deduces_result(function))


def can_be_left_out(function: FunctionDefinition) -> bool:
    """Says whether its type and its callers' constant expressions would survive the loss of its body."""
    if function.templated:
        return False
    is_constant = function.head_identifiers & {"constexpr", "consteval"}
    return not is_constant and keeps_type_without_body(function)


def declare_only(function: FunctionDefinition) -> Edit:
    if function.out_of_line or function.body is None:
        return remove(function)
    return Edit(function.tokens[function.body].start, function.end, ";")


def stub(function: FunctionDefinition, statement: str) -> Edit:
    """Replaces the body with a statement that the kernel must not get to."""
    if function.is_constructor or function.body is None:  # Its member initialisers can neither stay nor go.
        return declare_only(function)
    result = f" return cppyy_cuda::Type<{function.deduced}>();" if function.deduced else ""
    return Edit(function.tokens[function.body].start, function.end, f"{{ {statement}{result} }}")


def make_inline(function: FunctionDefinition) -> list[Edit]:
    """An inline function is compiled only if it is called."""
    at = _specifiers_at(function)
    is_inline = function.head_identifiers & {"inline", "__inline", "__inline__", "__forceinline__"}
    is_special = function.is_constructor or function.name == "main"
    return [insert(at, "inline ")] if function.exported and at is not None and not is_inline and not is_special else []


def make_external(template: FunctionDefinition) -> list[Edit]:
    """NVRTC puts a static function in a namespace of its own, after which the host's symbols could not be told."""
    head = [template.tokens[at] for at in lexer.outermost(template.tokens[: template.body])]
    return [] if template.owner else [Edit(token.start, token.end) for token in head if token.text == "static"]


def remove(found: Declaration) -> Edit:
    """A type keeps its name, so that the functions which have it in their declarations can stay declared."""
    if found.kind == Kind.CLASS and found.class_end:
        colon = next((found.tokens[at] for at in lexer.outermost(found.tokens) if found.tokens[at].text == ":"), None)
        return Edit(colon.start if colon else found.end, found.class_end, "{}")
    if found.kind == Kind.ENUMERATOR:
        return Edit(found.start, found.end, found.name)
    start, end = _whole_span(found)
    if found.kind == Kind.ALIAS and found.tokens[0].text != "template":
        return Edit(start, end, f"using {found.name} = cppyy_cuda::Lost<{found.start}>")
    return Edit(start, end)


def _whole_span(found: Declaration) -> tuple[int, int]:
    """libclang's extent may leave out template heads, attributes, `friend` and a linkage."""
    code, start, end = found.file.code, found.start, found.end
    before = lexer.code(
        found.file.text, max(code.rfind(mark, max(start - 2000, 0), start) for mark in ";{}") + 1, start
    )
    while len(before) > 1 and before[1].text == ":":  # This is an access specifier.
        del before[:2]
    if before and before[0].text in ("template", "extern", "friend", "[", "__attribute__", "__extension__"):
        start = before[0].start
    if code[end : end + 200].lstrip().startswith(("__attribute", "[[", "=")) and not code.endswith("}", 0, end):
        end = code.index(";", end)
    return start, end
