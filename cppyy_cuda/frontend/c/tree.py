"""What the rules of the C translation work on: a syntax tree, and a buffer of edits to its text.

libclang parses the text, and `Node`s go out, which unlike its cursors know their parents and appear only
once. `EditedText` collects the edits by their offsets in the original text, and applies them all at the end.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator

from clang import cindex
from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.cxx import brackets, edits, lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.source_locations import offset_of, value_of

FILE, STANDARD = "/cppyy_cuda/file.c", "/cppyy_cuda/standard.h"
# GCC 12 only warns of these.
_TOLERATED = "implicit-function-declaration int-conversion incompatible-function-pointer-types return-type".split()
_OPTIONS = (
    *("-xc", "-std=gnu17", "-nostdinc", "-undef", "-ferror-limit=0", "-fno-spell-checking", "-include", STANDARD),
    *("-Wno-everything", "-Wimplicit-int", "-Wno-error=implicit-int", *(f"-Wno-{name}" for name in _TOLERATED)),
)
_KEEP_GOING = 0x200
ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.VARIABLEARRAY)
FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO)
RECORDS = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)
_KINDS = {kind.value: kind for kind in CursorKind.get_all_kinds()}
_STATEMENTS = range(CursorKind.UNEXPOSED_EXPR.value, CursorKind.TRANSLATION_UNIT.value)
_CONTINUE, _RECURSE = 1, 2
_MORE_THAN_A_PROTOTYPE = re.compile(r"[{\[]|typeof")
_SIGNED = (TypeKind.CHAR_S, TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG)
_UNSIGNED = (TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
_INTEGERS = re.compile(r"(?:[{},\s]++|-?(?:0|[1-9]\d{0,8})(?=\s*[,}])|(?!))*+")
_FIRST_REFERENCE = CursorKind.OBJC_SUPER_CLASS_REF.value


class Unsupported(Exception):
    """A rule raises this for C that has no translation. The declaration around it is then poisoned with the message."""


class Node:
    """A cursor of libclang's with its parent and children. `kind` is None if it is newer than the bindings."""

    def __init__(self, cursor: Cursor, parent: "Node | None") -> None:
        self.cursor, self.parent = cursor, parent
        self.kind = _KINDS.get(cursor._kind_id)
        self.children: list[Node] = []

    @functools.cached_property
    def start(self) -> int:
        """The offset at which its text starts."""
        return offset_of(self.cursor.extent.start)

    @functools.cached_property
    def end(self) -> int:
        """The offset after its text."""
        return offset_of(self.cursor.extent.end)

    @functools.cached_property
    def name_at(self) -> int:
        """The offset of the name that it declares or refers to."""
        return offset_of(self.cursor.location)

    @functools.cached_property
    def type(self) -> Type:
        """Its canonical type in C."""
        return self.cursor.type.get_canonical()

    @property
    def is_implicit(self) -> bool:
        """Says whether it is a conversion that the text does not show."""
        if self.kind != CursorKind.UNEXPOSED_EXPR or len(self.children) != 1:
            return False
        return bool(self.cursor.extent == self.children[0].cursor.extent)

    def as_written(self) -> "Node":
        """Gives the expression inside any parentheses and implicit conversions."""
        node = self
        while node.is_implicit or node.kind == CursorKind.PAREN_EXPR:
            node = node.children[0]
        return node

    def ancestors(self) -> Iterator["Node"]:
        """Gives the nodes around it, innermost first."""
        node = self.parent
        while node:
            yield node
            node = node.parent

    def descendants(self) -> Iterator["Node"]:
        """Gives the nodes inside it, in no particular order."""
        pending = list(self.children)
        while pending:
            node = pending.pop()
            pending += node.children
            yield node

    def number(self) -> int | None:
        """Gives the value of a constant integer expression, or None if libclang cannot evaluate it."""
        return value_of(self.cursor)

    @property
    def outermost(self) -> "Node":
        """The declaration at file scope that it is in, which may be itself."""
        return [self, *self.ancestors()][-1]

    @property
    def body(self) -> "Node | None":
        """The body of a function's definition, and None for any other node."""
        is_defined = self.kind == CursorKind.FUNCTION_DECL and self.children
        return self.children[-1] if is_defined and self.children[-1].kind == CursorKind.COMPOUND_STMT else None


def parse(standard: str, text: str) -> cindex.TranslationUnit:
    """Parses preprocessed C as `FILE`, after the C library's declarations as `STANDARD`. It goes on after errors."""
    unsaved = [(STANDARD, standard.encode("latin-1")), (FILE, text.encode("latin-1"))]
    return cindex.Index.create().parse(FILE, _OPTIONS, unsaved, _KEEP_GOING)


def _identity(cursor: Cursor) -> tuple[int, ...]:
    """Gives a key that is the same each time libclang shows a node: the addresses in Clang's own tree."""
    kind, data = cursor._kind_id, cursor.data
    if kind in _STATEMENTS:
        return (data[1],)
    return (data[0],) if kind < _FIRST_REFERENCE else (data[0], data[1])


