"""This module turns a scan's split function and defects, or a network's answer, into an assessment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from febris.services.imaging.absences import NO_SCAN
from febris.services.imaging.cortex import CortexOfStudy, cortex_of, cortex_of_lone_kidney
from febris.services.imaging.eligibility import Scanned, treated_uti, why_outside
from febris.services.imaging.guards import AGAINST_LOW_RISK, REFLUX, SCOPE
from febris.services.imaging.inputs import UNMEASURABLE, Study, studies_in, why_unreadable
from febris.services.imaging.network import TrainedDmsa
from febris.services.imaging.reading import SplitFunction, shares_as_shown
from febris.shared.chart.chart import Chart
from febris.shared.chart.time import MONTH
from febris.shared.clinical.doubts import Doubt, doubts_about
from febris.shared.clinical.guards import Dangers, dangers_in, dangers_in_words, each_danger_in_words, facts_behind
from febris.shared.dicom.requests import SCAN
from febris.shared.modelling.assessment import MEASURED, Assessment, Finding, Measurement, Prediction, in_percent
from febris.shared.modelling.basis import basis_from
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import Result

CUT_PERCENT = 45.93
"""By the paper's rule, a child is at high risk where the weaker kidney has less than this share of the counts."""

BELOW, ABOVE = (20, 50), (7, 130)
"""In the paper, 20 of the 50 children below the cut had a recurrence, and 7 of the 130 above it."""

WITH_REFLUX = (12, 29)
"""In the paper, 12 of the 29 children with reflux had a recurrence, whatever their split."""

HIGH_RISK, LOW_RISK, NEEDS_REVIEW = "high-risk", "low-risk", "needs-review"

_RECURRENCE = Prediction("recurrent-uti", "Recurrent urinary tract infection")
_METHODS = {
    "posterior": "posterior counts",
    "posterior-net": "posterior counts less background",
    "geometric-mean": "geometric mean less background",
}
_PERIOD = 12 * MONTH
_FOLLOW_UP = "The paper calls these one-year rates, but followed its children for a median of 5.8 years."
_DEFECT = "a cortical defect"
_WHERE_IT_LOOKED = "The picture also shows where the network looked. That explains its answer, and is not a finding."
_READ_EARLIER = "The scan was read before the network was installed, so this is the paper's rule."

CODES = Codes(
    verdicts=(HIGH_RISK, LOW_RISK, NEEDS_REVIEW),
    outcomes={_RECURRENCE.outcome: _RECURRENCE.label},
    measurements={
        f"{side}-{method}": f"{side.title()} kidney, by {words}"
        for method, words in _METHODS.items()
        for side in ("left", "right")
    },
)


class _Judgement(NamedTuple):
    """A _Judgement is what the paper's rule or the network makes of a split, before the guards are heard."""

    verdict: str
    reason: str
    probability: float | None = None
    notes: tuple[str, ...] = ()
    finding: str = ""
    """This decided the verdict, where the paper's rule did not."""


def _weaker_in_words(split: SplitFunction) -> str:
    weaker = min(shares_as_shown(split.left_percent))
    return f"The weaker kidney has {weaker:.1f}% of the function, against a cut of {CUT_PERCENT}%."


def _by_recurrence_rate(verdict: str, why: str, whose: str, outcomes: tuple[int, int]) -> _Judgement:
    """Return a verdict whose probability is the share of such children who had a recurrence."""
    recurrences, children = outcomes
    rate = recurrences / children
    reason = f"{why} Of {whose} {children} such children, {recurrences} had a recurrence ({in_percent(rate)})."
    return _Judgement(verdict, reason, rate)


def _by_the_papers_rule(split: SplitFunction, uncertainty: float) -> _Judgement:
    """Compare the weaker kidney with the cut. A split within its uncertainty of the cut is not called.

    The share is compared as it is shown, so that a reader who checks the sum comes to the same answer.
    """
    weaker = min(shares_as_shown(split.left_percent))
    if weaker + uncertainty < CUT_PERCENT:
        return _by_recurrence_rate(HIGH_RISK, f"The weaker is under {CUT_PERCENT}%.", "the paper's", BELOW)
    if weaker - uncertainty >= CUT_PERCENT:
        return _by_recurrence_rate(LOW_RISK, f"The weaker is over {CUT_PERCENT}%.", "the paper's", ABOVE)
    return _Judgement(NEEDS_REVIEW, f"That is too close to the cut of {CUT_PERCENT}% to call.")


