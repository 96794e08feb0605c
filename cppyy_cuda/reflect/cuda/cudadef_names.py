"""Makes the names of `cudadef` code attributes of `cppyy.gbl`.

Cling has never seen that code. So when cppyy lacks an attribute, NVRTC is asked what the name is. A function, type or
namespace becomes a `CudaName`, which kernels can use, and an integer constant becomes its value.
"""

import contextlib
import re

import cppyy

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import calls, entities, probe, proxies
from cppyy_cuda.reflect.entities import ClassTemplate, Function, Namespace, Proxy, TypeName, Variable
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import Enum, Scalar


class CudaName(Proxy):
    """The Python object for a function, type, template or namespace of `cudadef` code. The host cannot call it."""

    def __repr__(self) -> str:
        return f"<CUDA C++ {self.__cpp_entity__.name}>"

    def __call__(self, *args: object, **kws: object) -> None:
        name = self.__cpp_entity__.name
        raise TypeError(f"{name} comes from cudadef, whose host code is left out, so only a kernel can call it")

    def __getattr__(self, name: str) -> object:
        if _is_pythons(name) or not isinstance(self.__cpp_entity__, Namespace | TypeName):
            raise AttributeError(name)
        return _attribute(self.__cpp_entity__, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "__cpp_entity__" and isinstance(self.__cpp_entity__, Namespace | TypeName):
            _refuse_assignment(self.__cpp_entity__, name)
        super().__setattr__(name, value)

    def __getitem__(self, index: object) -> "CudaName":
        if not isinstance(self.__cpp_entity__, Function | ClassTemplate):
            raise TypeError(f"{self.__cpp_entity__.name} is not a template")
        return CudaName(entities.instantiate(self.__cpp_entity__, index))

    __iter__ = None


def _is_pythons(name: str) -> bool:
    """Says whether an attribute is one that Python and its tools look for, such as `__wrapped__` or `_repr_html_`.

    They look for many, and each question would cost a run of NVRTC.
    """
    return not name.isidentifier() or name.startswith("_") and (name.endswith("_") or not name.startswith("__"))


def _attribute(scope: Namespace | TypeName, name: str) -> object:
    member = None if _is_pythons(name) else entities.cuda_member(scope, name)
    if member is None:
        raise AttributeError(f"neither cppyy nor cudadef knows any C++ named {f'{scope.name}::{name}'.lstrip(':')}")
    if not isinstance(member, Variable):
        return CudaName(member)
    with contextlib.suppress(Refusal):
        call = calls.exactly([member.spelling], cuda_edition=member.cuda_edition)
        ctype = call.result.type if call else None
        if isinstance(ctype, Enum) or isinstance(ctype, Scalar) and ctype.kind in "iu":
            return probe.value_of(member.spelling, ctype, member.cuda_edition)
    raise AttributeError(f"{member.name} is a variable of cudadef code: name it inside the kernel")


def _refuse_assignment(scope: Namespace | TypeName, name: str) -> None:
    if not _is_pythons(name) and isinstance(member := entities.cuda_member(scope, name), Variable):
        raise AttributeError(
            f"{member.name} is a variable of cudadef code, which the host cannot set. Define it with cppyy.cppdef, or "
            "set it in a kernel."
        )


def _check_assignment(namespace: object, name: str) -> None:
    is_mentioned = any(name in chunk.source or "#" in chunk.source for chunk in session.cuda_chunks)
    if is_mentioned and proxies.look_up(namespace, name) is None:
        _refuse_assignment(entities.scope_of(namespace), name)


def expose() -> None:
    """Installs the look-up in the global namespace, and in each of cppyy's namespaces that `cudadef` code adds to.

    Call it whenever that code has changed.
    """
    opened = (
        names for chunk in session.cuda_chunks for names in re.findall(r"namespace\s+([\w:]+)\s*\{", chunk.source)
    )
    names, pending = {name for path in opened for name in path.split("::")}, [cppyy.gbl]
    while pending:
        namespace = pending.pop()
        proxies.fall_back(namespace, lambda scope, name: _attribute(entities.scope_of(scope), name))
        proxies.guard_assignments(namespace, _check_assignment)
        inner = (proxies.look_up(namespace, name) for name in names)
        pending += [scope for scope in inner if proxies.is_namespace(scope) and scope is not namespace]
