"""Headers that cppyy read before we were imported, or through a dictionary, reach the device as they were then."""

import os
import subprocess
import sys

import pytest
from support import run_python

HEADERS = {
    "first.h": "#define STEP 2\ninline int pick(double) { return 1; }\ninline int early() { return pick(1); }\n",
    "second.h": "inline int pick(int) { return 10; }\ninline int late() { return STEP * pick(1); }\n",
    "plain_c.h": "static inline int from_c(void) { static int start = 7; return start; }\n",
    "edited.h": "inline int edited() { return 1; }\n",
    "level.h": "#ifndef LEVEL\n#define LEVEL 1\n#endif\ninline int level() { return LEVEL; }\n",
    "kind.h": "template <class T> int kind() { return 1; }\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def test_headers_from_before_the_import_keep_their_order(tmp_path):
    write(tmp_path, HEADERS)
    script = """
        import cppyy, pathlib
        for name in ("first.h", "second.h", "edited.h"):
            cppyy.include(name)
        cppyy.c_include("plain_c.h")
        cppyy.cppdef("int in_a_string() { return early(); }")
        pathlib.Path("edited.h").write_text("inline int edited() { return 2; }\\n")
        from expressions import agrees, refused
        agrees("gbl.early() + 100 * gbl.late() + 10000 * gbl.from_c()")
        cppyy.cppdef("int after() { return STEP + late(); }")
        agrees("gbl.after()")
        refused("gbl.edited()", "edited.h has changed")
        refused("gbl.in_a_string()", "before cppyy_cuda was imported")
    """
    run_python(script, tmp_path)


@pytest.mark.parametrize("line_break", [" ", "\\n"], ids=["one line", "two lines"])
def test_an_earlier_string_that_changes_a_header_refuses_it(line_break, tmp_path):
    write(tmp_path, HEADERS)
    script = f"""
        import cppyy
        cppyy.include("kind.h")
        cppyy.cppdef("template <>{line_break}int kind<int>() {{ return 50; }}")
        cppyy.cppdef("{line_break}#define LEVEL 5")
        from expressions import agrees, refused
        cppyy.include("level.h")
        cppyy.include("first.h")
        refused("gbl.kind['int']()", "before cppyy_cuda was imported")
        agrees("gbl.early() + 10 * gbl.level()")
    """
    run_python(script, tmp_path)


def test_an_earlier_macro_refuses_the_code_that_it_may_have_changed(tmp_path):
    script = r"""
        import cppyy
        cppyy.cppdef("#define TESTED\n#define lround(x) 7\n#define volatile")
        from expressions import agrees, refused
        cppyy.cppdef("#define CHOICE 5")
        cppyy.cppdef("int pick(double) { return 1; } struct V { operator int() const { return 1; } };")
        cppyy.cppdef("#ifdef TESTED\n#undef CHOICE\n#define CHOICE 6\n#endif")
        cppyy.cppdef("#ifdef TESTED\nint pick(int) { return 2; }\n#endif")
        cppyy.cppdef("int chosen() { return CHOICE; }")
        cppyy.cppdef("int picked() { return pick(1); }")
        cppyy.cppdef("long rounded() { return lround(1.2); }")
        cppyy.cppdef("int qualified() { return std::is_volatile_v<volatile int>; }")
        cppyy.cppdef("int untouched() { int LATER = 3; return LATER; }")
        cppyy.cppdef("#define LATER 4")
        refused("gbl.chosen()", "TESTED")
        refused("gbl.picked()", "TESTED")
        refused("gbl.rounded()", "macro lround")
        refused("gbl.qualified()", "macro volatile")
        agrees("gbl.untouched()")
    """
    run_python(script, tmp_path)


@pytest.mark.parametrize(
    "before, after, words",
    [
        ("#pragma pack(2)", "", "pragma pack"),
        ("\n#pragma pack(push, 1)\n", "", "pragma pack"),
        ("\n#define TIGHT", "#ifdef TIGHT\n#pragma pack(1)\n#endif", "TIGHT"),
        ("#pragma pack(push, 1)\nstruct Tight { char c; int i; };\n#pragma pack(pop)", "", None),
    ],
    ids=["one line", "several lines", "under an earlier macro", "taken back"],
)
def test_packing_that_an_earlier_string_leaves_in_force_is_refused(before, after, words, tmp_path):
    script = f"""
        import cppyy
        cppyy.cppdef({before!r})
        from expressions import agrees, refused
        cppyy.cppdef({after!r})
        cppyy.cppdef("int size() {{ struct Local {{ char c; double d; }}; return sizeof(Local); }}")
        refused("gbl.size()", {words!r}) if {words!r} else agrees("gbl.size()")
    """
    run_python(script, tmp_path)


def test_an_earlier_declaration_refuses_the_code_that_would_find_it(tmp_path):
    script = r"""
        import cppyy
        cppyy.cppdef("#undef M_PI\n#define M_PI 3\ndouble sqrt(int) { return 7; } double norm(int) { return 7; }")
        cppyy.cppdef("namespace a { typedef float real; }\nnamespace b { template <class T> int kind(T) { return 7; } }")
        cppyy.cppdef("int step(int) { return 7; }\nnamespace c { int unrelated() { return 7; } }")
        from expressions import agrees, refused
        cppyy.cppdef("double rooted() { return sqrt(4); }")
        cppyy.cppdef("typedef double real; namespace a { int width() { return sizeof(real); } }")
        cppyy.cppdef("namespace b { struct B {}; } int kind(...) { return 1; } int sought() { return kind(b::B()); }")
        cppyy.cppdef("struct V { double norm() { return 2; } };")
        cppyy.cppdef("namespace c { double apart() { auto step = [] { return 1; }; return step() + V().norm(); } }")
        refused("gbl.rooted()", "another sqrt")
        refused("gbl.sqrt(4)", "another sqrt")
        refused("gbl.a.width()", "another real")
        refused("gbl.sought()", "another kind")
        agrees("gbl.c.apart() + gbl.std.sqrt(4.0)")
        cppyy.cppdef("double pi() { return M_PI; }")
        refused("gbl.pi()", "macro M_PI")
    """
    run_python(script, tmp_path)


UNNAMED = {
    "operator": (
        "using P = std::pair<int, int>;\nbool operator==(const P& a, const P& b) { return true; }",
        "int f() { return std::pair(1, 2) == std::pair(1, 3); }",
    ),
    "specialisation": (
        "template <>\nstruct std::less<short> { bool operator()(short a, short b) const { return a > b; } };",
        "int f() { return std::less<short>()(1, 2); }",
    ),
    "undef": ("int before;\n#undef M_PI", "#ifndef M_PI\n#define M_PI 3\n#endif\ndouble f() { return M_PI; }"),
    "counter": ("enum { first =\n__COUNTER__ };", "int f() { return __COUNTER__; }"),
}


@pytest.mark.parametrize("name", UNNAMED)
def test_an_earlier_string_that_acts_with_no_name_refuses_the_code_that_it_changes(name, tmp_path):
    before, after = UNNAMED[name]
    script = f"""
        import cppyy
        cppyy.cppdef({before!r})
        from expressions import refused
        cppyy.cppdef({after!r})
        refused("gbl.f()", "before cppyy_cuda was imported")
    """
    run_python(script, tmp_path)


def test_an_earlier_operator_for_its_own_types_is_harmless(tmp_path):
    write(tmp_path, HEADERS)
    script = r"""
        import cppyy
        cppyy.cppdef("#include <complex>\nstruct V { int x; };\nV operator+(V a, V b) { return a; }\n#undef M_E")
        cppyy.cppexec("int run = 1;\n++run;")
        cppyy.include("first.h")
        from expressions import agrees
        cppyy.cppdef("#ifndef M_E\ndouble f() { return std::abs(std::complex<double>(3, 4)) + __COUNTER__; }\n#endif")
        agrees("gbl.f() + gbl.early()")
    """
    run_python(script, tmp_path)


def tool(module):
    return sys.executable, "-c", f"import sys; from cppyy_backend.{module} import main; sys.exit(main())"


def with_a_dictionary(folder):
    header = """#pragma once\n#include "factor.h"
        namespace shapes { struct Square { double side; Square(double s = 1) : side(s) {}
            double area() const { return FACTOR * side * side; } }; }"""
    write(folder, {"shapes.h": header, "factor.h": "#define FACTOR 3\n"})
    write(folder, {"selection.xml": '<lcgdict><class name="shapes::Square"/></lcgdict>'})
    generate = [*tool("_genreflex"), "shapes.h", "--selection=selection.xml", "--rootmap=shapes.rootmap"]
    subprocess.run([*generate, "--rootmap-lib=libshapes.so"], cwd=folder, check=True)
    flags = subprocess.check_output([*tool("_cling_config"), "--cppflags"], text=True).split()
    build = ["c++", *flags, "-w", "-shared", "-fPIC", "shapes_rflx.cpp", "-o", "libshapes.so"]
    subprocess.run(build, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def dictionary(tmp_path_factory):
    return with_a_dictionary(tmp_path_factory.mktemp("dictionary"))


@pytest.mark.parametrize(
    "loading",
    [
        'import cppyy_cuda, cppyy; cppyy.load_reflection_info("libshapes.so")',
        'import cppyy; cppyy.load_reflection_info("libshapes.so"); import cppyy_cuda',
        "import cppyy_cuda, cppyy",
    ],
    ids=["after the import", "before the import", "by its rootmap"],
)
def test_a_class_behind_a_dictionary_works(dictionary, loading):
    script = f"""
        {loading}
        from expressions import agrees
        agrees("gbl.shapes.Square(2.0).area()")
    """
    run_python(script, dictionary, env={"LD_LIBRARY_PATH": f"{dictionary}:{os.environ.get('LD_LIBRARY_PATH', '')}"})


def test_a_header_that_is_newer_than_its_dictionary_is_refused(tmp_path):
    with_a_dictionary(tmp_path)
    script = """
        import cppyy_cuda, cppyy, pathlib
        cppyy.load_reflection_info("./libshapes.so")
        assert cppyy.gbl.shapes.Square(2.0).area() == 12
        pathlib.Path("factor.h").write_text("#define FACTOR 4\\n")
        from expressions import refused
        refused("gbl.shapes.Square(2.0).area()", "factor.h has changed")
    """
    run_python(script, tmp_path)


def test_a_define_may_be_apart_from_its_flag(tmp_path):
    script = """
        import cppyy_cuda, cppyy
        from expressions import agrees
        cppyy.cppdef("#ifdef APART\\nint apart() { return APART; }\\n#else\\nint apart() { return 0; }\\n#endif")
        assert cppyy.gbl.apart() == 7
        agrees("gbl.apart()")
    """
    run_python(script, tmp_path, env={"EXTRA_CLING_ARGS": "-O2 -march=native -D APART=7"})


def test_an_installed_header_that_gives_up_on_the_device_is_named_as_the_cause(tmp_path):
    (tmp_path / "fussy.h").write_text(
        "#ifdef __CUDA_ARCH__\n#error unknown processor\n#include <stop_here>\n#endif\nnamespace fussy { struct A {}; }"
    )
    script = """
        from support import Target
        import cppyy
        cppyy.include("fussy.h")
        cppyy.cppdef("int size() { fussy::A a; return sizeof a; }")

        def body(out):
            out[0] = cppyy.gbl.size()

        Target("link").refuses(body, "unknown processor")
        """
    run_python(script, tmp_path, env={"CPLUS_INCLUDE_PATH": str(tmp_path)})
