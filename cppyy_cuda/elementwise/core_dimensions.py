"""NumPy's signatures of generalised ufuncs, such as "(n),(n,3)->(3)": their syntax, and the lengths that they bind."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cppyy_cuda.arrays.views import Shape

Core = tuple[str, ...]  # Each dimension is a name or a number.
_OPERAND = r"\((?:(?:[A-Za-z_]\w*|\d+)(?:,(?:[A-Za-z_]\w*|\d+))*)?\)"
_SIDE = rf"(?:{_OPERAND}(?:,{_OPERAND})*)?"


class CoreSignature(NamedTuple):
    """The core dimensions of each input and of each output."""

    text: str
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]


def parse(signature: object) -> CoreSignature:
    """Raises `TypeError` or `ValueError` for what is no signature."""
    if not isinstance(signature, str):
        raise TypeError(f'signature must be a string such as "(n)->()", not {signature!r}')
    text = "".join(signature.split())
    if not re.fullmatch(f"{_SIDE}->{_SIDE}", text):
        raise ValueError(f'signature must have the form of "(n),(n,3)->(3)", and {signature!r} does not')
    sides = (
        [tuple(filter(None, core.split(","))) for core in re.findall(r"\((.*?)\)", side)] for side in text.split("->")
    )
    return CoreSignature(text, *map(tuple, sides))


def bind(lengths: dict[str, int], core: Core, shape: Sequence[int], what: str) -> Shape:
    """Matches the end of a shape with some core dimensions, records their lengths, and gives the rest of the shape."""
    if len(shape) < len(core):
        raise ValueError(f"{what} has {len(shape)} dimensions, and the signature gives it ({','.join(core)})")
    for name, length in zip(core, shape[len(shape) - len(core) :], strict=True):
        if (known := lengths.setdefault(name, int(name) if name.isdigit() else length)) != length:
            raise ValueError(f"{what} has the length {length} for the signature's dimension {name}, which is {known}")
    return tuple(shape[: len(shape) - len(core)])


def shape_of(core: Core, lengths: dict[str, int]) -> Shape:
    """Gives the lengths of an output's core dimensions. Raises `ValueError` for one that no array has."""
    if unknown := [name for name in core if not name.isdigit() and name not in lengths]:
        raise ValueError(f"no input has the signature's dimension {unknown[0]}. Write its length there, or give `out`.")
    return tuple(int(name) if name.isdigit() else lengths[name] for name in core)
