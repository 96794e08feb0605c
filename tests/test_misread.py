"""C++ that NVRTC accepts and would compile to something else gets the host's value or a refusal.

Beside each refusal are the neighbouring forms that NVRTC gets right, which must keep working.
"""

import pytest
from isolation import isolated, program
from support import Target, cpp

GUARD = """struct Guard { int* n; Guard(int* n) : n(n) { ++*n; } ~Guard() { --*n; } int get() const { return *n; } };
struct Pair { int a, b; };
struct Owner { Guard items[2]; Guard one; int* outside; Owner(int* n) : items{n, n}, one(n), outside(n) {} };
"""
VARIADIC = """#include <cstdarg>
struct First { long a = 1; virtual int other() { return 0; } };
struct Log { long b = 2; virtual int put(int n, ...) { return 0; } };
#define PUT int put(int n, ...) override { va_list l; va_start(l, n); int x = va_arg(l, int); va_end(l); return x + b; }
__attribute__((noinline)) int call(Log* log) { return log->put(1, 40); }
"""
CONVERTING = "struct R { int v; }; struct S { operator R() & { return {1}; } operator R() && { return {2}; } };\n"
RING = """struct Node { const Node* next; int v; };
int walk(const Node* node, int steps) { while (steps--) node = node->next; return node->v; }
"""
NEW = """#include <cstdlib>
#include <cstring>
void* operator new(size_t n) { return memset(malloc(n), 7, n); }
"""

