"""Generates C++ object graphs and statics, which the host changes at random. `digest` reads all of a graph."""

import random

PRELUDE = """
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <set>
#include <unordered_map>
#include <variant>
namespace graphs {
using Digest = unsigned long;
inline Digest mix(Digest h, Digest x) { return (h ^ x) * 0x100000001b3 + (h >> 29); }
struct Dice {
    Digest state;
    int roll(int sides) { return ((state = state * 6364136223846793005 + 1442695040888963407) >> 33) % sides; }
};
template <class T> struct Owned {  // It owns through `new[]`.
    T* items = nullptr; int count = 0;
    Owned() = default;
    Owned(Owned&& other) { *this = std::move(other); }
    Owned& operator=(Owned&& other) { std::swap(items, other.items); std::swap(count, other.count); return *this; }
    ~Owned() { delete[] items; }
};
template <class T> struct Chain {  // It is a ring, and is never freed.
    struct Link { Link* next; T value; Link* previous; };
    Link* first = nullptr;
};
template <class T> struct Cursor { std::vector<T> items; const T *at = nullptr, *end = nullptr; };
template <class T> struct Twice { std::shared_ptr<T> a, b; std::weak_ptr<T> seen; const T* raw = nullptr; };
struct Base { virtual Digest read() const = 0; virtual ~Base() {} };
struct Padding { long word = 1; virtual ~Padding() {} };
template <class T> struct First : Base { T value{}; Digest read() const override; };
template <class T> struct Second : Padding, Base { T value{}; Digest read() const override; };
template <class T> struct Either { std::unique_ptr<Base> held; };
struct Decoy { int small; unsigned long address; const char* text; double (*function)(double); };
template <class T> struct Middle { T* at = nullptr; };  // It points to the second of three, and is never freed.
struct Trailing { struct Data { int count; double items[1]; }* data = nullptr; };
struct Tagged { struct Head { long kind; }* head = nullptr; struct Wide : Head { double x, y; }; };
inline double twice(double x) { return 2 * x; }
inline double square(double x) { return x * x; }

template <class T> struct Of;
template <class T> void fill(T& x, Dice& dice) { Of<T>::fill(x, dice); }
template <class T> Digest digest(const T& x) { return Of<T>::digest(x); }
template <class T> T made(Dice& dice) { T x{}; fill(x, dice); return x; }
template <class C> Digest digest_all(const C& c) { Digest h = 7; for (auto& x : c) h = mix(h, digest(x)); return h; }
template <class T> Digest First<T>::read() const { return mix(1, digest(value)); }
template <class T> Digest Second<T>::read() const { return mix(word + 1, digest(value)); }

#define GRAPHS_OF(...) struct Of<__VA_ARGS__> { using X = __VA_ARGS__; GRAPHS_BODY
#define GRAPHS_BODY(filling, reading) static void fill(X& x, Dice& dice) { using graphs::fill; filling; } \\
    static Digest digest(const X& x) { using graphs::digest; reading; } };
template <> GRAPHS_OF(int)(x = dice.roll(1000), return x)
template <> GRAPHS_OF(double)(x = dice.roll(1000) / 4., return Digest(4 * x))
template <> GRAPHS_OF(char)(x = dice.roll(100), return x)
template <> GRAPHS_OF(std::string)(x.assign(dice.roll(40), 'a' + dice.roll(20)), return digest_all(x))
template <> GRAPHS_OF(std::vector<bool>)(for (int n = dice.roll(90); n--;) x.push_back(dice.roll(2)), Digest h = 3; for (bool b : x) h = mix(h, b); return h)
template <> GRAPHS_OF(Decoy)(
    x = (Decoy{dice.roll(9), (unsigned long)new int, dice.roll(2) ? "left" : "right", dice.roll(2) ? twice : square}),
    return mix(mix(x.small + x.function(3), x.address), x.text[2]))
template <class T> GRAPHS_OF(std::vector<T>)(
    x.resize(dice.roll(4)); x.reserve(x.size() + dice.roll(3)); for (auto& y : x) fill(y, dice), return mix(digest_all(x), x.capacity()))
template <class T> GRAPHS_OF(std::array<T, 2>)(for (auto& y : x) fill(y, dice), return digest_all(x))
template <class T> GRAPHS_OF(std::deque<T>)(
    for (int n = dice.roll(sizeof(T) < 9 ? 200 : 5); n--;) fill(dice.roll(2) ? x.emplace_back() : x.emplace_front(), dice);
    if (x.size()) x.pop_front(), return mix(digest_all(x), x.size() ? digest(x[x.size() / 2]) : 0))
template <class T> GRAPHS_OF(std::list<T>)(
    for (int n = dice.roll(4); n--;) fill(x.emplace_front(), dice), return mix(digest_all(x), x.size() ? digest(x.back()) : 0))
template <class T> GRAPHS_OF(std::forward_list<T>)(for (int n = dice.roll(3); n--;) fill(x.emplace_front(), dice), return digest_all(x))
template <> GRAPHS_OF(std::set<int>)(for (int n = dice.roll(30); n--;) x.insert(dice.roll(50)); x.erase(dice.roll(50)), return digest_all(x))
template <class T> GRAPHS_OF(std::map<int, T>)(
    for (int n = dice.roll(5); n--;) fill(x[dice.roll(9)], dice),
    Digest h = x.count(3); for (auto at = x.rbegin(); at != x.rend(); ++at) h = mix(h + at->first, digest(at->second)); return h)
template <class T> GRAPHS_OF(std::unordered_map<std::string, T>)(
    for (int n = dice.roll(4); n--;) fill(x[made<std::string>(dice)], dice),
    Digest h = 5; for (auto& y : x) h = mix(h + x.bucket(y.first), digest(x.find(y.first)->second)); return h)
template <class T> GRAPHS_OF(std::optional<T>)(fill(x.emplace(), dice); if (!dice.roll(3)) x.reset(), return x ? digest(*x) : 11)
template <class T> GRAPHS_OF(std::variant<long, T>)(
    fill(x.template emplace<1>(), dice); if (!dice.roll(3)) x.template emplace<0>(dice.roll(9)),
    return x.index() ? digest(*std::get_if<1>(&x)) : *std::get_if<0>(&x))
template <class T> GRAPHS_OF(std::unique_ptr<T>)(x.reset(dice.roll(4) ? new T() : nullptr); if (x) fill(*x, dice), return x ? digest(*x) : 13)
template <class T> GRAPHS_OF(Owned<T>)(
    delete[] x.items; x.items = new T[x.count = dice.roll(4)](); for (int i = 0; i < x.count; ++i) fill(x.items[i], dice),
    Digest h = 17; for (int i = 0; i < x.count; ++i) h = mix(h, digest(x.items[i])); return h)
template <class T> GRAPHS_OF(Chain<T>)(
    for (int n = dice.roll(4); n--;) {
        auto* link = new typename X::Link(); fill(link->value, dice);
        link->next = x.first ? x.first : link; link->previous = x.first ? x.first->previous : link;
        x.first = link->next->previous = link->previous->next = link;
    },
    Digest h = 19; if (auto* at = x.first) do h = mix(h, digest(at->value)); while ((at = at->previous) != x.first); return h)
template <class T> GRAPHS_OF(Cursor<T>)(
    fill(x.items, dice); x.end = x.items.data() + x.items.size(); x.at = x.end - dice.roll(x.items.size() + 1),
    Digest h = x.at - x.items.data(); for (auto* at = x.at; at != x.end; ++at) h = mix(h, digest(*at)); return h)
template <class T> GRAPHS_OF(Twice<T>)(
    x.a = dice.roll(2) ? std::make_shared<T>() : std::shared_ptr<T>(new T()); fill(*x.a, dice);
    x.b = dice.roll(2) ? x.a : std::make_shared<T>(); x.seen = dice.roll(2) ? x.a : std::make_shared<T>(); x.raw = x.b.get(),
    if (!x.a) return 0; auto seen = x.seen.lock(); return mix(digest(*x.a) + (x.a == x.b) + 2 * (x.raw == x.a.get()), seen ? digest(*seen) : 23))
template <class T> GRAPHS_OF(Either<T>)(
    if (dice.roll(2)) { auto* one = new First<T>; fill(one->value, dice); x.held.reset(one); }
    else { auto* other = new Second<T>; fill(other->value, dice); x.held.reset(other); },
    return x.held ? x.held->read() : 29)
template <class T> GRAPHS_OF(Middle<T>)(
    if (!x.at) x.at = new T[3]() + 1; for (int i = -1; i < 2; ++i) fill(x.at[i], dice),
    Digest h = 31; if (x.at) for (int i = -1; i < 2; ++i) h = mix(h, digest(x.at[i])); return h)
template <> GRAPHS_OF(Trailing)(
    int count = dice.roll(6); x.data = (X::Data*)realloc(x.data, sizeof *x.data + 8 * count); x.data->count = count;
    double* items = x.data->items; for (int i = 0; i < count; ++i) fill(items[i], dice),
    Digest h = 37; if (x.data) for (double *at = x.data->items, *end = at + x.data->count; at != end; ++at) h = mix(h, digest(*at)); return h)
template <> GRAPHS_OF(Tagged)(
    if (dice.roll(3)) { auto* wide = new X::Wide(); wide->kind = 1; fill(wide->y, dice); x.head = wide; } else x.head = new X::Head(),
    return x.head && x.head->kind ? digest(static_cast<X::Wide*>(x.head)->y) : 41)
}
"""
_LEAVES = ("int", "double", "char", "std::string", "std::vector<bool>", "std::set<int>", "Decoy")
_HOLDERS = """std::vector<{}> std::array<{},2> std::deque<{}> std::list<{}> std::forward_list<{}> std::map<int,{}>
std::unordered_map<std::string,{}> std::optional<{}> std::variant<long,{}> std::unique_ptr<{}> Owned<{}> Chain<{}>
Cursor<{}> Twice<{}> Either<{}>""".split()
# These would have a container choose its copy constructor for what cannot be copied.
_REALLOCATING = ("std::vector<{}>", "Cursor<{}>")
_STATICS = (
    "{type} v{n}{{}}; {type}& get{n}() {{ return v{n}; }}",
    "namespace {{ {type} v{n}{{}}; }} {type}& get{n}() {{ return v{n}; }}",
    "{type}& get{n}() {{ static {type} one{{}}; return one; }}",
    "inline {type}& get{n}() {{ static auto* one = new {type}(); return *one; }}",
    "template <class T> T& the{n}() {{ static T one{{}}; return one; }} {type}& get{n}() {{ return the{n}<{type}>(); }}",
    "template <class T> T v{n}{{}}; {type}& get{n}() {{ return v{n}<{type}>; }}",
    "struct Box{n} {{ mutable {type} value{{}}; }}; const Box{n} v{n}{{}}; {type}& get{n}() {{ return v{n}.value; }}",
    "struct Box{n} {{ static inline {type} value{{}}; }}; {type}& get{n}() {{ return Box{n}::value; }}",
    "{type}& v{n} = *new {type}(); {type}& get{n}() {{ return v{n}; }}",
)


