"""The step after loading: in a crowd, puts off the scoring of patients who have only long-term risks at stake.

Their records are saved already. A deferred timer has their charts built afresh, once nothing more pressing waits.
Whoever is in any way unusual is scored at once.
"""

from collections.abc import Mapping, Sequence

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Record
from febris.shared.chart.time import DAY
from febris.shared.modelling.model import DeployedModel
from febris.shared.runtime.deferred import SLICE
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.patient_state import Deferral, PatientState
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.patient import Patient
from febris.shared.storage.ports import StorageError

_HISTORY_SECONDS = 30 * DAY
"""A record from longer ago than this begins no episode that is pressing."""


def has_episode_going_on(state: PatientState, now: float) -> bool:
    """Tell whether a patient has a current assessment other than a long-term risk."""
    current = (each for each in state.revisions.values() if not each.withdrawn and not each.is_over(now))
    return any(not revision.assessment.horizon for revision in current)


def can_wait(state: PatientState, now: float) -> bool:
    """Tell whether a patient with no new records can wait, as one does who has a long-term risk and no episode."""
    has_long_term_risk = any(revision.assessment.horizon for revision in state.revisions.values())
    return has_long_term_risk and not state.failures and not has_episode_going_on(state, now)


def triage(
    patients: Sequence[Patient], models: Sequence[DeployedModel], store: RecordStore, work: UnitOfWork
) -> list[Patient]:
    """Return the patients to score now. Each of the others gets a deferral in their state."""
    for patient in patients:
        _take_over_deferred(patient)
    crowd = [patient for patient in patients if _is_plain(patient, work.now)]
    routine = _routine_among(crowd, models, store, work.now) if len(crowd) * work.batches > SLICE else set()
    for patient in patients:
        change, before = patient.change, patient.state.deferral
        if patient.key in routine:
            since = before.since if before else change.received or work.now
            patient.state.deferral, patient.loaded = Deferral(since, change.is_live), None
        else:
            patient.state.deferral = None
    return [patient for patient in patients if patient.key not in routine]


def _take_over_deferred(patient: Patient) -> None:
    """Add to a patient's change whatever was put off before."""
    change, deferral = patient.change, patient.state.deferral
    if deferral:
        # The deferred timer is no news in itself, though any other timer is.
        is_news = change.is_live and bool(change.keys or change.reload)
        change.is_live, change.reload = deferral.is_live or is_news, True


def _is_plain(patient: Patient, now: float) -> bool:
    """Tell whether a patient's chart would have to be read, and nothing but its records could make that pressing."""
    change, state = patient.change, patient.state
    if (patient.loaded and not change.reload) or change.was_requested or change.error or state.damaged:
        return False
    is_sound = not patient.committed.state or state.deferral is not None or state.first_record is not None
    return is_sound and not has_episode_going_on(state, now)


def _routine_among(
    crowd: Sequence[Patient], models: Sequence[DeployedModel], store: RecordStore, now: float
) -> set[str]:
    """Return the patients for whom no episode can have begun."""
    of_episodes = [model for model in models if not model.spec.is_long_term]
    try:
        versions = store.versions({key for patient in crowd for key in (patient.key, *patient.change.keys)})
        return {patient.key for patient in crowd if _is_routine(patient, versions, of_episodes, now)}
    except StorageError:
        raise
    except Exception:  # Scoring then finds whose failure it is, and empties that patient's verdicts.
        return set()


def _is_routine(
    patient: Patient, versions: Mapping[str, Sequence[Record]], models: Sequence[DeployedModel], now: float
) -> bool:
    """Tell whether each of these models is one that the patient has outgrown, or that nothing new can bring them into.

    An adult's blood culture is therefore not routine, and nor is any recent visit of a child.
    """
    own = versions.get(patient.key, ())
    if any(version.replaced_by or version.replaces for version in own):
        return False
    news = (record for key in patient.change.keys for record in versions.get(key, ()))
    recent = (record for record in news if record.time is None or record.time > now - _HISTORY_SECONDS)
    concepts = {fact.concept for record in recent for fact in record.facts}
    demographics = Chart(patient.key, (), now)
    demographics.put({patient.key: own} if own else {})
    return all(_stays_idle(patient.state, model, concepts) or model.spec.is_outgrown(demographics) for model in models)


def _stays_idle(state: PatientState, model: DeployedModel, concepts: set[str | None]) -> bool:
    """Tell whether a model was idle or has never seen the patient, and none of these concepts is pressing for it."""
    spec, has_been_scored = model.spec, bool(state.idle or state.revisions or state.why_not)
    if has_been_scored and model.label not in state.idle:
        return False
    return (spec.pressing or spec.begins_with or model.needs).isdisjoint(concepts)
