"""The host and the device have the same code, whatever interrupts, threads and forks do to a session."""

import contextlib
import itertools
import multiprocessing
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numba
import pytest
from cppyy import gbl
from isolation import isolated
from support import CC

from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.notebook.cell import NotebookCell
from cppyy_cuda.notebook.live_cells import Notebook
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session

CTRL_C = "#include <signal.h>\nint ctrl_c() { return raise(SIGINT); }"


def on_device(expression, expected):
    """Checks the value that the expression folds to in the linked PTX. Nothing is launched, so a fork can do it too."""
    scope = {"gbl": gbl, "__name__": __name__}
    exec(f"def body(out): out[0] = 99_000_000 + {expression}", scope)
    ptx = cppyy_cuda.compile(scope["body"], (numba.int64[::1],), cc=CC).ptx
    assert re.findall(r"\b99\d{6}\b", ptx) == [str(99_000_000 + expected)]


def lock_is_free():
    def try_it():
        if is_free := session.lock.acquire(blocking=False):
            session.lock.release()
        return is_free

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(try_it).result()


def interrupt_each_way_in():
    """Each input adds a better overload, so the device would silently call the old one if it lacked that input."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cppyy.cppdef(CTRL_C + "".join(f"long pick{i}(double) {{ return 0; }}" for i in range(6)))
    cppyy.cppdef("#include <functional>\nstd::function<void()> callback; int thrower() { throw 1; }")
    better = [f"long pick{i}(int) {{ return {10**i}; }}" for i in range(6)]
    Path("better.h").write_text(f"{better[1]} int sent1 = ctrl_c();")
    for give, text in [
        (cppyy.cppdef, f"{better[0]} int sent0 = ctrl_c();"),
        (cppyy.include, "better.h"),
        (cppyy.cppexec, f"{better[2]} ctrl_c();"),
    ]:
        with pytest.raises(KeyboardInterrupt):
            give(text)

    steps = []

    def slow_callback():
        steps.append("began")
        signal.raise_signal(signal.SIGINT)
        steps.append("went on")

    gbl.callback = slow_callback
    with contextlib.suppress(SyntaxError, KeyboardInterrupt):
        cppyy.cppexec(f"{better[3]} callback();")
    assert steps == ["began"]  # The user's own Python can still be stopped.
    for failing in (f"{better[4]} thrower();", f"{better[5]} int broken = 1 +;"):
        with pytest.raises(SyntaxError):
            cppyy.cppexec(failing)

    cppyy.cppdef(f"long all() {{ return {' + '.join(f'pick{i}(1)' for i in range(6))}; }}")
    assert gbl.all() == 11111
    on_device("gbl.all()", 11111)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_input_that_is_interrupted_or_fails_reaches_the_device_if_the_host_has_it():
    isolated(interrupt_each_way_in)


def use_what_failed_inputs_left():
    cppyy.cppdef("#define GONE 1\nstruct P { int v; operator int() const { return v; } }; int boom() { throw 1; }")
    for failing in (
        "#define KEPT 8\nnonsense();",
        "#undef GONE\nnonsense();",
        "int operator+(P, P) { return 77; } boom();",
    ):
        with pytest.raises(SyntaxError):
            cppyy.cppexec(failing)
        if "operator" not in failing:
            cppyy.cppdef(f"long plain{len(failing)}() {{ return 4; }}")
            on_device(f"gbl.plain{len(failing)}()", 4)
    for name, body in {
        "kept": "#ifdef KEPT\nreturn 8;\n#endif",
        "gone": "#ifndef GONE\nreturn 8;\n#endif",
        "added": "return P{1} + P{1};",
    }.items():
        cppyy.cppdef(f"long {name}() {{\n{body}\nreturn 0; }}")
        assert getattr(gbl, name)() in (8, 77)
        with pytest.raises(cppyy_cuda.CompileError, match="cppexec that failed"):
            on_device(f"gbl.{name}()", 0)


def test_what_a_failed_cppexec_may_have_left_without_a_name_is_refused():
    isolated(use_what_failed_inputs_left)


def interrupt_at_every_step():
    """Python looks for signals when a function starts and when one of C's returns, so each such place gets one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cppyy.cppdef("#define SOME_MACRO 1")
    outcomes = set()
    for step in itertools.count():
        events = itertools.count()

        def count_down(frame, event, argument, events=events, step=step):
            if event in ("call", "c_return") and next(events) == step:
                signal.raise_signal(signal.SIGINT)

        source = f"int step{step};"
        try:
            sys.setprofile(count_down)
            cppyy.cppdef(source)
            sys.setprofile(None)
        except KeyboardInterrupt:
            sys.setprofile(None)
        else:
            assert next(events) <= step + 1, "an interrupt was lost"
            break
        outcomes.add(has_it := hasattr(gbl, f"step{step}"))
        assert has_it == (session.chunks[-1].source == source), step
        assert lock_is_free(), step
    assert outcomes == {True, False}
    with pytest.raises(SyntaxError, match="undeclared identifier"):  # No capture of the diagnostics is left open.
        cppyy.cppdef("int last = unknown;")


