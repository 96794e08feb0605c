"""A host address in an integer or behind a `void*` cannot be copied, so a kernel that may follow one says so by name."""

import ctypes
import mmap

import cppyy
import numpy as np
import pytest
from isolation import isolated
from support import ERRORS, Target, cpp, cuda, recording_programs

import cppyy_cuda
from cppyy_cuda.launch import hidden_addresses

pytestmark = pytest.mark.gpu
COMMON = """#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <vector>
const double own[4] = {1, 2, 3, 4};
size_t far() { return size_t(new double[4]{5, 6, 7, 8}); }
__attribute__((noinline)) double at(const double* p, int i) { return p[i]; }
double either(size_t address, int i) { return at(i > 3 ? own : (const double*)address, i); }
struct Link { Link* next; const double* data; };
__attribute__((noinline)) Link* push(Link* next, size_t data) { return new Link{next, (const double*)data}; }
double via_heap(size_t address, int i) { Link* l = push(nullptr, address); for (int k = 0; k < i; ++k) l = push(l, size_t(own));
                                         while (l->next) l = l->next; return l->data[i]; }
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
    "in a second base": ("struct A { virtual ~A() {} long a = 1; }; struct B { virtual size_t get() const = 0; }; "
                         "struct D : A, B { size_t address = far(); size_t get() const override { return address; } }; B* b = new D;", "either(b->get(), i)"),
}  # fmt: skip
STOPPED = {
    "in an array beside a pointer": (
        "double* unused = new double; size_t all[4] = {0, 0, 0, far()};",
        "either(all[i], i)",
    ),
    "through the heap": ("size_t address = far();", "via_heap(address, i)"),
    "in a copied vector": ("std::vector<size_t> all{0, 0, 0, far()};", "via_heap(std::vector<size_t>(all)[i], i)"),
    "behind a void pointer and through the heap": ("void* impl = new size_t(far());", "via_heap(*(size_t*)impl, i)"),
}
HARMLESS = {
    "numbers in a deque": ("std::deque<size_t> all = std::deque<size_t>(128, 8); H() { all.pop_back(); /* No slot is left uninitialised. */ } const double* p = own;", "via_heap(size_t(p), i) + *push(nullptr, all[i] * 0 + size_t(p))->data + std::vector<size_t>(all.begin(), all.begin() + i + 1)[i]"),
    "an address that is only a number": ("size_t id = far(), offset = 8; std::vector<char> text{1, 2, 3, 4, 5, 6, 7, 8, 9};", "text[offset] + (id & 7)"),
    "null": ("size_t address = 0; double* unused = new double;", "at(address ? (const double*)address : own, i)"),
    "a pointer beside an offset": ("size_t offset = 8; const char* text = strdup(\"abcdefghijk\"); void* unused = new int;", "text[offset]"),
    "numbers through the heap": ("std::vector<size_t> all{1, 2, 3, 1ul << 20}; const double* p = own;", "via_heap(size_t(p), i) + std::vector<size_t>(all)[i]"),
}  # fmt: skip


def outcome(members, expression, way):
    """Gives the class and the text of the error, or None if the device agrees with the host."""
    cppyy.cppdef(f"{COMMON}\nstruct H {{ {members} double t(int i) const {{ return {expression}; }} }}; H holder;")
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
    assert "kept in an integer or behind a void*" in text


@pytest.mark.parametrize("name", HARMLESS)
def test_other_words_neither_refuse_nor_delay_a_launch(name, monkeypatch):
    members, expression = HARMLESS[name]
    instance = cpp(f"{COMMON}\nstruct H {{ {members} double t(int i) const {{ return {expression}; }} }};").H()
    check, doubts = hidden_addresses.check, []
    monkeypatch.setattr(hidden_addresses, "check", lambda *given: doubts.extend(check(*given)) or [])

    def body(out, h, i):
        out[0] = h.t(i)

    with recording_programs() as programs:
        Target("gpu").gives(body, [instance.t(3)], instance, 3)
    assert programs[-1].effects.strays
    assert not doubts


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
