"""Lets `cppyy.cppdef` and `cppyy.include` take CUDA C++, which Cling knows nothing of.

Source that is about to go to Cling comes in. CUDA's built-in names that it uses, such as `threadIdx` or `atomicAdd`,
are declared to Cling first, and it goes out without its launches. A name is declared only if a trial parse by libclang
finds it undeclared, so that code which has its own `min` or `dim3` keeps it.
"""

import contextlib
import re
from collections.abc import Iterator

from cppyy_cuda.cuda_cpp import cu_files
from cppyy_cuda.cxx import include_directives, launch_syntax, lexer
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.paths import working_directory
from cppyy_cuda.reflect import cling, interrupts
from cppyy_cuda.reflect.cuda import intrinsics, runtime_api
from cppyy_cuda.reflect.journal import journal

_UNDECLARED = re.compile(r"(?:undeclared identifier|unknown type name|no member named) '(\w+)'(?! in (?!the global))")
_ASSEMBLY = re.compile(r'\b(asm|__asm__|__asm)\s*(volatile|__volatile__)?\s*\(((?:\s*"(?:\\.|[^"\\])*")+)')
_PTX = re.compile(r"\w\.[a-z]+\d*\b|^\W*(?:exit|trap|brkpt);")
_SCOPE_OR_EXTERN_SHARED = re.compile(
    r"(?:\bnamespace\s+(?P<namespace>[\w:\s]+))?\{|\}"
    r"|\b(?:extern\b[\w\s()]{0,80}?__shared__|__shared__\s+extern)\b[^;{}\[]{0,200}?\b(?P<array>\w+)\s*\["
)
_UNQUALIFIED_CALL = re.compile(r"(?<![\w:.>])(min|max)\s*\(")
_RUNTIME_HEADERS = {"cuda_runtime.h", "cuda_runtime_api.h", "cuda.h"}
_COMMON = {"min", "max", "half"}  # These are ordinary names, unless the code is plainly CUDA.


def _undeclared(source: str, headers: list[bytes], names: set[str]) -> set[str]:
    """Gives those of `names` that the source uses and nothing declares."""
    # A call in a template is no error yet, so functions are asked for by name.
    functions = sorted(names - intrinsics.TYPES.keys() - intrinsics.VARIABLES.keys())
    trials = "".join(f"\nnamespace cppyy_cuda_trial {{ using ::{name}; }}" for name in functions)
    errors = interrupts.allowed_in(interpreter.examine, source + trials, headers)[1]
    return {name for error in errors for name in _UNDECLARED.findall(error)} & names


def _is_also_the_codes_own(name: str, text: str) -> bool:
    """Says whether a name is used as a field or declared, as in `dim3 blockDim(16)`, which a macro would break."""
    pattern = rf"(?:(?:\.|->)\s*{name}\b|\b(?:dim3|uint3|int|unsigned|auto|size_t)\b[\s&]*{name}\b|\b{name}\s*[({{])"
    return bool(re.search(pattern, re.sub(lexer.COMMENT, " ", text, flags=re.DOTALL)))


def _declare_missing(source: str, headers: list[bytes], text: str) -> None:
    """Declares the built-in functions, types and variables that `text`, the source with its headers, lacks."""
    identifiers = lexer.identifiers(text)
    names = identifiers & (intrinsics.NAMES.keys() | intrinsics.VARIABLES.keys()) - intrinsics.declared.keys()
    if not (names - _COMMON or "__device__" in identifiers):
        return
    names -= intrinsics.EXTREMES.keys() - set(_UNQUALIFIED_CALL.findall(text))
    reserved = {name for name in names & intrinsics.FUNCTIONS.keys() if name.startswith("__")}
    if names := names - reserved:
        missing = _undeclared(source, headers, names)
        intrinsics.declare(sorted(missing))
        if missing & intrinsics.TYPES.keys():  # An unknown type hides the errors around it.
            missing |= _undeclared(source, headers, names)
        missing |= {
            name for _, line in lexer.macros(text) for name in lexer.identifiers(line)
        } & intrinsics.VARIABLES.keys()
        intrinsics.declare(sorted(missing))
        for name in names & intrinsics.VARIABLES.keys():
            if name in missing and _is_also_the_codes_own(name, text):
                intrinsics.set_shadowed_variable(name)
            else:
                intrinsics.set_variable(name, built_in=name in missing)
    intrinsics.declare(sorted(reserved))


def _declare_runtime(text: str) -> None:
    """Declares what `text` uses of CUDA's runtime API, unless Cling has the real headers."""
    included = {directive.name for directive in include_directives.named(text)}
    intrinsics.stand_in_for(included)
    names = runtime_api.names_among(lexer.identifiers(text)) if "cuda" in text else set()
    # Other code that has such a name has its own substitute for the runtime.
    is_cuda = "__global__" in text or "__device__" in text or included & _RUNTIME_HEADERS
    if "cuComplex.h" in included and not runtime_api.has_real_headers():
        runtime_api.open_headers()
    if names and (is_cuda or runtime_api.types()) and not runtime_api.has_real_headers():
        runtime_api.declare(names)


def _extern_shared(text: str) -> Iterator[list[str]]:
    """Gives the namespaces and the name of each array that is declared `extern __shared__`."""
    scopes: list[list[str]] = []
    for mark in _SCOPE_OR_EXTERN_SHARED.finditer(lexer.masked(text)):
        if mark["array"]:
            yield [*(name for scope in scopes for name in scope), mark["array"]]
        elif mark[0] == "}":
            del scopes[-1:]
        else:
            scopes.append(re.findall(r"\w+", mark["namespace"] or ""))


@contextlib.contextmanager
def prepared(source: str) -> Iterator[str]:
    """Prepares Cling for `source`, and yields the text to give it instead.

    Declarations stay. Inline PTX, which Cling would reject, is hidden by macros only inside the `with` block.
    """
    headers = list(journal.own_headers(source, working_directory()).values())
    text = "\n".join([lexer.decode(source), *(header.decode("latin-1") for header in headers)])
    interpreter.expect_a_kernel()
    if launch_syntax.OPENING in text:
        cling.load(cling.HEADERS / "device_only.h")
        whole = lexer.decode(cu_files.spliced(source, cu_files.leads_to_a_launch))
        source = lexer.readable(launch_syntax.without(whole))
    _declare_runtime(text)
    _declare_missing(source, headers, text)
    if "__shared__" in text:
        intrinsics.allow_extern_shared(_extern_shared(text))
    # Code that also has the host's assembly must already keep the two apart.
    statements = (
        [statement for statement in _ASSEMBLY.findall(text) if statement[2].strip('" \n')] if "asm" in text else []
    )
    is_ptx = all(_PTX.search(template) for _, _, template in statements)
    keywords = {keyword for statement in statements for keyword in statement[:2] if keyword and is_ptx}
    if keywords:
        intrinsics.set_assembly(keywords, is_ptx=True)
    try:
        yield source
    finally:
        if keywords:
            intrinsics.set_assembly(keywords, is_ptx=False)
