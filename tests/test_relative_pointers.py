"""A self-relative pointer works within its own allocation, and is refused by name where it leads to another."""

import numba
import pytest
from isolation import isolated
from support import ERRORS, cpp, skip_without_header
from test_hidden_addresses import COMMON, in_turn, outcome

import cppyy_cuda

pytestmark = pytest.mark.gpu
HELPERS = """#include <cstdint>
#include <string>
template <class T> struct Relative {
    long distance = 0;
    void set(const void* to) { distance = (const char*)to - (const char*)this; }
    const T* get() const { return (const T*)((const char*)this + distance); }
};
template <class T> struct Offset {
    uintptr_t distance = 1;
    Offset(const T* to = nullptr) { *this = to; }
    Offset(const Offset& other) { *this = other.get(); }
    void operator=(const T* to) { distance = to ? uintptr_t(to) - uintptr_t(this) : 1; }
    __attribute__((noinline)) const T* get() const { return (const T*)((uintptr_t(this) + distance) & -uintptr_t(distance != 1)); }
};
struct Node { double value; Relative<Node> next; };
Node pool[3];
struct Last { double first[5] = {}; Relative<double> to; };
"""
# Each has the members of a class, and an expression for its method `t(long i)`.
LEADS_OUT = {
    "a member": ("Relative<double> r; H() { r.set((void*)far()); }", "r.get()[i]"),
    "to a mapping": ("int n = 1; Relative<double> r; H() { r.set((void*)mapped()); }", "r.get()[i]"),
    "to a variable": ("Relative<double> r; H() { r.set(own); }", "r.get()[i]"),
    "to text": ('long n = 1; Relative<char> r; H() { r.set(strdup("abcdef")); }', "r.get()[i]"),
    "to a function": ("long n = 1; static double f(long i) { return i; } Relative<char> r; H() { r.set((void*)&f); }", "((double (*)(long))r.get())(i)"),
    "between the nodes of a map": ("std::map<int, Node> all; H() { all[3].next.set(&all[1]); }", "all.find(i)->second.next.get()->value"),
    "to distant text, from the start of its struct": ('long n = 1, offset = "abcdef" - (char*)this;', "((const char*)this + offset)[i]"),
    "to a field": ("Relative<Link> r; H() { r.set(new Link{nullptr, own}); }", "r.get()->data[i]"),
    "behind a pointer": ("Relative<double>* r = new Relative<double>; H() { r->set((void*)far()); }", "r->get()[i]"),
    "in a vector": ("std::vector<Relative<double>> r{4}; H() { r[3].set((void*)far()); }", "r[i].get()[i]"),
    "by integers": ("Offset<double> r{(double*)far()};", "r.get()[i]"),
    "copied in the kernel": ("Offset<double> r{(double*)far()};", "Offset<double>(r).get()[i]"),
    "kept in the heap": ("Relative<double> r; H() { r.set((void*)far()); }", "std::list<const double*>(i, r.get()).back()[i]"),
    "from the start of its struct": ("long n = 1, offset = far() - size_t(this);", "((const double*)((const char*)this + offset))[i]"),
    "nearer than its struct is long": ("std::unique_ptr<Last> l{new Last}; H() { l->to.set((char*)l.get() + 64); }", "*l->to.get()"),
    "a list of separate nodes": ("Node head; H() { head.next.set(new Node{2}); }",
                                 "[&] { const Node* n = &head; double sum = 0; while (n->next.distance && sum < i) sum += (n = n->next.get())->value; return sum; }()"),
    "a list that starts with its head": ("struct N { double v; Offset<N> next; } head{1, new N{2}};",
                                         "[&] { double sum = 0; for (const N* n = &head; n; n = n->next.get()) sum += n->v; return sum; }()"),
    "a late link to afar": ("Node* all = pool; H() { all[0].next.set(all + 1); all[1].next.set(all + 2); all[2].next.set(new Node{}); }",
                            "[&] { const Node* n = all; for (long k = 0; k < i; ++k) n = n->next.get(); return n->value; }()"),
}  # fmt: skip
STAYS_IN = {
    "forwards": ("Relative<double> r; double v[4] = {1, 2, 3, 9}; H() { r.set(v); }", "r.get()[i]"),
    "backwards": ("double v[4] = {1, 2, 3, 9}; Offset<double> r{v};", "Offset<double>(r).get()[i]"),
    "to the end": ("Relative<double> r; double v[4] = {1, 2, 3, 9}; H() { r.set(v + 4); }", "r.get()[-i]"),
    "null": ("Offset<double> r;", "r.get() ? r.get()[i] : 5"),
    "from the start of its struct": ("long a = 1, b = 2, offset = 24; double v = 7;", "*(const double*)((const char*)this + offset)"),
    "a list in one allocation, with large counts": (
        "struct Item { long count; Relative<Item> next; }; Item* all = new Item[4]{{70000}, {80000}, {-90000}, {1700000000000}}; H() { for (int k = 0; k < 3; ++k) all[k].next.set(all + k + 1); }",
        "[&] { const Item* n = all; for (long k = 0; k < i; ++k) n = n->next.get(); return n->count; }()"),
    "a table of offsets from a buffer's start": ("size_t* all = new size_t[6]{40, 40, 40, 40, 40, 77};", "*(size_t*)((char*)all + all[i])"),
    "an index that a test guards": ('char text[16] = "abcdef"; size_t n = 4000;', "n < sizeof text ? text[n] : i"),
    "a small buffer that has spilled": ("size_t used = 5000; alignas(8) char small[64] = {}; std::vector<double> large{1, 2};",
                                        "used <= 64 ? *(const double*)(small + used - 8) : large.back()"),
    "an offset that is clamped": ("size_t n = 5000; char text[16] = {};", "text[std::min<size_t>(n, 16) - 8] + i"),
    "a record that is cut short": ("size_t size = 5000, total = 24; double v = 1;", "size + 16 > total ? -1 : ((const H*)((const char*)this + size))->v"),
    "indices among other numbers": ('struct { char name[24] = "abc"; size_t length = 3; } items[4]; size_t id = 5000;', "items[i].name[items[i].length - 1]"),
    "a position less another": ("alignas(8) char window[16] = {}; size_t position = 70008, start = 70000;", "*(const double*)(window + (position - start)) + i"),
    "a string's size": ("std::string text = std::string(4000, 'a'), word = \"abcdefghij\";",
                        "*(const volatile short*)(text.data() + text.size() - 2) + word.back()"),
    "an offset from another pointer": ("char* arena = (char*)calloc(9000, 1); size_t offset = 8000;", "*(double*)(uintptr_t(arena) + offset) + i"),
}  # fmt: skip


