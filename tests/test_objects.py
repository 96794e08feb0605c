"""Classes, operators and enums, against plain cppyy."""

import cppyy
import numpy as np
import pytest
from support import cpp, cuda, link

import cppyy_cuda
from cppyy_cuda.link.passes import dead_frames

VEC = """
struct Vec {
    double x, y;
    Vec operator+(const Vec& o) const { return {x + o.x, y + o.y}; }
    Vec operator-(const Vec& o) const { return {x - o.x, y - o.y}; }
    Vec operator-() const { return {-x, -y}; }
    Vec operator/(double k) const { return {x / k, y / k}; }
    Vec& operator*=(double k) { x *= k; y *= k; return *this; }
    double& operator[](int i) { return i ? y : x; }
    double operator()(double a, double b) const { return a * x + b * y; }
    bool operator==(const Vec&) const = default;
    bool operator<(const Vec& o) const { return x < o.x; }
};
Vec operator*(double k, const Vec& v) { return {k * v.x, k * v.y}; }
"""


def test_operators(target):
    ns = cpp(VEC)

    def body(out):
        a = b = -(ns.Vec(1.0, 2.0) + 3.0 * ns.Vec(1, 2)) / 2
        a *= 2.0
        out[0] = b[0]
        a += b  # there is no +=, so this makes a new object
        a[1] -= 1
        out[1], out[2] = a.y, b.y
        out[3] = (a == b) + 2 * (a != b) + 4 * (a < b) + 8 * (a is b)
        out[4] = a(1.0, 2.0)

    target.gives(body, [-4, -17, -8, 6, -42])


def test_fields_of_every_kind(target):
    ns = cpp(
        """
        enum class Mode : short { fast, exact };
        struct In { int v = 1; };
        struct Base { char c = 2; }; struct Left : virtual Base { int l = 3; }; struct Right : virtual Base { int r = 4; };
        struct All : Left, Right {
            Mode mode = Mode::exact; short after = 5; unsigned a : 3 = 6; int b : 5 = -7; In in_, many[2]; float grid[2][3] = {};
            union { int i = 0; float f; };
        };
        #pragma pack(push, 1)
        struct Packed { char c = 1; double d = 2; };
        #pragma pack(pop)
        """
    )

    def body(out):
        o, p = ns.All(), ns.Packed()
        o.a, o.b, o.f, o.mode, p.d = 9, o.b - 1, 1.0, ns.Mode.fast, p.d + 1
        o.many[1].v = o.in_.v + 1
        o.in_ = o.many[1]
        o.grid[1][2] = 8
        out[0], out[1], out[2], out[3] = o.c + o.l + o.r + o.after, o.a, o.b, o.i
        out[4], out[5], out[6], out[7] = o.in_.v, o.grid[1, 2] + len(o.many), o.mode == ns.Mode.fast, p.d

    target.gives(body, [14, 1, -8, 0x3F800000, 2, 10, 1, 3])


def test_enums_are_integers(target):
    ns = cpp(
        "enum Bits { a = 1, b = 2 }; enum class M { x, y }; int f(Bits v) { return v; } int g(M) { return 1; } int g(int) { return 2; }"
    )
    captured = ns.M.y

    def body(out, m):
        out[0] = ns.f(ns.a | ns.b) + ns.Bits.b
        out[1] = ns.g(captured) * 100 + ns.g(m) * 10 + ns.g(1)
        out[2] = (m == captured) + int(m)

    target.gives(body, [5, 112, 2], ns.M.y)


def test_templates_statics_and_nested_types(target):
    ns = cpp(
        """
        template <class T, int N> struct Box {
            struct Inner { T v = N; };
            static constexpr int n = N;
            static T make() { return N; }
            template <class U> U as() const { return U(N) / 2; }
            auto adder(T k) const { return [k](T x) { return x + k; }; }
        };
        struct Tag {};
        """
    )

    def body(out):
        box = ns.Box["double", 3]()
        out[0] = box.n + box.make() + ns.Box[int, 4].make() + ns.Box[int, 5].Inner().v
        out[1] = halves(box)
        out[2] = box.adder(1.0)(2.0)

    ns2 = cpp("template <class B> double halves(const B& b) { return b.template as<int>() + b.template as<double>(); }")
    halves = ns2.halves
    target.gives(body, [15, 2.5, 3])


