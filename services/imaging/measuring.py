"""This module measures the split function in each frame of a DICOM object, and has its defects sought."""

from collections.abc import Callable, Mapping
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from threadpoolctl import ThreadpoolController

from febris.services.imaging import frames
from febris.services.imaging.defects import Finding, Search, search_cortex, search_lone_cortex
from febris.services.imaging.energy_windows import Window, windows_of
from febris.services.imaging.evidence_picture import with_evidence
from febris.services.imaging.kidneys import Kidney, NotTwoKidneysError, find_kidneys, find_lone_kidney, resampled
from febris.services.imaging.limits import is_short_for_age
from febris.services.imaging.network import SIDE, Answer, Network
from febris.services.imaging.pictures import picture_of_both, picture_of_whole_image
from febris.services.imaging.reading import ONE_KIDNEY, Defect, Frame, Instance, Side, SplitFunction, View
from febris.shared.dicom.elements import named, text
from febris.shared.inference.arrays import Array

FEWEST_COUNTS = 20_000
"""The kidneys need this many counts in all. Noise alone then moves the split by 0.7 points, 19 times in 20."""

_OUTLINE_POINTS = 1.0  # what outlining costs on phantoms, 9 times in 10, even where the edges are plain
_THREADS = ThreadpoolController()  # a scan's matrices are so small that more threads than one only double its CPU
_OLDEST_MONTHS = 18 * 12
_BOTH_SHORT = (Finding(Defect("left", "short")), Finding(Defect("right", "short")))
_OTHER_WINDOW = "It was taken in a scatter window, or another that is not the photopeak of Tc-99m."
_UNKNOWN_WINDOW = (
    "Its energy window cannot be told to be the photopeak of Tc-99m, "
    f"by {named('EnergyWindowVector')} and {named('EnergyWindowInformationSequence')}."
)


