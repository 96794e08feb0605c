"""Python runs this as it starts, since `emulator.start` has put this folder on PYTHONPATH."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
import emulator.hooks

del sys.path[0]
if emulator.is_on():
    emulator.hooks.install()
