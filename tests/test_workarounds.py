"""NVRTC still has each fault that rewrite/workarounds/ works around.

Each program goes to NVRTC as it is, with no rewrite. If a test fails under a new NVRTC, that release has mended the
fault, and the workaround can go once no supported release has it.
"""

import re

import pytest

from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.rewrite.workarounds.registry import WORKAROUNDS

REJECTED = "rejected"
# Each has its workaround, declarations, a body that returns a number, C++'s own answer, and NVRTC's.
FAULTS = [
    ("stack_allocations", "", "return !__builtin_alloca(8);", 0, REJECTED),
    ("math_builtins", "", "return __builtin_tan(0.0);", 0, REJECTED),
    (
        "allocations",
        """void* operator new(size_t, char* place) noexcept { return place; }
        struct Counted { int* ended; ~Counted() { ++*ended; } };
        struct A { Counted member; };
        inline A make(int* ended) { return A{{ended}}; }""",
        "int ended = 0; alignas(A) char place[sizeof(A)]; new (place) A(make(&ended)); return ended;",
        0,
        1,
    ),
    ("attributes", "struct [[gnu::packed]] A { char a; int b; };", "return sizeof(A);", 5, 8),
    ("attributes", "struct A { char a; int b; } __attribute__((packed));", "return sizeof(A);", 5, 8),
    (
        "bases",
        """struct P { int a = 1, b = 2, c = 3; }; struct Q { float q = 4; alignas(16) long r = 5; };
        struct D : P, Q { char f = 6; };""",
        "D d; return (char*)&d.q - (char*)&d;",
        16,
        12,
    ),
    ("flexible_arrays", "struct A { int n; double w[]; };", "return sizeof(A);", 8, REJECTED),
    ("statement_expressions", "", "return ({ int n = 2; n + 1; });", 3, REJECTED),
    (
        "friends",
        """namespace inner { struct Key { template <class T> int open(T lock) { return lock.code; } }; }
        using inner::Key;
        class Lock { friend struct Key; int code = 7; };""",
        "return inner::Key().open(Lock());",
        7,
        REJECTED,
    ),
    ("self_comparisons", "", "double zero = 0, nan = zero / zero; return nan != nan;", 1, 0),
    ("wide_constants", "const long double tiny = 1e-17L;", "return 1 + tiny > 1;", 1, 0),
    ("global_math", 'extern "C" int abs(int);', "return sizeof(abs(2.5));", 4, 8),
    ("underlying_types", "enum E { a }; using T = __underlying_type(E);", "return T(-1) < 0;", 0, 1),
    ("own_names", "template <class T> T max(T, T) { return 7; }", "return max(1, 2);", 7, 2),
    (
        "temporaries",
        "struct Counted { int* ended; ~Counted() { ++*ended; } }; struct A { const Counted& member; };",
        "int ended = 0; const A& a = A{Counted{&ended}}; return ended;",
        0,
        1,
    ),
    (
        "dependent_guards",
        "struct Guard { int* n; int get() { return 0; } ~Guard() { ++*n; } }; struct Pair { int a, b; };"
        "template <class G> int f() { int ended = 0; Pair p = {G{&ended}.get(), ended}; return p.b; }",
        "return f<Guard>();",
        0,
        1,
    ),
    (
        "subobjects",
        "struct Counted { int* ended; ~Counted() { ++*ended; } }; struct A { Counted items[1]; };",
        "int ended = 0; const Counted& item = A{{{&ended}}}.items[0]; return ended;",
        0,
        1,
    ),
]


def answer_of_nvrtc(declarations, body):
    """Gives the constant that the optimiser makes of the body."""
    source = f'{declarations}\nextern "C" int answer() {{ {body} }}'
    output = compiler.run(source.encode(), ["-std=c++17", "-default-device", "-rdc=true", "-arch=compute_90", "-w"])
    if output.code is None:
        assert output.errors, output.log
        return REJECTED
    function = output.code.decode().partition(" answer(")[2].partition("ret;")[0]
    (constant,) = re.findall(r"(?:mov\.\w+\s+%r\d+|\[func_retval0(?:\+0)?\]), (-?\d+);", function)
    return int(constant)


@pytest.mark.parametrize(("workaround", "declarations", "body", "right", "wrong"), FAULTS, ids=[f[0] for f in FAULTS])
def test_nvrtc_still_has_the_fault(workaround, declarations, body, right, wrong):
    answer = answer_of_nvrtc(declarations, body)
    assert answer != right, f"NVRTC {compiler.version()} no longer needs this part of workarounds/{workaround}.py"
    assert answer == wrong


def test_nvrtc_still_misaligns_a_struct_among_variable_arguments():
    source = "struct P { char c; double d; }; void take(int, ...); void give(P p) { take(1, 2, p); }"
    output = compiler.run(source.encode(), ["-std=c++17", "-default-device", "-rdc=true", "-arch=compute_90", "-w"])
    assert re.search(r"st\.param\.\w8\s+\[param1\+4\]", output.code.decode()), "`va_arg` reads it at offset 8"


def test_nvrtc_still_writes_before_an_array_that_has_no_cookie():
    source = "struct A { long a; A() {} }; A* make(int n) { return new A[n]; }"
    output = compiler.run(source.encode(), ["-std=c++17", "-default-device", "-rdc=true", "-arch=compute_90", "-w"])
    assert re.search(r"st\.\w64\s+\[%rd\d+\+-8\]", output.code.decode()), "array_new.h is no longer needed"


def test_each_workaround_has_a_fault():
    # NVRTC does not fold a call of the math library, so only running one shows that it is not exact. Nor a clock.
    shown = {"variadic_arguments", "exact_math", "host_clock", *(fault[0] for fault in FAULTS)}
    assert {each.__module__.rpartition(".")[2] for each in WORKAROUNDS} == shown
