"""Runs the host's g++, as preprocessor, compiler or linker, within the limits that `workers` sets.

Arguments and a standard input go in; the exit status and both outputs come out. g++ and the programs that it starts
form a process group, which is killed at the time limit, on Ctrl-C, and when this process dies in any way. For the
last, a shell in that group waits for the end of a pipe that only this process has open.
"""

import contextlib
import os
import re
import signal
import subprocess
import threading
from collections.abc import Sequence
from typing import IO, NamedTuple

from cppyy_cuda import temporary, workers
from cppyy_cuda.errors import CompileError

COMMAND = "c++"  # Cling takes its standard headers from the compiler of this name.
# The input is opened first, since its own descriptor may be the 3 that the pipe then takes.
_SUPERVISOR = """
ulimit -v "$1"; ulimit -f "$2"; input=$3; shift 3
exec 4<"$input" 3<&0
{ read -r _ <&3; kill -s KILL 0; } &
"$@" <&4; status=$?
kill -s KILL $!; wait 2>/dev/null; exit $status
"""
_NOT_FOUND = 127
_MOST_MESSAGE_BYTES = 1 << 20
_lifelines: set[IO[bytes]] = set()


class Run(NamedTuple):
    """What one run of g++ left: its exit status, its standard output, and the start of its standard error."""

    status: int
    output: bytes
    messages: str


def run(
    tool: str,
    arguments: Sequence[str],
    directory: str = "/",
    *,
    source: bytes = b"",
    most_output_bytes: int = workers.MOST_BYTES,
    tmpdir: str = "",
    command: str = COMMAND,
) -> Run:
    """Run g++ in `directory` with `source` as its standard input, and with messages in English.

    `tool` is what errors call it. `tmpdir` is a `temporary.Folder` for its intermediate files, of which the
    preprocessor has none. No file that it writes grows past `most_output_bytes`. `command` names another compiler.

    Raises `workers.Overrun` at the limit of time or memory, and `CompileError` if there is no g++ or no room in TMPDIR.
    """
    variables = os.environ | {"LC_ALL": "C", "TMPDIR": tmpdir}
    if "-nostdinc" in arguments:  # The caller gives the whole include path.
        variables = {name: value for name, value in variables.items() if name not in ("CPATH", "CPLUS_INCLUDE_PATH")}

    def attempt() -> Run:
        in_memory = temporary.file_in_memory
        with in_memory() as given, in_memory() as output, in_memory() as messages:
            given.write(source)
            limits = map(str, (workers.MOST_BYTES >> 10, most_output_bytes >> 9))
            process = subprocess.Popen(
                ["sh", "-c", _SUPERVISOR, "sh", *limits, f"/proc/self/fd/{given.fileno()}", command, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=messages,
                pass_fds=[given.fileno()],
                cwd=directory if os.path.isdir(directory) else "/",
                env=variables,
                start_new_session=True,
            )
            status = _wait(process)
            output.seek(0)
            return Run(status, output.read(), os.fsdecode(os.pread(messages.fileno(), _MOST_MESSAGE_BYTES, 0)))

    done = temporary.with_files_intact(attempt)
    if done.status == -signal.SIGKILL:
        raise workers.overrun(tool, of_time=True)
    if done.status == _NOT_FOUND:
        raise CompileError(f"cppyy_cuda needs g++, and finds no {COMMAND} on the PATH. Install g++.")
    if done.status and re.search("out of memory|memory exhausted", done.messages):
        raise workers.overrun(tool, of_time=False)
    if done.status and (full := re.search("No space left on device|Disk quota exceeded", done.messages)):
        raise CompileError(temporary.advice(full[0]), done.messages)
    return done


def _wait(process: subprocess.Popen[bytes]) -> int:
    """Wait without polling, which would add to the time of every small kernel. Return the exit status."""

    def kill() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    assert process.stdin
    timer = threading.Timer(workers.MOST_SECONDS, kill)
    timer.daemon = True
    with process, process.stdin as lifeline:  # Closing the pipe ends a run that is interrupted.
        _lifelines.add(lifeline)
        try:
            timer.start()
            return process.wait()
        finally:
            timer.cancel()
            _lifelines.discard(lifeline)


def _drop_the_parents_lifelines() -> None:
    while _lifelines:
        _lifelines.pop().close()


os.register_at_fork(after_in_child=_drop_the_parents_lifelines)
