"""This module turns an adult's exposure group and the guards into an assessment."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from febris.services.risk.eligibility import UNSTUDIED_MONTHS, AdultToday, result_if_ineligible
from febris.services.risk.groups import OVERALL_RATE, Exposure, ExposureGroup, highest_group
from febris.services.risk.guards import AGAINST_BASELINE, SCOPE
from febris.services.risk.inputs import History, history_of, leaves_look_back
from febris.services.risk.personal import Personal
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact
from febris.shared.chart.time import DAY
from febris.shared.clinical.doubts import Doubt, doubts_about
from febris.shared.clinical.guards import Dangers, dangers_in, facts_behind
from febris.shared.clinical.stays import encounter_of
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, Prediction
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import Result

HIGH_RISK, RAISED_RISK, BASELINE = "high-risk", "raised-risk", "baseline"
_LABEL = "Invasive E. coli disease"

HORIZON = 14 * DAY, 365 * DAY
"""The risk is for the time from two weeks to a year ahead."""

_RECOMPUTE_EVERY = 30 * DAY  # a personal probability changes as its events recede
_MOST_DOUBTS = 5

CODES = Codes(verdicts=(HIGH_RISK, RAISED_RISK, BASELINE), outcomes={"ied": _LABEL})


def _listed(items: Sequence[str]) -> str:
    """Join one or more items as a sentence would: "a, b and c"."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def _group_in_words(group: ExposureGroup) -> str:
    rate = f"about {group.rate} in 100,000 a year, against" if group.rate else "its own rate was not published;"
    return (
        f"Highest studied group: {_listed(group.exposures)}. Invasive E. coli disease was {group.relative_risk:g} "
        f"times as common in this group as in everyone else ({rate} {OVERALL_RATE} in 100,000 among all adults). "
        "This is a group's rate, not a personal probability."
    )


def _findings(history: History, group: ExposureGroup | None, dangers: Dangers) -> tuple[Finding, ...]:
    """Return what decided the verdict, which is the group or else the guards, and then any other exposure."""
    deciding = [exposure.value for exposure in group.exposures] if group else list(dangers)
    exposures = (exposure.value for exposure in Exposure if exposure in history.exposures)
    return tuple(map(Finding, dict.fromkeys((*deciding, *exposures))))


def _missing(history: History, doubts: list[Doubt]) -> list[str]:
    """Return, in words, what would have to be known before an exposure could be ruled out."""
    missing = [*history.doubts, *(doubt.missing for doubt in doubts)][:_MOST_DOUBTS]
    if not history.has_two_years:
        missing.append("two years of records")
    return missing


def _notes(chart: Chart, history: History, group: ExposureGroup | None, dangers: Dangers) -> list[str]:
    notes = []
    if not history.seen_lately:
        notes.append("No encounter in the last two years is on record, so any care in that time was not seen.")
    other_risks = ["an emergency visit"] if history.emergency_visit else []
    if group:  # without a group, the reason names the dangers
        other_risks += dangers.keys()
    if other_risks:
        notes.append(f"Also on record, and tied to risk: {_listed(other_risks)}.")
    if chart.has_turned(months=UNSTUDIED_MONTHS, at=chart.as_of):
        notes.append("Extrapolated: the study did not tell ages over 82 apart.")
    return notes


def _leaving_times(chart: Chart, facts: Iterable[Fact]) -> Iterator[float]:
    """Yield each time at which one of these records may leave the look-back."""
    for fact in facts:
        encounter = encounter_of(chart, fact)
        times = chart.when(fact), fact.end, fact.noted, encounter.end if encounter else None
        yield from (leaves_look_back(time + fact.uncertainty) for time in times if time is not None)


def _with_note(assessment: Assessment, note: str) -> Assessment:
    return replace(assessment, notes=(*assessment.notes, note))


