"""Writes small modules of LTO-IR that no source gives: the storage of variables, and wrappers around finished PTX.

Each is built as LLVM IR with llvmlite, and compiled by NVVM for the architecture `arch`.
"""

import re
from collections.abc import Mapping, Sequence

from llvmlite import ir

from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit.backends.numba_cuda import linking
from cppyy_cuda.jit.kernel import lifting
from cppyy_cuda.ptx import inlining, symbol_graph
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

# Each type has its letter in inline assembly, and its name in PTX.
_IN_ASSEMBLY = {"i32": ("r", "b32"), "i64": ("l", "b64"), "float": ("f", "f32"), "double": ("d", "f64")}


def variables_as_ltoir(sizes: Mapping[str, int], alignment: int, arch: str) -> bytes:
    """Returns a module that defines device variables with these names and sizes in bytes.

    They are marked as used and as initialised from outside, so that the optimiser cannot take them for zeros.
    """
    module = linking.empty_module()
    pointer, variables = ir.IntType(8).as_pointer(), []
    for name, size in sizes.items():
        variable = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), size), name, addrspace=1)
        variable.initializer, variable.align = variable.value_type(None), alignment
        variables.append(
            ir.FormattedConstant(pointer, f"addrspacecast ({variable.type} {variable.get_reference()} to i8*)")
        )
    used = ir.GlobalVariable(module, ir.ArrayType(pointer, len(variables)), "llvm.used")
    used.initializer, used.linkage, used.section = used.value_type(variables), "appending", "llvm.metadata"
    text = str(module).replace("addrspace(1) global", "addrspace(1) externally_initialized global")
    return linking.ltoir_of(text, arch)


def _in_a_register(ty: ir.Type) -> ir.Type:
    """Returns the type in which PTX passes a value: 64 bits for a pointer, and at least 32 for an integer."""
    if isinstance(ty, ir.PointerType):
        return ir.IntType(64)
    widened = ir.IntType(32) if isinstance(ty, ir.IntType) and ty.width < 32 else ty
    if str(widened) not in _IN_ASSEMBLY:
        raise CompileError("One module of LTO-IR can take and give only numbers and pointers. Use its PTX, or export.")
    return widened


def _escaped(text: str) -> str:
    """Returns text as it is written between LLVM's quotes."""
    return text.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A")


def _call_of(inner: Symbol, kinds: Sequence[str]) -> str:
    """Returns inline assembly that calls a function of PTX. `kinds` are the types of its result and its parameters."""
    results, parameters = inner.body.results, inner.body.parameters
    lines = [f".param .b{8 * parameter.size} p{at};" for at, parameter in enumerate((*results, *parameters))]
    lines += [f"st.param.{kind} [p{at}], ${at};" for at, kind in enumerate(kinds) if at >= len(results)]
    passed = ", ".join(f"p{at}" for at in range(len(results), len(kinds)))
    lines.append(f"call (p0), {inner.name}, ({passed});" if results else f"call {inner.name}, ({passed});")
    lines += [f"ld.param.{kinds[0]} $0, [p0];" for _ in results]
    return "{ " + " ".join(lines) + " }"


def _as_assembly(
    builder: ir.IRBuilder, inner: Symbol, arguments: Sequence[ir.Value], result: ir.Type
) -> tuple[ir.Value, bool]:
    """Emits a function of PTX as inline assembly. Gives its result, and whether it is called rather than copied."""
    results = [] if result == ir.VoidType() else [result]
    forms = [_IN_ASSEMBLY[str(ty)] for ty in (*results, *(argument.type for argument in arguments))]
    bits = [int(form[1][1:]) for form in forms]
    copy = inlining.as_assembly(inner.text, inner.name, bits[len(results) :], bits[0] if results else 0)
    text = copy or _call_of(inner, [form[1] for form in forms])
    constraints = [f"={form[0]}" if at < len(results) else form[0] for at, form in enumerate(forms)]
    called = ir.FunctionType(result, [argument.type for argument in arguments])
    assembly = ir.InlineAsm(called, _escaped(text), ",".join([*constraints, "~{memory}"]), side_effect=True)
    # It may have a barrier or a warp's shuffle.
    return builder.call(assembly, arguments, attrs=("convergent",)), copy is None


def _define_entry(function: ir.Function, inner: Symbol) -> bool:
    """Gives an LLVM function the meaning of a function of PTX, and says whether it calls that rather than copy it."""
    builder, returned = ir.IRBuilder(function.append_basic_block()), function.ftype.return_type
    result = returned if returned == ir.VoidType() else _in_a_register(returned)
    arguments = []
    for argument in function.args:
        convert = builder.ptrtoint if isinstance(argument.type, ir.PointerType) else builder.zext
        register = _in_a_register(argument.type)
        arguments.append(argument if register == argument.type else convert(argument, register))
    value, is_called = lifting.lifted(inner.body, builder, arguments, result), False
    if value is None:
        value, is_called = _as_assembly(builder, inner, arguments, result)
    if returned == ir.VoidType():
        builder.ret_void()
    elif result == returned:
        builder.ret(value)
    else:
        builder.ret((builder.inttoptr if isinstance(returned, ir.PointerType) else builder.trunc)(value, returned))
    return is_called


def functions_as_ltoir(signatures: Mapping[str, ir.FunctionType], ptx: str, arch: str) -> bytes:
    """Returns a module in which the linker sees only these functions of `ptx`, which has no header.

    Each has its body lifted or as inline assembly, so it can be inlined. All else stays PTX, with the first
    function's name added to each symbol. So nothing in it can be merged with another module's function of the same
    name, as the linker would do to inline functions and templates. Raises `CompileError` unless the functions take and
    give only numbers and pointers.
    """
    own = [name for name, symbol in Module(ptx).symbols.items() if symbol.defined]
    renaming = re.compile(rf"(?<![\w$.%])({'|'.join(map(re.escape, own))})(_param_\d+)?(?![\w$])")
    suffix = f"_in_{min(signatures)}"
    text = renaming.sub(lambda match: f"{match[1]}{suffix}{match[2] or ''}", ptx.replace(".visible ", ""))
    hidden, module, roots = Module(text), linking.empty_module(), []
    for name, signature in signatures.items():
        inner = hidden.symbols[name + suffix]
        is_called = _define_entry(ir.Function(module, signature, name), inner)
        roots += [inner.name] if is_called else [mention for mention, _ in inner.mentions if mention != inner.name]
    needed = hidden.search(roots)
    items = ((item, symbol_graph.symbol_in(item, {})) for item in symbol_graph.items(text))
    return with_assembly(module, "".join(item for item, symbol in items if symbol and symbol.name in needed), arch)


def with_assembly(module: ir.Module, ptx: str, arch: str) -> bytes:
    """Compiles a module, with `ptx` added to it as module-level assembly."""
    lines = (f'module asm "{_escaped(line)}"' for line in ptx.splitlines())
    return linking.ltoir_of("\n".join([str(module), *lines]), arch)
