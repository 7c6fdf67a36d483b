"""This module turns an admission's probability, its certified cut and the guards into an assessment."""

from collections.abc import Sequence
from copy import copy
from itertools import repeat
from math import nan
from typing import NamedTuple

import numpy as np

from febris.services.sbi.absences import NO_ARRIVAL, NO_VITAL_SIGNS
from febris.services.sbi.columns import INPUT_OF, REQUIRED
from febris.services.sbi.cuts import Cut, cuts_of
from febris.services.sbi.eligibility import Admission, Admitted, admissions, why_outside
from febris.services.sbi.guards import SCOPE, against_low_risk
from febris.services.sbi.inputs import Inputs, inputs_of
from febris.services.sbi.norms import Scales, standardised
from febris.services.sbi.outcome import KNOWN_AFTER, UNKNOWN, infection
from febris.services.sbi.trained import STRATA_IN_WORDS, TrainedSbi
from febris.shared.chart.chart import Chart
from febris.shared.chart.series import DROPPED
from febris.shared.chart.time import FOREVER, in_words
from febris.shared.clinical.doubts import doubts_about, unusable_in_words
from febris.shared.clinical.guards import Dangers, dangers_in, dangers_in_words, each_danger_in_words, facts_behind
from febris.shared.clinical.windows import Window
from febris.shared.inference.reasons import Reasons
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, Prediction, Watch, in_percent
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.cuts import CutRecord
from febris.shared.modelling.model import Context, Result

LOW_RISK, NOT_LOW_RISK = "low-risk", "not-low-risk"

_LABEL = "Serious bacterial infection on arrival in the PICU"

CODES = Codes(verdicts=(LOW_RISK, NOT_LOW_RISK), outcomes={"sbi": _LABEL})


class _Estimate(NamedTuple):
    """An _Estimate is one stratum's probability for an admission, with the inputs that moved it most."""

    stratum: str
    probability: float
    findings: tuple[Finding, ...]


class _Admissions(NamedTuple):
    """_Admissions holds a chart's eligible admissions with their inputs, and the reason to give if there is none."""

    eligible: list[tuple[Admission, Inputs]]
    why_not: str


class _Verdict(NamedTuple):
    """A _Verdict is a verdict's code and reason, with any gaps that kept a child under the cut from being cleared."""

    code: str
    reason: str
    gaps: Sequence[str] = ()
    obstacle: str = ""
    """This decided the verdict, where neither the probability nor a guard did."""


def _admissions_in(chart: Chart) -> _Admissions:
    eligible, why_not = [], NO_ARRIVAL
    for admission in admissions(chart):
        if admission.arrival > chart.as_of:
            continue
        if outside := why_outside(chart, admission):
            why_not = outside
        else:
            eligible.append((admission, inputs_of(chart, admission)))
    return _Admissions(eligible, why_not)


