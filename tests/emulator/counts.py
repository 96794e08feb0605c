"""The counts of a run of pytest under the emulator, and the check that they do not fall.

`python -m emulator.counts FLOOR FILE...` adds up the files that `pytest --emulator-counts=FILE` has written, and fails
if fewer than FLOOR tests ran a kernel and passed.
"""

import json
import sys
from collections import Counter
from pathlib import Path


def describe(counts):
    return [
        f"{counts['launching']} tests ran a kernel in the emulator and passed.",
        f"Of {counts['gpu']} tests marked gpu, {counts['gpu launching']} did so, and {counts['gpu other']} passed with "
        "no launch, as those of refusals do.",
        f"{counts['unsupported']} tests met something that the emulator does not know.",
    ]


def main(floor, *files):
    runs = [json.loads(Path(file).read_text()) for file in files]
    if all(run is None for run in runs):
        return print("The tests ran on a GPU, so the emulator counted none.")
    total = sum(map(Counter, runs), Counter())
    print(*describe(total), sep="\n")
    if total["launching"] < int(floor):
        return f"That is too few: at least {floor} tests must run a kernel."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
