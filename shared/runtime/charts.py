"""Builds a chart from stored records, and keeps it up to date."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain
from zlib import crc32

from msgspec.structs import replace

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import DIRECTORY, UNREADABLE, Fact, Kind, Record, identifier_in, type_of
from febris.shared.chart.time import FOREVER
from febris.shared.chart.versions import winning_version
from febris.shared.runtime.erasures import erasure_note_key
from febris.shared.runtime.identity import Identities
from febris.shared.runtime.records import Loaded, RecordStore
from febris.shared.runtime.retention import SHORT_GRACE
from febris.shared.runtime.unpacking import (
    add_tied_readings,
    keys_before_first_record,
    keys_of_unsettled_pages,
    restored_pages,
)

LOST_INPUT = "Febris/lost-input"
"""The directory's record under this key says whose input has been lost."""

_NAMESAKE = "Records with this number and another date of birth are kept apart, and may be this patient's."
_OUTDATED = "Some records were stored before an upgrade, and must be read again with `febris replay`."
_SHARED_TYPES = frozenset({"Location", "Medication", "Specimen"})


def fingerprint_of(name: str) -> str:
    """Return a short hash that tells nothing of a name. Two names that share one can only raise a needless doubt."""
    return f"{crc32(name.encode()):x}"


def _may_concern(loss: Fact, chart: Chart, store: RecordStore) -> bool:
    """Tell whether lost input may be this patient's: it lists nobody, or lists them or one of their resources."""
    if not loss.parts or not chart.aliases.isdisjoint(loss.parts):
        return True
    packed = store.versions(store.keys_held_by(chart.aliases)) if chart.series and loss.part_of else {}
    records = chain(*chart.versions.values(), *packed.values())
    names = {name for record in records for name in (record.key, *record.identifiers)}
    return not set(loss.part_of).isdisjoint(map(fingerprint_of, names))


def _doubt(chart: Chart, problem: str) -> Fact:
    return Fact(chart.patient, Kind.RESULT, UNREADABLE, problem=problem)


def _has_outdated_directory_records(store: RecordStore, loaded: Loaded) -> bool:
    """Tell whether any of these is a shared record that awaits a replay. Even a new patient may refer to one."""
    offsets = [each.offset for each in chain.from_iterable(loaded.versions.values()) if each.holder == DIRECTORY]
    return bool(offsets) and min(offsets) < store.outdated_before([DIRECTORY]).get(DIRECTORY, -1)


def _doubts_about_whole_chart(store: RecordStore, identities: Identities, chart: Chart) -> list[Fact]:
    """Return the reasons to think that some of this patient's records are not in the chart."""
    problems = [_NAMESAKE] if identities.is_in_doubt(chart.aliases) else []
    if store.outdated_before(chart.aliases):
        problems.append(_OUTDATED)
    notes = store.versions([LOST_INPUT, *map(erasure_note_key, sorted(chart.aliases))])
    if versions := notes.pop(LOST_INPUT, None):
        for loss in winning_version(versions).facts:
            if loss.problem and _may_concern(loss, chart, store):
                problems.append(loss.problem)
    doubts = [_doubt(chart, problem) for problem in problems]
    doubts += [
        replace(fact, source=chart.patient) for erased in notes.values() for fact in winning_version(erased).facts
    ]
    return doubts


