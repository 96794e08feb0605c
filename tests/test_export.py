"""Code for others: `compile(device=True)`, numba-cuda's own compile functions, and exported packages."""

import importlib
import json
import os
import re
import shutil

import cppyy_cuda  # isort: skip
import cppyy
import emulator
import numba
import numpy as np
import pytest
import support
from cppyy import gbl
from cuda.bindings import nvjitlink
from isolation import isolated
from numba import cuda
from support import CC, IS_MLIR, ROOT, Target, cpp, link, run_python

from cppyy_cuda.jit.backends.numba_cuda import linking
from cppyy_cuda.shipping import package_folder

F4, F8 = numba.float32, numba.float64
SOURCE = """
#include <fstream>
double gain = 2; int calls; std::vector<double> table{1, 2};
inline double& shift() { static double value = 0; return value; }
double amplify(double x) { return gain * x + shift(); }
double checked(double x) { if (x < 0) { std::ofstream("log") << x; abort(); } return std::sqrt(x); }
double counted(double x) { return x + ++calls; }
struct Shape { virtual double area(int n) const { return n; } }; Shape* shape = new Shape;
double virtually(int i) { return shape->area(i); }
bool is_small(short n) { return n < 5; }
"""


def run_with(code, name, signature, argument):
    """Calls the function from a kernel that knows nothing of cppyy."""
    function = cuda.declare_device(name, signature, link=[code], abi="c")

    def body(out, x):
        out[0] = function(x)

    cuda.jit(body)[1, 1](out := np.zeros(1), argument)
    return out[0]


@pytest.mark.parametrize("form", ["ptx", "ltoir"])
@pytest.mark.parametrize(
    ("name", "signature", "argument", "expected"),
    [
        ("amplify", F8(F8), 2.0, 6.5),
        ("checked", F8(F8), 4.0, 2),
        ("is_small", numba.boolean(numba.int16), np.int16(-3), 1),
    ],
)
def test_a_device_function_is_complete(device, form, name, signature, argument, expected):
    ns = cpp(SOURCE + "void set() { gain = 3; shift() = 0.5; }")
    ns.set()
    compiled = cppyy_cuda.compile(getattr(ns, name), signature.args, cc=CC, device=True)
    ns.gain = 100
    assert re.findall(r"\.extern \.\w+.*?(\w+)\s*[(;\[]", compiled.ptx) in ([], ["__assertfail"])
    assert re.findall(r"\.visible \.func.*?(\w+)\(\n", compiled.ptx) == [compiled.name]
    code = cuda.PTXSource(compiled.ptx.encode()) if form == "ptx" else cuda.LTOIR(compiled.ltoir)
    assert run_with(code, compiled.name, signature, argument) == expected


@pytest.mark.parametrize(("name", "words"), [("counted", "writes to .*calls"), ("virtually", "cannot be frozen")])
def test_what_cannot_be_frozen_is_refused(name, words):
    with pytest.raises(cppyy_cuda.CompileError, match=words):
        cppyy_cuda.compile(getattr(cpp(SOURCE), name), (numba.int32,), cc=CC, device=True)


def test_numbas_own_compile_functions_give_complete_code():
    ns = cpp(SOURCE)

    def louder(x):
        return ns.amplify(x) + 1

    def kernel(out):
        out[0] = ns.amplify(out[0])

    ptx, result = cuda.compile_ptx(louder, (F8,), device=True, cc=CC, abi="c")
    assert result == F8 and ".extern" not in ptx
    assert run_with(cuda.PTXSource(ptx.encode()), "louder", F8(F8), 1) == louder(1.0)
    (code,), _ = cuda.compile_all(louder, (F8,), cc=CC)
    assert run_with(cuda.LTOIR(code), "louder", F8(F8), 1) == louder(1.0)
    assert ".extern" not in cuda.compile(louder, (F8,), cc=CC, abi="numba")[0]
    assert ".visible .entry" in cuda.compile_ptx(kernel, (F8[::1],), cc=CC)[0]
    code = cuda.compile(kernel, (F8[::1],), cc=CC, device=False, abi="numba", output="ltoir")[0]
    assert ".entry" in linking.linked_ptx([code], CC, ())