def _is_a_plain_table(initialisers: Node, code: str) -> bool:
    """Says whether a list has only decimal integers that fit its array's elements, and so means the same in C++."""
    element = initialisers.type
    while element.kind in ARRAYS:
        element = element.element_type
    if element is initialisers.type or element.kind not in (*_SIGNED, *_UNSIGNED):
        return False
    if not _INTEGERS.fullmatch(code, initialisers.start, initialisers.end):
        return False
    count = 1 << 8 * element.get_size()
    held = range(-count // 2, count // 2) if element.kind in _SIGNED else range(count)
    numbers = re.findall(r"-?\d+", code[initialisers.start : initialisers.end])
    # A string literal is blank in `code`. It would be the only initialiser of a row of characters.
    may_have_text = count == 256 and (not numbers or initialisers.type.element_type.kind in ARRAYS)
    return not may_have_text and all(int(number) in held for number in numbers)


def nodes_of(unit: cindex.TranslationUnit, code: str) -> list[Node]:
    """Gives the nodes of the main file in post-order, each once, though libclang shows some twice.

    `code` is the file's masked text. To save time, a plain prototype or table has no children here.
    """
    nodes: dict[tuple[int, ...], Node] = {}
    is_own = cindex.conf.lib.clang_Location_isFromMainFile
    is_own.argtypes = [cindex.SourceLocation]

    def visit(cursor: Cursor, parent: Cursor, _: object) -> int:
        cursor._tu, key = unit, _identity(cursor)
        holder = nodes.get(_identity(parent))
        if holder is not None and nodes.get(key) is holder:
            return _RECURSE  # A constant expression is shown as its own only child.
        if key in nodes or holder is None and not is_own(cursor.location):
            return _CONTINUE
        nodes[key] = node = Node(cursor, holder)
        if holder:
            holder.children.append(node)
        elif node.kind == CursorKind.FUNCTION_DECL and not _MORE_THAN_A_PROTOTYPE.search(code, node.start, node.end):
            return _CONTINUE  # Headers have thousands of these.
        return _CONTINUE if node.kind == CursorKind.INIT_LIST_EXPR and _is_a_plain_table(node, code) else _RECURSE

    cindex.conf.lib.clang_visitChildren(unit.cursor, cindex.callbacks["cursor_visit"](visit), None)
    backwards, pending = [], [node for node in nodes.values() if node.parent is None]
    while pending:
        backwards.append(pending.pop())
        pending += backwards[-1].children
    return backwards[::-1]


def spelled(ctype: Type) -> str:
    """Spells a type in a form that can stand before a name, even if it is an array or a pointer to a function."""
    return f"cppyy_cuda::Type<{ctype.spelling}>"


def is_variable_array(ctype: Type) -> bool:
    """Says whether a type is an array of which any extent is variable."""
    return bool(ctype.kind == TypeKind.VARIABLEARRAY or ctype.kind in ARRAYS and is_variable_array(ctype.element_type))


class EditedText:
    """A text and the pending edits to it. All offsets are into the original, and `code` is that text masked.

    Edits are made from the inside out, so a later `wrap` goes around an earlier one.
    """

    def __init__(self, text: str) -> None:
        self.text, self.code = text, lexer.masked(text)
        self._before: dict[int, str] = defaultdict(str)
        self._after: dict[int, str] = defaultdict(str)
        self._replaced: dict[int, Edit] = {}

    def wrap(self, node: Node, before: str, after: str = ")") -> None:
        """Puts text before and after a node."""
        self.prepend(node.start, before)
        self.append(node.end, after)

    def prepend(self, start: int, text: str) -> None:
        """Inserts text before what starts at an offset, and before earlier insertions of this kind there."""
        self._before[start] = text + self._before[start]

    def append(self, end: int, text: str) -> None:
        """Inserts text after what ends at an offset, and after earlier insertions of this kind there."""
        self._after[end] += text

    def take(self, start: int, end: int) -> str:
        """Removes a span, and gives its text on one line with its edits made, for the caller to put elsewhere."""
        changes = [edit for at in range(start, end + 1) for edit in self._pop(at, start, end)]
        self._replaced[start] = Edit(start, end)
        text = edits.apply(self.text[start:end], (Edit(a - start, b - start, new) for a, b, new in changes))
        return lexer.one_line(lexer.code(text, 0, len(text)))

    def replace(self, start: int, end: int, text: str) -> None:
        """Replaces a span, and drops the edits inside it."""
        self.take(start, end)
        self._replaced[start] = Edit(start, end, text)

    def _pop(self, at: int, start: int, end: int) -> Iterator[Edit]:
        after = self._after.pop(at, "") if at > start else ""
        before = self._before.pop(at, "") if at < end else ""
        if after or before:
            yield edits.insert(at, f"{after} {before}")
        if at < end and at in self._replaced:
            yield self._replaced.pop(at)

    def finished(self) -> str:
        """Gives the text with all edits made, which uses them up."""
        places = {*self._before, *self._after, *self._replaced}
        return edits.apply(self.text, [edit for at in places for edit in self._pop(at, -1, len(self.text) + 1)])

    def closer_of(self, opener: int) -> int:
        """Gives the offset of the bracket that closes the one at `opener`, or the end of the text."""
        return brackets.partner(self.code, opener) or len(self.code)
