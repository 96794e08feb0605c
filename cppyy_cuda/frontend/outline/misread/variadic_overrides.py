"""Finds the virtual functions with a `...` that are called through a thunk.

An override of a function from a second or a virtual base is called through a thunk that adjusts `this`, and one with
a covariant result may be too. NVRTC's thunk does not pass the variable arguments on.
"""

from collections.abc import Iterator

from clang.cindex import Cursor, CursorKind

from cppyy_cuda.frontend.outline.model import File, Kind
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a
from cppyy_cuda.frontend.outline.variadic_calls import ELLIPSIS

_REASON = "NVRTC would lose the variable arguments of this override: make its base the first, or take a va_list"


def needing_thunks(text: ParsedText, file: File) -> Iterator[tuple[int, str]]:
    """Gives an offset in the body of each such function, with the reason."""
    for function in (each for each in file.declarations if each.virtual and each.kind == Kind.FUNCTION):
        if ellipsis := ELLIPSIS.search(text.code, function.start, text.code.find("{", function.start)):
            method = text.cursor_at(ellipsis.end() - 1)
            if is_a(method, CursorKind.CXX_METHOD) and method.type.is_function_variadic():
                if _needs_a_thunk(method, method.semantic_parent, is_adjusted=False):
                    yield function.end - 1, _REASON


def _needs_a_thunk(method: Cursor, cls: Cursor, *, is_adjusted: bool) -> bool:
    """Says whether a call of `method` through a base of `cls` may need a thunk.

    `is_adjusted` says that `cls` itself may not be at offset 0 in the method's own class.
    """
    bases = (child for child in cls.get_children() if is_a(child, CursorKind.CXX_BASE_SPECIFIER))
    for index, specifier in enumerate(bases):
        is_virtual = any(token.spelling == "virtual" for token in specifier.get_tokens())
        is_moved = is_adjusted or index > 0 or is_virtual
        base = specifier.type.get_canonical().get_declaration()
        members = list(base.get_children())
        if not members and is_moved:  # libclang shows no members of an instantiated template.
            return True
        for member in (each for each in members if each.spelling == method.spelling and each.is_virtual_method()):
            if is_moved or member.result_type.get_canonical() != method.result_type.get_canonical():
                return True
        if _needs_a_thunk(method, base, is_adjusted=is_moved):
            return True
    return False
