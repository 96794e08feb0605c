"""Generated programs that are hard for a rewriter, against plain cppyy. CPPYY_CUDA_PROGRAMS sets how many."""

import os

import cppyy_cuda  # noqa: F401  # isort: skip
import cppyy
import pytest
from hard_programs import Generator
from isolation import isolated


def outcome(program, target):
    return program.refusal(target), cppyy.gbl.host_only_calls


@pytest.mark.parametrize("seed", range(int(os.environ.get("CPPYY_CUDA_PROGRAMS", "12"))))
def test_a_program_agrees_unless_it_reaches_host_only_code(device, seed, record_property):
    program = Generator(seed).program()
    print(*program.pieces, *(f"// {name}\n{text}" for name, text in program.files.items()), sep="\n// ----\n")
    refusal, host_only_calls = isolated(outcome, program, device.name)
    record_property("outcome", "refused" if refusal else "agreed")
    assert bool(refusal) == bool(host_only_calls), refusal
