"""The pass that cuts error paths: code that can only end in a stop, where it needs the host or touches shared state.

Libraries often format a message, log it or set a flag before they throw or abort. That code may be undefined on the
device or write a global, and the whole kernel would be refused for it. But a thread that gets there stops anyway, so it
may as well stop at once.

The pass finds the *doomed* basic blocks, from which every path leads to a stop, by backward reachability. A function
whose first block is doomed never returns, so its calls count as stops too, to a fixed point. The first *troublesome*
instruction of a doomed block is then replaced by a stop, and all that only it led to is removed. Constant propagation
along the path finds the message, file and line that the original stop would have had.

A plain store is no trouble, as it may be a status that the host reads after the stop. The points-to analysis is told
of these `doomed_stores`, and refuses no kernel for one.
"""

import functools
import itertools
import os
import re
from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Iterator, MutableMapping, Sequence

from cppyy_cuda import graphs
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.program import FAILURE
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.ptx import blocks, editing, symbol_graph
from cppyy_cuda.ptx.blocks import Block
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

# A stop in the C++ begins by moving its arguments to registers of these names: see fail.h.
_MESSAGE, _FILE, _LINE = "cppyy_cuda_message", "cppyy_cuda_file", "cppyy_cuda_line"
_MOST_PATHS = 16
_STORES = ("st", "atom", "red")
_BYTES = re.compile(r"=\s*\{([\d\s,]*)\}")
_Values = MutableMapping[str, str | int | None]  # Each register holds a string, a number, or None for what is unknown.


def cut(code: PtxCode, context: PassContext) -> PtxCode:
    """Replaces the troublesome part of each error path by a stop. A path with no trouble stays as it is."""
    module = code.module
    if not _can_stop(code):
        return code
    paths = _ErrorPaths(code, context.kernel.entry)
    has_variables = any(not module.symbols[name].is_function for name in paths.troublesome)
    shares_memory = has_variables or bool(context.kernel.arguments)
    new_stops: set[Stop] = set()
    new_texts = {}
    for function in (module.symbols[name] for name in paths.doomed):
        if changes := _cuts(paths, function, new_stops, shares_memory=shares_memory):
            new_texts[function.text] = editing.changed(function, changes)
    if not new_texts:
        return code
    texts = (editing.with_symbols(text, lambda symbol: new_texts.get(symbol.text, symbol.text)) for text in code.texts)
    return code.edited(texts, new_stops)


def doomed_stores(code: PtxCode, entry: str) -> frozenset[tuple[str, tuple[int, int]]]:
    """Gives the function and the span of each store or atomic operation after which a thread can only stop."""
    if not _can_stop(code):
        return frozenset()
    doomed = _ErrorPaths(code, entry).doomed
    each = ((name, each) for name in doomed for block in doomed[name] for each in block.instructions)
    return frozenset((name, instruction.span) for name, instruction in each if instruction.opcode in _STORES)


def _can_stop(code: PtxCode) -> bool:
    mentions = (name for symbol in code.module.symbols.values() for name, _ in symbol.mentions)
    return bool(code.stops) or _LINE in mentions


def _callee(instruction: Instruction) -> str:
    """Gives the function or register that an instruction calls, or nothing if it is no call."""
    if instruction.opcode != "call":
        return ""
    return instruction.operands[1 if instruction.operands[0].is_list else 0].names[0]


def _propagate(instruction: Instruction, values: _Values) -> None:
    """Updates the known values for one instruction. Only moves, and loads and stores of parameters, pass one on."""
    if len(instruction.operands) < 2 or not instruction.operands[0].names or instruction.opcode == "call":
        return
    target, source, *_ = instruction.operands
    if instruction.opcode in ("mov", "cvta") or instruction.space == "param":
        values[target.names[0]] = values.get(source.names[0]) if source.names else source.number
    elif not target.is_address:
        values[target.names[0]] = None


def _leading_to(goals: set[Block], barred: set[Block]) -> set[Block]:
    """Gives the blocks that have a path to one of the goals, through none that is barred."""
    return graphs.reachable(goals, lambda block: block.predecessors, barred)


