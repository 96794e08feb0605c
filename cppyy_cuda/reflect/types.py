"""C++ types, as values."""

import hashlib
from dataclasses import dataclass, field


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Void:
    name = spelling = "void"


@dataclass(frozen=True)
class Scalar:
    name: str
    code: str  # NumPy's kind and size in bytes; the two halves have kinds of their own

    @property
    def spelling(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return self.code[0]

    @property
    def size(self) -> int:
        return 16 if self.name == "long double" else int(self.code[1:])

    @property
    def align(self) -> int:
        return self.size // 2 if self.kind == "c" else self.size


@dataclass(frozen=True)
class Named:
    """Spelled by an alias, since a lambda, or a private or local class, has no name that code can use."""

    key: str
    name: str = field(compare=False)
    size: int  # 0 while a class is only declared, which makes it another type than once it is defined
    align: int = field(compare=False)
    cuda_only: bool = field(compare=False, default=False, kw_only=True)

    @property
    def spelling(self) -> str:
        return f"cppyy_cuda_type_{digest(self.key)}"


@dataclass(frozen=True)
class Enum(Named):
    underlying: Scalar = field(compare=False)


@dataclass(frozen=True)
class Class(Named):
    """A class, or any other type that Python can only hold and pass on."""

    trivially_destructible: bool = field(compare=False)
    trivially_copyable: bool = field(compare=False)
    polymorphic: bool = field(compare=False)
    aggregate: bool = field(compare=False)
    abstract: bool = field(compare=False)
    flat: bool = field(compare=False)  # NVRTC found no pointer in it


@dataclass(frozen=True)
class Pointer:
    to: "Type"
    const: bool = False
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
        return (self.count, *(self.element.shape if isinstance(self.element, Array) else ()))

    @property
    def innermost(self) -> "Sized":
        return self.element.innermost if isinstance(self.element, Array) else self.element


Sized = Scalar | Enum | Class | Pointer | Array
Type = Void | Sized


@dataclass(frozen=True)
class Result:
    """The type of an expression."""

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
