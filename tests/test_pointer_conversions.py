"""An integer that the C++ makes a pointer of is marked, so that a launch knows which numbers may be addresses."""

import cppyy
import numba
import numpy as np
import pytest
from isolation import isolated
from support import Target, cpp, cuda, recording_programs
from test_hidden_addresses import COMMON, outcome

import cppyy_cuda
from cppyy_cuda.launch import hidden_addresses

pytestmark = pytest.mark.gpu
HELPERS = """#include <bit>
#include <cassert>
#include <cstdarg>
#include <cstdint>
#include <string>
#include <unordered_map>
__attribute__((noinline)) Link* keep(Link* next, const double* data) { return new Link{next, data}; }
double kept(const double* p, int i) { Link* l = keep(nullptr, p); for (int k = 0; k < i; ++k) l = keep(l, own);
                                      while (l->next) l = l->next; return l->data[i]; }
__attribute__((noinline)) size_t same(size_t word) { return word; }
typedef const double* Pointer; typedef Pointer Again; using Used = const double*;
typedef struct Row { double v[4]; } Row, *RowPointer;
enum class Handle : size_t {};
template <class S> long of_a_field(S& s) { return long((char*)s.field); }
union Pun { size_t word; const double* pointer; };
template <class P, class W> P generic(W w) { return reinterpret_cast<P>(w); }
template <class T, class W> const T* to(W w) { return (const T*)w; }
template <class T> struct Tagged { uintptr_t bits; T* get() const { return reinterpret_cast<T*>(bits >> 16); } };
struct Made { size_t w; Pointer member = (Pointer)w, listed; Made(size_t w) : w(w), listed((Pointer)w) {} };
auto lambda = [](size_t w) { return (Pointer)w; };
template <class R> R referred(size_t& w) { return reinterpret_cast<R>(w); }
template <class T, class P> constexpr const T* upcast(const P& p) { return (const T*)p; }
struct First { long a = 1; }; struct Second { long b = 2; }; struct Both : First, Second {};
struct Converts { Pointer p; operator Pointer() const { return p; } };
template <class T> double twice(T x) { return 2 * x; }
template <class T> double called(T x) { return ((double (*)(T))(void*)&twice<T>)(x) + ((double (*)(T))twice<T>)(x); }
template <class T> auto declared(T w) -> decltype((Pointer)w);
template <class T> auto declared(T w) -> decltype((Pointer)w) { return (Pointer)w; }
constexpr Pointer folded() { Pun u{.pointer = own}; return u.pointer; }
template <class P> P cast_to(size_t w) { return (P)(w >> 16); }
template <class P> struct Packed { size_t bits; P get() const { return P(bits >> 16); } };
template <class Traits> auto by_traits(size_t w) { return (typename Traits::pointer)w; }
struct Value { int tag; union { size_t number; Pointer text; }; };
struct Boxed { union Payload { size_t bits; Pointer at; } payload; size_t word; };
__attribute__((noinline)) void copy(void* to, const void* from, size_t n) { memcpy(to, from, n); }
struct __attribute__((packed)) Header { char kind; size_t length; size_t bits : 40; };
struct Viewed { const size_t* at; Viewed(const size_t& n) : at(&n) {} };
template <class T> T of_a_header(const Header& h) { return T(h.length) + (T)h.bits + T(h.bits); }
template <class T> bool is_a_view(const size_t& n) { return T(n).at == &n && ((T)n).at == &n; }
template <class T, size_t N> struct Sized { std::array<int, T(N)> all() const; };
template <class T, size_t N> std::array<int, T(N)> Sized<T, N>::all() const { return std::array<int, T(N)>{int(T(N))}; }
template <class... T> double each_of(size_t n) { return (... + T(n)); }
template <class T> constexpr T halved(size_t n) { return T(n) / 2; }
double listed(int n, ...) { va_list all; va_start(all, n); double r = *(Pointer)va_arg(all, size_t); va_end(all); return r; }
"""
# Each makes a pointer of `w >> 16`.
FORMS = {
    "reinterpret_cast": "reinterpret_cast<const double*>(w >> 16)",
    "an alias of an alias": "(Again)(w >> 16)",
    "a functional cast": "Used(w >> 16)",
    "a struct's alias": "RowPointer(w >> 16)->v",
    "to an array": "*(const double (*)[4])(w >> 16)",
    "an enumeration": "reinterpret_cast<Pointer>(Handle(w >> 16))",
    "bit_cast": "std::bit_cast<const double*>(w >> 16)",
    "memcpy": "[&] { size_t a = w >> 16; Pointer p; std::memcpy(&p, &a, sizeof p); return p; }()",
    "memcpy with casts": "[&] { size_t a = w >> 16; Pointer p; memcpy((char*)&p, (const void*)&a, 8); return p; }()",
    "a union": "[&] { Pun u; u.word = w >> 16; return u.pointer; }()",
    "an anonymous union": "[&] { union { size_t n; Pointer q; }; n = w >> 16; return q; }()",
    "a punned address": "[&] { size_t a = w >> 16; return *(const double**)&a; }()",
    "a punned reference": "[&] { size_t a = w >> 16; return reinterpret_cast<const double*&>(a); }()",
    "a template of both types": "generic<Pointer>(w >> 16)",
    "a template of the operand": "to<double>(w >> 16)",
    "a template's member": "Tagged<double>{w}.get()",
    "a default initialiser": "Made(w >> 16).member",
    "a member initialiser": "Made(w >> 16).listed",
    "a global lambda": "lambda(w >> 16)",
    "a cast to a template's parameter": "cast_to<Pointer>(w)",
    "a functional cast to one": "Packed<const Pointer>{w}.get()",
    "a cast to a dependent name": "by_traits<std::pointer_traits<Pointer>>(w >> 16)",
    "an anonymous union in the heap": "[&] { std::list<Value> l(i); l.back().number = w >> 16; return l.back().text; }()",
    "a union in another object": "[&] { Boxed b; b.payload.bits = w >> 16; return b.payload.at; }()",
    "a punned member": "[&] { Boxed b; b.word = w >> 16; return *(Pointer*)&b.word; }()",
    "a copy through void pointers": "[&] { size_t a = w >> 16; Pointer p; copy(&p, &a, 8); return p; }()",
    "a copy into a struct": "[&] { size_t a[2] = {0, w >> 16}; Link l; memmove(&l, a, 16); return l.data; }()",
    "a copy between structs": "[&] { struct { size_t a, b; } s{0, w >> 16}; Link l; memcpy(&l, &s, 16); return l.data; }()",
    "a choice of it or a pointer's integer": "(Pointer)(i > 3 ? size_t(own) : w >> 16)",
    "after the heap": "[&] { std::list<size_t> l(i, w >> 16); return (Pointer)l.back(); }()",
}  # fmt: skip
# Each has the members of a class, and an expression for an address that they encode.
BYTES = "std::vector<unsigned char> b = std::vector<unsigned char>(32); H() { size_t a = far()"
ENCODINGS = {
    "a word among bytes": (BYTES + " << 16; memcpy(&b[24], &a, 8); }", "((const size_t*)b.data())[i] >> 16"),
    "bytes": (BYTES + "; memcpy(&b[0], &a, 8); }", "[&] { size_t a = 0; for (int k = i + 4; k >= 0; --k) a = a << 8 | b[k]; return a; }()"),
    "decimal text": ("std::string s = std::to_string(far());", "[&] { size_t a = 0; for (char c : s) a = a * 10 + (c - '0'); return a; }()"),
    "halves": ("unsigned high, unused, low; H() { size_t a = far(); high = a >> 32; low = a; }", "size_t(high) << 32 | low"),
    "swapped bytes": ("size_t w = __builtin_bswap64(far());", "__builtin_bswap64(w)"),
    "a remainder": ("size_t w = far() + 3 * ((1ul << 48) + 5);", "w % ((1ul << 48) + 5)"),
    "a scaled double": ("double w = far() / 4.0;", "size_t(w * 4)"),
    "single bits": ("size_t w = ~far();", "[&] { size_t a = 0; for (int k = 0; k < 45 + i; ++k) if (!(w >> k & 1)) a += 1ul << k; return a; }()"),
    "a word from the heap": ("size_t w = far() << 16;", "std::list<size_t>(i, w).back() >> 16"),
}  # fmt: skip
NUMBERS = """std::vector<int> v{1, 2, 3, 4}; size_t seed = 0x9e3779b97f4a7c15; std::string text = "a rather long name of a thing";
    std::vector<long> times{1700000000000, 1700000000500, 1700000001700};"""
