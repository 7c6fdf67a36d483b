"""This module says who is assessed: a child whose cerebrospinal fluid (CSF) has, or may have, cells or bacteria."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import CRITICAL, UNKNOWN_RESULT, UNREAD_TEST, Fact
from febris.shared.chart.time import DAY, FOREVER, HOUR
from febris.shared.clinical.blood import NEUTROPHIL_CONCEPTS
from febris.shared.clinical.fluids import (
    CSF_CELLS,
    ONE_PUNCTURE,
    PLEOCYTOSIS,
    body_fluid_tests,
    csf_results,
    csf_white_cells,
)
from febris.shared.clinical.isolates import FUNGUS, Isolate, isolates_among
from febris.shared.clinical.laboratory import Test, microbiology, traced
from febris.shared.clinical.sifting import sifted
from febris.shared.clinical.stays import encounter_of
from febris.shared.clinical.windows import Window, collection_of

OLDEST_MONTHS = 18 * 12
EPISODE_LASTS = 14 * DAY
"""An episode lasts this long from its first puncture. Another puncture within that time is of the same illness."""

OF_THIS_ILLNESS = 2 * DAY
"""A result from this long before the puncture is evidence."""

FLORID_PROTEIN, FLORID_GLUCOSE = 220, 34
"""A CSF protein above the first, or a glucose below the second, in mg/dL, is florid: see `overrides`."""

NO_FLUID = "No cerebrospinal fluid with pleocytosis or bacteria is on record."

COUNTS = (*CSF_CELLS, "csf-neutrophils-percent", "fluid-neutrophils-percent")
OPENING_CONCEPTS = (*COUNTS, "csf-protein", "csf-glucose", "fluid-protein", "fluid-glucose", UNKNOWN_RESULT)
"""These results can open an episode, as microbiology can."""

_CHEMISTRY = ("csf-protein", "csf-glucose")
_SAME_FLUID = 6 * HOUR  # a stain may be stamped this long before the count of the same fluid


@dataclass(frozen=True)
class MeningitisEpisode:
    """A MeningitisEpisode is one illness, from the first abnormal lumbar puncture until 14 days later."""

    chart: Chart
    name: str
    """The name is the encounter's, with the episode's number in it, such as `Encounter/7#1`."""
    encounter: str | None
    punctured: float
    """The first lumbar puncture was at this time."""
    uncertainty: float
    """The puncture may have been up to this many seconds later than `punctured`."""

    @property
    def moment(self) -> float:
        """Guards count from the puncture."""
        return self.punctured

    @property
    def end(self) -> float:
        """The episode ends 14 days after the puncture."""
        return self.punctured + EPISODE_LASTS

    @property
    def encounters(self) -> frozenset[str]:
        """The episode lies in the encounter of its puncture, where that is known."""
        return frozenset(filter(None, [self.encounter]))

    def window(self, before: float = OF_THIS_ILLNESS) -> Window:
        """Return the window from `before` seconds ahead of the puncture to the episode's end."""
        return Window(self.chart, self.punctured - before, self.end, self.encounters)

    def results(self, concept: str) -> list[Fact]:
        """Return a concept's results from two days before the puncture to the end, and any that cannot be dated."""
        window = self.window()
        return csf_white_cells(window) if concept == "csf-wbc" else csf_results(window, concept)

    @cached_property
    def tests(self) -> list[Test]:
        """Return the cultures, stains and PCRs of this illness, from any material."""
        window = self.window()
        return [test for test in microbiology(self.chart) if window.holds_sample(test.collection)]

    @property
    def fluid_tests(self) -> list[Test]:
        """Return the cultures, stains and PCRs of the CSF from this puncture or a later one."""
        window = self.window(_SAME_FLUID)
        return [test for test in self.tests if test.material == "csf" and window.holds_sample(test.collection)]

    @property
    def organisms(self) -> list[Isolate]:
        """Return the bacteria that any test found in the CSF."""
        return _bacteria(self.chart, self.fluid_tests)


def _bacteria(chart: Chart, tests: list[Test]) -> list[Isolate]:
    return [isolate for isolate in isolates_among(chart, tests) if isolate.group != FUNGUS]


def _may_be_a_csf_count(chart: Chart, test: Test, csf_chemistry: Sequence[Fact], blood_sources: set[str]) -> bool:
    """Say whether a result under an unknown code may be a CSF count. Its `answer` is what its words resemble."""
    fact = test.fact
    if test.material == "csf":
        return fact.answer in (None, CRITICAL, UNREAD_TEST) and not fact.is_normal
    if test.material is None and fact.answer in (None, *COUNTS):
        is_named_for_a_fluid = fact.answer is not None and fact.source not in blood_sources
        return is_named_for_a_fluid or _is_near(chart, fact, csf_chemistry)
    return False


