"""This module finds the results of one measure that count for an admission, and makes a part of the inputs of them."""

from collections.abc import Iterable
from math import inf, nextafter

from msgspec import Struct

from febris.services.sbi.columns import NEUTROPHILS, WEIGHT, Measure, Vital
from febris.services.sbi.eligibility import Admission
from febris.services.sbi.readings import Reading, Readings, joined, reading_of
from febris.shared.chart.amounts import amount_in_words
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.chart.time import DAY, FOREVER, MINUTE
from febris.shared.clinical.blood import neutrophil_counts
from febris.shared.clinical.doubts import unusable_in_words
from febris.shared.clinical.stays import encounter_of

WEIGHED_WITHIN = 30 * DAY
"""A weight counts if it was measured at most this long before arrival."""

_MOST_CITED = 3
"""An assessment cites every result of a laboratory test that has no more than this many."""

_ORDER = Kind.ORDER  # Reading an enum's member is slow, and this one is read for every result.


class Part(Struct):
    """A Part is what one measure, or the child's background, adds to the inputs."""

    values: dict[str, float] = {}
    basis: list[Fact] = []
    """The assessment cites these facts."""
    doubts: list[str] = []
    """These name what may belong in the window, but cannot be used."""
    notes: list[str] = []
    with_late: dict[str, float] = {}
    """These are the values as they would be with what was issued after the window. It is empty if nothing was."""


class _Results(Struct):
    """These are a measure's results in some span of time, sorted by whether they can be used."""

    totals: Readings | None
    """These are the totals of the readings that count."""
    first_few: list[Reading]
    """These are the first readings that count, as many as an assessment would cite."""
    late: list[Reading]
    """These were collected in the window, but issued after it closed."""
    doubts: list[str]

    def __add__(self, other: "_Results") -> "_Results":
        return _Results(
            totals=joined(self.totals, other.totals),
            first_few=(self.first_few + other.first_few)[:_MOST_CITED],
            late=self.late + other.late,
            doubts=self.doubts + other.doubts,
        )


def was_known(chart: Chart, admission: Admission, fact: Fact) -> bool:
    """Return whether some version of a fact was known by the time that the admission's window closed."""
    return not chart.has_passed(admission.closes) or (chart.first_known(fact) or -FOREVER) <= admission.closes


def _opens(admission: Admission, measure: Measure) -> float:
    return admission.arrival - WEIGHED_WITHIN if measure is WEIGHT else admission.opens


def _earliest_stamp(admission: Admission, measure: Measure) -> float:
    """Return the earliest time that a result in the window can bear. One with only a date bears its midnight."""
    return _opens(admission, measure) - DAY


def _time_of_specimen(chart: Chart, undated: Fact) -> tuple[float | None, float]:
    """Return the time of a result's specimen and its uncertainty. An encounter's start is too rough to stand in."""
    dated = next((fact for fact in chart.resolve(undated.specimen) if fact.time is not None), undated)
    return dated.time, dated.uncertainty


def _may_belong(chart: Chart, admission: Admission, undated: Fact) -> bool:
    """Return whether a result that nothing dates may be of this admission."""
    if undated.noted is not None:
        return admission.is_near(undated.noted)
    encounter = encounter_of(chart, undated)
    return encounter is None or encounter.source in admission.encounters


