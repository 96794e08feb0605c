"""The commands, the wheel, and libraries built on it."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, run_python

from cppyy_cuda.commands import doctor


def command(*arguments, folder=ROOT, **variables):
    arguments = [sys.executable, *map(str, arguments)]
    return subprocess.run(arguments, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def install(project, site):
    done = command("-m", "pip", "wheel", "-q", "--no-deps", "-w", site, project)
    assert done.returncode == 0, done.stderr
    for wheel in site.glob("*.whl"):
        zipfile.ZipFile(wheel).extractall(site)


def test_the_wheel_has_every_file_and_works_elsewhere(tmp_path):
    shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info"))
    install(tmp_path / "copy", site := tmp_path / "site")
    ours, shipped = ({p.relative_to(d) for p in (d / "cppyy_cuda").rglob("*")} for d in (tmp_path / "copy", site))
    assert ours == shipped
    assert "they agree" in command("-m", "cppyy_cuda", "demo", folder=site).stdout


def test_two_libraries_do_not_disturb_each_other(tmp_path):
    for name in ("smoothing", "summing"):
        project = shutil.copytree(ROOT / "examples/package", tmp_path / name)
        package = (project / "src/smoothing").rename(project / "src" / name)
        for path in (project / "pyproject.toml", package / "__init__.py", package / "window.h"):
            text = path.read_text().replace("smoothing", name)
            path.write_text(text.replace(" / (last - first + 1)", "") if name == "summing" else text)
        install(project, tmp_path / "site")
    script = """
        import sys, cppyy
        cppyy.cppdef("int earlier() { return 1; }")
        sys.path.insert(0, "site")
        import smoothing, summing, cppyy_cuda, numba
        array = numba.float64[::1]
        for library in (smoothing, summing):
            print(library.smooth([0, 3, 6], 1))
            print("div." in cppyy_cuda.compile(library.kernel, (numba.typeof(library.Window(1)), array, array)).ptx)
        """
    assert run_python(script, tmp_path).stdout == "[1.5 3.  4.5]\nTrue\n[3. 9. 9.]\nFalse\n"


def test_doctor():
    done = command("-m", "cppyy_cuda", "doctor")
    assert done.returncode == 0, done.stdout
    assert all(check.name in done.stdout for check in doctor.CHECKS)


def test_doctor_where_things_are_broken(tmp_path):
    (tmp_path / "numba_cuda.py").write_text("__version__ = '0.99.0'")
    (tmp_path / "cppyy.py").write_text("import os; os.abort()")
    done = command("-m", "cppyy_cuda", "doctor", PYTHONPATH=str(tmp_path), PATH="")
    assert done.returncode == 1
    assert all(
        words in done.stdout for words in ('install "cppyy==', "numba-cuda>=", "apt install g++", "ok     NumPy")
    )


def test_doctor_knows_roots_cppyy(tmp_path):
    (tmp_path / "cppyy.py").write_text("import sys; sys.modules['cppyy_backend'] = None")
    assert "ROOT's" in command(ROOT / "cppyy_cuda/commands/doctor_checks.py", "cppyy", PYTHONPATH=str(tmp_path)).stderr


def test_doctor_sees_mixed_wheels():
    alike = {"cuda-bindings": "13.0.1", "nvidia-cuda-nvrtc": "13.0.88", "numpy": "2.4"}
    assert doctor.mixed_wheels(alike) is None
    assert "uninstall nvidia-nvjitlink-cu12" in doctor.mixed_wheels(alike | {"nvidia-nvjitlink-cu12": "12.9.86"})


@pytest.mark.parametrize("example", ["noise", "raytracer", "monte_carlo"])
def test_example(example, tmp_path):
    done = command(ROOT / "examples" / f"{example}.py", folder=tmp_path)
    if "stb_perlin.h' file not found" in done.stderr:
        pytest.skip("stb is not installed")
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("order", ["cppyy, numba.cuda, cppyy_cuda", "numba.cuda, cppyy_cuda.numba_ext, cppyy"])
def test_import_orders(order, tmp_path):
    script = f"""
        import {order}
        from support import Target
        cppyy.cppdef("int five() {{ return 5; }}")

        def body(out):
            out[0] = cppyy.gbl.five()

        Target("gpu" if numba.cuda.is_available() else "link").gives(body, [5])
        print("done")
        """
    assert "done" in run_python(script, tmp_path).stdout
