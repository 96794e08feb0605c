"""`make test-toolchains` runs these, and the language's tests, with other compilers."""

import fnmatch
import os
import re
import subprocess

import cppyy
import numpy as np
from isolation import isolated
from support import ROOT, Target, cpp

from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.preprocess import initial_macros, preprocessor, standard_headers, standard_library
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.reflect import cling

OF_CPP_20 = "barrier bit compare concepts latch numbers semaphore source_location span stop_token syncstream".split()


def test_the_compilers_are_those_asked_for():
    found = "GCC {}, NVRTC {}.{}".format(headers.gcc_version(), *compiler.version())
    assert found.startswith(os.environ.get("CPPYY_CUDA_EXPECT", ""))
    assert headers.gcc_version() >= 12
    assert compiler.version() >= (12, 9)


def test_every_standard_header_may_be_included(device):
    too_new = () if cling.standard() == "c++20" else OF_CPP_20
    includes = "".join(f"#include <{header}>\n" for header in standard_headers.IN_CLING if header not in too_new)
    ns = cpp(includes + "class Hidden { int a = 1; double b = 2; public: double sum() { return a + b; } };")

    def body(out, hidden):
        out[0] = hidden.sum()

    device.gives(body, [3], ns.Hidden())


def test_libclang_knows_each_trait_that_the_headers_are_told_of():
    traits = "std::remove_cv_t<std::remove_pointer_t<std::remove_reference_t<const int*&>>>"
    source = f"#include <type_traits>\nstatic_assert(std::is_same_v<{traits}, int>);"
    assert [
        error for error in interpreter.examine(source, [])[1] if "remove_" in error or "static assert" in error
    ] == []


def macros_that_differ():
    """Gives the predefined macros that only one side has, or has with another value."""
    host = subprocess.check_output(["c++", "-xc++", f"-std={cling.standard()}", "-E", "-dM", "-"], input="", text=True)
    device = standard_library.macros_in_cling(headers.environment("90", (), ()))
    names = {
        *preprocessor.definitions(host),
        *initial_macros.names_in_libclang().value(),
        *initial_macros.for_source_files("90"),
    }
    names = sorted(name for name in names if not device.get(name, "").startswith(f"#define {name}("))
    text = "#define TEXT(...) #__VA_ARGS__\n#define VALUE(...) TEXT(__VA_ARGS__)\n"
    text += "constexpr double digest(std::string_view s) { int h = 1; for (char c : s) h = (h * 31 + c) % 99991; return h; }\n"
    text += "void all(double* out) {\n"
    for i, name in enumerate(names):
        text += f"{{\n#ifdef {name}\nconstexpr double d = digest(VALUE({name}));\n#else\ndouble d = 0;\n#endif\n"
        text += f"out[{i}] = d; }}\n"
    cppyy.cppdef(text + "}")

    def body(out):
        cppyy.gbl.all(out)

    body(expected := np.zeros(len(names)))
    found = Target("gpu").run(body, len(names))
    return [name for i, name in enumerate(names) if found[i] != expected[i]]


def test_the_manual_lists_the_macros_that_differ():
    section = (ROOT / "docs/support.md").read_text().partition("## Predefined macros")[2].partition("\n## ")[0]
    listed = re.findall(r"`([\w*]+)`", "".join(re.findall(r"(?m)^\|.*", section)))
    differing = isolated(macros_that_differ)
    assert [name for name in differing if not any(fnmatch.fnmatchcase(name, pattern) for pattern in listed)] == []
    assert {"__CUDA_ARCH__", "__clang__"} <= set(differing)
    assert {"__x86_64__", "__SSE2__"}.isdisjoint(differing)