@dataclass
class LoadedChart:
    """A LoadedChart is a chart, with the resources of the directory that it watches for changes."""

    chart: Chart
    watched: set[str] = field(default_factory=set)
    doubts: tuple[Fact, ...] = ()
    """These are the reasons to think that the chart is incomplete."""
    size_when_packed: int = 0
    """The chart had this many resources in memory after its readings were last packed."""

    def __del__(self) -> None:
        """Let the chart be freed at once. Its cached results refer to it, and a cycle waits for a full collection."""
        self.chart.forget_results()

    @classmethod
    def load(
        cls, store: RecordStore, identities: Identities, patient: str, as_of: float, *, live: bool = True
    ) -> "LoadedChart":
        """Build a surviving patient's chart from the records of all their aliases."""
        aliases = {patient, *identities.aliases(patient)}
        # A reading that is packed between these two reads is found by both, and in the other order by neither.
        keys, series = store.keys_to_load(aliases), store.series_of(aliases)
        built = cls(Chart(patient, aliases, as_of, live=live, series=series))
        built._put(store, store.load(keys | keys_of_unsettled_pages(series, as_of) if series else keys))
        if series and (restored := restored_pages(built.chart, series)):
            built.chart.pack((), store.forget_pages(series, restored))
        built._add_doubts(_doubts_about_whole_chart(store, identities, built.chart))
        return built

    def refresh(self, store: RecordStore, keys: Collection[str], now: float) -> set[str]:
        """Move the chart on to `now`, read these resources again, and return the concepts that changed."""
        changed = self.chart.advance(now)
        if keys:
            changed |= self._put(store, store.load(keys))
        return changed

    def _put(self, store: RecordStore, loaded: Loaded) -> set[str]:
        """Take these resources and all in the directory that goes with them; return the concepts that changed."""
        changed = self._put_with_tied(store, loaded)
        while references := self._unwatched(store, loaded):
            store.watch(self.chart.patient, references)
            named = store.named(references).keys()
            store.watch(self.chart.patient, named)
            self.watched |= references | named
            loaded = store.load(references | named)
            changed |= self._put_with_tied(store, loaded)
            if _has_outdated_directory_records(store, loaded):
                changed |= self._add_doubts([_doubt(self.chart, _OUTDATED)])
        return changed

    def _put_with_tied(self, store: RecordStore, loaded: Loaded) -> set[str]:
        """Take these resources and the packed readings that they bear on; return the concepts that changed."""
        chart, series = self.chart, self.chart.series
        if series is None:
            return chart.put(loaded.versions, loaded.puts)
        add_tied_readings(chart, series, store, loaded)
        changed = chart.put(loaded.versions, loaded.puts)
        if (keys := keys_before_first_record(chart, series)) and (earliest := store.load(keys)).versions:
            changed |= self._put_with_tied(store, earliest)
        return changed

    def _add_doubts(self, doubts: Collection[Fact]) -> set[str]:
        """Put these doubts on the chart beside those that it has, and return the concepts that changed."""
        if not doubts:
            return set()
        self.doubts = tuple(dict.fromkeys((*self.doubts, *doubts)))
        key = f"{self.chart.patient}#"
        return self.chart.put({key: [Record(key, self.chart.patient, "", FOREVER, facts=self.doubts)]})

    def _unwatched(self, store: RecordStore, loaded: Loaded) -> set[str]:
        """Return the reference data that these resources point at, and the subjectless records that may be theirs."""
        pointed_at = {put.key for puts in loaded.puts.values() for put in puts}
        subjectless = set(loaded.dependants)
        reports = []
        for record in chain.from_iterable(loaded.versions.values()):
            if record.holder != DIRECTORY and record.holder not in self.chart.aliases:
                continue
            for fact in record.facts:
                if fact.parts or fact.part_of or fact.specimen:
                    pointed_at.update(fact.parts, fact.part_of, (fact.specimen or "",))
            if record.lists:
                reports.append(record)
                pointed_at.add(record.specimen or "")
            if record.belongs_with is not None:
                subjectless.add(record.key)
        if reports:
            subjectless |= self._missing_members(store, reports)
        shared = {ref for ref in pointed_at - self.watched if "#" not in ref and type_of(ref) in _SHARED_TYPES}
        return shared | (subjectless - self.watched)

    def _missing_members(self, store: RecordStore, reports: Iterable[Record]) -> set[str]:
        """Return the listed results that the patient does not hold. Only for a recent report are they still awaited."""
        awaited: set[str] = set()
        overdue: set[str] = set()
        for report in reports:
            missing = {member for member in report.lists if "#" not in member and member not in self.chart.versions}
            if self.chart.as_of < report.received + SHORT_GRACE:
                awaited |= missing
            else:
                overdue |= missing
        overdue |= store.named({member for member in overdue if identifier_in(member)}).keys()
        return awaited | {key for key, holders in store.holders_of(overdue).items() if DIRECTORY in holders}
