"""What is particular to kernels of numba-cuda-mlir. `make test-mlir` also runs the shared tests under that back end."""

import ctypes
import importlib
import inspect
import pickle
import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace

import cppyy_cuda  # isort: skip
import emulator
import numba
import numpy as np
import pytest
from numba import cuda as first
from numba_cuda_mlir import caching, cuda, descriptor, extending, mlir_compiler, mlir_lowering
from numba_cuda_mlir import types as own_types
from numba_cuda_mlir.numba_cuda import types
from numba_cuda_mlir.numba_cuda.core.errors import TypingError
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof
from support import CC, cpp, run_python

from cppyy_cuda.jit.backends.numba_cuda import kernels
from cppyy_cuda.jit.backends.numba_cuda_mlir import twins

SOURCE = """
#include <stdexcept>
#include <vector>
double gain = 2;
long twice(long n) { if (n < 0) throw std::domain_error("below zero"); return 2 * n; }
struct Line { std::vector<double> c{3, 4}; double at(double x) const { return gain * (c[0] * x + c[1]); } };
struct Point { double x = 1, y = 2; double sum() const { return x + y; } };
struct alignas(64) Wide { double x[8] = {}; __attribute__((noinline)) long offset() const { return (long)this % 64; } };
template <class F> double at_two(F f) { return f(2.0); }
template <class T> T same(T x) { return x; }
"""
# The emulator comes in by the path.
WITH_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""} | ({"PYTHONPATH": ""} if emulator.is_on() else {})
Span = namedtuple("Span", "start stop")


@pytest.fixture(scope="session")
def ns():
    return cpp(SOURCE)


def run(body, size, *args, **options):
    out = np.zeros(size)
    cuda.jit(body, **options)[1, 1](out, *args)
    return out.tolist()


@pytest.mark.parametrize(
    "value",
    [1, 1.5, 1j, True, None, np.uint8(1), np.float32(1), np.zeros((2, 3)).T, np.zeros(2, "f8,i2"), (1, 2.0), Span(1, 2),
     np.datetime64("2020"), np.zeros(2, np.dtype("f8,3i4", align=True))],
    ids=lambda value: str(numba.typeof(value))[:30],
)  # fmt: skip
def test_a_type_that_both_have_is_translated_to_the_same(value):
    assert twins.inward(typeof(value)) == numba.typeof(value)
    assert twins.outward(numba.typeof(value)) == typeof(value)


@pytest.mark.parametrize(
    "owner, name, parameters",
    [
        (mlir_compiler.MLIRTypeInference, "run_pass", "state"),
        (mlir_compiler.MLIRBackend, "create_lowerer", "state fndesc"),
        (mlir_lowering.GPULower, "allocate_stack_space_for_vars_with_multiple_assigns", "var_assign_count"),
        (mlir_lowering.GPULower, "lower_assign", "assign_inst"),
        (mlir_lowering.GPULower, "_record_ltoirs_from_linker", "linker"),
        (mlir_lowering.GPULower, "_create_resolved_linker", ""),
        (descriptor.MLIRTypingContext, "resolve_value_type", "val"),
        (descriptor.MLIRDispatcher, "_compile_impl", "args launch_config_retry_budget"),
        (descriptor._ArgMarshaller, "_call_impl", "args"),
        (caching.MLIRCache, "load_overload", "sig target_context"),
        (caching.MLIRCache, "save_overload", "sig data"),
    ],
    ids=lambda given: given if isinstance(given, str) else given.__name__,
)
def test_each_hook_wraps_a_method_with_the_parameters_that_it_expects(owner, name, parameters):
    assert list(inspect.signature(getattr(owner, name).__wrapped__).parameters) == ["self", *parameters.split()]


