"""The driver of the translation from C to C++: it has libclang parse the text as C, and applies every rule.

Preprocessed C comes in, and C++ with the same lines goes out. This is source-to-source rewriting: `_RULES` says which
rules see each kind of node, and they run in post-order, so that an outer edit goes around the inner ones. `translate`
has the steps before and after them. This runs in a worker.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from clang import cindex
from clang.cindex import CursorKind

from cppyy_cuda import errors
from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.c import (
    arrays,
    declarations,
    expressions,
    functions,
    identifiers,
    initialisers,
    library_functions,
    names,
    selections,
    statements,
    tree,
    type_queries,
)
from cppyy_cuda.frontend.c.tree import EditedText, Node

Rule = Callable[[Node, EditedText], None]

_RULES: dict[CursorKind | None, tuple[Rule, ...]] = {
    CursorKind.UNEXPOSED_EXPR: (expressions.convert, expressions.omitted_operand),
    CursorKind.DECL_REF_EXPR: (expressions.enumerator,),
    CursorKind.CXX_UNARY_EXPR: (type_queries.size,),
    CursorKind.IMAGINARY_LITERAL: (expressions.imaginary,),
    CursorKind.BINARY_OPERATOR: (expressions.arithmetic,),
    CursorKind.CONDITIONAL_OPERATOR: (expressions.void_operand,),
    CursorKind.UNARY_OPERATOR: (expressions.step,),
    CursorKind.COMPOUND_ASSIGNMENT_OPERATOR: (expressions.step,),
    CursorKind.CSTYLE_CAST_EXPR: (expressions.cast,),
    CursorKind.MEMBER_REF_EXPR: (expressions.bit_field,),
    CursorKind.CALL_EXPR: (expressions.call_without_prototype, expressions.variable_arguments),
    CursorKind.INIT_LIST_EXPR: (initialisers.in_order,),
    CursorKind.COMPOUND_LITERAL_EXPR: (initialisers.compound_literal,),
    CursorKind.STRING_LITERAL: (initialisers.characters,),
    CursorKind.FOR_STMT: (statements.loop,),
    CursorKind.CASE_STMT: (statements.case_range,),
    CursorKind.FUNCTION_DECL: (library_functions.redeclaration,),
    CursorKind.VAR_DECL: (declarations.local_constant,),
    CursorKind.PARM_DECL: (arrays.parameter,),
    CursorKind.DECL_STMT: (arrays.statement,),
    **dict.fromkeys(
        (*tree.RECORDS, CursorKind.ENUM_DECL), (declarations.type_definition, initialisers.name_for_designators)
    ),
}


def _poison(declaration: Node, reason: str, text: EditedText) -> bool:
    """Makes NVRTC reject a declaration, which might otherwise compile with the meaning that it has in C++.

    It says whether it could, which takes a body or an initialiser.
    """
    message = re.sub(r"[^ -~]|\\", "", reason).replace('"', "'")
    assertion = f'static_assert(false, "{message}");'
    if declaration.body:
        text.append(declaration.body.start + 1, assertion)
    elif (
        declaration.kind == CursorKind.VAR_DECL and (at := text.code.find("=", declaration.start, declaration.end)) > 0
    ):
        text.replace(at + 1, declaration.end, f"[] {{ {assertion} }}()")
    else:
        return False
    return True


def _act_on_diagnostics(unit: cindex.TranslationUnit, nodes: Sequence[Node], text: EditedText) -> None:
    """Writes out each implicit `int`, and poisons each declaration in which libclang found an error."""
    outermost = [node for node in nodes if not node.parent]
    for diagnostic in unit.diagnostics:
        where = diagnostic.location
        if not where.file or where.file.name != tree.FILE:
            continue
        if diagnostic.option == "-Wimplicit-int" and diagnostic.spelling.startswith("type specifier missing"):
            text.prepend(where.offset, "int ")
        elif diagnostic.severity >= cindex.Diagnostic.Error:
            for node in outermost:
                if node.start <= where.offset < node.end:
                    _poison(node, diagnostic.spelling, text)


def _steps(nodes: Sequence[Node], text: EditedText) -> Iterator[tuple[Rule, Node]]:
    """Gives each rule with the node that it changes, from the inside out."""
    for node in nodes:
        if node.kind in tree.RECORDS and not any(outer.kind in tree.RECORDS for outer in node.ancestors()):
            yield names.look_past_members, node
    queried = set(type_queries.operands(nodes, text))
    for node in nodes:
        for rule in _RULES.get(node.kind, ()):
            yield rule, node
        if node in queried:
            yield type_queries.give_its_type, node


def translate(standard: str, c_text: str) -> str:
    """Gives the C++ for the preprocessed C in `c_text`. `standard` has the C library's declarations, for libclang."""

    def read(source: str) -> list[Node]:
        return tree.nodes_of(tree.parse(standard, source), lexer.masked(source))

    text = EditedText(selections.resolved(identifiers.without_keywords_of_cpp(c_text), read))
    unit = tree.parse(standard, text.text)
    nodes = tree.nodes_of(unit, text.code)
    names.spell_out_functions(nodes, text)
    unsupported = []
    for rule, node in _steps(nodes, text):
        try:
            rule(node, text)
        except tree.Unsupported as reason:
            unsupported.append((node.outermost, str(reason)))
        except Exception as fault:  # Only the kernels that reach this declaration need be refused for it.
            if not _poison(node.outermost, errors.describe_fault(fault), text):
                raise
    for declaration, why in unsupported:
        _poison(declaration, why, text)
    _act_on_diagnostics(unit, nodes, text)
    functions.declare_all(nodes, text)
    declarations.define_variables_once(nodes, text)
    return identifiers.without_keywords_of_c(names.with_tags_apart(nodes, text.finished()))
