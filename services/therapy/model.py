"""This module turns each episode's cultures and treatment into an assessment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from febris.services.therapy.absences import NO_CULTURE, NO_GROWTH, NO_RESULT
from febris.services.therapy.cover import Cover, Growth, cover_of, growths_in
from febris.services.therapy.eligibility import (
    MATERIALS,
    TherapyEpisode,
    current_until,
    episodes_in,
    is_undated,
    known_at,
)
from febris.services.therapy.guards import (
    AGAINST_COVERED,
    AGAINST_STOPPING,
    CALLS_FOR_ANTIBIOTICS,
    COVERED_SCOPE,
    STOPPING_SCOPE,
    Review,
    doubts_in,
)
from febris.services.therapy.inputs import Treatment, treatment_at
from febris.services.therapy.verdicts import CONSIDER_STOPPING, COVERED, NEEDS_REVIEW, WORST_FIRST
from febris.services.therapy.wording import (
    cover_in_words,
    drugs_in_words,
    growth_in_words,
    narrower_in_words,
    sample_in_words,
)
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.chart.time import DAY, soonest
from febris.shared.clinical.allergies import allergies
from febris.shared.clinical.cultures import Culture, Outcome, cultures
from febris.shared.clinical.doubts import Doubt
from febris.shared.clinical.guards import Dangers, dangers_in, dangers_in_words, facts_behind
from febris.shared.clinical.regimen import drug_courses, next_change
from febris.shared.modelling.assessment import Assessment, Finding, Prediction
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import Result

TIME_TO_ACT = DAY
"""An episode that is over is judged by the treatment of this long after each result was known."""

LATEST_RESPONSE = 3 * DAY
"""A course that began within this time of the result counts too, where it makes the verdict better."""

_OUTCOME = Prediction("uncovered-infection", "Infection that no antibiotic covers")
_NO_DOSE = "Febris does not choose or check a dose, and does not check age limits, kidney function or interactions."
_MOST_GROWTHS = 8

CODES = Codes(
    verdicts=WORST_FIRST,
    outcomes={_OUTCOME.outcome: _OUTCOME.label},
)


@dataclass
class _Conclusion:
    """A _Conclusion is an episode's verdict, with its sentences and all that it rests on."""

    verdict: str
    sentences: list[str]
    treatments: list[Treatment]
    dangers: Dangers = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """These name what is wrong, without dates or drugs to offer. A new one brings back a card that was overridden."""
    is_warning: bool = False

    def withhold_reassurance(self, episode: TherapyEpisode, dangers: Dangers, doubts: list[Doubt]) -> None:
        """Turn the verdict into `needs-review` if a guard holds, a record was not understood or a result is undated."""
        self.dangers, self.doubts = dangers, doubts
        if doubts:
            self.sentences.insert(0, "A record that could bear on this was not understood.")
        if dangers:
            self.sentences.insert(0, f"The treatment needs review, because of: {dangers_in_words(dangers)}.")
        if has_undated := any(map(is_undated, episode.reported)):
            self.sentences.insert(0, "Nothing says when a culture was taken, so check its date in the EHR.")
        if dangers or doubts or has_undated:
            self.verdict = NEEDS_REVIEW


def _in_hindsight(growth: Growth, over_since: float) -> Cover:
    """Judge a growth of an episode that is over, by the treatment once its result was known."""
    chart, known = growth.chart, known_at(growth.culture)
    last = over_since - 1  # what ended with the patient's death was still running
    first = min(known + TIME_TO_ACT, last)
    starts = (course.began for course in drug_courses(chart) if course.began and course.is_identified)
    later = sorted({start for start in starts if first < start <= min(known + LATEST_RESPONSE, last)})
    covers = [cover_of(growth, treatment_at(chart, time)) for time in (first, *later)]
    if (in_the_end := cover_of(growth, treatment_at(chart, last))).is_finished:
        covers.append(in_the_end)
    return max(covers, key=lambda cover: WORST_FIRST.index(cover.verdict))


def _gravest_first(cover: Cover) -> tuple[int, bool, bool]:
    return WORST_FIRST.index(cover.verdict), not cover.growth.is_of_sterile_site, not cover.growth.may_matter