@pytest.mark.gpu
def test_the_launch_hooks_find_what_they_assume():
    """The configuration is on the object that is called, and a helper's linker is handed to its caller."""
    helper = cuda.jit(lambda x: x + 1, device=True, inline="never")

    @cuda.jit
    def kernel(out):
        out[0] = helper(1)

    stream = cuda.stream()
    configured = kernel[2, 3, stream, 16]
    assert configured._dispatcher is kernel and configured._launch_stream == int(stream.handle)
    assert configured._available_launch_config == {
        "grid": (2, 1, 1),
        "block": (3, 1, 1),
        "sharedmem": 16,
        "cluster": None,
    }
    configured(cuda.device_array(1))
    (compiled,) = kernel.overloads.values()
    assert kernel._compile_impl([cuda.device_array(1)])[0] is compiled.metadata["cubin"]
    assert all(hasattr(each.metadata["linker"], "_ltoirs") for each in helper.overloads.values())


@pytest.mark.gpu
def test_len_and_views_are_pythons_where_the_back_ends_own_are_not(ns):
    """legalisation.py gives these to numba-cuda. Once the first assertion fails, it need no longer."""
    matrix = np.arange(12.0).reshape(3, 4)

    def alone(out, m):
        out[0], out[1] = len(m), m[::-1, 0][0]

    def with_cpp(out, m):
        out[0], out[1] = len(m), ns.same(m[::-1, 0][0])

    assert run(alone, 2, matrix) == [12, 0]
    assert run(with_cpp, 2, matrix) == [3, 8]


@pytest.mark.parametrize("imports", ["cppyy_cuda, numba_cuda_mlir.cuda", "numba_cuda_mlir.cuda, cppyy_cuda"])
def test_either_order_of_import_links_with_no_gpu(tmp_path, imports):
    script = f"""
        import {imports}, cppyy, numba
        cppyy.cppdef("long twice(long n) {{ return 2 * n; }}")

        @numba_cuda_mlir.cuda.jit
        def body(out):
            out[0] = cppyy.gbl.twice(495500)

        for cc in ((7, 5), (9, 0), (12, 0)):
            print("991000" in cppyy_cuda.compile(body, (numba.int64[::1],), cc=cc).ptx)
        """
    assert run_python(script, tmp_path, env=WITH_NO_GPU).stdout.split() == ["True"] * 3


@pytest.mark.gpu
def test_numba_cuda_still_has_its_intrinsics_if_the_other_compiles_first(tmp_path):
    script = """
        import cppyy_cuda, cppyy, numpy as np
        from numba import cuda as first
        from numba_cuda_mlir import cuda
        cppyy.cppdef("long twice(long n) { return 2 * n; }")

        @cuda.jit
        def doubling(out):
            out[cuda.grid(1)] = cppyy.gbl.twice(cuda.grid(1))

        @first.jit
        def adding(out):
            out[first.grid(1)] += 1

        for kernel in (doubling, adding):
            kernel[1, 3](out := np.zeros(3))
            print(*out)
        print(*cppyy_cuda.ufunc(lambda row: row[0] - row[-1], signature="(n)->()", target="cuda")(np.eye(3)))
        """
    assert run_python(script, tmp_path).stdout.splitlines() == ["0.0 2.0 4.0", "1.0 1.0 1.0", "1.0 0.0 -1.0"]


@pytest.mark.gpu
def test_both_back_ends_share_objects_and_globals(ns):
    def body(out, line, point):
        out[0] = line.at(1) + point.sum() + ns.at_two(lambda x: x * point.y)

    kernels, line, out = [first.jit(body), cuda.jit(body)], ns.Line(), np.zeros(1)
    for ns.gain in (10.0, 2.0):
        for kernel in kernels:
            for given in (line, cppyy_cuda.to_device(line)):
                kernel[1, 1](out, given, ns.Point())
                assert out[0] == 7 * ns.gain + 7


