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
    such an address flows straight to an access. `names` has the name of each root in the effects, and the `trusted`
    ones hold what a kernel has written. The values are the host's, or those of the segments that `snapshot` gives.

    Code that has no checked build is refused for any suspect. So blurred places count only if the caller `can_check`,
    or else the stale bytes after the text in a `char[32]` would refuse it by chance.
    """
    unwalked = [key.label for key in image.findings.doubtful if effects.interests.get(key, 0) & walker.READS]
    if effects.strays.keys().isdisjoint(names):
        return unwalked
    key_numbers = {field_key: number for number, field_key in enumerate(image.findings.field_keys)}
    places, meanings = [], []
    for number, (name, root) in enumerate(zip(names, image.roots, strict=True)):
        for field_key, offset, stride, size, use, is_blurred in () if name in trusted else effects.strays.get(name, ()):
            key = -1 - number if field_key == IN_ROOT else key_numbers.get(field_key)
            if key is not None and (can_check or not is_blurred):
                places.append(WordPlace(key, offset, stride, size, use))
                meanings.append((field_key.label or root.label, use is WordUse.AN_ADDRESS))
    verdicts = image.with_addresses(places, snapshot() if snapshot else None) if places else {}
    found = [(meanings[number][0], meanings[number][1] and is_plain) for number, is_plain in verdicts.items()]
    if sure := [label for label, is_sure in found if is_sure]:
        raise Refusal(object_checks.hidden_pointer(min(sure)))
    return unwalked + [label for label, _ in found]