def test_an_interrupt_at_any_step_of_a_cppdef_leaves_it_whole_or_undone():
    isolated(interrupt_at_every_step)


def fail_to_record():
    cppyy.cppdef("long pick(double) { return 1; }")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(journal, "new_chunk", lambda *_: 1 / 0)
        cppyy.cppdef("long pick(int) { return 7; }")
    with pytest.raises(cppyy_cuda.CompileError, match=r"test_session\.py:\d+ .* could not record"):
        on_device("gbl.pick(1)", 7)


def test_an_input_that_cannot_be_recorded_refuses_later_kernels():
    isolated(fail_to_record)


def interrupt_cells():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cppyy.cppdef(CTRL_C)
    notebook, numbers = Notebook(), itertools.count(1)

    def run(source, is_cuda=False):
        return notebook.run(NotebookCell(is_cuda, source, f"Cell In[{next(numbers)}]", None), lambda: None)

    run("long inner() { return 1; }")
    run("long outer() { return 10 * inner(); }")
    with pytest.raises(KeyboardInterrupt):
        run("long inner() { return 2; } int sent = ctrl_c();")
    assert (gbl.inner(), gbl.outer()) == (2, 20)

    run("__device__ long first() { return 100; }", is_cuda=True)
    run("__device__ long second() { return 10 * first(); }", is_cuda=True)
    check = define.check

    def interrupted_at_the_dependent(chunks):
        if len(chunks) == 2 and chunks[0].source.count("char"):
            signal.raise_signal(signal.SIGINT)
        check(chunks)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(define, "check", interrupted_at_the_dependent)
        run("__device__ long first(char) { return 200; }", is_cuda=True)
    on_device("gbl.outer() + gbl.second()", 1020)


def test_an_interrupted_cell_is_whole_or_undone():
    isolated(interrupt_cells)


def define_in_threads():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda i: cppyy_cuda.cudadef(f"__device__ long c{i}() {{ return {10**i}; }}"), range(3)))
    on_device("gbl.c0() + gbl.c1() + gbl.c2()", 111)


def test_threads_lose_no_cudadef():
    isolated(define_in_threads)


def define_and_compile():
    cppyy.cppdef("long in_child() { return 5; }")
    on_device("gbl.in_child() + gbl.shared()", 8)


def exit_code_of_a_fork(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join(100)
    child.kill()
    return child.exitcode


def fork_beside_other_threads():
    cppyy.cppdef("long shared() { return 3; }")
    is_busy, stop = threading.Event(), threading.Event()

    def keep_defining():
        for i in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            cppyy.cppdef(f"long busy{i}() {{ return {i}; }}")
            is_busy.set()

    with ThreadPoolExecutor(1) as pool:
        defining = pool.submit(keep_defining)
        is_busy.wait()
        codes = [exit_code_of_a_fork(cppyy.cppdef, "int in_child;") for _ in range(3)]
        stop.set()
        defining.result()
        assert codes == [0, 0, 0]

        generation, is_compiling = session.generation, threading.Event()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session, "generation", lambda: is_compiling.set() or generation())
            compiling = pool.submit(on_device, "gbl.shared()", 3)
            is_compiling.wait()
        assert exit_code_of_a_fork(define_and_compile) == 0
        compiling.result()
    assert not hasattr(gbl, "in_child")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_beside_a_cppdef_or_a_compile_does_not_hang():
    isolated(fork_beside_other_threads)