LIBRARY = """
double gain = 2;
struct Body { double mass; float place[3]; };
template <class T> T square(T x) { return x * x; }
double amplify(double x) { return gain * x; }
double weight(const Body* bodies, long n) { double sum = 0; while (n--) sum += bodies[n].mass * bodies[n].place[2]; return sum; }
"""
USER = """
    import sys
    sys.modules["cppyy"] = sys.modules["cppyy_cuda"] = None
    import numpy as np
    vars(np).pop("row_stack", None)  # NumPy 2.5 has removed it.
    sys.modules["numba_cuda_mlir"] = None  # This goes by NumPy's version, and so would not be deceived.
    from numba import cuda
    import shipped

    @cuda.jit
    def kernel(out, bodies, matrix):
        out[0] = shipped.amplify(2) + shipped.weight(bodies) + shipped.square(np.float32(3))
        shipped.clear(matrix[:, 1])

    bodies, out, matrix = np.zeros(2, shipped.dtypes["Body"]), np.zeros(1), np.ones((2, 2))
    bodies["mass"], bodies["place"] = [1, 2], 10
    kernel[1, 1](out, bodies, matrix)
    print(out[0], matrix.tolist())
    """


def exporting(folder):
    cppyy.cppdef(LIBRARY)
    gbl.gain = 3

    def weight(bodies):
        return gbl.weight(bodies, len(bodies))

    def clear(column):
        for i in range(len(column)):
            column[i] = gbl.square(0.0)

    functions = {
        "amplify": (gbl.amplify, (F8,)),
        "square": (gbl.square, [(F4,), (F8,)]),
        "weight": (weight, (numba.from_dtype(cppyy_cuda.dtype(gbl.Body))[::1],)),
        "clear": (clear, (F8[:],)),
        **dict.fromkeys(["sum", "tuple", "größe"], (gbl.square, (F8,))),
    }
    cppyy_cuda.export(folder / "shipped", functions, cc=[(8, 0), (9, 0)])


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    isolated(exporting, found := tmp_path_factory.mktemp("exported"))
    return found


def test_exported_functions_are_inlined_with_their_frozen_globals(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    import shipped

    def body(out):
        out[0], out[1], out[2] = shipped.amplify(2), shipped.square(np.float32(0.1)), shipped.square(0.1)
        out[4] = shipped.sum(2.0) + shipped.tuple(3.0) + shipped.größe(4.0)
        shipped.clear(out[3:4])

    def with_bodies(out, bodies):
        out[0] = shipped.weight(bodies)

    Target("gpu").gives(body, [6, np.float32(0.1) ** 2, 0.1**2, 0, 29], rtol=0)
    bodies = numba.from_dtype(shipped.dtypes["Body"])[::1]
    assert "call" not in cppyy_cuda.compile(with_bodies, (F8[::1], bodies), cc=CC).ptx
    try:  # The words around the package's own are Numba's, so the rules for our messages do not apply.
        cppyy_cuda.compile(with_bodies, (F8[::1], F8[::1]), cc=CC)
    except numba.core.errors.TypingError as error:
        assert "weight takes (array(Body, 1d, C))" in str(error)
    else:
        pytest.fail("an array of another dtype was accepted")
    assert shipped.__format_version__ == 2
    assert not any(b"namespace" in path.read_bytes() for path in (folder / "shipped").glob("*.*"))


@pytest.mark.gpu
def test_a_package_runs_where_cppyy_cannot_be_imported(folder):
    assert run_python(USER, folder).stdout == "45.0 [[1.0, 0.0], [1.0, 0.0]]\n"


def test_a_toolkit_that_is_too_old_is_told_the_versions(folder, tmp_path, monkeypatch):
    (copy := tmp_path / "newer").mkdir()
    for path in (folder / "shipped").glob("*.*"):
        (copy / path.name).write_bytes(path.read_bytes())
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"toolkit": [99, 1]}))
    monkeypatch.syspath_prepend(tmp_path)
    import newer

    def body(out):
        out[0] = newer.amplify(1.0)

    with pytest.raises(Exception, match=r"compiled with CUDA 99\.1.*This one is 1\d\.\d"):
        link(body)


def test_the_loader_checks_its_format_version(folder, tmp_path, monkeypatch):
    manifest = shutil.copytree(folder / "shipped", tmp_path / "mixed") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3}))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"manifest of format version 3, and a loader for version 2"):
        import mixed  # noqa: F401


RELEASED = ROOT / "tests/exported/release_0.1.0"


