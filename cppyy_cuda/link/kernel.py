"""The input of the pipeline: a kernel that Numba has compiled, described with no reference to Numba.

jit/ makes a `Kernel` when Numba is about to link. It lists what the compiled Python needs from C++, and has a callback
that links that Python with any objects, so the pipeline can link as often as it has to.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.needs import Argument, Captured, Need
from cppyy_cuda.marshal import map_names
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.marshal.origins import HostAddress
from cppyy_cuda.marshal.per_thread import PerThread, unwrapped
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import proxies

_Need = TypeVar("_Need", bound=Need)


@dataclass(frozen=True)
class Kernel:
    """Compiled Python that is waiting for its C++."""

    entry: str  # This is the symbol of its `.entry` in the PTX.
    needs: frozenset[Need]
    # This links it with some objects and gives PTX: one text under LTO, and otherwise one for each object. It also
    # takes the `is_quick` of nvrtc/linker.py, and the linker's options.
    link: Callable[[Sequence[bytes], bool, Sequence[str]], Sequence[str]]
    has_other_code: bool  # The user has linked files of their own, which may define what our units do not.
    is_standalone: bool = False  # Another library will run the code, so no launch of ours prepares anything for it.

    @property
    def name(self) -> str:
        """What the log and the dump call it: the name of its Python function, as far as the symbol tells."""
        return symbols.base_name(self.entry)

    @property
    def can_use_the_pool(self) -> bool:
        """Says whether it may allocate from the context's pool, which takes a PTX pass and a launch of ours."""
        return not self.has_other_code and not self.is_standalone

    def needs_of(self, kind: type[_Need]) -> list[_Need]:
        """Gives the needs of one class, in an order that is the same in every process."""
        matching = (need for need in self.needs if isinstance(need, kind))
        return sorted(matching, key=lambda need: need.name if isinstance(need, Shim | Argument) else repr(need))

    @functools.cached_property
    def arguments(self) -> list[Argument]:
        """The C++ instances among its arguments."""
        return self.needs_of(Argument)

    @functools.cached_property
    def captured(self) -> dict[str, Mirror]:
        """A mirror for each instance that it names as a Python global, by the symbol that stands for the instance."""
        return {
            need.symbol: Mirror(
                need.symbol,
                f"the captured {need.cls.name}",
                map_names.of_class(need.cls),
                HostAddress(proxies.instance_address(unwrapped(need.instance))),
                need.cls.size or pointer_maps.size_of(need.cls.name),
                is_whole=proxies.is_owned_by_python(unwrapped(need.instance)),
                is_per_thread=isinstance(need.instance, PerThread),
                keep_alive=need,
            )
            for need in self.needs_of(Captured)
        }
