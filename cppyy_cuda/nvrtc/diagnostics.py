"""Parses NVRTC's log into diagnostics, and classifies each message.

NVRTC has no structured diagnostics, and gives no number for most errors, so the English text is all there is. This is
the only module that matches that text. The rest of the package asks for a diagnostic's `kind` and `subject`, so a new
wording in a new release of NVRTC needs a change in `_PATTERNS` alone.
"""

import enum
import re
from dataclasses import dataclass, replace

from cppyy_cuda.cxx.locations import Place


class Severity(enum.Enum):
    """How grave a diagnostic is. The value is NVRTC's own word. After a catastrophic error it reads no further."""

    CATASTROPHIC = "catastrophic error"
    ERROR = "error"
    WARNING = "warning"
    REMARK = "remark"
    NOTE = "note"


class MessageKind(enum.Enum):
    """What a message of NVRTC's is about. `_PATTERNS` has the wording of each, and the part that is its subject."""

    STATIC_ASSERTION = enum.auto()
    DEPRECATED = enum.auto()
    WARNING_DIRECTIVE = enum.auto()
    MISSING_HEADER = enum.auto()
    UNDEFINED_IDENTIFIER = enum.auto()
    NO_MEMBER = enum.auto()
    NOT_IN_GLOBAL_SCOPE = enum.auto()
    NEVER_DEFINED = enum.auto()
    NOT_A_SCOPE = enum.auto()
    NOT_A_TEMPLATE = enum.auto()
    NAMESPACE_AS_TYPE = enum.auto()
    FUNCTION_AS_TYPE = enum.auto()
    VALUE_AS_TYPE = enum.auto()
    MISSING_TEMPLATE_ARGUMENTS = enum.auto()
    AMBIGUOUS_NAME = enum.auto()
    UNKNOWN_TYPE = enum.auto()
    INCOMPLETE_TYPE = enum.auto()
    NO_MATCHING_OVERLOAD = enum.auto()
    NOT_CALLABLE = enum.auto()
    NEEDS_INCLUDE = enum.auto()
    NO_INITIALISER = enum.auto()
    DYNAMIC_INITIALISATION = enum.auto()
    UNSUPPORTED_ON_DEVICE = enum.auto()
    OTHER_LACK = enum.auto()
    OTHER = enum.auto()


# The first pattern that is found in a message decides. Messages that quote the user's own text come first, since that
# text may look like any other message. The group that matched, if there is one, is the subject.
_PATTERNS = {
    kind: re.compile(pattern)
    for kind, pattern in {
        MessageKind.STATIC_ASSERTION: r'static assertion failed(?: with "(.*)")?',
        MessageKind.DEPRECATED: r'was declared deprecated(?: \("(.*)"\))?',
        MessageKind.WARNING_DIRECTIVE: r"#warning directive: (.*)",
        MessageKind.MISSING_HEADER: r'open source file "(.*?)"',
        MessageKind.UNDEFINED_IDENTIFIER: r'identifier "([^"]*)" is undefined|is undefined',
        MessageKind.NO_MEMBER: r'has no member(?: "([^"]*)")?',
        MessageKind.NOT_IN_GLOBAL_SCOPE: r'has no "([^"]*)"',
        MessageKind.NEVER_DEFINED: r'function "(?:\w+::)*(\w+)[<(].*" was referenced but not defined',
        MessageKind.NOT_A_SCOPE: r'name followed by "::"|must be a (?:class or )?namespace name',
        MessageKind.NOT_A_TEMPLATE: r"not a template",
        MessageKind.NAMESPACE_AS_TYPE: r'namespace "([^"]*)" is not a type name',
        MessageKind.FUNCTION_AS_TYPE: r'function (?:template )?"([^"]*)".* is (?:not a type name|missing)',
        MessageKind.VALUE_AS_TYPE: r"is not a type name",
        MessageKind.MISSING_TEMPLATE_ARGUMENTS: r"argument list for",
        MessageKind.AMBIGUOUS_NAME: r"is ambiguous",
        MessageKind.UNKNOWN_TYPE: r"explicit type is missing|qualified name is not allowed",
        MessageKind.INCOMPLETE_TYPE: r"incomplete type",
        MessageKind.NO_MATCHING_OVERLOAD: r"no instance of",
        MessageKind.NOT_CALLABLE: r"without appropriate operator\(\)",
        MessageKind.NEEDS_INCLUDE: r"an #include <([^>]*)",
        MessageKind.NO_INITIALISER: r"provides no initializer|no default constructor",
        MessageKind.DYNAMIC_INITIALISATION: r"dynamic initialization",
        MessageKind.UNSUPPORTED_ON_DEVICE: r"does not support|cannot use thread_local",
        MessageKind.OTHER_LACK: r"has no ",  # Examples are a type specifier and a suitable constructor.
    }.items()
}

