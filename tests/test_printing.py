"""`print` shows C++ text and objects as plain cppyy does."""

import numpy as np
import pytest
from conftest import GPU
from support import Target, cpp, run_python

SOURCE = r"""
#include <iomanip>
#include <ostream>
struct Point { double x; int n; };
inline std::ostream& operator<<(std::ostream& s, const Point& p) { return s << "(" << p.x << ", " << p.n << ')'; }
struct Styled { double x; int n; };
inline std::ostream& operator<<(std::ostream& s, const Styled& v) {
    s << std::setw(9) << std::setfill('*') << v.x << ' ' << std::left << std::setw(5) << v.n << std::right << '|';
    s << std::hex << std::showbase << v.n << std::dec << ' ' << std::boolalpha << (v.n > 0) << ' ' << std::string("s");
    return s << ' ' << std::fixed << std::setprecision(3) << v.x << ' ' << std::scientific << std::showpos << v.x;
}
struct Silent { int n; };
inline std::string name() { return "argon"; }
inline const char* word() { return "héllo"; }
inline char grade() { return 'B'; }
"""
NUMBERS = [0.0, -1.5, 0.1, 1 / 3, 2.5e-7, 123456.5, 999999.5, 1e21, 0.0005, float("inf")]
SCRIPT = """
    import cppyy_cuda, cppyy, numba, numpy as np
    from cppyy import gbl
    from support import cuda
    cppyy.cppdef({source!r})

    def body(numbers):
        print(gbl.name(), gbl.word(), gbl.grade())
        for n in range(len(numbers)):
            print(gbl.Point(numbers[n], -n), gbl.Styled(numbers[n], 100 * n))

    numbers = np.array({numbers!r}, float)
    body(numbers)
    print("====", flush=True)
    {launch}
"""
LAUNCHES = {"cpu": "numba.njit(body)(numbers)", "gpu": "cuda.jit(body)[1, 1](numbers); cuda.synchronize()"}


@pytest.mark.parametrize("where", ["cpu", GPU])
def test_print_shows_what_plain_cppyy_shows(tmp_path, where):
    script = SCRIPT.format(source=SOURCE, numbers=list(map(str, NUMBERS)), launch=LAUNCHES[where])
    plain, compiled = run_python(script, tmp_path).stdout.split("====\n")
    assert plain.startswith("argon héllo B\n(0, 0) ********0 0****|0 false s 0.000 +0.000e+00\n")
    assert compiled == plain


def test_printing_objects_links_for_the_device():
    ns = cpp(SOURCE)

    def body(out):
        print(ns.name(), ns.word(), ns.grade(), ns.Point(out[0], 1), ns.Styled(out[0], 2))

    assert Target("link").run(body, 1) is None


def test_an_object_with_no_operator_is_refused(target):
    ns = cpp(SOURCE)

    def body(out):
        print(ns.Silent(1))

    target.refuses(body, "needs an operator<< for", "Silent")


@pytest.mark.parametrize(
    "statements",
    [
        "std::ostringstream s; s << x; return s.str().size();",
        'std::ofstream s("log"); s << x; return 1;',
        "std::ostream s(nullptr); s << x; return s.bad();",
    ],
)
def test_the_hosts_streams_stay_refused(device, statements):
    ns = cpp(f"#include <fstream>\n#include <sstream>\nint written(double x) {{ {statements} }}")

    def body(out, x):
        out[0] = ns.written(x)

    device.refuses(body, "written", args=(np.float64(1),))
