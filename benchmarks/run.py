"""Runs the benchmarks and prints their tables. With no GPU, only the parts that need none."""

import argparse
import compileall
import sys
from pathlib import Path

from kernels.workloads import WORKLOADS
from numba import cuda
from overheads import calls, compiling, interfaces, launching, measuring

OVERHEADS = {
    "launching": launching.LAUNCHING,
    "objects": launching.OBJECTS,
    "interfaces": interfaces.INTERFACES,
    "calls": calls.CALLS_ON_A_GPU,
    "host": calls.HOST_LOOPS,
    "frameworks": calls.FRAMEWORKS,
    "compiling": compiling.COMPILING,
    "libraries": compiling.LIBRARIES,
    "memory": compiling.MEMORY,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["kernels", *OVERHEADS], default=["kernels", *OVERHEADS])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--numbast", type=Path, metavar="FOLDER", help="the cubins from kernels/with_numbast.py")
    given, passed = parser.parse_args(), True
    compileall.compile_dir(Path(__file__).parents[1] / "cppyy_cuda", quiet=1)  # as pip does
    for part in given.only:
        print(f"\n## {part}\n", flush=True)
        if part in ("kernels", "launching", "objects", "interfaces", "calls", "frameworks") and not cuda.is_available():
            print("Left out: there is no GPU.")
        elif part == "kernels":
            from kernels import times

            passed = times.report(given.workloads, given.numbast)
        else:
            measuring.report(OVERHEADS[part])
    sys.exit(None if passed else "The contenders' results disagree, or a kernel of ours misses its target.")


if __name__ == "__main__":
    main()