def _type(rng, depth, leaves=_LEAVES, holders=_HOLDERS):
    if depth == 0:
        return rng.choice(leaves)
    holder, inner = rng.choice(holders), _type(rng, rng.randrange(depth), leaves, holders)
    return holder.format(f"std::unique_ptr<{inner}>" if holder in _REALLOCATING and "<" in inner else inner)


def generate(seed, *, with_statics):
    """Gives C++ with a `Top`, `change(top, seed)` and `read(top, other)`, which gives a number below 2**52."""
    rng = random.Random(seed)
    members = [_type(rng, rng.randrange(4)) for _ in range(rng.randrange(1, 4))]
    statics = [_type(rng, rng.randrange(3)) for _ in range(rng.randrange(3) if with_statics else 0)]
    places = [*(f"top.m{n}" for n in range(len(members))), *(f"get{n}()" for n in range(len(statics)))]
    lines = [
        "using namespace ::graphs;",
        "struct Top { "
        + " ".join(f"{ctype} m{n}{{}};" for n, ctype in enumerate(members))
        + " const Top* peer = nullptr; };",
        *(rng.choice(_STATICS).format(type=ctype, n=n) for n, ctype in enumerate(statics)),
        "void change(Top& top, long seed) { Dice dice{Digest(seed)}; "
        + " ".join(f"fill({place}, dice);" for place in places)
        + " }",
        "double read(const Top& top, const Top& other) { Digest h = (top.peer == &other) + 2 * (top.peer == &top); "
        + " ".join(f"h = mix(h, digest({place}));" for place in places)
        + " return mix(h, digest(top.peer->m0)) >> 12; }",
    ]
    return "\n".join(lines)


