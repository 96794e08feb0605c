"""The words of a type in which an address may hide are those of its numbers: no padding, spare room or pointer."""

import cppyy
import pytest

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import number_words

# Each has the members of a class, its runs of whole numbers, and its buffers.
CLASSES = {
    "padding": ("char a; long b; int c; double* p; double d, e;", [(8, 16), (32, 48)], []),
    "buffers": ("char name[20]; long id; short few[3];", [(24, 32)], [(0, 20)]),
    "halves": ("double* p; unsigned low, high; char odd; long id;", [(24, 32)], [(8, 17)]),
    "string": ("std::string text; unsigned long id;", [(32, 40)], []),
    "vector": ("std::vector<long> all; long id;", [(24, 32)], []),
    "array_of_structs": ("struct E { long* p; long n; } all[3];", [(8, 16), (24, 32), (40, 48)], []),
    "long_array_of_pointers": ("long* all[100]; long id;", [(800, 808)], []),
    "long_array_of_numbers": ("std::array<std::pair<long, double>, 1000000> all; long* p;", [(0, 16000000)], []),
    "unnamed": ("struct { long* p; long n; } inner; long id;", [(16, 24)], [(8, 16)]),
    "union": ("union U { long* p; long n[2]; } u;", [(8, 16)], []),
}


@pytest.mark.parametrize("name", CLASSES)
def test_the_runs_of_a_class(name):
    members, whole, buffers = CLASSES[name]
    cppyy.cppdef(f"#include <array>\n#include <string>\n#include <vector>\nstruct words_of_{name} {{ {members} }};")
    runs = number_words.runs_of(f"words_of_{name}", pointer_maps)
    assert [run[:2] for run in runs if not run.is_buffer] == whole
    assert [run[:2] for run in runs if run.is_buffer] == buffers


def test_an_array_of_pointers_has_none():
    assert number_words.runs_of("long*[100]", pointer_maps) == ()
