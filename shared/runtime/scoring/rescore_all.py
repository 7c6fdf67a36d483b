"""Has every patient of a partition rescored, by making their timers due. Each function here bears repeating."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from febris.shared.chart.time import soonest
from febris.shared.runtime.deferred import deferred
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import PATIENT_STATES, PatientState, stored_states
from febris.shared.runtime.retention import SHORT_GRACE
from febris.shared.runtime.scoring.triage import can_wait, has_episode_going_on
from febris.shared.runtime.stage import BATCH, Stage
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


class Sweep:
    """A Sweep has every patient of some partitions rescored, as a new model, cut or mode calls for.

    It goes through them a batch at a time, so that live input is scored in between however many there are.
    """

    def __init__(self, stage: Stage, claims: Collection[Claim], first: Iterable[str] = ()) -> None:
        """Prepare to sweep these claims' partitions, beginning with the patients in `first`."""
        self._stage, self.claims = stage, claims
        self._patients = chain(first, stage.state.keys(PATIENT_STATES))

    def step(self) -> bool:
        """Set the timers of the next batch of patients, and return whether that was the last."""
        stage, patients = self._stage, list(islice(self._patients, BATCH))
        by_partition = defaultdict(list)
        for patient in patients:
            by_partition[stage.log.partition_of(patient)].append(patient)
        for claim in self.claims:
            if states := stored_states(stage.state, by_partition[claim.partition]):
                now = stage.time(claim).now
                stage.state.commit(claim, (), {key: _turn_of(state, now) for key, state in states.items()}, None)
        return len(patients) < BATCH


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
