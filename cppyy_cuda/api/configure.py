"""`configure`: checks each setting that it is given, and then changes `settings.current` in one step."""

import os
from collections.abc import Iterable
from typing import Literal, SupportsIndex

from cppyy_cuda import settings
from cppyy_cuda.api import public


def _choice(name: str, value: object, *choices: str) -> object:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices[:-1])
        raise ValueError(f'{name} must be {listed} or "{choices[-1]}", not {value!r}')
    return value


def _strings(name: str, values: object) -> tuple[str, ...]:
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list, such as [{values!r}]")
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of strings, not {values!r}")
    items = tuple(os.fspath(value) if isinstance(value, os.PathLike) else value for value in values)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"each of {name} must be a string, not {item!r}")
    return items


def _bytes(name: str, size: object, most: int) -> int:
    if isinstance(size, bool) or not isinstance(size, SupportsIndex):
        raise TypeError(f"{name} must be a whole number of bytes, not {size!r}")
    if not 0 <= size.__index__() <= most:
        raise ValueError(f"{name} must be a number of bytes up to {most}, not {size!r}")
    return size.__index__()


@public
def configure(
    *,
    defines: settings.Defines | None = None,
    nvrtc_options: Iterable[str] | None = None,
    on_throw: Literal["auto", "trap", "raise"] | None = None,
    host_code: Literal["refuse", "stop"] | None = None,
    per_thread: Iterable[str | os.PathLike[str]] | None = None,
    stop: Iterable[str] | None = None,
    stack: int | None = None,
    heap: int | None = None,
    fma: bool | None = None,
    long_double: Literal["refuse", "double"] | None = None,
) -> None:
    """Sets options for the kernels that are linked from now on. Each argument replaces its earlier value.

    - `defines` are macros for the device: a mapping, or a list such as `["A", "B=1"]`.
    - `nvrtc_options` are further options for NVRTC.
    - `on_throw` says what a stop does. With "raise", a launch that can stop waits for its kernel, and raises
      `RuntimeError` if it did. With "trap", a stop ends the CUDA context. The default, "auto", raises where the launch
      waits anyway or the session is interactive, and traps otherwise.
    - `host_code` says what becomes of code that cannot run on the device. "refuse", the default, refuses the kernel.
      "stop" stops the thread that gets there.
    - `per_thread` names variables, functions for their statics, or files for theirs. Each thread has its own copy.
    - `stop` names functions that are not compiled. A thread that calls one stops.
    - `stack` is the bytes of each thread's stack, and 0 is the default.
    - `heap` is the bytes of device memory from which C++ allocates. 0, the default, is a sixteenth of what is free. It
      holds from the next launch, also for kernels that are already linked.
    - `fma` lets the device fuse the multiplications and additions of host C++, as nvcc does. By default each is rounded
      as on the host.
    - `long_double` says what becomes of arithmetic in `long double`, which the device lacks. "refuse", the default,
      refuses the kernel. "double" computes at a double's precision.

    Raises `TypeError` or `ValueError` for a wrong argument, and then changes nothing.
    """
    changes: dict[str, object] = {}
    if defines is not None:
        changes["defines"] = settings.spell_defines(defines)
    if nvrtc_options is not None:
        changes["nvrtc_options"] = _strings("nvrtc_options", nvrtc_options)
    if on_throw is not None:
        changes["on_throw"] = _choice("on_throw", on_throw, "auto", "trap", "raise")
    if host_code is not None:
        changes["host_code"] = _choice("host_code", host_code, "refuse", "stop")
    if per_thread is not None:
        changes["per_thread"] = _strings("per_thread", per_thread)
    if stop is not None:
        changes["stop"] = _strings("stop", stop)
    if stack is not None:
        changes["stack"] = _bytes("stack", stack, settings.MOST_STACK)
    if heap is not None:
        changes["heap"] = _bytes("heap", heap, settings.MOST_HEAP)
    if fma is not None:
        if not isinstance(fma, bool):
            raise TypeError(f"fma must be True or False, not {fma!r}")
        changes["fma"] = fma
    if long_double is not None:
        changes["long_double"] = _choice("long_double", long_double, "refuse", "double")
    settings.update(changes)
