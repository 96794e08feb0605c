"""Knows which piece of the journal declares what, so that a kernel's unit holds only the pieces that it needs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.index import cppexec, relocatable_keys
from cppyy_cuda.frontend.index.flatten import Flattener
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind
from cppyy_cuda.frontend.preprocess import context, standard_library
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import ALWAYS, Piece
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal.journal import Chunk
from cppyy_cuda.workers import Overrun

# A range-for and a structured binding call these without naming them.
_CALLED_BY_THE_LANGUAGE = {"begin", "end", "get"}
_LASTING_PRAGMA = re.compile(
    r"^#pragma (?!once|unroll|omp|message|nv_|cling|GCC (?:diag|system|vis|unroll|ivdep)|clang (?:diag|loop|system))",
    re.MULTILINE,
)


class Index:
    """`pieces` has one for each chunk so far. Its user holds Cling's lock."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.flattener = Flattener(environment)
        self.state = self.flattener.start()
        self.pieces: list[Piece] = []
        self._headers: tuple[str, ...] = ()  # These are the standard headers that any piece includes.
        self._declaring: dict[str, set[int]] = defaultdict(set)
        self._global_functions: set[str] = set()
        self._anchors: set[str] = set()  # These are the classes, enums and namespaces of the global scope.

    def select(self, words: set[str]) -> list[Piece]:
        """Gives in order the pieces that declare a name which these words lead to, or that act without a name."""
        chosen: set[int] = set()
        pending = [words | _CALLED_BY_THE_LANGUAGE | {ALWAYS}]
        while pending:
            for word in self._declaring.keys() & pending.pop():
                pending += [self.pieces[number].words for number in self._declaring[word] - chosen]
                chosen |= self._declaring[word]
        return [self.pieces[number] for number in sorted(chosen)]

    def select_for(self, tail: str, *, everything: bool) -> tuple[list[Piece], standard_library.Library]:
        """Selects also the functions that the standard library's templates may call."""
        words = lexer.words(tail)
        while True:
            pieces = self.select(words)
            library = context.library_for(
                pieces, self.environment, tail, from_cling=True, everything=everything, others=self._headers
            )
            called = self._global_functions & library.file.words
            if called <= words:
                return pieces, library
            words |= called

    def catch_up(self, chunks: Sequence[Chunk]) -> None:
        """Adds the chunks that came since the last time."""
        new = chunks[len(self.pieces) :]
        if not new:
            return
        flat, state = self.flattener.flatten(new, self.state)
        for number, piece in enumerate(flat):
            flat[number] = replace(piece, earlier_headers=self._headers)
            if piece.standard_headers:
                self._headers = tuple(dict.fromkeys((*self._headers, *piece.standard_headers)))
        known = len(self.pieces)
        try:
            waiting: list[Piece] = []
            for chunk, piece in zip(new, flat, strict=True):
                is_known = relocatable_keys.is_known(piece)
                if chunk.kind == "cppexec" or piece.fault or is_known:
                    self._add(waiting)
                    waiting = []
                if chunk.fault:
                    self._add_overheard(piece, is_executed=chunk.kind == "cppexec")
                elif chunk.kind == "cppexec":
                    self._add_executed(piece)
                elif piece.fault:
                    self._add([piece])
                elif not (is_known and self._recall(piece)):
                    waiting.append(piece)
            self._add(waiting)
        except BaseException:
            self._forget_from(known)
            raise
        self.state = state

    def _forget_from(self, count: int) -> None:
        del self.pieces[count:]
        for numbers in self._declaring.values():
            numbers -= {number for number in numbers if number >= count}

    def _before(self, new: Sequence[Piece]) -> list[Piece]:
        return self.select(set().union(*(piece.words for piece in new)))

    def _surroundings(self) -> object:
        return self.environment.defines, intrinsics.declared_types()

    def _recall(self, piece: Piece) -> bool:
        if found := relocatable_keys.recall_outline(piece, self._before([piece]), self._surroundings()):
            self._note(replace(piece, file=found[0], needs_everything=found[1]))
        return bool(found)

    def _add(self, new: Sequence[Piece]) -> None:
        if not new:
            return
        try:
            pieces, _ = context.outlined(self._before(new), new, self.environment, from_cling=True)
        except Overrun as overrun:
            if len(new) > 1:
                self._add(new[: len(new) // 2])
                self._add(new[len(new) // 2 :])
                return
            pieces = [_unread(new[0], overrun)]
        for piece in pieces:
            if len(piece.file.text) >= relocatable_keys.WORTH_KEEPING:
                relocatable_keys.remember_outline(piece, self._before([piece]), self._surroundings())
            self._note(piece)

    def _add_executed(self, piece: Piece) -> None:
        before = self._before([piece])
        (parsed,), errors = context.parse(before, [piece], self.environment, from_cling=True)
        if errors := [error for error in errors if error.file is not None]:
            piece = replace(piece, file=File(cppexec.without_code(piece.file.text, errors)))
            (parsed,), errors = context.outlined(before, [piece], self.environment, from_cling=True)
        if again := cppexec.defined_again(piece.file.text, [error for error in errors if error.file is not None]):
            piece = replace(parsed, redefines=again)
            (parsed,), _ = context.parse(before, [piece], self.environment, from_cling=True)
        for name in sorted(again):
            if not cppexec.can_be_renamed(name, before):
                where = f"{piece.origin.file}:{piece.origin.line}"
                fault = f"{where}: cppexec defines {name} again, and the device cannot tell its meanings apart."
                parsed = replace(parsed, fault=fault)
        self._note(parsed)

    def _add_overheard(self, piece: Piece, *, is_executed: bool) -> None:
        """Such a piece refuses the kernels that select it, so only its own names do, and not its namespace's."""
        if is_executed and cppexec.looks_like_code(piece.file.text):  # ROOT asks its interpreter many questions.
            self.pieces.append(replace(piece, file=File("")))
            return
        before = [earlier for earlier in self._before([piece]) if not earlier.fault]
        (parsed,), errors = context.parse(before, [piece], self.environment, from_cling=True)
        if is_executed and (errors := [error for error in errors if error.file is not None]):
            piece = replace(piece, file=File(cppexec.without_code(piece.file.text, errors)))
            (parsed,), _ = context.parse(before, [piece], self.environment, from_cling=True)
        file, names = parsed.file, set[str]()
        for found in file.declarations:
            is_in_a_namespace = found.scopes and found.scopes[0] in file.namespaces - {"std"}
            if not is_in_a_namespace:
                names |= self._selectors(found)
            elif not found.owner or found.out_of_line:
                names.add(found.name if found.name.isidentifier() else found.scopes[-1])
        self._append(parsed, names)

    def _note(self, piece: Piece) -> None:
        file = piece.file
        self._anchors |= file.namespaces - {"std"}
        self._anchors |= {d.name for d in file.declarations if d.kind in (Kind.CLASS, Kind.ENUM) and not d.scopes}
        self._global_functions |= {d.name for d in file.declarations if not d.scopes} & piece.function_names
        names = file.namespaces - {"std"}
        for found in file.declarations:
            names |= self._selectors(found)
        self._append(piece, names)

    def _append(self, piece: Piece, declared: set[str]) -> None:
        """The piece is selected by these names, and by whatever its outline could not account for."""
        file = piece.file
        names = declared | (file.loose_words - lexer.KEYWORDS) | piece.unread_names
        if "operator" in file.loose_words or _LASTING_PRAGMA.search(file.text):
            names.add(ALWAYS)
        for name in names:
            self._declaring[name].add(len(self.pieces))
        self.pieces.append(piece)

    def _selectors(self, found: Declaration) -> set[str]:
        """Gives the words that code must have for a declaration to matter to it."""
        name = (*found.scopes, found.name)[0]
        if name == "std" or found.is_operator and not found.scopes:
            return set(found.anchors & self._anchors or {ALWAYS})
        if found.scopes and not name.isidentifier():  # The members of an anonymous union go by their own names.
            return {found.name}
        if found.scopes or name.isidentifier():
            return {name}
        has_no_effect = found.kind in (Kind.ASSERTION, Kind.INSTANTIATION, Kind.CLASS, Kind.ENUM) or found.text == ";"
        return set() if has_no_effect else {ALWAYS}


def _unread(piece: Piece, overrun: Overrun) -> Piece:
    """Any name of a piece that libclang cannot read may be one that it declares."""
    fault = f"{overrun}, as it read the C++ at {piece.origin.file}:{piece.origin.line}."
    return replace(piece, file=File("", loose_words=piece.words - {"operator", "std"}), fault=fault)
