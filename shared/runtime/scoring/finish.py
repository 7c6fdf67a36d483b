"""The last step: writes a patient's revisions, timer and state into the unit of work."""

from functools import cache

from msgspec.structs import replace
from prometheus_client import Counter

from febris.shared.chart.time import HOUR, soonest
from febris.shared.runtime.deferred import deferred
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import FAILING_PATIENTS, PATIENT_STATES, decoded_state
from febris.shared.runtime.scoring.patient import Committed, Patient
from febris.shared.storage.ports import Message, Topic

REVISIONS = Counter("febris_assessments", "Revisions of assessments", ["model", "lane", "verdict"])
_revisions_with_labels = cache(REVISIONS.labels)

_LONGEST_WAIT_TO_RETRY = HOUR
_MOST_LOADS = 8


def finish_patient(patient: Patient, work: UnitOfWork) -> None:
    """Publish the patient's revisions, say when to look again, and store whatever has changed."""
    may_have_failed = _may_have_failed(patient)
    _note_loads(patient)
    _publish(patient, work)
    _note_outcome(patient, work)
    timer, state, before = _next_timer(patient, work), encode(patient.state), patient.committed

    if not before.is_cached or timer != before.timer:
        work.timers[patient.key] = timer
    if not _is_same_state(state, before.state):
        work.rows.append((PATIENT_STATES, patient.key, "", state))
    if patient.state.failures:
        work.rows.append((FAILING_PATIENTS, patient.key, "", b""))
    elif may_have_failed:
        work.rows.append((FAILING_PATIENTS, patient.key, "", None))
    patient.committed = Committed(state, timer)


def _may_have_failed(patient: Patient) -> bool:
    """Tell whether the patient may be listed as failing. A stored state that was damaged no longer says."""
    state = patient.state
    return state.failures > 0 or (bool(patient.committed.state) and state.first_record is None and not state.deferral)


def _is_same_state(one: bytes, other: bytes) -> bool:
    """Tell whether two encoded states are equal. The members of their sets may be in another order."""
    if one == other:
        return True
    is_reordered = len(one) == len(other) and sum(one) == sum(other)  # This spares most changed states the decoding.
    return is_reordered and decoded_state(one) == decoded_state(other)


def _note_loads(patient: Patient) -> None:
    """Remember which back-loads the chart has had input from, so that write-back can wait until they are whole."""
    if patient.change.loads:
        by_time = sorted({**patient.state.loads, **patient.change.loads}.items(), key=lambda load: load[1])
        patient.state.loads = dict(by_time[-_MOST_LOADS:])


def _publish(patient: Patient, work: UnitOfWork) -> None:
    for revision in patient.revisions:
        verdict = "withdrawn" if revision.withdrawn else revision.assessment.verdict
        _revisions_with_labels(revision.model, revision.lane, verdict).inc()
        stamped = replace(revision, received=patient.change.received)
        if patient.state.loads:
            stamped = replace(stamped, loads=patient.state.loads, is_live_news=patient.change.is_live)
        work.outbox.append(Message(Topic.ASSESSMENTS, revision.patient, encode(stamped)))


def _note_outcome(patient: Patient, work: UnitOfWork) -> None:
    """Note in the patient's state how this scoring went."""
    state = patient.state
    state.first_record = None
    if work.rebuilding:
        state.prune_at = work.now
    elif patient.has_failed:
        state.failures += 1
    else:
        state.failures = 0
        if patient.loaded and (first := patient.loaded.chart.first_record):
            state.first_record = first.time


def _next_timer(patient: Patient, work: UnitOfWork) -> float | None:
    """Return when the patient must be looked at again even if nothing arrives, or None for never."""
    if work.rebuilding:
        return work.now  # No timer fires until the rebuild has read all that it has to.
    if patient.state.deferral:
        return deferred(patient.state.deferral.since)
    if patient.has_failed:
        return work.now + min(2.0 ** min(patient.state.failures, 12), _LONGEST_WAIT_TO_RETRY)
    chart_changes_at = patient.loaded.chart.next_change if patient.loaded else None
    return soonest(patient.state.next_look, chart_changes_at)
