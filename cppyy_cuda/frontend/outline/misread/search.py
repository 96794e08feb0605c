"""Runs each search for what NVRTC would misread over the texts of one translation unit."""

from collections.abc import Mapping

from cppyy_cuda.frontend.outline.misread import (
    default_initialisers,
    designators,
    early_destruction,
    implicit_moves,
    packed_fields,
    variadic_overrides,
)
from cppyy_cuda.frontend.outline.misread.destructor_effects import DestructorEffects
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.outline.source_locations import ParsedText


def note(
    files: Mapping[str, File], texts: Mapping[str, ParsedText], packings: Mapping[str, packed_fields.Packings]
) -> None:
    """Records each misread construct of `files`, with its reason, in `File.untranslatable`.

    What only an instantiation can tell goes in `File.dependent_temporaries` and `File.guards`. The keys are
    libclang's paths. `texts` also has the earlier chunks, which may declare what the files use.
    """
    has_guards, effects = any(early_destruction.may_have_guards(t.code) for t in texts.values()), DestructorEffects()
    may_move = any(implicit_moves.has_conversion_for_rvalues(text.code) for text in texts.values())
    for path in files.keys() & texts.keys():
        text, reasons = texts[path], files[path].untranslatable
        reasons.update(designators.lossy_lists(text))
        reasons.update(packed_fields.misplaced(text, packings[path]))
        early_destruction.note(text, files[path], effects, has_guards=has_guards)
        reasons.update(default_initialisers.with_their_own_class(text, files[path]))
        reasons.update(variadic_overrides.needing_thunks(text, files[path]))
        reasons.update(implicit_moves.conversions(text) if may_move else ())
