"""The pass that gives each thread a heap of its own, in place of CUDA's, which all threads queue for.

Until here the code calls C's `malloc` and the like, which the optimiser and the points-to analysis both understand.
This pass redirects them to the allocator in heap.h, whose PTX becomes one more text of the kernel. The kernel gets room
for the thread's state in its frame, and sets that up first. Each `ret` of the kernel, and each `exit`, by which a stop
ends its thread, first gives the thread's blocks back.
"""

import functools
import re
from collections.abc import Sequence

from cppyy_cuda import disk_cache
from cppyy_cuda.frontend.index import prefetch
from cppyy_cuda.link.analysis.publishing import HEAP_FUNCTIONS
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stop_definitions import runtime_options
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL
from cppyy_cuda.rewrite.unit import Unit

HEAP = "cppyy_cuda_heap"  # The launch sets this variable to the address of the context's heap.
NOTE_STORE = f"{HEAP}_note_store"
_BEGIN, _END, _THREAD = f"{HEAP}_begin", f"{HEAP}_end", f"{HEAP}_thread"
_ON_DEMAND = frozenset({NOTE_STORE, f"{HEAP}_spare"})  # Earlier passes may have put in calls of these.
_THREAD_BYTES = 272
_REPLACEMENTS = {name: f"{HEAP}_{name}" for name in HEAP_FUNCTIONS} | {"memalign": f"{HEAP}_aligned_alloc"}
_ENTRY_POINTS = frozenset({_BEGIN, _END, *_ON_DEMAND, *_REPLACEMENTS.values()})
_SOURCE = f"#define CPPYY_CUDA_THREAD_BYTES {_THREAD_BYTES}\n#include <cppyy_cuda/heap.h>\n"
_RARE = HEAP_FUNCTIONS - {"malloc", "free"}


def expect(units: Sequence[Unit], target: Target) -> None:
    """Has the allocator compiled in the background, once on a machine, if these units look as if they allocate."""
    has_containers = any("allocator_traits" in unit.library.file.identifiers for unit in units)
    may_allocate = has_containers or any(unit.identifiers & {"new", "malloc", "calloc"} for unit in units)
    is_whole = any(unit.identifiers & _RARE for unit in units)
    if may_allocate and not disk_cache.has(_key(target, is_whole)):
        prefetch.begin(functools.partial(_allocator, target, is_whole))


def give_own_heaps(code: PtxCode, context: PassContext) -> PtxCode:
    """Makes a kernel that allocates or frees use the pool. Any other stays as it is."""
    module, roots = code.module, [context.kernel.entry, ADDRESS_TABLE_KERNEL]
    replaced = {name for name in HEAP_FUNCTIONS if name in module.symbols and not module.symbols[name].defined}
    reached = module.search(roots[:1]).keys() | (module.search(roots).keys() & (context.live or module.symbols))
    if not context.kernel.can_use_the_pool or replaced.isdisjoint(reached):
        return code
    used = {_BEGIN, _END, *(_REPLACEMENTS[name] for name in replaced), *(_ON_DEMAND & module.symbols.keys())}
    prefetch.wait()
    allocator, declarations = _only(used, _allocator(context.target, not _RARE.isdisjoint(replaced)))
    mention = re.compile(rf"(?<![\w$.%])(?:{'|'.join(replaced)})(?![\w$])")

    def redirected(symbol: Symbol) -> str:
        if not symbol.defined:
            return "" if symbol.name in replaced or symbol.name in _ENTRY_POINTS else symbol.text
        changes = _endings(symbol)
        if symbol.kind == "entry":
            changes.append(editing.at_start(symbol, _prologue(has_published=context.publishing.is_unwatched)))
        return mention.sub(lambda name: _REPLACEMENTS[name[0]], editing.changed(symbol, changes))

    texts = (editing.declaring(editing.with_symbols(text, redirected), declarations) for text in code.texts)
    return code.edited([*texts, allocator])


def _only(names: set[str], text: str) -> tuple[str, list[str]]:
    """Gives the allocator's text without the functions that these do not reach, and its entry points' declarations.

    The other functions would only cost the assembler time.
    """
    module = Module(text)
    reached = module.search(names)
    kept = editing.with_symbols(text, lambda each: each.text if each.name in reached or not each.is_function else "")
    prototypes = (module.symbols[name].prototype for name in sorted(_ENTRY_POINTS & reached.keys()))
    return kept, [f".extern {prototype.removeprefix('.visible')};" for prototype in prototypes]


def _prologue(*, has_published: bool) -> str:
    return f""".local .align 16 .b8 {_THREAD}[{_THREAD_BYTES}];
        {{ .reg .b64 at; .param .b64 state; .param .b32 flag; mov.u64 at, {_THREAD};
        st.param.b64 [state], at; st.param.b32 [flag], {int(has_published)}; call {_BEGIN}, (state, flag); }}"""


def _endings(function: Symbol) -> list[editing.Change]:
    """Gives the edits that put a call of `_END` before each instruction that ends the thread, under the same guard."""
    if not function.is_function or not (function.kind == "entry" or "exit" in function.text):
        return []
    opcodes = ("exit", "ret") if function.kind == "entry" else ("exit",)
    return [
        ((each.span[0],) * 2, f"{each.guard and '@'}{each.guard} call {_END}, ();\n")
        for each in function.body.instructions
        if each.opcode in opcodes
    ]


def releasing_at_stops(text: str, linkage: str = ".extern") -> str:
    """Gives PTX whose stops give the thread's blocks back. `linkage` is that of the allocator's functions in it."""
    text = editing.with_symbols(text, lambda symbol: editing.changed(symbol, _endings(symbol)))
    return editing.declaring(text, [f"{linkage} .func {_END}();"])


def _key(target: Target, is_whole: bool) -> str:
    return disk_cache.key("allocator", is_whole, runtime_options(target), compiler.identity())


def _allocator(target: Target, is_whole: bool) -> str:
    """Gives the PTX of heap.h, whose own stops give the blocks back too. Each of its symbols has `HEAP` in its name.

    Unless it `is_whole`, it lacks the `_RARE` functions.
    """
    source = "#define CPPYY_CUDA_WHOLE_HEAP\n" * is_whole + _SOURCE

    def compiled() -> str:
        text = (
            compiler.code_of(source, runtime_options(target), is_quick=True)
            .decode("latin-1")
            .replace("_ZN10cppyy_cuda", f"_ZN{len(HEAP)}{HEAP}")
        )
        return releasing_at_stops(text, ".visible")

    return disk_cache.remembered(_key(target, is_whole), compiled)
