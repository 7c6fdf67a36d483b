"""This module reads what a DICOM object shows: its tracer, and each frame's view and counts."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast, get_args

import numpy as np
from pydicom import Dataset, uid

from febris.services.imaging.energy_windows import window_numbers
from febris.services.imaging.reading import Tracer, View
from febris.shared.dicom.elements import (
    frame_count,
    items,
    named,
    pixel_spacing_mm,
    text,
    texts,
    whole_number,
    whole_numbers,
)
from febris.shared.inference.arrays import Array

MOST_FRAMES = 16

_VIEWS: dict[str, View] = {
    "399001007": "posterior",
    "G-5216": "posterior",
    "399321004": "anterior",
    "G-5215": "anterior",
}
_DMSA_CODES = ("24511001", "C-B1221")
_STANDARD_SCHEMES = ("SCT", "SRT", "SNM3", "99SDM")
_DMSA = re.compile(r"dmsa|succimer|dimercaptosuccin", re.IGNORECASE)
_PENTAVALENT = re.compile(r"\(v\)|dmsa\W*v\b|pentavalent", re.IGNORECASE)
_OTHER_TRACER = re.compile(
    r"mag.?3|mertiatide|dtpa|pentetate|[hm]dp|medronate|oxidronate|mib[gi]|pertechnetate|hida", re.IGNORECASE
)
_DESCRIPTIONS = ("ImageID", "SeriesDescription", "ProtocolName", "StudyDescription")
_DESCRIPTIONS_OF_A_VIEW = ("ImageID", "SeriesDescription")
_DESCRIPTIONS_OF_A_STUDY = ("SeriesDescription", "ProtocolName", "StudyDescription")
_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_FINEST_MM, _COARSEST_MM = 0.4, 5.0  # the size of a pixel
_WIDEST_MM = 800
_MOST_SATURATED_PIXELS = 200
_MOST_LABELS = 8

Labels = Mapping[str, str]
"""Labels are the site profile's `scan_labels`, which give the view or the tracer that a camera's words stand for."""


class UnusableImageError(Exception):
    """An UnusableImageError says why an image's counts cannot be measured. It holds no patient data."""


class _Description(NamedTuple):
    """A _Description is what a DICOM object says of its tracer or of one view, in coded items and in words."""

    codes: list[Dataset]
    words: list[str]

    @property
    def standard_codes(self) -> list[Dataset]:
        """Return the items that are coded in SNOMED, under any of its DICOM names."""
        return [code for code in self.codes if text(code, "CodingSchemeDesignator") in _STANDARD_SCHEMES]


def _meaning_by_site_labels(words: list[str], labels: Labels, kind: object) -> str | None:
    """Return the value of the Literal `kind` that the site's labels give these words, unless they give several."""
    folded = {" ".join(label.casefold().split()): meaning for label, meaning in labels.items()}
    found = {folded.get(each.casefold()) for each in words}.intersection(get_args(kind))
    return found.pop() if len(found) == 1 else None


def _tracer_description(dataset: Dataset) -> _Description:
    given = items(dataset, "RadiopharmaceuticalInformationSequence")
    codes = [code for item in given for code in items(item, "RadiopharmaceuticalCodeSequence")]
    names = [text(code, "CodeMeaning") for code in codes] + [text(item, "Radiopharmaceutical") for item in given]
    return _Description(codes, names)


def tracer_of(dataset: Dataset, labels: Labels) -> Tracer | None:
    """Return whether the tracer is DMSA or another, or None where the object does not say.

    A description says what was booked, not what was injected, so it counts only as a label of the site's.
    """
    tracer = _tracer_description(dataset)
    if any(map(_PENTAVALENT.search, tracer.words)):  # it is for tumours, and the cortex does not hold it
        return "other-tracer"
    is_coded_dmsa = any(text(code, "CodeValue") in _DMSA_CODES for code in tracer.standard_codes)
    if is_coded_dmsa or any(map(_DMSA.search, tracer.words)):
        return "dmsa"
    if any(map(_OTHER_TRACER.search, tracer.words)):
        return "other-tracer"
    words = [*tracer.words, *(text(dataset, name) for name in _DESCRIPTIONS)]
    return cast(Tracer | None, _meaning_by_site_labels(words, labels, Tracer))


def _detectors(dataset: Dataset) -> list[tuple[int, Dataset]]:
    """Return the number and the description of each frame's detector. The number is 0 where it is not known."""
    known = items(dataset, "DetectorInformationSequence")
    numbers, count = whole_numbers(dataset, "DetectorVector"), frame_count(dataset)
    is_one_for_each_window = len(known) <= 1 and len(set(window_numbers(dataset))) == count
    if not numbers and (count == 1 or is_one_for_each_window):
        numbers = [1] * count
    if len(numbers) != count:
        numbers = [0] * count
    return [(number, known[number - 1] if 0 < number <= len(known) else Dataset()) for number in numbers]


