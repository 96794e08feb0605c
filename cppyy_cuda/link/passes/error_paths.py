"""Cuts from linked PTX what happens on a path that can only end in a stop, where that needs the host or its state."""

import functools
import itertools
import re
from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Iterator, MutableMapping, Sequence

from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.ptx import blocks, editing, symbol_graph
from cppyy_cuda.ptx.blocks import Block
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

# fail.h begins by moving its arguments to registers of these names.
_MESSAGE, _FILE, _LINE = "cppyy_cuda_message", "cppyy_cuda_file", "cppyy_cuda_line"
_OF_NO_STATE = ("$str", "__cudart", "cppyy_cuda_failure")
_MOST_WAYS = 16
_BYTES = re.compile(r"=\s*\{([\d\s,]*)\}")
_Values = MutableMapping[str, str | int | None]  # A register holds a text, a number, or what is not known.


def _callee(found: Instruction) -> str:
    if found.opcode != "call":
        return ""
    return found.operands[1 if found.operands[0].is_list else 0].names[0]


def _follow(found: Instruction, values: _Values) -> None:
    if len(found.operands) < 2 or not found.operands[0].names or found.opcode == "call":
        return
    target, source, *_ = found.operands
    if found.opcode in ("mov", "cvta") or found.space == "param":
        values[target.names[0]] = values.get(source.names[0]) if source.names else source.number
    elif not target.is_address:
        values[target.names[0]] = None


def _leading_to(goals: set[Block], barred: set[Block]) -> set[Block]:
    found, pending = set(goals), list(goals)
    while pending:
        new = set(pending.pop().predecessors) - barred - found
        found |= new
        pending += new
    return found


class _Paths:
    def __init__(self, texts: Sequence[str], module: Module, entry: str, known: Sequence[Stop]) -> None:
        self.module, self.known = module, {stop.name: stop for stop in known}
        self.reached = [module.symbols[name] for name in module.search([entry])]
        self.texts = texts
        self.never_returning = set(self.known)
        self.blocks = functools.cache(lambda name: blocks.blocks_of(module.symbols[name].body))
        self._module_of = functools.cache(Module) if len(texts) > 1 else lambda _: module
        self._constants_in = functools.cache(self._read_constants)
        self.users: dict[str, set[str]] = defaultdict(set)
        for symbol in self.reached:
            for name, _ in symbol.mentions:
                self.users[name].add(symbol.name)
        self.doomed: dict[str, set[Block]] = {}
        self._find_doomed()
        self.troublesome = self._find_troublesome()

    def _find_doomed(self) -> None:
        pending = {user for name in (_LINE, *self.known) for user in self.users[name]}
        while pending:
            symbol = self.module.symbols[pending.pop()]
            if symbol.is_function:
                self.doomed[symbol.name] = self._doomed_in(self.blocks(symbol.name))
                if self.blocks(symbol.name)[0] in self.doomed[symbol.name] and symbol.name not in self.never_returning:
                    self.never_returning.add(symbol.name)
                    pending |= self.users[symbol.name]

    def stop_in(self, block: Block) -> int | None:
        for at, found in enumerate(block.instructions):
            is_stop = _callee(found) in self.never_returning or found.operands and found.operands[0].names == (_LINE,)
            if is_stop and not found.is_conditional:
                return at
        return None

    def _may_leave(self, block: Block) -> bool:
        """What follows the call of a function that does not come back is no path, though it may look like a stop's."""
        for found in block.instructions[: self.stop_in(block)]:
            callee = self.module.symbols.get(_callee(found))
            is_end = callee and (callee.name.endswith("_last") or ".noreturn" in callee.text.partition("{")[0])
            if is_end or found.opcode in ("ret", "exit"):
                return True
        return False

    def _doomed_in(self, function: Sequence[Block]) -> set[Block]:
        ways_out = set(filter(self._may_leave, function))
        stopping = {block for block in function if self.stop_in(block) is not None} - ways_out
        may_stop = _leading_to(stopping, set())
        return may_stop - _leading_to(ways_out | (set(function) - may_stop), barred=stopping)

    def _find_troublesome(self) -> set[str]:
        """Gives the variables, the undefined functions, and all that leads to one or calls through a pointer."""
        found = {s.name for s in self.reached if s.kind in ("global", "const") and not s.name.startswith(_OF_NO_STATE)}
        found |= {s.name for s in self.reached if s.is_function and (s.calls_pointers or not s.defined)}
        found -= {*symbol_graph.PROVIDED, *self.never_returning}
        pending = list(found)
        while pending:
            new = self.users[pending.pop()] - found - self.never_returning
            found |= new
            pending += new
        return found

    def is_trouble(self, found: Instruction, *, shares_memory: bool) -> bool:
        callee = _callee(found)
        if callee and callee not in self.module.symbols and callee not in self.known:
            return True
        may_write = callee and callee not in ("vprintf", *self.never_returning) or found.opcode in ("st", "atom", "red")
        if shares_memory and may_write and found.space in ("", "global"):
            return True
        return any(name in self.troublesome for operand in found.operands for name in operand.names)

    def _ways_to_stops(self, start: Block) -> Iterator[list[Instruction]]:
        """The shortest comes first."""
        before: dict[Block, Block | None] = {start: None}
        pending = deque([start])
        while pending:
            block = pending.popleft()
            if (stop_at := self.stop_in(block)) is None:
                pending += [successor for successor in block.successors if successor not in before]
                before |= {successor: block for successor in block.successors if successor not in before}
                continue
            way = [block]
            while earlier := before[way[-1]]:
                way.append(earlier)
            yield [found for step in reversed(way[1:]) for found in step.instructions] + block.instructions[
                : stop_at + 1
            ]

    def _strings_beside(self, function: str) -> dict[str, str]:
        """Each text of PTX numbers its strings from the start."""
        symbol = self.module.symbols[function]
        own = self._module_of(next(text for text in self.texts if symbol.text in text)).symbols
        found = {name: _BYTES.search(own[name].text) for name, _ in symbol.mentions if name.startswith("$str")}
        contents = {name: bytes(map(int, match[1].split(","))) for name, match in found.items() if match}
        return {name: text.rstrip(b"\0").decode(errors="replace") for name, text in contents.items()}

    def _read_constants(self, function: str) -> _Values:
        """Gives the registers that are set once, to a constant."""
        instructions = self.module.symbols[function].body.instructions
        settings = Counter(name for found in instructions for target in found.operands[:1] for name in target.names)
        values = ChainMap[str, str | int | None]({}, dict(self._strings_beside(function)))
        for found in instructions:
            if found.opcode in ("mov", "cvta") and settings[found.operands[0].names[0]] == 1:
                _follow(found, values)
        return values

    def stop_after(self, function: Symbol, start: Block, given: _Values, depth: int = 0) -> Stop:
        """Gives the nearest stop in the user's code. One in the library, as for a full heap, says less."""
        ways = itertools.islice(self._ways_to_stops(start), 1 if depth > 1 else _MOST_WAYS)
        found = [self._stop_at_the_end(function, way, given, depth) for way in ways]
        library = headers.system().standard_dirs
        return next((stop for stop in found if not headers.is_under(stop.file, library)), found[0])

    def _stop_at_the_end(self, function: Symbol, way: list[Instruction], given: _Values, depth: int) -> Stop:
        """Works out what a stop would have said, by following the constants that are moved on the way."""
        values = ChainMap(dict(given), self._constants_in(function.name))
        for found in way:
            _follow(found, values)
        if (name := _callee(found)) in self.known:
            return self.known[name]
        if name and depth < len(self.never_returning):
            callee = self.module.symbols[name]
            arguments = found.operands[-1].names if found.operands[-1].is_list else ()
            passed = {own.name: values.get(at) for own, at in zip(callee.body.parameters, arguments, strict=False)}
            return self.stop_after(callee, self.blocks(name)[0], passed, depth + 1)
        message, file, line = (values.get(register) for register in (_MESSAGE, _FILE, _LINE))
        if isinstance(message, str) and isinstance(file, str) and isinstance(line, int):
            return Stop(message, file, line)
        return Stop("an error path was taken", symbols.short(function.name), 1)


