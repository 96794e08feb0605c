"""Turns the PTX of a function into a block of inline assembly, which the compiler copies into each caller.

The function's parameters and its result become registers, a `ret` becomes a branch to the end, and each register, label
and frame gets a name that no other copy has. The result is a template in LLVM's syntax: `$0` is the result, if there is
one, the arguments follow it, and `${:uid}` is the number of the copy.
"""

import re
from collections.abc import Sequence

_COPY = "\0"  # This stands for `${:uid}` until the function's own dollar signs have been doubled.
_DECLARED_REGISTER = re.compile(r"\.reg\s+\.(\w+)\s+%([A-Za-z]+)")
_OWN_NAME = re.compile(r"(?<![\w$])(?:\$L__\w+|__local_depot\d+)")
_LOAD = re.compile(r"ld\.param\.([bsuf])(\d+)\s+(%([A-Za-z]+)\d+), \[([\w$]+)(?:\+0)?\];")
_STORE = re.compile(r"st\.param\.([bsuf])(\d+)\s+\[func_retval0(?:\+0)?\], ([^;{]+);")


def as_assembly(function: str, name: str, argument_bits: Sequence[int], result_bits: int) -> str | None:
    """Gives the body of the function `name` as inline assembly, for operands of these widths. No result has 0 bits.

    Gives None if it does more with a parameter than to load its first bytes, so that it has to be called.
    """
    body = re.sub(r"//.*", "", function)
    body = body[body.index("{") + 1 : body.rindex("}")]
    registers = {prefix: kind for kind, prefix in _DECLARED_REGISTER.findall(body)}
    parameters = {f"{name}_param_{number}": number for number in range(len(argument_bits))}

    def load(match: re.Match[str]) -> str:
        kind, loaded, target, prefix, parameter = match.groups()
        if parameter not in parameters:
            return match[0]
        given, wanted = argument_bits[parameters[parameter]], int(registers[prefix][1:])
        source = f"%cppyy_cuda{_COPY}_in{parameters[parameter]}"
        if int(loaded) == given == wanted:
            return f"mov.b{given} {target}, {source};"
        if kind == "f" or registers[prefix][0] == "f":
            return match[0]
        sign = "s" if kind == "s" else "u"
        return f"cvt.{sign}{wanted}.{sign}{given if int(loaded) == wanted else loaded} {target}, {source};"

    def store(match: re.Match[str]) -> str:
        return (
            f"mov.{match[1]}{match[2]} %cppyy_cuda{_COPY}_out, {match[3]};"
            if int(match[2]) == result_bits
            else match[0]
        )

    body = _STORE.sub(store, _LOAD.sub(load, body))
    if "func_retval0" in body or f"{name}_param_" in body:
        return None
    if registers:
        body = re.sub(rf"%({'|'.join(registers)})(?![A-Za-z_])", rf"%cppyy_cuda{_COPY}_\1", body)
    body = _OWN_NAME.sub(lambda match: f"{match[0]}_{_COPY}", body)
    body = re.sub(r"\bret;", f"bra $L__return_{_COPY};", body)
    first = int(bool(result_bits))
    lines = [f".reg .b{result_bits} %cppyy_cuda{_COPY}_out;"] if result_bits else []
    for number, bits in enumerate(argument_bits):
        register = f"%cppyy_cuda{_COPY}_in{number}"
        lines += [f".reg .b{bits} {register};", f"mov.b{bits} {register}, ${first + number};"]
    lines.append(f"{body}\n$L__return_{_COPY}:".replace("$", "$$"))
    if result_bits:
        lines.append(f"mov.b{result_bits} $0, %cppyy_cuda{_COPY}_out;")
    return "\n".join(["{", *lines, "}"]).replace(_COPY, "${:uid}")
