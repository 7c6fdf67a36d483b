"""Turns the scoring stage's timers into rescore requests. In a crowd, those of patients who can wait are deferred."""

from collections.abc import Sequence

from febris.shared.runtime.deferred import SLICE, deferred
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import RescoreRequest, event
from febris.shared.runtime.patient_state import stored_states
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.triage import can_wait

_RELOAD = "reload "


def reload_timer(patient: str) -> str:
    """Return the key of a timer that has a patient's chart built afresh. Any partition may hold it."""
    return _RELOAD + patient


def request_rescoring(keys: Sequence[str], scope: str, work: UnitOfWork) -> None:
    """Send a request for each timer. It queues behind the patient's results, so no window closes early."""
    patients = {key: key.removeprefix(_RELOAD) for key in keys}
    to_reload = {patient for key, patient in patients.items() if key != patient}
    erased = to_reload - RecordStore(work).watching_anything(to_reload)
    states = stored_states(work, set(patients.values())) if len(keys) > SLICE else {}
    for key, patient in patients.items():
        if key != patient and patient in erased:
            continue
        if patient in states and can_wait(states[patient], work.now):
            work.timers[key] = deferred(work.now)
        else:
            work.outbox.append(event(patient, RescoreRequest(scope, reload=key != patient)))
