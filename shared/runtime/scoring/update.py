"""The fifth step: brings each patient's chart up to date. This is where a merge takes effect.

Records stay under the alias that they came with. Only the surviving alias has a chart, which holds the records of all
its aliases, and each other alias passes its news on. Undoing a merge therefore moves nothing.
"""

from collections.abc import Sequence

from febris.shared.chart.facts import identifier_in, type_of
from febris.shared.chart.time import soonest
from febris.shared.modelling.model import DeployedModel
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.identity import Identities
from febris.shared.runtime.patient_state import stored_states
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.retention import SHORT_GRACE
from febris.shared.runtime.scoring.notify import Requests
from febris.shared.runtime.scoring.patient import Patient
from febris.shared.storage.ports import StorageError


class LostMessageError(Exception):
    """A message for this patient could not be decoded, so the chart is incomplete until a replay."""


def update_charts(
    patients: Sequence[Patient], scope: str, models: Sequence[DeployedModel], store: RecordStore, work: UnitOfWork
) -> None:
    """Give each surviving patient a current chart, and note what changed in it. A failure is noted in their change."""
    identities, requests = Identities(store), Requests()
    for patient in patients:
        change = patient.change
        try:
            if change.error:
                patient.loaded = None
            elif patient.loaded and not change.reload and not _is_to_drop_pages(patient, work.now):
                patient.changed_concepts = patient.loaded.refresh(store, change.keys, work.now)
            elif (survivor := identities.survivor(patient.key)) != patient.key:
                _hand_over(patient, survivor, requests, work.now)
            elif identifier_in(patient.key):
                # No Patient bears this identifier yet. The one that does will read what is held under it.
                patient.state.prune_at = None
            else:
                _load_afresh(patient, models, identities, store, work)
        except StorageError:
            raise
        except Exception as error:
            patient.loaded, change.error = None, error
        if patient.loaded and (change.keys or change.reload):
            patient.state.prune_at = soonest(patient.state.prune_at, work.now + SHORT_GRACE)
    requests.send(scope, work)


def _is_to_drop_pages(patient: Patient, now: float) -> bool:
    """Tell whether packed readings are to be pruned. Only a chart that is scored afresh shows which are in use."""
    prune_at = patient.state.prune_at
    return bool(patient.loaded and patient.loaded.chart.series) and prune_at is not None and prune_at <= now


def _hand_over(patient: Patient, survivor: str, requests: Requests, now: float) -> None:
    """Withdraw a merged patient's assessments, and have the survivor read what has changed."""
    patient.loaded = None
    patient.revisions += patient.state.withdraw_after_merge(now)
    keys = patient.change.keys
    requests.add(survivor, keys, reload=patient.change.reload or any(type_of(key) == "Patient" for key in keys))


def _load_afresh(
    patient: Patient, models: Sequence[DeployedModel], identities: Identities, store: RecordStore, work: UnitOfWork
) -> None:
    """Build the chart from the records of all the patient's aliases. It is only as complete as the least of them."""
    patient.loaded = LoadedChart.load(store, identities, patient.key, work.now)
    patient.revisions += patient.state.end_orphans({model.slot for model in models}, work.now)
    chart = patient.loaded.chart
    states = [patient.state, *stored_states(work, chart.aliases - {patient.key}).values()]
    chart.codes_kept_for = set.intersection(*(state.codes_kept_for for state in states))
    if any(state.damaged for state in states):
        raise LostMessageError
