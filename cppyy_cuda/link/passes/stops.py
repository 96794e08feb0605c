"""The record of a stop that a pass puts into PTX: a call that ends the thread with a message, as a `throw` does.

This module is no pass. Those that make stops only insert calls, and stop_definitions.py then compiles the callees.
"""

from typing import NamedTuple

from cppyy_cuda.reflect.types import digest

PREFIX = "cppyy_cuda_stop_"


class Stop(NamedTuple):
    """The message of a stop, and the place in the user's code that it names. With no line, `file` is a function."""

    message: str
    file: str
    line: int = 0

    @property
    def name(self) -> str:
        """The symbol of the function that carries it out. Equal stops share one."""
        return PREFIX + digest(repr(self))

    @property
    def call(self) -> str:
        """The PTX that calls that function. The `trap` tells the assembler that nothing follows."""
        return f"call {self.name}, ();\ntrap;"
