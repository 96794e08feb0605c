"""Holds all `cudadef` source, and runs NVRTC on it.

The source of every `cudadef` is joined into one header. A question or a kernel's generated code comes in, is compiled
after that header, and NVRTC's output goes out. The header is precompiled, and the answers to questions are cached in
memory and on disk.
"""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cppyy_cuda import disk_cache, settings, temporary
from cppyy_cuda.cuda_cpp import headers
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.cxx.locations import Place, quote, unquote
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import compiler, diagnostics
from cppyy_cuda.nvrtc.compiler import Output, Target
from cppyy_cuda.nvrtc.diagnostics import Diagnostic, MessageKind, Severity
from cppyy_cuda.reflect import definitions
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

# Generated code has these names of the standard library, each with the header of CUDA's version.
_HEADERS = {"complex": "complex", "span": "span", "get": "tuple", "tuple_size": "tuple"}
_HEADERS |= {"random_access_iterator_tag": "iterator"}
_HEADERS |= dict.fromkeys(("mdspan", "dextents", "layout_left", "layout_right", "layout_stride"), "mdspan")
_STANDARD = re.compile(rf"(?<![\w:])std::(?=({'|'.join(_HEADERS)})\b)")
_OURS = (
    "cppyy_cuda/math_constants.h",
    "cppyy_cuda/fail.h",
    "cppyy_cuda/array_new.h",
    "forms.h",
    "cppyy_cuda/told.h",
    "cppyy_cuda/host_code.h",
)
_AS_DEVICE_FUNCTIONS = "".join(
    f"#undef {name.partition('(')[0]}\n#define {name} {meaning}\n"
    for name, meaning in (
        ("__global__", "__device__"),
        ("__launch_bounds__(...)", ""),
        ("__cluster_dims__(...)", ""),
        ("__grid_constant__", ""),
    )
)
_MOST_ANSWERS = 2048
_answers: dict[str, str] = {}  # These are the latest logs of `ask`, in case there is no disk cache.
_ROOM_TO_PRECOMPILE = 1 << 30  # One header of CUB takes 280 MB, and NVRTC crashes if the disk fills up.
_END = "<end of the question>"
_LINE = re.compile(r'#line (\d+) "(.*)"')

# A placeholder declaration is deprecated with a message that has its name and then this.
IS_HOST_CODE = "is host code of a .cu file"


def host_code_used(error: Diagnostic) -> str:
    """Gives the name of the host's declaration whose use an error reports, or "" if it reports something else."""
    name, marker, _ = error.message.partition(f" {IS_HOST_CODE}")
    return name if marker else ""


def _as_error_if_host_code(line: str) -> str:
    """Turns a line of the log that warns of a placeholder declaration's use into an error with only its message."""
    for warning in diagnostics.parse(line) if IS_HOST_CODE in line else ():
        if warning.kind is MessageKind.DEPRECATED and IS_HOST_CODE in warning.subject:
            return f"{warning.places[0].file}({warning.places[0].line}): error: {warning.subject}"
    return line


@functools.lru_cache(maxsize=2)
def _header_folder(key: str, text: str, process: int) -> temporary.Folder:
    """Gives a folder with the header. NVRTC adds its precompiled form, which makes a question 20 times cheaper."""
    folder = temporary.Folder()
    folder.write("library.h", text.encode())
    return folder


