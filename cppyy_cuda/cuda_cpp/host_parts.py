"""Sets aside the host's parts of a whole .cu file that is given to `cudadef`, as NVRTC compiles only device code.

NVRTC is the judge. A declaration is the host's if it does not say that it is for the device, and either launches a
kernel or is rejected.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cppyy_cuda.cuda_cpp import directives, library, stand_ins
from cppyy_cuda.cuda_cpp.stand_ins import PlaceholderDeclaration
from cppyy_cuda.cxx import declarations, edits, launch_syntax, lexer
from cppyy_cuda.cxx.declarations import TokenDeclaration, TokenDeclarationKind
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc.diagnostics import Diagnostic

MOST_PASSES = 40
_FOR_THE_DEVICE = ("__global__", "__device__", "__constant__", "__shared__", "__managed__")
_UNKNOWN_TYPE = "explicit type is missing|qualified name is not allowed"
# Only a head that names what the device lacks may go. After any other error, such as that of a second definition,
# the first would take its place.
_SOMETHING_IS_MISSING = re.compile(
    r"is undefined|has no member|must be a (?:class or )?namespace name|is not a (?:template|type name)|incomplete type"
    rf"|{_UNKNOWN_TYPE}|provides no initializer|no default constructor"
    rf"|dynamic initialization|does not support|cannot use thread_local|{library.IS_HOST_CODE}"
)
_NEVER_DEFINED = re.compile(r'function "(?:\w+::)*(\w+)[<(].*" was referenced but not defined')


@dataclass
class SplitResult:
    code: str
    headers: dict[str, str] = field(default_factory=dict)  # Those that were left out, with NVRTC's complaints.
    names: dict[str, str] = field(default_factory=dict)  # The same for declarations.


class _Sorter:
    def __init__(self, reading: directives.Reading, draft: library.Draft) -> None:
        self.reading, self.draft = reading, draft
        self.all = [each for found in declarations.split(reading.code) for each in found.and_members()]
        self.macros = set(reading.macros())
        self.marks = reading.with_macros_for(_FOR_THE_DEVICE)
        self.with_declarations = reading.with_macros_for("{;}") & self.macros
        self.untried: dict[TokenDeclaration, Iterator[PlaceholderDeclaration]] = {}
        self.chosen: dict[TokenDeclaration, PlaceholderDeclaration] = {}
        self.causes: dict[TokenDeclaration, str] = {}
        self.hopeless: set[TokenDeclaration] = set()

    def set_aside_launchers(self) -> None:
        for found in self.all:
            if (
                found.kind is TokenDeclarationKind.FUNCTION
                and not found.owner
                and stand_ins.names_of(found, self.macros) == ["main"]
            ):
                # Nothing may call it, and two files may each have one.
                self.chosen[found] = PlaceholderDeclaration(
                    stand_ins.blanks(found.tokens), is_the_same_definition=False
                )
        for found in self.functions_that_say(launch_syntax.OPENING):
            if self.may_be_the_hosts(found):
                self.take_the_next_stand_in(found, [])

    def may_be_the_hosts(self, found: TokenDeclaration) -> bool:
        return found not in self.hopeless and (
            found.kind is TokenDeclarationKind.CLASS or self.marks.isdisjoint(found.outline_texts)
        )

    def take_the_next_stand_in(self, found: TokenDeclaration, errors: list[Diagnostic]) -> None:
        lacks = [error for error in errors if _SOMETHING_IS_MISSING.search(error.message)]
        cause = self.causes.setdefault(found, _cause(lacks or errors))
        following = next(self.untried.setdefault(found, stand_ins.of(found, cause, self.macros)), None)
        may_change = lacks and self.with_declarations.isdisjoint(found.outline_texts)
        if following and (following.is_the_same_definition or may_change):
            self.chosen[found] = following
        else:  # Its own text comes back, so that the error is shown in the user's words.
            self.chosen.pop(found, None)
            self.hopeless.add(found)

    def present(self) -> list[TokenDeclaration]:
        """Leaves out the members of classes that were set aside."""
        gone = {member for found in self.chosen for member in found.and_members() if member is not found}
        return [found for found in self.all if found not in gone]

    def changes(self) -> list[Edit]:
        # NVRTC rejects what says `__host__` alone, and such a function is sorted like any other.
        bodies = [token for each in self.reading.directives if each.name == "define" for token in each.operands[1:]]
        hosts = [Edit(token.start, token.end) for token in (*self.reading.code, *bodies) if token.text == "__host__"]
        replaced = [edit for found in self.present() if found in self.chosen for edit in self.chosen[found].edits]
        return [*self.reading.without_the_hosts_headers(), *hosts, *replaced]

    def errors(self) -> dict[TokenDeclaration, list[Diagnostic]]:
        """Each declaration is compiled as a file of its own name, so that an error tells where it is."""
        present = {f"part_{number}": found for number, found in enumerate(self.present())}
        # A semicolon is where NVRTC finds its way again after a syntax error.
        aids = [
            insert(found.tokens[-1].end, ";")
            for found in present.values()
            if found.kind is TokenDeclarationKind.FUNCTION
        ]
        for name, found in present.items():
            aids += [insert(token.start, f'\n#line 1 "{name}"\n') for token in (found.tokens[0], *found.tail[:1])]
        aids += [Edit(each.start, each.end) for each in self.reading.directives if each.name == "line"]
        blamed: dict[TokenDeclaration, list[Diagnostic]] = {}
        for error in self.draft.diagnose(edits.apply(self.reading.text, [*aids, *self.changes()])).errors:
            culprits = [present[name] for name in {place.file for place in error.places} & present.keys()]
            if undefined := _NEVER_DEFINED.match(error.message):  # NVRTC names its declaration, and no caller.
                culprits = self.functions_that_say(undefined[1])
            for found in culprits:
                blamed.setdefault(found, []).append(error)
        return blamed

    def functions_that_say(self, word: str) -> list[TokenDeclaration]:
        identifiers = self.reading.with_macros_for([word])
        whole = (
            found
            for found in self.present()
            if found.kind is TokenDeclarationKind.FUNCTION and found not in self.chosen
        )
        return [found for found in whole if identifiers & directives.spelled(found.tokens[len(found.head) :])]

    def run_a_pass(self) -> bool:
        """Gives whether anything changed. A member that has no stand-in takes its class with it."""
        blamed, has_changed = self.errors(), False
        for found in reversed(self.all):
            if found in blamed and self.may_be_the_hosts(found):
                own_errors = blamed[found]
                self.take_the_next_stand_in(found, own_errors)
                has_changed = True
                if found in self.hopeless and found.owner:
                    blamed.setdefault(found.owner, own_errors)
        return has_changed

    def causes_by_name(self) -> dict[str, str]:
        kept = (found for found in self.present() if found in self.chosen and self.causes.get(found))
        return {name: self.causes[found] for found in kept for name in stand_ins.names_of(found, self.macros)}


def _cause(errors: list[Diagnostic]) -> str:
    """An unknown name is the likeliest cause, as the errors around it tend to follow from it."""
    messages = [error.message for error in errors]
    if any(re.search(_UNKNOWN_TYPE, message) for message in messages):
        return "it has a type that NVRTC does not know"
    message = min(messages, key=lambda text: not re.search("is undefined|has no member", text), default="")
    name, is_by_a_use, _ = message.partition(f" {library.IS_HOST_CODE}")
    return f"it uses {name}, which is host code too" if is_by_a_use else message


def _edited(reading: directives.Reading, changes: list[Edit]) -> str:
    return lexer.readable(edits.apply(reading.text, changes))


def _failing_in_a_directive(reading: directives.Reading, changes: list[Edit]) -> SplitResult:
    """The code is left out, or the errors in its host parts would come before the one that matters."""
    code = stand_ins.blanks(lexer.code(reading.text, 0, len(reading.text)))
    return SplitResult(_edited(reading, [*reading.without_the_hosts_headers(), *code, *changes]))


def without(source: str, draft: library.Draft) -> SplitResult:
    """`source` has the user's own headers spliced in. Errors that remain are left for the caller to report."""
    reading = directives.read(lexer.decode(source), draft)
    if not reading.is_read_to_the_end:
        return _failing_in_a_directive(reading, [])
    identifiers = directives.spelled(reading.code)
    has_kernels, has_device_code = (
        identifiers & reading.with_macros_for([mark]) for mark in ("__global__", "__device__")
    )
    if not (has_kernels or has_device_code and reading.names_a_host_header):
        return SplitResult(source)  # In other text, a function that says nothing is for the device.
    if misled := directives.misled_condition(reading, draft):
        opener, macro = misled
        error = f"#error This condition needs {macro} from a header of the host. Define it with configure(defines=...)"
        return _failing_in_a_directive(reading, [Edit(opener.start, opener.end, error)])
    sorter = _Sorter(reading, draft)
    sorter.set_aside_launchers()
    for _ in range(MOST_PASSES):
        if not sorter.run_a_pass():
            headers = {directive.header: why for directive, why in reading.of_the_host.items()}
            return SplitResult(_edited(reading, sorter.changes()), headers, sorter.causes_by_name())
    raise CompileError(
        f"Setting aside the host code of {draft.chunk.origin[0]} passed the limit of {MOST_PASSES} compiler passes. "
        "Give cudadef the kernels alone."
    )