def _by_the_network(trained: TrainedDmsa, log_odds: float, by_rule: _Judgement) -> _Judgement:
    """Follow the network, except that it cannot clear a child whom the paper's rule flags."""
    whose = "a simulation's" if trained.simulated else "this hospital's"
    if log_odds >= 0:
        why = "The network flags the weaker kidney."
        return _by_recurrence_rate(HIGH_RISK, why, whose, trained.flagged)._replace(finding=why)
    if by_rule.verdict == HIGH_RISK:
        return _Judgement(NEEDS_REVIEW, "The network does not flag it, but the paper's rule does.")
    why = "The network does not flag the weaker kidney."
    return _by_recurrence_rate(LOW_RISK, why, whose, trained.others)._replace(finding=why)


def _with_reflux(judgement: _Judgement) -> _Judgement:
    """Give the paper's rate for children with reflux, unless the scan's own rate is higher."""
    recurrences, children = WITH_REFLUX
    rate = recurrences / children
    reason = (
        f"{judgement.reason} Reflux is on record: of the paper's {children} children with reflux, "
        f"{recurrences} had a recurrence ({in_percent(rate)})."
    )
    if judgement.probability is not None:
        reason += (
            " The higher rate is given. The paper has none for children with both, whose risk may be higher still."
        )
    notes = tuple(dict.fromkeys((*judgement.notes, _FOLLOW_UP)))
    return _Judgement(judgement.verdict, reason, max(rate, judgement.probability or 0), notes)


def _objection_to_low_risk(study: Study, cortex: CortexOfStudy, dangers: Dangers, doubts: list[Doubt]) -> str | None:
    """Return why an even split cannot reassure, or None if it can."""
    shown = [f"the image shows {_DEFECT}"] if cortex.defects else []
    if dangers:
        shown.append(f"the record shows {dangers_in_words(dangers)}")
    if shown:
        return f"That cannot reassure, as {' and '.join(shown)}."
    if cortex.why_unsearched:
        return "That cannot reassure, as the scan has not been searched in full for scars."
    if doubts:
        return "That cannot reassure, as a record that could bear on it was not understood."
    return study.objection_from_other_views(CUT_PERCENT)


def _measurements(study: Study, split: SplitFunction) -> Iterator[Measurement]:
    """Yield each kidney's share by each method that the study's views allow."""
    left_shares = {
        "posterior": split.left_percent,
        "posterior-net": split.left_percent_net,
        "geometric-mean": study.geometric_left_percent(),
    }
    for method, left in left_shares.items():
        if left is not None:
            for code, share in zip((f"left-{method}", f"right-{method}"), shares_as_shown(left), strict=True):
                yield Measurement(code, CODES.measurements[code], share, "%")


def _reason(study: Study, split: SplitFunction, cortex: CortexOfStudy, conclusion: str) -> str:
    """Return the split by the paper's method, what follows from it, and the defects. Another method comes last."""
    left, right = shares_as_shown(split.left_percent)
    sentences = [
        f"Split function by posterior counts is {left:.1f}% left and {right:.1f}% right "
        f"(± {study.uncertainty_of(split):.1f} points).",
        conclusion,
        cortex.in_words,
    ]
    if (geometric := study.geometric_left_percent()) is not None:
        left, right = shares_as_shown(geometric)
        sentences.append(f"By geometric mean, which the paper did not use, it is {left:.1f}% left, {right:.1f}% right.")
    return " ".join(filter(None, sentences))


def _unmeasured(chart: Chart, study: Study, scanned: float, unreadable: str | None) -> Assessment:
    """Return `needs-review` with no measurements. It is final for an unreadable scan, and any other builds on it."""
    may_show_picture = unreadable is None or unreadable.startswith(UNMEASURABLE)
    picture = study.picture if may_show_picture else ""
    uti = treated_uti(chart, scanned)
    return Assessment(
        episode=study.uid,
        verdict=NEEDS_REVIEW,
        reason=unreadable or "",
        predictions=(_RECURRENCE,),
        period=(scanned, scanned + _PERIOD),
        basis=basis_from([*study.sources, uti] if uti else study.sources),
        picture=picture or None,
    )


def _with_lone_kidney(unmeasured: Assessment, study: Study) -> Assessment:
    """Add what was found in a lone kidney to the assessment of a scan that could not be measured."""
    cortex = cortex_of_lone_kidney(study)
    return replace(
        unmeasured,
        reason=f"{unmeasured.reason} {cortex.in_words}".strip(),
        dangers=(_DEFECT,) if cortex.defects else (),
    )