def test_packages_of_format_version_1_run(device, monkeypatch):
    """tests/exported/write.py made them, with CUDA 13.0."""
    monkeypatch.syspath_prepend(RELEASED)
    import old_called
    import old_inlined

    def inlined(out):
        out[0], out[1] = old_inlined.amplify(2), old_inlined.square(np.float32(0.1))

    def others(out, bodies):
        out[0], out[1] = old_inlined.first_weight(bodies), old_called.root(16.0)

    assert old_inlined.__format_version__ == 1
    if nvjitlink.version()[0] != 13:
        with pytest.raises(Exception, match=r"compiled with CUDA 13\.0"):
            link(inlined)
        return
    device.gives(inlined, [6, np.float32(0.1) ** 2])
    if not IS_MLIR:  # `old_called` has PTX, which numba-cuda-mlir does not pass from a function to its caller.
        device.gives(others, [15, 4], np.array([(3, [0, 0, 5])], old_inlined.dtypes["old::Body"]))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_export_replaces_only_its_own_unedited_files(folder, tmp_path):
    functions = {"is_small": (cpp(SOURCE).is_small, (numba.int16,))}
    code = next((folder / "shipped").glob("*.ltoir")).name
    edits = [(None, "__init__.py"), (None, "manifest.json"), (RELEASED / "old_called", "__init__.py")]
    edits += [(folder / "shipped", name) for name in ("__init__.py", "manifest.json", code)]
    for number, (package, name) in enumerate(edits):
        root = tmp_path / str(number)
        shutil.copytree(package, root) if package else root.mkdir()
        text = (root / name).read_bytes() if package else b'{"name": "an app"}'
        (root / name).write_bytes(text.replace(b"amplify", b"louder") if b"amplify" in text else text + b"\n")
        before = contents(root)
        with pytest.raises(FileExistsError, match=name):
            cppyy_cuda.export(root, functions, cc=CC)
        assert contents(root) == before
    for package in (folder / "shipped", RELEASED / "old_inlined"):
        root = shutil.copytree(package, tmp_path / package.name)
        (root / "sm_mine.ptx").write_text("mine")
        cppyy_cuda.export(root, functions, cc=CC)
        manifest = json.loads((root / "manifest.json").read_text())
        assert list(manifest["functions"]) == ["is_small"] and contents(root)["sm_mine.ptx"] == b"mine"
        assert set(contents(root)) == {"manifest.json", "sm_mine.ptx", *manifest["files"]}


@pytest.mark.parametrize(("call", "count"), [("fsync", 3), ("replace", 2)])
def test_an_export_that_fails_half_way_loses_nothing(tmp_path, monkeypatch, call, count):
    root, stock = shutil.copytree(RELEASED / "old_inlined", tmp_path / "old"), getattr(os, call)
    before = contents(root)
    for failing in range(count):
        for target in (root, tmp_path / "new/inner"):
            calls = iter(range(99))

            def fail_once(*arguments, calls=calls, failing=failing):
                if next(calls) == failing:
                    raise OSError("the disk is full")
                stock(*arguments)

            monkeypatch.setattr(os, call, fail_once)
            with pytest.raises(OSError, match="the disk is full"):
                package_folder.write(target, {}, {"new.ptx": b"code"})
            assert contents(root) == before and list(tmp_path.iterdir()) == [root]


def exporting_a_version(root, number):
    """Each version has other definitions of the same C++ names."""
    cppyy.cppdef(f"""inline long base(long x) {{ return x + {number}; }}
        long only_{number}(long x) {{ return base(x); }} long scale(long x) {{ return x * {number}; }}""")
    for package, function in (("inline", getattr(gbl, f"only_{number}")), ("ordinary", gbl.scale)):
        cppyy_cuda.export(root / f"{package}_{number}/device", {"f": (function, (numba.int64,))}, cc=CC)


@pytest.mark.filterwarnings("ignore:Not adding sm_")
def test_packages_with_the_same_names_do_not_clash(device, tmp_path, monkeypatch):
    for number in (30, 500):
        isolated(exporting_a_version, tmp_path, number)
    shutil.copytree(tmp_path / "ordinary_30", tmp_path / "copied")
    monkeypatch.syspath_prepend(tmp_path)
    names = ["inline_30", "ordinary_30", "copied", "inline_500", "ordinary_500"]
    a, b, c, d, e = (importlib.import_module(f"{name}.device").f for name in names)

    def unrelated(out):
        out[0], out[1], out[2] = a(1), b(2), c(3)

    def versions(out):
        out[0], out[1], out[2], out[3] = a(1), b(2), d(1), e(2)

    device.gives(unrelated, [31, 60, 90])
    device.gives(versions, [31, 60, 501, 1000])
    assert "call" not in link(versions).ptx

    own = "inline __device__ long base(long x) { return -x; } __device__ long scale(long x) { return 7; }"
    source = support.cuda.CUSource(own + 'extern "C" __device__ long mine(long x) { return base(x) + scale(x); }')
    mine = support.cuda.declare_device("mine", "int64(int64)", link=[source], abi="c")

    def beside_the_kernels_own(out):
        out[0], out[1], out[2] = mine(1), a(1), b(2)

    device.gives(beside_the_kernels_own, [6, 31, 60])


