"""No input takes the machine down: a compiler that runs away is stopped, and the session goes on."""

import os
import shutil

import cppyy_cuda  # isort: skip
import cppyy
import pytest
from isolation import isolated, program
from support import ERRORS, Target, cpp, link, run_python

from cppyy_cuda import workers

# Each takes the device's tools far longer than Cling, which skips the branch.
DOUBLING = "#define A0 +1\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
RUNAWAYS = {
    "The preprocessor": f"{DOUBLING}#ifdef __CUDA_ARCH__\nint big = A40;\n#endif\ndouble t(int) {{ return 1; }}",
    "libclang": """double sum(double* begin, double* end, int x, int out, int a0, int result) { return sqrt(x); }
        template <class T, int N> struct Tree : Tree<T*, N - 1>, Tree<T[1], N - 1> {};
        template <class T> struct Tree<T, 0> {};
        #ifdef __CUDA_ARCH__
        Tree<int, 60> big;
        #endif
        double t(int) { return 1; }""",
}


def refusal_then_success(source, most_bytes, most_seconds):
    """The code of the second kernel has the runaway's names for its own parameters, locals and members."""
    cppyy.cppdef("template <class T> struct Box { T big; }; double twice(double x) { return sqrt(4 * x * x); }")
    workers.MOST_BYTES, workers.MOST_SECONDS = most_bytes, most_seconds
    refusal = program(source).refusal("link")
    cppyy.cppdef("double fine(int t) { Box<int> x{t}; double N = x.big; return twice(N); }")

    def body(out):
        out[0] = cppyy.gbl.fine(1)

    Target("gpu").gives(body, [2])
    cppyy.cppdef("double calls_it(int x) { { int t = x; } return t(x); }")

    def indirect(out):
        out[0] = cppyy.gbl.calls_it(1)

    with pytest.raises(ERRORS, match="was stopped at its limit"):
        Target("link").run(indirect, 1)
    return refusal


@pytest.mark.parametrize("tool", RUNAWAYS)
def test_a_tool_is_stopped_at_its_limit(tool):
    refusal = isolated(refusal_then_success, RUNAWAYS[tool], 400 << 20, 5)
    assert f"{tool} was stopped at its limit of" in refusal
    assert "test_limits.py:" in refusal or "<cppdef" in refusal


def test_a_failure_of_the_preprocessor_is_not_remembered(tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(f'#!/bin/sh\n[ -e {tmp_path}/broken ] && exit 1\nexec {shutil.which("c++")} "$@"\n')
    compiler.chmod(0o755)
    script = """
        import cppyy_cuda, cppyy, pathlib, pytest
        from support import ERRORS, Target
        cppyy.cppdef("double fine() { return 2; }")
        def body(out):
            out[0] = cppyy.gbl.fine()
        pathlib.Path("broken").touch()
        with pytest.raises(cppyy_cuda.CompileError, match="ended with status 1"):
            Target("link").run(body, 1)
        pathlib.Path("broken").unlink()
        Target("gpu").gives(body, [2])
        """
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CPPYY_CUDA_CACHE_DIR": str(tmp_path / "cache")}
    run_python(script, tmp_path, env=variables)


def test_a_crash_of_a_worker_is_an_error():
    with pytest.raises(cppyy_cuda.CompileError, match="NVRTC crashed"):
        workers.run("NVRTC", os.abort)
    assert workers.run("NVRTC", abs, -2) == 2


def test_a_header_on_which_libclang_runs_away_without_rtti():
    if not os.path.isfile("/usr/include/boost/function.hpp"):
        pytest.skip("Boost is not installed")
    assert isolated(program("#include <boost/function.hpp>\ndouble t(int x) { return x; }").refusal, "gpu") == ""


def test_a_worker_that_was_started_ahead_takes_the_next_job_with_its_modules_loaded():
    workers.start_ahead("colorsys")
    assert workers.run("Python", eval, "'colorsys' in __import__('sys').modules")


def test_too_many_bytes_of_kernel_parameters_are_refused():
    block = cpp("struct Block { double a[64]; double first() const { return a[0]; } };").Block()

    def body(out, blocks):
        out[0] = blocks[0].first()

    # The array takes 56 bytes, and each instance its 512 and an address.
    with pytest.raises(
        cppyy_cuda.CompileError, match=r"body take 32816 bytes .* 32764\. The largest is blocks, with 32760"
    ):
        link(body, (block,) * 63)
