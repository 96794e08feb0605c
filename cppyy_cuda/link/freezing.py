"""Makes a program stand alone, for export and for other libraries to link, where no launch of ours prepares it.

A launch would copy the host's variables to the device. Here each gets the host's present value as its initialiser, so
the code may neither write one nor find an address in one. The program's texts of PTX are then merged into one, which
keeps only what the public functions reach.
"""

import ctypes
import re
import struct
from collections.abc import Iterator, Mapping, Sequence, Set

from cppyy_cuda.errors import CompileError
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.image import ALIGNMENT
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import symbol_graph
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

_FROM_HOST = struct.pack("qq", 3, 0)  # This ends a static's storage that has the host's value: see statics.h.
_LINKAGE = re.compile(r"^\.(?:visible|weak|common)\s+")


def _holds_an_address(mirror: Mirror, value: bytes) -> bool:
    for link in pointer_maps.pointer_words(mirror.type_name):
        if any(any(value[at : at + 8]) for at in range(link.offset, mirror.size - 7, link.stride or mirror.size)):
            return True
    return False


def values_of(program: Program) -> dict[str, bytes]:
    """Gives the present bytes of each mirrored variable that the host has initialised, by its symbol.

    Raises `CompileError` if the code may write a variable, takes an instance, or uses a variable that holds addresses.
    """
    known = program.variables
    written = program.effects.roots(Effect.WRITTEN, Effect.PERHAPS_WRITTEN)
    if changing := written & {*known.mirrors, *known.unwritable, *known.device_only}:
        symbol = min(changing)
        name = known.unwritable.get(symbol) or symbols.base_name(symbol)
        raise CompileError(f"{name} cannot be frozen, since the code may write to it. Make it a parameter.")
    if program.arguments:
        raise CompileError("An instance cannot be an argument of code that stands by itself. Pass its members.")
    values = {}
    for symbol, mirror in known.mirrors.items():
        if mirror.on_host.is_initialised:
            values[symbol] = ctypes.string_at(mirror.on_host.address, mirror.size)
            if mirror.is_indirect:
                raise CompileError(f"{mirror.name} cannot be frozen, since the code may reach past it. Capture a copy.")
            if _holds_an_address(mirror, values[symbol]):
                raise CompileError(
                    f"{mirror.name} cannot be frozen, since it holds addresses. Pass its data as arrays."
                )
    return values


def _defined(variable: Symbol, value: bytes) -> str:
    """Gives a PTX definition of a variable that has this value."""
    if variable.defined:
        size, _ = symbol_graph.size_and_alignment(variable)
        is_storage = size >= len(value) + len(_FROM_HOST)
        value = value.ljust(size - len(_FROM_HOST), b"\0") + _FROM_HOST if is_storage else value
    space = "const" if variable.kind == "const" else "global"
    return f".{space} .align {ALIGNMENT} .b8 {variable.name}[{len(value)}] = {{{', '.join(map(str, value))}}};\n"


def _items(texts: Sequence[str]) -> Iterator[Symbol]:
    """Gives the symbols of all the texts, with each text's string literals renamed apart.

    The last text comes first, as it has the stops, which must be defined before they are called.
    """
    for number, text in reversed(list(enumerate(texts))):
        text = text.replace("$str", f"$str{number}_") if number else text
        yield from filter(None, (symbol_graph.symbol_in(item, {}) for item in symbol_graph.items(text)))


def whole_ptx(program: Program, values: Mapping[str, bytes], public: Set[str], *, left_open: bool) -> str:
    """Gives one text of PTX in which only the `public` functions are visible, and variables have these `values`.

    If it is `left_open`, undefined symbols stay so, for other files to define. Otherwise they get stubs.
    """
    items = list(_items(program.ptx))
    module = Module(program.ptx_header + "\n" + "".join(symbol.text for symbol in items))
    reached, parts = module.search(public), {}
    for symbol in (symbol for symbol in items if symbol.name in reached):
        text = _LINKAGE.sub("", re.sub(r"(?m)^\s*\.(?:loc|file)\b.*", "", symbol.text))
        is_left = text.startswith(".extern") and symbol.name not in symbol_graph.PROVIDED and symbol.kind != "shared"
        if symbol.name in values:
            text = _defined(symbol, values[symbol.name])
        elif text.startswith(".extern") and module.symbols[symbol.name].defined:
            continue
        elif is_left and not left_open:  # Only a table mentions it, and nothing calls it.
            text = text.removeprefix(".extern").partition(";")[0] + ("{ trap; }\n" if symbol.is_function else ";\n")
        elif symbol.name in public:
            text = f".visible {text}"
        parts[symbol.name, symbol.defined] = text
    return "\n".join([program.ptx_header, *parts.values()])
