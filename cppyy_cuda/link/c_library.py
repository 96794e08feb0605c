"""The part of the C library that is compiled only for kernels that call it, as a linker takes members from an archive.

glibc's headers declare these functions, and nothing in a unit defines them. Once a link has left one undefined, and no
source file of the user's has it, the plan wants its header from nvrtc/headers/cppyy_cuda/c_library/. The wanted headers
make one more unit, and `<chrono>`'s another. So other kernels never parse them, and a user's own function of such a
name is still the one called. `std::call_once` is left to the host where its flag is one that all threads share.
"""

from collections.abc import Iterator, Sequence

from cppyy_cuda.frontend.preprocess import standard_library
from cppyy_cuda.frontend.preprocess.standard_library import HeaderRequest
from cppyy_cuda.link import per_thread_names, variables
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.ptx.symbol_graph import Symbol
from cppyy_cuda.rewrite import variables as variable_edits
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import Unit

_LABEL = "libc"
_INTEGERS = " ".join(
    f"{dialect}strto{kind}" for dialect in ("", "cppyy_cuda_c17_", "__isoc23_") for kind in ("l", "ll", "ul", "ull")
)
_FUNCTIONS = {
    "parsing": f"strtod strtof atof atoi atol atoll {_INTEGERS}",
    "formatting": "snprintf sprintf vsnprintf vsprintf",
    "streams": "fprintf vfprintf fputs fputc putc fflush",
    "strings": """strnlen strndup strdup strncasecmp strcasecmp strchrnul strsep strtok_r mempcpy stpcpy bzero
        explicit_bzero memrchr memmem htons ntohs htonl ntohl""",
    "jumps": "_setjmp __sigsetjmp",
    "gamma": "lgamma_r lgammaf_r",
    "clocks": "clock_gettime gettimeofday time cppyy_cuda_host_clock",
    "chrono": "_ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6chrono3_V212system_clock3nowEv",
    "locks": """pthread_mutex_init pthread_mutex_destroy pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock
        pthread_rwlock_init pthread_rwlock_destroy pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock""",
    "once": "pthread_once cppyy_cuda_begin_once cppyy_cuda_end_once",
}
_HEADER_OF = {function: header for header, functions in _FUNCTIONS.items() for function in functions.split()}
_ONCE_ON_THE_HOST = "CPPYY_CUDA_ONCE_ON_THE_HOST"  # The plan wants this macro of once.h as it does a header.
_FLAG_TYPES = frozenset({"once_flag", "pthread_once_t"})


def has(function: str) -> bool:
    """Says whether a function is one of these."""
    return function in _HEADER_OF


def supplying(plan: Plan, symbol: Symbol) -> Plan:
    """Gives a plan that has the definition of an undefined symbol, or the same plan if it is none of these."""
    header = _HEADER_OF.get(symbol.name) if symbol.is_function else None
    return plan.wanting(_LABEL, {header}) if header else plan


def with_shared_flags(plan: Plan, reached: Sequence[Symbol], translations: Sequence[Translation]) -> Plan:
    """Leaves `call_once` to the host if the kernel reaches a flag that its threads share, and so may not write."""
    if "once" not in plan.wanted.get(_LABEL, ()):
        return plan
    for name in (symbol.name for symbol in reached if not symbol.is_function):
        for _, variable in variables.named(name, translations):
            is_flag = not _FLAG_TYPES.isdisjoint(variable.identifiers)
            if is_flag and not (
                variable_edits.is_thread_local(variable) or per_thread_names.select(name, translations)
            ):
                return plan.wanting(_LABEL, {_ONCE_ON_THE_HOST})
    return plan


def units_for(plan: Plan) -> Iterator[Unit]:
    """Gives the units with all that the plan wants from here.

    The functions of C have a unit with no standard header, whose prototypes differ between versions of glibc.
    """
    wanted, environment = plan.wanted.get(_LABEL, frozenset()), headers.system()
    macro = f"#define {_ONCE_ON_THE_HOST}\n" * (_ONCE_ON_THE_HOST in wanted)
    if "parsing" in wanted:
        of_glibc = standard_library.library(HeaderRequest(("stdlib.h",)), environment).file.identifiers
        macro += f"#define CPPYY_CUDA_READS_BINARY {int('__isoc23_strtol' in of_glibc)}\n"
    for label, names, standard in ((_LABEL, wanted - {"chrono"}, ()), ("chrono", wanted & {"chrono"}, ("chrono",))):
        if tail := "".join(f"#include <cppyy_cuda/c_library/{name}.h>\n" for name in _FUNCTIONS if name in names):
            library = standard_library.library(HeaderRequest(standard), environment)
            yield Unit(label, environment, library, (), macro + tail)
