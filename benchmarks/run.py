"""Runs the benchmarks and prints their tables. With no GPU, only the parts that need none."""

import argparse
import subprocess
import sys
from pathlib import Path

import overheads
from numba import cuda

PARTS = {
    "kernels": lambda: subprocess.run([sys.executable, Path(__file__).with_name("kernel_times.py")], check=True),
    "launching": lambda: overheads.report(overheads.LAUNCHING),
    "compiling": lambda: overheads.report(overheads.COMPILING),
    "memory": lambda: overheads.report(overheads.MEMORY),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    subprocess.run([sys.executable, "-m", "compileall", "-q", Path(__file__).parents[1] / "cppyy_cuda"])  # as pip does
    for part in parser.parse_args().only:
        print(f"\n## {part}\n", flush=True)
        if part in ("kernels", "launching") and not cuda.is_available():
            print("Left out: there is no GPU.")
        else:
            PARTS[part]()
