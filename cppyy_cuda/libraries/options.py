"""Sorts a compiler's options by what they mean for the device, and gives the macros that they predefine.

An option is one of three things. An inert one, such as a warning or the name of an output, bears on nothing and is
dropped. An honoured one goes to the host's build, and reaches the device through the macros that the file's own
compiler predefines under it. Any other option may change what the code means in a way that the device cannot follow, so
a kernel that needs the file is refused.
"""

import functools
import os
import re
import shutil
from collections.abc import Sequence

from cppyy_cuda import disk_cache, host_compiler
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.preprocess import initial_macros, preprocessor, processor_macros
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import Source


def _one_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


_INERT = _one_of(
    r"""-[csSvwH] -o.* -M.* -W.* -g.* -[lL].* -pipe -pedantic.* -shared -static.* -rdynamic -(?:no-)?pie -save-temps.*
    -Q.* -X(?:linker|assembler).* -(?:fno-)?canonical.* -no-canonical-prefixes -f(?:no-)?(?:diagnostics|color|ansi).*
    -f(?:message-length|max-errors|error-limit|template-backtrace|debug|dump|opt-info|record|random-seed|use-ld).*
    -f(?:no-)?(?:fat-lto-objects|use-linker-plugin|var-tracking.*|pch-.*|eliminate-unused-debug-.*|stack-usage)
    -f(?:file|macro)-prefix-map=.*
    -forward-unknown-to-host-compiler -(?:gencode|arch|code|ccbin|rdc|dc|lineinfo).* --(?:generate-code|expt-).*"""
)
# These choose how the host's code is optimised, laid out in its binary or checked, or they only restrict the language.
_OF_CODE_GENERATION = """pic PIC pie PIE plt common strict-aliasing semantic-interposition builtin.* omit-frame-pointer
    stack-.* cf-protection.* function-sections data-sections exceptions rtti (?:asynchronous-)?unwind-tables inline.*
    keep-inline.* unroll.* peel-loops (?:tree|ipa|loop|align|sched|schedule|gcse|prefetch|reorder|slp|vect).* ident
    devirtualize.* optimize-sibling-calls delete-null-pointer-checks merge-.* toplevel-reorder zero-initialized-in-bss
    visibility.* permissive threadsafe-statics (?:template|constexpr)-.* sized-deallocation aligned-new.* gnu-unique
    gnu89-inline gnu-keywords asm openmp(?:-simd)? math-errno trapping-math fp-contract=.* excess-precision=.*
    lto.* float-store strict-enums lifetime-dse.* operator-names dollars-in-identifiers hosted freestanding"""
_HONOURED = _one_of(
    rf"""-std=.+ -ansi -O[0-3sgz]? -U\w+ -pthread --param=.+ -f(?:no-)?(?:{"|".join(_OF_CODE_GENERATION.split())})
    -f(?:signed-(?:char|bitfields|zeros)|no-unsigned-char|no-short-(?:enums|wchar)|no-wrapv|no-trapv|strict-overflow)
    -fno-(?:fast-math|finite-math-only|unsafe-math-optimizations|associative-math|reciprocal-math|rounding-math)
    -f(?:input|exec)-charset=(?i:utf-?8)
    -m(?:64|arch=.+|tune=.+|cmodel=.+|fpmath=sse|tls-.+|prefer-.+|(?:no-)?omit-leaf-frame-pointer|stackrealign)
    -m(?:no-)?(?:mmx|s?sse.*|avx.*|fma4?|f16c|bmi2?|popcnt|lzcnt|abm|adx|v?aes|v?pclmul.*|sha|gfni|crc32|cx16|movbe)
    -m(?:no-)?(?:rdrnd|rdseed|xsave.*|fxsr|sahf|prfchw|xop|shstk|red-zone|vzeroupper)"""
)
_DRIVER = re.compile(r"(?:.+-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-[\d.]+)?")


def is_inert(option: str) -> bool:
    """Says whether an option bears neither on the macros nor on the code. `-Wp,` must have been taken apart."""
    return bool(_INERT.fullmatch(option))


def first_refused(options: Sequence[str]) -> str:
    """Gives the first of a file's options that the device cannot be shown to honour, or nothing."""
    return next((option for option in options if not _HONOURED.fullmatch(option)), "")


def is_on(feature: str, options: Sequence[str]) -> bool | None:
    """Says whether `-fFEATURE` or `-fno-FEATURE` comes last among the options, and gives None if neither is there."""
    said = [option for option in options if option in (f"-f{feature}", f"-fno-{feature}")]
    return said[-1] == f"-f{feature}" if said else None


def standard_of(source: Source) -> list[str]:
    """Gives the option that sets the standard of a file's own language, if it has one."""
    standards = [o for o in source.options if o == "-ansi" or o.startswith("-std=") and ("++" in o) != source.is_c]
    return standards[-1:]


def honoured(source: Source) -> list[str]:
    """Gives the options under which to preprocess a file: the honoured ones, with no standard of the other language."""
    others = (o for o in source.options if _HONOURED.fullmatch(o) and not o.startswith(("-std=", "-ansi")))
    return [*standard_of(source), *others]


def _driver(source: Source) -> str:
    """Gives the compiler to ask. A database may name any program, so only a GCC or a Clang that is here is run."""
    is_known = _DRIVER.fullmatch(os.path.basename(source.compiler))
    return is_known and shutil.which(source.compiler) or host_compiler.COMMAND


@functools.lru_cache(maxsize=256)
def _predefined(driver: str, options: tuple[str, ...], *, is_c: bool) -> Macros:
    def ask() -> Macros:
        done = host_compiler.run(driver, ["-xc" if is_c else "-xc++", *options, "-w", "-E", "-dM", "-"], command=driver)
        if done.status:
            raise CompileError(f"{driver} rejects {' '.join(options)}: {done.messages.strip()[:300]}")
        return preprocessor.definitions(done.output.decode("latin-1"))

    if any(option.endswith("=native") for option in options):  # Machines may share the disk cache.
        return ask()
    return disk_cache.remembered(disk_cache.key("macros", preprocessor.identity(driver), options, is_c), ask)


def usual_standard(source: Source) -> str:
    """Gives the standard of a file whose command line is not known, which has GCC's extensions as by default."""
    return "-std=gnu17" if source.is_c else f"-std={cling.standard().replace('c', 'gnu')}"


def with_own_macros(usual: Macros, source: Source, level: Level) -> Macros:
    """Gives the `usual` predefined macros of a source file, changed as its own compiler and options change them.

    `level` says which of the processor's macros are left out. Raises `CompileError` if that compiler rejects the
    options.
    """
    given = [*([] if source.compiler else [usual_standard(source)]), *honoured(source)]
    own = _predefined(_driver(source), tuple(o for o in given if not level or not o.startswith("-m")), is_c=source.is_c)
    macros = initial_macros.changed(usual, own)
    return {name: line for name, line in macros.items() if not processor_macros.is_hidden(name, level)}
