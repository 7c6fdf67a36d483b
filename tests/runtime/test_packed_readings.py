"""Packing a monitor's readings changes nothing that a model sees, and dropping them never reassures."""

import os
import random
import re

import pytest

from febris.demo import records
from febris.services.ingest.replay import replay
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.pages import PAGES, SUMMARIES
from febris.shared.runtime.records import RECORDS
from febris.shared.runtime.scoring import pack
from febris.shared.runtime.scoring.purge import purge_charts
from febris.shared.storage.ports import Entry
from tests.runtime.test_cached_charts import assert_as_if_fresh
from tests.support import hl7v2, monitors
from tests.support.events import Events
from tests.support.feeds import deliver, link, versioned
from tests.support.hospital import NOW, Hospital, Person
from tests.support.picu import WELL, admitted
from tests.support.settled import cached_charts, contents, without

SEEDS = int(os.environ.get("FEBRIS_TEST_SEEDS", "12"))
NEVER = 10**9


@pytest.fixture
def hospital(monkeypatch):
    """Return a hospital that packs even small charts, and caches them all."""
    monkeypatch.setattr(pack, "LEAST_GROWTH", 1)
    return Hospital(partitions=1)


def send(hospital, messages):
    for message in messages:
        if isinstance(message, str) and message.startswith("MSH"):
            hl7v2.send(hospital, message)
        else:
            deliver(hospital, message)
    hospital.settle()


class Bedside:
    """Bedside makes up a monitor's feed, with all that may later happen to a reading."""

    def __init__(self, rng, events):
        self.rng, self.events, self.sent, self.times = rng, events, [], []
        self.forms = rng.sample(monitors.FORMS, 2)
        self.share_odd = rng.choice([0, 0.1, 0.9])

    def readings(self, count):
        made = []
        for _ in range(count):
            time = self.events.began + self.rng.randrange(-72, 3) * 20 * MINUTE
            measured = monitors.values(self.rng) if self.rng.random() < 0.5 else WELL
            if self.rng.random() < 0.03:
                measured = measured | {"systolic_pressure": 55, "temperature": 39.5}
            some = monitors.readings(form := self.rng.choice(self.forms), self.events.visit, time, measured)
            is_odd = "hl7" not in form and self.rng.random() < self.share_odd
            made += monitors.with_oddity(self.rng.choice(monitors.ODDITIES), some) if is_odd else some
            self.times.append(time)
        self.sent += [each for each in made if isinstance(each, dict)]
        return made

    def change(self, now):
        rng, visit, time = self.rng, self.events.visit, self.rng.choice(self.times)
        if not self.sent or rng.random() < 0.25:
            order, status = rng.choice([visit["id"], f"{visit['id']}-{time:.0f}"]), rng.choice("FCDX")
            return monitors.oru(visit, order, time, WELL | {"systolic_pressure": rng.choice([50, 104])}, status, now)
        old = rng.choice(self.sent)
        address, names = f"Observation/{old['id']}", old.get("identifier", [{"value": "none"}])
        lower = {"valueQuantity": old["valueQuantity"] | {"value": 36}} if "valueQuantity" in old else {}
        moved = {"effectiveDateTime": iso(time)}
        report = without(old, "valueQuantity", "component", "hasMember", "identifier")
        report |= {"resourceType": "DiagnosticReport", "result": [{"reference": address}]} | moved
        return rng.choice(
            [
                old,
                address,
                f"Observation?identifier=urn:monitor|{names[0]['value']}",
                versioned(old, 2, **lower),
                versioned(old, 3, **moved),
                versioned(old, 4, status="entered-in-error"),
                versioned(old, 5, subject={"reference": "Patient/twin"}),
                versioned(without(old, "subject", "encounter"), 6),
                old | lower | {"id": f"{old['id']}-again"},
                old | lower | moved | {"id": f"{old['id']}-mended", "status": "corrected"},
                report,
                report | {"status": "entered-in-error"},
            ]
        )


def story(seed, partitions):
    """Yield the hospital and the patient after each step of a feed that depends only on the seed."""
    rng, hospital = random.Random(seed), Hospital(partitions=partitions)
    model = ["sbi", "uti", "therapy", "meningitis"][seed % 4]
    events = Events(rng, model)
    person, bedside = Person(hospital, model, monitors.with_record_number(events.patient)), Bedside(rng, events)
    send(hospital, [each for each in events.opening if each != events.patient] + bedside.readings(25))
    for _ in range(20):
        chance = rng.random()
        if chance < 0.6:
            send(hospital, [bedside.change(hospital.now) for _ in range(2)])
        elif chance < 0.8:
            send(hospital, bedside.readings(10))
        else:
            send(hospital, [events.next(hospital.now)])
        hospital.wait(rng.choice([MINUTE, HOUR]))
        yield hospital, person


