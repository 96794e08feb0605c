"""Arrays behind raw pointers, whose length is not known and whose elements need not be initialised."""

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from support import cpp, cuda

pytestmark = pytest.mark.gpu
ROWS = """#include <sys/mman.h>
#include <cstdlib>
#include <vector>
double* mapped() { return (double*)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }
double* freed() { double* p = new double[500]; new int; delete[] p; return p; }
struct Edge { double* to; };
struct Row { int count; Edge* edges; };
struct Graph {
    std::vector<Row> rows{{2, new Edge[2]{{new double(3)}, {new double(4)}}}, {0, new Edge[%d]{{%s}}}};
    double sum(int row) const {
        double s = 0;
        for (int i = 0; i < rows[row].count; ++i) s += *(double*)((size_t)rows[row].edges[i].to << 16 >> 16);
        return s;
    }
};"""
LEFT_OVER = {"a number": "(double*)0x5005", "a mapping": "mapped()", "freed memory": "freed()"}


def sums(*graphs):
    """Gives `sum(0)` and `sum(1)` of each object, from one kernel."""

    @cuda.jit
    def kernel(out, graph):
        out[cuda.grid(1)] = graph.sum(cuda.grid(1))

    for graph, row in zip(graphs, out := np.full((len(graphs), 2), np.nan), strict=True):
        kernel[1, 2](row, graph)
    return out.ravel().tolist()


@pytest.mark.parametrize("given", [lambda graph: graph, cppyy_cuda.to_device], ids=["argument", "resident"])
@pytest.mark.parametrize("name", LEFT_OVER)
def test_what_is_left_over_in_an_empty_array_is_harmless(name, given):
    assert sums(given(cpp(ROWS % (1, LEFT_OVER[name])).Graph())) == [7, 0]


@pytest.mark.parametrize("first", ["mapped()", "(double*)(size_t(new double) | 5ul << 48)"])
def test_a_thread_that_follows_such_a_first_element_stops_by_name(first):
    graph = cpp(ROWS % (1, first)).Graph()
    graph.rows[1].count = 1
    with pytest.raises(RuntimeError, match="Edge::to"):
        sums(graph)


def test_it_does_so_at_a_tagged_pointer_in_a_later_element():
    graph = cpp(ROWS % (2, "new double}, {(double*)(size_t(new double) | 5ul << 48)")).Graph()
    graph.rows[1].count = 2
    with pytest.raises(RuntimeError, match="Edge::to"):
        sums(graph)


NODES = """#include <cstdint>
struct Node { Node* link; struct { double* data; } values[2]; };
struct Pool { Node* nodes = new Node[2]{{nullptr, {{}, {new double(1)}}}, {%s, {{}, {new double(2)}}}};
    double sum(int i) const { return %s; } };"""
IMPLAUSIBLE = {
    "a tagged link": ("(Node*)(uintptr_t(new Node{0, {{}, {new double(5)}}}) | 1)",
                      "*(i ? (Node*)(uintptr_t(nodes[i].link) & -2) : nodes)->values[1].data"),
    "a stale link": ("(Node*)0x5008", "*(i > 1 ? nodes[i].link : nodes + i)->values[1].data"),
}  # fmt: skip


@pytest.mark.parametrize("name", IMPLAUSIBLE)
def test_an_element_that_was_taken_for_garbage_stops_its_reader_by_name(name):
    with pytest.raises(RuntimeError, match=r"not copied.*(link|data)"):
        sums(cpp(NODES % IMPLAUSIBLE[name]).Pool())


def elements(members, setting, reading):
    """Gives an object whose `sum(i)` reads an element `e` of a raw array, after the first."""
    return cpp(f"""#include <cstdint>
        #include <memory>
        #include <vector>
        struct Cell {{ long key; double* value; }};
        struct Element {{ {members} }};
        struct Array {{
            Element* all = new Element[3]();
            Array() {{ for (int i = 1; i < 3; ++i) {{ Element& e = all[i]; {setting} }} }}
            double sum(int i) const {{ const Element& e = all[i + 1]; {reading} }} }};""").Array()


