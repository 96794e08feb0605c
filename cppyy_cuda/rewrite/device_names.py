"""Gives the symbols of a unit the device names that the link has chosen, where a plain name would mean something else.

A unit with its `Linkage` comes in, and changes to its text go out. A name that C++ mangles gets an ABI tag, which
changes the symbol and nothing else. A name of C cannot have one, so a macro renames it after the standard library.
"""

from collections.abc import Iterator, Set

from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import FileEdit, TextChanges


def _tags(unit: Unit, removed: Set[Declaration]) -> Iterator[FileEdit]:
    for declaration, label in unit.linkage.tags.items():
        if declaration in removed or declaration.out_of_line:  # The declaration in its class has the tag.
            continue
        first = declaration.tokens[TokenCursor(declaration.tokens).after_template_heads()]
        if first.text == "using":  # It has the name of a function that is labelled, and no symbol.
            continue
        at = first.end if declaration.kind == Kind.CLASS else first.start
        yield declaration.file, insert(at, f' __attribute__((abi_tag("{symbols.tag(label)}"))) ')


def _macros(unit: Unit) -> Iterator[str]:
    for name, (label, prototype) in sorted(unit.linkage.c_names.items()):
        new = symbols.tag(label) + name
        has_overloads = prototype and unit.source_file and not unit.source_file.is_c
        if has_overloads and symbols.is_of_the_c_library(f"{name}f"):  # For floats, C++ calls that other function.
            floats = "class = cppyy_cuda::If<(cppyy_cuda::is_same<A, float> && ...)>"
            yield f"template <class... A, {floats}> auto {new}(A... a) {{ return {name}f(a...); }}"
        yield f"#undef {name}\n#define {name} {new}"
        if prototype:
            yield f'extern "C" {prototype}; namespace std {{ using ::{name}; }}'


def changes(unit: Unit, removed: Set[Declaration]) -> TextChanges:
    """Gives the tags and the macros. The `removed` declarations get no tag, which would pass to what follows them."""
    return TextChanges(list(_tags(unit, removed)), after_library="".join(f"\n{line}\n" for line in _macros(unit)))
