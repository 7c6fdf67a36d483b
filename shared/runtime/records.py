"""Keeps records in the state store, where every partition can find them by key or by name.

A partition writes before it reads: it saves its records (or registers a watch) and only then looks at what others
hold. Of two partitions that race over one resource, at least one therefore sees the other and asks it to rescore.

A record with no subject is also filed under its encounter, and a conditional PUT under its identifier. A chart reads
those rows anyway, so it finds such records at no cost to the charts that have none.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from febris.shared.chart.facts import DIRECTORY, Record, Step, identifier_in
from febris.shared.chart.orders import ORDER_TYPES, joined, order_names
from febris.shared.chart.series import Series
from febris.shared.chart.ties import PACKED_TYPES
from febris.shared.chart.time import FOREVER
from febris.shared.runtime.arrivals import Arrivals, Keeping, Reads, SortedOut, may_overtake
from febris.shared.runtime.holdings import Holdings, keys_listed, listing, pin, removal_from_directory
from febris.shared.runtime.messages import encode
from febris.shared.runtime.pages import StoredPages, page_removal, stored_summaries
from febris.shared.runtime.spellings import folded_names, is_patient_key, system_rows
from febris.shared.storage.ports import Row, Rows, State

# These tables are part of the stored format. Each comment gives the row's key, then its field, then its value.
RECORDS = "records"  # key -> holder and digest -> record; or _SEE, another key and digest -> that record
NAMES = "names"  # identifier or link -> key and digest -> holder, or nothing (see `_holder_to_note`)
WATCHERS = "watchers"  # reference -> patient
WATCHING = "watching"  # patient -> reference
OUTDATED = "outdated"  # holder -> "" -> the offset before which its records await a replay

_SEE = "see "
_VISIT = "Encounter/"

_decode = msgspec.msgpack.Decoder(Record).decode


def _field(name: str, record: Record) -> str:
    return f"{name} {record.digest}"


def _name_in(field: str) -> str:
    return field.rpartition(" ")[0]


def _cross_references(record: Record) -> list[tuple[str, str]]:
    """Return the other keys under which a record is filed, each with the field: what it belongs with or was put to."""
    places = (*(record.belongs_with or ()), record.put_to)
    return [(place, f"{_SEE}{_field(record.key, record)}") for place in places if place and place != record.key]


class Loaded(NamedTuple):
    """This is all that is stored under some resources' keys."""

    versions: dict[str, tuple[Record, ...]]
    """This has every version of each resource, whoever holds it, with the deletes that named it by an identifier."""
    puts: dict[str, list[Record]]
    """These are the conditional PUTs to their identifiers, without facts."""
    dependants: set[str]
    """These are the keys of the resources that name no patient and belong with one of them."""


def _latest_editions(versions: tuple[Record, ...]) -> tuple[Record, ...]:
    """Leave out what earlier rules made of an input that has since been replayed."""
    if len(versions) == 1:
        return versions
    latest: dict[float, int] = defaultdict(int)
    for version in versions:
        latest[version.received] = max(latest[version.received], version.edition)
    return tuple(version for version in versions if version.edition == latest[version.received])


def _readable_versions(fields: Mapping[str, bytes]) -> Iterator[Record]:
    """Yield the versions in one key's row. A damaged one counts as absent, so that a replay overwrites it."""
    for field, value in fields.items():
        if not field.startswith(_SEE):
            with suppress(msgspec.DecodeError):
                yield _decode(value)


def stored_records(rows: Rows | State, keys: Collection[str]) -> Iterator[Record]:
    """Yield every readable version of these resources, of any holder or edition."""
    for fields in rows.read(RECORDS, keys).values():
        yield from _readable_versions(fields)


def _holder_to_note(record: Record) -> bytes:
    """Return the value of a record's rows among the names.

    A Patient is its own holder. A visit is kept for years and seldom sought by name, so its holder is looked up.
    """
    return b"" if record.holder == record.key or record.key.startswith(_VISIT) else record.holder.encode()


def _index_rows(record: Record) -> Iterator[Row]:
    """Yield the rows by which a record is found under its other names, and under what it belongs with."""
    for name in record.names:
        yield NAMES, name, _field(record.key, record), _holder_to_note(record)
    for place, field in _cross_references(record):
        yield RECORDS, place, field, encode(replace(record, facts=()))


