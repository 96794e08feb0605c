"""Has libclang parse preprocessed text, and turns its tree into the records of `model`.

A `ParseJob` comes in, and an outlined `File` for each of its chosen texts goes out, with the errors. One walk over the
tree records each declaration at namespace or class scope. It enters a function's body only to find static locals and
local classes. libclang goes on after errors, as host code that the device lacks headers for is common. This runs in a
worker, since some templates make libclang run away.
"""

import bisect
import ctypes
import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from clang import cindex
from clang.cindex import Cursor, CursorKind, LinkageKind, StorageClass, TypeKind

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.frontend.outline import (
    anchors,
    constancy,
    flexible_arrays,
    math_calls,
    pointer_conversions,
    preambles,
    variadic_calls,
)
from cppyy_cuda.frontend.outline.misread import packed_fields, search
from cppyy_cuda.frontend.outline.model import (
    Base,
    Declaration,
    DerivedClass,
    File,
    FunctionDefinition,
    Kind,
    VariableDefinition,
)
from cppyy_cuda.frontend.outline.source_locations import ParsedText, descendants_of

_GO_ON = 1  # With this answer, a visitor skips the children of a cursor.
_OPTIONS = ("-xc++", "-nostdinc", "-w", "-ferror-limit=0", "-fno-spell-checking")
_LEAST_BYTES_TO_KEEP = 50_000  # libclang reads a smaller standard library in a few milliseconds.
_CLASS_TEMPLATES = (CursorKind.CLASS_TEMPLATE, CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
_KINDS = {
    **dict.fromkeys(anchors.CLASSES, Kind.CLASS),
    **dict.fromkeys((*constancy.FUNCTIONS, CursorKind.VAR_DECL), Kind.PROTOTYPE),
    CursorKind.FIELD_DECL: Kind.FIELD,
    CursorKind.ENUM_DECL: Kind.ENUM,
    CursorKind.ENUM_CONSTANT_DECL: Kind.ENUMERATOR,
    CursorKind.TYPEDEF_DECL: Kind.ALIAS,
    CursorKind.TYPE_ALIAS_DECL: Kind.ALIAS,
    CursorKind.TYPE_ALIAS_TEMPLATE_DECL: Kind.ALIAS,
    CursorKind.USING_DIRECTIVE: Kind.USING_DIRECTIVE,
    CursorKind.STATIC_ASSERT: Kind.ASSERTION,
}
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
_PLAIN_RESULTS = range(TypeKind.VOID.value, TypeKind.LONGDOUBLE.value + 1)
_RETURNS = {**dict.fromkeys((*_PLAIN_RESULTS, TypeKind.POINTER.value), "scalar"), TypeKind.VOID.value: "void"}
_HAS_STATICS = re.compile(r"\b(?:static|thread_local|__thread)\b")
_HAS_LOCALS = re.compile(r"\b(?:static|thread_local|__thread|struct|class)\b")
_NOT_DECLARATIONS = (
    CursorKind.CXX_ACCESS_SPEC_DECL,
    CursorKind.PARM_DECL,  # A class has these as children if a function type is among its template arguments.
    CursorKind.TEMPLATE_TYPE_PARAMETER,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TEMPLATE_PARAMETER,
)
# libclang has no cursor for the explicit instantiation of a function.
_INSTANTIATION = re.compile(r"[;{}]\s*+((?:extern\s+)?template\s+[\w:][^;{}]*)(?=;)")


@dataclass(frozen=True)
class ParseError:
    """One of libclang's errors, with its offset in the text that it is in."""

    file: int | None  # This is the index of the text that it is in, if that is an outlined one.
    offset: int
    message: str


@dataclass(frozen=True)
class ParseJob:
    """What libclang is to parse. `outlined` has the indices of the `texts` whose declarations are wanted."""

    texts: Sequence[str]  # Together they are one translation unit.
    outlined: Sequence[int]
    include_dirs: Sequence[str]
    standard: str
    is_source_file: bool = False  # Its symbols are wanted, and what happens to its statics.
    first_chunk: int = 2  # The texts before this one are the prelude and the standard library.


class _CommonFields(TypedDict):
    """The fields that every kind of `Declaration` has."""

    file: File
    name: str
    start: int
    end: int
    scopes: tuple[str, ...]
    owner: str
    templated: bool
    out_of_line: bool
    virtual: bool


def predefined_macros() -> list[str]:
    """Gives the names of the macros that libclang predefines. Cling is a Clang too, so it may have them."""
    detailed = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
    unit = cindex.Index.create().parse(path_of(0), [*_OPTIONS, "-std=c++20"], [(path_of(0), "\n")], detailed)
    return [cursor.spelling for cursor in _children(unit.cursor) if cursor.kind == CursorKind.MACRO_DEFINITION]


def path_of(number: int) -> str:
    """Gives the name of the file in which libclang has the text of this index."""
    return f"/cppyy_cuda/{number}.h"


def _paths(texts: Sequence[str]) -> list[str]:
    return [path_of(number) for number in range(len(texts))]


def parse(
    texts: Sequence[str], include_dirs: Sequence[str], standard: str, *more_options: str, recurring: int = 0
) -> cindex.TranslationUnit:
    """Parses the texts in order as one translation unit, going on after errors. `path_of` names each text's file.

    The first `recurring` texts are likely to start the next unit too, whose parse may then replace this one.
    """
    unsaved = [(path, text.encode("latin-1") + b"\n") for path, text in zip(_paths(texts), texts, strict=True)]
    options = [
        *_OPTIONS,
        f"-std={standard}",
        *more_options,
        "-DCPPYY_CUDA_OUTLINE",
        *(f"-I{folder}" for folder in include_dirs),
    ]
    return preambles.parse(unsaved[:recurring], unsaved[recurring:], options)


def outline(job: ParseJob) -> tuple[list[File], list[ParseError]]:
    """Gives an outlined file for each index in `job.outlined`, and the errors of the whole translation unit."""
    is_of_journal = not job.is_source_file and all(number >= job.first_chunk for number in job.outlined)
    is_worth_keeping = is_of_journal and sum(map(len, job.texts[: job.first_chunk])) >= _LEAST_BYTES_TO_KEEP
    unit = parse(job.texts, job.include_dirs, job.standard, recurring=job.first_chunk if is_worth_keeping else 0)
    paths = _paths(job.texts)
    numbers = {paths[number]: position for position, number in enumerate(job.outlined)}
    errors = []
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= cindex.Diagnostic.Error:
            where = diagnostic.location
            errors.append(
                ParseError(numbers.get(where.file.name if where.file else ""), where.offset, diagnostic.spelling)
            )

    builders = {path: _OutlineBuilder(File(job.texts[job.outlined[position]])) for path, position in numbers.items()}
    for error in errors:
        if error.file is not None:
            builders[paths[job.outlined[error.file]]].error_offsets.append(error.offset)
    for cursor in _children(unit.cursor):
        where = cursor.location.file
        if where and where.name in builders:
            builders[where.name].visit_global(cursor, unit.cursor)
    for builder in builders.values():
        builder.finish()
    _note_extensions(unit, job, {path: builder.file for path, builder in builders.items()})
    for path, builder in builders.items():
        del builder.file.code  # It is quicker to make again than to send.
        if job.is_source_file:
            builder.mangle_prototypes()
            builder.analyse_statics(unit, unit.get_file(path))
            builder.file.math_calls = dict(math_calls.find(builder.file, unit, unit.get_file(path)))
    return [builder.file for builder in builders.values()], errors


def _note_extensions(unit: cindex.TranslationUnit, job: ParseJob, files: dict[str, File]) -> None:
    """Records the extensions in `files` that NVRTC needs help with, or would misread. Any chunk may declare them."""
    chunks = zip(_paths(job.texts)[job.first_chunk :], job.texts[job.first_chunk :], strict=True)
    texts = {path: ParsedText(unit, path, files[path].code if path in files else lexer.masked(t)) for path, t in chunks}
    members = {path: list(flexible_arrays.members_in(text)) for path, text in texts.items()}
    flexible = {member.name for in_one_text in members.values() for member in in_one_text}
    flexible.update(flexible_arrays.tables_in(unit.cursor) if flexible else ())
    variadic = {name for text in texts.values() for name in variadic_calls.function_names(text.code)}
    converting = pointer_conversions.names_in(texts.values())
    search.note(files, texts, dict(zip(_paths(job.texts), packed_fields.packings(job.texts), strict=True)))
    for path in files.keys() & texts.keys():
        file, text = files[path], texts[path]
        file.flexible_members = members[path]
        flexible_arrays.note_uses(file, text, flexible)
        file.variadic_arguments = list(variadic_calls.arguments_in(file, text, variadic))
        file.pointer_conversions = pointer_conversions.find(text, converting, file.identifiers)


def _offset(location: cindex.SourceLocation) -> int:
    """Gives a location's offset. The bindings' property also works out the line and column, at ten times the cost."""
    offset = ctypes.c_uint()
    cindex.conf.lib.clang_getInstantiationLocation(location, None, None, None, ctypes.byref(offset))
    return offset.value


def _children(cursor: Cursor) -> list[Cursor]:
    """Gives a cursor's children. The bindings' method calls libclang twice more for each, only to check it."""
    children = []

    def visit(child: Cursor, *_: object) -> int:
        child._tu = cursor._tu
        children.append(child)
        return _GO_ON

    cindex.conf.lib.clang_visitChildren(cursor, cindex.callbacks["cursor_visit"](visit), None)
    return children


def _kind_of(cursor: Cursor) -> CursorKind:
    try:
        return cursor.kind
    except ValueError:  # It is newer than these bindings.
        return CursorKind.UNEXPOSED_DECL


def _is_transparent(cursor: Cursor, kind: CursorKind) -> bool:
    """Says whether the names inside a cursor belong to the scope around it."""
    if kind == CursorKind.NAMESPACE:
        return not cursor.spelling or bool(cindex.conf.lib.clang_Cursor_isInlineNamespace(cursor))
    return kind in (CursorKind.LINKAGE_SPEC, CursorKind.FRIEND_DECL)


@dataclass
class _OutlineBuilder:
    """Collects the outline of one file from the cursors that it is shown."""

    file: File
    error_offsets: list[int] = field(default_factory=list)
    cursors: dict[Declaration, Cursor] = field(default_factory=dict)
    global_spans: list[tuple[int, int]] = field(default_factory=list)
    seen: set[tuple[int, str]] = field(default_factory=set)
    surroundings: dict[int, tuple[tuple[str, ...], str, bool]] = field(default_factory=dict)

    @functools.cached_property
    def use_analysis(self) -> constancy.UseAnalysis:
        return constancy.UseAnalysis(self.file.code)

    def visit_global(self, cursor: Cursor, parent: Cursor) -> None:
        """Records a cursor of the global scope, and notes the span that it accounts for."""
        kind = _kind_of(cursor)
        if _is_transparent(cursor, kind):
            self._note_if_anonymous(cursor, kind)
            for child in _children(cursor):
                self.visit_global(child, cursor)
            return
        self.global_spans.append((cursor.extent.start.offset, cursor.extent.end.offset))
        if kind == CursorKind.NAMESPACE:
            self.file.namespaces.add(cursor.spelling)
        self.visit(cursor, parent)

    def _note_if_anonymous(self, cursor: Cursor, kind: CursorKind) -> None:
        if kind == CursorKind.NAMESPACE and not cursor.spelling:
            self.file.anonymous_namespaces.append(cursor.extent.start.offset)

    def visit(self, cursor: Cursor, parent: Cursor) -> None:
        """Records a declaration, or each of those inside a namespace, an `extern "C"` or a `friend`."""
        kind = _kind_of(cursor)
        if kind in (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.FRIEND_DECL):
            self._note_if_anonymous(cursor, kind)
            for child in _children(cursor):
                self.visit(child, cursor)
        elif kind.is_declaration() and kind not in _NOT_DECLARATIONS:
            self._record(cursor, kind, parent)

    def _record(self, cursor: Cursor, kind: CursorKind, parent: Cursor) -> None:
        name, extent = cursor.spelling, cursor.extent
        start, end = _offset(extent.start), _offset(extent.end)
        if (start, name) in self.seen or start >= end:
            return
        self.seen.add((start, name))
        scopes, owner, templated = self._surroundings_of(cursor.semantic_parent or parent)
        common = _CommonFields(
            file=self.file,
            name=name,
            start=start,
            end=end,
            scopes=scopes,
            owner=owner,
            templated=templated,
            out_of_line=bool(owner) and parent.kind not in anchors.CLASSES,
            virtual=False,
        )
        declaration: Declaration
        if kind in constancy.FUNCTIONS:
            declaration = self._function(cursor, kind, common)
        elif kind == CursorKind.VAR_DECL and cursor.is_definition():
            declaration = _variable(cursor, common)
        elif kind == CursorKind.UNEXPOSED_DECL and (template := _variable_template(cursor, common)):
            declaration = template
        else:
            declaration = Declaration(kind=_KINDS.get(kind, Kind.OTHER), **common)
        initialiser = self.file.code.find("{", start, end) if declaration.kind in (Kind.VARIABLE, Kind.FIELD) else -1
        if initialiser >= 0 and _HAS_STATICS.search(self.file.code, initialiser, end):  # It may have a lambda.
            self._note_locals(cursor, declaration, common)
        if scopes[:1] == ("std",) or declaration.is_operator and not scopes:
            declaration.anchors = anchors.of(cursor)
        self.cursors[declaration] = cursor
        if declaration.kind in (Kind.FUNCTION, Kind.CLASS):
            declaration.internal = cursor.linkage != LinkageKind.EXTERNAL
        if declaration.kind == Kind.CLASS:
            declaration.templated |= kind in _CLASS_TEMPLATES
            children = _children(cursor)
            if self.file.code.endswith("}", start, end) and (opener := brackets.partner(self.file.code, end - 1)):
                declaration.end, declaration.class_end = opener, end
                self._note_bases(cursor, children)
                for child in children:
                    self.visit(child, cursor)
        elif declaration.kind == Kind.ENUM and not cursor.is_scoped_enum():
            for child in _children(cursor):
                self.visit(child, cursor)

    def _note_bases(self, cursor: Cursor, children: list[Cursor]) -> None:
        """Records a class as a `DerivedClass`, if one of its bases may not be at offset 0."""
        bases = [child.extent for child in children if child._kind_id == CursorKind.CXX_BASE_SPECIFIER.value]
        if not bases:
            return
        methods = [child for child in children if _kind_of(child) in constancy.FUNCTIONS]
        has_virtuals = any(method.is_virtual_method() for method in methods)
        is_pack = self.file.code[bases[0].end.offset : bases[0].end.offset + 20].lstrip().startswith("...")
        is_virtual = "virtual" in lexer.identifiers(self.file.code, bases[0].start.offset, bases[0].end.offset)
        if len(bases) > 1 or has_virtuals or is_pack or is_virtual:
            spans = tuple(Base(extent.start.offset, extent.end.offset) for extent in bases)
            has_constructors = any(method.spelling.partition("<")[0] == cursor.spelling for method in methods)
            self.file.derived_classes.append(DerivedClass(cursor.spelling, spans, has_virtuals, has_constructors))

    def _surroundings_of(self, parent: Cursor) -> tuple[tuple[str, ...], str, bool]:
        """Gives the scopes inside `parent`, the class if it is one, and whether it is in a template."""
        kind = _kind_of(parent)
        if kind == CursorKind.TRANSLATION_UNIT:
            return (), "", False
        if parent.hash not in self.surroundings:
            scopes, owner, templated = self._surroundings_of(parent.semantic_parent)
            if kind in anchors.CLASSES:
                scopes, owner = (*scopes, parent.spelling), parent.spelling
                templated |= kind in _CLASS_TEMPLATES
            elif kind == CursorKind.NAMESPACE and not _is_transparent(parent, kind):
                scopes = (*scopes, parent.spelling)
            self.surroundings[parent.hash] = scopes, owner, templated
        return self.surroundings[parent.hash]

    def _function(self, cursor: Cursor, kind: CursorKind, common: _CommonFields) -> Declaration:
        start, end, code = common["start"], common["end"], self.file.code
        common["virtual"] = bool(common["owner"]) and cursor.is_virtual_method()
        common["templated"] |= kind == CursorKind.FUNCTION_TEMPLATE
        if kind == CursorKind.FUNCTION_DECL:  # A friend is in the template that it is written in.
            common["templated"] |= self._surroundings_of(cursor.lexical_parent)[2]
        if not code.endswith("}", start, end):
            return Declaration(kind=Kind.PROTOTYPE, identity=cursor.get_usr(), **common)
        is_shared = not common["templated"] and (common["out_of_line"] or not common["owner"])
        function = FunctionDefinition(
            kind=Kind.FUNCTION, exported=is_shared and cursor.linkage == LinkageKind.EXTERNAL, **common
        )
        if not function.templated:
            function.symbol = cursor.mangled_name
        if cursor.canonical != cursor or function.virtual:
            function.identity = cursor.get_usr()
        body = code.find("{", start, end)
        if "auto" not in code[start:body] and "noreturn" not in code[max(start - 20, 0) : body]:
            function.returns = _RETURNS.get(cursor.result_type.get_canonical()._kind_id, "")
        if function.returns and not function.templated:
            this = ["this"] * (kind == CursorKind.CXX_METHOD and not cursor.is_static_method())
            function.parameters = (*this, *filter(None, (each.spelling for each in cursor.get_arguments())))
        if not function.templated and "auto" in code[start:body]:
            result = cursor.result_type.get_canonical()
            if result._kind_id in _PLAIN_RESULTS and not any(start <= offset < end for offset in self.error_offsets):
                function.deduced = result.spelling
        if _HAS_LOCALS.search(code, body, end):
            self._note_locals(cursor, function, common)
        return function

    def _note_locals(self, cursor: Cursor, holder: Declaration, common: _CommonFields) -> None:
        """Records the static locals and the local classes in the body or the initialiser of `holder`."""
        inner = descendants_of(cursor, (CursorKind.VAR_DECL, *anchors.CLASSES))
        for local_class in inner:
            if local_class.kind in anchors.CLASSES:
                self._note_bases(local_class, _children(local_class))
        statics = [c for c in inner if c.kind == CursorKind.VAR_DECL and _is_static(c)]
        for number, static in enumerate(statics):
            own = common.copy()
            own.update({"name": static.spelling, "start": static.extent.start.offset, "end": static.extent.end.offset})
            if own["start"] == static.location.offset and holder.statics:  # It follows a comma.
                own["start"] = holder.statics[-1].start
            # A generic lambda is a template too.
            function = static.semantic_parent
            is_generic = function != cursor and any("auto" in given.type.spelling for given in function.get_arguments())
            own.update({"out_of_line": False, "virtual": False, "templated": common["templated"] or is_generic})
            variable = _variable(static, own)
            variable.scope, variable.function = (holder.start, holder.end), holder.qualified
            same_name = [other for other in statics[:number] if other.spelling == static.spelling]
            variable.ordinal = sum(other.semantic_parent == function for other in same_name)
            variable.is_only_read = not variable.const and self.use_analysis.is_only_read(static, [cursor])
            holder.statics.append(variable)

    def finish(self) -> None:
        """Sorts the declarations, adds explicit instantiations, and notes the identifiers that no cursor covers."""
        file = self.file
        instantiations = {each.start(1) - 1: each.end(1) - 1 for each in _INSTANTIATION.finditer(f";{file.code}")}
        declarations = sorted(self.cursors, key=lambda declaration: (declaration.start, -declaration.end))
        starts = [declaration.start for declaration in declarations]
        superseded: set[Declaration] = set()
        for start, end in instantiations.items():
            superseded.update(declarations[bisect.bisect_left(starts, start) : bisect.bisect_left(starts, end)])
        file.declarations = [declaration for declaration in declarations if declaration not in superseded]
        for start, end in instantiations.items():
            file.declarations.append(Declaration(kind=Kind.INSTANTIATION, file=file, name="", start=start, end=end))
        file.declarations.sort(key=lambda declaration: declaration.start)
        at = 0
        for start, end in sorted([*self.global_spans, (len(file.text), len(file.text))]):
            if at < start:
                file.loose_identifiers |= lexer.identifiers(file.code, at, start)
            at = max(at, end)

    def _note_uses(
        self, statics: dict[str, list[VariableDefinition]], unit: cindex.TranslationUnit, source: cindex.File
    ) -> None:
        for occurrence in re.finditer(lexer.WORD, self.file.code):
            if occurrence[0] not in statics:
                continue
            use = Cursor.from_location(unit, cindex.SourceLocation.from_offset(unit, source, occurrence.start()))
            if _kind_of(use) != CursorKind.DECL_REF_EXPR or use.referenced is None:
                continue
            for static in statics[occurrence[0]]:
                if self.cursors[static].canonical == use.referenced.canonical:
                    static.uses.add(occurrence.start())

    def mangle_prototypes(self) -> None:
        """Notes the symbol and the linkage of each function and variable that is only declared."""
        for declaration, cursor in self.cursors.items():
            if declaration.kind == Kind.PROTOTYPE and not declaration.templated:
                declaration.symbol, declaration.internal = cursor.mangled_name, cursor.linkage != LinkageKind.EXTERNAL

    def analyse_statics(self, unit: cindex.TranslationUnit, source: cindex.File) -> None:
        """Finds where each variable with internal linkage is used, and whether it is only read."""
        statics: dict[str, list[VariableDefinition]] = defaultdict(list)
        for declaration in self.cursors:
            if (
                isinstance(declaration, VariableDefinition)
                and declaration.internal
                and "constexpr" not in declaration.identifiers
            ):
                statics[declaration.name].append(declaration)
        if statics:
            self._note_uses(statics, unit, source)
        code = [declaration for declaration in self.cursors if declaration.kind not in (Kind.CLASS, Kind.ENUM)]
        for static in (static for same_name in statics.values() for static in same_name if not static.const):
            scopes = [self.cursors[declaration] for declaration in code if static.name in declaration.identifiers]
            static.is_only_read = self.use_analysis.is_only_read(self.cursors[static], scopes)


def _is_static(local: Cursor) -> bool:
    """Says whether a local variable is defined with static or thread storage."""
    is_thread_local = local.storage_class == StorageClass.NONE and local.tls_kind != cindex.TLSKind.NONE
    return bool(local.storage_class == StorageClass.STATIC or is_thread_local)


def _variable(cursor: Cursor, common: _CommonFields) -> VariableDefinition:
    ctype = element = cursor.type.get_canonical()
    while element._kind_id in (kind.value for kind in _ARRAYS):
        element = element.element_type
    is_class, is_array = element._kind_id == TypeKind.RECORD.value, element is not ctype
    is_reference = ctype._kind_id in (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
    code, start, end, templated = common["file"].code, common["start"], common["end"], common["templated"]
    if code.count("(", start, end) > code.count(")", start, end) and code[end : end + 200].lstrip().startswith(")"):
        common = common | {"end": code.index(")", end) + 1}  # libclang leaves it out of `T a(f())`.
    is_constexpr = "constexpr" in code[start : cursor.location.offset]
    is_dependent = templated and element.get_size() < 0
    is_const = constancy.is_const(ctype) and (is_dependent or not constancy.may_be_mutable(element))
    needs_layout = not is_dependent and not (is_constexpr and is_const)
    pointers = constancy.pointer_offsets(ctype) if needs_layout and not templated else None
    variable = VariableDefinition(
        kind=Kind.VARIABLE,
        **common,
        name_at=cursor.location.offset,
        symbol="" if templated else cursor.mangled_name,
        type_name=ctype.spelling,
        count=max(ctype.get_array_size(), 0),
        size=0 if templated else 8 if is_reference else max(ctype.get_size(), 0),
        const=is_const or ctype._kind_id == TypeKind.LVALUEREFERENCE.value,
        scalar=not is_class and not is_array,
        plain=not is_class or templated or element.is_pod() or "(lambda" in ctype.spelling,
        internal=cursor.linkage != LinkageKind.EXTERNAL,
        on_device=any(child._kind_id == CursorKind.ANNOTATE_ATTR.value for child in _children(cursor)),
        is_reference=is_reference,
        is_dependent=is_dependent,
        has_long_double=needs_layout and not templated and constancy.has_long_double(ctype),
        is_closed=needs_layout and constancy.leads_to_nothing_mutable(ctype),
        pointer_offsets=pointers,
        function_offsets=(constancy.pointer_offsets(ctype, to_functions=True) or ()) if pointers else (),
    )
    tail = flexible_arrays.tail_of(cursor) if is_class and not templated else None
    return _with_tail(variable, tail) if tail else variable


def _with_tail(variable: VariableDefinition, tail: flexible_arrays.Tail) -> VariableDefinition:
    """Adds to a variable's size and pointers those of the elements of its flexible array member."""
    variable.has_tail = True
    pointers = None if tail.array is None else constancy.pointer_offsets(tail.array)
    if tail.array is None or pointers is None or variable.pointer_offsets is None:
        return replace(variable, size=0)
    functions = constancy.pointer_offsets(tail.array, to_functions=True) or ()
    return replace(
        variable,
        size=variable.size + tail.array.get_size(),  # GCC adds it even where the elements start in the padding.
        pointer_offsets=(*variable.pointer_offsets, *(tail.offset + offset for offset in pointers)),
        function_offsets=(*variable.function_offsets, *(tail.offset + offset for offset in functions)),
    )


def _variable_template(cursor: Cursor, common: _CommonFields) -> VariableDefinition | None:
    """Gives the definition of a variable template, or None if the cursor is something else.

    libclang tells only where one is, so its tokens are read. A `constexpr` one needs no rewriting, and gives None too.
    """
    code, name_at = common["file"].code, cursor.location.offset
    before = lexer.code(code, common["start"], name_at)
    head = [token.text for token in before[TokenCursor(before).after_template_heads() :]]
    if not before or before[0].text != "template" or not head or {"constexpr", "concept"} & set(head):
        return None
    if not cursor.is_definition() and not common["owner"]:
        return None
    common = common | {"templated": True}
    declarator = head[max((at for at, text in enumerate(head) if text in "*>"), default=0) :]
    return VariableDefinition(
        kind=Kind.VARIABLE,
        **common,
        name_at=name_at,
        symbol="",
        type_name="",
        count=0,
        size=0,
        const="const" in declarator or "*" not in head and "const" in head[:3],
        scalar=True,
        plain=True,
        internal=False,
        on_device="__device__" in head or "__constant__" in head,
        is_dependent=True,
    )
