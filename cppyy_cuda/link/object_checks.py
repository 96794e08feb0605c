"""The rules on what a kernel may do to objects that come from the host, and their messages.

They are applied twice. At the link, sharing.py applies them to the schemas of the objects. At a launch, launch/ applies
them to what the walk of the actual objects found. A `check_` function gives a message, or an empty string if all is in
order. The others only word a message. A `label` is the user's name for an object or a pointer field.
"""

from collections.abc import Sequence, Set

from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.marshal.image import IN_ROOT
from cppyy_cuda.marshal.walker import FieldKey

REMEDIES = (
    "Use cppyy_cuda.per_thread(obj) to give each thread its own copy, whose changes are dropped. For one copy that all "
    "threads share and whose changes are kept, pass cppyy_cuda.to_device(obj, writable=True), but only if "
    "the threads write different parts of it or use atomics."
)


def lost_write(label: str) -> str:
    """Words the cause of the refusal of a write to the copy of host memory behind a pointer field."""
    return (
        f"The kernel may write to or resize the memory that {label} leads to. All threads share one read-only copy of "
        "it, so that would race and be lost."
    )


def on_the_host(root: str, copied: Set[FieldKey], effects: Effects, effect: Effect) -> list[FieldKey]:
    """Gives the pointer fields of a root that lead to a copy of host memory which has this effect."""
    locations = (location for location in effects[effect] if location.root == root)
    return sorted(location.field_key for location in locations if location.is_owned or location.field_key in copied)


def check_use_of(
    root: str,
    label: str,
    copied: Set[FieldKey],
    effects: Effects,
    *,
    is_instance: bool,
    is_writable: bool,
    is_own: bool,
) -> str:
    """Checks the effects on the memory behind one variable or argument, whose name in `effects` is `root`.

    `copied` are its pointer fields that point to host memory, and so to a copy on the device. A read-only copy may not
    be written. A writable one may not be resized or have its pointers changed. One that `is_own`, as each thread has
    it, may be changed freely. None may hold a pointer that the kernel follows and that its type does not declare.
    """
    if is_writable:
        rewired = [IN_ROOT] if root in effects.roots(Effect.REWIRED) else []
        if field_keys := [*on_the_host(root, copied, effects, Effect.REWIRED), *rewired]:
            return (
                f"The kernel may resize {field_keys[0].label or label}, or change where it points. A writable copy "
                "keeps the sizes and the pointers that it has on the host: give it room before to_device."
            )
    elif not is_own and (field_keys := on_the_host(root, copied, effects, Effect.WRITTEN)):
        remedies = (
            REMEDIES if is_instance else f"cppyy_cuda.configure(per_thread=[{label!r}]) gives each thread a copy."
        )
        return f"{lost_write(field_keys[0].label)} {remedies}"
    if xored := sorted(location.field_key for location in effects[Effect.XORED] if location.root == root):
        return hidden_pointer(xored[0].label or label)
    # In memory of a known type such a word may be an address on the device, which only a launch can tell.
    borrowed = {location.field_key for location in effects[Effect.STRAYED] if not location.is_owned}
    strayed = [field_key for field_key in on_the_host(root, copied, effects, Effect.STRAYED) if field_key in borrowed]
    return hidden_pointer(strayed[0].label) if strayed else ""


def hidden_pointer(label: str) -> str:
    """Words the refusal of a read through a host address that is kept where the type has no pointer."""
    return (
        f"The kernel may follow a pointer that it finds behind {label}, whose type does not have it, so what that "
        f"leads to cannot be copied. Give {label} the type of what it points to, and keep no address in an "
        "integer."
    )


def relative_pointer(label: str) -> str:
    """Words the refusal of a self-relative pointer that leads out of the memory which it is in."""
    return (
        f"The kernel adds an integer in {label} to its own address, as an offset_ptr does, and on the host that leads "
        "to another allocation or variable. The device has the two at another distance. Use a typed pointer, or keep "
        "both in one allocation. If it is an offset that is not used then, test its range. If it may be left over in "
        "the unused part of a buffer, zero that buffer first."
    )


