"""Headers as people save them, the state of the interpreter, and whole libraries."""

import os
import subprocess

import cppyy
import pytest
from support import Target, cpp, link, run_python

import cppyy_cuda

gbl = cppyy.gbl


def unique(tmp_path):
    return "n" + "".join(filter(str.isalnum, tmp_path.name))


def test_encodings_spaces_symlinks_and_relative_includes(device, tmp_path):
    name, root = unique(tmp_path) + device.name, tmp_path / "my library"
    (root / "real" / "detail").mkdir(parents=True)
    (root / name).symlink_to(root / "real")
    base = f"\ufeff#pragma once\r\n// größe {{\r\nnamespace {name} {{\r\nstatic double k = 2;\r\ninline double base(double x) {{\r\n  if (x < 0) throw 1;\r\n  return k * x; }} }}\r\n"
    (root / "real" / "base.h").write_bytes(base.encode())
    top = f'#include "../base.h"\n#include <{name}/base.h>\n/* größe */ namespace {name} {{ inline double top(double x) {{ return base(x) + 1; }} }}'
    (root / "real" / "detail" / "top.h").write_bytes(top.encode("latin-1"))
    cppyy.add_include_path(str(root))
    cppyy.include(f"{name}/detail/top.h")
    ns = getattr(gbl, name)

    def body(out):
        out[0] = ns.top(out.size + 1.0)

    device.gives(body, [5])


def test_the_device_gets_a_header_as_cling_read_it(device, tmp_path):
    name, header = unique(tmp_path) + device.name, tmp_path / "edited.h"
    header.write_text(f"inline int {name}() {{ return 1234; }}")
    cppyy.include(str(header))
    header.write_text(f"inline int {name}() {{ return 5678; }}")
    function = getattr(gbl, name)

    def body(out):
        out[0] = function()

    device.gives(body, [1234])
    assert "1234" in link(body).source


def test_a_header_that_was_not_copied_is_refused_once_edited(tmp_path):
    name, header = unique(tmp_path), tmp_path / "computed.h"
    header.write_text(f"inline int {name}() {{ return 1; }}")
    cppyy.cppdef(f'#define {name}_PATH "{header}"\n#include {name}_PATH')
    os.utime(header)
    header.write_text(f"inline int {name}() {{ return 2; }}")
    function, other = getattr(gbl, name), cpp("int unaffected() { return 1; }")

    def body(out):
        out[0] = function()

    def unrelated(out):
        out[0] = other.unaffected()

    Target("link").refuses(body, "has changed")
    assert link(unrelated).cubin


def test_an_error_names_the_python_file_and_line_of_the_cpp():
    cppyy.cppdef(
        """
        double error_line_test(int n) {
            double values[n];
            return values[0] = 1;
        }
        """
    )
    line = 3 + test_an_error_names_the_python_file_and_line_of_the_cpp.__code__.co_firstlineno + 1

    def body(out):
        out[0] = gbl.error_line_test(out.size)

    Target("link").refuses(body, f"test_files.py:{line}", "double values[n];")


def test_global_scope(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "found.h").write_text(
        "#ifndef SCALE\n#define SCALE 1\n#endif\ninline int scale() { return SCALE; }"
    )
    (tmp_path / "plain.h").write_text("static inline int from_c(int x) { return x + 1; }")
    script = """
        import cppyy_cuda, cppyy
        from cppyy import gbl
        from numba import cuda
        from support import Target
        cppyy.cppdef("#define SCALE 3")
        cppyy.include("found.h")
        cppyy.c_include("plain.h")
        cppyy.cppexec("double executed = 1")
        cppyy.cppexec("executed = 4")
        cppyy.cppdef("struct float3 { double x; }; template <class T> T rsqrt(T x) { return x + 1; }")
        cppyy.cppdef("float3 operator+(float3 a, float3 b) { return {a.x + b.x}; }")
        cppyy.cppdef("using namespace std; double own(double x) { return rsqrt(x) + isnan(max(x * NAN, 1.0)) + executed; }")
        cppyy.cppdef("struct Late { int f(); };")
        cppyy.cppdef("int Late::f() { return std::bitset<8>(7).count(); }")
        from cppyy.gbl import own

        def body(out):
            out[0] = gbl.scale() + gbl.from_c(1) + (gbl.float3(1.0) + gbl.float3(2.0)).x + own(out.size + 3.0) + gbl.Late().f()

        for name in ("cpu", "gpu"):
            Target(name).gives(body, [21])
        """
    run_python(
        script,
        tmp_path,
        env={"CPLUS_INCLUDE_PATH": f"{tmp_path}/inc:{os.environ.get('CPLUS_INCLUDE_PATH', '')}".rstrip(":")},
    )


