"""A host address in an integer or behind a `void*` cannot be copied, so a kernel that may follow one says so by name."""

import ctypes
import mmap
from unittest import mock

import cppyy
import cppyy.ll
import numba
import numpy as np
import pytest
from isolation import isolated
from support import ERRORS, Target, cpp, cuda, recording_programs, run_python

import cppyy_cuda
from cppyy_cuda.launch import hidden_addresses
from cppyy_cuda.launch.host_ranges import HostRanges
from cppyy_cuda.link.passes import address_checks

pytestmark = pytest.mark.gpu
COMMON = """#include <sys/mman.h>
#include <array>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <vector>
const double own[4] = {1, 2, 3, 4};
size_t far() { return size_t(new double[4]{5, 6, 7, 8}); }
size_t mapped() { return size_t(new double[1 << 23]); }
__attribute__((noinline)) double at(const double* p, int i) { return p[i]; }
double either(size_t address, int i) { return at(i > 3 ? own : (const double*)address, i); }
struct Link { Link* next; const double* data; };
__attribute__((noinline)) Link* push(Link* next, size_t data) { return new Link{next, (const double*)data}; }
Link* last(size_t data, int i) { Link* l = push(nullptr, data); for (int k = 0; k < i; ++k) l = push(l, size_t(own));
                                 while (l->next) l = l->next; return l; }
double via_heap(size_t address, int i) { return last(address, i)->data[i]; }
"""
# Each has the members of a class, and an expression for its method `t(int i)`.
REFUSED = {
    "integer": ("size_t n = 3, address = far();", "either(address, i)"),
    "behind a void pointer": ("void* impl = new size_t[2]{0, far()};", "either(((size_t*)impl)[1], i)"),
    "tagged": ("size_t boxed = far() | 0xfffcul << 48;", "either(boxed & (1ul << 48) - 1, i)"),
    "with an offset": ("size_t address = far() - 8;", "either(address + 8, i)"),
    "two integers": ("size_t base = far(), offset = 0;", "either(base + offset, i)"),
    "late in a large vector": ("std::vector<size_t> all = std::vector<size_t>(99999); H() { all[90003] = far(); }", "either(all[90000 + i], i)"),
    "last of a vector": ("std::vector<size_t> all{0, 0, far()};", "either(all.back(), i)"),
    "in a map": ("std::map<int, size_t> all{{1, 0}, {3, far()}};", "either(all.find(i)->second, i)"),
    "in a list": ("std::list<size_t> all{0, far()};", "either(all.back(), i)"),
    "an XOR-linked list": ("struct N { size_t link; double v; }; N* first = new N{0, 1}; N* second = new N{0, 2}; H() { second->link = size_t(first) ^ size_t(new N{0, 3}); }",
                           "((N*)(second->link ^ size_t(first)))->v"),
    "in a second base": ("struct A { virtual ~A() {} long a = 1; }; struct B { virtual size_t get() const = 0; }; "
                         "struct D : A, B { size_t address = far(); size_t get() const override { return address; } }; B* b = new D;", "either(b->get(), i)"),
}  # fmt: skip
LATER = """struct Row { double* data; }; Row* rows = new Row[4]{{new double(1)}, {new double(2)}, {new double(3)},
    {(double*)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)}};"""