AGREEING = {
    "integers with a mode": """typedef int i8 __attribute__((mode(QI))); typedef unsigned __attribute__((__mode__(__TI__))) wide;
        long t(int x) { return i8(x * 50) + 1000 * long((wide(x) << 100) * 5 >> 100) + sizeof(wide); }""",
    "a narrow literal beside a wide one": r"""long t(int x) { return ("\u2029" u"a")[x - 3]; }""",
    "a narrow escape beside a wide literal": r"""long t(int x) { return (U"a" "\xe9")[x - 2]; }""",
    "a reference to a member": GUARD + "long t(int n) { const Guard& g = Owner(&n).one; return n; }",
    "a reference through a pointer": GUARD + "long t(int n) { int& m = Owner(&n).outside[0]; return m; }",
    "a copy of an element": GUARD + "long t(int n) { int* const p = Owner(&n).items[0].n; return *p; }",
    "an element of what a reference gives": GUARD
    + "Owner& same(Owner& o) { return o; } long t(int n) { Owner o(&n); Guard& g = same(o).items[1]; return g.get(); }",
    "a temporary in each arm": GUARD + "long t(int n) { const Guard& g = n ? Guard(&n) : Guard(&n); return n; }",
    "a copy of an arm": GUARD + "long t(int n) { const int& m = n ? Owner(&n).outside[0] : 4; return m + n; }",
    "an element in a condition": GUARD
    + "bool is_set(const Guard& g) { return g.n; } long t(int n) { if (n && is_set(Owner(&n).items[0])) ++n; return n; }",
    "a member after a comma": GUARD + "long t(int n) { const Guard& g = (++n, Owner(&n).one); return n; }",
    "guards that a function returns as the elements": GUARD
    + "Guard lock(int* n) { return n; } long t(int n) { Guard all[] = {lock(&n), Guard{&n}, &n}; return n; }",
    "an element of a plain temporary": "struct P { int v[2] = {4, 5}; }; long t(int) { auto&& r = P().v[1]; return r; }",
    "guards as the elements": GUARD + "long t(int n) { Guard all[] = {Guard(&n), Guard(&n)}; return n; }",
    "guards as the members": GUARD
    + "struct Two { Guard a; int b; }; long t(int n) { Two two{Guard(&n), n}; return two.b; }",
    "a guard in the last element": GUARD + "long t(int n) { Pair p = {n, Guard(&n).get()}; return p.a * 10 + p.b; }",
    "a guard in a named aggregate": GUARD + "long t(int n) { Pair p = Pair{Guard(&n).get(), n}; return p.b; }",
    "an override of the first base": VARIADIC + "struct C : Log, First { PUT }; long t(int) { C c; return call(&c); }",
    "an explicit move": CONVERTING + "R f() { S s; return std::move(s); } long t(int) { return f().v; }",
    "no move from a reference": CONVERTING + "R f(S& s) { return s; } long t(int) { S s; return f(s).v; }",
    "another aggregate in a default initialiser": """struct X { int a, b; }; struct Y { int i; int n = X{3, i}.b; };
        long t(int x) { Y y{x + 2}; return y.n; }""",
    "a bit-field of its type's width": "struct A { char a; long b : 64; }; long t(int) { return sizeof(A); }",
    "constants in a ring": RING
    + "extern const Node b; const Node a{&b, 1}; const Node b{&a, 2}; long t(int x) { return walk(&a, x); }",
    "a table that points into itself": RING
    + "const Node all[2] = {{all + 1, 5}, {all, 6}}; long t(int x) { return walk(all, x); }",
    "a static sentinel": RING + "long t(int x) { static const Node end{&end, 5}; return walk(&end, x); }",
}
REFUSED = {
    "a reference to an element": (
        GUARD + "long t(int n) { const Guard& g = Owner(&n).items[0]; return n; }",
        "while a reference to its part lives",
    ),
    "a reference into an element": (
        GUARD + "long t(int n) { auto&& p{(Owner{&n}.items)[1].n}; return n; }",
        "while a reference to its part lives",
    ),
    "a loop over an element": (
        """#include <vector>
        struct Rows { std::vector<int> rows[2]{{1}, {2, 3}}; }; Rows make() { return {}; }
        long t(int sum) { for (int x : make().rows[1]) sum += x; return sum; }""",
        "while a reference to its part lives",
    ),
    "a guard in a variable": (
        GUARD + "long t(int n) { Pair p = {Guard(&n).get(), n}; return p.b; }",
        "before the later elements",
    ),
    "a guard in a member": (
        GUARD + "struct H { Pair p; H(int* n) : p{Guard(n).get(), *n} {} }; long t(int n) { return H(&n).p.b; }",
        "before the later elements",
    ),
    "a guard that is converted": (
        GUARD
        + """struct Seen { int n; Seen(const Guard& g) : n(g.get()) {} };
        long t(int n) { Seen all[2] = {Guard(&n), Guard(&n)}; return all[1].n; }""",
        "before the later elements",
    ),
    "an override of a second base": (
        VARIADIC + "struct C : First, Log { PUT }; long t(int) { C c; return call(&c); }",
        "lose the variable arguments",
    ),
    "an override of a virtual base": (
        VARIADIC + "struct M : virtual Log {}; struct C : M { PUT }; long t(int) { C c; return call(&c); }",
        "lose the variable arguments",
    ),
    "an implicit move": (CONVERTING + "R f() { S s; return s; } long t(int) { return f().v; }", "write std::move(s)"),
    "its own class in a default initialiser": (
        """struct Y { static Y same(Y y) { return y; } int i; int n = same(Y{2, i}).n; };
        long t(int x) { Y y{x}; return y.n; }""",
        "confuse the two objects",
    ),
    "a wide bit-field": (
        "struct A { char a; int b : 224; }; long t(int) { return alignof(A); }",
        "wider than its type",
    ),
    "a constexpr sentinel": (
        RING + "constexpr Node end{&end, 5}; long t(int x) { const Node* volatile at = &end; return walk(at, x); }",
        "cannot define: end at",
    ),
}


