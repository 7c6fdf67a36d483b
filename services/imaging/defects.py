"""This module finds the cortical defects in a posterior image, by the thresholds in `limits`."""

from typing import NamedTuple

import numpy as np

from febris.services.imaging import limits
from febris.services.imaging.fitting import Fit, MissingPiece
from febris.services.imaging.kidneys import Kidney, lengths_from_midline
from febris.services.imaging.reading import Cortex, Defect, DefectKind, Place, Side
from febris.services.imaging.upright import UprightKidney, upright
from febris.shared.inference.arrays import Array

_POLE_BEARING, _MIDDLE_BEARING = 62, 22  # degrees from outwards
_STRAIGHT_HALF_ANGLE = np.radians(70)
_WORTH_FITTING = 4  # a wedge is fitted only if the quick estimate of its evidence is at least this


class Finding(NamedTuple):
    """A Finding is a defect with where it lies in the image."""

    defect: Defect
    pixels: Array | None = None
    """These rows and columns lie within a focal defect. A defect of the whole kidney has none."""
    share: float = 0.0
    """A focal defect takes this share of its kidney's uptake."""


class Search(NamedTuple):
    """A Search is all that was found in the cortex of both kidneys in one image."""

    findings: list[Finding]
    longer_mm: float = 0.0
    problem: str = ""

    @property
    def cortex(self) -> Cortex:
        """Return what is stored of it."""
        return Cortex(tuple(finding.defect for finding in self.findings), round(self.longer_mm), self.problem)


def _is_impression(piece: MissingPiece) -> bool:
    is_upper_outer = limits.IMPRESSION_BEARINGS[0] <= piece.bearing <= limits.IMPRESSION_BEARINGS[1]
    is_slight = piece.evidence < limits.IMPRESSION_EVIDENCE and piece.share < limits.IMPRESSION_SHARE
    is_blunt = np.degrees(piece.wedge.half_angle) >= limits.IMPRESSION_HALF_ANGLE
    return is_upper_outer and is_slight and is_blunt and piece.notch < limits.IMPRESSION_NOTCH


def _is_defect(piece: MissingPiece) -> bool:
    is_large = piece.share >= limits.LARGE_WEDGE_SHARE or _is_straight(piece)
    is_plain = piece.evidence >= (limits.LARGE_WEDGE_EVIDENCE if is_large else limits.SMALL_WEDGE_EVIDENCE)
    is_marked = piece.share >= limits.SMALLEST_SHARE and piece.wedge.loss >= limits.FAINTEST_LOSS
    return is_plain and is_marked and not _is_impression(piece)


def _wedges(fit: Fit) -> tuple[list[MissingPiece], Fit]:
    """Return the wedges that are missing, and the fit without them. Each is taken out before the next is sought."""
    wedges = []
    for _ in range(limits.MOST_WEDGES):
        wedge, estimate = fit.likeliest_wedge()
        if estimate < _WORTH_FITTING:
            break
        piece = fit.less_wedge(wedge)
        if piece.evidence < limits.LARGE_WEDGE_EVIDENCE:
            break
        if _is_defect(piece):
            wedges.append(piece)
        fit = piece.rest
    return wedges, fit


def _flattened_pole(fit: Fit) -> MissingPiece | None:
    cuts = (cut for cut in map(fit.less_pole, (-1, 1)) if cut.share >= limits.SMALLEST_SHARE)
    return max((cut for cut in cuts if cut.evidence >= limits.CUT_EVIDENCE), key=_evidence, default=None)


def _flattened_margin(fit: Fit) -> MissingPiece | None:
    cut = fit.less_margin()
    is_plain = cut.share >= limits.SMALLEST_MARGIN_SHARE and cut.evidence >= limits.CUT_EVIDENCE
    return cut if is_plain and not _is_impression(cut) else None


def _evidence(piece: MissingPiece) -> float:
    return piece.evidence


def _is_straight(piece: MissingPiece) -> bool:
    return bool(piece.wedge.half_angle >= _STRAIGHT_HALF_ANGLE)


def _is_polar(piece: MissingPiece) -> bool:
    return abs(piece.bearing) >= _POLE_BEARING


def _place(bearing: float) -> Place:
    if abs(bearing) >= _POLE_BEARING:
        return "upper pole" if bearing < 0 else "lower pole"
    if abs(bearing) >= _MIDDLE_BEARING:
        return "upper outer margin" if bearing < 0 else "lower outer margin"
    return "outer margin"