STOPPED = {
    "beside a long array of pointers": ("double* table[64] = {}; size_t address = far();", "either(address, i)"),
    "in an array beside a pointer": (
        "double* unused = new double; size_t all[4] = {0, 0, 0, far()};",
        "either(all[i], i)",
    ),
    "through the heap": ("size_t address = far();", "via_heap(address, i)"),
    "in a copied vector": ("std::vector<size_t> all{0, 0, 0, far()};", "via_heap(std::vector<size_t>(all)[i], i)"),
    "behind a void pointer and through the heap": ("void* impl = new size_t(far());", "via_heap(*(size_t*)impl, i)"),
    "shifted": ("size_t packed = far() << 16 | 7;", "either(packed >> 16, i)"),
    "scrambled": ("size_t key = 0x5a5a5a5a5a5a, hidden = far() ^ key;", "either(hidden ^ key, i)"),
    "shifted, and through the heap": ("size_t packed = far() << 16 | 7;", "via_heap(packed >> 16, i)"),
    "compressed, and through the heap": ("size_t eighth = mapped() / 8;", "via_heap(eighth * 8, i)"),
    "negated, and through the heap": ("size_t hidden = -far();", "via_heap(-hidden, i)"),
    "tagged, and through the heap": ("size_t boxed = far() | 0xfffcul << 48;", "via_heap(boxed & (1ul << 48) - 1, i)"),
    "a sum, through the heap": ("size_t a = mapped() / 2, b = a;", "via_heap(a + b, i)"),
    "with a constant added, and through the heap": ("size_t hidden = far() + (1ul << 47);", "via_heap(hidden - (1ul << 47), i)"),
    "decoded in steps, and through the heap": ("size_t hidden = (far() + 5) * 3;", "via_heap(hidden / 3 - 5, i)"),
    "decoded after the heap": ("size_t packed = far() << 16;", "at((const double*)(size_t(last(packed, i)->data) >> 16), i)"),
    "decoded, and indexed by an argument": ("size_t packed = far() << 16;", "((const char*)(packed >> 16))[i]"),
    "in a node beside pointers": ("std::map<int, std::array<size_t, 4>> all{{3, {0, 0, 0, far()}}};", "via_heap(all.find(i)->second[i], i)"),
    "in a large class": ("std::string name; double unused[999] = {}; size_t all[4] = {0, 0, 0, far()};", "via_heap(all[i], i) + name[0]"),
    "with a key added": ("size_t key = 1ul << 47, hidden = far() + key;", "((const double*)(hidden - key))[i]"),
    "with a constant added": ("size_t hidden = far() + (1ul << 47);", "either(hidden - (1ul << 47), i)"),
    "negated": ("size_t hidden = -far();", "((const double*)-hidden)[i]"),
    "compressed": ("size_t eighth = far() / 8;", "((const double*)(eighth * 8))[i]"),
    "in two halves": ("unsigned high, unused, low; H() { size_t a = far(); high = a >> 32; low = a; }", "either(size_t(high) << 32 | low, i)"),
    "unaligned": ("char bytes[24] = {}; H() { size_t a = far(); memcpy(bytes + 3, &a, 8); }", "[&] { size_t a; memcpy(&a, bytes + i, 8); return either(a, i); }()"),
    "unknown bounds in a later element": (LATER, "rows[i].data[0]"),
    "a function in an integer": ("static double f(int i) { return i; } size_t packed = size_t(&f) << 1;", "((double (*)(int))(packed >> 1))(i)"),
}  # fmt: skip
# These have a host address as those above do, and no thread follows it.
NOT_FOLLOWED = {
    "in an array beside a pointer": ("double* unused = new double; size_t all[4] = {far(), 0, 0, 0};", "at(all[i] ? (const double*)all[i] : own, i)"),
    "through the heap": ("size_t address = far();", "via_heap(size_t(own), i) + (push(nullptr, address)->data != own)"),
    "unknown bounds in a later element": (LATER, "rows[i - 2].data[0]"),
    "computed": ("size_t packed = far() << 16;", "at(i == 3 ? own : (const double*)(packed >> 16), i)"),
    "a number that is kept as a pointer": ("size_t rows = 300, columns = 5000;", "size_t(last((rows >> 1) * columns + 1, i)->data)"),
    "with virtual functions and recursion": (
        "struct B { virtual double f(int n) const { return n < 2 ? n : f(n - 1) + f(n - 2); } }; B* b = new B; size_t packed = far() << 16;",
        "b->f(i + 7) + at(i == 3 ? own : (const double*)(packed >> 16), i)"),
}  # fmt: skip
HARMLESS = {
    "an index beside a long array of pointers": ("size_t n = 2; double* table[64] = {0, 0, new double[9]{}};", "table[n][i + n] + n"),
    "numbers in a deque": ("std::deque<size_t> all = std::deque<size_t>(128, 8); H() { all.pop_back(); /* No slot is left uninitialised. */ } const double* p = own;", "via_heap(size_t(p), i) + *push(nullptr, all[i] * 0 + size_t(p))->data + std::vector<size_t>(all.begin(), all.begin() + i + 1)[i]"),
    "an address that is only a number": ("size_t id = far(), offset = 8; std::vector<char> text{1, 2, 3, 4, 5, 6, 7, 8, 9};", "text[offset] + (id & 7)"),
    "a hash that is cut short and kept in the heap": ("size_t seed = 0x9e3779b97f4a7c15, n = 2;", "std::list<size_t>(i, (seed * i ^ seed >> 7) & 1023).back() + size_t(last(n, i)->data)"),
    "stale bytes in a string's spare room": (
        'std::map<int, std::string> names{{3, "a"}}; std::string word = "b"; H() { size_t a = far(); memcpy(names[3].data() + 8, &a, 8); memcpy(word.data() + 8, &a, 8); }',
        "names.find(i)->second.size() + std::string(word)[0] + via_heap(size_t(own), i)"),
    "null": ("size_t address = 0; double* unused = new double;", "at(address ? (const double*)address : own, i)"),
    "a pointer beside an offset": ("size_t offset = 8; const char* text = strdup(\"abcdefghijk\"); void* unused = new int;", "text[offset]"),
    "numbers through the heap": ("std::vector<size_t> all{1, 2, 3, 1ul << 20}; const double* p = own;", "via_heap(size_t(p), i) + std::vector<size_t>(all)[i]"),
}  # fmt: skip