class SbiModel:
    """The SbiModel clears a child whose probability is under a certified cut, unless a guard or a doubt objects."""

    def __init__(self, trained: TrainedSbi, context: Context) -> None:
        self._trained, self._columns = trained, trained.columns
        self._guards = against_low_risk(orders_count="medicines" not in context.complete_feeds)
        self._reasons = Reasons([INPUT_OF[column] for column in self._columns])
        self._measures = {*REQUIRED, *self._reasons.groups}
        self._scales = Scales(trained.norms, self._columns)
        self._cuts: dict[str, Cut] = cuts_of(trained, CutRecord())
        self._unseen_since = trained.until
        """Training cannot have seen an admission from this time on. With None, there is no telling."""

    def with_cuts(self, record: CutRecord) -> "SbiModel":
        """Return a copy that clears by the record's earned cuts too, and not by its stopped ones."""
        model = copy(self)
        model._cuts = cuts_of(self._trained, record)
        model._unseen_since = self._trained.until or record.installed
        return model

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give one assessment for each eligible admission. The predictor runs once on all the charts together."""
        found = [_admissions_in(chart) for chart in charts]
        self._estimate_all([inputs for of_chart in found for _, inputs in of_chart.eligible])
        return [self._result(chart, of_chart) for chart, of_chart in zip(charts, found, strict=True)]

    def _estimate_all(self, all_inputs: list[Inputs]) -> None:
        """Leave an estimate in the `scores` of each complete set of inputs that has none from this model yet."""
        waiting = [inputs for inputs in all_inputs if self not in inputs.scores and not inputs.missing]
        waiting += [inputs.with_late for inputs in waiting if inputs.with_late]
        for stratum in self._trained.strata:
            if batch := [inputs for inputs in waiting if self._stratum_of(inputs) == stratum]:
                self._estimate_stratum(stratum, batch)

    def _stratum_of(self, inputs: Inputs) -> str:
        if "all" in self._trained.strata:
            return "all"
        return "exposed" if inputs.is_exposed else "unexposed"

    def _estimate_stratum(self, stratum: str, batch: list[Inputs]) -> None:
        rows = [inputs.values for inputs in batch]
        raw = np.array([list(map(row.get, self._columns, repeat(nan))) for row in rows], float)
        months, male = np.array([(row["age_months"], row.get("male", nan)) for row in rows], float).T
        standard_scores = standardised(raw, self._scales.at(months, male))
        explained = self._trained.strata[stratum].predictor.explained(standard_scores)
        for inputs, (probability, moves) in zip(batch, self._reasons.strongest(*explained), strict=True):
            findings = tuple([Finding(measure.in_words(inputs.values), points) for measure, points in moves])
            inputs.scores[self] = _Estimate(stratum, probability, findings)

    def _result(self, chart: Chart, found: _Admissions) -> Result:
        arrivals = [admission.arrival for admission in admissions(chart)]
        if not arrivals:
            return Result(why_not=found.why_not, is_idle=True)
        # With no new data, the result changes when a child arrives, a window closes or an outcome becomes known.
        changes = list(arrivals)
        for admission, _ in found.eligible:
            changes += [admission.closes, admission.arrival + KNOWN_AFTER]
        return Result(
            assessments=tuple([self._assessment(chart, admission, inputs) for admission, inputs in found.eligible]),
            why_not="" if found.eligible else found.why_not,
            look_again=min((time for time in changes if time > chart.as_of), default=None),
        )

    def _assessment(self, chart: Chart, admission: Admission, inputs: Inputs) -> Assessment:
        # Take the inputs that this model was trained on, and its estimate from them.
        parts = [inputs.background, *[part for measure, part in inputs.parts.items() if measure in self._measures]]
        input_gaps = [doubt for part in parts for doubt in part.doubts]
        estimate: _Estimate | None = inputs.scores.get(self)

        # Find what stands against reassurance, and decide.
        dangers = self._dangers(chart, admission, inputs, estimate)
        if (stratum := self._stratum_of(inputs)) in self._trained.strata:
            verdict = self._verdict(chart, admission, estimate, dangers, input_gaps)
        else:
            reason = f"The model was not trained for {STRATA_IN_WORDS[stratum]}, so it gives no probability"
            verdict = _Verdict(NOT_LOW_RISK, f"{reason} and clears none of them.")

        # Put it into words.
        reason = f"Not low risk: {dangers_in_words(dangers)}. {verdict.reason}" if dangers else verdict.reason
        deciding = [*each_danger_in_words(dangers), *filter(None, [verdict.obstacle])]
        input_facts = [fact for part in parts for fact in part.basis]
        is_window_open = chart.as_of < admission.closes
        return Assessment(
            episode=admission.episode,
            verdict=verdict.code,
            reason=reason,
            predictions=(Prediction("sbi", _LABEL, estimate.probability if estimate else None),),
            period=(admission.arrival, admission.expires),
            encounter=admission.encounter,
            basis=basis_from(input_facts + facts_behind(dangers), admission.encounter),
            findings=(*map(Finding, deciding), *(estimate.findings if estimate else ())),
            missing=(*inputs.missing, *dict.fromkeys([*input_gaps, *verdict.gaps])),
            notes=tuple([note for part in parts for note in part.notes]),
            preliminary=is_window_open,
            watch=self._watch(chart, admission, inputs, estimate) if estimate and not is_window_open else None,
            dangers=tuple(dangers),
        )

    def _dangers(self, chart: Chart, admission: Admission, inputs: Inputs, estimate: _Estimate | None) -> Dangers:
        """Return the guards that hold, and one more danger if results issued late would take the risk over the cut."""
        dangers = dangers_in(Admitted(chart, admission), self._guards)
        if estimate and inputs.with_late:
            cut = self._cuts[estimate.stratum].in_force
            with_late_results = inputs.with_late.scores[self].probability
            if cut is not None and estimate.probability <= cut < with_late_results:
                dangers["results that were issued late would take the risk over the cut"] = []
        return dangers

    def _verdict(
        self, chart: Chart, admission: Admission, estimate: _Estimate | None, dangers: Dangers, input_gaps: list[str]
    ) -> _Verdict:
        """Try each reason not to clear the child in turn, and return `low-risk` only if none applies."""
        if estimate is None:
            window = Window(chart, admission.arrival, admission.closes)
            dropped = (fact for fact in chart.unusable_facts() if fact.problem == DROPPED and window.holds(fact))
            return _Verdict(INSUFFICIENT_DATA, NO_VITAL_SIGNS, list(map(unusable_in_words, dropped)))
        cut, claim = self._cuts[estimate.stratum].in_force, self._cuts[estimate.stratum].claim
        chance = f"The model puts serious bacterial infection at {in_percent(estimate.probability)}"
        if cut is None:
            return _Verdict(NOT_LOW_RISK, f"{chance}. {claim}")
        if dangers:
            return _Verdict(NOT_LOW_RISK, f"{chance}, which cannot clear this child. {claim}")
        if chart.as_of < admission.closes:
            closes = in_words(admission.closes)
            reason = f"{chance} so far, and clears nobody before {closes}. {claim}"
            return _Verdict(NOT_LOW_RISK, reason, obstacle="it is too soon after arrival to clear any child")
        if estimate.probability > cut:
            return _Verdict(NOT_LOW_RISK, f"{chance}, too high to rule it out. {claim}")
        gaps = [] if admission.is_timed else ["the time of arrival in the PICU"]
        gaps += [doubt.missing for doubt in doubts_about(Admitted(chart, admission), SCOPE)]
        if input_gaps or gaps:
            reason = f"{chance}, but the record has gaps that could hide a sign of it. {claim}"
            return _Verdict(NOT_LOW_RISK, reason, gaps, "the record has gaps, which are listed as missing")
        expires = in_words(admission.expires)
        return _Verdict(LOW_RISK, f"{chance}. {claim} This describes the admission, and expires at {expires}.")

    def _watch(self, chart: Chart, admission: Admission, inputs: Inputs, estimate: _Estimate) -> Watch | None:
        """Return what the admission adds to monitoring, or None if it is untimed or from the training period."""
        if admission.arrival < (self._trained.until or -FOREVER) or not admission.is_timed:
            return None
        certificate = self._trained.strata[estimate.stratum].certificate
        cut = self._cuts[estimate.stratum].watched
        is_unseen = self._unseen_since is not None and admission.arrival >= self._unseen_since
        evidence = infection(chart, admission) if chart.as_of >= admission.arrival + KNOWN_AFTER else UNKNOWN
        return Watch(
            stratum=estimate.stratum,
            target_npv=certificate.target_npv,
            under_cut=cut is not None and estimate.probability <= cut,
            bins={column: bins.place(inputs.values.get(column)) for column, bins in self._trained.bins.items()},
            infected=None if evidence == UNKNOWN else evidence is not None,
            is_evidence=certificate.candidate is not None and is_unseen,
        )
