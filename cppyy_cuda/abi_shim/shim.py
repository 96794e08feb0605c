"""A shim's source and signature, both from one description.

Numba can call only C functions of numbers and pointers. A resolved `Call` goes in, and out comes a function that builds
the C++ arguments from such ABI parameters, evaluates the call and hands back its result. For `::f($0$)` with a
`double`:

    extern "C" __device__ int cppyy_cuda_shim_1f0e(double* cppyy_cuda_result, double cppyy_cuda_0_0) {
        *cppyy_cuda_result = (double)(::f(cppyy_cuda::Type<double>(cppyy_cuda_0_0)));
        return 0;
    }
"""

import functools
from dataclasses import dataclass
from enum import Enum as Choice
from enum import auto

from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.expressions import Expression, abi_parameters_of
from cppyy_cuda.reflect.types import Array, Class, Enum, Pointer, Result, Scalar, Sized, Void, digest

ADDRESS = Pointer(Void())
PREFIX = "cppyy_cuda_shim_"


class Delivery(Choice):
    """How the result reaches Numba."""

    NOTHING = auto()
    VALUE = auto()  # A number or a pointer, stored through the first parameter.
    ADDRESS = auto()  # The address of what a reference refers to, stored likewise.
    IN_SLOT = auto()  # Constructed in storage whose address the caller passes last.

    @staticmethod
    def of(result: Result) -> "Delivery":
        """Gives the usual way for a result of this type. Complex numbers and halves go as objects do."""
        match result.type:
            case Void():
                return Delivery.NOTHING
            case Class() | Array():
                return Delivery.ADDRESS if result.reference else Delivery.IN_SLOT
            case Scalar(kind="c" | "h" | "H"):
                return Delivery.IN_SLOT
        return Delivery.VALUE


@dataclass(frozen=True)
class Shim:
    """A function that evaluates one expression.

    It follows Numba's convention: a status is returned, and the result goes through the first parameter.
    """

    expression: Expression
    result: Result
    delivery: Delivery

    @staticmethod
    def of(call: Call, delivery: Delivery | None = None) -> "Shim":
        """Gives the shim for a call, which by default delivers the result in the usual way for its type."""
        return Shim(call.expression, call.result, delivery or Delivery.of(call.result))

    @property
    def parameters(self) -> list[tuple[Sized, str]]:
        """Gives the type and name of each ABI parameter, after the one for the result."""
        if self.delivery is Delivery.IN_SLOT:
            return [*self.expression.parameters, (ADDRESS, "cppyy_cuda_slot")]
        return self.expression.parameters

    @property
    def returns(self) -> Sized:
        """Gives the type that the first parameter points to."""
        if self.delivery is Delivery.VALUE and not isinstance(self.result.type, Void):
            return abi_parameters_of(self.result.type)[0]
        return ADDRESS

    @functools.cached_property
    def signature(self) -> str:
        """Gives the C++ list of all parameters."""
        declared = [f"{_plain(self.returns)}* cppyy_cuda_result", *(f"{_plain(t)} {n}" for t, n in self.parameters)]
        return ", ".join(declared)

    def _initialiser(self, value: str) -> str:
        """Gives what follows `new (slot) T` to construct the result in place.

        Given an aggregate in parentheses, NVRTC would build it elsewhere, copy it and destroy the first.
        """
        ctype = self.result.type
        head = f"cppyy_cuda::Type<{ctype.spelling}>"
        if isinstance(ctype, Class) and value.startswith(f"{head}("):
            return value.removeprefix(head)
        if isinstance(ctype, Class) and ctype.aggregate and not ctype.trivially_copyable:
            return f"{{({value})}}"
        return f"({value})"

    @functools.cached_property
    def body(self) -> str:
        """Gives the statement of the function that comes before its `return`."""
        value = self.expression.fill(self.expression.fillings())
        spelling = self.result.type.spelling
        return {
            Delivery.NOTHING: f"(void)({value});",
            Delivery.VALUE: f"*cppyy_cuda_result = ({_plain(self.returns)})({value});",
            Delivery.ADDRESS: f"*cppyy_cuda_result = cppyy_cuda::address({value});",
            Delivery.IN_SLOT: f"::new (cppyy_cuda_slot) {spelling}{self._initialiser(value)};",
        }[self.delivery]

    @functools.cached_property
    def name(self) -> str:
        """Gives its symbol, which is a hash of what it does, so that equal calls share one shim."""
        return PREFIX + digest(f"{self.signature} {self.body} {self.result.type.spelling} {self.cuda_edition}")

    @functools.cached_property
    def cuda_edition(self) -> int:
        """Gives the edition of the `cudadef` code that it uses, or 0. See `definitions.oldest`."""
        return definitions.oldest(self.expression.cuda_edition, definitions.cuda_edition_of(self.body))

    @property
    def is_cuda(self) -> bool:
        """Says whether it belongs in the unit of the `cudadef` code, and so cannot run on the host."""
        return bool(self.cuda_edition)

    @property
    def device_source(self) -> str:
        """Gives its definition for NVRTC. `definitions.needed_by` gives what must come before that."""
        return (
            f'extern "C" __device__ int {self.name}({self.signature}) {{\n'
            f"    {self._same_result_check}\n    {self.body}\n    return 0;\n}}"
        )

    @property
    def _same_result_check(self) -> str:
        """Gives a `static_assert` that the result has the type on the device that Numba was told."""
        ctype = self.result.type
        if isinstance(ctype, Class) and self.delivery is Delivery.IN_SLOT:
            test = f"sizeof({ctype.spelling}) <= {ctype.size} && alignof({ctype.spelling}) <= {ctype.align}"
            return f'static_assert({test}, "the layout of {_quotable(ctype.name)} on the device is not the host\'s");'
        if isinstance(ctype, Scalar | Enum) and self.delivery is Delivery.VALUE:
            on_device = f"cppyy_cuda::CoreOf<decltype({self.expression.unevaluated()})>"
            message = f"the result is {_quotable(ctype.name)} on the host, and another type on the device"
            return f'static_assert(cppyy_cuda::is_same<{on_device}, {ctype.spelling}>, "{message}");'
        return ""


def _plain(abi_parameter: Sized) -> str:
    return "void*" if abi_parameter == ADDRESS else abi_parameter.spelling


def _quotable(text: str) -> str:
    return text.replace("\\", "/").replace('"', "'")
