"""Finds the headers that code under ROOT takes for granted, since ROOT's C++ modules make an include unnecessary.

Chunks come in, and go out with chunks of `#include` lines before them. Each qualified name in the code is looked up in
Cling one scope at a time, with a worklist, and Cling tells the file that declares it. The template arguments of a class
that is found are followed too.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cppyy

from cppyy_cuda.cxx import include_directives, lexer, type_names
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.paths import real_path
from cppyy_cuda.reflect import class_info, cling, inventory, proxies
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.inventory import LookupResult
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.includes import first_file
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

MOST_HEADER_BYTES = 256 << 10  # A larger library is taken to include what it needs.
_MOST_ARGUMENT_TEXT = 1000
_NOT_CODE = re.compile(rf"{lexer.COMMENT}|{lexer.QUOTED}", re.DOTALL)
_NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*(?:\s*::\s*[A-Za-z_]\w*)*", re.ASCII)
_END_OF_ARGUMENTS = re.compile(r"[;{}]")
_TYPES = ("CXXRecord", "Typedef", "TypeAlias", "UsingShadow", "ClassTemplate", "TypeAliasTemplate")


class _Use(NamedTuple):
    """A use of a name, of which the `parts` are yet to be looked up, starting in `namespace`."""

    namespace: str
    parts: tuple[str, ...]
    template_arguments: str
    is_qualified: bool


def _template_arguments(code: str, at: int) -> str:
    following = code[at : at + _MOST_ARGUMENT_TEXT].lstrip()
    return type_names.leading_arguments(_END_OF_ARGUMENTS.split(following, 1)[0]) if following[:1] == "<" else ""


def _names_in(text: str) -> set[_Use]:
    code, uses = _NOT_CODE.sub(" ", include_directives.blanked(text)), set()
    for name in _NAME.finditer(code):
        parts = tuple(re.findall(r"\w+", name[0]))
        if parts[0] not in lexer.KEYWORDS and parts[0] != "std" and not parts[0].startswith(("cppyy_cuda", "__")):
            uses.add(_Use("", parts, _template_arguments(code, name.end()), len(parts) > 1))
    return uses


@functools.cache
def _macros_at_start() -> set[str]:
    """Gives the macros of the headers that ROOT includes before any input."""
    includes = "".join(f'#include "{name}"\n' for name in host.headers_with_macros)
    texts = journal.own_headers(includes, "/", installed=host.header_dirs()).values()
    return {name for text in texts for name, _ in lexer.macros(text.decode("latin-1")) if name[0] != "_"}


@dataclass
class ImplicitHeaders:
    """Remembers which headers and classes have been dealt with, so that each header is added to the journal once."""

    included: set[str] = field(default_factory=set)  # These headers are in the journal.
    classes: set[str] = field(default_factory=set)  # These have been looked into.

    def among(self, chunks: Sequence[Chunk], generated: str) -> list[Chunk]:
        """Gives the chunks, each after an include of the headers that it takes for granted.

        Those that the `generated` C++ needs come last.
        """
        completed = []
        later = {path for chunk in chunks if not chunk.fault for path in chunk.headers}
        self.included |= {path for path in later if not headers.is_under(path, host.header_dirs())}
        for chunk in chunks:
            if not chunk.fault:
                own = [text for path, text in chunk.headers.items() if not headers.is_under(path, host.header_dirs())]
                own = own if sum(map(len, own)) <= MOST_HEADER_BYTES else own[:1]
                completed += self._includes("\n".join([chunk.source, *(text.decode("latin-1") for text in own)]))
            completed.append(chunk)
        return completed + self._includes(generated)

    def _includes(self, text: str) -> list[Chunk]:
        names = list(host.headers_with_macros) if _macros_at_start() & lexer.identifiers(text) else []
        names += self._files_behind(text)
        folders = cling.added_include_dirs()
        paths = (first_file(name, folders) for name in names)
        new = [path for path in dict.fromkeys(map(real_path, filter(None, paths))) if path not in self.included]
        new = [path for path in new if not headers.system().is_standard(path) and self._may_be_added(path)]
        self.included.update(new)
        source = "".join(f'#include "{path}"\n' for path in new)
        if not new:
            return []
        return [journal.unwitnessed(source, "<ROOT's headers>", inventory.start_of_cppyy_ns(), is_pending=True)]

    def _may_be_added(self, path: str) -> bool:
        """Says whether a header may join the journal. One of the user's that came by unseen input stays refused."""
        if headers.is_under(path, (journal.PACKAGE,)):
            return False
        return not any(path in chunk.headers for chunk in session.chunks if chunk.fault)

    def _files_behind(self, text: str) -> Iterator[str]:
        """Gives the file that declares each name of the text, as Cling has it."""
        names = _names_in(text)
        pending, opened, types = set(names), set[str](), set[str]()
        while pending:
            looked_up, uses, pending = _look_up(pending), sorted(pending), set()
            for namespace, (name, *rest), arguments, is_qualified in uses:
                declarations = looked_up[namespace].get(name, [])
                qualified = f"{namespace}::{name}".removeprefix("::")
                if not is_qualified and any(map(_is_standard, declarations)):
                    continue  # Other overloads of such a name come with the classes that they are for.
                if not any(declaration.kind.startswith("Namespace") for declaration in declarations):
                    yield from (declaration.file for declaration in declarations if not _is_standard(declaration))
                    if any(declaration.kind in _TYPES for declaration in declarations):
                        types.add(qualified + arguments)
                    continue
                yield from (declaration.file for declaration in declarations if declaration.kind == "NamespaceAlias")
                if _is_namespace(qualified):
                    pending |= {_Use(qualified, tuple(rest), arguments, is_qualified)} if rest else set()
                    if not rest and qualified not in opened:  # A using-directive or a definition may have opened it.
                        opened.add(qualified)
                        pending |= {use._replace(namespace=qualified) for use in names}
        for name in sorted(types - self.classes):
            self.classes.add(name)
            if definition := class_info.definition_of(name):
                yield definition.file
                yield from self._files_behind(definition.full_name)


def _is_standard(declaration: LookupResult) -> bool:
    """Says whether a declaration is the standard library's.

    ROOT's modules name those of the machine that built them.
    """
    file = declaration.file
    return headers.system().is_standard(file) if os.path.isfile(file) else os.path.isabs(file)


def _is_namespace(qualified: str) -> bool:
    """Says whether a namespace really has this name. A lookup inside a namespace also finds those that are global."""
    return proxies.is_namespace(proxies.look_up(cppyy.gbl, qualified))


def _look_up(uses: set[_Use]) -> dict[str, dict[str, list[LookupResult]]]:
    names = defaultdict(set)
    for use in uses:
        names[use.namespace].add(use.parts[0])
    return {namespace: inventory.declarations(namespace, sorted(wanted)) for namespace, wanted in names.items()}
