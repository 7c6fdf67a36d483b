"""Has every patient of a partition rescored, by making their timers due. Each function here bears repeating."""

from collections.abc import Iterator
from itertools import islice

from febris.shared.chart.time import soonest
from febris.shared.runtime.deferred import deferred
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import PATIENT_STATES, PatientState, stored_states
from febris.shared.runtime.retention import SHORT_GRACE
from febris.shared.runtime.scoring.triage import can_wait, has_episode_going_on
from febris.shared.runtime.stage import Stage
from febris.shared.runtime.timekeeper import Correction
from febris.shared.storage.ports import Claim, Row

_PATIENTS_PER_COMMIT = 2000


def patients_of(stage: Stage, claim: Claim) -> Iterator[list[str]]:
    """Yield the patients of one partition, as many at a time as one commit takes."""
    patients = (key for key in stage.state.keys(PATIENT_STATES) if stage.log.partition_of(key) == claim.partition)
    while some := list(islice(patients, _PATIENTS_PER_COMMIT)):
        yield some


def _turn_of(state: PatientState, now: float) -> float:
    """Return a patient's timer. The longest overdue fires first, and a child who is ill must not wait for others."""
    if can_wait(state, now):
        return deferred(now)
    return now - 1 if has_episode_going_on(state, now) else now


def rescore_all(stage: Stage, claim: Claim) -> None:
    """Rescore every patient, as a new model, cut or mode calls for."""
    now = stage.time(claim).now
    for patients in patients_of(stage, claim):
        timers = {patient: _turn_of(state, now) for patient, state in stored_states(stage.state, patients).items()}
        stage.state.commit(claim, (), timers, None)


def rescore_after_wrong_clock(stage: Stage, claim: Claim, correction: Correction) -> None:
    """Rescore every patient, and issue afresh whatever was dated while the clock was wrong."""
    now, wrong = correction.now, correction.wrong
    for patients in patients_of(stage, claim):
        rows: list[Row] = []
        timers = {}
        for patient, state in stored_states(stage.state, patients).items():
            state.misdated |= {each.id for each in state.revisions.values() if wrong.start <= each.as_of <= wrong.end}
            state.prune_at = soonest(state.prune_at, now + SHORT_GRACE)
            rows.append((PATIENT_STATES, patient, "", encode(state)))
            timers[patient] = _turn_of(state, now)
        stage.state.commit(claim, rows, timers, None)
