"""What only a library's source files can tell of host memory. The rewriter reads them, and puts its answers here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cppyy_cuda.marshal.elf import SharedLibrary


class SourceMember(NamedTuple):
    """A field, or with no name a base. `repeats` is more than 1 for an array."""

    name: str
    offset: int
    repeats: int
    kind: str  # This is "pointer", "function", "object" or "unsure".
    type_name: str  # For a pointer, this is what it points to.
    size: int


class HiddenClass(NamedTuple):
    """A class that Cling has no definition of."""

    file: str
    size: int
    align: int
    is_polymorphic: bool
    members: tuple[SourceMember, ...]
    has_long_double: bool = False


@dataclass
class Answers:
    function_at: Callable[[int], tuple[str, str] | None] = lambda _: None  # It gives a file and a qualified name.
    class_named: Callable[[str], HiddenClass | None] = lambda _: None
    size_of_static_at: Callable[[SharedLibrary, int], int] = lambda *_: 0
    file_count: Callable[[], int] = lambda: 0


answers = Answers()