def test_member_template_with_explicit_arguments(target):
    ns = cpp("struct S { template <class U, int N> U part() const { return U(7) / N; } };")

    def body(out):
        out[0] = ns.S().part["double", 2]() + ns.S().part[int, 2]()

    target.gives(body, [6.5])


def test_virtual_calls_and_pointers(target):
    # Derived classes are looked for by identifier, so no other test may have a class of these names.
    ns = cpp(
        """
        struct Plate { virtual double area() const = 0; virtual void print() const { std::ofstream("f") << 1; } virtual ~Plate() {} };
        struct Tile : Plate { double s; Tile(double s) : s(s) {} double area() const override { return s * s; } };
        struct Coin : Plate { double area() const override { return 3; } };
        Plate* pick(Plate* a, Plate& b, int i) { return i == 0 ? a : i == 1 ? &b : nullptr; }
        """
    )

    def body(out):
        a, b = ns.Tile(2.0), ns.Coin()
        for i in range(3):
            p = ns.pick(a, b, i)
            out[i] = p.area() if p else -1

    target.agrees(body, 3)


def test_truth_length_iteration_and_conversions(target):
    ns = cpp(
        """
        struct Range { int n; struct It { int i; int operator*() const { return i * i; } void operator++() { ++i; }
            bool operator!=(It o) const { return i != o.i; } }; It begin() const { return {0}; } It end() const { return {n}; }
            int size() const { return n; } };
        struct Cell { int v; }; struct Row { Cell c[3] = {{1}, {2}, {3}}; Cell* begin() { return c; } Cell* end() { return c + 3; } };
        struct M { double v; operator double() const { return v; } };
        """
    )

    def body(out):
        total = 0
        for x in ns.Range(4):
            total += x
        row = ns.Row()
        for cell in row:
            cell.v *= 2
        out[0], out[1] = total, row.c[2].v
        out[2] = len(ns.Range(4)) + bool(ns.Range(0)) + 10 * (not ns.Range(1)) + 100 * bool(ns.M(0.0))
        out[3] = float(ns.M(2.5))

    target.gives(body, [14, 6, 104, 2.5])


def test_standard_containers(target):
    ns = cpp(
        """
        std::tuple<int, double, std::pair<int, float>> nested() { return {1, 2.5, {3, 4}}; }
        std::array<double, 3> three() { return {1, 2, 3}; }
        std::unique_ptr<std::array<int, 2>> boxed() { return std::make_unique<std::array<int, 2>>(); }
        int consume(std::unique_ptr<std::array<int, 2>> p) { return p->size(); }
        """
    )
    std = cppyy.gbl.std

    def body(out):
        a, b, (c, d) = ns.nested()
        x, _, z = ns.three()
        out[0] = a + b + c + d + x + z + ns.nested()[1] + ns.three()[-1]
        v = std.vector["double"]()
        for i in range(5):
            v.push_back(i * 0.5)
        out[1] = len(v) + v[-1]
        p = ns.boxed()
        p.fill(4)
        out[2] = p.at(1) + ns.consume(ns.boxed()) + ns.consume(std.move(p))

    target.gives(body, [20, 7, 8])


def test_a_named_object_is_not_moved_from(target):
    ns = cpp("struct T { int v; }; int take(T&& t) { t.v = 0; return 1; }")

    def body(out):
        t = ns.T(1)
        out[0] = ns.take(t)

    target.refuses(body, "std.move")


def test_private_and_missing_members_are_refused(target):
    ns = cpp("class Vault { int secret = 1; void open() {} };")

    def field(out):
        out[0] = ns.Vault().secret

    def method(out):
        ns.Vault().open()

    def missing(out):
        out[0] = ns.Vault().nothing

    target.refuses(field, "private")
    target.refuses(method, "private")
    target.refuses(missing, "nothing")


def test_python_overrides_are_refused(target):
    ns = cpp(
        "struct Patched { int f() { return 1; } }; Patched make() { return {}; } struct Open { virtual int f() { return 1; } virtual ~Open() {} };"
    )
    ns.Patched.f = lambda self: 2

    class Derived(ns.Open):
        def f(self):
            return 2

    def patched(out):
        out[0] = ns.make().f()

    def derived(out, o):
        out[0] = o.f()

    target.refuses(patched, "overridden in Python")
    target.refuses(derived, "Python subclass", args=(Derived(),))