def _view_descriptions(dataset: Dataset) -> Iterator[_Description]:
    """Yield what the object says of each frame's view.

    A description of the whole object cannot name the views of two detectors, so each one's number is added to it.
    """
    detectors = _detectors(dataset)
    numbers = [number for number, _ in detectors]
    may_have_several = len(set(numbers)) > 1 or numbers[0] == 0
    of_whole_object = [words for name in _DESCRIPTIONS_OF_A_VIEW if (words := text(dataset, name))]
    for number, detector in detectors:
        codes = items(detector, "ViewCodeSequence")
        if may_have_several:
            described = [f"{words} #{number}" for words in of_whole_object]
        else:
            codes = codes or items(dataset, "ViewCodeSequence")
            described = of_whole_object
        yield _Description(codes, [text(code, "CodeMeaning") for code in codes] + described)


def _view(description: _Description, labels: Labels) -> View | None:
    if not (standard := description.standard_codes):
        return cast(View | None, _meaning_by_site_labels(description.words, labels, View))
    if items(standard[0], "ViewModifierCodeSequence"):
        return "other-view"
    return _VIEWS.get(text(standard[0], "CodeValue"), "other-view")


def views_of(dataset: Dataset, labels: Labels) -> list[View | None]:
    """Return each frame's view, or None where neither a standard code nor a site's label gives it.

    The orientation tags are never used: cameras give both of their detectors the same.
    """
    return [_view(description, labels) for description in _view_descriptions(dataset)]


def labels_in(dataset: Dataset) -> str:
    """Return, in quotes, up to eight of the object's descriptions that a site could map in `scan_labels`."""
    found = [words for view in _view_descriptions(dataset) for words in view.words]
    found += _tracer_description(dataset).words
    found += [text(dataset, name) for name in _DESCRIPTIONS_OF_A_STUDY]
    distinct = list(dict.fromkeys(filter(None, found)))
    return ", ".join(f'"{words}"' for words in distinct[:_MOST_LABELS])


def require_planar(dataset: Dataset) -> None:
    """Raise UnusableImageError unless the object holds a gamma camera's own counts, as a static planar image."""
    kinds = [kind.upper() for kind in texts(dataset, "ImageType")]
    is_static = kinds[2:3] in ([], ["STATIC"]) and frame_count(dataset) <= MOST_FRAMES
    if text(dataset, "SOPClassUID") != uid.NuclearMedicineImageStorage or whole_number(dataset, "SamplesPerPixel") != 1:
        raise UnusableImageError("It is a screen capture, not the camera's counts.")
    if kinds[:2] == ["DERIVED", "SECONDARY"]:
        raise UnusableImageError("It has been processed, and may no longer hold the camera's counts.")
    if not is_static or "TRANSMISSION" in kinds:
        raise UnusableImageError("It is not a static planar image.")


def counts_of(dataset: Dataset) -> tuple[Array, tuple[float, float]]:
    """Return every frame's counts and a pixel's size in mm, or raise UnusableImageError if they cannot be trusted."""
    if text(dataset, "LossyImageCompression") == "01" or dataset.file_meta.TransferSyntaxUID in _LOSSY_SYNTAXES:
        raise UnusableImageError("Lossy compression has changed its counts.")
    if any(text(detector, "CollimatorType") == "PINH" for _, detector in _detectors(dataset)):
        raise UnusableImageError("It was taken through a pinhole, which does not count both kidneys alike.")
    spacing = pixel_spacing_mm(dataset)
    if spacing is None or not all(_FINEST_MM <= size <= _COARSEST_MM for size in spacing):
        wrong = "is not given" if spacing is None else f"is not from {_FINEST_MM} to {_COARSEST_MM:g} mm"
        raise UnusableImageError(f"Its pixel size, in {named('PixelSpacing')}, {wrong}.")
    highest_count = 2 ** min(whole_number(dataset, "BitsStored"), 32) - 1
    # Reading this first has it named, should it be what keeps the pixels from decoding.
    whole_number(dataset, "PixelRepresentation")
    if max(dataset.Rows * spacing[0], dataset.Columns * spacing[1]) > _WIDEST_MM:
        raise UnusableImageError("It is wider than any camera's field.")
    try:
        pixels = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    except Exception as error:  # each decoder has errors of its own
        raise UnusableImageError("Its pixels cannot be decoded.") from error
    if (pixels >= highest_count).sum() > _MOST_SATURATED_PIXELS:
        raise UnusableImageError("Its brightest pixels have overflowed.")
    return np.maximum(pixels, 0).astype(float), spacing