def _of_growth(episode: TherapyEpisode, growths: list[Growth], zone: tzinfo) -> _Conclusion:
    """Judge an episode in which something grew. The worst verdict on any isolate is the episode's."""
    if (over_since := episode.over_since) is None:
        now = treatment_at(episode.chart)
        covers = [cover_of(growth, now) for growth in growths]
    else:
        covers = [_in_hindsight(growth, over_since) for growth in growths]
    covers.sort(key=_gravest_first)
    sentences = list(dict.fromkeys(cover_in_words(cover, zone) for cover in covers))
    if len(sentences) > _MOST_GROWTHS:
        sentences[_MOST_GROWTHS:] = [f"There are {len(sentences) - _MOST_GROWTHS} more isolates, none of them worse."]
    conclusion = _Conclusion(
        covers[0].verdict,
        sentences,
        [cover.treatment for cover in covers],
        problems=[
            f"{each.verdict}: {growth_in_words(each.growth, zone)}" for each in covers if each.verdict != COVERED
        ],
        is_warning=any(cover.is_warning for cover in covers),
    )
    if conclusion.verdict == COVERED:
        review = Review(episode, max(conclusion.treatments, key=lambda treatment: treatment.at))
        doubts = doubts_in(review, COVERED_SCOPE, covers)
        conclusion.withhold_reassurance(episode, dangers_in(review, AGAINST_COVERED), doubts)
        if conclusion.verdict == COVERED and not _unreadable(episode):
            conclusion.sentences += _narrower(review, covers)
    return conclusion


def _narrower(review: Review, covers: list[Cover]) -> list[str]:
    """Name any narrower drug, with whatever on record may call for a broader one all the same."""
    if not (narrower := narrower_in_words(covers)):
        return []
    if reasons := dangers_in(review, CALLS_FOR_ANTIBIOTICS):
        return [narrower, f"Before narrowing, consider: {dangers_in_words(reasons)}."]
    return [narrower]


def _of_no_growth(episode: TherapyEpisode, zone: tzinfo) -> _Conclusion | None:
    """Judge an episode in which nothing is known to have grown. With no antibiotic there is nothing to say."""
    over_since = episode.over_since
    acted = max(map(known_at, episode.reported)) + TIME_TO_ACT
    treatment = treatment_at(episode.chart, None if over_since is None else min(acted, over_since - 1))
    antibiotics = [course for course in treatment.possible if course.is_identified]
    if not antibiotics:
        return _Conclusion(NEEDS_REVIEW, [], [treatment]) if _unreadable(episode) else None

    outcomes = {Outcome.NO_GROWTH: "no growth", Outcome.NO_GROWTH_SO_FAR: "no growth so far"}
    results = (
        f"{outcomes[each.outcome]} in {sample_in_words(each, zone)}"
        for each in episode.reported
        if each.outcome in outcomes
    )
    tense, drugs = "was" if treatment.is_past else "is", drugs_in_words(antibiotics)
    sentences = [f"There {tense} {', and '.join(found)}."] if (found := list(dict.fromkeys(results))) else []
    if not treatment.running:
        return _Conclusion(
            NEEDS_REVIEW,
            [*sentences, f"The patient may or may not {'have been' if treatment.is_past else 'be'} on {drugs}."],
            [treatment],
        )
    sentences.append(f"The patient {tense} on {drugs_in_words(treatment.running)}.")
    if not any(each.material == "urine" and each.outcome is Outcome.NO_GROWTH for each in episode.cultures):
        sentences.append("Only a final urine culture with no growth can speak for stopping.")
        return _Conclusion(NEEDS_REVIEW, sentences, [treatment])

    review, conclusion = Review(episode, treatment), _Conclusion(CONSIDER_STOPPING, sentences, [treatment])
    conclusion.withhold_reassurance(episode, dangers_in(review, AGAINST_STOPPING), doubts_in(review, STOPPING_SCOPE))
    if conclusion.verdict == CONSIDER_STOPPING:
        conclusion.sentences.append(
            "The urine was taken before any antibiotic, and nothing else in the coded record calls for one. "
            "Consider stopping, if the patient is well and there is no other reason for it."
        )
    return conclusion


def _unreadable(episode: TherapyEpisode) -> list[Culture]:
    """Return the cultures whose result could not be read, or that show growth but no isolate."""
    return [
        culture
        for culture in episode.cultures
        if not culture.isolates and (culture.is_incomplete or culture.outcome in (Outcome.UNREADABLE, Outcome.GROWTH))
    ]


