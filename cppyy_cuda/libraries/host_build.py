"""Builds source files into a shared library for the host, and loads it into cppyy.

The arguments of `load_sources` come in. g++ compiles the files in parallel, each with the project's own options and
some that keep each static variable where a kernel can find it, and links them. The build is incremental: the disk cache
keeps the library, and each object file with its include dependencies.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cppyy

from cppyy_cuda import disk_cache, host_compiler, progress, settings, temporary, workers
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.preprocess import include_dependencies, preprocessor
from cppyy_cuda.frontend.preprocess.include_dependencies import IncludeDependencies
from cppyy_cuda.libraries import options, sources
from cppyy_cuda.libraries.sources import Paths
from cppyy_cuda.marshal import elf
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import Library, Source
from cppyy_cuda.reflect.session import session

# These keep each static whole and under its own name, so that a kernel can read it.
_READABLE = ("-fno-toplevel-reorder", "-fno-ipa-reference-addressable", "-fno-ipa-icf", "-fno-lto")
_SHARED = ("-fPIC", "-fno-semantic-interposition")
_UNFUSED = "-ffp-contract=off"  # Under a project's `-march`, GCC would fuse where the device does not.
_FOR_THE_LINK = ("-fopenmp", "-pthread")
_DIAGNOSIS = re.compile(r"error|undefined|multiple definition")
_loaded: dict[str, str] = {}  # The path of each loaded library, by its key. This is no cache: none is ever unloaded.
_built: set[str] = set()  # The unique names of their files.


@dataclass(frozen=True)
class ObjectFile:
    """The contents of a compiled file, and the headers that they depend on."""

    code: bytes
    include_deps: IncludeDependencies


def _run_compiler(arguments: Sequence[str], failure: str, directory: str, folder: temporary.Folder) -> None:
    """Runs g++, and raises a `CompileError` that starts with `failure` and has its first errors if it fails."""
    try:
        done = host_compiler.run("g++", arguments, directory, tmpdir=folder.path)
    except workers.Overrun as overrun:
        raise CompileError(f"{failure}: {overrun}") from None
    if done.status:
        log = done.messages
        lines = [line for line in log.splitlines() if _DIAGNOSIS.search(line)] or log.splitlines()
        raise CompileError("\n".join([f"{failure}:", *(f"  {line[:300]}" for line in lines[:5])]), log)


def _as_built(source: Source) -> Source:
    """Gives a file with the compiler and the options that it is built with here, from which the device gets its macros.

    A file that comes with no command line is optimised. Any file's own standard follows ours, and so wins.
    """
    if source.path.endswith(".cu"):
        return source
    own = source.options if source.compiler else ("-O2",)
    return replace(
        source, options=(options.usual_standard(source), *own, *_SHARED, _UNFUSED), compiler=host_compiler.COMMAND
    )


def _options(source: Source, folders: Sequence[str]) -> list[str]:
    # Without `-fpermissive`, GCC 14 rejects the old habits of C.
    language = ["-w", options.usual_standard(source), *(("-xc", "-fpermissive") if source.is_c else ("-xc++",))]
    forced = (f"-include{name}" for name in source.forced_includes)
    macros = (f"-D{macro}" for macro in (*source.defines, *settings.current.all_defines))
    return [*language, *source.options, *macros, *(f"-I{folder}" for folder in folders), *forced]


def _include_deps(source: Source, preprocessed: str, folders: Sequence[str]) -> IncludeDependencies:
    environment, directory = headers.environment("", (), folders), os.path.dirname(source.path)
    output = preprocessor.PreprocessorOutput(f"\n{preprocessor.NEXT_PART}\n{preprocessed}", "", failed=False)
    (part,) = preprocessor.parts(output, environment, directory)
    files = {path: Path(path).read_bytes() for path in part.files}
    return include_dependencies.collect(
        source.text.encode("latin-1"), directory, files, part.inclusions, folders, environment
    )


def object_of(source: Source, cling_dirs: Sequence[str], more: Sequence[str] = _READABLE) -> ObjectFile:
    """Compiles a source file for the host, or takes the result from the disk cache.

    It compiles the text that the file had when it was added, which is what the device gets. `cling_dirs` is cppyy's
    include path, and `more` follows the file's own options. Raises `CompileError` if the file does not build.
    """
    folders = (*source.include_dirs, *cling_dirs, *settings.current.include_dirs)
    given = [*_options(source, folders), *more]
    name = disk_cache.key("object", source.digest, given, preprocessor.identity())
    known: ObjectFile | None = disk_cache.load(name)
    if known and known.include_deps.holds_on_disk():
        return known
    progress.step(os.path.basename(source.path))
    failure, directory = f"{source.path} does not build", os.path.dirname(source.path)
    with temporary.Folder() as folder:
        # The symbol table has the name of this copy, which tells files of one name apart.
        text = source.text.removeprefix("\xef\xbb\xbf")
        copy = folder.write(source.unique_name, f"#line 1 {quote(source.path)}\n{text}".encode("latin-1"))
        preprocessed, built = Path(folder.path, "preprocessed"), Path(folder.path, "built")
        for step in (["-E", "-dI", "-o", str(preprocessed)], ["-c", "-o", str(built)]):
            _run_compiler([f"-iquote{directory}", *given, *step, copy], failure, directory, folder)
        made = ObjectFile(
            built.read_bytes(), _include_deps(source, preprocessed.read_bytes().decode("latin-1"), folders)
        )
    disk_cache.store(name, made)
    return made


def _link(objects: dict[Source, ObjectFile]) -> bytes:
    with temporary.Folder() as folder:
        names = []
        for number, (source, made) in enumerate(objects.items()):
            names.append(f"{number}-{re.sub(r'[^A-Za-z0-9_.]', '_', os.path.basename(source.path))}.o")
            folder.write(names[-1], made.code)
        folder.write("objects", "\n".join(names).encode())
        # Its calls go to its own functions, as they do on the device, whatever else the process has loaded.
        arguments = ["-shared", "-Wl,-Bsymbolic-functions", "@objects", "-o", "library"]
        arguments += [option for option in _FOR_THE_LINK if any(option in source.options for source in objects)]
        _run_compiler(arguments, "The source files do not link; `exclude` leaves some out", folder.path, folder)
        return Path(folder.path, "library").read_bytes()


def _with_parts(
    objects: dict[Source, ObjectFile], parts: Sequence[Source], cling_dirs: Sequence[str]
) -> dict[Source, ObjectFile]:
    """Adds the object of each file that another includes, if it builds by itself and the whole still links."""
    for part in parts:
        with contextlib.suppress(CompileError):
            wider = objects | {part: object_of(part, cling_dirs)}
            _library(wider)
            objects = wider
    return objects


def _library(objects: dict[Source, ObjectFile]) -> tuple[str, bytes]:
    """Gives the key and the contents of the shared library that is linked from these objects."""
    name = disk_cache.key("library", [include_dependencies.digest(made.code) for made in objects.values()])
    return name, disk_cache.remembered(name, lambda: _link(objects))


def load_sources(
    paths: Paths, *, defines: settings.Defines = (), include_dirs: Paths = (), exclude: Paths = ()
) -> None:
    """Builds source files for the host, loads the library into cppyy, and does what `add_sources` does."""
    files = {path: _as_built(file) for path, file in sources.gather(paths, defines, include_dirs, exclude).items()}
    if not files:
        raise FileNotFoundError("There is no source file to build: `paths` is empty, or `exclude` matches them all")
    for source in (source for source in files.values() if source.fault):
        raise ValueError(source.fault)
    cling_dirs = cling.added_include_dirs()
    whole = [source for source in sources.without_parts(files.values()) if not source.path.endswith(".cu")]
    if not whole:
        raise FileNotFoundError("g++ cannot build .cu files, and there is no other. Name them with add_sources.")
    headers.system()  # Cling answers this, which the threads then need not ask.
    with progress.telling(f"building {len(whole)} files for the host"), ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            objects = dict(zip(whole, pool.map(lambda source: object_of(source, cling_dirs), whole), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
        objects = _with_parts(objects, sources.standalone_parts(files.values()), cling_dirs)
        name, library = _library(objects)
    if name not in _loaded:
        if again := next((s.path for s in objects if s.unique_name in _built), ""):
            raise CompileError(f"{again} is already loaded in another build, which cppyy would go on calling.")
        if os.statvfs(temporary.scratch().path).f_flag & os.ST_NOEXEC:
            raise CompileError(temporary.advice("it is mounted noexec, so the library cannot be loaded from there"))
        path = temporary.scratch().write(f"lib{name[:16]}.so", library)
        cppyy.load_library(path)
        elf.library_at(path)  # Its symbol tables are read now, as TMPDIR may be cleaned before a kernel needs them.
        _loaded[name] = path
        _built.update(source.unique_name for source in objects)
    session.add_library(Library(tuple(files.values()), _loaded[name]))
