"""The assembler does not combine the atomics of a warp whose addresses or values come from each thread's stack."""

import io

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from support import cpp, cuda, link

from cppyy_cuda.link import pipeline
from cppyy_cuda.nvrtc import linker

# The allocation is there so that a pass edits the PTX, which the final link then starts from.
CLASSIFY = """
__attribute__((noinline)) void classify(double x, int* bin) { *bin = int(x); }
int bin_of(double x) { int bin; classify(x, &bin); return bin; }
long leak() { return long(new int); }"""


def has_warp_wide_instructions(cubin):
    """Says whether any function has the attribute that lists them."""
    sections = (each.data() for each in ELFFile(io.BytesIO(cubin)).iter_sections() if each.name.startswith(".nv.info."))
    for data in sections:
        at = 0
        while at < len(data):
            if data[at + 1] == 0x31:
                return True
            at += 4 + (int.from_bytes(data[at + 2 : at + 4], "little") if data[at] == 4 else 0)
    return False


def histogram():
    ns = cpp(CLASSIFY)

    def kernel(out, counts):
        cuda.atomic.add(counts, ns.bin_of(cuda.threadIdx.x / 8), 1)
        out[0] = ns.leak()

    return kernel


def test_the_assembler_combines_them_unless_the_pass_runs(monkeypatch):
    counts = np.zeros(4, np.int32)
    assert not has_warp_wide_instructions(link(histogram(), counts).cubin)
    monkeypatch.setattr(pipeline, "PASSES_FOR_THE_ASSEMBLER", ())
    assert has_warp_wide_instructions(link(histogram(), counts).cubin), "varying_memory.py is no longer needed"


@pytest.mark.gpu
@pytest.mark.numba_cuda_only  # The other always links with LTO.
def test_a_kernel_with_files_of_its_own_and_no_lto_gets_the_store_too(tmp_path, monkeypatch):
    (other := tmp_path / "other.ptx").write_text(
        ".version 8.0\n.target sm_75\n.address_size 64\n.global .u32 unused;\n"
    )
    given, stock = [], linker.link
    monkeypatch.setattr(
        linker, "link", lambda inputs, *rest, **more: given.extend(inputs) or stock(inputs, *rest, **more)
    )
    cuda.jit(histogram(), link=[str(other)], lto=False)[1, 32](np.zeros(1), counts := np.zeros(4, np.int32))
    assert list(counts) == [8] * 4 and any(b"@%never st" in each.code for each in given)


@pytest.mark.gpu
def test_each_lane_adds_to_the_bin_that_a_callee_gave_it():
    cuda.jit(histogram())[1, 32](np.zeros(1), counts := np.zeros(4, np.int32))
    assert list(counts) == [8] * 4