REFUSED |= {
    f"a reference to a part: {declaration}": (
        GUARD
        + f"""using Pairs = Guard[2]; using Ref = const Guard&; struct Holder {{ const Guard& g; }};
        template <class O> long in_a_template(int n) {{ {declaration}; return n; }}
        long t(int n) {{ return in_a_template<Owner>(n); }}""",
        "while a reference to its part lives",
    )
    for declaration in (
        "const auto& g = O(&n).items[0]",
        "const Guard& g = Pairs{&n, &n}[0]",
        "const Guard& g = n ? O(&n).one : O(&n).one",
        "const Guard& g = O(&n).*&O::one",
        "const Guard& g = static_cast<O&&>(O(&n)).one",
        "Ref g = (++n, O(&n).items[1])",
        "int &m = n, *const &p = O(&n).items[0].n",
        "Holder h{O(&n).items[0]}",
    )
}
REFUSED |= {
    f"a guard that is not named: {element}": (
        GUARD
        + f"""Guard lock(int* n) {{ return n; }} int look(const Guard& g = Guard(new int)) {{ return 1; }}
        long t(int n) {{ int all[] = {{{element}, n}}; return all[1]; }}""",
        "before the later elements",
    )
    for element in ("lock(&n).get()", "look(&n)", "look()")
}
# Each is the rest of a class `G`, whose temporaries point to the `n` that a later element reads.
WRITING_AT_THE_END = {
    "a method": "void destroy() { --*n; } ~G() { destroy(); }",
    "a function": "static void drop(int& k) { k -= 1; } ~G() { drop(*n); }",
    "a member defined outside": "~G(); }; G::~G() { n[0]--; } struct Rest {",
    "a pointer to a function": "void (*f)(int*) = [](int* k) { --*k; }; ~G() { f(n); }",
    "a std::function": "std::function<void()> f = [this] { --*n; }; ~G() { f(); }",
    "an algorithm": "~G() { std::fill_n(n, 1, 0); }",
    "a swap": "int k = 0; ~G() { std::swap(k, *n); }",
    "a template's callback": "struct F { int* n; void operator()() { --*n; } }; Defer<F> later{{n}};",
    "a base's base": "Derived<int> part{n};",
    "delete": "Guard* owned = new Guard(n); ~G() { delete owned; }",
    "a unique_ptr": "std::unique_ptr<Guard> owned = std::make_unique<Guard>(n);",
    "a deleter": "struct D { void operator()(int* k) const { --*k; } }; std::unique_ptr<int, D> owned{n};",
    "a container": "std::vector<int>* log = new std::vector<int>; ~G() { log->push_back(1); }",
}
HARMLESS_AT_THE_END = {
    "an array": "int* own = new int[2]; ~G() { delete[] own; own = nullptr; }",
    "a method": "void* own = malloc(4); void clear() { if (own) free(own); this->own = 0; } ~G() { clear(); }",
    "a loop": "int* rows[2] = {new int, new int}; ~G() { for (int i = 0; i < 2; ++i) delete rows[i]; }",
    "containers": "std::vector<std::string> own{2}; std::unique_ptr<int> one; ~G() { if (!own.empty()) own.clear(); }",
    "a template": "Buffer<double> own;",
    "a default": "virtual ~G() = default;",
}


def with_a_temporary(rest):
    includes = "".join(f"#include <{name}>\n" for name in "algorithm cstdlib functional memory string vector".split())
    return f"""{includes}{GUARD}
    template <class F> struct Defer {{ F f; ~Defer() {{ f(); }} }};
    template <class T> struct Middle : Guard {{ using Guard::Guard; }};
    template <class T> struct Derived : Middle<T> {{ Derived(int* n) : Middle<T>(n) {{}} }};
    template <class T> void end(T* items, int count) {{ while (count) items[--count].~T(); std::free(items); }}
    template <class T> struct Buffer {{ T* items = (T*)malloc(16); ~Buffer() {{ end<T>(items, 2); }} }};
    struct G {{ int* n; G(int* n) : n(n) {{}} int get() const {{ return *n; }} {rest} }};
    long t(int n) {{ Pair p = {{G(&n).get(), n}}; return p.b; }}"""