def _sorted_out(chart: Chart, admission: Admission, measure: Measure, facts: Iterable[Fact]) -> _Results:
    """Decide of each result whether it counts, was issued too late, raises a doubt, or lies outside the window."""
    opens, closes = _opens(admission, measure), admission.closes
    is_closed = chart.has_passed(closes)
    counted, late, doubts = [], [], []
    for fact in facts:
        has_no_upper_limit = fact.high == inf
        value = fact.low if has_no_upper_limit else fact.high  # A limit such as <5 counts as that limit.
        if fact.kind is _ORDER or (value is None and not fact.problem):
            continue
        time, uncertainty = _time_of_specimen(chart, fact) if fact.time is None else (fact.time, fact.uncertainty)
        if time is None:
            may_be_inside, is_placed = _may_belong(chart, admission, fact), False
        else:
            may_be_inside = opens <= time + uncertainty and time <= closes
            is_placed = measure is WEIGHT or opens <= time <= closes - uncertainty
        if not may_be_inside:
            continue
        reading = None if value is None or time is None else reading_of(fact, value, time - admission.arrival)
        if is_closed and not was_known(chart, admission, fact):
            if reading:
                late.append(reading)
        elif fact.problem:
            doubts.append(unusable_in_words(fact))
        elif reading and is_placed:
            counted.append(reading)
            if has_no_upper_limit and measure.summary == "max":
                doubts.append(
                    f"the full value of {fact.source} ({measure.wording} {amount_in_words(fact, measure.unit)})"
                )
        elif measure is not WEIGHT:
            doubts.append(f"the time of {fact.source} ({measure.wording})")
    return _Results(Readings.among(counted), counted[:_MOST_CITED], late, doubts)


def _dated_results(chart: Chart, admission: Admission, measure: Measure, start: float, end: float) -> _Results:
    """Return a measure's results from `start` to `end`.

    A monitor gives thousands. They are read in cached halves, so that a new one has only its neighbours read again.
    """
    if not chart.has_many(measure.concept, start, end) or end - start < MINUTE:
        return _sorted_out(chart, admission, measure, chart.between(measure.concept, start, end))
    middle = (start + end) / 2
    earlier = chart.cached(_dated_results, admission, measure, start, middle)
    later = chart.cached(_dated_results, admission, measure, nextafter(middle, inf), end)
    return earlier + later


def _neutrophil_results(chart: Chart, admission: Admission) -> _Results:
    """Return the neutrophil counts, some of which are worked out from a percentage and a white count."""

    def nearby(concept: str) -> list[Fact]:
        facts = chart.around(concept, _earliest_stamp(admission, NEUTROPHILS), admission.closes)
        return [fact for fact in facts if fact.kind is not Kind.ORDER]

    def known_in_time(concept: str) -> list[Fact]:
        return [fact for fact in nearby(concept) if was_known(chart, admission, fact)]

    issued_late = [fact for fact in nearby(NEUTROPHILS.concept) if not was_known(chart, admission, fact)]
    return _sorted_out(chart, admission, NEUTROPHILS, neutrophil_counts(known_in_time) + issued_late)


def _results(chart: Chart, admission: Admission, measure: Measure) -> _Results:
    if measure is NEUTROPHILS:
        return _neutrophil_results(chart, admission)
    results = _dated_results(chart, admission, measure, _earliest_stamp(admission, measure), admission.closes)
    if undated := chart.undated(measure.concept):
        return results + _sorted_out(chart, admission, measure, undated)
    return results


def _cited(measure: Measure, results: _Results) -> list[Fact]:
    """Return the facts that an assessment cites: all of a few laboratory results, or else the extremes and the last."""
    totals = results.totals
    if totals and (isinstance(measure, Vital) or len(totals.values) > _MOST_CITED):
        return [totals.lowest.fact, totals.highest.fact, totals.last.fact]
    return [reading.fact for reading in results.first_few]


def measured(chart: Chart, admission: Admission, measure: Measure) -> Part:
    """Return what one measure adds to an admission's inputs."""
    results = _results(chart, admission, measure)
    part = Part(measure.summarised(results.totals), _cited(measure, results))
    if not (measure is WEIGHT and results.totals):  # One usable weight is enough.
        part.doubts = sorted(results.doubts)
    if results.late:
        latest = max(results.late, key=lambda reading: (reading.milliseconds, reading.fact.source))
        part.with_late = measure.summarised(joined(results.totals, Readings.among(results.late)))
        value = amount_in_words(latest.fact, measure.unit)
        part.notes = [f"Issued after the window, and so not in the probability: {measure.wording} {value}."]
    return part
