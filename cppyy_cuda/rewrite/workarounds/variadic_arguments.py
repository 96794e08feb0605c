"""The fault: NVRTC puts a class among variable arguments where its own `va_arg` does not read it.

The caller aligns each field by itself, and `va_arg` aligns the whole. So the address of a copy is passed instead, after
a marker that the `va_arg` of variadic.h checks: a call that was not found stops the thread there. An integer of another
size than a format asks for is converted, since the device, unlike the host, does not give each argument a whole word.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Wraps each argument that the outline lists."""
    return TextChanges([(chunk.file, edit) for chunk in unit.chunks for edit in _edits(chunk.file)])


def _edits(file: File) -> Iterator[Edit]:
    for start, _, cast in file.variadic_arguments:
        yield insert(start, f"{cast}(" if cast else "cppyy_cuda::BY_ADDRESS, cppyy_cuda::copied(")
    for _, end, cast in file.variadic_arguments:
        # To replace the `,` or `)` that follows puts this after whatever other workarounds insert there.
        mark = end + len(file.code[end : end + 4096]) - len(file.code[end : end + 4096].lstrip())
        yield Edit(mark, mark + 1, (")" if cast else ").address()") + file.code[mark])
