"""What `configure` sets."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

MOST_STACK = 500 << 10  # A thread has 512 KiB of local memory in all.
Defines = Mapping[str, object] | Iterable[str]
_FOR_THE_PREPROCESSOR = re.compile(r"(?P<name>-[DUI]|--(?:un)?define-macro|--include-path)[= ]?(?P<value>.+)")


@dataclass(frozen=True)
class Settings:
    defines: tuple[str, ...] = ()
    nvrtc_options: tuple[str, ...] = ()
    on_throw: str = "auto"
    host_code: str = "refuse"
    per_thread: tuple[str, ...] = ()
    stack: int = 0

    def _values_of(self, *names: str) -> list[str]:
        found = (_FOR_THE_PREPROCESSOR.fullmatch(option) for option in self.nvrtc_options)
        return [option["value"] for option in found if option and option["name"] in names]

    @property
    def all_defines(self) -> tuple[str, ...]:
        """Gives the macros of `defines` and of the options together."""
        macros = (*self.defines, *self._values_of("-D", "--define-macro"))
        undefined = self._values_of("-U", "--undefine-macro")
        return tuple(macro for macro in macros if macro.partition("=")[0] not in undefined)

    @property
    def include_dirs(self) -> tuple[str, ...]:
        return tuple(map(os.path.abspath, self._values_of("-I", "--include-path")))

    @property
    def other_options(self) -> list[str]:
        """Gives the options that are still of use once host C++ has been preprocessed."""
        return [option for option in self.nvrtc_options if not _FOR_THE_PREPROCESSOR.fullmatch(option)]


current = Settings()


def spell_defines(defines: Defines) -> tuple[str, ...]:
    """`NAME` or `NAME=value` for each macro, as after a compiler's `-D`."""
    if isinstance(defines, str):
        raise TypeError(f"defines must be a mapping or a list, such as [{defines!r}]")
    if not isinstance(defines, Iterable):
        raise TypeError(f"defines must be a mapping or a list, not {defines!r}")
    if isinstance(defines, Mapping):
        spelled = {name: str(value).lower() if isinstance(value, bool) else value for name, value in defines.items()}
        defines = [name if value is None else f"{name}={value}" for name, value in spelled.items()]
    macros = tuple(defines)
    for macro in macros:
        if not isinstance(macro, str):
            raise TypeError(f"each of defines must be a string, such as 'NAME=1', not {macro!r}")
        if not macro.partition("=")[0].partition("(")[0].isidentifier():
            raise ValueError(f"{macro!r} does not start with a macro's name")
    return macros


def _listed(setting: str, values: Iterable[str] | None) -> tuple[str, ...] | None:
    if isinstance(values, str):
        raise TypeError(f"{setting} must be a list, such as [{values!r}]")
    return None if values is None else tuple(map(os.fspath, values))


def configure(
    *,
    defines: Defines | None = None,
    nvrtc_options: Iterable[str] | None = None,
    on_throw: str | None = None,
    host_code: str | None = None,
    per_thread: Iterable[str] | None = None,
    stack: int | None = None,
) -> None:
    """Sets options for the kernels that are linked from now on. An argument left out keeps its value.

    `on_throw` says what a stop does. With "raise", a launch that can stop waits for its kernel, and raises
    `RuntimeError` if it did. With "trap", a stop ends the CUDA context. The default, "auto", raises where the launch
    waits anyway or the session is interactive, and traps otherwise.
    With `host_code="stop"`, code that cannot run on the device stops the thread that gets there.
    `per_thread` names variables, functions for their statics, or files for theirs. Each thread has its own copy.
    `stack` is the bytes of each thread's stack, and 0 is the default.
    """
    global current
    if on_throw not in (None, "auto", "trap", "raise"):
        raise ValueError(f'on_throw must be "auto", "trap" or "raise", not {on_throw!r}')
    if host_code not in (None, "refuse", "stop"):
        raise ValueError(f'host_code must be "refuse" or "stop", not {host_code!r}')
    if stack is not None and not 0 <= operator.index(stack) <= MOST_STACK:
        raise ValueError(f"stack must be a number of bytes up to {MOST_STACK}, not {stack!r}")
    given: dict[str, Any] = {
        "defines": None if defines is None else spell_defines(defines),
        "nvrtc_options": _listed("nvrtc_options", nvrtc_options),
        "on_throw": on_throw,
        "host_code": host_code,
        "per_thread": _listed("per_thread", per_thread),
        "stack": None if stack is None else operator.index(stack),
    }
    current = replace(current, **{name: value for name, value in given.items() if value is not None})
