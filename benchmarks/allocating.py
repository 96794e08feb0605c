"""Times code that allocates: a tree against a hand-written arena, and two published libraries against one host core.

    python allocating.py tree
    python allocating.py checked           (the build that checks its addresses, over the ordinary one)
    python allocating.py edlib FOLDER      (the folder edlib/ of its source package, with include/ and src/)
    python allocating.py clipper FOLDER    (the folder of Clipper 6 that has clipper.cpp)

The host's loop is C++ at -O2. It runs on a part of the inputs, for which the results must be equal.
"""

import argparse
import statistics
import time
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
from cppyy import gbl
from numba import cuda

BLOCK, MOST_ON_HOST = 128, 20_000
NEXT = "inline unsigned next_number(unsigned& x) { return (x = x * 1664525 + 1013904223) >> 12; }"
TREE = """
struct Node { Node *left, *right; long key; double weight; };
template <class Make, class Drop> double with_tree(unsigned seed, Make make, Drop drop) {
    Node* root = nullptr;
    for (int i = 0; i < 40; ++i) {
        long key = next_number(seed);
        Node** at = &root;
        while (*at) at = key < (*at)->key ? &(*at)->left : &(*at)->right;
        *at = make(), **at = {nullptr, nullptr, key, double(i)};
    }
    double sum = 0;
    for (int rank = 0; root;) {
        Node* node = root;
        if ((root = node->left)) node->left = root->right, root->right = node;
        else root = node->right, sum += ++rank * node->weight, drop(node);
    }
    return sum;
}
double work(unsigned seed) { return with_tree(seed, [] { return new Node; }, [](Node* node) { delete node; }); }
double in_arena(unsigned seed, double* arena) {
    Node* next = (Node*)arena;
    return with_tree(seed, [&] { return next++; }, [](Node*) {});
}"""
EDLIB = """
#include "edlib.h"
double work(unsigned seed) {
    char a[32], b[32];
    for (int i = 0; i < 32; ++i) {
        a[i] = "ACGT"[next_number(seed) % 4];
        b[i] = next_number(seed) % 5 ? a[i] : "ACGT"[seed >> 30];
    }
    EdlibAlignResult result = edlibAlign(a, 32, b + 2, 30, edlibDefaultAlignConfig());
    int distance = result.editDistance;
    edlibFreeAlignResult(result);
    return distance;
}"""
CLIPPER = """
#include "clipper.hpp"
double work(unsigned seed) {
    using namespace ClipperLib;
    auto near = [&](cInt x, cInt y) { x += next_number(seed) % 300; return IntPoint(x, y + next_number(seed) % 300); };
    Clipper clipper;
    clipper.AddPath({near(0, 0), near(1000, 0), near(1000, 1000), near(0, 1000)}, ptSubject, true);
    clipper.AddPath({near(400, 400), near(2000, 400), near(2000, 2000), near(400, 2000)}, ptClip, true);
    Paths overlap;
    clipper.Execute(ctIntersection, overlap);
    return Area(overlap[0]);
}"""
GAPS = """
struct Series {
    std::vector<long> times;
    size_t address;
    explicit Series(size_t address) : address(address) { for (int k = 0; k <= 40; ++k) times.push_back(k * k); }
    double gaps(unsigned more) const {
        if (more == -1u) return **std::list<double*>(times[1], (double*)address).begin();
        std::list<long> all;
        for (int k = 1; k <= 40; ++k) all.push_back(times[k] - times[k - 1] + more);
        return std::accumulate(all.begin(), all.end(), 0.0);
    }
};"""
LOOP = "void on_host(double* out, int count) { for (int i = 0; i < count; ++i) out[i] = work(i); }"


def median_seconds(action):
    def once():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return statistics.median([once() for _ in range(4)][1:])


def on_device(kernel, count, *arguments, repeats):
    """Gives the results, and the seconds of one launch among several that queue up to hide Python's share."""
    out = cuda.device_array(count)

    def launches():
        for _ in range(repeats):
            kernel[count // BLOCK, BLOCK](out, *arguments)
        cuda.synchronize()

    seconds = median_seconds(launches) / repeats
    return out.copy_to_host(), seconds


def compare(name, count, *, repeats):
    """Prints the speed of `work` in times one core, and gives its results and seconds."""

    @cuda.jit
    def kernel(out):
        out[cuda.grid(1)] = gbl.work(np.uint32(cuda.grid(1)))

    results, seconds = on_device(kernel, count, repeats=repeats)
    expected = np.zeros(min(count, MOST_ON_HOST))
    on_host = median_seconds(lambda: gbl.on_host(expected, len(expected))) * count / len(expected)
    np.testing.assert_array_equal(results[: len(expected)], expected)
    print(f"{name}, {count} threads: {seconds * 1e3:.3f} ms, {on_host / seconds:.1f} times one core", flush=True)
    return results, seconds


def tree(counts):
    cppyy.cppdef(NEXT + TREE + LOOP)

    @cuda.jit
    def with_arena(out, arenas):
        out[cuda.grid(1)] = gbl.in_arena(np.uint32(cuda.grid(1)), arenas[cuda.grid(1)])

    for count in counts:
        results, seconds = compare("A tree of 40 nodes", count, repeats=20)
        expected, by_hand = on_device(with_arena, count, cuda.device_array((count, 2560 // 8)), repeats=20)
        np.testing.assert_array_equal(results, expected)
        print(f"  over an arena of 2,560 bytes for each thread ({by_hand * 1e3:.3f} ms): {seconds / by_hand:.2f}")


def checked(count):
    """Times one kernel with null, and with an unknown address, in an integer that no thread follows."""
    cppyy.cppdef("#include <list>\n#include <numeric>" + GAPS)

    @cuda.jit
    def kernel(out, series):
        out[cuda.grid(1)] = series.gaps(np.uint32(cuda.grid(1)))

    expected, plain = on_device(kernel, count, gbl.Series(0), repeats=5)
    results, seconds = on_device(kernel, count, gbl.Series(1 << 50), repeats=5)
    np.testing.assert_array_equal(results, expected)
    print(f"A list of 40 nodes, checked: {seconds * 1e3:.1f} ms over {plain * 1e3:.1f} ms, {seconds / plain:.2f}")


def library(name, source, include_dir, code, count):
    cppyy.add_include_path(str(include_dir))
    cppyy_cuda.load_sources([source], include_dirs=[include_dir])
    cppyy_cuda.configure(defines=["CPPYY_CUDA_THROW_STOPS"])
    cppyy.cppdef(NEXT + code + LOOP)
    compare(name, count, repeats=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=["tree", "checked", "edlib", "clipper"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--threads", type=int, help=f"a multiple of {BLOCK}")
    given = parser.parse_args()
    folder, count = given.folder.resolve(), given.threads or 1 << 20
    if given.which == "tree":
        tree([count] if given.threads else [1 << 15, count])
    elif given.which == "checked":
        checked(count)
    elif given.which == "edlib":
        library("edlib's distance of two strings of 32", folder / "src/edlib.cpp", folder / "include", EDLIB, count)
    else:
        library("Clipper's intersection of two quadrilaterals", folder / "clipper.cpp", folder, CLIPPER, count)


if __name__ == "__main__":
    main()
