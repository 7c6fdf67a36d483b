"""Who is assessed: a child whose cerebrospinal fluid has white cells, or bacteria."""

from dataclasses import dataclass
from functools import cached_property

from shared.chart.chart import Chart
from shared.chart.facts import Fact, Kind
from shared.chart.time import DAY, first_given
from shared.clinical.laboratory import Test, microbiology
from shared.clinical.stays import encounter_of

OLDEST_MONTHS = 18 * 12
PLEOCYTOSIS = 10  # per µL, as in the Bacterial Meningitis Score
LASTS = 14 * DAY
"""From the first puncture. Another within this time is of the same illness."""


@dataclass(frozen=True)
class Episode:
    chart: Chart
    name: str
    encounter: str | None
    punctured: float
    slack: float

    @property
    def end(self) -> float:
        return self.punctured + LASTS

    def facts(self, concept: str, before: float = 2 * DAY) -> list[Fact]:
        """From this long before the puncture to the episode's end; or else undated, or of its encounter."""
        found = []
        for fact in self.chart.facts(concept):
            time = collected(self.chart, fact)
            is_near = time is None or (self.punctured - before <= time + fact.slack and time <= self.end)
            is_dated_by_visit = fact.time is None or fact.kind is not Kind.RESULT
            visit = encounter_of(self.chart, fact) if is_dated_by_visit and not is_near else None
            if fact.kind is not Kind.ORDER and (is_near or (visit is not None and visit.source == self.encounter)):
                found.append(fact)
        return found

    @cached_property
    def tests(self) -> list[Test]:
        since = self.punctured - 7 * DAY
        return [test for test in microbiology(self.chart) if since <= (test.collected or since) <= self.end]

    @property
    def organisms(self) -> list[Test]:
        """In the cerebrospinal fluid."""
        return [test for test in self.tests if _shows_bacteria(test) and (test.collected or self.end) >= self.punctured]


def collected(chart: Chart, fact: Fact) -> float | None:
    return first_given(fact.time, *(each.time for each in chart.resolve(fact.specimen)), fact.noted, chart.when(fact))


def _shows_bacteria(test: Test) -> bool:
    return test.material == "csf" and test.shows_organisms and test.fact.answer != "fungus"


def episodes_in(chart: Chart) -> tuple[list[Episode], str]:
    """With why there is none. A count that cannot be read makes an episode too, which can then say so."""
    counts = (f for f in chart.facts("csf-wbc") if f.problem or (f.high is not None and f.high >= PLEOCYTOSIS))
    signs = [(collected(chart, fact), fact) for fact in counts]
    signs += [(test.collected, test.fact) for test in microbiology(chart) if _shows_bacteria(test)]
    found: list[Episode] = []
    why_not = "No cerebrospinal fluid with pleocytosis or bacteria is on record."
    for time, _, fact in sorted(
        {(time, fact.source, fact) for time, fact in signs if time is not None}, key=lambda s: s[:2]
    ):
        if (adult := chart.has_turned(months=OLDEST_MONTHS, at=time)) is not False:
            why_not = "18 or older." if adult else "The date of birth does not show an age under 18."
        elif not found or time > found[-1].end:
            visit = encounter_of(chart, fact)
            encounter = visit.source if visit else fact.encounter
            again = sum(each.encounter == encounter for each in found) if encounter else 0
            found.append(Episode(chart, f"{encounter or fact.source}#{again + 1}", encounter, time, fact.slack))
    return found, why_not
