// The C++ that the probes of features.py call.
#include <array>
#include <complex>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace features {
// Basic types.
inline int counter = 42;
inline const double half = 0.5;
inline int table[3] = {4, 5, 6};
inline int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
enum Fruit { apple = 78, pear = 29 };
enum class Shade : short { dark = -2, light = 7 };
enum { anonymous = 11 };
using Real = float;
inline int weigh(Fruit f) { return f + 1; }
inline int brightness(Shade s) { return int(s); }
inline bool negate(bool b) { return !b; }
inline unsigned long largest() { return ~0ul; }
inline float third() { return 1.f / 3; }
inline short narrow(short v) { return v; }
inline std::int8_t tiny() { return -3; }
inline std::uint8_t octet() { return 200; }
inline unsigned char raw_letter() { return 'a'; }
inline std::complex<double> twice(std::complex<double> z) { return 2. * z; }
inline void fill(int& v) { v = 9; }
inline void fill_at(double* v) { *v = 1.5; }
inline int* first_of_table() { return table; }
inline int is_null(const int* p) { return p == nullptr; }
inline int* no_numbers() { return nullptr; }

// Strings.
inline const char* word(int i) { return i ? "pear" : ""; }
inline const char* no_word() { return nullptr; }
inline char grade() { return 'B'; }
inline wchar_t wide() { return L'é'; }
inline char16_t sixteen() { return u'λ'; }
inline char32_t thirty_two() { return U'𝄞'; }
inline int code(char c) { return c; }
inline int size_of(const std::string& s) { return s.size(); }
inline int view_size(std::string_view s) { return s.size(); }
inline int c_size(const char* s) { return std::string_view(s).size(); }
inline std::string name() { return "argon"; }
inline int kind_of(bool) { return 1; }
inline int kind_of(const std::string&) { return 2; }

// Classes.
struct Abstract {
    virtual ~Abstract() {}
    virtual int id() const = 0;
    int base_only() const { return 3; }
};
struct Concrete : Abstract {
    Concrete(int n = 42) : n(n) {}
    int id() const override { return n; }
    int n;
    const int fixed = 17;
    int data[4] = {1, 2, 3, 4};
    static inline int shared = 321;
    static int twice(int v) { return 2 * v; }
    struct Nested { int v = 6; };
    enum Mode { fast = 2 };
  private:
    int hidden = 1;
};
struct Other : Abstract { int id() const override { return -1; } };
struct Left { int l = 1; virtual int side() const { return 10; } };
struct Right { int r = 2; };
struct Both : Left, Right { int side() const override { return 20; } };
inline int right_of(const Right& r) { return r.r; }
inline int id_of(const Abstract* a) { return a ? a->id() : 0; }
inline Abstract* as_base(Concrete& c) { return &c; }
inline Concrete* nobody() { return nullptr; }
struct Point { int x; double y; };
union Either { int i; float f; };
struct Bits { unsigned low : 3, high : 5; };
inline Bits bits() { return {5, 9}; }
template <class T> struct Box { T v; Box(T v = T()) : v(v) {} template <class U> int both() const { return sizeof(T) + sizeof(U); } };
struct Number {
    int v;
    Number(int v) : v(v) {}
    Number operator+(const Number& o) const { return v + o.v; }
    Number operator-() const { return -v; }
    Number operator~() const { return ~v; }
    Number operator<<(int n) const { return v << n; }
    Number operator/(int n) const { return v / n; }
    Number& operator+=(int n) { v += n; return *this; }
    Number& operator++() { ++v; return *this; }
    Number operator--(int) { return v--; }
    bool operator==(const Number& o) const { return v == o.v; }
    bool operator<(const Number& o) const { return v < o.v; }
    int operator()(int a, int b) const { return v * a + b; }
    explicit operator bool() const { return v > 0; }
    explicit operator double() const { return v + 0.5; }
    explicit operator long() const { return v; }
};
inline int value_of(const Number& n) { return n.v; }
struct Row {
    int items[3] = {7, 8, 9};
    int& operator[](int i) { return items[i]; }
    int size() const { return 3; }
};
struct Handle { Concrete c{5}; Concrete* operator->() { return &c; } Concrete& operator*() { return c; } };
struct Counted { int* log; Counted(int* log) : log(log) {} ~Counted() { ++*log; } };

// Functions.
inline int pick(int) { return 1; }
inline int pick(double) { return 2; }
// cppyy remembers its last choice for an int, so the large ones have a function of their own.
inline int pick_wide(int) { return 1; }
inline int pick_wide(double) { return 2; }
inline int pick_short(short) { return 1; }
inline int pick_short(double) { return 2; }
inline int pick(const char*) { return 3; }
inline int pick(const Concrete&) { return 4; }
inline int affine(int x, int scale = 2, int shift = 1) { return x * scale + shift; }
template <class T> T same(T v) { return v; }
template <class T> int width(T = T()) { return sizeof(T); }
template <int N> int times(int v) { return N * v; }
template <class... T> int count(T...) { return sizeof...(T); }
struct Bag { int how = 0; Bag() {} Bag(const Bag&) : how(1) {} Bag(Bag&&) : how(2) {} };
struct Sack { Bag bag; };
inline int how_passed(Bag b) { return b.how; }
inline int binds(const Bag&) { return 1; }
inline int binds(Bag&&) { return 2; }
inline int up(int v) { return v + 1; }
inline int (*rule())(int) { return up; }
inline int call(int (*f)(int), int v) { return f(v); }
inline double apply(std::function<double(double)> f, double v) { return f(v); }
inline std::function<int(int)> adder(int n) { return [n](int v) { return v + n; }; }
inline int listed(std::initializer_list<int> items) { return items.size() + *items.begin(); }
inline int& slot(Row& r) { return r.items[0]; }
inline int refuse(int v) { if (v) throw std::runtime_error("no"); return 0; }
namespace inner::deeper { inline int depth() { return 2; } }

// The standard library.
inline std::vector<int> primes() { return {2, 3, 5, 7}; }
inline std::vector<Point> points() { return {{1, 0.5}, {2, 1.5}}; }
inline std::vector<std::vector<int>> ragged() { return {{1}, {2, 3}}; }
inline std::vector<std::string> names() { return {"ab", "cde"}; }
struct Stack : std::vector<int> { Stack() : std::vector<int>{4, 5, 6} {} };
inline int total(const std::vector<int>& v) { int s = 0; for (int e : v) s += e; return s; }
inline std::map<int, int> squares() { return {{2, 4}, {3, 9}}; }
inline std::unordered_map<int, int> cubes() { return {{2, 8}}; }
inline std::set<int> odds() { return {1, 3, 5}; }
inline std::list<int> chain() { return {6, 1, 4}; }
inline std::array<int, 3> triple() { return {7, 8, 9}; }
inline std::pair<int, double> couple() { return {1, 2.5}; }
inline std::tuple<int, double, int> record() { return {1, 2.5, 3}; }
inline std::optional<int> maybe(int v) { return v ? std::optional<int>(v) : std::nullopt; }
inline std::shared_ptr<Concrete> shared(int n) { return n ? std::make_shared<Concrete>(n) : nullptr; }
inline std::shared_ptr<Number> shared_number(int n) { return std::make_shared<Number>(n); }
inline std::unique_ptr<Concrete> unique(int n) { return std::make_unique<Concrete>(n); }
inline int through(std::shared_ptr<Concrete> p) { return p->n; }
inline int consume(std::unique_ptr<Concrete> p) { return p->n; }

// Pythonizations.
struct Patched { int get() const { return 1; } };
}  // namespace features
