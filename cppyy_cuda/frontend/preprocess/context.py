"""Puts before some pieces the standard headers that they name or take for granted, and has libclang outline them."""

from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda import workers
from cppyy_cuda.frontend.outline import outliner
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import implicit_includes, initial_macros, standard_library
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import Piece, renamings
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics, runtime_api


def library_for(
    pieces: Sequence[Piece],
    environment: Environment,
    tail: str = "",
    *,
    from_cling: bool,
    everything: bool = False,
    others: Sequence[str] = (),
) -> standard_library.Library:
    """A source file has what it includes, and what our stand-ins would have brought with them if they were GCC's.

    The `others` are further headers that the tail may need.
    """
    tail_file = File(tail)
    words = tail_file.words.union(*(piece.words for piece in pieces))
    qualified = implicit_includes.qualified_names(tail).union(*(piece.standard_names for piece in pieces))
    included = [name for piece in pieces for name in piece.standard_headers]
    wanted = implicit_includes.standard_headers(qualified)
    if from_cling:
        wanted |= implicit_includes.global_headers(words)
    if "new" in words and not words.isdisjoint(("alignas", "aligned", "__aligned__")):
        wanted.add("new")  # It defines the allocation of over-aligned types, which GCC has with no header.
    if any(piece.opens_std for piece in pieces):
        wanted |= implicit_includes.standard_headers(words)
    macros = (
        *standard_library.configuring(initial_macros.from_options(environment.defines)),
        *(line for piece in pieces for line in piece.configuration),
        *(["#define NDEBUG 1"] if from_cling else []),
    )

    def with_headers(names: set[str]) -> standard_library.Library:
        return standard_library.library(
            standard_library.Request(standard_library.in_order([*included, *sorted(names)]), macros), headers.system()
        )

    if not everything and not any(piece.needs_everything for piece in pieces):
        if from_cling and not qualified <= with_headers(wanted).file.words:
            wanted |= set(implicit_includes.LIGHT)
        library = with_headers(wanted)
        if from_cling and (implicit_includes.may_name_a_class(qualified) or any(piece.opens_std for piece in pieces)):
            functions = {name for piece in pieces for name in piece.function_names}
            library = with_headers(wanted | implicit_includes.rival_headers(functions, library.file.words))
        if not from_cling or qualified <= library.file.words:
            return library
    return with_headers(
        wanted.union(implicit_includes.IN_CLING, others, *(piece.earlier_headers for piece in pieces[-1:]))
    )


def parse(
    before: Sequence[Piece], new: Sequence[Piece], environment: Environment, *, from_cling: bool
) -> tuple[list[Piece], list[outliner.Error]]:
    """Gives the new pieces with their outlines, and libclang's errors."""
    pieces = [*before, *new]
    library = library_for(pieces, environment, from_cling=from_cling)
    texts = [headers.PRELUDE, library.file.text, intrinsics.declared_types() if from_cling else ""]
    if from_cling and runtime_api.types() and any(runtime_api.names_among(piece.words) for piece in pieces):
        texts[-1] += runtime_api.types()
    for directives, piece in zip(renamings(pieces), pieces, strict=False):
        texts += [directives, piece.file.text]
    outlined = range(len(texts) - 2 * len(new) + 1, len(texts), 2)
    job = outliner.Job(
        texts,
        outlined,
        (*headers.PRELUDE_DIRS, str(runtime_api.STUBS)),
        cling.standard(),
        is_source_file=not from_cling,
    )
    files, errors = workers.run("libclang", outliner.outline, job)
    for file, piece in zip(files, new, strict=True):
        file.code, file.words = piece.file.code, piece.words
    return [replace(piece, file=file) for piece, file in zip(new, files, strict=True)], errors


def outlined(
    before: Sequence[Piece], new: Sequence[Piece], environment: Environment, *, from_cling: bool
) -> tuple[list[Piece], list[outliner.Error]]:
    """Does as `parse`, and again with every standard header if one may be missing."""
    pieces, errors = parse(before, new, environment, from_cling=from_cling)
    lacking = {error.file for error in errors if implicit_includes.libclang_may_lack(error.message)} - {None}
    if not lacking or any(piece.needs_everything for piece in (*before, *new)):
        return pieces, errors
    wider = [replace(piece, needs_everything=number in lacking) for number, piece in enumerate(new)]
    wider, fewer = parse(before, wider, environment, from_cling=from_cling)
    return (wider, fewer) if set(errors) - set(fewer) else (pieces, errors)


def outline_library(library: standard_library.Library) -> None:
    """The standard library is outlined only once NVRTC has rejected a part of it."""
    if not library.file.declarations:
        job = outliner.Job([headers.PRELUDE, library.file.text], [1], headers.PRELUDE_DIRS, cling.standard())
        (file,), _ = workers.run("libclang", outliner.outline, job)
        for found in file.declarations:
            found.file = library.file
        library.file.declarations = file.declarations
