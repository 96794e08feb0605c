"""Freezes variables that hold pointers, with all the memory that those lead to, as one variable of PTX.

A program comes in, and a `FrozenImage` goes out. It is the image that a launch would send, with every mirrored variable
laid out beside it. An initialiser may point only to a variable that has been declared, and PTX can declare ahead only
what the linker sees. So one weak variable holds it all, and is named after its contents.
The pointers are found by relocating the image to two places, and seeing which words move.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.launch import driver, graph_checks, hidden_addresses
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.image import ALIGNMENT, Destination, Image
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.marshal.pointer_fields import rounded_up

MOST_BYTES = 32 << 20
_BASES = 1 << 60, 1 << 61  # No real address is near these.


class FrozenImage(NamedTuple):
    """The definition of the variable `name`, and the offset in it of each variable that it stands for."""

    name: str
    definition: str
    offsets: dict[str, int]


def _demand_no_device_pointers(words: np.ndarray, name: str) -> None:
    """A launch passes those on as they are, and they would lead nowhere in another process."""
    for word in np.unique(words[(words >= 1 << 32) & (words < 1 << 48)]).tolist():
        if driver.is_on_a_device(word):
            raise CompileError(f"{name} cannot be frozen, since it points to an array on the device. Pass that array.")


def demand_no_suspects(labels: Collection[str]) -> None:
    """Raises `CompileError` if there are any labels of where the code perhaps finds an address that was not copied."""
    if labels:
        raise CompileError(object_checks.unchecked_addresses(sorted(labels), "its variables are frozen into its code"))


def freeze(program: Program, linked: Sequence[Mirror], values: Mapping[str, bytes]) -> FrozenImage:
    """Freezes the `linked` mirrors, and the variables that have these `values`, which are padded as the code has them.

    Raises `CompileError` for what a launch would refuse, for code behind pointers, and for more than `MOST_BYTES`.
    """
    mirrors, name = program.variables.mirrors, linked[0].name
    if program.address_table.classes or program.address_table.callees:
        raise CompileError(f"{name} cannot be frozen, since it leads to virtual functions or to pointers to functions.")
    interests = program.effects.interests | {
        each.root.field_key: program.effects.interest_in_root(each.symbol) for each in linked if each.is_indirect
    }
    own = [mirrors[symbol] for symbol in values if mirrors[symbol].is_whole]
    image = Image(
        [each.root for each in linked], pointer_maps, lambda key: interests.get(key, 0), [each.storage for each in own]
    )
    try:
        graph_checks.demand_usable(program, [each.symbol for each in linked], image.roots, image.findings, set())
        suspects = hidden_addresses.suspects(program.effects, [each.symbol for each in linked], image)
    except Refusal as refusal:
        raise CompileError(f"{name} cannot be frozen. {refusal}") from None
    demand_no_suspects(suspects)
    offsets = {each.symbol: image.offset_of(number) for number, each in enumerate(linked)}
    size = image.linked_size + image.plain_size
    for symbol, value in values.items():
        offsets[symbol], size = rounded_up(size, ALIGNMENT), rounded_up(size, ALIGNMENT) + len(value)
    if size > MOST_BYTES:
        raise CompileError(
            f"{name} cannot be frozen, since it leads to more than {MOST_BYTES >> 20} MiB. Pass its data as arrays."
        )
    gathered, plain = image.gather(whole=True)
    placed = np.zeros((2, rounded_up(size, 8)), np.uint8)
    for memory, base in zip(placed, _BASES, strict=True):
        memory[: image.linked_size], memory[image.linked_size :][: len(plain)] = gathered, plain
        destination = Destination({each.storage: base + offsets[each.symbol] for each in own})
        image.relocate(gathered, memory, (base, base + image.linked_size), destination, {})
        for symbol, value in values.items():
            memory[offsets[symbol] :][: len(value)] = np.frombuffer(value, np.uint8)
        for number, each in enumerate(linked):
            memory[offsets[each.symbol] :][: each.size] = memory[image.offset_of(number) :][: each.size]
    first, second = placed.view(np.uint64)
    moved = np.flatnonzero(first != second)
    if (second[moved] - first[moved] != _BASES[1] - _BASES[0]).any():
        raise CompileError(f"{name} cannot be frozen, since it has a pointer that is not aligned.")
    _demand_no_device_pointers(first, name)
    items, symbol = (
        list(map(str, first.tolist())),
        f"cppyy_cuda_frozen_{hashlib.sha256(first.tobytes()).hexdigest()[:16]}",
    )
    for at in moved.tolist():
        items[at] = f"generic({symbol})+{int(first[at]) - _BASES[0]}"
    head = f".global .align {max(image.align, ALIGNMENT)} .u64 {symbol}[{len(items)}]"
    return FrozenImage(symbol, f".extern {head};\n.weak {head} = {{{', '.join(items)}}};\n", offsets)
