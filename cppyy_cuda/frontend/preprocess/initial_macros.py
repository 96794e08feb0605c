"""The predefined macros with which code is preprocessed for the device.

The preprocessor runs with `-undef`, and is given these in their place. They are the host's own, so that code takes the
branches that it took there, except for those of number types that the device lacks. GCC, NVRTC and Cling are each
asked for theirs once, and the answers are merged in three ways: for the standard library, for a library's source files,
and for the journal. docs/support.md lists the macros that differ from the host's.
"""

import functools
import re
from collections.abc import Iterable, Sequence

from cppyy_cuda import disk_cache
from cppyy_cuda.frontend.outline import outliner
from cppyy_cuda.frontend.preprocess import preprocessor, processor_macros
from cppyy_cuda.frontend.preprocess.facts import Fact
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling

Macros = dict[str, str]  # Each name has the whole line that defines it.

# The device has none of these types of numbers.
_MISSING_TYPES = re.compile(
    r"__(?:(?:SIZEOF_)?FLOAT(?:80|128)|B?FLT\d+X?_\w+|DEC(?:\d+|_EVAL|IMAL_BID)_\w+|BITINT_MAXWIDTH|seg_[fg]s)(?:__)?"
)
# To the user's code the device's compiler is the GCC whose headers it reads, where Cling says that it is Clang.
_IDENTITY = re.compile(r"__(?:clang\w*|llvm|GNU[CG]\w*|VERSION|GXX_ABI_VERSION)(?:__)?")
_LONG_DOUBLE = re.compile(r"__(?:LDBL_\w+|DECIMAL_DIG__)")
_UNWINDING = ("__cpp_exceptions", "__EXCEPTIONS", "__cpp_rtti", "__GXX_RTTI")
_OF_CLING_ALONE = ("__CLING__", "__FAST_MATH__", "__CHAR_UNSIGNED__", "__OPTIMIZE__", "__STRICT_ANSI__", "_REENTRANT")
_OF_NVRTC_ALONE = """__CUDA_ARCH__ __CUDA_ARCH_LIST__ __CUDA_ARCH_SPECIFIC__ __CUDA_ARCH_FAMILY_SPECIFIC__
__CUDA_ARCH_FEAT_SM90_ALL __CUDA_ARCH_FEAT_SM100_ALL __CUDA_ARCH_FEAT_SM120_ALL""".split()
# NVRTC has read these headers of CUDA's before it starts.
_CUDA_GUARDS = """__HOST_DEFINES_H__ __VECTOR_TYPES_H__ __VECTOR_FUNCTIONS_H__ __DRIVER_TYPES_H__ __BUILTIN_TYPES_H__
__DEVICE_TYPES_H__ __DEVICE_LAUNCH_PARAMETERS_H__ __CUDA_RUNTIME_H__ __CUDA_RUNTIME_API_H__""".split()
# Both NVRTC 12.9 and the prelude have these, so a library may take the code that uses them.
BUILT_INS = """__builtin_COLUMN __builtin_FILE __builtin_FUNCTION __builtin_LINE __builtin_addressof
__builtin_assume_aligned __builtin_bit_cast __builtin_expect __builtin_source_location __builtin_unreachable
__builtin_is_constant_evaluated __builtin_add_overflow __builtin_sub_overflow __builtin_mul_overflow
__has_unique_object_representations __is_aggregate __is_class __is_enum __is_final __is_function __is_pod
__is_trivially_copyable __make_integer_seq __remove_cv __remove_cvref __remove_pointer __remove_reference""".split()
CUDA_KEYWORDS = """__host__ __device__ __global__ __constant__ __managed__ __shared__ __forceinline__ __launch_bounds__
__cluster_dims__ __align__ __grid_constant__""".split()


def defining(name: str, value: str) -> Macros:
    """Gives the one macro `name`, with this replacement text."""
    return {name: f"#define {name} {value}"}


def from_options(defines: Iterable[str]) -> Macros:
    """Gives the macros of options as they are written after `-D`: `NAME`, `NAME=value` or `NAME(x)=value`."""
    macros = {}
    for macro in defines:
        head, has_value, value = macro.partition("=")
        line = f"#define {head} {value if has_value else 1}"
        macros[head.partition("(")[0]] = line.encode().decode("latin-1")
    return macros


def left_as_written(names: Iterable[str]) -> Macros:
    """Defines each name as itself.

    It then counts as a macro in an `#ifdef`, and stays in the text for NVRTC to expand.
    """
    return {name: f"#define {name} {name}" for name in names}


def may_differ(name: str) -> bool:
    """Says whether a predefined macro describes a missing type, the compiler's identity or `long double`."""
    return bool(_MISSING_TYPES.fullmatch(name) or _IDENTITY.fullmatch(name) or _LONG_DOUBLE.fullmatch(name))


@functools.cache
def _as_gcc_has_them() -> Macros:
    key = disk_cache.key("GCC's macros", preprocessor.identity())
    return preprocessor.definitions(
        disk_cache.remembered(key, lambda: preprocessor.text_of("", ["-dM"], cling.standard()))
    )


@functools.cache
def _of_gcc() -> Macros:
    """Gives GCC's predefined macros, without those of the types that the device lacks."""
    macros = {name: re.sub(r"double\((\S+)L\)", r"\1", line) for name, line in _as_gcc_has_them().items()}
    return {name: line for name, line in macros.items() if not _MISSING_TYPES.fullmatch(name)}


