"""The `cppyy-cuda` command."""

import argparse
from collections.abc import Sequence

from cppyy_cuda import demo


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="cppyy-cuda", description="Call C++ from Numba's CUDA kernels.")
    commands = parser.add_subparsers(required=True)
    summary = "take ordinary C++ through the whole path, and check the result against cppyy"
    commands.add_parser("demo", help=summary).set_defaults(run=demo.run)
    return int(parser.parse_args(arguments).run())
