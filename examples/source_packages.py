"""Fetches a library's source from its source package on PyPI."""

import subprocess
import sys
import tarfile


def unpack(name, version, folder):
    """Does nothing if the folder has the package already."""
    if not any(folder.glob(f"{name}-*/")):
        command = ["pip", "download", "-q", "--no-deps", "--no-binary", name, "-d", folder, f"{name}=={version}"]
        subprocess.run([sys.executable, "-m", *command], check=True)
        with tarfile.open(next(folder.glob(f"{name}-*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
