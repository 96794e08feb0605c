"""Finds the host addresses that a kernel may follow, and that are kept where the type has no pointer.

The points-to analysis gives the places of the words that the kernel may use as addresses. An image's values there
decide: a word that does not point to host memory is a number or an address on the device, and needs nothing. The search
itself is in marshal/headers/addresses.h.
"""

from collections.abc import Sequence, Set

from cppyy_cuda.errors import Refusal
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effects
from cppyy_cuda.marshal.image import IN_ROOT, Image, Segments, WordPlace


def check(
    effects: Effects,
    names: Sequence[str],
    image: Image,
    snapshot: Segments | None = None,
    trusted: Set[str] = frozenset(),
) -> list[str]:
    """Searches an image for host addresses in the non-pointer words that the kernel may dereference.

    Raises `Refusal` if such a word flows straight to an address. Otherwise gives the label of each field that has one.
    `names` has the name of each root in the effects, and the `trusted` ones hold what a kernel has written. The values
    are the host's, or those of a whole `snapshot`.
    """
    key_numbers = {field_key: number for number, field_key in enumerate(image.findings.field_keys)}
    places, meanings = [], []
    for number, (name, root) in enumerate(zip(names, image.roots, strict=True)):
        for field_key, offset, stride, is_sure in () if name in trusted else effects.strays.get(name, ()):
            key = -1 - number if field_key == IN_ROOT else key_numbers.get(field_key)
            if key is not None:
                places.append(WordPlace(key, offset, stride, may_have_a_tag=is_sure))
                meanings.append((field_key.label or root.label, is_sure))
    found = [meanings[number] for number in image.with_addresses(places, snapshot)] if places else []
    if sure := [label for label, is_sure in found if is_sure]:
        raise Refusal(object_checks.hidden_pointer(min(sure)))
    return [label for label, _ in found]
