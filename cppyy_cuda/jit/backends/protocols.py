"""The types of Numba's objects, for annotations.

Numba and numba-cuda each have their own copy of the compiler, with classes of the same names that share no base. So
their objects are described here by structure. Each protocol lists the members that this package relies on.

Two families need no protocol: Numba's types (`numba.types.Type`), which both copies share, and llvmlite's values,
types and builder (`llvmlite.ir.Value`, `Type` and `IRBuilder`).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from inspect import Signature
from types import FunctionType
from typing import Any, Protocol

from llvmlite import ir
from numba import types

# Major and minor version. numba-cuda may add a third item, the suffix of an architecture such as sm_90a.
ComputeCapability = tuple[Any, ...]
# Keyword arguments of `cuda.jit`, whose types depend on their names.
JitOptions = Mapping[str, Any]


class IRLoc(Protocol):
    """A place in the user's Python source."""

    filename: str
    line: int


class IRVar(Protocol):
    """A variable of Numba's IR. `x.2` is a version of the Python variable `x`, and `$4call` is a temporary."""

    name: str
    loc: IRLoc
    scope: Any


class IRNode(Protocol):
    """An expression or a statement of Numba's IR. Which further fields it has depends on its `body.kind`."""

    loc: IRLoc

    def list_vars(self) -> list[IRVar]: ...
    def __getattr__(self, field: str) -> Any: ...
    def __setattr__(self, field: str, value: object) -> None: ...


class IRStmt(IRNode, Protocol):
    """A statement of Numba's IR. Only assignments and stores have a `target`."""

    target: IRVar


class IRBlock(Protocol):
    """A basic block, whose last statement is its terminator."""

    body: list[IRStmt]
    terminator: IRStmt
    loc: IRLoc
    scope: Any

    def insert_before_terminator(self, statement: IRStmt) -> None: ...


class FunctionIR(Protocol):
    """The IR of one Python function, as basic blocks by their labels."""

    blocks: dict[int, IRBlock]
    func_id: Any
    _definitions: object


class CallSignature(Protocol):
    """The types that inference has chosen for one call. `recvr` is the type of a bound method's object."""

    return_type: types.Type
    args: tuple[types.Type, ...]
    recvr: types.Type | None
    pysig: Signature | None


