"""A library's source files: what only they define, how they are named, and `load_sources`."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import pytest
from isolation import Python, isolated, program
from support import ROOT, Target, cuda, program_of, run_python

from cppyy_cuda import progress
from cppyy_cuda.libraries import options, sources, symbol_index
from cppyy_cuda.link import pipeline
from cppyy_cuda.reflect.session import session

METHOD = "typedef struct { const char* name; double (*apply)(double); } method; extern const method* chosen;"
TABLES = {
    "tables.c": f"""{METHOD} static double square(double x) {{ return x * x; }} static double half(double x) {{ return x / 2; }}
        static const method first = {{"square", square}}, second = {{"half", half}};
        const method *chosen = &first, *other = &second; void choose(void) {{ chosen = other; }}""",
    "run.c": f"{METHOD} double t(int x) {{ return chosen->apply(x) + chosen->name[0]; }}",
}
IN_C = 'extern "C" { double t(int); void choose(); }'
LAW = """#include <memory>
#include <vector>
struct Law { virtual double at(double) const = 0; virtual ~Law() = default; };
struct Holder { struct Inside; std::shared_ptr<const Law> law; Inside* inside; double sum() const; };
Holder make(double k);"""
HIDDEN = {
    "law.h": LAW,
    "law.cpp": """#include "law.h"
        namespace { struct Row { std::vector<double> cells; };
        struct Table final : Law { std::vector<Row> rows; double (*f)(double);
            double at(double x) const override { return f(rows[1].cells[2] * x); } };
        double negated(double x) { return -x; } }
        struct Holder::Inside { int n; std::unique_ptr<Row> row; };
        double Holder::sum() const { return inside->n + inside->row->cells[0]; }
        Holder make(double k) { auto table = std::make_shared<Table>(); table->rows = {{}, {{1, 2, k}}}; table->f = negated;
            return {table, new Holder::Inside{4, std::make_unique<Row>(Row{{50}})}}; }""",
}
AGREEING = {
    "a table of functions": program(IN_C, Python("gbl.choose()"), files=TABLES),
    "the same in a stripped library": program(IN_C, Python("gbl.choose()"), files=TABLES, flags=("-s", "-O2")),
    "a table whose type the file keeps to itself": program(
        IN_C,
        Python("gbl.choose()"),
        files={
            "a.c": """static int one(int x) { return x + 1; } static int two(int x) { return x + 2; }
                static struct { int k; int (*f)(int); } steps[] = {{1, one}, {2, one}};
                void choose(void) { steps[1].f = two; } double t(int x) { return steps[x % 2].f(x); }"""
        },
    ),
    "classes that only a file defines": program(
        '#include "law.h"\nHolder held = make(5); double t(int x) { return held.law->at(x) + held.sum(); }',
        files=HIDDEN,
    ),
    "a C file that names the standard streams": program(
        IN_C,
        files={
            "a.c": '#include <stdio.h>\ndouble t(int x) { if (x < 0) { fflush(stdout); fputs("bad", stderr); } return x; }'
        },
    ),
    "a name that a macro pastes together": program(
        IN_C,
        files={
            "maker.c": '#define KIND double\n#include "each.inc"',
            "each.inc": "#define JOIN(a, b) a##_##b\n#define NAME(a, b) JOIN(a, b)\nKIND NAME(twice, KIND)(KIND x) { return 2 * x; }",
            "user.c": "double twice_double(double);\ndouble t(int x) {\n  return twice_double(x); }",
        },
    ),
}


@pytest.mark.parametrize("name", AGREEING)
def test_what_only_a_source_file_defines(device, name):
    assert isolated(AGREEING[name].refusal, device.name) == ""


def calling_t(out):
    out[0] = cppyy.gbl.t(3)


def catalogue_of(cpp):
    cpp.define()
    found = program_of(calling_t).address_table
    return [*found.classes, *(callee.name for callee in found.callees)]


def test_the_device_is_compiled_with_the_functions_and_classes_that_the_host_holds():
    assert isolated(catalogue_of, AGREEING["the same in a stripped library"]) == ["half"]
    assert isolated(catalogue_of, AGREEING["classes that only a file defines"]) == [
        "(anonymous namespace)::Table",
        "negated",
    ]


def test_a_function_that_a_stripped_library_does_not_name_is_refused():
    source = """static int one(int x) { return 1; } int (*hook)(int);
        void choose(void) { hook = one; } double t(int x) { return hook(x); }"""
    cpp = program(IN_C, Python("gbl.choose()"), files={"a.c": source}, flags=("-s",))
    assert "load_sources" in isolated(cpp.refusal, "link")


@cuda.jit(device=True)
def cube(x):
    return x * x * x


def calling_back(target):
    cppyy.cppdef(
        "struct job { double (*f)(double, void*); double (*g)(double); }; double at(job* j) { return j->g(2); }"
    )

    def body(out):
        job = cppyy.gbl.job()
        job.g = cube
        out[0] = cppyy.gbl.at(job)

    Target(target).gives(body, [8])


def test_a_python_function_in_a_callback_field(device):
    isolated(calling_back, device.name)


def write(files, root=Path()):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


TREE = {
    "a/init.c": '#include "part.c"\nstatic int gain = 1; void set_a(int g) { gain = g; } int a(void) { return gain * PART; }',
    "a/part.c": "enum { PART = BASE };",
    "b/init.c": "static int gain = 1; void set_b(int g) { gain = g != 0 ? 20 : 1; } int b(void) { return gain; }",
    "t.cpp": 'extern "C" int a(), b(); double t(int x) { static int calls = 100; return x + a() + b() + calls; }',
    "tests/main.cpp": "this is left out",
}


def loading(target):
    write(TREE)
    cppyy.cppdef('extern "C" { void set_a(int), set_b(int); } double t(int);')
    with pytest.raises(cppyy_cuda.CompileError, match=r"main.cpp does not build:\n.*main.cpp:1:1: error"):
        cppyy_cuda.load_sources(".", defines={"BASE": 2})
    assert not session.sources
    for _ in range(2):
        cppyy_cuda.load_sources(".", defines={"BASE": 2}, exclude="tests")
    cppyy.gbl.set_a(7), cppyy.gbl.set_b(1)
    assert cppyy.gbl.t(3) == 137
    Target(target).gives(calling_t, [137])
    mirrors = program_of(calling_t).variables.mirrors.values()
    assert sorted(ctypes.c_int.from_address(m.on_host.address).value for m in mirrors) == [7, 20]
    with pytest.raises(cppyy_cuda.CompileError, match="already loaded"):
        cppyy_cuda.load_sources(".", defines={"BASE": 3}, exclude="tests")


def test_load_sources_builds_a_library_whose_statics_are_readable(device):
    isolated(loading, device.name)


@pytest.mark.parametrize(
    ("globs", "left"),
    [
        ("main.cpp", 4),
        ("tests", 4),
        ("*test*", 4),
        ("a/*", 3),
        (["init.c", "*.cpp"], 1),
        ("**/tests/**", 4),
        ("nit.c", 5),
    ],
)
def test_exclude(tmp_path, globs, left):
    write(TREE, tmp_path)
    assert len(sources.gather(tmp_path, (), (), globs)) == left


def with_commands(options):
    write(
        {"src/t.c": '#include <k.h>\nextern "C" double t(int x) { return x * K + F + U; }', "in c/k.h": "#define K D"}
    )
    write({"f.h": "#define F 10\n#ifndef U\n#define U 100\n#endif"})
    command = f"g++ -I '../in c' -D D=2 -DU=5 -UU -include ../f.h {options} -c ../src/t.c -o t.o"
    write({"build/compile_commands.json": json.dumps([{"directory": ".", "file": "../src/t.c", "command": command}])})
    cppyy_cuda.load_sources("build/compile_commands.json")
    cppyy.cppdef('extern "C" double t(int);')
    assert cppyy.gbl.t(3) == 116
    return program().refusal("link")


def test_compile_commands():
    assert isolated(with_commands, "-O3") == ""
    assert "-funsigned-char" in isolated(with_commands, "-funsigned-char")


def gathered(folder, *lines, exclude=()):
    entries = [{"directory": str(folder), "file": "a.c", "command": line} for line in lines]
    write({"a.c": "", "more": "-DB='1 2' -O1", "all.json": json.dumps(entries)}, folder)
    (source,) = sources.gather(folder / "all.json", (), (), exclude).values()
    return source


def test_each_option_is_dropped_honoured_or_refused(tmp_path):
    line = "ccache gcc -Wall -g3 -MD -MF a.d -Wp,-DA=3,-UC @more --param max-unroll-times=2 -pipe -mavx2 -o a.o -c a.c"
    source = gathered(tmp_path, line)
    assert (source.compiler, source.defines) == ("gcc", ("A=3", "B=1 2"))
    assert source.options == ("-UC", "-O1", "--param=max-unroll-times=2", "-mavx2")
    assert options.first_refused(source.options) == ""
    for option in "-Ofast -ffast-math -fwrapv -mfpmath=387 -m32 -fpack-struct=2 -nostdinc -fnever-heard-of".split():
        assert options.first_refused(gathered(tmp_path, f"cc -O2 {option} -c a.c").options) == option
    with pytest.raises(FileNotFoundError, match=r"later\.rsp is missing. Build the project"):
        gathered(tmp_path, "cc @later.rsp -c a.c")


def test_a_file_that_is_listed_twice(tmp_path):
    assert gathered(tmp_path, "cc -DA -o static/a.o -c a.c", "cc -DA -fPIC -g -o shared/a.o -c a.c").defines == ("A",)
    lines = "cc -DQUICK -o quick/a.o -c a.c", "cc -DPRECISE -o precise/a.o -c a.c"
    assert re.search(r"a\.c twice .*quick/a\.o and .*precise/a\.o.*exclude", gathered(tmp_path, *lines).fault)
    with pytest.raises(ValueError, match="twice"):
        cppyy_cuda.load_sources(tmp_path / "all.json")
    assert gathered(tmp_path, *lines, exclude="quick").defines == ("PRECISE",)


WRONG_ARGUMENTS = [
    ({"paths": None}, TypeError, "paths must be .* has None"),
    ({"paths": ["a.c", 3]}, TypeError, "paths must be .* has 3"),
    ({"paths": b"a.c"}, TypeError, "paths must be .* has b'a.c'"),
    ({"paths": "a\0.c"}, ValueError, "paths has .* null character"),
    ({"paths": "b.c"}, FileNotFoundError, "no C or C.. source file at b.c"),
    ({"paths": "liba.so"}, ValueError, "liba.so is compiled code"),
    ({"paths": "empty.json"}, ValueError, "empty.json is not a list of compile commands"),
    ({"paths": "unsplit.json"}, ValueError, 'a.c needs a list of strings as "arguments"'),
    ({"paths": "stale.json"}, FileNotFoundError, "stale.json lists .*b.c, which is missing"),
    ({"include_dirs": None}, TypeError, "include_dirs must be .* has None"),
    ({"include_dirs": "a.c"}, FileNotFoundError, "no include directory at .*a.c"),
    ({"exclude": [True]}, TypeError, "exclude must be .* has True"),
    ({"defines": None}, TypeError, "defines must be a mapping or a list, not None"),
    ({"defines": "A=1"}, TypeError, "defines must be a mapping or a list"),
    ({"defines": [("A", 1)]}, TypeError, "each of defines must be a string"),
    ({"defines": ["-DA"]}, ValueError, "'-DA' does not start with a macro's name"),
]


@pytest.mark.parametrize("function", [cppyy_cuda.add_sources, cppyy_cuda.load_sources])
def test_each_wrong_argument_is_named_and_adds_nothing(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"a.c": "int a;", "liba.so": "\x7fELF", "empty.json": "[{}]"})
    write({"unsplit.json": json.dumps([{"directory": ".", "file": "a.c", "arguments": "cc a.c"}])})
    write({"stale.json": json.dumps([{"directory": ".", "file": name, "command": "cc"} for name in ("a.c", "b.c")])})
    for arguments, error, message in WRONG_ARGUMENTS:
        with pytest.raises(error, match=message):
            function(**{"paths": "a.c"} | arguments)
    assert str(tmp_path / "a.c") not in session.sources


def _refusal_of_a_chain(length):
    """The last file has a variable, so the kernel takes more links than it has files. Two C files come first."""
    pipeline.MOST_FILES_IN_A_CHAIN = 2
    names = ["t.c", "u.c", *(f"f{n}.cpp" for n in range(length))]
    files = {}
    for name, following in zip(names, [*names[1:], None], strict=True):
        callee = following and Path(following).stem
        code = f"double {callee}(int);" if callee else "double last = 5;"
        code += f"\ndouble {Path(name).stem}(int x) {{ return 1 + {f'{callee}(x)' if callee else 'last'}; }}"
        files[name] = code if name.endswith(".c") else f'extern "C" {{\n{code} }}'
    return program('extern "C" double t(int);', files=files).refusal("link")


def test_the_limit_of_files_in_a_chain_of_calls_is_the_manuals():
    limit = f"| C++ source files in one chain of calls; C files do not count | {pipeline.MOST_FILES_IN_A_CHAIN} |"
    assert limit in (ROOT / "docs/support.md").read_text()
    assert isolated(_refusal_of_a_chain, 2) == ""
    assert re.search(r"more than 2 C\+\+ source files in a row, up to .*f2.cpp", isolated(_refusal_of_a_chain, 3))


def _loading_a_borrowed_file(target):
    write(
        {
            "core.h": "double t(int);",
            "core.c": "static int shared(int x) { return x + 1; }\n#ifndef ONLY_SHARED\ndouble t(int x) { return shared(x); }\n#endif",
            "fast.c": '#define ONLY_SHARED\n#include "core.c"\nint fast(int x) { return shared(x); }',
            "inner.h": "int inner(void);",
            "inner.c": "int inner(void) { return 5; }",
            "all.c": '#include "inner.c"',
        }
    )
    cppyy.c_include("core.h")
    cppyy_cuda.load_sources(".")
    assert cppyy.gbl.t(3) == 4
    Target(target).gives(calling_t, [4])


def test_a_file_that_another_includes_may_be_whole_too(device):
    isolated(_loading_a_borrowed_file, device.name)


def _first_candidate(symbol):
    Path("a.cpp").write_text("namespace n {\n  double price(Kind);\n  double g(Kind k) {\n    return price(k); } }")
    Path("b.cpp").write_text("Other Other::operator*(Kind) { return {}; }\ndouble Other::price(Kind) { return 0; }")
    Path("c.cpp").write_text("namespace n {\n  int operator+(Kind, Kind) { return 0; } }")
    Path("d.cpp").write_text(
        "namespace n {\n  double price(Kind) { return 1; }\n  int operator *(Kind, Kind) { return 2; } }"
    )
    cppyy_cuda.add_sources(".")
    return Path(next(symbol_index.candidates(symbol, "90")).path).name


@pytest.mark.parametrize("symbol", ["_ZN1n5priceENS_4KindE", "_ZN1nmlENS_4KindES0_"])
def test_the_file_with_a_definition_is_read_before_those_that_only_have_its_name(symbol):
    assert isolated(_first_candidate, symbol) == "d.cpp"


def test_progress_names_each_file(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.telling("building"):
        while "building" not in capsys.readouterr().err:
            continue
        progress.step("a.c")
    assert "building ... a.c" in capsys.readouterr().err


COUNTING = """
    import cppyy_cuda, cppyy, pathlib, support
    from cppyy_cuda import workers
    {before}
    cppyy.include("{root}/big.h")
    cppyy_cuda.load_sources("{root}/lib.c")
    sizes, stock = [], workers.begin
    workers.begin = lambda tool, function, *given: sizes.append(repr(given)) or stock(tool, function, *given)
    def body(out):
        out[0] = cppyy.gbl.{function}(3)
    support.Target("gpu").gives(body, [{expected}])
    print(sum("in_the_file" in text for text in sizes), sum("filler999" in text for text in sizes))
    """


def test_no_unchanged_file_is_parsed_or_compiled_again(tmp_path):
    fillers = "".join(f"inline int filler{n}() {{ return {n}; }}\n" for n in range(1000))
    header = f'{fillers}extern "C" int f(int), g(int);'
    write(
        {
            "big.h": header,
            "lib.c": "enum { in_the_file = 1 };\nint f(int x) { return x + 1; }\nint g(int x) { return x + 2; }",
        },
        tmp_path,
    )

    def runs(folder, function, expected, before=""):
        (tmp_path / folder).mkdir()
        script = COUNTING.format(root=tmp_path, function=function, expected=expected, before=before)
        done = run_python(script, tmp_path / folder, env={"CPPYY_CUDA_CACHE_DIR": str(tmp_path / "cache")})
        return tuple(map(int, done.stdout.split()))

    assert runs("first", "f", 4) == (3, 2)
    assert runs("moved away", "f", 4, before='cppyy.cppdef("int unrelated;")') == (0, 0)
    assert runs("other", "g", 5) == (0, 1)
    subprocess.run(["sed", "-i", "s/x + 2/x + 3/", tmp_path / "lib.c"], check=True)
    assert runs("edited", "g", 6)[0] == 3
