"""This module groups a child's emergency visits into an episode, and says which records belong to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.chart.time import DAY, HOUR, first_given
from febris.shared.clinical.sifting import sifted
from febris.shared.clinical.stays import Stay, encounter_of

RETURN_WITHIN = 14 * DAY
"""A return this soon after the first arrival joins the episode, as in the study."""

UTI_DIAGNOSES = ("uti", "uti-possible")

RECENT = 7 * DAY
"""A result from this long before arrival is no evidence for the network, but the guards heed it."""

_BEFORE_REGISTRATION = HOUR  # triage often comes first
_SHORTEST_VISIT = DAY  # results with no encounter are placed by time, and some are stamped after the child has left


@dataclass
class EmergencyEpisode:
    """An EmergencyEpisode is a visit to the emergency department, with any returns in the next 14 days."""

    chart: Chart
    visits: list[Stay]
    sources: set[str] = field(init=False)
    """These are the references of the visits' encounters."""

    def __post_init__(self) -> None:
        self.sources = {visit.encounter.source for visit in self.visits}

    @property
    def arrival(self) -> float:
        """Return when the first visit began."""
        return self.visits[0].start

    @property
    def opens(self) -> float:
        """Return the time from which records count, which is an hour before arrival."""
        return self.arrival - _BEFORE_REGISTRATION

    @property
    def end(self) -> float:
        """Return when the episode ends, which is 14 days after its last visit began."""
        return self.visits[-1].start + RETURN_WITHIN

    def visit_at(self, time: float, uncertainty: float = 0.0) -> int | None:
        """Return the number, from 0, of the latest visit that a time may fall in, or None if it falls in none."""
        for number, visit in reversed(list(enumerate(self.visits))):
            until = self.end if visit.end is None else max(visit.end, visit.start + _SHORTEST_VISIT)
            if visit.start - _BEFORE_REGISTRATION <= time + uncertainty and time <= min(until, self.end):
                return number
        return None

    def covers(self, time: float | None, uncertainty: float, encounter: Fact | None) -> bool:
        """Say whether a record is of one of the visits, by its encounter or else by its time.

        What began over two weeks before arrival is history either way.
        """
        if time is not None and not self.arrival - RETURN_WITHIN <= time <= self.end:
            return False
        if encounter is not None and encounter.source in self.sources:
            return True
        return time is not None and uncertainty <= 2 * DAY and self.visit_at(time, uncertainty) is not None

    def holds(self, fact: Fact) -> bool:
        """Say whether a fact belongs to this episode."""
        encounter = encounter_of(self.chart, fact)
        time = first_given(self.chart.when(fact), fact.noted)
        if self.covers(time, fact.uncertainty, encounter):
            return True
        # A symptom that began at home belongs to the visit in which it was written down.
        began_lately = time is not None and time >= self.arrival - RETURN_WITHIN
        return fact.kind is Kind.CONDITION and began_lately and self.covers(fact.noted, uncertainty=0.0, encounter=None)

    def facts(self, concept: str) -> list[Fact]:
        """Return the facts of a concept that belong to this episode."""
        near = self.chart.around(concept, self.arrival - RETURN_WITHIN, self.end)
        return [fact for fact in near if self.holds(fact)]

    def highest(self, concept: str) -> list[Fact]:
        """Return those of `facts` that are unusable or may be the highest, however many a monitor sent."""
        chart, visits = self.chart, tuple(self.visits)
        dated = chart.cached(sifted, concept, self.arrival - RETURN_WITHIN, self.end, _highest_of, visits)
        return _highest_of(chart, chart.undated(concept), visits) + dated

    def diagnoses(self) -> Iterator[Fact]:
        """Yield each UTI that is given as a diagnosis (even provisional), a visit's reason or an order's indication."""
        stated = [fact for concept in UTI_DIAGNOSES for fact in self.facts(concept)]
        for referring in (*self.facts("indication"), *(visit.encounter for visit in self.visits)):
            given = (fact for fact in self.chart.follow(referring.parts) if fact.concept in UTI_DIAGNOSES)
            stated += [fact for fact in given if fact not in stated]
        return (fact for fact in stated if fact.answer == "present")


def _highest_of(chart: Chart, facts: Sequence[Fact], visits: tuple[Stay, ...]) -> list[Fact]:
    """Keep the episode's first highest result among those that are usable and exact, and all of its others."""

    def is_plain(fact: Fact) -> bool:
        is_exact = fact.low is not None and fact.low == fact.high and not fact.problem
        return is_exact and fact.kind is Kind.RESULT

    held = list(filter(EmergencyEpisode(chart, list(visits)).holds, facts))
    top = max(filter(is_plain, held), key=lambda fact: fact.low or 0.0, default=None)
    return [fact for fact in held if fact is top or not is_plain(fact)]
