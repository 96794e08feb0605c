"""An inverted index from names to the chunks of the journal that declare them.

The journal's chunks come in, and are preprocessed and outlined once each. For the identifiers of a kernel's generated
code, the chunks that it needs go out: the transitive closure, in which each selected chunk's own identifiers select
more. A chunk is filed under its outermost names, so one with `geo::norm` is selected by `geo`. One that acts without
being named, as a using-directive does, is filed under `ALWAYS`. So no chunk that could change what a call means is left
out.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.frontend.index import cppexec, prefetch, relocatable_keys
from cppyy_cuda.frontend.index.flatten import Flattener
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind
from cppyy_cuda.frontend.preprocess import context, standard_library
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import ALWAYS, PreprocessedChunk
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.workers import Overrun

# A range-for and a structured binding call these without naming them.
_CALLED_BY_THE_LANGUAGE = {"begin", "end", "get"}
# A chunk with `template <class T> operator T()` selects this, as its class may be the operand of any operator.
_CONVERTS_TO_ANYTHING = "operator type-parameter-"
_LASTING_PRAGMA = re.compile(
    r"^#pragma (?!once|unroll|omp|message|nv_|cling|GCC (?:diag|system|vis|unroll|ivdep)|clang (?:diag|loop|system))",
    re.MULTILINE,
)
# Attributes end in two parentheses, and may come before the body of a namespace, an enum or a union.
_FUNCTION_BODY = re.compile(r"(?<!\))\)(?:\s|const\b|noexcept\b|override\b)*\{")
_AFTER_A_FUNCTION_NAME = re.compile(r"\b(\w+)\s*[(<]")


class Index:
    """The index of the journal for one `Environment`. Its caller must hold the session's lock.

    `chunks` has one preprocessed chunk for each of the journal's so far, and `state` is the preprocessor's after them.
    """

    def __init__(self, environment: Environment, levels: Sequence[tuple[Chunk, Level]] = ()) -> None:
        self.environment = environment
        self.flattener = Flattener(environment, dict(levels))
        self.state = self._latest_state = self.flattener.start()
        self._preprocessed: list[PreprocessedChunk] = []  # These follow `chunks`, and lead to `_latest_state`.
        self.chunks: list[PreprocessedChunk] = []
        self._headers: tuple[str, ...] = ()  # These are the standard headers that any chunk includes.
        self._declaring: dict[str, set[int]] = defaultdict(set)
        self._global_functions: set[str] = set()
        self._converting_to_anything: set[int] = set()
        self._anchors: set[str] = set()  # These are the classes, enums and namespaces of the global scope.

    def select(self, identifiers: set[str], *, with_faulty: bool = True) -> list[PreprocessedChunk]:
        """Gives in order the chunks that these identifiers lead to, and those that act without being named.

        Unless `with_faulty` is set, faulty chunks are passed over.
        """
        chosen: set[int] = set()
        pending = [identifiers | _CALLED_BY_THE_LANGUAGE | {ALWAYS}]
        while pending:
            for name in self._declaring.keys() & pending.pop():
                new = {
                    number for number in self._declaring[name] - chosen if with_faulty or not self.chunks[number].fault
                }
                pending += [self.chunks[number].identifiers for number in new]
                pending += [{_CONVERTS_TO_ANYTHING}] if new & self._converting_to_anything else []
                chosen |= new
        return [self.chunks[number] for number in sorted(chosen)]

    def select_for(
        self, tail: str, *, everything: bool
    ) -> tuple[list[PreprocessedChunk], standard_library.StandardLibrary]:
        """Gives the chunks and the standard library of the translation unit that ends in the generated code `tail`.

        The user's global functions that the library's templates may call are selected too. `everything` asks for all
        standard headers. If one of the chunks is faulty, the caller must refuse the kernel.
        """
        chunks, library = self._select_for(tail, everything=everything, with_faulty=True)
        if any(chunk.fault for chunk in chunks):
            sound, its_library = self._select_for(tail, everything=everything, with_faulty=False)
            if self._can_do_without_faulty(sound, its_library, tail):
                return sound, its_library
        return chunks, library

    def _can_do_without_faulty(
        self, sound: Sequence[PreprocessedChunk], library: standard_library.StandardLibrary, tail: str
    ) -> bool:
        """Says whether only local names lead from the sound chunks to the others, whose selection means a refusal."""
        unwritten = _CALLED_BY_THE_LANGUAGE | {ALWAYS} | self._global_functions & library.file.identifiers
        used = unwritten.union(lexer.identifiers(tail), *(chunk.identifiers for chunk in sound))
        names = {name for name in used if any(self.chunks[number].fault for number in self._declaring.get(name, ()))}
        if not unwritten.isdisjoint(names):
            return False
        return context.are_all_local(names, sound, tail, self.environment)

    def _select_for(
        self, tail: str, *, everything: bool, with_faulty: bool
    ) -> tuple[list[PreprocessedChunk], standard_library.StandardLibrary]:
        identifiers = lexer.identifiers(tail)
        while True:
            chunks = self.select(identifiers, with_faulty=with_faulty)
            library = context.library_for(
                chunks, self.environment, tail, from_cling=True, everything=everything, others=self._headers
            )
            called = self._global_functions & library.file.identifiers
            if called <= identifiers:
                return chunks, library
            identifiers |= called

    def _preprocess(self, originals: Sequence[Chunk]) -> None:
        """Adds to `_preprocessed` those of the journal's chunks that are new."""
        if new := originals[len(self.chunks) + len(self._preprocessed) :]:
            chunks, state = self.flattener.flatten(new, self._latest_state)
            for number, chunk in enumerate(chunks):
                chunks[number] = replace(chunk, earlier_headers=self._headers)
                if chunk.standard_headers:
                    self._headers = tuple(dict.fromkeys((*self._headers, *chunk.standard_headers)))
            self._preprocessed, self._latest_state = [*self._preprocessed, *chunks], state

    def look_ahead(self, originals: Sequence[Chunk]) -> None:
        """Preprocesses the new chunks, and starts libclang on them in the background. `catch_up` takes the result.

        If one of them is not plain, as it is faulty, cached or a `cppexec`, this does all of `catch_up` at once.
        """
        self._preprocess(originals)
        new = self._preprocessed
        are_special = (each.kind == "cppexec" or each.fault for each in originals[len(self.chunks) :])
        if not new or any(are_special) or any(chunk.fault or relocatable_keys.is_known(chunk) for chunk in new):
            return self.catch_up(originals)
        context.parse_ahead(self._before(new), new, self.environment, prefetch.begin)

    def catch_up(self, originals: Sequence[Chunk]) -> None:
        """Adds those of the journal's chunks, `originals`, that are new. If that raises, none of them is added.

        Plain chunks are outlined together, in one run of libclang.
        """
        self._preprocess(originals)
        new, preprocessed = originals[len(self.chunks) :], self._preprocessed
        known = len(self.chunks)
        try:
            waiting: list[PreprocessedChunk] = []
            for original, chunk in zip(new, preprocessed, strict=True):
                is_known = relocatable_keys.is_known(chunk)
                if original.kind == "cppexec" or chunk.fault or is_known:
                    self._add(waiting)
                    waiting = []
                if original.fault:
                    self._add_overheard(chunk, is_executed=original.kind == "cppexec")
                elif original.kind == "cppexec":
                    self._add_executed(chunk)
                elif chunk.fault:
                    self._add([chunk])
                elif not (is_known and self._recall(chunk)):
                    waiting.append(chunk)
            self._add(waiting)
        except BaseException:
            self._forget_from(known)
            raise
        self.state, self._preprocessed = self._latest_state, []

    def _forget_from(self, count: int) -> None:
        del self.chunks[count:]
        for numbers in (*self._declaring.values(), self._converting_to_anything):
            numbers -= {number for number in numbers if number >= count}

    def _before(self, new: Sequence[PreprocessedChunk]) -> list[PreprocessedChunk]:
        """Gives the earlier chunks that libclang must read in order to parse these."""
        return self.select(set().union(*(chunk.identifiers for chunk in new)))

    def _surroundings(self) -> object:
        return self.environment.defines, intrinsics.declared_types()

    def _recall(self, chunk: PreprocessedChunk) -> bool:
        """Adds a chunk with its outline from the disk cache, and says whether there was one."""
        if recalled := relocatable_keys.recall_outline(chunk, self._before([chunk]), self._surroundings()):
            self._note(replace(chunk, file=recalled[0], needs_everything=recalled[1]))
        return bool(recalled)

    def _add(self, new: Sequence[PreprocessedChunk]) -> None:
        """Outlines and adds chunks.

        If libclang runs away, bisection finds the chunk that causes it, which becomes faulty.
        """
        if not new:
            return
        try:
            chunks, _ = context.outlined(self._before(new), new, self.environment, from_cling=True)
        except Overrun as overrun:
            if len(new) > 1:
                self._add(new[: len(new) // 2])
                self._add(new[len(new) // 2 :])
                return
            chunks = [_unread(new[0], overrun)]
        for chunk in chunks:
            if len(chunk.file.text) >= relocatable_keys.WORTH_KEEPING:
                relocatable_keys.remember_outline(chunk, self._before([chunk]), self._surroundings())
            self._note(chunk)

    def _add_executed(self, chunk: PreprocessedChunk) -> None:
        """Adds the declarations of a `cppexec`, without its statements, and notes which names it defines again."""
        before = self._before([chunk])
        (parsed,), errors = context.parse(before, [chunk], self.environment, from_cling=True)
        if errors := [error for error in errors if error.file is not None]:
            chunk = replace(chunk, file=File(cppexec.without_statements(chunk.file.text, errors)))
            (parsed,), errors = context.outlined(before, [chunk], self.environment, from_cling=True)
        if again := cppexec.defined_again(chunk.file.text, [error for error in errors if error.file is not None]):
            chunk = replace(parsed, redefines=again)
            (parsed,), _ = context.parse(before, [chunk], self.environment, from_cling=True)
        for name in sorted(again):
            if not cppexec.can_be_renamed(name, before):
                where = f"{chunk.origin.file}:{chunk.origin.line}"
                fault = f"{where}: cppexec defines {name} again, and the device cannot tell its meanings apart."
                parsed = replace(parsed, fault=fault)
        self._note(parsed)

    def _add_overheard(self, chunk: PreprocessedChunk, *, is_executed: bool) -> None:
        """Adds a chunk that the journal already has as faulty, such as input that C++ gave to ROOT's interpreter.

        It is filed under the names that it declares inside a namespace, and not under the namespace's own. Otherwise it
        would refuse every kernel that uses anything of that namespace.
        """
        if is_executed and cppexec.has_only_statements(chunk.file.text):  # ROOT asks its interpreter many questions.
            self.chunks.append(replace(chunk, file=File("")))
            return
        before = [earlier for earlier in self._before([chunk]) if not earlier.fault]
        (parsed,), errors = context.parse(before, [chunk], self.environment, from_cling=True)
        if is_executed and (errors := [error for error in errors if error.file is not None]):
            chunk = replace(chunk, file=File(cppexec.without_statements(chunk.file.text, errors)))
            (parsed,), _ = context.parse(before, [chunk], self.environment, from_cling=True)
        file, names = parsed.file, set[str]()
        self._note_anchors(file)
        for declaration in file.declarations:
            is_in_a_namespace = declaration.scopes and declaration.scopes[0] in file.namespaces - {"std"}
            if not is_in_a_namespace:
                names |= self._selectors(declaration)
            elif not declaration.owner or declaration.out_of_line:
                names.add(declaration.name if declaration.name.isidentifier() else declaration.scopes[-1])
        self._append(parsed, names)

    def _note_anchors(self, file: File) -> None:
        self._anchors |= file.namespaces - {"std"}
        self._anchors |= {d.name for d in file.declarations if d.kind in (Kind.CLASS, Kind.ENUM) and not d.scopes}

    def _note(self, chunk: PreprocessedChunk) -> None:
        """Adds an outlined chunk under the names that it declares."""
        file = chunk.file
        self._note_anchors(file)
        self._global_functions |= {d.name for d in file.declarations if not d.scopes} & chunk.function_names
        names = file.namespaces - {"std"}
        for declaration in file.declarations:
            names |= self._selectors(declaration)
        self._append(chunk, names)

    def _append(self, chunk: PreprocessedChunk, declared: set[str]) -> None:
        """Files a chunk under the `declared` names, and under every identifier that its outline does not cover."""
        file = chunk.file
        names = declared | (file.loose_identifiers - lexer.KEYWORDS) | chunk.unread_names
        if "operator" in file.loose_identifiers or _LASTING_PRAGMA.search(file.text):
            names.add(ALWAYS)
        if any(each.is_operator and "type-parameter-" in each.name for each in file.declarations):
            self._converting_to_anything.add(len(self.chunks))
        for name in names:
            self._declaring[name].add(len(self.chunks))
        self.chunks.append(chunk)

    def _selectors(self, declaration: Declaration) -> set[str]:
        """Gives the identifiers of which code must have one for a declaration to matter to it."""
        name = (*declaration.scopes, declaration.name)[0]
        if name == "std" or declaration.is_operator and not declaration.scopes:
            return {*(declaration.anchors & self._anchors or {ALWAYS}), _CONVERTS_TO_ANYTHING}
        if declaration.scopes and not name.isidentifier():  # The members of an anonymous union go by their own names.
            return {declaration.name}
        if declaration.scopes or name.isidentifier():
            return {name}
        has_no_effect = (
            declaration.kind in (Kind.ASSERTION, Kind.INSTANTIATION, Kind.CLASS, Kind.ENUM) or declaration.text == ";"
        )
        return set() if has_no_effect else {ALWAYS}


def _unread(chunk: PreprocessedChunk, overrun: Overrun) -> PreprocessedChunk:
    """Makes a faulty chunk of one that libclang could not read. It may declare any name outside its function bodies."""
    code, outside, at = chunk.file.code, "", 0
    while body := _FUNCTION_BODY.search(code, at):
        outside += code[at : body.end()]
        at = brackets.partner(code, body.end() - 1) or body.end()
    outside += code[at:]
    # As the name of a parameter, `begin` would select the chunk for every kernel.
    no_functions = _CALLED_BY_THE_LANGUAGE - set(_AFTER_A_FUNCTION_NAME.findall(outside))
    names = lexer.masked_identifiers(outside) - no_functions - {"operator", "std"}
    fault = f"{overrun}, as it read the C++ at {chunk.origin.file}:{chunk.origin.line}."
    return replace(chunk, file=File("", loose_identifiers=names), fault=fault)
