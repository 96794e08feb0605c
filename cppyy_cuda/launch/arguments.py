"""The kernel parameters of an instance, and the checks of what a launch's walk has found."""

import ctypes
from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch.resident import Copy
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal import functions
from cppyy_cuda.marshal.image import IN_ROOT, Findings
from cppyy_cuda.marshal.walker import Root

if TYPE_CHECKING:
    from cppyy_cuda.link.program import Program

MOST_BYTES_AS_WORDS = 512  # A larger instance goes through device memory, as kernel parameters are few.


def word_count(size: int) -> int:
    return -(-size // 8) if size <= MOST_BYTES_AS_WORDS else 0


def _as_words(data: bytes) -> list[int]:
    return memoryview(data + bytes(-len(data) % 8)).cast("q").tolist()


def straight_from_the_host(root: Root) -> list[int]:
    """Gives the parameters of a small instance that holds no address of use to the kernel."""
    return [*_as_words(ctypes.string_at(root.address, root.size)), 0] if word_count(root.size) else [0]


def from_copy(argument: Argument, copy: Copy, number: int, address: int) -> list[int]:
    """Among the words, a pointer into the instance itself is given as an offset."""
    root, start = copy.image.roots[number], copy.image.offset_of(number)
    if not argument.word_count:
        return [address]
    words = _as_words(copy.linked[start : start + root.size].tobytes())
    for offset in argument.schema.self_pointers:
        words[offset // 8] = _as_words(copy.gathered[start + offset : start + offset + 8].tobytes())[0] - root.address
    return [*words, address]


def overlap(spans: np.ndarray, others: Iterable[Sequence[int]] | np.ndarray) -> bool:
    """`spans` are the starts and ends of blocks, in order."""
    others = np.asarray(others, np.int64).reshape(-1, 2)
    following = np.searchsorted(spans[:, 1], others[:, 0], side="right")
    is_before_the_end = following < len(spans)
    return bool((spans[following[is_before_the_end], 0] < others[is_before_the_end, 1]).any())


def demand_separate(changed: Root, others: Iterable[tuple[int, int, str]]) -> None:
    for start, end, label in others:
        if start < changed.address + changed.size and changed.address < end:
            raise Refusal(
                f"The kernel changes its {changed.label} argument, of which each thread then has its own copy, and is "
                f"given the same object as {label} too. Pass cppyy_cuda.to_device(obj, writable=True) for both."
            )


def demand_usable(
    program: "Program", names: Sequence[str], roots: Sequence[Root], found: Findings, trusted: Set[str]
) -> None:
    """Each root has its name in the program's effects. The `trusted` ones may hold unknown pointers."""
    effects, arguments = program.effects, {argument.name: argument for argument in program.arguments}
    read = {
        location.field_key
        for location in effects[Effect.READ]
        if location.root in names and location.root not in trusted
    }
    compared = effects.field_keys(Effect.COMPARED)
    causes = [object_checks.uncopyable_pointer(field_key) for field_key in sorted(found.unfollowed & read)]
    for number, (name, root) in enumerate(zip(names, roots, strict=True)):
        argument = arguments.get(name)
        is_writable = bool(argument and argument.is_writable)
        causes.append(object_checks.check_use_of(name, root.label, found.copied, effects, is_writable=is_writable))
        incoming_pointers = {field_key for entered, field_key in found.incoming_pointers if entered == number}
        if name in program.placement.perhaps_changed:
            causes.append(object_checks.check_incoming_pointers(root.label, incoming_pointers, effects))
        mirror = program.variables.mirrors.get(name)
        if mirror and not mirror.is_whole and name in effects.roots(Effect.COMPARED) and incoming_pointers & compared:
            causes.append(
                f"The kernel compares the address of {root.label}, which is a part of another object, with "
                f"{min(incoming_pointers & compared).label}. Pass it as an argument."
            )
        own = tuple(sorted({offset for entered, offset, _ in found.self_pointers if entered == number}))
        if argument and not set(own) <= set(argument.schema.self_pointers) and name not in program.placement.in_place:
            causes.append(f"the kernel was specialised for another kind of {root.label} than this one")
    for field_key in sorted(found.between_variables & compared):
        causes.append(
            f"{field_key.label} points to where one variable ends and the next begins, and the kernel compares it. The "
            "device has the two apart, and cannot tell which is meant. Keep an index, or put the two in one struct."
        )
    causes += _unknown_code(program, found, read)
    if cause := next(filter(None, causes), ""):
        raise Refusal(cause)


def _unknown_code(program: "Program", found: Findings, read: Set[object]) -> list[str]:
    causes = []
    known = {
        (dynamic_type.field_key.target, dynamic_type.name, dynamic_type.offset)
        for dynamic_type in program.dynamic_types
    }
    for dynamic_type in sorted(s for s in found.dynamic_types if s.field_key in read or s.field_key == IN_ROOT):
        is_derived = dynamic_type.offset >= 0 and dynamic_type.name != dynamic_type.field_key.target
        is_new = is_derived and (dynamic_type.field_key.target, dynamic_type.name, dynamic_type.offset) not in known
        if is_new or dynamic_type.has_vtables and dynamic_type.name not in program.address_table.classes:
            causes.append(
                f"the kernel was compiled before its objects held a {dynamic_type.name}: define the kernel again"
            )
    for field_key, address in sorted(callee for callee in found.callees if callee[0] in read):
        callee = functions.named(address, field_key.target)
        if not callee.name:
            causes.append(object_checks.unnamed_callee(field_key))
        elif callee not in program.address_table.callees:
            causes.append(
                f"the kernel was compiled before {field_key.label} held {callee.name}: define the kernel again"
            )
    return causes
