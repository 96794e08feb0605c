"""Printing and stopping on the GPU."""

import pytest
from support import run_python

pytestmark = pytest.mark.gpu

FATAL = {
    "throw": 'if (x < 0) throw std::domain_error("negative");',
    "assert": "assert(x >= 0);",
    "exit": "if (x < 0) exit(1);",
    "abort": "if (x < 0) std::abort();",
}


@pytest.mark.parametrize("kind", FATAL)
def test_a_fatal_call_stops_the_kernel_with_its_line(tmp_path, kind):
    (tmp_path / "check.h").write_text(f"inline double check(double x) {{\n    {FATAL[kind]}\n    return x;\n}}\n")
    script = """
        import cppyy_cuda, cppyy, numpy as np
        from support import IS_MLIR, cuda
        cppyy.include("check.h")

        def kernel(out):
            out[0] = cppyy.gbl.check(out[0])

        debugged = cuda.jit(kernel, debug=not IS_MLIR, opt=IS_MLIR)
        try:
            debugged[1, 32](np.array([-1.0]))
        except RuntimeError as error:
            print("raised", error)
        debugged[1, 1](np.ones(1))
        print("still usable", flush=True)
        cuda.jit(kernel)[1, 1](cuda.to_device(np.array([-1.0])))
        cuda.synchronize()
        print("not reached")
        """
    done = run_python(script, tmp_path, check=False)
    assert done.returncode != 0
    assert f"raised {tmp_path}/check.h:2: " in done.stdout, done.stderr
    assert "still usable" in done.stdout
    assert "not reached" not in done.stdout
    assert "check.h:2" in done.stderr


def test_printing(tmp_path):
    script = r'''
        import cppyy_cuda, cppyy
        from support import cuda
        cppyy.cppdef(r"""void say(double x) {
            printf("a %d\n", 1);
            fprintf(stderr, "b %.1f\n", x);
            std::cout << "c " << x << ' ' << 3u << ' ' << true << std::endl;
            std::cerr << std::fixed << std::setprecision(2) << x << std::string_view(" d") << "\n";
        }""")

        @cuda.jit
        def kernel():
            cppyy.gbl.say(2.5)

        kernel[1, 1]()
        cuda.synchronize()
        '''
    assert run_python(script, tmp_path).stdout == "a 1\nb 2.5\nc 2.5 3 1\n2.50 d\n"
