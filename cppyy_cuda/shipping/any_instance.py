"""The value by which a pickle gives the parameter of a declared signature that takes an instance.

A pickle names none of our Numba types. It stores `numba.typeof(AnyInstanceOf("Model"))`, and `jit/` gives the answer.
"""


class AnyInstanceOf:
    """Stands for every instance of the C++ class of this name."""

    def __init__(self, class_name: str) -> None:
        self.class_name = class_name
