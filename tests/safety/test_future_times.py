"""Records that arrive with a future time are named, and nothing reassures while one could bear on it."""

import json
from contextlib import closing

import pytest

from febris.demo import records
from febris.offline import TemporaryChartStore
from febris.services.ingest import intake
from febris.shared.chart.time import DAY, HOUR, MINUTE, in_words, iso
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.identity import Identities
from tests.hl7v2.charts import CLEAN, standing
from tests.meningitis.test_live import story
from tests.safety.patients import REASSURING, Patient
from tests.safety.records import condition, medicine, observation
from tests.support.hl7v2 import Feed, send
from tests.support.hospital import ARRIVAL, NOW, YEAR, Hospital, deployed, terminology
from tests.support.picu import admitted
from tests.support.stories import febrile_child

AHEAD = NOW + 4 * HOUR
SAYING = "arrived with a future time"
STAMPS = {
    "effective": {"effectiveDateTime": iso(AHEAD)},
    "issued": {"issued": iso(AHEAD)},
    "lastUpdated": {"meta": {"lastUpdated": iso(AHEAD)}},
}


@pytest.fixture
def reassuring():
    return Hospital(uti_unlikely_percent=99.9999, uti_likely_percent=99.9999)


@pytest.fixture
def cleared(reassuring):
    child = reassuring.child()
    child.dipstick = child.report(nitrite="negative")
    child.report(esterase="negative")
    assert child.verdict == "unlikely"
    return child


@pytest.mark.parametrize("stamp", STAMPS)
def test_it_is_named_until_its_time_comes(hospital, stamp):
    child = hospital.child()
    result = child.report(nitrite="positive", fields=STAMPS[stamp])

    assert f"Results {SAYING}: Observation/{result['id']} (urine nitrite, stamped {in_words(AHEAD)})" in (
        child.assessment.reason
    )
    assert "no urine result" not in child.assessment.reason

    hospital.wait(4 * HOUR)
    assert child.issued.probability is not None
    assert "future" not in child.assessment.reason


def test_hl7_from_a_sender_who_is_four_hours_ahead_is_named(hospital):
    feed = Feed()
    send(hospital, *feed.suspected_uti(), feed.oru(*CLEAN, collected=AHEAD))

    assert standing(hospital)[0].assessment.reason.startswith(f"Results {SAYING}")


def test_an_order_from_such_a_sender_is_no_plan(reassuring):
    feed = Feed()
    send(reassuring, *feed.suspected_uti(), feed.oru(*CLEAN))
    send(reassuring, feed.in_visit("RDE^O11", AHEAD, "ORC|NW|P1", "RXE||^Ceftriaxone"))

    assert standing(reassuring)[0].assessment.verdict == "uncertain"


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_waiting_culture_stops_reassurance(cleared, stamp):
    cleared.report(culture="E. coli", fields=STAMPS[stamp])

    assert cleared.verdict == "uncertain"
    assert SAYING in cleared.assessment.reason


@pytest.mark.parametrize(
    "change", [{"status": "corrected", "valueString": "positive"}, {"status": "entered-in-error", "code": {}}]
)
def test_a_waiting_correction_or_retraction_stops_reassurance(cleared, change):
    cleared.add(cleared.dipstick | change | STAMPS["lastUpdated"])

    assert cleared.verdict == "uncertain"
    assert f"{SAYING}: Observation/{cleared.dipstick['id']}" in cleared.assessment.reason


def test_an_issued_result_that_claims_a_future_collection_is_a_doubt_until_then(hospital):
    child = admitted(hospital)
    child.report(lactate=1, fields=STAMPS["effective"] | {"issued": iso(NOW)})
    assert child.verdict == "not-low-risk"
    assert SAYING in child.assessment.reason

    hospital.wait(4 * HOUR)
    assert child.verdict == "low-risk"


def test_a_stamp_beyond_the_end_of_an_episode_may_be_from_within_it(hospital):
    child = admitted(hospital, hours_ago=23)
    child.report(lactate=9, fields=STAMPS["effective"])

    assert child.verdict == "not-low-risk"


def test_an_episode_that_was_long_over_is_left_alone(hospital):
    child = admitted(hospital, hours_ago=130)
    child.report(lactate=9, fields=STAMPS["effective"])

    assert child.verdict == "low-risk"