def test_any_function_is_copied_into_its_callers(device, tmp_path, monkeypatch):
    ns = cpp("""
        double wave(double x) { if (x < 0) throw 1; return std::cos(x); }
        long narrow(signed char a, unsigned short b, int c, bool d, long e) { return a + b + c + d + (int)e; }
        signed char low(long x) { return x >> 32; }
        float pick(int n, float x) { float table[9]; for (int i = 0; i < 9; ++i) table[i] = x * i; return table[n % 9]; }
        long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        double root(double x) { assert(x >= 0); return std::sqrt(x); }""")
    integers = numba.int8, numba.uint16, numba.int32, numba.boolean, numba.int64
    signatures = {"wave": (F8,), "narrow": integers, "low": integers[4:], "pick": (numba.int32, F4)}
    signatures["fibonacci"] = integers[4:]
    cppyy_cuda.export(tmp_path / "varied", {name: (getattr(ns, name), s) for name, s in signatures.items()}, cc=CC)
    cppyy_cuda.export(tmp_path / "stopping", {"root": (ns.root, (F8,))}, cc=CC)
    monkeypatch.syspath_prepend(tmp_path)
    import stopping
    import varied

    def body(out, n):
        out[0], out[1] = varied.wave(1e22 * n) + varied.wave(1.0 * n), varied.narrow(-n, 65535, -7 * n, n > 0, -n)
        out[2], out[3] = varied.low(-n << 32), varied.pick(n, 0.5) + varied.pick(n + 1, 2.0)
        out[4] = varied.fibonacci(n + 7) + stopping.root(3.0 * n) + ns.root(12.0 * n)

    device.gives(body, [np.cos(3e22) + np.cos(3), 65509, -3, 9.5, 64], 3)


def test_a_result_keeps_its_nested_tuples(device, tmp_path, monkeypatch):
    ns = cpp("""#include <tuple>
        std::pair<std::pair<double, int>, std::tuple<double>> nest(double x) { return {{x, 2}, {3 * x}}; }""")
    functions = {"in_cpp": ns.nest, "mixed": lambda x: ((x, 2 * x), ns.nest(x), 7), "single": lambda x: (x,)}
    cppyy_cuda.export(tmp_path / "nesting", {name: (each, (F8,)) for name, each in functions.items()}, cc=CC)
    monkeypatch.syspath_prepend(tmp_path)
    import nesting

    def body(out, x):
        pair, nest, last = nesting.mixed(x)
        out[0], out[1], out[2], out[3] = pair[1], nest[0][1], nest[1][0], last
        out[4], out[5] = nesting.in_cpp(x)[1][0], nesting.single(x)[0]

    device.gives(body, [10, 2, 15, 7, 15, 5], 5.0)