def test_cpp_from_before_the_import_is_refused(tmp_path):
    script = """
        import cppyy
        cppyy.cppdef("int early() { return 1; } int pick(int) { return 1; } \\n#define LEVEL 2")
        from support import Target
        cppyy.cppdef("int late() { return early(); }")
        cppyy.cppdef("int pick(double) { return 2; }")
        cppyy.cppdef("int fine() { return 3; }")
        cppyy.cppdef("#ifdef LEVEL\\nint level() { return 2; }\\n#else\\nint level() { return 0; }\\n#endif")
        for function, args in ((cppyy.gbl.early, ()), (cppyy.gbl.late, ()), (cppyy.gbl.pick, (1,)), (cppyy.gbl.level, ())):
            def body(out):
                out[0] = function(*args)
            Target("link").refuses(body, "before cppyy_cuda was imported")
        def body(out):
            out[0] = cppyy.gbl.fine()
        Target("gpu").gives(body, [3])
        """
    run_python(script, tmp_path)


@pytest.mark.parametrize("imports", ["numba.cuda, cppyy.numba_ext, cppyy_cuda", "cppyy_cuda, cppyy.numba_ext"])
def test_beside_cppyys_own_numba_extension(tmp_path, imports):
    script = f"""
        import {imports}
        import cppyy, numba, support
        cppyy.cppdef("double twice(double x) {{ return 2 * x; }}")
        def body(out):
            out[0] = cppyy.gbl.twice(2.0)
        assert "cppyy.numba_ext" in type(numba.typeof(cppyy.gbl.twice)).__module__
        support.Target("gpu").gives(body, [4])
        """
    run_python(script, tmp_path)


def test_kernels_without_cpp_compile_as_before(tmp_path):
    script = """
        import re, numba, numpy
        from numba import cuda
        numpy.row_stack = getattr(numpy, "row_stack", lambda arrays: numpy.vstack(arrays))
        def body(out):
            n = 0
            for i in range(out.size):
                n += i
                out[i] = n
        def ptx():
            return re.sub(r"B2v\\d+", "", cuda.compile_ptx(body, (numba.float64[::1],), cc=(9, 0))[0])
        before = ptx()
        import cppyy_cuda
        assert ptx() == before
        """
    run_python(script, tmp_path)


def test_configure(device):
    ns = cpp("#ifdef CONFIGURED\nint f() { return CONFIGURED; }\n#else\nint f() { return 0; }\n#endif")

    def body(out):
        out[0] = ns.f()

    try:
        cppyy_cuda.configure(defines={"CONFIGURED": 4})
        device.gives(body, [4])
        cppyy_cuda.configure(nvrtc_options=["--no-such-option"])
        device.refuses(body, "no-such-option")
    finally:
        cppyy_cuda.configure(defines=[], nvrtc_options=[])
    device.gives(body, [0])


