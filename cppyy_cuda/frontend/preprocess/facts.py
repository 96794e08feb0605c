"""Facts about the toolchain, each of which a worker finds once on a machine, and the disk cache then keeps.

Cling holds the GIL while it reads C++, and Numba mostly does while it compiles, so a thread gets little done meanwhile.
`begin` therefore hands all the missing facts to one worker before it returns.
"""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from cppyy_cuda import disk_cache, workers

T = TypeVar("T")
_TOOL = "The survey of the compilers"
_begun: dict[str, "Future[Any]"] = {}  # By key. An entry goes when it is read.


@dataclass(frozen=True)
class Fact(Generic[T]):
    """A value with its key in the disk cache. `find` computes it, and must be picklable and need no cppyy."""

    key: str
    find: Callable[[], T] = field(compare=False)

    @property
    def is_at_hand(self) -> bool:
        """Whether it is known already, or a worker has been given it."""
        return self.key in _begun or disk_cache.has(self.key)

    @functools.lru_cache(maxsize=8)  # noqa: B019
    def value(self) -> T:
        """Gives the value, after waiting for a worker if need be. Raises `CompileError` if that fails."""
        if (begun := _begun.pop(self.key, None)) and (value := begun.result()) is not None:
            return cast(T, value)
        return disk_cache.remembered(self.key, lambda: workers.run(_TOOL, self.find))


def begin(facts: Iterable[Fact[Any]]) -> Callable[[], None] | None:
    """Sets a worker to find those facts that are not at hand. Gives what must be called to collect them, if any.

    If it raises, each `value` tries again, and so reports its own error.
    """
    missing = {fact: Future[Any]() for fact in facts if not fact.is_at_hand}
    if not missing:
        return None
    answer = workers.begin(_TOOL, workers.call_each, [fact.find for fact in missing])
    _begun.update({fact.key: future for fact, future in missing.items()})

    def collect() -> None:
        try:
            for (fact, future), value in zip(missing.items(), answer(), strict=True):
                future.set_result(value)
                disk_cache.store(fact.key, value)
        finally:
            for future in missing.values():
                if not future.done():
                    future.set_result(None)

    return collect
