"""The part of the C library that only the kernels that call it get: text and numbers, clocks, streams and mutexes."""

import random
import struct
from decimal import Decimal, localcontext

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from cppyy import gbl
from isolation import isolated, program
from support import Target, cpp, cuda, program_of

pytestmark = pytest.mark.gpu


def rows_of(texts, width):
    return np.array([list(text.encode().ljust(width, b"\0")) for text in texts], np.uint8)


def on_both(function, rows, results):
    """Gives what `function(row, result)` leaves in the results on the device, and on the host."""

    @cuda.jit
    def kernel(rows, results):
        function(rows[cuda.grid(1)], results[cuda.grid(1)])

    expected = results.copy()
    for row, result in zip(rows, expected, strict=True):
        function(row, result)
    kernel[len(rows), 1](rows, results)
    return results, expected


def test_numbers_are_parsed_as_on_the_host():
    ns = cpp("""void parse(const unsigned char* row, long* out) {
        char *text = (char*)row, *end;
        double wide = strtod(text, &end), same = std::atof(text);
        memcpy(out, &wide, 8), out[1] = end - text, memcpy(out + 2, &same, 8);
        float narrow = strtof(text, &end);
        memcpy(out + 3, &narrow, 4), out[4] = end - text, out[5] = atoi(text);
        long* next = out + 6;
        for (int base : {0, 10, 16, 36})
            next[0] = strtol(text, &end, base), next[1] = end - text, next[2] = strtoull(text, nullptr, base), next += 3;
    }""")
    texts = """0 -0 . -.e1 1e 1e+ +.5e-1x 0x 0x.p1 0xg 0X1.8P-1074 0x1p-1075 0x1.0000000000000801p0 0x1p1024 0b11 017 inf -INFINITY
        infin nan -NaN(12) nan(x_1) nan(- 1e309 1e-400 1e99999999999999999999 0e999 1.7976931348623158e308 1.797693134862315808e308
        2.4703282292062327e-324 2.4703282292062328e-324 2.2250738585072011e-308 9007199254740993 1.2.3 3.4028235677973366e38 7.1e-46
        9223372036854775808 -9223372036854775809 -18446744073709551615 18446744073709551616 zz""".split()
    texts += [
        "",
        " \t12",
        "- 1",
        "0." + "0" * 900 + "1e901",
        "9007199254740993." + "0" * 900 + "1",
        "9" * 850 + "e-1173",
    ]
    chance = random.Random(1)
    with localcontext(prec=1200):
        for _ in range(20):  # The exact middle between two doubles, and a little to each side of it.
            bits = chance.getrandbits(chance.choice([52, 62, 63]))
            middle = sum(map(Decimal, struct.unpack("2d", struct.pack("2Q", bits, bits + 1)))) / 2
            texts += [f"{middle * (1 + side * Decimal('1e-40')):.780e}" for side in (-1, 0, 1)] + [f"{middle:.16e}"]
    results, expected = on_both(ns.parse, rows_of(texts, 1000), np.zeros((len(texts), 18), np.int64))
    assert [text for text, a, b in zip(texts, results, expected, strict=True) if any(a != b)] == []


def test_text_is_formatted_as_on_the_host():
    ns = cpp("""#include <cstdarg>
        int through(char* to, const char* format, ...) {
            va_list arguments; va_start(arguments, format);
            int length = vsnprintf(to, 6, format, arguments); va_end(arguments); return length;
        }
        void print(const unsigned char* row, unsigned char* out) {
            char *format = (char*)row, *to = (char*)out, letter = format[strlen(format) - 1];
            bool is_long = strchr(format, 'l') || strchr(format, 'z');
            if (strchr("eEfFgG", letter))
                for (double x : {0.0, -0.5, 2.5, 0.1, 99999.95, 1e-5, -1e21, 5e-324, 1 / 0.0}) to += sprintf(to, format, x);
            else if (letter == 's') for (const char* x : {"", "abcdefgh"}) to += sprintf(to, format, x);
            else for (long x : {0l, 65l, -200l, 1l << 40 | 77})
                to += is_long ? sprintf(to, format, x) : std::sprintf(to, format, int(x));
            to += 1 + snprintf(to, 99, "%*d|%-*.*f|%%|%p|%p", -4, 1, 7, 2, 0.125, (void*)0, (void*)48);
            to[6] = through(to, "%s%ld", "abc", 123456l), to[7] = snprintf(nullptr, 0, "%g", 1.5);
        }""")
    flags = ["", "-9", "+", " 012", "#", ".0", "#.0", "+08.3", ".30"]
    letters = "d u ld llx X o hhd hu zu e E f g G".split()
    formats = [f"%{flag}{letter}" for flag in flags for letter in letters] + ["%s", "%5.3s", "%-4s", "<%3c"]
    results, expected = on_both(ns.print, rows_of(formats, 16), np.zeros((len(formats), 600), np.uint8))
    assert [text for text, a, b in zip(formats, results, expected, strict=True) if any(a != b)] == []


