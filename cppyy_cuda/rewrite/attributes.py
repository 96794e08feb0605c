"""Attributes, of which NVRTC passes over many without a word."""

import functools
import re
from collections.abc import Iterator

from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.edits import Edit
from cppyy_cuda.rewrite.model import File

# NVRTC follows these, but only if they are written `__attribute__((...))`.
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
    for start, _, inside in _specifiers(file):
        yield from ((start, name) for name in _names(inside) if name not in _HARMLESS | _FOLLOWED)


def offsets_of(name: str, file: File) -> list[int]:
    return [start for start, _, inside in _specifiers(file) if name in _names(inside)]


def respelled(file: File) -> Iterator[Edit]:
    for start, end, inside in _specifiers(file):
        if file.code[start] == "[" and _FOLLOWED.intersection(_names(inside)):
            plain = re.sub(r"\b(?:using\s+)?_*gnu_*\s*::?", "", " ".join(inside.split()))
            yield Edit(start, end, f"__attribute__(({plain}))")
