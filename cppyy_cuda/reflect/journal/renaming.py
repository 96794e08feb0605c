"""C++ that was defined again. Cling allows no redefinition, so each new version has a name of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cppyy

from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session

_VERSION = re.compile(r"__version_\d+")


def versioned(name: str, version: int) -> str:
    return f"{name}__version_{version}"


def as_written(text: str) -> str:
    return _VERSION.sub("", text)


def in_type(spelling: str) -> str:
    def now(name: re.Match[str]) -> str:
        scope, colons, bare = name[0].rpartition("::")
        return scope + colons + (session.renamed.get(name[0]) or bare)

    return re.sub(r"\w+(?:::\w+)*", now, spelling)


@dataclass(frozen=True)
class _Gone:
    """In place of an error at the look-up, after which cppyy would find the old version."""

    name: str

    def __call__(self, *args: Any, **kws: Any) -> None:
        raise NameError(f"the C++ {self.name} is no longer defined")


def _attribute(name: str, identifier: str) -> property:
    if not identifier:
        return property(lambda scope: _Gone(name))
    return property(lambda scope: getattr(scope, identifier), lambda scope, value: setattr(scope, identifier, value))


def rebind(identifiers: Mapping[str, str]) -> None:
    with session.transaction():
        for name, identifier in identifiers.items():
            *path, bare = name.split("::")
            session.retired |= {"::".join([*path, session.renamed.get(name) or bare])}
            session.renamed = {**session.renamed, name: identifier}
            scope = cppyy.gbl
            for part in path:
                scope = getattr(scope, part)
            setattr(type(scope), bare, _attribute(name, identifier))


def anything_replaced() -> bool:
    return bool(session.retired) or session.cuda_edition > 1


def outdated(generated: str) -> str | None:
    """What some generated C++ uses that has been replaced since."""
    if generated.count(journal.CUDA_MARK) != generated.count(journal.cuda_mark(session.cuda_edition)):
        return "CUDA C++"
    used = (name for name in session.retired if re.search(rf"(?<![\w.>:])(?:::)?{re.escape(name)}\b", generated))
    return next(map(as_written, used), None)
