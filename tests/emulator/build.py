"""Compiles the emulator's library. It is kept in the user's cache folder, under a hash of its source."""

import fcntl
import hashlib
import subprocess
from pathlib import Path

import platformdirs

SOURCE = Path(__file__).with_name("cpp")
COMMAND = [
    *("g++", "-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
    *("-frounding-math", "-ffp-contract=off", "-fno-math-errno"),
    "-Wl,-soname,libcuda.so.1",  # Once it is loaded, whoever asks for the driver by this name gets it.
]


def library():
    digest = hashlib.sha256(repr([COMMAND, *(path.read_text() for path in sorted(SOURCE.iterdir()))]).encode())
    folder = platformdirs.user_cache_path("cppyy_cuda-emulator") / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    built, unfinished = folder / "libcuda.so.1", folder / "unfinished"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            subprocess.run([*COMMAND, SOURCE / "libcuda.cpp", "-o", unfinished], check=True)
            unfinished.rename(built)
    return built
