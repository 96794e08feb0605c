"""Reads the device's values with no GPU: given constant arguments, the optimiser usually works them out."""

import re
import struct

import cppyy_cuda  # isort: skip
import numba
import numpy as np
from numba import cuda

_ASSIGNMENT = re.compile(r"(?m)^\s*(@\S+\s+)?([a-z][\w.]*)\s+(%\w+),\s*([^;]*);")
_STORE = re.compile(r"(?m)^\s*(@\S+\s+)?st\.global\.(\S+)\s+\[(%\w+)(?:\+(\d+))?\], ([^;]+);")


def _double(literal):
    bits = int(literal[2:], 16) if literal.startswith("0d") else int(literal) % 2**64
    return struct.unpack("d", struct.pack("Q", bits))[0]


def stored_constants(ptx):
    """The elements of the result that the kernel stores once, and as a constant, by their index."""
    body = re.search(r"\.entry \w*6folded.*?\{(.*?)\n\}", ptx, re.DOTALL)[1]
    assigned = {}
    for predicate, operation, register, operands in _ASSIGNMENT.findall(body):
        is_first_move = register not in assigned and not predicate and operation.startswith("mov.")
        assigned[register] = operands if is_first_move else ""
    (parameter,) = re.findall(r"ld\.param\.[bu]64\s+(%\w+), \[\w*6folded", body) or [None]
    results = re.findall(rf"cvta\.to\.global\.u64\s+(%\w+), {parameter};", body)
    stored = {}
    for predicate, kind, base, offset, operand in _STORE.findall(body):
        if base in results:
            index = int(offset or 0) // 8
            is_only_store = index not in stored and not predicate and kind in ("u64", "b64", "f64")
            stored[index] = assigned.get(operand, operand) if is_only_store else ""
    return {index: _double(text) for index, text in stored.items() if re.fullmatch(r"-?\d+|0d\w+", text)}


def can_fold(args):
    """An instance or a device array has its value only at the launch."""
    return all(isinstance(arg, bool | int | float | complex | np.number) for arg in args)


def fold(body, size, *args, **options):
    """What `body(out, *args)` leaves in `out` on the device, for each element that is known without running it."""
    device_function = cuda.jit(body, device=True)
    # A literal would choose other overloads than a kernel's argument does.
    types = tuple(map(numba.typeof, args))
    arguments = ", ".join(f"types_{i}(args[{i}])" for i in range(len(args)))
    copies = "; ".join(f"result[{i}] = values[{i}]" for i in range(size))
    blanks = "; ".join(f"values[{i}] = np.nan" for i in range(size))
    scope = {"cuda": cuda, "np": np, "body": device_function, "args": args, "__name__": __name__}
    scope |= {f"types_{i}": ty for i, ty in enumerate(types)}
    lines = [f"values = cuda.local.array({size}, np.float64)", blanks, f"body(values, {arguments})", copies]
    exec("def folded(result):\n    " + "\n    ".join(lines), scope)
    signature = (numba.types.CPointer(numba.float64),)
    return stored_constants(cppyy_cuda.compile(scope["folded"], signature, cc=(9, 0), **options).ptx)
