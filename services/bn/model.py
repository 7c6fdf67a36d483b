"""This module turns the network's answer and the guards into an assessment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from febris.services.bn.absences import NO_URINE_RESULT
from febris.services.bn.bands import GRADED, URINE_WBC
from febris.services.bn.cases import Case, cases_in
from febris.services.bn.eligibility import NO_VISIT
from febris.services.bn.guards import (
    AGAINST_LIKELY,
    AGAINST_UNLIKELY,
    DEFINITE_COLONIES,
    SCOPE,
    SERIOUS_ILLNESS,
    definite_infection,
)
from febris.services.bn.inputs import ORGANISMS, UtiInputs, inputs_of
from febris.services.bn.next_test import CULTURE, Adviser
from febris.services.bn.plan import Evidence, InferencePlan
from febris.services.bn.settings import UtiSettings
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact
from febris.shared.clinical.doubts import Doubt, doubts_about, unusable_in_words
from febris.shared.clinical.guards import Dangers, dangers_in, dangers_in_words, each_danger_in_words, facts_behind
from febris.shared.clinical.isolates import Isolate
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, NextTest, Prediction, in_percent
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import Context, Result

LIKELY, UNCERTAIN, UNLIKELY = "likely", "uncertain", "unlikely"

FINAL_CULTURE = "a final urine culture"

_UTI = Prediction("uti", "Urinary tract infection")
_CAUSES = {
    "EColi": ("uti-e-coli", "UTI caused by E. coli"),
    "OtherGramNeg": ("uti-other-gram-negative", "UTI caused by another gram-negative organism"),
    "GramPos": ("uti-gram-positive", "UTI caused by a gram-positive organism"),
}
_CONTAMINATION_RISK = "contamination-risk"
_GROWTH_IS_CONTAMINATION = "growth-is-contamination"
_CULTURE_FALSE_NEGATIVE = "culture-false-negative"
_LABELS = {
    _UTI.outcome: _UTI.label,
    **dict(_CAUSES.values()),
    _CONTAMINATION_RISK: "High risk that the sample is contaminated",
    **{f"culture-{group}": f"The culture will grow {organism.label}" for group, organism in ORGANISMS.items()},
    _GROWTH_IS_CONTAMINATION: "What grew is a contaminant, whether or not there is a UTI",
    _CULTURE_FALSE_NEGATIVE: "The negative culture is false",
}

_NAMED_FINDINGS = 4
_LEAST_POINTS = 0.05  # a finding that moves the probability by fewer percentage points is not named
_WITHHELD = "The network's probability is not safe to use here, and is withheld."

# These are `UtiInputs.states` and `UtiInputs.findings` as tuples, so that answers can be cached by them.
_States = tuple[tuple[str, str], ...]
_Findings = tuple[tuple[str, tuple[str, ...]], ...]

CODES = Codes(verdicts=(LIKELY, UNCERTAIN, UNLIKELY), outcomes=_LABELS)


class _Answer(NamedTuple):
    """An _Answer is all that the network says of some evidence, before the guards are heard."""

    chance_of_uti: float
    predictions: tuple[Prediction, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Judgement:
    """A _Judgement is a verdict, with as much of the network's answer as may be shown beside it."""

    verdict: str
    reason: str
    predictions: tuple[Prediction, ...] = (_UTI,)
    findings: tuple[Finding, ...] = ()
    basis: Sequence[Fact] = ()
    doubts: Sequence[Doubt] = ()
    suggests_tests: bool = False


def _predictions(plan: InferencePlan, evidence: Evidence) -> tuple[Prediction, ...]:
    """Return the chance of a UTI, and then of each cause, of contamination, and of what the culture will show."""
    awaited = {group: organism for group, organism in ORGANISMS.items() if organism.node not in evidence}
    grown = [organism.node for organism in ORGANISMS.values() if evidence.get(organism.node) == "Positive"]
    found = plan.posteriors(evidence, ("CauseUTI", "ContaminationRisk", *(each.node for each in awaited.values())))
    causes = found["CauseUTI"]
    chance_of_uti = 1 - causes["None"]

    chances = {_UTI.outcome: chance_of_uti}
    chances |= {outcome: causes[state] for state, (outcome, _) in _CAUSES.items()}
    chances[_CONTAMINATION_RISK] = found["ContaminationRisk"]["High"]
    chances |= {f"culture-{group}": found[organism.node]["Positive"] for group, organism in awaited.items()}
    if grown:
        caused_by_growth = sum(causes[node] for node in grown)  # a culture node bears the name of its cause
        chances[_GROWTH_IS_CONTAMINATION] = 1 - caused_by_growth
    elif not awaited:
        chances[_CULTURE_FALSE_NEGATIVE] = chance_of_uti
    return tuple(Prediction(outcome, _LABELS[outcome], chance) for outcome, chance in chances.items())


