"""Tells the walk over host memory which variables and functions the journal defines.

Cling compiles them in memory, so no library's symbol table has them. Their mangled names come from the outline, and
Cling gives the address of each. The walk then knows the bounds of the variable that a pointer is in, and which function
a pointer names.
"""

import functools
import mmap
import re
from collections.abc import Iterator

from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.index.chunk_index import Index
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.marshal.host_program import Storage
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import linker_symbols


def _index() -> Index:
    return interpreter.index(compiler.usual_arch())


def _own_declarations(chunk: PreprocessedChunk, index: Index) -> Iterator[Declaration]:
    """Gives a chunk's declarations, less templates and those in installed headers.

    To look for a symbol that Cling has not compiled takes long, and an installed library has thousands.
    """
    for declaration in chunk.file.declarations:
        if not declaration.templated and not index.environment.is_installed(
            chunk.file.stretch_at(declaration.start).file
        ):
            yield declaration


@functools.lru_cache(maxsize=4096)
def _variables_in(chunk: PreprocessedChunk, index: Index) -> list[VariableDefinition]:
    candidates = (variable for holder in _own_declarations(chunk, index) for variable in (holder, *holder.statics))
    return [
        v
        for v in candidates
        if isinstance(v, VariableDefinition) and v.symbol and v.size and not (v.const and v.scalar)
    ]


# This is a registry and no cache: Cling never frees a variable, so each entry holds as long as the process.
_located: dict[VariableDefinition, Storage] = {}


def variables(address: int) -> list[Storage]:
    """Gives the storage of the journal's variables that have been located so far.

    If none of them is around `address`, Cling is first asked for the others.
    """
    if not any(storage.start < address < storage.end for storage in _located.values()):
        index = _index()
        for variable in (v for chunk in index.chunks for v in _variables_in(chunk, index) if v not in _located):
            if start := _address_of(variable.symbol, address // mmap.PAGESIZE):
                type_name = "" if variable.is_reference else variable.type_name
                _located[variable] = Storage(start, start + variable.size, type_name)
    return list(_located.values())


@functools.lru_cache(maxsize=1 << 16)
def _address_of(symbol: str, page: int) -> int:
    """Gives a symbol's address, or 0 if Cling has not compiled it.

    `page` is only a part of the cache's key. A variable that Cling compiles later lies in a new page, so the question
    is asked again for each page that a pointer leads to.
    """
    return linker_symbols.symbol_address(symbol)


def function_symbols() -> Iterator[str]:
    """Gives the mangled names of the journal's functions that a pointer may name, the latest chunk's first.

    An inline function has an address only if some code takes it. So a function whose name is used other than in a call
    comes first in its chunk, and a method is left out otherwise.
    """
    index = _index()
    for chunk in reversed(index.chunks):
        taken = set(re.findall(r"(\w+)\b(?!\s*\()", chunk.file.code))
        defined = [
            declaration
            for declaration in _own_declarations(chunk, index)
            if isinstance(declaration, FunctionDefinition)
        ]
        for function in sorted(defined, key=lambda declaration: declaration.name not in taken):
            if function.name in taken or not function.owner:
                yield function.symbol