class Measured(NamedTuple):
    """A Measured is an image in which both kidneys were found. Left and right are the patient's own."""

    counts: Array
    """This is the image, resampled."""
    left: Kidney
    right: Kidney
    view: View

    @property
    def left_percent(self) -> float:
        """Return the left kidney's share of the counts within both outlines, which is the paper's method."""
        return _share(self.left.counts, self.right.counts)

    @property
    def uncertainty(self) -> float:
        """Return how many points the share may be out by, from counting noise and from where the outlines lie."""
        share, left, right = self.left_percent, self.left, self.right
        counting = 1.96 * sqrt(share * (100 - share) / (left.counts + right.counts))
        edges = max(abs(_share(*pair) - share) for pair in zip(left.other_counts, right.other_counts, strict=True))
        return sqrt(counting**2 + edges**2 + _OUTLINE_POINTS**2)

    @property
    def weaker_side(self) -> Side:
        """Return the side of the kidney with fewer counts."""
        return "left" if self.left.counts <= self.right.counts else "right"

    @property
    def crop(self) -> Array:
        """Return a square around the weaker kidney, mirrored if it is the left, where the other's peak is 1."""
        weak, strong = (self.left, self.right) if self.weaker_side == "left" else (self.right, self.left)
        row, column = np.argwhere(weak.outline).mean(0).round().astype(int)
        square = np.pad(self.counts, SIDE // 2)[row : row + SIDE, column : column + SIDE] / strong.peak
        return np.ascontiguousarray(square[:, ::-1] if weak is self.left else square)

    def search(self) -> Search:
        """Look for cortical defects. The thresholds are for a posterior view."""
        with _THREADS.limit(limits=1):
            return search_cortex(self.counts, self.left, self.right)


class MeasuredFrame(NamedTuple):
    """A MeasuredFrame is a frame, with its counts if they could be read and its kidneys if they could be found."""

    frame: Frame
    counts: Array | None = None
    measured: Measured | None = None


def _share(left: float, right: float) -> float:
    return 100 * left / max(left + right, 1e-9)


def measure(counts: Array, spacing_mm: tuple[float, float], view: View = "posterior") -> Measured:
    """Find and count both kidneys in one image, or raise UnusableImageError or NotTwoKidneysError."""
    too_few = frames.UnusableImageError(f"It has too few counts: the kidneys need {FEWEST_COUNTS:,}.")
    if counts.sum() < FEWEST_COUNTS:
        raise too_few
    image = resampled(counts, spacing_mm)
    first, second = find_kidneys(image)
    if first.counts + second.counts < FEWEST_COUNTS:
        raise too_few
    if view == "posterior":  # from behind, the patient's left is on the image's left
        return Measured(image, left=first, right=second, view=view)
    return Measured(image, left=second, right=first, view=view)


def _measured_frame(frame: Frame, counts: Array, spacing_mm: tuple[float, float]) -> MeasuredFrame:
    view = frame.view
    if frame.problem or view not in ("posterior", "anterior"):
        return MeasuredFrame(frame)
    try:
        measured = measure(counts, spacing_mm, view)
    except (frames.UnusableImageError, NotTwoKidneysError) as error:
        return MeasuredFrame(Frame(view, problem=str(error)), resampled(counts, spacing_mm))
    return MeasuredFrame(Frame(view), measured.counts, measured)


def _unmeasured_frame(view: View | None, window: Window | None) -> Frame:
    """Return a frame as its tags describe it. One of a scatter window is no view of the kidneys at all."""
    if window == "other-window":
        return Frame("other-view", problem=_OTHER_WINDOW)
    return Frame(view, problem="" if window else _UNKNOWN_WINDOW)


def measured_frames(dataset: Dataset, labels: frames.Labels) -> list[MeasuredFrame]:
    """Measure each posterior and anterior frame of a DICOM object. A frame that cannot be measured says why."""
    try:
        frames.require_planar(dataset)
    except frames.UnusableImageError as error:
        return [MeasuredFrame(Frame("other-view", problem=str(error)))]
    described = list(map(_unmeasured_frame, frames.views_of(dataset, labels), windows_of(dataset)))
    if not any(frame.view in ("posterior", "anterior") for frame in described):
        return [MeasuredFrame(frame) for frame in described]
    try:
        pixels, spacing_mm = frames.counts_of(dataset)
    except frames.UnusableImageError as error:
        return [MeasuredFrame(Frame(frame.view, problem=str(error))) for frame in described]
    return [_measured_frame(frame, counts, spacing_mm) for frame, counts in zip(described, pixels, strict=True)]


def _split_of(measured: Measured, answers: Mapping[str, Answer]) -> SplitFunction:
    return SplitFunction(
        left_percent=round(measured.left_percent, 2),
        left_percent_net=round(_share(measured.left.net_counts, measured.right.net_counts), 2),
        uncertainty=round(measured.uncertainty, 1),
        counts=round(measured.left.counts + measured.right.counts),
        networks={version: round(answer.log_odds, 4) for version, answer in answers.items()},
    )


def _frame_with_no_split(frame: Frame, counts: Array, keep: Callable[[bytes], str]) -> Frame:
    """Return a posterior frame that could not be measured, with its picture. A lone kidney in it is still searched."""
    lone = find_lone_kidney(counts) if frame.problem.startswith(ONE_KIDNEY) else None
    search = search_lone_cortex(counts, lone) if lone else None
    picture = picture_of_whole_image(counts, lone, search.findings if search else [])
    return Frame(frame.view, frame.problem, picture=keep(picture), cortex=search.cortex if search else None)


def _stored_frame(found: MeasuredFrame, networks: Mapping[str, Network], keep: Callable[[bytes], str]) -> Frame:
    """Return a frame with its split. Only a posterior view is searched, shown to the networks, and drawn."""
    frame, counts, measured = found
    if frame.view != "posterior" or counts is None:
        return Frame(frame.view, frame.problem, _split_of(measured, {}) if measured else None)
    if measured is None:
        return _frame_with_no_split(frame, counts, keep)
    answers = {version: network.answer(measured.crop) for version, network in networks.items()}
    split, search = _split_of(measured, answers), measured.search()
    drawn = partial(picture_of_both, counts, measured.left, measured.right, split.left_percent)
    picture = drawn(search.findings)
    by_network = {
        version: keep(with_evidence(picture, measured.crop, answer.evidence, measured.weaker_side))
        for version, answer in answers.items()
    }
    may_be_short = is_short_for_age(search.cortex.longer_mm, _OLDEST_MONTHS)
    return Frame(
        frame.view,
        split=split,
        picture=keep(picture),
        cortex=search.cortex,
        picture_if_short=keep(drawn([*search.findings, *_BOTH_SHORT])) if may_be_short else "",
        network_pictures=by_network,
    )


def read_instance(
    dataset: Dataset, labels: frames.Labels, networks: Mapping[str, Network], keep: Callable[[bytes], str]
) -> Instance:
    """Return all that is kept of one DICOM object. `keep` stores a picture, and returns its name."""
    tracer = frames.tracer_of(dataset, labels)
    found = [] if tracer == "other-tracer" else measured_frames(dataset, labels)
    with _THREADS.limit(limits=1):
        stored_frames = tuple(_stored_frame(each, networks, keep) for each in found)
    return Instance(
        patient=text(dataset, "PatientID"),
        born=text(dataset, "PatientBirthDate"),
        taken=text(dataset, "StudyDate"),
        tracer=tracer,
        labels=frames.labels_in(dataset) if found else "",
        frames=stored_frames,
        issuer=text(dataset, "IssuerOfPatientID"),
        sex=text(dataset, "PatientSex"),
        age=text(dataset, "PatientAge"),
    )