LATER = {
    "a lower bound": ("double *data, *view;", "e.data = new double[9]{4. + i}, e.view = e.data - 50;", "return e.view[50 + i / 2];"),
    "a tag in the low bits": ("Cell* cell;", "e.cell = (Cell*)(uintptr_t(new Cell{7, new double(4 + i)}) | i);",
                              "return *((Cell*)(uintptr_t(e.cell) & -8))->value;"),
    "a shared_ptr": ("std::shared_ptr<std::vector<int>> s;", "e.s.reset(new std::vector<int>{4 + i});", "auto copy = e.s; return copy->at(0);"),
}  # fmt: skip


@pytest.mark.parametrize("given", [lambda array: array, cppyy_cuda.to_device], ids=["argument", "resident"])
@pytest.mark.parametrize("name", LATER)
def test_a_later_element_is_read_as_on_the_host(name, given):
    assert sums(given(elements(*LATER[name]))) == [5, 6]


CELLS = "new Cell[2]{{5, new double(5)}, {6, new double(6)}}"
# Each has members, their setting, and the element `i`.
LOWER_BOUNDS = {
    "1, of floats": ("float* v;", "v = new float[2]{5, 6} - 1;", "v[i + 1]"),
    "1, of structs": ("Cell* v;", f"v = {CELLS} - 1;", "*v[i + 1].value"),
    "1, of large structs": ("Wide* v;", "v = new Wide[2]{{{5}}, {{6}}} - 1;", "v[i + 1].numbers[0]"),
    "1, after new's count": (
        "std::string* v;",
        r'v = new std::string[2]{"\5", std::string(40, 6)} - 1;',
        "v[i + 1][0]",
    ),
    "an end": ("Cell* v;", f"v = {CELLS} + 2;", "*v[i - 2].value"),
    "structs": ("Cell *d, *v;", f"d = {CELLS}, v = d - 20;", "*v[i + 20].value"),
    "rows": ("double **d, **v;", "d = new double*[2]{new double(5), new double(6)}, v = d - 30;", "*v[i + 30]"),
    "a shared_ptr": ("std::shared_ptr<int[]> d; int* v;", "d.reset(new int[2]{5, 6}), v = d.get() - 70;", "v[i + 70]"),
    "a void*": ("void* d; int* v;", "d = new int[2]{5, 6}, v = (int*)d - 70;", "v[i + 70]"),
    "a string": ("std::string d; char* v;", "d.assign(40, 6), d[0] = 5, v = d.data() - 300;", "v[i + 300]"),
}


@pytest.mark.parametrize("name", LOWER_BOUNDS)
def test_an_array_may_have_a_lower_bound(name):
    members, setting, element = LOWER_BOUNDS[name]
    ns = cpp(f"""#include <memory>
        #include <string>
        struct Cell {{ long key; double* value; }}; struct Wide {{ double numbers[25]; }};
        struct Array {{ {members} Array() {{ {setting} }} double sum(int i) const {{ return {element}; }} }};""")
    arrays = [ns.Array() for _ in range(8)]  # Each has other neighbours in the heap.
    assert sums(*arrays, *map(cppyy_cuda.to_device, arrays)) == [5, 6] * 16


def test_a_thread_may_not_free_its_copy_of_an_array_that_counts_from_1():
    ns = cpp("""struct Pair { double a, b; };
        struct Renewed { Pair* v = new Pair[4]{} - 1;
            double sum(int i) { double b = v[i + 1].b; delete[] (v + 1); v = new Pair[9]{} - 1; return b + v[i + 1].a; } };""")
    with pytest.raises(TypeError, match="Renewed::v"):
        sums(cppyy_cuda.per_thread(ns.Renewed()))
