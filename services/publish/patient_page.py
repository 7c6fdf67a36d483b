"""Fills the page of a patient: what stands today, why a model gives nothing today, and what is over."""

from dataclasses import dataclass, field

from febris.services.publish import patient_labels
from febris.services.publish.plain_words import PlainWords
from febris.services.publish.ranking import Group
from febris.services.publish.sources import Sources
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Status
from febris.shared.chart.time import DAY
from febris.shared.modelling.absences import made_true
from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import ModelSpec
from febris.shared.modelling.modes import OFF_HERE, SILENT_HERE, SWITCHED_OFF, Mode
from febris.shared.runtime.finding import Match

_RECENT = 14 * DAY
"""A visit that has ended is still the present one for this long."""

_SAME_VISIT = DAY
"""An encounter that begins this soon after an episode continues it, as an admission from the emergency room does."""

_NOT_SCORED = "No live model has scored this patient."


@dataclass
class PatientSummary:
    """A PatientSummary is all that the page shows of one patient."""

    match: Match
    number: str
    about: str
    place: str
    visit: Fact | None
    """This is the latest encounter, if it is open or recent."""
    setting: str = ""
    """This says what kind of visit that is, since most models cover only some kinds."""
    current: list[Revision] = field(default_factory=list)
    of_earlier_visits: list[Revision] = field(default_factory=list)
    """These are not over, but the patient has come back since. An acute danger stays among the current."""
    long_term: list[Revision] = field(default_factory=list)
    over: list[Revision] = field(default_factory=list)
    """These have ended or have been withdrawn."""
    why_not: dict[str, str] = field(default_factory=dict)
    """This gives the reason of each model that says nothing of today. Those with earlier episodes come first."""


def _present_visit(chart: Chart) -> Fact | None:
    begun = (each for each in chart.facts("encounter") if each.time is not None and each.time <= chart.as_of)
    latest = max(begun, key=lambda each: each.time or 0.0, default=None)
    if latest is None or (latest.end is None and latest.status is Status.ACTIVE):
        return latest
    return latest if (latest.end or latest.time or 0.0) > chart.as_of - _RECENT else None


def _has_come_back(visit: Fact | None, revision: Revision) -> bool:
    """Tell whether the present visit began after an episode, and the assessment does not rest on it."""
    if visit is None or visit.source in (revision.assessment.encounter, *revision.assessment.basis):
        return False
    return (visit.time or 0.0) > revision.period[0] + _SAME_VISIT


def _why_not_today(sources: Sources, spec: ModelSpec, stored: str, lately: str, *, has_episodes: bool) -> str:
    """Return why a model has no assessment of today. `stored` is the reason that it gave when it last scored."""
    if sources.modes_of(spec).in_use == {Mode.OFF}:
        return SWITCHED_OFF
    if not has_episodes or not sources.is_live(spec.name) or stored in (OFF_HERE, SILENT_HERE):
        return stored or _NOT_SCORED
    # The stored reason of a model that can tell of its latest visit may be about an older one.
    own_words = lately if spec.why_not_lately else stored
    return own_words or f"Febris has found no new episode. This model covers: {spec.card.population}"


def summary_of(sources: Sources, match: Match) -> PatientSummary:
    """Sort a patient's assessments into the page's sections, and find each model's reason for giving none today."""
    patient, now = match.patient, sources.clock()
    chart = sources.lookup.chart(patient, now)
    number, about = patient_labels.described(sources, patient)
    summary = PatientSummary(match, number, about, patient_labels.place_of(sources, patient), _present_visit(chart))
    if summary.visit:
        summary.setting = sources.fact_words.value(summary.visit)
    revisions = [version.revision for version in sources.ledger.of_subject(patient)]
    revisions = [each for each in revisions if sources.is_for_clinicians(each) and not each.recalled]
    with_episodes = {each.model for each in revisions if not each.withdrawn}
    lately = {
        name: made_true(spec.why_not_lately(chart), chart, spec.absences)
        for name, spec in sources.specs.items()
        if name in with_episodes and spec.why_not_lately
    }

    for revision in revisions:
        group = sources.group(revision)
        is_superseded = lately.get(revision.model) or _has_come_back(summary.visit, revision)
        if revision.withdrawn or revision.is_over(now):
            summary.over.append(revision)
        elif group is Group.LONG_TERM:
            summary.long_term.append(revision)
        elif is_superseded and group is not Group.ACUTE_DANGER:
            summary.of_earlier_visits.append(revision)
        else:
            summary.current.append(revision)
    summary.current.sort(key=sources.rank, reverse=True)

    standing = {each.model for each in (*summary.current, *summary.long_term)}
    stored = sources.lookup.why_not(patient, {name: spec.absences for name, spec in sources.specs.items()}, now)
    for name in sorted(sources.specs, key=lambda name: name not in with_episodes):
        if name not in standing or lately.get(name):
            reasons = stored.get(name, ""), lately.get(name, "")
            why_not = _why_not_today(sources, sources.specs[name], *reasons, has_episodes=name in with_episodes)
            summary.why_not[name] = PlainWords(sources, patient, chart)(why_not)
    return summary