def seen(hospital, person):
    chart = person.chart
    said = {each.revision.id: each.revision.assessment for each in hospital.ledger.of_subject(chart.patient)}
    return contents(chart), chart.first_record and chart.first_record.time, said


@pytest.mark.parametrize("seed", range(SEEDS))
def test_whatever_happens_to_a_reading_a_packed_chart_says_what_a_whole_one_does(monkeypatch, seed):
    partitions = 4 if seed % 3 == 2 else 1
    monkeypatch.setattr(pack, "LEAST_GROWTH", NEVER)
    expected = [seen(*step) for step in story(seed, partitions)]

    monkeypatch.setattr(pack, "LEAST_GROWTH", 1)
    for whole, (hospital, person) in zip(expected, story(seed, partitions), strict=True):
        assert seen(hospital, person) == whole
        if cached := cached_charts(hospital).get(person.chart.patient):
            assert contents(cached) == whole[0]
    assert hospital.states["scoring"].tables[PAGES]


def monitor(child, start, hours, form="observations", every=HOUR):
    """Send readings from `start` on, and return them."""
    times = (start + step * every for step in range(int(hours * HOUR / every)))
    made = [each for time in times for each in monitors.readings(form, child.encounter, time, WELL)]
    send(child.hospital, made if "hl7" in form else [records.bundle(made)])
    return made


@pytest.mark.parametrize("form", monitors.FORMS)
def test_a_chart_in_memory_does_not_grow_with_a_monitor_s_readings(hospital, form):
    child = admitted(hospital, hours_ago=48)
    hospital.send(monitors.with_record_number(child.patient))

    monitor(child, child.arrival + MINUTE, hours=40, form=form)

    assert len(child.chart.facts("heart-rate")) == 41
    assert len(child.chart) < 40
    assert len(cached_charts(hospital)[child.chart.patient]) < 40
    assert child.verdict == "low-risk"


def odd_monitor(child, oddity, start, hours):
    for hour in range(hours):
        times = (start + hour * HOUR + step * 10 * MINUTE for step in range(6))
        made = (monitors.readings("observations", child.encounter, time, WELL) for time in times)
        child.hospital.send(*(each for some in made for each in monitors.with_oddity(oddity, some)))


@pytest.mark.parametrize("oddity", monitors.ODDITIES)
def test_a_signal_that_is_always_odd_is_packed_and_raises_the_same_doubts(monkeypatch, oddity):
    def stay(least_growth):
        monkeypatch.setattr(pack, "LEAST_GROWTH", least_growth)
        child = admitted(Hospital(partitions=1), hours_ago=20)
        odd_monitor(child, oddity, child.arrival - 4 * HOUR, hours=23)
        return child

    whole, packed = stay(NEVER), stay(1)

    assert len(whole.chart) > 800
    assert len(packed.chart) < 150
    assert (packed.verdict == "low-risk") == (oddity in ("amended", "revised"))
    said = [re.sub(r"(r|picu-)\d+", "", repr(each.assessment)) for each in (whole, packed)]
    assert said[0] == said[1]
    assert_as_if_fresh(packed)


@pytest.mark.parametrize("oddity", ["unmapped", "misnamed", "set-aside"])
def test_one_odd_reading_in_the_window_is_a_doubt_among_many_outside_it(hospital, oddity):
    child = admitted(hospital, hours_ago=20)
    odd_monitor(child, oddity, child.arrival - 9 * DAY, hours=8)
    monitor(child, child.arrival + MINUTE, hours=19)
    assert child.verdict == "low-risk"

    made = monitors.readings("observations", child.encounter, child.arrival + 7 * MINUTE, WELL)
    (odd,) = (each for each in monitors.with_oddity(oddity, made) if each not in made)
    hospital.send(odd)
    monitor(child, child.arrival + 2 * MINUTE, hours=19)

    assert f"Observation/{odd['id']}" not in child.chart.versions
    assert child.verdict != "low-risk"
    assert odd["id"] in repr(child.assessment)


def test_a_packed_reading_that_an_assessment_cites_can_be_shown(hospital):
    child = admitted(hospital, hours_ago=48)
    monitor(child, child.arrival - 5 * HOUR, hours=40)

    chart = child.chart
    packed = [key for key in child.assessment.basis if key not in chart.versions]
    assert packed
    assert all(chart.has(key) and chart.resolve(key)[0].source == key for key in packed)


