"""Makes a small call of a ufunc about as quick as the launch itself.

Nearly all that application.py does depends only on the arrays' dtypes, shapes and strides. So a `Shortcut`, which is
made from the trace of one call, serves each later one with the same outline (see `arrays/outlining.py`). It only
checks the addresses, makes the outputs and launches.
"""

from collections.abc import Sequence
from typing import Any

from cppyy_cuda.arrays import libraries, views
from cppyy_cuda.arrays.libraries import ArrayLibrary
from cppyy_cuda.elementwise.application import Trace, UfuncCall
from cppyy_cuda.elementwise.operands import ArrayOperand
from cppyy_cuda.launch import driver

MOST_SHORTCUTS = 1024  # This is for each function.


class Shortcut:
    """Repeats a call for other arguments of the same outline. Either all its outputs are given, or none."""

    def __init__(self, trace: Trace, call: UfuncCall) -> None:
        element, shape = trace.resolved.element, trace.resolved.shape
        self._loop, self._makers = trace.loop, [maker for maker in trace.makers if maker]
        places = [at for at, each in enumerate(element.inputs) if isinstance(each, ArrayOperand)]
        places += range(len(element.inputs), len(element.inputs) + len(element.outputs))
        accesses = dict(zip(places, trace.accesses, strict=True))
        given = {at: access for at, access in accesses.items() if at < len(call.inputs) + len(call.out)}
        self._leader = places[0]
        library = libraries.of([*call.inputs, *call.out][self._leader])
        self._stream, self._note_write = library.stream, library.note_write
        self._alignments = [(at, n) for at, each in given.items() if (n := views.alignment_of(each.array.dtype)) > 1]
        self._cleared = [
            (at, each.array.span[1] - each.array.address) for at, each in accesses.items() if each.is_cleared
        ]
        is_noted = type(library).note_write is not ArrayLibrary.note_write
        self._noted = [
            at
            for at in given
            if is_noted and (at in element.written or at >= len(call.inputs) and not call.is_functional)
        ]
        self._is_repeatable = not any(
            each.is_written and (each.is_read or each.is_cleared) for each in accesses.values()
        )
        # Two arrays overlap if the distance from the written one to the other is between these bounds.
        self._pairs: list[tuple[int, int, int, int, bool]] = []
        for at, written in ((at, each) for at, each in given.items() if each.is_written):
            start, end = written.array._replace(address=0).span
            for other_at, other in ((other_at, each) for other_at, each in given.items() if other_at != at):
                other_start, other_end = other.array._replace(address=0).span
                moved = other._replace(array=other.array._replace(address=written.array.address))
                self._pairs.append(
                    (at, other_at, start - other_end, end - other_start, moved.may_share_with(written, shape))
                )

    def run(self, arguments: Sequence[object], values: list[Any]) -> Sequence[Any] | None:
        """Gives the new outputs, or None if the general path has to see to these arguments."""
        is_repeatable = self._is_repeatable
        for at, alignment in self._alignments:
            if values[at] % alignment:
                return None
        for at, other, least, most, may_be_the_same in self._pairs:
            if least < (distance := values[other] - values[at]) < most:
                if distance or not may_be_the_same:
                    return None
                is_repeatable = False
        if not self._loop.context.is_current:
            return None
        stream, outputs = self._stream(arguments[self._leader]) or 0, []
        for make in self._makers:
            output, address = make()
            outputs.append(output)
            values.append(address)
        for at, size in self._cleared:
            driver.set_bytes(values[at], 0, size, stream)
        for at in self._noted:
            self._note_write(arguments[at])
        self._loop.run(stream, values, is_repeatable=is_repeatable)
        return outputs