AGREEING |= {f"a harmless destructor: {name}": with_a_temporary(rest) for name, rest in HARMLESS_AT_THE_END.items()}
REFUSED |= {
    f"a guard that writes through {name}": (with_a_temporary(rest), "before the later elements")
    for name, rest in WRITING_AT_THE_END.items()
}
TEMPLATE = """#include <memory>
template <class F> struct Leave { F f; int get() const { return 1; } ~Leave() { f(); } };
struct Down { void operator()(int* n) const { --*n; } };
struct Plain { int n; Plain(int* n) : n(*n) {} ~Plain() { n = 0; } int get() const { return n; } };
struct Seen { int n; Seen(const Guard& g) : n(g.get()) {} };
struct Holding { Guard g; Holding(int* n) : g(n) {} int get() const { return g.get(); } };
struct Derived : Guard { using Guard::Guard; };
template <class T> T make(int* n) { return T(n); }
"""
IN_A_LIST = "template <class G> int f(int n) { Pair p = {G(&n).get(), n}; return p.b; }"
REFUSED |= {
    f"a guard in a template: {name}": (
        f"{GUARD}{TEMPLATE}{code} long t(int n) {{ {body} }}",
        "before the later elements",
    )
    for name, (code, body) in {
        "a parameter": (IN_A_LIST, "return f<Guard>(n);"),
        "a member": (IN_A_LIST, "return f<Holding>(n);"),
        "a base": (IN_A_LIST, "return f<Derived>(n);"),
        "a local class": (
            IN_A_LIST,
            "struct L { int* n; L(int* n) : n(n) {} ~L() { ++*n; } int get() { return 1; } }; return f<L>(n);",
        ),
        "a result": (
            "template <class G> int f(int n) { int a[] = {make<G>(&n).get(), n}; return a[1]; }",
            "return f<Guard>(n);",
        ),
        "a pack": (
            "template <class... G> int f(int n) { int a[] = {G(&n).get()...}; return a[1]; }",
            "return f<Guard, Guard>(n);",
        ),
        "a table": (
            "template <class G> G pick(int* n, char, double) { return G(n); } template <class G> Plain pick(int* n, const char*, double) { return Plain(n); }"
            """template <class G> int f(int n) { int a[] = {pick<G>(&n, "a", 1.5).get(), pick<G>(&n, "b", -2.5).get(), pick<G>(&n, 'c', 0.5).get(), n}; return a[3]; }""",
            "return f<Guard>(n);",
        ),
        "a conversion": (
            "template <class G> int f(int n) { Seen a[] = {G(&n), G(&n)}; return a[1].n; }",
            "return f<Guard>(n);",
        ),
        "a constructor": (
            "template <class G> struct H { Pair p; H(int* n) : p{G(n).get(), *n} {} };",
            "return H<Guard>(&n).p.b;",
        ),
        "a constructor template": (
            "struct H { Pair p; template <class G> H(G*, int* n) : p{G(n).get(), *n} {} };",
            "return H((Guard*)0, &n).p.b;",
        ),
        "a generic lambda": (
            "",
            "auto f = [&](auto g) { Pair p = {g(&n).get(), n}; return p.b; }; return f(make<Guard>);",
        ),
        "a callback": (
            "template <class F> int f(F g, int& n) { Pair p = {Leave<F>{g}.get(), n}; return p.b; }",
            "return f([&] { ++n; }, n);",
        ),
        "a member with a deleter": (
            "struct U { std::unique_ptr<int, Down> p; U(int* n) : p(n) {} int get() { return 1; } };" + IN_A_LIST,
            "return f<U>(n);",
        ),
        "a deleter": (
            "template <class P> int f(int n) { Pair p = {*P(&n), n}; return p.b; }",
            "return f<std::unique_ptr<int, Down>>(n);",
        ),
    }.items()
}
AGREEING |= {
    f"no guard in a template: {name}": f"{GUARD}{TEMPLATE}{code} long t(int n) {{ Guard g(&n); return {call}; }}"
    for name, (code, call) in {
        "a harmless destructor": (IN_A_LIST, "f<Plain>(n)"),
        "the elements": ("template <class G> int f(int n) { G a[] = {G(&n), make<G>(&n)}; return n; }", "f<Guard>(n)"),
        "the members": (
            "template <class G> struct H { G a[2]; H(int* n) : a{G(n), G(n)} {} };",
            "H<Guard>(&n).a[1].get()",
        ),
        "a default deleter": (
            "template <class T> int f(T n) { Pair p = {*std::make_unique<T>(n), n}; return p.a; }",
            "f(n)",
        ),
        "numbers": ("template <class... T> int f(T... n) { int a[] = {(n + 1) * -n...}; return a[1]; }", "f(n, 2 * n)"),
        "a lambda": ("template <class T> int f(T n) { T a[] = {[&] { return n + n; }(), n}; return a[0]; }", "f(n)"),
    }.items()
}
REFUSED["a guard far into a list"] = (
    GUARD + f"long t(int n) {{ int all[] = {{{'n, ' * 500} Guard(&n).get(), n}}; return all[501]; }}",
    "before the later elements",
)