@pytest.mark.gpu
@pytest.mark.parametrize("back_end", [first, cuda], ids=["numba-cuda", "mlir"])
def test_a_helper_of_another_compiler_may_be_named_through_its_module(ns, back_end):
    helpers = ModuleType("helpers")
    helpers.on_cpu, helpers.of_first = numba.njit(lambda x: x + 1), first.jit(lambda x: x + 10, device=True)
    helpers.of_second = cuda.jit(lambda x: x + 100, device=True)

    def body(out):
        out[0] = helpers.on_cpu(helpers.of_first(helpers.of_second(ns.twice(1))))
        out[1] = ns.at_two(helpers.on_cpu) + ns.at_two(helpers.of_second)

    back_end.jit(body)[1, 1](out := np.zeros(2))
    assert out.tolist() == [113, 105]


@pytest.mark.gpu
def test_a_launch_with_a_numpy_array_keeps_its_place_in_a_stream(ns):
    @cuda.jit
    def doubling(values, on_the_host):
        values[0] = on_the_host[0] = ns.twice(values[0])

    stream, seen = cuda.stream(), np.zeros(1, np.int64)
    values = cuda.to_device(np.array([3]), stream=stream)
    for other in (cuda.device_array(1, np.int64), seen, cuda.device_array(1, np.int64)):
        doubling[1, 1, stream](values, other)
    last = values.copy_to_host(stream=stream)
    stream.synchronize()
    assert (seen[0], last[0]) == (12, 24)


@pytest.mark.gpu
def test_a_kernel_of_either_calls_the_helpers_of_both(ns):
    def add(x):
        return ns.same(x) + 0.5

    ours, theirs, narrow = cuda.jit(add, device=True), numba.njit(add), numba.njit("i8(i8)")(add)

    def body(out):
        out[0] = ours(1.0) + theirs(10.0)

    def converting(out):
        out[0] = narrow(1.5)

    first.jit(body)[1, 1](out := np.zeros(1))
    assert out.tolist() == run(body, 1) == [12]
    with pytest.raises(TypingError, match="add has declared signatures"):
        run(converting, 1)


@pytest.mark.gpu
def test_every_kind_of_argument_arrives(ns):
    def body(out, given, small, half, z, flag, pair, table, gaps, scale=3, *rest):
        out[0], out[1], out[2], out[3] = ns.same(given[1]), small, half, z.imag + flag
        out[4], out[5], out[6] = pair.stop + pair.start[1], table[1].f1, gaps[1] * scale + len(rest)

    table, gaps = np.array([(0, 0), (1.5, 7)], "f8,i2"), cuda.to_device(np.arange(9.0))[::4]
    given = (
        cuda.In(np.arange(2.0)),
        np.int8(-3),
        np.float16(0.5),
        np.complex64(2j),
        True,
        Span((1, 2), 0.25),
        table,
        gaps,
    )
    assert run(body, 7, *given) == [1, -3, 0.5, 3, 2.25, 7, 12]
    assert run(body, 7, *given, 10, 0, 0.5)[6] == 42


@pytest.mark.gpu
def test_statements_that_mix_cpp_with_pythons_own_values(ns):
    def body(out, m):
        pair = Span(stop=ns.twice(2), start=ns.Point())
        out[:2] = ns.twice(3)
        out[2], out[3] = pair.start.y + pair.stop, sum(ns.Wide().x) + len(ns.Wide().x)
        for step, row in enumerate(m.T):
            out[4] += ns.same(row[1]) * step

    assert run(body, 5, np.arange(12.0).reshape(3, 4)) == [6, 6, 6, 8, 38]


@pytest.mark.gpu
def test_a_record_of_an_array_is_a_view(ns):
    @cuda.jit
    def kernel(out, line, grid):
        record = line[1]
        record.n = ns.twice(line[-3].n)
        line[2] = record
        out[0] = grid[1, 0].n + grid[0][1]["x"] + line[::-1][0].x

    dtype = np.dtype([("x", "f8"), ("n", "i4")], align=True)
    line, out = np.array([(1, 5), (3, 4), (5, 6)], dtype), np.zeros(1)
    kernel[1, 1](out, line, np.array([[(1, 2), (30, 4)], [(5, 600), (7, 8)]], dtype))
    assert out[0] == 633 and line.tolist() == [(1, 5), (3, 10), (3, 10)]


