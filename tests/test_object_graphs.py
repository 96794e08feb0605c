"""Objects that were built on the host, with all that they point to: what arrives, what is shared, and what is refused."""

import gc
import random
import threading

import cppyy
import numpy as np
import pytest
from isolation import isolated
from support import ERRORS, Target, cpp, cuda, link, program_of
from test_graphs import relocated

import cppyy_cuda
from cppyy_cuda.jit import values
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.image import Image

GPU = Target("gpu")
INCLUDES = "".join(
    f"#include <{name}>\n" for name in "cstdlib deque list map set unordered_map unordered_set variant".split()
)
# Each has an `H` whose `t(2)` reads what it points to.
OWNERS = {
    "rows from malloc": "struct H { double** rows = (double**)malloc(80); H() { for (int i = 0; i < 3; ++i) (rows[i] = (double*)malloc(24))[2] = i + 1; } double t(int i) const { return rows[i][i]; } };",
    "counted from 1": "struct H { double* v = new double[3]{1, 2, 3} - 1; double t(int i) const { return v[i + 1] + v[i - 1]; } };",
    "a large allocation": "struct H { char* all = (char*)calloc(1, 40 << 20); char* last = all + (40 << 20); H() { last[-2] = 7; } double t(int i) const { return last[-i] + (last - all); } };",
    "aligned": "struct H { double* v = (double*)aligned_alloc(128, 256); H() { v[31] = 4; } double t(int i) const { volatile size_t at = (size_t)v; return v[29 + i] + at % 128; } };",
    "an array in a shared_ptr": "struct H { std::shared_ptr<double[]> p{new double[64]{1, 2, 3}}; std::unique_ptr<int[]> q{new int[9]{4, 5, 6}}; double t(int i) const { return p[i] + q[i]; } };",
    "a tree with arrays of children": "struct N { double v; int n; N** kids; }; N* grow(int d) { auto* n = new N{d + 1., d ? 2 : 0, d ? new N*[2]{grow(d - 1), grow(d - 1)} : nullptr}; return n; } double sum(N* n) { double s = n->v; for (int i = 0; i < n->n; ++i) s += sum(n->kids[i]); return s; } struct H { N* root = grow(3); double t(int) const { return sum(root); } };",
    "an array of bases": "struct B { virtual double f() const { return 1; } }; struct D : B { double k = 5; double f() const override { return k; } }; struct H { B** all = new B*[3]{new B, new B, new D}; B* plain = new B[3]; double t(int i) const { return all[i]->f() + plain[i].f(); } };",
    "a number where an array would have a pointer": "struct L { L* next = nullptr; }; struct I : L { unsigned low, high; }; struct H { L* l; H() { auto* i = new I; size_t at = (size_t)new L; i->low = at; i->high = at >> 32; l = i; } double t(int) const { return static_cast<I*>(l)->low; } };",
    "an address as a number": "struct H { std::vector<int> v{1}; size_t at = (size_t)v.data(); double t(int i) const { return at % 1000003 + v[i - 2]; } };",
    "an iterator": "struct H { std::map<int, double> m{{1, 2}, {3, 4}}; std::map<int, double>::iterator at = ++m.begin(); double t(int) const { return at->second + (at == m.find(3)); } };",
    "unnamed and private classes": "class H { struct P { std::vector<int> v{1, 2, 3}; }; struct { P* p = new P; } inner; public: double t(int i) const { return inner.p->v[i]; } };",
    "a class derived from a container": "struct H : std::vector<std::string> { H() : vector(3, std::string(30, 'a')) {} double t(int i) const { return (*this)[i][20]; } };",
    "text": 'struct H { const char* a = "ab\\0cd"; std::string_view v = "xyz"; std::wstring w = L"wide text"; double t(int i) const { return a[i + 2] + v[i] + w[i]; } };',
    "two variables that meet": "double a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8}; struct H { const double *first = a, *last = a + 4, *other = b; double t(int i) const { return last - first + last[-1] + other[i]; } };",
    "a variable that the kernel names": "struct C { double k; } fast{1}, slow{2}; struct H { C* c = &slow; double t(int) const { return (c == &slow) + 10 * (c == &fast) + c->k; } };",
    "functions and methods": "double half(double x) { return x / 2; } int half(int) { return 0; } struct H { double (*f)(double) = half; double (H::*g)(int) const = &H::twice; double twice(int i) const { return 2 * i; } double t(int i) const { return f(i) + (this->*g)(i); } };",
    "what is not read": "struct Log { long double wide; virtual void put() { puts(getenv(\"A\")); } }; struct H { Log* log = new Log; FILE* file = stdout; int* freed = (int*)8; std::function<int()> f = [] { return 1; }; double k = 3; double t(int i) const { return k * i + !!freed; } };",
    "a parent that is weak": "struct N : std::enable_shared_from_this<N> { double v = 4; std::weak_ptr<N> up; std::shared_ptr<N> down; }; struct H { std::shared_ptr<N> top = std::make_shared<N>(); H() { (top->down = std::make_shared<N>())->up = top; top->v = 9; } double t(int) const { return top->down->up.lock()->v + top->up.expired(); } };",
    "a variant": "struct H { std::variant<double, std::vector<double>> v; H() { v.emplace<1>({1., 2., 3.}); } double t(int i) const { return std::get<1>(v)[i]; } };",
    "a count": "struct H { std::shared_ptr<int> a = std::make_shared<int>(1), b = a; double t(int) const { return a.use_count(); } };",
    "packed": "struct __attribute__((packed)) H { char c = 1; double* p = new double[3]{1, 2, 3}; double t(int i) const { return p[i] + c; } };",
}  # fmt: skip


