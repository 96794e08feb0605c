"""Reads the file to which the emulator, in this process and in its children, appends a line for each event."""

import os
import tempfile
from dataclasses import dataclass, field


@dataclass
class Events:
    launches: int = 0
    unsupported: list[str] = field(default_factory=list)


class Log:
    def __init__(self):
        self._file = tempfile.NamedTemporaryFile("r", prefix="emulator-log-")  # noqa: SIM115
        os.environ["CPPYY_CUDA_EMULATOR_LOG"] = self._file.name

    def read(self):
        """Gives what has happened since the last call."""
        lines = self._file.read().splitlines()
        unsupported = [line.removeprefix("unsupported ") for line in lines if line != "launch"]
        return Events(lines.count("launch"), list(dict.fromkeys(unsupported)))
