"""The forms that laboratories give a value: units, grades, counts of colonies, flags and notes."""

import math

import pytest

from febris.demo import records
from tests.ingest.reading import facts, observation, only_fact

WBC, CSF_WBC, LACTATE, URINE_WBC, URINE_WBC_BY_VOLUME = "6690-2", "26465-5", "2524-7", "5821-4", "30405-5"
NITRITE, ESTERASE, URINE_BACTERIA, CRYPTOCOCCUS = "5802-4", "5799-2", "5769-5", "82181-9"
URINE_CULTURE, BLOOD_CULTURE, CSF_CULTURE, COLONY_COUNT = "630-4", "600-7", "606-4", "19090-0"


def flagged(code):
    return {"interpretation": [records.coded("http://hl7.org/fhir/v2/0078", code)]}


def noted(text):
    return {"note": [{"text": text}]}


def quantity(value, unit="", comparator=""):
    return {"valueQuantity": {"value": value, "unit": unit, "comparator": comparator}}


def snomed(code, text=""):
    return {"valueCodeableConcept": records.coded(records.SNOMED, code) | {"text": text}}


def grown(loinc, **fields):
    return [(fact.answer, fact.name, fact.low, fact.high) for fact in facts(observation(loinc, **fields))]


@pytest.mark.parametrize("unit", ["X10 9/L", "x10S9/l", "10 9/L", "10E9/L", "x 10^9 /L", "x109/L", "10**9/l"])
def test_a_power_of_ten_is_read_however_it_is_typed(unit):
    assert only_fact(observation(WBC, **quantity(12.5, unit))).low == 12.5
    assert only_fact(observation(WBC, valueString=f"12.5 {unit}")).low == 12.5
    assert only_fact(observation(CSF_WBC, **quantity(40, unit.replace("9", "6")))).low == 40


def test_a_unit_of_one_space_is_no_unit():
    assert only_fact(observation(URINE_WBC, **quantity(12, " "))).low == 12
    assert "has no unit" in only_fact(observation(WBC, **quantity(12, " "))).problem


def test_the_comparator_for_equality_changes_nothing():
    fact = only_fact(observation(WBC, **quantity(12.5, "10*9/L", "=")))

    assert (fact.low, fact.high, fact.problem) == (12.5, 12.5, None)


@pytest.mark.parametrize(
    ("loinc", "text", "grade"),
    [
        (NITRITE, "Negative mg/dL", "negative"),
        (NITRITE, "=Positive", "positive"),
        (URINE_BACTERIA, "2+ /HPF", "2+"),
        (URINE_BACTERIA, "None seen /hpf", "negative"),
        (URINE_BACTERIA, "Few per HPF", "1+"),
        (ESTERASE, "Large Leu/uL", "3+"),
        (ESTERASE, "NEG Leu/uL", "negative"),
        (ESTERASE, "Small (75 Leu/uL)", "1+"),
        (ESTERASE, "Negative (<25 Leu/uL)", "negative"),
        (ESTERASE, "2+ 125 cells/uL", "2+"),
        (CRYPTOCOCCUS, "1:256", "positive"),
        (CRYPTOCOCCUS, "<1:2", "negative"),
        (CRYPTOCOCCUS, "Reactive 1:8", "positive"),
        (CRYPTOCOCCUS, "NONREACTIVE.  Reference Range: Non-Reactive.", "negative"),
        (CRYPTOCOCCUS, "NEGATIVE <1:10 BY EIA", "negative"),
        (CRYPTOCOCCUS, "Cryptococcal antigen not detected", "negative"),
        (CRYPTOCOCCUS, "1,200 copies/mL", "positive"),
        (CRYPTOCOCCUS, "<200 copies/mL", "negative"),
        (CRYPTOCOCCUS, "Detected, <200 copies/mL", "positive"),
    ],
)
def test_a_grade_may_come_with_a_unit_or_a_number(loinc, text, grade):
    fact = only_fact(observation(loinc, valueString=text))

    assert (fact.answer, fact.problem) == (grade, None)


