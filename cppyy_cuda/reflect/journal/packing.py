"""Finds the `#pragma pack` that Cling has in force.

It lasts from one input to the next, also from a rejected one, which the journal lacks. Cling cannot be asked for it, so
it is measured, by the alignment that a class gets.
"""

import re

from cppyy_cuda.reflect import cling

_PRAGMA = re.compile(rb"[Pp]ragma\W+pack\b")
_WIDE = 32  # No pragma names so large an alignment.
NONE = "#pragma pack()"


def may_change(text: bytes) -> bool:
    """Says whether the text may have a `#pragma pack`, as a directive or in `_Pragma`."""
    return bool(_PRAGMA.search(text))


def _aligns_to(size: int) -> bool:
    classes = f"struct alignas({_WIDE}) Wide {{}}; struct Holder {{ Wide member; }};"
    return cling.declare(f"static_assert([] {{ {classes} return alignof(Holder) == {size}; }}());").accepted


def in_force() -> str:
    """Gives the directive that sets the packing that Cling has now, which is `NONE` for the default."""
    size = next(filter(_aligns_to, (_WIDE, 1, 2, 4, 8)), 16)
    return NONE if size == _WIDE else f"#pragma pack({size})"
