"""The course on an assessment's page: each change, what caused it, and which rows no longer stand."""

import pytest
from msgspec.structs import replace

from febris.demo import records
from febris.services.publish.history import COPIES_TABLE
from febris.services.publish.ledger import SCOPE
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from febris.shared.runtime.messages import encode
from febris.shared.storage.ports import Message, Topic
from tests.support.assessment_pages import page_of
from tests.support.hl7v2 import Feed, obx
from tests.support.hospital import ARRIVAL, NOW, YEAR
from tests.support.machine import InProcess
from tests.support.pages import later, send
from tests.support.picu import well_child_in_picu
from tests.support.stories import adult_at_high_risk, febrile_child

CORRECTED = "It rested on a record that has since been corrected."
RETRACTED = "It rested on a record that has since been retracted."


def course(served, model="uti", patient="child"):
    page = page_of(served, model, patient)
    newest, *older = rows = page.rows("course")
    assert newest.startswith(f"{page.headline} Latest")
    assert all("Superseded" in row for row in older)
    assert "It rested on" not in newest
    return rows


@pytest.fixture
def story(served):
    story = febrile_child(nitrite="positive", urine_wbc=8)
    send(served, *story)
    return story


@pytest.mark.parametrize("after", [0, HOUR])
@pytest.mark.parametrize("has_copies", [True, False])
def test_a_correction_says_from_what_to_what_and_marks_the_row_that_rested_on_it(served, story, after, has_copies):
    later(served, after, story[-2] | {"status": "corrected", "valueString": "negative"})
    if not has_copies:
        state = served.machine.consumers[SCOPE].stage.state
        state.commit(state.claim(0), [(COPIES_TABLE, key, "", None) for key in state.keys(COPIES_TABLE)], {}, None)

    newest, first = course(served)

    assert newest.endswith("Corrected: urine nitrite from positive to negative.")
    assert first.endswith(f"First assessment. {CORRECTED}")
    assert page_of(served).input("Urine nitrite") == "negative corrected"


def test_a_new_result_that_moves_only_the_probability_has_a_row_and_voids_nothing(served, story):
    later(served, HOUR, records.result("crp", story[1], "crp", 90, NOW))
    later(served, HOUR, records.result("sodium", story[1], "heart_rate", 120, NOW))

    newest, first = course(served)

    assert newest.endswith("New: C-reactive protein (90 mg/L).")
    assert first.endswith("First assessment.")


@pytest.mark.parametrize("how", ["status", "delete", "report"])
def test_a_retracted_urinalysis_is_named_and_voids_the_verdict_that_rested_on_it(served, story, how):
    results = story[-2:]
    report = results[0] | {
        "resourceType": "DiagnosticReport",
        "id": "ua",
        "code": records.coded(records.LOINC, "24356-8"),
    }
    report["result"] = [records.reference(each) for each in results]
    send(served, report)
    if how == "delete":
        served.wait(HOUR)
        for each in results:
            served.client.delete(f"/fhir/Observation/{each['id']}")
        served.settle()
    else:
        later(
            served,
            HOUR,
            *(each | {"status": "entered-in-error"} for each in (results if how == "status" else [report])),
        )

    newest, first = course(served)

    assert "Retracted: urine nitrite (positive); urine white cells (8 per field)." in newest
    assert first.endswith(RETRACTED)


def test_a_result_that_moves_to_another_patient_shows_nothing_of_theirs(served, story):
    other = febrile_child("other", temperature=37)
    moved = story[-2] | {"subject": other[1]["subject"], "encounter": records.reference(other[1]), "valueString": "2+"}
    later(served, HOUR, *other, moved)

    newest, first = course(served)

    assert newest.endswith("Moved to another patient: urine nitrite (positive).")
    assert first.endswith("It rested on a record that was another patient's.")


def test_a_preliminary_culture_that_turns_positive_is_no_correction(served, story):
    culture = records.result("culture", story[1], "culture", "No growth", ARRIVAL + 30 * MINUTE)
    later(served, HOUR, culture | {"status": "preliminary"})
    later(served, DAY, culture | {"valueString": "Escherichia coli"})

    newest, *older = course(served)

    assert newest.endswith("Updated: urine culture from no growth to Escherichia coli.")
    assert not any("It rested on" in row for row in older)


def test_a_merge_is_named_on_both_patients_assessments(served, story):
    twin = febrile_child("twin", crp=90)
    later(served, HOUR, *twin)
    link = {"link": [{"type": "replaced-by", "other": records.reference(story[0])}]}
    later(served, HOUR, twin[0] | link)

    assert (
        "were merged, or a merge was undone. Now counted: visit (emergency); C-reactive protein (90 mg/L)"
        in course(served)[0]
    )
    assert "merged into another" in course(served, patient="twin")[0]


def test_a_corrected_date_of_birth_is_a_cause(served, story):
    later(served, HOUR, story[0] | {"birthDate": iso(NOW - YEAR)[:10]})

    assert "Corrected: date of birth from 10 Mar 2023 to 10 Mar 2026." in course(served)[0]


def test_a_window_that_closes_is_time_passing(served):
    send(served, *well_child_in_picu("child", NOW + 2.5 * HOUR))
    served.wait(3 * HOUR)

    newest, _ = course(served, "sbi")

    assert newest.startswith("low risk")
    assert newest.endswith("Time passed. No new record had arrived.")


def test_a_new_relative_risk_under_the_same_verdict_has_a_row(served):
    story = adult_at_high_risk("child")
    send(served, *story)
    later(served, DAY, story[0] | {"birthDate": "1990-01-01"})

    assert len(course(served, "ied")) == 2


def test_a_new_version_of_the_model_is_a_cause(served, story):
    (version,) = (
        each for each in served.machine.sources.ledger.of_subject("Patient/child") if each.revision.model == "uti"
    )
    old = version.revision
    assessment = replace(old.assessment, predictions=(replace(old.assessment.predictions[0], probability=0.123),))
    new = replace(old, version="v2", assessment=assessment, as_of=NOW + HOUR, sequence=old.sequence + 1)
    served.machine.log.append([Message(Topic.ASSESSMENTS, new.patient, encode(new))])
    served.wait(HOUR)

    assert f"A new version of the model came into use: v2, in place of {old.version}." in course(served)[0]


def test_new_cuts_are_a_cause(tmp_path):
    with InProcess(tmp_path) as served:
        send(served, *febrile_child())
    with InProcess(tmp_path, now=NOW + HOUR, uti_likely_percent=99.9) as served:
        served.wait(MINUTE)

        assert "The hospital changed the model's settings." in course(served)[0]


def test_a_correction_over_hl7_is_told_alike(served):
    def receive(*messages):
        for message in messages:
            assert served.client.post("/hl7", content=message).is_success
        served.wait(HOUR)

    feed = Feed()
    receive(*feed.suspected_uti(), feed.oru(obx("nitrite", "POS"), obx("urine_wbc", 8), test="24356-8^^LN"))
    receive(feed.oru(obx("nitrite", "NEG", "C"), obx("urine_wbc", 8), test="24356-8^^LN", issued=NOW, status="C"))
    (revision,) = served.machine.sources.ledger.episodes()
    patient = revision.patient.removeprefix("Patient/")

    newest, first = course(served, patient=patient)

    assert newest.endswith("Corrected: urine nitrite from positive to negative.")
    assert first.endswith(CORRECTED)
    assert page_of(served, patient=patient).input("Urine nitrite") == "negative corrected Sent as “NEG”"
