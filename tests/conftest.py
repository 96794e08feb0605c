import importlib.util
import os
import re
import sys

import emulator

# CUDA's packages must find the emulator in the driver's place when they are imported.
if emulator.is_wanted():
    emulator.start()
    sys.modules.update(cupy=None, torch=None)  # Their kernels are machine code, so their tests skip.

import messages
import pytest
from support import ERRORS, IS_MLIR, Target

pytest_plugins = ["emulator.plugin"]
os.environ.setdefault("CPPYY_CRASH_QUIET", "1")
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
MAY_SKIP_IN_CI = re.compile("the emulator|could not import '(cupy|torch)'")
collect_ignore = [] if importlib.util.find_spec("ROOT") else ["test_root.py"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not MAY_SKIP_IN_CI.search(str(report.longrepr)):
        report.outcome, report.longrepr = (
            "failed",
            f"only a test that needs a real GPU may skip in CI: {report.longrepr}",
        )
    return report


def pytest_collection_modifyitems(items):
    """A run under the second back end leaves out the CPU twin, and the tests of what only numba-cuda has."""
    if IS_MLIR:
        on_the_cpu = [
            item for item in items if hasattr(item, "callspec") and item.callspec.params.get("target") == "cpu"
        ]
        items[:] = [item for item in items if item not in on_the_cpu and not item.get_closest_marker("numba_cuda_only")]


@pytest.fixture(autouse=True)
def _every_refusal_is_well_told(monkeypatch):
    """Each error of ours that a test expects goes through the rules for messages."""
    leave = pytest.RaisesExc.__exit__

    def check_and_leave(self, kind, error, traceback):
        if isinstance(error, (*ERRORS, RuntimeError, ValueError)):
            messages.check(error)
        return leave(self, kind, error, traceback)

    monkeypatch.setattr(pytest.RaisesExc, "__exit__", check_and_leave)


@pytest.fixture(params=["cpu", GPU])
def target(request):
    """Each way to run: the CPU twin, and the device, which is the emulator where there is no GPU."""
    return Target(request.param)


@pytest.fixture(params=[GPU])
def device(request):
    return Target(request.param)


def pytest_exception_interact(call, report):
    if log := getattr(call.excinfo.value, "log", ""):
        report.sections.append(("compiler log", log[:3000]))


@pytest.fixture(autouse=True, scope="session")
def _own_disk_cache(tmp_path_factory):
    os.environ["CPPYY_CUDA_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