def test_another_version_is_left_alone(tmp_path):
    (tmp_path / "numba_cuda_mlir.py").write_text("__version__ = '0.7.0'")
    assert "cppyy_cuda needs 0.6" in run_python("import cppyy_cuda, numba_cuda_mlir", tmp_path).stderr


@pytest.mark.gpu
def test_a_dispatcher_has_overloads_with_cpp_and_without(ns):
    @cuda.jit
    def kernel(out, source):
        out[0] = source[1]

    out, line = np.zeros(1), ns.Line()
    for source, expected in ((np.arange(2.0), 1), (line.c, 4), (np.ones(2) * 6, 6)):
        kernel[1, 1](out, source)
        assert out[0] == expected


@pytest.mark.gpu
def test_helpers_that_are_not_inlined_share_a_kernel_with_callbacks(ns):
    @cuda.jit(device=True, inline="never")
    def made(x):
        point = ns.Point()
        point.x = ns.twice(x)
        return point

    @cuda.jit(device=True, inline="never")
    def plain(x):
        return x + ns.twice(1)

    def body(out):
        out[0] = made(4).sum() + plain(1.0) + ns.at_two(lambda x: plain(x)) + ns.Wide().offset()

    def only_through_a_helper(out):
        out[0] = plain(1.0)

    assert run(body, 1) == [17] and run(only_through_a_helper, 1) == [3]


@pytest.mark.gpu
def test_a_throw_and_a_callback_that_raises_both_raise(ns):
    @cuda.jit(device=True)
    def checked(x):
        if x > 0:
            raise ValueError
        return x

    def body(out, n):
        out[0] = ns.twice(n) + ns.at_two(lambda x: checked(x - n))

    with pytest.raises(RuntimeError, match="below zero"):
        run(body, 1, -1)
    with pytest.raises(RuntimeError, match="Python function that C"):
        run(body, 1, 1)
    assert run(body, 1, 3) == [5]


@pytest.mark.gpu
def test_a_launch_that_names_no_stream_takes_that_of_cupys_arrays(ns, monkeypatch):
    """A stand-in has CuPy's names, so that this runs in the emulator too."""

    class Array:
        def __init__(self):
            self.own = cuda.device_array(1)
            self.__cuda_array_interface__ = self.own.__cuda_array_interface__

    stream, used, launch = cuda.stream(), [], kernels.launch
    current = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=int(stream.handle)))

    @cuda.jit
    def kernel(out):
        out[0] = ns.twice(2)

    kernel[1, 1](cuda.device_array(1))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, cuda=current))
    monkeypatch.setattr(kernels, "launch", lambda *given: used.append(given[-1]) or launch(*given))
    for launcher, out in ((kernel[1, 1], Array()), (kernel[1, 1, 0], Array())):
        launcher(out)
        cuda.synchronize()
        assert out.own.copy_to_host()[0] == 4
    assert used == [int(stream.handle), 0]


@pytest.mark.gpu
def test_files_in_link_are_linked_too(ns):
    source = cuda.CUSource('extern "C" __device__ int seven(double* result) { *result = 7; return 0; }')
    seven = cuda.declare_device("seven", "float64()", link=[source])

    def body(out):
        out[0] = seven() + ns.twice(2)

    assert run(body, 1) == [11]


@pytest.mark.gpu
def test_a_file_that_several_functions_link_is_linked_once(ns):
    loads = []
    text = 'extern "C" __device__ int seven(double* result) { *result = 7; return 0; }'
    seven = cuda.declare_device("seven", "float64()", link=[cuda.CUSource(text, setup_callback=loads.append)])
    with_cpp = cuda.jit(lambda n: seven() + ns.twice(n), device=True)

    def body(out):
        out[0] = seven() + with_cpp(2)

    assert run(body, 1) == [18] and len(loads) == 1


