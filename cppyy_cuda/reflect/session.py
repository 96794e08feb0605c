"""The state of this process's C++, in one record, with its lock.

Cling cannot take a declaration back, so the device has the host's code only if this record never falls behind Cling.
Three rules see to that.

- Threads: whoever talks to Cling or changes a member holds `session.lock`. Numba's compiler lock is taken before it,
  never inside it.
- Interrupts: a change that has more than one step is made in `session.transaction()`, which postpones Ctrl-C to its
  end. Long work, such as a compiler's run, holds the plain lock, and changes nothing until it has its result.
- Forks: `os.fork` waits for the lock, so the child starts between two changes. It has a copy of Cling and of each
  member, and from then on the two sessions are independent. So a thread for which the holder of the lock waits must
  not fork, nor pass `preexec_fn` to `subprocess`.
"""

# Each of these two holds a lock of its own across a fork, and a thread that holds ours may need that one. The hooks
# before a fork run in the reverse order of their registration, so theirs must be registered first.
import concurrent.futures.thread  # noqa: F401
import contextlib
import logging  # noqa: F401
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from cppyy_cuda.reflect import interrupts
from cppyy_cuda.reflect.journal.records import Chunk, GeneratedDefinition, Library, Source

_PAUSE_FOR_A_FORK = 0.002  # In seconds. It is long enough for the waiting thread to wake up and take the lock.


