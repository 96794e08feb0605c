"""An instance that Python does not own is a pointer: it brings all that code may reach from it, or is refused."""

import cppyy
import numpy as np
import pytest
from isolation import isolated, program
from support import Target, cpp, cuda

import cppyy_cuda
from cppyy_cuda.jit import values
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.image import Image

pytestmark = pytest.mark.gpu
GPU = Target("gpu")
HANDLES = """
struct Body { double m; const double* w; };
Body* bodies() { auto* b = new Body[5]; for (int i = 0; i < 5; ++i) b[i] = {i + 1., new double[2]{0, 10. * i}}; return b + 1; }
double mass(const Body* b, int n) { double s = b[2].w[1]; for (int i = -1; i < n; ++i) s += b[i].m + b[i].w[1]; return s; }
struct Poly { int n; double c[1]; };
Poly* poly() { auto* p = (Poly*)malloc(sizeof(Poly) + 32); p->n = 4; for (int i = 0; i < 4; ++i) (&p->c[0])[i] = i + 1; return p; }
double at(const Poly* p) { const double* c = p->c; double s = 0; for (int i = 0; i < p->n; ++i) s = 3 * s + c[i]; return s; }
struct Shape { long kind; }; struct Disc : Shape { double r; }; Shape* disc(double r) { return new Disc{{1}, r}; }
double area(const Shape* s) { return s->kind == 1 ? static_cast<const Disc*>(s)->r : 0; }
struct Step { double (*f)(double); }; double half(double x) { return x / 2; } double twice(double x) { return 2 * x; }
Step steps[3] = {{nullptr}, {half}, {twice}}; Step* first_step() { return steps; }
double run(const Step* s, int n) { return s[n - 3].f(s[n - 2].f(3) + 1); }
"""


def test_a_pointer_brings_its_allocation_as_an_argument_a_copy_and_a_captured_object():
    ns = cpp(HANDLES)
    handles = bodies, poly, disc, steps = ns.bodies(), ns.poly(), ns.disc(2), ns.first_step()

    def passed(out, n, bodies, poly, disc, steps):
        out[0], out[1], out[2], out[3] = ns.mass(bodies, n), ns.at(poly), ns.area(disc), ns.run(steps, n)

    def captured(out, n):
        out[0], out[1], out[2], out[3] = ns.mass(bodies, n), ns.at(poly), ns.area(disc), ns.run(steps, n)

    kernel, capturing = cuda.jit(passed), cuda.jit(captured)
    for poly.n in (4, 3):
        passed(expected := np.zeros(4), 4, *handles)
        for launch, given in (kernel, handles), (kernel, map(cppyy_cuda.to_device, handles)), (capturing, ()):
            launch[1, 1](out := np.zeros(4), 4, *given)
            assert list(out) == list(expected)


@pytest.mark.parametrize("count", [3, 500])
def test_a_member_that_points_into_an_array_of_linked_objects_brings_what_its_neighbours_point_to(count):
    ns = cpp("""#include <list>
        struct Link { Link* next; double value; };
        struct Bucket { std::list<char> letters; Link* first; };
        struct View { Bucket* at; };
        View middle(int count) {
            Bucket* all = new Bucket[count];
            for (int i = 0; i < count; ++i) all[i] = {{char(i), 7}, new Link{new Link{nullptr, 10. * i}, 0}};
            return {all + 1};
        }
        double at(const View& view, int i) { return view.at[i].letters.front() + view.at[i].first->next->value; }""")

    def body(out, handle, reach):
        for i in range(-reach, reach + 1):
            out[i + reach] = ns.at(handle, i)

    GPU.gives(body, [0, 11, 22], ns.middle(count), 1)


LINKED = """struct Node { double value; Node* kids; long count; };
    struct View { Node* at; };
    Node* nodes(int count, int header, int skipped, int depth) {
        Node* all = (Node*)((char*)calloc(1, header + count * sizeof(Node)) + header);
        for (int i = 0; i < count; ++i) all[i] = {i + 1., depth ? nodes(3, header, skipped, depth - 1) : nullptr, 3};
        return all + skipped;
    }
    View make(int count, int header, int skipped, int depth) { return {nodes(count, header, skipped, depth)}; }
    double sum(const Node* at, int count, int skipped) {
        double all = 0;
        for (int i = -skipped; at && i < count - skipped; ++i) all += at[i].value + sum(at[i].kids, at[i].count, skipped);
        return all;
    }
    double total(const View& view, int count, int skipped) { return sum(view.at, count, skipped); }"""