LIBRARY = {
    "api.h": """
        #pragma once
        #include <vector>
        namespace NS {
        struct Shape { virtual ~Shape(); virtual double area() const = 0; virtual void save() const; };
        struct Square : Shape { double s; Square(double s); double area() const override; static const double unit; };
        double measure(const Shape&); double series(double); double tuned(); void tune(double); double count(); double lost(); double io();
        extern double exported;
        template <class T> T cube(T);
        }
        extern "C" double NS_c(double);
        """,
    "shape.cpp": """
        #include "api.h"
        #include <fstream>
        namespace NS {
        static double k = K;
        Shape::~Shape() {}
        void Shape::save() const { std::ofstream("f") << area(); }
        double measure(const Shape& s) { return k * s.area(); }
        double io() { return std::ifstream("f").get(); }
        }
        """,
    "deep/square.cc": """
        #include "api.h"
        #include <cmath>
        namespace NS {
        static double k = 100;
        static const double pi = 4 * std::atan(1.0);
        namespace { const std::vector<double> weights{1, 2}; double coefficients[] = {1, 2, 3}; }
        const double Square::unit = 0.5;
        double exported = 7;
        Square::Square(double s) : s(s) {}
        double Square::area() const { return s * s * unit; }
        static double horner(double x, double* c, int n) { double s = 0; while (n--) s = s * x + *c++; return s; }
        double series(double x) { return horner(x, coefficients, 3) + k + pi + weights[1] + exported + NS_c(x) + cube(x); }
        }
        """,
    "state.cpp": """
        #include "api.h"
        namespace NS {
        static double setting = 1;
        void tune(double x) { setting = x; }
        double tuned() { return setting; }
        double count() { return lost(); }
        template <class T> T cube(T x) { return x * x * x; }
        template double cube(double);
        }
        """,
    "plain.c": "static const double t[] = {1, 3};\ndouble NS_c(double x) { register double y = t[1]; return y * x; }",
}


@pytest.fixture(scope="session")  # A worker that steals tests may come back to this module.
def library(tmp_path_factory):
    root = tmp_path_factory.mktemp("library")
    for name, text in LIBRARY.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text.replace("NS", "shapes"))
    sources = [name for name in LIBRARY if name != "api.h"]
    (root / "stub.txt").write_text("namespace shapes { double lost() { return 0; } }")
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        "-I.",
        "-DK=2",
        "-o",
        "libshapes.so",
        *sources,
        "-xc++",
        "stub.txt",
        "-lstdc++",
        "-lm",
    ]
    subprocess.run(command, cwd=root, check=True)
    cppyy.include(str(root / "api.h"))
    cppyy.load_library(str(root / "libshapes.so"))
    cppyy_cuda.add_sources(root, defines={"K": 2}, include_dirs=[root])
    return gbl.shapes


@pytest.mark.parametrize("options", [{}, {"lto": False}], ids=["lto", "no-lto"])
def test_a_library_built_from_sources(target, library, options):
    library.exported = 8.0

    def body(out, square):
        out[0], out[1], out[2] = library.measure(library.Square(3.0)), library.measure(square), library.series(2.0)

    target.agrees(body, 3, lambda: (library.Square(4),), **options)


def test_a_static_of_a_library_has_the_value_that_the_host_gave_it(target, library):
    def body(out):
        out[0] = library.tuned()

    library.tune(2.5)
    target.gives(body, [2.5])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("count", ["shapes::lost()", "count", "none of the source files"]),
        ("io", ["ifstream", "shape.cpp:9"]),
    ],
)
def test_what_a_library_cannot_do(library, name, words):
    function = getattr(library, name)

    def body(out):
        out[0] = function()

    Target("link").refuses(body, *words)


def test_add_sources_names_what_is_missing(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        cppyy_cuda.add_sources(tmp_path / "nothing*.cpp")


def test_a_header_that_the_kernel_does_not_use_is_left_out():
    cppyy.cppdef("static_assert(true); enum { unnamed_and_unused };\n#include <sys/wait.h>")
    ns = cpp("int alone() { return 1; }")

    def body(out):
        out[0] = ns.alone()

    assert "unnamed_and_unused" not in link(body).source


def test_a_function_type_in_a_specialisation_does_not_bring_its_piece_into_every_kernel():
    cpp("template <class> struct Unwanted; template <class R, class A> struct Unwanted<R(A)> {};")
    ns = cpp("double wanted() { return 1; }")

    def body(out):
        out[0] = ns.wanted()

    assert "Unwanted" not in link(body).source
