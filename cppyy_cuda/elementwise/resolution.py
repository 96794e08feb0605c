"""Resolves a ufunc's call for the dtypes and shapes of its arguments, without looking at any data.

A callee and the options of `ufunc` make an `ElementFunction`. It gives the `ElementCall` for some arguments, which it
keeps while the session's C++ stays as it is, and the shapes of the results. The tracers of PyTorch and JAX need just
that.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cppyy_cuda import settings
from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType, Shape, View
from cppyy_cuda.elementwise import core_dimensions, operands
from cppyy_cuda.elementwise.callees import CallRequest, CppCallee, ElementCall, PythonCallee
from cppyy_cuda.elementwise.core_dimensions import Core, CoreSignature
from cppyy_cuda.elementwise.operands import ArrayOperand, OperandType
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.reflect.session import session

MOST_ELEMENTS = 256


@dataclass(frozen=True)
class UfuncOptions:
    """The options of `ufunc` that its compiled code depends on. `jit` has those of `cuda.jit`."""

    signature: CoreSignature | None = None
    target: str = "auto"
    errors: str = "raise"
    jit: tuple[tuple[str, Any], ...] = ()
    retries: tuple[int, ...] = ()  # An element that fails is tried again with each of these for its first argument.


class Resolved(NamedTuple):
    """The call of one element, the `shape` that the arrays broadcast to, and the whole shape of each output."""

    element: ElementCall
    shape: Shape
    output_shapes: tuple[Shape, ...]

    def dtypes(self, wanted: DType | None) -> list[DType]:
        """Gives the dtype of each new output. Raises `TypeError` if a result does not convert to the `wanted` one."""
        own = [output.dtype for output in self.element.outputs]
        for dtype in own if wanted else ():
            demand_room("dtype", wanted, dtype)
        return [wanted or dtype for dtype in own]


def demand_room(what: str, dtype: DType | None, result: DType) -> None:
    """Raises `TypeError` unless a result converts to a dtype by NumPy's rule "same_kind"."""
    source, target = (np.dtype("f2") if each == views.BFLOAT16 else np.dtype(each) for each in (result, dtype))
    converts = views.is_number(source) and views.is_number(target) and np.can_cast(source, target, "same_kind")
    if not converts and source != target.newbyteorder("=") and source != target:
        raise TypeError(
            f"{what} is {views.name_of(np.dtype(dtype))}, which cannot hold a result of {views.name_of(result)}"
        )


