"""Generated object graphs and statics, against cppyy."""

import functools
import os
import random

import cppyy
import graphs
import numpy as np
import pytest
from isolation import isolated
from support import ERRORS, cpp, cuda

import cppyy_cuda
from cppyy_cuda.jit import values
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.image import Destination, Image

COUNT = int(os.environ.get("CPPYY_CUDA_PROGRAMS", "0"))


@functools.cache
def _prelude():
    cppyy.cppdef(graphs.PRELUDE)


def made(seed, *, with_statics):
    _prelude()
    ns = cpp(graphs.generate(seed, with_statics=with_statics))
    top, other = ns.Top(), ns.Top()
    ns.change(other, seed + 1)
    ns.change(top, seed)
    top.peer = random.Random(seed).choice([top, other])
    return ns, top, other


def relocated(instances):
    """Gives the instances as they are in a copy of their image, and the memory of that copy."""
    image = Image([values.root_of(instance)[1] for instance in instances], pointer_maps)
    gathered, plain = image.gather(whole=True)
    memory = np.zeros(image.linked_size + image.plain_size + image.align, np.uint8)
    start = -memory.ctypes.data % image.align
    linked, linked_at = gathered.copy(), memory.ctypes.data + start
    image.relocate(gathered, linked, (linked_at, linked_at + image.linked_size), Destination(), {})
    memory[start:][: len(linked) + len(plain)] = np.concatenate([linked, plain])
    copies = [cppyy.bind_object(linked_at + image.offset_of(i), type(one)) for i, one in enumerate(instances)]
    return copies, memory, image


def check_image(seed):
    ns, top, other = made(seed, with_statics=False)
    expected = ns.read(top, other)
    copies, memory, image = relocated([top, other])
    assert not image.findings.unfollowed
    assert ns.read(*copies) == expected
    # A pointer that still led to the originals would now give another value, or freed memory.
    for change in range(3):
        ns.change(top, seed + change + 5)
        ns.change(other, seed + change + 9)
    assert ns.read(*copies) == expected != ns.read(top, other)
    del memory


def check_launches(seeds):
    """Compiles once for each seed, which makes long runs affordable."""
    failures = {}
    for seed in seeds:
        try:
            check_one_kernel(*made(seed, with_statics=True))
        except (*ERRORS, AssertionError, RuntimeError) as error:
            failures[seed] = f"{type(error).__name__}: {error}"[:300]
    return failures


def check_one_kernel(ns, top, other):
    @cuda.jit
    def kernel(out, top, other):
        out[0] = ns.read(top, other)

    kernel[1, 1](out := np.zeros(1), top, other)
    assert out[0] == ns.read(top, other)


def check_kernel(seed):
    ns, top, other = made(seed, with_statics=True)
    out = np.zeros(1)

    def body(out, top, other):
        out[0] = ns.read(top, other)

    kernel = cuda.jit(body)
    for change in range(3):
        try:
            kernel[1, 1](out, top, other)
        except ERRORS as error:
            # A global may now hold a class or a function that it did not.
            assert change and "define the kernel again" in str(error)
            kernel = cuda.jit(body)
            kernel[1, 1](out, top, other)
        assert out[0] == ns.read(top, other)
        ns.change(top, seed * 7 + change)
    top.peer = top
    resident = cppyy_cuda.to_device(top)
    cuda.jit(body)[1, 1](out, resident, other)
    assert out[0] == ns.read(top, other)


def check_handles(seed):
    _prelude()
    ns = cpp(graphs.generate_handles(seed))
    handle, out = ns.create(seed), np.zeros(8)

    @cuda.jit
    def reading(out, handle, reach):
        out[0] = ns.read(handle, reach)

    @cuda.jit
    def changing(out, handle):
        out[cuda.grid(1)] = ns.change(handle, cuda.grid(1))

    changing[1, 8](out, cppyy_cuda.per_thread(handle))
    assert list(out) == [ns.change(ns.create(seed), thread) for thread in range(8)]
    reading[1, 1](out, handle, 1)
    assert out[0] == ns.read(ns.create(seed), 1)


# Each seed has a process of its own, since Cling itself crashes after some two dozen of these programs.
@pytest.mark.parametrize("seed", range(COUNT or 6))
def test_an_image_stands_without_the_objects_that_it_was_made_of(seed):
    isolated(check_image, seed)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(COUNT or 12))
def test_a_kernel_reads_a_graph_as_the_host_does(seed):
    isolated(check_kernel, seed)


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(0, COUNT or 5, 5))
def test_many_graphs_are_read_as_the_host_does(first):
    assert isolated(check_launches, range(first, first + 5)) == {}


# Seed 30 adds nodes to a list, which only the link with a copy of the argument takes for writes to the host's nodes.
@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(COUNT) or (0, 1, 30))
def test_a_handle_is_read_and_changed_by_each_thread_as_on_the_host(seed):
    isolated(check_handles, seed)
