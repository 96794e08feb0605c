"""Finds the words of a type whose members are numbers, and so could hold an address that no pointer map shows.

A type's name comes in, and runs of aligned words go out. The words that are left out have pointers, padding, or a
container's private parts, such as the spare room of a short string. Those often keep stale addresses from an earlier
use of the memory, which no program reads.
"""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda.marshal.map_names import without_anonymous
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.reflect import layout


class NumberRun(NamedTuple):
    """The words from the offset `start` up to `end`.

    They are a buffer if they are an array of smaller numbers, such as a `char[32]`, which may be only partly in use.
    """

    start: int
    end: int
    is_buffer: bool = False


@functools.lru_cache(maxsize=1 << 10)
def runs_of(name: str, maps: PointerMaps) -> tuple[NumberRun, ...]:
    """Gives the runs of a type. Where its members are not known, they have every word that is no pointer."""
    pointer_map, words = maps.pointer_map_of(name), maps.pointer_words(name)
    is_a_node = pointer_map.is_invented and not pointer_map.source_file
    if is_a_node or name.endswith("]") and pointer_map.fields:  # Any numbers are in the objects that it has in place.
        values = (field for field in pointer_map.fields if field.kind is PointerKind.INLINE)
        runs = [run for field in values for run in _repeated(field.target, field.offset, field.count, maps)]
    elif not layout.is_known(name):
        runs = [NumberRun(0, pointer_map.size)]
    elif name.startswith("std::") and [field.kind for field in pointer_map.fields] == [PointerKind.COUNTED]:
        runs = []  # It is a string.
    else:
        runs = [run for field in layout.all_fields(name) for run in _of_member(field, maps)]
    pointers = sorted({word.offset for word in words})  # A union or a variant's storage may have some.
    return tuple(part for run in _joined(runs) for part in _between(pointers, run))


def _between(pointers: list[int], run: NumberRun) -> Iterator[NumberRun]:
    """Gives what is left of a run without the words at these offsets, which are in order."""
    start = run.start
    for at in (*pointers[bisect.bisect(pointers, start - 8) : bisect.bisect_left(pointers, run.end)], run.end):
        if at - start >= 8:
            yield NumberRun(start, at, run.is_buffer)
        start = at + 8


def _of_member(field: layout.Field, maps: PointerMaps) -> Iterator[NumberRun]:
    count, size = math.prod(field.member.extents), field.member.size
    if field.is_address or size < 8:
        return
    if field.is_number or not maps.pointer_map_of(name := without_anonymous(field.type_name)).size:
        yield NumberRun(field.offset, field.offset + size, is_buffer=size < 8 * count or not field.is_number)
    else:
        yield from _repeated(name, field.offset, count, maps)


def _repeated(name: str, offset: int, count: int, maps: PointerMaps) -> Iterator[NumberRun]:
    """Gives the runs of `count` objects in a row."""
    size, runs = maps.pointer_map_of(name).size, runs_of(name, maps)
    if len(runs) == 1 and runs[0].end - runs[0].start == size:
        yield NumberRun(offset, offset + count * size, runs[0].is_buffer)
        return
    for start in range(offset, offset + count * size, size) if runs else ():
        yield from (NumberRun(start + run.start, start + run.end, run.is_buffer) for run in runs)


def _joined(runs: list[NumberRun]) -> list[NumberRun]:
    """Joins the runs of one kind that touch or overlap."""
    joined: list[NumberRun] = []
    for run in sorted(runs):
        if joined and joined[-1].is_buffer == run.is_buffer and joined[-1].end >= run.start:
            run = run._replace(start=joined[-1].start, end=max(run.end, joined.pop().end))
        joined.append(run)
    return joined
