"""Knows which piece of C++ declares what, so that a kernel's unit holds only the pieces that it needs."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import intrinsics, journal
from cppyy_cuda.rewrite import outline, predeclared
from cppyy_cuda.rewrite.model import File, as_word

_ALWAYS = ""


@dataclass(eq=False)
class Piece:
    """A `cppdef` string or a source file, with the headers that it was the first to include."""

    main: File
    read_at_ns: int | None  # None if Cling never read it
    statement: bool = False  # from `cppexec`, so perhaps no declaration at all
    headers: list[File] = field(default_factory=list)
    needs_everything: bool = False  # it uses a standard name that our table lacks

    @property
    def files(self) -> list[File]:
        return [self.main, *self.headers]

    @property
    def is_c(self) -> bool:
        return self.read_at_ns is None and self.main.path.endswith(".c")

    def included_as(self, name: str) -> str:
        if self.is_c:
            return f'#define restrict __restrict\n#define _Bool bool\nextern "C" {{\n#include {name}\n}}\n'
        return f"#include {name}\n"

    @property
    def words(self) -> set[str]:
        return _union(tuple(self.files), "words")

    @property
    def standard_names(self) -> set[str]:
        names = _union(tuple(self.files), "standard_names")
        return names | self.main.words if "using namespace std" in self.main.text else names


@functools.lru_cache(maxsize=4096)
def _union(files: tuple[File, ...], attribute: str) -> set[str]:
    return set().union(*(getattr(file, attribute) for file in files))


def decode(source: str) -> str:
    return source.encode().decode("latin-1")


def preamble(pieces: Sequence[Piece], words: set[str], standard_names: set[str]) -> str:
    """The prelude, and the standard headers that this code takes for granted."""
    names = standard_names.union(*(piece.standard_names for piece in pieces))
    if any(piece.needs_everything for piece in pieces):
        return predeclared.preamble(predeclared.EVERYTHING, names)
    headers = predeclared.headers_for(words, standard_names)
    for piece in pieces:
        headers |= predeclared.headers_for(piece.words, piece.standard_names)
    return predeclared.preamble(headers, names)


class Index:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.pieces: list[Piece] = []
        self._files: dict[str, File] = {}
        self._declaring: dict[str, set[Piece]] = defaultdict(set)
        self._type_names: set[str] = set()

    def select(self, words: set[str]) -> list[Piece]:
        """The pieces that code with these words may need, in order."""
        chosen: set[Piece] = set()
        pending = [words | {_ALWAYS}]
        while pending:
            for word in self._declaring.keys() & pending.pop():
                pending += [piece.words for piece in self._declaring[word] - chosen]
                chosen |= self._declaring[word]
        return [piece for piece in self.pieces if piece in chosen]

    def catch_up(self, chunks: Sequence[journal.Chunk]) -> None:
        """Add the chunks that came since the last time."""
        new = []
        for number, chunk in enumerate(chunks[len(self.pieces) :], len(self.pieces)):
            path = os.path.join(os.path.realpath(chunk.directory), f"cppyy_cuda_cppdef_{number}.h")
            name, line = chunk.origin
            new.append(Piece(File(path, decode(chunk.source), name, line), chunk.time_ns, chunk.kind == "cppexec"))
        for statement in (piece for piece in new if piece.statement):
            if self._is_code(statement, new[: new.index(statement)]):
                statement.main = File(statement.main.path, "", "")
        if new:
            self.add(new)

    def examine(self, source: str, headers: list[bytes], without: str) -> tuple[File, list[str]]:
        """The declarations and errors of a piece that is not added."""
        piece = Piece(File(os.path.join(os.path.realpath("."), "cppyy_cuda_examined.h"), decode(source), ""), 0)
        piece.headers = [File("", text.decode("latin-1"), "") for text in headers]
        context = [p for p in self.select(piece.words) if not without or not p.main.shown_as.startswith(without)]
        parse = self._parse([*context, piece])
        parse.record(lambda path: piece.main if path == piece.main.path else None)
        vars(piece.main).pop("directives", None)  # they cannot be pickled
        return piece.main, [error for _, error in parse.errors]

    def _is_code(self, statement: Piece, before: list[Piece]) -> bool:
        parse = self._parse([*self.select(statement.words.union(*(p.words for p in before))), *before, statement])
        return any(path == statement.main.path for path, _ in parse.errors)

    def add(self, new: list[Piece]) -> None:
        """Parse new pieces in the company of those that they need, which their headers help to tell."""
        self._files.update({piece.main.path: piece.main for piece in new})
        previous = None
        while True:
            context = [*self.select(_all_words(new)), *new]
            plan = context, preamble(context, set(), set())
            if plan == previous:
                break
            parse = self._parse(context)
            self._assign_headers(parse, new)
            lacking = {self._file_named(path) for path, error in parse.errors if predeclared.may_be_missing(error)}
            if not any(lacking.intersection(piece.files) for piece in new):
                break
            previous = plan
            if preamble(context, set(), set()) == plan[1] and set(self.select(_all_words(new))) <= set(context):
                for piece in new:
                    piece.needs_everything |= bool(lacking.intersection(piece.files))
        source = new[0].main if new[0].read_at_ns is None else None
        parse.record(self._file_named, trace_statics_of=source)
        self.pieces += new
        for piece in new:
            self._note_names(piece)

    def _parse(self, pieces: list[Piece]) -> outline.Parse:
        root = preamble(pieces, set(), set()) + intrinsics.declared_types() * (pieces[-1].read_at_ns is not None)
        root += "".join(piece.included_as(f'"{piece.main.path}"') for piece in pieces)
        texts = {piece.main.path: piece.main.text.encode("latin-1") for piece in pieces}
        if pieces[-1].read_at_ns is not None:
            texts |= journal.snapshots()
        return outline.parse(root, texts, self._arguments)

    @property
    def _arguments(self) -> list[str]:
        defines = [f"-D{macro}" for macro in ("CPPYY_CUDA_OUTLINE", *self.environment.defines)]
        # With -I, libclang would move the folders of CPLUS_INCLUDE_PATH to the end.
        return defines + [f"-isystem{directory}" for directory in self.environment.include_dirs]

    def standard_macros(self, names: set[str]) -> set[str]:
        """Those of `names` that the settings or a standard header define."""
        if not names:
            return set()
        trials = "".join(f"#ifdef {name}\n#error {name}\n#endif\n" for name in names)
        parse = outline.parse(predeclared.preamble(predeclared.EVERYTHING, set()) + trials, {}, self._arguments)
        return names & {error for _, error in parse.errors}

    def _assign_headers(self, parse: outline.Parse, new: list[Piece]) -> None:
        owners = {piece.main.path: piece for piece in new}
        standard: set[str] = set()
        for source, path in parse.inclusions:
            real = os.path.realpath(path)
            if source in standard or outline.is_under(path, self.environment.standard_dirs):
                standard.add(path)
            elif piece := owners.get(os.path.realpath(source) if source else ""):
                owners.setdefault(real, piece)
                if real not in self._files:
                    self._files[real] = self._read(path, piece.read_at_ns)
                    piece.headers.append(self._files[real])
                self._files[real].spellings.add(os.path.join(os.getcwd(), path))

    def _read(self, path: str, read_at_ns: int | None) -> File:
        original = None if read_at_ns is None else journal.header_text(path, read_at_ns)
        text = (Path(path).read_bytes() if original is None else original).decode("latin-1")
        file = File(os.path.realpath(path), text, os.path.abspath(path))
        file.installed = outline.is_under(path, self.environment.installed_dirs)
        file.edited_since = original is None and read_at_ns is not None
        return file

    def _file_named(self, path: str) -> File | None:
        return self._files.get(os.path.realpath(path)) if path else None

    def _note_names(self, piece: Piece) -> None:
        declarations = [found for file in piece.files for found in file.declarations.values()]
        self._type_names |= {(*d.scopes, d.name)[0] for d in declarations if d.is_type} - {"std"}
        names = {as_word(path) for file in piece.headers for path in (file.path, *file.spellings)}
        names |= {name for file in piece.files for name, _ in file.macros}
        for found in declarations:
            name = (*found.scopes, found.name)[0]
            if name == outline.USING_DIRECTIVE:
                names.add(_ALWAYS)
            elif name == "std" or name.startswith("operator") and not name.isidentifier():
                # Nobody names these, but they matter only along with the types that they are for.
                names |= found.words & self._type_names or ({_ALWAYS} if name != "std" else set())
            elif name:
                names.add(name)
        for name in names:
            self._declaring[name].add(piece)


def _all_words(pieces: Iterable[Piece]) -> set[str]:
    return set().union(*(piece.words for piece in pieces))
