"""A call that the users of each of ten header-only libraries make in bulk.

They are in these Debian packages: librandom123-dev libfast-float-dev libimath-dev gemmi-dev libhowardhinnant-date-dev
libdivide-dev libcglm-dev libutfcpp-dev libboost1.81-dev.
"""

# Each has the call's name, and C++ with `double call(double x)` for an x between 0 and 1.
LIBRARIES = {
    "Random123": (
        "`Philox4x32`, with `boxmuller`",
        """#include <Random123/philox.h>
        #include <Random123/boxmuller.hpp>
        double call(double x) {
            auto r = r123::Philox4x32()({{uint32_t(x * 4e9), 1, 2, 3}}, {{7, 8}});
            return r123::boxmuller(uint64_t(r[0]) << 32 | r[1], uint64_t(r[2]) << 32 | r[3]).x;
        }""",
    ),
    "fast_float": (
        "`from_chars`",
        """#include <fast_float/fast_float.h>
        double call(double x) {
            char text[] = "0.00000000000000000e-7";
            for (int i = 2; i < 19; ++i) x *= 10, text[i] += int(x), x -= int(x);
            fast_float::from_chars(text, text + 22, x);
            return x;
        }""",
    ),
    "Imath": (
        "`extractSHRT`",
        """#include <Imath/ImathMatrixAlgo.h>
        double call(double x) {
            Imath::M44d m;
            Imath::V3d scale, shear, rotation, translation;
            m.rotate(Imath::V3d(x, 0.2, 0.3)), m.scale(Imath::V3d(1 + x, 2, 3));
            Imath::extractSHRT(m, scale, shear, rotation, translation);
            return rotation.x + scale.x;
        }""",
    ),
    "gemmi": (
        "`UnitCell::calculate_stol_sq`, with `IT92`",
        """#include <gemmi/it92.hpp>
        #include <gemmi/unitcell.hpp>
        gemmi::UnitCell cell(25, 39, 45, 90, 101, 90);
        double call(double x) {
            double stol2 = cell.calculate_stol_sq({{int(20 * x), 3, 4}});
            return gemmi::IT92<double>::get(gemmi::El(1 + int(50 * x))).calculate_sf(stol2);
        }""",
    ),
    "date": (
        "`year_month_day`",
        """#include <date/date.h>
        double call(double x) {
            date::year_month_day day{date::sys_days(date::days(int(1e5 * x)))};
            auto last_friday = date::sys_days(day.year() / day.month() / date::Friday[date::last]);
            return (last_friday - date::sys_days(day)).count();
        }""",
    ),
    "libdivide": (
        "`divider<uint64_t>`",
        """#include <libdivide.h>
        libdivide::divider<uint64_t> by(1234567);
        double call(double x) { return uint64_t(x * 1e18) / by; }""",
    ),
    "cglm": (
        "`glm_quat_slerp`, with `glm_mat4_inv`",
        """#include <cglm/cglm.h>
        double call(double x) {
            versor from, to, between;
            mat4 m;
            glm_quat(from, 0.3f, 1, 0, 0), glm_quat(to, 1.2f, 0, 1, 1);
            glm_quat_slerp(from, to, x, between);
            glm_quat_mat4(between, m), glm_mat4_inv(m, m);
            return m[1][1];
        }""",
    ),
    "utfcpp": (
        "`utf8::append`, with `utf8::distance`",
        """#include <utf8cpp/utf8.h>
        double call(double x) {
            char text[64], *end = text;
            for (int i = 0; i < 16; ++i) end = utf8::append(uint32_t(1 + x * i * 3000), end);
            return utf8::distance(text, end) + 100 * (end - text);
        }""",
    ),
    "Boost.Geometry": (
        "`distance` on the ellipsoid",
        """#include <boost/geometry/algorithms/distance.hpp>
        #include <boost/geometry/geometries/point.hpp>
        #include <boost/geometry/strategies/strategies.hpp>
        namespace bg = boost::geometry;
        using Place = bg::model::point<double, 2, bg::cs::geographic<bg::degree>>;
        double call(double x) {
            return bg::distance(Place(5, 52), Place(90 * x, 10), bg::strategy::distance::vincenty<>());
        }""",
    ),
    "Boost.Odeint": (
        "`integrate_const`",
        """#include <array>
        #include <boost/numeric/odeint/integrate/integrate_const.hpp>
        #include <boost/numeric/odeint/stepper/runge_kutta4.hpp>
        using State = std::array<double, 2>;
        void pendulum(const State& s, State& rate, double) { rate = {s[1], -std::sin(s[0])}; }
        double call(double x) {
            State s{x, 0};
            using namespace boost::numeric::odeint;
            integrate_const(runge_kutta4<State>(), pendulum, s, 0., 1., 0.1);
            return s[0];
        }""",
    ),
}
