"""The fault: NVRTC folds `2 * PI` in doubles if PI is a `const long double`, and as the host does if it is `constexpr`.

So such a constant becomes `constexpr`, where its initialiser is arithmetic on literals and on earlier such constants.
Arithmetic on the others is left to run time, and link/long_double.py refuses it.
"""

import re
from collections import defaultdict

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_CONSTANT = re.compile(r"long double(?:(?<=\bconst long double)| const) (\w+)\s*=([-+*/()\w.\s]*);")
_OF_A_CAST = frozenset({"long", "double"})


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Adds `constexpr` to each global or local constant of `long double` whose initialiser allows it."""
    promoted, changes = set[str](), defaultdict[Declaration, list[Edit]](list)
    for file in (chunk.file for chunk in unit.chunks):
        for constant in _CONSTANT.finditer(file.code):
            head = file.code[max(file.code.rfind(end, 0, constant.start()) for end in ";{}") + 1 : constant.start()]
            holders = [each for each in file.declarations_around(constant.start()) if each.kind != Kind.FIELD]
            if holders and "constexpr" not in head and lexer.identifiers(constant[2]) <= promoted | _OF_A_CAST:
                promoted.add(constant[1])
                changes[holders[0]].append(insert(constant.start(), "constexpr "))
    return TextChanges([*state.edits_in(changes, changes.__getitem__)])
