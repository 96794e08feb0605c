"""The errors that cross module boundaries."""


class CompileError(Exception):
    """C++ that cannot go to the device. `log` holds the compiler's full output, if it had any."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Refusal(TypeError):
    """A use of C++ that has no meaning in compiled code. Numba reports it as a `TypingError`."""
