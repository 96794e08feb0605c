"""The fault: NVRTC destroys a temporary in an aggregate's element before it makes the later elements.

The front end refuses that where it knows the temporary to be a scope guard (misread/early_destruction.py). In a
template it only marks the expression. If the unit has a guard, each marked expression gets a check that NVRTC evaluates
for each instantiation. The check looks for a guard's name in the name of the expression's type, since a guard may be
local, or be declared after the template.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Checks the marked expressions of the declarations that the unit keeps."""
    files = [chunk.file for chunk in unit.chunks]
    users = {user for f in files for each in f.dependent_temporaries for user in f.declarations_around(each.start)}
    if not (users := users & unit.kept) or not (names := _guards(unit)):
        return TextChanges()
    listed = ", ".join(f'"{name}"' for name in sorted(names))
    header = f"#define CPPYY_CUDA_GUARDS {listed}\n#include <cppyy_cuda/guards.h>\n"
    return TextChanges([*state.edits_in(users, _checks)], before_library=header)


def _guards(unit: Unit) -> set[str]:
    """Gives the names of the kept guards, and of the classes that have one as a member or a base, at any depth.

    A `unique_ptr` with a deleter of its own counts as a guard.
    """
    names = set[str]().union(*(chunk.file.guards for chunk in unit.chunks)) & unit.identifiers
    parts = [each for each in unit.kept if each.kind in (Kind.FIELD, Kind.CLASS, Kind.ALIAS)]
    names |= {part.owner or part.name for part in parts if "unique_ptr" in part.identifiers and "," in part.text}
    new = set(names)
    while new:
        new = {p.owner if p.kind == Kind.FIELD else p.name for p in parts if not new.isdisjoint(p.identifiers)} - names
        names |= new
    return (names - {""}) | ({"unique_ptr"} & unit.identifiers)


def _checks(user: Declaration) -> Iterator[Edit]:
    for start, end, holder in user.file.dependent_temporaries:
        if user.start <= start < user.end:
            text = user.file.text[start:end]  # A table of numbers may have thousands, so tokens are avoided.
            text = lexer.one_line(lexer.code(text, 0, len(text))) if "\n" in text else text
            types = f"decltype(({text})), "
            types += f"decltype({holder})" if holder else "void"
            yield insert(start, f" ((void)::cppyy_cuda::NoGuard<{types}>::value, ")
            yield insert(end, f"/*{start}*/)")  # Equal edits would count once.