def test_a_merge_brings_the_other_record_s_packed_readings(hospital):
    child, unknown = admitted(hospital, hours_ago=48), admitted(hospital, hours_ago=48)
    monitor(child, child.arrival - 5 * HOUR, hours=20)
    unknown.report(after=HOUR, systolic_pressure=50)
    monitor(unknown, child.arrival - 5 * HOUR, hours=20)

    hospital.send(versioned(unknown.patient, 2, link=link(child.patient["id"], "replaced-by")))

    assert len(child.chart.facts("heart-rate")) == 42
    assert "hypotension for age" in [each for each in child.all if not each.withdrawn][-1].assessment.dangers
    assert_as_if_fresh(child)


def test_a_replay_in_another_time_zone_moves_packed_readings(hospital):
    child = admitted(hospital, hours_ago=48)
    times = [child.arrival + number * HOUR for number in range(1, 20)]
    made = (records.result(child.id(), child.encounter, "spo2", 97, time) for time in times)
    hospital.send(*(each | {"effectiveDateTime": each["effectiveDateTime"].removesuffix("Z")} for each in made))
    assert child.chart.series

    replay(hospital.log, Terminology(Site(time_zone="Etc/GMT+12")))
    hospital.settle()

    assert [fact.time for fact in child.chart.facts("spo2")[1:]] == [time + 12 * HOUR for time in times]
    assert len(child.chart) < 20


def stored(hospital, reading):
    return f"Observation/{reading['id']}" in hospital.states["scoring"].tables[RECORDS]


def wait_days(hospital, days):
    for _ in range(days):
        hospital.wait(DAY)


def test_readings_that_no_window_covers_are_dropped_and_the_others_can_still_be_corrected(hospital):
    child = admitted(hospital, hours_ago=5 * 24)
    made = monitor(child, child.arrival + MINUTE, hours=5 * 24)
    before, pressure = child.assessment.verdict, made[2]

    wait_days(hospital, 18)

    assert (stored(hospital, pressure), stored(hospital, made[-100])) == (True, False)
    assert child.verdict == before == "low-risk"
    hospital.send(versioned(pressure, 2, valueQuantity=pressure["valueQuantity"] | {"value": 50}))
    assert child.verdict == "not-low-risk"


@pytest.mark.parametrize(("other_vitals", "verdict"), [(WELL, "not-low-risk"), ({}, "insufficient-data")])
def test_an_admission_that_is_told_late_is_not_cleared_on_dropped_readings_until_a_replay(
    hospital, other_vitals, verdict
):
    child = Person(hospital, "sbi", records.patient("late", NOW - 4 * 365 * DAY))
    child.arrival = NOW - 10 * DAY
    on_a_ward = child.encounter = child.add(records.encounter("stay", child.patient, "IMP", child.arrival))
    monitor(child, child.arrival, hours=9 * 24, every=3 * HOUR)
    wait_days(hospital, 18)

    arrival = child.arrival + 4 * DAY
    child.report(after=4 * DAY, **other_vitals, crp=3, procalcitonin=0.05, wbc=8)
    hospital.send(records.PICU, versioned(records.in_picu(on_a_ward, arrival), 2))

    assert (child.verdict, child.issued.period[0]) == (verdict, arrival)
    assert any("no longer kept" in gap for gap in child.assessment.missing)
    replay(hospital.log, hospital.terms)
    hospital.settle()
    assert child.verdict == "low-risk"


def test_a_lost_page_is_a_doubt(hospital):
    child = admitted(hospital, hours_ago=48)
    monitor(child, child.arrival - 5 * HOUR, hours=20)
    assert child.verdict == "low-risk"

    hospital.states["scoring"].tables[PAGES].clear()
    hospital.restart()
    child.report(heart_rate=110)

    assert child.verdict != "low-risk"


def test_in_the_end_nothing_is_left_of_the_readings_and_a_deleted_one_does_not_come_back(hospital):
    child = admitted(hospital, hours_ago=48)
    made = monitor(child, child.arrival + MINUTE, hours=40)
    hospital.delete(made[4])

    for _ in range(12):
        hospital.wait(20 * DAY)
        assert f"Observation/{made[4]['id']}" not in [fact.source for fact in child.chart.facts("temperature")]

    tables = hospital.states["scoring"].tables
    assert not tables[PAGES]
    assert not tables[SUMMARIES]
    assert [each for each in made if stored(hospital, each)] == [made[4]]


def test_erasure_leaves_no_packed_reading(hospital):
    child, state = admitted(hospital, hours_ago=48), hospital.states["scoring"]
    made = monitor(child, child.arrival + MINUTE, hours=40, form="identified")
    assert state.tables[PAGES]

    work = UnitOfWork(state, state.claim(0), NOW)
    purge_charts([Entry(0, child.chart.patient, b"")], work)
    work.write(work.rows)

    assert not state.tables[PAGES]
    assert not state.tables[SUMMARIES]
    assert not any(stored(hospital, each) for each in made)
