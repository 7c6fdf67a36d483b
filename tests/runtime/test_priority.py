"""The sick child goes first, and the adults who gave way end with the assessments that they would have had."""

from functools import partial

import pytest

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR
from febris.shared.runtime.deferred import SLICE, Barrier
from febris.shared.runtime.patient_state import PATIENT_STATES, stored_states
from febris.shared.runtime.revisions import revisions_in
from febris.shared.runtime.scoring import rescore_all
from febris.shared.storage.ports import Topic, scan
from tests.support.fakes import Crashes
from tests.support.hospital import NOW, Hospital, deployed
from tests.support.stories import adult_at_baseline, adult_at_high_risk, febrile_child
from tests.support.therapy import inpatient

CROWD = 6 * SLICE
CLINIC = {"resourceType": "Location", "id": "clinic", "name": "Clinic"}


def adults(story=adult_at_high_risk, count=CROWD):
    people = [story(f"a{number}") for number in range(count)]
    for _, visit, *_ in people:
        visit["location"] = [{"location": {"reference": "Location/clinic"}}]
    return [resource for person in people for resource in person]


def diagnoses():
    """These take each adult at baseline out of it."""
    visits = (each for each in adults(adult_at_baseline) if each["id"].endswith("first-visit"))
    return [records.condition(f"{visit['id']}-uti", visit, "N39.0", NOW - 35 * DAY) for visit in visits]


def receive(hospital, *resources):
    hospital.receive(records.bundle(list(resources)))


def published(hospital):
    return [each for each in revisions_in(list(scan(hospital.log, Topic.ASSESSMENTS))) if not each.mark]


def verdicts(hospital):
    return {(each.patient, each.model): each.assessment.verdict for each in published(hospital)}


def lag(hospital):
    return hospital.stages[0].lag()


def units(hospital):
    scoring = hospital.states["scoring"]
    states = stored_states(scoring, list(scoring.keys(PATIENT_STATES))).values()
    return [state.whereabouts.place.unit for state in states if state.whereabouts]


@pytest.fixture
def hospital():
    return Hospital(partitions=1)


def test_a_child_and_an_infected_adult_at_the_end_of_a_crowd_are_scored_first(hospital):
    infected = inpatient("infected", months=60 * 12).culture(material="blood")
    receive(hospital, *adults(), *infected.resources, *febrile_child())

    hospital.step()

    assert {patient for patient, _ in verdicts(hospital)} == {"Patient/child", "Patient/infected"}
    assert verdicts(hospital)["Patient/infected", "therapy"] == "untreated"
    assert lag(hospital) == CROWD


def test_adults_who_gave_way_end_as_those_who_came_alone_do(hospital):
    alone = Hospital(partitions=1)
    alone.send(*adults(count=1))

    hospital.send(*adults())

    found = [each.assessment for each in published(hospital)]
    assert (len(found), lag(hospital)) == (CROWD, 0)
    assert found[0] == published(alone)[0].assessment
    assert {each.verdict for each in found} == {found[0].verdict}


@pytest.mark.parametrize("seed", range(3))
def test_deferred_corrections_survive_crashes(seed):
    hospital = Hospital(crashes=Crashes(seed=seed), partitions=2)
    hospital.send(*adults(adult_at_baseline))
    assert set(verdicts(hospital).values()) == {"baseline"}
    hospital.restart()
    hospital.crashes.rate = 0.03

    hospital.send(*diagnoses())
    hospital.crashes.rate = 0.0
    hospital.wait(HOUR)  # A write that a crash left in doubt is given time to end.

    assert hospital.crashes.count
    assert lag(hospital) == 0
    assert "baseline" not in {each.assessment.verdict for each in hospital.ehr.holds.values()}


def test_a_deferred_adult_who_falls_ill_is_scored_at_once(hospital):
    case = inpatient("a-last", months=60 * 12)
    receive(hospital, *adults(), *case.resources)
    hospital.step()
    assert ("Patient/a-last", "ied") not in verdicts(hospital)

    receive(hospital, case.culture(material="blood").last)
    hospital.step()

    assert {("Patient/a-last", "ied"), ("Patient/a-last", "therapy")} <= verdicts(hospital).keys()