@pytest.mark.parametrize(("nitrite", "verdict"), [("negative", "unlikely"), ("positive", "uncertain")])
def test_a_result_that_is_minutes_ahead_counts_at_once(reassuring, nitrite, verdict):
    child = reassuring.child()
    child.report(nitrite=nitrite, after=NOW + 3 * MINUTE - ARRIVAL)

    assert child.verdict == verdict
    assert "future" not in " ".join([child.assessment.reason, *child.assessment.missing])


@pytest.mark.parametrize("has_urine", [True, False])
def test_plans_are_not_in_the_way(reassuring, has_urine):
    child, tomorrow = reassuring.child(), NOW + DAY
    if has_urine:
        child.report(nitrite="negative")
    before = child.assessment.verdict, child.assessment.reason

    child.add(records.encounter("clinic", child.patient, "AMB", tomorrow) | {"status": "planned"})
    child.add(records.culture_order("repeat", child.encounter, tomorrow))
    dosage = [{"timing": {"repeat": {"boundsPeriod": {"start": iso(tomorrow)}}}}]
    child.medicine("MedicationRequest", "Amoxicillin", dosageInstruction=dosage)

    assert (child.assessment.verdict, child.assessment.reason) == before


def result_of(model, resources, as_of=NOW, *, received=NOW, live=True):
    with closing(TemporaryChartStore(None)) as scratch:
        scratch.save(intake.read(intake.Input(received, json.dumps(resources).encode()), terminology()).records)
        (patient,) = scratch.patients()
        chart = LoadedChart.load(scratch._store, Identities(scratch._store), patient, as_of, live=live).chart
    return next(each for each in deployed() if each.spec.name == model).assess_apart([chart])[0]


@pytest.mark.parametrize(
    ("model", "record"),
    [
        ("uti", observation("630-4", "E. coli", **STAMPS["effective"])),
        ("sbi", observation("600-7", "E. coli", **STAMPS["issued"])),
        ("meningitis", observation("606-4", "Neisseria meningitidis", **STAMPS["effective"])),
        ("meningitis", medicine("Ceftriaxone", **STAMPS["lastUpdated"])),
        ("ied", condition("N39.0", recordedDate=iso(AHEAD))),
        ("ied", observation("630-4", "E. coli", **STAMPS["effective"])),
    ],
)
def test_no_model_reassures_while_one_waits(model, record):
    patient = Patient(model)
    assert result_of(model, patient.chart).assessments[0].verdict == REASSURING[model]

    added = record | {"subject": records.reference(patient.patient)}
    (assessment,) = result_of(model, [*patient.chart, added]).assessments

    assert assessment.verdict != REASSURING[model]
    assert f"{SAYING}: {record['resourceType']}/added" in assessment.reason


def test_the_patient_s_page_says_it_in_place_of_why_not(served):
    chart = [each | STAMPS["issued"] if each["resourceType"] == "Observation" else each for each in story().values()]
    served.post(records.bundle(chart))

    page = served.client.get("/patients?number=c").text
    assert f"Results {SAYING}: the " in page
    assert "No cerebrospinal fluid" not in page
    assert "No arrival in a PICU is on record" in page

    served.now = AHEAD + 1
    served.settle()
    assert SAYING not in served.client.get("/patients?number=c").text


def test_a_whole_visit_in_the_future_is_named():
    assert f"{SAYING}: Encounter/child-visit" in result_of("uti", febrile_child(now=AHEAD + 6 * HOUR)).why_not


@pytest.mark.parametrize(
    ("stamps", "received", "is_named"),
    [
        (STAMPS["issued"], NOW + YEAR, False),
        (STAMPS["issued"] | {"meta": {"lastUpdated": iso(NOW - YEAR)}}, NOW + YEAR, False),
        (STAMPS["issued"] | {"meta": {"lastUpdated": iso(NOW - MINUTE)}}, NOW + YEAR, True),
        (STAMPS["issued"], NOW, True),
    ],
)
def test_looking_back_names_only_what_had_provably_arrived(stamps, received, is_named):
    *chart, nitrite = febrile_child(nitrite="positive")

    (assessment,) = result_of("uti", [*chart, nitrite | stamps], received=received, live=False).assessments

    assert (SAYING in assessment.reason, "no urine result" in assessment.reason) == (is_named, not is_named)
