"""Checks at a launch that the kernel can use the object graphs that it is given.

A kernel was linked for the graphs of its first launch. A later one may have other pointers, sharing or dynamic types.
So the findings of each traversal are held against the kernel's effects, from the points-to analysis, and against the
classes and functions that it was compiled with. A check that fails raises `Refusal`, before anything has run.
"""

from collections.abc import Iterable, Sequence, Set

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal import functions, walker
from cppyy_cuda.marshal.image import IN_ROOT, Findings
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.walker import FieldKey, Root


def overlap(spans: np.ndarray, others: Iterable[Sequence[int]] | np.ndarray) -> bool:
    """Says whether any of `others` overlaps any of `spans`. Each is a start and an end, and `spans` are in order."""
    others = np.asarray(others, np.int64).reshape(-1, 2)
    following = np.searchsorted(spans[:, 1], others[:, 0], side="right")
    is_before_the_end = following < len(spans)
    return bool((spans[following[is_before_the_end], 0] < others[is_before_the_end, 1]).any())


def demand_separate(changed: Root, others: Iterable[tuple[int, int, str]]) -> None:
    """Refuses an argument that the kernel changes if it overlaps one of `others`, each a start, an end and a label.

    Each thread changes its own copy of such an argument, and would not see the change through the other name.
    """
    for start, end, label in others:
        if start < changed.address + changed.size and changed.address < end:
            raise Refusal(
                f"The kernel changes its {changed.label} argument, of which each thread then has its own copy, and is "
                f"given the same object as {label} too. Pass cppyy_cuda.to_device(obj, writable=True) for both."
            )


def demand_usable(
    program: Program, names: Sequence[str], roots: Sequence[Root], findings: Findings, trusted: Set[str]
) -> None:
    """Raises `Refusal` if the kernel cannot use the graph that a traversal from `roots` has found.

    `names` has the name of each root in the program's effects. The `trusted` ones are variables that a kernel has
    written, which may therefore hold pointers that the host knows nothing of.
    """
    effects, arguments = program.effects, {argument.name: argument for argument in program.arguments}
    read = {
        location.field_key
        for location in effects[Effect.READ]
        if location.root in names and location.root not in trusted
    }
    compared = effects.field_keys(Effect.COMPARED)
    reasons = [object_checks.uncopyable_pointer(field_key) for field_key in sorted(findings.unfollowed & read)]
    for number, (name, root) in enumerate(zip(names, roots, strict=True)):
        interest, mirror = effects.interest_in_root(name), program.variables.mirrors.get(name)
        may_be_a_part = mirror.is_indirect and not mirror.is_whole if mirror else not root.is_whole
        if interest & walker.READS and may_be_a_part and root.field_key in findings.unfollowed:
            reasons.append(object_checks.unknown_bounds(root.label))
        argument = arguments.get(name)
        is_writable = bool(argument and argument.is_writable)
        is_instance, is_own = not mirror or bool(mirror.keep_alive), any(each.root == name for each in program.planned)
        reasons.append(
            object_checks.check_use_of(
                name,
                root.label,
                findings.copied,
                effects,
                is_instance=is_instance,
                is_writable=is_writable,
                is_own=is_own,
            )
        )
        incoming_pointers = {field_key for entered, field_key in findings.incoming_pointers if entered == number}
        if name in program.placement.perhaps_changed:
            reasons.append(object_checks.check_incoming_pointers(root.label, incoming_pointers, effects))
        if mirror and not mirror.is_whole and name in effects.roots(Effect.COMPARED) and incoming_pointers & compared:
            reasons.append(
                f"The kernel compares the address of {root.label}, which is a part of another object, with "
                f"{min(incoming_pointers & compared).label}. Pass it as an argument."
            )
        own = tuple(sorted({offset for entered, offset, _ in findings.self_pointers if entered == number}))
        if argument and not set(own) <= set(argument.schema.self_pointers) and name not in program.placement.in_place:
            reasons.append(f"the kernel was specialised for another kind of {root.label} than this one")
    for field_key in sorted(findings.between_variables & compared):
        reasons.append(
            f"{field_key.label} points to where one variable ends and the next begins, and the kernel compares it. The "
            "device has the two apart, and cannot tell which is meant. Keep an index, or put the two in one struct."
        )
    for field_key in sorted(read & findings.copied):
        if any(key in compared for key in _pointers_in_keys(field_key)):
            reasons.append(object_checks.keyed_by_addresses(field_key.label))
    reasons += _unknown_code(program, findings, read)
    if reason := next(filter(None, reasons), ""):
        raise Refusal(reason)


def _pointers_in_keys(nodes: FieldKey) -> list[FieldKey]:
    """Gives the pointer fields in the keys of an associative container, apart from those of containers in the keys."""
    key_type = pointer_maps.pointer_map_of(nodes.target).key_type
    words = pointer_maps.pointer_words(key_type) if key_type else ()
    kinds = PointerKind.RAW, PointerKind.SHARED
    return [FieldKey(w.label or nodes.label, w.target) for w in words if w.kind in kinds and w.target != "char"]


def _unknown_code(program: Program, findings: Findings, read: Set[FieldKey]) -> list[str]:
    """Gives a reason for each class or function that the kernel may reach, and was not compiled with."""
    reasons = []
    known = {
        (dynamic_type.field_key.target, dynamic_type.name, dynamic_type.offset)
        for dynamic_type in program.dynamic_types
    }
    for dynamic_type in sorted(s for s in findings.dynamic_types if s.field_key in read or s.field_key == IN_ROOT):
        is_derived = dynamic_type.offset >= 0 and dynamic_type.name != dynamic_type.field_key.target
        is_new = is_derived and (dynamic_type.field_key.target, dynamic_type.name, dynamic_type.offset) not in known
        if is_new or dynamic_type.has_vtables and dynamic_type.name not in program.address_table.classes:
            reasons.append(
                f"the kernel was compiled before its objects held a {dynamic_type.name}: define the kernel again"
            )
    for field_key, address in sorted(callee for callee in findings.callees if callee[0] in read):
        callee = functions.named(address, field_key.target, pointer_maps.program)
        if not callee.name:
            reasons.append(object_checks.unnamed_callee(field_key))
        elif callee not in program.address_table.callees:
            reasons.append(
                f"the kernel was compiled before {field_key.label} held {callee.name}: define the kernel again"
            )
    return reasons
