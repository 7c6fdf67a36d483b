"""What Conditions, Procedures and reasons become: findings, doubts or nothing."""

import pytest

from febris.demo.records import ICD10, LOINC, SNOMED, coded
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, Kind
from febris.shared.chart.time import iso
from tests.ingest.reading import SUBJECT, facts
from tests.support.hospital import NOW

LOCAL, CPT = "urn:local", "http://www.ama-assn.org/go/cpt"


def condition(code, **fields):
    return {"resourceType": "Condition", "id": "c", "code": code, "recordedDate": iso(NOW)} | SUBJECT | fields


def procedure(code):
    return {"resourceType": "Procedure", "id": "p", "status": "completed", "code": code} | SUBJECT


def status(code):
    return {"coding": [{"code": code}]}


def doubts(*resources, terms=None):
    return {fact.answer for fact in facts(*resources, terms=terms) if fact.concept == UNKNOWN_DIAGNOSIS}


def test_a_known_finding_keeps_its_senders_words():
    (fact,) = facts(condition(coded(ICD10, "N39.0") | {"text": "Urine infection"}))

    assert (fact.concept, fact.answer, fact.name) == ("uti", "present", "Urine infection")


def test_words_raise_a_doubt_and_never_give_a_finding():
    found = facts(condition(coded(LOCAL, "77") | {"text": "Septic arthritis"}))

    assert [(fact.concept, fact.answer, fact.name) for fact in found] == [
        (UNKNOWN_DIAGNOSIS, "bacterial-infection", "Septic arthritis")
    ]


@pytest.mark.parametrize("resource", [condition, procedure])
@pytest.mark.parametrize(
    ("code", "name"),
    [
        (coded(LOCAL, "77"), "77"),
        (coded(ICD10, "not a code"), "not a code"),
        ({"text": "Kikuchi disease"}, "Kikuchi disease"),
        ({"text": "x" * 300}, "x" * 100),
        ({"text": "eczema " * 3000}, ("eczema " * 15)[:100]),
        ({}, ""),
    ],
    ids=["local", "invalid", "words", "long", "too long to read", "nothing"],
)
def test_a_record_that_nothing_explains_is_a_named_doubt(resource, code, name):
    (fact,) = facts(resource(code))

    assert (fact.concept, fact.answer, fact.name) == (UNKNOWN_DIAGNOSIS, None, name)


def test_a_symptom_does_not_explain_the_words_beside_it():
    assert doubts(condition({"text": "Fever with Kikuchi disease"})) == {"fever", None}


@pytest.mark.parametrize(
    "code",
    [
        coded(ICD10, "J45.909"),
        coded(SNOMED, "43116000"),
        coded(ICD10, "R69"),
        coded(LOCAL, "77") | {"text": "Eczema"},
        {"coding": [{"system": SNOMED, "code": "1234567", "display": "Atopic dermatitis of hand (disorder)"}]},
        {"coding": [{"system": ICD10, "code": "J45.909"}, {"system": LOCAL, "code": "77"}]},
        coded(ICD10, "E10.9") | {"text": "Diabetes"},
    ],
)
def test_what_is_understood_raises_no_doubt(code):
    assert doubts(condition(code)) == set()


@pytest.mark.parametrize("code", ["R69", "Z00.129", "R50.9"])
def test_a_code_does_not_hide_the_words_beside_it(code):
    assert "sepsis" in doubts(condition(coded(ICD10, code) | {"text": "meningococcal sepsis"}))


def test_an_irrelevant_code_does_not_hide_a_second_coding():
    irrelevant = {"system": ICD10, "code": "Z00.129"}

    known = facts(condition({"coding": [irrelevant, {"system": SNOMED, "code": "91302008"}]}))
    local = condition({"coding": [irrelevant, {"system": LOCAL, "code": "77", "display": "Sepsis"}]})

    assert "sepsis" in {fact.concept for fact in known}
    assert "sepsis" in doubts(local)


def test_a_code_that_says_nothing_does_not_explain_what_is_beside_it():
    unspecific = {"system": ICD10, "code": "R69"}

    assert doubts(condition({"coding": [unspecific], "text": "Kikuchi disease"})) == {None}
    assert doubts(condition({"coding": [unspecific, {"system": LOCAL, "code": "77"}]})) == {None}