def test_members_may_point_past_a_header_or_into_the_middle_of_arrays_of_linked_nodes():
    ns = cpp(LINKED)

    def body(out, view, count, skipped):
        out[0] = ns.total(view, count, skipped)

    for count, header, skipped, depth in [(3, 0, 1, 1), (500, 0, 2, 1), (3, 32, 0, 3), (400, 32, 0, 2), (4, 8, 1, 2)]:
        view = ns.make(count, header, skipped, depth)
        GPU.gives(body, [ns.total(view, count, skipped)], view, count, skipped)


def test_later_elements_may_point_anywhere_into_arrays_of_linked_nodes():
    ns = cpp(f"""{LINKED}
        View uneven() {{
            Node* all = nodes(3, 0, 0, 0);
            all[1].kids = nodes(5, 0, 2, 0), all[1].kids[1].kids = nodes(3, 0, 0, 0), all[1].kids[1].count = 3;
            return {{all}};
        }}""")

    def body(out, view, count):
        out[0] = ns.total(view, count, 0)

    GPU.gives(body, [6 + 12 + 6], ns.uneven(), 3)


def test_a_neighbour_that_is_found_by_a_count_of_bytes_brings_what_it_points_to():
    ns = cpp("""struct Row { std::string s; };
        Row* first() { return new Row[2]{{"b"}, {std::string(50, 'c')}}; }
        double last(const Row* rows, long bytes) { return ((const Row*)((const char*)rows + bytes))->s.back(); }""")

    def body(out, rows, size):
        for i in range(out.size):
            out[i] = ns.last(rows, i * size)

    GPU.gives(body, [98, 99], ns.first(), 32)


def test_an_element_that_points_into_itself_says_nothing_of_its_neighbours():
    ns = cpp("""#include <list>
        struct Row { std::list<char> l; std::string s; };
        Row* middle() { return new Row[3]{{{1, 2, 3}, std::string(40, 'a')}, {{}, "b"}, {{4}, std::string(50, 'c')}} + 1; }
        double sum(const Row* rows, int i) { double all = rows[i].s.back(); for (char c : rows[i].l) all += c; return all; }
        double next(const Row* rows) { return rows[1].s[45]; }
        struct Names { std::string all[2] = {"d", std::string(30, 'e')}; double last(int i) { return all[i].back(); } };""")

    def indexed(out, rows, reach):
        for i in range(-reach, reach + 1):
            out[i + reach] = ns.sum(rows, i)

    def at_fixed_places(out, rows, names):
        out[0], out[1], out[2] = ns.next(rows), names.last(0), names.last(out.size - 2)

    GPU.gives(indexed, [97 + 6, 98, 99 + 4], ns.middle(), 1)
    GPU.gives(at_fixed_places, [99, 100, 101], ns.middle(), ns.Names())


def test_a_variable_may_hold_either_of_two_handles():
    ns = cpp(HANDLES)

    def body(out, first, second):
        for i in range(2):
            shape = first if out.size > i + 1 else second
            out[i] = ns.area(shape)

    GPU.gives(body, [2, 5], ns.disc(2), ns.disc(5))


def test_an_opaque_handle_takes_its_layout_from_the_source(tmp_path):
    (tmp_path / "plan.c").write_text("""#include <stdlib.h>
        struct opaque_plan { int n; double* table; double tail[1]; };
        struct opaque_plan* opaque_new(int n) { struct opaque_plan* p = malloc(sizeof *p + 8 * n); p->n = n;
            p->table = calloc(n, 8); for (int i = 0; i < n; ++i) p->table[i] = 100 * i, p->tail[i] = i; return p; }
        double opaque_run(struct opaque_plan* p, int i) { return p->n + p->table[i] + p->tail[i]; }""")
    isolated(check_opaque_handle, tmp_path / "plan.c")


def check_opaque_handle(source):
    cppyy.cppdef(
        'extern "C" { struct opaque_plan; opaque_plan* opaque_new(int); double opaque_run(opaque_plan*, int); }'
    )
    cppyy_cuda.load_sources([source])
    gbl = cppyy.gbl
    plan, other = gbl.opaque_new(8), gbl.opaque_new(9)

    def body(out, plan, copy, i):
        out[0], out[1], out[2] = gbl.opaque_run(plan, i), gbl.opaque_run(copy, i), gbl.opaque_run(other, i)

    GPU.gives(body, [513, 513, 514], plan, cppyy_cuda.to_device(plan), 5)


def call_t(out, h, i):
    out[0] = h.t(i)