def _spelling_rows(patients: Collection[Record]) -> list[Row]:
    """Return the rows by which a person can find these Patients, however they spell a number."""
    named: list[Row] = [(NAMES, name, _field(each.key, each), b"") for each in patients for name in folded_names(each)]
    return named + system_rows(patients)


class RecordStore:
    """A RecordStore saves, finds and deletes records. An instance serves one batch."""

    def __init__(self, rows: Rows, *, alone: bool = False, state: State | None = None) -> None:
        """Work on these rows. `alone` says that there is no other partition to race with.

        Charts that are kept beyond the batch need the `state`, from which they later read their packed readings.
        """
        self._rows, self._alone = rows, alone
        self.pages = StoredPages(state or rows, stored_records)
        self._flawed: set[str] = set()
        """These resources of the last save may have a version with a flaw."""
        self.only_versions: dict[str, Record] = {}
        """These records were just saved, and are their resource's only version. They need not be read back."""

    def save(
        self,
        messages: Sequence[tuple[int, Sequence[Record]]],
        needs: Mapping[str, float],
        trusted: float,
        reads: Reads | None = None,
        replayed: Collection[int] = (),
        present: float = FOREVER,
    ) -> list[Record]:
        """Store the records of some messages, each given with its offset, and return those that may change a chart.

        Only needed facts are kept, but so is a record with none: a version that no model reads still replaces
        one that a model does. What has expired by the `trusted` time is left out. `replayed` are the offsets that
        a replay wrote, and `present` is the clock's own time.
        """
        keys = {record.key for _, records in messages for record in records}
        versions = {key: list(_readable_versions(fields)) for key, fields in self._rows.read(RECORDS, keys).items()}
        arrivals, keeping = Arrivals(versions, present, alone=self._alone), Keeping(needs, reads, trusted)
        for offset, records in messages:
            arrivals.add(offset, records, keeping, is_replayed=offset in replayed)

        sorted_out = arrivals.sorted_out(first_offset=messages[0][0] if messages else 0)
        firsts = arrivals.first_of_key.values()
        # Versions that are stored already count too, so that a replay indexes those of an earlier release.
        patients = [version for key in keys if is_patient_key(key) for version in arrivals.versions(key)]
        self._write(arrivals.first_of_key, sorted_out, _spelling_rows(patients))
        self._flawed = {
            key
            for key in keys.difference(self.only_versions)
            if not self._alone or any(version.flaw for version in arrivals.versions(key))
        }
        # What other partitions hold is read only after the write, so that of two that race one sees the other.
        self._pin_readings(chain(firsts, sorted_out.to_write.values()))
        now_stored = self.versions({record.key for record in sorted_out.repeats.values()})
        repeats = sorted_out.repeats.items()
        idle = {identity for identity, before in repeats if not may_overtake(before, now_stored.get(before.key, ()))}
        return [*firsts, *(record for identity, record in sorted_out.to_write.items() if identity not in idle)]

    def flawed_among_several(self) -> dict[str, Sequence[Record]]:
        """Return the versions of each resource of the last save that has several, of which one has a flaw."""
        found = self.versions(self._flawed)
        return {key: known for key, known in found.items() if len(known) > 1 and any(each.flaw for each in known)}

    def _write(self, firsts: dict[str, Record], sorted_out: SortedOut, more: Iterable[Row]) -> None:
        """Write records, their indexes and `more` rows. Note which `firsts` are their resource's only version."""
        rows = list(more)
        only = firsts.copy()
        for record in chain(firsts.values(), sorted_out.to_write.values()):
            rows.append((RECORDS, record.key, _field(record.holder, record), encode(record)))
            if record.names or record.belongs_with or record.put_to:
                rows += _index_rows(record)
                for place, _ in _cross_references(record):
                    only.pop(place, None)
        rows += listing(
            chain(firsts.values(), sorted_out.unseen),
            (each for each in sorted_out.rewritten if each.key.startswith(PACKED_TYPES) and each.holder != DIRECTORY),
        )
        self._rows.write(rows)
        if not self._alone:
            only = {key: only[key] for key, fields in self._rows.read(RECORDS, only).items() if len(fields) == 1}
        self.only_versions = only

    def _pin_readings(self, records: Iterable[Record]) -> None:
        """Pin the readings that these records bear on from outside their charts, since those may be packed."""
        records = [
            each for each in records if each.key not in self.only_versions or each.holder == DIRECTORY or each.put_to
        ]
        links = {link for record in records for link in (record.key, *(record.belongs_with or ()))}
        links = {link for link in links if link.startswith(PACKED_TYPES)}
        own = {(record.holder, record.key) for record in records}
        found = self.holders_of(links)
        pins = {
            (holder, key)
            for key, holders in found.items()
            for holder in holders
            if len(holders) > 1 or (holder, key) not in own
        }
        pins |= {
            (holder, key)
            for key, holders in self.named(set(filter(identifier_in, links))).items()
            for holder in holders
        }
        for bearers in self.bearers({record.put_to for record in records if record.put_to}).values():
            if len(bearers) > 1:
                pins |= {(holder, key) for key, holders in bearers.items() for holder in holders}
        self._rows.write(
            [pin(holder, key) for holder, key in sorted(pins) if holder != DIRECTORY and key.startswith(PACKED_TYPES)]
        )

    def removal(self, records: Sequence[Record], holdings: Holdings | None = None) -> list[Row]:
        """Return the rows that delete these records and their index entries, with any other edits to `holdings`."""
        rows: list[Row] = [(RECORDS, record.key, _field(record.holder, record), None) for record in records]
        for record in records:
            rows += [(NAMES, name, _field(record.key, record), None) for name in (*record.names, *folded_names(record))]
            rows += [(RECORDS, key, field, None) for key, field in _cross_references(record) if key != record.put_to]
            if record.holder == DIRECTORY:
                rows.append(removal_from_directory(record))
        holdings = holdings or Holdings(self._rows, {record.holder for record in records} - {DIRECTORY})
        holdings.remove(records)
        removed = {_field(record.key, record) for record in records}
        names = {name for record in records for name in record.identifiers}
        return rows + holdings.rows() + self._removal_of_puts(names, removed)

    def _removal_of_puts(self, names: Collection[str], removed: set[str]) -> list[Row]:
        """Return the rows that delete conditional PUTs. One hides what it replaced until none bears its identifier."""
        filed = self._rows.read(RECORDS, names)
        bearers = self._rows.read(NAMES, filed)
        unborne = (name for name in filed if bearers.get(name, {}).keys() <= removed)
        return [(RECORDS, name, field, None) for name in unborne for field in filed[name] if field.startswith(_SEE)]

    def versions(self, keys: Collection[str]) -> dict[str, tuple[Record, ...]]:
        """Return every version of each of these resources, whoever holds it."""
        return self.load(keys).versions

    def load(self, keys: Collection[str]) -> Loaded:
        """Return all that is stored under these resources' keys."""
        in_memory = self.only_versions
        found: dict[str, tuple[Record, ...]] = {key: (in_memory[key],) for key in keys if key in in_memory}
        loaded = Loaded(found, {}, set())
        if len(found) < len(keys):
            found |= self._decoded([key for key in keys if key not in in_memory], loaded)
        found |= self._whole_orders(loaded)
        self._add_conditional_deletes(loaded)
        return loaded

    def _add_conditional_deletes(self, loaded: Loaded) -> None:
        """Add to each resource's versions the deletes that named it by an identifier, and so are filed under that."""
        found = loaded.versions
        names = {name for versions in found.values() for version in versions for name in version.identifiers}
        if names and (deletes := self._decoded(names, loaded)):
            for key, versions in found.items():
                own = {name for version in versions if version.step is not Step.LINK for name in version.identifiers}
                found[key] += tuple(replace(each, key=key) for name in sorted(own) for each in deletes.get(name, ()))

    def _whole_orders(self, loaded: Loaded) -> dict[str, tuple[Record, ...]]:
        """Return the HL7 v2 orders among these resources, joined with what is stored under their other numbers."""
        found = loaded.versions
        orders: dict[str, tuple[Record, ...]] = {}
        new = {key: found[key] for key in found if key.startswith(ORDER_TYPES) and order_names(found[key])}
        while new:
            orders |= new
            names = order_names(version for versions in new.values() for version in versions)
            new = self._decoded(self.named(names).keys() - orders.keys(), loaded)
        return joined(orders) if orders else {}

    def _decoded(self, keys: Collection[str], loaded: Loaded) -> dict[str, tuple[Record, ...]]:
        """Return the versions of these keys. Any other records that are filed under them are added to `loaded`."""
        found = {}
        for key, fields in self._rows.read(RECORDS, keys).items():
            records = tuple(map(_decode, fields.values()))
            if len(records) > 1 or records[0].key != key:
                others = [record for record in records if record.key != key]
                records = _latest_editions(tuple(record for record in records if record.key == key))
                loaded.dependants.update(other.key for other in others if key in (other.belongs_with or ()))
                if puts := [other for other in others if other.put_to == key]:
                    loaded.puts[key] = puts
            if records:
                found[key] = records
        return found

    def keys_held_by(self, holders: Collection[str]) -> set[str]:
        """Return the key of every resource of which these holders have a version, packed or not."""
        keys = self.keys_to_load(holders)
        if series := self.series_of(holders):
            keys.update(key for key, _ in series.minutes_in(series.pages_between(-FOREVER, FOREVER)))
        return keys

    def keys_to_load(self, holders: Collection[str]) -> set[str]:
        """Return the keys of these holders' resources, other than the packed readings."""
        return keys_listed(self._rows, holders)

    def series_of(self, holders: Collection[str]) -> Series | None:
        """Return the packed readings of these holders, if they have any. Only their summaries are read now."""
        summaries = stored_summaries(self._rows, holders)
        return Series(summaries, self.pages) if summaries else None

    def forget_pages(self, series: Series, names: Collection[str]) -> Series:
        """Delete these pages of a series at once, and return the series without them."""
        self._rows.write(list(page_removal(series.summaries, names)))
        return Series({name: each for name, each in series.summaries.items() if name not in names}, self.pages)

    def holders_of(self, keys: Collection[str]) -> dict[str, set[str]]:
        """Return for each stored resource the holders who have a version of it."""
        stored = self._rows.read(RECORDS, keys)
        holders = {key: {_name_in(f) for f in fields if not f.startswith(_SEE)} for key, fields in stored.items()}
        return {key: some for key, some in holders.items() if some}

    def bearers(self, names: Collection[str]) -> dict[str, dict[str, set[str]]]:
        """Return for each name the keys of the resources that bear it or once did, with their holders."""
        bearers: dict[str, dict[str, set[str]]] = {}
        stored = self._rows.read(NAMES, names)
        unnoted = (_name_in(field) for fields in stored.values() for field, holder in fields.items() if not holder)
        visits = self._rows.read(RECORDS, {key for key in unnoted if key.startswith(_VISIT)})
        for name, fields in stored.items():
            bearers[name] = defaultdict(set)
            for field, holder in fields.items():
                key, _, digest = field.rpartition(" ")
                if holder or not key.startswith(_VISIT):
                    bearers[name][key].add(holder.decode() or key)
                else:
                    versions = (each for each in visits.get(key, ()) if not each.startswith(_SEE))
                    bearers[name][key].update(_name_in(each) for each in versions if each.endswith(digest))
        return bearers

    def named(self, names: Collection[str]) -> dict[str, set[str]]:
        """Return the keys of the resources that bear, or once bore, any of these names, with their holders."""
        holders: dict[str, set[str]] = defaultdict(set)
        for bearers in self.bearers(names).values():
            for key, some in bearers.items():
                holders[key] |= some
        return holders

    def outdated_before(self, holders: Collection[str]) -> dict[str, int]:
        """Return, for each of these holders who awaits a replay, the offset before which records may lack facts."""
        return {holder: int(fields[""]) for holder, fields in self._rows.read(OUTDATED, holders).items()}

    def watch(self, patient: str, references: Collection[str]) -> None:
        """Note that a patient must be rescored whenever one of these resources of the directory changes."""
        watching = self._rows.read(WATCHING, [patient])
        new = [reference for reference in references if reference not in watching.get(patient, ())]
        rows: list[Row] = [(WATCHERS, reference, patient, b"") for reference in new]
        self._rows.write(rows + [(WATCHING, patient, reference, b"") for reference in new])

    def unwatching(self, patient: str, references: Collection[str]) -> list[Row]:
        """Return the rows that undo `watch` for these references."""
        watched = self._rows.read(WATCHING, [patient]).get(patient, {}).keys() & references
        rows: list[Row] = [(WATCHERS, reference, patient, None) for reference in watched]
        return rows + [(WATCHING, patient, reference, None) for reference in watched]

    def watching_anything(self, patients: Collection[str]) -> set[str]:
        """Return those of these patients who watch any reference."""
        return set(self._rows.read(WATCHING, patients))

    def watchers_of(self, references: Collection[str]) -> set[str]:
        """Return the patients who watch any of these references."""
        return {patient for fields in self._rows.read(WATCHERS, references).values() for patient in fields}