def ignore(out, h):
    out[0] = 1


def call_t(out, h, i):
    out[0] = h.t(i)


@pytest.mark.parametrize("name", OWNERS)
def test_an_object_arrives_with_all_that_it_points_to(device, name):
    h = cpp(INCLUDES + OWNERS[name]).H()
    device.gives(call_t, [h.t(2)], h, 2)
    if name != "a variable that the kernel names":
        device.gives(call_t, [h.t(2)], cppyy_cuda.to_device(h), 2)


def test_memory_of_another_thread_has_known_bounds():
    ns = cpp("struct H { double* p = new double[50]{}; H() { p[49] = 8; } double t(int i) const { return p[i]; } };")
    made = []
    ns.H()
    thread = threading.Thread(target=lambda: made.append(ns.H()))
    thread.start()
    thread.join()
    (copy,), memory, _ = relocated(made)
    made[0].p[49] = 0
    assert copy.t(49) == 8
    del memory


def test_a_number_that_looks_like_an_address_keeps_its_value():
    h = cpp(OWNERS["an address as a number"]).H()
    (copy,), memory, _ = relocated([h])
    assert copy.at == h.at != cppyy.addressof(copy.v.data()) and copy.t(2) == h.t(2)
    del memory


REFUSED_BY_TYPE = {
    "void": ("struct H { void* opaque = new double*(new double(1)); double t(int) const { return **(double**)opaque; } };", "H::opaque"),
    "a base for its class": ("struct B { int kind; }; struct D : B { double* p = new double(1); }; struct H { B* base = new D; double t(int) const { return *static_cast<D*>(base)->p; } };", "H::base"),
    "a lambda": ("struct H { std::function<double(int)> f = [](int i) { return 1. * i; }; double t(int i) const { return f(i); } };", "H::f"),
    "a write through a raw pointer": ("struct H { double* cells = new double[4]; double t(int i) const { return cells[i] = 1; } };", "H::cells", "writable"),
    "an atomic": ("struct H { int n = 0; __device__ double t(int i) { return atomicAdd(&n, i); } };", "writable"),
    "a std::atomic": ("struct H { std::atomic<int> n; double t(int i) { return n += i; } };", "writable"),
    "a changed parent": ("struct H; struct C { H* parent; }; struct H { double k = 1; std::vector<C> c{C{this}}; double t(int i) { k = i; return c[0].parent->k; } };", "C::parent"),
    "a count of a copy": ("struct H { std::shared_ptr<int> a = std::make_shared<int>(1); double t(int) const { auto b = a; return b.use_count(); } };", "H::a"),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED_BY_TYPE)
