"""`make test-toolchains` runs these, and the language's tests, with other compilers."""

import os

from support import cpp

from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.rewrite import predeclared


def test_the_compilers_are_those_asked_for():
    found = "GCC {}, NVRTC {}.{}".format(headers.gcc_version(), *compiler.version())
    assert found == os.environ.get("CPPYY_CUDA_EXPECT", found)
    assert headers.gcc_version() >= 12
    assert compiler.version() >= (12, 9)


def test_every_standard_header_may_be_included(device):
    includes = "".join(f"#include <{header}>\n" for header in predeclared.EVERYTHING)
    ns = cpp(includes + "class Hidden { int a = 1; double b = 2; public: double sum() { return a + b; } };")

    def body(out, hidden):
        out[0] = hidden.sum()

    device.gives(body, [3], ns.Hidden())
