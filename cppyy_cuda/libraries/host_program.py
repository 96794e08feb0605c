"""Answers marshal/'s questions about host memory, from the journal and from the source files of libraries.

`pointer_maps` is the process's one table of pointer maps. Whoever asks for a map, or starts a walk over host objects,
imports it from here. The modules that find the answers are imported at first use, so that importing us stays quick.
That takes the session's lock, since a fork in the middle of an import would leave the child waiting for that module.
"""

from collections.abc import Iterable

from cppyy_cuda.marshal.elf import SharedLibrary
from cppyy_cuda.marshal.host_program import HiddenClass, Storage
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.reflect.session import session


class _SessionProgram:
    """Implements `HostProgram`, which states each method's contract."""

    def variables_near(self, address: int) -> Iterable[Storage]:
        with session.lock:
            from cppyy_cuda.frontend.index import host_symbols
        return host_symbols.variables(address)

    def function_symbols(self) -> Iterable[str]:
        with session.lock:
            from cppyy_cuda.frontend.index import host_symbols
        return host_symbols.function_symbols()

    def function_at(self, address: int) -> tuple[str, str] | None:
        with session.lock:
            from cppyy_cuda.libraries import source_answers
        return source_answers.function_at(address)

    def class_named(self, name: str) -> HiddenClass | None:
        with session.lock:
            from cppyy_cuda.libraries import source_answers
        return source_answers.class_named(name)

    def size_of_static_at(self, library: SharedLibrary, address: int) -> int:
        with session.lock:
            from cppyy_cuda.libraries import source_answers
        return source_answers.static_at(library, address)

    def file_count(self) -> int:
        return len(session.sources)


pointer_maps = PointerMaps(_SessionProgram())