class ElementFunction:
    """A callee with its options, and all that has been compiled for it. Any thread may use it."""

    def __init__(self, callee: CppCallee | PythonCallee, options: UfuncOptions) -> None:
        self.callee, self.options, self.name = callee, options, callee.name
        self.shortcuts: dict[object, Any] = {}  # See shortcuts.py.
        self.derived: dict[object, Any] = {}  # See derivatives.py.
        self.lock = threading.RLock()  # Whoever compiles holds this.
        self._elements: dict[CallRequest, ElementCall] = {}
        self.epoch = 0  # This counts how often all that has been forgotten.
        self._generation: tuple[int, ...] = ()
        self._settings, self._is_unchanged = settings.current, callee.watch()

    def refresh(self) -> None:
        """Forgets what was compiled if there is new C++, which may have a better overload, or a new setting, or if a
        name that a Python function uses has been rebound.
        """
        generation = session.generation()
        if generation != self._generation or self._settings is not settings.current or not self._is_unchanged():
            with self.lock:
                self._elements, self.shortcuts, self.derived = {}, {}, {}
                self.epoch += 1
                self._generation, self._settings, self._is_unchanged = generation, settings.current, self.callee.watch()

    def cores_of(self, inputs: Sequence[object]) -> list[Core]:
        """Gives each input its part of the signature. That may leave out what is no array or number, and numbers at
        the end.
        """
        if not (signature := self.options.signature):
            return [()] * len(inputs)
        places = list(range(self.callee.is_method, len(inputs)))
        if len(places) > len(signature.inputs):
            places = [at for at in places if isinstance(inputs[at], View | int | float | np.generic)]
        cores = dict(zip(places, signature.inputs, strict=False))
        if len(cores) < len(signature.inputs) or any(
            isinstance(x, View) and at not in cores for at, x in enumerate(inputs)
        ):
            raise TypeError(
                f"the signature {signature.text} has {len(signature.inputs)} inputs, and {self.name} was given "
                f"{len(places)}"
            )
        for at, core in cores.items():
            if core and not isinstance(inputs[at], View):
                raise ValueError(f"{self.argument(at)} is no array, and the signature gives it ({','.join(core)})")
        return [cores.get(at, ()) for at in range(len(inputs))]

    def argument(self, position: int) -> str:
        """Names an input in a message."""
        return f"argument {position + 1 - self.callee.is_method} of {self.name}"

    def request_for(self, inputs: Sequence[OperandType], keywords: tuple[str, ...], backend: Backend) -> CallRequest:
        """Gives what the callee resolves for inputs of these types."""
        signature = self.options.signature
        return CallRequest(tuple(inputs), keywords, signature and signature.outputs, backend)

    def element_for(self, inputs: Sequence[object], keywords: tuple[str, ...], backend: Backend) -> ElementCall:
        """Gives the call for these inputs, of which each array is a `View`."""
        types = [
            ArrayOperand(operands.computed_as(x.dtype, backend), len(core))
            if isinstance(x, View)
            else operands.type_of(x, backend, for_cpp=self.callee.is_cpp)
            for x, core in zip(inputs, self.cores_of(inputs), strict=True)
        ]
        request = self.request_for(types, keywords, backend)
        with self.lock:
            elements = self._elements
            if (element := elements.get(request)) is None:
                if len(elements) >= MOST_ELEMENTS:
                    elements.clear()
                element = elements[request] = self.callee.resolve(request)
        return element

    def resolve(
        self,
        inputs: Sequence[object],
        keywords: tuple[str, ...],
        backend: Backend,
        given: Sequence[Shape | None] = (),
        mask: Shape = (),
        broadcast: Callable[..., Sequence[int]] = np.broadcast_shapes,
    ) -> Resolved:
        """Gives the call for these inputs and the shapes of its outputs. `given` has the shape of each of `out`.

        Raises `ValueError` for shapes that do not fit each other.
        """
        element, lengths = self.element_for(inputs, keywords, backend), dict[str, int]()
        outer = [
            core_dimensions.bind(lengths, core, x.shape, self.argument(at))
            for at, (x, core) in enumerate(zip(inputs, self.cores_of(inputs), strict=True))
            if isinstance(x, View)
        ]
        cores = self._output_cores(element, lengths)
        if given and len(given) != len(cores):
            raise ValueError(f"out has {len(given)} arrays, and {self.name} has {len(cores)} results")
        pairs = zip(cores, given, strict=False)
        of_out = [core_dimensions.bind(lengths, core, shape, "out") for core, shape in pairs if shape is not None]
        shape = tuple(broadcast(*outer, *of_out, mask))
        if wrong := [each for each in of_out if each != shape]:
            raise ValueError(f"out has the shape {wrong[0]}, and the arguments broadcast to {shape}")
        return Resolved(element, shape, tuple((*shape, *core_dimensions.shape_of(core, lengths)) for core in cores))

    def _output_cores(self, element: ElementCall, lengths: dict[str, int]) -> list[Core]:
        """Gives the core dimensions of each output. Those that its type has must agree with the signature's."""
        outputs, signature = element.outputs, self.options.signature
        own = [tuple(map(str, output.extents or ())) for output in outputs]
        if not signature or not outputs and not any(signature.outputs):
            return own
        if len(signature.outputs) != len(outputs):
            raise TypeError(
                f"the signature {signature.text} has {len(signature.outputs)} outputs, and {self.name} has "
                f"{len(outputs)}"
            )
        for output, core in zip(outputs, signature.outputs, strict=True):
            if (
                output.extents is not None
                and core
                and core_dimensions.bind(lengths, core, output.extents, f"a result of {self.name}")
            ):
                raise ValueError(
                    f"a result of {self.name} has the shape {output.extents}, and the signature gives it "
                    f"({','.join(core)})"
                )
        return [core or known for core, known in zip(signature.outputs, own, strict=True)]
