"""Gives preprocessed chunks the context in which they compile, and has libclang outline them in it.

The context is the prelude, the standard headers that the chunks include or take for granted, and the earlier chunks
that they use. Chunks come in, and their `StandardLibrary` or their outlines go out. The fewest headers are tried first,
and all of them only if a name is then missing. In each function, `from_cling` says that the chunks are the journal's,
for which Cling had all standard headers, and not a library's source file.
"""

from collections.abc import Callable, Sequence, Set
from concurrent.futures import Future
from dataclasses import replace

from cppyy_cuda import workers
from cppyy_cuda.frontend.outline import local_names, name_references, outliner
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import implicit_includes, initial_macros, standard_headers, standard_library
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk, renamings, standard_names_in
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics, runtime_api

_Outlines = tuple[list[File], list[outliner.ParseError]]
# This has at most the last job of `parse_ahead`, with its result. The session's lock guards it.
_ahead: list[tuple[outliner.ParseJob, Future[_Outlines]]] = []


def library_for(
    chunks: Sequence[PreprocessedChunk],
    environment: Environment,
    tail: str = "",
    *,
    from_cling: bool,
    everything: bool = False,
    others: Sequence[str] = (),
) -> standard_library.StandardLibrary:
    """Gives the standard library that some chunks need, together with the generated `tail` that follows them.

    It has the headers that they include, and those of the standard names that they use. A source file needs the latter
    too, because our replacement headers include less than GCC's. Code from Cling also gets the headers of the functions
    that compete with its own. With `everything`, or if a name is still missing, it has all that Cling starts with, and
    the `others`: further headers that the tail may need.
    """
    tail_file = File(tail)
    identifiers = tail_file.identifiers.union(*(chunk.identifiers for chunk in chunks))
    qualified = standard_names_in(tail).union(*(chunk.standard_names for chunk in chunks))
    included = [name for chunk in chunks for name in chunk.standard_headers]
    wanted = implicit_includes.headers_of(qualified)
    if from_cling:
        wanted |= implicit_includes.global_headers(identifiers)
    if "new" in identifiers and not identifiers.isdisjoint(("alignas", "aligned", "__aligned__")):
        wanted.add("new")  # It defines the allocation of over-aligned types, which GCC has with no header.
    if any(chunk.opens_std for chunk in chunks):
        # A name that a source file's own compiler did not have could take a call from the file's own function.
        on_the_host = None if from_cling else implicit_includes.files_on_the_host(tuple(sorted(set(included))))
        wanted |= implicit_includes.headers_of(identifiers, among=on_the_host)
    macros = (
        *standard_library.configuring(initial_macros.from_options(environment.defines)),
        *(line for chunk in chunks for line in chunk.configuration),
        *(["#define NDEBUG 1"] if from_cling else []),
    )

    def with_headers(names: set[str]) -> standard_library.StandardLibrary:
        return standard_library.library(
            standard_library.HeaderRequest(standard_library.in_order([*included, *sorted(names)]), macros),
            headers.system(),
        )

    if not everything and not any(chunk.needs_everything for chunk in chunks):
        library = with_headers(wanted)
        if from_cling and (implicit_includes.may_name_a_class(qualified) or any(chunk.opens_std for chunk in chunks)):
            functions = {name for chunk in chunks for name in chunk.function_names}
            library = with_headers(wanted | implicit_includes.rival_headers(functions, library.paths))
        if not from_cling or qualified <= library.file.identifiers:
            return library
    return with_headers(
        wanted.union(standard_headers.IN_CLING, others, *(chunk.earlier_headers for chunk in chunks[-1:]))
    )


def _job(
    before: Sequence[PreprocessedChunk],
    new: Sequence[PreprocessedChunk],
    library: standard_library.StandardLibrary,
    *,
    from_cling: bool,
    tail: str = "",
) -> outliner.ParseJob:
    """Puts the prelude, the standard library and the chunks in the order that NVRTC will get them.

    The prelude also has what a `tail` needs, which the caller appends.
    """
    chunks = [*before, *new]
    texts = ["", library.file.text, intrinsics.declared_types() if from_cling else ""]
    if from_cling and runtime_api.types() and any(runtime_api.names_among(chunk.identifiers) for chunk in chunks):
        texts[-1] += runtime_api.types()
    for directives, chunk in zip(renamings(chunks), chunks, strict=False):
        texts += [directives, chunk.file.text]
    texts[0] = headers.prelude_for([*texts, tail])
    outlined = range(len(texts) - 2 * len(new) + 1, len(texts), 2)
    folders = (*headers.PRELUDE_DIRS, str(runtime_api.STUBS))
    return outliner.ParseJob(texts, outlined, folders, cling.standard(), is_source_file=not from_cling)