def generate_handles(seed):
    """Gives C++ with `create(seed)`, whose handle points into an array, and `read(handle, reach)` for its neighbours.

    `change(handle, seed)` overwrites and resizes some members of the handle's own object, and then reads as well.
    """
    rng = random.Random(seed)
    # A `Decoy` has an address as a number, which a thread's own would not equal.
    leaves, holders = (*(leaf for leaf in _LEAVES if leaf != "Decoy"), "Trailing", "Tagged"), (*_HOLDERS, "Middle<{}>")
    members = {f"m{n}": _type(rng, rng.randrange(3), leaves, holders) for n in range(rng.randrange(2, 4))}
    changed = rng.sample(sorted(members), rng.randrange(1, len(members) + 1))
    lines = [
        "using namespace ::graphs;",
        "struct Top { " + " ".join(f"{ctype} {name}{{}};" for name, ctype in members.items()) + " };",
        "Top* create(long seed) { Dice dice{Digest(seed)}; Top* all = new Top[3]; for (int i = 0; i < 3; ++i) { "
        + " ".join(f"fill(all[i].{name}, dice);" for name in members)
        + " } return all + 1; }",
        "double read(const Top* top, int reach) { Digest h = 1; for (int i = -reach; i <= reach; ++i) { "
        + " ".join(f"h = mix(h, digest(top[i].{name}));" for name in members)
        + " } return h >> 12; }",
        "double change(Top* top, long seed) { Dice dice{Digest(seed)}; "
        + " ".join(f"fill(top->{name}, dice);" for name in changed)
        + " return read(top, 0); }",
    ]
    return "\n".join(lines)