def _ask_nvrtc(names: Sequence[str], *options: str) -> Macros:
    """Gives those of the macros that NVRTC defines. It has no `-dM`, so a failing assertion is made to print them."""
    question = "#define TEXT(...) #__VA_ARGS__\n#define VALUE(...) TEXT(__VA_ARGS__)\n"
    question += 'static_assert(false, ""\n'
    question += "".join(f'#ifdef {name}\n"{name}=" VALUE({name}) ";"\n#endif\n' for name in names)

    def ask() -> Macros:
        output = compiler.run(
            f"{question});".encode(), [*options, f"-std={cling.standard()}", "--minimal"], is_quick=True
        )
        answer = output.errors[0].message
        return from_options(re.findall(r"(\w+=[^;]*);", answer))

    return disk_cache.remembered(disk_cache.key(question, options, compiler.identity()), ask)


@functools.lru_cache(maxsize=32)
def of_device(arch: str) -> Macros:
    """Gives the macros that name the GPU, such as `__CUDA_ARCH__`, and the guards of the headers built into NVRTC."""
    return _ask_nvrtc([*_OF_NVRTC_ALONE, *_CUDA_GUARDS], f"-arch=compute_{arch}")


@functools.cache
def _of_the_processor() -> Macros:
    return {name: line for name, line in _of_gcc().items() if processor_macros.is_of_every_x86_64(name)}


@functools.cache
def for_standard_library() -> Macros:
    """Gives the macros for libstdc++: GCC's, with NVRTC's features and built-ins, and no x86, exceptions or RTTI."""
    features = [name for name in _of_gcc() if name.startswith("__cpp_")]
    macros = {name: line for name, line in _of_gcc().items() if name not in features} | _ask_nvrtc(features)
    macros |= defining("__NO_CTYPE", "1") | defining("NULL", "__null")
    macros |= left_as_written(["va_start", "va_arg", "va_end", "va_copy"])
    macros["__has_builtin"] = "#define __has_builtin(name) CPPYY_CUDA_HAS##name"
    macros |= {f"CPPYY_CUDA_HAS{name}": f"#define CPPYY_CUDA_HAS{name} 1" for name in BUILT_INS}
    return {name: line for name, line in macros.items() if name not in _UNWINDING and name not in _of_the_processor()}


def for_source_files(arch: str) -> Macros:
    """Gives the macros for a library's source file, which sees the processor, exceptions and RTTI as under g++."""
    return (
        for_standard_library() | _of_the_processor() | of_device(arch) | {name: _of_gcc()[name] for name in _UNWINDING}
    )


def changed(macros: Macros, after: Macros) -> Macros:
    """Changes the device's `macros` wherever `after`, those of a file's own compiler and options, are not GCC's.

    The device's number types stay as they are, and it gains no feature of C++ that NVRTC lacks. The standard headers
    go by GCC's version, so under Clang that stays too.
    """
    merged, is_clang = dict(macros), "__clang__" in after
    for name in sorted({"__STDC_VERSION__", "__GNUC_STDC_INLINE__", *dict(_as_gcc_has_them().items() ^ after.items())}):
        is_of_numbers = _MISSING_TYPES.fullmatch(name) or _LONG_DOUBLE.fullmatch(name) or name.startswith("__DBL_")
        if is_of_numbers or is_clang and name.startswith(("__GNUC__", "__GNUC_MINOR", "__GNUC_PATCH", "__GNUG")):
            continue
        if name not in after:
            merged.pop(name, None)
        elif name in macros or not name.startswith("__cpp_"):
            merged[name] = after[name]
    of_clang_alone = ("__has_feature(name)=0", "__has_extension(name)=0", "__has_warning(name)=0")
    return merged | from_options(of_clang_alone if is_clang else ())


def names_in_libclang() -> Fact[list[str]]:
    """Gives the fact of which macros libclang predefines."""
    return Fact(disk_cache.key("libclang's macros"), outliner.predefined_macros)


@functools.cache
def _of_cling() -> dict[str, str | None]:
    """Gives the value in Cling of each predefined macro, or None if Cling lacks it.

    Cling cannot list its macros, so it is asked about those that GCC or libclang has.
    """
    candidates = {*_of_gcc(), *names_in_libclang().value(), *_OF_CLING_ALONE, *processor_macros.of_extensions()}
    candidates -= {name for name, line in _of_gcc().items() if line.startswith(f"#define {name}(")}
    asked = sorted(name for name in candidates if not may_differ(name) and name.startswith("_"))
    values = cling.macro_values(asked)
    return {name: values.get(name) for name in asked}


def as_in_cling(macros: Macros) -> Macros:
    """Gives `macros` with each predefined one as Cling has it, and with CUDA's keywords left as they are written."""
    merged = macros | left_as_written(CUDA_KEYWORDS)
    of_gcc_alone = {}
    for name, value in _of_cling().items():
        if value is not None:
            merged |= defining(name, value)
        elif name in merged:
            of_gcc_alone[name] = merged.pop(name).removeprefix(f"#define {name} ")
    # The standard headers' macros were made with these, as WCHAR_MIN is with __WCHAR_MIN__.
    use = re.compile(rf"(?<!#define )\b(?:{'|'.join(of_gcc_alone)})\b")
    return {name: use.sub(lambda match: of_gcc_alone[match[0]], line) for name, line in merged.items()}
