"""Sets aside the host's parts of a whole .cu file that is given to `cudadef`, as NVRTC compiles only device code.

The file's text comes in, and goes out with a placeholder in place of each host declaration. A declaration is the host's
if it does not say that it is for the device, and either launches a kernel or is rejected by NVRTC. Each pass compiles
the text and gives every rejected declaration its next placeholder, which makes its users errors in the next pass. The
passes end at a fixed point.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from cppyy_cuda.cuda_cpp import directives, library, placeholder_declarations
from cppyy_cuda.cuda_cpp.placeholder_declarations import PlaceholderDeclaration
from cppyy_cuda.cxx import declarations, edits, launch_syntax, lexer
from cppyy_cuda.cxx.declarations import TokenDeclaration, TokenDeclarationKind
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc.diagnostics import Diagnostic, MessageKind

MOST_PASSES = 40
_FOR_THE_DEVICE = ("__global__", "__device__", "__constant__", "__shared__", "__managed__")
_UNKNOWN_NAME = (MessageKind.UNDEFINED_IDENTIFIER, MessageKind.NO_MEMBER)
# Only a head that names what the device lacks may go. After any other error, such as that of a second definition,
# the first would take its place.
_SOMETHING_IS_MISSING = {
    *_UNKNOWN_NAME,
    MessageKind.NOT_A_SCOPE,
    MessageKind.NOT_A_TEMPLATE,
    MessageKind.NAMESPACE_AS_TYPE,
    MessageKind.FUNCTION_AS_TYPE,
    MessageKind.VALUE_AS_TYPE,
    MessageKind.INCOMPLETE_TYPE,
    MessageKind.UNKNOWN_TYPE,
    MessageKind.NO_INITIALISER,
    MessageKind.DYNAMIC_INITIALISATION,
    MessageKind.UNSUPPORTED_ON_DEVICE,
}


@dataclass
class SplitResult:
    """The text for NVRTC, and what was set aside, for the notes of an error message."""

    code: str
    headers: dict[str, str] = field(default_factory=dict)  # These were left out, each with NVRTC's complaint or "".
    names: dict[str, str] = field(default_factory=dict)  # These declarations were set aside, each with its cause.


class _Splitter:
    """The declarations of one file, and the placeholder that each has so far."""

    def __init__(self, reading: directives.Reading, draft: library.Draft) -> None:
        self.reading, self.draft = reading, draft
        self.all = [each for declaration in declarations.split(reading.code) for each in declaration.and_members()]
        self.macros = set(reading.macros())
        self.marks = reading.with_macros_for(_FOR_THE_DEVICE)  # These say that a declaration is for the device.
        # These macros may expand to whole declarations, whose names are unknown.
        self.with_declarations = reading.with_macros_for("{;}") & self.macros
        self.untried: dict[TokenDeclaration, Iterator[PlaceholderDeclaration]] = {}
        self.chosen: dict[TokenDeclaration, PlaceholderDeclaration] = {}
        self.causes: dict[TokenDeclaration, str] = {}
        self.hopeless: set[TokenDeclaration] = set()  # No placeholder is left for these.

    def set_aside_launchers(self) -> None:
        """Sets aside `main` and each function that launches a kernel, which takes no pass."""
        for declaration in self.all:
            if (
                declaration.kind is TokenDeclarationKind.FUNCTION
                and not declaration.owner
                and placeholder_declarations.names_of(declaration, self.macros) == ["main"]
            ):
                # Nothing may call it, and two files may each have one.
                self.chosen[declaration] = PlaceholderDeclaration(
                    placeholder_declarations.blanks(declaration.tokens), is_the_same_definition=False
                )
        for declaration in self.functions_that_say(launch_syntax.OPENING):
            if self.may_be_the_hosts(declaration):
                self.take_the_next_placeholder(declaration, [])

    def may_be_the_hosts(self, declaration: TokenDeclaration) -> bool:
        return declaration not in self.hopeless and (
            declaration.kind is TokenDeclarationKind.CLASS or self.marks.isdisjoint(declaration.outline_texts)
        )

    def take_the_next_placeholder(self, declaration: TokenDeclaration, errors: list[Diagnostic]) -> None:
        """Gives a declaration its next placeholder, or its own text back if none is left or allowed."""
        lacks = [error for error in errors if error.kind in _SOMETHING_IS_MISSING or library.host_code_used(error)]
        cause = self.causes.setdefault(declaration, _cause(lacks or errors))
        following = next(
            self.untried.setdefault(declaration, placeholder_declarations.of(declaration, cause, self.macros)), None
        )
        may_change = lacks and self.with_declarations.isdisjoint(declaration.outline_texts)
        if following and (following.is_the_same_definition or may_change):
            self.chosen[declaration] = following
        else:  # Its own text comes back, so that the error is shown in the user's own code.
            self.chosen.pop(declaration, None)
            self.hopeless.add(declaration)

    def present(self) -> list[TokenDeclaration]:
        """Gives all declarations but the members of classes that were set aside."""
        gone = {
            member for declaration in self.chosen for member in declaration.and_members() if member is not declaration
        }
        return [declaration for declaration in self.all if declaration not in gone]

    def changes(self) -> list[Edit]:
        """Gives all the edits to the text so far."""
        # NVRTC rejects what says `__host__` alone, and such a function is judged like any other.
        bodies = [token for each in self.reading.directives if each.name == "define" for token in each.operands[1:]]
        hosts = [Edit(token.start, token.end) for token in (*self.reading.code, *bodies) if token.text == "__host__"]
        replaced = [
            edit
            for declaration in self.present()
            if declaration in self.chosen
            for edit in self.chosen[declaration].edits
        ]
        return [*self.reading.without_the_hosts_headers(), *hosts, *replaced]

    def errors(self) -> dict[TokenDeclaration, list[Diagnostic]]:
        """Compiles the text, and gives the errors of each declaration.

        Each declaration follows a `#line` with a file name of its own, so that an error tells which it is in.
        """
        present = {f"part_{number}": declaration for number, declaration in enumerate(self.present())}
        # A semicolon is where NVRTC finds its way again after a syntax error.
        aids = [
            insert(declaration.tokens[-1].end, ";")
            for declaration in present.values()
            if declaration.kind is TokenDeclarationKind.FUNCTION
        ]
        for name, declaration in present.items():
            aids += [
                insert(token.start, f'\n#line 1 "{name}"\n') for token in (declaration.tokens[0], *declaration.tail[:1])
            ]
        aids += [Edit(each.start, each.end) for each in self.reading.directives if each.name == "line"]
        blamed: dict[TokenDeclaration, list[Diagnostic]] = {}
        for error in self.draft.diagnose(edits.apply(self.reading.text, [*aids, *self.changes()])).errors:
            culprits = [present[name] for name in {place.file for place in error.places} & present.keys()]
            if error.kind is MessageKind.NEVER_DEFINED:  # NVRTC names its declaration, and no caller.
                culprits = self.functions_that_say(error.subject)
            for declaration in culprits:
                blamed.setdefault(declaration, []).append(error)
        return blamed

    def functions_that_say(self, token: str) -> list[TokenDeclaration]:
        """Gives the remaining functions whose bodies have this token, or a macro that may expand to it."""
        identifiers = self.reading.with_macros_for([token])
        whole = (
            declaration
            for declaration in self.present()
            if declaration.kind is TokenDeclarationKind.FUNCTION and declaration not in self.chosen
        )
        return [
            declaration
            for declaration in whole
            if identifiers & directives.spelled(declaration.tokens[len(declaration.head) :])
        ]

    def run_a_pass(self) -> bool:
        """Runs one pass, and says whether it changed anything. A member with no placeholder takes its class with it."""
        blamed, has_changed = self.errors(), False
        for declaration in reversed(self.all):
            if declaration in blamed and self.may_be_the_hosts(declaration):
                own_errors = blamed[declaration]
                self.take_the_next_placeholder(declaration, own_errors)
                has_changed = True
                if declaration in self.hopeless and declaration.owner:
                    blamed.setdefault(declaration.owner, own_errors)
        return has_changed

    def causes_by_name(self) -> dict[str, str]:
        kept = (
            declaration for declaration in self.present() if declaration in self.chosen and self.causes.get(declaration)
        )
        return {
            name: self.causes[declaration]
            for declaration in kept
            for name in placeholder_declarations.names_of(declaration, self.macros)
        }


def _cause(errors: list[Diagnostic]) -> str:
    """Sums up a declaration's errors. An unknown name is preferred, as the errors around it tend to follow from it."""
    if not errors:
        return ""
    if any(error.kind is MessageKind.UNKNOWN_TYPE for error in errors):
        return "it has a type that NVRTC does not know"
    error = min(errors, key=lambda each: each.kind not in _UNKNOWN_NAME)
    name = library.host_code_used(error)
    return f"it uses {name}, which is host code too" if name else error.message