OWNING = """#include <array>
#include <complex>
#include <map>
#include <memory>
#include <string>
#include <vector>
std::vector<std::vector<double>> rows{{1, 2}, {3, 4, 5}};
std::map<int, std::string> names{{1, "one"}, {2, std::string(40, 'x')}};
double bias = 0.5, *to_bias = &bias;
const std::vector<int>& primes() { static const std::vector<int> found{2, 3, 5}; return found; }
double looked_up(int i) { return rows[i].back() + names.find(i + 1)->second.size() + *to_bias + bias + primes()[i]; }
struct Table {
    std::unique_ptr<std::vector<double>> y = std::make_unique<std::vector<double>>(std::vector<double>{1, 2, 4});
    struct Answer { double value; int cell; float ends[2]; };
    Answer at(double x) const { int i = x; return {(*y)[i] + (x - i), i, {float((*y)[i]), float((*y)[i + 1])}}; }
};
std::pair<int, std::complex<double>> turned(std::complex<double> z) { return {z.real() > 0, z * std::complex<double>(0, 1)}; }
void split(double x, int& whole, double& rest) { whole = x, rest = x - whole; }
double ends(const double* row) { return row[0] + row[2]; }
int small(int n) { return n; }
"""
OWNING_USER = """
    import sys
    sys.modules["cppyy"] = sys.modules["cppyy_cuda"] = None
    import numpy as np, pytest, owning
    from numba import cuda

    @cuda.jit
    def kernel(out):
        answer, (sign, z) = owning.at(1.5), owning.turned(1 + 2j)
        out[0], out[1], out[2], out[3] = owning.looked_up(0), answer.value + answer.ends[1], sign, z.real

    kernel[1, 1](out := np.zeros(4))
    assert out.tolist() == [8, 6.5, 1, -2], out
    answers = owning.at(np.array([[0.5, 9, 1.25]])[:, ::2])
    assert answers.dtype == owning.dtypes["Table::Answer"] and answers["ends"].tolist() == [[[1, 2], [2, 4]]]
    assert [each.tolist() for each in owning.turned([1j, 2])] == [[0, 1], [-1, 2j]]
    assert owning.split(2.5) == (2, 0.5) and owning.looked_up(np.arange(2, dtype="i4")).tolist() == [8, 49]
    x = cuda.to_device(np.arange(6.0).reshape(2, 3))
    assert owning.weigh(x[:, 1], np.array([[1], [2]], "f4")).copy_to_host().tolist() == [[11, 14], [21, 24]]
    assert owning.ends(x).copy_to_host().tolist() == [2, 8] and owning.ends(np.ones((3, 0)).T).shape == (0,)
    for wrong in (lambda: owning.ends(np.ones(2)), lambda: owning.small(2**40), lambda: owning.small(np.array([2**40])), lambda: owning.small(0.5)):
        with pytest.raises((TypeError, ValueError, OverflowError)):
            wrong()
    if not __import__("emulator").is_on():
        import cupy, torch
        assert owning.weigh(cupy.arange(3.0)[::-1], 1.0).tolist() == [12, 11, 10]
        with torch.cuda.stream(torch.cuda.Stream()):
            assert owning.split(torch.tensor([[1.5, 2]], device="cuda").T)[1].tolist() == [[0.5], [0]]
        with pytest.raises(RuntimeError, match="gradient"):
            owning.split(torch.ones(1, device="cuda", requires_grad=True))
    """


def exporting_ufuncs(folder):
    cppyy.cppdef(OWNING)
    ufunc, table = cppyy_cuda.ufunc, gbl.Table()
    assert gbl.looked_up(0) == 8
    functions = {
        "looked_up": (ufunc(gbl.looked_up), (numba.int32,)),
        "at": (ufunc(table.at), (F8,)),
        "turned": (ufunc(gbl.turned), (numba.complex128,)),
        "split": (ufunc(gbl.split), (F8,)),
        "weigh": (ufunc(lambda x, y: x + 10 * y), (F8, F8)),
        "ends": (ufunc(gbl.ends, signature="(3)->()"), (F8[::1],)),
        "small": (ufunc(gbl.small), (numba.int32,)),
    }
    cppyy_cuda.export(folder / "owning", functions, cc=CC)


@pytest.mark.gpu
def test_exported_ufuncs_own_memory_give_structs_and_take_arrays(tmp_path):
    isolated(exporting_ufuncs, tmp_path)
    assert run_python(OWNING_USER + "print('done')", tmp_path).stdout == "done\n"