def _bearing_on_a_count(chart: Chart, unknown: Sequence[Fact], csf_chemistry: tuple[Fact, ...]) -> list[Fact]:
    """Keep the unmapped results that may be a count, of CSF or of blood. A monitor may send thousands of others."""
    return [
        test.fact
        for test in traced(chart, unknown)
        if test.fact.answer in (*COUNTS, *NEUTROPHIL_CONCEPTS) or _may_be_a_csf_count(chart, test, csf_chemistry, set())
    ]


def _signs_of_a_count(ever: Window, unknown: list[Test], chemistry: Sequence[Fact]) -> Iterator[Fact]:
    """Yield the results that may hold a CSF count, or that show that one was made or is called for."""
    blood_sources = {test.fact.source for test in unknown if test.fact.answer in NEUTROPHIL_CONCEPTS}
    yield from (test.fact for test in unknown if _may_be_a_csf_count(ever.chart, test, chemistry, blood_sources))
    # A differential shows that there were cells to count.
    yield from (fact for fact in csf_results(ever, "csf-neutrophils-percent") if fact.problem or fact.high)
    # A raised count in a body fluid that is not named may be of CSF.
    for test in body_fluid_tests(ever, "fluid-wbc") + body_fluid_tests(ever, "fluid-neutrophils"):
        if test.material is None and _may_be_raised(test.fact):
            yield test.fact
    # Florid chemistry calls for a count.
    yield from (fact for fact in chemistry if fact.concept == "csf-protein" and (fact.low or 0) > FLORID_PROTEIN)
    glucoses = [fact for fact in chemistry if fact.concept == "csf-glucose"]
    yield from (fact for fact in glucoses if fact.high is not None and fact.high < FLORID_GLUCOSE)


def _is_near(chart: Chart, fact: Fact, others: Sequence[Fact]) -> bool:
    """Say whether a result may be of the same puncture as one of the others."""
    time = collection_of(chart, fact).time or 0.0
    return any(abs(time - (collection_of(chart, other).time or 0.0)) <= ONE_PUNCTURE for other in others)


def _possible_counts(ever: Window) -> Iterator[Fact]:
    """Yield each unmapped result that is named as a CSF count, and any sign of a count where none can be read."""
    chart = ever.chart
    chemistry = tuple(fact for concept in _CHEMISTRY for fact in csf_results(ever, concept))
    unknown = traced(chart, sifted(chart, UNKNOWN_RESULT, -FOREVER, FOREVER, _bearing_on_a_count, chemistry))
    yield from (test.fact for test in unknown if test.material == "csf" and test.fact.answer in COUNTS)
    counted = [count for count in csf_white_cells(ever) if count.low is not None]
    yield from (fact for fact in _signs_of_a_count(ever, unknown, chemistry) if not _is_near(chart, fact, counted))


def _may_be_raised(count: Fact) -> bool:
    return bool(count.problem) or (count.high is not None and count.high >= PLEOCYTOSIS)


def _punctures(chart: Chart) -> list[tuple[float, Fact]]:
    """Return each record that can open an episode, with its time of collection, the earliest first."""
    ever = Window(chart, -FOREVER, FOREVER)
    counts = [*filter(_may_be_raised, csf_white_cells(ever)), *_possible_counts(ever)]
    found = [(collection_of(chart, fact).time, fact) for fact in counts]
    of_fluid = [test for test in microbiology(chart) if test.material == "csf"]
    found += [(isolate.test.collected, isolate.fact) for isolate in _bacteria(chart, of_fluid)]
    dated = ((time, fact) for time, fact in found if time is not None)
    return sorted(dated, key=lambda each: (each[0], each[1].source))


def _new_episode(chart: Chart, opening: Fact, punctured: float, earlier: list[MeningitisEpisode]) -> MeningitisEpisode:
    visit = encounter_of(chart, opening)
    encounter = visit.source if visit else opening.encounter
    earlier_in_encounter = sum(each.encounter == encounter for each in earlier) if encounter else 0
    name = f"{encounter or opening.source}#{earlier_in_encounter + 1}"
    return MeningitisEpisode(chart, name, encounter, punctured, opening.uncertainty)


def episodes_in(chart: Chart) -> tuple[list[MeningitisEpisode], str]:
    """Return a chart's episodes, and the reason to give if there is none.

    A count that cannot be read opens an episode too, so that an assessment can say that it was not read.
    """
    episodes: list[MeningitisEpisode] = []
    why_not = NO_FLUID
    for punctured, fact in _punctures(chart):
        is_adult = chart.has_turned(months=OLDEST_MONTHS, at=punctured)
        if is_adult:
            why_not = "18 or older."
        elif is_adult is None:
            why_not = "The date of birth does not show an age under 18."
        elif not episodes or punctured > episodes[-1].end:
            episodes.append(_new_episode(chart, fact, punctured, episodes))
    return episodes, why_not
