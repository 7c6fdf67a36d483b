"""This module combines the rules, the score and the guards into an assessment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from febris.services.meningitis.eligibility import MeningitisEpisode, episodes_in
from febris.services.meningitis.guards import AGAINST_VIRAL, HSV, NEEDS_TREATMENT, SCOPE, SIGNS_OF_HARM
from febris.services.meningitis.inputs import evidence_of, outdated_inputs
from febris.services.meningitis.overrides import (
    benign_cause_of_count,
    florid_findings,
    has_enterovirus,
    pathogens_in_blood,
)
from febris.services.meningitis.rules import ATTRIBUTES, Rule, RuleSet, Values, published
from febris.services.meningitis.score import NOT_VERY_LOW_RISK, SCORE_OUTCOME, VERY_LOW_RISK, MeningitisScore, score_of
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact
from febris.shared.clinical.doubts import doubts_about
from febris.shared.clinical.guards import Dangers, dangers_in, dangers_in_words, facts_behind
from febris.shared.clinical.isolates import Isolate
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, Prediction
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import Result

BACTERIAL, VIRAL, CONFLICT, INDETERMINATE = "bacterial", "viral", "conflict", "indeterminate"

_OUTCOME = Prediction("bacterial-meningitis", "Bacterial meningitis")
_NOT_EXCLUDED = "This does not exclude HSV, tuberculosis or Lyme disease."
_SOMETHING_IS_MISSING = "Viral cannot be said while a result is missing or a record is not understood."
_NAMES = {"symptom_days": "the onset of symptoms", "age_months": "a full date of birth"}
_CIRCUMSTANCES = frozenset({"age_months", "symptom_days"})

CODES = Codes(
    verdicts=(BACTERIAL, VIRAL, CONFLICT, INDETERMINATE),
    outcomes={each.outcome: each.label for each in (_OUTCOME, SCORE_OUTCOME)},
    scores=(VERY_LOW_RISK, NOT_VERY_LOW_RISK, INSUFFICIENT_DATA),
)


@dataclass(frozen=True)
class FiredRules:
    """FiredRules are the rules of one set that hold for a child, by their conclusion."""

    bacterial: list[Rule]
    viral: list[Rule]
    unsettled: list[str]
    """These attributes would have to be known before the rules could say `viral`."""

    @classmethod
    def of(cls, rules: Sequence[Rule], values: Values) -> "FiredRules":
        """Apply each rule to a child's values."""
        bacterial = [rule for rule in rules if rule.conclusion == BACTERIAL and rule.fires(values)]
        viral = [rule for rule in rules if rule.conclusion == VIRAL and rule.fires(values)]
        unsettled = []
        for rule in rules:
            # One viral rule is enough, but every bacterial rule must be known not to fire.
            matters = rule.conclusion == BACTERIAL or not viral
            if matters and rule.fires(values) is None:
                unsettled += [each.attribute for each in rule.conditions if each.holds(values) is None]
        return cls(bacterial, viral, unsettled)

    @property
    def is_bacterial(self) -> bool:
        """Say whether a bacterial rule fired, and no viral one."""
        return bool(self.bacterial) and not self.viral

    @property
    def rests_on_circumstance(self) -> bool:
        """Say whether nothing but the child's age, or how long they have been ill, speaks for bacteria."""
        return all(each.attribute in _CIRCUMSTANCES for rule in self.bacterial for each in rule.conditions)

    def in_words(self, values: Values, conclusion: str) -> list[str]:
        """Return a sentence for each rule with this conclusion, with the child's own values in it."""
        rules = self.bacterial if conclusion == BACTERIAL else self.viral
        return [f"{conclusion.capitalize()} rule: {rule.quoted(values)}." for rule in rules]


class _Verdict(NamedTuple):
    """A _Verdict is a verdict's code, with the sentence that opens its reason and any facts that prove it."""

    code: str
    headline: str
    proof: Sequence[Fact] = ()
    overrides_rules: bool = False
    """The headline is itself the finding that decided the verdict."""


