"""Finds the arguments that cannot go to a function's `...` as they are.

On the host each takes a whole word, and on the device only its own bytes. So a `size_t` that `printf` is told to print
with `%d` is harmless on the host, and shifts all later arguments on the device. A class is not even put where `va_arg`
reads it. Parsed text comes in, and records for rewrite/workarounds/variadic_arguments.py go out. This runs in a worker.
"""

import re
from collections.abc import Iterator, Set

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.cxx import brackets
from cppyy_cuda.frontend.outline.model import File, VariadicArgument
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a, offset_of

# Each of the C library's formatting functions has the index of its format.
_FORMAT_AT = {"printf": 0, "fprintf": 1, "sprintf": 1, "snprintf": 2}
ELLIPSIS = re.compile(r"\.\.\.\s*\)")
_NAME_BEFORE = re.compile(r"(?<!\w)(\w+)[\s)]*$")
_CONVERSION = re.compile(r"%[-+ #0']*(\*|\d*)(?:\.(\*|\d*))?([hlLqjzt]*)(.)")
_CASTS_ALONE = re.compile(r"(?:[\s()*]|\bconst\b|\bchar\b)*")  # This is all that masking leaves of a literal.
_INTEGERS = range(TypeKind.BOOL.value, TypeKind.LONGLONG.value + 1)
_BY_ADDRESS = [kind.value for kind in (TypeKind.RECORD, TypeKind.COMPLEX, TypeKind.INT128, TypeKind.UINT128)]


def goes_by_address(ctype: Type) -> bool:
    """Says whether variadic.h expects the address of a variable argument of this type."""
    return ctype.get_canonical()._kind_id in _BY_ADDRESS


def function_names(code: str) -> Iterator[str]:
    """Gives the name before each list of parameters that ends in `, ...`. Some may be no function's."""
    for ellipsis in ELLIPSIS.finditer(code):
        if code[max(ellipsis.start() - 20, 0) : ellipsis.start()].rstrip().endswith(","):
            opener = brackets.partner(code, ellipsis.end() - 1) or 0
            if name := _NAME_BEFORE.search(code, max(opener - 100, 0), opener):
                yield name[1]


def arguments_in(file: File, text: ParsedText, names: Set[str]) -> Iterator[VariadicArgument]:
    """Gives such arguments of the calls that name one of these functions, or one of the `printf` family."""
    if not (present := (names | _FORMAT_AT.keys()) & file.identifiers):
        return
    for opening in re.finditer(rf"\b({'|'.join(present)})\s*\(", text.code):
        closer = brackets.partner(text.code, opening.end() - 1)
        if closer is None or text.code.find(",", opening.end(), closer) < 0:
            continue
        if is_a(call := text.cursor_at(closer), CursorKind.CALL_EXPR) and call.referenced is not None:
            arguments = [argument for argument in call.get_arguments() if argument is not None]
            if opening[1] in names:
                yield from _classes(call.referenced, arguments)
            elif call.referenced.semantic_parent.spelling not in file.namespaces:
                yield from _mismatched_integers(arguments[_FORMAT_AT[opening[1]] :], file)


def _span(argument: Cursor) -> tuple[int, int]:
    return offset_of(argument.extent.start), offset_of(argument.extent.end)


def _classes(callee: Cursor, arguments: list[Cursor]) -> Iterator[VariadicArgument]:
    """A function with no code reads no argument, but may be one of a trait's overloads, so templates are left alone."""
    ctype = callee.type.get_canonical()
    ctype = ctype.get_pointee() if ctype._kind_id == TypeKind.POINTER.value else ctype
    if ctype._kind_id == TypeKind.FUNCTIONPROTO.value and ctype.is_function_variadic():
        if callee.get_num_template_arguments() <= 0:
            variable = arguments[len(ctype.argument_types()) :]
            yield from (VariadicArgument(*_span(each), "") for each in variable if goes_by_address(each.type))


def _integer_sizes(format_text: str) -> Iterator[int]:
    """Gives for each argument that a format takes the size of the integer that it asks for, or 0 for another type."""
    for width, precision, length, letter in _CONVERSION.findall(format_text):
        yield from (4 for part in (width, precision) if part == "*")
        if letter != "%":
            yield 0 if letter not in "diouxXc" else 8 if length.strip("h") and letter != "c" else 4


def _mismatched_integers(from_the_format: list[Cursor], file: File) -> Iterator[VariadicArgument]:
    if not from_the_format:
        return
    start, end = _span(from_the_format[0])
    if not _CASTS_ALONE.fullmatch(file.code, start, end) or "$" in file.text[start:end]:  # It is no plain literal.
        return
    for size, argument in zip(_integer_sizes(file.text[start:end]), from_the_format[1:], strict=False):
        ctype = argument.type.get_canonical()
        if size and ctype._kind_id in _INTEGERS and max(ctype.get_size(), 4) != size:
            # The host's 32-bit instructions clear the upper half of a register.
            yield VariadicArgument(*_span(argument), "(int)" if size == 4 else "(unsigned long)(unsigned)")