def _finding(side: Side, piece: MissingPiece) -> Finding:
    is_flat = _is_straight(piece) and (_is_polar(piece) or piece.notch < limits.IMPRESSION_NOTCH)
    defect = Defect(side, "flattened" if is_flat else "focal", _place(piece.bearing))
    return Finding(defect, piece.rest.kidney.pixels[:, piece.points], piece.share)


def _findings_within(side: Side, fit: Fit) -> list[Finding]:
    """Return a kidney's missing wedges, or else its flattened pole or margin, or else its patchy uptake.

    What is left by one straight cut can look like another cut or a polar wedge, so the plainest of them is taken.
    """
    pieces, rest = _wedges(fit)
    if all(_is_straight(piece) or _is_polar(piece) for piece in pieces):
        for cut in (_flattened_pole(fit), _flattened_margin(fit)):
            if cut and cut.evidence > max(map(_evidence, pieces), default=0):
                pieces = [cut]
    if pieces:
        return [_finding(side, piece) for piece in pieces]
    return [Finding(Defect(side, "patchy"))] if rest.unevenness > limits.PATCHY_UNEVENNESS else []


def _loss_of_the_whole(kidney: Kidney, other: Kidney, own: UprightKidney, others: UprightKidney) -> DefectKind | None:
    """Return how a kidney falls short as a whole, beside the other and its surroundings, or None if it does not."""
    area, length = kidney.outline.sum() / other.outline.sum(), own.half_length_mm / others.half_length_mm
    is_weak = kidney.net_counts < limits.WEAK_UPTAKE * other.net_counts
    if length < limits.SMALL_LENGTH or area < (limits.WEAK_AND_SMALL_AREA if is_weak else limits.SMALL_AREA):
        return "small"
    is_faint = own.peak - own.surroundings < limits.WEAK_AND_FAINT_PEAK * (others.peak - others.surroundings)
    are_both_faint = all(each.peak < limits.POOR_CONTRAST * each.surroundings for each in (own, others))
    return "diffuse" if (is_weak and is_faint) or are_both_faint else None


def _explain_the_shortfall(findings: list[Finding], kidney: Kidney, other: Kidney) -> bool:
    """Say whether a kidney has pieces missing, and would not be weak beside the other if they were put back."""
    missing = sum(finding.share for finding in findings)
    return missing > 0 and kidney.net_counts >= limits.WEAK_UPTAKE * other.net_counts * (1 - missing)


def _search_within(side: Side, kidney: Kidney, stood: UprightKidney) -> Search:
    """Search one kidney by itself, or say why that cannot be done."""
    if kidney.net_counts < limits.FEWEST_COUNTS_TO_SEARCH:
        return Search([], problem=f"The {side} kidney has too few counts to be searched for defects.")
    if not _is_kidney_shaped(fit := Fit.of(stood)):
        return Search([], problem=f"The {side} kidney has too odd a shape to be searched for defects.")
    return Search(_findings_within(side, fit))


def _is_kidney_shaped(fit: Fit) -> bool:
    """Say whether a fit has stayed near the outline. One that has not, or is not a number, has failed."""
    bean = fit.bean
    return 0.7 < bean.half_length < 1.5 and 0.2 < bean.half_width < 1.4 and bean.brightness > 0


def search_cortex(counts: Array, left: Kidney, right: Kidney) -> Search:
    """Look for defects in both kidneys of a resampled posterior image, and say if either could not be searched."""
    kidneys: dict[Side, tuple[Kidney, Kidney]] = {"left": (left, right), "right": (right, left)}
    stood = {side: upright(counts, side, *pair) for side, pair in kidneys.items()}
    findings, problems = [], []
    for side, (kidney, other) in kidneys.items():
        own, others = stood[side], stood["right" if side == "left" else "left"]
        within = _search_within(side, kidney, own)
        findings += within.findings
        problems.append(within.problem)
        kind = _loss_of_the_whole(kidney, other, own, others)
        if kind and not _explain_the_shortfall(within.findings, kidney, other):
            findings.append(Finding(Defect(side, kind)))
    return Search(findings, 2 * max(each.half_length_mm for each in stood.values()), " ".join(filter(None, problems)))


def search_lone_cortex(counts: Array, kidney: Kidney) -> Search:
    """Look for defects in the only kidney of a resampled posterior image. Its side tells its hilum from a scar."""
    offset = lengths_from_midline(counts, kidney)
    if abs(offset) < limits.OFF_THE_MIDLINE:
        return Search([], problem="Its side cannot be told, so it was not searched for defects.")
    side: Side = "left" if offset < 0 else "right"
    return _search_within(side, kidney, upright(counts, side, kidney))