def _named(isolates: Sequence[Isolate]) -> str:
    """Return up to three of the organisms' names in brackets, or nothing where none has a name."""
    names = sorted({isolate.fact.name for isolate in isolates} - {""})
    return f" ({', '.join(names[:3])})" if names else ""


def _by_proof_of_bacteria(episode: MeningitisEpisode, values: Values) -> _Verdict | None:
    """Return `bacterial` where the microbiology or a florid CSF shows it whatever the rules say, and else None."""
    if in_fluid := episode.organisms:
        words = (
            f"A Gram stain, culture, PCR or antigen test shows bacteria in the cerebrospinal fluid{_named(in_fluid)}."
        )
        return _Verdict(BACTERIAL, words, [isolate.fact for isolate in in_fluid], overrides_rules=True)
    if "csf_wbc_ul" in values and (in_blood := pathogens_in_blood(episode)):
        words = f"There is pleocytosis, and a bacterium that causes meningitis is in the blood{_named(in_blood)}."
        return _Verdict(BACTERIAL, words, [isolate.fact for isolate in in_blood], overrides_rules=True)
    if florid := list(florid_findings(episode, values)):
        words = f"The cerebrospinal fluid is florid, with {' and '.join(florid)}."
        return _Verdict(BACTERIAL, words, overrides_rules=True)
    return None


def _by_the_rules(
    episode: MeningitisEpisode, values: Values, fired: FiredRules, score: MeningitisScore, *, is_clear: bool
) -> _Verdict:
    """Return the verdict of the rules and the score. `is_clear` says that no guard, gap or doubt is against `viral`."""
    if fired.is_bacterial and fired.rests_on_circumstance:
        only_circumstance = "only age or duration says bacterial"
        if has_enterovirus(episode):
            words = f"Bacterial not excluded: the CSF has enterovirus, and {only_circumstance}."
            return _Verdict(CONFLICT, words, overrides_rules=True)
        if why := benign_cause_of_count(episode, values):
            words = f"Bacterial not excluded: {why}, and {only_circumstance}."
            return _Verdict(INDETERMINATE, words, overrides_rules=True)
    if fired.is_bacterial:
        return _Verdict(BACTERIAL, "The rules point to bacterial meningitis.")
    if "csf_wbc_ul" not in values:
        return _Verdict(INSUFFICIENT_DATA, "There is no CSF white cell count that Febris can read.")
    if not fired.viral:
        return _Verdict(INDETERMINATE, "No rule applies. Bacterial not excluded.")
    if fired.bacterial or score.items:
        return _Verdict(CONFLICT, "Bacterial not excluded: the evidence points both ways.")
    if is_clear:
        return _Verdict(VIRAL, "The rules point to viral meningitis, and the Bacterial Meningitis Score is 0.")
    return _Verdict(INDETERMINATE, "Bacterial not excluded.")


def _attribute_in_words(attribute: str, values: Values) -> str:
    """Name an attribute that is needed. One that has only a range is asked for as an exact value."""
    name = _NAMES.get(attribute) or ATTRIBUTES[attribute][0]
    return f"{name} as an exact value" if attribute in values and attribute not in _NAMES else name


def _missing_inputs(episode: MeningitisEpisode, values: Values, fired: FiredRules, score: MeningitisScore) -> list[str]:
    """Return, in words, what the rules and the score still need."""
    missing = [_attribute_in_words(attribute, values) for attribute in (*fired.unsettled, *score.unknown)]
    if not score.has_stain and not episode.organisms:
        missing.append("a CSF Gram stain")
    return missing


def _treatable_viruses(dangers: Dangers) -> Dangers:
    return {says: facts for says, facts in dangers.items() if says in (HSV, NEEDS_TREATMENT)}