@dataclass(frozen=True)
class CudaLibrary:
    """A sequence of `cudadef` chunks: the session's own, or a candidate that has yet to be checked."""

    chunks: Sequence[Chunk]

    @property
    def source(self) -> str:
        """The chunks' text, each after a `#line` that names where it was written."""
        return "".join(f"#line {c.origin[1]} {quote(c.origin[0])}\n{c.source}\n" for c in self.chunks)

    @functools.cached_property
    def own_headers(self) -> dict[str, bytes]:
        """The text of each header that it may include, by real path, other than NVIDIA's and ours."""
        return {
            path: text
            for chunk in self.chunks
            for path, text in journal.own_headers(
                chunk.source, chunk.directory, installed=headers.installed_dirs()
            ).items()
        }

    @functools.cached_property
    def identifiers(self) -> set[str]:
        """The identifiers in the source and in `own_headers`."""
        return lexer.identifiers(self.source).union(
            *(lexer.identifiers(h.decode("latin-1")) for h in self.own_headers.values())
        )

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that the code depends on. If a macro names a header, it holds for this process alone."""
        texts = [self.source.encode(), *self.own_headers.values()]
        is_unknown = any(not include.name for text in texts for include in include_directives.read(text))
        process = session.id if is_unknown else None
        folders = [(path, disk_cache.stamp(path)) for path in headers.nvidia_dirs()]
        return disk_cache.key(texts, folders, settings.current, compiler.identity(), process)

    def compile(
        self, tail: str, options: Sequence[str], *, precompiled: bool = False, is_launched: bool = False
    ) -> Output:
        """Compiles the source and then `tail`. A use of host code that was set aside is an error.

        `precompiled` uses the precompiled header, which needs the options of `usual_target`. With `is_launched`, each
        `__global__` function becomes a device function, so that a Numba kernel can call it.
        """
        ours = "".join(f"#include <{name}>\n" for name in _OURS)
        folder = _header_folder(self.key, f"#pragma once\n{ours}{self.source}", os.getpid())
        folders = [*dict.fromkeys(chunk.directory for chunk in self.chunks), *headers.include_dirs()]
        options = [*options, "-std=c++20", "-default-device", "--device-int128", *(f"-I{path}" for path in folders)]
        options += [*(f"-D{macro}" for macro in settings.current.defines)]
        # Warnings carry answers, and tell of each use of host code.
        options += [option for option in settings.current.nvrtc_options if option not in ("-w", "--disable-warnings")]
        if precompiled:
            options += ["--brief-diagnostics=true"]
            if folder.free_bytes() > _ROOM_TO_PRECOMPILE:
                options += ["--pch", f"--pch-dir={folder.path}", "--pch-messages=false"]
        # The declaration ends what is precompiled.
        text = f'#include "{os.path.join(folder.path, "library.h")}"\nstruct cppyy_cuda_End;\n{tail}'
        output = compiler.run(f"{_AS_DEVICE_FUNCTIONS if is_launched else ''}{text}".encode(), options)
        log = "\n".join(map(_as_error_if_host_code, output.log.split("\n")))
        return output if log == output.log else Output(None, log)

    def ask(self, question: str) -> Output:
        """Gives NVRTC's diagnostics for some generated C++ after the source. The output never has code.

        An error of our own, which is taken out of the log, stops NVRTC before it generates any. Raises `CompileError`
        if NVRTC fails for a reason outside the text, such as an option.
        """
        arch, text = compiler.usual_arch(), complete(question)
        options = usual_target().options

        def run() -> str:
            heard = "#pragma nv_diag_warning 68, 69, 173, 1215"  # These carry answers, and a header may silence them.
            return self.compile(
                f'{heard}\n{text}\n#line 1 "{_END}"\nstatic_assert(false);', options, precompiled=True
            ).log

        name = disk_cache.key("question", self.key, arch, text)
        if (log := _answers.get(name) or disk_cache.load(name)) is None:
            log = run()
            if not diagnostics.errors_in(log):  # Not even ours is there, so the log is no answer.
                raise CompileError(f"NVRTC failed: {log.strip()[-500:]}", log)
            # A catastrophic error is not kept, as a missing header may be installed by the next time.
            if not any(error.severity is Severity.CATASTROPHIC for error in diagnostics.errors_in(log)):
                disk_cache.store(name, log)
                if len(_answers) >= _MOST_ANSWERS:
                    _answers.clear()
                _answers[name] = log
        return Output(None, log.partition(_END)[0] + log.partition(_END)[2].partition("\n")[2])

    def line_at(self, place: Place) -> str:
        """Gives the user's own text at a place, or ""."""
        header = self.own_headers.get(place.file, b"").decode(errors="replace")
        file, number = place.file, 1
        for line in (header or self.source).split("\n"):
            if moved := _LINE.fullmatch(line):
                file, number = unquote(moved[2]), int(moved[1])
            elif (file, number) == (place.file, place.line) and line.strip():
                return line.strip()
            else:
                number += 1
        return ""


@dataclass(frozen=True)
class Draft:
    """Tries out edited texts in the place of a `chunk` that is to follow the `earlier` ones."""

    earlier: CudaLibrary
    chunk: Chunk

    def diagnose(self, text: str) -> Output:
        """Gives all of NVRTC's diagnostics for `text`, which is decoded as by `lexer.decode`.

        An error of our own, for which `is_end` is true, stops NVRTC before it generates code.
        """
        candidate = CudaLibrary([*self.earlier.chunks, replace(self.chunk, source=lexer.readable(text))])
        ending = f'#line 1 "{_END}"\nstatic_assert(false);'
        every_error = ["--brief-diagnostics=true", "-Xcudafe=--error_limit=100000"]
        return candidate.compile(ending, [*usual_target().options, *every_error])

    @staticmethod
    def is_end(diagnostic: Diagnostic) -> bool:
        """Says whether this is the error that ends `diagnose`, which shows that NVRTC has read all of the text."""
        return diagnostic.places[0].file == _END and diagnostic.kind is MessageKind.STATIC_ASSERTION


def usual_target() -> Target:
    """Gives the target that questions are asked for. Most kernels have it too, and share the precompiled header."""
    return Target(compiler.usual_arch(), lto=True, raises=settings.current.on_throw != "trap")


def current() -> CudaLibrary:
    """Gives the session's `cudadef` source as it is now."""
    return CudaLibrary(tuple(session.cuda_chunks))


def complete(generated: str) -> str:
    """Adds to generated C++ the type definitions and headers that it needs, and makes its `std::` mean libcu++."""
    text = f'#line 1 "<types>"\n{definitions.needed_by(generated, cuda=True)}\n{generated}'
    needed = [f"cuda/std/{_HEADERS[name]}" for name in _STANDARD.findall(text)]
    needed += [header for name, header in intrinsics.HALVES.items() if name in text]
    return "".join(f"#include <{header}>\n" for header in sorted(set(needed))) + _STANDARD.sub("::cuda::std::", text)
