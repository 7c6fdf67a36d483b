from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from febris.services.imaging.simulated import as_file
from febris.shared.dicom.elements import MalformedElementError, pixel_spacing_mm
from febris.shared.dicom.files import opened
from tests.support.scans import reason, scan
from tests.support.servers import verdict


def window(name=None, kev=None):
    item = Dataset()
    if name:
        item.EnergyWindowName = name
    if kev:
        item.EnergyWindowRangeSequence = [span := Dataset()]
        span.EnergyWindowLowerLimit, span.EnergyWindowUpperLimit = kev
    return item


def with_scatter_first(scatter, photopeak, **changes):
    """Return two detectors by two windows. The scatter frames show one kidney, and have more counts."""
    pixels = np.concatenate([2 * scan(weaker=0).pixel_array, scan(weaker=50).pixel_array])
    elements = {
        "NumberOfFrames": 4,
        "NumberOfEnergyWindows": 2,
        "EnergyWindowVector": [1, 1, 2, 2],
        "DetectorVector": [1, 2, 1, 2],
        "EnergyWindowInformationSequence": [scatter, photopeak],
        "PixelData": pixels.tobytes(),
    }
    return scan(weaker=50, **elements | changes)


@pytest.mark.parametrize(
    "windows",
    [
        (window(kev=(108, 126)), window(kev=(126, 154))),
        (window("Tc99m", (154, 170)), window("Tc99m", (130, 151))),
        (window("Tc99m_SC"), window("Tc99m_EM")),
        (window("Lower scatter"), window("Photopeak", (0, 0))),
        (window("Scatter"), window("Primary")),
    ],
)
def test_only_the_photopeak_is_measured(assessed, windows):
    (found,) = assessed(with_scatter_first(*windows))

    assert (verdict(found), reason(found)) == ("low-risk", reason(assessed(scan(weaker=50))[0]))


def test_one_detector_with_two_windows_needs_no_detector_vector(assessed):
    dataset = with_scatter_first(window("SC"), window("Peak"), DetectorVector=None, EnergyWindowVector=[1, 2])
    dataset.PixelData, dataset.NumberOfFrames = dataset.pixel_array[1::2].tobytes(), 2
    del dataset.DetectorInformationSequence[0]

    assert [verdict(each) for each in assessed(dataset)] == ["low-risk"]


UNTOLD = {
    "nameless": lambda: with_scatter_first(window("W1"), window("W2")),
    "no vector": lambda: with_scatter_first(window("SC"), window("Peak"), EnergyWindowVector=None, NumberOfDetectors=2),
    "not described": lambda: scan(EnergyWindowInformationSequence=[window("Peak")], EnergyWindowVector=[2, 2]),
    "at odds": lambda: scan(EnergyWindowInformationSequence=[window("Scatter", (126, 154))]),
}


@pytest.mark.parametrize("case", UNTOLD)
def test_a_window_that_cannot_be_told_is_said_to_be_so(assessed, case):
    (found,) = assessed(UNTOLD[case]())

    assert (verdict(found), "energy window cannot be told" in reason(found)) == ("needs-review", True)


def test_a_file_of_scatter_alone_is_not_measured(assessed):
    (found,) = assessed(scan(weaker=50, EnergyWindowInformationSequence=[window(kev=(108, 126))]))

    assert (verdict(found), "scatter window" in reason(found)) == ("needs-review", True)


def file_with(keyword, representation, value):
    dataset, value = opened(as_file(scan())), value + b" " * (len(value) % 2)
    dataset[keyword] = RawDataElement(Tag(keyword), representation, len(value), value, 0, False, True)
    dataset.save_as(file := BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("representation", ["DS", "UT", "LO", "UN"])
@pytest.mark.parametrize(
    "spelling",
    [
        *(rb"2.4\1.5", rb"2,4\1,5", b"2.4,1.5", b"2.4, 1.5", b"2,4,1,5", b"2,4;1,5", b"2.4 1.5", b"2.4\\1.5\0"),
        *(b"2.4 , 1.5", b"[2.4, 1.5]", b"2.4\\1.5\r\n"),
    ],
)
def test_pixel_spacing_is_read_as_cameras_spell_it(representation, spelling):
    assert pixel_spacing_mm(opened(file_with("PixelSpacing", representation, spelling))) == (2.4, 1.5)


def test_a_whole_number_may_follow_a_decimal_point_and_a_comma():
    assert pixel_spacing_mm(opened(file_with("PixelSpacing", "DS", b"2.4,3"))) == (2.4, 3.0)


def test_a_size_that_is_written_as_text_is_named():
    with pytest.raises(MalformedElementError, match=r"Number of Frames \(0028,0008\)"):
        opened(file_with("NumberOfFrames", "LO", b"2 "))


@pytest.mark.parametrize("spelling", [b"2,4", b"2,4,1", rb"2.4\1.5\3", rb"nan\nan", b"wide"])
def test_a_pixel_spacing_that_could_mean_anything_is_named(spelling):
    with pytest.raises(MalformedElementError, match=r"Pixel Spacing \(0028,0030\) is malformed"):
        pixel_spacing_mm(opened(file_with("PixelSpacing", "DS", spelling)))


@pytest.mark.parametrize(
    ("keyword", "representation", "value"),
    [
        ("PixelSpacing", "DS", b"secret"),
        ("DetectorVector", "LO", b"secret"),
        ("EnergyWindowVector", "FD", b"secret"),
        ("DetectorInformationSequence", "LO", b"secret"),
        ("BitsStored", "LO", b"secret"),
    ],
)
def test_a_malformed_element_is_named_by_its_tag_and_not_quoted(assessed, keyword, representation, value):
    (found,) = assessed(file_with(keyword, representation, value))

    assert verdict(found) == "needs-review"
    assert (f"{Tag(keyword)} is malformed" in reason(found), "secret" in reason(found)) == (True, False)


def test_a_study_date_that_is_no_day_is_taken_as_no_date(assessed):
    assert assessed(file_with("StudyDate", "DA", b"20261345")) == assessed(scan(StudyDate=None)) == []
