"""Reads charts from outside the stage that keeps them, for the pages, the hooks and the commands."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind, Record, identifier_in
from febris.shared.chart.versions import winning_version
from febris.shared.clinical.places import Whereabouts
from febris.shared.modelling.absences import Absence, made_true
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.finding import Match, NumberSearch, Tie
from febris.shared.runtime.identity import Identities, birth_of
from febris.shared.runtime.locations import StoredLocation, stored_locations
from febris.shared.runtime.patient_state import PATIENT_STATES, stored_states
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.spellings import PATIENT, SYSTEMS
from febris.shared.storage.ports import Row, State

_PATIENTS_PER_READ = 500


class Numbers(NamedTuple):
    """Numbers are what an EHR says of a patient whom Febris may know only by a record number."""

    sure: list[str]
    possible: list[str]
    birth: str


def key_called(text: str) -> str:
    """Return the key that a person means by `Patient/ID` or `ID`."""
    return f"Patient/{text.removeprefix('Patient/')}"


def is_called(alias: str, text: str) -> bool:
    """Tell whether a person may mean this key or identifier by `Patient/ID`, `ID`, `VALUE` or `SYSTEM|VALUE`."""
    if text == alias or alias == key_called(text):
        return True
    identifier = identifier_in(alias)
    return identifier is not None and text in (identifier[1], "|".join(identifier))


class _Placed(msgspec.Struct):
    """This is the one field of a PatientState that a list needs, which is far quicker to decode than the whole."""

    whereabouts: Whereabouts | None = None


_decode_placed = msgspec.msgpack.Decoder(_Placed).decode


class _ReadOnly:
    def __init__(self, state: State) -> None:
        self._state = state

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        return self._state.read(table, keys) if keys else {}

    def write(self, rows: Sequence[Row]) -> None:
        """Write nothing: nobody need be told when this chart goes out of date."""


class Lookup:
    """A Lookup reads the scoring stage's state, and changes nothing in it."""

    def __init__(self, state: State) -> None:
        self._state, self._store = state, RecordStore(_ReadOnly(state))

    def _identities(self) -> Identities:
        return Identities(self._store)

    def chart(self, patient: str, now: float) -> Chart:
        """Build a surviving patient's chart."""
        return LoadedChart.load(self._store, self._identities(), patient, now).chart

    def patient(self, key: str) -> Record | None:
        """Return the latest content of a Patient resource, if there is one."""
        return self._identities().patient(key)

    def patient_records(self, key: str) -> list[Record]:
        """Return a patient's own Patient resource, and then those that are linked to it or merged into it."""
        identities = self._identities()
        others = sorted(alias for alias in identities.aliases(key) - {key} if not identifier_in(alias))
        return [record for alias in (key, *others) if (record := identities.patient(alias))]

    def aliases(self, survivor: str) -> set[str]:
        """Return every key and identifier of a surviving patient, with those of the records merged into theirs."""
        return self._identities().aliases(survivor)

    def products(self, references: Collection[str]) -> list[Fact]:
        """Return the facts of the stored Medications with these keys or identifiers."""
        stored = map(winning_version, self._store.versions({*references, *self._store.named(references)}).values())
        facts = [fact for record in stored if not record.retracted for fact in record.facts]
        return [fact for fact in facts if fact.kind is Kind.PRODUCT and fact.concept == "product"]

    def survivor(self, key: str) -> str | None:
        """Return the alias under which a patient is scored, or None if there is no such Patient."""
        identities = self._identities()
        return identities.survivor(key) if identities.patient(key) else None

    def bearing(self, identifiers: Collection[str], birth: str | None = None) -> set[str]:
        """Return the patients who bear any of these identifiers and, if a day is given, were born on it."""
        identities = self._identities()
        bearers = (bearer for identifier in identifiers for bearer in identities.bearers(identifier))
        return {identities.survivor(each.key) for each in bearers if not birth or birth_of(each) == birth}

    def search(self, typed: str, own_systems: Collection[str]) -> list[Match]:
        """Return the patients who bear or have borne a number, whatever its system, letter case and spaces.

        `own_systems` are the site's, which are tried even if no patient has been indexed under them yet.
        """
        systems = {*own_systems, *self._state.read(SYSTEMS, [PATIENT]).get(PATIENT, ())}
        search = NumberSearch(self._store, typed, systems)
        if found := search.matches():
            return found
        # A patient can be assessed whose results have come, and whose Patient resource has not.
        states = stored_states(self._state, search.names)
        return [Match(Tie.OWN, key) for key, state in sorted(states.items()) if state.revisions]

    def everyone_called(self, text: str) -> dict[str, set[str]]:
        """Return each patient whom a person may mean by this text, now or formerly, with all their aliases.

        A number with no system is sought among all patients, so this is too slow for a request.
        """
        state, store = self._state, self._store
        keys = {key_called(text)} if store.versions([key_called(text)]) else set()
        keys |= state.read(PATIENT_STATES, [key_called(text)]).keys()
        patients = iter(()) if text.startswith("Patient/") else state.keys(PATIENT_STATES)
        while some := list(islice(patients, _PATIENTS_PER_READ)):
            for key, versions in store.versions(some).items():
                if any(is_called(name, text) for version in versions for name in version.names):
                    keys.add(key)
        identities = Identities(store)
        return {survivor: identities.aliases(survivor) for survivor in set(map(identities.survivor, keys))}

    def whereabouts(self, patients: Collection[str]) -> dict[str, Whereabouts]:
        """Return the latest place of each of these assessed patients who has one. No chart is read."""
        found = {}
        for patient, fields in self._state.read(PATIENT_STATES, patients).items():
            with suppress(msgspec.DecodeError):
                if placed := _decode_placed(fields[""]).whereabouts:
                    found[patient] = placed
        return found

    def locations(self) -> list[StoredLocation]:
        """Return every stored Location."""
        return stored_locations(self._store)

    def why_not(self, patient: str, absences: Mapping[str, Sequence[Absence]], now: float) -> dict[str, str]:
        """Return for each live model that gives this patient no assessment its reason.

        An idle model is not run for a record that was not understood, so its `absences` are checked here.
        """
        stored = stored_states(self._state, [patient]).get(patient)
        if not stored or not (reasons := {model: why for model, why in stored.why_not.items() if why}):
            return {}
        chart = self.chart(patient, now)
        return {model: made_true(reasons[model], chart, absences[model]) for model in absences if model in reasons}
