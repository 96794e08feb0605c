"""The installed NVRTC still words its messages as nvrtc/diagnostics.py expects."""

from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.nvrtc import compiler, diagnostics
from cppyy_cuda.nvrtc.diagnostics import MessageKind, Severity

DECLARATIONS = """
namespace space {} struct Plain {}; struct Incomplete; struct Needy { Needy(int); }; template <class> struct Box {};
int variable; int function(); template <class T> void pattern(T*); int over(int); int over(char);
namespace a { int twice; } namespace b { int twice; } using namespace a; using namespace b;
[[deprecated("old")]] int dated(); #line 1 "cases"
""".replace(" #line", "\n#line")
CASES = [
    ('static_assert(false, "x is undefined");', MessageKind.STATIC_ASSERTION, "x is undefined"),
    ("int f1() { return dated(); }", MessageKind.DEPRECATED, "old"),
    ("#warning look", MessageKind.WARNING_DIRECTIVE, "look"),
    ("int f2() { return nothing; }", MessageKind.UNDEFINED_IDENTIFIER, "nothing"),
    ("int f3() { return space::absent; }", MessageKind.NO_MEMBER, "absent"),
    ("int f4() { return ::absent; }", MessageKind.NOT_IN_GLOBAL_SCOPE, "absent"),
    ("int f5() { return nowhere::x; }", MessageKind.NOT_A_SCOPE, ""),
    ("Nothing<int> v1;", MessageKind.NOT_A_TEMPLATE, ""),
    ("using T2 = ::space;", MessageKind.NAMESPACE_AS_TYPE, "space"),
    ("using T3 = ::function;", MessageKind.FUNCTION_AS_TYPE, "function"),
    ("using T4 = ::over;", MessageKind.FUNCTION_AS_TYPE, "over"),
    ("using T5 = ::variable;", MessageKind.VALUE_AS_TYPE, ""),
    ("using T6 = ::Box;", MessageKind.MISSING_TEMPLATE_ARGUMENTS, ""),
    ("int f6() { return twice; }", MessageKind.AMBIGUOUS_NAME, ""),
    ("void f7() { Incomplete x; }", MessageKind.INCOMPLETE_TYPE, ""),
    ("void f8() { pattern(1); }", MessageKind.NO_MATCHING_OVERLOAD, ""),
    ("void f9() { Plain()(1); }", MessageKind.NOT_CALLABLE, ""),
    ("void f10() { Needy x; }", MessageKind.NO_INITIALISER, ""),
    ('#include "absent.h"', MessageKind.MISSING_HEADER, "absent.h"),
]


def log_of(source):
    return compiler.run(source.encode(), ["-std=c++20", "-default-device", "-rdc=true"]).log


def test_each_kind_of_message_is_recognised():
    parsed = diagnostics.parse(log_of(DECLARATIONS + "\n".join(source for source, _, _ in CASES)))
    first_on_line = {each.places[0].line: each for each in reversed(parsed) if each.places[0].file == "cases"}
    for line, (source, kind, subject) in enumerate(CASES, 1):
        diagnostic = first_on_line[line]
        assert (diagnostic.kind, diagnostic.subject) == (kind, subject), (source, diagnostic.message)
    assert first_on_line[2].severity is Severity.WARNING
    assert first_on_line[len(CASES)].severity is Severity.CATASTROPHIC
    (late,) = diagnostics.errors_in(log_of("int function(); __device__ int late = function();"))
    assert late.kind is MessageKind.DYNAMIC_INITIALISATION


def test_an_error_has_its_points_of_instantiation():
    source = '#line 1 "a.h"\ntemplate <class T> int f(T t) { return t.x; }\n#line 7 "b.h"\nint g() { return f(1); }'
    (error,) = diagnostics.errors_in(log_of(source))
    assert error.places == (Place("a.h", 1), Place("b.h", 7))