def _with_probability(assessment: Assessment, personal: Personal, chart: Chart, history: History) -> Assessment:
    """Add the probability from the hospital's own model, or a note on why there is none. The verdict stays."""
    if not (history.has_two_years and history.seen_lately):
        return _with_note(assessment, "There is no personal probability without two years of records.")
    if chart.codes_kept_for is not None and personal.version not in chart.codes_kept_for:
        return _with_note(assessment, "There is no personal probability until `febris replay` has been run.")
    probability, reasons = personal.assess(chart)
    words = (
        f"This hospital's own model gives this patient a risk of {1e5 * probability:,.0f} in 100,000, against "
        f"{1e5 * personal.trained.base_rate:,.0f} among all its adults"
    )
    if reasons:
        words += f", raised most by: {reasons}"
    prediction = replace(assessment.predictions[0], probability=probability)
    return replace(assessment, reason=f"{assessment.reason} {words}.", predictions=(prediction,))


class IedModel:
    """The IedModel places each adult in a studied exposure group, and adds a probability if a model is trained."""

    def __init__(self, high_relative_risk: float, personal: Personal | None) -> None:
        self._high_relative_risk, self._personal = high_relative_risk, personal
        self.reads = personal and personal.reads

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give each living adult one assessment, which belongs to no episode."""
        return [self._result(chart) for chart in charts]

    def _result(self, chart: Chart) -> Result:
        if (ineligible := result_if_ineligible(chart)) is not None:
            return ineligible
        history = history_of(chart)
        dangers = dangers_in(AdultToday(chart), AGAINST_BASELINE)
        doubts = doubts_about(AdultToday(chart), SCOPE)
        assessment = self._assessment(chart, history, dangers, doubts)
        if self._personal:
            assessment = _with_probability(assessment, self._personal, chart, history)
        return Result((assessment,), look_again=self._next_change(chart, history, dangers, doubts))

    def _assessment(self, chart: Chart, history: History, dangers: Dangers, doubts: list[Doubt]) -> Assessment:
        group = highest_group(history.exposures.keys())
        missing = _missing(history, doubts)
        verdict, reason = self._verdict(group, dangers, missing)
        relative_risk = group.relative_risk if group else None
        cited = [*history.exposures.values(), history.emergency_visit, chart.about_patient("birth")]
        return Assessment(
            episode="",
            verdict=verdict,
            reason=reason,
            predictions=(Prediction("ied", _LABEL, relative_risk=relative_risk),),
            horizon=HORIZON,
            basis=basis_from([*filter(None, cited), *facts_behind(dangers)]),
            findings=_findings(history, group, dangers),
            missing=tuple(missing),
            notes=tuple(_notes(chart, history, group, dangers)),
            dangers=tuple(dangers),
        )

    def _verdict(self, group: ExposureGroup | None, dangers: Dangers, missing: list[str]) -> tuple[str, str]:
        """Return the verdict and its reason. `baseline` needs no group, no guard and nothing missing."""
        if group:
            verdict = HIGH_RISK if group.relative_risk >= self._high_relative_risk else RAISED_RISK
            return verdict, _group_in_words(group)
        if dangers:
            listed = _listed(list(dangers))
            return RAISED_RISK, f"In no studied group, but at raised risk with {listed}. There is no figure for it."
        if missing:
            return INSUFFICIENT_DATA, "No studied exposure is on record, but the record cannot rule one out."
        return BASELINE, "In no studied group: none of the study's exposures is in two years of records."

    def _next_change(self, chart: Chart, history: History, dangers: Dangers, doubts: list[Doubt]) -> float | None:
        """Return when the assessment may next change with no new data, or None if it never will."""
        times = [
            *history.changes,
            *_leaving_times(chart, [*facts_behind(dangers), *(doubt.fact for doubt in doubts)]),
            *(chart.birthday(months=UNSTUDIED_MONTHS) or ()),
        ]
        if self._personal:
            times.append((chart.as_of // _RECOMPUTE_EVERY + 1) * _RECOMPUTE_EVERY)
        return min((time for time in times if time > chart.as_of), default=None)
