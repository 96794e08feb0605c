"""Writes small modules of LTO-IR that no source gives: the storage of variables, and wrappers around finished PTX.

Each is built as LLVM IR with llvmlite, and compiled by NVVM for the architecture `arch`.
"""

from collections.abc import Mapping, Sequence

from llvmlite import ir

from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit.backends.numba_cuda import linking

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


def constants_as_ltoir(values: Mapping[str, bytes], alignment: int, arch: str) -> bytes:
    """Returns a module that defines constants with these names and bytes, which the optimiser may fold."""
    module = linking.empty_module()
    for name, value in values.items():
        variable = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(value)), name, addrspace=1)
        variable.initializer, variable.align = variable.value_type(bytearray(value)), alignment
        variable.global_constant = True
    return linking.ltoir_of(str(module), arch)


def _in_a_register(ty: ir.Type) -> ir.Type:
    """Returns the type in which PTX passes a value: 64 bits for a pointer, and at least 32 for an integer."""
    if isinstance(ty, ir.PointerType):
        return ir.IntType(64)
    widened = ir.IntType(32) if isinstance(ty, ir.IntType) and ty.width < 32 else ty
    if str(widened) not in _IN_ASSEMBLY:
        raise CompileError("One module of LTO-IR can take and give only numbers and pointers. Use its PTX, or export.")
    return widened


def assembly_as_ltoir(
    signature: ir.FunctionType, name: str, inner: str, sizes: Sequence[int], ptx: str, arch: str
) -> bytes:
    """Returns a module that holds `ptx` as assembly, and a function `name` that calls its function `inner`.

    `sizes` are the bytes of the result, if there is one, and of each parameter of `inner`. Raises `CompileError` unless
    all are numbers or pointers.
    """
    module = linking.empty_module()
    function = ir.Function(module, signature, name)
    builder, returned = ir.IRBuilder(function.append_basic_block()), signature.return_type
    results = [] if returned == ir.VoidType() else [_in_a_register(returned)]
    arguments = []
    for argument in function.args:
        convert = builder.ptrtoint if isinstance(argument.type, ir.PointerType) else builder.zext
        register = _in_a_register(argument.type)
        arguments.append(argument if register == argument.type else convert(argument, register))
    forms = [_IN_ASSEMBLY[str(ty)] for ty in (*results, *(argument.type for argument in arguments))]
    lines = [f".param .b{8 * size} p{at};" for at, size in enumerate(sizes)]
    lines += [f"st.param.{form[1]} [p{at}], ${at};" for at, form in enumerate(forms) if at >= len(results)]
    passed = ", ".join(f"p{at}" for at in range(len(results), len(forms)))
    lines.append(f"call (p0), {inner}, ({passed});" if results else f"call {inner}, ({passed});")
    lines += [f"ld.param.{forms[0][1]} $0, [p0];" for _ in results]
    constraints = [f"={form[0]}" if at < len(results) else form[0] for at, form in enumerate(forms)]
    called = ir.FunctionType(results[0] if results else returned, [argument.type for argument in arguments])
    text = "{ " + " ".join(lines) + " }"
    value = builder.asm(called, text, ",".join([*constraints, "~{memory}"]), arguments, side_effect=True)
    if not results:
        builder.ret_void()
    elif results[0] == returned:
        builder.ret(value)
    else:
        builder.ret((builder.inttoptr if isinstance(returned, ir.PointerType) else builder.trunc)(value, returned))
    return with_assembly(module, ptx, arch)


def with_assembly(module: ir.Module, ptx: str, arch: str) -> bytes:
    """Compiles a module, with `ptx` added to it as module-level assembly."""
    escaped = (line.replace("\\", "\\5C").replace('"', "\\22") for line in ptx.splitlines())
    return linking.ltoir_of("\n".join([str(module), *(f'module asm "{line}"' for line in escaped)]), arch)
