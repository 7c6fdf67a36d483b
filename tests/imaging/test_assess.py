from copy import deepcopy

import gdcm
import pydicom
import pytest
from PIL import Image

from febris.demo import records
from febris.services.imaging.simulated import as_file
from febris.shared.chart.time import DAY, HOUR
from febris.shared.dicom.elements import BadDicomError
from febris.shared.dicom.files import opened
from tests.support.hospital import NOW
from tests.support.scans import reason, scan
from tests.support.servers import verdict


def percents(observation):
    return {each["code"]["coding"][0]["code"]: each["valueQuantity"]["value"] for each in observation["component"]}


def test_an_uneven_split_is_high_risk_with_its_numbers_and_its_picture(assessed, tmp_path):
    (found,) = assessed(scan(weaker=30))

    split = percents(found["contained"][0])
    assert (verdict(found), found["prediction"][0]["probabilityDecimal"]) == ("high-risk", 40)
    assert min(split["left-geometric-mean"], split["right-geometric-mean"]) == pytest.approx(30, abs=1.5)
    assert Image.open(next((tmp_path / "pictures").iterdir())).size == (440, 440)


def test_an_even_split_is_low_risk_unless_reflux_is_on_record(assessed):
    (plain,) = assessed(scan(weaker=50))
    (guarded,) = assessed(scan(weaker=50), resources=lambda *c: [*c, records.condition("r", c[1], "N13.70", NOW - DAY)])

    assert (verdict(plain), verdict(guarded), "reflux" in reason(guarded)) == ("low-risk", "needs-review", True)


def test_no_verdict_flips_from_low_to_high_without_passing_through_review(assessed):
    verdicts = [verdict(assessed(scan(weaker=weaker))[0]) for weaker in range(38, 51)]

    assert list(dict.fromkeys(verdicts)) == ["high-risk", "needs-review", "low-risk"]


def without_view_codes(**changes):
    dataset = scan(**changes)
    for detector in dataset.DetectorInformationSequence:
        del detector.ViewCodeSequence
    return dataset


