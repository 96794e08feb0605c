"""The questions about host memory that neither Cling nor a symbol table can answer, and the form of the answers.

The answers come from reading the session's C++ and a library's source files, which later folders do. So this module
has only a protocol. libraries/host_program.py implements it, and a caller passes that in with its `PointerMaps`.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol

from cppyy_cuda.marshal.elf import SharedLibrary


class Storage(NamedTuple):
    """The host addresses that a variable takes up. The name of its type is empty if that is unknown."""

    start: int
    end: int
    type_name: str = ""
    is_on_device: bool = False  # It says `__device__`, so a kernel may write it.


class SourceMember(NamedTuple):
    """A field of a `HiddenClass`, or with no name its base. For an array, `size` is that of each of `repeats`."""

    name: str
    offset: int
    repeats: int
    kind: str  # This is "pointer", "function", "object" or "unsure".
    type_name: str  # For a pointer, this is what it points to.
    size: int


class HiddenClass(NamedTuple):
    """The layout of a class that the source file `file` defines, and that Cling has no definition of."""

    file: str
    size: int
    align: int
    is_polymorphic: bool
    members: tuple[SourceMember, ...]
    has_long_double: bool = False


class HostProgram(Hashable, Protocol):
    """What the text of the host's C++ says of its memory."""

    def variables_near(self, address: int) -> Iterable[Storage]:
        """Gives variables that Cling has compiled. If one of them is around the address, it is among these."""

    def function_symbols(self) -> Iterable[str]:
        """Gives the symbols of the functions that Cling may have compiled, the likeliest to be pointed to first."""

    def function_at(self, address: int) -> tuple[str, str] | None:
        """Gives the source file and the qualified name of a library's function that starts at the address."""

    def class_named(self, name: str) -> HiddenClass | None:
        """Gives the class that source files define under this name, or None if none does, or they disagree."""

    def size_of_static_at(self, library: SharedLibrary, address: int) -> int:
        """Gives the size of a static that starts at the address and has lost its symbol, or 0 if it is unknown."""

    def file_count(self) -> int:
        """Gives the number of source files. The last three answers can change only when it does."""
