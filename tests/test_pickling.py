"""Kernels and instances in processes that never saw their C++."""

import dataclasses
import pickle
import pickletools
import shutil
import sys

import cppyy_cuda  # isort: skip
import numba
import pytest
from support import ROOT, cpp, cuda, run_python

from cppyy_cuda import settings
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.shipping import pickle_format

SENDER = '''
    import pickle, os, pytest, cppyy_cuda, cppyy, numba, numpy as np
    from support import cuda
    cppyy.add_include_path("include")
    cppyy.include("shapes.h")
    cppyy.cppdef("int unrelated() { return 0; }")
    cppyy.cppdef("""namespace lib {
        double gain = 1; std::vector<double> table{1};
        enum class Mode { a, b };
        template <class T> T twice(T x) { return x + x; }
        struct Point { double x; double get() const { return x; } };
        struct Model {
            std::string name = "short"; const char* note = "ab"; std::vector<std::vector<int>> rows{{1}, {2, 3}};
            std::shared_ptr<Shape> a = std::make_shared<Square>(3), b = a;
            std::unique_ptr<Shape> c = std::make_unique<Square>(1);
            double sum(Mode m) const { return gain * table.back() + a->area() + c->area() + rows[1][1] + name.size() + (a == b) + int(m); }
        };
        struct View { double* p = new double; };
    }""")
    lib = cppyy.gbl.lib
    lib.gain = 2
    lib.table.push_back(50)
    twice, mode = lib.twice["double"], lib.Mode.b

    @numba.njit
    def helper(x):
        return twice(x)

    def body(out, model, points):
        out[0] = helper(model.sum(mode)) + points[0].get() + lib.Point(0.25).x

    points = np.ones(1, cppyy_cuda.dtype(lib.Point))
    with open("job", "wb") as file:
        pickle.dump((cuda.jit(body), numba.njit(body), lib.Model(), points), file)
    with pytest.raises(pickle.PicklingError, match="View::p"):
        pickle.dumps(lib.View())
    assert pickle.loads(pickle.dumps(lib.Model())).sum(mode) == 120
'''
RECEIVER = """
    import pickle, sys, numpy as np
    data = open("job", "rb").read()
    pickle.loads(data)
    kernel, twin, model, points = pickle.loads(data)
    import cppyy, cppyy_cuda, numba
    assert not hasattr(cppyy.gbl, "unrelated")
    twin(out := np.zeros(1), model, points)
    print(out[0])
    if "{target}" == "gpu":
        kernel[1, 1](out := np.zeros(1), model, points)
    else:
        cppyy_cuda.compile(kernel, tuple(map(numba.typeof, (out, model, points))))
    print(out[0])
    model.name += " and now much longer than before"
    model.rows.push_back([4])
    print(model.note, model.a.area(), model.name.size())
    del model
"""


