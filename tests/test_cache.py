"""The disk cache, across processes."""

import multiprocessing
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import run_python

from cppyy_cuda import disk_cache, progress

SCRIPT = """
import os
import cppyy_cuda, cppyy, numpy as np
from cppyy_cuda import workers
from cppyy_cuda.frontend.preprocess import preprocessor
from support import cuda

runs = []
for module, name in ((workers, "begin"), (preprocessor, "run")):
    setattr(module, name, lambda *a, stock=getattr(module, name), **k: runs.append(1) or stock(*a, **k))
cppyy.add_include_path("first")
cppyy.add_include_path("second")
cppyy.cppdef('#include <cstdlib>\\n#include <top.h>\\nint from_source(); double gain = 1; const int drawn = atoi(getenv("DRAWN"));'
             "int from_string() { return %s + threadIdx.x; }" % os.environ["STRING"])
cppyy_cuda.add_sources("source.cpp")
cppyy_cuda.configure(defines={"MACRO": os.environ["MACRO"]})
cppyy_cuda.cudadef('#include "native.cuh"')
gbl = cppyy.gbl
gbl.gain = 2

def body(out, box):
    out[0] = gbl.gain * (gbl.deep() + gbl.from_source() + gbl.from_string() + gbl.native() + box.value) + gbl.drawn

kernel = cuda.jit(body, cache=True)
kernel[1, 1](out := np.zeros(1), gbl.Box(100))
print(len(runs), out[0], sum(kernel.stats.cache_hits.values()))
"""


@pytest.mark.gpu
def test_a_second_process_compiles_nothing_and_is_never_stale(tmp_path):
    files = {
        "second/top.h": "#include <inner/deep.h>\nstruct Box { int value; };",
        "second/inner/deep.h": "inline int deep() { return 1; }",
        "source.cpp": '#include "source.h"\nint from_source() { return FROM_HEADER + MACRO; }',
        "source.h": "#define FROM_HEADER 1",
        "native.cuh": "__device__ int native() { return 1; }",
    }
    variables = {"STRING": "1", "MACRO": "0", "DRAWN": "0", "CPPYY_CUDA_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "cached.py").write_text(SCRIPT)
    (tmp_path / "first").mkdir()

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run():
        done = run_python("import cached", tmp_path, env=variables)
        return [float(word) for word in done.stdout.split()]

    for name, text in files.items():
        write(name, text)
    first, second = run(), run()
    assert first[0] > 0
    assert second == [0, first[1], 1]
    changes = [
        lambda: write("second/inner/deep.h", "inline int deep() { return 2; }"),
        lambda: write("first/inner/deep.h", "inline int deep() { return 3; }"),
        lambda: write("source.h", "#define FROM_HEADER 2"),
        lambda: write("native.cuh", "__device__ int native() { return 2; }"),
        lambda: variables.update(STRING="2"),
        lambda: variables.update(MACRO="1"),
        lambda: variables.update(DRAWN="2"),
    ]
    results = [first[1]]
    for change in changes:
        change()
        results.append(run()[1])
    assert results == list(range(208, 224, 2))


ENTRY = disk_cache.key("entry")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CPPYY_CUDA_CACHE_DIR", str(tmp_path / "cache"))
    disk_cache.store(ENTRY, b"x" * 1000)
    return disk_cache.folder()


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:500], lambda d: d[:99] + b"y" + d[100:], lambda d: d + b"."]
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    assert disk_cache.load(ENTRY) == b"x" * 1000
    (cache / ENTRY).write_bytes(damage((cache / ENTRY).read_bytes()))
    assert disk_cache.remembered(ENTRY, lambda: 5) == 5
    assert disk_cache.load(ENTRY) == 5


