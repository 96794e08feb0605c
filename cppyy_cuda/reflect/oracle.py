"""The protocol of a compiler that answers questions about C++, and the template with which both are asked.

There are two oracles. Cling answers about the C++ that cppyy has (`cling_oracle.py`), and NVRTC about `cudadef` code,
which Cling cannot parse (`cuda_cpp/oracle.py`). `probe.py` chooses between them by the question's `cuda_edition`, and
turns their answers into the values of `types.py`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from cppyy_cuda.reflect.expressions import Expression
from cppyy_cuda.reflect.types import Scalar


@dataclass(frozen=True)
class TypePart:
    """One step of the description of a type, which lists them from the outside in.

    `const Foo*&` is "reference", "pointer", "const", "class". An "enum" is followed by its underlying "scalar".
    """

    kind: str  # One of those, or "volatile", "array" or "void".
    name: str = ""
    key: str = ""  # The mangled name of a class or an enum. NVRTC gives none.
    size: int = 0  # In bytes, and 0 for an incomplete class. For an "array" it is the number of elements.
    align: int = 0
    traits: int = 0  # The flags of `types.Class`, one bit each, the first in the lowest.


class Oracle(Protocol):
    """A compiler that answers. Each method raises `Refusal` if the question itself does not compile."""

    def describe(self, name: str) -> Iterator[TypePart]:
        """Describes the type that `name` spells."""

    def first_valid(self, texts: Sequence[str]) -> tuple[int, Iterator[TypePart]] | None:
        """Gives the index and the type of the first valid expression, or None. The texts are as `choice` takes them."""

    def conversions(self, expression: Expression, *, evaluated: bool) -> dict[int, Scalar]:
        """Gives the type that each placeholder, by its index, is converted to, where that may lose something."""

    def why_invalid(self, expression: Expression) -> str:
        """Gives the first error in the expression or in the templates that it instantiates, or "" if there is none."""

    def functor_calls(self, expression: Expression) -> list[tuple[str, str]]:
        """Gives the functor and the list of argument types of each `called_with` that the expression instantiates."""

    def value_of(self, constant: str, ctype: Scalar) -> int | float | complex:
        """Gives the value of an expression, converted to `ctype`. NVRTC knows only integer constant expressions."""


class CudaOracle(Oracle, Protocol):
    """NVRTC, which must also stand in for cppyy's look-up of names."""

    def kind_of(self, spelling: str, *, built_in: bool = False) -> str | None:
        """Says whether a name is a "namespace", "type", "template", "function" or "variable"; None if it is unknown.

        With `built_in`, it answers as if there were no `cudadef` code.
        """

    def expect(self, names: Iterable[str]) -> None:
        """Is told of names that `kind_of` may soon be asked about, so that one run of the compiler can answer all."""


def choice(name: str, texts: Sequence[str], tell: Callable[[int, str], str], otherwise: str = "") -> str:
    """Gives a function template, called `name`, that finds the first valid expression among `texts` by SFINAE.

    Its body runs the statement `tell(index, type)` for that one, or else the statement `otherwise`. Each text must
    depend on the template's parameters `cppyy_cuda_Late` or `cppyy_cuda_None`, so that being invalid is no error.
    Instantiate it with `cppyy_cuda::probe::Late`.
    """
    template = "template <class cppyy_cuda_Late, class... cppyy_cuda_None>"
    trials, branches = "", ""
    for number, text in enumerate(texts):
        trial = f"{name}_trial_{number}"
        trials += f"{template} decltype((void)({text}), char()) {trial}(int);\n{template} long {trial}(long);\n"
        branches += (
            f"if constexpr (sizeof({trial}<cppyy_cuda_Late>(0)) == 1) {tell(number, f'decltype(({text}))')};\nelse "
        )
    return f"{trials}{template} auto {name}() {{ {branches}{otherwise}; }}"
