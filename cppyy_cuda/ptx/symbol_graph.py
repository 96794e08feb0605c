"""The symbol graph of PTX: its functions and variables, and which refers to which.

In come one or more texts, and out comes a `Module`, in which a definition in one text resolves a declaration in
another. An edge is any mention of a symbol, so the graph covers calls, addresses that are taken, and initialisers. A
body is only scanned for identifiers, and is parsed when somebody asks for it.
"""

import contextlib
import functools
import graphlib
import itertools
import re
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass

from cppyy_cuda import graphs
from cppyy_cuda.cxx.locations import Place, unquote
from cppyy_cuda.ptx import instructions

# Braces, and what may hide one: a comment or a quoted file name. Each branch starts with a plain character, which lets
# the search skip quickly.
_STRUCTURE = re.compile(
    r'//.*|"[^"\n]*"|\{|\}'
    r"|\n[ \t]*(\.(?:visible|weak|extern|common|func|entry|global|const|shared|file|section)\b)"
)
_FUNCTION = re.compile(r"\.(func|entry)\s+(?:\.attribute\s*\(.*?\)\s*)?(?:\([^)]*\)\s*)?([\w$]+)")
_VARIABLE = re.compile(r"\.(global|const|shared)\s[^=;\[]*?([\w$]+)\s*[=;\[]")
_FILE = re.compile(r'\.file\s+(\d+)\s+"(.*?)"')
_IDENTIFIER_OR_LOCATION = re.compile(r"\.loc\s+(\d+)\s+(\d+).*|//.*|(?<![\w$%.])([A-Za-z_$][\w$]*)")
_CALL = re.compile(r"\bcall(?:\.uni)?\s[^;]*;")
_DECLARATION = re.compile(r"(?:\.align\s+(\d+)\s+)?\.[bsuf](\d+)\s+[\w$]+\s*(?:\[(\d*)\])?")
_HEADER = re.compile(r"^\.(?:version|target|address_size)\s[^\n,]*", re.MULTILINE)
_HEAD = re.compile("[{;]")
PROVIDED = frozenset({"vprintf", "malloc", "free", "__assertfail"})  # The driver defines these functions.


@dataclass(frozen=True)
class Symbol:
    """A function or variable, with the text that declares or defines it."""

    name: str
    kind: str  # This is "func", "entry", "global", "const" or "shared".
    text: str
    defined: bool
    mentions: tuple[tuple[str, Place | None], ...]  # Each identifier in it has its source line, if there are lines.

    @property
    def is_function(self) -> bool:
        return self.kind in ("func", "entry")

    @property
    def calls_pointers(self) -> bool:
        """Says whether it makes an indirect call, for which PTX demands a `.callprototype`."""
        return ".callprototype" in self.text

    @property
    def is_noreturn(self) -> bool:
        """Says whether it is a function that is declared never to return."""
        return self.is_function and ".noreturn" in self.prototype.rpartition(")")[2].split()

    @property
    def is_string_literal(self) -> bool:
        """Says whether it is a string literal, which NVVM names `$str`, `$str$1` and so on."""
        return self.name.startswith("$str")

    @property
    def is_compiler_constant(self) -> bool:
        """Says whether it is a string literal or a table of CUDA's math library, which no code changes."""
        return self.is_string_literal or self.name.startswith("__cudart")

    @property
    def is_immutable(self) -> bool:
        """Says whether no valid program stores to it: it is code, constant memory, a vtable or a literal."""
        return self.is_function or self.kind == "const" or self.is_compiler_constant or self.name.startswith("_ZTV")

    @functools.cached_property
    def prototype(self) -> str:
        """Its text up to its body or semicolon, without `.extern`."""
        return _HEAD.split(self.text, 1)[0].removeprefix(".extern")

    @functools.cached_property
    def body(self) -> instructions.PtxBody:
        """The parsed function."""
        return instructions.read(self.text)


def is_prototype(identifier: str) -> bool:
    """Says whether an identifier that a function mentions is the label of an indirect call's prototype."""
    return identifier.startswith("prototype_")


Step = tuple[Symbol, Place | None]  # This is a symbol on a route, and the line at which it refers to the next.


