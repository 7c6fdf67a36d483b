"""Records in the state store, where every partition can find them by key or by name.

A partition writes before it reads: it saves its records (or registers a watch) and only then looks at what others
hold. Of two partitions that race over one resource, at least one therefore sees the other and sends a touch.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from shared.chart.facts import CODED, DIRECTORY, Fact, Kind, Record, Step
from shared.chart.orders import ORDER_TYPES, joined, order_names
from shared.runtime.messages import encode
from shared.runtime.pruning import GRACE, is_spent
from shared.storage.ports import Row, Rows

RECORDS = "records"  # key -> holder and digest -> record
HELD = "held"  # holder -> the digest of a list -> that list, of the keys and digests that were saved together
NAMES = "names"  # identifier or link -> key and digest -> holder
WATCHERS = "watchers"  # reference -> patient
WATCHING = "watching"  # patient -> reference

_decode = msgspec.msgpack.Decoder(Record).decode
_decode_held = msgspec.msgpack.Decoder(list[str]).decode


def _field(name: str, record: Record) -> str:
    return f"{name} {record.digest}"


def _name_in(field: str) -> str:
    return field.rpartition(" ")[0]


def _held(holder: str, entries: list[str]) -> Row:
    value = encode(entries)
    return HELD, holder, sha256(value).hexdigest()[:24], value


def _merged(record: Record, stored: Record) -> Record:
    """Content seen before keeps its first arrival. A retraction that only its arrival dates keeps its last.

    Other content with no version also notes its last arrival, since the resource may have gone back to it.
    """
    arrivals = (record.received, record.position), (stored.received, stored.position), stored.last_arrival
    first, last = min(arrivals), max(arrivals)
    is_unversioned = record.number is None and record.updated is None
    if is_unversioned and record.retracted:
        first = last
    repeated = last if is_unversioned and not record.step and last != first else None
    return replace(record, received=first[0], position=first[1], repeated=repeated, offset=stored.offset)


def _latest_editions(versions: tuple[Record, ...]) -> tuple[Record, ...]:
    """Leave out what earlier rules made of an input that has since been replayed."""
    if len(versions) == 1:
        return versions
    latest: dict[float, int] = defaultdict(int)
    for version in versions:
        latest[version.received] = max(latest[version.received], version.edition)
    return tuple(version for version in versions if version.edition == latest[version.received])


Reads = Callable[[str], bool]


def _coded(record: Record, reads: Reads | None) -> tuple[Fact, ...]:
    """A product is shared by patients old and new, so its codes are kept whether or not a model reads them yet."""
    found: dict[object, Fact] = {}
    for fact in () if record.retracted else record.facts:
        is_use = fact.parts and fact.kind in (Kind.PRESCRIPTION, Kind.DOSE, Kind.STATEMENT, Kind.DISPENSE)
        if (fact.kind is Kind.PRODUCT and fact.codes) or (reads and (is_use or any(map(reads, fact.codes)))):
            found.setdefault((fact.source, fact.kind, fact.codes), replace(fact, concept=CODED))
    return tuple(found.values())


class RecordStore:
    def __init__(self, rows: Rows, *, alone: bool = False) -> None:
        """`alone` says that there is no other partition to race with."""
        self._rows, self._alone = rows, alone
        self.sole: dict[str, Record] = {}
        """Of those last saved, the ones that are their resource's only version. They need not be read back."""

    def save(
        self,
        arrivals: Sequence[tuple[int, Sequence[Record]]],
        needs: Mapping[str, float],
        now: float,
        reads: Reads | None = None,
    ) -> list[Record]:
        """Store records with the offsets that they came at, and return those that are news.

        Only needed facts are kept, but so is a record with none: a version that no model reads still replaces
        one that a model does. A record that an earlier, crashed try at these offsets saved is news still.
        """
        stored = self._rows.read(RECORDS, {record.key for _, records in arrivals for record in records})
        seen, keeps_codes, late = set(stored), CODED in needs, now - GRACE
        sole: dict[str, Record] = {}
        news: dict[tuple[str, str], Record] = {}
        held: dict[str, list[str]] = defaultdict(list)
        for offset, records in arrivals:
            for record in records:
                key, facts = record.key, record.facts
                if len(facts) != 1 or facts[0].concept not in needs:
                    facts = tuple([fact for fact in facts if fact.concept in needs])
                if keeps_codes and (reads or record.holder == DIRECTORY):
                    facts += _coded(record, reads)
                record = replace(record, facts=facts, offset=offset)
                address, before = (key, _field(record.holder, record)), None
                if key in seen:
                    before = news.get(address) or self._readable(stored.get(key, {}).get(address[1]))
                    sole.pop(key, None)
                elif record.received <= late and is_spent(record, needs, now):
                    continue
                else:
                    seen.add(key)
                    sole[key] = record
                if before is None:
                    held[record.holder].append(_field(key, record))
                elif (record := _merged(record, before)) == before and before.offset < arrivals[0][0]:
                    continue
                news[address] = record if before is None else replace(record, offset=offset)
        rows: list[Row] = [(RECORDS, key, field, encode(record)) for (key, field), record in news.items()]
        for record in news.values():
            if record.identifiers or record.replaced_by or record.replaces:
                rows += [(NAMES, name, _field(record.key, record), record.holder.encode()) for name in record.names]
        self._rows.write(rows + [_held(holder, entries) for holder, entries in held.items()])
        if not self._alone:
            sole = {key: sole[key] for key, fields in self._rows.read(RECORDS, sole).items() if len(fields) == 1}
        self.sole = sole
        return list(news.values())

    @staticmethod
    def _readable(value: bytes | None) -> Record | None:
        """A damaged record counts as absent here, so that a replay overwrites it."""
        try:
            return _decode(value) if value else None
        except msgspec.DecodeError:
            return None

    def removal(self, records: Sequence[Record]) -> list[Row]:
        rows: list[Row] = [(RECORDS, record.key, _field(record.holder, record), None) for record in records]
        rows += [(NAMES, name, _field(record.key, record), None) for record in records for name in record.names]
        doomed = {_field(record.key, record) for record in records}
        for holder, lists in self._rows.read(HELD, {record.holder for record in records}).items():
            rows += [(HELD, holder, field, None) for field in lists]
            if kept := {entry for value in lists.values() for entry in _decode_held(value)} - doomed:
                rows.append(_held(holder, sorted(kept)))
        return rows

    def versions(self, keys: Collection[str]) -> dict[str, tuple[Record, ...]]:
        """Every version of each resource, whoever holds it, with the deletes that named it by an identifier."""
        sole = self.sole
        found: dict[str, tuple[Record, ...]] = {key: (sole[key],) for key in keys if key in sole}
        if len(found) < len(keys):
            found |= self._decoded([key for key in keys if key not in sole])
        found |= self._whole_orders(found)
        names = {name for versions in found.values() for version in versions for name in version.identifiers}
        if names and (deletes := self._decoded(names)):
            for key, versions in found.items():
                own = {name for version in versions if version.step is not Step.LINK for name in version.identifiers}
                found[key] += tuple(replace(each, key=key) for name in sorted(own) for each in deletes.get(name, ()))
        return found

    def _whole_orders(self, found: Mapping[str, tuple[Record, ...]]) -> dict[str, tuple[Record, ...]]:
        """The HL7 v2 orders among these resources, joined with what is stored under their other numbers."""
        orders: dict[str, tuple[Record, ...]] = {}
        new = {key: found[key] for key in found if key.startswith(ORDER_TYPES) and order_names(found[key])}
        while new:
            orders |= new
            names = order_names(version for versions in new.values() for version in versions)
            new = self._decoded(self.named(names).keys() - orders.keys())
        return joined(orders) if orders else {}

    def _decoded(self, keys: Collection[str]) -> dict[str, tuple[Record, ...]]:
        stored = self._rows.read(RECORDS, keys)
        return {key: _latest_editions(tuple(map(_decode, fields.values()))) for key, fields in stored.items()}

    def keys_held_by(self, holders: Collection[str]) -> set[str]:
        lists = (value for fields in self._rows.read(HELD, holders).values() for value in fields.values())
        return {_name_in(entry) for value in lists for entry in _decode_held(value)}

    def holders_of(self, keys: Collection[str]) -> dict[str, set[str]]:
        return {key: set(map(_name_in, fields)) for key, fields in self._rows.read(RECORDS, keys).items()}

    def named(self, names: Collection[str]) -> dict[str, set[str]]:
        """The keys of the resources that bear, or once bore, any of these names, with their holders."""
        holders: dict[str, set[str]] = defaultdict(set)
        for fields in self._rows.read(NAMES, names).values():
            for field, holder in fields.items():
                holders[_name_in(field)].add(holder.decode())
        return holders

    def watch(self, patient: str, references: Collection[str]) -> None:
        watching = self._rows.read(WATCHING, [patient])
        new = [reference for reference in references if reference not in watching.get(patient, ())]
        rows: list[Row] = [(WATCHERS, reference, patient, b"") for reference in new]
        self._rows.write(rows + [(WATCHING, patient, reference, b"") for reference in new])

    def watchers_of(self, references: Collection[str]) -> set[str]:
        return {patient for fields in self._rows.read(WATCHERS, references).values() for patient in fields}
