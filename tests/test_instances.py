"""Instances from Python: as arguments, as captured globals, and with the memory that they own."""

import pickle

import cppyy
import numpy as np
import pytest
from support import ERRORS, Target, cpp, cuda, link

import cppyy_cuda
from cppyy_cuda import per_thread

GPU = Target("gpu")


def test_private_members_tuples_and_large_instances(target):
    ns = cpp(
        """
        class Line { char tag = 'x'; float a; double b; public: Line(float a, double b) : a(a), b(b) {} double at(double x) const { return a * x + b; } };
        struct Tiny { char c = 3; };
        struct Big { double t[300]; double* last = t + 299; Big() { for (int i = 0; i < 300; ++i) t[i] = i; } double get() { return *last; } };
        """
    )

    def body(out, n, pair, big):
        big.t[299] += 1
        out[0], out[1], out[2] = pair[0].at(n), pair[1].c, big.get()

    target.gives(
        body, [7, 3, 300], 3, (ns.Line(2, 1), ns.Tiny()), ns.Big() if target.name == "cpu" else per_thread(ns.Big())
    )


@pytest.mark.gpu
def test_each_thread_has_its_own_copy():
    ns = cpp("struct Self { int v = 5; int* p = &v; int get() { return *p; } };")
    instance = ns.Self()

    def body(out, s):
        s.v += cuda.threadIdx.x
        out[cuda.threadIdx.x] = s.get()

    GPU.gives(body, [5, 6, 7], per_thread(instance), threads=3)
    assert instance.v == 5


def test_polymorphic_instances(target):
    ns = cpp(
        """
        struct Root { int id = 7; virtual ~Root() = default; };
        struct A : virtual Root { virtual int a() const { return 1; } };
        struct B : virtual Root { virtual int b() const = 0; virtual void save() const { std::ofstream("f") << 1; } };
        struct Both final : A, B { std::unique_ptr<int> p = std::make_unique<int>(30); Both() { std::ifstream f("f"); }
                                   int b() const override { return *p + id; } };
        struct Outer { char c; Both inner; };
        int through(const B& b, const A& a) { return b.b() + a.a() + a.id; }
        """
    )

    def body(out, both, outer):
        out[0], out[1] = ns.through(both, both), ns.through(outer.inner, both)

    target.gives(body, [45, 45], ns.Both(), ns.Outer())


def test_captured_instances(target):
    ns = cpp(
        "struct Table { double k = 2; std::vector<double> v{1, 2, 3}; double at(int i) const { return k * v[i]; } };"
    )
    table = ns.Table()

    def body(out):
        out[0] = table.at(2) + table.k

    target.gives(body, [8])


def test_a_captured_instance_is_not_written(device):
    counter = cpp("struct Counter { int n; };").Counter()

    def body(out):
        counter.n += 1

    device.refuses(body, "captured", "Counter")


OWNER = """
struct Eos { virtual double p(double) const = 0; virtual ~Eos() = default; };
struct Pad { long pad = 0; virtual ~Pad() {} };
struct Gas : Pad, Eos { std::vector<double> k{2}; double p(double r) const override { return k[0] * r; } };
struct Dust : Eos { double p(double) const override { return 100; } };
struct Node { int v; std::shared_ptr<Node> next; };
struct Model {
    std::vector<std::vector<int>> ragged{{1}, {}, {2, 3}};
    std::string brief = "ab", lengthy = std::string(40, 'c');
    std::vector<bool> bits{false, true};
    std::vector<std::shared_ptr<const Eos>> parts{std::make_shared<Gas>(), std::make_shared<Dust>(), nullptr};
    std::shared_ptr<Node> ring = std::make_shared<Node>(Node{1, std::make_shared<Node>(Node{2})}), same = ring;
    std::optional<std::vector<int>> some{{4, 5}}, none;
    const int* cached = ragged[2].data() + 1;
    std::map<int, int> table{{1, 2}};
    FILE* log = stdout;
    Model() { ring->next->next = ring; }
    double sum() const { double s = 0; for (auto part : parts) if (part) s += part->p(3); return s; }
    int walk(int n) const { auto at = ring; while (n--) at = at->next; return at->v + 10 * (ring == same); }
    int rest() const { return bits[1] + (*some)[1] + none.has_value() + *cached + (brief == "ab") + lengthy.back(); }
    int lookup() const { return table.begin()->second; }
    void set(int v) { ragged[0][0] = v; }
    void grow() { ragged[1].push_back(1); }
};
"""


def read_model(out, model):
    out[0], out[1], out[2], out[3] = model.sum(), model.walk(5), model.rest(), model.ragged[2][1]


def test_owned_memory(target):
    target.gives(read_model, [106, 12, 109, 3], cpp(OWNER).Model())


