"""A thread destroys the parts of its copy of a `per_thread` object, and counts its shared_ptrs, as the host would."""

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
import pytest
from isolation import isolated, program
from support import DEBUG, cuda, program_of
from thread_objects import threads_and_host

PARTS = """
struct Part { int* log; int id; Part(int* log, int id) : log(log), id(id) {} ~Part() { *log = *log * 10 + id; } };
struct Step { virtual ~Step() {} virtual int by() { return 1; } };
struct Long : Step { Part part; Long(int* log, int id) : part(log, id) {} int by() override { return part.id; } };
struct Tag { virtual ~Tag() {} long tag = 0; };
struct Second : Tag, Long { using Long::Long; };
"""
SHARED = "std::shared_ptr<Part> s = std::make_shared<Part>(&log, 1);"
# Each has the members of an object, and the body of its method t(x). The value includes the order of the destructors.
CASES = {
    "a virtual destructor": ("std::unique_ptr<Step> s{new Long(&log, 1)};", "if (x) s.reset(new Long(&log, 2));"),
    "a second base": ("Step* s = new Second(&log, 1);", "if (x) delete s;"),
    "make_shared": (SHARED, "if (x) s = std::make_shared<Part>(&log, 2); if (x > 1) s.reset();"),
    "a shared_ptr to a second base": ("std::shared_ptr<Step> s{(Step*)new Second(&log, 1)};", "if (x) s = nullptr;"),
    "two owners and an observer": (
        f"{SHARED} std::shared_ptr<Part> b; std::weak_ptr<Part> w; H() : b(s), w(s) {{}}",
        "if (x) s.reset(); auto kept = x == 3 ? w.lock() : nullptr; if (x > 1) b.reset();"
        "log += 100 * w.use_count() + 1000 * w.expired();",
    ),
    "owners that are destroyed in place": (
        "std::vector<std::shared_ptr<Part>> v; H() { for (int i : {1, 2, 3}) v.emplace_back(new Part(&log, i)); }",
        "while (x--) v.pop_back();",
    ),
    "a chain of owners": (
        "struct Link { Part part; std::shared_ptr<Link> next; }; std::shared_ptr<Link> head;"
        "H() { for (int i : {1, 2, 3}) head.reset(new Link{{&log, i}, head}); }",
        "if (x == 1) head = head->next; if (x == 2) head.reset(); if (x == 3) head->next.reset();",
    ),
    "copy on write": (
        "std::shared_ptr<std::vector<int>> s{new std::vector<int>{1, 2}};",
        "auto old = x % 2 ? s : nullptr; if (!s.unique()) s = std::make_shared<std::vector<int>>(*s);"
        "s->at(0) += x; log = s->at(0) + (old ? 100 * old->at(0) : 0);",
    ),
    "a count alone": (SHARED, "auto b = x ? s : nullptr; log = s.use_count();"),
    "an array of numbers": (
        "std::shared_ptr<int[]> s{new int[3]{4, 5, 6}}; std::weak_ptr<int[]> w; H() : w(s) {}",
        "log = s[2]; if (x) s.reset(); log += 10 * w.expired();",
    ),
}


def holder(members, body):
    return f"{PARTS} struct H {{ int& log = *new int(); {members} int t(int x) {{ {body} return log; }} }};"


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_thread_destroys_what_the_host_would(name):
    values, expected = isolated(threads_and_host, program(holder(*CASES[name])), {})
    assert values == expected and len(set(expected)) > 1


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"lto": False}, DEBUG])
def test_it_does_so_without_the_optimiser(options):
    members = f"{SHARED} std::unique_ptr<Step> u{{new Long(&log, 2)}};"
    values, expected = isolated(threads_and_host, program(holder(members, "if (x) s.reset(), u.reset();")), options)
    assert values == expected == [0, 12, 12, 12]


