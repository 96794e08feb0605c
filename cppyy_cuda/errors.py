"""The errors that cross module boundaries."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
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


def describe_fault(fault: Exception) -> str:
    """Gives the reason for refusing code on which this package has failed with an exception."""
    if isinstance(fault, RecursionError):
        return "the code is nested too deeply"
    return f"cppyy-cuda has a bug, which is worth a report ({type(fault).__name__}: {str(fault)[:200]})"


@contextlib.contextmanager
def faults_as_refusals(consequence: str, kind: type[CompileError] = CompileError) -> Iterator[None]:
    """Turns an unforeseen exception of its body into an error of this `kind`, whose `log` has the traceback.

    The message starts with `consequence`, such as "a.c cannot be read". This package's own classes pass unchanged, as
    do the errors of the operating system.
    """
    try:
        yield
    except Exception as fault:
        if type(fault).__module__.partition(".")[0] == __package__ or isinstance(fault, OSError | MemoryError):
            raise
        log = "".join(traceback.format_exception(fault))
        raise kind(f"{consequence}, because {describe_fault(fault)}", log) from None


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
