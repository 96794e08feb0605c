"""A pytest plugin that skips each test in which the emulator met something that it does not know, and counts the rest.

The outcome comes from the emulator's log and not from an exception, so a test cannot pass by catching the error.
"""

import pytest

import emulator
from emulator import hooks
from emulator.log import Log

SKIP = "the emulator does not know "
_LOG = pytest.StashKey[Log]()
_LAUNCHES = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--device-floor", type=int, default=0, help="fail if fewer tests pass that run a kernel")


def pytest_configure(config):
    if emulator.is_on():
        config.stash[_LOG] = Log()
        config.pluginmanager.register(_Judge())
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(_Tally(config.getoption("--device-floor")))


class _Judge:
    """This runs in the process of the tests."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        fault = hooks.library().emulator_settle()
        events = item.config.stash[_LOG].read()
        report.launches = item.stash[_LAUNCHES] = item.stash.get(_LAUNCHES, 0) + events.launches
        report.is_gpu_test = item.get_closest_marker("gpu") is not None
        report.unsupported = events.unsupported
        if fault and report.passed:
            report.outcome = "failed"
            report.longrepr = f"A kernel ended the context that all tests share, with CUDA's error {fault}."
        elif events.unsupported and not fault:
            report.outcome, report.longrepr = (
                "skipped",
                (str(item.path), item.location[1], SKIP + events.unsupported[0]),
            )
        return report


class _Tally:
    """This runs in the process that gets the reports of all workers."""

    def __init__(self, floor):
        self.floor = floor
        self.gpu_tests, self.launching, self.passed, self.spoilt = set(), set(), set(), set()
        self.unsupported = {}

    def pytest_runtest_logreport(self, report):
        test = report.nodeid
        # The report of a worker's crash has none of our fields.
        if getattr(report, "is_gpu_test", False):
            self.gpu_tests.add(test)
        if getattr(report, "launches", 0):
            self.launching.add(test)
        if unsupported := getattr(report, "unsupported", None):
            self.unsupported[test] = unsupported[0]
        if not report.passed:
            self.spoilt.add(test)
        elif report.when == "call":
            self.passed.add(test)

    @property
    def count(self):
        return len(self.launching & (self.passed - self.spoilt))

    def pytest_sessionfinish(self, session):
        if self.count < self.floor and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        passed, say = self.gpu_tests & (self.passed - self.spoilt), terminalreporter.write_line
        say(f"{self.count} tests ran a kernel in the emulator and passed.")
        say(
            f"Of {len(self.gpu_tests)} tests marked gpu, {len(passed & self.launching)} did so, and "
            f"{len(passed - self.launching)} passed with no launch, as those of refusals do."
        )
        say(f"{len(self.unsupported)} tests met something that the emulator does not know.")
        for test, what in sorted(self.unsupported.items()):
            say(f"  {test}: {what}")
        if self.count < self.floor:
            say(f"That is too few: at least {self.floor} must run a kernel. The Makefile has that floor.", red=True)