def test_a_kernel_carries_its_cpp_its_globals_and_its_arguments(device, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/base.h").write_text("struct Shape { virtual ~Shape() {} virtual double area() const = 0; };")
    square = "struct Square : Shape { double s; Square(double s) : s(s) {} double area() const { return s * s; } };"
    (tmp_path / "include/shapes.h").write_text(f'#pragma once\n#include "base.h"\n{square}')
    run_python(SENDER, tmp_path)
    shutil.rmtree(tmp_path / "include")
    assert run_python(RECEIVER.format(target=device.name), tmp_path).stdout == "241.25\n241.25\nab 9.0 37\n"


def test_sources_and_cuda_code_travel(device, tmp_path):
    (tmp_path / "f.cpp").write_text("int f() { return K; }")
    sender = """
        import pickle, os, cppyy_cuda, cppyy
        from support import cuda
        cppyy.cppdef("int f();")
        cppyy_cuda.add_sources("f.cpp", defines={"K": 4})
        cppyy_cuda.cudadef("namespace n { template <int N> __device__ int g() { return N; } }")
        g = cppyy.gbl.n.g[30]

        @cuda.jit
        def kernel(out):
            out[0] = cppyy.gbl.f() + g()

        pickle.dump(kernel, open("job", "wb"))
        os.remove("f.cpp")
        """
    run_python(sender, tmp_path)
    receiver = f"""
        import pickle
        kernel = pickle.load(open("job", "rb"))
        from support import Target
        Target("{device.name}").gives(kernel.py_func, [34])
        print("done")
        """
    assert "done" in run_python(receiver, tmp_path).stdout


def test_pickles_of_format_version_1_load_and_run(device, tmp_path):
    """tests/pickles/write.py made them. Nothing of ours is imported first, as in a worker."""
    stored = ROOT / "tests/pickles/version_1"
    kernel = stored / f"kernel-{sys.version_info.major}.{sys.version_info.minor}.pickle"
    if not kernel.exists():
        pytest.skip("no stored kernel has this Python's bytecode")
    script = f"""
        import pickle
        kernel = pickle.load(open({str(kernel)!r}, "rb"))
        model = pickle.load(open({str(stored / "instance.pickle")!r}, "rb"))
        import cppyy
        from support import Target
        assert (model.name, list(model.values), model.last(), cppyy.gbl.stored.gain) == ("three", [1, 3], 6, 2)
        Target("{device.name}").gives(kernel.py_func, [7, 40, 6])

        def body(out, model):
            out[0] = model.last()

        for name in ("cpu", "{device.name}"):
            Target(name).gives(body, [6], model)
        print("done")
        """
    assert "done" in run_python(script, tmp_path).stdout


STORED = """
    import pickle, sys, numpy as np
    functions = pickle.load(open({folder!r} + "/functions-%d.%d.pickle" % sys.version_info[:2], "rb"))
    objects = pickle.load(open({folder!r} + "/objects.pickle", "rb"))
    import cppyy, cppyy_cuda
    from cppyy_cuda import settings
    from support import Target
    model, points, kept, now = objects["model"], objects["points"], cppyy.gbl.kept, settings.current
    assert (now.on_throw, now.host_code, now.per_thread, now.stack) == ("raise", "stop", ("kept::gain",), 4096)
    assert now.all_defines == ("SETTING=2", "OPTION=1")
    assert (model.name, model.title, model.note) == ("short", "too long to be kept inside the string", "ab")
    assert (objects["scaled"](1), cppyy.gbl.edited(), repr(objects["plus_30"])) == (52, 2, "<CUDA C++ kept_cuda::plus<30>>")
    functions["twin"](out := np.zeros(3), model, points)
    assert out.tolist() == [80, 56, 1.25], out
    # The declared float64 still converts its argument: as an integer, twice this would overflow.
    for function in (functions["fixed"], pickle.loads(pickle.dumps(functions["fixed"]))):
        assert (function(model, kept.Mode.a, 0.5), function(model, kept.Mode.b, 2**62)) == (39, 2.0**63)
    device = Target({target!r})
    device.gives(functions["kernel"].py_func, [7, 42, 5, 34, 20, 4, 1, 8])
    device.gives(functions["kernel with state"].py_func, [80, 56, 1.25], model, points)
    print("done")
    """


@pytest.mark.numba_cuda_only  # The stored kernels name `numba.cuda`.
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_all_that_a_release_has_pickled_loads_and_runs(device, tmp_path, release):
    """tests/pickles/write_everything.py made them: in format version 1 under 0.1.0, and in version 2 under 0.2.0."""
    folder = ROOT / f"tests/pickles/release_{release}"
    if not (folder / f"functions-{sys.version_info.major}.{sys.version_info.minor}.pickle").exists():
        pytest.skip("no stored function has this Python's bytecode")
    assert "done" in run_python(STORED.format(folder=str(folder), target=device.name), tmp_path).stdout


SMALL = """
enum class Mode { a, b }; struct Box { std::vector<double> v{4}; double get() const { return v[0]; } };
double pick(int) { return 1; } double pick(double) { return 2; }
"""


def names_in(data):
    """Yields each string of a pickle that starts as our modules do, also from the pickles inside it."""
    for _, argument, _ in pickletools.genops(data):
        if isinstance(argument, bytes) and argument.startswith(b"\x80\x05\x95"):
            yield from names_in(argument)
        elif isinstance(argument, str) and argument.startswith("cppyy_cuda"):
            yield argument


@pytest.mark.numba_cuda_only  # The other gives back the very dispatcher that this process has pickled.
def test_a_pickle_is_plain_data_behind_one_entry_point():
    ns = cpp(SMALL)
    box, mode, by_int, dtype = ns.Box(), ns.Mode.b, ns.pick.__overload__("int"), cppyy_cuda.dtype

    @numba.njit((numba.typeof(box), numba.typeof(mode)))
    def inner(box, mode):
        return box.get() + int(mode)

    def body():
        return box, box, inner, mode, by_int, dtype, cppyy_cuda.kernel, cppyy_cuda.CompileError, cuda.jit

    data = pickle.dumps(cuda.jit(body))
    assert set(names_in(data)) == {"cppyy_cuda"} and data.count(b"_unpickle") == 1
    one, same, function, *rest = pickle.loads(data).py_func()
    assert one is same is not box and function(one, rest[0]) == 5 and rest[2:] == list(body()[5:])
    assert rest[1].__doc__ == by_int.__doc__ != ns.pick.__doc__

    compiled = cppyy_cuda.ufunc(ns.pick)
    with pytest.raises(pickle.PicklingError, match=r"<ufunc pick> cannot be pickled"):
        pickle.dumps(cuda.jit(lambda: (ns, compiled)))
    bound = box.get
    with pytest.raises(TypeError, match="bound to an object") as caught:
        pickle.dumps(bound)
    assert caught.type is TypeError


def test_absent_fields_have_defaults_and_newer_pickles_are_refused():
    entry, (data,) = cpp(SMALL).Box().__reduce__()
    assert data["version"] == 2 and entry(data | {"cpp": {}}).get() == 4
    source = pickle_format.decode(pickle_format.CppRecord, {"sources": ({"path": "a.c", "text": ""},)}).sources[0]
    assert source.options == source.defines == ()
    before = settings.current
    for change, message in [
        ({"version": 3}, "format version 3.*up to 2"),
        ({"cpp": {"sources": ({"path": "a.c", "text": "", "later": 1},)}}, "newer cppyy_cuda: it uses 'later'"),
        ({"cpp": {"settings": {"stack": 64, "later": 1}}}, "newer cppyy_cuda: it uses 'later'"),
    ]:
        with pytest.raises(pickle.UnpicklingError, match=message):
            entry(data | change)
    assert settings.current == before
    # A field that a source file gains must travel too.
    ours, stored = ({each.name for each in dataclasses.fields(kind)} for kind in (Source, pickle_format.SourceRecord))
    assert ours - stored == {"modified_ns"}


JOB = """
    import os, numpy as np

    def make():
        import cppyy_cuda, cppyy, numba
        from support import cuda
        cppyy.cppdef("struct Poly { std::vector<double> c{1, 2}; double at(double x) const { return c[0] + c[1] * x; } };"
                     "double negated(double x) { return -x; }")
        negated = cppyy.gbl.negated

        def body(poly, xs, out):
            for i in range(xs.size):
                out[i] = negated(poly.at(xs[i]))

        return (cuda.jit if ON_GPU else numba.njit)(body), cppyy.gbl.Poly()

    def apply(xs, kernel, poly):
        if xs.size and xs[0] == 50 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), 9)
        (kernel[1, 1] if ON_GPU else kernel)(poly, xs, out := np.empty_like(xs))
        return out
"""
WHERE = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("where", WHERE)
def test_multiprocessing(where, tmp_path):
    script = f"""
    ON_GPU = {where == "gpu"}{JOB}
    if __name__ == "__main__":
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            job = make()
            print(*pool.starmap(apply, [(np.arange(2.0) + k, *job) for k in range(2)]))
    """
    assert run_python(script, tmp_path).stdout == "[-1. -3.] [-3. -5.]\n"


@pytest.mark.parametrize("where", WHERE)
def test_dask_with_a_worker_killed(where, tmp_path):
    pytest.importorskip("distributed")
    script = f"""
    ON_GPU = {where == "gpu"}{JOB}
    if __name__ == "__main__":
        import dask.array as da
        from distributed import Client, LocalCluster
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, Client(cluster):
            xs = da.arange(100.0, chunks=10)
            result = xs.map_blocks(apply, *make(), meta=np.empty(0)).compute()
        print((result == -1 - 2 * np.arange(100)).all(), os.path.exists("killed"))
    """
    assert run_python(script, tmp_path).stdout == "True True\n"
