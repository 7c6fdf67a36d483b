"""A scan whose report does not plainly call it normal is a doubt for the models that it could bear on."""

import pytest

from febris.demo.records import SNOMED, coded
from febris.shared.chart.time import DAY, iso
from tests.safety.patients import THEN, Patient
from tests.safety.records import flagged, local, observation, report

ULTRASOUND, CHEST_FILM = "38036-0", "36643-5"
NORMAL, ABNORMAL = [coded(SNOMED, "17621005")], [coded(SNOMED, "263654008")]
PDF = [{"contentType": "application/pdf"}]

NORMAL_KIDNEYS = [
    "Normal renal ultrasound.",
    "Normal renal tract ultrasound. No hydronephrosis.",
    "IMPRESSION: Normal sonographic appearance of the kidneys and bladder.",
    "1. Normal kidneys. 2. Normal bladder.",
    "Negative renal ultrasound",
    "No evidence of hydronephrosis, stones or abscess.",
    "The right kidney measures 7.2 cm and the left 7.4 cm. Both are normal in size and echotexture.",
]
OTHER_KIDNEYS = [
    "Left renal abscess.",
    "Moderate left hydronephrosis.",
    "The left kidney looks odd.",
    "Left renal pelvis 14 mm.",
    "Normal right kidney.",
    "Normal right kidney. No left kidney is seen.",
    "Normal right kidney, no normal left kidney.",
    "No stones, but there is hydronephrosis.",
    "No stones with hydronephrosis.",
    "Bladder normal.",
    "Renal ultrasound",
    "? Normal",
    "",
]


@pytest.mark.parametrize("model", ["uti", "dmsa"])
@pytest.mark.parametrize("conclusion", NORMAL_KIDNEYS + OTHER_KIDNEYS)
def test_an_ultrasound_s_words_can_only_raise_a_doubt(model, conclusion):
    assert Patient(model).is_reassured(report(ULTRASOUND, conclusion)) == (conclusion in NORMAL_KIDNEYS)


@pytest.mark.parametrize(
    "scan",
    [
        report(ULTRASOUND, "", conclusionCode=ABNORMAL),
        report(ULTRASOUND, "", conclusionCode=[{"text": "Left renal abscess"}]),
        report(ULTRASOUND, "Debris in a thick-walled bladder.", conclusionCode=NORMAL),
        report(ULTRASOUND, "", presentedForm=PDF),
        report(ULTRASOUND, "Left renal abscess.", effectiveDateTime=iso(THEN - 2 * DAY)),
        report(local("US RENAL"), "Small left kidney"),
        report(local("Voiding cystourethrogram"), "Abnormal study"),
        observation(ULTRASOUND, "Debris in a dilated pelvis", **flagged("A")),
    ],
)
@pytest.mark.parametrize("model", ["uti", "dmsa"])
def test_a_scan_of_the_kidneys_counts_however_it_is_reported(model, scan):
    assert not Patient(model).is_reassured(scan)


def test_a_scan_that_is_coded_as_normal_needs_no_words():
    assert Patient("uti").is_reassured(report(ULTRASOUND, "", conclusionCode=NORMAL, presentedForm=PDF))


@pytest.mark.parametrize(
    ("conclusion", "is_reassured"),
    [("Even uptake, 49% and 51%. No scarring.", True), ("Even uptake. Scarring of the left upper pole.", False)],
)
def test_the_report_of_a_dmsa_scan_counts_only_if_it_names_a_finding(conclusion, is_reassured):
    assert Patient("dmsa").is_reassured(report(local("NM DMSA"), conclusion)) == is_reassured


@pytest.mark.parametrize(
    ("film", "is_reassured"),
    [
        (report(CHEST_FILM, "The lungs are clear. Normal heart size. No effusion or pneumothorax."), True),
        (report(CHEST_FILM, "No acute cardiopulmonary process."), True),
        (report(CHEST_FILM, "Right lower lobe consolidation."), False),
        (report(CHEST_FILM, "Right lower lobe opacity."), False),
        (report(CHEST_FILM, "Normal heart size."), False),
        (report(CHEST_FILM, "", conclusionCode=ABNORMAL), False),
        (report(CHEST_FILM, "", presentedForm=PDF), False),
    ],
)
@pytest.mark.parametrize("model", ["sbi", "meningitis"])
def test_a_chest_film_that_may_show_pneumonia_is_a_doubt(model, film, is_reassured):
    assert Patient(model).is_reassured(film) == is_reassured
