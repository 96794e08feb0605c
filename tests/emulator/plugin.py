"""A pytest plugin that skips each test in which the emulator met something that it does not know, and counts the rest.

The outcome comes from the emulator's log and not from an exception, so a test cannot pass by catching the error.
"""

import json
from pathlib import Path

import pytest

import emulator
from emulator import hooks
from emulator.counts import describe
from emulator.log import Log

SKIP = "the emulator does not know "
_LOG = pytest.StashKey[Log]()
_LAUNCHES = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--emulator-counts", type=Path, help="a file for the counts of tests that ran a kernel")


def pytest_configure(config):
    if emulator.is_on():
        config.stash[_LOG] = Log()
        config.pluginmanager.register(_Judge())
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Tally())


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

    def __init__(self):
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

    def counts(self):
        passed = self.passed - self.spoilt
        groups = {
            "launching": passed & self.launching,
            "gpu": self.gpu_tests,
            "gpu launching": passed & self.gpu_tests & self.launching,
            "gpu other": passed & self.gpu_tests - self.launching,
            "unsupported": self.unsupported,
        }
        return {name: len(tests) for name, tests in groups.items()}

    def pytest_sessionfinish(self, session):
        if path := session.config.getoption("--emulator-counts"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(self.counts() if emulator.is_on() else None))

    def pytest_terminal_summary(self, terminalreporter):
        if emulator.is_on():
            for line in [*describe(self.counts()), *map("  {0[0]}: {0[1]}".format, sorted(self.unsupported.items()))]:
                terminalreporter.write_line(line)
