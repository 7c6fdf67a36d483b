"""This module finds the eligible episodes in a chart, and gathers what is known of each into a case."""

from dataclasses import dataclass

from febris.services.bn.eligibility import (
    NO_BIRTH_DATE,
    NO_CULTURE,
    NO_VISIT,
    NOT_SUSPECTED,
    OLDEST_MONTHS,
    TOO_OLD,
    is_cultured,
    suspicion_of_uti,
)
from febris.services.bn.episode import RECENT, RETURN_WITHIN, EmergencyEpisode
from febris.services.bn.treatment import Treatment
from febris.services.bn.urine import (
    Culture,
    Sample,
    chosen_sample,
    culture_of,
    is_urine_culture,
    samples_of,
    urine_tests,
)
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.clinical.laboratory import Test
from febris.shared.clinical.stays import stays


@dataclass(frozen=True)
class Case:
    """A Case is one episode with its urine tests and antibiotics. It is the occasion that this model's guards read."""

    episode: EmergencyEpisode
    suspicion: list[Fact]
    """These records show that a UTI was suspected."""
    treatment: Treatment
    tests: list[Test]
    """These are all urine tests from a week before arrival to the episode's end, and any that cannot be dated."""
    samples: list[Sample]
    sample: Sample | None
    """This is the one sample that the network is told of. It is None until there is a result."""
    culture: Culture
    """This is what that sample grew."""

    @property
    def chart(self) -> Chart:
        """The chart is the episode's."""
        return self.episode.chart

    @property
    def moment(self) -> float:
        """Guards count from the first arrival."""
        return self.episode.arrival

    @property
    def end(self) -> float:
        """The case ends with its episode, 14 days after the last visit began."""
        return self.episode.end

    @property
    def encounters(self) -> frozenset[str]:
        """The case lies in the encounters of its emergency visits."""
        return frozenset(self.episode.sources)

    @property
    def has_returned(self) -> bool:
        """Say whether the child has come back since the sample was taken."""
        first, last = self.episode.visits[0], self.episode.visits[-1]
        return self.sample is not None and last.start > max(self.sample.collected, first.end or first.start)

    @property
    def awaits_culture(self) -> bool:
        """Say whether a final culture is still to come: of the sample, of a later one, or ordered at a return."""
        if self.sample is None or not self.culture.final:
            return True
        later = [sample for sample in self.samples if sample.collected > self.sample.collected and sample.cultured]
        if later:
            return not culture_of(self.episode.chart, later[-1].cultured).final
        orders = (test for test in self.tests if test.fact.kind is Kind.ORDER and is_urine_culture(test))
        return self.has_returned and any((order.collected or 0.0) >= self.episode.visits[-1].start for order in orders)


def _collected_between(tests: list[Test], start: float, end: float) -> list[Test]:
    return [test for test in tests if test.collected is not None and start <= test.collected <= end]


def case_of(episode: EmergencyEpisode, all_tests: list[Test]) -> Case:
    """Gather what is known of an episode, whether or not it is eligible. `all_tests` are the chart's urine tests."""
    chart = episode.chart
    in_visits = [test for test in all_tests if episode.covers(test.collected, test.fact.uncertainty, test.encounter)]
    in_episode = list(dict.fromkeys(in_visits + _collected_between(all_tests, episode.opens, episode.end)))
    week_before = _collected_between(all_tests, episode.arrival - RECENT, episode.opens)
    undated = [test for test in all_tests if test.collected is None and not chart.is_coming(test.fact.encounter)]
    treatment = Treatment.of(episode)
    samples = samples_of(episode, in_episode)
    sample = chosen_sample(samples, antibiotics_from=treatment.possibly_from)
    return Case(
        episode=episode,
        suspicion=suspicion_of_uti(episode, in_visits, treatment),
        treatment=treatment,
        tests=list(dict.fromkeys(in_episode + week_before + undated)),
        samples=samples,
        sample=sample,
        culture=culture_of(chart, sample.cultured if sample else []),
    )


def cases_in(chart: Chart) -> tuple[list[Case], str]:
    """Return the eligible episodes, and why the latest visit that is in none of them is not eligible."""
    birthday = chart.birthday(months=OLDEST_MONTHS)
    if birthday is None:
        return [], NO_BIRTH_DATE
    may_be_too_old_from, _ = birthday
    visits = [visit for visit in stays(chart, "emergency") if visit.start < may_be_too_old_from + RETURN_WITHIN]
    if not any(visit.start < may_be_too_old_from for visit in visits):
        return [], NO_VISIT
    tests = urine_tests(chart)
    cases, why_not = [], ""
    while visits and visits[0].start < may_be_too_old_from:
        # A visit with neither a culture nor a diagnosis begins no episode, though a return after it may.
        first = EmergencyEpisode(chart, [visit for visit in visits if visit.start == visits[0].start])
        if not is_cultured(first, tests) and not any(first.diagnoses()):
            visits = visits[len(first.visits) :]
            why_not = NO_CULTURE
            continue
        episode = EmergencyEpisode(chart, [visit for visit in visits if visit.start <= first.arrival + RETURN_WITHIN])
        visits = visits[len(episode.visits) :]
        if not is_cultured(episode, tests):
            why_not = NO_CULTURE
        elif (case := case_of(episode, tests)).suspicion:
            cases.append(case)
        else:
            why_not = NOT_SUSPECTED
    return cases, why_not


def why_not_lately(chart: Chart) -> str:
    """Return why the latest emergency visit is in no case, or "" if it is in one."""
    cases, why_not = cases_in(chart)
    visits = stays(chart, "emergency")
    if not cases or visits[-1].start <= cases[-1].episode.visits[-1].start:
        return ""
    birthday = chart.birthday(months=OLDEST_MONTHS)
    return TOO_OLD if birthday and visits[-1].start >= birthday[0] else why_not
