"""Passes an object to C++ in each way that Python has, and tells which of the calls move from it.

It imports only cppyy, so that `python tests/moves.py` prints what plain cppyy does under any Python.
"""

import functools
import itertools
import operator
import re

import cppyy

SOURCE = """
#include <map>
#include <memory>
#include <string>
#include <vector>
namespace NAME {
int count = 0;
struct T {
    int full = 1;
    T() {}
    virtual ~T() {}
    T(const T& other) : full(other.full) {}
    T(T&& other) : full(other.full) { other.full = 0; ++count; }
    T& operator=(const T& other) { full = other.full; return *this; }
    T& operator=(T&& other) { full = other.full; other.full = 0; ++count; return *this; }
};
struct Derived : T {};
void take(T& x) { T taken(std::move(x)); }
void either(const T& x, int n = 0) {}
void either(T&& x, int n = 0) { take(x); }
void by_value(T copy) {}
void second(int n, const T& x) {}
void second(int n, T&& x) { take(x); }
using I = int;
void many(I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, const T& x) {}
void many(I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, T&& x) { take(x); }
void listed(std::initializer_list<T> items) {}
template <class U> void forwarded(U&& x) { T made(std::forward<U>(x)); }
template <class U> void deduced(const T& x, U) {}
template <class U> void deduced(T&& x, U) { take(x); }
struct Box {
    T field;
    Box() {}
    Box(const T& x, int n = 0) {}
    Box(T&& x, int n = 0) { take(x); }
    void put(const T& x) {}
    void put(T&& x) { take(x); }
    template <class U> void put_with(const T& x, U) {}
    template <class U> void put_with(T&& x, U) { take(x); }
    static void keep(const T& x) {}
    static void keep(T&& x) { take(x); }
    int operator()(const T& x) { return 0; }
    int operator()(T&& x) { take(x); return 1; }
    int operator[](const T& x) { return 0; }
    int operator[](T&& x) { take(x); return 1; }
    int operator+(const T& x) { return 0; }
    int operator+(T&& x) { take(x); return 1; }
    int operator<<(const T& x) { return 0; }
    int operator<<(T&& x) { take(x); return 1; }
    int operator==(const T& x) { return 0; }
    int operator==(T&& x) { take(x); return 1; }
    Box& operator+=(const T& x) { return *this; }
    Box& operator+=(T&& x) { take(x); return *this; }
};
int operator*(const T& x, const Box&) { return 0; }
int operator*(T&& x, const Box&) { take(x); return 1; }
void converted(const Box&) {}
T variable;
void text(const std::string& x) {}
void text(std::string&& x) { ++count; }
void unique(std::unique_ptr<T>&& x) { ++count; }
void shared(const std::shared_ptr<T>& x) {}
void shared(std::shared_ptr<T>&& x) { ++count; }
struct Error : std::exception {};
void error(const Error& x) {}
void error(Error&& x) { ++count; }
}
"""

