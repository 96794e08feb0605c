"""A `thread_local` is each thread's own with no setting, and a thread's own static may allocate."""

from concurrent.futures import ThreadPoolExecutor

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
import pytest
from isolation import Python, isolated, program
from support import ERRORS, cuda

from cppyy_cuda.launch import context, heap

pytestmark = pytest.mark.gpu

# In each, t(x) is x + 7 for a thread that starts from the launching thread's values, whatever other threads do.
IN_CLING = """
    int one() { return std::rand() >= 0; }
    thread_local int set_later = 50, dynamic = one(); static __thread int unused_on_the_host = 1;
    const thread_local int constant = 1; extern thread_local int declared; thread_local int declared;
    struct Owner { static thread_local int member; }; thread_local int Owner::member = 1;
    int& local() { thread_local int value = 9; return value; }
    template <class T> T& of() { static thread_local T value = 1; return value; }
    void start() { set_later = 1, local() = 1; }
    double t(int x) {
        thread_local const int table[2] = {0, 0};
        set_later += x, dynamic += x, unused_on_the_host += x, declared += x, Owner::member += x, local() += x;
        of<short>() += x;
        int sum = set_later + dynamic + unused_on_the_host + declared + Owner::member + local() + of<short>();
        return sum + constant + table[x % 2] - 6 * x;
    }"""
IN_FILES = {
    "a.c": "static _Thread_local int own = 50; __thread int exported = 50; void start(void) { own = exported = 2; }\n"
    "int in_c(int x) { static __thread int local = 1; return (own += x) + (exported += x) + (local += x) - 3 * x; }",
    "b.cpp": '#include <cstdlib>\nextern "C" int in_c(int); static thread_local int dynamic = 1 + (std::rand() >= 0);\n'
    'extern "C" double t(int x) { return (dynamic += x) + in_c(x); }',
}
CONTAINERS = """
    double t(int x) {
        thread_local std::vector<std::vector<int>> rows;
        thread_local std::vector<int> fixed(4, 3);
        static std::map<int, int> memo{{-1, 4}};
        static int* lazy;
        if (!lazy) lazy = (int*)calloc(100, sizeof *lazy);
        for (int i = 0; i < 5; ++i) rows.emplace_back(9, x);
        fixed[x % 4] += rows[x % 5][8], lazy[x % 100] += rows.size();
        return fixed[x % 4] + memo[x] + memo[-1] + lazy[x % 100] - 5;
    }"""
CASES = {
    "every place": ([], program(IN_CLING, Python("gbl.start()"))),
    "a library": ([], program('extern "C" { double t(int); void start(); }', Python("gbl.start()"), files=IN_FILES)),
    "containers": (["memo", "lazy"], program(CONTAINERS)),
    "a whole name": (["::v"], program("int v = 7; namespace other { int v; } double t(int x) { return v += x; }")),
}


def each_thread(out):
    out[cuda.grid(1)] = cppyy.gbl.t(cuda.grid(1))


def outcome(names, cpp):
    """Gives the refusal, or else the bytes that the launches have left on the heap and a refusal in another thread."""
    cpp.define()
    cppyy_cuda.configure(per_thread=names)
    kernel, out = cuda.jit(each_thread), np.zeros(256, np.int64)
    try:
        for _ in range(2):
            kernel[2, 128](out)
            np.testing.assert_array_equal(out, np.arange(256) + 7)
    except ERRORS as error:
        return str(error)
    with ThreadPoolExecutor(1) as threads:
        elsewhere = threads.submit(kernel[2, 128], out).exception()
    pool = heap.of(context.current()).pool
    return pool.bytes_in_use() if pool else 0, str(elsewhere)


@pytest.mark.parametrize("name", CASES)
def test_each_thread_starts_from_the_launching_threads_value(name):
    result = isolated(outcome, *CASES[name])
    assert not isinstance(result, str), result
    left, elsewhere = result
    assert left == 0
    assert elsewhere == "None" if name == "a whole name" else "compiled in another thread" in elsewhere


def test_a_name_that_two_variables_have_is_refused_though_the_kernel_reaches_one():
    source = "namespace a { int v = 7; } int f() { static int v; return ++v; } double t(int x) { return a::v += x; }"
    message = isolated(outcome, ["v"], program(source))
    assert "more than one variable" in message and "::a::v, at" in message and "::f::v, at" in message
