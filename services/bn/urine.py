"""This module works out which of an episode's urine tests were made on which sample, and what each culture grew."""

from dataclasses import dataclass, field

from febris.services.bn.episode import EmergencyEpisode
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import NOTHING_GREW, UNKNOWN_RESULT, Fact, Kind, Status
from febris.shared.chart.time import FOREVER, first_given
from febris.shared.clinical.isolates import UNIDENTIFIED, Isolate, isolates_among
from febris.shared.clinical.laboratory import ONE_VOID, URINALYSIS_PANELS, Test, traced
from febris.shared.clinical.sifting import unknown_results_like

URINALYSIS = (
    "urine-wbc",
    "urine-wbc-per-volume",
    "urine-wbc-graded",
    "urine-esterase",
    "urine-nitrite",
    "urine-bacteria",
    "urine-epithelials",
)
CULTURE = ("urine-culture", "culture", "isolate", "colony-count", "growth-mentioned")

_VAGUE = ("colony-count", "growth-mentioned")  # these show growth, but name no organism


@dataclass(frozen=True)
class Culture:
    """A Culture is what one urine sample has grown so far, and whether that is the laboratory's last word."""

    growth: frozenset[str]
    """Each member is an organism group, `mixed` or `unidentified`. It is empty where nothing has grown."""
    isolates: tuple[Isolate, ...]
    final: bool
    unreadable: bool
    """The culture is reported, but what it says is missing or cannot be read."""
    facts: tuple[Fact, ...]


@dataclass
class Sample:
    """A Sample is one collection of urine, with the urinalysis and the culture results that were made on it."""

    collected: float
    visit: int | None
    """The sample was taken in the episode's visit of this number, or outside any visit if it is None."""
    urinalysis: list[Test] = field(default_factory=list)
    cultured: list[Test] = field(default_factory=list)

    @property
    def tests(self) -> list[Test]:
        """Return the urinalysis and then the culture results."""
        return self.urinalysis + self.cultured

    @property
    def collected_by(self) -> float:
        """Return the latest that it can have been collected, which matters where its results bear no exact time."""
        return max(self.collected, min((test.collection.latest for test in self.tests), default=self.collected))

    @property
    def method(self) -> str | None:
        """Return how the urine was collected, or None if nothing says. The culture's specimen is believed first."""
        return next((test.method for test in self.cultured + self.urinalysis if test.method), None)


def has_nitrite(fact: Fact) -> bool:
    """Say whether a fact is a test for nitrite that is other than negative."""
    return fact.concept == "urine-nitrite" and fact.answer not in NOTHING_GREW


def is_urine_culture(test: Test) -> bool:
    """Say whether a test shows that urine was cultured. One under an unknown code does, though it is not read."""
    fact = test.fact
    concept = fact.answer if fact.concept == UNKNOWN_RESULT else fact.concept
    return concept in (*CULTURE, "urinalysis-with-culture") and fact.answer != "not-done"


def urine_tests(chart: Chart) -> list[Test]:
    """Return every urinalysis and culture of urine in the chart, whether it is an order or a result."""
    unknown_cultures = unknown_results_like(chart, CULTURE)
    tests = traced(chart, [*chart.facts_of((*URINALYSIS, *CULTURE, *URINALYSIS_PANELS)), *unknown_cultures])
    of_urine = (test for test in tests if test.material == "urine")
    return [test for test in of_urine if test.fact.concept != "growth-mentioned" or test.is_in_culture]


def _is_of_another_sample(sample: Sample, test: Test, visit: int | None, collected: float) -> bool:
    """Say whether a later test was made on new urine: in a new visit, as a repeat, or under a new specimen."""
    if collected - sample.collected <= ONE_VOID:
        return False
    is_new_visit = visit is not None and visit != sample.visit
    if test.fact.concept in CULTURE:
        is_repeat = bool(sample.cultured)
    else:
        is_repeat = any(other.fact.concept == test.fact.concept for other in sample.urinalysis)
    is_new_specimen = bool(test.specimen) and any(other.specimen is not None for other in sample.tests)
    return is_new_visit or is_repeat or is_new_specimen


def _collected_at(episode: EmergencyEpisode, test: Test) -> float:
    """Return when a test's urine was collected. A date alone, or no time at all, places it no earlier than arrival."""
    if test.collected is None:
        return episode.arrival
    has_only_a_date = test.fact.uncertainty and test.collected == test.fact.time
    return max(test.collected, episode.arrival) if has_only_a_date else test.collected