def outcome(members, expression, way, helpers=""):
    """Gives the class and the text of the error, or None if the device agrees with the host."""
    cppyy.cppdef(
        f"{COMMON}{helpers}\nstruct H {{ {members} double t(long i) const {{ return {expression}; }} }}; H holder;"
    )
    instance = cppyy.gbl.H()

    def passed(out, h, i):
        out[0] = h.t(i)

    def captured(out, i):
        out[0] = instance.t(i)

    def of_a_global(out, i):
        out[0] = cppyy.gbl.holder.t(i)

    try:
        given = {"argument": lambda h: h, "copy": cppyy_cuda.to_device, "per_thread": cppyy_cuda.per_thread}
        body, *arguments = (
            (passed, given[way](instance)) if way in given else (captured if way == "captured" else of_a_global,)
        )
        Target("gpu").gives(body, [instance.t(3)], *arguments, 3)
    except (*ERRORS, RuntimeError) as error:
        assert cuda.to_device(np.ones(1)).copy_to_host()[0] == 1  # The context lives on.
        return type(error).__name__, str(error)
    return None


WAYS = ["argument", "copy", "per_thread", "captured", "global"]


def in_turn(cases):
    """Pairs the first case with every way, and each other with one."""
    first, *others = cases
    return [(first, way) for way in WAYS] + [(name, WAYS[n % len(WAYS)]) for n, name in enumerate(others)]


@pytest.mark.parametrize("name, way", in_turn(REFUSED))
def test_a_word_that_goes_straight_to_an_address_is_refused(name, way):
    assert "finds behind" in isolated(outcome, *REFUSED[name], way)[1]


@pytest.mark.parametrize("name, way", in_turn(STOPPED))
def test_a_word_that_mixes_with_pointers_is_named_if_a_thread_follows_it(name, way):
    kind, text = isolated(outcome, *STOPPED[name], way)
    assert kind == "RuntimeError"
    assert "was about to follow a pointer to host memory" in text


@pytest.mark.parametrize("name, way", in_turn(NOT_FOLLOWED))
def test_the_checked_build_gives_the_value_if_no_thread_follows_the_word(name, way):
    assert isolated(outcome_of_the_checked_build, *NOT_FOLLOWED[name], way) is None


def outcome_of_the_checked_build(*given):
    with mock.patch.object(address_checks, "checked", wraps=address_checks.checked) as checked:
        result = outcome(*given)
    assert checked.call_count == 1
    return result


def later_rows():
    return cpp(f"{COMMON}\nstruct H {{ {LATER} double t(int i) const {{ return rows[i].data[0]; }} }};").H()


def test_a_ufunc_stops_only_for_the_elements_that_follow_the_word():
    function = cppyy_cuda.ufunc(later_rows().t, target="cuda")
    for _ in range(2):
        assert function(np.arange(3)).tolist() == [1, 2, 3]
        with pytest.raises(RuntimeError, match="Row::data"):
            function(np.arange(4))


