"""A launch sends every byte that the kernel may read, as it is at that launch, and at the right time."""

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from support import cpp, cuda

pytestmark = pytest.mark.gpu


def test_strings_arrive_with_their_terminators(device):
    # The lengths are multiples of the alignment, so in an image without terminators each string would run into the next.
    ns = cpp("""#include <cstring>
        #include <string>
        #include <vector>
        struct Texts {
            std::vector<std::string> all;
            Texts() { for (int n = 1; n <= 4; ++n) all.emplace_back(16 * n, 'x'); }
            long length(int i) const { return std::strlen(all[i].c_str()); }
        };""")

    def body(out, texts):
        for i in range(4):
            out[i] = texts.length(i)

    device.gives(body, [16, 32, 48, 64], ns.Texts())


def test_a_threads_copy_of_a_small_argument_points_into_itself(device):
    ns = cpp("struct Cursor { double a = 1, b = 2; const double* at = &b; double get() { b += 5; return *at; } };")

    def body(out, cursor):
        out[0] = cursor.get()

    device.gives(body, [7], cppyy_cuda.per_thread(ns.Cursor()))


def test_an_image_of_the_same_size_is_sent_again_with_its_new_values():
    ns = cpp(
        "#include <vector>\nstruct Table { std::vector<double> v{1, 2}; double last() const { return v.back(); } };"
    )

    @cuda.jit
    def read(out, i, table):
        out[i] = table.last()

    table, out = ns.Table(), cuda.device_array(3)
    for i, value in enumerate([5, 6, 5]):
        table.v[1] = value
        read[1, 1](out, i, table)
    assert out.copy_to_host().tolist() == [5, 6, 5]


def test_a_changed_global_does_not_reach_a_launch_that_is_still_to_run():
    ns = cpp(
        "double level = 0; double slowly(long n) { volatile double s = 0; while (n--) s = s + 1; return *(volatile double*)&level; }"
    )

    @cuda.jit
    def read(out, i):
        out[i] = ns.slowly(20_000)

    out, stream = cuda.device_array(3), cuda.stream()
    for i in range(3):
        ns.level = i + 1
        read[1, 1, stream](out, i)
    stream.synchronize()
    np.testing.assert_array_equal(out.copy_to_host(), [1, 2, 3])


@pytest.mark.gpu
def test_a_global_with_pointers_is_sent_again_when_it_changes():
    ns = cpp("struct Series { double gain = 1; std::vector<double> all{1}; } series;")

    @cuda.jit
    def kernel(out):
        out[0], out[1] = ns.series.gain, ns.series.all.size()

    kernel[1, 1](out := np.zeros(2))
    assert out.tolist() == [1, 1]
    ns.series.gain = 5
    ns.series.all.push_back(2)
    kernel[1, 1](out)
    assert out.tolist() == [5, 2]
