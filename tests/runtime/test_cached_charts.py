"""A chart that is kept and updated gives the same assessments as one that is loaded and scored afresh."""

import gc
import os
import random
import weakref

import pytest

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from tests.support.events import MODELS, Events
from tests.support.feeds import deliver
from tests.support.hospital import NOW, Hospital, Person
from tests.support.picu import admitted, well_child_in_picu
from tests.support.settled import cached_charts, report_of, result_for
from tests.support.stories import child_with_viral_meningitis, febrile_child

SEEDS = int(os.environ.get("FEBRIS_TEST_SEEDS", "12"))


def assert_as_if_fresh(person):
    """Compare what every model has published of a patient with what it says of a chart that is loaded now."""
    hospital, chart = person.hospital, person.chart
    for model in hospital.models:
        (result,) = model.assess_apart([chart])
        assert not isinstance(result, Exception)
        revisions = (model.issue(chart, assessment) for assessment in result.assessments)
        fresh = {revision.id: (revision.assessment, revision.ended) for revision in revisions}
        published = {
            revision.id: (revision.assessment, revision.ended)
            for revision in hospital.assessments(person.patient["id"], model.spec.name)
            if not revision.withdrawn and (revision.ended is None or revision.id in fresh)
        }
        assert published == fresh, model.spec.name


@pytest.fixture
def hospital():
    """With one partition, every patient belongs to the replica that caches charts."""
    return Hospital(partitions=1)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("model", MODELS)
def test_after_every_event_a_cached_chart_says_what_a_fresh_one_does(hospital, model, seed):
    events = Events(random.Random(f"{model} {seed}"), model)
    person, began = Person(hospital, model, events.patient), hospital.now
    for message in events.opening:
        deliver(hospital, message)
    hospital.settle()
    assert person.all
    assert person.chart.patient in cached_charts(hospital)

    for _ in range(30):
        deliver(hospital, events.next(hospital.now))
        hospital.settle()
        assert_as_if_fresh(person)
        # After four weeks an assessment is sealed, and is meant to stay as it is.
        if (seconds := events.wait()) and hospital.now < began + 14 * DAY:
            hospital.wait(seconds)
            assert_as_if_fresh(person)


def test_a_culture_that_is_collected_at_arrival_and_reported_on_day_8_takes_back_low_risk(hospital):
    child = admitted(hospital)
    hospital.wait(7.5 * DAY)
    child.report(after=7 * DAY, heart_rate=100)
    assert child.verdict == "low-risk"

    child.report(after=0, blood_culture="Streptococcus pneumoniae", fields={"issued": iso(hospital.now)})

    assert child.verdict == "not-low-risk"
    assert child.assessment.watch.infected is True
    assert_as_if_fresh(child)


def test_a_result_stops_being_late_when_the_one_that_it_corrects_arrives_under_another_id(hospital):
    child, order = admitted(hospital), {"identifier": [{"system": "urn:lab", "value": "7"}]}
    child.report(lactate=1.5, fields=order | {"status": "corrected", "issued": iso(hospital.now)})
    assert any("Issued after the window" in note for note in child.assessment.notes)

    child.report(lactate=1.4, fields=order | {"issued": iso(child.arrival + HOUR)})

    assert not any("Issued after the window" in note for note in child.assessment.notes)
    assert_as_if_fresh(child)


def test_a_report_that_is_retracted_with_a_future_stamp_puts_its_results_in_doubt_at_once(hospital):
    child = admitted(hospital)
    report = child.add(report_of(child, child.first))
    assert child.verdict == "low-risk"

    child.add(report | {"status": "entered-in-error", "issued": iso(hospital.now + HOUR)})

    assert child.verdict == "not-low-risk"
    assert_as_if_fresh(child)


def test_a_result_that_is_stamped_just_after_the_window_is_late_however_early_it_came(hospital):
    child = admitted(hospital, hours_ago=2 - 1 / 60)
    child.add(result_for(child, "lactate", 1.5, issued=iso(hospital.now + 3 * MINUTE)))

    hospital.wait(2 * MINUTE)

    assert any("Issued after the window" in note for note in child.assessment.notes)
    assert_as_if_fresh(child)


def test_a_monitor_s_readings_are_summarised_alike_in_any_order_and_after_corrections(hospital):
    rng, child = random.Random(0), admitted(hospital, hours_ago=1.9)

    def heart_rate(minute, **fields):
        time = child.arrival + minute * MINUTE
        return records.result(f"hr{minute}", child.encounter, "heart_rate", rng.randrange(80, 180), time) | fields

    minutes = rng.sample(range(-200, 110), 310)
    hospital.send(*map(heart_rate, minutes[:290]))
    for new, corrected in zip(minutes[290:], minutes, strict=False):
        for result in heart_rate(new), heart_rate(corrected, status=rng.choice(["corrected", "entered-in-error"])):
            hospital.send(result)
            assert_as_if_fresh(child)
        hospital.wait(30)


def unmapped(child, minute, words="Bedside index", flag=None):
    made = records.result(child.id(), child.encounter, "heart_rate", 70, child.arrival + minute * MINUTE)
    made["code"] = {"coding": [{"system": "urn:monitor", "code": words}], "text": words}
    interpretation = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
    return made | ({"interpretation": [records.coded(interpretation, flag)]} if flag else {})


@pytest.mark.parametrize("doubts", [1, 4, 5, 30])
def test_a_doubt_is_found_among_a_monitor_s_unmapped_readings_that_are_flagged_normal(hospital, doubts):
    child = admitted(hospital)
    hospital.send(records.bundle([unmapped(child, minute, flag="N") for minute in range(150)]))
    assert child.verdict == "low-risk"

    hospital.send(*(unflagged := [unmapped(child, 40.5 + minute) for minute in range(doubts)]))

    assert child.verdict == "not-low-risk"
    assert sum("Bedside index" in each for each in child.assessment.missing) == min(doubts, 20)
    assert_as_if_fresh(child)
    for each in unflagged:
        hospital.delete(each)
    assert child.verdict == "low-risk"


def test_an_unmapped_csf_count_opens_an_episode_among_a_monitor_s_unmapped_readings(hospital):
    child = admitted(hospital)
    hospital.send(records.bundle([unmapped(child, minute) for minute in range(150)]))
    assert not hospital.assessments(child.patient["id"], "meningitis")

    hospital.send(unmapped(child, 60.5, "CSF white cell count"))

    assert hospital.assessments(child.patient["id"], "meningitis")


def test_a_chart_that_leaves_the_cache_is_freed_with_no_garbage_collection():
    hospital = Hospital(partitions=1)
    hospital.send(*febrile_child("a"), *child_with_viral_meningitis("b"), *well_child_in_picu("c", NOW))
    parts = [
        weakref.ref(part)
        for chart in cached_charts(hospital).values()
        for part in (chart, chart._index, chart._index.selection)
    ]
    gc.collect()
    gc.disable()
    try:
        hospital.stages[0].handler.forget()
        assert [part() for part in parts] == [None] * 9
    finally:
        gc.enable()
