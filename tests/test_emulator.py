"""The emulator itself, on PTX written by hand. The tests of values also run on a GPU, which shows that the two agree."""

import re
import struct
from fractions import Fraction

import emulator
import numpy as np
import pytest
from cuda.core import LaunchConfig, Linker, LinkerOptions, ObjectCode, Stream, launch
from emulator import counts, hooks
from isolation import isolated
from numba import cuda
from support import ROOT, run_python

KERNEL = """.version 8.0
.target sm_75
.address_size 64
.extern .func (.param .b64 result) malloc(.param .b64 size);
{declarations}
.visible .entry kernel(.param .u64 address) {{
    .reg .b64 out, d, e; .reg .b32 w, v; .reg .b16 h; .reg .pred p;
    ld.param.u64 out, [address];
    {body}
    ret;
}}
"""


def run(body, count=1, *, declarations="", threads=1):
    """Gives the words at `out` after the kernel has run."""
    out = cuda.to_device(np.zeros(count, np.uint64))
    code = ObjectCode.from_ptx(KERNEL.format(declarations=declarations, body=body).encode())
    options = LinkerOptions(arch="sm_{}{}".format(*cuda.get_current_device().compute_capability))
    kernel = Linker(code, options=options).link("cubin").get_kernel("kernel")
    launch(Stream.from_handle(0), LaunchConfig(grid=1, block=threads), kernel, out.__cuda_array_interface__["data"][0])
    return out.copy_to_host().tolist()


def bits(value):
    return struct.unpack("Q", struct.pack("d", value))[0]


ONE, TINY, THIRD = "0d3FF0000000000000", "0d3AF0000000000000", "0d3FD5555555555555"
# Each result is in `d`, `w` or `h`, which have 64, 32 and 16 bits.
RESULTS = {
    f"add.rn.f64 d, {ONE}, {TINY}": bits(1.0),
    f"add.rp.f64 d, {ONE}, {TINY}": bits(1.0) + 1,
    f"sub.rz.f64 d, {ONE}, {TINY}": bits(1.0) - 1,
    f"sub.rm.f64 d, {ONE}, {ONE}": bits(-0.0),
    f"fma.rn.f64 d, {THIRD}, 3.0, -1.0": bits(float(Fraction(1 / 3) * 3 - 1)),
    f"mul.rn.f64 e, {THIRD}, 3.0; sub.rn.f64 d, e, {ONE}": 0,
    "div.rz.f32 w, 0f3F800000, 0f40400000": 0x3EAAAAAA,
    "div.rn.f32 w, 0f3F800000, 0f40400000": 0x3EAAAAAB,
    "sqrt.rp.f32 w, 0f40000000": 0x3FB504F4,
    "mul.rn.f32 w, 0f00800000, 0f3F000000": 0x00400000,
    "mul.rn.ftz.f32 w, 0f00800000, 0f3F000000": 0,
    "min.f32 w, 0f7FC00000, 0f3F800000": 0x3F800000,
    "cvt.rz.f32.f64 w, 0d7FE0000000000000": 0x7F7FFFFF,
    "cvt.rn.f32.s64 w, 0x1000001000000001": 0x5D800001,  # By way of a double, it would round down.
    "cvt.rm.f64.u64 d, 0xFFFFFFFFFFFFFFFF": bits(2.0**64) - 1,
    "cvt.rn.f16.f32 h, 0f477FF000": 0x7C00,
    "cvt.rn.f16.f64 h, 0d3E60000000000001": 1,
    "cvt.rni.s32.f64 w, 2.5": 2,
    "cvt.rmi.s32.f64 w, -2.5": 2**32 - 3,
    "cvt.rzi.s32.f64 w, 0d7FE0000000000000": 2**31 - 1,
    "cvt.rzi.u32.f64 w, -7.0": 0,
    "mov.b16 h, 0x3C01; fma.rn.f16 h, h, h, h": 0x4002,
    "setp.ltu.f32 p, 0f7FC00000, 0f00000000; selp.b32 w, 5, 6, p": 5,
    "div.s32 w, -7, 2": 2**32 - 3,
    "rem.s64 d, -7, 2": 2**64 - 1,
    "mul.hi.s64 d, -2, 3": 2**64 - 1,
    "mul.hi.u32 w, -2, 3": 2,
    "mad.wide.s32 d, -2, 3, 0x100000000": 2**32 - 6,
    "add.cc.u64 e, -1, 1; addc.u64 d, 4, 0": 5,
    "sub.cc.u32 v, 0, 1; subc.u32 w, 4, 0": 3,
    "shr.s32 w, -8, 40": 2**32 - 1,
    "shl.b64 d, 1, 64": 0,
    "shf.l.wrap.b32 w, 0x80000000, 1, 33": 3,
    "bfe.s32 w, 0xF0, 4, 4": 2**32 - 1,
    "bfi.b32 w, 0, -1, 4, 8": 0xFFFFF00F,
    "prmt.b32 w, 0x80332211, 0x77665544, 0xB740": 0xFF774411,
    "clz.b64 w, 5": 61,
}
STORES = {"d": "st.u64 [out+{}], d", "w": "st.u32 [out+{}], w", "h": "st.u16 [out+{}], h"}


