"""Has every patient of a partition rescored, by making their timers due. Each function here bears repeating."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from febris.shared.chart.time import soonest
from febris.shared.runtime.deferred import deferred, has_passed
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import PATIENT_STATES, PatientState, stored_states
from febris.shared.runtime.retention import SHORT_GRACE
from febris.shared.runtime.scoring.triage import can_wait, has_episode_going_on
from febris.shared.runtime.stage import BATCH, Stage
from febris.shared.runtime.timekeeper import Correction
from febris.shared.storage.ports import Claim, Position, Row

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
        self.is_setting_timers = True
        self._latest_timer = 0.0
        self._ends: dict[int, int] | None = None
        """Once the timers have fired, their rescore requests all come before these offsets."""

    def step(self) -> bool:
        """Do the next part, and return whether every patient has been rescored, but for those who are deferred."""
        if self.is_setting_timers:
            self._set_timers()
        if self.is_setting_timers:
            return False
        if self._ends is None:
            if self._has_requests_to_send():
                return False
            ends = self._stage.log.ends(self._stage.topic)
            self._ends = {claim.partition: ends[claim.partition] for claim in self.claims}
        return has_passed(self._stage.state, self._ends)

    def _has_requests_to_send(self) -> bool:
        stage = self._stage
        latest = min(self._latest_timer, *(stage.time(claim).now for claim in self.claims))  # A clock may go back.
        if any(stage.state.due(self.claims, latest, 1, since=0.0).values()):
            return True
        positions = stage.state.positions()
        return any(positions.get(claim.partition, Position()).outbox for claim in self.claims)

    def _set_timers(self) -> None:
        """Make the timers of the next batch of patients due."""
        stage, patients = self._stage, list(islice(self._patients, BATCH))
        by_partition = defaultdict(list)
        for patient in patients:
            by_partition[stage.log.partition_of(patient)].append(patient)
        for claim in self.claims:
            if states := stored_states(stage.state, by_partition[claim.partition]):
                now = stage.time(claim).now
                stage.state.commit(claim, (), {key: _turn_of(state, now) for key, state in states.items()}, None)
                self._latest_timer = max(self._latest_timer, now)
        self.is_setting_timers = len(patients) == BATCH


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