class DmsaModel:
    """The DmsaModel judges each scan by the paper's rule, or by a network."""

    def __init__(self, network: tuple[str, TrainedDmsa] | None, issuers: Mapping[str, str]) -> None:
        """Take the network's version and its record, or None to use the paper's rule."""
        self._network, self._issuers = network, issuers

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        """Give one assessment for each study that has been read, unless it is both ineligible and unreadable."""
        return [self._result(chart) for chart in charts]

    def _result(self, chart: Chart) -> Result:
        studies = studies_in(chart)
        assessments, why_not = [], NO_SCAN
        for study in studies:
            if not study.readings:
                why_not = "The scan has not been read yet."
                continue
            if (scanned := study.time) is None:
                why_not = "The scan has no date."
                continue
            outside = why_outside(chart, scanned, studies)
            unreadable = why_unreadable(chart, study, scanned, self._issuers)
            if outside and unreadable:
                why_not = f"{outside} {unreadable}"
            else:
                assessments.append(self._assessment(chart, study, scanned, outside, unreadable))
        return Result(tuple(assessments), why_not="" if assessments else why_not, is_idle=not chart.facts(SCAN))

    def _assessment(
        self, chart: Chart, study: Study, scanned: float, outside: str | None, unreadable: str | None
    ) -> Assessment:
        # A scan that cannot be measured goes to a person.
        unmeasured = _unmeasured(chart, study, scanned, unreadable)
        split = study.split("posterior")
        if unreadable is not None or split is None:
            return _with_lone_kidney(unmeasured, study) if unmeasured.picture else unmeasured

        # Report the split and the defects. A child whom the paper did not cover gets those, and no estimate of risk.
        cortex = cortex_of(study, chart.age_in_months(scanned))
        measured = replace(unmeasured, measurements=tuple(_measurements(study, split)), notes=(cortex.note,))
        if cortex.picture:
            measured = replace(measured, picture=cortex.picture)
        if outside:
            reason = _reason(study, split, cortex, f"The risk of a recurrence was not assessed. {outside}")
            return replace(measured, episode=f"{study.uid} split", verdict=MEASURED, reason=reason)

        # Judge the split, and withdraw `low-risk` if a defect, a guard, a doubt or another view objects.
        judgement = self._judgement(split, study.uncertainty_of(split))
        dangers = dangers_in(Scanned(chart, scanned), AGAINST_LOW_RISK)
        doubts, deciding = [], judgement.finding or _weaker_in_words(split)
        if judgement.verdict == LOW_RISK:
            doubts = doubts_about(Scanned(chart, scanned), SCOPE)
            if objection := _objection_to_low_risk(study, cortex, dangers, doubts):
                judgement = _Judgement(NEEDS_REVIEW, objection, notes=judgement.notes)
                deciding = objection.replace("That cannot", "The split cannot", 1)
        if REFLUX in dangers:
            judgement = _with_reflux(judgement)
        if self._network and not cortex.picture and (picture := study.picture_by_network(self._network[0])):
            measured = replace(measured, picture=picture, notes=(*measured.notes, _WHERE_IT_LOOKED))
        return replace(
            measured,
            verdict=judgement.verdict,
            reason=_reason(study, split, cortex, judgement.reason),
            predictions=(replace(_RECURRENCE, probability=judgement.probability),),
            basis=basis_from([*facts_behind(dangers), *(doubt.fact for doubt in doubts)], *measured.basis),
            findings=tuple(map(Finding, (deciding, *cortex.defects, *each_danger_in_words(dangers)))),
            missing=tuple(doubt.missing for doubt in doubts),
            notes=(*measured.notes, *judgement.notes),
            dangers=(*dangers, _DEFECT) if cortex.defects else tuple(dangers),
        )

    def _judgement(self, split: SplitFunction, uncertainty: float) -> _Judgement:
        """Judge a split by the network if that has read the scan, and else by the paper's rule."""
        judgement = _by_the_papers_rule(split, uncertainty)
        notes: tuple[str, ...] = (_FOLLOW_UP,)
        if self._network:
            version, trained = self._network
            if (log_odds := split.networks.get(version)) is None:
                notes = (_FOLLOW_UP, _READ_EARLIER)
            else:
                judgement, notes = _by_the_network(trained, log_odds, judgement), ()
        if judgement.verdict == NEEDS_REVIEW:
            return judgement
        weaker_net = min(shares_as_shown(split.left_percent_net))
        if judgement.verdict == LOW_RISK and weaker_net + uncertainty < CUT_PERCENT:
            reason = f"A high background evens it out: less background, the weaker has only {weaker_net:.1f}%."
            return _Judgement(NEEDS_REVIEW, reason, finding=reason)
        return judgement._replace(notes=notes)