# None of these can follow what it computes from `NUMBERS`.
ORDINARY = {
    "a seed's hashes in a map": "std::map<size_t, int> m; for (int k = 0; k < i; ++k) m[seed * k ^ seed >> 7] = k; return m.rbegin()->second;",
    "timestamps in a map": "std::map<long, int> m; for (long t : times) m[t / 1000] += i; return m.begin()->second;",
    "keys of two halves": "std::map<size_t, int> m; for (int k = 0; k < i; ++k) m[size_t(v[k]) << 32 | v[k + 1]] = k; return m.size();",
    "hashes of strings": "std::unordered_map<std::string, int> m{{text, i}}; return m.at(text);",
    "sizes": "return std::list<size_t>(i, (v[3] >> 1) * text.size() + 1).back();",
    "a checksum of bytes that are read as words": "return std::list<size_t>(i, ((const size_t*)text.data())[i - 2] * 31 + i).back() >> 32;",
    "a pointer that is never followed": "Pointer volatile id = (Pointer)(seed >> v[i]); return size_t(id) % 1000;",
    "an aligned pointer": "char* b = new char[99]; uintptr_t p = (uintptr_t)b; p = (p + v[1] * 8 - 1) & ~uintptr_t(15); *(double*)p = i;"
                          "return *(double*)p + std::list<size_t>{seed * i}.size();",
    "a cast to a template's number": "return std::list<size_t>(i, cast_to<size_t>(seed * i)).back() % 1000;",
    "a tagged union of small numbers": "std::list<Value> l(i); l.front().number = v[i] * 3; l.back().text = new double[4]{1, 2, 3, 4}; return l.front().number + l.back().text[i];",
    "copies of numbers, with casts": "size_t h[2] = {seed * i, 1}; std::list<size_t> l(i); memcpy((void*)&l.back(), (const void*)h, i + 5); return l.back() % 1000;",
    "a copy of a struct": "const Link from{nullptr, own}; Link to; memcpy(&to, &from, sizeof to); return to.data[i] + std::list<size_t>(i, seed * i).back() % 1000;",
    "numbers as user data": "std::list<void*> l{(void*)(intptr_t)(i + 1), (void*)-1}; return (intptr_t)l.front() + v[0];",
}  # fmt: skip
# The marks must leave the meaning of each as it is. `w` is the address of `own`.
UNCHANGED = [
    "referred<Pointer&>(w) += 1; reinterpret_cast<Pointer&>(w) += 1; (Pointer&)w += 1; return *(Pointer)w;",
    "static constexpr Both d{}; constexpr long b = upcast<Second>(&d)->b; return b + upcast<double>(Converts{own})[i] + *upcast<double>(own);",
    "return called(i) + declared(w)[i] + listed(1, w) + !upcast<int>(nullptr);",
    "struct { size_t tag : 16, at : 48; } s{1, w}; return ((Pointer)s.at)[i];",
    "struct { int field : 5; } narrow{-3}; struct { long field : 48; } wide{-5}; return of_a_field(narrow) * of_a_field(wide);",
    "auto f = [](auto... x) { return (... + *(Pointer)x); }; return f(w, own, Converts{own + 1}, Handle(w + 16));",
    "size_t a[2] = {w, w + 8}; int k = 0; double first = *(Pointer)a[k++]; return first + *(Pointer)a[k++] + k;",
    "Pun u; u.pointer = own; Pointer& r = u.pointer; ++r; u.pointer++; return **&u.pointer + sizeof(u.pointer[0]);",
    "constexpr Pointer p = folded(); return p[i] + folded()[1];",
    "static size_t none = 0; static Pointer p = (Pointer)none; return i < 9 ? 1.0 + !p : throw (void*)w;",
    "assert(*(Pointer)w == 1); size_t at = size_t(&w); return ((Pointer)*(size_t*)at)[i];",
    "double sum = *(Pointer)\n\n(w\n + 8) + *reinterpret_cast<Pointer>(same(0), w); return sum + *(Pointer)++(w += 7);",
    "Pointer p, two[2]; void* r = memcpy(&p, &w, 8); ::memcpy(two + 1, (char*)&w, sizeof(void*)); return p[i] + *two[1] + (r == &p);",
    "Header h[2] = {{}, {'a', 7, 9}}; return of_a_header<double>(h[i - 2]) + is_a_view<Viewed>(w);",
    "constexpr int k = halved<int>(8); return k + Sized<int, 2>().all()[0] + each_of<int, float>(i) + halved<double>(i);",
    "Boxed* none = nullptr; Boxed b; b.payload.at = own; Pointer& r = b.payload.at; ++r; ++b.payload.at; return *r + (size_t)&none->payload.at;",
]


