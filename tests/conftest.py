import importlib.util
import os
import tempfile

import messages
import pytest
from numba import cuda
from support import ERRORS, Target

os.environ.setdefault("CPPYY_CRASH_QUIET", "1")
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
collect_ignore = [] if importlib.util.find_spec("ROOT") else ["test_root.py"]


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.tally = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        os.environ["CPPYY_CUDA_TALLY"] = config.tally.name


def pytest_terminal_summary(terminalreporter, config):
    how = "on the GPU or by folding" if cuda.is_available() else "by folding"
    terminalreporter.write_line(f"{len(set(config.tally))} tests checked a device value, {how}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"only GPU tests may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _every_refusal_is_well_told(monkeypatch):
    """Each error of ours that a test expects goes through the rules for messages."""
    leave = pytest.RaisesExc.__exit__

    def check_and_leave(self, kind, error, traceback):
        if isinstance(error, (*ERRORS, RuntimeError, ValueError)):
            messages.check(error)
        return leave(self, kind, error, traceback)

    monkeypatch.setattr(pytest.RaisesExc, "__exit__", check_and_leave)


@pytest.fixture(params=["cpu", "link", GPU])
def target(request):
    """Each way to compile: the CPU twin, a link with no GPU, and the GPU."""
    return Target(request.param)


@pytest.fixture(params=["link", GPU])
def device(request):
    return Target(request.param)


def pytest_exception_interact(call, report):
    if log := getattr(call.excinfo.value, "log", ""):
        report.sections.append(("compiler log", log[:3000]))


@pytest.fixture(autouse=True, scope="session")
def _own_disk_cache(tmp_path_factory):
    os.environ["CPPYY_CUDA_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
