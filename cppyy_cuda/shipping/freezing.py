"""Makes a program stand alone, for export and for other libraries to link, where no launch of ours prepares it.

A launch would copy the host's variables to the device. Here each gets the host's present value as its initialiser, so
the code may not write one. If any holds pointers, all of them become parts of one (see frozen_image.py). The
program's texts of PTX are then merged into one, which keeps only what the public functions reach.
"""

import ctypes
import re
import struct
from collections.abc import Iterator, Sequence, Set

from cppyy_cuda.errors import CompileError
from cppyy_cuda.launch import hidden_addresses
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.image import ALIGNMENT, Image, WordUse
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import symbol_graph
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.shipping import frozen_image
from cppyy_cuda.shipping.frozen_image import FrozenImage

_FROM_HOST = struct.pack("qq", 3, 0)  # This ends a static's storage that has the host's value: see statics.h.
_LINKAGE = re.compile(r"^\.(?:visible|weak|common)\s+")


def _holds_an_address(mirror: Mirror, value: bytes) -> bool:
    for link in pointer_maps.pointer_words(mirror.type_name):
        if any(any(value[at : at + 8]) for at in range(link.offset, mirror.size - 7, link.stride or mirror.size)):
            return True
    return False


def _may_hide_an_address(program: Program, mirror: Mirror) -> bool:
    """Says whether a variable needs the checks of an image for the words that the code may use as addresses."""
    if any(place.use is WordUse.AN_ADDRESS for place in program.effects.strays[mirror.symbol]):
        return True
    image = Image([mirror.root], pointer_maps, lambda _: 0)
    return bool(hidden_addresses.suspects(program.effects, [mirror.symbol], image))


def _demand_unchanging(program: Program) -> None:
    known = program.variables
    written = program.effects.roots(Effect.WRITTEN, Effect.PERHAPS_WRITTEN)
    if changing := written & {*known.mirrors, *known.unwritable, *known.device_only}:
        symbol = min(changing)
        name = known.unwritable.get(symbol) or symbols.base_name(symbol)
        raise CompileError(f"{name} cannot be frozen, since the code may write to it. Make it a parameter.")
    if program.arguments:
        raise CompileError("An instance cannot be an argument of code that stands by itself. Pass its members.")


def _padded(variable: Symbol, value: bytes) -> bytes:
    """Gives the whole of a variable that has this value. A static's storage also says that it has been built."""
    if not variable.defined:
        return value
    size, _ = symbol_graph.size_and_alignment(variable)
    is_storage = size >= len(value) + len(_FROM_HOST)
    return value.ljust(size - len(_FROM_HOST), b"\0") + _FROM_HOST if is_storage else value


def _defined(variable: Symbol, value: bytes) -> str:
    space = "const" if variable.kind == "const" else "global"
    return f".{space} .align {ALIGNMENT} .b8 {variable.name}[{len(value)}] = {{{', '.join(map(str, value))}}};\n"


def _definitions(program: Program, module: Module) -> tuple[dict[str, str], FrozenImage]:
    """Gives the definition of each mirrored variable that the host has initialised, and the image that has the rest."""
    mirrors = [
        each
        for each in program.variables.mirrors.values()
        if each.on_host.is_initialised and each.symbol in module.symbols
    ]
    values = {each.symbol: ctypes.string_at(each.on_host.address, each.size) for each in mirrors}
    searched = [each for each in mirrors if each.symbol in program.effects.strays]
    strayed = {each.symbol for each in searched if _may_hide_an_address(program, each)}
    linked = [
        each
        for each in mirrors
        if each.is_indirect or each.symbol in strayed or _holds_an_address(each, values[each.symbol])
    ]
    values = {
        each.symbol: _padded(module.symbols[each.symbol], values[each.symbol])
        for each in mirrors
        if not each.is_indirect
    }
    if constant := [each for each in linked if module.symbols[each.symbol].kind == "const"]:
        raise CompileError(f"{constant[0].name} cannot be frozen, since it is __constant__ and holds addresses.")
    in_global_memory = {symbol: value for symbol, value in values.items() if module.symbols[symbol].kind != "const"}
    image = frozen_image.freeze(program, linked, in_global_memory) if linked else FrozenImage("", "", {})
    own = {
        symbol: _defined(module.symbols[symbol], value)
        for symbol, value in values.items()
        if symbol not in image.offsets
    }
    return own, image


def _pointing_into(image: FrozenImage, text: str) -> str:
    """Replaces the address of each variable that is a part of the image."""

    def replaced(use: re.Match[str]) -> str:
        place = f"generic({image.name})" if use[1] else image.name
        return f"{place}+{image.offsets[use[2]] + int(use[3] or 0)}"

    names = "|".join(map(re.escape, image.offsets))
    return (
        re.sub(rf"(generic\()?(?<![\w$%.])({names})(?![\w$.])(?(1)\))(?:\+(-?\d+))?", replaced, text) if names else text
    )


def _items(texts: Sequence[str]) -> Iterator[Symbol]:
    """Gives the symbols of all the texts, with each text's string literals renamed apart.

    The last text comes first, as it has the stops, which must be defined before they are called.
    """
    for number, text in reversed(list(enumerate(texts))):
        text = text.replace("$str", f"$str{number}_") if number else text
        yield from filter(None, (symbol_graph.symbol_in(item, {}) for item in symbol_graph.items(text)))


def whole_ptx(program: Program, public: Set[str], *, left_open: bool) -> str:
    """Gives one text of PTX in which only the `public` functions are visible, and variables have the host's values.

    If it is `left_open`, undefined symbols stay so, for other files to define. Otherwise they get stubs.
    Raises `CompileError` if the code may write a variable, takes an instance, or has one that cannot be frozen.
    """
    _demand_unchanging(program)
    frozen_image.demand_no_suspects(program.effects.computed_from)
    items = list(_items(program.ptx))
    module = Module(program.ptx_header + "\n" + "".join(symbol.text for symbol in items))
    reached, parts, (values, image) = module.search(public), {}, _definitions(program, module)
    for symbol in (symbol for symbol in items if symbol.name in reached and symbol.name not in image.offsets):
        text = _LINKAGE.sub("", re.sub(r"(?m)^\s*\.(?:loc|file)\b.*", "", symbol.text))
        is_left = text.startswith(".extern") and symbol.name not in symbol_graph.PROVIDED and symbol.kind != "shared"
        if symbol.name in values:
            text = values[symbol.name]
        elif text.startswith(".extern") and module.symbols[symbol.name].defined:
            continue
        elif is_left and not left_open:  # Only a table mentions it, and nothing calls it.
            text = text.removeprefix(".extern").partition(";")[0] + ("{ trap; }\n" if symbol.is_function else ";\n")
        elif symbol.name in public:
            text = f".visible {text}"
        parts[symbol.name, symbol.defined] = _pointing_into(image, text)
    return "\n".join([program.ptx_header, image.definition, *parts.values()])