@dataclass(eq=False)
class Session:
    """All that has been defined in this process. There is one instance, `session`.

    Each member is changed only under `lock`, and a fork's child inherits it whole. Its comment says what else holds:

    - "Grows": entries are only added, each in one step, so a reader needs no lock and an interrupt loses nothing.
    - "Replaced": a change binds a new collection in one step, so a reader may iterate with no lock.
    - "Transaction": it changes together with Cling or with other members, and an interrupt takes effect afterwards.

    These are registries and no caches: an entry must live as long as the code that Cling has.
    """

    # Guards Cling, which takes one input at a time, and every member. It is reentrant. A fork holds it, and both
    # processes release it. Waiting for it can be interrupted.
    lock: threading.RLock = field(default_factory=interrupts.reentrant_lock)
    # Tells this Cling from that of another program. It never changes, and a fork keeps it, so only with `os.getpid()`
    # does it name one process.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    # The journal: the C++ that Cling has accepted, in order. Transaction, with the input to Cling. Those after the
    # first `settled` may yet be reordered or unloaded, so a reader that needs their places holds the lock.
    chunks: list[Chunk] = field(default_factory=list)
    # The input that Cling has rejected since the last of `chunks`. The next one takes it over. Transaction.
    rejected: tuple[Chunk, ...] = ()
    # So many chunks have their final places, and may have been indexed. Transaction, with `chunks`.
    settled: int = 0
    # How many chunks each file and line of Python has given, for their labels. An interrupt may skip a number.
    chunks_by_caller: Counter[tuple[str, int]] = field(default_factory=Counter)
    # How many `cppexec`s have had each identifier, and so may have redefined it. Transaction, with `chunks`.
    executed_identifiers: Counter[str] = field(default_factory=Counter)
    # The user's headers as Cling read them, by real path. Transaction, with `chunks`; a later copy is one step, and is
    # made only of an unchanged file. A copy is dropped only if Cling never read the file, or has unloaded it.
    header_copies: dict[str, bytes] = field(default_factory=dict)
    # The names or paths that `cppyy.load_library` has loaded. Grows, in a transaction with the load.
    loaded_libraries: list[str] = field(default_factory=list)
    # Sources that came in a pickle, ahead of the module that would define them. The next `cppdef` of one is skipped,
    # and removes it. Each change is one step.
    received: set[str] = field(default_factory=set)

    # The `cudadef` code, in order. Replaced. The lock is held from reading it until NVRTC has accepted the new list,
    # so threads lose nothing, and an interrupt before that leaves the old list.
    cuda_chunks: Sequence[Chunk] = ()
    # Counts from 1, and grows whenever `cudadef` code is replaced or dropped. Transaction, with `cuda_chunks`.
    cuda_edition: int = 1

    # The aliases and helpers of generated C++, by name. Transaction, with their input to Cling. None is removed.
    definitions: dict[str, GeneratedDefinition] = field(default_factory=dict)

    # The identifier that each redefined, qualified name has now; it is empty if the name is gone. Replaced, in a
    # transaction with the attributes of `cppyy.gbl`, so the host and a kernel find the same version.
    renamed: Mapping[str, str] = field(default_factory=dict)
    # The qualified names of the versions that have been superseded. Replaced, with `renamed`.
    retired: frozenset[str] = frozenset()
    # Whether a `cppdef` is rewritten to use `renamed`. A notebook sets it, and clears it in the transaction that
    # declares cells, so no other thread or fork sees it cleared.
    follows_renaming: bool = False

    # The libraries whose source files are known. A file is in only one. Replaced, once all files of a call are read.
    libraries: Sequence[Library] = ()
    # The files of `libraries`, by real path. Replaced, in a transaction with that.
    sources: Mapping[str, Source] = field(default_factory=dict)

    # Threads that prepare for a link, and never take the lock. Replaced. A fork waits for them, as its child would
    # inherit their half-made pipes and files. An interrupt leaves them running.
    background: Sequence[threading.Thread] = ()
    # The threads that wait to fork. It changes without the lock, one step at a time, and is empty in a child.
    _forking: set[int] = field(default_factory=set)

    @contextlib.contextmanager
    def transaction(self, *, is_strict: bool = True) -> Iterator[None]:
        """Runs its body with the lock held and Ctrl-C postponed, so no thread, fork or interrupt sees half of it.

        Transactions nest. Nothing is rolled back if the body raises. `interrupts.deferred` explains `is_strict`.
        """
        if self._forking:  # The lock is not fair: a thread that defines in a loop would keep a fork waiting for ever.
            time.sleep(_PAUSE_FOR_A_FORK)
        with self.lock, interrupts.deferred(is_strict=is_strict):
            yield

    def generation(self) -> tuple[int, ...]:
        """Gives a value that changes whenever the answer to a question about C++ may, for use in a cache's key."""
        return len(self.chunks), len(self.cuda_chunks), self.cuda_edition

    def set_cuda_chunks(self, chunks: Sequence[Chunk]) -> None:
        """Makes these all the `cudadef` code. Unless they only add to what there was, a new edition begins."""
        with self.transaction():
            if tuple(chunks[: len(self.cuda_chunks)]) != self.cuda_chunks:
                self.cuda_edition += 1
            self.cuda_chunks = tuple(chunks)

    def add_library(self, library: Library) -> None:
        """Adds a library. A file that is known already is replaced, and leaves its earlier library."""
        new = {source.path: source for source in library.files}
        with self.transaction():
            kept = [(old, tuple(file for file in old.files if file.path not in new)) for old in self.libraries]
            earlier = (old if files == old.files else replace(old, files=files) for old, files in kept if files)
            self.libraries, self.sources = (*earlier, library), {**self.sources, **new}

    def start_in_background(self, thread: threading.Thread) -> None:
        """Starts a thread for which `wait_for_background` and each fork will wait. It must never take the lock."""
        with self.transaction():
            thread.start()
            self.background = (*(other for other in self.background if other.is_alive()), thread)

    def wait_for_background(self) -> None:
        """Returns when all threads of `start_in_background` have ended."""
        for thread in self.background:
            thread.join()

    def _before_fork(self) -> None:
        # Python ignores an exception here and forks anyway, so an interrupt must not cut the wait short.
        with interrupts.deferred():
            self._forking.add(threading.get_ident())
            self.lock.acquire()
            self._forking.discard(threading.get_ident())
            self.wait_for_background()

    def _after_fork_in_child(self) -> None:
        self._forking.clear()
        self.lock.release()


session = Session()
os.register_at_fork(
    before=session._before_fork, after_in_parent=session.lock.release, after_in_child=session._after_fork_in_child
)


class _ReentrantLock(Protocol):
    def acquire(self) -> object: ...

    def release(self) -> None: ...


def hold_across_forks(lock: _ReentrantLock) -> None:
    """Has each fork also wait for a lock that threads take before the session's, so that the child finds it free."""

    def acquire() -> None:
        with interrupts.deferred():
            lock.acquire()

    os.register_at_fork(before=acquire, after_in_parent=lock.release, after_in_child=lock.release)