def test_integer_arithmetic_is_seen_by_the_callers_optimiser(device, tmp_path, monkeypatch):
    expressions = [
        "(long)a * c - b + (c >> 3)",
        "(a * 77 + (int)b) << 2",
        "(long)a * (int)c + (unsigned long)b * (unsigned)c",
        "~c ^ (c & 0xff00ff) | (unsigned long)c >> 61",
        "(signed char)c - (unsigned short)a - c * 0x123456789abL",
        "-c + (short)b + (a >> 31) + (b >> 31)",
        "c << (b & 63)",
        "a < c ? b : c / 3",
    ]
    ns = cpp("".join(f"long f{n}(int a, unsigned b, long c) {{ return {e}; }}" for n, e in enumerate(expressions)))
    functions = {f"f{n}": getattr(ns, f"f{n}") for n in range(len(expressions))}
    signature = numba.int32, numba.uint32, numba.int64
    cppyy_cuda.export(tmp_path / "indices", {name: (f, signature) for name, f in functions.items()}, cc=CC)
    monkeypatch.syspath_prepend(tmp_path)
    import indices

    def body(out, a, b, c):
        out[0], out[1], out[2] = indices.f0(a, b, c), indices.f1(a, b, c), indices.f2(a, b, c)
        out[3], out[4], out[5] = indices.f3(a, b, c), indices.f4(a, b, c), indices.f5(a, b, c)
        out[6], out[7] = indices.f6(a, b, c), indices.f7(a, b, c)

    for arguments in (-70001, 2**32 - 3, -(2**33) - 129), (5, 40000, 2**35 + 200):
        out = np.zeros(len(functions), np.int64)
        cuda.jit(body)[1, 1](out, *arguments)
        assert out.tolist() == [f(*arguments) for f in functions.values()]

    def constant(out):
        out[0] = indices.f0(1000, 7, 800)

    assert str(ns.f0(1000, 7, 800)) in cppyy_cuda.compile(constant, (numba.int64[::1],), cc=CC).ptx


MLIR_USER = """
    import sys, types, numpy as np
    sys.modules["cppyy"] = sys.modules["cppyy_cuda"] = sys.modules["numba_cuda"] = None
    from numba_cuda_mlir import cuda
    from numba_cuda_mlir.numba_cuda import types as numba_types
    from numba_cuda_mlir.numba_cuda.cudadrv import devices
    if not cuda.is_available():  # It asks the driver for the architecture even where it is told.
        devices.get_context = lambda *_: types.SimpleNamespace(device=types.SimpleNamespace(compute_capability=(9, 0)))
    import shipped

    def kernel(out, column):
        out[0] = shipped.amplify(out[1]) + shipped.square(out[2])
        shipped.clear(column)

    print(bytes(cuda.compile_cubin(kernel, (numba_types.float64[::1], numba_types.float64[:]), chip="sm_90"))[:4])
    """


def test_a_package_links_under_numba_cuda_mlir(folder):
    assert "ELF" in run_python(MLIR_USER, folder, env={"PYTHONPATH": other_libraries()}).stdout


def other_libraries():
    """Gives the folder that `make test-end-to-end` installs them in, apart from everything else."""
    folder = os.environ.get("CPPYY_CUDA_OTHER_LIBRARIES") or ROOT / ".toolchains/others"
    if not os.path.isdir(folder):
        pytest.skip("numba-cuda-mlir and cuda-cccl are not installed")
    return str(folder)


RAW_OPERATOR = """
    import cppyy_cuda, cppyy, emulator, numba, numpy as np
    cppyy.cppdef("double power = 2; double mix(double a, double b) { return std::pow(a, power) + b; }")

    def mixing(a, b, result):
        result[0] = cppyy.gbl.mix(a[0], b[0])

    compiled = cppyy_cuda.compile(mixing, (numba.types.CPointer(numba.float64),) * 3, device=True)
    if not emulator.is_on():
        import cupy
        from cuda import compute
        from cuda.compute.op import RawOp
        x, out = cupy.arange(4.0), cupy.zeros(4)
        compute.binary_transform(d_in1=x, d_in2=x, d_out=out, op=RawOp(ltoir=compiled.ltoir, name=compiled.name), num_items=4)
        print(out.round(9).tolist())
    else:  # This is how cuda.compute declares and links an operator.
        from cuda.core import Linker, LinkerOptions, ObjectCode, Program, ProgramOptions
        source = f'''extern "C" __device__ void {compiled.name}(void*, void*, void*);
            extern "C" __global__ void transform(double* x) {{ {compiled.name}(x, x + 1, x + 2); }}'''
        options = ProgramOptions(arch="sm_90", link_time_optimization=True, relocatable_device_code=True)
        parts = Program(source, "c++", options).compile("ltoir"), ObjectCode.from_ltoir(compiled.ltoir)
        print(Linker(*parts, options=LinkerOptions(arch="sm_90", link_time_optimization=True)).link("cubin").code[:4])
    """


def test_an_operator_for_cuda_compute(tmp_path):
    search = f"{other_libraries()}:{ROOT}:{os.environ.get('PYTHONPATH', '')}"
    printed = run_python(RAW_OPERATOR, tmp_path, env={"PYTHONPATH": search}).stdout
    assert "ELF" in printed if emulator.is_on() else printed == "[0.0, 2.0, 6.0, 12.0]\n"