def test_a_ufunc_that_could_not_fail_fills_the_elements_that_come_to_follow_the_word():
    h = later_rows()
    function, mapped = cppyy_cuda.ufunc(h.t, target="cuda", errors="nan"), cppyy.ll.cast["size_t"](h.rows[3].data)
    indices, h.rows[3].data = cuda.to_device(np.arange(4, dtype=np.int32)), h.rows[0].data
    for _ in range(2):
        assert function(indices).copy_to_host().tolist() == [1, 2, 3, 1]
    h.rows[3].data = cppyy.ll.cast["double*"](mapped)
    np.testing.assert_array_equal(function(indices).copy_to_host(), [1, 2, 3, np.nan])


def test_a_kernel_goes_back_to_its_ordinary_build_once_the_word_is_gone():
    h, out = later_rows(), np.zeros(1024)

    @cuda.jit
    def kernel(out, h):
        out[cuda.grid(1)] = h.t(cuda.grid(1) % 3)

    with mock.patch.object(HostRanges, "update", autospec=True, side_effect=HostRanges.update) as update:
        kernel[1, 1024](out, h)
        assert out[-4:].tolist() == [1, 2, 3, 1] and update.called
        update.reset_mock()
        h.rows[3].data, h.rows[0].data[0] = h.rows[0].data, 7
        kernel[1, 1024](out, h)
        assert out[-4:].tolist() == [7, 2, 3, 7] and not update.called


def test_code_that_cannot_have_a_checked_build_is_refused():
    ns = cpp(COMMON + "size_t packed = far() << 16; double t(int i) { return either(packed >> 16, i); }")

    def body(out, i):
        out[0] = ns.t(i)

    other = cuda.CUSource('extern "C" __device__ int unused() { return 0; }')
    Target("gpu").refuses(body, "link=", "packed", args=(3,), link=[other])
    with pytest.raises(ERRORS, match="frozen into its code"):
        _ = cppyy_cuda.compile(lambda i: ns.t(i), (numba.int32,), device=True).ptx


@pytest.mark.parametrize(
    "name", ["in an array beside a pointer", "in a node beside pointers", "compressed, and through the heap"]
)
def test_exported_code_is_refused_for_an_address_in_an_integer(name):
    members, expression = STOPPED[name]
    ns = cpp(
        f"{COMMON}\nstruct H {{ {members} double t(int i) const {{ return {expression}; }} }} holder; double t(int i) {{ return holder.t(i); }}"
    )
    with pytest.raises(ERRORS, match="frozen"):
        _ = cppyy_cuda.compile(lambda i: ns.t(i), (numba.int32,), device=True).ptx


def test_an_asynchronous_copy_from_an_address_in_an_integer_is_refused():
    ns = cpp("""#include <cstddef>
        size_t address = size_t(new double(1));
        __device__ double staged() {
            __shared__ double stage;
            asm volatile("{ .reg .b64 to; cvta.to.shared.u64 to, %0; cp.async.ca.shared.global [to], [%1], 8; cp.async.wait_all; }" :: "l"(&stage), "l"(address) : "memory");
            return stage;
        }""")

    def body(out):
        out[0] = ns.staged()

    Target("gpu").refuses(body, "address")


def staged_from_a_packed_address(is_followed):
    """Gives what an asynchronous copy reads from an array, or else from a host's packed address, or the error."""
    ns = cpp("""#include <cstddef>
        size_t packed = size_t(new double(1)) << 16;
        __device__ double staged(const double* given, bool is_followed) {
            __shared__ double stage;
            const double* from = is_followed ? (const double*)(packed >> 16) : given;
            asm volatile("{ .reg .b64 to; cvta.to.shared.u64 to, %0; cp.async.ca.shared.global [to], [%1], 8; cp.async.wait_all; }" :: "l"(&stage), "l"(from) : "memory");
            return stage;
        }""")

    @cuda.jit
    def kernel(out, given, is_followed):
        out[0] = ns.staged(given, is_followed)

    try:
        kernel[1, 1](out := np.zeros(1), np.array([2.5]), is_followed)
    except RuntimeError as error:
        return str(error)
    return out[0]


def test_an_asynchronous_copy_from_a_computed_address_is_checked():
    assert isolated(staged_from_a_packed_address, False) == 2.5
    assert "was about to follow a pointer to host memory" in isolated(staged_from_a_packed_address, True)