def _cuts(paths: _Paths, function: Symbol, made: set[Stop], *, shares_memory: bool) -> list[editing.Change]:
    """Gives nothing unless a cut takes away something troublesome."""
    every_block, doomed = paths.blocks(function.name), paths.doomed[function.name]
    kept: set[Instruction] = set()
    endings: list[editing.Change] = []
    # A block that is reached only from inside a stop is a part of that stop, and stays as it is.
    seen, pending = {(every_block[0], False)}, [(every_block[0], False)]
    while pending:
        block, is_in_a_stop = pending.pop()
        stop_at = paths.stop_in(block)
        before_the_stop = block.instructions[:stop_at] if block in doomed and not is_in_a_stop else []
        troubles = (
            at for at, found in enumerate(before_the_stop) if paths.is_trouble(found, shares_memory=shares_memory)
        )
        if (trouble := next(troubles, None)) is not None:
            made.add(stop := paths.stop_after(function, block, {}))
            kept.update(block.instructions[:trouble])
            endings.append(((block.instructions[trouble].span[0],) * 2, stop.call))
        elif stop_at is not None and _callee(block.instructions[stop_at]):
            kept.update(block.instructions[: stop_at + 1])
            endings.append(((block.instructions[stop_at].span[1],) * 2, "trap;"))
        else:
            kept.update(block.instructions)
            following = {(later, is_in_a_stop or stop_at is not None) for later in block.successors} - seen
            seen |= following
            pending += following
    cut = [found for found in function.body.instructions if found not in kept]
    if not any(paths.is_trouble(found, shares_memory=shares_memory) for found in cut):
        return []
    return [*set(endings), *((found.span, "") for found in cut)]


def without_error_paths(
    texts: Sequence[str], module: Module, entry: str, known: Sequence[Stop], *, has_instances: bool
) -> tuple[tuple[str, ...], set[Stop]]:
    """`module` is that of the texts, and `known` are the stops that they call. Gives them, and the new stops."""
    made: set[Stop] = set()
    if not known and not any(_LINE in text for text in texts):
        return tuple(texts), made
    paths = _Paths(texts, module, entry, known)
    shares_memory = has_instances or any(not module.symbols[name].is_function for name in paths.troublesome)
    cut = {}
    for function in (module.symbols[name] for name in paths.doomed):
        if changes := _cuts(paths, function, made, shares_memory=shares_memory):
            cut[function.text] = editing.changed(function, changes)
    if not cut:
        return tuple(texts), set()
    return tuple(editing.with_symbols(text, lambda s: cut.get(s.text, s.text)) for text in texts), made
