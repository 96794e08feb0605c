"""The C++ that follows the user's in a kernel's unit: shims, layout checks and the search for vtables."""

from collections.abc import Iterable, Sequence

from cppyy_cuda.abi_shim import layout_check
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.image import ALIGNMENT
from cppyy_cuda.nvrtc.compiler import quote
from cppyy_cuda.reflect import definitions, layout
from cppyy_cuda.reflect.types import Array, Class
from cppyy_cuda.rewrite.lexer import decode

VTABLE_KERNEL = "cppyy_cuda_find_vtables"
BASES_KERNEL = "cppyy_cuda_check_bases"


def vtable_offsets(classes: Sequence[str]) -> list[int]:
    """Where each class's dummy is in the buffer of `VTABLE_KERNEL`, and last the buffer's size."""
    offsets = [0]
    for name in classes:
        offsets.append(offsets[-1] + -(-anatomy.size_of(name) // ALIGNMENT) * ALIGNMENT)
    return offsets


def is_checked(name: str) -> bool:
    return bool(_layout_checks([name]))


def _layout_checks(names: Iterable[str], *, is_cuda: bool = False) -> list[str]:
    lines = [layout_check.TEMPLATE]
    for name in names:
        ctype = anatomy.type_of(name)
        ctype = ctype.innermost if isinstance(ctype, Array) else ctype
        if isinstance(ctype, Class) and (name.startswith("cppyy_cuda_type") or "(" not in anatomy.name_of(ctype)):
            spelled = name if name.startswith("cppyy_cuda_type") else anatomy.name_of(ctype)
            lines.append(f"#line 1 {quote(f'<layout of {ctype.name}>')}")
            conditions = [*layout_check.conditions(ctype, spelled)]
            if not is_cuda:
                conditions += layout_check.virtual_base_conditions(spelled)
            for condition in dict.fromkeys(conditions):
                lines.append(f"template struct cppyy_cuda_Layout<({condition}), {len(lines)}>;")
        elif ctype is not None:
            layout_check.refuse_long_double(ctype.name, "its value")
    return lines if len(lines) > 1 else []


def _vtable_search(classes: Sequence[str]) -> list[str]:
    cases = [
        f"    if (blockIdx.x == {i}) write_vtables(cppyy_cuda::Ticket<{i}>(), zeros + {offset});"
        for i, offset in enumerate(vtable_offsets(classes)[:-1])
    ]
    return [
        '#line 1 "<vtables>"',
        "#include <cppyy_cuda/vtables.h>",
        *(f"template struct cppyy_cuda::Vtables<{name}, {i}>;" for i, name in enumerate(classes)),
        f'extern "C" CPPYY_CUDA_KERNEL void {VTABLE_KERNEL}(char* zeros) {{',
        *cases,
        "}",
    ]


def _base_checks(text: str, crossing: Iterable[str]) -> list[str]:
    names = [*sorted(crossing), *(ctype.spelling for ctype in definitions.types_in(text) if isinstance(ctype, Class))]
    pairs = dict.fromkeys(pair for name in names for pair in layout.later_bases(name))
    checks = [f"BaseCheck<{derived}, {base}, {i}>" for i, (derived, base) in enumerate(pairs)]
    if not checks:
        return []
    calls = " ".join(f"check_base(cppyy_cuda::BaseTicket<{i}>(), object);" for i in range(len(checks)))
    return [
        '#line 1 "<bases>"',
        *(f"template struct cppyy_cuda::{check};" for check in checks),
        f'extern "C" CPPYY_CUDA_KERNEL void {BASES_KERNEL}(char* object) {{ {calls} }}',
    ]


def tail(shims: Iterable[Shim], crossing: frozenset[str], polymorphic: Sequence[str]) -> str:
    lines = _layout_checks(sorted(crossing))
    lines += [f'#line 1 "<call {shim.name}>"\n{shim.device_source}' for shim in shims]
    lines += _base_checks("".join(lines), crossing)
    text = "\n".join([*lines, *(_vtable_search(polymorphic) if polymorphic else ()), ""])
    return decode(f'#line 1 "<types>"\n{definitions.needed_by(text)}\n{text}')


def cuda_tail(shims: Iterable[Shim]) -> str:
    """Every class here is checked: it may be one that the host has too, and Numba has made room for each."""
    calls = [f'#line 1 "<call {shim.name}>"\n{shim.device_source}' for shim in shims]
    classes = [
        ctype for ctype in definitions.types_in("".join(calls), cuda=True) if isinstance(ctype, Class) and ctype.size
    ]
    checks = _layout_checks((cls.spelling for cls in classes if not cls.cuda_only), is_cuda=True)
    for cls in (cls for cls in classes if cls.cuda_only):
        checks.append(
            f"#line 1 {quote(f'<layout of {cls.name}>')}\nstatic_assert(sizeof({cls.spelling}) == {cls.size});"
        )
    return "\n".join([*checks, *calls, ""])