def test_a_local_code_that_is_a_word_raises_a_doubt_but_lifts_none():
    assert doubts(condition(coded(LOCAL, "MALARIA"))) == {"other-infection", None}
    assert doubts(condition(coded(LOCAL, "CUT"))) == {None}


def test_a_code_that_only_suggests_a_concept_is_a_doubt():
    assert doubts(condition(coded(ICD10, "R82.81"))) == {"uti"}


def test_a_refuted_condition_raises_no_doubt():
    assert doubts(condition({"text": "Sepsis of Kikuchi"}, verificationStatus=status("refuted"))) == set()


def test_a_site_can_ignore_one_code_but_not_a_whole_system():
    terms = Terminology(Site(time_zone="UTC", codes={LOCAL: {"1": "ignore", "*": "ignore"}}))

    assert doubts(condition(coded(LOCAL, "1")), terms=terms) == set()
    assert doubts(condition(coded(LOCAL, "2")), terms=terms) == {None}


@pytest.mark.parametrize(
    ("code", "weeks"),
    [
        (coded(ICD10, "P07.25"), (26, 26)),
        (coded(ICD10, "P07.30"), (22, 36)),
        (coded(ICD10, "P07.30") | {"text": "ex-33 weeker"}, (33, 33)),
        (coded(ICD10, "P07.25") | {"text": "ex-33 weeker"}, (26, 33)),
        (coded(SNOMED, "395507008"), (22, 36)),
        ({"text": "ex-26 weeker"}, (26, 26)),
    ],
)
def test_prematurity_has_the_weeks_that_its_code_and_words_allow(code, weeks):
    (fact,) = (fact for fact in facts(condition(code)) if "prematurity" in (fact.concept, fact.answer))

    assert (fact.low, fact.high) == weeks


@pytest.mark.parametrize(
    ("state", "end"), [("resolved", NOW), ("inactive", NOW), ("active", None), ("remission", None)]
)
def test_a_condition_that_is_over_had_ended_when_it_was_recorded(state, end):
    (fact,) = facts(condition(coded(ICD10, "N39.0"), clinicalStatus=status(state)))

    assert fact.end == end


@pytest.mark.parametrize(
    "code",
    [
        coded(CPT, "62270"),
        coded(CPT, "87086"),
        coded(LOINC, "1988-5"),
        coded(LOINC, "630-4") | {"text": "Bacteria identified in urine"},
        coded(SNOMED, "277762005"),
        {"text": "Evaluation of uterine fundal height"},
        {"text": "Streptococcus antigen test"},
    ],
)
def test_a_test_or_a_lumbar_puncture_is_no_unknown_diagnosis(code):
    assert doubts(procedure(code)) == set()


def test_an_operation_is_not_taken_for_the_scan_that_guides_it():
    assert doubts(procedure({"text": "Ultrasound guided drainage of collection"})) == {None}


def test_an_orders_reason_is_a_doubt_only_if_it_resembles_something():
    order = {"resourceType": "ServiceRequest", "id": "s", "status": "active", "code": coded(LOINC, "630-4")} | SUBJECT

    found = facts(order | {"reasonCode": [{"text": "?pyelonephritis"}, {"text": "as per Dr Lee"}]})

    assert {(fact.concept, fact.answer) for fact in found if fact.kind is Kind.INDICATION} == {
        (UNKNOWN_DIAGNOSIS, "uti-possible"),
        (UNKNOWN_DIAGNOSIS, "uti"),
        (UNKNOWN_DIAGNOSIS, "pyelonephritis"),
    }


def test_an_encounters_reason_is_read_as_a_diagnosis_is():
    reasons = [coded(ICD10, "R50.9"), {"text": "Cellulitis"}, {"text": "Eczema"}, coded(LOCAL, "77")]
    visit = {"resourceType": "Encounter", "id": "e", "status": "in-progress", "period": {"start": iso(NOW)}} | SUBJECT

    found = facts(visit | {"class": {"code": "EMER"}, "reasonCode": reasons})

    assert [(fact.concept, fact.answer) for fact in found if fact.kind is Kind.REASON] == [
        ("fever", "present"),
        (UNKNOWN_DIAGNOSIS, "bacterial-infection"),
        (UNKNOWN_DIAGNOSIS, None),
    ]
