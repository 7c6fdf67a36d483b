"""Scores records with no server: the same facts, charts and models, over a temporary database."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from febris.catalogue import SPECS
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import DIRECTORY, Record
from febris.shared.chart.time import FOREVER, first_given
from febris.shared.modelling.absences import made_true
from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import DeployedModel, Result, combined_needs
from febris.shared.runtime.arrivals import Reads
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.holdings import HELD
from febris.shared.runtime.identity import Identities
from febris.shared.runtime.records import RecordStore
from febris.shared.storage.sqlite_state import SqliteState, open_state

_PATIENTS_PER_BATCH = 64


@dataclass
class PatientResults:
    """These are the results of every model for one patient."""

    patient: str
    identifier: str | None
    as_of: float
    revisions: list[Revision] = field(default_factory=list)
    why_not: dict[str, str] = field(default_factory=dict)
    """This gives the reason of each model that made no assessment."""
    failures: dict[str, Exception] = field(default_factory=dict)

    def add(self, model: DeployedModel, chart: Chart, result: Result | Exception) -> None:
        """Keep one model's result as its assessments, as its reason for making none, or as its failure."""
        if isinstance(result, Exception):
            self.failures[model.spec.name] = result
        elif result.assessments:
            self.revisions += [model.issue(chart, assessment) for assessment in result.assessments]
        else:
            self.why_not[model.spec.name] = made_true(result.why_not, chart, model.spec.absences)


class TemporaryChartStore:
    """This store keeps records in a temporary database, and makes charts of them as a server would."""

    def __init__(self, reads: Reads | None) -> None:
        """Open an empty store. `reads` tells which codings to keep, for a model that goes by codes."""
        self._reads = reads
        self._database = open_state(None)
        self._state = SqliteState(self._database, "scratch")
        self._store = RecordStore(UnitOfWork(self._state, self._state.claim(0), 0.0), alone=True)
        self._needs = combined_needs(SPECS)
        self._saves = 0

    def close(self) -> None:
        """Close the database, which deletes it."""
        self._database.close()

    def save(self, records: Sequence[Record]) -> None:
        """Store the records of one input. Each call counts as arriving after the one before."""
        self._saves += 1
        self._store.save([(self._saves, records)], self._needs, 0.0, self._reads)

    def patients(self) -> list[str]:
        """List every patient in order of their keys. Those who were merged appear once, as the survivor."""
        holders = (holder for holder in self._state.keys(HELD) if holder != DIRECTORY)
        return sorted({Identities(self._store).survivor(holder) for holder in holders})

    def chart(self, patient: str, as_of: float | None) -> Chart:
        """Return what was known of a patient at a time or, given None, all that is recorded, as of its last event."""
        identities = Identities(self._store)
        if as_of is not None:
            return LoadedChart.load(self._store, identities, patient, as_of, live=False).chart
        chart = LoadedChart.load(self._store, identities, patient, FOREVER).chart
        chart.as_of = first_given(chart.last_event, time.time()) or 0.0
        return chart

    def score(
        self, patients: Sequence[str], models: Sequence[DeployedModel], as_of: float | None
    ) -> Iterator[PatientResults]:
        """Yield each patient's results in turn. Charts are scored in batches, so that memory stays bounded."""
        remaining = iter(patients)
        while charts := [self.chart(patient, as_of) for patient in islice(remaining, _PATIENTS_PER_BATCH)]:
            batch = [PatientResults(chart.patient, chart.identifier, chart.as_of) for chart in charts]
            for model in models:
                for results, chart, result in zip(batch, charts, model.assess_apart(charts), strict=True):
                    results.add(model, chart, result)
            yield from batch
