"""Runs libclang and NVRTC in worker processes, so that one that runs away or crashes costs the user's process nothing.

A module's function and its arguments go in by pickle, and its result or exception comes back. Idle workers wait in a
pool. Watchdog threads in each end it at the limit of memory or time, or once its parent has died. A worker imports
only the module of the function that it is given, and so neither cppyy nor Numba.
"""

import contextlib
import functools
import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, TypeVar, TypeVarTuple, cast

from cppyy_cuda import paths, temporary
from cppyy_cuda.errors import CompileError, faults_as_refusals

MOST_BYTES = 4 << 30
MOST_SECONDS = 240.0
_OUT_OF_MEMORY, _OUT_OF_TIME = 71, 72  # These are exit statuses.
_LOOK_EVERY, _SECONDS_TO_START = 0.05, 0.08
# The package's own __init__ would start cppyy, so an empty package takes its place.
_START = """
import sys, types
sys.path[:] = {path!r}
sys.modules["cppyy_cuda"] = package = types.ModuleType("cppyy_cuda")
package.__path__ = [{folder!r}]
import cppyy_cuda.workers
cppyy_cuda.workers.serve({parent}, {modules!r})
"""
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Overrun(CompileError):
    """A compiler went past a limit, or crashed, or our code around it failed."""


@dataclass
class _Pool:
    """The workers of one process. `lock` guards `idle`, and a busy worker belongs to the one thread that took it."""

    idle: list[subprocess.Popen[bytes]] = field(default_factory=list)
    started: int = 0
    lock: threading.Condition = field(default_factory=threading.Condition)


_pools: dict[int, _Pool] = {}  # A fork must not talk to its parent's workers, so each process has a pool.


def _take(pool: _Pool, module: str) -> subprocess.Popen[bytes]:
    """Gives an idle worker, or else starts one that imports `module`.

    A busy one may finish sooner than the new one can start. That is then taken, and the new one waits for a later job.
    """
    with pool.lock:
        pool.idle[:] = [worker for worker in pool.idle if worker.poll() is None]
        if pool.idle:
            return pool.idle.pop()
        has_others = pool.started > 0
    worker = _start([module])
    with pool.lock:
        try:
            if has_others:
                pool.lock.wait_for(lambda: pool.idle, _SECONDS_TO_START)
        finally:
            pool.idle.insert(0, worker)
        return pool.idle.pop()


def has_idle() -> bool:
    """Says whether a job would most likely find a worker ready."""
    return bool(_pools.get(os.getpid(), _Pool()).idle)


def has_any() -> bool:
    """Says whether this process has started a worker."""
    return bool(_pools.get(os.getpid(), _Pool()).started)


def start_ahead(*modules: str) -> None:
    """Add a worker to the pool that imports these modules now, while this process is busy with something else."""
    pool, worker = _pools.setdefault(os.getpid(), _Pool()), _start(modules)
    with pool.lock:
        pool.idle.append(worker)


def _start(modules: Sequence[str]) -> subprocess.Popen[bytes]:
    _pools[os.getpid()].started += 1
    path = list(map(paths.absolute, sys.path))
    script = _START.format(path=path, folder=os.path.dirname(__file__), parent=os.getpid(), modules=modules)
    # In a session of its own, it does not get the Ctrl-C that is meant for the user's Python.
    return subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _end(worker: subprocess.Popen[bytes]) -> int:
    worker.kill()
    with contextlib.suppress(OSError):
        worker.communicate()
    return worker.wait()


def overrun(tool: str, *, of_time: bool) -> Overrun:
    """Return the error for a tool that reached the limit of time, or else that of memory."""
    limit = f"{MOST_SECONDS:g} seconds" if of_time else f"{MOST_BYTES / 2**30:g} GiB of memory"
    return Overrun(f"{tool} was stopped at its limit of {limit}")


def run(tool: str, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a module-level function in a worker, in our working directory, and return its result.

    Raises `Overrun`, which names the `tool`, if the worker reaches a limit, crashes or has an unforeseen exception.
    Any other exception of the function is raised here.
    """
    return begin(tool, function, *arguments)()


def begin(tool: str, function: Callable[[*Arguments], T], *arguments: *Arguments) -> Callable[[], T]:
    """Start what `run` does, and return the function that waits for its end. That must be called, in any thread."""
    job = pickle.dumps((MOST_BYTES, MOST_SECONDS, tool, function, arguments))
    pool, module = _pools.setdefault(os.getpid(), _Pool()), getattr(function, "__module__", __name__)
    finish = temporary.begin_with_files_intact(
        lambda: functools.partial(_receive, tool, pool, _send(job, pool, module))
    )

    def result() -> T:
        error, value = finish()
        if error:
            raise error
        return cast(T, value)

    return result


def call_each(functions: Sequence[Callable[[], T]]) -> list[T]:
    """Call the functions in turn. This makes several jobs into one."""
    return [function() for function in functions]


def _send(job: bytes, pool: _Pool, module: str) -> subprocess.Popen[bytes]:
    worker = _take(pool, module)
    requests = cast(IO[bytes], worker.stdin)
    try:
        requests.write(job)
        requests.flush()
    except BrokenPipeError:  # It has died, which `_receive` will report.
        pass
    except BaseException:
        _end(worker)
        raise
    return worker


def _receive(tool: str, pool: _Pool, worker: subprocess.Popen[bytes]) -> tuple[Exception | None, object]:
    try:
        error, result = pickle.load(cast(IO[bytes], worker.stdout))
    except (EOFError, pickle.UnpicklingError):
        status = _end(worker)
        if status in (_OUT_OF_MEMORY, _OUT_OF_TIME):
            raise overrun(tool, of_time=status == _OUT_OF_TIME) from None
        raise Overrun(f"{tool} crashed, or was denied memory") from None
    except BaseException:
        _end(worker)
        raise
    with pool.lock:
        pool.idle.append(worker)
        pool.lock.notify()
    return error, result


def _resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _watch(done: threading.Event, most_bytes: int, most_seconds: float) -> None:
    deadline = time.monotonic() + most_seconds
    while not done.wait(_LOOK_EVERY):
        if _resident_bytes() > most_bytes:
            os._exit(_OUT_OF_MEMORY)
        if time.monotonic() > deadline:
            os._exit(_OUT_OF_TIME)


def _end_with(parent: int) -> None:
    """End this worker once its parent has died. The pipe would not tell, as a fork of the parent keeps it open."""
    while os.getppid() == parent:
        time.sleep(4 * _LOOK_EVERY)
    os._exit(0)


def serve(parent: int, modules: Sequence[str]) -> None:
    """Import the modules, and then answer the jobs of the process `parent` until it closes the pipe."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a compiler prints must not get among the answers.
    requests = os.fdopen(0, "rb")
    for name in modules:
        importlib.import_module(name)
    while requests.peek(1):
        most_bytes, most_seconds, tool, function, arguments = pickle.load(requests)
        done = threading.Event()
        threading.Thread(target=_watch, args=(done, most_bytes, most_seconds), daemon=True).start()
        gc.disable()  # Most of what a job makes is its answer, so to look for garbage now would only delay that.
        try:
            os.chdir(f"/proc/{parent}/cwd")  # This works even if the directory was deleted.
            with faults_as_refusals(f"{tool} gave up", Overrun):
                answer = None, function(*arguments)
        except Exception as error:
            answer = error, None  # type: ignore[assignment]
        done.set()
        pickle.dump(answer, answers)
        answers.flush()
        gc.enable()
    os._exit(0)