def test_what_cannot_be_followed_or_kept_is_refused_by_name(name):
    source, *words = REFUSED_BY_TYPE[name]
    Target("link").refuses(call_t, *words, args=(cpp(source).H(), 2))


REFUSED_AT_LAUNCH = {
    "unknown bounds": ("#include <sys/mman.h>\nstruct H { double* mapped = (double*)mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0); double t(int i) const { return mapped[i]; } };", "H::mapped"),
    "a union": ("struct H { union { double* p; long n; }; H() : p(new double(1)) {} double t(int) const { return *p; } };", "H::p"),
    "keys that are addresses": ("#include <unordered_map>\nstruct H { int* key = new int; std::unordered_map<int*, double> by{{key, 1}}; double t(int) const { return by.find(key)->second; } };", "H::by"),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED_AT_LAUNCH)
def test_a_host_pointer_is_refused_only_if_it_is_read(device, name):
    source, label = REFUSED_AT_LAUNCH[name]
    h = cpp(source).H()
    assert any(lead.label.endswith(label) for lead in Image([values.root_of(h)[1]], pointer_maps).findings.unfollowed)
    device.refuses(call_t, label, args=(h, 2))
    device.gives(ignore, [1], h)


@pytest.mark.gpu
def test_identity_is_kept_across_arguments_and_globals():
    ns = cpp("""struct P { double x = 1; }; std::vector<P> all(3); P one; P* chosen;
        double same(const P& a, const P& b) { return (&a == &b) + 2 * (&a == &all[1]) + 4 * (&a == &one) + 8 * (&b == chosen); }""")

    @cuda.jit
    def kernel(out, a, b):
        out[0] = ns.same(a, b)

    out, own = np.zeros(1), ns.P()
    ns.chosen = own
    for a, b in [(own, own), (ns.all[1], own), (ns.one, ns.one), (ns.all[0], ns.all[1]), (own, ns.P())]:
        kernel[1, 1](out, a, b)
        assert out[0] == ns.same(a, b)


@pytest.mark.gpu
def test_a_changed_argument_that_is_given_twice_is_refused():
    ns = cpp("struct P { double x = 1; }; double f(P& a, P& b) { a.x = 2; return b.x; }")

    def body(out, a, b):
        out[0] = ns.f(a, b)

    one = ns.P()
    GPU.gives(body, [1], cppyy_cuda.per_thread(one), ns.P())
    GPU.refuses(body, "same object", args=(cppyy_cuda.per_thread(one), one))


@pytest.mark.parametrize("size", [16, 2048])
def test_a_table_is_read_in_place_unless_the_kernel_changes_it(size):
    lut = cpp(f"struct Lut {{ double t[{size}] = {{}}, k = 1; }};").Lut()

    def read(out, lut, i):
        out[0] = lut.t[i]

    def change(out, lut, i):
        lut.t[i] = 1
        out[0] = lut.t[i - 1]

    assert "__local_depot" not in link(read, lut, 1).ptx
    own = program_of(change, cppyy_cuda.per_thread(lut), 1)
    assert bool(own.placement.in_place) == bool(own.planned) == (size > 16)


