"""Makes C++ that declares `abort` or `exit` itself, as in `extern "C" void abort();`, stop as it would with <cstdlib>.

The device has those only as inline functions that know their caller's line, which such a prototype would hide or
compete with. So each prototype gets an unused name, and a unit without the header gets the definitions.
frontend/c/library_functions.py does the like for C.
"""

from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import TextChanges

_PARAMETERS = {"abort": "", "exit": "int, "}


def changes(unit: Unit) -> TextChanges:
    """Renames the prototypes of the C library's own functions, and defines those if the unit's headers do not."""
    if unit.source_file and unit.source_file.is_c:
        return TextChanges()
    named = [each for each in unit.declarations if each.name in _PARAMETERS and not each.scopes]
    own = {each.name for each in named if each.kind is not Kind.PROTOTYPE or each.symbol not in ("", each.name)}
    prototypes = [each for each in named if each.name not in own]
    uses = [(each.file, token) for each in prototypes for token in each.tokens if token.text == each.name]
    lacking = {each.name for each in prototypes} if "cppyy_cuda_host_abort" not in unit.library.file.identifiers else ()
    definitions = (
        f"[[noreturn]] inline void {name}({_PARAMETERS[name]}const char* file = __builtin_FILE(), "
        f'int line = __builtin_LINE()) {{ cppyy_cuda::fail("{name}() was called", file, line); }}\n'
        for name in sorted(lacking)
    )
    edits = [(file, Edit(token.start, token.end, f"cppyy_cuda_unused_{token.text}")) for file, token in uses]
    return TextChanges(edits, after_library="".join(definitions))
