"""Published libraries as Debian ships them, against plain cppyy. Each gets an interpreter of its own."""

import pytest
from support import run_python, skip_without_header

LIBRARIES = {
    "stb": ("#define STB_PERLIN_IMPLEMENTATION", "stb/stb_perlin.h", "", "gbl.stb_perlin_fbm_noise3(x, 0.3, 0.2, 2.0, 0.5, 4)"),
    "glm": ("", "glm/glm.hpp", "", "gbl.glm.length(gbl.glm.cross(gbl.glm.dvec3(x, 2.0, 3.0), gbl.glm.dvec3(4.0, 5.0, x)))"),
    "pcg": ("", "pcg_random.hpp", "", "gbl.pcg32(7, 11)()"),
    "xxhash": ("#define XXH_INLINE_ALL", "xxhash.h", "double hash(double x) { return XXH3_64bits(&x, 8) >> 44; }", "gbl.hash(x)"),
    "eigen": (
        "",
        "eigen3/Eigen/Dense",
        "Eigen::Vector3d solve(double x) { Eigen::Matrix3d m; m << 4, x, 0, 1, 3, x, 0, 1, 2; return m.inverse() * Eigen::Vector3d(1, x, 2); }",
        "gbl.solve(x).norm()",
    ),
    "boost": ("#define BOOST_MATH_PROMOTE_DOUBLE_POLICY false", "boost/math/special_functions/erf.hpp", "", "gbl.boost.math.erf_inv(x)"),
}  # fmt: skip


@pytest.mark.parametrize("name", LIBRARIES)
def test_library(device, name, tmp_path):
    define, header, helper, call = LIBRARIES[name]
    skip_without_header(header)
    source = f"{define}\n#include <{header}>\n{helper}"
    script = f"""
        from support import Target
        from cppyy import cppdef, gbl
        cppdef({source!r})

        def body(out, x):
            out[0] = {call}

        for target in ("cpu", {device.name!r}):
            Target(target).agrees(body, 1, lambda: (0.7,), rtol=1e-5)
        """
    run_python(script, tmp_path)