class Module:
    """One or more texts of PTX, taken together. `header` has the first one's version and target."""

    def __init__(self, *texts: str) -> None:
        self.header = "\n".join(_HEADER.findall(texts[0])[:3])
        self.symbols: dict[str, Symbol] = {}
        for text in texts:
            files = files_of(text)
            for item in items(text):
                symbol = symbol_in(item, files)
                if symbol and (symbol.defined or symbol.name not in self.symbols):
                    self.symbols[symbol.name] = symbol

    def search(
        self, roots: Iterable[str], *, through_variables: bool = True, barred: Container[str] = ()
    ) -> dict[str, Step | None]:
        """Gives all that the roots refer to, by breadth-first search, each with the step that first led to it.

        Roots that the module lacks are skipped. Unless `through_variables`, a variable is reached but what its
        initialiser mentions is not, so a vtable does not bring its functions. The `barred` are never reached.
        """
        reached: dict[str, Step | None] = {root: None for root in roots if root in self.symbols}
        pending = deque(reached)
        while pending:
            symbol = self.symbols[pending.popleft()]
            if through_variables or symbol.is_function:
                for name, place in symbol.mentions:
                    if name in self.symbols and name not in reached and name not in barred:
                        reached[name] = symbol, place
                        pending.append(name)
        return reached

    def undefined(self, roots: Iterable[str]) -> list[Symbol]:
        """Gives the symbols that the roots reach, and that neither a text nor the driver defines."""
        reached = (self.symbols[name] for name in self.search(roots))
        return [s for s in reached if not s.defined and s.name not in PROVIDED and s.kind != "shared"]

    def always_called(self, root: str) -> set[str]:
        """Gives the functions that a root reaches by direct calls alone, whatever its pointers point to."""

        def callees(caller: str) -> set[str]:
            symbol = self.symbols[caller]
            mentioned = {name for name, _ in symbol.mentions if name in self.symbols and self.symbols[name].is_function}
            return mentioned - self.addresses_taken_by(symbol)

        return graphs.reachable([root], callees)

    def addresses_taken_by(self, symbol: Symbol) -> set[str]:
        """Gives the functions that a symbol mentions other than by calling them."""
        identifiers = {
            identifier
            for _, _, identifier in _IDENTIFIER_OR_LOCATION.findall(_CALL.sub("", symbol.text.partition("{")[2]))
        }
        if not symbol.is_function:
            identifiers = {name for name, _ in symbol.mentions}
        return {
            identifier
            for identifier in identifiers
            if identifier in self.symbols and self.symbols[identifier].is_function
        }

    def recursive(self, roots: Iterable[str]) -> set[str]:
        """Gives the functions on a cycle of the call graph, and those on a path from one cycle to another.

        An indirect call is taken to go to every function whose address is taken.
        """
        reached = [self.symbols[name] for name in self.search(roots)]
        functions = {symbol.name: symbol for symbol in reached if symbol.is_function}
        has_pointers = any(symbol.calls_pointers for symbol in reached)
        taken = set().union(*map(self.addresses_taken_by, reached)) if has_pointers else set()
        callees = {
            name: {identifier for identifier, _ in symbol.mentions if identifier in functions}
            | (taken if symbol.calls_pointers else set())
            for name, symbol in functions.items()
        }
        callers = {name: set[str]() for name in functions}
        for name in functions:
            for callee in callees[name]:
                callers[callee].add(name)
        return _left_by_sorting(callees) & _left_by_sorting(callers)

    def route(self, roots: Iterable[str], is_goal: Callable[[Symbol], bool]) -> list[Step]:
        """Gives the shortest path from a root to a goal, which is its last step. It is empty if there is none."""
        reached = self.search(roots)
        goal = next((name for name in reached if is_goal(self.symbols[name])), None)
        return self.route_in(reached, goal) if goal else []

    def route_in(self, reached: Mapping[str, Step | None], goal: str) -> list[Step]:
        """Gives the path by which a `search` has reached a symbol."""
        steps: list[Step] = [(self.symbols[goal], None)]
        while step := reached[steps[-1][0].name]:
            steps.append(step)
        return steps[::-1]


def size_and_alignment(variable: Symbol) -> tuple[int, int]:
    """Gives both in bytes. An array that is declared with no bound counts as one element."""
    declaration = _DECLARATION.search(variable.text)
    assert declaration
    alignment, bits, count = declaration.groups()
    return int(bits) // 8 * int(count or 1), int(alignment or int(bits) // 8)


def _left_by_sorting(graph: dict[str, set[str]]) -> set[str]:
    """Gives the nodes that lead to a cycle."""
    sorter, left = graphlib.TopologicalSorter(graph), set(graph)
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return left


def files_of(text: str) -> dict[str, str]:
    """Gives the name of each source file of a text, by the number that its `.loc` directives use."""
    return {number: _file_name(quoted) for number, quoted in _FILE.findall(text)}


def _file_name(quoted: str) -> str:
    path = unquote(quoted)
    # NVRTC takes a name such as <cppdef at ...> for a file in the current directory.
    return path[path.find("/<") + 1 :] if "/<" in path else path


def items(text: str) -> list[str]:
    """Splits PTX into its top-level declarations, leaving out the header. A directive in a function starts none."""
    starts, depth = [], 0
    for match in _STRUCTURE.finditer(f"\n{text}"):
        if match[0] == "{":
            depth += 1
        elif match[0] == "}":
            depth -= 1
        elif match[1] and depth == 0:
            starts.append(match.start(1) - 1)
    return [text[start:end] for start, end in itertools.pairwise([*starts, len(text)])]


def symbol_in(item: str, files: dict[str, str]) -> Symbol | None:
    """Parses one item, or gives None if it is no function or variable. `files` has the `.file` names by number."""
    head = item[: item.find("{")] if "{" in item else item
    match = None if item.startswith((".file", ".section")) else _FUNCTION.search(head) or _VARIABLE.search(head)
    if not match:
        return None
    defined = "{" in item if match.re is _FUNCTION else not item.startswith(".extern")
    mentions: dict[tuple[str, Place | None], None] = {}
    place = None
    for file, line, identifier in _IDENTIFIER_OR_LOCATION.findall(item, match.end() - 1):
        if identifier:
            mentions[identifier, place] = None
        elif file in files and line != "0":
            place = Place(files[file], int(line))
    return Symbol(match[2], match[1], item, defined, tuple(mentions))
