"""Puts before some pieces the standard headers that they name or take for granted, and has libclang outline them."""

from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda import workers
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling, cuda_runtime, intrinsics
from cppyy_cuda.rewrite import outline, predeclared, predefined, standard
from cppyy_cuda.rewrite.model import File
from cppyy_cuda.rewrite.piece import Piece, renamings


def library_for(
    pieces: Sequence[Piece],
    environment: Environment,
    tail: str = "",
    *,
    from_cling: bool,
    everything: bool = False,
    others: Sequence[str] = (),
) -> standard.Library:
    """A source file has what it includes, and what our stand-ins would have brought with them if they were GCC's.

    The `others` are further headers that the tail may need.
    """
    tail_file = File(tail)
    words = tail_file.words.union(*(piece.words for piece in pieces))
    qualified = predeclared.qualified_names(tail).union(*(piece.standard_names for piece in pieces))
    included = [name for piece in pieces for name in piece.standard_headers]
    wanted = predeclared.standard_headers(qualified)
    if from_cling:
        wanted |= predeclared.global_headers(words)
    if "new" in words and not words.isdisjoint(("alignas", "aligned", "__aligned__")):
        wanted.add("new")  # It defines the allocation of over-aligned types, which GCC has with no header.
    if any(piece.opens_std for piece in pieces):
        wanted |= predeclared.standard_headers(words)
    macros = (
        *standard.configuring(predefined.from_options(environment.defines)),
        *(line for piece in pieces for line in piece.configuration),
        *(["#define NDEBUG 1"] if from_cling else []),
    )

    def with_headers(names: set[str]) -> standard.Library:
        return standard.library(
            standard.Request(standard.in_order([*included, *sorted(names)]), macros), headers.system()
        )

    if not everything and not any(piece.needs_everything for piece in pieces):
        if from_cling and not qualified <= with_headers(wanted).file.words:
            wanted |= set(predeclared.LIGHT)
        library = with_headers(wanted)
        if from_cling and (predeclared.may_name_a_class(qualified) or any(piece.opens_std for piece in pieces)):
            functions = {name for piece in pieces for name in piece.function_names}
            library = with_headers(wanted | predeclared.rival_headers(functions, library.file.words))
        if not from_cling or qualified <= library.file.words:
            return library
    return with_headers(wanted.union(predeclared.IN_CLING, others, *(piece.earlier_headers for piece in pieces[-1:])))


def parse(
    before: Sequence[Piece], new: Sequence[Piece], environment: Environment, *, from_cling: bool
) -> tuple[list[Piece], list[outline.Error]]:
    """Gives the new pieces with their outlines, and libclang's errors."""
    pieces = [*before, *new]
    library = library_for(pieces, environment, from_cling=from_cling)
    texts = [headers.PRELUDE, library.file.text, intrinsics.declared_types() if from_cling else ""]
    if from_cling and cuda_runtime.types() and any(cuda_runtime.names_among(piece.words) for piece in pieces):
        texts[-1] += cuda_runtime.types()
    for directives, piece in zip(renamings(pieces), pieces, strict=False):
        texts += [directives, piece.file.text]
    outlined = range(len(texts) - 2 * len(new) + 1, len(texts), 2)
    job = outline.Job(
        texts,
        outlined,
        (*headers.PRELUDE_DIRS, str(cuda_runtime.STUBS)),
        cling.standard(),
        is_source_file=not from_cling,
    )
    files, errors = workers.run("libclang", outline.outline, job)
    for file, piece in zip(files, new, strict=True):
        file.code, file.words = piece.file.code, piece.words
    return [replace(piece, file=file) for piece, file in zip(new, files, strict=True)], errors


def outlined(
    before: Sequence[Piece], new: Sequence[Piece], environment: Environment, *, from_cling: bool
) -> tuple[list[Piece], list[outline.Error]]:
    """Does as `parse`, and again with every standard header if one may be missing."""
    pieces, errors = parse(before, new, environment, from_cling=from_cling)
    lacking = {error.file for error in errors if predeclared.libclang_may_lack(error.message)} - {None}
    if not lacking or any(piece.needs_everything for piece in (*before, *new)):
        return pieces, errors
    wider = [replace(piece, needs_everything=number in lacking) for number, piece in enumerate(new)]
    wider, fewer = parse(before, wider, environment, from_cling=from_cling)
    return (wider, fewer) if set(errors) - set(fewer) else (pieces, errors)


def outline_library(library: standard.Library) -> None:
    """The standard library is outlined only once NVRTC has rejected a part of it."""
    if not library.file.declarations:
        job = outline.Job([headers.PRELUDE, library.file.text], [1], headers.PRELUDE_DIRS, cling.standard())
        (file,), _ = workers.run("libclang", outline.outline, job)
        for found in file.declarations:
            found.file = library.file
        library.file.declarations = file.declarations
