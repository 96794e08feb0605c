"""`cppyy-cuda doctor`: prints a line for each dependency and for two trial kernels, and then what to install.

The checks are in doctor_checks.py. Each runs in a process of its own, as a broken import may crash the process.
"""

import importlib.metadata
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

_CUDA = 'pip install "numba-cuda[cu13]"   (or [cu12], for a CUDA 12 driver)'


@dataclass(frozen=True)
class Check:
    """The name of one of doctor_checks.py's checks, and the advice to print if it fails."""

    name: str
    remedy: str  # empty if it is no fault to lack it


CHECKS = [
    Check("cppyy", 'pip install "cppyy==3.5.*"'),
    Check("one cppyy", "make a new environment; beside ROOT, install cppyy-cuda with --no-deps"),
    Check("platform", "use Python 3.11 to 3.14 on x86-64 Linux"),
    Check("libclang", 'pip install "libclang>=18.1.1,<19"'),
    Check("numba-cuda", 'pip install "numba-cuda>=0.30.4,<0.31"'),
    Check("numba-cuda-mlir", ""),
    Check("cuda-core", 'pip install "cuda-core>=0.7"'),
    Check("NumPy", 'pip install "numpy>=2"'),
    Check("pyelftools", 'pip install "pyelftools>=0.33"'),
    Check("NVRTC", _CUDA),
    Check("nvJitLink", _CUDA),
    Check("libstdc++ headers", "install g++ 12 to 15 (Debian: apt install g++)"),
    Check("CUDA headers", _CUDA),
    Check("cuRAND headers", ""),
    Check("driver and GPU", ""),
    Check("small kernel", "mend what is listed above; if that is all in order, see the error"),
    Check("standard library", "if all above is in order, these headers do not suit this NVRTC: use g++ 12 to 15"),
]


def _run(check: Check) -> tuple[bool, str]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("doctor_checks.py")), check.name]
    search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    environment = {**os.environ, "PYTHONPATH": search, "CPPYY_CRASH_QUIET": "1"}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    errors = [line for line in lines if "Error" in line.partition(":")[0]] if done.returncode else []
    return not done.returncode, (errors or lines or [f"it ended with status {done.returncode}"])[-1]


def mixed_wheels(installed: dict[str, str]) -> str | None:
    """Return advice if the packages, given as versions by name, mix CUDA 12 and 13.

    NVIDIA's wheels for CUDA 12 say so in their names, and those for 13 have plain names, so pip lets both in.
    """
    parts = ("nvidia-cuda-nvrtc", "nvidia-nvjitlink", "nvidia-cuda-runtime", "nvidia-nvvm", "nvidia-cuda-nvcc")
    majors = {name: version.partition(".")[0] for name, version in installed.items() if name.startswith(parts)}
    majors |= {name: installed[name].partition(".")[0] for name in installed.keys() & {"cuda-bindings"}}
    if len(set(majors.values())) < 2:
        return None
    kept = majors.get("cuda-bindings") or max(majors.values())
    others = " ".join(sorted(name for name, major in majors.items() if major != kept))
    return f'CUDA 12 and 13 wheels are mixed: pip uninstall {others}, then pip install "numba-cuda[cu{kept}]"'


def run() -> int:
    """Run all checks and print their results. Return 1 if a required one failed."""
    results = [_run(CHECKS[0])]  # alone, as cppyy's first import builds its precompiled header
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results += pool.map(_run, CHECKS[1:])
    problems = []
    for check, (passed, text) in zip(CHECKS, results, strict=True):
        print(f"{'ok' if passed else 'FAILED' if check.remedy else 'absent':7}{check.name:19}{text}")
        if not passed and check.remedy:
            problems.append(f"{check.name}: {check.remedy}")
    names = ((package.name or "", package.version) for package in importlib.metadata.distributions())
    problems += filter(None, [mixed_wheels({name.lower().replace("_", "-"): version for name, version in names})])
    print("\nTo fix:\n  " + "\n  ".join(problems) if problems else "\nAll is in order.")
    return bool(problems)