def _findings(
    episode: MeningitisEpisode,
    values: Values,
    fired: FiredRules,
    score: MeningitisScore,
    dangers: Dangers,
    verdict: str,
) -> list[str]:
    """Return sentences for the rules, score items and guards that hold. Those that speak for viral come last."""
    findings = fired.in_words(values, BACTERIAL)
    if score.items:
        findings.append(score.prediction(may_reassure=False).rationale)
    if dangers and verdict != BACTERIAL:
        findings.append(f"Viral cannot be said with: {dangers_in_words(dangers)}.")
    elif viruses := _treatable_viruses(dangers):
        findings.append(f"There is also {dangers_in_words(viruses)}.")
    for_viral = fired.in_words(values, VIRAL)
    if has_enterovirus(episode):
        for_viral.append("The CSF has enterovirus or parechovirus.")
    return findings + [f"{each} This is outweighed." if verdict == BACTERIAL else each for each in for_viral]


class MeningitisModel:
    """The MeningitisModel assesses each episode by one set of rules, beside the Bacterial Meningitis Score."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules.rules

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give one assessment for each episode in each chart."""
        return [self._result(chart) for chart in charts]

    def _result(self, chart: Chart) -> Result:
        episodes, why_not = episodes_in(chart)
        if not episodes:
            return Result(why_not=why_not, is_idle=True)
        return Result(tuple(self._assessment(episode) for episode in episodes))

    def _assessment(self, episode: MeningitisEpisode) -> Assessment:
        # Read the inputs, and apply the rules and the score.
        evidence = evidence_of(episode)
        values = evidence.values
        fired = self._fired_rules(values)
        score = score_of(episode, values)

        # Find what stands against reassurance.
        dangers = dangers_in(episode, AGAINST_VIRAL)
        doubts = doubts_about(episode, SCOPE)
        gaps = [*outdated_inputs(episode), *(doubt.missing for doubt in doubts)]
        missing = _missing_inputs(episode, values, fired, score)

        # Decide.
        is_clear = not (missing or gaps or dangers)
        verdict = _by_proof_of_bacteria(episode, values)
        if verdict is None:
            verdict = _by_the_rules(episode, values, fired, score, is_clear=is_clear)
        score_may_reassure = (
            verdict.code in (VIRAL, INDETERMINATE, CONFLICT) and fired.rests_on_circumstance and not (gaps or dangers)
        )
        points_to_harm = bool(score.items or SIGNS_OF_HARM.intersection(dangers))

        # Put it into words.
        findings = _findings(episode, values, fired, score, dangers, verdict.code)
        sentences, notes = [verdict.headline, *findings], []
        if verdict.overrides_rules:
            findings.insert(0, verdict.headline)
        elif verdict.code in (INDETERMINATE, INSUFFICIENT_DATA) and fired.viral and not (dangers or score.items):
            findings.insert(0, _SOMETHING_IS_MISSING)
        if verdict.code == VIRAL:
            sentences.append(_NOT_EXCLUDED)
            notes.append("A culture or PCR that turns positive will amend this.")
        doubted = [doubt.fact for doubt in doubts]
        return Assessment(
            episode=episode.name,
            verdict=verdict.code,
            reason=" ".join(sentences),
            predictions=(_OUTCOME, score.prediction(may_reassure=score_may_reassure)),
            period=(episode.punctured, episode.end),
            encounter=episode.encounter,
            basis=basis_from([*evidence.basis, *score.basis, *facts_behind(dangers), *doubted, *verdict.proof]),
            findings=tuple(map(Finding, findings)),
            missing=tuple(dict.fromkeys(missing + gaps)),
            notes=tuple(notes),
            dangers=(*dangers, *score.item_names),
            is_warning=verdict.code in (INDETERMINATE, INSUFFICIENT_DATA) and points_to_harm,
        )

    def _fired_rules(self, values: Values) -> FiredRules:
        """Apply the live rules. Learnt ones take the place of the paper's, except where those say `bacterial`."""
        live, by_the_paper = FiredRules.of(self._rules, values), FiredRules.of(published().rules, values)
        live_is_firmly_bacterial = live.is_bacterial and not live.rests_on_circumstance
        return by_the_paper if by_the_paper.is_bacterial and not live_is_firmly_bacterial else live