LOCALS = {
    "map": "std::map<int, int> m; for (int i = 0; i < n; ++i) { m[i * 37 % 101] += i; m.erase(i * 53 % 101); } for (auto at = m.rbegin(); at != m.rend(); ++at) h = h * 31 + at->first * at->second;",
    "set": "std::multiset<double> s; for (int i = 0; i < n; ++i) s.insert(i * 7 % 13); while (s.size() > 9) s.erase(std::next(s.begin(), s.size() / 3)); for (double x : s) h = h * 31 + x;",
    "unordered_map": "std::unordered_map<double, int> m; for (int i = 0; i < n; ++i) m[i * 0.37] = i; m.erase(0.37); h = m.bucket_count(); for (auto& x : m) h = h * 31 + x.second;",
    "unordered_set": "std::unordered_set<std::string> s(5); for (int i = 0; i < n; ++i) s.insert(std::string(i % 19, 'a' + i % 7)); for (auto& x : s) h = h * 31 + x.size();",
    "list": "std::list<int> a, b{1, 2}; for (int i = 0; i < n; ++i) a.push_front(i * 37 % 101); a.sort(); a.unique(); a.reverse(); a.swap(b); b.splice(++b.begin(), a); b.pop_back(); for (int x : b) h = h * 31 + x;",
    "deque": "std::deque<long> d; for (int i = 0; i < n; ++i) i % 3 ? d.push_back(i) : d.push_front(i); d.pop_front(); for (long x : d) h = h * 31 + x;",
}  # fmt: skip


@pytest.mark.parametrize("name", LOCALS)
def test_containers_as_locals(device, name):
    ns = cpp(INCLUDES + f"double f(int n) {{ unsigned h = 0; {LOCALS[name]} return h; }}")

    def body(out, n):
        out[0] = ns.f(n)

    device.agrees(body, 1, lambda: (300,))


TALLY = """struct Rule { virtual int bin(int i) const { return i % 4; } virtual ~Rule() {} };
struct Tally { double total = 0; std::vector<double> bins; std::shared_ptr<Rule> rule = std::make_shared<Rule>(); int* calls = new int[2]{};
    Tally(int n) : bins(n) {}
    __device__ void add(int i, double w) { atomicAdd(&bins[rule->bin(i)], w); atomicAdd(&total, w); atomicAdd(calls + 1, 1); }
    void grow() { bins.push_back(0); } void shrink() { bins.pop_back(); } };"""


@pytest.mark.gpu
def test_all_threads_fill_a_writable_copy():
    tally = cpp(TALLY).Tally(4)
    copy = cppyy_cuda.to_device(tally, writable=True)
    halves, ones = cuda.jit(lambda t: t.add(cuda.grid(1), 0.5)), cuda.jit(lambda t: t.add(cuda.grid(1), 1.0))
    for kernel in (halves, ones, halves):
        kernel[2, 64](copy)
    assert tally.total == 0 and copy.copy_to_host() is tally
    assert (tally.total, list(tally.bins), tally.calls[1], tally.rule.bin(5)) == (256, [64] * 4, 384, 1)
    tally.bins.resize(100)
    with pytest.raises(RuntimeError, match="resized on the host"):
        copy.copy_to_host()
    with pytest.raises(TypeError, match="writable"):
        cppyy_cuda.to_device(tally).copy_to_host()


@pytest.mark.gpu
def test_a_writable_copy_is_not_resized():
    copy = cppyy_cuda.to_device(cpp(TALLY).Tally(4), writable=True)
    for change in (lambda tally: tally.grow(), lambda tally: tally.shrink()):
        with pytest.raises(ERRORS, match="resize"):
            cuda.jit(change)[1, 1](copy)


