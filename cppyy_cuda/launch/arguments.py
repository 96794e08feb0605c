"""Turns a C++ instance into the parameters of a kernel.

A small instance is passed by value, as words of eight bytes, so that the compiler can keep its members in registers.
One more word follows, which is its address on the device, or 0 if it is not in device memory. A larger instance has
only that last word.
"""

import ctypes

from cppyy_cuda.launch.resident import Copy
from cppyy_cuda.link.needs import Argument
from cppyy_cuda.marshal.walker import Root

MOST_BYTES_AS_WORDS = 512  # A larger instance goes through device memory, as kernel parameters are few.


def word_count(size: int) -> int:
    """Gives the number of words that hold an instance of this size, without its address. It is 0 for a large one."""
    return -(-size // 8) if size <= MOST_BYTES_AS_WORDS else 0


def _as_words(data: bytes) -> list[int]:
    return memoryview(data + bytes(-len(data) % 8)).cast("q").tolist()


def straight_from_the_host(root: Root) -> list[int]:
    """Gives the parameters of a small instance that holds no address of use to the kernel."""
    return [*_as_words(ctypes.string_at(root.address, root.size)), 0] if word_count(root.size) else [0]


def from_copy(argument: Argument, copy: Copy, number: int, address: int) -> list[int]:
    """Gives the parameters of the root of this `number` in a copy, which has that `address` on the device.

    A pointer into the instance itself is given as an offset, since each thread puts the words in a place of its own.
    """
    root, start = copy.image.roots[number], copy.image.offset_of(number)
    if not argument.word_count:
        return [address]
    words = _as_words(copy.linked[start : start + root.size].tobytes())
    for offset in argument.schema.self_pointers:
        words[offset // 8] = _as_words(copy.gathered[start + offset : start + offset + 8].tobytes())[0] - root.address
    return [*words, address]