@pytest.mark.parametrize("name, way", in_turn(LEADS_OUT))
def test_a_pointer_to_another_allocation_is_refused(name, way):
    assert "to its own address, as an offset_ptr does" in isolated(outcome, *LEADS_OUT[name], way, HELPERS)[1]


@pytest.mark.parametrize("name, way", [*in_turn(STAYS_IN), ("a list in one allocation, with large counts", "copy")])
def test_a_pointer_within_its_allocation_and_a_mere_offset_give_the_value(name, way):
    assert isolated(outcome, *STAYS_IN[name], way, HELPERS) is None


def test_an_object_that_each_thread_changes_is_refused_too():
    members = "mutable long calls = 1; Relative<double> r; H() { r.set((void*)far()); }"
    assert "offset_ptr" in isolated(outcome, members, "(calls += i) + *r.get()", "per_thread", HELPERS)[1]


def test_strings_that_each_thread_sorts_are_no_relative_pointers():
    members = "mutable std::vector<std::string> all{std::string(5000, 'b'), \"c\", std::string(300, 'a'), \"aa\"};"
    expression = "std::sort(all.begin(), all.end()), all[i - 1].size()"
    assert isolated(outcome, members, f"({expression})", "per_thread", "#include <algorithm>\n" + HELPERS) is None


def test_exported_code_is_refused_too():
    ns = cpp(COMMON + HELPERS + "Relative<double> r; double t(int i) { return r.get()[i]; }")
    ns.r.set(ns.own)
    with pytest.raises(ERRORS, match="offset_ptr"):
        _ = cppyy_cuda.compile(lambda i: ns.t(i), (numba.int32,), device=True).ptx


SEGMENT = """#include <boost/container/list.hpp>
#include <boost/container/vector.hpp>
#include <boost/interprocess/allocators/allocator.hpp>
#include <boost/interprocess/managed_external_buffer.hpp>
namespace ip = boost::interprocess;
template <class T> using Allocator = ip::allocator<T, ip::managed_external_buffer::segment_manager>;
long* buffer = (long*)memset(aligned_alloc(64, 1 << 16), 0, 1 << 16);
ip::managed_external_buffer segment(ip::create_only, buffer, 1 << 16);
struct Table {
    boost::container::vector<double, Allocator<double>> v{segment.get_segment_manager()};
    boost::container::list<long, Allocator<long>> l{segment.get_segment_manager()};
    Table() { for (int k = 0; k < 9; ++k) v.push_back(k * 1.5), l.push_back(k * 80000); }
    double sum() const { long sum = 0; for (long each : l) sum += each; return sum; }
};
"""


def test_boosts_containers_work_in_their_segment():
    skip_without_header("boost/interprocess/managed_external_buffer.hpp")
    members = "Table* table = segment.construct<Table>(ip::anonymous_instance)();"
    assert isolated(outcome, members, "table->v[i] + table->sum()", "argument", SEGMENT) is None


def test_a_distance_that_is_left_over_in_a_segment_is_refused_with_the_remedy():
    skip_without_header("boost/interprocess/managed_external_buffer.hpp")
    # From a mapped buffer down to the heap, the distance is beyond 32 bits and is no address in any Python.
    segment = SEGMENT.replace("aligned_alloc(64, 1 << 16)", "aligned_alloc(64, 1 << 26)")
    members = """Table* table = segment.construct<Table>(ip::anonymous_instance)();
        H() { buffer[4000] = long(sbrk(0)) - 2048 - long(buffer + 4000); }"""
    _, message = isolated(outcome, members, "table->sum()", "argument", "#include <unistd.h>\n" + segment)
    assert "zero that buffer" in message


@pytest.mark.parametrize("expression", ["table.v[i]", "table.sum()"])
def test_boosts_containers_are_refused_outside_their_segment(expression):
    skip_without_header("boost/interprocess/managed_external_buffer.hpp")
    assert "offset_ptr" in isolated(outcome, "Table table;", expression, "argument", SEGMENT)[1]