UNREADABLE = {
    "posterior view": lambda: without_view_codes(SeriesDescription="POST"),
    "tracer is DMSA": lambda: scan(RadiopharmaceuticalInformationSequence=None, StudyDescription="DMSA"),
    "Only one kidney": lambda: scan(weaker=0),
    "too few counts": lambda: scan(PixelData=(scan().pixel_array // 60).tobytes()),
    "Lossy": lambda: scan(LossyImageCompression="01"),
    "pixel size": lambda: scan(PixelSpacing=None),
    "not a static": lambda: scan(ImageType=["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"]),
    "date of birth": lambda: scan(PatientBirthDate="20010101"),
}


@pytest.mark.parametrize("words", UNREADABLE)
def test_what_cannot_be_trusted_needs_review_and_gets_no_number(assessed, words):
    (found,) = assessed(UNREADABLE[words]())

    assert (verdict(found), words in reason(found)) == ("needs-review", True)
    assert ("probabilityDecimal" in found["prediction"][0], "contained" in found, "%" in reason(found)) == (False,) * 3


def test_a_site_s_labels_give_the_view_and_the_tracer(assessed):
    dataset = without_view_codes(
        RadiopharmaceuticalInformationSequence=None, SeriesDescription="Ant/Post", ProtocolName="Nieren"
    )

    (found,) = assessed(dataset, site='[scan_labels]\n"ANT/POST #2" = "posterior"\nnieren = "dmsa"')

    assert verdict(found) == "high-risk"


def test_a_scan_with_another_tracer_is_none_of_its_business(assessed):
    dataset = scan()
    dataset.RadiopharmaceuticalInformationSequence = [item := pydicom.Dataset()]
    item.Radiopharmaceutical = "Tc99m MAG3"

    assert assessed(dataset) == []


def test_a_scan_is_tied_to_its_patient_by_number_and_issuer_never_by_name(assessed):
    site = '[issuers]\nOURS = "urn:example:mrn"'
    ours, theirs = (assessed(scan(IssuerOfPatientID=issuer), site=site)[0] for issuer in ("OURS", "THEIRS"))

    assert (ours["subject"]["reference"], "reference" in theirs["subject"]) == ("Patient/child", False)


OUTSIDE = {
    "18 or older": {"years": 18.2},
    "No UTI": {"resources": lambda patient, *_: [patient]},
    "four weeks": {"resources": lambda p, visit, _: [p, records.condition("old", visit, "N10", NOW - 30 * DAY)]},
}


@pytest.mark.parametrize("words", OUTSIDE)
def test_outside_the_study_there_is_split_function_and_no_risk(assessed, words):
    (found,) = assessed(scan(), **OUTSIDE[words])

    assert (found["resourceType"], len(percents(found)), words in found["note"][0]["text"]) == ("Observation", 6, True)


def test_the_four_weeks_run_from_the_end_of_treatment_and_only_a_first_scan_counts(assessed):
    def treated(patient, visit, _):
        return [
            patient,
            records.condition("old", visit, "N10", NOW - 36 * DAY),
            records.dose("d", visit, "Cefixime", NOW - 27 * DAY),
        ]

    (first,) = assessed(scan(), resources=treated)
    both = assessed(scan(), scan(taken=NOW - 300 * DAY), resources=treated)

    assert (verdict(first), [each["resourceType"] for each in both]) == ("high-risk", ["Observation"] * 2)


def test_views_in_separate_files_are_one_study(assessed):
    whole, halves = scan(), []
    for number in (0, 1):
        half = deepcopy(whole)
        half.SOPInstanceUID = pydicom.uid.generate_uid()
        half.NumberOfFrames, half.DetectorVector, half.PixelData = 1, number + 1, whole.pixel_array[number].tobytes()
        halves.append(half)

    assert assessed(*halves)[0]["contained"][0]["component"] == assessed(whole)[0]["contained"][0]["component"]


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_lossless_compression_changes_nothing(assessed, tmp_path, syntax):
    path = tmp_path / "scan.dcm"
    path.write_bytes(
        as_file(
            scan(
                SOPClassUID=pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, FrameIncrementPointer=None
            )
        )
    )
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    packed, dataset = pydicom.dcmread(path), scan()
    dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = packed["PixelData"], packed.file_meta.TransferSyntaxUID

    assert reason(assessed(dataset)[0]) == reason(assessed(scan())[0])
    with pytest.raises(BadDicomError, match="cut short"):
        opened(as_file(dataset)[:-2000])


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (lambda: as_file(scan())[:-10], "cut short"),
        (lambda: as_file(scan())[:400], "cut short"),
        (lambda: as_file(scan(Rows=60_000)), "over the limit"),
        (lambda: as_file(scan(NumberOfFrames=10**6)), "over the limit"),
        (lambda: as_file(scan()) + bytes(64 << 20), "over the limit"),
    ],
)
def test_an_oversized_or_truncated_file_is_refused_before_it_is_decoded(file, words):
    with pytest.raises(BadDicomError, match=words):
        opened(file())


@pytest.mark.parametrize("mislabelled", [False, True])
def test_no_camera_file_that_is_not_of_kidneys_gets_a_risk_even_if_labelled_as_one(assessed, corpus, mislabelled):
    for path in sorted((corpus / "dmsa" / "nm_dicom").iterdir()):
        dataset, model = pydicom.dcmread(path), scan(taken=NOW - HOUR)
        copied = ["PatientID", "StudyDate", "StudyTime"]
        if mislabelled:
            copied += ["RadiopharmaceuticalInformationSequence", "ImageType"]
            dataset.DetectorInformationSequence = [model.DetectorInformationSequence[1]] * 2
        for keyword in copied:
            dataset[keyword] = model[keyword]
        dataset.PatientBirthDate = ""

        (found,) = assessed(as_file(dataset))

        assert (verdict(found), "contained" in found, "%" in reason(found)) == ("needs-review", False, False)


@pytest.mark.parametrize("said", [{"IssuerOfPatientID": "ELSEWHERE"}, {"PatientSex": "M"}, {"PatientAge": "045Y"}])
def test_a_scan_that_may_be_of_another_patient_with_the_same_number_needs_review(assessed, said):
    assert [verdict(each) for each in assessed(scan(weaker=50, **said))] == ["needs-review"]


def test_an_anterior_image_that_contradicts_an_even_split_needs_review(assessed):
    even, uneven = scan(weaker=50), scan(weaker=25)
    even.PixelData = uneven.pixel_array[0].tobytes() + even.pixel_array[1].tobytes()

    assert [(verdict(each), "anterior" in reason(each)) for each in assessed(even)] == [("needs-review", True)]
