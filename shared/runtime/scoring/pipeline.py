"""Lists the steps that every batch of the facts topic goes through. Each step has a module of its own."""

from collections.abc import Sequence

from febris.shared.modelling.model import DeployedModel, ModelSpec, codes_read, combined_needs
from febris.shared.runtime.cached_rows import CachedRows
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.decode import decode_batch
from febris.shared.runtime.scoring.finish import finish_patient
from febris.shared.runtime.scoring.load import load_patients
from febris.shared.runtime.scoring.notify import notify_others
from febris.shared.runtime.scoring.outdated import mark_outdated_holders
from febris.shared.runtime.scoring.patient import ChartCache
from febris.shared.runtime.scoring.prune import prune_charts
from febris.shared.runtime.scoring.save import save_records
from febris.shared.runtime.scoring.score import score_patients
from febris.shared.runtime.scoring.triage import has_episode_going_on, triage
from febris.shared.runtime.scoring.unclaimed import prune_unclaimed
from febris.shared.runtime.scoring.update import update_charts
from febris.shared.runtime.scoring.wake import request_rescoring
from febris.shared.storage.ports import Entry, Log


class ScoringPipeline:
    """The ScoringPipeline is the scoring stage's handler: it saves arriving records, and rescores their patients."""

    def __init__(
        self, scope: str, specs: Sequence[ModelSpec], models: Sequence[DeployedModel], cached_records: int
    ) -> None:
        """Score with `models`, as the consumer group `scope`.

        Charts keep what all the `specs` need, so that a model which is installed later finds its facts.
        """
        self.scope, self.specs, self.models = scope, specs, models
        self.records_read = 0
        self.needs = combined_needs(specs)
        self._cache = ChartCache(cached_records)

    def handle(self, entries: Sequence[Entry], work: UnitOfWork) -> None:
        """Take one batch from log entries to the rows, timers and messages in `work`, which the stage then commits."""
        store = RecordStore(CachedRows(work), alone=work.alone, state=work.state)

        batch = decode_batch(entries, self.scope, work)
        changes = save_records(batch, self.needs, codes_read(self.models), store, work)
        mark_outdated_holders(batch, work)
        prune_unclaimed(batch, store, work)
        notify_others(changes, self.scope, store, work)

        self._cache.drop(batch.being_replayed)
        patients = load_patients(changes, self._cache, self.models, store, work)
        if not work.rebuilding:  # Until the state has caught up with the log, a chart may be incomplete.
            pressing = triage(patients, self.models, store, work)
            update_charts(pressing, self.scope, self.models, store, work)
            score_patients(pressing, self.models, work)
            prune_charts(pressing, self.specs, work)
        for patient in patients:
            finish_patient(patient, work)
            if patient.change.keys or has_episode_going_on(patient.state, work.now):  # Bulk work evicts nobody.
                self._cache.put(patient)

        self.records_read += batch.record_count

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """Ask for these patients to be rescored."""
        request_rescoring(keys, self.scope, work)
        for key in keys:
            self._cache.note_timer(key, work.timers[key])

    def cached_with_episodes(self, now: float) -> list[str]:
        """Return the cached patients who have an episode going on."""
        return [key for key, state in self._cache.states().items() if has_episode_going_on(state, now)]

    def forget(self) -> None:
        """Empty the chart cache."""
        self._cache.clear()