@pytest.mark.parametrize(
    ("fields", "grade"),
    [
        (quantity(200, "{copies}/mL", "<"), "negative"),
        (quantity(5000, "{copies}/mL"), "positive"),
        ({"valueRatio": {"numerator": {"value": 1}, "denominator": {"value": 256}}}, "positive"),
        ({"valueRatio": {"numerator": {"value": 1, "comparator": "<"}, "denominator": {"value": 2}}}, "negative"),
        (snomed("131194007"), "negative"),
    ],
)
def test_a_titre_or_a_load_is_positive_or_negative(fields, grade):
    assert only_fact(observation(CRYPTOCOCCUS, **fields)).answer == grade


@pytest.mark.parametrize(
    ("fields", "grade"),
    [
        (quantity(25, "Leu/uL", "<"), "negative"),
        (quantity(10, "/uL"), "negative"),
        (quantity(15, "/uL"), "trace"),
        (quantity(25, "{WBCs}/uL"), "1+"),
        (quantity(70, "x10^6/L"), "1+"),
        (quantity(100, "/uL"), "positive"),
        (quantity(125, "/mm3"), "2+"),
        (quantity(0.5, "10*9/L"), "3+"),
        (quantity(500, "/uL", ">="), "3+"),
        (quantity(2), "positive"),
        (quantity(10, "mg/dL"), "positive"),
    ],
)
def test_esterase_by_volume_is_graded_by_the_steps_of_a_strip(fields, grade):
    assert only_fact(observation(ESTERASE, **fields)).answer == grade


@pytest.mark.parametrize("loinc", [URINE_WBC, URINE_WBC_BY_VOLUME])
@pytest.mark.parametrize(("text", "grade"), [("2+", "2+"), ("Many", "3+"), ("few /HPF", "1+"), ("Occasional", "trace")])
def test_urine_white_cells_in_words_are_a_grade(loinc, text, grade):
    fact = only_fact(observation(loinc, valueString=text))

    assert (fact.concept, fact.answer, fact.problem) == ("urine-wbc-graded", grade, None)


@pytest.mark.parametrize(
    ("loinc", "fields", "cause"),
    [
        *((CRYPTOCOCCUS, {"valueString": t}, "no known grade") for t in ("Equivocal", "Indeterminate", "Invalid")),
        (CRYPTOCOCCUS, {"valueString": "Negative (1:64)"}, "no known grade"),
        (CRYPTOCOCCUS, flagged("IND"), "equivocal"),
        (CRYPTOCOCCUS, snomed("42425007") | flagged("NEG"), "does not know"),
        (NITRITE, {"valueString": "Negative"} | flagged("A"), "flagged abnormal"),
        (NITRITE, {"valueString": "Negative"} | flagged("POS"), "flagged abnormal"),
        (NITRITE, noted("Positive"), "only in a note"),
        (NITRITE, {"valueString": "See note"} | noted("Positive"), "only in a note"),
        (LACTATE, noted(">15 mmol/L, phoned to ward"), "only in a note"),
        (LACTATE, {"valueString": "___"} | noted("Result pending. Blood gas analyser gave 9"), "only in a note"),
        (CSF_CULTURE, noted("No growth"), "only in a note"),
        (LACTATE, {"valueDateTime": "2027-01-01"}, "does not know"),
        (NITRITE, {"valueTime": "10:00:00"}, "does not know"),
        (CSF_CULTURE, {"valueAttachment": {"contentType": "application/pdf"}}, "does not know"),
        (CSF_CULTURE, {"valueString": "No growth"} | flagged("A"), "flagged abnormal"),
        (CSF_CULTURE, {"valueString": "No growth"} | noted("Growth on day 3, to be identified"), "speaks of growth"),
        (CSF_CULTURE, {"valueString": "Zorbia", "hasMember": [{"reference": "Observation/s"}]}, "says neither"),
        (CSF_CULTURE, snomed("264868006", "No growth at 24 hours. At 48 hours: Zorbia"), "says neither"),
        (URINE_CULTURE, flagged("A"), "flagged abnormal"),
        (URINE_CULTURE, {"valueString": "Zorbia fictiva"}, "says neither"),
        (URINE_CULTURE, {"valueString": "No E. coli isolated"}, "says neither"),
    ],
)
def test_a_result_that_may_hide_a_finding_is_unusable(loinc, fields, cause):
    assert cause in facts(observation(loinc, **fields))[0].problem


