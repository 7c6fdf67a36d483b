"""Finds the patients whom a person may mean by a number that they have typed."""

from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from febris.shared.chart.facts import Record, identifier_in
from febris.shared.chart.numbers import shown_name
from febris.shared.chart.versions import winning_version
from febris.shared.runtime.identity import Identities
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.spellings import folded, is_patient_key, names_to_try


class Tie(IntEnum):
    """A Tie says how a number leads to a patient. Where there are several, the first is the one to tell of."""

    MERGED = 0
    OWN = 1
    FORMER = 2
    DELETED = 3


class Match(NamedTuple):
    """A Match is one patient whom a number leads to."""

    tie: Tie
    patient: str
    """This is the alias under which the patient is scored."""
    merged: str = ""
    """For a number of a merged record, this is what the pages would call that record."""


class NumberSearch:
    """A NumberSearch looks for one typed number. Its cost does not grow with the number of patients."""

    def __init__(self, store: RecordStore, typed: str, systems: Collection[str]) -> None:
        self._store, self._identities = store, Identities(store)
        self._typed = typed
        self.names = set(names_to_try(typed, systems))

    def _is_meant(self, name: str) -> bool:
        identifier = identifier_in(name)
        number = identifier[1] if identifier else name.removeprefix("Patient/")
        return name in self.names or folded(self._typed) in (folded(number), folded(name))

    def _bears_it(self, record: Record) -> bool:
        return any(map(self._is_meant, (record.key, *record.identifiers)))

    def _is_deleted(self, key: str) -> bool:
        versions = self._store.versions([key]).get(key)
        return winning_version(versions).retracted if versions else False

    def _match_by_present_number(self, bearer: Record, survivor: str) -> Match:
        """Name a merge, unless the two records only stand for one, as when it came both by FHIR and by HL7 v2."""
        surviving = self._identities.patient(survivor)
        private = (*bearer.private_numbers, *(surviving.private_numbers if surviving else ()))
        name = shown_name(bearer.key, replace(bearer, private_numbers=private))
        is_another_record = name != shown_name(survivor, surviving) or self._is_meant(bearer.key)
        if bearer.key != survivor and is_another_record:
            return Match(Tie.MERGED, survivor, name)
        return Match(Tie.OWN, survivor)

    def _matches_through(self, key: str) -> Iterator[Match]:
        """Yield the ways in which the number leads through one Patient resource."""
        if (latest := self._identities.patient(key)) is None or not is_patient_key(key):
            return
        survivor, versions = self._identities.survivor(key), self._store.versions([key])[key]
        if any(map(self._bears_it, versions)):
            if self._is_deleted(survivor):
                yield Match(Tie.DELETED, survivor)
            elif not self._bears_it(latest):
                yield Match(Tie.FORMER, survivor)
            else:
                yield self._match_by_present_number(latest, survivor)
        # A merge may name a record that Febris was never sent.
        for name in filter(self._is_meant, latest.replaces):
            if not self._identities.patient(name):
                yield Match(Tie.MERGED, survivor)

    def matches(self) -> list[Match]:
        """Return each patient once, with their first tie to the number. Those who have it now come first."""
        own_keys = self._store.versions(list(filter(is_patient_key, self.names)))
        keys = {*own_keys, *self._store.named(self.names)}
        found = (match for key in keys for match in self._matches_through(key))
        closest: dict[str, Match] = {}
        for match in sorted(found, key=lambda each: (each.tie, each.patient, not each.merged, each.merged)):
            closest.setdefault(match.patient, match)
        return list(closest.values())
