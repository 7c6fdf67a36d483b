"""Records in the state store, where every partition can find them by key or by name.

A partition writes before it reads: it saves its records (or registers a watch) and only then looks at what others
hold. Of two partitions that race over one resource, at least one therefore sees the other and sends a touch.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from shared.chart.facts import CODED, DIRECTORY, Fact, Kind, Record
from shared.runtime.messages import encode
from shared.runtime.pruning import is_spent
from shared.storage.ports import Row, Rows

RECORDS = "records"  # key -> holder and digest -> record
HELD = "held"  # holder -> key and digest
NAMES = "names"  # identifier or link -> key and digest -> holder
WATCHERS = "watchers"  # reference -> patient
WATCHING = "watching"  # patient -> reference

_decode = msgspec.msgpack.Decoder(Record).decode


def _field(name: str, record: Record) -> str:
    return f"{name} {record.digest}"


def _name_in(field: str) -> str:
    return field.rpartition(" ")[0]


def _rows(record: Record, *, present: bool) -> list[Row]:
    entry = _field(record.key, record)
    rows: list[Row] = [
        (RECORDS, record.key, _field(record.holder, record), encode(record) if present else None),
        (HELD, record.holder, entry, b"" if present else None),
    ]
    for name in record.names:
        rows.append((NAMES, name, entry, record.holder.encode() if present else None))
    return rows


def _merged(record: Record, stored: Record) -> Record:
    """Content seen before keeps its first arrival. A retraction that only its arrival dates keeps its last."""
    undated = record.retracted and record.number is None and record.updated is None
    arrival = (max if undated else min)((record.received, record.position), (stored.received, stored.position))
    return replace(record, received=arrival[0], position=arrival[1], offset=stored.offset)


Reads = Callable[[str], bool]


def _coded(record: Record, reads: Reads | None) -> tuple[Fact, ...]:
    """A product is shared by patients old and new, so its codes are kept whether or not a model reads them yet."""
    found: dict[object, Fact] = {}
    for fact in () if record.retracted else record.facts:
        is_use = fact.parts and fact.kind in (Kind.PRESCRIPTION, Kind.DOSE, Kind.STATEMENT)
        if (fact.kind is Kind.PRODUCT and fact.codes) or (reads and (is_use or any(map(reads, fact.codes)))):
            found.setdefault((fact.source, fact.kind, fact.codes), replace(fact, concept=CODED))
    return tuple(found.values())


class RecordStore:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def save(
        self, arrivals: Sequence[tuple[int, Record]], needs: Mapping[str, float], now: float, reads: Reads | None = None
    ) -> list[Record]:
        """Store records with the offsets that they came at, and return those that are news.

        Only needed facts are kept, but so is a record with none: a version that no model reads still replaces
        one that a model does. A record that an earlier, crashed try at these offsets saved is news still.
        """
        stored = self._rows.read(RECORDS, {record.key for _, record in arrivals})
        seen = set(stored)
        news: dict[tuple[str, str], Record] = {}
        for offset, record in arrivals:
            facts = tuple([fact for fact in record.facts if fact.concept in needs])
            if CODED in needs and (reads or record.holder == DIRECTORY):
                facts += _coded(record, reads)
            record = replace(record, facts=facts, offset=offset)
            address = record.key, _field(record.holder, record)
            before = news.get(address) or self._readable(stored.get(record.key, {}).get(address[1]))
            if before is None and record.key not in seen and is_spent(record, needs, now):
                continue
            seen.add(record.key)
            if before is not None:
                record = _merged(record, before)
                if record == before and before.offset < arrivals[0][0]:
                    continue
                record = replace(record, offset=offset)
            news[address] = record
        self._rows.write([row for record in news.values() for row in _rows(record, present=True)])
        return list(news.values())

    @staticmethod
    def _readable(value: bytes | None) -> Record | None:
        """A damaged record counts as absent here, so that a replay overwrites it."""
        try:
            return _decode(value) if value else None
        except msgspec.DecodeError:
            return None

    @staticmethod
    def removal(records: Iterable[Record]) -> list[Row]:
        return [row for record in records for row in _rows(record, present=False)]

    def versions(self, keys: Collection[str]) -> dict[str, list[Record]]:
        """Every version of each resource, whoever holds it, with the deletes that named it by an identifier."""
        found = self._decoded(keys)
        names = {name for versions in found.values() for version in versions for name in version.identifiers}
        if deletes := self._decoded(names):
            for key, versions in found.items():
                own = {name for version in versions for name in version.identifiers}
                versions += [replace(delete, key=key) for name in sorted(own) for delete in deletes.get(name, ())]
        return found

    def _decoded(self, keys: Collection[str]) -> dict[str, list[Record]]:
        return {key: list(map(_decode, fields.values())) for key, fields in self._rows.read(RECORDS, keys).items()}

    def keys_held_by(self, holders: Collection[str]) -> set[str]:
        return {_name_in(field) for fields in self._rows.read(HELD, holders).values() for field in fields}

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
