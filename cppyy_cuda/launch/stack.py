"""Makes room on the stack for a kernel that recurses or calls through pointers.

The driver cannot work out what such a kernel needs, and gives it 1 KB. This module estimates the need from the frame
sizes in the cubin, as every frame once and the largest recursive one `DEPTH` times. It then raises the context's limit
to that, as far as a share of the free memory allows. `LEAST_DEPTH` calls may take more than that share. It never lowers
the limit.
"""

from cppyy_cuda.launch import driver
from cppyy_cuda.link.passes.stack import Stack
from cppyy_cuda.ptx import cubin

DEPTH, LEAST_DEPTH = 128, 8
SHARE_OF_MEMORY = 1 / 8  # This is of what is free, as other processes may share the device.
_SPARE, _REGISTER_SIZE = 2048, 4


def _most_by_default() -> int:
    """Gives the largest stack to take unasked. The driver sets one aside for every thread that can be resident."""
    # What the present stack holds counts as free, or else each kernel would take a share of the rest.
    available = driver.free_bytes() / driver.most_resident_threads() + driver.stack_size()
    return int(available * SHARE_OF_MEMORY)


def _raise_to(size: int) -> bool:
    return size <= driver.stack_size() or driver.try_to_set_stack_size(size)


def make_room(stack: Stack, code: bytes) -> int:
    """Raises the stack limit for the kernel whose cubin is `code`, and gives the bytes that are left for recursion.

    Raises `RuntimeError` if the device has no memory for every frame once, or for the size that the user asked for.
    """
    frames = cubin.frames(code)
    once = sum(frames.values()) + _SPARE
    recursive = [size for name, size in frames.items() if any(name.endswith(own) for own in stack.recursive)]
    # After link-time optimisation the cubin gives a recursive function no frame. It may save every register in one.
    estimate = stack.largest_locals + _REGISTER_SIZE * cubin.resources(code).registers
    each = max([*recursive, estimate]) if stack.recursive else 0
    needed = max(once, stack.asked_for)
    wanted = needed if stack.asked_for else max(min(once + DEPTH * each, _most_by_default()), once + LEAST_DEPTH * each)
    while not _raise_to(wanted):
        if wanted == needed:
            raise RuntimeError(f"the device has too little free memory for a stack of {needed} bytes in each thread")
        wanted = max(wanted // 2, needed)
    # The room starts below the kernel's frame. Frames on the way to the recursion use it up, so it must include them.
    above = sum(size for name, size in frames.items() if name.rpartition("$")[2] in stack.callers)
    return driver.stack_size() - once + above + _SPARE // 2