def test_stale_addresses_in_padding_refuse_no_code():
    ns = cpp(
        """#include <cstring>
        #include <map>
        #include <string>
        std::map<int, std::string> names{{1, "one"}, {2, std::string(40, 'x')}};
        void soil() {
            void* stale = &names;
            std::memcpy(names[1].data() + 8, &stale, 8);
            names[2].resize(20);
            std::memcpy(names[2].data() + 24, &stale, 8);
        }
        int t(int i) { return names.find(i)->second.size(); }"""
    )
    ns.soil()

    def body(out, i):
        out[0] = ns.t(i)

    out = np.zeros(1)
    cuda.jit(body)[1, 1](out, 2)
    assert out[0] == 20
    assert ".func" in cppyy_cuda.compile(lambda i: ns.t(i), (numba.int32,), device=True).ptx


@pytest.mark.parametrize("name", HARMLESS)
def test_other_words_neither_refuse_nor_delay_a_launch(name, monkeypatch):
    members, expression = HARMLESS[name]
    instance = cpp(f"{COMMON}\nstruct H {{ {members} double t(int i) const {{ return {expression}; }} }};").H()
    check, doubts = hidden_addresses.suspects, []
    monkeypatch.setattr(hidden_addresses, "suspects", lambda *given: doubts.extend(check(*given)) or [])

    def body(out, h, i):
        out[0] = h.t(i)

    with recording_programs() as programs:
        Target("gpu").gives(body, [instance.t(3)], instance, 3)
    assert programs[-1].effects.strays
    assert not doubts and not programs[-1].effects.computed_from


def test_what_follows_the_head_of_a_map_is_not_taken_for_a_pointer_in_its_nodes():
    members = "struct Item { long n; const double* p; }; std::map<int, Item> all{{3, {1, own}}}; size_t id = far();"
    assert isolated(outcome, members, "all.find(i)->second.p[i]", "argument") is None


def test_a_copy_is_refused_after_the_host_has_unmapped_what_its_integer_points_to():
    ns = cpp(COMMON + "struct H { size_t address; double t(int i) const { return either(address, i); } };")
    with mmap.mmap(-1, 1 << 26) as memory:
        h = ns.H()
        h.address = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + (1 << 20)
        copy = cppyy_cuda.to_device(h)

    def body(out, h, i):
        out[0] = h.t(i)

    Target("gpu").refuses(body, "finds behind", args=(copy, 2))


def test_an_integer_may_hold_an_address_on_the_device_and_is_checked_at_each_launch():
    ns = cpp(COMMON + "struct H { size_t address; double t(int i) const { return either(address, i); } };")
    array, out, h = cuda.to_device(np.arange(10.0, 14.0)), np.zeros(1), ns.H()

    @cuda.jit
    def kernel(out, h, i):
        out[0] = h.t(i)

    h.address = array.__cuda_array_interface__["data"][0]
    kernel[1, 1](out, h, 2)
    assert out[0] == 12
    h.address = ns.far()
    with pytest.raises(ERRORS, match="finds behind"):
        kernel[1, 1](out, h, 2)


@pytest.mark.parametrize("row", [2, 3])
def test_a_graph_replays_the_checked_build(row, tmp_path):
    script = f"""
        import cppyy_cuda, cppyy, numpy as np
        from cuda.bindings import driver
        from numba import cuda
        cppyy.cppdef({COMMON + "struct H { " + LATER + " double t(int i) const { return rows[i].data[0]; } };"!r})

        @cuda.jit
        def kernel(out, h, i):
            out[0] = h.t(i)

        out, copy = cuda.to_device(np.zeros(1)), cppyy_cuda.to_device(cppyy.gbl.H())
        handle = int((stream := cuda.stream()).handle)
        driver.cuStreamBeginCapture(handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        kernel[1, 1, stream](out, copy, {row})
        _, graph = driver.cuGraphInstantiate(driver.cuStreamEndCapture(handle)[1], 0)
        kernel[1, 1](out, copy, 0)
        driver.cuGraphLaunch(graph, handle)
        stream.synchronize()
        print("got", out.copy_to_host()[0])
        """
    done = run_python(script, tmp_path, check=False)
    if row == 2:
        assert "got 3.0" in done.stdout, done.stderr
    else:
        assert "It comes from H::Row::data" in done.stderr and "CUDA_ERROR_ASSERT" in done.stderr