@pytest.mark.gpu
def test_an_exported_function_is_called_twice_beside_cpp(ns, tmp_path, monkeypatch):
    cppyy_cuda.export(
        tmp_path / "doubles", {"twice": (cpp("long twice(long n) { return 2 * n; }").twice, (numba.int64,))}, cc=CC
    )
    monkeypatch.syspath_prepend(tmp_path)
    from doubles import twice

    def alone(out):
        out[0] = twice(int(out[0]))

    def beside(out):
        out[0] = twice(1) + twice(20) + ns.twice(300)

    assert run(beside, 1) == [642]
    assert "callseq" not in cppyy_cuda.compile(cuda.jit(alone), (numba.int64[::1],), cc=CC).ptx


@pytest.mark.gpu
@pytest.mark.parametrize("back_end", [first, cuda], ids=["numba-cuda", "mlir"])
def test_an_exported_function_gives_a_struct_as_a_named_tuple(ns, back_end, tmp_path, monkeypatch):
    own = cpp("""struct Pair { double x, y; }; struct Hit { Pair at; bool is_inside; signed char side; float uv[2]; };
        Pair pair(double a) { return {a, 2 * a}; }
        Hit hit(double a) { return {pair(a), a > 0, -3, {0.5f, 0.25f}}; }""")
    name = f"hits_{back_end.__name__.partition('.')[0]}"
    cppyy_cuda.export(tmp_path / name, {f: (getattr(own, f), (numba.float64,)) for f in ("pair", "hit")}, cc=CC)
    monkeypatch.syspath_prepend(tmp_path)
    hits = importlib.import_module(name)

    def alone(out):
        hit, (x, y) = hits.hit(out[0]), hits.pair(4.0)
        out[0], out[1], out[2], out[3] = hit.at.y, hit.is_inside + hit.side, hit.uv[1], x + y

    def beside(out):
        out[0] = hits.hit(out[0]).at.x + hits.pair(1.0).y + ns.twice(5)

    for body, expected in ((alone, [2, -2, 0.25, 12]), (beside, [13, 1, 1, 1])):
        back_end.jit(body)[1, 1](out := np.ones(4))
        assert out.tolist() == expected


@pytest.mark.gpu
def test_a_helper_with_no_cpp_may_link_the_kernels_file_too(ns):
    text = 'extern "C" __device__ int seven(double* result) { *result = 7; return 0; }'
    seven = cuda.declare_device("seven", "float64()", link=[cuda.CUSource(text)])
    helper = cuda.jit(lambda n: seven() + n, device=True)

    def through(out):
        out[0] = helper(1) + helper(2.0) + ns.twice(2)

    def both(out):
        out[0] = seven() + helper(1) + ns.twice(2)

    assert run(through, 1) + run(both, 1) == [21, 19]


@pytest.mark.gpu
def test_what_the_back_end_cannot_do_with_cpp_is_refused_by_name(ns):
    def body(out):
        out[0] = ns.twice(1)

    def copying(out):
        out[: ns.same(1)] = out[1:]

    with pytest.raises(TypingError, match="debug=True"):
        run(body, 1, debug=True, opt=False)
    with pytest.raises(TypingError, match=r"cppyy_cuda\.compile"):
        cuda.compile_ptx(body, (types.float64[::1],))
    with pytest.raises(TypingError, match="Write a loop"):
        run(copying, 2)
    with pytest.raises(TypeError, match="cluster"):
        cuda.jit(body)[2, 1, 0, 0, 2](np.zeros(1))


def test_what_only_the_back_end_can_store_is_refused_by_name(ns):
    @cuda.jit
    def body(out, other):
        out[0] = ns.twice(1)

    for other in (own_types.f8E4M3FN, types.Array(own_types.f8E4M3FN, 2, "C")):
        with pytest.raises(TypingError, match=r"f8E4M3FN.* cannot be used with C\+\+"):
            cppyy_cuda.compile(body, (types.float64[::1], other), cc=CC)


