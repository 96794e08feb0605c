"""The commands, the wheel, and libraries built on it."""

import os
import shutil
import subprocess
import sys
import zipfile

import emulator
import pytest
from support import ROOT, run_python

import cppyy_cuda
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
    assert (site / f"cppyy_cuda-{cppyy_cuda.__version__}.dist-info").is_dir()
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


def test_an_exported_wheel_needs_no_cppyy(tmp_path):
    done = command(ROOT / "examples/package/export_wheel.py", tmp_path, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    script = """
        import sys
        sys.modules["cppyy"] = sys.modules["cppyy_cuda"] = None
        import numpy as np
        np.row_stack = lambda arrays: np.vstack(arrays)  # numba-cuda 0.30.4 needs this under NumPy 2.5.
        import numba, smoothing_device
        from cuda.core import Linker, LinkerOptions, ObjectCode
        from numba import cuda

        def kernel(values, out):
            out[cuda.grid(1)] = smoothing_device.mean(values, 1, cuda.grid(1))

        cuda.jit(kernel)[1, 3](np.array([0.0, 3, 6]), out := np.zeros(3))
        print(out)
        parts, _ = cuda.compile_all(kernel, (numba.float64[::1],) * 2, device=False, abi="numba", cc=(9, 0))
        objects = [ObjectCode.from_ltoir(getattr(part, "data", part)) for part in parts]
        options = LinkerOptions(arch="sm_90", link_time_optimization=True, ptx=True)
        ptx = Linker(*objects, options=options).link("ptx").code.decode()
        print("div.rn.f64" in ptx and "call" not in ptx)
        """
    assert run_python(script, tmp_path).stdout == "[1.5 3.  4.5]\nTrue\n"


def test_doctor():
    done = command("-m", "cppyy_cuda", "doctor")
    assert done.returncode == 0, done.stdout
    assert all(check.name in done.stdout for check in doctor.CHECKS)


def test_doctor_finds_a_second_cppyy(tmp_path):
    (tmp_path / "ROOT.py").write_text("")
    search = os.pathsep.join([str(tmp_path), *sys.path])
    done = command(ROOT / "cppyy_cuda/commands/doctor_checks.py", "one cppyy", PYTHONPATH=search)
    assert done.returncode == 1 and "another is installed" in done.stderr


@pytest.mark.parametrize(
    ("pretence", "words"),
    [("platform.machine = lambda: 'aarch64'", "linux on aarch64"), ("sys.version_info = (3, 15, 0)", "3.11 to 3.14")],
)
def test_another_platform_is_refused(pretence, words):
    assert words in command("-c", f"import platform, sys; {pretence}; import cppyy_cuda").stderr


def test_doctor_where_things_are_broken(tmp_path):
    (tmp_path / "numba_cuda.py").write_text("__version__ = '0.99.0'")
    (tmp_path / "cppyy.py").write_text("import os; os.abort()")
    done = command("-m", "cppyy_cuda", "doctor", PYTHONPATH=str(tmp_path), PATH="")
    assert done.returncode == 1
    assert all(
        words in done.stdout for words in ('install "cppyy==', "numba-cuda>=", "apt install g++", "ok     NumPy")
    )


def test_doctor_knows_roots_cppyy(tmp_path):
    (tmp_path / "cppyy.py").write_text("import sys; sys.modules['cppyy_backend'] = None; __version__ = '3.5.0'")
    assert "ROOT's" in command(ROOT / "cppyy_cuda/commands/doctor_checks.py", "cppyy", PYTHONPATH=str(tmp_path)).stdout


def test_doctor_sees_mixed_wheels():
    alike = {"cuda-bindings": "13.0.1", "nvidia-cuda-nvrtc": "13.0.88", "numpy": "2.4"}
    assert doctor.mixed_wheels(alike) is None
    assert "uninstall nvidia-nvjitlink-cu12" in doctor.mixed_wheels(alike | {"nvidia-nvjitlink-cu12": "12.9.86"})


@pytest.mark.parametrize("example", ["noise", "raytracer", "monte_carlo"])
def test_example(example, tmp_path):
    # Their kernels would take the emulator many minutes, so they do what they do for a user with no GPU.
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if emulator.is_on() else {}
    done = command(ROOT / "examples" / f"{example}.py", folder=tmp_path, **hidden)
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

        Target("gpu").gives(body, [5])
        print("done")
        """
    assert "done" in run_python(script, tmp_path).stdout