def test_math_and_clocks():
    ns = cpp("""#include <sys/time.h>
        #include <chrono>
        void math(double* out, double x) {
            int sign, quotient;
            for (double at : {-x, -1 - x, x, -0.0, -3.0}) *out++ = fmin(lgamma_r(at, &sign), 9), *out++ = sign;
            *out++ = __builtin_tan(x) + __builtin_atan2(x, 2) + __builtin_ldexp(x, 3) + __builtin_lround(x) + __builtin_cbrt(8);
            *out++ = __builtin_remquo(7, x, &quotient) + __builtin_rintf(x) + __builtin_isless(x, 1) + __builtin_abs(-2);
            *out++ = __builtin_fpclassify(1, 2, 3, 4, 5, float(x * 1e-40)) + 10 * __builtin_isnormal(x) + __builtin_isinf_sign(-x / 0);
        }
        bool clocks_agree() {
            timeval coarse; timespec fine;
            long first = std::clock(), seconds = time(nullptr);
            auto start = std::chrono::steady_clock::now();
            gettimeofday(&coarse, nullptr), clock_gettime(CLOCK_REALTIME, &fine);
            double passed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
            long ticks = clock() - first, wall = std::chrono::system_clock::now().time_since_epoch() / std::chrono::seconds(1);
            return passed >= 0 && ticks >= 0 && ticks < CLOCKS_PER_SEC && coarse.tv_usec < 1000000 && seconds <= coarse.tv_sec
                && coarse.tv_sec <= fine.tv_sec && labs(wall - seconds) < 9;
        }""")

    def body(out, x):
        ns.math(out, x)
        out[13] = ns.clocks_agree()

    Target("gpu").agrees(body, 14, lambda: (0.5,))


def test_a_stream_in_a_field(capfd):
    ns = cpp("""
        struct Log { FILE* to = stderr; int say(int x) const { return to ? fprintf(to, "<%*d>\\n", 3, x) + (to == stderr) : -1; } };
        int own(int x) { Log log; if (x) log.to = stdout; return fputs("own", log.to), fflush(log.to), log.say(x); }
        Log to_a_file() { return {tmpfile()}; } Log silent() { return {nullptr}; }""")

    @cuda.jit
    def kernel(out, log):
        out[0], out[1], out[2] = log.say(7), ns.own(0), ns.own(1)

    kernel[1, 1](out := np.zeros(3), ns.Log())
    cuda.synchronize()
    assert list(out) == [7, 7, 6] and capfd.readouterr().out == "<  7>\nown<  0>\nown<  1>\n"
    kernel[1, 1](out, ns.silent())
    assert out[0] == -1
    with pytest.raises(RuntimeError, match="only the host can write to a file"):
        kernel[1, 1](out, ns.to_a_file())


LOCKED = """#include <mutex>
    #include <cstdlib>
    #include <shared_mutex>
    std::mutex lock; std::shared_mutex readers; std::once_flag flag, own_flag; double table[2], scratch, own_table;
    __attribute__((noinline)) void take() { lock.lock(); }
    __attribute__((noinline)) void add(double* to, double x) { *to += x; }
    double look_up(int i) {
        std::call_once(flag, [](double x) { table[1] = x + !getenv("NO_SUCH"); }, 4);
        std::shared_lock shared(readers);
        std::lock_guard guard(lock);
        return table[i] + (scratch += i);
    }
    double lazy(int i) { std::call_once(own_flag, [&] { own_table += i; }); return own_table; }
    void accumulate(double* to) { take(), add(to, 1), lock.unlock(); }"""


