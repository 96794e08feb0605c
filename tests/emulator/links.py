"""Gives the PTX behind a cubin.

Each link to a cubin is recorded, with its inputs and options, in a file that is named after the cubin. The processes
of a run share those files, as a cubin may come from a cache or a worker. When a cubin is loaded, its LTO-IR is linked
again with `-ptx`, which stops nvJitLink just before it assembles. Inputs that are PTX already are used as they are.
Machine code is left out, so a call into it is unsupported.
"""

import ctypes
import hashlib
import os
import pickle
import struct
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import emulator

_ELF = b"\x7fELF"


@dataclass
class Link:
    options: list[str]
    inputs: list[tuple[str, bytes]] = field(default_factory=list)  # Each has its kind, such as "ltoir" or "ptx".

    def record(self, cubin):
        _write(_path_of(lambda size: cubin[:size]), pickle.dumps(self))

    def record_ptx(self, text):
        """The product links most kernels to PTX before it links them to a cubin, which saves one more link here."""
        _write(self._path_of_ptx(), text)

    def _path_of_ptx(self):
        options = sorted(set(self.options) - {"-ptx"})
        modules = [hashlib.sha256(code).digest() for kind, code in self.inputs if kind == "ltoir"]
        return Path(os.environ[emulator.LINKS], hashlib.sha256(repr((options, modules)).encode()).hexdigest())

    def ptx(self):
        texts = [code for kind, code in self.inputs if kind == "ptx"]
        modules = [code for kind, code in self.inputs if kind == "ltoir"]
        if modules:
            known = self._path_of_ptx()
            texts.insert(0, known.read_bytes() if known.exists() else _link_to_ptx(modules, self.options))
        if any(b"cudaCG" in text for text in texts):
            texts.append(Path(__file__).with_name("device_runtime.ptx").read_bytes())
        return texts

    @property
    def may_contract(self):
        return not any(option.endswith(("fma=0", "fma=false", "fmad=false")) for option in self.options)


def _write(path, data):
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    os.replace(file.name, path)


def _path_of(first_bytes):
    """The driver is not told a cubin's size, so it is taken from the ELF header: the tables come last."""
    segments, sections, *sizes = struct.unpack_from("<QQ6x4H", first_bytes(64), 0x20)
    size = max(segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3])
    return Path(os.environ[emulator.LINKS], hashlib.sha256(first_bytes(size)).hexdigest())


def _link_to_ptx(modules, options):
    from cuda.bindings import nvjitlink

    handle = nvjitlink.create(len(options) + 1, [*options, "-ptx"])
    try:
        for code in modules:
            nvjitlink.add_data(handle, nvjitlink.InputType.LTOIR, code, len(code), "module")
        nvjitlink.complete(handle)
        nvjitlink.get_linked_ptx(handle, text := bytearray(nvjitlink.get_linked_ptx_size(handle)))
        return bytes(text)
    finally:
        nvjitlink.destroy(handle)


_AddUnit = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_bool)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, _AddUnit, ctypes.c_void_p)
def find_ptx(image, add, texts):
    """The library calls this when an image is loaded, which may also be a text of PTX."""
    if ctypes.string_at(image, len(_ELF)) != _ELF:
        if b".version" in (text := ctypes.string_at(image)):
            add(texts, text, True)
    elif (path := _path_of(lambda size: ctypes.string_at(image, size))).exists():
        link = pickle.loads(path.read_bytes())
        for text in link.ptx():
            add(texts, text, link.may_contract)


def _bytes_of(code):
    return Path(code).read_bytes() if isinstance(code, str) else bytes(code)


def record_core_links(core):
    """Replaces `cuda.core.Linker`, which Numba uses, with a subclass that records its links."""

    class Linker(core.Linker):
        def __init__(self, *codes, options=None):
            super().__init__(*codes, options=options)
            self._given = codes, options

        def link(self, target_type):
            linked = super().link(target_type)
            codes, options = self._given
            inputs = [(code.code_type, _bytes_of(code.code)) for code in codes if code.code_type in ("ltoir", "ptx")]
            link = Link([option.decode() for option in options.as_bytes() if option != b"-ptx"], inputs)
            if target_type == "cubin":
                link.record(bytes(linked.code))
            elif target_type == "ptx":
                link.record_ptx(bytes(linked.code))
            return linked

    core.Linker = Linker


def record_nvjitlink_links(nvjitlink):
    """Does the same for code that calls nvJitLink's own bindings, which cuda.core bypasses."""
    create, add_data, get_cubin, get_ptx, destroy = (
        getattr(nvjitlink, name) for name in ("create", "add_data", "get_linked_cubin", "get_linked_ptx", "destroy")
    )
    links = {}

    def recording_create(count, options):
        handle = create(count, options)
        links[handle] = Link([os.fsdecode(option) for option in options])
        return handle

    def recording_add_data(handle, kind, data, size, name):
        add_data(handle, kind, data, size, name)
        links[handle].inputs.append((nvjitlink.InputType(kind).name.lower(), bytes(data[:size])))

    def recording_get_cubin(handle, cubin):
        get_cubin(handle, cubin)
        links[handle].record(bytes(cubin))

    def recording_get_ptx(handle, text):
        get_ptx(handle, text)
        links[handle].record_ptx(bytes(text))

    def recording_destroy(handle):
        del links[handle]
        destroy(handle)

    nvjitlink.create, nvjitlink.add_data = recording_create, recording_add_data
    nvjitlink.get_linked_ptx = recording_get_ptx
    nvjitlink.get_linked_cubin, nvjitlink.destroy = recording_get_cubin, recording_destroy
