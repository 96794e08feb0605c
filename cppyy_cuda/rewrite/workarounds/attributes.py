"""Attributes, of which NVRTC passes over many without a word."""

import functools
import re
from collections.abc import Iterator

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.reflect import cling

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
_START = re.compile(r"__attribute(?<!\w__attribute)(?:__)?\s*\(\s*\(|\[\s*\[")
_LARGEST_ALIGNMENT = re.compile(r"\b_*aligned_*\b(?!\s*\()")
_BRACKET = re.compile(r"[][()]")


@functools.lru_cache(maxsize=4096)
def _names(inside: str) -> tuple[str, ...]:
    tokens = lexer.tokens(inside)
    outer = [tokens[at].text for at in lexer.outermost(tokens)]
    pairs = zip(outer, [*outer[1:], ""], strict=True)
    names = (word for word, following in pairs if word.isidentifier() and following not in ("::", ":"))
    return tuple(name.removeprefix("__").removesuffix("__") for name in names if name != "using")


@functools.lru_cache(maxsize=256)
def _specifiers(file: File) -> list[tuple[int, int, str]]:
    """Gives the span of each list of attributes, and the text inside its double brackets."""
    found = []
    for opening in _START.finditer(file.code):
        depth = 2
        for bracket in _BRACKET.finditer(file.code, opening.end()):
            depth += 1 if bracket[0] in "[(" else -1
            if depth == 0:
                inside = file.code[opening.end() : bracket.start()].rstrip()[:-1]
                found.append((opening.start(), bracket.end(), inside))
                break
    return found


def ignored(file: File) -> Iterator[tuple[int, str]]:
    """Gives the offset and name of each attribute that is not known to mean on the device what it does on the host."""
    known = _HARMLESS | _FOLLOWED
    if cling.standard() == "c++17":
        known -= {"no_unique_address"}
    for start, _, inside in _specifiers(file):
        yield from ((start, name) for name in _names(inside) if name not in known)


def offsets_of(name: str, file: File) -> list[int]:
    return [start for start, _, inside in _specifiers(file) if name in _names(inside)]


def _opening_brace(code: str, closer: int) -> int:
    at, depth = closer, 1
    while depth:
        opener = code.rfind("{", 0, at)
        depth += code.count("}", opener, at) - 1
        at = opener
    return at


def _after_class_key(file: File, closer: int) -> int | None:
    """Gives the end of the keyword of the class or enum that a brace closes, or None if it closes something else."""
    opener = _opening_brace(file.code, closer)
    head_start = max(file.code.rfind(mark, 0, opener) for mark in ";{}") + 1
    head, at, key = Statements(lexer.code(file.text, head_start, opener)), 0, None
    while head.text(at):
        if head.text(at) in ("struct", "class", "union", "enum"):
            key = head.tokens[at].end
        elif head.text(at) == "(" and head.text(at - 1) not in ("__attribute__", "alignas", "decltype", "__align__"):
            return None
        at = (head.after_angles(at) if head.text(at) == "<" else None) or head.after(at)
    return key


def respelled(file: File) -> Iterator[Edit]:
    """Writes each attribute that NVRTC follows in the one way, and in a place, where it does."""
    previous_end, closer = 0, None
    for start, end, inside in _specifiers(file):
        before = file.code[previous_end:start].rstrip()
        if before:
            closer = previous_end + len(before) - 1 if before.endswith("}") else None
        previous_end = end
        if _FOLLOWED.intersection(_names(inside)):
            plain = re.sub(r"\b(?:using\s+)?_*gnu_*\s*::?", "", " ".join(inside.split()))
            text = f" __attribute__(({_LARGEST_ALIGNMENT.sub('aligned(16)', plain)})) "
            key = _after_class_key(file, closer) if closer is not None and file.code[start] != "[" else None
            yield from [Edit(start, end, text)] if key is None else [insert(key, text), Edit(start, end)]
