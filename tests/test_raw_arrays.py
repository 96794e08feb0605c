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


def sums(graph):
    @cuda.jit
    def kernel(out, graph):
        out[cuda.grid(1)] = graph.sum(cuda.grid(1))

    kernel[1, 2](out := np.full(2, np.nan), graph)
    return out.tolist()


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