def test_a_field_is_not_given_a_fraction(target):
    ns = cpp("struct S { int n; };")

    def body(out):
        ns.S().n = 2.5

    target.refuses(body, "narrowed")


PARTICLES = """
struct V { float x, y; };
class Particle {
    char kind = 'p'; unsigned flags : 3 = 5;
  public:
    V at{}; double mass = 1; int t[2] = {};
    Particle() = default;
    Particle(double m) : mass(m) {}
    double operator[](int i) const { return mass * i + flags; }
    void step(float dt) { at.x += dt; }
};
double total(const Particle* p, int n) { double s = 0; while (n--) s += p[n].mass; return s; }
"""


def test_arrays_of_structs(target):
    ns = cpp(PARTICLES)
    p = np.zeros((2, 2), cppyy_cuda.dtype(ns.Particle))
    p["mass"] = 2

    def body(out, p):
        row = p[0]
        p[0, 1] = ns.Particle(5.0)
        for q in row:
            q.step(0.5)
        row[0].at.y = 3
        row[0].t[1] = 4
        best = ns.Particle()
        for i in range(2):
            if row[i].mass > best.mass:
                best = row[i]
        best.mass += 1
        p[1, 0] = row[1]
        out[0], out[1], out[2] = ns.total(p, 4), row[1][2], row[0].at.x + row[0].at.y + row[0].t[1]

    target.gives(body, [16, 17, 7.5], p)
    assert p["at"]["x"].tolist() == [[0.5, 0.5], [0.5, 0]]


def test_local_and_shared_arrays_of_structs(device):
    ns = cpp(PARTICLES)
    particle = cppyy_cuda.dtype(ns.Particle)

    def body(out):
        mine, ours = cuda.local.array(2, particle), cuda.shared.array(4, cppyy_cuda.dtype(ns.Particle))
        mine[1] = ns.Particle(cuda.threadIdx.x + 1.0)
        ours[cuda.threadIdx.x] = mine[1]
        cuda.syncthreads()
        out[0] = ns.total(ours, 4)

    device.gives(body, [10], threads=4)


def test_a_copy_of_an_array_keeps_private_bytes():
    ns = cpp(PARTICLES)
    p = np.zeros(1, cppyy_cuda.dtype(ns.Particle))
    p.view("u1")[:] = np.frombuffer(bytes(range(1, p.itemsize + 1)), "u1")
    assert p.copy().view("u1")[:2].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ("virtual void f() {}", "virtual"),
        ("std::vector<int> v;", "owns memory"),
        ("int& r;", "reference"),
        ("long double x;", "long double"),
    ],
)
def test_a_class_that_cannot_be_an_element(members, reason):
    with pytest.raises(TypeError, match=reason):
        cppyy_cuda.dtype(cpp(f"struct S {{ {members} }};").S)


def test_small_value_types_cost_nothing():
    ns = cpp(VEC)

    def body(out, bodies):
        here = bodies[cuda.grid(1)]
        start = force = ns.Vec(0.0, 0.0)
        for j in range(bodies.size):
            d = bodies[j] - here
            force = force + d / (d(d.x, d.y) + 1.0)
            force *= 0.5
        out[0] = (force - start).x

    ptx = link(body, np.zeros(1, cppyy_cuda.dtype(ns.Vec))).ptx
    assert "call" not in ptx
    assert ".local" not in ptx


def test_members_left_out_of_an_aggregate_are_zero_as_in_cppyy(target):
    ns = cpp("struct A { double x, y = 1; int z = 2; };")

    def body(out):
        out[0], out[1], out[2], out[3] = ns.A().y, ns.A(3.0).y, ns.A(3.0, 4.0).z, ns.A(ns.A(1.0, 2.0, 3)).z

    target.agrees(body, 4)


def test_stores_to_a_frame_are_dropped_only_if_nothing_can_read_them():
    frame = ".visible .entry k()\n{\n.local .b8 __local_depot0[8];\n\tst.local.u64 [%rd1], %rd2;\n\tld.global.u64 %rd3, [%rd4];\n}\n"
    assert "st.local" not in dead_frames.without_dead_frames(frame)
    for reader in (
        frame.replace("ld.global", "ld"),
        frame.replace("ld.global", "ld.local"),
        frame.replace("ld.global", "call"),
        frame.replace(".entry", ".func"),
    ):
        assert dead_frames.without_dead_frames(reader) == reader