@pytest.mark.parametrize(
    ("member", "allocation"),
    [
        ("std::vector<double> store", "new std::vector<double>(std::move(store)), store.assign(500, 7)"),
        ("double* store", "std::fill_n(store = new double[500], 500, 7)"),
    ],
)
def test_a_lower_bound_may_put_a_pointer_at_the_start_of_another_allocation(member, allocation):
    ns = cpp(f"""struct Years {{
        {member};
        double* year = nullptr;
        long first = 0;
        Years() {{
            while (first <= 0 || first > 10000) {{
                year = new double[500]{{}};
                new double[900]{{}};
                {allocation};
                first = (long(&store[0]) - long(year)) / 8;
            }}
        }}
        double t(int i) const {{ return year[first + i]; }}
        void set(int i) {{ year[first + i] = 9; }} }};""")
    years = ns.Years()
    GPU.gives(call_t, [7], years, 400)

    def change(out, years, i):
        years.set(i)

    resident = cppyy_cuda.to_device(years, writable=True)
    GPU.run(change, 1, resident, 400)
    resident.copy_to_host()
    assert (years.store[399], years.store[400]) == (7, 9)


def test_arrays_that_are_tied_are_still_copied_apart_for_each_thread():
    ns = cpp("""struct Solver {
        double *before = new double[300]{1, 2};
        std::vector<double> work{5};
        double* after = new double[300]{3, 4};
        double t(int i) { work.resize(100, before[i]); return work[0] + work[99] + after[i]; } };""")
    GPU.gives(call_t, [11], cppyy_cuda.per_thread(ns.Solver()), 1)


def test_what_libraries_keep_in_their_members():
    ns = cpp("""#include <cmath>
    struct H {
        std::vector<double> weights = std::vector<double>(5000, -1), store = std::vector<double>(5000, 7);
        const double* year = std::max(store.data(), weights.data()) - 1900;
        double (*f)(double) = ::sin, (*g)(double) = ::sqrt;
        double t(int i) const { return year[2000 + i] + f(i) + g(i); } };
    struct Gains { double scale, shift; };
    __device__ double affine(const Gains* p, int i) { return __ldg(&p->scale) * i + __ldg(&p->shift); }""")
    h = ns.H()

    def body(out, h, gains, i):
        out[0], out[1] = h.t(i), ns.affine(gains, i)

    GPU.gives(body, [h.t(2), 7], h, ns.Gains(3, 1), 2)


def test_a_constant_pointer_to_a_literal():
    ns = cpp('__constant__ const char* motto = "abc"; __device__ int letter(int i) { return motto[i]; }')

    def body(out, i):
        out[0] = ns.letter(i)

    GPU.gives(body, [ord("c")], 2)


REFUSED = {
    "unknown bounds": ("#include <sys/mman.h>\nstruct H { double v; double t(int i) const { return this[i].v; } }; H* make() { return (H*)mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }", "bounds"),
    "a pointer in a private tail": ("struct H { long n; double t(int) const; }; struct Whole : H { double* p; }; double H::t(int) const { return *((Whole*)this)->p; } H* make() { return new Whole{{1}, new double(2)}; }", "integer"),
    "a tagged pointer": ("struct H { size_t child = size_t(new double(5)) | 1; double t(int) const { return *(double*)(child & ~size_t(1)); } }; H make() { return {}; }", "integer"),
    "addresses in a vector": ("struct H { std::vector<size_t> all{0, 0, size_t(new double(5))}; double t(int i) const { return *(double*)all[i]; } }; H make() { return {}; }", "H::all"),
    "a union in a later element": ("struct V { int kind; union { double number; double* table; }; }; struct H { V* v = new V[3]{}; double t(int i) const { return *v[i].table; } }; H make() { H h; h.v[2].table = new double; return h; }", "V::table"),
    "keys that hold a pointer": ("#include <map>\nstruct K { const int* p; bool operator<(K o) const { return p < o.p; } }; struct H { std::vector<int> v{1, 2, 3}; std::map<K, double> by{{{&v[2]}, 1}}; double t(int i) const { return by.count({&v[i]}); } }; H* make() { return new H; }", "H::by"),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_followed_is_refused_by_name(name):
    source, word = REFUSED[name]
    GPU.refuses(call_t, word, args=(cpp(source).make(), 2))


def test_an_integer_may_hold_an_address_on_the_device():
    array, h = (
        cuda.to_device(np.arange(4.0)),
        cpp("struct H { size_t at; double t(int i) const { return ((double*)at)[i]; } };").H(),
    )
    h.at = array.__cuda_array_interface__["data"][0]
    GPU.gives(call_t, [2], h, 2)


def follow_a_later_element():
    h = cpp("""#include <sys/mman.h>
    struct H { double** rows = new double*[3]{new double, nullptr, (double*)mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
        double t(int i) const { return *rows[i]; } };""").H()
    with pytest.raises(RuntimeError, match="H::rows"):
        cuda.jit(call_t)[1, 1](cuda.device_array(1), h, 2)


def test_a_pointer_of_unknown_bounds_in_a_later_element_ends_the_kernel_by_name():
    isolated(follow_a_later_element)


VIEW = "struct View { const double* p; View(const double* p) : p(p) {} double at(int i) const { return p[i]; } };"


def test_an_array_and_a_view_of_it_are_one():
    whole = np.zeros(300)
    view = cpp(VIEW).View(whole)

    @cuda.jit
    def kernel(out, part, view, i):
        part[i] += 5
        out[0] = view.at(100 + i) + view.at(0)

    whole[0] = 1
    for expected in (6, 11):
        kernel[1, 1](out := np.zeros(1), whole[100:200], view, 3)
        assert (out[0], whole[103], whole.sum()) == (expected, expected - 1, expected)


def test_large_allocations_have_bounds_whatever_their_mapping_and_header():
    ns = cpp(f"""#include <sys/mman.h>
    {VIEW}
    View in_a_chunk_of_glibc_2_43() {{
        auto* words = (long*)mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        words[1] = ((1 << 20) - 16) | 2; madvise(words + 512, 1 << 19, MADV_DONTFORK); return (double*)words + 100000; }}""")
    array = np.zeros(5_000_000)
    for view, size in (ns.View(array[1000:]), array.nbytes), (ns.in_a_chunk_of_glibc_2_43(), (1 << 20) - 16):
        image = Image([values.root_of(view)[1]], pointer_maps)
        assert not image.findings.unfollowed and size <= image.plain_size < size + 8192


OPAQUE = 'struct box_8; extern "C" { box_8* make(double (*)(int)); double use(box_8*, int); }'
USER = "double half(int i) { return i / 2.0; } box_8* box = make(half); double t(int x) { return use(box, x); }"
BOX = """#include <stdlib.h>
    #define JOIN(a, b) a##b
    struct NAME { double (*f)(int); void* (*allocate)(size_t); void (*release)(void*); double* data; };
    struct NAME* make(double (*f)(int)) {
        struct NAME* box = malloc(sizeof *box);
        *box = (struct NAME){f, malloc, free, calloc(4, 8)};
        return box->data[3] = 7, box;
    }
    double use(struct NAME* box, int i) {
        double* own = box->allocate(8 * i);
        own[i - 1] = box->f(i) + box->data[i];
        double result = own[i - 1];
        return box->release(own), result;
    }"""


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["box_8", "JOIN(box_, 8)"])
def test_an_opaque_handle_may_hold_a_callback_and_an_allocator(name):
    assert isolated(program(OPAQUE, USER, files={"box.c": BOX.replace("NAME", name)}).refusal, "gpu") == ""


