"""What `configure` sets."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

MOST_STACK = 500 << 10  # A thread has 512 KiB of local memory in all.
MOST_HEAP = 1 << 39  # The allocator counts pages in 32 bits.
Defines = Mapping[str, object] | Iterable[str]
_FOR_THE_PREPROCESSOR = re.compile(r"(?P<name>-[DUI]|--(?:un)?define-macro|--include-path)[= ]?(?P<value>.+)")


@dataclass(frozen=True)
class Configuration:
    """A value for each argument of `configure`, under its name.

    Pickles store those that differ from the defaults, so each must be plain data.
    """

    defines: tuple[str, ...] = ()
    nvrtc_options: tuple[str, ...] = ()
    on_throw: str = "auto"
    host_code: str = "refuse"
    per_thread: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    stack: int = 0
    heap: int = 0
    fma: bool = False
    long_double: str = "refuse"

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


current = Configuration()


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


def update(changes: Mapping[str, Any]) -> None:
    """Replaces these fields of `current`, in one step. The values must have been checked."""
    global current
    current = replace(current, **changes)