class _ErrorPaths:
    """The analysis of one kernel: its `doomed` blocks, by function, and its `troublesome` symbols."""

    def __init__(self, code: PtxCode, entry: str) -> None:
        self.texts, self.module = code.texts, code.module
        self.known = {stop.name: stop for stop in code.stops}
        self.reached = [self.module.symbols[name] for name in self.module.search([entry])]
        self.never_returning = set(self.known)
        # These caches go with this object, and have at most an entry for each function or text of the kernel.
        self.blocks = functools.cache(lambda name: blocks.blocks_of(self.module.symbols[name].body))
        self._module_of = functools.cache(Module) if len(self.texts) > 1 else lambda _: self.module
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
        """Gives the index of the instruction at which the block is sure to begin a stop, if it has one."""
        for at, instruction in enumerate(block.instructions):
            is_mark = instruction.operands and instruction.operands[0].names == (_LINE,)
            if (is_mark or _callee(instruction) in self.never_returning) and not instruction.guard:
                return at
        return None

    def _may_leave(self, block: Block) -> bool:
        """Says whether a thread may leave the function in this block other than by a stop.

        That includes the call of a `.noreturn` function that is not known to stop. The compiler puts nothing after
        such a call, so the text runs on into whatever block is next, which may look like a path to a stop.
        """
        for instruction in block.instructions[: self.stop_in(block)]:
            callee = self.module.symbols.get(_callee(instruction))
            if callee and callee.is_noreturn or instruction.opcode in ("ret", "exit"):
                return True
        return False

    def _doomed_in(self, function: Sequence[Block]) -> set[Block]:
        exits = set(filter(self._may_leave, function))
        stopping = {block for block in function if self.stop_in(block) is not None} - exits
        may_stop = _leading_to(stopping, set())
        return may_stop - _leading_to(exits | (set(function) - may_stop), barred=stopping)

    def _find_troublesome(self) -> set[str]:
        """Gives the variables, the undefined functions, and all that leads to one or calls through a pointer."""
        variables = {s.name for s in self.reached if s.kind in ("global", "const") and not s.is_compiler_constant}
        functions = {s.name for s in self.reached if s.is_function and (s.calls_pointers or not s.defined)}
        troublesome = (variables | functions) - {FAILURE, *symbol_graph.PROVIDED, *self.never_returning}
        return graphs.reachable(troublesome, self.users.__getitem__, self.never_returning)

    def is_trouble(self, instruction: Instruction, *, shares_memory: bool) -> bool:
        """Says whether a kernel could be refused for an instruction. If threads share memory, any call may be one."""
        callee = _callee(instruction)
        if callee and callee not in self.module.symbols and callee not in self.known:
            return True
        if shares_memory and callee and callee != "vprintf" and callee not in self.never_returning:
            return True
        return any(name in self.troublesome for operand in instruction.operands for name in operand.names)

    def _paths_to_stops(self, start: Block) -> Iterator[list[Instruction]]:
        """Gives the instructions of one path to each stop that a block leads to, shortest first."""
        before: dict[Block, Block | None] = {start: None}
        pending = deque([start])
        while pending:
            block = pending.popleft()
            if (stop_at := self.stop_in(block)) is None:
                pending += [successor for successor in block.successors if successor not in before]
                before |= {successor: block for successor in block.successors if successor not in before}
                continue
            backwards = [block]
            while earlier := before[backwards[-1]]:
                backwards.append(earlier)
            on_the_way = [instruction for step in reversed(backwards[1:]) for instruction in step.instructions]
            yield on_the_way + block.instructions[: stop_at + 1]

    def _strings_of(self, function: str) -> dict[str, str]:
        """Gives the string literals that a function mentions. Each text of PTX numbers its own from the start."""
        symbol = self.module.symbols[function]
        own = self._module_of(next(text for text in self.texts if symbol.text in text)).symbols
        literals = (own[name] for name, _ in symbol.mentions if name in own and own[name].is_string_literal)
        initialisers = {literal.name: _BYTES.search(literal.text) for literal in literals}
        contents = {name: bytes(map(int, match[1].split(","))) for name, match in initialisers.items() if match}
        return {name: text.rstrip(b"\0").decode(errors="replace") for name, text in contents.items()}

    def _read_constants(self, function: str) -> _Values:
        """Gives the registers that are assigned once, and a constant."""
        instructions = self.module.symbols[function].body.instructions
        assignments = Counter(name for each in instructions for target in each.operands[:1] for name in target.names)
        values = ChainMap[str, str | int | None]({}, dict(self._strings_of(function)))
        for instruction in instructions:
            if instruction.opcode in ("mov", "cvta") and assignments[instruction.operands[0].names[0]] == 1:
                _propagate(instruction, values)
        return values

    def stop_after(self, function: Symbol, start: Block, given: _Values, depth: int = 0) -> Stop:
        """Gives the stop that a doomed block leads to. `given` has the known values of the function's parameters.

        The nearest in the user's code is preferred, as one in the standard library, say for a full heap, tells less.
        If the user has others there, the code that would choose is cut too, so the message names them all.
        """
        paths = itertools.islice(self._paths_to_stops(start), 1 if depth > 1 else _MOST_PATHS)
        stops = [self._stop_at_the_end(function, path, given, depth) for path in paths]
        library = headers.system().standard_dirs
        first, *others = dict.fromkeys(stop for stop in stops if not headers.is_under(stop.file, library)) or stops[:1]
        also = "".join(f", or else {os.path.basename(each.file)}:{each.line}: {each.message}" for each in others)
        return first._replace(message=first.message + also)

    def _stop_at_the_end(self, function: Symbol, path: list[Instruction], given: _Values, depth: int) -> Stop:
        """Works out what the stop at the end of a path would have said, following it into a callee if need be."""
        values = ChainMap(dict(given), self._constants_in(function.name))
        for instruction in path:
            _propagate(instruction, values)
        last = path[-1]
        if (name := _callee(last)) in self.known:
            return self.known[name]
        if name and depth < len(self.never_returning):
            callee = self.module.symbols[name]
            arguments = last.operands[-1].names if last.operands[-1].is_list else ()
            passed = {own.name: values.get(at) for own, at in zip(callee.body.parameters, arguments, strict=False)}
            return self.stop_after(callee, self.blocks(name)[0], passed, depth + 1)
        message, file, line = (values.get(register) for register in (_MESSAGE, _FILE, _LINE))
        if isinstance(message, str) and isinstance(file, str) and isinstance(line, int):
            return Stop(message, file, line)
        return Stop("an error path was taken", symbols.short(function.name))


