"""Asks libclang where the declarations of the user's files are."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from clang import cindex
from clang.cindex import Cursor, CursorKind, LinkageKind, StorageClass, TypeKind

from cppyy_cuda.rewrite import mutation
from cppyy_cuda.rewrite.model import Declaration, File, Function, Variable

_KEEP_GOING = 0x200
_CLASS_TEMPLATES = (CursorKind.CLASS_TEMPLATE, CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
_CLASSES = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.UNION_DECL, *_CLASS_TEMPLATES)
_IMPLICIT = (CursorKind.CONSTRUCTOR, CursorKind.DESTRUCTOR, CursorKind.CONVERSION_FUNCTION)
_FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD, CursorKind.FUNCTION_TEMPLATE, *_IMPLICIT)
_ALIASES = (CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPE_ALIAS_TEMPLATE_DECL)
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
# Predefined macros that NVRTC lacks. Both compilers must take the same branch of each `#if`.
_UNSEEN = """clang__ clang_major__ clang_minor__ llvm__ x86_64__ x86_64 amd64__ amd64 k8__ MMX__ SSE__ SSE2__ SSE_MATH__
SSE2_MATH__ FXSR__ FLOAT128__ SIZEOF_FLOAT128__ FLT16_MAX__ FLT16_DIG__ GXX_RTTI""".split()
ROOT = "/cppyy_cuda.cpp"
USING_DIRECTIVE = "using namespace"


@dataclass
class Parse:
    """One run of libclang. The declarations are noted only on `record`, as the caller may parse again first."""

    unit: cindex.TranslationUnit

    @property
    def inclusions(self) -> list[tuple[str, str]]:
        """Who included what, in order."""
        return [(found.source.name if found.source else "", found.include.name) for found in self.unit.get_includes()]

    @property
    def errors(self) -> list[tuple[str, str]]:
        found = (d for d in self.unit.diagnostics if d.severity >= cindex.Diagnostic.Error)
        return [(d.location.file.name if d.location.file else "", d.spelling) for d in found]

    def record(self, file_named: Callable[[str], File | None], *, trace_statics_of: File | None = None) -> None:
        recorder = _Recorder(functools.cache(file_named))
        recorder.visit_children(self.unit.cursor)
        if trace_statics_of:
            own = [(cursor, found) for cursor, found in recorder.definitions if found.file is trace_statics_of]
            for cursor, found in own:
                if isinstance(found, Function) and not found.templated:
                    found.symbol = cursor.mangled_name
            variables = [(cursor, found) for cursor, found in own if isinstance(found, Variable)]
            tracer = mutation.Tracer([cursor for cursor, _ in own] if variables else [])
            for cursor, variable in variables:
                tracer.trace(cursor, variable)


def parse(source: str, texts: dict[str, bytes], arguments: Sequence[str]) -> Parse:
    """Parse `source`, reading each of `texts` in place of the disk."""
    options = ["-xc++", "-std=c++20", "-nostdinc", "-w", "-ferror-limit=0", *(f"-U__{m}" for m in _UNSEEN), *arguments]
    return Parse(cindex.Index.create().parse(ROOT, options, [*texts.items(), (ROOT, source)], _KEEP_GOING))


@dataclass
class _Recorder:
    file_named: Callable[[str], File | None]
    definitions: list[tuple[Cursor, Declaration]] = field(default_factory=list)
    surroundings: dict[int, tuple[tuple[str, ...], str, bool]] = field(default_factory=dict)

    def visit_children(self, parent: Cursor) -> None:
        for cursor in parent.get_children():
            where = cursor.location.file
            try:
                kind = cursor.kind
            except ValueError:  # newer than these bindings
                kind = CursorKind.UNEXPOSED_DECL
            if where and where.name == ROOT:  # the `extern "C"` around a C file
                self.visit_children(cursor)
            elif where and kind.is_declaration() and (file := self.file_named(where.name)):
                self.visit(cursor, kind, file, parent)

    def visit(self, cursor: Cursor, kind: CursorKind, file: File, parent: Cursor) -> None:
        if kind in (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.FRIEND_DECL):
            if kind == CursorKind.NAMESPACE and not cursor.spelling:
                file.anonymous_namespaces.add(cursor.extent.start.offset)
            return self.visit_children(cursor)
        name = USING_DIRECTIVE if kind == CursorKind.USING_DIRECTIVE else cursor.spelling
        extent = cursor.extent
        start, end = extent.start.offset, extent.end.offset
        if (start, name) in file.declarations and kind not in _CLASSES:
            return
        scopes, owner, templated = self.surroundings_of(cursor.semantic_parent or parent)
        common = {"file": file, "name": name, "start": start, "end": end, "scopes": scopes, "owner": owner}
        out_of_line = bool(owner) and parent.kind not in _CLASSES
        found: Declaration
        if kind in _FUNCTIONS and cursor.is_definition() and not file.text.endswith(("default", "delete"), start, end):
            found = self.function(cursor, kind, common, templated, out_of_line)
        elif kind == CursorKind.VAR_DECL and cursor.is_definition():
            found = _variable(cursor, common, templated, out_of_line)
        elif kind in _CLASSES:
            head_end = file.text.find("{", start, end)
            common["end"] = end if head_end < 0 else head_end
            found = Declaration(**common, removable=False, is_type=True)
            self.visit_children(cursor)
        else:
            removable = kind in _ALIASES or kind in _FUNCTIONS and not cursor.is_virtual_method()
            found = Declaration(**common, removable=removable, is_type=kind in (*_ALIASES, CursorKind.ENUM_DECL))
            if kind == CursorKind.ENUM_DECL and not cursor.is_scoped_enum():
                self.visit_children(cursor)
            if kind == CursorKind.FIELD_DECL:
                found.name = owner  # whoever uses the class uses its fields' types and initialisers
        file.declarations[start, name] = found
        if isinstance(found, Function | Variable):
            self.definitions.append((cursor, found))

    def surroundings_of(self, parent: Cursor) -> tuple[tuple[str, ...], str, bool]:
        """The scopes inside `parent`, the class if it is one, and whether it is in a template."""
        if parent.kind == CursorKind.TRANSLATION_UNIT:
            return (), "", False
        if parent.hash not in self.surroundings:
            scopes, owner, templated = self.surroundings_of(parent.semantic_parent)
            if parent.kind in _CLASSES:
                scopes, owner = (*scopes, parent.spelling), parent.spelling
                templated |= parent.kind in _CLASS_TEMPLATES
            elif parent.kind == CursorKind.NAMESPACE and parent.spelling:
                if not cindex.conf.lib.clang_Cursor_isInlineNamespace(parent):
                    scopes = (*scopes, parent.spelling)
            self.surroundings[parent.hash] = scopes, owner, templated
        return self.surroundings[parent.hash]

    def function(self, cursor: Cursor, kind: CursorKind, common: dict, templated: bool, out_of_line: bool) -> Function:
        name, owner = common["name"], common["owner"]
        constructor = bool(owner) and name.partition("<")[0] == owner
        text = common["file"].text[common["start"] : common["end"]]
        templated = templated or kind == CursorKind.FUNCTION_TEMPLATE or self.is_friend_in_template(cursor)
        function = Function(
            **common,
            templated=templated,
            implicit=constructor or kind in _IMPLICIT or name.startswith("operator") and not name.isidentifier(),
            constructor=constructor,
            virtual=bool(owner) and cursor.is_virtual_method(),
            out_of_line=out_of_line,
            exported=not templated and (out_of_line or not owner) and cursor.linkage == LinkageKind.EXTERNAL,
            kernel="__global__" in text.partition("(")[0],
        )
        if any(word in text.partition("{")[2] for word in ("static ", "static\t", "static\n", "STATIC")):
            statics = [c for c in _descendants(cursor) if c.storage_class == StorageClass.STATIC]
            tracer = mutation.Tracer([cursor] * any(not mutation.is_const(static.type) for static in statics))
            for static in statics:
                span = {"name": static.spelling, "start": static.extent.start.offset, "end": static.extent.end.offset}
                if span["start"] == static.location.offset and function.statics:  # after a comma
                    span["start"] = function.statics[-1].start
                variable = _variable(static, common | span, templated, out_of_line=False)
                tracer.trace(static, variable)
                function.statics.append(variable)
        return function

    def is_friend_in_template(self, cursor: Cursor) -> bool:
        return cursor.kind == CursorKind.FUNCTION_DECL and self.surroundings_of(cursor.lexical_parent)[2]


def _descendants(cursor: Cursor) -> list[Cursor]:
    """The variables declared under `cursor`. Letting libclang recurse is many times faster than walking."""
    found = []

    def visit(child: Cursor, *_: object) -> int:
        if child._kind_id == CursorKind.VAR_DECL.value:
            child._tu = cursor._tu
            found.append(child)
        return 2

    cindex.conf.lib.clang_visitChildren(cursor, cindex.callbacks["cursor_visit"](visit), None)
    return found


def _variable(cursor: Cursor, common: dict, templated: bool, out_of_line: bool) -> Variable:
    ctype = element = cursor.type.get_canonical()
    while element.kind in _ARRAYS:
        element = element.element_type
    is_class = element.kind == TypeKind.RECORD
    text, start, end = common["file"].text, common["start"], common["end"]
    if text.count("(", start, end) > text.count(")", start, end) and text[end : end + 200].lstrip().startswith(")"):
        common = common | {"end": text.index(")", end) + 1}  # left out where the copy is elided, as in `T a(f())`
    return Variable(
        **common,
        templated=templated,
        name_at=cursor.location.offset,
        symbol="" if templated else cursor.mangled_name,
        type_name=ctype.spelling,
        count=ctype.get_array_size() if ctype.kind == TypeKind.CONSTANTARRAY else 0,
        size=0 if templated else max(ctype.get_size(), 0),
        const=mutation.is_const(ctype) or ctype.kind == TypeKind.LVALUEREFERENCE,
        scalar=not is_class and ctype.kind not in _ARRAYS,
        plain=not is_class or templated or element.is_pod() or "(lambda" in ctype.spelling,
        internal=cursor.linkage != LinkageKind.EXTERNAL,
        on_device=any(child._kind_id == CursorKind.ANNOTATE_ATTR.value for child in cursor.get_children()),
        out_of_line=out_of_line,
    )


def is_under(path: str, directories: Sequence[str]) -> bool:
    return any(path.startswith(os.path.join(directory, "")) for directory in directories)