def test_an_overloaded_method_may_use_cpp_in_a_function_that_does(ns):
    @extending.overload_method(types.Float, "through_cpp", typing_registry=extending.typing_registry, inline="never")
    def _(x):
        return lambda x: ns.same(x)

    @cuda.jit
    def has_cpp(out):
        out[0] = np.float64(ns.twice(495500)).through_cpp()

    @cuda.jit
    def sees_no_cpp(out):
        out[0] = np.float64(out[0]).through_cpp()

    extending.refresh_registries()
    assert "991000" in cppyy_cuda.compile(has_cpp, (types.int64[::1],), cc=CC).ptx
    with pytest.raises(TypingError, match="an overload can use C"):
        cppyy_cuda.compile(sees_no_cpp, (types.int64[::1],), cc=CC)


@pytest.mark.gpu
def test_a_shared_array_of_a_variable_size_is_refused(ns):
    def body(out, n):
        room = cuda.shared.array(n, np.float64)
        room[0] = ns.twice(1)
        out[0] = room[0]

    with pytest.raises(TypeError, match="shared array whose size is a variable"):
        cuda.jit(body)[1, 1, 0, 64](np.zeros(1), 4)


CACHED = """
    import os, cppyy_cuda, cppyy, numpy as np
    from numba_cuda_mlir import cuda
    cppyy.cppdef("double gain = 2; struct P { double x = 3; };")
    cppyy.cppdef("double f(const P& p) { return %s * gain * p.x; }" % os.environ["FACTOR"])
    OFFSET, cppyy.gbl.gain, out = int(os.environ["OFFSET"]), 5, np.zeros(1)

    @cuda.jit(device=True)
    def helper(p):
        return cppyy.gbl.f(p) + OFFSET

    @cuda.jit(cache=True)
    def kernel(out, p):
        out[0] = helper(p)

    kernel[1, 1](out, cppyy.gbl.P())
    print(out[0], sum(kernel.stats.cache_hits.values()))
    """


@pytest.mark.gpu
def test_a_cached_kernel_is_used_only_while_its_cpp_and_its_python_are_the_same(tmp_path):
    path, printed = tmp_path / "cached.py", []
    path.write_text(inspect.cleandoc(CACHED))
    for factor, offset in ("10", "10", "20", "11"):
        printed.append(run_python("import cached", tmp_path, env={"FACTOR": factor, "OFFSET": offset}).stdout.split())
    assert printed == [["15.0", "0"], ["15.0", "1"], ["30.0", "0"], ["16.0", "0"]]


@pytest.mark.gpu
def test_a_pickled_kernel_carries_its_cpp(ns, tmp_path):
    helper = cuda.jit(lambda n: ns.twice(n), device=True)

    @cuda.jit
    def kernel(out, line):
        out[0] = helper(4) + line.at(0)

    (tmp_path / "sent").write_bytes(pickle.dumps((kernel, ns.Line())))
    script = """
        import pickle, numpy as np
        kernel, line = pickle.load(open("sent", "rb"))
        kernel[1, 1](out := np.zeros(1), line)
        print(type(kernel).__name__, out[0])
        """
    assert run_python(script, tmp_path).stdout.split() == ["MLIRDispatcher", "16.0"]


def test_compile_takes_the_types_of_either_library(ns):
    @cuda.jit
    def body(out):
        out[0] = ns.same(ctypes.c_long(991).value)

    for signature in ((numba.int64[::1],), (types.int64[::1],)):
        assert "991" in cppyy_cuda.compile(body, signature, cc=CC).ptx
    assert cppyy_cuda.compile(cuda.jit(lambda out: None), (types.int64[::1],), cc=CC).cubin[:4] == b"\x7fELF"
