"""Stops that are put into linked PTX: where an error path begins, and in place of code that only the host has."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.reflect.types import digest

PREFIX = "cppyy_cuda_stop_"


class Stop(NamedTuple):
    message: str
    file: str
    line: int

    @property
    def name(self) -> str:
        return PREFIX + digest(repr(self))

    @property
    def call(self) -> str:
        return f"call {self.name}, ();\ntrap;"


def declared(text: str, stops: Iterable[Stop]) -> str:
    return editing.declaring(text, [f".extern .func {stop.name}();" for stop in sorted(stops) if stop.name in text])


def definitions(stops: Iterable[Stop], target: Target) -> str:
    source = "#include <cppyy_cuda/fail.h>\n" + "".join(
        f'extern "C" __device__ void {stop.name}() {{ cppyy_cuda::fail({quote(stop.message)}, {quote(stop.file)}, '
        f"{max(stop.line, 1)}); }}\n"
        for stop in sorted(stops)
    )
    options = ["--minimal", f"-I{headers.OURS}", *(o for o in target.options if o not in ("-dlto", "-lineinfo"))]
    name = disk_cache.key("stops", source, options, compiler.identity())
    return disk_cache.remembered(name, lambda: compiler.code_of(source, options).decode("latin-1"))


def in_place_of(text: str, stopped: Mapping[str, Stop]) -> str:
    """Defines each of these functions as its stop. A use of one of these variables stops too."""
    functions = {name for name, symbol in Module(text).symbols.items() if symbol.is_function}

    def new_text_of(symbol: Symbol) -> str:
        if symbol.is_function and not symbol.defined and symbol.name in stopped:
            head, _, rest = symbol.text.removeprefix(".extern").partition(";")
            return f"{head}\n{{\n{stopped[symbol.name].call}\n}}{rest}"
        variables = {name for name, _ in symbol.mentions if name in stopped and name not in functions}
        if not symbol.is_function or not variables:
            return symbol.text
        uses = ((found, name) for found in symbol.body.instructions for o in found.operands for name in o.names)
        return editing.changed(symbol, {found.span: stopped[n].call for found, n in uses if n in variables}.items())

    return editing.with_symbols(text, new_text_of)
