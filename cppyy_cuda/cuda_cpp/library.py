"""All the `cudadef` source, as one header in front of whatever NVRTC is asked or compiles."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cppyy_cuda import disk_cache, settings, temporary
from cppyy_cuda.cuda_cpp import headers
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place, quote, unquote
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Output, Target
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
_COMPUTED_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)
_OURS = ("cppyy_cuda/math_constants.h", "cppyy_cuda/fail.h", "forms.h", "cppyy_cuda/told.h", "cppyy_cuda/host_code.h")
_AS_DEVICE_FUNCTIONS = "".join(
    f"#undef {name.partition('(')[0]}\n#define {name} {meaning}\n"
    for name, meaning in (("__global__", "__device__"), ("__launch_bounds__(...)", ""), ("__grid_constant__", ""))
)
_answers: dict[str, str] = {}  # in case there is no disk cache
_END = "<end of the question>"
_LINE = re.compile(r'#line (\d+) "(.*)"')

IS_HOST_CODE = "is host code of a .cu file"
END_OF_A_DRAFT = 'static assertion failed with "end of the draft"'
_USE_OF_HOST_CODE = re.compile(rf'warning #\d+-D: [^\n]*? was declared deprecated \("([^"]* {IS_HOST_CODE}[^"]*)"\)')


@functools.lru_cache(maxsize=2)
def _workshop(key: str, text: str, process: int) -> temporary.Folder:
    """Return a folder with the header. NVRTC adds its precompiled form, which makes a question 20 times cheaper."""
    folder = temporary.Folder()
    folder.write("library.h", text.encode())
    return folder


@dataclass(frozen=True)
class CudaLibrary:
    chunks: Sequence[Chunk]

    @property
    def source(self) -> str:
        return "".join(f"#line {c.origin[1]} {quote(c.origin[0])}\n{c.source}\n" for c in self.chunks)

    @functools.cached_property
    def own_headers(self) -> dict[str, bytes]:
        return {
            path: text
            for chunk in self.chunks
            for path, text in journal.own_headers(
                chunk.source, chunk.directory, installed=headers.installed_dirs()
            ).items()
        }

    @functools.cached_property
    def identifiers(self) -> set[str]:
        return lexer.identifiers(self.source).union(
            *(lexer.identifiers(h.decode("latin-1")) for h in self.own_headers.values())
        )

    @functools.cached_property
    def key(self) -> str:
        """Gives a digest of all that the code depends on. Where that is unknown, it holds for this process alone."""
        texts = [self.source.encode(), *self.own_headers.values()]
        process = session.id if any(map(_COMPUTED_INCLUDE.search, texts)) else None
        folders = [(path, disk_cache.stamp(path)) for path in headers.nvidia_dirs()]
        return disk_cache.key(texts, folders, settings.current, compiler.identity(), process)

    def compile(
        self, tail: str, options: Sequence[str], *, precompiled: bool = False, is_launched: bool = False
    ) -> Output:
        ours = "".join(f"#include <{name}>\n" for name in _OURS)
        workshop = _workshop(self.key, f"#pragma once\n{ours}{self.source}", os.getpid())
        folders = [*dict.fromkeys(chunk.directory for chunk in self.chunks), *headers.include_dirs()]
        options = [*options, "-std=c++20", "-default-device", "--device-int128", *(f"-I{path}" for path in folders)]
        options += [*(f"-D{macro}" for macro in settings.current.defines)]
        # Warnings carry answers, and tell of each use of host code.
        options += [option for option in settings.current.nvrtc_options if option not in ("-w", "--disable-warnings")]
        if precompiled:
            options += ["--pch", f"--pch-dir={workshop.path}", "--pch-messages=false", "--brief-diagnostics=true"]
        # The declaration ends what is precompiled.
        text = f'#include "{os.path.join(workshop.path, "library.h")}"\nstruct cppyy_cuda_End;\n{tail}'
        output = compiler.run(f"{_AS_DEVICE_FUNCTIONS if is_launched else ''}{text}".encode(), options)
        log, uses_of_host_code = _USE_OF_HOST_CODE.subn(r"error: \1", output.log)
        return Output(None, log) if uses_of_host_code else output

    def ask(self, question: str) -> Output:
        """The diagnostics for some C++. An error of our own stops NVRTC before it generates code."""
        arch, text = compiler.usual_arch(), complete(question)
        options = usual_target().options

        def run() -> str:
            heard = "#pragma nv_diag_warning 68, 69, 173, 1215"  # the answers, which a header may have silenced
            return self.compile(
                f'{heard}\n{text}\n#line 1 "{_END}"\nstatic_assert(false);', options, precompiled=True
            ).log

        name = disk_cache.key("question", self.key, arch, text)
        if (log := _answers.get(name) or disk_cache.load(name)) is None:
            log = run()
            if "catastrophic" not in log:  # a missing header may be installed by the next time
                disk_cache.store(name, log)
                _answers[name] = log
        return Output(None, log.partition(_END)[0] + log.partition(_END)[2].partition("\n")[2])

    def line_at(self, place: Place) -> str:
        """The user's own text there, or nothing."""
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
    """Tries out texts in the place of a chunk that is to follow the earlier ones."""

    earlier: CudaLibrary
    chunk: Chunk

    def diagnose(self, text: str) -> Output:
        """`text` is decoded as by the lexer. An error of our own stops NVRTC before it generates code."""
        candidate = CudaLibrary([*self.earlier.chunks, replace(self.chunk, source=lexer.readable(text))])
        ending = f'#line 1 "{_END}"\nstatic_assert(false, "end of the draft");'
        every_error = ["--brief-diagnostics=true", "-Xcudafe=--error_limit=100000"]
        return candidate.compile(ending, [*usual_target().options, *every_error])


def usual_target() -> Target:
    """Questions are asked for this one, so that most kernels can use their precompiled header too."""
    return Target(compiler.usual_arch(), lto=True, raises=settings.current.on_throw != "trap")


def current() -> CudaLibrary:
    return CudaLibrary(tuple(session.cuda_chunks))


def complete(generated: str) -> str:
    """Generated C++ with the definitions and headers that it needs here."""
    text = f'#line 1 "<types>"\n{definitions.needed_by(generated, cuda=True)}\n{generated}'
    needed = [f"cuda/std/{_HEADERS[name]}" for name in _STANDARD.findall(text)]
    needed += [header for name, header in intrinsics.HALVES.items() if name in text]
    return "".join(f"#include <{header}>\n" for header in sorted(set(needed))) + _STANDARD.sub("::cuda::std::", text)
