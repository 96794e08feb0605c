"""C++ types, as immutable values.

`probe.py` makes them from the compiler's answers. Each has a `name`, for messages, and a `spelling`, for generated C++.
All but `Void` have the host's `size` and `align`, in bytes. References and top-level `const` are not types here, but
flags of a `Result`.
"""

import hashlib
from dataclasses import dataclass, field


def digest(text: str) -> str:
    """Gives 16 hexadecimal digits of a hash of the text, for generated names."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Void:
    name = spelling = "void"


@dataclass(frozen=True)
class Scalar:
    """An arithmetic type, a 16-bit float of CUDA's, or `std::complex` of `float` or `double`."""

    name: str
    code: str  # NumPy's kind and size in bytes, as in "f8". `__half` has the kind "h", and `__nv_bfloat16` "H".

    @property
    def spelling(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        """Gives the letter of its `code`: one of "biufc", as in NumPy, or "h" or "H"."""
        return self.code[0]

    @property
    def size(self) -> int:
        return 16 if self.name == "long double" else int(self.code[1:])

    @property
    def align(self) -> int:
        return self.size // 2 if self.kind == "c" else self.size


@dataclass(frozen=True)
class Named:
    """A class or an enum.

    It is spelled by an alias of `definitions.py`, since a lambda, or a private or local class, has no name that code
    can use.
    """

    key: str  # This identifies it. For a type of Cling's it is the mangled name.
    name: str = field(compare=False)
    size: int  # 0 while a class is only declared, which makes it another type than once it is defined.
    align: int = field(compare=False)
    cuda_only: bool = field(compare=False, default=False, kw_only=True)  # Only `cudadef` code knows it.

    @property
    def spelling(self) -> str:
        return f"cppyy_cuda_type_{digest(self.key)}"


@dataclass(frozen=True)
class Enum(Named):
    """An enumeration, scoped or not."""

    underlying: Scalar = field(compare=False)


@dataclass(frozen=True)
class Class(Named):
    """A class, or any other type that Python can only hold and pass on."""

    trivially_destructible: bool = field(compare=False)
    trivially_copyable: bool = field(compare=False)
    polymorphic: bool = field(compare=False)
    aggregate: bool = field(compare=False)
    abstract: bool = field(compare=False)
    flat: bool = field(compare=False)  # NVRTC found no pointer in it. Cling does not set this.


@dataclass(frozen=True)
class Pointer:
    """A pointer to data. A pointer to a function or to a member is a `Class`."""

    to: "Type"
    const: bool = False  # What it points to is const.
    size = align = 8

    @property
    def name(self) -> str:
        return f"const {self.to.name}*" if self.const else f"{self.to.name}*"

    @property
    def spelling(self) -> str:
        qualifier = " const" if self.const else ""
        return f"cppyy_cuda::Type<{self.to.spelling}{qualifier}*>"


@dataclass(frozen=True)
class Array:
    """A C array. One of several dimensions is an array of arrays."""

    element: "Sized"
    count: int

    @property
    def name(self) -> str:
        return f"{self.element.name}[{self.count}]"

    @property
    def spelling(self) -> str:
        return f"cppyy_cuda::Type<{self.element.spelling}[{self.count}]>"

    @property
    def size(self) -> int:
        return self.count * self.element.size

    @property
    def align(self) -> int:
        return self.element.align

    @property
    def shape(self) -> tuple[int, ...]:
        """Gives all its extents, the outermost first."""
        return (self.count, *(self.element.shape if isinstance(self.element, Array) else ()))

    @property
    def innermost(self) -> "Sized":
        """Gives the type of its elements, below all dimensions."""
        return self.element.innermost if isinstance(self.element, Array) else self.element


Sized = Scalar | Enum | Class | Pointer | Array
Type = Void | Sized


@dataclass(frozen=True)
class Result:
    """The type of an expression, with whether it is a reference and whether it is const."""

    type: Type
    reference: bool = False
    const: bool = False


# The first of each code is the one that Numba's type maps to.
SCALARS = {
    name: Scalar(name, code)
    for name, code in {
        "bool": "b1",
        "signed char": "i1",
        "char": "i1",
        "unsigned char": "u1",
        "char8_t": "u1",
        "short": "i2",
        "unsigned short": "u2",
        "char16_t": "u2",
        "int": "i4",
        "wchar_t": "i4",
        "unsigned int": "u4",
        "char32_t": "u4",
        "long": "i8",
        "long long": "i8",
        "unsigned long": "u8",
        "unsigned long long": "u8",
        "float": "f4",
        "double": "f8",
        "long double": "f8",
        "__half": "h2",
        "__nv_bfloat16": "H2",
        "std::complex<float>": "c8",
        "std::complex<double>": "c16",
    }.items()
}
BY_CODE = {scalar.code: scalar for scalar in reversed(SCALARS.values())}
# cppyy makes text of these. Signed and unsigned char are left out, as int8_t and uint8_t are the same types.
CHARACTERS = frozenset({"char", "wchar_t", "char16_t", "char32_t"})