def are_all_local(names: Set[str], chunks: Sequence[PreprocessedChunk], tail: str, environment: Environment) -> bool:
    """Says whether chunks of the journal and the tail have these names only as parameters, locals or data members."""
    job = _job([], chunks, library_for(chunks, environment, tail, from_cling=True), from_cling=True, tail=tail)
    job = replace(job, texts=[*job.texts, tail], outlined=[*job.outlined, len(job.texts)])
    return workers.run("libclang", local_names.are_all_local, job, names)


def references(
    before: Sequence[PreprocessedChunk], chunk: PreprocessedChunk, identifiers: Set[str], environment: Environment
) -> tuple[list[name_references.Reference], list[outliner.ParseError]]:
    """Gives the references to some identifiers in a chunk for the journal, and its errors.

    It is parsed again with every standard header if an error suggests that one is missing.
    """
    for everything in (False, True):
        library = library_for([*before, chunk], environment, from_cling=True, everything=everything)
        job = _job(before, [chunk], library, from_cling=True)
        uses, errors = workers.run("libclang", name_references.find, job, identifiers)
        if not any(implicit_includes.libclang_may_lack(error.message) for error in errors):
            break
    return uses, errors


def parse_ahead(
    before: Sequence[PreprocessedChunk],
    new: Sequence[PreprocessedChunk],
    environment: Environment,
    start: Callable[[Callable[[], None]], None],
) -> None:
    """Has `start` run libclang's part of `parse`, for chunks of the journal, in a thread that takes no lock.

    The next `parse` of the journal takes its result, if that has the same chunks.
    """
    job = _job(before, new, library_for([*before, *new], environment, from_cling=True), from_cling=True)
    future = Future[_Outlines]()

    def run() -> None:
        try:
            future.set_result(workers.run("libclang", outliner.outline, job))
        except Exception as error:
            future.set_exception(error)

    start(run)
    _ahead[:] = [(job, future)]


def parse(
    before: Sequence[PreprocessedChunk], new: Sequence[PreprocessedChunk], environment: Environment, *, from_cling: bool
) -> tuple[list[PreprocessedChunk], list[outliner.ParseError]]:
    """Gives the `new` chunks with their outlines, and libclang's errors. The chunks `before` are only their context.

    Raises `workers.Overrun` if libclang passes its limits.
    """
    job = _job(before, new, library_for([*before, *new], environment, from_cling=from_cling), from_cling=from_cling)
    ahead = _ahead.pop() if from_cling and _ahead else None
    files, errors = ahead[1].result() if ahead and ahead[0] == job else workers.run("libclang", outliner.outline, job)
    for file, chunk in zip(files, new, strict=True):
        file.code, file.identifiers = chunk.file.code, chunk.identifiers
    return [replace(chunk, file=file) for chunk, file in zip(new, files, strict=True)], errors


def outlined(
    before: Sequence[PreprocessedChunk], new: Sequence[PreprocessedChunk], environment: Environment, *, from_cling: bool
) -> tuple[list[PreprocessedChunk], list[outliner.ParseError]]:
    """Does as `parse`, and tries again with every standard header if an error suggests that one is missing.

    The second result is taken only if it cures an error. Its chunks then have `needs_everything` set.
    """
    chunks, errors = parse(before, new, environment, from_cling=from_cling)
    lacking = {error.file for error in errors if implicit_includes.libclang_may_lack(error.message)} - {None}
    if not lacking or any(chunk.needs_everything for chunk in (*before, *new)):
        return chunks, errors
    wider = [replace(chunk, needs_everything=number in lacking) for number, chunk in enumerate(new)]
    wider, fewer = parse(before, wider, environment, from_cling=from_cling)
    return (wider, fewer) if set(errors) - set(fewer) else (chunks, errors)


def outline_library(library: standard_library.StandardLibrary) -> None:
    """Fills in the outline of the standard library's text, if it has none yet.

    That is slow, so it is done only once a part of the library has to be removed or kept out of line.
    """
    if not library.file.declarations:
        texts = [headers.prelude_for([library.file.text]), library.file.text]
        job = outliner.ParseJob(texts, [1], headers.PRELUDE_DIRS, cling.standard())
        (file,), _ = workers.run("libclang", outliner.outline, job)
        for declaration in file.declarations:
            declaration.file = library.file
        library.file.declarations = file.declarations
