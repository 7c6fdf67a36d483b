"""This module gathers what a study's posterior views show of the cortex, and puts it into words."""

from typing import NamedTuple

from febris.services.imaging.inputs import Study
from febris.services.imaging.limits import is_short_for_age, usual_length_mm
from febris.services.imaging.reading import Cortex

_NEVER_SEARCHED = (
    "It was read before Febris looked for cortical defects. "
    "To have it read again, run `febris replay` or send the study again."
)
_NONE_FOUND = "No cortical defect was found, but a small one can be missed. Check the picture."
_FOUND = "The kidneys and their defects are found automatically. Check the picture."
_NOT_SEARCHED = "The kidneys are found automatically. Check the picture."


class CortexOfStudy(NamedTuple):
    """A CortexOfStudy is every defect in a study's posterior views, and why there may be others."""

    defects: list[str]
    """Each of these names a kidney and what was found in it."""
    why_unsearched: str
    picture: str = ""
    """This marks both kidneys as small for the age, where they are."""

    @property
    def in_words(self) -> str:
        """Return the sentences that a reason needs, which are none where a full search found nothing."""
        found = f"Cortical defects: {'; '.join(self.defects)}." if self.defects else ""
        return f"{found} {self.why_unsearched}".strip()

    @property
    def note(self) -> str:
        """Return what a reader should know about how far to trust the search."""
        if self.defects:
            return _FOUND
        return _NOT_SEARCHED if self.why_unsearched else _NONE_FOUND


def _defects_in_words(searches: list[Cortex]) -> list[str]:
    defects = []
    for side in ("left", "right"):
        found = (each.in_words for search in searches for each in search.defects if each.side == side)
        if distinct := dict.fromkeys(found):
            defects.append(f"{side} kidney, {' and '.join(distinct)}")
    return defects


def cortex_of(study: Study, age_in_months: float | None) -> CortexOfStudy:
    """Return the defects of every posterior frame. The frame with the most counts must have been searched in full."""
    frames = [frame for frame in study.frames("posterior") if frame.split]
    made = [frame.cortex for frame in frames if frame.cortex]
    defects = _defects_in_words(made)
    if len(made) < len(frames) or not made:
        return CortexOfStudy(defects, _NEVER_SEARCHED)
    longer = made[0].longer_mm
    if age_in_months is None or not is_short_for_age(longer, age_in_months):
        return CortexOfStudy(defects, made[0].problem)
    usual = usual_length_mm(age_in_months)
    defects.append(f"both kidneys, small for the age (at most {longer} mm long, where {usual:.0f} mm is usual)")
    shown = next(frame for frame in study.frames("posterior") if frame.picture == study.picture)
    return CortexOfStudy(defects, made[0].problem, shown.picture_if_short)


def cortex_of_lone_kidney(study: Study) -> CortexOfStudy:
    """Return the defects in a study that has no split function. There are none unless it shows a lone kidney."""
    made = [frame.cortex for frame in study.frames("posterior") if frame.cortex]
    return CortexOfStudy(_defects_in_words(made), made[0].problem if made else "")
