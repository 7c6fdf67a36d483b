"""Building a chart from stored records, and keeping it up to date."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from shared.chart.chart import Chart
from shared.chart.facts import UNREADABLE, Fact, Kind, Record, type_of
from shared.chart.time import FOREVER
from shared.runtime.identity import Identities
from shared.runtime.records import RecordStore

_NAMESAKE = "Records with this number and another date of birth are kept apart, and may be this patient's."
_SHARED_TYPES = frozenset({"Location", "Medication", "Specimen"})


@dataclass
class OpenChart:
    chart: Chart
    watched: set[str] = field(default_factory=set)

    @classmethod
    def load(
        cls, store: RecordStore, identities: Identities, patient: str, as_of: float, *, live: bool = True
    ) -> "OpenChart":
        opened = cls(Chart(patient, identities.aliases(patient), as_of, live=live))
        opened.put(store, store.versions(store.keys_held_by(opened.chart.aliases)))
        if identities.is_in_doubt(opened.chart.aliases):
            doubt = Fact(patient, Kind.RESULT, UNREADABLE, problem=_NAMESAKE)
            opened.chart.put({f"{patient}#": [Record(f"{patient}#", patient, "", FOREVER, facts=(doubt,))]})
        return opened

    def put(self, store: RecordStore, versions: Mapping[str, Sequence[Record]]) -> set[str]:
        """Take these resources and the reference data that they point at; return the concepts that changed."""
        changed = self.chart.put(versions)
        while references := self._unwatched(chain.from_iterable(versions.values())):
            store.watch(self.chart.patient, references)
            named = store.named(references).keys()
            store.watch(self.chart.patient, named)
            self.watched |= references | named
            versions = store.versions(references | named)
            changed |= self.chart.put(versions)
        return changed

    def _unwatched(self, records: Iterable[Record]) -> set[str]:
        references: set[str] = set()
        for record in records:
            for fact in record.facts:
                if fact.parts or fact.part_of or fact.specimen:
                    references.update(fact.parts, fact.part_of, (fact.specimen or "",))
        return {ref for ref in references - self.watched if "#" not in ref and type_of(ref) in _SHARED_TYPES}

    def refresh(self, store: RecordStore, keys: Collection[str]) -> set[str]:
        return self.put(store, store.versions(keys)) if keys else set()