# Each is a statement, in which `@` is the object. It is a `T` unless `MAKERS` has another expression for it.
WAYS = {
    "function": "ns.either(@)",
    "chosen overload": "ns.either.__overload__(ns.T.__cpp_name__ + '&&, int')(@)",
    "by value": "ns.by_value(@)",
    "derived": "ns.either(@)",
    "second argument": "ns.second(1, @)",
    "eighteenth argument": f"ns.many({'0, ' * 17}@)",
    "keyword": "ns.either(x=@)",
    "before a keyword": "ns.either(@, n=1)",
    "star": "ns.either(*[@])",
    "star and keyword": "ns.either(*[@], n=1)",
    "two stars": "ns.either(**{'x': @})",
    "kept tuple": "kept = (@,); ns.either(*kept, n=1)",
    "also on the stack": "kept = (@,); operator.is_(kept[0], ns.either(*kept))",
    "initializer list": "ns.listed([@])",
    "forwarding template": "ns.forwarded(@)",
    "deduced template": "ns.deduced(@, 1)",
    "explicit template": "ns.deduced[int](@, 1)",
    "constructor": "ns.Box(@)",
    "constructor with a keyword": "ns.Box(@, n=1)",
    "copy constructor": "ns.T(@)",
    "conversion": "ns.converted(@)",
    "method": "box.put(@)",
    "bound method": "put = box.put; put(@)",
    "unbound method": "ns.Box.put(box, @)",
    "method template": "box.put_with(@, 1)",
    "static method": "ns.Box.keep(@)",
    "call operator": "box(@)",
    "subscript": "box[@]",
    "plus": "box + @",
    "shift": "box << @",
    "equality": "box == @",
    "in place": "box += @",
    "left operand": "@ * box",
    "field": "box.field = @",
    "global": "ns.variable = @",
    "assignment": "box.field.__assign__(@)",
    "push_back": "std.vector[ns.T]().push_back(@)",
    "emplace_back": "std.vector[ns.T]().emplace_back(@)",
    "element": "std.vector[ns.T](1)[0] = @",
    "vector from a list": "std.vector[ns.T]([@])",
    "vector from a generator": "std.vector[ns.T](@ for _ in 'a')",
    "vector extended": "vector = std.vector[ns.T](); vector += [@]",
    "map's value": "std.map[int, ns.T]()[1] = @",
    "Python subclass": "ns.either(@)",
    "__cast_cpp__": "ns.either(@)",
    "pair": "std.pair[ns.T, int](@, 1)",
    "make_shared": "std.make_shared[ns.T](@)",
    "partial": "functools.partial(ns.second, 1)(@)",
    "operator.call": "operator.call(ns.either, @)",
    "parameter": "(lambda y: ns.either(y))(@)",
    "rebound parameter": "(lambda y: ns.either(y, y := 1))(@)",
    "wrapper with a star": "(lambda *all: ns.either(*all))(@)",
    "closure": "(lambda: ns.either(@))()",
    "comprehension": "[ns.either(@) for _ in 'a']",
    "generator": "list(ns.either(@) for _ in 'a')",
    "map": "list(map(ns.either, (@ for _ in 'a')))",
    "starmap": "list(itertools.starmap(ns.either, [(@,)]))",
    "std.move": "ns.either(std.move(@))",
    "string": "ns.text(@)",
    "unique_ptr": "ns.unique(@)",
    "shared_ptr": "ns.shared(@)",
    "exception": "ns.error(@)",
}
MAKERS = {
    "derived": "ns.Derived()",
    "Python subclass": "type(ns.T)('Subclass', (ns.T,), {})()",
    "__cast_cpp__": "Wrapper(ns.T())",
    "string": "std.string('a')",
    "unique_ptr": "std.make_unique[ns.T]()",
    "shared_ptr": "std.make_shared[ns.T]()",
    "exception": "ns.Error()",
}
# These are the statements that give the object a name, and then the expression for it.
OBJECTS = {
    "temporary": ("pass", "{}"),
    "local": ("x = {}", "x"),
    "cell": ("x = {}; lambda: x", "x"),
    "global": ("global x; x = {}", "x"),
    "attribute": ("box.x = {}", "box.x"),
}


class Wrapper:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __cast_cpp__(self):
        return self.wrapped


@functools.cache
def _namespace(has_copying):
    """Without `has_copying`, the overloads that take `const&` are left out, so cppyy cannot settle on them."""
    name = "may_move" if has_copying else "must_move"
    lines = [line for line in SOURCE.splitlines() if has_copying or not re.search(r"const \S+& x", line)]
    cppyy.cppdef("\n".join(lines).replace("NAME", name))
    return getattr(cppyy.gbl, name)


def outcome(way, kind, has_copying):
    """Gives "moved", "kept" or "refused" for one way of passing one kind of object."""
    ns = _namespace(has_copying)
    names = {**globals(), "ns": ns, "std": cppyy.gbl.std, "operator": operator}
    naming, expression = (part.format(MAKERS.get(way, "ns.T()")) for part in OBJECTS[kind])
    lines = ["box = ns.Box()", naming, "ns.count = 0", *WAYS[way].replace("@", expression).split("; ")]
    exec("def run():\n    " + "\n    ".join(lines), names)
    try:
        names["run"]()
    except (TypeError, ValueError):
        return "refused"
    return "moved" if ns.count else "kept"


if __name__ == "__main__":
    for way in WAYS:
        cases = itertools.product((True, False), OBJECTS)
        print(f"{way:28}", *(f"{outcome(way, kind, has_copying):8}" for has_copying, kind in cases))