def unknown_bounds(label: str) -> str:
    """Words the refusal of an instance that the kernel may reach past, and that is in no known allocation."""
    return (
        f"The kernel indexes {label} or reaches past its end, and the bounds of the memory that it is in are not "
        "known. Keep it in a variable or in memory from new or malloc, or pass a copy that Python owns."
    )


def keyed_by_addresses(label: str) -> str:
    """Words the refusal of a container whose keys have a pointer that the kernel compares."""
    return (
        f"The keys of {label} hold a pointer that the kernel compares, and their order or hash may depend on an "
        "address, which the device's copy does not keep. Use an index for the key."
    )


def followed_to_the_host(labels: Sequence[str]) -> str:
    """Words the stop of a thread at an address of the host's, where these fields were known to perhaps have one."""
    return (
        f"a thread was about to follow a pointer to host memory that was not copied. {_uncopied(labels)} Keep the data "
        "in a standard container, or behind a typed pointer to memory from new or malloc."
    )


def unchecked_addresses(labels: Sequence[str], reason: str) -> str:
    """Words the refusal of code that would need the checked build. The `reason` why it has none follows "as"."""
    return (
        f"The kernel may follow a pointer to host memory that was not copied, and cannot check for that, as {reason}. "
        f"{_uncopied(labels)} Keep the data in a standard container, or behind a typed pointer."
    )


def _uncopied(labels: Sequence[str]) -> str:
    return (
        f"It comes from {' or '.join(labels[:3])}, where its bounds are not known or it is kept in an integer or "
        "behind a void*."
    )


def check_incoming_pointers(label: str, incoming_pointers: Set[FieldKey], effects: Effects) -> str:
    """Checks that the kernel uses no pointer into an argument that it may change.

    Each thread changes its own copy of the argument, while such a pointer would still point to the original.
    """
    if used := sorted(incoming_pointers & effects.field_keys(Effect.READ, Effect.COMPARED)):
        return (
            f"The kernel changes its {label} argument, of which each thread then has its own copy, and {used[0].label} "
            "would not lead to that copy. Pass it as cppyy_cuda.to_device(obj, writable=True), or leave it unchanged."
        )
    return ""


def reached_by_two_ways(label: str, other: str) -> str:
    """Words the refusal of a `per_thread` object with a part that the kernel changes and can reach by `other` too."""
    return (
        f"{label} is per_thread, and what the kernel changes in it can also be reached as or through {other}, which "
        "would not lead to the thread's own copy. Reach it in one way only, or put both in one per_thread object."
    )


def unnamed_callee(field_key: FieldKey) -> str:
    """Words the refusal of a call through a function pointer whose target has no counterpart on the device."""
    return (
        f"The kernel calls {field_key.label}, which holds a host function that the device has no name for, "
        "such as a lambda or what a std::function wraps. Point it to a named function, "
        "or make the callable a template's argument. "
        "A library's own function needs its source file, and the symbol table that cppyy_cuda.load_sources keeps."
    )


def pointer_into_per_thread(name: str) -> str:
    """Words the refusal of a pointer that already points into a `per_thread` variable when the kernel starts."""
    return (
        f"{name} is per_thread, and a pointer that is set before the launch leads into it. That pointer would not lead "
        "to the thread's own copy."
    )


def uncopyable_pointer(field_key: FieldKey) -> str:
    """Words the refusal of a read through a pointer field whose target the walk could not copy."""
    return (
        f"{field_key.label} points to host memory that cannot be copied, and the kernel reads it. The bounds of that "
        "memory or the class of the object are not known, or it is behind a union, or its container is keyed by "
        "addresses. Keep the data in a standard container or in memory from new or malloc, or use "
        "cppyy_cuda.pointer."
    )