@pytest.mark.parametrize(
    ("members", "pointer"),
    [("size_t w = far() << 16;", form) for form in FORMS.values()]
    + [(members, f"(Pointer)({address})") for members, address in ENCODINGS.values()],
    ids=[*FORMS, *ENCODINGS],
)
def test_a_computed_address_that_goes_through_the_heap_stops_by_name(members, pointer):
    kind, text = isolated(outcome, members, f"kept({pointer}, i)", "argument", HELPERS)
    assert kind == "RuntimeError"
    assert "was about to follow a pointer to host memory that was not copied. It comes from H" in text


def agrees_with_no_checks(ns):
    def body(out, i):
        out[0] = ns.t(i)

    with recording_programs() as programs:
        Target("gpu").gives(body, [ns.t(3)], 3)
    assert not programs[-1].effects.computed_from


@pytest.mark.parametrize("name", ORDINARY)
def test_numbers_that_stay_numbers_need_no_checks_and_can_be_exported(name):
    ns = cpp(f"{COMMON}{HELPERS}{NUMBERS} double t(int i) {{ {ORDINARY[name]} }}")
    agrees_with_no_checks(ns)
    assert ".func" in cppyy_cuda.compile(lambda i: ns.t(i), (numba.int32,), device=True).ptx


@pytest.mark.parametrize("body", UNCHANGED, ids=range(len(UNCHANGED)))
def test_a_mark_changes_no_value(body):
    agrees_with_no_checks(cpp(f"{COMMON}{HELPERS} double t(int i) {{ size_t w = same(size_t(own)); {body} }}"))


