"""Defines a patient as the pipeline's steps hand them on, and the cache that keeps their charts between batches."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

from febris.shared.modelling.assessment import Revision
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.patient_state import PatientState
from febris.shared.runtime.scoring.save import Change

_OVERHEAD_IN_RECORDS = 10  # A chart with no records takes about as much memory as this many records do.


@dataclass
class Committed:
    """This is what the store holds of a patient, so that what has not changed need not be written again."""

    state: bytes
    timer: float | None
    is_cached: bool = True
    """Of a patient who was not cached only the state is read, so the rest is always written."""


@dataclass
class Patient:
    """A Patient is one holder on the way through one batch."""

    key: str
    change: Change
    state: PatientState
    committed: Committed = field(default_factory=lambda: Committed(b"", None, is_cached=False))
    loaded: LoadedChart | None = None
    """None means that there is nothing to score or to cache: the chart is not read, has failed, or is another's."""
    changed_concepts: set[str] | None = None
    """None means that the chart is new, so every model must look at it."""
    has_failed: bool = False
    """Some model could not score this patient, so a timer will try again."""
    was_pruned: bool = False
    """The chart in memory still has records that this batch deletes."""
    revisions: list[Revision] = field(default_factory=list)
    """These are to be published."""


@dataclass
class Cached:
    """A Cached is what is kept in memory of one patient from one batch to the next."""

    state: PatientState
    committed: Committed
    loaded: LoadedChart
    size: int


class ChartCache:
    """The ChartCache keeps the most recently scored patients, up to a number of records."""

    def __init__(self, most_records: int) -> None:
        self._most_records = most_records
        self._patients: OrderedDict[str, Cached] = OrderedDict()
        self._records = 0

    def take(self, key: str) -> Cached | None:
        """Remove a patient and return them. If their batch fails, a half-changed chart is then not left behind."""
        cached = self._patients.pop(key, None)
        if cached:
            self._records -= cached.size
        return cached

    def put(self, patient: Patient) -> None:
        """Keep a patient whose chart is sound, and make room by dropping those who were scored longest ago."""
        if patient.loaded is None or patient.has_failed or patient.was_pruned:
            return
        size = len(patient.loaded.chart) + _OVERHEAD_IN_RECORDS
        self._patients[patient.key] = Cached(patient.state, patient.committed, patient.loaded, size)
        self._records += size
        while self._records > self._most_records and len(self._patients) > 1:
            self.take(next(iter(self._patients)))

    def drop(self, keys: Iterable[str]) -> None:
        """Forget these patients."""
        for key in keys:
            self.take(key)

    def states(self) -> dict[str, PatientState]:
        """Return the state of each cached patient."""
        return {key: cached.state for key, cached in self._patients.items()}

    def note_timer(self, key: str, timer: float | None) -> None:
        """Note what has become of a patient's stored timer when it fired: it is gone, or has been deferred."""
        if cached := self._patients.get(key):
            cached.committed.timer = timer

    def clear(self) -> None:
        """Forget every patient."""
        self._patients.clear()
        self._records = 0
