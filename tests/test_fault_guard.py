"""The search for bounds survives memory that vanishes, and leaves every other fault to the program."""

import signal
import subprocess

import pytest
from support import ROOT

PROGRAM = """
#include <sys/mman.h>
#include <cstdio>
#include <thread>
#include "faults.h"

char* page(int file) { return (char*)mmap(0, 4096, file < 0 ? 0 : PROT_READ, MAP_PRIVATE | (file < 0 ? MAP_ANON : 0), file, 0); }

int main(int count, char**) {
    struct sigaction recovering = {};
    recovering.sa_flags = SA_SIGINFO;
    recovering.sa_sigaction = [](int, siginfo_t* cause, void*) { mprotect(cause->si_addr, 1, PROT_READ); };
    if (count > 1) sigaction(SIGSEGV, &recovering, nullptr);
    FaultGuard guard;
    auto can_read = [&](volatile char* place) { return guard.attempt([&] { return *place, true; }); };
    char own = 0;
    printf("%d %d %d", can_read(&own), can_read(page(-1)), can_read(page(fileno(tmpfile()))));
    fflush(stdout);
    std::thread([] { *(volatile char*)page(-1); }).join();
    printf(" then %d", can_read(page(-1)));
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "program"
    command = ["c++", "-xc++", "-std=c++17", "-O2", "-pthread", f"-I{ROOT}/cppyy_cuda/marshal/headers", "-", "-o", path]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    return path


def test_the_guard_outlasts_a_fault_that_another_thread_recovers_from(program):
    assert subprocess.check_output([program, "recovering"], text=True, timeout=30) == "1 0 0 then 0"


def test_a_fault_that_nobody_handles_still_ends_the_process(program):
    done = subprocess.run([program], cwd=program.parent, capture_output=True, text=True, timeout=30)
    assert (done.stdout, done.returncode) == ("1 0 0", -signal.SIGSEGV)
