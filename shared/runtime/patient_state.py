"""Remembers what has been published of one patient, and works out the revisions that a new result calls for."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from febris.shared.chart.chart import Chart
from febris.shared.chart.time import soonest
from febris.shared.clinical.places import Whereabouts
from febris.shared.modelling.absences import made_true
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, MEASURED, RENEWAL, Assessment, Lane, Revision, Watch
from febris.shared.modelling.model import DeployedModel, ModelSpec, Result, bounded
from febris.shared.modelling.modes import SILENT_HERE, Mode
from febris.shared.runtime.timeline import SKEW
from febris.shared.storage.ports import Rows, State
from febris.shared.telemetry.logs import logger

PATIENT_STATES = "standing"
"""This table has each patient's PatientState. Its name is part of the stored format."""

FAILING_PATIENTS = "parked"
"""This table has an empty row for each patient whose scoring fails and is being tried again."""

_Slot = tuple[str, Lane]

_RECALLED = "Withdrawn. The hospital has changed where this model is in use. That says nothing of the patient's risk."


def _without_verdict(revision: Revision, reason: str) -> Revision:
    """Return a revision that keeps its episode, and has a reason in place of its verdict and figures."""
    before = revision.assessment
    outcome = replace(before.predictions[0], probability=None, relative_risk=None)
    verdict = MEASURED if before.verdict == MEASURED else INSUFFICIENT_DATA
    emptied = Assessment(before.episode, verdict, reason, (outcome,), before.period, before.horizon, before.encounter)
    return replace(revision, assessment=emptied)


def _is_history(revision: Revision, now: float) -> bool:
    """Tell whether an assessment is over, and may still stand in the EHR."""
    may_stand = not revision.withdrawn or revision.as_history is not None
    return revision.lane is Lane.LIVE and may_stand and revision.is_over(now)


def _as_history(revision: Revision, result: Result, now: float) -> Assessment | None:
    """Return what a result says of a recalled episode that is over, or None if the EHR should not keep it."""
    if not _is_history(revision, now):
        return None
    if found := next((each for each in result.assessments if each.episode == revision.assessment.episode), None):
        return bounded(found)
    has_left_the_population = result.ended is not None
    return (revision.as_history or revision.assessment) if has_left_the_population else None


def _renewal_time(revision: Revision) -> float | None:
    """Return when an assessment with a rolling horizon must be issued afresh, or None for any other."""
    if revision.assessment.horizon and revision.ended is None and not revision.withdrawn:
        return revision.period[1] - RENEWAL
    return None


class Deferral(Struct, frozen=True, array_like=True):
    """A Deferral notes that a patient's scoring has been put off. It is part of the stored format."""

    since: float
    """The first of the records that wait was acknowledged at this time."""
    is_live: bool
    """Something other than a named back-load sent some of them."""