class TypingContext(Protocol):
    """Answers the questions of type inference."""

    def resolve_function_type(
        self, callee: types.Type | str, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> CallSignature | None: ...
    def resolve_value_type(self, value: object) -> types.Type: ...
    def can_convert(self, source: types.Type, target: types.Type) -> Any: ...
    def unify_pairs(self, first: types.Type, second: types.Type) -> types.Type | None: ...
    def unify_types(self, *alternatives: types.Type) -> types.Type | None: ...


class CodeLibrary(Protocol):
    """The compiled code of one function, with the files that it must be linked with."""

    def add_linking_file(self, file: object) -> None: ...
    def get_function(self, name: str) -> ir.Function: ...
    def get_asm_str(self, cc: ComputeCapability | None = None) -> str: ...
    def get_lto_ptx(self, cc: ComputeCapability | None = None) -> str: ...
    def get_ltoir(self, cc: ComputeCapability | None = None) -> bytes: ...
    def get_cubin(self, cc: ComputeCapability | None = None) -> Any: ...
    def get_cufunc(self) -> Any: ...
    def __getattr__(self, private_name: str) -> Any: ...
    def __setattr__(self, private_name: str, value: object) -> None: ...


class TargetContext(Protocol):
    """Knows how one target represents each type in LLVM IR, and how it lowers each operation."""

    typing_context: TypingContext
    active_code_library: CodeLibrary
    special_ops: dict[str, Callable[..., ir.Value]]
    call_conv: Any
    data_model_manager: Any

    def make_tuple(self, builder: ir.IRBuilder, ty: types.Type, items: Sequence[ir.Value]) -> ir.Value: ...
    def get_value_type(self, ty: types.Type) -> ir.Type: ...
    def get_data_type(self, ty: types.Type) -> ir.Type: ...
    def get_abi_sizeof(self, ty: ir.Type) -> int: ...
    def get_abi_alignment(self, ty: ir.Type) -> int: ...
    def create_module(self, name: str) -> ir.Module: ...
    def subtarget(self, **changes: object) -> "TargetContext": ...
    def push_code_library(self, library: CodeLibrary) -> AbstractContextManager[None]: ...
    def get_dummy_value(self) -> ir.Value: ...
    def get_constant(self, ty: types.Type, value: object) -> ir.Value: ...
    def get_constant_generic(self, builder: ir.IRBuilder, ty: types.Type, value: object) -> ir.Value: ...
    def cast(self, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: types.Type) -> ir.Value: ...
    def unpack_value(self, builder: ir.IRBuilder, ty: types.Type, address: ir.Value) -> ir.Value: ...
    def add_dynamic_addr(self, builder: ir.IRBuilder, address: int, info: str) -> ir.Value: ...
    def add_linking_libs(self, libraries: Iterable[CodeLibrary]) -> None: ...
    def install_registry(self, registry: object) -> None: ...
    def declare_function(self, module: ir.Module, description: object) -> ir.Function: ...
    def get_function(self, function: types.Type | str, signature: CallSignature) -> Callable[..., ir.Value]: ...
    def get_arg_packer(self, argument_types: Sequence[types.Type]) -> Any: ...
    def make_array(self, ty: types.Array) -> Callable[..., Any]: ...
    def make_helper(self, builder: ir.IRBuilder, ty: types.Type, value: ir.Value) -> Any: ...
    def populate_array(self, array: object, **members: object) -> None: ...


class CompilerState(Protocol):
    """What Numba's passes hand to each other. The two maps are filled by type inference."""

    func_ir: FunctionIR
    args: tuple[types.Type, ...]
    typemap: dict[str, types.Type]
    calltypes: dict[IRNode, CallSignature]
    return_type: types.Type
    targetctx: TargetContext


class FunctionLowering(Protocol):
    """Numba's `Lower`, which is writing the LLVM IR of one function. `loc` is that of the current statement."""

    builder: ir.IRBuilder
    entry_block: ir.Block
    context: TargetContext
    library: CodeLibrary
    loc: IRLoc
    flags: Any
    fnargs: Any  # These are the values of its arguments, by their positions.
    fndesc: Any
    func_ir: Any
    post_lower: Callable[[], None]

    def typeof(self, name: str) -> types.Type: ...
    def loadvar(self, name: str) -> ir.Value: ...


class TypeofContext(Protocol):
    """Says why `typeof` is asked: `purpose.name` is "argument" or "constant"."""

    purpose: Any


class BoxingContext(Protocol):
    """What converts a value to or from a Python object in a CPU function's wrapper."""

    context: TargetContext
    builder: ir.IRBuilder
    pyapi: Any


class Dispatcher(Protocol):
    """What `cuda.jit` or `njit` makes of a function: it compiles one overload for each list of argument types."""

    py_func: FunctionType
    targetoptions: dict[str, Any]
    overloads: dict[tuple[types.Type, ...], Any]

    def __call__(self, *arguments: object) -> Any: ...
    def __getitem__(self, configuration: object) -> Callable[..., None]: ...
    def __getattr__(self, private_name: str) -> Any: ...


class NumbaKernel(Protocol):
    """One overload of a kernel, compiled for these argument types."""

    library: CodeLibrary
    argument_types: tuple[types.Type, ...]
    cooperative: bool
    entry_name: str
    shared_mem_per_block: int
    launch: Callable[..., None]
    _prepare_args: Callable[..., None]

    def bind(self) -> None: ...
    def _reduce_states(self) -> dict[str, object]: ...


class NumbaLinker(Protocol):
    """numba-cuda's wrapper of nvJitLink. With `lto` it takes LTO-IR as well as PTX."""

    lto: bool
    lineinfo: bool
    linker: object
    complete: Callable[[], object]
    get_linked_ptx: Callable[[], bytes]
    _get_linker_options: Callable[[bool], Any]
    _object_codes: Sequence[Any]
    _info_log: str
    _complete: bool

    def add_ptx(self, code: bytes, name: str = ..., /) -> None: ...
    def add_ltoir(self, code: bytes, name: str = ..., /) -> None: ...