def _strongest_findings(
    plan: InferencePlan, states: _States, findings: _Findings, chance_of_uti: float
) -> tuple[Finding, ...]:
    """Return the findings that move the probability most, each measured by asking the network again without it."""
    points = {}
    for words, nodes in findings:
        without = {node: state for node, state in states if node not in nodes}
        chance_without = 1 - plan.chances(without, ("CauseUTI",))[-1]  # its last state is None
        points[words] = 100 * (chance_of_uti - chance_without)
    strongest = sorted(points, key=lambda words: -abs(points[words]))[:_NAMED_FINDINGS]
    return tuple(Finding(words, round(points[words], 1)) for words in strongest if abs(points[words]) >= _LEAST_POINTS)


def _by_the_network(verdict: str, answer: _Answer) -> _Judgement:
    """Return a verdict that rests on the network, with the whole of its answer."""
    chance, outcomes = answer.chance_of_uti, {prediction.outcome for prediction in answer.predictions}
    reason = f"UTI is {verdict}: {in_percent(chance)} among children treated for suspected UTI with these findings."
    if _GROWTH_IS_CONTAMINATION in outcomes:
        reason += (
            f" The chance that what grew is only contamination, with no UTI, is {in_percent(1 - chance)}."
            " The colony count is not weighed."
        )
    elif _CULTURE_FALSE_NEGATIVE in outcomes:
        reason += " That is also the chance that the negative culture is false."
    return _Judgement(verdict, reason, answer.predictions, answer.findings, suggests_tests=True)


def _by_definition(uropathogen: Isolate, answer: _Answer, *, network_agrees: bool) -> _Judgement:
    """Return `likely` for a definite infection. The network does not weigh the count, so contamination is left out."""
    proof = (
        f"pyuria, and {DEFINITE_COLONIES:,} CFU/mL or more of "
        f"{uropathogen.fact.name or 'one uropathogen'} grew from a catheter or an aspirate."
    )
    reason, deciding = f"UTI is likely: there is {proof}", Finding(f"There is {proof}")
    if not network_agrees:
        withheld = "The network does not weigh the count, so its probability is withheld."
        return _Judgement(LIKELY, f"{reason} {withheld}", findings=(deciding,))
    left_out = (_CONTAMINATION_RISK, _GROWTH_IS_CONTAMINATION)
    predictions = tuple(prediction for prediction in answer.predictions if prediction.outcome not in left_out)
    return _Judgement(LIKELY, reason, predictions, (deciding, *answer.findings))


def _withheld(dangers: Dangers, doubts: Sequence[Doubt] = ()) -> _Judgement:
    """Return `uncertain` with no probability, because a guard or a doubt stands against the network's verdict."""
    causes = each_danger_in_words(dangers)
    if doubts:
        causes.append("a record that could bear on this was not understood")
    because = "; ".join(causes)
    basis = [*facts_behind(dangers), *(doubt.fact for doubt in doubts)]
    reason = f"{because[0].upper()}{because[1:]}. {_WITHHELD}"
    return _Judgement(UNCERTAIN, reason, findings=tuple(map(Finding, causes)), basis=basis, doubts=doubts)


def _with_serious_illness(judgement: _Judgement, dangers: Dangers) -> _Judgement:
    """Add the signs of serious illness that a judgement has not named, as the network does not weigh them."""
    serious = {guard.says: dangers[guard.says] for guard in SERIOUS_ILLNESS if guard.says in dangers}
    findings = tuple(map(Finding, each_danger_in_words(serious)))
    if set(findings).issubset(judgement.findings):
        return judgement
    return replace(
        judgement,
        reason=f"{judgement.reason} The network does not weigh these signs of danger: {dangers_in_words(serious)}.",
        findings=(*judgement.findings, *findings),
        basis=[*judgement.basis, *facts_behind(serious)],
    )


def _missing(case: Case, inputs: UtiInputs, doubts: Sequence[Doubt]) -> tuple[str, ...]:
    """Return, in words, the records that could not be used and then the main urine tests that have no result."""
    not_understood = [*map(unusable_in_words, inputs.unusable), *(doubt.missing for doubt in doubts)]
    main_tests = URINE_WBC, GRADED["urine-esterase"], GRADED["urine-nitrite"]
    absent = [test.label for test in main_tests if test.node not in inputs.states]
    if case.awaits_culture:
        absent.append(FINAL_CULTURE)
    return *dict.fromkeys(not_understood), *absent