@pytest.mark.gpu
def test_a_pointer_in_a_class_with_no_definition_is_refused_even_beside_a_known_pointer():
    either = program("""double own[4] = {1, 2, 3, 4};
        struct Hidden* handle = (Hidden*)new double*(new double[4]{5, 6, 7, 8});
        __attribute__((noinline)) double at(const double* p, int i) { return p[i]; }
        double t(int x) { return at(x > 3 ? own : *(double**)handle, x); }""")
    assert "finds behind handle" in isolated(either.refusal, "gpu")


@pytest.mark.gpu
def test_numbers_behind_a_void_pointer_may_go_through_the_heap():
    mixing = program("""#include <vector>
        void* data = [] { auto all = new double*[3]; all[1] = (double*)all; *(double*)all = 2.5; return all; }();
        struct Node { Node* next; double value; };
        __attribute__((noinline)) Node* push(Node* next, double value) { return new Node{next, value}; }
        double t(int x) { Node* n = nullptr; while (x--) n = push(n, *(double*)data); return n->next->value; }""")
    assert isolated(mixing.refusal, "gpu") == ""


@pytest.mark.gpu
def test_an_opaque_handle_may_point_to_the_c_library_or_to_an_overload():
    source = """#include <math.h>
        #include <string.h>
        struct box_8 { double (*f)(int), (*g)(double); void* (*move)(void*, const void*, size_t); } box;
        struct box_8* make(double (*f)(int)) { return box = (struct box_8){f, sqrt, memmove}, &box; }
        double use(struct box_8* b, int i) {
            char text[] = "abcdefgh";
            b->move(text + 1, text, i + 3);
            return b->f(i) + b->g(i + 1) + text[5];
        }"""
    overloaded = program(OPAQUE, "double half(char) { return 0; }" + USER, files={"box.c": source})
    assert isolated(overloaded.refusal, "gpu") == ""


@pytest.mark.parametrize("wrapper, on_the_host", [(cuda.In, 1), (cuda.InOut, 9)])
def test_a_wrapped_array_and_a_view_of_it_are_one_too(wrapper, on_the_host):
    array = np.ones(4)
    view = cpp(VIEW).View(array)

    @cuda.jit
    def kernel(out, array, view):
        array[0] = 9
        out[0] = view.at(0)

    kernel[1, 1](out := np.zeros(1), wrapper(array), view)
    assert (out[0], array[0]) == (9, on_the_host)
