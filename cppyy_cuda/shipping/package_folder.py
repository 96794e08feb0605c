"""Writes an exported package into a folder, and touches no file that an earlier export did not write.

A manifest and the files of code come in, and go to disk with the loader as `__init__.py`. The manifest gains a checksum
of each file and of itself, by which the next export recognises its own, unedited files.

The write is a transaction. The files of code have new names in each export, and are written first. The loader and the
manifest are written under temporary names and renamed into place, the manifest last. Only then is the old code deleted.
An exception before that point undoes everything.
"""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path

FORMAT = 2  # package_loader.py has this number too, and describes the format.
MANIFEST, LOADER = "manifest.json", "__init__.py"
_LOADER_SOURCE = Path(__file__).with_name("package_loader.py")
ARRAYS, ARRAYS_SOURCE = "_arrays_{stamp}.py", Path(__file__).with_name("package_arrays.py")  # This is for ufuncs.
# Format 1 had no checksums. Its manifest had these keys, and its loader was always this one.
_KEYS_OF_FORMAT_1 = ["format", "toolkit", "code", "functions", "dtypes"]
_LOADER_OF_FORMAT_1 = "373fda3ac86be4053edf852a0c471029bee8078231742b76a59f8a0e16d0204f"


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _as_text(manifest: Mapping[str, object]) -> bytes:
    return json.dumps(manifest, indent=1).encode()


def _sealed(manifest: Mapping[str, object]) -> bytes:
    """Returns the text of a manifest, whose last entry is the checksum of the others."""
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return _as_text(rest | {"checksum": _checksum(_as_text(rest))})


def _listed_files(text: bytes) -> dict[str, str | None] | None:
    """Returns the files that a manifest lists, with their checksums where it has them.

    Returns None if the text is not a manifest just as `export` wrote it.
    """
    try:
        manifest = json.loads(text)
        if text == _sealed(manifest):
            return dict(manifest["files"])
        if list(manifest) == _KEYS_OF_FORMAT_1 and manifest["format"] == 1 and text == _as_text(manifest):
            return {name: None for code in manifest["code"] for name in code["files"]} | {LOADER: _LOADER_OF_FORMAT_1}
    except (ValueError, TypeError, KeyError, AttributeError):
        pass  # It is some other program's file.
    return None


def _contents(path: Path) -> bytes | None:
    """Returns None for a folder or a symbolic link, neither of which `export` writes."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def replaceable_files(folder: Path) -> list[Path]:
    """Returns the files of an earlier export in a folder, which the next one overwrites or deletes.

    Raises `FileExistsError` if one has been edited, or if a file that no export wrote is in the way.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise FileExistsError(f"export writes a folder, and {folder} is a file")
    present = set(os.listdir(folder)) if folder.is_dir() else set()
    listed = _listed_files(_contents(folder / MANIFEST) or b"") if MANIFEST in present else {}
    foreign = [] if listed is not None else [MANIFEST]
    # An export that was killed may have left today's loader beside no manifest, or beside the one before.
    expected = {LOADER: "", **(listed or {})}
    for name in sorted(present & expected.keys()):
        data = _contents(folder / name)
        is_todays_loader = name == LOADER and data == _LOADER_SOURCE.read_bytes()
        if data is None or not (is_todays_loader or expected[name] in (None, _checksum(data))):
            foreign.append(name)
    if foreign:
        raise FileExistsError(
            f"export would replace {', '.join(foreign)} in {folder}, which it did not write, or which someone has "
            "edited since. Choose another folder, or move that away."
        )
    return [folder / name for name in sorted(present & {MANIFEST, *expected})]


def _create(path: Path, data: bytes, undo: contextlib.ExitStack) -> None:
    with path.open("xb") as file:
        undo.callback(path.unlink, missing_ok=True)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write(folder: Path, manifest: Mapping[str, object], code: Mapping[str, bytes]) -> None:
    """Writes a package, in the place of an earlier export if the folder has one. `code` has its files by name.

    Raises `FileExistsError` as `replaceable_files` does. After any exception the folder is as it was.
    """
    earlier, loader = replaceable_files(folder), _LOADER_SOURCE.read_bytes()
    checksums = {name: _checksum(data) for name, data in {LOADER: loader, **code}.items()}
    text = _sealed({"format": FORMAT, **manifest, "files": checksums})
    new_loader, old_loader, new_manifest = (folder / f".{uuid.uuid4().hex}.tmp" for _ in range(3))
    with contextlib.ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, missing)
        for name, data in code.items():
            _create(folder / name, data, undo)
        _create(new_loader, loader, undo)
        _create(new_manifest, text, undo)
        if folder / LOADER in earlier:
            _create(old_loader, (folder / LOADER).read_bytes(), undo)
            undo.callback(os.replace, old_loader, folder / LOADER)
        else:
            undo.callback((folder / LOADER).unlink, missing_ok=True)
        os.replace(new_loader, folder / LOADER)
        os.replace(new_manifest, folder / MANIFEST)
        undo.pop_all()
    for path in {old_loader, *earlier} - {folder / name for name in (MANIFEST, *checksums)}:
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Another export may have written into it meanwhile.
        folder.rmdir()
