"""Reads from a library's DWARF debug information which source files were compiled into it, and tells which are stale.

A loaded library comes in, and paths go out. Only the first entry of each compilation unit is read.
"""

import functools
import os

from cppyy_cuda.marshal.elf import SharedLibrary


@functools.lru_cache(maxsize=64)
def compiled_files(library: SharedLibrary) -> frozenset[str]:
    """Gives the real path of each file that the debug information names by a full path. It may have none."""
    if not any(section.name in (".debug_info", ".zdebug_info") for section in library.sections):
        return frozenset()
    from elftools.common.exceptions import DWARFError, ELFError

    paths = []
    try:
        for unit in library.file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).iter_CUs():
            attributes = unit.get_top_DIE().attributes
            parts = [attributes[name].value for name in ("DW_AT_comp_dir", "DW_AT_name") if name in attributes]
            if "DW_AT_name" in attributes and all(isinstance(part, bytes) for part in parts):
                paths.append(os.fsdecode(os.path.join(*parts)))
    except (DWARFError, ELFError):  # It is compressed with a method that pyelftools lacks, or is in another file.
        return frozenset()
    return frozenset(os.path.realpath(path) for path in paths if os.path.isabs(path))


def staleness(library: SharedLibrary, source: str, edited: str, modified_ns: int) -> str:
    """Gives the reason for refusing a source file that was edited after the build, or nothing.

    `edited` is that file or one of its headers, and `modified_ns` its time. Times mean nothing for a copy of the
    sources, so they count only if the library was built from this very path.
    """
    if modified_ns <= library.modified_ns or source not in compiled_files(library):
        return ""
    return (
        f"{edited} is newer than {library.path}, which was built from it, so the host may run other code. Build the "
        "library again and restart Python, or use load_sources."
    )