@pytest.mark.gpu
def test_a_deleter_that_is_not_known_stops_the_thread():
    members = "std::shared_ptr<int> s{new int, [log = &log](int* p) { *log = 7; }};"
    message, _ = isolated(threads_and_host, program(holder(members, "if (x == 3) s.reset();")), {})
    assert "H::s was the last owner" in message


@pytest.mark.gpu
def test_an_owner_on_the_host_keeps_such_an_object():
    members = "std::shared_ptr<int> s{new int, [log = &log](int* p) { *log = 7; }}; H() { new auto(s); }"
    body = "std::weak_ptr<int> w = s; if (x) s.reset(); log += w.use_count();"
    values, expected = isolated(threads_and_host, program(holder(members, body)), {})
    assert values == expected == [2, 1, 1, 1]


@pytest.mark.gpu
def test_a_thread_may_free_a_table_that_is_too_large_to_copy():
    members = "std::shared_ptr<std::vector<int>> s = std::make_shared<std::vector<int>>(1 << 20, 3);"
    cpp = program(holder(members, "log = s->back() + x; if (x) s.reset();"))
    values, expected = isolated(threads_and_host, cpp, {}, 1 << 20)
    assert values == expected == [3, 4, 5, 6]


@pytest.mark.gpu
def test_the_object_may_be_of_a_class_that_only_a_source_file_has():
    header = "struct H { int& log; struct Impl; std::shared_ptr<Impl> s; H(); int t(int); };"
    source = f"""#include <memory>\n{header} struct H::Impl {{ int* log; ~Impl() {{ *log = 5; }} }};
        H::H() : log(*new int()), s(new Impl{{&log}}) {{}} int H::t(int x) {{ if (x) s.reset(); return log; }}"""
    values, expected = isolated(threads_and_host, program(header, files={"h.cpp": source}, flags=("-g",)), {})
    assert values == expected == [0, 5, 5, 5]


def dropping_a_variable():
    cppyy.cppdef(f"{PARTS} auto part = std::make_shared<Part>(new int(4), 2);")
    cppyy.cppdef("int drop(int x) { int* log = part->log; if (x) part.reset(); return *log; }")
    cppyy_cuda.configure(per_thread=["part"])

    @cuda.jit
    def dropping(out):
        out[cuda.grid(1)] = cppyy.gbl.drop(cuda.grid(1))

    dropping[1, 3](out := np.zeros(3))
    return out.tolist(), cppyy.gbl.drop(0)


@pytest.mark.gpu
def test_a_per_thread_variable_may_be_the_last_owner():
    assert isolated(dropping_a_variable) == ([4, 42, 42], 4)


def test_a_pointer_that_is_only_copied_keeps_the_hosts_counter():
    cppyy.cppdef("""struct OnlyCopies { std::shared_ptr<std::vector<double>> s{new std::vector<double>(9)}; double w[8];
        double t(int x) { auto b = s; w[x % 8] = b->at(x); return w[0]; } };""")

    def body(out, own):
        out[0] = own.t(int(out[0]))

    effects = program_of(body, cppyy_cuda.per_thread(cppyy.gbl.OnlyCopies())).effects
    assert not effects.disposed and "counted" in effects.describe()


def deleting_either(options):
    cppyy.cppdef(f"""{PARTS} Step* shared = new Step;
        int take(int n) {{ Step* own = new Step; int sum = own->by() + shared->by(); delete (n ? shared : own); return sum; }}""")
    with open("other.cu", "w") as file:
        file.write("__device__ int unused() { return 1; }")

    @cuda.jit(**options)
    def taking(out, n):
        out[0] = cppyy.gbl.take(n)

    taking[1, 1](out := np.zeros(1), 0)
    with pytest.raises(RuntimeError) as caught:
        taking[1, 1](out, 1)
    return out[0], str(caught.value)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"link": ["other.cu"]}])
def test_a_thread_that_deletes_a_shared_polymorphic_object_stops(options):
    value, message = isolated(deleting_either, options)
    assert value == 2 and "virtual destructor" in message