# The subject of these is a name that NVRTC looked up and did not find.
UNKNOWN_NAMES = frozenset({MessageKind.UNDEFINED_IDENTIFIER, MessageKind.NO_MEMBER, MessageKind.NOT_IN_GLOBAL_SCOPE})
# A header that was not included can cause these.
MISSING_DECLARATIONS = UNKNOWN_NAMES | {
    MessageKind.INCOMPLETE_TYPE,
    MessageKind.NOT_A_TEMPLATE,
    MessageKind.NOT_A_SCOPE,
    MessageKind.NO_MATCHING_OVERLOAD,
    MessageKind.NEEDS_INCLUDE,
    MessageKind.OTHER_LACK,
}
# These are the numbers of the warnings that a constant changes its sign or its value in a conversion.
CONSTANT_DOES_NOT_FIT = (68, 69, 173)

_HEAD = re.compile(
    rf"(?P<file>.+?)\((?P<line>\d+)\): (?P<severity>{'|'.join(severity.value for severity in Severity)})"
    r"(?: #(?P<number>\d+)[\w-]*)?: (?P<message>.*)"
)
_INSTANTIATION = re.compile(r'\s+(?:detected during )?[a-z ]+ "[^"]*".* at line (?P<line>\d+)(?: of (?P<file>.+))?$')
_ABOUT_AN_OPTION = re.compile(r"^(?:nvrtc: error|Command-line error): (.*)", re.MULTILINE)
_QUOTED = re.compile(r'"([^"]*)"')


def classify(message: str) -> tuple[MessageKind, str]:
    """Gives the kind of a message, and its subject, which is empty if it has none.

    For example, `identifier "x" is undefined` gives `(MessageKind.UNDEFINED_IDENTIFIER, "x")`.
    """
    for kind, pattern in _PATTERNS.items():
        if match := pattern.search(message):
            return kind, match[match.lastindex] if match.lastindex else ""
    return MessageKind.OTHER, ""


@dataclass(frozen=True)
class Diagnostic:
    """One error, warning or note of NVRTC's.

    `places` begins with where it is. Then come the points of instantiation that led there, from the innermost outwards.
    `number` is NVRTC's, which it prints for warnings and notes but for few errors.
    """

    message: str
    places: tuple[Place, ...]
    severity: Severity = Severity.ERROR
    number: int | None = None

    @property
    def is_error(self) -> bool:
        return self.severity in (Severity.ERROR, Severity.CATASTROPHIC)

    @property
    def kind(self) -> MessageKind:
        return classify(self.message)[0]

    @property
    def subject(self) -> str:
        """The name, header or text that the message is about, or an empty string."""
        return classify(self.message)[1]

    @property
    def quoted(self) -> list[str]:
        """The names and types that the message has in quotation marks, in order."""
        return _QUOTED.findall(self.message)


def parse(log: str) -> list[Diagnostic]:
    """Gives all the diagnostics of a log, in order. Lines of source and other text between them are skipped."""
    diagnostics: list[Diagnostic] = []
    owner = None  # The notes of a diagnostic come before its points of instantiation, so this is the last non-note.
    for line in log.split("\n"):
        if head := _HEAD.match(line):
            severity, number = Severity(head["severity"]), int(head["number"]) if head["number"] else None
            owner = owner if severity is Severity.NOTE else len(diagnostics)
            diagnostics.append(Diagnostic(head["message"], (Place(head["file"], int(head["line"])),), severity, number))
        elif owner is not None and (step := _INSTANTIATION.match(line)):
            places = diagnostics[owner].places
            place = Place(step["file"] or places[0].file, int(step["line"]))
            diagnostics[owner] = replace(diagnostics[owner], places=(*places, place))
    return diagnostics


def option_error(log: str) -> str:
    """Gives NVRTC's complaint about its options, or "" if it has none. It has no place, so `parse` skips it."""
    complaint = _ABOUT_AN_OPTION.search(log)
    return complaint[1] if complaint else ""


def errors_in(log: str) -> list[Diagnostic]:
    """Gives the errors of a log, in order."""
    return [diagnostic for diagnostic in parse(log) if diagnostic.is_error]