class PatientState(Struct, omit_defaults=True):
    """A PatientState is all that the scoring stage keeps of a patient besides records. It is part of the stored format.

    Each method that returns revisions has noted them here, and its caller must publish them.
    """

    revisions: dict[str, Revision] = field(default_factory=dict, name="issued")
    """This has the latest revision of each assessment, by its id."""
    frozen: set[str] = field(default_factory=set, name="sealed")
    """The inputs of these assessments have been pruned, so they stay as they are."""
    looks: dict[str, float] = {}
    """This says when each model, by its label, must look again even if nothing arrives."""
    prune_at: float | None = None
    failures: int = 0
    """This many tries at scoring have failed in a row."""
    damaged: bool = False
    """A message for this patient could not be decoded, so the chart is incomplete until a replay."""
    codes_kept_for: set[str] = field(default_factory=set, name="whole_for")
    """The codes that these model versions read have been kept since the patient's first record, or since a replay."""
    why_not: dict[str, str] = {}
    """This says for each live model why it gives no assessment."""
    idle: set[str] = set()
    """The last result of these models, by label, was idle."""
    first_record: float | None = None
    """This is the time of the patient's earliest record, or None unless the last scoring went well."""
    misdated: set[str] = set()
    """The last revision of these assessments was made while the clock was wrong."""
    whereabouts: Whereabouts | None = None
    """This is kept for a patient with an assessment, so that a list can show and filter by it without the chart."""
    loads: dict[str, float] = {}
    """The chart last had input from these back-loads at these times. Only the latest few are kept."""
    deferral: Deferral | None = None
    """Records have been saved that no model has looked at yet."""

    @property
    def next_look(self) -> float | None:
        """Return when a model or the pruning must next look at this patient."""
        return soonest(self.prune_at, *self.looks.values())

    def is_due(self, model: DeployedModel, now: float) -> bool:
        """Tell whether the time has come at which this model asked to look again."""
        return model.label in self.looks and self.looks[model.label] <= now

    def concepts_heeded_by(self, model: DeployedModel) -> frozenset[str]:
        """Return the concepts that could change what this model says of the patient."""
        return model.spec.begins_with if model.label in self.idle else model.heeds

    def accept(self, model: DeployedModel, chart: Chart, result: Result) -> list[Revision]:
        """Compare a model's result with what was published before, and return the revisions that differ.

        New evidence amends an assessment. One that the result no longer has is ended if the patient has left the
        population, and withdrawn otherwise. One whose mode has changed is recalled.
        """
        now = chart.as_of
        found = {each.id: each for each in (model.issue(chart, assessment) for assessment in result.assessments)}
        revised = self._amend(model.slot, found.values(), now)
        episodes = {assessment.episode for assessment in result.assessments}
        for gone in list(self._of(model.slot)):
            if gone.id in found or gone.id in self.frozen:
                continue
            if gone.assessment.episode in episodes:  # It has moved to the other lane.
                revised += self._recall(gone, None, _as_history(gone, result, now), now)
            elif gone.withdrawn and not gone.as_history:
                continue
            elif gone.recalled or model.mode_of(chart, gone.assessment) is Mode.OFF:
                history = _as_history(gone, model.whatever_the_mode(chart), now) if _is_history(gone, now) else None
                # An outcome that is known must stay counted.
                revised += self._recall(gone, gone.assessment.watch, history, now)
            elif result.ended is not None:
                revised += self._end(gone, result.ended, result.why_not, now)
            else:
                why_not = made_true(result.why_not, chart, model.spec.absences)
                revised += self._withdraw(gone, why_not or "The episode no longer meets the criteria.", now)
        self._note_when_to_look(model, result, now)
        if model.lane is Lane.LIVE:
            is_silenced = any(each.silenced for each in found.values())
            self.why_not[model.spec.name] = SILENT_HERE if is_silenced else result.why_not
        return revised

    def empty_verdicts(self, model: DeployedModel, now: float) -> list[Revision]:
        """Take away a model's verdicts after a failure. None may look current that could not be checked."""
        reason = "Febris could not score this patient's latest records, and is trying again. No verdict stands."
        self.looks.pop(model.label, None)
        self.idle.discard(model.label)
        revised = self._withdraw_history(model.slot, now)
        for revision in self._open(model.slot):
            if revision.ended is None:
                revised += self._issue_if_changed(_without_verdict(revision, reason), now)
        return revised

    def end_orphans(self, running: set[_Slot], now: float) -> list[Revision]:
        """End the assessments that no running model keeps current any more."""
        reason = "The model that made this assessment no longer runs."
        self.looks = {label: look for label, look in self.looks.items() if tuple(label.split()) in running}
        revised = []
        for revision in self._open():
            if revision.slot not in running and not revision.is_over(now):
                revised += self._end(_without_verdict(revision, reason), now, "", now)
        return revised

    def withdraw_after_merge(self, now: float) -> list[Revision]:
        """Withdraw every assessment, since another alias now carries this patient's."""
        reason = "This patient record was merged into another, which now carries the assessments."
        self.looks, self.frozen = {}, set()
        self.prune_at = self.first_record = self.whereabouts = None
        revised = self._withdraw_history(None, now)
        return revised + [withdrawn for revision in self._open() for withdrawn in self._withdraw(revision, reason, now)]

    def reissue_misdated(self, now: float) -> list[Revision]:
        """Issue afresh what was said under a wrong clock, and has not been amended since."""
        wrong = [each for each in self.revisions.values() if each.as_of > now + SKEW or each.id in self.misdated]
        return [self._issue(revision, now) for revision in wrong]

    def freeze_old(self, specs: Sequence[ModelSpec], now: float) -> None:
        """Freeze the assessments that are over, and too old for their inputs to be complete."""
        revisable_for = {spec.name: spec.revisable_for for spec in specs}
        for revision in self.revisions.values():
            if revision.is_over(now) and revision.period[0] + revisable_for.get(revision.model, 0.0) <= now:
                self.frozen.add(revision.id)

    def _amend(self, slot: _Slot, found: Collection[Revision], now: float) -> list[Revision]:
        """Issue each of a result's assessments that is new or changed, unless its episode is frozen."""
        frozen_periods = [revision.period for revision in self._of(slot) if revision.id in self.frozen]
        revised = []
        for revision in found:
            if revision.id in self.frozen and revision.is_over(now):
                continue
            # What pruning leaves of a frozen episode can look like an episode of its own.
            is_new = revision.id not in self.revisions
            if is_new and any(start <= revision.period[0] < end for start, end in frozen_periods):
                continue
            self.frozen.discard(revision.id)
            revised += self._issue_if_changed(revision, now)
        return revised

    def _note_when_to_look(self, model: DeployedModel, result: Result, now: float) -> None:
        if result.is_idle and not self._kept_as_history(model.slot):
            self.idle.add(model.label)
        else:
            self.idle.discard(model.label)
        look = soonest(result.look_again, *map(_renewal_time, self._of(model.slot)))
        if look is not None and look > now:
            self.looks[model.label] = look
        else:
            self.looks.pop(model.label, None)

    def _of(self, slot: _Slot | None) -> Iterator[Revision]:
        """Yield the latest revisions of one model in one lane or, given None, of all."""
        return (each for each in self.revisions.values() if slot is None or each.slot == slot)

    def _open(self, slot: _Slot | None = None) -> list[Revision]:
        """Return those that can still be revised."""
        return [revision for revision in self._of(slot) if not revision.withdrawn and revision.id not in self.frozen]

    def _kept_as_history(self, slot: _Slot | None) -> list[Revision]:
        """Return the recalled ones that the EHR may still hold, and that a correction can still reach."""
        return [revision for revision in self._of(slot) if revision.as_history and revision.id not in self.frozen]

    def _withdraw_history(self, slot: _Slot | None, now: float) -> list[Revision]:
        return [self._issue(replace(each, as_history=None), now) for each in self._kept_as_history(slot)]

    def _withdraw(self, revision: Revision, reason: str, now: float) -> list[Revision]:
        return self._issue_if_changed(replace(_without_verdict(revision, f"Withdrawn. {reason}"), withdrawn=True), now)

    def _recall(
        self, revision: Revision, watch: Watch | None, history: Assessment | None, now: float
    ) -> list[Revision]:
        """Withdraw an assessment because of its model's mode. `watch` is what it goes on adding to the tallies."""
        if not revision.withdrawn:
            revision = replace(_without_verdict(revision, _RECALLED), withdrawn=True, recalled=True)
        assessment = replace(revision.assessment, watch=watch)
        return self._issue_if_changed(replace(revision, assessment=assessment, as_history=history), now)

    def _end(self, revision: Revision, at: float, note: str, now: float) -> list[Revision]:
        if revision.ended is not None and revision.ended <= at:
            return []
        assessment = revision.assessment
        if note and note not in assessment.notes:
            assessment = replace(assessment, notes=(*assessment.notes, note))
        return self._issue_if_changed(replace(revision, ended=at, assessment=assessment), now)

    def _issue_if_changed(self, revision: Revision, now: float) -> list[Revision]:
        before = self.revisions.get(revision.id)
        if before is not None and replace(revision, as_of=before.as_of, sequence=before.sequence) == before:
            renewal = _renewal_time(before)
            if renewal is None or now < renewal:
                return []
        return [self._issue(revision, now)]

    def _issue(self, revision: Revision, now: float) -> Revision:
        """Date and number a revision. The number comes from the clock, so that it grows even after state was lost."""
        before = self.revisions.get(revision.id)
        sequence = max(int(now * 1e6), before.sequence + 1 if before else 0)
        self.misdated.discard(revision.id)
        self.revisions[revision.id] = replace(revision, as_of=now, sequence=sequence)
        return self.revisions[revision.id]


def decoded_state(value: bytes) -> PatientState:
    """Return a stored state or, if it is damaged, a new one."""
    try:
        return msgspec.msgpack.decode(value, type=PatientState)
    except msgspec.DecodeError:
        logger.error("the stored account of a patient's assessments is damaged")
        return PatientState()


def stored_states(rows: Rows | State, patients: Collection[str]) -> dict[str, PatientState]:
    """Return the state of each of these patients who has one.

    One that is damaged starts afresh: ids are stable, so the next scoring amends what was said before.
    """
    return {patient: decoded_state(fields[""]) for patient, fields in rows.read(PATIENT_STATES, patients).items()}
