"""Cling remembers more than the text that it accepted: where paths led, and the pragmas of rejected input."""

import os

import pytest
from support import run_python

TWINS = {
    "both before the import": 'include("a", "n.h"); os.chdir("../b"); import cppyy_cuda',
    "one before the import": 'include("a", "n.h"); import cppyy_cuda; include("b", "n.h")',
    "both after the import": 'import cppyy_cuda; include("a", "n.h"); include("b", "n.h")',
    "inside another header": 'import cppyy_cuda; include("a", "n.h"); include("b", "outer.h")',
    "also read by its full path": """
import cppyy_cuda; include("a", "n.h"); include("b", f"{top}/b/n.h"); include("b", "n.h")""",
    "named by a macro": """
import cppyy_cuda; include("a", "n.h"); os.chdir("../b"); cppyy.cppdef('#define H "n.h"\\n#include H')""",
    "where there was none before": """
import cppyy_cuda; cppyy.add_include_path(f"{top}/a"); include(".", "n.h"); include("b", "n.h")""",
    "behind a link that has changed": """
import cppyy_cuda; os.symlink("a", "link"); include(".", f"{top}/link/n.h")
os.remove("link"); os.symlink("b", "link"); include(".", f"{top}/link/n.h")""",
}
APART = {
    "by a full path": 'import cppyy_cuda; include("a", "n.h"); include("b", f"{top}/b/outer.h")',
    "by another name": 'import cppyy_cuda; include("a", "n.h"); include(".", "b/n.h")',
    "in a skipped branch": """
import cppyy_cuda; include("a", "n.h"); os.chdir("../b"); cppyy.cppdef('#ifdef NEVER\\n#include "n.h"\\n#endif')""",
    "moving after the import": 'include("a", "n.h"); import cppyy_cuda; os.chdir("../b")',
}


def run_among_twins(steps, check, folder):
    """The two folders have headers of one name, one size and one first line. Their outer.h is the same in all."""
    for name, value in (("a", 1), ("b", 2)):
        (folder / name).mkdir()
        (folder / name / "n.h").write_text(f"#undef N\n#define N {value}\n")
        (folder / name / "outer.h").write_text('#pragma once\n#include "n.h"\n')
        os.utime(folder / name / "outer.h", (0, 0))
    start = 'import cppyy, os\ntop = os.getcwd()\ndef include(at, name): os.chdir(f"{top}/{at}"); cppyy.include(name)'
    end = 'from expressions import agrees, refused\ncppyy.cppdef("int number() { return N; }")'
    run_python("\n".join([start, steps, end, check]), folder)


@pytest.mark.parametrize("name", TWINS)
def test_a_header_that_cling_may_have_taken_for_another_is_refused(name, tmp_path):
    run_among_twins(TWINS[name], 'assert cppyy.gbl.number() == 1; refused("gbl.number()", "another n.h")', tmp_path)


@pytest.mark.parametrize("name", APART)
def test_headers_of_one_name_work_where_cling_tells_them_apart(name, tmp_path):
    run_among_twins(APART[name], 'agrees("gbl.number()")', tmp_path)


def test_a_copy_that_only_cling_tells_from_its_original_is_refused(tmp_path):
    steps = """import cppyy_cuda; cppyy.cppdef('#include "a/outer.h"\\n#include "b/outer.h"')"""
    run_among_twins(steps, 'assert cppyy.gbl.number() == 2; refused("gbl.number()", "#pragma once")', tmp_path)


@pytest.mark.parametrize("change", ['os.chdir("a")', 'open("n.h", "w").close()', 'cppyy.add_include_path("a")'])
def test_an_answer_to_has_include_that_cling_has_kept_is_refused(change, tmp_path):
    steps = f"""
import cppyy_cuda
cppyy.cppdef('#if __has_include("n.h")\\n#endif')
{change}
cppyy.cppdef('#if __has_include("n.h")\\n#define N 1\\n#else\\n#define N 2\\n#endif')"""
    run_among_twins(steps, 'assert cppyy.gbl.number() == 2; refused("gbl.number()", "first answer")', tmp_path)


def test_the_packing_that_rejected_input_leaves_is_the_devices_too(tmp_path):
    script = r"""
        from expressions import agrees
        import cppyy, pytest
        for number, (directive, size) in enumerate([("pack(2)", 10), ("pack()", 16), ("pack(push, 1)", 9)]):
            with pytest.raises(SyntaxError):
                cppyy.cppdef(f"#pragma {directive}\nint rejected() {{ return undeclared; }}")
            cppyy.cppdef(f"int size{number}() {{ struct Local {{ char c; double d; }}; return sizeof(Local); }}")
            assert getattr(cppyy.gbl, f"size{number}")() == size
            agrees(f"gbl.size{number}()")
    """
    run_python(script, tmp_path)