def locking():
    """It is in a library, as Cling itself cannot link `std::call_once`."""
    program("double look_up(int), lazy(int); void accumulate(double*);", files={"locked.cpp": LOCKED}).define()
    cppyy_cuda.configure(per_thread=["scratch", "own_flag", "own_table"])

    @cuda.jit
    def reading(out):
        out[cuda.grid(1)] = gbl.look_up(1)

    def lazy(out):
        out[cuda.grid(1)] = gbl.lazy(cuda.grid(1)) + gbl.lazy(50)

    def accumulating(out):
        gbl.accumulate(out)

    with pytest.raises(RuntimeError, match="has not run on the host"):
        reading[1, 4](out := np.zeros(4))
    gbl.look_up(0)
    reading[1, 4](out)
    Target("gpu").gives(lazy, [0, 2, 4], threads=3)
    Target("link").refuses(accumulating, "holds a mutex", "lock.lock()")
    return list(out)


def test_a_mutex_and_call_once_guard_only_what_is_read_or_the_threads_own():
    assert isolated(locking) == [6] * 4


def test_a_kernel_that_calls_none_of_it_gets_none():
    ns = cpp("double half(double x) { return std::abs(x) / 2; }")

    def body(out):
        out[0] = ns.half(out[0])

    assert len(program_of(body).objects) == 1


def in_c(statements, before=""):
    includes = "".join(f"#include <{name}.h>\n" for name in "alloca arpa/inet setjmp stdlib string".split())
    source = f"#define _GNU_SOURCE\n{includes}{before}\ndouble t(int x) {{ {statements} }}"
    return program('extern "C" double t(int);', files={"a.c": source}, flags=("-fno-builtin",))


def test_the_string_functions_of_posix():
    hashing = in_c(
        """unsigned h = 1;
        char s[] = ",ab,,cd E,", b[32], *p, *rest = strdup(s);
        MIX(strnlen(s, x)) MIX(strnlen(s, 99)) MIX(strlen(strndup(s, x))) MIX(strchrnul(s, 'z') - s)
        MIX(strcasecmp(s, ",AB,,CD e,")) MIX(strcasecmp(s, ",AC") < 0) MIX(strncasecmp(s, ",ABx", x)) MIX(strcasecmp(s, ",") > 0)
        MIX(stpcpy(b, s) - b) MIX((char*)mempcpy(b, s + 1, x) - b) MIX((char*)memrchr(s, ',', 9) - s) MIX(!memrchr(s, 'E', x))
        MIX((char*)memmem(s, 10, "E,", 2) - s) MIX(!memmem(s, 9, "E,", 2)) MIX((char*)memmem(s, 0, "", 0) - s)
        bzero(b, 1), explicit_bzero(b + x, 2);
        for (int i = 0; i < 6; ++i) MIX(b[i])
        while ((p = strsep(&rest, ", "))) MIX(strlen(p) + *p)
        for (p = strtok_r(s, ", ", &rest); p; p = strtok_r(0, ", ", &rest)) MIX(strlen(p) + *p)
        MIX(htonl(0x1020300 + x)) MIX(ntohl(x)) MIX(htons(256 + x)) MIX(ntohs(x))
        return h;""",
        "#define MIX(v) h = 31 * h + (v);",
    )
    assert isolated(hashing.refusal, "gpu") == ""


def test_memory_from_alloca_lasts_until_its_function_returns():
    nesting = in_c(
        "double sum = 0; for (int i = 0; i < 20000; ++i) sum += deep(x); return sum;",
        """static double deep(int n) {
            int* rows[3];
            for (int i = 0; i < 3; ++i) rows[i] = alloca(20000 + n), rows[i][5] = i + n;
            return (n ? deep(n - 1) : (size_t)rows[1] % 16) + rows[0][5] * rows[2][5];
        }""",
    )
    assert isolated(nesting.refusal, "gpu") == ""


def test_setjmp_returns_once_and_longjmp_is_refused():
    jumping = "jmp_buf back; if (setjmp(back)) return -1; {} return x;"
    assert isolated(in_c(jumping.format("")).refusal, "gpu") == ""
    assert "longjmp" in isolated(in_c(jumping.format("if (x > 5) longjmp(back, 1);")).refusal, "gpu")
