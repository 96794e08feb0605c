"""`CPPYY_CUDA_DUMP` has each stage's input and output, and the logger each stage's decisions and time."""

import logging
import re

import pytest
from support import cpp, link

import cppyy_cuda
from cppyy_cuda.link import pipeline

SOURCE = """
double dump_gain = 2; int dump_count;
double scaled(double x) { return dump_gain * x; }
double scaled(char* p) { return __builtin_readcyclecounter(); }
double counted() { return ++dump_count; }
"""


def files_in(subfolder):
    """Gives the text of each file by its name without the number, in the order of the numbers."""
    paths = sorted(subfolder.iterdir())
    assert [int(path.name[:3]) for path in paths] == list(range(1, len(paths) + 1))
    return {path.name[4:]: path.read_text("latin-1") for path in paths}


def test_each_stage_is_dumped_and_logged(tmp_path, monkeypatch, caplog):
    ns = cpp(SOURCE)

    def scale(out):
        out[0] = ns.scaled(out[0])

    def count(out):
        out[0] = ns.counted()

    link(scale)
    with caplog.at_level(logging.DEBUG, "cppyy_cuda"):
        link(scale)
        assert "the disk cache's entry is used" in caplog.messages
        monkeypatch.setenv("CPPYY_CUDA_DUMP", str(folder := tmp_path / "new" / "dump"))
        link(scale)
        with pytest.raises(cppyy_cuda.CompileError):
            link(count)

    assert [path.name for path in sorted(folder.iterdir())] == ["001-scale", "002-count"]
    good, refused = map(files_in, sorted(folder.iterdir()))
    after_link, after_checks = (
        [f"after-{ptx_pass.name}.ptx" for ptx_pass in passes]
        for passes in (pipeline.PASSES_AFTER_LINK, pipeline.PASSES_AFTER_CHECKS + pipeline.PASSES_FOR_THE_ASSEMBLER)
    )
    first_round = ["round-1-main-preprocessed.ii", "main-attempt-1.cu", "main-attempt-1.log"]
    assert list(good)[:4] == ["calls.cu", *first_round]
    assert [name for name in good if name.endswith(".ptx")] == ["linked.ptx", *after_link, *after_checks]
    assert "scaled(" in good["calls.cu"] and "dump_gain * x" in good["round-1-main-preprocessed.ii"]
    assert "error" in good["main-attempt-1.log"]
    assert "readcyclecounter" in good["main-attempt-1.cu"] and "readcyclecounter" not in good["main-attempt-2.cu"]
    assert ".entry" in good["linked.ptx"] and good["effects.txt"].endswith("dump_gain: read\n")
    assert "dump_count: read, written" in refused["effects.txt"]
    assert list(refused)[-1] == "refusal.txt" and "dump_count, a global" in refused["refusal.txt"]

    timed = {match[1] for message in caplog.messages if (match := re.fullmatch(r"(.*): \d+\.\d+ s", message))}
    assert {"select", "compile", "link", "pass cut-error-paths", "points-to analysis", "check", "assemble"} <= timed
    assert any(re.fullmatch(r"the plan gains mirrors: \w+::dump_gain", message) for message in caplog.messages)
    summaries = [record.message for record in caplog.records if record.levelno == logging.INFO]
    assert summaries[-2].startswith("scale: compiled in") and summaries[-1].startswith("count: refused after")

    monkeypatch.setenv("CPPYY_CUDA_DUMP", str(next(folder.rglob("*.cu"))))
    with pytest.raises(cppyy_cuda.CompileError, match="CPPYY_CUDA_DUMP names cannot be written"):
        link(scale)
