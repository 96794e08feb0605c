"""Finds the bytes of a type that its numbers take up, as those could hold an address that no pointer map shows.

A type's name comes in, and runs of at least eight bytes go out. What is left out is pointers, padding, and the private
parts of a string. Padding and a short string's spare room often keep stale addresses from an earlier use of the memory,
which no program reads.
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
    """The bytes from the offset `start` up to `end`.

    They are a buffer if their numbers are smaller than a word, as in a `char[32]`, which may be only partly in use.
    """

    start: int
    end: int
    is_buffer: bool = False


@functools.lru_cache(maxsize=1 << 10)
def runs_of(name: str, maps: PointerMaps) -> tuple[NumberRun, ...]:
    """Gives the byte ranges of a type's numeric members, or of all but its pointers if its members are not known."""
    pointer_map = maps.pointer_map_of(name)
    pointers = {word.offset for word in maps.pointer_words(name)}  # A union or a variant's storage may have some.
    in_place = [field for field in pointer_map.fields if field.kind is PointerKind.INLINE]
    is_a_string = name.startswith("std::") and [field.kind for field in pointer_map.fields] == [PointerKind.COUNTED]
    if is_a_string:
        return ()
    if pointer_map.is_invented and not pointer_map.source_file:  # It is a container's node: links, and then a value.
        runs = [run for field in in_place for run in _repeated(field.target, field.offset, field.count, maps)]
    elif layout.is_known(name):
        runs = [run for field in layout.all_fields(name) for run in _of_member(field, maps)]
    else:
        runs, pointers = [NumberRun(0, pointer_map.size)], set(_pointers_in(name, maps))
    ordered = sorted(pointers)
    return tuple(part for run in _joined(runs) for part in _between(ordered, run))


def _pointers_in(name: str, maps: PointerMaps) -> Iterator[int]:
    """Gives the offset of each pointer of a type, also in the long arrays that `pointer_words` has a stride for."""
    yield from (word.offset for word in maps.pointer_words(name))
    for field in (field for field in maps.pointer_map_of(name).fields if field.kind is PointerKind.INLINE):
        size, inner = maps.pointer_map_of(field.target).size, set(_pointers_in(field.target, maps))
        yield from (field.offset + index * size + at for index in range(field.count) for at in inner)


def _between(pointers: list[int], run: NumberRun) -> Iterator[NumberRun]:
    """Gives what is left of a run without the words at these offsets, which are in order."""
    start = run.start
    for at in (*pointers[bisect.bisect(pointers, start - 8) : bisect.bisect_left(pointers, run.end)], run.end):
        if at - start >= 8:
            yield NumberRun(start, at, run.is_buffer)
        start = at + 8


def _of_member(field: layout.Field, maps: PointerMaps) -> Iterator[NumberRun]:
    count, size = math.prod(field.member.extents), field.member.size
    if field.is_address:
        return
    if field.is_number or size < 8 or not maps.pointer_map_of(name := without_anonymous(field.type_name)).size:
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
