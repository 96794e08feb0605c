"""A program on one device, at launch time: its globals, the instances passed to it, and its failures."""

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver

from cppyy_cuda.errors import Refusal
from cppyy_cuda.link.pointers import Region
from cppyy_cuda.link.stages import FAILURE, Program
from cppyy_cuda.marshal import anatomy
from cppyy_cuda.marshal.globals import DeviceVariable, known_to_cling
from cppyy_cuda.marshal.image import Image, Vtables
from cppyy_cuda.rewrite import generated

MOST_BYTES_AS_WORDS = 512  # a larger instance goes through device memory, as kernel parameters are few
_DIRECT_COPY = 1 << 16
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t


def _checked(status: Any, *values: Any) -> Any:
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA failed with {status.name} while C++ data was sent to the device")
    return values[0] if values else None


@functools.cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _on_device(address: int) -> bool:
    """The plural form gives 0 for an unknown address, where the singular is an error that compute-sanitizer reports."""
    attribute, seen = (
        ctypes.c_int(int(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER)),
        ctypes.c_uint64(),
    )
    results = (ctypes.c_void_p * 1)(ctypes.addressof(seen))
    status = _libcuda().cuPointerGetAttributes(1, ctypes.byref(attribute), results, ctypes.c_uint64(address))
    return not status and bool(seen.value)


def _send(address: int, data: bytearray, stream: int) -> None:
    if data:
        _checked(*driver.cuMemcpyHtoDAsync(address, data, len(data), stream))


def _send_plain(image: Image, address: int, stream: int) -> None:
    """Large blocks go straight from where they are; runs of small ones go together."""
    run, start = bytearray(), 0
    for block in image.segment(plain=True):
        if block.size >= _DIRECT_COPY:
            _checked(*driver.cuMemcpyHtoDAsync(address + block.offset, block.address, block.size, stream))
            continue
        if block.offset - start - len(run) >= _DIRECT_COPY:
            _send(address + start, run, stream)
            run, start = bytearray(), block.offset
        run += bytes(block.offset - start - len(run)) + ctypes.string_at(block.address, block.size)
    _send(address + start, run, stream)


class Memory:
    """Device memory that lasts as long as this object."""

    def __init__(self, size: int) -> None:
        self.address = int(_checked(*driver.cuMemAlloc(max(size, 1))))
        weakref.finalize(self, driver.cuMemFree, self.address).atexit = False


@dataclass
class Resident:
    """An image that stays on the device. Its linked part exists once for each module, whose vtables it points to."""

    image: Image

    def __post_init__(self) -> None:
        self.context = int(_checked(*driver.cuCtxGetCurrent()))
        self.plain = Memory(self.image.plain_size)
        _send_plain(self.image, self.plain.address, 0)
        _checked(*driver.cuStreamSynchronize(0))
        self.unusable = self.image.host_pointers(_on_device)
        self.for_module: weakref.WeakKeyDictionary[Loaded, tuple[Memory, bytearray]] = weakref.WeakKeyDictionary()

    def linked(self, module: "Loaded") -> tuple[Memory, bytearray]:
        if module not in self.for_module:
            if module.context != self.context:
                raise Refusal("this to_device copy was made on another device")
            module.refuse_unusable(self.image, self.unusable)
            memory = Memory(self.image.linked_size)
            data = self.image.linked(self.plain.address, memory.address, module.vtables, self.unusable)
            _send(memory.address, data, 0)
            _checked(*driver.cuStreamSynchronize(0))
            self.for_module[module] = memory, data[: self.image.size]
        return self.for_module[module]


_last_written: dict[str, bytes] = {}  # the device variables that the host has no copy of


def _host_address(variable: DeviceVariable) -> int:
    mirror = known_to_cling(variable.symbol) if variable.known_to_cling else None
    return mirror.address if mirror else 0


