"""What `configure` sets."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

Defines = Mapping[str, object] | Iterable[str]
_FOR_THE_PREPROCESSOR = re.compile(r"(?P<name>-[DUI]|--(?:un)?define-macro|--include-path)[= ]?(?P<value>.+)")


@dataclass(frozen=True)
class Settings:
    defines: tuple[str, ...] = ()
    nvrtc_options: tuple[str, ...] = ()
    on_throw: str = "trap"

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
    if isinstance(defines, Mapping):
        spelled = {name: str(value).lower() if isinstance(value, bool) else value for name, value in defines.items()}
        defines = [name if value is None else f"{name}={value}" for name, value in spelled.items()]
    macros = tuple(defines)
    for macro in macros:
        if not macro.partition("=")[0].partition("(")[0].isidentifier():
            raise ValueError(f"{macro!r} does not start with a macro's name")
    return macros


def configure(
    *, defines: Defines | None = None, nvrtc_options: Iterable[str] | None = None, on_throw: str | None = None
) -> None:
    """Sets options for the kernels that are linked from now on. An argument left out keeps its value.

    With `on_throw="raise"`, a launch that can stop waits for its kernel, and raises `RuntimeError` if it did.
    """
    global current
    if on_throw not in (None, "trap", "raise"):
        raise ValueError(f'on_throw must be "trap" or "raise", not {on_throw!r}')
    if isinstance(nvrtc_options, str):
        raise TypeError(f"nvrtc_options must be a list, such as [{nvrtc_options!r}]")
    if defines is not None:
        current = replace(current, defines=spell_defines(defines))
    if nvrtc_options is not None:
        current = replace(current, nvrtc_options=tuple(nvrtc_options))
    if on_throw is not None:
        current = replace(current, on_throw=on_throw)
