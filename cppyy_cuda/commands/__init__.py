"""The `cppyy-cuda` command. Each subcommand is a module of this folder, whose `run` returns the exit status."""

import argparse
import importlib
from collections.abc import Sequence

_COMMANDS = {
    "demo": "take ordinary C++ through the whole path, and check the result against cppyy",
    "doctor": "list what is installed, compile a small kernel, and say what to fix",
    "cache": "show the disk cache, or clear it",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand that `arguments`, or else the command line, names. Return its exit status."""
    parser = argparse.ArgumentParser(prog="cppyy-cuda", description="Call C++ from Numba's CUDA kernels.")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {name: commands.add_parser(name, help=summary) for name, summary in _COMMANDS.items()}
    parsers["cache"].add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    options = vars(parser.parse_args(arguments))
    return int(importlib.import_module(f"{__name__}.{options.pop('command')}").run(**options))