def test_input_that_never_pauses_does_not_starve_deferred_adults(hospital):
    people = adults()
    receive(hospital, *people)
    for round_number in range(CROWD // SLICE + 2):
        visits = (
            records.encounter(f"{each['id']}-{round_number}", each, "AMB", NOW - DAY, NOW) for each in people[::3]
        )
        hospital.step()
        receive(hospital, *visits)

    assert len(verdicts(hospital)) == CROWD


def test_a_renamed_location_reaches_everyone_and_holds_up_no_child(hospital):
    hospital.send(CLINIC, *adults())
    receive(hospital, CLINIC | {"name": "Outpatients"})
    hospital.step()

    receive(hospital, *febrile_child())
    hospital.step()

    assert ("Patient/child", "uti") in verdicts(hospital)
    assert units(hospital).count("Outpatients") <= SLICE
    assert lag(hospital) >= CROWD - SLICE
    hospital.settle()
    assert units(hospital) == ["Outpatients"] * CROWD


def test_a_child_s_timer_overtakes_the_rescoring_of_everyone(hospital):
    hospital.send(*adults(), *febrile_child())
    hospital.models = deployed(ied_high_relative_risk=1000.0)
    hospital.restart(b"another setting")
    while len(published(hospital)) <= CROWD + 1:
        hospital.step()
    timers = hospital.states["scoring"].timers[0]
    hospital.now = due = timers["Patient/child"]

    hospital.step()
    hospital.step()

    assert timers["Patient/child"] > due
    assert lag(hospital) > 0
    hospital.settle()
    assert "high-risk" not in verdicts(hospital).values()


def test_timers_that_all_fall_due_hold_up_no_child(hospital):
    hospital.send(*adults())
    hospital.now += 340 * DAY  # Each one-year risk must be renewed.
    hospital.step()

    receive(hospital, *febrile_child(now=hospital.now))
    hospital.step()

    assert ("Patient/child", "uti") in verdicts(hospital)
    assert len(published(hospital)) <= CROWD + SLICE + 1
    hospital.settle()
    assert len(published(hospital)) == 2 * CROWD + 1


@pytest.mark.parametrize("partitions", [1, 4])
def test_adults_writes_stop_while_a_child_s_input_waits_to_be_scored(partitions):
    hospital = Hospital(partitions=partitions)
    *_, write_back = hospital.stages
    stages = [(Topic.FACTS, hospital.states["scoring"]), (Topic.ASSESSMENTS, write_back.state)]
    write_back.barrier = Barrier(hospital.log, stages)
    receive(hospital, *adults())
    while not hospital.ehr.writes:
        hospital.step()
    hospital.now += HOUR

    written = len(hospital.ehr.writes)
    receive(hospital, *febrile_child())
    for _ in range(5):
        write_back.step()
    hospital.settle()

    order = [each.patient for each in hospital.ehr.writes]
    assert order.index("Patient/child") <= written + SLICE
    assert len(order) == CROWD + 1


def change_models(hospital, models, fingerprint):
    """Give the running replica other models, as a change of settings does."""
    hospital.steps[0] = partial(hospital.steps[0].func, models, fingerprint)


def test_a_new_child_is_scored_while_a_change_of_model_is_still_going_through_the_patients(hospital, monkeypatch):
    monkeypatch.setattr(rescore_all, "BATCH", 8)
    hospital.send(*adults())
    change_models(hospital, deployed(ied_high_relative_risk=1000.0), b"another setting")
    receive(hospital, *febrile_child())

    hospital.step()

    assert verdicts(hospital)["Patient/child", "uti"] == "likely"
    assert lag(hospital) < CROWD / 2
    assert hospital.steps[0].func.__self__.is_behind(b"another setting")
    hospital.settle()
    assert "high-risk" not in verdicts(hospital).values()


def test_an_ill_child_is_the_first_whom_a_change_of_model_reaches(hospital, monkeypatch):
    monkeypatch.setattr(rescore_all, "BATCH", 8)
    hospital.send(*adults(), *febrile_child())
    change_models(hospital, [each for each in hospital.models if each.spec.name != "uti"], b"without uti")

    for _ in range(2):
        hospital.step()

    assert verdicts(hospital)["Patient/child", "uti"] == "insufficient-data"


def test_a_change_of_model_that_is_undone_halfway_is_undone_for_everyone(hospital, monkeypatch):
    monkeypatch.setattr(rescore_all, "BATCH", 8)
    hospital.send(*adults())
    before, first_step = verdicts(hospital), hospital.steps[0]
    change_models(hospital, deployed(ied_high_relative_risk=1000.0), b"another setting")
    while verdicts(hospital) == before:
        hospital.step()

    hospital.steps[0] = first_step
    hospital.settle()

    assert verdicts(hospital) == before


def test_a_crowd_that_is_spread_over_the_partitions_gives_way_too():
    hospital = Hospital(partitions=12)
    receive(hospital, *adults(), *febrile_child())

    hospital.step()

    assert verdicts(hospital)["Patient/child", "uti"] == "likely"
    assert len(verdicts(hospital)) <= 1 + 2 * SLICE


def test_old_visits_that_come_before_their_patients_give_way_and_a_child_s_new_one_does_not(hospital):
    patient, *of_the_child = febrile_child()
    receive(hospital, *(each for each in adults() if each["resourceType"] != "Patient"), *of_the_child)
    hospital.step()
    assert lag(hospital) >= CROWD

    receive(hospital, *(each for each in adults() if each["resourceType"] == "Patient"), patient)
    hospital.step()

    assert verdicts(hospital)["Patient/child", "uti"] == "likely"
    assert len(verdicts(hospital)) <= 1 + SLICE
