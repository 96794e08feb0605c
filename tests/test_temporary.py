"""Temporary files and compilers end with their process, and a troubled TMPDIR either works or is named."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import pytest
from isolation import isolated
from support import Target, run_python

from cppyy_cuda import temporary

# These modules need neither cppyy nor Numba, so the package's own start is left out.
QUICK_START = f"""
import os, sys, threading, time, types
sys.modules["cppyy_cuda"] = package = types.ModuleType("cppyy_cuda")
package.__path__ = {cppyy_cuda.__path__!r}
from cppyy_cuda import host_compiler, temporary, workers
"""


def test_the_next_start_removes_only_what_no_living_process_holds(tmp_path, monkeypatch):
    (tmpdir := tmp_path / "tmp").mkdir()
    (tmpdir / "cppyy_cuda_dump").mkdir()
    (tmpdir / "cppyy_cuda_dump/mine").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmpdir))
    with temporary.Folder() as living:
        script = QUICK_START + "temporary.scratch().write('a/b', b'x'); os.kill(os.getpid(), 9)"
        run_python(script, tmp_path, env={"TMPDIR": str(tmpdir)}, check=False)
        assert len(os.listdir(tmpdir)) == 3
        run_python("import cppyy_cuda", tmp_path, env={"TMPDIR": str(tmpdir)})
        assert set(tmpdir.iterdir()) == {tmpdir / "cppyy_cuda_dump", Path(living.path)}
    assert [path.name for path in tmpdir.rglob("*")] == ["cppyy_cuda_dump", "mine"]


def processes_in(folder):
    found = subprocess.run(["find", "/proc", "-maxdepth", "2", "-name", "cwd", "-lname", folder], capture_output=True)
    return found.stdout.split()


def test_compilers_end_with_a_killed_process(tmp_path):
    os.mkfifo(tmp_path / "never.h")
    script = """
threading.Thread(target=workers.run, args=("NVRTC", os.system, "touch working; exec sleep 0.1")).start()
while not os.path.exists("working"): time.sleep(0.01)
threading.Thread(target=workers.run, args=("NVRTC", time.sleep, 100)).start()
threading.Thread(target=host_compiler.run, args=("g++", ["-E", "-xc++", "-"], os.getcwd()), kwargs={"source": b'#include "never.h"'}).start()
held = os.open("never.h", os.O_WRONLY)  # returns once the preprocessor is reading it
if not os.fork():  # a fork that lives on must not keep them alive
    os.chdir("/"); os.close(1); os.close(2); time.sleep(30); os._exit(0)
os.kill(os.getpid(), 9)
"""
    assert run_python(QUICK_START + script, tmp_path, check=False).returncode == -9
    for _ in range(200):
        if not (left := processes_in(tmp_path)):
            break
        time.sleep(0.1)
    assert left == []


def gives(name, expected):
    function = getattr(cppyy.gbl, name)

    def body(out):
        out[0] = function(1)

    Target("gpu").gives(body, [expected])


def go_on_after_cleanings(tmpdir):
    tempfile.tempdir = tmpdir
    Path("lib.c").write_text("long from_library(long x) { return x + 40; }")
    cppyy.cppdef('extern "C" long from_library(long);')
    cppyy_cuda.load_sources("lib.c")
    cppyy_cuda.cudadef("#include <cstdint>\n__device__ std::int64_t first(long x) { return x + 1; }")
    gives("first", 2)
    shutil.rmtree(tmpdir)
    gives("from_library", 41)
    # A cleaner that goes by age takes single files. Without this one, glibc would give 32-bit types.
    for path in Path(tmpdir).rglob("wordsize.h"):
        path.unlink()
    cppyy.cppdef("#include <sys/stat.h>\nlong size(long) { return sizeof(struct stat) + __WORDSIZE; }")
    gives("size", cppyy.gbl.size(1))
    shutil.rmtree(tmpdir)
    cppyy_cuda.cudadef("__device__ std::int64_t second(long x) { return first(x) + 1; }")
    gives("second", 3)


@pytest.mark.gpu
def test_tmpdir_may_be_cleaned(tmp_path):
    isolated(go_on_after_cleanings, str(tmp_path))


def test_a_run_during_which_files_went_is_repeated():
    with temporary.Folder() as folder:
        path, runs = Path(folder.write("a.h", b"whole")), []

        def run():
            if not runs:
                path.unlink()
            runs.append(path.exists())
            return len(runs)

        assert temporary.with_files_intact(run) == 2 and runs == [False, True]
        with pytest.raises(cppyy_cuda.CompileError, match="TMPDIR"):
            temporary.with_files_intact(path.unlink)


def go_on_in_a_deleted_folder():
    Path("near.h").write_text("long near(long x) { return x + 1; }")
    cppyy.cppdef("long before(long x) { return x + 2; }")
    cppyy.add_include_path(str(Path(__file__).parent))
    here = os.getcwd()
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")
    cppyy.include(f"{here}/near.h")
    cppyy.cppdef("#include <vector>\nlong after(long x) { return before(x) + near(x); }")
    cppyy_cuda.cudadef("__device__ long on_device(long x) { return x + 7; }")
    gives("after", 5)
    gives("on_device", 8)


@pytest.mark.gpu
def test_the_working_directory_may_be_deleted():
    isolated(go_on_in_a_deleted_folder)


def fail_then_work(error_number):
    def refuse(*_):
        raise OSError(error_number, os.strerror(error_number))

    cppyy.cppdef("long f(long x) { return x + 1; }")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(cppyy_cuda.CompileError) as caught:
        patch.setattr(Path, "write_bytes", refuse)
        cppyy_cuda.cudadef("__device__ long g(long x) { return x + 2; }")
    cppyy_cuda.cudadef("__device__ long g(long x) { return x + 2; }")
    gives("f", 2)
    gives("g", 3)
    return str(caught.value)


@pytest.mark.gpu
def test_a_full_tmpdir_is_named_and_nothing_is_lost():
    message = isolated(fail_then_work, 28)
    assert "No space left on device" in message and "TMPDIR" in message


def load_from_noexec():
    Path("lib.c").write_text("int one(void) { return 1; }")
    flags = os.statvfs_result((0,) * 8 + (os.ST_NOEXEC, 0))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(cppyy_cuda.CompileError) as caught:
        patch.setattr(os, "statvfs", lambda _: flags)
        cppyy_cuda.load_sources("lib.c")
    return str(caught.value)


def test_a_noexec_tmpdir_is_named():
    assert "noexec" in (message := isolated(load_from_noexec)) and "TMPDIR" in message


def test_a_folder_may_be_closed_while_another_thread_restores_files(monkeypatch):
    """As when the files of a library are built side by side, each in a folder of its own."""
    first, second = temporary.Folder(), temporary.Folder()
    second.write("kept.h", b"")
    closer = threading.Thread(target=second.__exit__)

    def close_the_next():
        if closer.ident is None:
            closer.start()
            closer.join(0.2)
        return []

    monkeypatch.setattr(first, "missing_files", close_the_next)
    runs = []
    with first:
        temporary.with_files_intact(lambda: runs.append(closer.join()))
    assert len(runs) == 1
    assert not os.path.exists(second.path)
