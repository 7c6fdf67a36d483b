"""This module decides when a sample was collected, and whether a record lies in a stretch of time.

Where a record's time is vague or missing, it lies in every window that it could lie in.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf, nextafter
from typing import NamedTuple

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Status
from febris.shared.chart.time import DAY, FOREVER, first_given, latest
from febris.shared.clinical.sifting import sifted
from febris.shared.clinical.stays import encounter_of

DATING_CONCEPTS = ("specimen", "encounter")
"""A record of these concepts can give its time to another that refers to it."""

_LONGEST_TURNAROUND = 7 * DAY  # from a sample's collection to its report


class Collection(NamedTuple):
    """A Collection says when a sample was collected, and between what limits that time lies."""

    time: float | None
    """This is the best estimate. It is None where nothing dates the sample."""
    earliest: float
    latest: float


def specimens_of(chart: Chart, reference: str | None) -> list[Fact]:
    """Return what is stated of a specimen, and then of any that it was taken from."""
    return list(chart.follow([reference], upwards=True)) if reference else []


def collection_of(chart: Chart, result: Fact, above: Sequence[Fact] = ()) -> Collection:
    """Return when a result's sample was collected. `above` holds the panels, reports and orders that it belongs to.

    A laboratory may stamp a result with its analysis and a specimen with its receipt, so the earliest exact time wins.
    """
    if result.time is not None and result.specimen is None and not above:
        return Collection(result.time, result.time, result.time + result.uncertainty)
    lineage = [result, *above]
    specimen = next((member.specimen for member in lineage if member.specimen), None)
    dated = [fact for fact in (*specimens_of(chart, specimen), *lineage) if fact.time is not None]
    of_the_sample = [fact for fact in dated if fact.kind is not Kind.ORDER] or dated
    exact = [fact for fact in of_the_sample if not fact.uncertainty] or of_the_sample
    if exact:
        time, uncertainty = min((fact.time or 0.0, fact.uncertainty) for fact in exact)
        return Collection(time, time, time + uncertainty)
    return _roughly_collected(chart, lineage)


def _roughly_collected(chart: Chart, lineage: Sequence[Fact]) -> Collection:
    """Estimate when an undated sample was taken: during its encounter, and before its result was issued."""
    encounter = next((found for member in lineage if (found := encounter_of(chart, member))), None)
    began, ended = (encounter.time, encounter.end) if encounter else (None, None)
    issued = first_given(*(member.noted for member in lineage))
    earliest = first_given(began, issued and issued - _LONGEST_TURNAROUND) or -FOREVER
    # A culture is issued days after its sample was taken, and any other result within hours.
    is_culture = any((member.concept or "").endswith("culture") for member in lineage)
    estimate = first_given(began, issued) if is_culture else first_given(issued, began)
    return Collection(estimate, earliest, first_given(issued, ended) or FOREVER)


def _passing(_: Chart, facts: Sequence[Fact], wanted: tuple[Callable[[Fact], object], int]) -> list[Fact]:
    """Keep the results that pass a test: the first few with an exact time, and all that may be of another time."""
    test, room = wanted
    kept = []
    for fact in facts:
        is_exact = fact.time is not None and fact.specimen is None and not fact.uncertainty
        if (room or not is_exact) and fact.kind is not Kind.ORDER and test(fact):
            kept.append(fact)
            room -= is_exact
    return kept


@dataclass(frozen=True, slots=True)
class Window:
    """A Window is a stretch of time in one patient's chart."""

    chart: Chart
    start: float
    end: float
    encounters: frozenset[str] = frozenset()
    """It lies in these encounters. Their diagnoses count, unless those are shown to have come later."""

    def overlaps(self, earliest: float, latest: float) -> bool:
        """Return whether any of the time from `earliest` to `latest` lies in the window, ends included."""
        return self.start <= latest and earliest <= self.end

    def holds_sample(self, collected: Collection) -> bool:
        """Return whether a sample may have been collected in the window."""
        return self.overlaps(collected.earliest, collected.latest)

    def each_result(self, concept: str, test: Callable[[Fact], object] | None = None) -> Iterator[Fact]:
        """Yield the results of a concept that pass a test, and whose sample may have been collected in the window."""
        nearby = self.chart.around(concept, self.start - DAY, self.end + DAY)
        passed = (fact for fact in filter(test, nearby) if fact.kind is not Kind.ORDER)
        return (fact for fact in passed if self.holds_sample(collection_of(self.chart, fact)))

    def results(self, concept: str, test: Callable[[Fact], object] | None = None) -> list[Fact]:
        """Return as a list all that `each_result` yields."""
        return list(self.each_result(concept, test))

    def first_results(self, concept: str, test: Callable[[Fact], object], most: int = 1) -> list[Fact]:
        """Return the first few that `each_result` would yield, quickly however many there are. `test` is hashed."""
        chart, before, after = self.chart, nextafter(self.start, -inf), nextafter(self.end, inf)
        nearby = [
            *_passing(chart, chart.undated(concept), (test, 0)),
            *chart.cached(sifted, concept, self.start - DAY, before, _passing, (test, 0)),
            *sifted(chart, concept, self.start, self.end, _passing, (test, most)),
            *sifted(chart, concept, after, self.end + DAY, _passing, (test, 0)),
        ]
        return list(islice((fact for fact in nearby if self.holds_sample(collection_of(chart, fact))), most))

    def holds_diagnosis(self, diagnosis: Fact, while_active: float = FOREVER) -> bool:
        """Return whether a diagnosis, a symptom or a procedure may have held in the window.

        Problem lists are seldom tidied, so an acute illness that is still marked active counts only if it began at
        most `while_active` before the window.
        """
        encounter = encounter_of(self.chart, diagnosis)
        began = first_given(diagnosis.time, diagnosis.noted, encounter.time if encounter else None)
        if began is None:
            return diagnosis.end is None or diagnosis.end >= self.start
        is_of_this_stay = encounter is not None and encounter.source in self.encounters
        if encounter and is_of_this_stay and is_undated_in(encounter, diagnosis):
            return True
        if diagnosis.end is not None:
            return self.overlaps(began, diagnosis.end)
        last_seen = began + diagnosis.uncertainty
        if diagnosis.time is None and encounter and encounter.end is not None:
            last_seen = max(last_seen, encounter.end)
        if diagnosis.status is Status.ACTIVE or diagnosis.problem:  # The flaw may have been in its status.
            last_seen = (latest(last_seen, diagnosis.noted) or began) + while_active
        elif is_of_this_stay:
            last_seen = FOREVER
        return self.overlaps(began, last_seen or began)

    def diagnoses(self, concept: str, while_active: float = FOREVER) -> list[Fact]:
        """Return the diagnoses of a concept that are stated as present, and may have held in the window."""
        stated = (fact for fact in self.chart.facts(concept) if fact.answer == "present")
        return [fact for fact in stated if self.holds_diagnosis(fact, while_active)]

    def holds(self, fact: Fact) -> bool:
        """Return whether a result, a report, a diagnosis or a procedure may lie in the window."""
        if fact.kind in (Kind.RESULT, Kind.REPORT):
            return self.holds_sample(collection_of(self.chart, fact))
        return self.holds_diagnosis(fact)


def is_undated_in(encounter: Fact, diagnosis: Fact) -> bool:
    """Return whether nothing shows when in its encounter a diagnosis was made, as when it is coded after discharge."""
    if diagnosis.time is None:
        return True
    has_no_onset = diagnosis.time == diagnosis.noted
    return has_no_onset and encounter.end is not None and diagnosis.time + diagnosis.uncertainty >= encounter.end
