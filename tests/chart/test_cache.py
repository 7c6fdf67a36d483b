"""`Chart.cached` gives what the function would give now, whatever it reads, and recomputes no more than it must."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, KeysView
from copy import copy
from functools import cache

import pytest

from febris.services.ingest import intake
from febris.services.sbi.eligibility import admissions
from febris.services.sbi.inputs import inputs_of
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Record
from febris.shared.chart.time import HOUR
from tests.support.events import PATIENT, Events
from tests.support.hospital import NOW, terminology
from tests.support.picu import well_child_in_picu

CONCEPTS = [("crp",), ("heart-rate",), ("specimen",)]
SPANS = [(concept, NOW - HOUR, NOW - HOUR / 2) for (concept,) in CONCEPTS]
KEYS = [("Observation/listed-0",), ("Observation/listed-1",), ("Specimen/s0",), ("Encounter/c-stay",)]
REFERENCES = [*KEYS, ("Observation?identifier=urn:lab|crp",)]

ARGUMENTS = {
    **dict.fromkeys(("facts", "undated"), CONCEPTS),
    **dict.fromkeys(("between", "around"), SPANS),
    **dict.fromkeys(("resolve", "has", "is_coming", "withdrawn_at"), REFERENCES),
    **dict.fromkeys(("identifiers_of", "versions_of", "ever_stated", "deciders", "remover_of"), KEYS),
    **dict.fromkeys(("unusable_facts", "rival_facts", "waiting_versions", "shown_early", "died"), ((),)),
    **dict.fromkeys(("flawed_records", "packable", "concepts_with_unusable_readings"), ((),)),
    "facts_of": [(("crp", "lactate"),)],
    "follow": [(("Observation/listed-0", "Specimen/s1"),)],
    "when": [(Fact("", Kind.RESULT, specimen="Specimen/s0"),)],
    "has_passed": [(NOW + 3 * HOUR,)],
    "about_patient": [("death",)],
    "age_in_months": [(NOW,)],
}
"""For each of the chart's reading methods, these are the arguments to try it with."""

OTHER_READS = {
    "first_known": lambda chart: [chart.first_known(fact) for fact in chart.facts_of(("crp", "lactate"))],
    "is_packed": lambda chart: list(map(chart.is_packed, chart.facts("crp"))),
    "is_own": lambda chart: list(map(chart.is_own, chart.versions_of("Specimen/s0"))),
    "birthday": lambda chart: chart.birthday(months=3),
    "has_turned": lambda chart: chart.has_turned(months=3, at=NOW),
    "as_it_was": lambda chart: list(chart.as_it_was(NOW + HOUR).facts("crp")),
    "as_it_will_be": lambda chart: list(chart.as_it_will_be(NOW + HOUR, ()).facts("crp")),
}
NOT_READS = ("put", "advance", "cached", "pack", "forget_results", "has_many")
"""These change the chart, or say only how best to read it."""
PROPERTIES = [name for name, member in vars(Chart).items() if isinstance(member, property) and name[0] != "_"]


def snapshot(value):
    return list(value) if isinstance(value, Iterator | KeysView) else copy(value)


def reads_through(name):
    if name in PROPERTIES:
        return [lambda chart: snapshot(getattr(chart, name))]
    if name in OTHER_READS:
        return [OTHER_READS[name]]
    return [lambda chart, given=given: snapshot(getattr(chart, name)(*given)) for given in ARGUMENTS[name]]


def records_of(message, now):
    if isinstance(message, str):
        return intake.read(intake.Input(now, method="DELETE", target=message), terminology()).records
    return intake.read(intake.Input(now, json.dumps(message).encode()), terminology()).records


@cache
def updates(seed):
    """Return a list of times, each with all the versions of the resources that change then."""
    events, now = Events(random.Random(seed), "sbi"), NOW
    stored, found = defaultdict(tuple), []
    for step in range(40):
        arrived = records_of(events.next(now) if step else events.opening, now)
        for record in arrived:
            stored[record.key] += (record,)
        found.append((now, {record.key: stored[record.key] for record in arrived}))
        now += events.wait() + 1
    return found


@pytest.mark.parametrize("name", [name for name in vars(Chart) if name[0] != "_" and name not in NOT_READS])
def test_every_way_of_reading_a_chart_is_tracked(name):
    """A new method of Chart fails here until it is given arguments above."""
    for read in reads_through(name):

        def through_another(chart, read=read):
            return chart.cached(read)

        for seed in range(8):
            chart = Chart(f"Patient/{PATIENT}", (), NOW)
            for now, versions in updates(seed):
                chart.advance(now)
                assert chart.cached(through_another) == read(chart)
                chart.put(versions)
                assert chart.cached(through_another) == read(chart)


def add(chart, name, time, concept="heart-rate"):
    fact = Fact(f"Observation/{name}", Kind.RESULT, concept, time, low=100, high=100)
    chart.put({fact.source: [Record(fact.source, chart.patient, "", NOW, time=time, facts=(fact,))]})


@pytest.fixture
def chart():
    chart = Chart("Patient/c", (), NOW)
    chart.put({record.key: [record] for record in records_of(well_child_in_picu("c", NOW), NOW)})
    return chart


def test_a_vital_sign_after_the_window_leaves_the_inputs_as_they_were(chart):
    (admission,) = admissions(chart)
    before = inputs_of(chart, admission)

    chart.advance(NOW + HOUR)
    add(chart, "after", NOW + HOUR)
    assert inputs_of(chart, admission) is before

    add(chart, "inside", admission.closes)
    assert inputs_of(chart, admission).values["heart_rate_count"] == 2


def test_results_that_are_never_asked_for_again_do_not_pile_up(chart):
    for second in range(5000):
        chart.cached(Chart.age_in_months, NOW + second)
        chart.put({})

    assert len(chart._cache) < 1000


def test_a_function_that_fails_is_tracked_for_a_caller_that_goes_on(chart):
    def first_lactate(chart):
        return chart.facts("lactate")[0]

    def lactate_or_none(chart):
        try:
            return chart.cached(first_lactate)
        except IndexError:
            return None

    assert chart.cached(lactate_or_none) is None
    add(chart, "lactate", NOW, "lactate")
    assert chart.cached(lactate_or_none).concept == "lactate"


def test_a_generator_is_refused_since_it_would_read_after_the_call(chart):
    with pytest.raises(TypeError, match="Return a list"):
        chart.cached(Chart.follow, ("Location/picu",))


def test_setting_the_time_back_drops_what_was_computed(chart):
    assert chart.cached(Chart.has_passed, NOW - HOUR)

    chart.as_of = NOW - 2 * HOUR

    assert not chart.cached(Chart.has_passed, NOW - HOUR)
