"""Says where each of `configure(nvrtc_options=...)` takes effect.

With LTO, NVRTC only parses, and it is the link that generates code. So NVRTC accepts an option about code generation,
such as `--fmad` or `--maxrregcount`, and then ignores it. Each such option is also given to the linker, in its
spelling. An option that is known to be the business neither of the front end nor of the linker is refused.
"""

import re

from cppyy_cuda import settings
from cppyy_cuda.errors import CompileError

_OPTION = re.compile(r"-+(?P<name>[\w-]+)[= ]?(?P<value>.*)")
_FAST_MATH = "use_fast_math"
_SWITCHES = ("ftz", "prec-div", "prec-sqrt")
_FOR_THE_ASSEMBLER = ("Xptxas", "ptxas-options")
_FOR_THE_FRONT_END = frozenset(
    "std pre-include include w disable-warnings diag-error diag-suppress diag-warn brief-diagnostics brief-diag "
    "display-error-number err-no no-display-error-number no-err-no device-int128 device-float128 default-device "
    "device-as-default-execution-space no-source-include no-cache".split()
)
_FOR_THE_LINKER = frozenset({"fmad", _FAST_MATH, "maxrregcount", *_SWITCHES, *_FOR_THE_ASSEMBLER})
_KERNEL_OPTIONS = {
    "G": "debug=True",
    "device-debug": "debug=True",
    "lineinfo": "lineinfo=True",
    "generate-line-info": "lineinfo=True",
    "dlto": "lto=True",
    "dlink-time-opt": "lto=True",
}


def _name_and_value(option: str) -> tuple[str, str]:
    match = _OPTION.fullmatch(option)
    return (match["name"], match["value"]) if match else (option, "")


def _given() -> list[tuple[str, str]]:
    return [_name_and_value(option) for option in settings.current.other_options]


def has_fast_math() -> bool:
    """Says whether the options ask for what `fastmath=True` does to C++."""
    return _FAST_MATH in dict(_given())


def fusing(default: bool) -> bool:
    """Says whether multiplications and additions are to be fused: as `--fmad` has it, or else by the default."""
    value = dict(_given()).get("fmad")
    return default if value is None else value == "true"


def for_linker() -> list[str]:
    """Gives the options about code generation, other than `--fmad`, as nvJitLink spells them."""
    options = []
    for name, value in _given():
        if name in _SWITCHES:
            options.append(f"-{name}={int(value == 'true')}")
        elif name in _FOR_THE_ASSEMBLER:
            options.append(f"-Xptxas={value}")
        elif name == "maxrregcount":
            options.append(f"-{name}={value}")
    return options


def refuse_ineffective() -> None:
    """Raises `CompileError` for an option that would be ignored."""
    for option in settings.current.other_options:
        name, _ = _name_and_value(option)
        if name not in _FOR_THE_FRONT_END | _FOR_THE_LINKER:
            advice = f"Give the kernel {_KERNEL_OPTIONS[name]} instead." if name in _KERNEL_OPTIONS else "Remove it."
            raise CompileError(
                f"{option} in configure(nvrtc_options=...) cannot take effect, as the code is generated when it is "
                f"linked with the kernel. {advice}"
            )
