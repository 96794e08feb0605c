"""Finds the host addresses that a kernel may follow, and that are kept where the type has no pointer.

The points-to analysis gives the places of the words that the kernel may use as addresses. An image's values there
decide: null, an address on the device and a number among pointers need nothing. The search
itself is in marshal/headers/addresses.h.
"""

from collections.abc import Callable, Sequence, Set

from cppyy_cuda.errors import Refusal
from cppyy_cuda.link import object_checks
from cppyy_cuda.link.analysis.effects import Effects
from cppyy_cuda.marshal import walker
from cppyy_cuda.marshal.image import IN_ROOT, Image, Segments, WordPlace, WordUse

# A distance may itself look like an address, so those come first.
_REFUSALS = {
    WordUse.RELATIVE: object_checks.relative_pointer,
    WordUse.PERHAPS_RELATIVE: object_checks.relative_pointer,
    WordUse.AN_ADDRESS: object_checks.hidden_pointer,
}


def suspects(
    effects: Effects,
    names: Sequence[str],
    image: Image,
    snapshot: Callable[[], Segments] | None = None,
    trusted: Set[str] = frozenset(),
    can_check: bool = False,
) -> list[str]:
    """Gives the label of each field behind which the kernel perhaps follows a host address that an image lacks.

    Only the checked build of the kernel can tell whether it does. Raises `Refusal` instead if a non-pointer word with
    such an address flows straight to an access, or if a self-relative pointer leads out of its extent. `names` has the
    name of each root in the effects, and the `trusted` ones hold what a kernel has written. The values are the host's,
    or those of the segments that `snapshot` gives.

    Code that has no checked build is refused for any suspect. So blurred places count only if the caller `can_check`,
    or else the stale bytes after the text in a `char[32]` would refuse it by chance.
    """
    unwalked = [key.label for key in image.findings.doubtful if effects.interests.get(key, 0) & walker.READS]
    if effects.strays.keys().isdisjoint(names):
        return unwalked
    key_numbers = {field_key: number for number, field_key in enumerate(image.findings.field_keys)}
    places, labels = [], []
    for number, (name, root) in enumerate(zip(names, image.roots, strict=True)):
        for place in () if name in trusted else effects.strays.get(name, ()):
            key = -1 - number if place.field_key == IN_ROOT else key_numbers.get(place.field_key)
            if key is not None and (can_check or not place.is_blurred):
                places.append(
                    WordPlace(key, place.offset, place.stride, place.size, place.use, place.bias, place.object_size)
                )
                labels.append(place.field_key.label or root.label)
    verdicts = image.with_addresses(places, snapshot() if snapshot else None) if places else {}
    found = [(labels[number], places[number].use, is_plain) for number, is_plain in verdicts.items()]
    for refused, wording in _REFUSALS.items():
        if sure := [label for label, use, is_plain in found if is_plain and use is refused]:
            raise Refusal(wording(min(sure)))
    return unwalked + [label for label, _, _ in found]
