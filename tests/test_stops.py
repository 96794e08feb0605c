"""Whether a stop raises or traps, which each launch decides."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import cpp, cuda, program_of, run_python

import cppyy_cuda
from cppyy_cuda.launch import driver, spin_waits

ROOT = """double root(double x) { if (x < 0) throw std::domain_error("below zero"); return std::sqrt(x); }
double gain = 2; double scaled(double x) { return gain * root(x); }"""


def rooting(function):
    @cuda.jit
    def kernel(x):
        i = cuda.grid(1)
        value = function(x[i])
        cuda.syncthreads()
        x[i] = value

    return kernel


@pytest.mark.gpu
@pytest.mark.parametrize("name, gain", [("root", 1), ("scaled", 2)])
def test_a_launch_raises_if_it_waits_anyway_and_else_does_not_wait(monkeypatch, name, gain):
    function, kept = getattr(cpp(ROOT), name), cuda.to_device(np.arange(3.0))
    kernel, bad = rooting(function), np.where(np.arange(64) == 37, -1.0, 4.0)
    for stream in (0, cuda.stream()):
        kernel[2, 32, stream](on_device := cuda.to_device(np.full(64, 9.0)))
        with pytest.raises(RuntimeError, match=r":\d+: .*below zero"):
            kernel[2, 32](bad.copy())
        kernel[2, 32](good := np.full(64, 4.0))
        assert set(good) == {2 * gain} and set(on_device.copy_to_host()) == {3 * gain}
    with pytest.raises(RuntimeError, match="below zero"):
        cppyy_cuda.ufunc(function)(bad)
    with monkeypatch.context() as at_a_prompt:
        at_a_prompt.setattr(sys, "ps1", ">>> ", raising=False)
        with pytest.raises(RuntimeError, match="below zero"):
            kernel[2, 32, stream](cuda.to_device(bad))
    kernel[2, 32](np.ones(64))  # The launch after a stop sends the variables again.
    for wait in ("wait_for_stream", "wait_for_all_launches"):
        monkeypatch.setattr(driver, wait, lambda *_: pytest.fail("a script's launch has waited"))
    kernel[1, 3](kept)
    assert kept.copy_to_host().tolist() == [0, gain, gain * np.sqrt(2)]


@pytest.mark.gpu
def test_each_thread_hears_of_its_own_stops_alone():
    kernel, start = rooting(cpp(ROOT).root), threading.Barrier(3)
    kernel[1, 1](np.ones(1))

    def outcomes(value, waits):
        stream, seen = cuda.stream(), set()
        start.wait()
        for _ in range(20):
            try:
                kernel[1, 1, 0 if waits else stream](
                    x := np.array([value]) if waits else cuda.to_device(np.array([value]))
                )
                stream.synchronize()
                seen.add(float(x[0]))
            except RuntimeError as error:
                seen.add("below zero" in str(error))
        return seen

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(outcomes, (-1.0, 4.0, 9.0), (True, True, False))) == [{True}, {2}, {3}]


TRAPPING = {
    "after a launch that raised": "kernel[1, 1](bad)",
    "before a launch that waits": "kernel[1, 1, cuda.stream()](bad); kernel[1, 1](np.ones(1))",
    "in a replay": "driver.cuGraphLaunch(graph, handle)",
    "in a replay while a launch waits": (
        "arm = StopRecord.arm; StopRecord.arm = lambda *a: (arm(*a), driver.cuGraphLaunch(graph, handle), "
        "stream.synchronize()); kernel[1, 1](np.ones(1))"
    ),
    "as asked": "cppyy_cuda.configure(on_throw='trap'); cuda.jit(kernel.py_func)[1, 1](-np.ones(1))",
}


@pytest.mark.gpu
@pytest.mark.parametrize("when", TRAPPING)
def test_a_stop_that_nobody_waits_for_traps(tmp_path, when):
    script = f"""
        import cppyy_cuda, cppyy, numpy as np
        from cuda.bindings import driver
        from support import cuda
        from cppyy_cuda.launch.stop_reports import StopRecord
        cppyy.cppdef({ROOT!r})

        @cuda.jit
        def kernel(x):
            x[0] = cppyy.gbl.root(x[0])

        bad = cuda.to_device(-np.ones(1))
        kernel[1, 1](np.ones(1))
        if {"replay" in when}:
            handle = int((stream := cuda.stream()).handle)
            driver.cuStreamBeginCapture(handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
            kernel[1, 1, stream](bad)
            _, graph = driver.cuGraphInstantiate(driver.cuStreamEndCapture(handle)[1], 0)
        try:
            kernel[1, 1](-np.ones(1))
        except RuntimeError as error:
            print("raised", error, flush=True)
        {TRAPPING[when]}
        cuda.synchronize()
        print("not reached")
        """
    done = run_python(script, tmp_path, check=False)
    assert "raised" in done.stdout and "below zero" in done.stdout, done.stderr
    assert done.returncode and "not reached" not in done.stdout
    assert "below zero" in done.stderr and "CUDA_ERROR_ASSERT" in done.stderr


@pytest.mark.gpu
def test_a_stop_raises_in_a_kernel_that_locks_weak_pointers():
    ns = cpp("""#include <memory>
        struct Cache {
            std::shared_ptr<int> kept = std::make_shared<int>(3);
            std::weak_ptr<int> seen;
            Cache() : seen(kept) {}
            int at(int x) const {
                if (x < 0) throw std::domain_error("below zero");
                auto own = std::make_shared<int>(x);
                std::weak_ptr<int> weak = own;
                auto second = weak.lock();
                own = nullptr;
                int sum = *seen.lock() + *second + 200 * *weak.lock();
                second = nullptr;
                return sum + 1000 * !weak.lock();
            } };""")

    def body(out, cache):
        out[0] = cache.at(int(out[0]))

    assert not spin_waits.may_wait_for_an_ended_thread(program_of(body, ns.Cache()).ptx)
    kernel = cuda.jit(body)
    with pytest.raises(RuntimeError, match="below zero"):
        kernel[1, 1](-np.ones(1), ns.Cache())
    kernel[1, 1](out := np.ones(1), ns.Cache())
    assert out[0] == ns.Cache().at(1) == 1204


def test_only_a_kernel_that_an_ended_thread_could_hang_must_trap():
    ns = cpp(ROOT + "double cached(double x) { static const double first = root(gain); return first + root(x); }")

    def locks(out, lock):
        for i in range(len(lock)):
            while cuda.atomic.cas(lock, i, 0, 1):
                pass
            out[0] += ns.root(out[1])
            cuda.atomic.exch(lock, i, 0)

    def never_waits(out, table):
        for i in range(len(out)):
            cuda.atomic.max(out, 0, ns.cached(out[i]))
            cuda.atomic.add(table, 0, 1)
            cuda.syncthreads()
        while cuda.atomic.cas(table, i, 0, 1):
            i += 1
        out[1] = cuda.syncthreads_count(np.int32(out[2]))

    for body, may_hang in ((locks, True), (never_waits, False)):
        program = program_of(body, np.zeros(1, np.int32))
        assert program.reports_failure and spin_waits.may_wait_for_an_ended_thread(program.ptx) == may_hang
    for barrier, may_hang in (("bar.sync 0", False), ("bar.sync 1, 64", True), ("mov.u32 %r1, %envreg1", True)):
        text = f".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k()\n{{\n{barrier};\nret;\n}}\n"
        assert spin_waits.may_wait_for_an_ended_thread([text]) == may_hang