def test_standard_owners_as_arguments(target):
    std = cppyy.gbl.std

    def body(out, v, s):
        out[0], out[1] = v[1] + len(v), s.size()

    target.gives(body, [5, 3], std.vector["double"]([1, 3]), std.string("abc"))


def test_owned_memory_is_read_only(device):
    model = cpp(OWNER).Model()

    def write(out, model):
        model.set(out.size)

    def resize(out, model):
        model.grow()

    def from_python(out, model):
        model.ragged[0][0] = 1

    for body in (write, resize, from_python):
        device.refuses(body, "Model::ragged", "read-only", args=(model,))


def test_a_map_is_copied_too(target):
    def body(out, model):
        out[0] = model.lookup()

    target.gives(body, [2], cpp(OWNER).Model())


@pytest.mark.gpu
def test_members_that_point_to_device_memory():
    ns = cpp(
        "struct View { double* cells; void set(int i, double v) { cells[i] = v; } }; View view(long p) { return {(double*)p}; }"
    )
    on_device, on_host = cuda.to_device(np.zeros(2)), np.zeros(2)

    @cuda.jit
    def kernel(view):
        view.set(1, 5.0)

    kernel[1, 1](ns.view(on_device.__cuda_array_interface__["data"][0]))
    assert on_device.copy_to_host().tolist() == [0, 5]
    with pytest.raises(ERRORS, match="View::cells"):
        kernel[1, 1](ns.view(on_host.ctypes.data))


@pytest.mark.gpu
def test_to_device_copies_once_for_many_kernels():
    model = cpp(OWNER).Model()
    copy = cppyy_cuda.to_device(model)
    model.set(50)

    def other(out, model):
        out[0] = model.ragged[0][0] + model.sum()

    GPU.gives(read_model, [106, 12, 109, 3], copy)
    GPU.gives(other, [107], copy)
    GPU.gives(other, [156], model)


@pytest.mark.gpu
def test_a_misuse_of_a_device_copy_says_what_to_do():
    copy = cppyy_cuda.to_device(cpp("struct H { int n = 4; double get(double x) const { return n + x; } };").H())

    def naming(out):
        out[0] = copy.n

    GPU.refuses(naming, "copy is a to_device copy", "as an argument", "out[0] = copy.n")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(copy)
    with pytest.raises(AttributeError, match=r"ufunc\(lambda obj, x"):
        cppyy_cuda.ufunc(copy.get)
    assert cppyy_cuda.ufunc(lambda obj, x: obj.get(x))(copy, np.arange(2.0)).tolist() == [4, 5]


def test_a_misuse_of_per_thread_on_the_host_says_what_to_do():
    marked = cppyy_cuda.per_thread(cpp("struct H { int n = 4; int get() const { return n; } };").H())
    with pytest.raises(AttributeError, match=r"Set obj\.n"):
        marked.n = 7
    with pytest.raises(AttributeError, match=r"Read obj\.n"):
        _ = marked.n
    with pytest.raises(TypeError, match="is for ufunc"):
        marked.get()


@pytest.mark.gpu
def test_launches_on_a_stream_each_see_their_own_values():
    vector = cppyy.gbl.std.vector["double"](100_000)
    out, stream = cuda.to_device(np.zeros(20)), cuda.stream()

    @cuda.jit
    def kernel(out, i, v):
        out[i] = v[99_999]

    for i in range(20):
        vector[99_999] = i
        kernel[1, 1, stream](out, i, vector)
    stream.synchronize()
    assert out.copy_to_host().tolist() == list(range(20))


@pytest.mark.parametrize(
    "members",
    [
        "int a;\n#ifdef __CUDA_ARCH__\nint extra;\n#endif\n",
        "private:\n#ifdef __CUDA_ARCH__\nint b, a;\n#else\nint a, b;\n#endif\n",
        "#ifdef __CUDA_ARCH__\nfloat a;\n#else\nint a;\n#endif\n",
        "long double wide; double a;",
    ],
)
def test_a_layout_that_differs_is_refused(device, members):
    ns = cpp(f"struct Odd {{\n{members}\npublic: double get() const {{ return a; }} }};")

    def body(out, odd):
        out[0] = odd.get()

    device.refuses(body, "Odd", args=(ns.Odd(),))


@pytest.mark.parametrize("padded", ["alignas(16) long r = 5;", "long r = 5; char z = 1;"])
@pytest.mark.parametrize("holder", ["struct Holder { T t; };", "struct V { T t; }; struct Holder : virtual V {};"])
def test_a_base_that_nvrtc_would_misplace_is_padded(device, padded, holder):
    ns = cpp(
        f"""struct P {{ int a = 1, b = 2, c = 3; }}; struct Q {{ float q = 4; {padded} }};
        struct T : P, Q {{ char f = 6; }}; {holder}"""
    )

    def body(out, holder):
        out[0] = holder.t.q

    device.gives(body, [4], ns.Holder())
    assert "+12]" not in link(body, ns.Holder()).ptx