def _edited(reading: directives.Reading, changes: list[Edit]) -> str:
    return lexer.readable(edits.apply(reading.text, changes))


def _failing_in_a_directive(reading: directives.Reading, changes: list[Edit]) -> SplitResult:
    """Gives the directives without the code, whose host parts would have errors before the one that matters."""
    code = placeholder_declarations.blanks(lexer.code(reading.text, 0, len(reading.text)))
    return SplitResult(_edited(reading, [*reading.without_the_hosts_headers(), *code, *changes]))


def without(source: str, draft: library.Draft) -> SplitResult:
    """Gives `source`, which has the user's own headers spliced in, without its host parts.

    Errors that remain are left in the text, for the caller to report. Raises `CompileError` after `MOST_PASSES`.
    """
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
    splitter = _Splitter(reading, draft)
    splitter.set_aside_launchers()
    for _ in range(MOST_PASSES):
        if not splitter.run_a_pass():
            headers = {directive.header: why for directive, why in reading.of_the_host.items()}
            return SplitResult(_edited(reading, splitter.changes()), headers, splitter.causes_by_name())
    raise CompileError(
        f"Setting aside the host code of {draft.chunk.origin[0]} passed the limit of {MOST_PASSES} compiler passes. "
        "Give cudadef the kernels alone."
    )