@pytest.mark.gpu
def test_a_device_array_in_a_host_object():
    ns = cpp("""struct P { float x; }; struct View { double *first, *last; P* points = nullptr; long* counts = nullptr;
        View(double* p, long n) : first(p), last(p + n) {} void run() { last[-1] = last - first; points[1].x = counts[0] = 7; } };""")
    numbers, counts = cuda.to_device(np.zeros(64)), cuda.to_device(np.zeros(1, np.int64))
    points = cuda.to_device(np.zeros(2, cppyy_cuda.dtype(ns.P)))
    view = ns.View(cppyy_cuda.pointer(numbers), 64)
    view.points, view.counts = cppyy_cuda.pointer(points), cppyy_cuda.pointer(counts)
    cuda.jit(lambda view: view.run())[1, 1](view)
    assert (numbers[63], counts[0], points.copy_to_host()["x"][1]) == (64, 7, 7)
    with pytest.raises(TypeError, match="contiguous"):
        cppyy_cuda.pointer(numbers[::2])
    with pytest.raises(TypeError):
        ns.View(cppyy_cuda.pointer(counts), 1)


def test_pointer_takes_only_device_arrays():
    with pytest.raises(TypeError, match="ndarray"):
        cppyy_cuda.pointer(np.zeros(2))


def walk_beside_garbage(rounds):
    """Walks a tree whose spare slots have stale pointers into large arrays, which the cycle collector is due to free."""
    ns = cpp("""struct N { double v; int n; N** kids; }; struct H { N* root; };
        N* grow(int d) { return new N{1, d ? 2 : 0, d ? new N*[3]{grow(d - 1), grow(d - 1)} : nullptr}; }
        void soil(N* n, long (*stale)()) { if (n->n) n->kids[2] = (N*)stale(), soil(n->kids[0], stale), soil(n->kids[1], stale); }""")
    h, dice = ns.H(), random.Random(1)
    h.root = ns.grow(2)
    root = values.root_of(h)[1]
    gc.freeze()
    for _ in range(rounds):
        gc.disable()
        arrays = [np.zeros(dice.choice([1 << 14, 1 << 17, 5 << 20])) for _ in range(8)]
        spots = [each.ctypes.data + dice.choice([0, each.nbytes - 64]) for each in arrays] + [id(arrays), id(h)]
        ns.soil(h.root, lambda: dice.choice(spots))  # noqa: B023
        cycle, arrays = [arrays[::2]], arrays[1::2]
        cycle.append(cycle)
        del cycle
        gc.set_threshold(gc.get_count()[0] + dice.randrange(1, 60))
        gc.enable()
        assert not Image([root], pointer_maps).findings.unfollowed
        gc.collect()


def test_the_collector_unmaps_nothing_under_a_walk():
    isolated(walk_beside_garbage, 600)


def walk_beside_another_threads_blocks(rounds):
    """Walks to large allocations, among which a thread that lacks the GIL maps and unmaps its own."""
    cppyy.cppdef("#include <atomic>\n#include <malloc.h>\n#include <thread>")
    ns = cpp("""struct H { double* y = new double[1 << 15]{}; };
        std::atomic<int> stage; std::thread other;
        void begin() {
            mallopt(M_MMAP_THRESHOLD, 1 << 17);
            other = std::thread([] {
                void* volatile blocks[8] = {malloc(9)};
                for (stage = 1; stage == 1;) std::this_thread::yield();
                while (stage == 2) {
                    for (auto& block : blocks) block = malloc(1 << 22);
                    std::this_thread::sleep_for(std::chrono::microseconds(100));
                    for (auto& block : blocks) free(block);
                }
            });
            while (!stage) std::this_thread::yield();
        }
        void churn() { stage = 2; }
        void end() { stage = 3; other.join(); }""")
    Image([values.root_of(first := ns.H())[1]], pointer_maps)
    ns.begin()
    holders = [first, *(ns.H() for _ in range(3000))]
    ns.churn()
    for holder in holders[-rounds:]:
        image = Image([values.root_of(holder)[1]], pointer_maps)
        assert not image.findings.unfollowed
        assert 1 << 18 <= image.plain_size < 1 << 19
    ns.end()


def test_another_thread_may_unmap_its_memory_under_a_walk():
    isolated(walk_beside_another_threads_blocks, 1500)
