"""Reading charts from outside the stage that keeps them, for the pages and the hooks."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from shared.chart.chart import Chart
from shared.chart.facts import Record
from shared.runtime.charts import OpenChart
from shared.runtime.identity import Identities, birth_of
from shared.runtime.records import RecordStore
from shared.runtime.scoring import STANDING
from shared.runtime.standing import Standing
from shared.storage.ports import Row, State


class Numbers(NamedTuple):
    """What an EHR says of a patient whom Febris may know only by a record number."""

    sure: list[str]
    possible: list[str]
    birth: str


class _ReadOnly:
    def __init__(self, state: State) -> None:
        self._state = state

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        return self._state.read(table, keys) if keys else {}

    def write(self, rows: Sequence[Row]) -> None:
        """Nobody need be told when this chart goes out of date."""


class Lookup:
    def __init__(self, states: Mapping[str, State]) -> None:
        """The state of the stage that scores each model."""
        self._states = states
        self._stores = {model: RecordStore(_ReadOnly(state)) for model, state in states.items()}

    def chart(self, model: str, patient: str, now: float) -> Chart:
        store = self._stores[model]
        return OpenChart.load(store, Identities(store), patient, now).chart

    def patient(self, model: str, key: str) -> Record | None:
        return Identities(self._stores[model]).patient(key)

    def _identities(self) -> Identities:
        """Every stage keeps every patient, but a cluster need not run them all."""
        running = next((model for model, state in self._states.items() if state.positions()), next(iter(self._states)))
        return Identities(self._stores[running])

    def survivor(self, key: str) -> str | None:
        """None for a patient of whom there is no Patient record."""
        identities = self._identities()
        return identities.survivor(key) if identities.patient(key) else None

    def bearing(self, identifiers: Collection[str], birth: str | None = None) -> set[str]:
        """The patients who bear any of these identifiers, and if a day is given were born on it."""
        identities = self._identities()
        bearers = (bearer for identifier in identifiers for bearer in identities.bearers(identifier))
        return {identities.survivor(each.key) for each in bearers if not birth or birth_of(each) == birth}

    def why_not(self, patient: str) -> dict[str, str]:
        """For each model that gives no assessment."""
        stored = ((model, state.read(STANDING, [patient]).get(patient)) for model, state in self._states.items())
        return {m: why for m, fields in stored if fields and (why := Standing.stored_as(fields[""]).why_not.get(m))}