def body_of(source):
    t = cpp(source).t

    def body(out):
        out[0] = t(3)

    return body


@pytest.mark.parametrize("name", AGREEING)
def test_it_has_the_hosts_value(device, name):
    device.agrees(body_of(AGREEING[name]), 1)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused(name):
    source, words = REFUSED[name]
    Target("link").refuses(body_of(source), words)


def test_a_kernel_that_allocates_is_refused_once_operator_new_is_replaced():
    allocating = program(NEW, "double t(int) { char* volatile p = new char; return *p; }")
    assert "cannot use the global operator new at" in isolated(allocating.refusal, "link")


@pytest.mark.gpu
def test_a_replaced_operator_new_is_harmless_to_a_kernel_that_does_not_allocate():
    assert isolated(program(NEW, "double t(int x) { return x + 1; }").refusal, "gpu") == ""


@pytest.mark.gpu
def test_neither_side_uses_a_shared_librarys_operator_new():
    counting = """#include <cstdlib>
        int calls;
        void* operator new(size_t n) { ++calls; return malloc(n); }
        extern "C" double t(int x) { int* volatile p = new int(x); return *p + 100 * calls; }"""
    assert isolated(program('extern "C" double t(int);', files={"a.cpp": counting}).refusal, "gpu") == ""


@pytest.mark.gpu
def test_a_file_of_c_may_have_constants_in_a_ring():
    ring = """struct node { const struct node* next; int v; };
        static const struct node b; static const struct node a = {&b, 1}; static const struct node b = {&a, 2};
        static const struct node all[2] = {{all + 1, 50}, {all, 60}};
        double t(int x) { const struct node *p = &a, *q = all; while (x--) p = p->next, q = q->next; return p->v + q->v; }"""
    assert isolated(program('extern "C" double t(int);', files={"a.c": ring}).refusal, "gpu") == ""


def test_a_source_file_may_not_pass_a_class_with_a_destructor_through_an_ellipsis():
    passing = GUARD + 'int count(int n, ...) { return n; } extern "C" double t(int n) { return count(1, Guard(&n)); }'
    refusal = isolated(program('extern "C" double t(int);', files={"a.cpp": passing}).refusal, "link")
    assert "only a trivially copyable class" in refusal


def test_a_templates_element_may_span_lines_beside_a_guard(device):
    ns = cpp("""struct Restore { int& n; ~Restore() { --n; } };
        struct Pair { int a, b; };
        template <class T> int both(T x) {
            Pair p{twice_of(x,
                            x), x.n};
            int n = 1; { Restore r{n}; }
            return p.a + p.b + n;
        }
        struct Number { int n; friend int twice_of(Number a, Number b) { return a.n + b.n; } };
        int spanning(int n) { return both(Number{n}); }""")

    def body(out, n):
        out[0] = ns.spanning(n)

    device.gives(body, [9], 3)


@pytest.mark.parametrize("last, is_refused", [("{.low = 1, .high = 2}", True), ("{.low = 1}", False)])
def test_each_row_of_a_large_table_is_searched_for_lossy_designators(last, is_refused):
    union, rows = "union U { int all; struct { short low, high; }; };", "{.all = 1}, " * 600 + last
    source = f"{union} double t(int x) {{ U table[] = {{{rows}}}; return table[x].all; }}"
    refusal = isolated(program(source).refusal, "link")
    assert ("designator into an anonymous struct" in refusal) == is_refused
