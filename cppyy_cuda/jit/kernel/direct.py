"""Launches a compiled kernel with parameters that are numbers already, in a tenth of the time that Numba takes.

`ufunc` and `kernel` know their arguments' addresses and shapes, and need none of Numba's dispatch or conversion. The
launch still does all that launch/ does for a kernel's state, its instances and its stops.
"""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba import cuda, types

from cppyy_cuda.jit.backends.numba_cuda import caching, kernels
from cppyy_cuda.jit.backends.protocols import JitOptions
from cppyy_cuda.jit.kernel import cache, launch, link
from cppyy_cuda.jit.types import InstanceType
from cppyy_cuda.launch import arguments, context, driver
from cppyy_cuda.launch.host_ranges import NeedsAddressChecks
from cppyy_cuda.launch.resident import Resident
from cppyy_cuda.launch.snapshots import Snapshot
from cppyy_cuda.ptx.symbol_graph import Module

if TYPE_CHECKING:
    from numba.cuda.dispatcher import _Kernel

_CODES = {"bool": "?", "float32": "f", "float64": "d"} | {
    f"{sign}int{bits}": code.upper() if sign else code
    for sign in ("", "u")
    for bits, code in ((8, "b"), (16, "h"), (32, "i"), (64, "q"))
}
ADDRESS_WORD = 4  # An array has two unused words, its size, its item size, its address, its shape and its strides.


def can_pass(ty: types.Type) -> bool:
    """Says whether an argument of this type is one parameter, or an array or an instance."""
    return isinstance(ty, InstanceType | types.Array) or ty.name in _CODES


class Unchanged(NamedTuple):
    """An instance, and a snapshot that it still matches."""

    instance: object
    snapshot: Snapshot


def _codes(ty: types.Type) -> str:
    if isinstance(ty, InstanceType):
        return "q" * (arguments.word_count(ty.cls.size) + 1)
    return "q" * (ADDRESS_WORD + 1 + 2 * ty.ndim) if isinstance(ty, types.Array) else _CODES[ty.name]


def compiled(
    function: FunctionType,
    signature: tuple[types.Type, ...],
    options: JitOptions,
    identity: object,
    markers: Sequence[object] = (),
) -> "_Kernel":
    """Compiles a generated function as a kernel for the current device, or takes it from the disk cache.

    `identity` has whatever the code depends on that its fingerprint would not show. `markers` are linked with it.
    """
    device = tuple(cuda.get_current_device().compute_capability)
    is_cached, options = options.get("cache", "link" not in options), {**options, "cache": False}
    request = caching.CacheRequest(function, signature, (identity, sorted(options.items()), device))
    with caching.compiler_lock:
        if not is_cached or not (kernel := cache.load(request)):
            kernel = cuda.jit(function, **options | {"link": [*options.get("link", ()), *markers]}).compile(signature)
            if is_cached:
                cache.save(request, kernel)
    return kernel


class DirectLaunch:
    """One kernel in the current context. Each of its arguments must be of a type that `can_pass`.

    `can_stop` says whether a launch may raise `Stopped`, and `is_bare` that it only has to pass its parameters on.
    """

    def __init__(self, kernel: "_Kernel") -> None:
        self.kernel, self.handle = kernel, kernels.handle_of(kernel)
        self.context = context.current()
        self.start = driver.KernelParameters(self.handle, "".join(map(_codes, kernel.argument_types))).launch
        self.program = program = next(iter(link.programs(kernel.library).values()), None)
        self._instance_types = [ty for ty in kernel.argument_types if isinstance(ty, InstanceType)]
        self._has_only_words = not program or launch.needs_only_words(program, self._instance_types)
        self._flatteners = [
            (launch.words_of if program else launch.zeros_for)(ty)
            for ty in self._instance_types
            if self._has_only_words
        ]
        self.can_stop = bool(program and program.reports_failure)
        self._loaded = launch.launcher_of(kernel).load() if self.can_stop or not self._has_only_words else None
        self.is_bare = not self._loaded and not self._instance_types
        self._checked: DirectLaunch | None = None
        self._fixed: tuple[list[Resident], list[list[int]] | None] = [], None

    @functools.cached_property
    def instruction_count(self) -> int:
        """About how many instructions the kernel and its callees have, or 0 if it has no C++."""
        module = Module(*self.program.ptx) if self.program else None
        return (
            sum(
                module.symbols[name].text.count(";")
                for name in module.search([self.kernel.entry_name])
                if name in module.symbols
            )
            if module
            else 0
        )

    def __call__(
        self,
        extents: Sequence[int],
        stream: int,
        numbers: list[Any],
        instances: Sequence[int],
        *,
        waits: bool,
        may_stop: bool = True,
    ) -> None:
        """Launches the kernel. `extents` are as for `driver.KernelParameters`.

        `numbers` has a number for each parameter, except that an instance or its `Unchanged` stands for all of its
        own, at the indices `instances`. With `waits`, a stop raises unless the stream is being captured. Unless it
        `may_stop`, a launch that needs the checked build raises `NeedsAddressChecks`, and sets `can_stop`.
        """
        given = [numbers[at] for at in instances]
        start: Callable[..., None] = partial(self._start_with, extents, stream, numbers, instances)
        objects = [each.instance if type(each) is Unchanged else each for each in given]
        if self._has_only_words:
            words = [flatten(each) for flatten, each in zip(self._flatteners, objects, strict=True)]
        elif (words := self._words_of_snapshots(given, stream)) is None:
            assert self._loaded
            roots = [launch.as_given(ty, each) for ty, each in zip(self._instance_types, objects, strict=True)]
            threads = extents[0] * extents[1] * extents[2] * extents[3] * extents[4] * extents[5]
            try:
                return self._loaded.launch(roots, [], stream, start, threads=threads, waits_anyway=waits)
            except NeedsAddressChecks:
                self.can_stop = True
                if not may_stop:
                    raise
            checked = launch.launcher_of(self.kernel).checked_build(extents[6])
            self._checked = self._checked or DirectLaunch(checked)
            return self._checked(extents, stream, numbers, instances, waits=waits)
        if self._loaded and self.can_stop:
            return self._loaded.launch_without_state(stream, partial(start, words), waits_anyway=waits)
        start(words)

    def _words_of_snapshots(self, given: Sequence[object], stream: int) -> Any:
        """Gives the instances' parameters if all are unchanged on the device, and no graph would keep them."""
        residents = [each.snapshot.on_the_device() for each in given if isinstance(each, Unchanged)]
        if not self._loaded or not given or len(residents) < len(given) or not all(residents):
            return None
        if residents != (fixed := self._fixed)[0]:
            copies = [resident for resident in residents if resident]
            fixed = self._fixed = copies, self._loaded.fixed_parameters(copies)
        return None if driver.is_capturing(stream) else fixed[1]

    def _start_with(
        self,
        extents: Sequence[int],
        stream: int,
        numbers: list[Any],
        instances: Sequence[int],
        words: Sequence[Sequence[int]],
        _: object = (),
    ) -> None:
        flat = numbers.copy()
        for at, own in zip(reversed(instances), reversed(words), strict=True):
            flat[at : at + 1] = own
        self.start(extents, stream, flat)
