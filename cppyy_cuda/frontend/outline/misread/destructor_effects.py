"""Tells whether other code could notice when an object is destroyed.

A type comes in. A mod analysis over libclang's call graph starts at the destructors of the type and of its parts, and
looks for a store to anything but a local variable or the dying object. Freeing memory does not count. A call that
libclang cannot resolve counts as a store, as it may be a guard's callback. The standard library's code is not read: its
classes destroy objects of their template arguments, and `unique_ptr` calls its deleter. This runs in a worker.
"""

from collections.abc import Iterator

from clang.cindex import Cursor, CursorKind, StorageClass, Type, TypeKind, conf

from cppyy_cuda.frontend.outline import constancy
from cppyy_cuda.frontend.outline.source_locations import bare, is_a

REFERENCES = (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
_STORES = ("=", "++", "--")
_HARMLESS_IN_C = ("free", "abort", "__assert_fail")  # These only free memory or end the program.
# So do those of the Allocator requirements, if they are the standard library's or depend on a template's parameter.
_HARMLESS_IN_STD = (*_HARMLESS_IN_C, "deallocate", "destroy")
_HARMLESS_PREFIXES = ("operator delete", "__builtin_")


class DestructorEffects:
    """Answers for one translation unit, and looks at each class and function once."""

    def __init__(self) -> None:
        self._answers: dict[tuple[int, bool], bool] = {}

    def may_write(self, ctype: Type) -> bool:
        """Says whether the end of an object of this type may store to memory that outlives it."""
        ctype = constancy.element_of(ctype)
        record = ctype.get_declaration()
        if ctype._kind_id != TypeKind.RECORD.value and not is_a(record, CursorKind.CLASS_TEMPLATE):
            return False
        if (key := (record.hash, True)) not in self._answers:
            self._answers[key] = False  # A cycle adds nothing.
            self._answers[key] = any(self._effects_of_class(ctype, record))
        return self._answers[key]

    def destructor_may_write(self, destructor: Cursor) -> bool:
        """Says whether a destructor's own body may store to memory that outlives its object. It may be a template's."""
        return self._function_writes(destructor, is_of_the_object=True)

    def _effects_of_class(self, ctype: Type, record: Cursor) -> Iterator[bool]:
        arguments = constancy.type_arguments(ctype)
        if _is_standard(record):
            deleters = arguments[1:] if record.spelling == "unique_ptr" else []
            yield from map(self.may_write, arguments)
            yield from (self._may_be_called_to_write(deleter) for deleter in deleters)
            return
        destructors = [each for each in _members(record) if is_a(each, CursorKind.DESTRUCTOR)]
        bases = constancy.bases_of(ctype)
        yield from map(self.destructor_may_write, destructors)
        # A template's body and bases do not show which of its arguments they destroy.
        parts = [*(field.type for field in ctype.get_fields()), *bases, *(arguments if destructors or bases else ())]
        yield from map(self.may_write, parts)

    def _may_be_called_to_write(self, callable_type: Type) -> bool:
        record = callable_type.get_canonical().get_declaration()
        if not record.spelling:
            return True
        calls = [] if _is_standard(record) else [each for each in _members(record) if each.spelling == "operator()"]
        return any(self._function_writes(each, is_of_the_object=True) for each in calls)

    def _function_writes(self, function: Cursor, *, is_of_the_object: bool) -> bool:
        """`is_of_the_object` says that `this` is the object that dies."""
        if function.spelling.startswith(_HARMLESS_PREFIXES) or function.is_default_method():
            return False
        definition = function.get_definition() or constancy.template_of(function)
        if definition is None:
            return function.spelling not in _HARMLESS_IN_C or not is_a(function, CursorKind.FUNCTION_DECL)
        if (key := (definition.hash, is_of_the_object)) not in self._answers:
            self._answers[key] = False
            self._answers[key] = any(self._node_writes(node, is_of_the_object) for node in definition.walk_preorder())
        return self._answers[key]

    def _node_writes(self, node: Cursor, is_of_the_object: bool) -> bool:
        if is_a(node, CursorKind.CXX_DELETE_EXPR):
            return self.may_write(next(node.get_children()).type.get_canonical().get_pointee())
        if is_a(node, CursorKind.CALL_EXPR):
            return self._call_writes(node, is_of_the_object)
        if is_a(node, CursorKind.UNEXPOSED_EXPR) and node.type._kind_id == TypeKind.DEPENDENT.value:
            return True  # This is what stands for a call in which libclang has found an error.
        return _is_a_store(node) and not _is_private(next(node.get_children()), is_of_the_object)

    def _call_writes(self, call: Cursor, is_of_the_object: bool) -> bool:
        children = [bare(child) for child in call.get_children()]
        if not children or is_a(children[0], CursorKind.TYPE_REF, CursorKind.TEMPLATE_REF, CursorKind.NAMESPACE_REF):
            return self.may_write(call.type)  # This constructs an object.
        name = [token.spelling for token in children[0].get_tokens()]
        is_method, callees = is_a(children[0], CursorKind.MEMBER_REF_EXPR), _callees(call, children[0])
        is_harmless = name and name[-1] in _HARMLESS_IN_STD and all(map(_is_standard, callees))
        if is_harmless or "~" in name and not call.referenced:
            return False
        is_private = (_is_of_a_private_object if is_method else _is_private)(children[0], is_of_the_object)

        def writes(callee: Cursor) -> bool:
            if _is_standard(callee):
                only_reads = callee.is_const_method() or is_a(callee, CursorKind.CONSTRUCTOR)
                return callee.spelling == "operator()" or not (is_private or only_reads)
            may_be_overridden = callee.is_virtual_method() and not is_a(callee, CursorKind.DESTRUCTOR)
            return may_be_overridden or self._function_writes(callee, is_of_the_object=is_method and is_private)

        return not callees or any(map(writes, callees))


def _members(record: Cursor) -> list[Cursor]:
    """Gives a class's members. For an instantiation they are its template's, as libclang shows it no children."""
    template = constancy.template_of(record)
    return list(record.get_children()) or (list(template.get_children()) if template else [])


def _is_standard(declaration: Cursor) -> bool:
    while not is_a(parent := declaration.semantic_parent, CursorKind.TRANSLATION_UNIT) and parent is not None:
        if is_a(parent, CursorKind.NAMESPACE) and parent.spelling in ("std", "__gnu_cxx"):
            return True
        declaration = parent
    return False


def _callees(call: Cursor, callee: Cursor) -> list[Cursor]:
    """Gives each function that a call may go to, or none if they are not known."""
    if is_a(call.referenced, *constancy.FUNCTIONS):
        return [call.referenced]
    overloads = [each for each in callee.get_children() if is_a(each, CursorKind.OVERLOADED_DECL_REF)]
    count, get = conf.lib.clang_getNumOverloadedDecls, conf.lib.clang_getOverloadedDecl
    return [get(each, number) for each in overloads for number in range(count(each))]


def _is_a_store(node: Cursor) -> bool:
    if not is_a(node, CursorKind.BINARY_OPERATOR, CursorKind.UNARY_OPERATOR):
        return is_a(node, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR, CursorKind.ASM_STMT)
    operand = next(node.get_children()).extent
    outside = (t for t in node.get_tokens() if not operand.start.offset <= t.location.offset < operand.end.offset)
    return any(token.spelling in _STORES for token in [*outside][:1])


def _is_private(place: Cursor, is_of_the_object: bool) -> bool:
    """Says whether an expression is a local variable or the dying object, or a member of either."""
    place = bare(place)
    named = place.referenced
    if named is None or named.type.get_canonical()._kind_id in REFERENCES:
        return False
    if is_a(place, CursorKind.DECL_REF_EXPR):
        is_local = is_a(named.semantic_parent, *constancy.FUNCTIONS) and named.storage_class == StorageClass.NONE
        return is_local and is_a(named, CursorKind.VAR_DECL, CursorKind.PARM_DECL)
    is_field = is_a(place, CursorKind.MEMBER_REF_EXPR) and is_a(named, CursorKind.FIELD_DECL)
    return is_field and _is_of_a_private_object(place, is_of_the_object)


def _is_of_a_private_object(member: Cursor, is_of_the_object: bool) -> bool:
    """Says whether an access to a field or a method is to one of a local variable or of the dying object."""
    owner = next(map(bare, member.get_children()), None)
    if owner is None or is_a(owner, CursorKind.CXX_THIS_EXPR):
        return is_of_the_object
    return owner.type.get_canonical()._kind_id != TypeKind.POINTER.value and _is_private(owner, is_of_the_object)