def _cuts(paths: _ErrorPaths, function: Symbol, new_stops: set[Stop], *, shares_memory: bool) -> list[editing.Change]:
    """Gives the edits to one function, or none if they would remove no trouble. Adds their stops to `new_stops`."""
    entry_block, doomed = paths.blocks(function.name)[0], paths.doomed[function.name]
    kept: set[Instruction] = set()
    endings: list[editing.Change] = []
    # A block that is reached only from inside a stop is a part of that stop, and stays as it is.
    seen, pending = {(entry_block, False)}, [(entry_block, False)]
    while pending:
        block, is_in_a_stop = pending.pop()
        stop_at = paths.stop_in(block)
        before_the_stop = block.instructions[:stop_at] if block in doomed and not is_in_a_stop else []
        troubles = (
            at for at, each in enumerate(before_the_stop) if paths.is_trouble(each, shares_memory=shares_memory)
        )
        if (trouble := next(troubles, None)) is not None:
            new_stops.add(stop := paths.stop_after(function, block, {}))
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
    removed = [instruction for instruction in function.body.instructions if instruction not in kept]
    if not any(paths.is_trouble(instruction, shares_memory=shares_memory) for instruction in removed):
        return []
    return [*set(endings), *((instruction.span, "") for instruction in removed)]
