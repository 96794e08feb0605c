"""Has cppyy read and write bit-fields as C++ does, for the simulator, where cppyy itself runs a kernel.

cppyy takes the whole word at a bit-field's offset. While `corrected` is in force, each bit-field that the code names is
a property instead, which calls a getter and a setter that Cling has compiled.
"""

import contextlib
import functools
from collections.abc import Iterator, Set

import cppyy

from cppyy_cuda.reflect import cling, proxies
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import digest

# These compile only for a member that has a value and no address.
_ACCESSORS = """namespace {scope} {{
template <class T> constexpr auto has_address(T* p) -> decltype(&p->{name}, true) {{ return true; }}
constexpr bool has_address(...) {{ return false; }}
using Class = {cls};
static_assert(!has_address((Class*)nullptr));
using Field = decltype(Class::{name});
using Integer = std::conditional_t<std::is_unsigned_v<Field>, unsigned long, long>;
using Number = std::conditional_t<std::is_same_v<Field, bool>, bool, Integer>;
Number get(const Class& object) {{ return Number(object.{name}); }}
template <class T = Class> void set(Class& object, Number value) {{ static_cast<T&>(object).{name} = Field(value); }}
}}"""


@functools.lru_cache(maxsize=4096)
def _as_property(class_name: str, name: str) -> property | None:
    """Gives the property for a data member, or None if it is no bit-field."""
    scope = f"cppyy_cuda_bit_field_{digest(f'{class_name} {name}')}"
    if not cling.declare(_ACCESSORS.format(scope=scope, cls=class_name, name=name)).accepted:
        return None
    accessors = getattr(cppyy.gbl, scope)
    return property(lambda this: accessors.get(this), lambda this, value: accessors.set[class_name](this, value))


def _classes(base: type) -> Iterator[type]:
    derived: list[type] = type.__subclasses__(base)
    for cls in derived:
        yield cls
        yield from _classes(cls)


@contextlib.contextmanager
def corrected(names: Set[str]) -> Iterator[None]:
    """Corrects the bit-fields of these names during its body, in classes that cppyy first meets there too."""
    originals: list[tuple[type, str, object]] = []

    def correct(cls: type, *_: object) -> None:
        for name in names & vars(cls).keys():
            if type(original := vars(cls)[name]).__name__ == "CPPDataMember":
                with session.lock:
                    replacement = _as_property(cls.__cpp_name__, name)  # type: ignore[attr-defined]
                if replacement:
                    originals.append((cls, name, original))
                    setattr(cls, name, replacement)

    for cls in set(_classes(proxies.Instance)):
        correct(cls)
    cppyy.py.add_pythonization(correct)
    try:
        yield
    finally:
        cppyy.py.remove_pythonization(correct)
        for cls, name, original in originals:
            setattr(cls, name, original)
