"""The fault: NVRTC ignores many attributes without a diagnostic, even those that change a layout.

It follows `packed` and `aligned` only as `__attribute__((...))` and not after a closing brace, so those are rewritten.
So is a typedef of an integer with a `mode`. Any other attribute that is not known to be harmless is reported by
`ignored`, and the declaration that has it is removed.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.attributes import lists_in
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

# NVRTC follows these, but not in double brackets, not after a closing brace, and `aligned` only with a number.
_FOLLOWED = frozenset({"aligned", "packed"})
# Code means the same without these, or else they leave a symbol undefined.
_HARMLESS = frozenset(
    """abi_tag access alias alloc_align alloc_size always_inline annotate artificial assume assume_aligned availability
    carries_dependency cdecl cold common const constructor deprecated designated_init destructor diagnose_if dllexport
    dllimport error exclude_from_explicit_instantiation externally_visible fallthrough fastcall flag_enum flatten format
    format_arg gnu_inline hot ifunc init_priority internal_linkage leaf lifetimebound likely malloc may_alias
    maybe_unused minsize ms_abi musttail no_address_safety_analysis no_icf no_instrument_function no_sanitize
    no_sanitize_address no_sanitize_memory no_sanitize_thread no_sanitize_undefined no_stack_protector
    no_thread_safety_analysis no_unique_address noclone nocommon nodebug nodiscard noescape noinline noipa nonnull
    nonstring noplt noreturn nothrow optimize optnone pure regparm reinitializes require_constant_initialization retain
    returns_nonnull section sentinel simd stdcall suppress sysv_abi target target_clones tls_model trivial_abi
    type_visibility unavailable uninitialized unlikely unused used visibility warn_unused warn_unused_result warning
    weak weak_import weakref acquire_capability assert_capability capability guarded_by lock_returned locks_excluded
    pt_guarded_by release_capability requires_capability scoped_lockable try_acquire_capability Owner Pointer
    device host global shared constant managed launch_bounds""".split()
)
_LARGEST_ALIGNMENT = re.compile(r"\b_*aligned_*\b(?!\s*\()")
_TYPE_OF_MODE = {
    "QI": "char",
    "byte": "char",
    "HI": "short",
    "SI": "int",
    "DI": "long",
    "word": "long",
    "pointer": "long",
    "TI": "__int128",
}
_MODE = rf"__attribute__\s*\(\(\s*_*mode_*\s*\(\s*_*({'|'.join(_TYPE_OF_MODE)})_*\s*\)\s*\)\)"
_INTEGER = r"(?:(?:(?:un)?signed|char|short|int|long)\s+)+"
_TYPEDEF_WITH_MODE = re.compile(rf"typedef\s+({_INTEGER})(?:\w+\s+)?({_MODE})\s*\w*\s*;")


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Respells and moves each `packed` and `aligned`, so that NVRTC follows it, and spells out each `mode`."""
    files = (chunk.file for chunk in unit.chunks)
    return TextChanges([(file, edit) for file in files for edit in (*_respelled(file), *_without_modes(file))])


def ignored(file: File) -> Iterator[tuple[int, str]]:
    """Gives the offset and name of each attribute that is not known to mean on the device what it does on the host."""
    known = _HARMLESS | _FOLLOWED
    if cling.standard() == "c++17":
        known -= {"no_unique_address"}
    rewritten = {typedef.start(2) for typedef in _TYPEDEF_WITH_MODE.finditer(file.code)}
    for start, _, _, names in lists_in(file):
        yield from ((start, name) for name in names if name not in known and start not in rewritten)


def _without_modes(file: File) -> Iterator[Edit]:
    """Turns `typedef unsigned wide __attribute__((mode(TI)));` into `typedef unsigned __int128 wide;`."""
    for typedef in _TYPEDEF_WITH_MODE.finditer(file.code):
        sign = "unsigned" if "unsigned" in typedef[1] else "signed"
        yield Edit(*typedef.span(1), f"{sign} {_TYPE_OF_MODE[typedef[3]]} ")
        yield Edit(*typedef.span(2), " ")


def _after_class_key(file: File, closer: int) -> int | None:
    """Gives the end of the keyword of the class or enum that a brace closes, or None if it closes something else."""
    opener = brackets.partner(file.code, closer) or 0
    head_start = max(file.code.rfind(mark, 0, opener) for mark in ";{}") + 1
    head, at, key = TokenCursor(lexer.code(file.text, head_start, opener)), 0, None
    while head.text(at):
        if head.text(at) in ("struct", "class", "union", "enum"):
            key = head.tokens[at].end
        elif head.text(at) == "(" and head.text(at - 1) not in ("__attribute__", "alignas", "decltype", "__align__"):
            return None
        at = head.after_any_brackets(at)
    return key


def _respelled(file: File) -> Iterator[Edit]:
    """Turns `[[gnu::packed]]` into `__attribute__((packed))`, and moves one after a class's body to its head."""
    previous_end, closer = 0, None
    for start, end, inside, names in lists_in(file):
        before = file.code[previous_end:start].rstrip()
        if before:
            closer = previous_end + len(before) - 1 if before.endswith("}") else None
        previous_end = end
        if _FOLLOWED.intersection(names):
            plain = re.sub(r"\b(?:using\s+)?_*gnu_*\s*::?", "", " ".join(inside.split()))
            text = f" __attribute__(({_LARGEST_ALIGNMENT.sub('aligned(16)', plain)})) "
            key = _after_class_key(file, closer) if closer is not None and file.code[start] != "[" else None
            yield from [Edit(start, end, text)] if key is None else [insert(key, text), Edit(start, end)]
