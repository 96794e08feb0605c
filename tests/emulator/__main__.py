"""Runs Python under the emulator: `PYTHONPATH=tests python -m emulator script.py arguments`, or `-m module`.

The exit status is the script's, or 77 if the emulator met something that it does not know.
"""

import subprocess
import sys

import emulator
from emulator.log import Log

UNSUPPORTED = 77

emulator.start()
log = Log()
status = subprocess.run([sys.executable, *sys.argv[1:]]).returncode
events = log.read()
for what in events.unsupported:
    print(f"The emulator does not know {what}", file=sys.stderr)
sys.exit(UNSUPPORTED if events.unsupported else status)
