"""`Ufunc`, the callable that `ufunc` returns. It sends each call to a framework, a container or a loop."""

import functools
import keyword
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from cppyy_cuda import frameworks
from cppyy_cuda.arrays import libraries
from cppyy_cuda.elementwise import overrides
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.callees import PythonCallee
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.errors import as_public
from cppyy_cuda.jit.kernel import pickling
from cppyy_cuda.reflect import entities


def _packed(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _each(out: object) -> tuple[object, ...]:
    return out if type(out) is tuple else () if out is None else (out,)


def _pickled_as(made: ArrayFunction) -> object:
    """Gives what comes out of a pickle as the function that `made` was made of."""
    from cppyy_cuda.shipping import payload

    if isinstance(callee := made.function.callee, PythonCallee):
        return callee.function
    function = callee.function
    if not made.bound:
        return entities.Proxy(function)
    if function.unqualified == "operator()" and not function.parameters and not function.template_arguments:
        return made.bound[0]
    name = function.unqualified + function.template_arguments
    return pickling.PickledCall(payload.method, made.bound[0], name, function.parameters)


class Ufunc(ArrayFunction):
    """A function of elements as a function of arrays. See `cppyy_cuda.ufunc`."""

    @property
    def signature(self) -> str | None:
        """Its core dimensions, as NumPy writes them."""
        return self.function.options.signature.text if self.function.options.signature else None

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__}>"

    def __reduce__(self) -> Any:
        """A pickle has the call of `ufunc` that makes it again."""
        options, slopes = self.function.options, [self.grad] if isinstance(self.grad, ArrayFunction) else []
        given = {"signature": self.signature, "target": options.target, "errors": options.errors, **dict(options.jit)}
        maker = functools.partial(
            sys.modules["cppyy_cuda"].ufunc, grad=_pickled_as(*slopes) if slopes else self.grad, **given
        )
        python = [each.function.callee.function for each in (self, *slopes) if not each.function.callee.is_cpp]
        return pickling.pack(pickling.PickledCall(maker, _pickled_as(self)), python)

    def __call__(
        self, /, *arguments: object, out: object = None, where: object = True, dtype: object = None, **named: object
    ) -> Any:
        """Applies the function to each element of arrays, which it broadcasts."""
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling():
            from cppyy_cuda.frameworks import torch_calls

            return torch_calls.traced(self, arguments, named, out, where, dtype)
        try:
            is_usual = out is None and where is True and dtype is None and not named
            framework = frameworks.taking(arguments if is_usual else (*arguments, *named.values(), *_each(out), where))
            if is_usual and not framework and (outputs := self.by_shortcut(self.bound + arguments, None)) is not None:
                return _packed(outputs)
            if wrong := [name for name in named if not name.isidentifier() or keyword.iskeyword(name)]:
                raise TypeError(f"{self.__name__} cannot take {wrong[0]!r} as a keyword. Pass it by position.")
            inputs, keywords = self.function.callee.bind(arguments, named)
            wanted = None if dtype is None else libraries.dtype_from(dtype)
            call = UfuncCall((*self.bound, *inputs), keywords, _each(out), where is np.True_ or where, wanted)
            if framework:
                return _packed(framework.call(self, call))
            if any(map(overrides.takes_over, (*call.inputs, *call.out, where))):
                self.function.refresh()
                return overrides.hand_over(self, self.function, call)
            return _packed(self.apply(call))
        except Exception as error:
            if (public := as_public(error)) is error:
                raise
            raise public from None