def _basis(episode: TherapyEpisode, conclusion: _Conclusion) -> tuple[str, ...]:
    """Cite each culture first, so that none is lost where a long list is cut short."""
    facts: list[Fact] = [fact for culture in episode.cultures for fact in culture.facts]
    facts += (fact for each in conclusion.treatments for course in each.possible for fact in course.facts[:3])
    facts += (allergy.fact for allergy in allergies(episode.chart))
    facts += (*facts_behind(conclusion.dangers), *(doubt.fact for doubt in conclusion.doubts))
    keys = basis_from([], *(culture.key.partition("#")[0] for culture in episode.cultures))
    return tuple(dict.fromkeys((*keys, *basis_from(facts))))


def _assessment(episode: TherapyEpisode, zone: tzinfo) -> Assessment | None:
    """Return the episode's assessment, or None if nothing grew and no antibiotic is taken."""
    growths = growths_in(episode.chart, episode.cultures)
    conclusion = _of_growth(episode, growths, zone) if growths else _of_no_growth(episode, zone)
    if conclusion is None:
        return None
    if unreadable := _unreadable(episode):
        verdict = min(conclusion.verdict, NEEDS_REVIEW, key=WORST_FIRST.index)
        samples = dict.fromkeys(sample_in_words(culture, zone) for culture in unreadable)
        said = [f"The culture of {each} could not be read, so read it in the EHR." for each in samples]
        is_deciding = verdict != conclusion.verdict
        conclusion.sentences = said + conclusion.sentences if is_deciding else conclusion.sentences + said
        conclusion.verdict = verdict
    awaited = [each for each in episode.cultures if each.outcome is Outcome.AWAITED]
    missing = [f"the culture of {sample_in_words(culture, zone)}" for culture in awaited]
    return Assessment(
        episode=episode.name,
        verdict=conclusion.verdict,
        reason=" ".join(conclusion.sentences),
        predictions=(_OUTCOME,),
        period=(episode.moment, episode.end),
        encounter=episode.encounter,
        basis=_basis(episode, conclusion),
        findings=tuple(map(Finding, conclusion.sentences)),
        missing=tuple(dict.fromkeys((*missing, *(doubt.missing for doubt in conclusion.doubts)))),
        notes=(_NO_DOSE,),
        preliminary=not all(culture.is_final for culture in episode.cultures),
        dangers=tuple(dict.fromkeys((*conclusion.problems, *conclusion.dangers))),
        is_warning=conclusion.verdict == NEEDS_REVIEW and conclusion.is_warning,
    )


def _look_again(chart: Chart, episodes: Sequence[TherapyEpisode]) -> float | None:
    """Return when a course changes its state, a culture stops counting or an episode ends, while any is open."""
    if not (ends := [episode.end for episode in episodes if episode.over_since is None]):
        return None
    lapses = (time for time in map(current_until, cultures(chart)) if time > chart.as_of)
    return soonest(next_change(chart), *ends, *lapses)


def _why_no_episode(chart: Chart) -> str:
    if not (of_interest := [culture for culture in cultures(chart) if culture.material in MATERIALS]):
        return NO_CULTURE
    if all(culture.outcome is Outcome.AWAITED for culture in of_interest):
        return NO_RESULT
    return "A culture has a result, but nothing says when it was taken. Read it in the EHR."


class TherapyModel:
    """The TherapyModel sets each episode's cultures against the patient's antibiotics."""

    def __init__(self, zone: tzinfo) -> None:
        """Word dates in the hospital's time zone."""
        self._zone = zone

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give one assessment for each episode in each chart."""
        return [self._result(chart) for chart in charts]

    def _result(self, chart: Chart) -> Result:
        if not (episodes := [episode for episode in episodes_in(chart) if episode.reported]):
            has_only_orders = all(fact.kind is Kind.ORDER for culture in cultures(chart) for fact in culture.facts)
            return Result(why_not=_why_no_episode(chart), is_idle=has_only_orders)
        look_again = _look_again(chart, episodes)
        if assessments := tuple(filter(None, (_assessment(episode, self._zone) for episode in episodes))):
            return Result(assessments, look_again=look_again)
        why_not = NO_GROWTH
        return Result(why_not=why_not, look_again=look_again)
