"""Tells the walk over host memory which variables and functions the journal defines."""

import functools
import mmap
import re
from collections.abc import Iterator

from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.index.chunk_index import Index
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.marshal.static_storage import Storage
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling


def _index() -> Index:
    return interpreter.index(compiler.usual_arch())


def _own_declarations(chunk: PreprocessedChunk, index: Index) -> Iterator[Declaration]:
    """To look for a symbol that Cling has not compiled takes long, and an installed library has thousands."""
    for found in chunk.file.declarations:
        if not found.templated and not index.environment.is_installed(chunk.file.stretch_at(found.start).file):
            yield found


@functools.lru_cache(maxsize=4096)
def _variables_in(chunk: PreprocessedChunk, index: Index) -> list[VariableDefinition]:
    found = (variable for holder in _own_declarations(chunk, index) for variable in (holder, *holder.statics))
    return [
        v for v in found if isinstance(v, VariableDefinition) and v.symbol and v.size and not (v.const and v.scalar)
    ]


_found: dict[VariableDefinition, Storage] = {}


def variables(address: int) -> list[Storage]:
    """It looks further only if none of those that it has found is around the address."""
    if not any(storage.start < address < storage.end for storage in _found.values()):
        index = _index()
        for variable in (v for chunk in index.chunks for v in _variables_in(chunk, index) if v not in _found):
            if start := _address_of(variable.symbol, address // mmap.PAGESIZE):
                type_name = "" if variable.is_reference else variable.type_name
                _found[variable] = Storage(start, start + variable.size, type_name)
    return list(_found.values())


@functools.lru_cache(maxsize=1 << 16)
def _address_of(symbol: str, page: int) -> int:
    """Cling may compile a variable later. It then lies in another page, so the question is put anew for each."""
    return cling.symbol_address(symbol)


def function_symbols() -> Iterator[str]:
    """Gives the latest first. An inline function has an address only if some code takes it."""
    index = _index()
    for chunk in reversed(index.chunks):
        taken = set(re.findall(r"(\w+)\b(?!\s*\()", chunk.file.code))
        defined = [found for found in _own_declarations(chunk, index) if isinstance(found, FunctionDefinition)]
        for function in sorted(defined, key=lambda found: found.name not in taken):
            if function.name in taken or not function.owner:
                yield function.symbol
