"""How the network's answer becomes an assessment."""

from collections.abc import Sequence
from functools import lru_cache

from services.bn.cases import NO_VISIT, Case, cases_in
from services.bn.evidence import GRADED, ORGANISMS, URINE_WBC, Inputs, inputs_of
from services.bn.guards import against_likely, against_unlikely
from services.bn.next_test import CULTURE, Adviser
from services.bn.plan import Evidence, Plan
from shared.chart.chart import Chart
from shared.clinical.doubts import unusable_in_words
from shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, NextTest, Prediction, in_percent
from shared.modelling.model import Context, Result

_UTI = Prediction("uti", "Urinary tract infection")
_CAUSES = (
    ("uti-e-coli", "UTI caused by E. coli", "EColi"),
    ("uti-other-gram-negative", "UTI caused by another gram-negative organism", "OtherGramNeg"),
    ("uti-gram-positive", "UTI caused by a gram-positive organism", "GramPos"),
)
_NAMED_FINDINGS = 4
_LEAST_POINTS = 0.05
_LEAST_BITS = 0.01
_WITHHELD = "The network's probability is not safe to use here, and is withheld."

Answer = tuple[tuple[Prediction, ...], tuple[Finding, ...]]


def _missing(case: Case, inputs: Inputs) -> tuple[str, ...]:
    tests = [(URINE_WBC.node, URINE_WBC.label), GRADED["urine-esterase"][:2], GRADED["urine-nitrite"][:2]]
    absent = [label for node, label in tests if node not in inputs.states]
    absent += ["a final urine culture"] * case.awaits_culture
    unusable = map(unusable_in_words, inputs.unusable)
    return *dict.fromkeys(unusable), *absent


class UtiModel:
    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, self._context = plan, context
        self._adviser = Adviser(plan)
        self._ranked = lru_cache(maxsize=4096)(lambda states, done: self._adviser.ranked(dict(states), done))
        self._answer = lru_cache(maxsize=4096)(self._ask)

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        found = map(cases_in, charts)
        return [
            Result(tuple(map(self._assessment, cases)), why_not, is_idle=why_not == NO_VISIT)
            for cases, why_not in found
        ]

    def _chance(self, evidence: Evidence) -> float:
        return 1 - self._plan.chances(evidence, ("CauseUTI",))[-1]  # its last state is None

    def _ask(self, states: tuple[tuple[str, str], ...], findings: tuple[tuple[str, tuple[str, ...]], ...]) -> Answer:
        evidence = dict(states)
        to_come = [(group, node, name) for group, (node, name) in ORGANISMS.items() if node not in evidence]
        found = self._plan.posteriors(evidence, ("CauseUTI", "ContaminationRisk", *(node for _, node, _ in to_come)))
        chance = 1 - found["CauseUTI"]["None"]
        predictions: tuple[Prediction, ...] = (
            Prediction(_UTI.outcome, _UTI.label, chance),
            *(Prediction(outcome, label, found["CauseUTI"][state]) for outcome, label, state in _CAUSES),
            Prediction(
                "contamination-risk", "High risk that the sample is contaminated", found["ContaminationRisk"]["High"]
            ),
            *(
                Prediction(f"culture-{g}", f"The culture will grow {name}", found[n]["Positive"])
                for g, n, name in to_come
            ),
        )
        grown = [node for node, _ in ORGANISMS.values() if evidence.get(node) == "Positive"]
        if grown:  # a culture node bears the name of its state of CauseUTI
            stray = 1 - sum(found["CauseUTI"][node] for node in grown)
            predictions += (
                Prediction(
                    "growth-is-contamination", "What grew is a contaminant, whether or not there is a UTI", stray
                ),
            )
        elif not to_come:
            predictions += (Prediction("culture-false-negative", "The negative culture is false", chance),)
        moves = [
            (100 * (chance - self._chance({n: s for n, s in states if n not in nodes})), words)
            for words, nodes in findings
        ]
        strongest = sorted(moves, key=lambda move: -abs(move[0]))[:_NAMED_FINDINGS]
        return predictions, tuple(
            Finding(words, round(points, 1)) for points, words in strongest if abs(points) >= _LEAST_POINTS
        )

    def _assessment(self, case: Case) -> Assessment:
        settings, episode = self._context.settings, case.episode
        inputs = inputs_of(case, self._context.complete_feeds)
        verdict, reason = INSUFFICIENT_DATA, "There is no urine result yet that the network can use."
        answer: Answer = (_UTI,), ()
        done = frozenset(
            fact.concept for fact in inputs.basis if fact.low is not None or fact.answer not in (None, "not-done")
        )
        tests: tuple[NextTest, ...] = self._ranked(tuple(inputs.states.items()), done)
        if inputs.has_urine_result:
            findings = tuple((words, tuple(nodes)) for words, nodes in inputs.findings.items())
            answer = self._answer(tuple(inputs.states.items()), findings)
            chance = answer[0][0].probability or 0.0
            verdict, guards = "uncertain", []
            if 100 * chance >= settings.uti_likely_percent:
                verdict, guards = "likely", list(against_likely(case))
            elif 100 * chance < settings.uti_unlikely_percent:
                verdict, guards = "unlikely", against_unlikely(case, inputs)
            reason = (
                f"UTI is {verdict}: {in_percent(chance)} among children treated for suspected UTI with these findings."
            )
            if (last := answer[0][-1]).outcome == "growth-is-contamination":
                reason += (
                    f" The chance that what grew is only contamination, with no UTI, is {in_percent(1 - chance)}."
                    " The colony count is not weighed."
                )
            elif last.outcome == "culture-false-negative":
                reason += " That is also the chance that the negative culture is false."
            if guards:
                because = "; ".join(words for words, _ in guards)
                reason = f"{because[0].upper()}{because[1:]}. {_WITHHELD}"
                verdict, answer, tests = "uncertain", ((_UTI,), ()), ()
                inputs.basis += [fact for _, facts in guards for fact in facts]
        # The culture has been ordered already, and a child whose diagnosis is settled is spared more tests.
        worth = next((test for test in tests if test.name != CULTURE and test.bits >= _LEAST_BITS), None)
        reason += f" The most useful next test is {worth.name}." if worth else ""
        return Assessment(
            episode=episode.visits[0].encounter.source,
            verdict=verdict,
            reason=reason,
            predictions=answer[0],
            period=(episode.arrival, episode.end),
            encounter=episode.visits[0].encounter.source,
            basis=tuple(sorted({fact.source.partition("#")[0] for fact in inputs.basis + inputs.unusable})),
            findings=answer[1],
            missing=_missing(case, inputs),
            notes=tuple(inputs.notes),
            next_tests=tests if inputs.has_urine_result else (),
            preliminary=case.awaits_culture,
        )