@pytest.mark.gpu
def test_instructions_round_and_wrap_as_ptx_defines():
    results = [code.split(";")[-1].split()[1][0] for code in RESULTS]
    body = "".join(
        f"{code}; {STORES[result].format(8 * i)};\n"
        for i, (code, result) in enumerate(zip(RESULTS, results, strict=True))
    )
    assert dict(zip(RESULTS, run(body, len(RESULTS)), strict=True)) == RESULTS


@pytest.mark.gpu
def test_a_product_and_a_sum_with_no_rounding_named_are_fused():
    body = f"ld.f64 e, [out]; add.rn.f64 e, e, {THIRD}; mul.f64 d, e, 3.0; sub.f64 d, d, 1.0; st.f64 [out], d;"
    assert run(body) == [bits(float(Fraction(1 / 3) * 3 - 1))]


@pytest.mark.gpu
def test_threads_meet_at_barriers_shuffles_votes_and_atomics():
    body = """.shared .u32 total; .reg .b32 i;
        mov.u32 i, %tid.x; st.shared.u32 [total], 0; bar.sync 0; red.shared.add.u32 [total], i; bar.sync 0;
        mad.wide.u32 out, i, 24, out; ld.shared.u32 w, [total]; st.u32 [out], w;
        shfl.sync.down.b32 w, i, 1, 31, -1; st.u32 [out+8], w;
        setp.lt.u32 p, i, 35; vote.sync.ballot.b32 w, p, -1; st.u32 [out+16], w;"""
    expected = [[2016, i + (i % 32 < 31), 2**32 - 1 if i < 32 else 7] for i in range(64)]
    assert run(body, 3 * 64, threads=64) == [word for row in expected for word in row]


RECURSIVE = ".func deeper() { .local .b8 room[64]; st.local.u8 [room], 1; call deeper, (); ret; }"
MALLOC = (
    "{ .param .b64 size, result; st.param.b64 [size], 16; call (result), malloc, (size); ld.param.b64 e, [result]; }"
)
HOST = np.zeros(1)
FAULTS = {
    "ld.u64 d, [out+8];": "ILLEGAL_ADDRESS",
    "st.u8 [out+-1], 0;": "ILLEGAL_ADDRESS",
    "mov.u64 e, HOST; ld.u64 d, [e];": "ILLEGAL_ADDRESS",
    "ld.global.u32 w, [table+12];": "ILLEGAL_ADDRESS",
    ".shared .b8 few[4]; st.shared.u8 [few+4], 0;": "ILLEGAL_ADDRESS",
    ".local .b8 few[4]; st.local.u8 [few+64], 0;": "ILLEGAL_ADDRESS",
    MALLOC + "st.u8 [e+16], 0;": "ILLEGAL_ADDRESS",
    "call deeper, ();": "ILLEGAL_ADDRESS",
    "ld.u32 w, [out+2];": "MISALIGNED_ADDRESS",
    "trap;": "LAUNCH_FAILED",
}


def faults_and_fresh_memory():
    """Gives the error of each faulty kernel, the error of the next call, and what new memory holds."""
    errors = {}
    for body in FAULTS:
        with pytest.raises(Exception, match="CUDA_ERROR") as first:
            run(body.replace("HOST", str(HOST.ctypes.data)), declarations=".global .u32 table[3];" + RECURSIVE)
        with pytest.raises(Exception, match="CUDA_ERROR") as second:
            cuda.synchronize()
        errors[body] = [re.search(r"CUDA_ERROR_(\w+)", str(caught.value))[1] for caught in (first, second)]
        hooks.library().emulator_settle()
    fresh = [cuda.device_array(size, np.uint8)[size - 1] for size in (1, 10 << 20)]
    return errors, [*fresh, run(MALLOC + "ld.u8 d, [e]; st.u64 [out], d;")[0]]


def only_in_the_emulator(test):
    return pytest.mark.gpu(pytest.mark.skipif(not emulator.is_on(), reason="it tests the emulator")(test))


@only_in_the_emulator
def test_each_bad_access_ends_the_context_and_new_memory_is_poison():
    errors, fresh = isolated(faults_and_fresh_memory)
    assert errors == {body: [error, error] for body, error in FAULTS.items()}
    assert fresh == [0xCD] * 3


@only_in_the_emulator
def test_what_is_unknown_skips_even_if_it_is_caught_and_too_few_launches_fail_the_run(tmp_path):
    (tmp_path / "test_inner.py").write_text("""
import contextlib
from cuda.bindings import driver
from test_emulator import run

def test_known():
    assert run("st.u64 [out], 7;") == [7]

def test_instruction():
    with contextlib.suppress(Exception):
        run("pmevent 1;")

def test_modifier():
    run("prmt.b32.f4e w, 1, 2, 3;")

def test_call():
    driver.cuProfilerStop()
""")
    options = ["-p", "emulator.plugin", "--emulator-counts=counts.json", "-c", str(ROOT / "pyproject.toml")]
    printed = run_python(f"import pytest; pytest.main({[*options, 'test_inner.py']})", tmp_path).stdout
    for words in ("1 passed, 3 skipped", "1 tests ran a kernel", "pmevent 1", "prmt.b32.f4e", "cuProfilerStop"):
        assert words in printed
    files = [tmp_path / "counts.json"] * 2
    assert counts.main(2, *files) is None and "too few" in counts.main(3, *files)