def _advice(next_tests: Sequence[NextTest]) -> str:
    """Return a sentence to add to the reason, which names the best test that is worth doing, if there is one."""
    # The culture has been ordered already, and a child whose diagnosis is settled is spared more tests.
    best = next((test for test in next_tests if test.name != CULTURE and test.is_worth_doing), None)
    return f" The most useful next test is {best.name}." if best else ""


class UtiModel:
    """The UtiModel asks the network about each case, and gives its verdict unless a guard or a doubt objects."""

    def __init__(self, plan: InferencePlan, context: Context) -> None:
        self._plan, self._context = plan, context
        self._settings = context.settings.of_model(UtiSettings)
        self._adviser = Adviser(plan)
        self._cached_ranking = lru_cache(maxsize=4096)(self._rank_tests)
        self._cached_answer = lru_cache(maxsize=4096)(self._ask_network)

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give one assessment for each eligible episode in each chart."""
        return [self._result(chart) for chart in charts]

    def _result(self, chart: Chart) -> Result:
        cases, why_not = cases_in(chart)
        return Result(tuple(self._assessment(case) for case in cases), why_not, is_idle=why_not == NO_VISIT)

    def _assessment(self, case: Case) -> Assessment:
        inputs = inputs_of(case, self._context.complete_feeds)
        dangers = dangers_in(case, AGAINST_UNLIKELY)
        judgement = _with_serious_illness(self._judgement(case, inputs, dangers), dangers)
        next_tests = self._next_tests(inputs) if judgement.suggests_tests else ()
        first_visit = case.episode.visits[0].encounter.source
        return Assessment(
            episode=first_visit,
            verdict=judgement.verdict,
            reason=judgement.reason + _advice(next_tests),
            predictions=judgement.predictions,
            period=(case.episode.arrival, case.episode.end),
            encounter=first_visit,
            basis=basis_from([*inputs.basis, *inputs.unusable, *judgement.basis]),
            findings=judgement.findings,
            missing=_missing(case, inputs, judgement.doubts),
            notes=tuple(inputs.notes),
            next_tests=next_tests if inputs.has_urine_result else (),
            preliminary=case.awaits_culture,
            dangers=tuple(dangers),
        )

    def _judgement(self, case: Case, inputs: UtiInputs, against_unlikely: Dangers) -> _Judgement:
        """Decide the verdict: by definition where the infection is definite, and else by the network and its guards."""
        if not inputs.has_urine_result:
            reason = NO_URINE_RESULT
            return _Judgement(INSUFFICIENT_DATA, reason, doubts=doubts_about(case, SCOPE), suggests_tests=True)
        answer = self._answer(inputs)
        percent = 100 * answer.chance_of_uti
        network_says_likely = percent >= self._settings.uti_likely_percent
        if uropathogen := definite_infection(case):
            return _by_definition(uropathogen, answer, network_agrees=network_says_likely)
        if network_says_likely:
            if against_likely := dangers_in(case, AGAINST_LIKELY):
                return _withheld(against_likely)
            return _by_the_network(LIKELY, answer)
        if percent < self._settings.uti_unlikely_percent:
            doubts = [Doubt(unusable_in_words(fact), fact) for fact in inputs.unusable] + doubts_about(case, SCOPE)
            if against_unlikely or doubts:
                return _withheld(against_unlikely, doubts)
            return _by_the_network(UNLIKELY, answer)
        return _by_the_network(UNCERTAIN, answer)

    def _answer(self, inputs: UtiInputs) -> _Answer:
        findings = tuple((words, tuple(nodes)) for words, nodes in inputs.findings.items())
        return self._cached_answer(tuple(inputs.states.items()), findings)

    def _ask_network(self, states: _States, findings: _Findings) -> _Answer:
        predictions = _predictions(self._plan, dict(states))
        chance_of_uti = predictions[0].probability or 0.0
        return _Answer(chance_of_uti, predictions, _strongest_findings(self._plan, states, findings, chance_of_uti))

    def _next_tests(self, inputs: UtiInputs) -> tuple[NextTest, ...]:
        done = (fact.concept for fact in inputs.basis if fact.low is not None or fact.answer not in (None, "not-done"))
        return self._cached_ranking(tuple(inputs.states.items()), frozenset(done))

    def _rank_tests(self, states: _States, done: frozenset[str | None]) -> tuple[NextTest, ...]:
        # The culture goes last, since it has been ordered already.
        return tuple(sorted(self._adviser.ranked(dict(states), done), key=lambda test: test.name == CULTURE))
