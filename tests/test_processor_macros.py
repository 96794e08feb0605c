"""Code takes the host's branch of a test of the processor, unless the kernel reaches what the device cannot compile."""

import pytest
from isolation import isolated, program

# Each branch of this has another value, so it shows which macros its file has seen.
SEEN = """
#if defined __SSE2__
#define SEEN 1
#elif defined __x86_64__
#define SEEN 20
#else
#define SEEN 300
#endif
"""
VECTORS = """
#ifdef __SSE2__
#include <emmintrin.h>
double twice(double v) { return _mm_cvtsd_f64(_mm_add_pd(_mm_set1_pd(v), _mm_set1_pd(v))); }
#else
double twice(double v) { return v + v; }
#endif
"""
ASSEMBLY = """
unsigned swapped(unsigned v) {
#ifdef __x86_64__
    __asm__("bswap %0" : "+r"(v)); return v;
#else
    return v >> 24 | (v >> 8 & 0xff00) | (v << 8 & 0xff0000) | v << 24;
#endif
}
"""
WORDS = """
double exponent(double v) { union { double d; int w[2]; } u; u.d = v;
#ifdef __x86_64__
    return u.w[1] >> 20;
#else
    return u.w[0] >> 20;
#endif
}
"""
API = 'extern "C" { double t(int); }'
CALLS = "double twice(double), exponent(double); unsigned swapped(unsigned);"
AGREEING = {
    "x86 code that is not reached": program(f"{VECTORS}{ASSEMBLY}{SEEN}double t(int x) {{ return x * SEEN; }}"),
    "x86 code in other chunks": program(
        VECTORS + WORDS, ASSEMBLY, f"{SEEN}double t(int x) {{ return SEEN + twice(x) + swapped(x) + exponent(x); }}"
    ),
    "x86 code in other files": program(
        API,
        files={
            "vectors.c": VECTORS + WORDS,
            "assembly.c": ASSEMBLY,
            "t.c": f"{CALLS}{SEEN}double t(int x) {{ return SEEN + twice(x) + swapped(x) + exponent(x); }}",
        },
    ),
    "a function that the host has in assembly": program(
        API,
        files={
            "same.c": '#ifdef __x86_64__\n__asm__(".text; .globl same; same: ret");\n#else\ndouble generic(double v) { return v; }\n#endif',
            "t.c": "double same(double), generic(double);\n#ifdef __x86_64__\n#define F same\n#else\n#define F generic\n#endif\n"
            "double t(int x) { return F(x); }",
        },
    ),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", AGREEING)
def test_only_what_cannot_compile_gets_its_portable_branch(name):
    assert isolated(AGREEING[name].refusal, "gpu") == ""


def test_assembly_with_no_other_branch_is_refused_at_its_line():
    cpp = program('double t(int x) {\n  __asm__("incl %0" : "+r"(x));\n  return x; }')
    assert "the host's assembly" in (message := isolated(cpp.refusal, "link")) and "incl %0" in message
