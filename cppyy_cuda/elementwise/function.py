"""Applies a function of elements to arrays that have data: by a shortcut if there is one, and else the general way."""

from collections.abc import Sequence
from typing import Any

from cppyy_cuda.arrays import outlining
from cppyy_cuda.elementwise import application, shortcuts
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.resolution import ElementFunction


class ArrayFunction:
    """A ufunc, less the keywords and the protocols of its call.

    `bound` has the object of a method, and is otherwise empty. `grad` is None, "numeric", or the function of the
    partial derivatives.
    """

    def __init__(
        self, function: ElementFunction, bound: tuple[object, ...] = (), grad: "ArrayFunction | str | None" = None
    ) -> None:
        self.function, self.bound, self.grad, self.__name__ = function, bound, grad, function.name

    def by_shortcut(self, arguments: Sequence[object], detail: object) -> Sequence[Any] | None:
        """Gives the new outputs, or None if no earlier call was like this one. `detail` has the rest of the call."""
        if (found := outlining.outline(arguments, detail)) is None:
            return None
        function = self.function
        function.refresh()
        shortcut = function.shortcuts.get(found[0])
        return None if shortcut is None else shortcut.run(arguments, found[1])

    def apply(self, call: UfuncCall) -> Sequence[Any]:
        """Gives the outputs, with no regard for gradients or labels."""
        arguments, detail = (*call.inputs, *call.out), (call.keywords, len(call.out), call.dtype, call.is_functional)
        key = detail if any(detail) else None
        if call.where is True and (outputs := self.by_shortcut(arguments, key)) is not None:
            return call.out or outputs
        function = self.function
        function.refresh()
        known = function.shortcuts
        outputs, trace = application.apply(function, call)
        if trace and (found := outlining.outline(arguments, key)):
            if len(known) >= shortcuts.MOST_SHORTCUTS:
                known.clear()
            known[found[0]] = shortcuts.Shortcut(trace, call)
        return outputs
