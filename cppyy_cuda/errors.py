"""The errors that cross module boundaries."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class CompileError(Exception):
    """C++ that cannot go to the device. `log` holds the compiler's full output, if it had any."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Refusal(TypeError):
    """A use of C++ that has no meaning in compiled code. Numba reports it as a `TypingError`."""


def as_public(error: BaseException) -> BaseException:
    """Returns an error that a user may see: `CompileError`, or a class that is not this package's.

    An error of any other class of ours is made again as its nearest such base, with the same message and traceback.
    So a `Refusal` becomes a `TypeError`.
    """
    bases = type(error).__mro__
    kind = next(base for base in bases if base is CompileError or base.__module__.partition(".")[0] != __package__)
    if kind is type(error):
        return error
    public = CompileError(str(error), error.log) if isinstance(error, CompileError) else kind(str(error))
    return public.with_traceback(error.__traceback__)


def public_errors(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Wraps a function that users or Numba call, so that its errors go through `as_public`."""

    @functools.wraps(function)
    def wrapper(*args: _Parameters.args, **kws: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kws)
        except Exception as error:
            if (public := as_public(error)) is error:
                raise
            raise public from None

    return wrapper