class Loaded:
    def __init__(
        self, program: Program, locate: Callable[[str], tuple[int, int]], run: Callable[[str, int, int], None]
    ) -> None:
        """`run(name, blocks, address)` launches another kernel of the module with one thread a block, and waits."""
        self.program, self.address_of = program, lambda symbol: locate(symbol)[0]
        self.device_variables = {v.symbol: (*locate(v.symbol), _host_address(v)) for v in program.device_variables}
        self.context = int(_checked(*driver.cuCtxGetCurrent()))
        self.vtables = self._find_vtables(run) if program.polymorphic else {}
        self.plain_mirrors = {m.symbol for m in program.mirrors if not anatomy.has_slots(m.type_name)}
        self._make_room_on_the_stack()
        self.sent: dict[str, Any] = {}
        self.resident: dict[str, Resident] = {}

    def _make_room_on_the_stack(self) -> None:
        """Where the driver cannot work out a kernel's stack, it gives it 1 KB, however large its frames are."""
        limit = driver.CUlimit.CU_LIMIT_STACK_SIZE
        if self.program.stack > _checked(*driver.cuCtxGetLimit(limit)):
            _checked(*driver.cuCtxSetLimit(limit, self.program.stack))

    def _find_vtables(self, run: Callable[[str, int, int], None]) -> Vtables:
        classes = self.program.polymorphic
        offsets = generated.vtable_offsets(classes)
        memory, data = Memory(offsets[-1]), bytearray(offsets[-1])
        _checked(*driver.cuMemcpyHtoD(memory.address, data, len(data)))
        run(generated.VTABLE_KERNEL, len(classes), memory.address)
        _checked(*driver.cuMemcpyDtoH(data, memory.address, len(data)))
        words = memoryview(data).cast("Q")
        return {
            name: {at - start: words[at // 8] for at in range(start, end, 8) if words[at // 8]}
            for name, start, end in zip(classes, offsets, offsets[1:], strict=False)
        }

    def refuse_unusable(self, image: Image, unusable: list) -> None:
        accesses = self.program.accesses
        for _, _, label in unusable:
            if Region("raw", "", label) in accesses.read:
                raise Refusal(
                    f"{label} points to host memory, and the kernel reads it. Point it to device memory, or keep the "
                    "data in a std::vector, std::string, unique_ptr or shared_ptr, which are copied along."
                )
        for label in image.inside:
            if Region("raw", "", label) in accesses.written:
                raise Refusal(f"the kernel writes through {label} to memory that the object owns, which is read-only")
        if missing := image.schema.polymorphic - self.vtables.keys():
            raise Refusal(f"the kernel was compiled before its objects held a {min(missing)}: define the kernel again")

    def fetch_device_variables(self) -> None:
        """After a launch that may write them, so that the host and other kernels see the new values."""
        for symbol, (address, size, on_host) in self.device_variables.items():
            if Region("global", symbol) in self.program.accesses.written:
                _checked(*driver.cuCtxSynchronize())
                _checked(*driver.cuMemcpyDtoH(data := bytearray(size), address, size))
                self.sent[symbol] = _last_written[symbol] = bytes(data)
                if on_host:
                    ctypes.memmove(on_host, self.sent[symbol], size)

    def update_globals(self) -> None:
        for symbol, (_, size, on_host) in self.device_variables.items():
            value = ctypes.string_at(on_host, size) if on_host else _last_written.get(symbol, b"")
            if len(value) == size and value != self.sent.get(symbol):
                self._replace(symbol, value)
                self.sent[symbol] = value
        for mirror in self.program.mirrors:
            if mirror.symbol in self.plain_mirrors:
                sent = self.sent.get(mirror.symbol)
                if sent is None or _memcmp(mirror.address, sent, mirror.size):
                    self.sent[mirror.symbol] = sent = ctypes.string_at(mirror.address, mirror.size)
                    self._replace(mirror.symbol, sent)
            elif (contents := (image := mirror.image()).contents()) != self.sent.get(mirror.symbol):
                resident = Resident(image)
                self._replace(mirror.symbol, resident.linked(self)[1])
                self.resident[mirror.symbol], self.sent[mirror.symbol] = resident, contents

    def _replace(self, symbol: str, data: bytes | bytearray) -> None:
        # Earlier launches, on any stream, must finish with the old value.
        _checked(*driver.cuCtxSynchronize())
        _checked(*driver.cuMemcpyHtoD(self.address_of(symbol), bytearray(data), len(data)))
        _checked(*driver.cuStreamSynchronize(0))

    def words(self, value: Image | Resident, stream: int, afterwards: ExitStack) -> list[int]:
        """The kernel parameters for an instance. A pointer into the instance itself is given as an offset."""
        image = value.image if isinstance(value, Resident) else value
        by_words = image.size <= MOST_BYTES_AS_WORDS
        if isinstance(value, Resident):
            memory, root = value.linked(self)
            address = memory.address
        else:
            unusable = image.host_pointers(_on_device)
            self.refuse_unusable(image, unusable)
            address = 0
            if image.owns_memory or not by_words:
                address = int(_checked(*driver.cuMemAllocAsync(image.linked_size + image.plain_size, stream)))
                afterwards.callback(driver.cuMemFreeAsync, address, stream)
            root = image.linked(address + image.linked_size, address, self.vtables, unusable)
            if address:
                _send(address, root, stream)
                _send_plain(image, address + image.linked_size, stream)
        if not by_words:
            return [address]
        words = _as_words(bytes(root[: image.size]))
        for offset in image.schema.self_pointers:
            words[offset // 8] -= address
        return words

    def raise_failure(self) -> None:
        record = bytearray(1024)
        _checked(*driver.cuMemcpyDtoH(record, self.address_of(FAILURE), len(record)))
        line, file, message = struct.unpack("i508s512s", record)
        if line:
            _checked(*driver.cuMemsetD8(self.address_of(FAILURE), 0, len(record)))
            text = b"%s:%d: %s" % (file.rstrip(b"\0 "), line, message.rstrip(b"\0"))
            raise RuntimeError(text.decode(errors="replace"))


def _as_words(data: bytes) -> list[int]:
    return memoryview(data + bytes(-len(data) % 8)).cast("q").tolist()
