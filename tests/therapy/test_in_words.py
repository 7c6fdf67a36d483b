"""A reason to go on with an antibiotic counts however it is recorded: in words, in a note or in a scan's report."""

import pytest

from febris.demo.records import SNOMED, coded, reference
from febris.services.ingest.terminology.diagnoses.rules import rules
from febris.services.ingest.terminology.diagnoses.words import concept_of, read_words
from febris.services.therapy.guards import COVERED_SCOPE, STOPPING_SCOPE
from febris.shared.chart.time import iso
from tests.safety.records import condition, flagged, observation, report
from tests.support.hospital import terminology
from tests.support.therapy import TAKEN, Case, inpatient

THEN = {"effectiveDateTime": iso(TAKEN)}


def worded(text):
    return condition({"text": text}, recordedDate=iso(TAKEN))


def operation(code):
    return {"resourceType": "Procedure", "id": "added", "status": "completed", "code": code} | {
        "performedDateTime": iso(TAKEN)
    }


def verdict_with(case, record):
    case.resources.append(record | {"subject": reference(case.patient)})
    return case.verdict()


def sterile_urine(**order):
    return Case().culture("No growth").on("Cefalexin", **order)


def cystitis_in_an_adult():
    return Case(months=400).culture(results={"Nitrofurantoin": "S"}).on("Nitrofurantoin")


OF_THE_KIDNEY = {
    "pyelonephritis": worded("Acute pyelonephritis"),
    "an abscess": worded("Left perinephric abscess"),
    "an upper infection": worded("Upper urinary tract infection"),
    "a rare code": condition(coded(SNOMED, "38898003"), recordedDate=iso(TAKEN)),  # xanthogranulomatous
    "a scan's words": report("38036-0", "Swollen left kidney with a collection of pus", **THEN),
    "a scan's flag": observation("38036-0", **flagged("A"), **THEN),
}
OTHER_REASONS = {
    "pregnancy": worded("Pregnant, 24 weeks"),
    "a sore throat": worded("Tonsillitis"),
    "a burn": worded("Burn of hand"),
    "an operation in words": operation({"text": "Hernia repair"}),
    "an operation's code": operation(coded(SNOMED, "80146002")),  # appendectomy
    "a critical result": observation("777-3", (15, "10*9/L"), **flagged("LL"), **THEN),
}


@pytest.mark.parametrize("what", OF_THE_KIDNEY | OTHER_REASONS)
def test_stopping_is_not_suggested(what):
    assert verdict_with(sterile_urine(), (OF_THE_KIDNEY | OTHER_REASONS)[what]) == "needs-review"


def test_stopping_is_not_suggested_against_the_order_s_own_note():
    assert sterile_urine(note=[{"text": "For pyelonephritis"}]).verdict() == "needs-review"


@pytest.mark.parametrize(
    "record",
    [
        *map(worded, ["Cystitis", "History of pyelonephritis", "Viral pharyngitis", "Eczema"]),
        report("38036-0", "Normal renal ultrasound.", **THEN),
    ],
)
def test_what_is_harmless_or_over_changes_nothing(record):
    assert verdict_with(sterile_urine(), record) == "consider-stopping"
    assert verdict_with(cystitis_in_an_adult(), record) == "covered"


@pytest.mark.parametrize("what", OF_THE_KIDNEY)
def test_a_bladder_agent_does_not_cover_what_may_be_in_the_kidney(what):
    assert verdict_with(cystitis_in_an_adult(), OF_THE_KIDNEY[what]) in ("needs-review", "not-covered")


@pytest.mark.parametrize(("route", "expected"), [("oral", "needs-review"), ("iv", "covered")])
def test_sepsis_is_not_covered_by_mouth(route, expected):
    case = inpatient().culture(results={"Ciprofloxacin": "S"}).on("Ciprofloxacin", route).diagnosis("R65.21")

    assert case.verdict() == expected


def test_every_diagnosis_that_a_guard_reads_has_words():
    has_words = {concept_of(meaning) for some in rules().set_off_by.values() for rule in some for meaning in rule.means}
    read = {concept for scope in (STOPPING_SCOPE, COVERED_SCOPE) for concept in scope.reaches}
    diagnoses = {key for key, concept in terminology().concepts.items() if key in read and concept.type == "finding"}

    # Words for these resemble `immunosuppression`, `transplant` or an infection, which the guards read too.
    assert diagnoses - has_words <= {"chronic-blood-or-immune", "chronic-transplant", "long-term-antibiotics"}


def test_an_operation_s_ending_does_not_make_its_name_understood():
    reading = read_words("Zorbectomy")

    assert (reading.meanings, reading.is_understood) == (("resembles:surgery",), False)
