"""Makes the edits to a function's definition: adds a specifier, stubs it or removes it.

A declaration from the outline comes in, and edits to its file's text go out. `render` decides which edits each gets.
`remove` also serves for declarations that are not functions.
"""

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

MOST_TOKENS_INLINED = 600
_ENDINGS = frozenset({"abort", "exit"})


def _specifiers_at(function: Declaration) -> int | None:
    """Gives the offset at which a specifier may be put, if that is plain to see."""
    tokens, at = function.tokens, TokenCursor(function.tokens).after_template_heads()
    if at >= len(tokens) or not tokens[at].text.isidentifier() or tokens[at].text in ("requires", "extern"):
        return None
    return tokens[at].start


def qualify(function: FunctionDefinition) -> list[Edit]:
    """Adds `__device__`. Where that is not done, NVRTC's `-default-device` has the same effect."""
    at = _specifiers_at(function)
    return [] if at is None or function.head_identifiers & {"__device__", "__global__"} else [insert(at, "__device__ ")]


def is_large_or_cold(function: FunctionDefinition) -> bool:
    """Says whether a library's function is not worth inlining: it is large, or a void one that may end the process.

    A function that says itself how it is to be inlined is neither.
    """
    is_cold = function.returns == "void" and not _ENDINGS.isdisjoint(function.identifiers)
    is_large = function.end - function.start > MOST_TOKENS_INLINED and len(function.tokens) > MOST_TOKENS_INLINED
    return (is_cold or is_large) and not any(
        "inline" in name or name == "constexpr" for name in function.head_identifiers
    )


def can_stay_out_of_line(function: Declaration) -> bool:
    """Says whether `prevent_inlining` has an effect on a function."""
    insists = any("always_inline" in name or "forceinline" in name for name in function.head_identifiers)
    return not insists and "consteval" not in function.head_identifiers and _specifiers_at(function) is not None


def prevent_inlining(function: Declaration) -> list[Edit]:
    """Marks a function `noinline`, unless it insists on being inlined."""
    at = _specifiers_at(function)
    return [insert(at, "__attribute__((noinline)) ")] if at is not None and can_stay_out_of_line(function) else []


def _deduces_result(function: FunctionDefinition) -> bool:
    """Says whether the result type is deduced from the body.

    An `auto` among the parameters only makes a template, and one before `->` only holds the result's place.
    """
    head = function.tokens[: function.body]
    outer = [head[at].text for at in TokenCursor(head).outermost()]
    result = outer[outer.index("->") :] if "->" in outer[: len(outer) - 1] and "operator" not in outer else outer
    return "auto" in result or "decltype" in result and "auto" in function.head_identifiers


def keeps_type_without_body(function: FunctionDefinition) -> bool:
    """Says whether the function can be stubbed: its result type is written, or libclang has deduced a number."""
    return function.body is not None and (bool(function.deduced) or not _deduces_result(function))


def can_be_left_out(function: FunctionDefinition) -> bool:
    """Says whether a function that is not reached can be stubbed with no effect on types or constant expressions."""
    if function.templated:
        return False
    is_constant = function.head_identifiers & {"constexpr", "consteval"}
    return not is_constant and keeps_type_without_body(function)


def can_be_cut(function: Declaration) -> bool:
    """Says whether a function that is to become a stop can lose its body. A constructor, for one, cannot."""
    assert isinstance(function, FunctionDefinition)
    is_constant = function.head_identifiers & {"constexpr", "consteval"}
    return not is_constant and not function.is_constructor and keeps_type_without_body(function)


def begin_with(function: FunctionDefinition, statement: str) -> list[Edit]:
    """Puts a statement before all others in the body, except for evaluation at compile time."""
    opener = TokenCursor(function.tokens).partner(len(function.tokens) - 1)
    guarded = f"if (!__builtin_is_constant_evaluated()) {{ {statement} }}"
    return [] if opener is None else [insert(function.tokens[opener].end, guarded)]


def declare_only(function: FunctionDefinition) -> Edit:
    """Turns a definition into a prototype. A member that is defined outside its class is removed, as it has one."""
    if function.out_of_line or function.body is None:
        return remove(function)
    return Edit(function.tokens[function.body].start, function.end, ";")


def stub(function: FunctionDefinition, statement: str) -> Edit:
    """Replaces the body with `statement`, which marks that the kernel must not get there.

    A constructor is only declared instead, as its member initialisers can neither stay nor go.
    """
    if function.is_constructor or function.body is None:  # Its member initialisers can neither stay nor go.
        return declare_only(function)
    result = f" return cppyy_cuda::Type<{function.deduced}>();" if function.deduced else ""
    return Edit(function.tokens[function.body].start, function.end, f"{{ {statement}{result} }}")


def make_inline(function: FunctionDefinition) -> list[Edit]:
    """Adds `inline` to an exported function, since an inline function is compiled only if it is called."""
    at = _specifiers_at(function)
    is_inline = function.head_identifiers & {"inline", "__inline", "__inline__", "__forceinline__"}
    is_special = function.is_constructor or function.name == "main"
    return [insert(at, "inline ")] if function.exported and at is not None and not is_inline and not is_special else []


def make_external(template: FunctionDefinition) -> list[Edit]:
    """Removes `static` from a function template that is not a member.

    NVRTC puts a static function in a namespace of its own, so the symbols of its static locals would not be the host's.
    """
    head = [template.tokens[at] for at in TokenCursor(template.tokens[: template.body]).outermost()]
    return [] if template.owner else [Edit(token.start, token.end) for token in head if token.text == "static"]


def remove(declaration: Declaration) -> Edit:
    """Removes a declaration of any kind.

    A class is emptied, an alias names a placeholder type, and an enumerator loses its value. They keep their names so
    that functions which have them in their signatures can stay declared.
    """
    if declaration.kind == Kind.CLASS and declaration.class_end:
        head = TokenCursor(declaration.tokens)
        colon = head.next_of(":", 0)
        return Edit(
            head.tokens[colon].start if head.text(colon) == ":" else declaration.end, declaration.class_end, "{}"
        )
    if declaration.kind == Kind.ENUMERATOR:
        return Edit(declaration.start, declaration.end, declaration.name)
    start, end = _whole_span(declaration)
    if declaration.kind == Kind.ALIAS and declaration.tokens[0].text != "template":
        return Edit(start, end, f"using {declaration.name} = cppyy_cuda::Lost<{declaration.start}>")
    return Edit(start, end)


def _whole_span(declaration: Declaration) -> tuple[int, int]:
    """Widens libclang's extent, which may leave out template heads, attributes, `friend` and a linkage."""
    code, start, end = declaration.file.code, declaration.start, declaration.end
    before = lexer.code(
        declaration.file.text, max(code.rfind(mark, max(start - 2000, 0), start) for mark in ";{}") + 1, start
    )
    while len(before) > 1 and before[1].text == ":":  # This is an access specifier.
        del before[:2]
    if before and before[0].text in ("template", "extern", "friend", "[", "__attribute__", "__extension__"):
        start = before[0].start
    if code[end : end + 200].lstrip().startswith(("__attribute", "[[", "=")) and not code.endswith("}", 0, end):
        end = code.index(";", end)
    return start, end