UNMARKED = """struct Node { Node* next; const double* data; };
__device__ __noinline__ Node* link(Node* next, unsigned long data) { return new Node{next, (const double*)data}; }
__device__ const double* oldest(unsigned long data, long i) {
    Node* n = link(nullptr, data); for (int k = 0; k < i; ++k) n = link(n, 0); while (n->next) n = n->next; return n->data; }
"""


def launch_unmarked(word, expression):
    """Gives what `cudadef` code makes of a host's word `w`, or the error, and the words that the launch suspects."""
    cppyy.cppdef(f"{COMMON} struct H {{ size_t w = {word}; }};")
    cppyy_cuda.cudadef(
        f"{UNMARKED} __device__ double t(unsigned long w, const double* a, long i) {{ return {expression}; }}"
    )
    check, suspects, out = hidden_addresses.suspects, [], np.zeros(1)
    hidden_addresses.suspects = lambda *given: suspects.extend(found := check(*given)) or found

    @cuda.jit
    def kernel(out, h, a, i):
        out[0] = cppyy.gbl.t(h.w, a, i)

    try:
        kernel[1, 1](out, cppyy.gbl.H(), np.arange(8.0), 3)
    except RuntimeError as error:
        return str(error), len(suspects)
    return out[0], len(suspects)


@pytest.mark.parametrize(
    ("word", "expression"),
    [
        ("far() << 16", "oldest(w >> 16, i)[i]"),
        ("mapped() / 8", "oldest(w * 8, i)[i]"),
        ("far() + (1ul << 47)", "oldest(w - (1ul << 47), i)[i]"),
        ("far() << 16", "((const double*)((unsigned long)oldest(w, i) >> 16))[i]"),
        ("far() << 16", "((const char*)(w >> 16))[i]"),
    ],
)
def test_cudadef_code_has_no_marks_and_still_stops_by_name(word, expression):
    text, _ = isolated(launch_unmarked, word, expression)
    assert "was about to follow a pointer to host memory that was not copied. It comes from H" in text


@pytest.mark.parametrize(
    ("word", "expression", "value"),
    [
        ("0x9e3779b97f4a7c15", "a[w * 3 % 7]", 0x9E3779B97F4A7C15 * 3 % 2**64 % 7),
        ("40", "(unsigned long)oldest(w * i, i)", 120),
    ],
)
def test_an_index_or_a_small_number_in_cudadef_code_needs_no_checks(word, expression, value):
    assert isolated(launch_unmarked, word, expression) == (value, 0)


@pytest.mark.parametrize("form", ["(Pointer)(w >> 16)", "std::bit_cast<Pointer>(w >> 16)"])
def test_a_conversion_in_a_table_with_many_casts_is_found(form):
    rows = ", ".join(["(Pointer)own"] * 600)
    table = f"[&] {{ Pointer table[] = {{{rows}, {form}}}; return table[597 + i]; }}()"
    _, text = isolated(outcome, "size_t w = far() << 16;", f"kept({table}, i)", "argument", HELPERS)
    assert "was about to follow a pointer to host memory that was not copied. It comes from H" in text


def test_a_union_in_a_table_with_many_of_its_members_is_found():
    rows = ", ".join(["plain.pointer"] * 600)
    unions = "Pun plain{.pointer = own}, u{.word = w >> 16};"
    table = f"[&] {{ {unions} Pointer table[] = {{{rows}, u.pointer}}; return table[597 + i]; }}()"
    _, text = isolated(outcome, "size_t w = far() << 16;", f"kept({table}, i)", "argument", HELPERS)
    assert "was about to follow a pointer to host memory that was not copied. It comes from H" in text
