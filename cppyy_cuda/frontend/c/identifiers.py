"""Deals with the keywords that only one of C and C++ has.

Text comes in and goes out, with no use of libclang. Before the parse, an identifier that is a keyword of C++, such as
`new`, gets a prefix. After all other edits, each keyword of C alone is replaced by its spelling in C++.
"""

import re

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.edits import Edit

OWN_PREFIX = "cppyy_cuda_own_"  # Messages and searches for symbols leave this out.
_OF_CPP_ALONE = """alignas alignof and and_eq bitand bitor bool catch char8_t class co_await co_return co_yield compl
concept const_cast consteval constexpr constinit decltype delete dynamic_cast explicit export false friend mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public reinterpret_cast requires
static_assert static_cast std template this thread_local throw true try typeid typename using virtual xor xor_eq"""
_RESERVED = re.compile(rf"\b(?:{'|'.join(_OF_CPP_ALONE.split())})\b")
_IN_CPP = {
    "_Alignas": "alignas",
    "_Alignof": "alignof",
    "_Bool": "bool",
    "_Noreturn": "",
    "_Static_assert": "static_assert",
    "_Thread_local": "thread_local",
    "__auto_type": "auto",
    "auto": "",
    "register": "",
    "restrict": "__restrict",
    "typeof": "__typeof__",
}
_OF_C_ALONE = re.compile(rf"\b(?:{'|'.join(_IN_CPP)})\b")
_COMPLEX = ("_Complex", "__complex")
_SPECIFIERS = re.compile(r"(?:\b(?:const|volatile|static|long|double|float|_Complex|__complex|__complex__)\b\s*)+")


def without_keywords_of_cpp(text: str) -> str:
    """Puts `OWN_PREFIX` before each identifier that C++ reserves."""
    uses = _RESERVED.finditer(lexer.masked(text))
    return edits.apply(text, (edits.insert(use.start(), OWN_PREFIX) for use in uses))


def _complex_type(specifiers: list[str]) -> str:
    real = " ".join(specifier for specifier in specifiers if specifier in ("long", "double", "float")) or "double"
    others = (specifier for specifier in specifiers if specifier in ("const", "volatile", "static"))
    return f"{' '.join(others)} cppyy_cuda::c::Complex<{real}> "


def without_keywords_of_c(text: str) -> str:
    """Respells C's own keywords, as `_Bool` to `bool`, and makes each `_Complex` type our class template."""
    code = lexer.masked(text)
    changes = [Edit(*use.span(), _IN_CPP[use[0]]) for use in _OF_C_ALONE.finditer(code)]
    if any(specifier in code for specifier in _COMPLEX):
        complex_types = (
            run for run in _SPECIFIERS.finditer(code) if any(specifier in run[0] for specifier in _COMPLEX)
        )
        changes += [Edit(*run.span(), _complex_type(run[0].split())) for run in complex_types]
    return edits.apply(text, changes)
