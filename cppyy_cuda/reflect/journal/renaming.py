"""The versions of C++ names that a notebook has defined again.

Cling allows no redefinition, so each new version has an identifier of its own, such as `f__version_2`.
`session.renamed` maps each qualified name to its latest identifier. Kernels look names up through that map, and
`rebind` makes `cppyy.gbl` do the same, so both find one version.
"""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import cppyy

from cppyy_cuda.reflect.session import session

_VERSION = re.compile(r"__version_\d+")


def versioned(name: str, version: int) -> str:
    """Gives the identifier of one version of an unqualified name."""
    return f"{name}__version_{version}"


def as_written(text: str) -> str:
    """Gives the text with the user's own names in place of the versioned ones."""
    return _VERSION.sub("", text)


def in_type(spelling: str) -> str:
    """Gives the spelling of a type with the latest version of each name in it."""

    def now(name: re.Match[str]) -> str:
        scope, colons, bare = name[0].rpartition("::")
        return scope + colons + (session.renamed.get(name[0]) or bare)

    return re.sub(r"\w+(?:::\w+)*", now, spelling)


@dataclass(frozen=True)
class _Gone:
    """Stands for a name that is no longer defined, and raises when it is called.

    The look-up itself must not raise, as cppyy would then go on to find the old version.
    """

    name: str

    def __call__(self, *args: object, **kws: object) -> None:
        raise NameError(f"the C++ {self.name} is no longer defined")


def _attribute(name: str, identifier: str) -> property:
    if not identifier:
        return property(lambda scope: _Gone(name))
    return property(lambda scope: getattr(scope, identifier), lambda scope, value: setattr(scope, identifier, value))


def rebind(identifiers: Mapping[str, str]) -> None:
    """Points each qualified name at its new identifier, for the host and for kernels at once. "" removes a name."""
    with session.transaction():
        for name, identifier in identifiers.items():
            *path, bare = name.split("::")
            session.retired |= {"::".join([*path, session.renamed.get(name) or bare])}
            session.renamed = {**session.renamed, name: identifier}
            scope = cppyy.gbl
            for part in path:
                scope = getattr(scope, part)
            setattr(type(scope), bare, _attribute(name, identifier))


def look_up_again(names: Iterable[str]) -> None:
    """Has cppyy forget the overloads that it has found for these qualified names, so that it also sees the new ones."""
    for name in set(names) - session.renamed.keys():
        *path, bare = name.split("::")
        if bare in vars(scope := functools.reduce(getattr, path, cppyy.gbl)):
            delattr(scope, bare)


def anything_replaced() -> bool:
    """Says whether any C++ or `cudadef` code has ever been replaced. If not, nothing can be out of date."""
    return bool(session.retired) or session.cuda_edition > 1


def outdated(generated: str) -> str | None:
    """Gives the name of some C++ of the host's that generated C++ uses and that has been replaced since, or None.

    Whether `cudadef` code has been replaced is told by its `cuda_edition`.
    """
    used = (name for name in session.retired if re.search(rf"(?<![\w.>:])(?:::)?{re.escape(name)}\b", generated))
    return next(map(as_written, used), None)
