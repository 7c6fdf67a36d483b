"""A drug covers nothing while the latest record says that it is not being taken."""

import pytest

from febris.demo.records import reference
from febris.shared.chart.time import DAY, HOUR, iso
from febris.shared.clinical.treatment import antibiotics
from tests.support.hospital import NOW
from tests.support.therapy import TAKEN, Case, inpatient

NAMED = {"medicationCodeableConcept": {"text": "Cefalexin"}}


def treated(case=None, **order):
    return (case or Case()).culture(results={"Cefalexin": "S"}).on("Cefalexin", **order)


def with_record(case, resource_type, status, **fields):
    record = {"resourceType": resource_type, "id": f"added-{len(case.resources)}", "status": status}
    case.resources.append(record | {"subject": reference(case.patient)} | fields)
    return case


def missed(case, at, **fields):
    return with_record(case, "MedicationAdministration", "not-done", effectiveDateTime=iso(at), **(fields or NAMED))


def test_a_missed_dose_counts_only_until_the_next_is_given():
    case = missed(treated(inpatient()).given("Cefalexin", NOW - 12 * HOUR), NOW - 6 * HOUR)
    assert case.verdict() == "needs-review"
    assert "may not have been taken" in case.assessment().reason

    assert case.given("Cefalexin", NOW - HOUR).verdict() == "covered"


def test_a_missed_dose_may_name_its_drug_only_by_its_order():
    case = treated(inpatient())

    assert missed(case, NOW - HOUR, request=reference(case.last)).verdict() == "needs-review"


def test_a_dose_missed_under_the_ward_s_order_says_nothing_of_the_prescription_for_home():
    case = treated(status="stopped")
    on_the_ward = reference(case.last)
    case.on("Cefalexin", start=TAKEN + 2 * HOUR)

    assert missed(case, TAKEN + 3 * HOUR, request=on_the_ward).verdict() == "covered"


def test_a_missed_dose_is_no_use_of_the_drug():
    assert antibiotics(missed(Case(), TAKEN).chart()) == []


AGAINST = {
    "not taken": ("MedicationStatement", "not-taken", "dateAsserted"),
    "stopped": ("MedicationStatement", "stopped", "dateAsserted"),
    "declined": ("MedicationDispense", "declined", "whenPrepared"),
}


@pytest.mark.parametrize("what", AGAINST)
@pytest.mark.parametrize(("when", "expected"), [(TAKEN + DAY, "needs-review"), (TAKEN - 60 * DAY, "covered")])
def test_a_record_against_the_drug_counts_if_it_follows_the_order(what, when, expected):
    resource_type, status, field = AGAINST[what]

    assert with_record(treated(), resource_type, status, **NAMED, **{field: iso(when)}).verdict() == expected


def test_a_prescription_that_was_never_collected_is_no_completed_course():
    case, later = treated(), TAKEN + 9 * DAY
    assert case.verdict(later) == "covered"

    assert with_record(case, "MedicationDispense", "declined", **NAMED).verdict(later) == "needs-review"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Start only if symptoms worsen", "needs-review"),
        ("HOLD until culture result", "needs-review"),
        ("Patient never picked up prescription", "needs-review"),
        ("Take with food if it upsets the stomach. Do not stop early.", "covered"),
    ],
)
def test_an_order_s_own_words_can_say_that_it_is_not_taken(words, expected):
    instructed = treated()
    instructed.last["dosageInstruction"][0]["text"] = words

    assert instructed.verdict() == treated(note=[{"text": words}]).verdict() == expected