@pytest.mark.parametrize("note", ["Pending", "Test cancelled", "Not done: insufficient sample", "QNS"])
def test_a_note_that_only_says_why_there_is_no_result_is_no_result(note):
    fact = only_fact(observation(LACTATE, **noted(note)))

    assert (fact.low, fact.problem) == (None, None)


@pytest.mark.parametrize("text", ["NO ANAEROBES ISOLATED.", "Positive results will be phoned"])
def test_a_culture_that_is_understood_but_does_not_say_whether_anything_grew_has_no_value(text):
    fact = only_fact(observation(BLOOD_CULTURE, valueString=text))

    assert (fact.answer, fact.problem) == (None, None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (quantity(100_000, "/mL"), ("unidentified", "", 1e5, 1e5)),
        (quantity(100_000, "[CFU]/mL", ">"), ("unidentified", "", 1e5, math.inf)),
        (quantity(50, "10*6/L"), ("unidentified", "", 5e4, 5e4)),
        (quantity(10_000, "CFU/mL", "<"), ("no-growth", "", 0, 1e4)),
        (quantity(10, "CFU/plate", "<"), ("unidentified", "", None, None)),
        (quantity(0, "CFU/mL"), ("no-growth", "", None, None)),
        ({"valueString": "0"}, ("no-growth", "", None, None)),
        ({"valueString": "850"}, ("unidentified", "", 850, 850)),
        ({"valueString": "++"}, ("unidentified", "", None, None)),
    ],
)
def test_a_colony_count_by_itself(fields, expected):
    assert grown(COLONY_COUNT, **fields) == [expected]


def test_a_value_has_the_material_and_a_grade_the_organism_of_its_test():
    pcr = only_fact(observation("82185-0", valueString="Detected"))
    culture = only_fact(observation(CSF_CULTURE, valueString="No growth"))

    assert (pcr.name, pcr.material, culture.material) == ("Neisseria meningitidis", "csf", "csf")


def test_a_coded_organism_takes_its_count_from_the_words():
    fields = snomed("112283007", "E. coli >100,000 CFU/mL")

    assert grown(URINE_CULTURE, **fields) == [("e-coli", "Escherichia coli", 1e5, math.inf)]


def test_each_organism_is_a_fact_and_a_commensal_is_named():
    found = facts(observation(BLOOD_CULTURE, valueString="S. epidermidis and K. pneumoniae"))

    assert [(fact.concept, fact.name) for fact in found] == [
        ("blood-culture", "Staphylococcus epidermidis"),
        ("blood-culture", "Klebsiella pneumoniae"),
        ("commensal", "Staphylococcus epidermidis"),
    ]


@pytest.mark.parametrize("loinc", [BLOOD_CULTURE, CSF_CULTURE])
@pytest.mark.parametrize(
    "fields",
    [
        {"valueString": "Zorbia fictiva"},
        {"valueCodeableConcept": records.coded("urn:lab", "7") | {"text": "Zorbia fictiva"}},
    ],
)
def test_what_is_flagged_in_a_culture_of_blood_or_csf_is_growth_under_the_words_that_were_sent(loinc, fields):
    assert grown(loinc, **fields, **flagged("A")) == [("unidentified", "Zorbia fictiva", None, None)]