def test_it_is_private(cache):
    assert cache.stat().st_mode & 0o777 == cache.parent.stat().st_mode & 0o777 == 0o700
    cache.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="not trusted, as other users can write") as caught:
        assert disk_cache.load(ENTRY) is None
        assert disk_cache.remembered(ENTRY, lambda: 5) == 5
    assert len(caught) == 1


def test_the_least_recently_used_go_first(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 3500)
    a, b, c = map(disk_cache.key, "abc")
    for age, name in enumerate([b, a, ENTRY], 1):
        disk_cache.store(name, b"x" * 1000)
        os.utime(cache / name, (time.time() - age,) * 2)
    disk_cache.load(ENTRY)
    disk_cache.store(c, b"x" * 1000)
    assert sorted(os.listdir(cache)) == sorted([b, c, ENTRY])


def test_a_full_or_unwritable_disk_is_a_miss(cache, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert disk_cache.remembered(disk_cache.key("new"), lambda: 5) == 5
    assert os.listdir(cache) == [ENTRY]
    monkeypatch.setenv("CPPYY_CUDA_CACHE_DIR", "/proc/nowhere")
    assert disk_cache.remembered(disk_cache.key("new"), lambda: 6) == 6


def _churn(seconds):
    disk_cache.MOST_BYTES, end = 500_000, time.time() + seconds
    while time.time() < end:
        for name in "abcdefgh":
            assert disk_cache.remembered(disk_cache.key(name), lambda name=name: name * 100_000) == name * 100_000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_sixteen_processes_of_which_half_are_killed(cache):
    workers = [multiprocessing.get_context("fork").Process(target=_churn, args=(1.0,)) for _ in range(16)]
    for worker in workers:
        worker.start()
    for worker in workers[:8]:
        worker.kill()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers[8:]] == [0] * 8
    assert all(disk_cache.load(disk_cache.key(name)) in (None, name * 100_000) for name in "abcdefgh")


def test_the_command_shows_and_clears_it(cache):
    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "cppyy_cuda", "cache", *arguments], text=True)

    assert f"{cache}: 1 entries" in command()
    assert f"{cache}: 0 entries" in command("clear")
    assert not list(Path(cache).iterdir())


def test_clearing_deletes_only_entries(cache, tmp_path):
    (cache / "notes.txt").write_text("mine")
    (tmp_path / "thesis").write_text("mine")
    (cache / disk_cache.key("link")).symlink_to(tmp_path / "thesis")
    disk_cache.shrink(0)
    assert sorted(os.listdir(cache)) == sorted(["notes.txt", disk_cache.key("link")])


def test_clearing_follows_no_link(cache, tmp_path):
    cache.rename(tmp_path / "elsewhere")
    cache.symlink_to(tmp_path / "elsewhere")
    done = subprocess.run([sys.executable, "-m", "cppyy_cuda", "cache", "clear"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "symbolic link" in done.stderr
    assert os.listdir(tmp_path / "elsewhere") == [ENTRY]


def test_a_long_compile_speaks_only_to_a_terminal(monkeypatch, capsys):
    def slow():
        with progress.telling("compiling"):
            time.sleep(0.3)

    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    slow()
    assert not capsys.readouterr().err
    reader, writer = pty.openpty()
    with open(writer, "w") as terminal, monkeypatch.context() as patched:
        patched.setattr(sys, "stderr", terminal)
        slow()
        assert b"compiling" in os.read(reader, 100)


def test_compiling_from_several_threads(device, tmp_path):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        from support import Target, cpp

        def work(n):
            ns = cpp(f"struct S {{{{ std::vector<int> v{{{{{{n}}}}}}; int get(int k) {{{{ return v[0] + k; }}}} }}}};")

            def body(out, s):
                out[0] = s.get(1)

            Target(["cpu", "{device.name}"][n % 2]).gives(body, [n + 1], ns.S())

        with ThreadPoolExecutor(4) as pool:
            print(len(list(pool.map(work, range(8)))))
        """
    assert run_python(script, tmp_path).stdout == "8\n"