def _linked_sample(samples: list[Sample], test: Test) -> Sample | None:
    """Return the first sample that has a test from the same report or the same specimen, if there is one."""
    for sample in samples:
        if any(other.root == test.root or (other.specimen or "") == test.specimen for other in sample.tests):
            return sample
    return None


def samples_of(episode: EmergencyEpisode, tests: list[Test]) -> list[Sample]:
    """Group the results into samples, in the order of collection.

    Tests are of one sample unless a specimen, a repeat or a new visit says otherwise.
    """
    samples: list[Sample] = []
    results = (test for test in tests if test.fact.kind is not Kind.ORDER and test.fact.concept in URINALYSIS + CULTURE)
    for test in sorted(results, key=lambda test: (first_given(test.collected, FOREVER), test.fact.source)):
        sample = _linked_sample(samples, test)
        if sample is None:
            collected = _collected_at(episode, test)
            visit = episode.visit_at(collected)
            if not samples or _is_of_another_sample(samples[-1], test, visit, collected):
                samples.append(Sample(collected, visit))
            sample = samples[-1]
        if test.fact.concept in CULTURE:
            sample.cultured.append(test)
        else:
            sample.urinalysis.append(test)
    return samples


def _reported_concepts(sample: Sample) -> set[str | None]:
    return {test.fact.concept for test in sample.tests if test.reported}


def _is_recollection(later: Sample, earlier: Sample) -> bool:
    """Say whether a later sample is shown to be new urine, or else repeats the whole urinalysis.

    One dipstick that is read again, with nothing to show that the urine is new, must not undo a whole work-up.
    """
    tested = _reported_concepts(later)
    if not tested:
        return False
    is_new_urine = bool(later.cultured) or later.visit != earlier.visit or any(test.specimen for test in later.tests)
    return is_new_urine or tested >= _reported_concepts(earlier) - set(CULTURE)


def chosen_sample(samples: list[Sample], antibiotics_from: float) -> Sample | None:
    """Return the sample that the network is told of, or None if there is no sample.

    It is the first, unless urine was collected again before antibiotics: a clean repeat after treatment proves nothing.
    """
    if not samples:
        return None
    chosen = samples[0]
    for later in samples[1:]:
        if later.collected < antibiotics_from and _is_recollection(later, chosen):
            if any(test.reported for test in later.urinalysis):
                chosen = later
            else:  # it was only cultured, so the earlier urinalysis stands
                chosen = Sample(later.collected, later.visit, urinalysis=chosen.urinalysis, cultured=later.cultured)
    return chosen


def _growth(isolates: list[Isolate]) -> frozenset[str]:
    """Return the groups that grew. A count, or a provisional "gram-negative rods", adds nothing to a named organism."""

    def is_firm(isolate: Isolate) -> bool:
        is_last_word = isolate.fact.status is Status.FINAL and isolate.fact.concept not in _VAGUE
        return isolate.group != UNIDENTIFIED or is_last_word

    firm = [isolate for isolate in isolates if is_firm(isolate)]
    return frozenset(isolate.group for isolate in firm or isolates)


def _facts_of_final_reports(tests: list[Test]) -> list[Fact]:
    """Return the facts of each report in which every result is final."""
    unfinished = {test.root for test in tests if test.fact.status is not Status.FINAL}
    return [test.fact for test in tests if test.root not in unfinished]


def _lacks_a_part(chart: Chart, fact: Fact) -> bool:
    """Say whether a culture has no answer of its own, and refers to a result that has not arrived."""
    is_blank_culture = fact.concept in ("urine-culture", "culture") and fact.answer is None
    return is_blank_culture and not all(chart.has(part) for part in fact.parts)


def culture_of(chart: Chart, tests: list[Test]) -> Culture:
    """Return what one sample's culture results say together. With no results, nothing grew and nothing is final."""
    facts = tuple(test.fact for test in tests)
    finished = _facts_of_final_reports(tests)
    is_final_but_blank = bool(finished) and all(fact.answer is None for fact in finished)
    unreadable = is_final_but_blank or any(fact.problem or _lacks_a_part(chart, fact) for fact in facts)
    isolates = isolates_among(chart, tests)
    return Culture(
        growth=_growth(isolates),
        isolates=tuple(isolates),
        final=not unreadable and any(fact.answer not in (None, "not-done") for fact in finished),
        unreadable=unreadable,
        facts=facts,
    )
