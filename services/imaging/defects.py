"""This module finds the cortical defects in a posterior image, by the thresholds in `limits`."""

from typing import NamedTuple

import numpy as np

from febris.services.imaging import limits
from febris.services.imaging.fitting import Fit, MissingPiece
from febris.services.imaging.kidneys import Kidney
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
    is_slight = piece.evidence < limits.IMPRESSION_EVIDENCE
    is_blunt = np.degrees(piece.wedge.half_angle) >= limits.IMPRESSION_HALF_ANGLE
    return is_upper_outer and is_slight and is_blunt and piece.notch < limits.IMPRESSION_NOTCH


def _is_defect(piece: MissingPiece) -> bool:
    is_large = piece.share >= limits.LARGE_WEDGE_SHARE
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
    return max((cut for cut in cuts if cut.evidence >= limits.POLE_EVIDENCE), key=_evidence, default=None)


def _evidence(piece: MissingPiece) -> float:
    return piece.evidence


def _is_straight(piece: MissingPiece) -> bool:
    return bool(piece.wedge.half_angle >= _STRAIGHT_HALF_ANGLE)


def _place(bearing: float) -> Place:
    if abs(bearing) >= _POLE_BEARING:
        return "upper pole" if bearing < 0 else "lower pole"
    if abs(bearing) >= _MIDDLE_BEARING:
        return "upper outer margin" if bearing < 0 else "lower outer margin"
    return "outer margin"


def _finding(side: Side, piece: MissingPiece) -> Finding:
    is_flat_pole = abs(piece.bearing) >= _POLE_BEARING and _is_straight(piece)
    defect = Defect(side, "flattened" if is_flat_pole else "focal", _place(piece.bearing))
    return Finding(defect, piece.rest.kidney.pixels[:, piece.points])


def _findings_within(side: Side, fit: Fit) -> list[Finding]:
    """Return a kidney's missing wedges, or else its flattened pole, or else its patchy uptake.

    What is left by a cut pole can look like a kidney with a flat side, so a pole is tried against such wedges too.
    """
    pieces, rest = _wedges(fit)
    pole = _flattened_pole(fit) if all(map(_is_straight, pieces)) else None
    if pole and pole.evidence > max(map(_evidence, pieces), default=0):
        pieces = [pole]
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


def _is_kidney_shaped(fit: Fit) -> bool:
    """Say whether a fit has stayed near the outline. One that has not, or is not a number, has failed."""
    bean = fit.bean
    return 0.7 < bean.half_length < 1.5 and 0.2 < bean.half_width < 1.4 and bean.brightness > 0


def search_cortex(counts: Array, left: Kidney, right: Kidney) -> Search:
    """Look for defects in both kidneys of a resampled posterior image, and say if either could not be searched."""
    kidneys: dict[Side, tuple[Kidney, Kidney]] = {"left": (left, right), "right": (right, left)}
    stood = {side: upright(counts, *pair) for side, pair in kidneys.items()}
    findings, problems = [], []
    for side, (kidney, other) in kidneys.items():
        own, others = stood[side], stood["right" if side == "left" else "left"]
        if kidney.net_counts < limits.FEWEST_COUNTS_TO_SEARCH:
            problems.append(f"The {side} kidney has too few counts to be searched for defects.")
        elif _is_kidney_shaped(fit := Fit.of(own)):
            findings += _findings_within(side, fit)
        else:
            problems.append(f"The {side} kidney has too odd a shape to be searched for defects.")
        if kind := _loss_of_the_whole(kidney, other, own, others):
            findings.append(Finding(Defect(side, kind)))
    return Search(findings, 2 * max(each.half_length_mm for each in stood.values()), " ".join(problems))
